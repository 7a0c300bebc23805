"""An access outside a tensor: whose fault it is, and how it is reported."""

import re

import pytest
import torch
import triton
import triton.language as tl

from ascend_matrix_plugin.host.launch.runner import forced
from ascend_matrix_plugin.shared.observations import LaunchRefused


@pytest.fixture(autouse=True)
def on_hivm():
    with forced("hivm"):
        yield


def numbers(count, dtype=torch.float32):
    return torch.arange(1, count + 1).to(dtype).npu()


@triton.jit
def sums(xs, out, count, limit, HOW: tl.constexpr):
    first = (tl.program_id(0) * 2 + tl.program_id(1)) * 16
    at = first + tl.arange(0, 16)
    odd = (at % 2 == 1) & (at < limit)
    if HOW == "bound":
        x = tl.load(xs + at, at < limit, other=0)
    elif HOW == "no mask":
        x = tl.load(xs + at)
    elif HOW == "where":
        x = tl.where(odd, tl.load(xs + at), 0)
    elif HOW == "bound and where":
        x = tl.where(at < count, tl.load(xs + at, at < limit), 0)
    elif HOW == "irregular":
        x = tl.load(xs + at, odd, other=0)
    elif HOW == "irregular twice":
        x = tl.where(odd, tl.load(xs + at, odd, other=1), 0)
    elif HOW == "clamped":
        x = tl.load(xs + tl.where(odd, at, 0), odd, other=0)
    elif HOW == "block pointer":
        x = tl.load(tl.make_block_ptr(xs, (limit,), (1,), (first,), (16,), (0,)))
    elif HOW == "gather":
        x = tl.load(xs + (at ^ 1), (at ^ 1) < limit, other=0)
    else:
        x = tl.where(at % 2 == 1, tl.load(xs + at, at < limit, other=0), 0)
    tl.store(out + at, x, at < count)


def launch(how, limit=55, dtype=torch.float32):
    sums[(2, 2)](numbers(55, dtype), numbers(55, dtype), 55, limit, how)


def test_the_shape_of_a_report():
    with pytest.raises(LaunchRefused) as raised:
        launch("no mask")
    assert re.sub(r"py:\d+", "py:N", str(raised.value)).splitlines() == [
        "sums reads 36 bytes past the end of xs (220 bytes), inside the allocator's padding, at overruns.py:N",
        "  program (1, 1, 0) reads at overruns.py:N: x = tl.load(xs + at)",
        "  element: xs[63], where the tensor's storage has 55 elements",
        "  at fault: the kernel. No mask covers this lane.",
    ]


def test_the_index_counts_from_where_the_argument_points():
    with pytest.raises(LaunchRefused, match=r"xs\[63\], where the tensor's storage has 60 elements, from xs\[-5\]"):
        sums[(2, 2)](numbers(60)[5:], numbers(55), 55, 55, "no mask")


@pytest.mark.parametrize(
    ("how", "limit"), [("where", 55), ("block pointer", 55), ("bound", 56), ("bound and where", 56)]
)
def test_a_lane_that_no_mask_covers_is_the_kernels_fault_even_if_dropped(how, limit):
    with pytest.raises(LaunchRefused, match="past the end of xs") as raised:
        launch(how, limit)
    assert raised.value.figures["culprit"] == "kernel"


@pytest.mark.parametrize("how", ["bound", "rewritten", "clamped"])
def test_the_rewrites_read_nothing_outside(how, noticed):
    launch(how)
    assert not noticed().hazards


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.int8, torch.int64])
@pytest.mark.parametrize("how", ["irregular", "irregular twice", "gather"])
def test_a_whole_tile_inside_the_padding_is_a_finding(how, dtype, noticed):
    launch(how, dtype=dtype)
    seen = noticed()
    assert not seen.errors
    ((kind, message),) = seen.hazards
    assert kind == "overrun"
    assert "at fault: triton-ascend" in message
    assert "`offsets < n`" in message


@pytest.mark.parametrize("stored", [55, 64])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.int64])
@pytest.mark.parametrize("how", ["irregular", "gather"])
def test_an_irregular_mask_that_lets_a_lane_out_is_the_kernels_fault(how, dtype, stored):
    with pytest.raises(LaunchRefused, match="past the end of xs") as raised:
        sums[(2, 2)](numbers(55, dtype), numbers(64, dtype), stored, 56, how)
    assert raised.value.figures["culprit"] == "kernel"


@triton.jit
def by_columns(xs, out, rows, columns):
    row, column = tl.arange(0, 4)[:, None], tl.arange(0, 16)[None, :]
    x = tl.load(xs + row + 4 * column, (row < rows) | (column < columns))
    tl.store(out + row + 4 * column, x, (row < rows) & (column < columns))


def test_a_wrong_mask_is_seen_after_the_compiler_has_rearranged_the_tile():
    with pytest.raises(LaunchRefused, match="at fault: the kernel"):
        by_columns[(1,)](numbers(52), numbers(52), 3, 13)


@triton.jit
def by_descriptors(xs, out):
    tile = tl.make_tensor_descriptor(xs, [7, 16], [16, 1], [8, 16]).load([0, 0])
    tl.make_tensor_descriptor(out, [8, 16], [16, 1], [8, 16]).store([0, 0], tile)


def test_a_descriptor_that_is_not_kept_to_its_shape_is_the_stacks_fault():
    with pytest.raises(LaunchRefused, match=r"at fault: triton-ascend\. It does not keep a descriptor's tile"):
        by_descriptors[(1,)](numbers(7 * 16), numbers(8 * 16))


@triton.jit
def delay(xs, out, lag):
    lane = tl.arange(0, 256)
    tl.store(out + lane, tl.load(xs + lane - lag, (lane >= lag) & (lane % 2 == 0) & (lane < 8), other=-1))


@pytest.mark.parametrize(("lag", "where"), [(2, "8 bytes before the start"), (0, "beyond the allocator's")])
def test_a_whole_tile_that_leaves_the_allocators_block_fails(lag, where):
    with pytest.raises(LaunchRefused, match=where) as raised:
        delay[(1,)](numbers(8), numbers(256), lag)
    assert raised.value.figures["culprit"] == "triton-ascend"


@triton.jit
def both(xs, ys, out, count):
    lane = tl.arange(0, 16)
    x = tl.load(xs + lane, (lane % 2 == 0) & (lane < count), other=0)
    y = tl.load(ys + lane, (lane % 2 == 0) & (lane < count + 1), other=0)
    tl.store(out + lane, x + y)


def test_of_two_loads_the_wrong_one_is_blamed():
    with pytest.raises(LaunchRefused, match=r"(?s)past the end of ys.*y = tl\.load"):
        both[(1,)](numbers(10), numbers(10), numbers(16), 10)


@triton.jit
def double_odd(xs, limit):
    lane = tl.arange(0, 16)
    odd = (lane % 2 == 1) & (lane < limit)
    tl.store(xs + lane, tl.load(xs + lane, odd, other=0) * 2, odd)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.int32])
def test_a_store_of_the_zero_that_was_read_outside_is_still_a_store(dtype, noticed):
    xs = numbers(9, dtype)
    double_odd[(1,)](xs, 9)
    assert xs.tolist() == [1, 4, 3, 8, 5, 12, 7, 16, 9]
    assert all("at fault: triton-ascend" in message for _, message in noticed().hazards)
    with pytest.raises(LaunchRefused, match="writes") as raised:
        double_odd[(1,)](xs, 10)
    assert raised.value.figures["culprit"] == "kernel"


def test_linalg_blames_no_one_where_a_mask_may_be_right(noticed):
    with forced("linalg"):
        launch("irregular")
        assert "Either no mask covers the lane, or triton-ascend" in noticed().hazards[0][1]
        with pytest.raises(LaunchRefused, match="before the start") as raised:
            delay[(1,)](numbers(8), numbers(256), 2)
    assert "culprit" not in raised.value.figures


@triton.jit
def add_to_rows(totals, rows, addend, GUARDED: tl.constexpr):
    at = tl.program_id(0) * 64 + tl.arange(0, 64)
    if not GUARDED:
        tl.atomic_add(totals + at, tl.full((64,), addend, tl.float32), mask=tl.program_id(0) < rows)
    elif tl.program_id(0) < rows:
        tl.atomic_add(totals + at, tl.full((64,), addend, tl.float32))


@pytest.mark.parametrize(("addend", "culprit"), [(0.0, "triton-ascend"), (1.0, None)])
def test_a_mask_that_the_stack_drops_from_an_atomic_is_not_the_kernels_fault(addend, culprit):
    totals = torch.zeros(128).npu()
    add_to_rows[(8,)](totals, 2, addend, True)
    assert totals.eq(addend).all()
    with pytest.raises(LaunchRefused) as raised:
        add_to_rows[(8,)](totals, 2, addend, False)
    assert raised.value.figures.get("culprit") == culprit
