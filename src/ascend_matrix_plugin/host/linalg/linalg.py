"""The `linalg` dialect: maps and broadcasts. Also atomics, which are part of it up to triton-ascend 3.2.0."""

import re
from collections.abc import Sequence
from typing import Any

from ascend_matrix_plugin.host.contract import Unsupported
from ascend_matrix_plugin.host.mlir.reader import Op, Value

from .arith import arithmetic
from .arrays import Array, Expression, Index, View, as_register, depth_of, element_at
from .elements import Register, convert, is_float
from .emitter import Emitter, emits
from .memory import load_element, store_element, write


def converted(e: Emitter, tile: Array, element: str) -> Array:
    if tile.element == element:
        return tile
    return Expression(element, tile.sizes, lambda i: convert(e.b, tile.at(e.b, i), element), depth_of(tile) + 1)


def along(indices: Sequence[Index], axis: int, index: Index) -> list[Index]:
    moved = list(indices)
    moved[axis] = index
    return moved


def flipped(e: Emitter, tile: Array, axis: int) -> Array:
    def compute(indices: Sequence[Index]) -> Register:
        mirrored = e.b.sub(as_register(tile.sizes[axis] - 1), as_register(indices[axis]))
        return tile.at(e.b, along(indices, axis, mirrored))

    return Expression(tile.element, tile.sizes, compute, depth_of(tile))


def _deliver(e: Emitter, op: Op, tile: Array) -> Array | None:
    """On tensors an operation returns its result; on memrefs it writes into its last operand."""
    if op.results:
        return tile
    write(e, tile, e[op.operands[-1]])
    return None


def _tile(e: Emitter, value: Value) -> Array:
    tile: Array = e[value]
    if isinstance(tile, View) and tile.region is not None:
        raise Unsupported("a linalg operation that reads a tensor directly")
    return tile


@emits("linalg.fill")
def _fill(e: Emitter, op: Op) -> Array | None:
    value, target = e.operands(op)
    value = e.run(op.body, [value, None])[0]
    return _deliver(e, op, Expression(target.element, target.sizes, lambda _: value))


def _rearranged(e: Emitter, op: Op, source: Array, axes: Sequence[int]) -> Array | None:
    """Each axis of the source runs along one of these axes of the result."""
    sizes = e[op.operands[1]].sizes
    tile = Expression(source.element, sizes, lambda i: source.at(e.b, [i[axis] for axis in axes]), depth_of(source))
    return _deliver(e, op, tile)


@emits("linalg.broadcast")
def _broadcast(e: Emitter, op: Op) -> Array | None:
    kept = [axis for axis in range(len(e[op.operands[1]].sizes)) if axis not in op.attributes["dimensions"]]
    return _rearranged(e, op, e.computed(_tile(e, op.operands[0])), kept)


@emits("linalg.transpose")
def _transpose(e: Emitter, op: Op) -> Array | None:
    order = op.attributes["permutation"]
    return _rearranged(e, op, _tile(e, op.operands[0]), [order.index(axis) for axis in range(len(order))])


def _library_flip(e: Emitter, tile: Array, axes: Array | None = None) -> Array:
    """Before 3.2.0 a flip is dressed as an elementwise call. The compilers on record all reverse the last axis."""
    rank = len(tile.sizes)
    if axes is not None and getattr(axes.at(e.b, [0] * rank), "constant", None) not in (-1, rank - 1):
        raise Unsupported("libdevice.flip along another axis than the last")
    return flipped(e, tile, -1)


@emits("linalg.map")
def _map(e: Emitter, op: Op) -> Array | None:
    *sources, target = (_tile(e, operand) for operand in op.operands)
    if op.body.ops[0].attributes.get("callee", "").startswith("@__hmf_flip"):
        return _library_flip(e, *sources)

    def compute(indices: Sequence[Index]) -> Register:
        return e.run(op.body, [source.at(e.b, indices) for source in sources])[0]

    return _deliver(e, op, Expression(target.element, target.sizes, compute, depth_of(*sources) + 1))


@emits("linalg.index")
def _index(e: Emitter, op: Op) -> Register:
    return as_register(e.loop_indices[op.block][op.attributes["dim"]])


def _results(affine_map: str) -> list[str]:
    """Each is an axis such as `d1`, or a number."""
    results = affine_map.partition(" -> (")[2].removesuffix(")>")
    if not re.fullmatch(r"(d?\d+(, |$))*", results):
        raise Unsupported(f"the indexing map {affine_map}")
    return re.findall(r"\w+", results)


def _project(results: Sequence[str], indices: Sequence[Index]) -> list[Index]:
    return [indices[int(result[1:])] if result.startswith("d") else int(result) for result in results]


@emits("linalg.generic")
def _generic(e: Emitter, op: Op) -> list[Any]:
    """Atomics arrive as a generic on memrefs. They are atomic because such a kernel's programs run one by one."""
    maps = [_results(affine_map) for affine_map in op.attributes["indexing_maps"]]
    operands, (inputs, outputs) = e.operands(op), op.operand_groups()
    sizes: dict[str, Index] = {}
    for results, operand in zip(maps, operands, strict=True):
        sizes.update(zip(results, getattr(operand, "sizes", ()), strict=True))
    extent = tuple(sizes[f"d{axis}"] for axis in range(len(op.attributes["iterator_types"])))

    def element(number: int, indices: Sequence[Index]) -> Register:
        operand, position = operands[number], _project(maps[number], indices)
        if op.operands[number].type.is_memref:
            return load_element(e, operand, position)
        return element_at(e.b, operand, position)

    def body(indices: Sequence[Index]) -> list[Register]:
        e.loop_indices[op.body] = indices
        return e.run(op.body, [element(number, indices) for number in range(len(operands))])

    on_tensors = all(not operand.type.is_memref for operand in op.operands)
    # A body that touches memory must run now, before any later store.
    pure = all(inner.name.startswith(("arith.", "math.", "linalg.")) and not inner.regions for inner in op.body.ops)
    if on_tensors and pure and len(outputs) == 1 and _project(maps[-1], range(len(extent))) == list(range(len(extent))):
        depth = depth_of(*operands) + bool(inputs)
        return [Expression(op.type.element, extent, lambda indices: body(indices)[0], depth)]
    e.interface.serial |= "GenericAtomicRMW" in op.attributes
    if op.results:
        operands[len(inputs) :] = [e.writable(op, output) for output in outputs]
    with e.loops(extent) as indices:
        for number, value in enumerate(body(indices), start=len(inputs)):
            store_element(e, operands[number], _project(maps[number], indices), value, rewrites=True)
    return operands[len(inputs) :] if op.results else []


_ON_FLOATS = {"add": "addf", "max": "maximumf", "min": "minimumf"}
_ON_INTEGERS = {
    **{"add": "addi", "and": "andi", "or": "ori", "xor": "xori"},
    **{"max": "maxsi", "min": "minsi", "umax": "maxui", "umin": "minui"},
}


@emits("store", "hfusion.store", "hfusion.atomic_rmw", "hfusion.atomic_xchg")
def _atomic(e: Emitter, op: Op) -> None:
    """As triton-ascend emits them from 3.2.1."""
    b, (source, target, *masks) = e.b, e.operands(op)
    kind = "xchg" if op.name == "hfusion.atomic_xchg" else op.attributes.get("atomic_kind", "none")
    if op.results or getattr(source, "region", None) is not None:
        raise Unsupported(f"{op.name} that is not from a tile to a pointer")
    if kind == "none":
        write(e, source, target)
        return
    names = _ON_FLOATS if is_float(target.element) else _ON_INTEGERS
    if kind not in ("xchg", *names):
        raise Unsupported(f"the atomic {kind} on {target.element}")
    e.interface.serial = True
    with e.loops(target.sizes) as indices, b.if_then(e.all_of([mask.at(b, indices) for mask in masks])):
        old, given = load_element(e, target, indices), source.at(b, indices)
        value = given if kind == "xchg" else arithmetic(b, names[kind], old, given)
        store_element(e, target, indices, value, rewrites=True)
