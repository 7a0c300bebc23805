"""Finds races and deadlocks within a block. A core's pipes run side by side, ordered only by flags and barriers.

Each pipe has a vector clock: for every pipe of the block, how many of its operations are known to have finished.
"""

from __future__ import annotations

from collections import defaultdict, deque
from dataclasses import dataclass

import numpy

from ascend_matrix_plugin.host.contract import KernelFault, Unsupported
from ascend_matrix_plugin.host.mlir.reader import Op
from ascend_matrix_plugin.shared.symptoms import Symptom

from .elements import Array
from .memory import View

PIPES = ("S", "V", "M", "MTE1", "MTE2", "MTE3", "FIX")
# The others may overlap their own operations, unless a barrier is between them.
_IN_ORDER = ("S", "M")
# Watching costs ten times what running does. These bound it for loops of scalar accesses.
MOST_ACCESSES = 4_000
_REMEMBERED = 64

Clock = list[int]


@dataclass(eq=False)
class _Pipe:
    name: str
    core: str
    number: int
    known: Clock
    issued: int = 0

    def learn(self, clock: Clock) -> None:
        self.known = list(map(max, self.known, clock))

    def finished(self) -> Clock:
        """What is known once all that it has issued has finished."""
        return [*self.known[: self.number], self.issued, *self.known[self.number + 1 :]]


@dataclass
class _Access:
    op: Op
    pipe: _Pipe
    time: int
    # Its place among all the accesses of the block.
    number: int
    view: View
    # For a write, which of the tile's elements it changed.
    changed: Array | None

    def addresses(self, only_changed: bool) -> Array:
        view = self.view
        if view.element.bits == 1:
            starts = int(view.positions().min()) // 8 + numpy.arange(view.tile().size)
        else:
            starts = view.positions()
        starts = starts[self.changed] if only_changed else starts
        return (starts[..., None] + numpy.arange(view.element.bits // 8 or 1)).ravel()

    def __str__(self) -> str:
        verb = "reads" if self.changed is None else "writes"
        return f"`{self.op.name}` {verb} on pipe {self.pipe.name} of {self.pipe.core}"


class BlockWatch:
    """The recent accesses of a block's cores."""

    def __init__(self, cores: int) -> None:
        self.cores, self.count = cores, 0
        self._logs: dict[tuple[object, bool], dict[int, deque[_Access]]] = defaultdict(dict)
        # By core: when it last wrote global memory, and a race on something that it has read since.
        self._last_output: dict[str, int] = {}
        self._tainted: dict[str, KernelFault] = {}

    def record(self, access: _Access) -> None:
        self.count += 1
        key, writes, pipe = access.view.memory.key, access.changed is not None, access.pipe
        for kind in (True, False) if writes else (True,):
            for number, log in self._logs[key, kind].items():
                if number == pipe.number and pipe.name in _IN_ORDER:
                    continue
                for earlier in reversed(log):
                    if earlier.time <= pipe.known[number]:
                        break
                    if (earlier.pipe, earlier.time) != (pipe, access.time) and (race := _race(earlier, access)):
                        self._report(race, earlier, access)
        self._logs[key, writes].setdefault(pipe.number, deque(maxlen=_REMEMBERED)).append(access)

    def _report(self, race: KernelFault, earlier: _Access, later: _Access) -> None:
        """The second vector core often repeats the first's work and stores nothing. What it reads changes no byte."""
        reader = next((access for access in (earlier, later) if access.changed is None), None)
        if (
            not reader
            or earlier.pipe.core == later.pipe.core
            or self._last_output.get(reader.pipe.core, 0) > reader.number
        ):
            raise race
        self._tainted.setdefault(reader.pipe.core, race)

    def output(self, core: str) -> None:
        if core in self._tainted:
            raise self._tainted[core]
        self._last_output[core] = self.count


def _race(earlier: _Access, later: _Access) -> KernelFault | None:
    """Their order matters only where the write changes a byte; of two writes, where the later one does."""
    if not numpy.may_share_memory(earlier.view.tile(), later.view.tile()):
        return None
    writer, other = (earlier, later) if later.changed is None else (later, earlier)
    if not numpy.any(writer.changed) or not numpy.shares_memory(earlier.view.tile(), later.view.tile()):
        return None
    shared = numpy.intersect1d(writer.addresses(only_changed=True), other.addresses(only_changed=False))
    if shared.size:
        name = later.view.memory.name.replace("{", "{{").replace("}", "}}")
        where = f"{shared.size} bytes of {name}, from byte {shared[0]}"
        text = f"has a race on {where}: {earlier} at {{0}}, and {later} at {{1}}, with no flag or barrier between them"
        return KernelFault(Symptom.RACE, text, (earlier.op.place, later.op.place))
    return None


class CoreWatch:
    """The pipes and flags of one core."""

    def __init__(self, block: BlockWatch, index: int, name: str) -> None:
        self._block, width = block, block.cores * len(PIPES)
        self._pipes = {pipe: _Pipe(pipe, name, index * len(PIPES) + n, [0] * width) for n, pipe in enumerate(PIPES)}
        self._flags: dict[tuple[str, str, int], deque[tuple[Clock, Op]]] = defaultdict(deque)
        self._now: tuple[Op, _Pipe]
        self.recorded = 0

    @property
    def recording(self) -> bool:
        return self._block.count < MOST_ACCESSES

    def _pipe(self, name: str) -> _Pipe:
        if name not in self._pipes:
            raise Unsupported(f"the pipe {name}")
        return self._pipes[name]

    def issue(self, op: Op, pipe: str) -> None:
        """The accesses that follow are this operation's."""
        self._now = op, self._pipes[pipe]
        self._pipes[pipe].issued += 1

    def access(self, view: View, before: Array | None = None) -> None:
        """For a write, `before` is a copy of the tile as it was."""
        tile = view.tile()
        if tile is None or not tile.size:
            return
        op, pipe = self._now
        self.recorded += 1
        bits = f"u{tile.itemsize}"
        changed = None if before is None else numpy.asarray(before.view(bits) != tile.view(bits))
        self._block.record(_Access(op, pipe, pipe.issued, self._block.count, view, changed))

    def output(self) -> None:
        """The operation in hand writes global memory."""
        self._block.output(self._now[1].core)

    def finished(self, pipe: str) -> Clock:
        if pipe != "ALL":
            return self._pipe(pipe).finished()
        return list(map(max, *(one.finished() for one in self._pipes.values())))

    def learn(self, pipe: str, clock: Clock) -> None:
        # The scalar pipe issues every operation, so what it has waited for holds for all that follows.
        for one in self._pipes.values() if pipe in ("S", "ALL") else [self._pipe(pipe)]:
            one.learn(clock)

    def order(self, first: str, then: str) -> None:
        self.learn(then, self.finished(first))

    def set_flag(self, op: Op, source: str, target: str, event: int) -> None:
        self._flags[source, target, event].append((self.finished(source), op))

    def wait_flag(self, op: Op, source: str, target: str, event: int) -> None:
        if not (pending := self._flags[source, target, event]):
            waiting = f"pipe {target} of {self._pipe(target).core} waits at {{0}} for event {event} of pipe {source}"
            raise KernelFault(Symptom.DEADLOCK, f"has a deadlock: {waiting}, which is not set", (op.place,))
        self.learn(target, pending.popleft()[0])

    def end(self) -> None:
        for (source, target, event), pending in self._flags.items():
            if pending:
                flag = f"event {event} from pipe {source} to pipe {target}, set at {{0}}, is never waited for"
                raise KernelFault(
                    Symptom.RACE,
                    f"has a race: {flag}, so it would release a wait of the next block early",
                    (pending[0][1].place,),
                )
