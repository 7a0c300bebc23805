"""Reads and writes of global memory in one run of a launch. What lies outside a storage is measured, never touched."""

from collections import defaultdict
from collections.abc import Callable, Hashable

import numpy

from ascend_matrix_plugin.host.contract import Reach

from .batches import Unbatchable
from .elements import Array
from .memory import View
from .tensors import Tensor

# Gives the new values from the old ones and those that are stored.
Atomic = Callable[[Array, Array], Array]
# The most that a run holds on to for each purpose, and what Python needs for one entry.
_MOST_KEPT_BYTES, _BYTES_PER_ENTRY = 64 << 20, 1000


class GlobalMemory:
    def __init__(self, rewrites_masked_lanes: bool) -> None:
        self._rewrites_masked_lanes = rewrites_masked_lanes
        self.reaches: dict[Tensor, Reach] = defaultdict(Reach)

    def read(self, view: View) -> Array:
        """The stored elements. Those outside the tensor are zero."""
        stored = _inside(view)
        if stored is not None:
            return stored
        positions, inside = _places(view)
        reach = self.reaches[view.memory]
        before, past = _distances(view, positions[~inside])
        reach.read_before, reach.read_past = max(reach.read_before, before), max(reach.read_past, past)
        return peek(view)

    def write(self, view: View, stored: Array, atomic: Atomic | None = None) -> None:
        tile = view.tile()
        view.memory.original.save(view.low, view.high)
        if tile is None and type(view.offset) is numpy.ndarray:
            tiles, meant = view.everywhere()
            tiles[meant] = stored
        elif tile is None or (atomic and _may_overlap_itself(view)):
            self._scatter(view, numpy.broadcast_to(stored, (1, *view.sizes)), atomic)
        else:
            # Of blocks that store at one place, the last prevails.
            tile[...] = _combined(view, atomic, tile, stored) if atomic else stored[-1:]

    def _scatter(self, view: View, stored: Array, atomic: Atomic | None) -> None:
        content, reach = view.memory.rows[0], self.reaches[view.memory]
        positions, inside = _places(view)
        lost, values = positions[~inside], stored[~inside]
        if atomic:
            values = _combined(view, atomic, numpy.zeros_like(values), values)
        # triton-ascend runs the masked lanes of these too, which then put back the zero that they read.
        if atomic or (self._rewrites_masked_lanes and (reach.read_before or reach.read_past)):
            lost = lost[view.element.decoded(values) != 0]
        before, past = _distances(view, lost)
        reach.wrote_before, reach.wrote_past = max(reach.wrote_before, before), max(reach.wrote_past, past)
        positions, values = positions[inside], stored[inside]
        while positions.size:
            # Each atomic must see the one before it on the same element.
            turn = numpy.unique(positions, return_index=True)[1] if atomic else numpy.arange(positions.size)
            places = _bytes_at(view, positions[turn])
            new = _combined(view, atomic, content[places].view(values.dtype)[:, 0], values[turn]) if atomic else values
            content[places] = numpy.ascontiguousarray(new).view(numpy.uint8).reshape(places.shape)
            positions, values = numpy.delete(positions, turn), numpy.delete(values, turn)


class Journal:
    """The writes of a run in batches, which is right only if the order of the blocks turns out not to matter."""

    def __init__(self) -> None:
        # The stores of the batch in hand, to take them back; None if there were too many.
        self._recent: list[View] | None = []
        # The stores of the whole run with their values; None if there were too many.
        self._stores: list[tuple[View, Array]] | None = []
        # Atomics wait for the end of a range of blocks, since a sum of floats depends on their order.
        self._atomics: list[tuple[Array, Callable[[int], None]]] = []
        self._settled = self._store_bytes = self._atomic_bytes = 0

    def store(self, view: View, stored: Array) -> None:
        if self._recent is not None:
            self._recent.append(view)
            if len(self._recent) * _BYTES_PER_ENTRY > _MOST_KEPT_BYTES:
                self._recent = None
        self._store_bytes += stored.nbytes + _BYTES_PER_ENTRY
        if self._stores is None or self._store_bytes > _MOST_KEPT_BYTES:
            self._stores = None
        else:
            self._stores.append((view, stored.copy()))

    def put_off(self, blocks: Array, size: int, apply: Callable[[int], None]) -> None:
        """`apply` is given a place in the batch."""
        self._atomic_bytes += size + _BYTES_PER_ENTRY
        if self._atomic_bytes > _MOST_KEPT_BYTES:
            raise Unbatchable
        self._atomics.append((numpy.ravel(blocks), apply))

    def keep_batch(self) -> None:
        self._recent, self._settled = [], len(self._atomics)

    def take_back_batch(self) -> None:
        if self._recent is None:
            raise Unbatchable
        for view in self._recent:
            before = view.typed(view.element)
            before.memory = Tensor(view.memory.storage, view.memory.original.bytes)
            if view.tile() is None:
                tiles, meant = view.everywhere()
                tiles[meant] = _inside(before)
            else:
                view.tile()[...] = before.tile()
        if self._stores is not None:
            del self._stores[len(self._stores) - len(self._recent) :]
        del self._atomics[self._settled :]
        self._recent = []

    def apply_atomics(self) -> None:
        steps = [
            (block, n, place) for n, one in enumerate(self._atomics) for place, block in enumerate(one[0].tolist())
        ]
        for _, number, place in sorted(steps):
            self._atomics[number][1](place)
        self._atomics, self._settled, self._atomic_bytes = [], 0, 0

    def agrees(self, key: Hashable, low: int, high: int) -> bool:
        """Whether those bytes hold what each store to them wrote, so that its place among the others played no part."""
        if self._stores is None:
            return False
        near = [one for one in self._stores if one[0].memory.key == key and one[0].low < high and low < one[0].high]
        return not any(differs(peek(view), stored).any() for view, stored in near)


def differs(one: Array, other: Array) -> Array:
    """Bit for bit."""
    return one.view(f"u{one.itemsize}") != other.view(f"u{one.itemsize}")


def peek(view: View) -> Array:
    stored = _inside(view)
    if stored is None:
        positions, inside = _places(view)
        stored = numpy.zeros(positions.shape, view.element.stored)
        stored[inside] = view.memory.rows[0][_bytes_at(view, positions[inside])].view(stored.dtype)[:, 0]
    return stored


def _inside(view: View) -> Array:
    """The stored elements, or None if some lie outside."""
    tile = view.tile()
    if tile is None and view.low >= 0 and view.high <= view.memory.size:
        tiles, meant = view.everywhere()
        return tiles[meant]
    return tile


def _places(view: View) -> tuple[Array, Array]:
    """The position of each element, and whether it is inside."""
    positions = view.spread(numpy.atleast_1d(numpy.asarray(view.start, numpy.int64)))
    return positions, (positions >= 0) & (positions <= view.memory.size - view.width)


def _combined(view: View, atomic: Atomic, old: Array, stored: Array) -> Array:
    element = view.element
    return element.encoded(atomic(element.decoded(old), element.decoded(stored)))


def _may_overlap_itself(view: View) -> bool:
    covered = 1
    for stride, size in sorted((abs(stride), size) for stride, size in zip(view.strides, view.sizes, strict=True)):
        if size > 1 and stride < covered:
            return True
        covered += (size - 1) * stride
    return False


def _bytes_at(view: View, positions: Array) -> Array:
    return positions[:, None] + numpy.arange(view.width)


def _distances(view: View, positions: Array) -> tuple[int, int]:
    """How many bytes before the start, and past the end."""
    if not positions.size:
        return 0, 0
    return max(-int(positions.min()), 0), max(int(positions.max()) + view.width - view.memory.size, 0)
