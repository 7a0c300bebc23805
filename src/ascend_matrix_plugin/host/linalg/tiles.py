"""The `tensor` dialect, and the views that it shares with `memref`."""

from collections.abc import Sequence
from dataclasses import replace
from math import prod
from typing import Any

from ascend_matrix_plugin.host.contract import Unsupported
from ascend_matrix_plugin.host.mlir.reader import DYNAMIC, Op, Type
from ascend_matrix_plugin.shared.symptoms import Symptom

from .arrays import Array, Expression, Index, View, as_register, known, plus, row_major, times
from .elements import I64, Register, intrinsic, register_type
from .emitter import Emitter, emits


def zeros(element: str, sizes: Sequence[Index]) -> Expression:
    return Expression(element, tuple(sizes), lambda _: register_type(element)(0))


@emits("tensor.empty", "bufferization.alloc_tensor")
def _empty(e: Emitter, op: Op) -> Array:
    if op.operands and op.operands[-1].type.is_tensor:
        return e.copy_of(e[op.operands[-1]])
    dynamic = iter(e.operands(op))
    return zeros(op.type.element, [next(dynamic) if size is None else size for size in op.type.shape or ()])


@emits("tensor.splat")
def _splat(e: Emitter, op: Op) -> Array:
    value = e[op.operands[0]]
    return Expression(op.type.element, op.type.sizes, lambda _: value)


@emits("tensor.from_elements")
def _from_elements(e: Emitter, op: Op) -> View:
    flat = e.buffer(op.type.element, [len(op.operands)])
    for position, value in enumerate(e.operands(op)):
        flat.put(e.b, [position], value)
    return replace(flat, sizes=op.type.sizes, strides=row_major(op.type.sizes))


def _has_elements(e: Emitter, sizes: Sequence[Index]) -> Register:
    return e.all_of([e.b.icmp_signed(">", as_register(size), I64(0)) for size in sizes])


def clamped(e: Emitter, tile: Array, indices: Sequence[Index]) -> list[Index]:
    """An index outside a tile reads an undefined value on the chip. Here it must not leave the buffer."""
    b, has_elements = e.b, _has_elements(e, tile.sizes)
    lasts = [b.select(has_elements, as_register(plus(b, size, -1)), I64(0)) for size in tile.sizes]
    return [intrinsic(b, "umin", as_register(index), last) for index, last in zip(indices, lasts, strict=True)]


@emits("tensor.extract")
def _extract(e: Emitter, op: Op) -> Register:
    tile, *indices = e.operands(op)
    return tile.at(e.b, clamped(e, tile, indices))


@emits("tensor.insert")
def _insert(e: Emitter, op: Op) -> View:
    value, _, *indices = e.operands(op)
    tile = e.writable(op, op.operands[1])
    tile.put(e.b, clamped(e, tile, indices), value)
    return tile


def offsets_sizes_strides(e: Emitter, op: Op) -> list[tuple[Index, ...]]:
    parts = []
    for name, segment in zip(("offsets", "sizes", "strides"), op.operand_groups()[-3:], strict=True):
        dynamic = map(e.index, segment)
        parts.append(tuple(next(dynamic) if given == DYNAMIC else given for given in op.attributes[f"static_{name}"]))
    return parts


def _kept_axes(op: Op, sliced: Type) -> list[int]:
    """A slice may drop axes of size 1."""
    kept: list[int] = []
    shape = sliced.shape or ()
    for axis, size in enumerate(op.attributes["static_sizes"]):
        if len(kept) < len(shape) and (size != 1 or shape[len(kept)] == 1):
            kept.append(axis)
    return kept


def _slice(e: Emitter, op: Op, whole: Array, sliced: Type) -> Array:
    b = e.b
    offsets, sizes, steps = offsets_sizes_strides(e, op)
    kept = _kept_axes(op, sliced)
    if not isinstance(whole, View) or whole.region is None:
        inside = [
            b.icmp_unsigned("<", as_register(index), as_register(limit))
            for offset, size, step, limit in zip(offsets, sizes, steps, whole.sizes, strict=True)
            for index in (offset, plus(b, offset, times(b, plus(b, size, -1), step)))
        ]
        has_elements = _has_elements(e, sizes)
        leaves = b.and_(has_elements, b.not_(e.all_of(inside)))
        e.fault_if(leaves, Symptom.OUTSIDE_TILE, "takes a slice that leaves its tile")
        if not known(sizes):
            # An empty slice may start anywhere, and an index into it must still land in the buffer.
            offsets = tuple(b.select(has_elements, as_register(offset), I64(0)) for offset in offsets)
    kept_sizes = tuple(sizes[axis] for axis in kept)
    if isinstance(whole, View):
        strides = tuple(times(b, whole.strides[axis], steps[axis]) for axis in kept)
        return replace(whole, offset=whole.position(b, offsets), sizes=kept_sizes, strides=strides, exclusive=False)

    def compute(indices: Sequence[Index]) -> Register:
        position = list(offsets)
        for axis, index in zip(kept, indices, strict=True):
            position[axis] = plus(b, offsets[axis], times(b, index, steps[axis]))
        return whole.at(b, position)

    return Expression(whole.element, kept_sizes, compute, whole.depth)


@emits("tensor.extract_slice", "memref.subview")
def _extract_slice(e: Emitter, op: Op) -> Array:
    return _slice(e, op, e[op.operands[0]], op.type)


@emits("tensor.insert_slice")
def _insert_slice(e: Emitter, op: Op) -> View:
    whole = e.writable(op, op.operands[1])
    part = _slice(e, op, whole, op.operands[0].type)
    assert isinstance(part, View)
    e.assign(part, e[op.operands[0]])
    return whole


@emits("tensor.reshape", "tensor.collapse_shape", "tensor.expand_shape")
def _reshape(e: Emitter, op: Op) -> View:
    source = e.contiguous(e[op.operands[0]])
    if prod(source.sizes) != prod(op.type.sizes):
        raise Unsupported("a reshape that changes the number of elements")
    return replace(source, sizes=op.type.sizes, strides=row_major(op.type.sizes))


@emits("tensor.cast", "memref.cast", "memref.memory_space_cast")
def _cast(e: Emitter, op: Op) -> Any:
    source = e[op.operands[0]]
    return replace(source, exclusive=False) if isinstance(source, View) else source


@emits("tensor.dim", "memref.dim")
def _dim(e: Emitter, op: Op) -> Register:
    return as_register(e[op.operands[0]].sizes[e.index(op.operands[1])])


@emits("tensor.concat")
def _concatenate(e: Emitter, op: Op) -> View:
    whole, axis, start = e.buffer(op.type.element, op.type.sizes), op.attributes["dim"], I64(0)
    for part in e.operands(op):
        e.assign(replace(whole, offset=times(e.b, start, whole.strides[axis]), sizes=part.sizes), part)
        start = plus(e.b, start, part.sizes[axis])
    return whole
