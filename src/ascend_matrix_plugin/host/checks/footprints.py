"""Notes which bytes of global memory each program touches, and finds afterwards where two of them meet.

It looks at no value and at no order, so it is cheap. Where no two programs meet, they have no race, and they may
run in any order.
"""

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass
from math import prod
from typing import NamedTuple

import numpy

from ascend_matrix_plugin.host.contract import Access

from .listening import Accessor, Array, Listener, Region
from .scalar_cache import SharedLine, shared_line

# Atomics do not race with each other, so they count as the work of one more program.
_ATOMICS = -1
# When this many elements of arrays are waiting to be worked out, they are, and neighbours are joined.
_MOST_PENDING = 1 << 20
_WEIGHT_OF_A_NOTE = 32


@dataclass(frozen=True)
class Contest:
    """The bytes of a storage between which programs meet."""

    low: int
    high: int
    # None of them reads there, and none uses an atomic.
    only_stores: bool
    # Every access to the storage is of whole pieces of this many bytes.
    grain: int


class _Shape(NamedTuple):
    """An access as rows of consecutive bytes."""

    sizes: tuple[int, ...]
    strides: tuple[int, ...]
    width: int

    def rows(self) -> tuple[Array, int]:
        """Where each starts, counted from the first element, and their length."""
        starts, length = numpy.zeros(1, numpy.int64), 1
        for stride, size in sorted(zip(self.strides, self.sizes, strict=True)):
            if stride == length:
                length *= size
            elif stride and size > 1:
                starts = (starts[:, None] + numpy.arange(size) * stride).ravel()
        return starts * self.width, length * self.width


class Footprints(Listener):
    def __init__(self) -> None:
        self._notes: dict[tuple[Hashable, bool, _Shape], list[tuple[Array, Array]]] = defaultdict(list)
        self._pending = 0
        self._cached_stores: dict[Hashable, list[tuple[Region, Access]]] = defaultdict(list)
        # By storage: the bits that are set in the width or the start of any access.
        self._bits: dict[Hashable, int] = defaultdict(int)
        # By storage, and by whether they are written: arrays of starts, ends and programs.
        self._rows: dict[tuple[Hashable, bool], list[Array]] = defaultdict(list)

    def read(self, who: Accessor, region: Region, orders: bool, stored: Array) -> Array:
        self._note(who, region, orders, False)
        return stored

    def write(self, who: Accessor, region: Region, orders: bool, changed: Array) -> None:
        self._note(who, region, orders, True)

    def store_through_cache(self, who: Accessor, region: Region) -> None:
        if not region.memory.per_block:
            self._cached_stores[region.memory.key].append((region, Access(who.op.place, who.program, "writes")))

    def shared_line(self, cores: int) -> SharedLine | None:
        self._work_out(join=False)
        for key, stores in self._cached_stores.items():
            found = shared_line(stores, numpy.concatenate(self._rows[key, True], 1), cores)
            if found:
                return found
        return None

    def _note(self, who: Accessor, region: Region, orders: bool, writes: bool) -> None:
        owner = _ATOMICS if orders else who.block if region.memory.per_block else who.program
        sizes, strides = region.sizes, region.strides
        self._notes[region.memory.key, writes, _Shape(sizes, strides, region.width)].append((region.start, owner))
        rows = prod(sizes[:-1] if strides[-1:] == (1,) else sizes)
        self._pending += _WEIGHT_OF_A_NOTE + rows * getattr(who.block, "size", 1)
        if self._pending > _MOST_PENDING:
            self._work_out(join=True)

    def _work_out(self, join: bool) -> None:
        for (key, writes, shape), notes in self._notes.items():
            starts, owners = _columns(notes)
            self._bits[key] |= shape.width | int(numpy.bitwise_or.reduce(starts))
            offsets, length = shape.rows()
            lows = (starts[:, None] + offsets).ravel()
            rows = numpy.stack([lows, lows + length, owners.repeat(offsets.size)])
            self._rows[key, writes].append(_joined(rows) if join else rows)
        self._notes.clear()
        self._pending = 0

    def contests(self) -> dict[Hashable, Contest]:
        self._work_out(join=False)
        found = {}
        for (key, writes), written in self._rows.items():
            read = self._rows.get((key, False), [numpy.empty((3, 0), numpy.int64)])
            grain = self._bits[key] & -self._bits[key]
            contest = writes and _contest(numpy.concatenate(written, 1), numpy.concatenate(read, 1), grain)
            if contest:
                found[key] = contest
        return found


def _columns(notes: list[tuple[Array, Array]]) -> Array:
    alone, batches = [], []
    for start, owner in notes:
        if type(start) is numpy.ndarray or type(owner) is numpy.ndarray:
            batches.append(numpy.empty((2, max(numpy.size(start), numpy.size(owner))), numpy.int64))
            batches[-1][0], batches[-1][1] = start, owner
        else:
            alone.append((start, owner))
    return numpy.concatenate([numpy.array(alone, numpy.int64).reshape(-1, 2).T, *batches], 1)


def _joined(rows: Array) -> Array:
    """Rows that follow each other in memory and in one program become one."""
    lows, highs, owners = rows.take(rows[0].argsort(kind="stable"), 1)
    firsts = numpy.flatnonzero(numpy.append(True, (owners[1:] != owners[:-1]) | (lows[1:] > highs[:-1])))
    return numpy.stack([lows[firsts], numpy.maximum.reduceat(highs, firsts), owners[firsts]])


def _contest(written: Array, read: Array, grain: int) -> Contest | None:
    lows, highs, owners = written.take(written[0].argsort(kind="stable"), 1)
    # Writes that overlap form a patch. Two programs meet in it, or it has one owner.
    reached = numpy.maximum.accumulate(highs)
    firsts = numpy.flatnonzero(numpy.append(True, lows[1:] >= reached[:-1]))
    lows, highs = lows[firsts], numpy.maximum.reduceat(highs, firsts)
    least, owners = numpy.minimum.reduceat(owners, firsts), numpy.maximum.reduceat(owners, firsts)
    shared = least != owners

    # A read is its program's own affair if all the patches that it touches belong to that program.
    first, last = highs.searchsorted(read[0], "right"), lows.searchsorted(read[1]) - 1
    touching = first <= last
    first, last, read = first[touching], last[touching], read[:, touching]
    owners = numpy.where(shared, _ATOMICS - 1, owners)
    stretch = numpy.append(0, owners[1:] != owners[:-1]).cumsum()
    foreign = (owners[first] != read[2]) | (stretch[first] != stretch[last])
    if not shared.any() and not foreign.any():
        return None
    ends = numpy.concatenate([lows[shared], highs[shared], read[0, foreign], read[1, foreign]])
    only_stores = not foreign.any() and not (least[shared] == _ATOMICS).any()
    return Contest(int(ends.min()), int(ends.max()), only_stores, grain)
