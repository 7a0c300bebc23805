"""Finds races and deadlocks within a block. A core's pipes run side by side, ordered only by flags and barriers.

Each pipe has a vector clock: for every pipe of the block, how many of its operations are known to have finished.
Blocks that run as a batch issue the same operations in the same order, so one search serves them all.
"""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Hashable
from typing import NamedTuple

import numpy

from ascend_matrix_plugin.host.contract import Access, Culprit, KernelFault, Unsupported
from ascend_matrix_plugin.host.mlir.reader import Op
from ascend_matrix_plugin.shared.symptoms import Symptom

from .listening import Array, Region

PIPES = ("S", "V", "M", "MTE1", "MTE2", "MTE3", "FIX")
# The others may overlap their own operations, unless a barrier is between them.
_IN_ORDER = ("S", "M")
# An access is compared with this many of each pipe's latest reads, and writes, of the same memory.
_REMEMBERED = 1024

Clock = list[int]


class NeedsValues(Exception):
    """Two unordered accesses overlap. Whether that is a race depends on the bytes that they change."""


class _Pipe:
    __slots__ = ("core", "heard", "in_order", "issued", "known", "name", "number")

    def __init__(self, name: str, core: str, number: int, start: Clock) -> None:
        self.name, self.core, self.number, self.in_order = name, core, number, name in _IN_ORDER
        self.known, self.issued = start.copy(), 0
        # The last of its core's clocks that `known` includes.
        self.heard = start


class _Access(NamedTuple):
    time: int
    region: Region
    op: Op
    # For a write, which of its elements it changed.
    changed: Array
    # How many times its core had written global memory before.
    outputs: int
    program: Array
    pipe: _Pipe

    def addresses(self, only_changed: bool) -> Array:
        starts = self.region.positions()
        starts = starts[self.changed] if only_changed else starts
        return (starts[..., None] + numpy.arange(self.region.width)).ravel()

    def told(self) -> Access:
        verb = "reads" if self.changed is None else "writes"
        return Access(
            self.op.place, self.program, verb, f"`{self.op.name}` on pipe {self.pipe.name} of {self.pipe.core}"
        )


class _Log:
    """One pipe's reads, or its writes, of one memory. The entries are the fields of `_Access`, the latest last."""

    __slots__ = ("entries", "latest", "pipe", "writes")

    def __init__(self, pipe: _Pipe, writes: bool) -> None:
        self.pipe, self.writes, self.latest = pipe, writes, 0
        self.entries: dict[object, tuple[int, Region, Op, Array, int, Array]] = {}


class BlockWatch:
    """What the cores of a block share."""

    def __init__(self, cores: int, has_values: bool) -> None:
        self.cores, self.has_values = cores, has_values
        self.logs: dict[Hashable, list[_Log]] = defaultdict(list)
        # What was known when a core last gave up the lock between blocks.
        self.unlocked: Clock = [0] * (cores * len(PIPES))
        # By core: how often it has written global memory, and a race on something that it has read since.
        self.outputs: dict[str, int] = defaultdict(int)
        self.tainted: dict[str, KernelFault] = {}

    def compare(self, earlier: _Access, later: _Access) -> None:
        if not _overlap(earlier.region, later.region):
            return
        if not self.has_values:
            raise NeedsValues
        race = _race(earlier, later)
        if race is None:
            return
        # The second vector core often repeats the first's work and stores nothing. What it reads changes no byte.
        reader = next((access for access in (earlier, later) if access.changed is None), None)
        if not reader or earlier.pipe.core == later.pipe.core or self.outputs[reader.pipe.core] > reader.outputs:
            raise race
        self.tainted.setdefault(reader.pipe.core, race)


def _overlap(one: Region, other: Region) -> bool:
    """For a batch it may say yes where the blocks, one by one, would not."""
    apart = numpy.ravel(one.start - other.start)
    tiles = one.in_place(), other.in_place()
    if (apart != apart[0]).any():
        spans = [region.high - region.low - numpy.ptp(region.start) for region in (one, other)]
        return bool((abs(apart) < sum(spans)).any())
    return tiles[0] is None or tiles[1] is None or bool(numpy.shares_memory(*tiles))


def _race(earlier: _Access, later: _Access) -> KernelFault | None:
    """Their order matters only where the write changes a byte; of two writes, where the later one does."""
    writer, other = (earlier, later) if later.changed is None else (later, earlier)
    if not writer.changed.any():
        return None
    shared = numpy.intersect1d(writer.addresses(only_changed=True), other.addresses(only_changed=False))
    # The first block speaks for a batch only if the two accesses lie alike in all.
    if not shared.size and not numpy.ptp(earlier.region.start - later.region.start):
        return None
    memory, first = later.region.memory, int(min(shared, default=0))
    where = f"{shared.size} bytes of {memory.name}, from byte {first}"
    text = f"has a race on {where}, with no flag or barrier between two operations"
    spot = memory.spot(first, later.region.width)
    return KernelFault(Symptom.RACE, text, (earlier.told(), later.told()), spot=spot, culprit=Culprit.COMPILER)


class CoreWatch:
    """The pipes and flags of one core."""

    op: Op
    program: Array
    _now: _Pipe

    def __init__(self, block: BlockWatch, index: int, name: str) -> None:
        self._block, self._name, self._logs, self.has_values = block, name, block.logs, block.has_values
        # The scalar pipe issues every operation, so what it has waited for holds for all that follows.
        self._waited: Clock = [0] * (block.cores * len(PIPES))
        self._pipes = {pipe: _Pipe(pipe, name, index * len(PIPES) + n, self._waited) for n, pipe in enumerate(PIPES)}
        self._flags: dict[tuple[str, str, int], deque[tuple[Clock, Op]]] = defaultdict(deque)
        self._outputs = 0
        # By pipe: the time of its last store to global memory, and that store.
        self._stores: dict[_Pipe, tuple[int, Op]] = {}

    def _pipe(self, name: str) -> _Pipe:
        pipe = self._pipes.get(name)
        if pipe is None:
            raise Unsupported(f"the pipe {name}")
        if pipe.heard is not self._waited:
            pipe.known, pipe.heard = _latest(pipe.known, self._waited), self._waited
        return pipe

    def issue(self, op: Op, name: str) -> None:
        """The accesses that follow are this operation's."""
        pipe = self._pipes[name]
        if pipe.heard is not self._waited:
            self._pipe(name)
        pipe.issued += 1
        self.op, self._now = op, pipe

    def access(self, region: Region, writes: bool = False, changed: Array = None) -> None:
        pipe, logs, own = self._now, self._logs[region.memory.key], None
        known, entry = pipe.known, (pipe.issued, region, self.op, changed, self._outputs, self.program)
        for log in logs:
            other = log.pipe
            if other is pipe:
                if log.writes is writes:
                    own = log
                if pipe.in_order:
                    continue
            if (writes or log.writes) and log.latest > known[other.number]:
                time, low, high = known[other.number], region.low, region.high
                for earlier in reversed(log.entries.values()):
                    if earlier[0] <= time:
                        break
                    if earlier[1].low < high and low < earlier[1].high and (other, earlier[0]) != (pipe, pipe.issued):
                        theirs = _Access(*earlier, other)
                        if writes or not self._has_repeated(theirs):
                            self._block.compare(theirs, _Access(*entry, pipe))
        if own is None:
            own = _Log(pipe, writes)
            logs.append(own)
        # Whatever is unordered with an access is also unordered with its repetition, which may change other bytes.
        entries, key = own.entries, region if changed is None else object()
        if entries.pop(key, None) is None and len(entries) > _REMEMBERED:
            del entries[next(iter(entries))]
        entries[key], own.latest = entry, pipe.issued

    def _has_repeated(self, store: _Access) -> bool:
        """If this core has stored the same bytes as its twin, and waited for that, it reads them in any order."""
        if not self.has_values or store.pipe.core == self._name:
            return False
        pipe = self._pipes[store.pipe.name]
        return any(
            op is store.op
            and time <= self._now.known[pipe.number]
            and not changed.any()
            and numpy.array_equal(region.positions(), store.region.positions())
            for log in self._logs[store.region.memory.key]
            if log.pipe is pipe and log.writes
            for time, region, op, changed, *_ in log.entries.values()
        )

    def output(self) -> None:
        """The operation in hand writes global memory."""
        if self._name in self._block.tainted:
            raise self._block.tainted[self._name]
        self._outputs = self._block.outputs[self._name] = self._outputs + 1
        self._stores[self._now] = self._now.issued, self.op

    def finished(self, name: str) -> Clock:
        """What is known once all that a pipe has issued has finished."""
        if name == "ALL":
            clock = list(map(max, self._waited, *(pipe.known for pipe in self._pipes.values())))
            for pipe in self._pipes.values():
                clock[pipe.number] = pipe.issued
            return clock
        pipe = self._pipe(name)
        clock = pipe.known.copy()
        clock[pipe.number] = pipe.issued
        return clock

    def learn(self, name: str, clock: Clock) -> None:
        if name in ("S", "ALL"):
            self._waited = _latest(self._waited, clock)
        else:
            pipe = self._pipe(name)
            pipe.known = _latest(pipe.known, clock)

    def order(self, first: str, then: str) -> None:
        self.learn(then, self.finished(first))

    def barrier(self, name: str) -> None:
        if name in ("S", "ALL"):
            self.order(name, name)
        else:
            pipe = self._pipe(name)
            pipe.known[pipe.number] = pipe.issued

    def lock(self) -> None:
        self.learn("S", self._block.unlocked)

    def unlock(self) -> None:
        self.barrier("ALL")
        self._block.unlocked = self._waited

    def set_flag(self, op: Op, source: str, target: str, event: int) -> None:
        self._flags[source, target, event].append((self.finished(source), op))

    def wait_flag(self, op: Op, source: str, target: str, event: int) -> None:
        pending = self._flags[source, target, event]
        if not pending:
            waits = f"pipe {target} of {self._name} waits for event {event} of pipe {source}"
            text = f"has a deadlock: {waits}, which is not set"
            raise KernelFault(
                Symptom.DEADLOCK, text, [Access(op.place, self.program, "waits")], culprit=Culprit.COMPILER
            )
        self.learn(target, pending.popleft()[0])

    def end(self) -> None:
        for (source, target, event), pending in self._flags.items():
            if pending:
                flag = f"event {event} from pipe {source} to pipe {target} is never waited for"
                text = f"has a race: {flag}, so it would release a wait of the next block early"
                sets = Access(pending[0][1].place, self.program, "sets it")
                raise KernelFault(Symptom.RACE, text, [sets], culprit=Culprit.COMPILER)
        for pipe, (time, op) in self._stores.items():
            if pipe.name != "S" and time > self._waited[pipe.number]:
                text = "has a race: it ends without waiting for a store, whose buffer the next block would overwrite"
                stores = Access(op.place, self.program, "writes", f"`{op.name}` on pipe {pipe.name} of {self._name}")
                raise KernelFault(Symptom.RACE, text, [stores], culprit=Culprit.COMPILER)


def _latest(one: Clock, other: Clock) -> Clock:
    return [a if a > b else b for a, b in zip(one, other, strict=False)]
