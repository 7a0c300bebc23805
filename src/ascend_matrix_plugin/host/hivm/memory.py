"""Byte-addressed memories, and the strided views through which operations reach them."""

from __future__ import annotations

from functools import cache, lru_cache
from math import prod
from types import SimpleNamespace

import numpy

from ascend_matrix_plugin.host.contract import KernelFault, Reach, Storage
from ascend_matrix_plugin.shared.symptoms import Symptom

from .elements import Array, Element

LOCAL_NAMES = {"ub": "the unified buffer", "cbuf": "L1", "cc": "L0C", "": "the scalar unit's stack"}
_MEMORIES = {LOCAL_NAMES["ub"]: "UB", LOCAL_NAMES["cbuf"]: "L1", LOCAL_NAMES["cc"]: "L0C"}
# In every float type these are NaN, a huge number and its negative, so that no maximum or minimum hides them all.
_GARBAGE_WORDS = (0x7FFF7FFF, 0x7B7B7B7B, 0x7FFF7FFF, 0xFBFBFBFB, 0x7FFF7FFF)


@cache
def _garbage_page() -> Array:
    return numpy.resize(numpy.array(_GARBAGE_WORDS, numpy.uint32), 1 << 18).view(numpy.uint8)


def garbage(size: int) -> Array:
    page = _garbage_page()
    return page[:size] if size <= page.size else numpy.resize(page, size)


class Memory:
    def __init__(self, name: str, content: Array, storage: Storage | None = None) -> None:
        self.name, self.bytes, self.size = name, content, content.size
        # For global memory. What lies outside the storage is measured and never touched.
        self.storage, self.reach = storage, Reach()
        # Two arguments may point into one storage.
        self.key: object = self if storage is None else storage.begin

    @classmethod
    def of(cls, storage: Storage) -> Memory:
        described = {"data": (storage.begin, False), "shape": (storage.size,), "typestr": "|u1", "version": 3}
        content = (
            numpy.asarray(SimpleNamespace(__array_interface__=described)) if storage.size else numpy.empty(0, "u1")
        )
        return cls(storage.name, content, storage)


class View:
    """`base` is in bytes from the memory's start. `offset` and `strides` are in elements, which for `i1` are bits."""

    __slots__ = ("_tile", "base", "element", "memory", "offset", "sizes", "strides")

    def __init__(
        self, memory: Memory, element: Element, base: int, offset: int, sizes: tuple[int, ...], strides: tuple[int, ...]
    ) -> None:
        self.memory, self.element, self.base, self.offset = memory, element, base, offset
        self.sizes, self.strides = sizes, strides
        self._tile: Array = None

    def shaped(self, sizes: tuple[int, ...], strides: tuple[int, ...], shift: int = 0) -> View:
        return View(self.memory, self.element, self.base, self.offset + shift, sizes, strides)

    def typed(self, element: Element) -> View:
        return View(self.memory, element, self.base, self.offset, self.sizes, self.strides)

    @property
    def start(self) -> int:
        return self.base + self.offset * self.element.bits // 8

    @property
    def nbytes(self) -> int:
        return prod(self.sizes) * self.element.bits // 8

    def tile(self) -> Array:
        """The stored elements, in place; None if some lie outside global memory. For `i1`, the bytes that hold them."""
        if self._tile is None:
            self._tile = self._in_place()
        return self._tile

    def _in_place(self) -> Array:
        sizes, element, memory = self.sizes, self.element, self.memory
        if sizes and min(sizes) <= 0:
            return numpy.empty([max(size, 0) for size in sizes], element.stored)
        try:
            if element.bits == 1:
                bits = self.positions()
                first, last = int(bits.min()) // 8, int(bits.max()) // 8
                return numpy.ndarray(last + 1 - first, numpy.uint8, memory.bytes, first)
            width = element.bits // 8
            if memory.size and (start := self.base + self.offset * width) >= 0:
                return numpy.ndarray(sizes, element.stored, memory.bytes, start, _in_bytes(self.strides, width))
        except (ValueError, TypeError, OverflowError):
            # NumPy checks the bounds for us.
            pass
        if self.memory.storage is None:
            raise KernelFault(
                Symptom.LOCAL_OVERRUN,
                f"reaches outside {memory.name}, at its byte {self.start}",
                memory=_MEMORIES.get(memory.name),
            )
        return None

    def positions(self) -> Array:
        """Where each element starts in the memory: in bits for `i1`, otherwise in bytes."""
        unit = self.element.bits // 8 or 1
        first = self.base * (8 if self.element.bits == 1 else 1) + self.offset * unit
        found = numpy.array((first + 2**63) % 2**64 - 2**63, numpy.int64)
        for size, stride in zip(self.sizes, self.strides, strict=True):
            found = found[..., None] + numpy.arange(size, dtype=numpy.int64) * stride * unit
        return found

    def _among(self, bits: Array) -> Array:
        """This view, over the bits of its tile taken apart."""
        back = sum((size - 1) * stride for size, stride in zip(self.sizes, self.strides, strict=True) if stride < 0)
        return numpy.ndarray(self.sizes, bool, bits, (self.offset + back) % 8 - back, self.strides)

    def read(self) -> Array:
        tile = self._tile if self._tile is not None else self.tile()
        if self.element.plain:
            return tile
        if self.element.bits == 1:
            return self._among(numpy.unpackbits(tile, bitorder="little")) if tile.size else tile
        return self.element.decoded(tile)

    def write(self, values: Array) -> None:
        tile = self.tile()
        if self.element.plain:
            tile[...] = values
        elif self.element.bits > 1:
            tile[...] = self.element.encoded(values)
        elif tile.size:
            bits = numpy.unpackbits(tile, bitorder="little")
            self._among(bits)[...] = values
            tile[...] = numpy.packbits(bits, bitorder="little")


@lru_cache(maxsize=1024)
def _in_bytes(strides: tuple[int, ...], width: int) -> tuple[int, ...]:
    return tuple(stride * width for stride in strides)


@lru_cache(maxsize=1024)
def contiguous(sizes: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(prod(sizes[axis + 1 :]) for axis in range(len(sizes)))
