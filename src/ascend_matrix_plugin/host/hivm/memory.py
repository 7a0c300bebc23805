"""Byte-addressed memories, and the strided views through which operations reach them."""

from __future__ import annotations

from collections.abc import Hashable
from functools import cache, lru_cache
from math import prod
from typing import Any

import numpy

from ascend_matrix_plugin.host.contract import KernelFault, Spot, Storage
from ascend_matrix_plugin.shared.symptoms import Symptom

from .elements import Array, Element

LOCAL_NAMES = {"ub": "the unified buffer", "cbuf": "L1", "cc": "L0C", "": "the scalar unit's stack"}
LOCAL_NAMES |= {"ca": "L0A", "cb": "L0B", "bt": "the table of biases"}
_MEMORIES = {LOCAL_NAMES["ub"]: "UB"} | {name: name for name in ("L1", "L0A", "L0B", "L0C")}
# In every float type these are NaN, a huge number and its negative, so that no maximum or minimum hides them all.
_GARBAGE_WORDS = (0x7FFF7FFF, 0x7B7B7B7B, 0x7FFF7FFF, 0xFBFBFBFB, 0x7FFF7FFF)
# No memory lies this far from another, and sums of such distances still fit 64 bits.
_FARTHEST = 1 << 60


@cache
def _garbage_page() -> Array:
    return numpy.tile(numpy.array(_GARBAGE_WORDS, numpy.uint32), 1 << 16).view(numpy.uint8)[: 1 << 20]


def garbage(size: int) -> Array:
    page = _garbage_page()
    return page[:size] if size <= page.size else numpy.resize(page, size)


class Memory:
    """A core's own memory has a row for each block of the batch. A tensor's storage has one row, which all share."""

    storage: Storage | None = None
    per_block = False

    def __init__(self, name: str, rows: Array) -> None:
        self.name = name
        self.key: Hashable = self
        self.use(rows)

    def use(self, rows: Array) -> None:
        self.rows, self.size, self._address = rows, rows.shape[1], 0

    @property
    def address(self) -> int:
        """Of the first row, in the host's memory."""
        self._address = self._address or self.rows.ctypes.data
        return self._address

    def spot(self, byte: int, width: int) -> Spot | None:
        return None


class View:
    """`base` is in bytes from the memory's start. `offset` and `strides` are in elements, which for `i1` are bits.

    In global memory, `offset` may be an array whose last axis counts the blocks.
    """

    __slots__ = (
        "_rows", "_tile", "base", "descriptor", "element", "high", "low", "memory", "offset", "sizes", "strides"
    )  # fmt: skip

    def __init__(
        self, memory: Any, element: Element, base: int, offset: Any, sizes: tuple[int, ...], strides: tuple[int, ...]
    ) -> None:
        self.memory, self.element, self.base, self.offset = memory, element, base, offset
        self.sizes, self.strides = sizes, strides
        # What `_tile` was cut from.
        self._rows: Array = None
        # As the template library takes it, once a call has needed that.
        self.descriptor = b""

    def shaped(self, sizes: tuple[int, ...], strides: tuple[int, ...], shift: Any = 0) -> View:
        offset = self.offset if type(shift) is int and not shift else self.offset + shift
        return View(self.memory, self.element, self.base, offset, sizes, strides)

    def at_base(self) -> View:
        return View(self.memory, self.element, self.base, 0, (), ())

    def typed(self, element: Element) -> View:
        return View(self.memory, element, self.base, self.offset, self.sizes, self.strides)

    @property
    def width(self) -> int:
        return self.element.width

    @property
    def start(self) -> Any:
        bits, offset = self.element.bits, self.offset
        start = offset * (bits // 8) if bits > 1 else offset // 8
        if type(start) is numpy.ndarray:
            return start + self.base if self.base else start
        start += self.base
        return start if -_FARTHEST < start < _FARTHEST else _FARTHEST if start > 0 else -_FARTHEST

    @property
    def nbytes(self) -> int:
        return prod(self.sizes) * self.element.bits // 8 if min(self.sizes, default=1) > 0 else 0

    def tile(self) -> Array:
        """The stored elements in place, after an axis for the blocks; for `i1`, the bytes that hold them.

        None in global memory if some lie outside, or if each block has another offset. This sets `low` and `high`.
        """
        if self._rows is not self.memory.rows:
            self._tile, self._rows = self._cut(), self.memory.rows
        return self._tile

    def _cut(self) -> Array:
        element, rows = self.element, self.memory.rows
        layout = _layout(self.sizes, self.strides, element.width)
        if layout is None:
            self.low = self.high = 0
            return numpy.empty([len(rows), *(max(size, 0) for size in self.sizes)], element.stored)
        back, ahead, strides = layout
        if type(self.offset) is numpy.ndarray:
            offsets = self.offset.ravel()
            offsets = offsets.tolist() if offsets.size < 100 else [int(offsets.min()), int(offsets.max())]
            self.low = self.base + min(offsets) * element.width + back
            self.high = self.base + max(offsets) * element.width + ahead
            return None
        start, shape = self.start, self.sizes
        if element.bits == 1:
            start = self.low = self.base + (self.offset + back) // 8
            self.high = self.base + (self.offset + ahead + 7) // 8
            shape, strides = (self.high - self.low,), (1,)
        else:
            self.low, self.high = start + back, start + ahead
        if self.low >= 0 and self.high <= self.memory.size:
            stored = element.stored if element.bits > 1 else numpy.uint8
            return numpy.ndarray((len(rows), *shape), stored, rows, start, (self.memory.size, *strides))
        if self.memory.storage is None:
            text = f"reaches outside {self.memory.name}, at its byte {self.start}"
            raise KernelFault(Symptom.LOCAL_OVERRUN, text, memory=_MEMORIES.get(self.memory.name))
        return None

    def everywhere(self) -> tuple[Array, Array]:
        """For offsets that are all inside: the tiles at every offset between them, and which of those are meant."""
        back, ahead, strides = _layout(self.sizes, self.strides, self.width)  # type: ignore[misc]
        first, count = self.low - back, (self.high - ahead - self.low + back) // self.width + 1
        tiles = numpy.ndarray(
            (count, *self.sizes), self.element.stored, self.memory.rows, first, (self.width, *strides)
        )
        return tiles, self.offset - (first - self.base) // self.width

    def of_block(self, index: int) -> View:
        offset = self.offset.item(index) if type(self.offset) is numpy.ndarray else self.offset
        return View(self.memory, self.element, self.base, offset, self.sizes, self.strides)

    def in_place(self) -> Array:
        tile = self.of_block(0).tile()
        return None if tile is None else tile[0, ...]

    def positions(self) -> Array:
        """The byte at which each element of the first block's tile lies."""
        if self.element.bits == 1:
            return numpy.arange(self.low, self.high)
        return self.spread(numpy.array(self.of_block(0).start, numpy.int64))

    def spread(self, starts: Array) -> Array:
        """The positions of the elements of tiles that start there."""
        for size, stride in zip(self.sizes, self.strides, strict=True):
            starts = starts[..., None] + numpy.arange(size, dtype=numpy.int64) * stride * self.width
        return starts

    def _among(self, bits: Array) -> Array:
        """This view, over the bits of its tile taken apart."""
        first = self.offset - (self.low - self.base) * 8
        return numpy.ndarray((len(bits), *self.sizes), bool, bits, first, (bits.shape[1], *self.strides))

    def decoded(self, tile: Array) -> Array:
        if self.element.bits == 1:
            return self._among(numpy.unpackbits(tile, 1, bitorder="little")) if tile.size else tile
        return self.element.decoded(tile)

    def write(self, values: Array) -> None:
        tile = self.tile()
        if self.element.plain:
            tile[...] = values
        elif self.element.bits > 1:
            tile[...] = self.element.encoded(values)
        elif tile.size:
            bits = numpy.unpackbits(tile, 1, bitorder="little")
            self._among(bits)[...] = values
            tile[...] = numpy.packbits(bits, bitorder="little").reshape(tile.shape)


@lru_cache(maxsize=4096)
def _layout(sizes: tuple[int, ...], strides: tuple[int, ...], width: int) -> tuple[int, int, tuple[int, ...]] | None:
    """How many bytes a tile reaches back from its first element and ahead, and its strides in bytes. None if empty."""
    if sizes and min(sizes) <= 0:
        return None
    strides = tuple(stride * width if size > 1 else width for size, stride in zip(sizes, strides, strict=True))
    spans = [(size - 1) * stride for size, stride in zip(sizes, strides, strict=True)]
    return sum(span for span in spans if span < 0), sum(span for span in spans if span > 0) + width, strides


@lru_cache(maxsize=1024)
def contiguous(sizes: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(prod(sizes[axis + 1 :]) for axis in range(len(sizes)))
