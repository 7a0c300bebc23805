"""Finds races between programs, in the bytes where their footprints meet.

Two accesses are ordered if the first program used an atomic, a lock or a barrier after its access, and the second
then read the result of one before its own. Which atomic it was plays no part, so no right idiom raises an alarm.
"""

from collections import defaultdict
from collections.abc import Hashable, Mapping
from typing import NamedTuple

import numpy

from ascend_matrix_plugin.host.contract import Access, Culprit, KernelFault
from ascend_matrix_plugin.shared.symptoms import Symptom

from .footprints import Contest
from .listening import Accessor, Array, Listener, Region

_NEVER = 1 << 62
# Going on may find two stores that race, or an overrun behind it all, but on a large grid it takes minutes.
_ENOUGH_READS = 256


class _Touched(NamedTuple):
    """The contested cells of an access, and for each the element that covers it, counted through the tile."""

    cells: Array
    elements: Array


class _Cells(Listener):
    """Numbers the accesses to contested bytes, which it divides into cells of the contest's grain."""

    needs_values = True

    def __init__(self, contests: Mapping[Hashable, Contest]) -> None:
        self._contests, self._count = contests, 0

    def _span(self, region: Region) -> range:
        contest = self._contests[region.memory.key]
        return range(max(contest.low, 0), min(contest.high, region.memory.size), contest.grain)

    def _touched(self, region: Region) -> _Touched | None:
        contest = self._contests.get(region.memory.key)
        if contest is None or region.high <= contest.low or contest.high <= region.low:
            return None
        self._count += 1
        span = self._span(region)
        positions = (region.positions().reshape(-1, 1) + numpy.arange(0, region.width, span.step)).ravel()
        (inside,) = ((positions >= span.start) & (positions < span.stop)).nonzero()
        return _Touched((positions[inside] - span.start) // span.step, inside * span.step // region.width)


class _History:
    """For each cell, the numbers of some accesses. Two rows hold the last of two different programs. 0 is none."""

    def __init__(self, cells: int) -> None:
        self.wrote, self.changed = numpy.zeros((2, 1, cells), numpy.int32)
        self.touched, self.updated = numpy.zeros((2, 2, cells), numpy.int32)


class ProgramRaces(_Cells):
    def __init__(self, contests: Mapping[Hashable, Contest], every_read_counts: bool) -> None:
        super().__init__(contests)
        self._every_read_counts = every_read_counts
        self._histories: dict[Hashable, _History] = {}
        # By an access's number: what it was, whose it was, and when its program next passed its work on.
        self._accesses: list[Access | None] = [None]
        self._owners, self._passed_on = numpy.full((2, 1024), -1)
        # By program: its accesses since it last passed its work on, and when it last took up that of others.
        self._pending: dict[int, list[int]] = defaultdict(list)
        self._caught_up: dict[int, int] = defaultdict(int)
        self._time = 0
        # The first between a store that changes a byte and one that does not. Two that change it end the run.
        self.of_stores: KernelFault | None = None
        # By the number of a read: the cells in which it races, and its first race.
        self.doubtful: dict[int, list[Array]] = defaultdict(list)
        self.of_read: dict[int, KernelFault] = {}

    def arrive(self, who: Accessor) -> None:
        self._time += 1
        self._passed_on[self._pending.pop(who.program, [])] = self._time

    def leave(self, who: Accessor) -> None:
        self._caught_up[who.program] = self._time

    def read(self, who: Accessor, region: Region, orders: bool, stored: Array) -> Array:
        if orders:
            self.leave(who)
        touched = self._touched(region)
        if touched:
            history = self._begin(who, region, "reads")
            # What a program has written itself is there whatever others do, unless they write something else.
            cells = touched.cells[self._owners[history.wrote[0, touched.cells]] != self._owners[self._count]]
            self._compare(region, history.changed, cells, changes=True)
            if not orders:
                self._compare(region, history.updated, cells, changes=True)
                self._enter(history.touched, cells)
        return stored

    def write(self, who: Accessor, region: Region, orders: bool, changed: Array) -> None:
        touched = self._touched(region)
        if touched:
            history = self._begin(who, region, "updates" if orders else "writes")
            cells = touched.cells[changed.ravel()[touched.elements]]
            self._compare(region, history.changed, cells, changes=True)
            self._compare(region, history.touched, cells, changes=False)
            if orders:
                self._enter(history.updated, cells)
            else:
                self._compare(region, history.updated, cells, changes=True)
                self._enter(history.touched, touched.cells)
                history.wrote[0, touched.cells] = history.changed[0, cells] = self._count
        if orders:
            self.arrive(who)

    def _begin(self, who: Accessor, region: Region, verb: str) -> _History:
        if self._count == len(self._owners):
            self._owners, self._passed_on = numpy.tile([self._owners, self._passed_on], 2)
        self._accesses.append(Access(who.op.place, who.program, verb))
        self._owners[self._count] = who.block if region.memory.per_block else who.program
        self._passed_on[self._count] = _NEVER
        self._pending[who.program].append(self._count)
        if region.memory.key not in self._histories:
            self._histories[region.memory.key] = _History(len(self._span(region)))
        return self._histories[region.memory.key]

    def _enter(self, rows: Array, cells: Array) -> None:
        others = cells[self._owners[rows[0, cells]] != self._owners[self._count]]
        rows[1, others], rows[0, cells] = rows[0, others], self._count

    def _access(self, number: int) -> Access:
        return self._accesses[number]  # type: ignore[return-value]

    def _compare(self, region: Region, rows: Array, cells: Array, changes: bool) -> None:
        """The access in hand, with earlier ones of the same cells. `changes` says that those changed them."""
        later, numbers = self._access(self._count), rows[:, cells]
        unordered = self._passed_on[numbers] > self._caught_up[later.program]
        unordered &= self._owners[numbers] != self._owners[self._count]
        if not unordered.any():
            return
        numbers, cells = numbers[unordered], cells[unordered.nonzero()[1]]
        for number in numpy.unique(numbers).tolist():
            earlier, shared = self._access(number), cells[numbers == number]
            pair = [earlier._replace(idle=not changes), later._replace(idle=later.verb == "reads")]
            race = self._fault(region, shared, pair)
            if "reads" in (earlier.verb, later.verb):
                read = number if earlier.verb == "reads" else self._count
                self.doubtful[read].append(shared)
                self.of_read.setdefault(read, race)
                if self._every_read_counts and len(self.of_read) > _ENOUGH_READS:
                    raise self.of_stores or self.of_read[min(self.of_read)]
            elif changes:
                raise race
            else:
                self.of_stores = self.of_stores or race

    def _fault(self, region: Region, cells: Array, pair: list[Access]) -> KernelFault:
        span, memory = self._span(region), region.memory
        return KernelFault(
            Symptom.PROGRAM_RACE,
            f"has a race between two programs on {memory.name}, with no atomic, lock or barrier between them",
            pair,
            spot=memory.spot(span[cells.min()], region.width),
            culprit=Culprit.COMPILER if memory.per_block else Culprit.KERNEL,
        )


class Misreading(_Cells):
    """In a second run, gives the reads that raced another value."""

    def __init__(self, contests: Mapping[Hashable, Contest], doubtful: Mapping[int, list[Array]], byte: int) -> None:
        super().__init__(contests)
        self._doubtful, self._byte = doubtful, byte

    def read(self, who: Accessor, region: Region, orders: bool, stored: Array) -> Array:
        touched = self._touched(region)
        if touched and self._count in self._doubtful:
            racing = numpy.isin(touched.cells, numpy.concatenate(self._doubtful[self._count]))
            stored = stored.copy()
            stored.reshape(-1, 1).view(numpy.uint8)[touched.elements[racing]] = self._byte
        return stored

    def write(self, who: Accessor, region: Region, orders: bool, changed: Array) -> None:
        self._touched(region)


class LastWriter(Listener):
    """Finds the last store that changed a byte or, if none did, the last that wrote it."""

    needs_values = True

    def __init__(self, key: Hashable, byte: int) -> None:
        self._key, self._byte = key, byte
        self.access: Access | None = None

    def write(self, who: Accessor, region: Region, orders: bool, changed: Array) -> None:
        if region.memory.key == self._key and region.low <= self._byte < region.high:
            ahead = self._byte - region.positions()
            covers = (ahead >= 0) & (ahead < region.width)
            idle = not (changed & covers).any()
            if covers.any() and (not idle or self.access is None or self.access.idle):
                self.access = Access(who.op.place, who.program, "updates" if orders else "writes", idle=idle)
