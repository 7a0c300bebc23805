"""The compiler's passes for locks, which it runs only once it has read the version of hivmc."""

import pytest
import torch
import triton
import triton.language as tl

from ascend_matrix_plugin.host.launch.runner import forced
from ascend_matrix_plugin.shared.observations import LaunchRefused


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
def swap(xs, cells, KEEPS_RESULT: tl.constexpr):
    lane = tl.arange(0, 16)
    own = xs + tl.program_id(0) * 16 + lane
    old = tl.atomic_xchg(cells + lane, tl.load(own))
    if KEEPS_RESULT:
        tl.store(own, old)


def test_a_race_between_two_atomics_is_not_the_kernels_fault():
    xs, cells = torch.arange(32, dtype=torch.int32).npu(), torch.zeros(16, dtype=torch.int32).npu()
    swap[(2,)](xs, cells, False)
    with pytest.raises(LaunchRefused, match=r"at fault: triton-ascend\. It reads the atomic's result"):
        swap[(2,)](xs, cells, True)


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
