"""Products on the vendor's template library for the cube core."""

import re

import pytest
import torch
import triton
import triton.language as tl
from library import edited, never_falls_back  # noqa: F401

from ascend_matrix_plugin.shared.observations import LaunchRefused


@triton.jit
def product(xs, ys, out, used, M: tl.constexpr, N: tl.constexpr, K: tl.constexpr, TURNED: tl.constexpr):
    row, column, depth = tl.arange(0, M), tl.arange(0, N), tl.arange(0, K)
    xs, out = xs + tl.program_id(0) * M * K, out + tl.program_id(0) * M * N
    if TURNED:
        x = tl.trans(tl.load(xs + depth[:, None] * M + row[None, :]))
        y = tl.trans(tl.load(ys + column[:, None] * K + depth[None, :], column[:, None] < used, other=0))
    else:
        x = tl.load(xs + row[:, None] * K + depth[None, :])
        y = tl.load(ys + depth[:, None] * N + column[None, :], column[None, :] < used, other=0)
    tl.store(out + row[:, None] * N + column[None, :], tl.dot(x, y), column[None, :] < used)


def is_right(dtype, m, n, k, turned=False, used=None):
    torch.manual_seed(0)
    xs, y, used = torch.randint(-3, 4, (3, m, k)), torch.randint(-3, 4, (k, n)), used or n
    out = torch.zeros(3, m, n, dtype=torch.int32 if dtype == torch.int8 else torch.float32).npu()
    given = [(one.mT if turned else one).to(dtype).contiguous().npu() for one in (xs, y)]
    product[(3,)](*given, out, used, m, n, k, turned)
    return out.tolist() == (xs @ y * (torch.arange(n) < used)).tolist()


@pytest.mark.parametrize("turned", [False, True])
@pytest.mark.parametrize(
    ("dtype", "shape", "used"),
    [
        (torch.float32, (24, 48, 200), 40),
        (torch.float16, (128, 64, 300), 37),
        (torch.bfloat16, (16, 16, 16), 16),
        (torch.int8, (64, 96, 384), 96),
    ],
)
def test_each_way_into_the_cube(dtype, shape, used, turned, noticed):
    assert is_right(dtype, *shape, turned, used)
    seen = noticed()
    assert ({"nd2nz", "mmadL1", "fixpipe"} <= seen.library_operations, seen.own_operations) == (True, set())


def test_the_call_decides_and_not_the_operation():
    with edited(lambda text: text.replace("@mma_tile_bfloat16_t_to_float", "@mma_tile_bfloat16_t_to_float_tb")):
        assert not is_right(torch.bfloat16, 16, 16, 16)


def test_the_checks_hear_of_each_instruction():
    def without_flags(text):
        return re.sub(r".*_flag.*<PIPE_M>.*wait_pipe = #hivm.pipe<PIPE_FIX>.*", "", text)

    with edited(without_flags), pytest.raises(LaunchRefused, match=r"(?s)has a race.*L0C.*`mmadL1` on pipe M "):
        is_right(torch.bfloat16, 16, 16, 16)


def test_hf32_is_a_mode_of_the_core(noticed):
    x, out = torch.full((16, 16), 1 + 2.0**-13).npu(), torch.zeros(16, 16).npu()
    for suffix, expected in (("", 1 + 2.0**-13), ("_hf32", 1)):
        with edited(lambda text, suffix=suffix: text.replace("tile_float_to_float", f"tile_float_to_float{suffix}")):
            product[(1,)](x, torch.eye(16).npu(), out, 16, 16, 16, 16, False)
        assert out.eq(expected).all()
    assert "hf32" in noticed().stand_ins


def test_an_instruction_that_leaves_its_memory_is_a_fault():
    """The fault transposed-operand-faults."""
    assert is_right(torch.float16, 16, 256, 128, turned=True)
    with pytest.raises(LaunchRefused, match=r"faults the device: .*`mma_tile\w+` reaches outside L0B"):
        is_right(torch.float16, 16, 256, 128, turned=True, used=200)


@triton.jit
def added_in_a_loop(a, b, out, turns):
    cell = tl.arange(0, 16)[:, None] * 16 + tl.arange(0, 16)[None, :]
    x, y = tl.load(a + cell), tl.load(b + cell)
    if turns > 2:
        y = tl.dot(x + 1, tl.load(b + cell)).to(tl.float16)
    turn = 0
    while turn < turns:
        x += y
        turn += 1
    tl.store(out + cell, x)


def test_vector_cores_that_store_the_same_bytes_may_each_read_them():
    """A while loop keeps the compiler from giving the stores to one of the two cores."""
    a, b, out = (torch.full((16, 16), value).half().npu() for value in (1, 3, 0))
    added_in_a_loop[(1,)](a, b, out, 2)
    assert out.unique().tolist() == [7]
