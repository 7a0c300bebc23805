"""Runs one launch on the compiler's output, and follows up each doubt that the run leaves."""

import gc
import re
import threading
from collections.abc import Hashable
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

from ascend_matrix_plugin.host.checks.footprints import Contest, Footprints
from ascend_matrix_plugin.host.checks.listening import Listener
from ascend_matrix_plugin.host.checks.programs import LastWriter, Misreading, ProgramRaces
from ascend_matrix_plugin.host.checks.scalar_cache import lost_store
from ascend_matrix_plugin.host.contract import (
    Access,
    Culprit,
    Execution,
    KernelFault,
    Launch,
    OverBudget,
    Storage,
    Stray,
    Unsupported,
)
from ascend_matrix_plugin.shared.symptoms import Symptom

from .core import Run
from .dataflow import selects_after
from .program import Program
from .runs import Ended, Runs
from .steps import NotInTheLibrary
from .undefined import NO_CHANGE, OTHER_BYTE, Change

# There is one chip, whose local memories all kernels share.
_CHIP = threading.Lock()
_PICKS = ("vgather", "memref.load")
# As the releases of triton-ascend write one.
_ATOMIC = re.compile(r"^.*(?:GenericAtomicRMW|hfusion\.atomic_|atomic = <(?!none)|atomic_kind<(?!none))", re.MULTILINE)


@lru_cache(maxsize=256)
def _program(hivm: str, *calling: Any) -> Program | str:
    # Thousands of objects are made here, and all of them stay. Looking for garbage among them doubles the time.
    collecting = gc.isenabled()
    gc.disable()
    try:
        if not calling:
            return Program(hivm)
        # Imported late: a compiler with no library needs no LLVM.
        from .pairing import Calling

        return Program(hivm, Calling(*calling))
    except Unsupported as missing:
        return str(missing)
    finally:
        if collecting:
            gc.enable()


def _program_of(launch: Launch) -> Program:
    kernel = launch.kernel
    calling = (kernel.calls, tuple(map(tuple, kernel.libraries)), kernel.cache) if kernel.libraries else ()
    program = _program(kernel.hivm, *calling)
    if isinstance(program, str):
        raise Unsupported(program)
    return program


class HivmExecutor:
    name = "hivm"

    def run(self, launch: Launch) -> Execution:
        try:
            return execute(_program_of(launch), launch)
        except NotInTheLibrary:
            return self.run(without_calls(launch))


def without_calls(launch: Launch) -> Launch:
    """The same launch, on our own operations."""
    return replace(launch, kernel=replace(launch.kernel, calls=None))


def last_writer(launch: Launch, storage: Storage, byte: int) -> Access | None:
    """Runs a launch, to find the program and the store that gave a byte of a storage its value. None if none did."""
    runs = Runs(_program_of(launch), launch)
    try:
        with _CHIP:
            return _last_writer(runs, storage.begin, byte)
    except NotInTheLibrary:
        runs.tensors.take_back()
    return last_writer(without_calls(launch), storage, byte)


def execute(program: Program, launch: Launch) -> Execution:
    runs = Runs(program, launch)
    try:
        with _CHIP:
            run, fault, ended = _settle(runs)
            strays = _strays(runs, run) if ended else []
            fault = fault or _poison(runs, run)
    except (Unsupported, OverBudget) as stopped:
        runs.tensors.take_back()
        if isinstance(stopped, OverBudget):
            stopped.spent = runs.spent
        raise
    if fault:
        fault.lost_atomics = _lost_atomics(fault, program, launch)
    return Execution(
        fault=fault,
        strays=strays,
        grid=launch.grid,
        printed="".join(run.printed),
        stand_ins=program.stand_ins,
        library_operations=program.library_operations,
        own_operations=program.own_operations,
        operations=runs.spent,
        traffic=dict(run.traffic),
        sees_addresses=program.sees_addresses,
    )


def _lost_atomics(fault: KernelFault, program: Program, launch: Launch) -> int:
    """A lock that is right in the kernel orders nothing once the compiler has deleted a part of it."""
    if fault.symptom not in (Symptom.PROGRAM_RACE, Symptom.DEADLOCK) or fault.culprit is Culprit.COMPILER:
        return 0
    return max(len(_ATOMIC.findall(launch.kernel.linalg)) - program.atomics, 0)


def _settle(runs: Runs) -> tuple[Run, KernelFault | None, bool]:
    """The run that counts, its fault, and whether it came to its end."""
    quick = runs.run(Footprints if runs.programs > 1 else Listener)
    contests = quick.listener.contests() if isinstance(quick.listener, Footprints) else {}
    journal = quick.run.journal
    if all(one.only_stores and journal and journal.agrees(key, one.low, one.high) for key, one in contests.items()):
        return quick.run, quick.fault or _lost_store(runs, quick), not quick.fault

    careful = runs.run(partial(ProgramRaces, contests, _every_read_counts(runs.launch)))
    if careful.fault:
        return careful.run, careful.fault, False
    race = careful.listener.of_stores or _race_of_a_read(runs, contests, careful.listener)
    return careful.run, race or _lost_store(runs, quick), True


def _lost_store(runs: Runs, quick: Ended[Any]) -> KernelFault | None:
    """Where programs wait for each other, two that share a line may never write it at the same time."""
    if not isinstance(quick.listener, Footprints) or runs.has_order:
        return None
    line = quick.listener.shared_line(quick.run.blocks)
    return line and lost_store(line, _last_writer(runs, line.key, line.byte))


def _every_read_counts(launch: Launch) -> bool:
    return "arith.select" not in launch.kernel.linalg


def _race_of_a_read(runs: Runs, contests: dict[Hashable, Contest], races: ProgramRaces) -> KernelFault | None:
    """Under an irregular mask triton-ascend reads the whole tile, so a read counts only if its value is used."""
    reads = sorted(races.of_read)
    if not reads or _every_read_counts(runs.launch):
        return races.of_read[reads[0]] if reads else None

    def matters(some: list[int]) -> bool:
        doubtful = {read: races.doubtful[read] for read in some}
        return any(
            runs.compare(NO_CHANGE, partial(Misreading, contests, doubtful, byte)).found for byte in (OTHER_BYTE, 0)
        )

    if not matters(reads):
        return None
    if matters(reads[:1]):
        return races.of_read[reads[0]]
    while len(reads) > 1:
        half = len(reads) // 2
        reads = reads[:half] if matters(reads[:half]) else reads[half:]
    return races.of_read[reads[0]]


def _strays(runs: Runs, run: Run) -> list[Stray]:
    """Each is idle if what lies outside the tensor is dropped at once, and nothing there would change."""
    strays = run.memory.strays
    if not strays:
        return []
    everywhere = runs.compare(Change(outside={op for op, _ in strays}))
    readers = [op for (op, _), stray in strays.items() if stray.access.verb == "reads"]
    used = readers if everywhere.found else []
    if len(used) > 1:
        used = [op for op in readers if runs.compare(Change(outside={op})).found] or used
    # A store under an irregular mask loads its tile too, and its select is meant to let that through.
    written = {tensor for (_, tensor), stray in strays.items() if stray.access.verb != "reads"}
    found = []
    for (op, tensor), stray in strays.items():
        again = everywhere.run.memory.strays.get((op, tensor), stray)
        is_masked_off = tensor in written or everywhere.run.let_through.isdisjoint(selects_after(op))
        idle = stray.access.idle and again.access.idle and op not in used and is_masked_off
        found.append(replace(stray, access=stray.access._replace(idle=idle)))
    return found


def _poison(runs: Runs, run: Run) -> KernelFault | None:
    if not run.poisons:
        return None
    difference = runs.compare(Change(poisoned=run.poisons))
    if not difference.found:
        return None
    op = next(iter(run.poisons))
    for suspect in run.poisons if len(run.poisons) > 1 else ():
        alone = runs.compare(Change(poisoned={suspect}))
        if alone.found:
            op, difference = suspect, alone
            break
    does = "takes an index outside its tile" if op.name in _PICKS else "divides an integer by zero"
    accesses, spot = [Access(op.place, run.poisons[op], does)], None
    if difference.where:
        tensor, byte = difference.where
        writer = _last_writer(runs, tensor.key, byte)
        accesses = [accesses[0]._replace(program=writer.program), writer] if writer else accesses
        spot = tensor.spot(byte, tensor.width)
    text = f"{does}, and the result reaches memory" if spot else f"{does}, and the result decides what it does"
    return KernelFault(Symptom.UNDEFINED_VALUE, text, accesses, spot=spot, culprit=Culprit.KERNEL)


def _last_writer(runs: Runs, key: Hashable, byte: int) -> Access | None:
    return runs.run(partial(LastWriter, key, byte), within_budget=False).listener.access
