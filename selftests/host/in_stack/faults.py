"""What the executor must refuse, report or own up to."""

import pytest
import torch
import torch_npu
import triton
import triton.language as tl
from triton.compiler.errors import MLIRCompilationError

from ascend_matrix_plugin.host.launch.runner import forced
from ascend_matrix_plugin.shared.observations import HostGap, LaunchRefused


@pytest.fixture(autouse=True, params=["hivm", "linalg"])
def executor(request):
    with forced(request.param):
        yield request.param


def blamed(raised, executor):
    """Only hivm knows the access, and so whose fault it is."""
    return raised.value.figures.get("culprit") == {"hivm": "kernel", "linalg": None}[executor]


@triton.jit
def copy(source, target, read_from, write_to, BLOCK: tl.constexpr):
    lane = tl.arange(0, BLOCK)
    tl.store(target + write_to + lane, tl.load(source + read_from + lane) + 1)


def floats(count):
    return torch.arange(count, dtype=torch.float32).npu()


def test_a_unified_buffer_overflow_fails_to_compile():
    with pytest.raises(MLIRCompilationError, match="ub overflow, requires"):
        copy[(1,)](floats(131072), floats(131072), 0, 0, 131072)


def test_the_use_of_the_unified_buffer_is_reported(noticed):
    copy[(1,)](floats(4096), floats(4096), 0, 0, 4096)
    assert 4096 * 32 <= noticed().ub_bits <= 4 * 4096 * 32


def test_a_write_into_the_padding_fails(executor):
    message = r"copy writes 108 bytes past the end of target \(148 bytes\), inside the allocator's padding"
    with pytest.raises(LaunchRefused, match=message) as raised:
        copy[(1,)](floats(64), floats(37), 0, 0, 64)
    assert {"symptom": "overrun", "overrun_bytes": 108}.items() <= raised.value.figures.items()
    assert blamed(raised, executor)


def test_the_padding_ends_where_the_allocator_rounds_to():
    with pytest.raises(LaunchRefused, match=r"copy writes 256 bytes past the end of target .* inside the"):
        copy[(1,)](floats(64), floats(64), 0, 64, 64)
    with pytest.raises(LaunchRefused, match=r"copy writes 260 bytes past the end of target .* 256 bytes of padding"):
        copy[(1,)](floats(64), floats(64), 0, 65, 64)


@pytest.mark.parametrize(("offset", "message"), [(-2, "8 bytes before the start of target"), (1 << 30, "past the end")])
def test_a_wild_write_fails_and_does_not_crash(offset, message):
    with pytest.raises(LaunchRefused, match=message):
        copy[(1,)](floats(64), floats(64), 0, offset, 64)


@pytest.mark.parametrize(
    ("offset", "message"),
    [(-1, "4 bytes before the start"), (1, "4 bytes past the end"), (1 << 30, f"{4 << 30} bytes past")],
)
def test_a_read_outside_fails_and_does_not_crash(offset, message, executor):
    with pytest.raises(LaunchRefused, match=f"copy reads {message}") as raised:
        copy[(1,)](floats(64), floats(64), offset, 0, 64)
    assert blamed(raised, executor)


def test_a_view_may_reach_all_of_its_storage(noticed):
    whole = floats(128)
    copy[(1,)](floats(64), whole[8:16], 0, 0, 64)
    assert not noticed().warnings
    assert torch.equal(whole[8:72], floats(64) + 1)


@triton.jit
def scatter(target, places, value, ATOMIC: tl.constexpr):
    at = target + tl.load(places + tl.arange(0, 8))
    if ATOMIC:
        tl.atomic_add(at, value)
    else:
        tl.store(at, value)


@pytest.mark.parametrize("atomic", [False, True])
def test_an_indirect_overrun_is_reported(atomic):
    places = torch.tensor([0, 1, 2, 3, 4, 5, 6, 1007]).npu()
    with pytest.raises(LaunchRefused, match="scatter writes 4000 bytes past the end of target"):
        scatter[(1,)](floats(8), places, 2.0, atomic)


@triton.jit
def every_third(target, count, ATOMIC: tl.constexpr):
    lane = tl.arange(0, 64)
    if ATOMIC:
        tl.atomic_add(target + lane, 5.0, (lane % 3 == 0) & (lane < count))
    else:
        tl.store(target + lane, 5.0, (lane % 3 == 0) & (lane < count))


@pytest.mark.parametrize("atomic", [False, True])
def test_lanes_under_an_irregular_mask_fail_only_if_the_mask_is_wrong(atomic, executor):
    every_third[(1,)](floats(10), 10, atomic)
    with pytest.raises(LaunchRefused, match="writes 12 bytes past the end of target") as raised:
        every_third[(1,)](floats(10), 13, atomic)
    assert blamed(raised, executor)


def test_a_cpu_tensor_is_refused():
    with pytest.raises(LaunchRefused, match="target is a CPU tensor"):
        copy[(1,)](floats(64), torch.zeros(64), 0, 0, 64)


@triton.jit
def take_a_ticket(counter, tickets):
    tl.store(tickets + tl.program_id(0), tl.atomic_add(counter, 1))


def order_of(programs):
    tickets = torch.zeros(programs, dtype=torch.int32).npu()
    take_a_ticket[(programs,)](torch.zeros(1, dtype=torch.int32).npu(), tickets)
    return tickets.tolist()


@forced("linalg")
def test_on_linalg_all_blocks_parallel_shuffles_the_programs_the_same_way_each_time(monkeypatch, noticed):
    assert order_of(100) == list(range(100))
    in_order = noticed().kernels
    monkeypatch.setenv("TRITON_ALL_BLOCKS_PARALLEL", "1")
    shuffled = order_of(70_000)
    assert shuffled != sorted(shuffled) == list(range(70_000))
    assert order_of(70_000) == shuffled
    assert order_of(2) == [1, 0]
    assert noticed().kernels.isdisjoint(in_order)


def test_a_grid_past_the_runtimes_limit_is_refused(monkeypatch):
    # This value turns off triton-ascend's own check, and does not turn on the loop over blocks.
    monkeypatch.setenv("TRITON_ALL_BLOCKS_PARALLEL", "false")
    with pytest.raises(LaunchRefused, match="coreDim=70000"):
        order_of(70_000)


@triton.jit
def check_positive(source):
    tl.device_assert(tl.load(source + tl.arange(0, 8)) > 0, "must be positive")


def test_a_failed_device_assertion_ends_the_launch():
    check_positive[(1,)](floats(8) + 1, debug=True)
    with pytest.raises(LaunchRefused, match="check_positive fails a device assertion: must be positive"):
        check_positive[(1,)](floats(8), debug=True)


@triton.jit
def wait_for_all(target):
    tl.sync_block_all("all", 1)
    tl.store(target + tl.program_id(0), 1.0)


@pytest.mark.parametrize(
    ("attempt", "named"),
    [
        (lambda: wait_for_all[(200,)](floats(200)), "a barrier across"),
        (lambda: torch_npu.npu_fast_gelu(floats(8)), "torch_npu.npu_fast_gelu"),
        (lambda: torch_npu._npu_reshape_and_cache(*[floats(8)] * 5), "torch_npu._npu_reshape_and_cache"),
        (lambda: torch.ops.npu.npu_fast_gelu(floats(8)), "torch_npu.npu_fast_gelu"),
        (lambda: torch.rand(8, dtype=torch.int32, device="npu"), "not implemented for 'Int'"),
    ],
)
def test_a_gap_names_the_operation(attempt, named, noticed):
    with pytest.raises(HostGap, match=named):
        attempt()
    assert named in noticed().gaps[0]
