"""The types of elements, and conversions between them with the chip's ways of rounding."""

import re
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy

from ascend_matrix_plugin.host.contract import Unsupported

Array = Any


@dataclass(frozen=True, eq=False)
class Element:
    name: str
    bits: int
    # NumPy has no bfloat16, so its bits are stored as uint16 and its values are held as float32.
    stored: Any
    held: Any
    is_float: bool
    # NumPy can compute on it where it lies.
    plain: bool
    # Its bytes, or 1 for `i1`.
    width: int

    @property
    def unsigned(self) -> "Element":
        return self if self.bits == 1 else element(f"ui{self.bits}")

    def decoded(self, stored: Array) -> Array:
        return (stored.astype(numpy.uint32) << numpy.uint32(16)).view(numpy.float32) if self.name == "bf16" else stored

    def encoded(self, values: Array) -> Array:
        """Rounds to the nearest."""
        if self.name != "bf16":
            return numpy.asarray(values).astype(self.stored, copy=False)
        values = numpy.asarray(values, numpy.float32)
        bits = values.view(numpy.uint32).astype(numpy.int64)
        nearest = (bits + 0x7FFF + (bits >> 16 & 1)) >> 16
        quieted = bits >> 16 | numpy.where(bits & 0xFFFF, 0x40, 0)
        return numpy.where(values == values, nearest, quieted).astype(numpy.uint16)


@cache
def element(name: str) -> Element:
    found = re.fullmatch(r"(i|si|ui|f|bf)(1|8|16|32|64)", "i64" if name == "index" else name)
    if found is None:
        raise Unsupported(f"elements of the type {name}")
    kind, bits = found[1], int(found[2])
    if kind == "bf":
        return Element(name, bits, numpy.dtype("u2"), numpy.dtype("f4"), is_float=True, plain=False, width=2)
    dtype = numpy.dtype(bool if bits == 1 else f"{kind[0] if kind != 'si' else 'i'}{bits // 8}")
    return Element(name, bits, dtype, dtype, is_float=kind == "f", plain=bits > 1, width=dtype.itemsize)


def whole_quotient(x: Array, y: Array) -> Array:
    """Toward zero. Dividing by zero divides by one."""
    y = y + (y == 0)
    return (x - numpy.fmod(x, y)) // y


def _half_away(values: Array) -> Array:
    whole = numpy.trunc(values)
    return numpy.where(abs(values - whole) >= 0.5, whole + numpy.sign(values), whole)


_TO_WHOLE = {
    "rint": numpy.rint,
    "round": _half_away,
    "floor": numpy.floor,
    "ceil": numpy.ceil,
    "trunc": numpy.trunc,
    "truncwithoverflow": numpy.trunc,
}


def converted(values: Array, source: Element, target: Element, mode: str) -> Array:
    if target.bits == 1:
        return values != 0
    if source.bits == 1:
        return values.astype(target.held)
    if not target.is_float:
        whole = _TO_WHOLE[mode](values.astype(numpy.float64)) if source.is_float else values
        return whole.astype(numpy.int64).astype(target.held) if mode.endswith("overflow") else _saturated(whole, target)
    if source is target:
        return _TO_WHOLE[mode](values)
    if source.is_float and source.bits < target.bits:
        return values.astype(target.held)
    return target.decoded(_narrowed(values, target, mode))


def _saturated(whole: Array, target: Element) -> Array:
    limits = numpy.iinfo(target.held)
    if whole.dtype.kind != "f":
        own = numpy.iinfo(whole.dtype)
        low, high = whole.dtype.type(max(limits.min, own.min)), whole.dtype.type(min(limits.max, own.max))
        return numpy.clip(whole, low, high).astype(target.held)
    # float64 cannot hold the largest 64-bit integer, so that end is set afterwards.
    too_large = whole >= float(limits.max + 1)
    result = numpy.where(too_large | (whole != whole), 0, numpy.maximum(whole, limits.min)).astype(target.held)
    return numpy.where(too_large, target.held.type(limits.max), result)


def _narrowed(values: Array, target: Element, mode: str) -> Array:
    nearest = target.encoded(values)
    if mode == "rint":
        return nearest
    exact = values.astype(numpy.longdouble if values.dtype.itemsize == 8 else numpy.float64)
    size, one = abs(exact), target.unsigned.held.type(1)

    def magnitude(bits: Array) -> Array:
        return abs(target.decoded(bits.view(target.stored))).astype(exact.dtype)

    # A float's bits count its magnitude, so the neighbours are one apart.
    bits = nearest.view(target.unsigned.held)
    lower = numpy.where(magnitude(bits) > size, bits - one, bits)
    inexact = magnitude(lower) < size
    if mode == "round":
        away = (size - magnitude(lower) >= magnitude(lower + one) - size) | (bits != lower)
    else:
        away = {"floor": exact < 0, "ceil": exact > 0, "odd": lower & one == 0}.get(mode, False)
    return numpy.where(inexact & away, lower + one, lower).view(target.stored)
