"""Native code in a process whose free addresses lie far apart, as they do after many tests."""

import contextlib
import mmap

import torch
import triton
import triton.language as tl


def reserved(size):
    return mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE, prot=0)


@contextlib.contextmanager
def free_pages_far_apart():
    with contextlib.ExitStack() as held:
        for power in range(27, 11, -1):
            for _ in range(200):
                held.enter_context(reserved(2**power))
        pages = []
        for _ in range(32):
            pages.append(reserved(mmap.PAGESIZE))
            held.enter_context(reserved(2**31 + mmap.PAGESIZE))
        for page in pages:
            page.close()
        yield


@triton.jit
def scale(xs):
    tl.store(xs + tl.arange(0, 8), tl.load(xs + tl.arange(0, 8)) * 1.5)


def test_code_reaches_its_constants(on_linalg):
    xs = torch.full((8,), 2.0).npu()
    with free_pages_far_apart():
        scale[(1,)](xs)
    assert xs.eq(3).all()
