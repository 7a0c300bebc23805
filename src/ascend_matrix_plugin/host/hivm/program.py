"""A compiled kernel, and how the blocks of a launch are put on cores."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from math import prod
from typing import Any

import numpy

from ascend_matrix_plugin.host.contract import (
    Argument,
    KernelFault,
    OverBudget,
    Pointer,
    Storage,
    Unsupported,
    pointer_to,
)
from ascend_matrix_plugin.host.mlir.reader import Op, planned_bytes, read_module
from ascend_matrix_plugin.shared.symptoms import Symptom

from .core import Core, LaunchState
from .elements import element
from .global_memory import GlobalMemory
from .memory import LOCAL_NAMES, Memory, View, garbage
from .pipes import BlockWatch, CoreWatch
from .scalars import as_scalar
from .synchronisation import ACROSS_BLOCKS, LOCKING
from .translation import Translated, translate

# This many blocks at each end of a launch are searched for races.
WATCHED_BLOCKS = 2
_SIZE_NAMES = {"ub": "UB_SIZE", "cbuf": "L1_SIZE", "cc": "L0C_SIZE"}


class _Local(dict[str, Memory]):
    """A core's own memories. It is hashed by identity, since views are cached under it."""

    __hash__ = object.__hash__  # type: ignore[assignment]
    __eq__ = object.__eq__


@cache
def _local_memories(slot: int, sizes: tuple[tuple[str, int], ...]) -> _Local:
    """Kernels share them, as they share the chip."""
    return _Local({space: Memory(LOCAL_NAMES[space], numpy.empty(size, numpy.uint8)) for space, size in sizes})


@dataclass(frozen=True)
class _Role:
    name: str
    is_cube: bool
    sub_block: int
    code: Translated


class Program:
    def __init__(self, hivm: str) -> None:
        module = read_module(hivm)
        functions = [op for op in module.regions[0][0].ops if op.name == "func.func"]
        entries = [function for function in functions if "hacc.entry" in function.attributes]
        if not entries:
            raise Unsupported("output with no entry function")
        self._answers = {
            function.attributes["hacc.host_func_type"]: function.regions[0][0].ops[0].attributes.get("value")
            for function in functions
            if "hacc.host_func_type" in function.attributes
        }
        spec = str(module.attributes.get("dlti.target_system_spec"))
        self._chip = {name: int(number) for name, number in re.findall(r'"(\w+)"(?:,| =) (\d+)', spec)}
        self._entry, self._roles = entries[0], self._cast(entries)
        ops = [op for entry in entries for op in entry.walk()]
        self._all_at_once = any(op.attributes.get("tsync_instr_mode") == ACROSS_BLOCKS for op in ops)
        self.rewrites_masked_lanes = any(op.name in ("vsel", "arith.select", *LOCKING) for op in ops)
        self.sees_addresses = any(op.name == "memref.extract_aligned_pointer_as_index" for op in ops)
        self.stand_ins = frozenset[str]().union(*(role.code.stand_ins for role in self._roles))
        self._used = planned_bytes(module)
        self._bound: dict[int, Callable[..., Iterator[Op]]] = {}

    def _cast(self, entries: list[Op]) -> list[_Role]:
        """A mixed kernel runs its vector function on each of the vector cores that go with a cube."""
        roles = []
        for entry in entries:
            code, is_cube = translate(entry), entry.attributes.get("hivm.func_core_type") == "AIC"
            if is_cube or len(entries) == 1:
                roles.append(_Role("the cube core" if is_cube else "the vector core", is_cube, 0, code))
            else:
                count = self._answer("infer_task_type_function") % 10 or 2
                roles += [_Role(f"vector core {number}", False, number, code) for number in range(count)]
        return roles

    def _answer(self, question: str) -> int:
        answer = self._answers.get(question, 0)
        if not isinstance(answer, int):
            raise Unsupported(f"{question} that is not a constant")
        return answer

    @property
    def cores(self) -> int:
        """How many blocks the chip can run at once."""
        return self._chip["AI_CORE_COUNT" if any(role.is_cube for role in self._roles) else "VECTOR_CORE_COUNT"]

    def run(self, launch: LaunchState, grid: Sequence[int], arguments: Sequence[Argument]) -> None:
        if self._all_at_once and launch.blocks > self.cores:
            raise Unsupported("a barrier across more blocks than the chip has cores")
        values = self._parameters(launch.memory, prod(grid), [*arguments, *grid])
        together = launch.blocks if self._all_at_once else 1
        teams = [self._team(launch, slot) for slot in range(together)]
        wave = [core for team in teams for core in team]
        for core in wave:
            core.wave = wave
        budget = launch.left
        with numpy.errstate(all="ignore"):
            for first in range(0, launch.blocks, together):
                for block, team in enumerate(teams, first):
                    self._begin(team, block, watched=not WATCHED_BLOCKS <= block < launch.blocks - WATCHED_BLOCKS)
                _interleave(launch, {core: self._bound[slot](core, *values) for slot, core in enumerate(wave)})
                for core in wave:
                    if core.watch:
                        core.watch.end()
                        launch.watched += core.watch.recorded
                if first == WATCHED_BLOCKS and (budget - launch.left) * launch.blocks > budget * (first + 1):
                    # At this rate it would run out, so no more time is spent on finding that.
                    raise OverBudget

    def _team(self, launch: LaunchState, slot: int) -> list[Core]:
        sizes, team = tuple((space, self._chip[name] // 8) for space, name in _SIZE_NAMES.items()), []
        for number, role in enumerate(self._roles, slot * len(self._roles)):
            local = _local_memories(number, sizes)
            if number not in self._bound:
                self._bound[number] = role.code.bind(local)
            team.append(Core(launch, role.name, role.is_cube, role.sub_block))
            for space in ("cbuf", "cc") if role.is_cube else ("ub",):
                content, end = local[space].bytes, self._used.get(space, 0)
                content[:] = garbage(content.size)
                team[-1].planned.append((content[:end], garbage(end)))
        for core in team:
            core.block_mates = team
        return team

    def _begin(self, team: list[Core], block: int, watched: bool) -> None:
        accesses = BlockWatch(len(team)) if watched else None
        for index, core in enumerate(team):
            core.block, core.watch = block, CoreWatch(accesses, index, core.name) if accesses else None
            core.sent.clear()
            core.received.clear()
            for planned, stale in core.planned:
                planned[:] = stale

    def _parameters(self, memory: GlobalMemory, programs: int, given: list[Argument]) -> list[Any]:
        """The launcher puts an address for flags between cores, a lock and a workspace before the kernel's own."""
        parameters = self._entry.regions[0][0].arguments
        hidden = len(parameters) - len(given)
        notes = self._entry.attributes.get("arg_attrs", [])[: max(hidden, 0)]
        if hidden < 0 or len(notes) < hidden or not all("hacc.arg_type" in note for note in notes):
            raise Unsupported(f"a kernel with {len(parameters) - 3} parameters for {len(given) - 3} arguments")
        values: list[Any] = []
        for parameter, value in zip(parameters, [*notes, *given], strict=True):
            kind = element(parameter.type.element)
            if isinstance(value, str):
                is_buffer = parameter.type.shape is not None
                values.append(View(self._hidden(memory, value, programs), kind, 0, 0, (1,), (1,)) if is_buffer else 0)
            elif parameter.type.shape is None:
                values.append(as_scalar(value.address if isinstance(value, Pointer) else value, kind))
            else:
                pointer = pointer_to(value, memory.other_storages)
                base = pointer.address - pointer.storage.begin
                values.append(View(memory.add(pointer.storage), kind, base, 0, (1,), (1,)))
        return values

    def _hidden(self, memory: GlobalMemory, note: str, programs: int) -> Memory:
        if "sync_block_lock" in note:
            count, first = (self._answer(f"infer_sync_block_lock_{what}_function") for what in ("num", "init"))
            name, content = "the lock", numpy.full(count, first, numpy.int64).view(numpy.uint8)
        else:
            name, content = "the workspace", garbage(self._answer("infer_workspace_shape_function") * programs).copy()
        hidden = memory.add(Storage(name, content.ctypes.data, content.size))
        hidden.bytes = content
        return hidden


def _interleave(launch: LaunchState, runs: dict[Core, Iterator[Op]]) -> None:
    """Each core runs until it must wait. If none moves in a whole round, none ever will."""
    waiting: dict[Core, Op] = {}
    while runs:
        before, signals = waiting, launch.signals
        waiting = {core: op for core, run in runs.items() if (op := next(run, None))}
        if waiting and waiting == before and signals == launch.signals:
            _report_deadlock(waiting)
        runs = {core: runs[core] for core in waiting}


def _report_deadlock(waiting: dict[Core, Op]) -> None:
    if any(op.name in LOCKING for op in waiting.values()):
        # It may hang on a chip. That depends on hivmc's version and on the library of 1.0.0, and we have neither.
        raise Unsupported("a lock that a block skips or takes twice")
    shown = list(waiting.items())[:3]
    waits = " and ".join(f"{core.name} waits at {{{number}}}" for number, (core, _) in enumerate(shown))
    raise KernelFault(
        Symptom.DEADLOCK, f"has a deadlock: {waits} for a flag that no other core sets", [op.place for _, op in shown]
    )
