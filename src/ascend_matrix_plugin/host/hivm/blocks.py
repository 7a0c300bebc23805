"""Puts the blocks of a launch on cores: in batches, or one by one as far as none waits for another."""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

import numpy

from ascend_matrix_plugin.host.checks.pipes import BlockWatch, CoreWatch
from ascend_matrix_plugin.host.contract import Access, Culprit, KernelFault, OverBudget, Unsupported
from ascend_matrix_plugin.host.mlir.reader import Op
from ascend_matrix_plugin.shared.symptoms import Symptom

from .batches import Diverges
from .core import Core, Run
from .elements import Array
from .global_memory import Journal
from .memory import LOCAL_NAMES, Memory, garbage
from .program import Program
from .synchronisation import LOCKING, UNEVEN_LOCK

# A batch's local memories should fit the processor's cache.
_BYTES_OF_A_BATCH, _MOST_IN_A_BATCH = 4 << 20, 4096
# Blocks that have parted this often run alone, since each parting throws work away.
_MOST_PARTINGS = 4
# A load pads its tile, and a comparison reads whole repeats, so both may end a little after the compiler's plan.
_SLACK = 256
_COST_OF_A_BLOCK, _BYTES_PER_COST = 300, 1024
# A loop that polls memory could end by itself. It is taken to wait for ever after this many turns with nothing new.
_PATIENCE = 1_000

Running = dict[Core, Iterator[Op]]


class _Local(dict[str, Memory]):
    """A core's own memories. It is hashed by identity, since views are cached under it."""

    __hash__ = object.__hash__  # type: ignore[assignment]
    __eq__ = object.__eq__

    def __init__(self, sizes: tuple[tuple[str, int], ...]) -> None:
        # The whole of each, for a block that runs alone.
        self.whole = {space: numpy.empty((1, size), numpy.uint8) for space, size in sizes}
        super().__init__({space: Memory(LOCAL_NAMES[space], rows) for space, rows in self.whole.items()})
        self.spare = {space: numpy.empty(_BYTES_OF_A_BATCH, numpy.uint8) for space in self}


@cache
def _local_memories(number: int, sizes: tuple[tuple[str, int], ...]) -> _Local:
    """Kernels share them, as they share the chip."""
    return _Local(sizes)


class Blocks:
    def __init__(self, program: Program, run: Run, parameters: Sequence[Any]) -> None:
        self._program, self._run, self._parameters, self._budget = program, run, parameters, run.left
        self._rows = {space: (program.planned.get(space, 0) // _SLACK + 2) * _SLACK for space, _ in program.sizes}
        self._bytes = sum(self._rows[space] for role in program.roles for space in role.spaces)
        self._used: set[Memory] = set()
        self._waiting: dict[Core, Op] = {}
        self._looks_ahead_at = max(3, run.blocks // 50)

    def run(self) -> None:
        if self._program.has_barrier and self._run.blocks > self._program.cores:
            raise Unsupported("a barrier across more blocks than the chip has cores")
        with numpy.errstate(all="ignore"):
            if self._run.journal:
                self._in_batches(self._run.journal)
            else:
                self._one_by_one()

    def _in_batches(self, journal: Journal) -> None:
        size = min(_BYTES_OF_A_BATCH // self._bytes, _MOST_IN_A_BATCH)
        for first in range(0, self._run.blocks, size):
            self._batch(journal, numpy.arange(first, min(first + size, self._run.blocks)), 0)
            journal.apply_atomics()
            self._look_ahead(first + size)

    def _batch(self, journal: Journal, blocks: Array, partings: int) -> None:
        if len(blocks) == 1 or partings == _MOST_PARTINGS:
            for block in blocks.tolist():
                self._finish(self._start(0, block))
                journal.keep_batch()
            return
        traffic = self._run.traffic.copy()
        try:
            self._finish(self._start(0, blocks))
        except Diverges as parting:
            keys = parting.keys
        except (KernelFault, OverflowError):
            # Alone, a block shows whether the fault is real, and whose it is. It also has integers of any size.
            keys = blocks
        else:
            journal.keep_batch()
            return
        journal.take_back_batch()
        self._run.traffic = traffic
        parts: dict[int, list[int]] = {}
        for block, key in zip(blocks.tolist(), keys.tolist(), strict=True):
            parts.setdefault(key, []).append(block)
        for part in parts.values():
            self._batch(journal, numpy.array(part), partings + 1)

    def _finish(self, running: Running) -> None:
        while self._advance(running):
            pass
        if running:
            _report_deadlock(self._waiting)

    def _one_by_one(self) -> None:
        """A block starts when all before it have ended or wait, if a core is free."""
        blocks, cores = self._run.blocks, self._program.cores
        started = blocks if self._program.has_barrier else 0
        running = {core: code for block in range(started) for core, code in self._start(block, block).items()}
        wave = list(running)
        for core in wave:
            core.wave = wave
        slots, idle = {block: block for block in range(started)}, 0
        while running or started < blocks:
            if self._advance(running):
                idle = 0
                continue
            slots = {core.block: slots[core.block] for core in running}
            if started < blocks and len(slots) < cores:
                self._look_ahead(started)
                slots[started] = min(set(range(len(slots) + 1)) - set(slots.values()))
                running |= self._start(slots[started], started)
                started += 1
            elif running:
                idle += 1
                if idle > _PATIENCE or not _polling(self._waiting):
                    _report_deadlock(self._waiting)

    def _advance(self, running: Running) -> bool:
        """Each core runs until it must wait. False if none has moved, or all have ended."""
        before, signals, self._waiting = self._waiting, self._run.signals, {}
        for core, code in list(running.items()):
            try:
                op = next(code, None)
            except KernelFault as fault:
                fault.accesses = fault.accesses or [Access(core.op.place, core.program, "is")]
                raise
            if op:
                self._waiting[core] = op
            else:
                core.watch.end()
                del running[core]
        return bool(running) and (self._waiting != before or signals != self._run.signals)

    def _start(self, slot: int, block: Array) -> Running:
        program, running = self._program, {}
        watch = BlockWatch(len(program.roles), self._run.has_values)
        for index, role in enumerate(program.roles):
            local = _local_memories(slot * len(program.roles) + index, program.sizes)
            core = Core(self._run, role.name, role.is_cube, role.sub_block, block)
            core.local, core.watch = local, CoreWatch(watch, index, role.name)
            core.watch.program, core.watch.op = block, role.code.flow.ops[0]
            for space in role.spaces:
                self._fill(local, space, core.count)
            if local not in role.bound:
                role.bound[local] = role.code.bind(local)
            running[core] = role.bound[local](core, *self._parameters)
        team = list(running)
        for core in team:
            core.block_mates = core.wave = team
        self._run.left -= _COST_OF_A_BLOCK + team[0].count * self._bytes // _BYTES_PER_COST
        return running

    def _fill(self, local: _Local, space: str, count: int) -> None:
        """Every block finds garbage. A batch has only the part that the compiler planned."""
        memory, row = local[space], self._rows[space]
        if count == 1:
            memory.use(local.whole[space])
            row = min(row, memory.size) if memory in self._used else memory.size
            self._used.add(memory)
        else:
            row = min(row, local.whole[space].size)
            if memory.rows.shape != (count, row):
                memory.use(local.spare[space][: count * row].reshape(count, row))
        memory.rows[:, :row] = garbage(row)

    def _look_ahead(self, done: int) -> None:
        """If it would run out at this rate, no more time is spent on finding that."""
        if done >= self._looks_ahead_at and (self._budget - self._run.left) * self._run.blocks > self._budget * done:
            raise OverBudget


def _polling(waiting: dict[Core, Op]) -> dict[Core, Op]:
    return {core: op for core, op in waiting.items() if op.name not in (*LOCKING, "sync_block_wait")}


def _report_deadlock(waiting: dict[Core, Op]) -> None:
    polling = _polling(waiting)
    locked_out = any(op.name in LOCKING for op in waiting.values())
    if locked_out and not polling:
        raise Unsupported(UNEVEN_LOCK)
    shown = list((polling or waiting).items())[:3]
    accesses = [Access(op.place, core.program, "waits", core.name) for core, op in shown]
    if not polling:
        names = " and ".join(f"{core.name} waits" for core, _ in shown)
        raise KernelFault(Symptom.DEADLOCK, f"has a deadlock: {names} for a flag that no other core sets", accesses)
    text = "has a deadlock: every running program waits for a value that none of them writes"
    if len({core.block for core in waiting}) > 1 and not locked_out:
        text += f", and they take up {len({core.block for core in waiting})} of the chip's cores"
    # An atomic that is done under the compiler's lock may be what keeps the value from coming.
    is_plain = not any(core.holds_lock for core in polling)
    raise KernelFault(Symptom.DEADLOCK, text, accesses, culprit=Culprit.KERNEL if is_plain else None)
