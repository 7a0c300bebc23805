"""Races between programs, the idioms that are none, and programs that wait for each other."""

import re

import pytest
import torch
import triton
import triton.language as tl

from ascend_matrix_plugin.host.checks.programs import ProgramRaces
from ascend_matrix_plugin.host.hivm.executor import HivmExecutor, last_writer
from ascend_matrix_plugin.host.launch.runner import forced
from ascend_matrix_plugin.shared.observations import LaunchRefused

PROGRAMS = 8


@pytest.fixture(autouse=True)
def on_hivm():
    with forced("hivm"):
        yield


@triton.jit
def gather_up(xs, parts, total, flags, HOW: tl.constexpr):
    me, lane = tl.program_id(0), tl.arange(0, 8)
    x = tl.load(xs + me * 8 + lane)
    if HOW == "atomic":
        tl.atomic_add(total + lane, x)
    elif HOW == "load and store":
        tl.store(total + lane, tl.load(total + lane) + x)
    elif HOW == "store":
        tl.store(total + lane, x)
    elif HOW == "cleared by the first":
        if me == 0:
            tl.store(total + lane, tl.zeros_like(x))
        tl.atomic_add(total + lane, x)
    elif HOW == "read too early":
        tl.atomic_add(total + lane, x)
        tl.store(parts + me * 8 + lane, tl.load(total + lane))
    elif HOW == "tickets" or HOW == "served too early":
        ticket = tl.atomic_add(flags, 1)
        while tl.atomic_add(flags + 1, 0) != ticket:
            pass
        if HOW == "served too early":
            tl.atomic_add(flags + 1, 1)
        tl.store(total + lane, tl.load(total + lane) + x)
        if HOW == "tickets":
            tl.atomic_add(flags + 1, 1)
    elif HOW == "lock" or HOW == "unlocked too early":
        while tl.atomic_cas(flags, 0, 1) == 1:
            pass
        if HOW == "lock":
            tl.store(total + lane, tl.load(total + lane) + x)
        tl.debug_barrier()
        tl.atomic_xchg(flags, 0)
        if HOW != "lock":
            tl.store(total + lane, tl.load(total + lane) + x)
    else:
        if HOW != "counted too early":
            tl.store(parts + me * 8 + lane, x)
        is_last = me == 7 if HOW == "last by number" else tl.atomic_add(flags, 1) == 7
        if HOW == "counted too early":
            tl.store(parts + me * 8 + lane, x)
        if is_last:
            tl.store(total + lane, tl.sum(tl.load(parts + lane[:, None] * 8 + lane[None, :]), 0))
            tl.store(flags + 1, 0)


def gathered(how):
    xs, total = torch.arange(8.0 * PROGRAMS), torch.zeros(8).npu()
    gather_up[(PROGRAMS,)](xs.npu(), torch.zeros(64).npu(), total, torch.zeros(2, dtype=torch.int32).npu(), how)
    return torch.equal(total.cpu(), xs.view(-1, 8).sum(0))


@pytest.mark.parametrize("how", ["atomic", "tickets", "lock", "last to count"])
def test_an_idiom_that_is_right(how):
    assert gathered(how)


def test_a_pass_says_that_an_atomics_result_was_taken_as_read_with_it(noticed):
    assert gathered("atomic") and not noticed().stand_ins
    assert gathered("last to count") and noticed().stand_ins == {"an atomic's result"}


WRONG = ["load and store", "store", "cleared by the first", "read too early", "unlocked too early", "counted too early"]


@pytest.mark.parametrize("how", [*WRONG, "served too early", "last by number"])
def test_its_wrong_twin(how):
    with pytest.raises(LaunchRefused, match="gather_up has a race between two programs") as raised:
        gathered(how)
    assert raised.value.figures.pop("place").startswith("program_races.py:")
    # The compiler deletes this lock, and so leaves no evidence against the kernel.
    blame = {} if how == "unlocked too early" else {"culprit": "kernel"}
    assert raised.value.figures == {"symptom": "program_race", **blame}


def test_the_report_names_both_lines_and_both_programs():
    with pytest.raises(LaunchRefused) as raised:
        gathered("last by number")
    first, writes, reads, element, _ = re.sub(r"program_races.py:\d+", "LINE", str(raised.value)).splitlines()
    assert first.endswith("on parts, with no atomic, lock or barrier between them, at LINE and LINE")
    assert writes == "  program (0, 0, 0) writes at LINE: tl.store(parts + me * 8 + lane, x)"
    assert reads.startswith("  program (7, 0, 0) reads at LINE: tl.store(total + lane, tl.sum(tl.load(parts")
    assert element == "  element: parts[1], where the tensor's storage has 64 elements"


@triton.jit
def share(xs, out, odd_one, HOW: tl.constexpr):
    me, lane = tl.program_id(0), tl.arange(0, 8)
    if HOW == "equal":
        tl.store(xs + lane, lane + (me == odd_one))
    elif HOW == "equal, read back":
        tl.store(xs + lane, lane + (me == odd_one))
        tl.debug_barrier()
        tl.store(out + me * 8 + lane, tl.load(xs + lane))
    elif HOW == "neighbour":
        tl.store(xs + me * 8 + lane, tl.load(xs + (me + (me == odd_one)) * 8 + lane) + 1)
    elif HOW == "masked lanes":
        wide = tl.arange(0, 16)
        mine = tl.load(xs + me * 8 + wide, (wide // 8 == 0) | (me == odd_one), other=0)
        tl.store(xs + me * 8 + lane, tl.sum(mine) + lane)
    else:
        tl.store(xs + me // 2 * 8 + lane, me, (lane % 2 == me % 2) | (me == odd_one))


def shared(how, odd_one, programs=200):
    xs = torch.full((programs + 1, 8), 100, dtype=torch.int32).npu()
    share[(programs,)](xs, xs.clone(), odd_one, how)


@pytest.mark.parametrize("parallel", ["0", "1"])
@pytest.mark.parametrize("how", ["equal", "equal, read back", "neighbour", "masked lanes"])
def test_one_program_in_the_middle_is_enough(how, parallel, monkeypatch):
    monkeypatch.setenv("TRITON_ALL_BLOCKS_PARALLEL", parallel)
    shared(how, odd_one=-2)
    with pytest.raises(LaunchRefused, match=r"(?s)race between two programs.*program \(117, 0, 0\)"):
        shared(how, odd_one=117)


def test_a_store_that_puts_back_a_neighbours_lanes_is_the_stacks_fault():
    with pytest.raises(LaunchRefused, match="loads the whole tile and stores it back") as raised:
        shared("interleaved", odd_one=-2)
    assert raised.value.figures["culprit"] == "triton-ascend"
    with pytest.raises(LaunchRefused) as raised:
        shared("interleaved", odd_one=1)
    assert raised.value.figures["culprit"] == "kernel"


@triton.jit
def wrap_around(out, period):
    tl.store(out + tl.program_id(0) % period * 8 + tl.arange(0, 8), tl.program_id(0))


def test_programs_that_share_a_core_race_too(monkeypatch):
    monkeypatch.setenv("TRITON_ALL_BLOCKS_PARALLEL", "1")
    out = torch.zeros(80, 8, dtype=torch.int32).npu()
    wrap_around[(80,)](out, 80)
    with pytest.raises(LaunchRefused, match=r"(?s)program \(0, 0, 0\) writes.*program \(40, 0, 0\) writes"):
        wrap_around[(80,)](out, 40)


def test_a_spare_turn_that_races_is_the_compilers_fault(monkeypatch):
    monkeypatch.setenv("TRITON_ALL_BLOCKS_PARALLEL", "1")
    with pytest.raises(LaunchRefused, match=r"program \(0, 0, 0\), run again, writes") as raised:
        shared("neighbour", odd_one=-2, programs=41)
    assert raised.value.figures["culprit"] == "compiler"


@triton.jit
def exchange(slots, out, BARRIER: tl.constexpr):
    me, lane = tl.program_id(0), tl.arange(0, 8)
    tl.store(slots + me * 8 + lane, lane + me)
    if BARRIER:
        tl.sync_block_all("all_vector", 1)
    tl.store(out + me * 8 + lane, tl.load(slots + (me + 1) % tl.num_programs(0) * 8 + lane))


def test_a_barrier_orders_programs():
    slots, out = torch.zeros(2, 5, 8, dtype=torch.int32).npu()
    exchange[(5,)](slots, out, True)
    with pytest.raises(LaunchRefused, match="race between two programs on slots"):
        exchange[(5,)](slots.zero_(), out, False)


@triton.jit
def meet(arrived, slots, out):
    me = tl.program_id(0)
    tl.store(slots + me, me + 1)
    tl.atomic_add(arrived, 1)
    tries = 0
    while tl.atomic_add(arrived, 0) < tl.num_programs(0):
        tries += 1
    tl.store(out + me, tl.load(slots + (me + 1) % tl.num_programs(0)) + (tries < 0))


def met(programs):
    arrived, slots, out = (torch.zeros(size, dtype=torch.int32).npu() for size in (1, programs, programs))
    meet[(programs,)](arrived, slots, out)
    return out.tolist()


def test_programs_may_wait_for_later_ones_while_there_are_cores():
    assert met(40) == [*range(2, 41), 1]
    with pytest.raises(
        LaunchRefused, match=r"(?s)deadlock: every running program waits.* 40 of the.*while tl\.atomic_add"
    ) as raised:
        met(41)
    assert raised.value.figures.pop("place").startswith("program_races.py:")
    assert raised.value.figures == {"symptom": "deadlock", "culprit": "kernel"}


@triton.jit
def take(lock):
    while tl.atomic_cas(lock, 0, 1) == 1:
        pass
    if tl.load(lock + 1) == 0:
        tl.atomic_xchg(lock + 1, 1)
    tl.atomic_xchg(lock, 0)


def test_a_swap_that_returns_the_new_value_is_a_deadlock_and_not_the_kernels_fault():
    """triton-ascend 3.2.0 reads the result after the swap."""
    with pytest.raises(LaunchRefused, match="take has a deadlock") as raised:
        take[(1,)](torch.zeros(2, dtype=torch.int32).npu())
    assert raised.value.figures.pop("place").startswith("program_races.py:")
    assert raised.value.figures == {"symptom": "deadlock"}


@triton.jit
def count_under(lock, total, SWAPS: tl.constexpr):
    if SWAPS:
        while tl.atomic_xchg(lock, 1) == 1:
            pass
    else:
        while tl.atomic_max(lock, 1) == 1:
            pass
    tl.store(total, tl.load(total) + 1)
    tl.debug_barrier()
    tl.atomic_xchg(lock, 0)


@pytest.mark.parametrize(("swaps", "symptom"), [(True, "program_race"), (False, "deadlock")])
def test_a_right_lock_that_the_compiler_breaks_is_not_the_kernels_fault(swaps, symptom):
    with pytest.raises(LaunchRefused, match=f"compiler deleted {1 + swaps} of the kernel's atomics") as raised:
        count_under[(3,)](torch.zeros(1, dtype=torch.int32).npu(), torch.zeros(1).npu(), swaps)
    assert raised.value.symptom == symptom
    assert "culprit" not in raised.value.figures


@triton.jit
def count_up(limit, out):
    turns = 0
    while turns < tl.load(limit):
        turns += 1
        tl.store(out + tl.program_id(0), turns)


def test_a_long_loop_that_reads_its_bound_is_no_deadlock():
    out = torch.zeros(2, dtype=torch.int32).npu()
    count_up[(2,)](torch.tensor([3000], dtype=torch.int32).npu(), out)
    assert out.tolist() == [3000, 3000]


@triton.jit
def count_in_turns(total, OWN: tl.constexpr):
    turn, cell = 0, total + tl.program_id(0) * OWN
    while turn < 2:
        tl.store(cell, tl.load(cell) + 1)
        turn += 1


def test_a_while_loop_that_waits_for_nothing_orders_nothing():
    total = torch.zeros(4).npu()
    count_in_turns[(4,)](total, 1)
    assert total.tolist() == [2] * 4
    with pytest.raises(LaunchRefused, match="race between two programs on total"):
        count_in_turns[(4,)](total, 0)


@triton.jit
def shift_down(xs):
    at = tl.program_id(0) * 8 + tl.arange(0, 8)
    tl.store(xs + at, tl.load(xs + at + 1))


def test_the_search_ends_once_many_reads_have_raced(monkeypatch):
    reads, whole = [], ProgramRaces.read
    monkeypatch.setattr(ProgramRaces, "read", lambda *given: reads.append(None) or whole(*given))
    with pytest.raises(LaunchRefused, match=r"(?s)program \(0, 0, 0\) reads.*program \(1, 0, 0\) writes"):
        shift_down[(5000,)](torch.randn(5001 * 8, generator=torch.Generator().manual_seed(0)).npu())
    assert len(reads) < 1000


@triton.jit
def store_twice(out):
    at = tl.program_id(0) * 8 + tl.arange(0, 8)
    tl.store(out + at, 1)
    tl.store(out + at, 2, at < 20)


def test_the_last_writer_of_a_byte(monkeypatch):
    launches, whole, out = [], HivmExecutor.run, torch.zeros(40, dtype=torch.int32).npu()
    monkeypatch.setattr(HivmExecutor, "run", lambda it, launch: launches.append(launch) or whole(it, launch))
    store_twice[(4,)](out)
    (launch,) = launches

    def writer(index):
        out.zero_()
        return last_writer(launch, launch.arguments[0].storage, 4 * index)

    assert (writer(19).program, writer(20).program, writer(31).program, writer(32)) == (2, 2, 3, None)
    assert writer(19).place.line > writer(20).place.line == writer(31).place.line
