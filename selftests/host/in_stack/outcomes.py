"""Not every test here passes: `test_in_stack.py` looks at how each one ends."""

import contextlib

import torch
import triton
import triton.language as tl
from triton.language.extra.ascend import libdevice


@triton.jit
def add(xs, out, addend, ASSEMBLY: tl.constexpr):
    x = tl.load(xs + tl.arange(0, 8))
    if ASSEMBLY:
        x = tl.inline_asm_elementwise("ADD.s64 $0, $1, $2", "=l,l,l", [x, x], dtype=tl.int64, is_pure=True, pack=1)
    tl.store(out + tl.arange(0, 8), x + addend)


def adds_two(addend, assembly=False):
    x = torch.arange(8).npu()
    out = torch.empty_like(x)
    add[(1,)](x, out, addend, assembly)
    return torch.equal(out, x + 2)


def test_right():
    assert adds_two(2)


def test_wrong():
    assert adds_two(3)


def test_raises_after_a_right_kernel():
    assert adds_two(2)
    raise TypeError("the reference is missing")


def test_hides_a_gap():
    with contextlib.suppress(Exception):
        adds_two(2, assembly=True)


@triton.jit
def scale(xs, powers):
    lane = tl.arange(0, 8)
    tl.store(xs + lane, libdevice.ldexp(tl.load(xs + lane), tl.load(powers + lane)))


def test_miscompiled():
    xs = torch.full((8,), 3.0).npu()
    scale[(1,)](xs, torch.full((8,), 5.0).npu())
    assert xs[0] == 96


_attempts = []


def test_wrong_only_at_its_first_attempt():
    _attempts.append(None)
    assert adds_two(3 if len(_attempts) == 1 else 2)


@triton.jit
def squashed(xs, out, stride):
    tl.store(out + tl.arange(0, 8), tl.sigmoid(tl.load(xs + tl.arange(0, 8) * stride)))


def test_wrong_on_inputs_of_the_devices_generator():
    xs, out = torch.randn(16, device="npu"), torch.zeros(8, device="npu")
    squashed[(1,)](xs, out, 1)
    torch.testing.assert_close(out, xs[::2].sigmoid())
