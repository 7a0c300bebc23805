"""The compiler's passes for locks, which it runs only once it has read the version of hivmc."""

import pytest
import torch
import triton
import triton.language as tl

from ascend_matrix_plugin.host.launch.runner import forced


@triton.jit
def flip_unless_skipped(cells, skipped):
    if tl.program_id(0) != skipped:
        tl.atomic_xor(cells + tl.arange(0, 16), tl.full((16,), 1, tl.int32) << tl.program_id(0))


@pytest.mark.parametrize("skipped", [0, 2, 9])
def test_a_block_that_skips_the_lock_passes_it_on(skipped):
    cells = torch.zeros(16, dtype=torch.int32).npu()
    with forced("hivm"):
        flip_unless_skipped[(4,)](cells, skipped)
    assert cells.eq(15 & ~(1 << skipped)).all()


@triton.jit
def merge_product(a, b, cells, XOR: tl.constexpr):
    at = tl.arange(0, 32)[:, None] * 32 + tl.arange(0, 32)[None, :]
    product = tl.dot(tl.load(a + at), tl.load(b + at)).to(tl.int32)
    if XOR:
        tl.atomic_xor(cells + at, product)
    else:
        tl.atomic_or(cells + at, product)


def merged(executor, xor):
    ones, cells = torch.ones(32, 32).half(), torch.ones(32, 32, dtype=torch.int32).npu()
    with forced(executor):
        merge_product[(3,)](ones.npu(), ones.npu(), cells, xor)
    return cells.unique().tolist()


def test_both_vector_cores_take_the_lock_in_turn():
    assert merged("hivm", xor=False) == [33]


def test_the_fault_xor_of_product_cancels():
    assert (merged("linalg", xor=True), merged("hivm", xor=True)) == ([33], [1])
