"""The tensors of one launch. It keeps accesses inside them, and can take back all that was written."""

from collections import Counter
from collections.abc import Callable, Sequence

import numpy

from ascend_matrix_plugin.host.contract import Storage

from .elements import Array
from .memory import Memory, View

# Gives the new values from the old ones and those that are stored.
Atomic = Callable[[Array, Array], Array]
# What Python needs to hold one entry of the undo log.
_BYTES_PER_ENTRY = 400


class GlobalMemory:
    def __init__(self, other_storages: Callable[[], Sequence[Storage]], rewrites_masked_lanes: bool) -> None:
        self.memories: list[Memory] = []
        self.other_storages, self._rewrites_masked_lanes = other_storages, rewrites_masked_lanes
        self._by_address: list[Memory] = []
        self._overwritten: list[tuple[Array, object, Array]] = []
        self._logged: Counter[Memory] = Counter()

    def add(self, storage: Storage) -> Memory:
        self.memories.append(Memory.of(storage))
        return self.memories[-1]

    def around(self, address: int) -> Memory:
        """For a pointer that the kernel made from an integer."""
        if not self._by_address:
            self._by_address = [self.add(storage) for storage in (*self.other_storages(), Storage("an address"))]
        inside = (m for m in self.memories if m.storage and 0 <= address - m.storage.begin < m.size)
        return next(inside, self._by_address[-1])

    def read(self, view: View) -> Array:
        """The stored elements. Those outside the tensor are zero."""
        tile = view.tile()
        if tile is not None:
            return tile
        positions, inside = _inside(view)
        reach = view.memory.reach
        before, past = _distances(view, positions[~inside])
        reach.read_before, reach.read_past = max(reach.read_before, before), max(reach.read_past, past)
        return _gathered(view, positions, inside)

    def write(self, view: View, stored: Array, atomic: Atomic | None = None) -> None:
        tile = view.tile()
        if tile is None or (atomic and _may_overlap_itself(view)):
            self._scatter(view, numpy.broadcast_to(stored, view.sizes), atomic)
            return
        self.remember(view.memory, tile, ...)
        tile[...] = _combined(view, atomic, tile, stored) if atomic else stored

    def _scatter(self, view: View, stored: Array, atomic: Atomic | None) -> None:
        memory, reach = view.memory, view.memory.reach
        positions, inside = _inside(view)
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
            old = memory.bytes[places]
            self.remember(memory, memory.bytes, places)
            new = _combined(view, atomic, old.view(values.dtype)[:, 0], values[turn]) if atomic else values
            memory.bytes[places] = numpy.ascontiguousarray(new).view(numpy.uint8).reshape(places.shape)
            positions, values = numpy.delete(positions, turn), numpy.delete(values, turn)

    def remember(self, memory: Memory, array: Array, where: object) -> None:
        """Once its entries outweigh a memory, one copy of it stands for all later ones."""
        if self._logged[memory] > memory.size:
            return
        self._logged[memory] += array[where].nbytes + getattr(where, "nbytes", 0) + _BYTES_PER_ENTRY
        if self._logged[memory] > memory.size:
            array, where = memory.bytes, ...
        self._overwritten.append((array, where, array[where].copy()))

    def take_back(self) -> None:
        for array, where, old in reversed(self._overwritten):
            array[where] = old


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


def _inside(view: View) -> tuple[Array, Array]:
    positions = view.positions()
    return positions, numpy.asarray((positions >= 0) & (positions <= view.memory.size - view.element.bits // 8))


def _bytes_at(view: View, positions: Array) -> Array:
    return positions[:, None] + numpy.arange(view.element.bits // 8)


def _gathered(view: View, positions: Array, inside: Array) -> Array:
    values = numpy.zeros(view.sizes, view.element.stored)
    values[inside] = view.memory.bytes[_bytes_at(view, positions[inside])].view(values.dtype)[:, 0]
    return values


def _distances(view: View, positions: Array) -> tuple[int, int]:
    """How many bytes before the start, and past the end."""
    if not positions.size:
        return 0, 0
    return max(-int(positions.min()), 0), max(int(positions.max()) + view.element.bits // 8 - view.memory.size, 0)
