"""Reads and writes of global memory in one run of a launch. What lies outside a storage is measured, never touched."""

from collections.abc import Callable, Hashable
from dataclasses import replace

import numpy

from ascend_matrix_plugin.host.contract import Access, Stray
from ascend_matrix_plugin.host.mlir.reader import Op, Value

from .batches import Unbatchable
from .elements import Array
from .memory import View
from .tensors import Tensor
from .undefined import OTHER_BYTE, Change

# Gives the new values from the old ones and those that are stored.
Atomic = Callable[[Array, Array], Array]
# The most that a run holds on to for each purpose, and what Python needs for one entry.
_MOST_KEPT_BYTES, _BYTES_PER_ENTRY = 64 << 20, 1000


class GlobalMemory:
    def __init__(self, change: Change) -> None:
        self._change = change
        # So far an access counts as idle unless it would change something outside.
        self.strays: dict[tuple[Op, Tensor], Stray] = {}

    def read(self, op: Op, program: int, view: View) -> Array:
        """The stored elements."""
        stored = _inside(view)
        if stored is not None:
            return stored
        positions, inside = _places(view)
        self._note(op, Access(op.place, program, "reads", idle=True), view, positions[~inside])
        stored = peek(view)
        stored[~inside] = self._outside(op, view)
        return stored

    def _outside(self, op: Op, view: View) -> Array:
        """One element of what lies around the tensor."""
        byte = OTHER_BYTE if op in self._change.outside else 0
        return numpy.full(view.width, byte, numpy.uint8).view(view.element.stored)

    def _note(self, op: Op, access: Access, view: View, positions: Array) -> None:
        if not positions.size:
            return
        tensor, lowest, highest = view.memory, int(positions.min()), int(positions.max())
        # The last pass cuts a tile with many axes into slices of its own.
        operands = op.attributes.get("earlier", op).operands
        stray = Stray(
            access=access,
            # Whether there is one matters, and not where.
            storage=replace(tensor.storage, begin=min(tensor.storage.begin, 1)),
            spot=tensor.spot(lowest if lowest < 0 else highest, view.width),
            before=max(-lowest, 0),
            past=max(highest + view.width - tensor.size, 0),
            is_sliced=any(_is_sliced(operand) for operand in operands if operand.type.space == "gm"),
            is_the_compilers=tensor.per_block,
        )
        known = self.strays.get((op, tensor), stray)
        self.strays[op, tensor] = max(known, stray, key=lambda one: (not one.access.idle, one.before, one.past))

    def write(self, op: Op, program: int, view: View, stored: Array, atomic: Atomic | None) -> None:
        tile = view.tile()
        view.memory.original.save(view.low, view.high)
        if tile is None and type(view.offset) is numpy.ndarray:
            tiles, meant = view.everywhere()
            tiles[meant] = stored
        elif tile is None or (atomic and _may_overlap_itself(view)):
            self._scatter(op, program, view, numpy.broadcast_to(stored, (1, *view.sizes)), atomic)
        else:
            # Of blocks that store at one place, the last prevails.
            tile[...] = _combined(view, atomic, tile, stored) if atomic else stored[-1:]

    def _scatter(self, op: Op, program: int, view: View, stored: Array, atomic: Atomic | None) -> None:
        content, (positions, inside) = view.memory.rows[0], _places(view)
        there, values = self._outside(op, view), stored[~inside]
        changes = differs(_combined(view, atomic, there, values) if atomic else values, there)
        if view.width == 1 and there.any():
            # A boolean that is loaded and stored back is 1.
            changes &= values != 1
        access = Access(op.place, program, "updates" if atomic else "writes", idle=not changes.any())
        self._note(op, access, view, positions[~inside] if access.idle else positions[~inside][changes])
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


def _is_sliced(view: Value) -> bool:
    made = view.producer
    if made is None or not made.name.startswith("memref."):
        return False
    return made.name == "memref.subview" or _is_sliced(made.operands[0])
