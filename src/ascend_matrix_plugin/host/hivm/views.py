"""Operations that make a view, and the scalar unit's loads and stores through one."""

import struct
from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import count
from math import prod
from operator import mul
from typing import Any

import numpy

from ascend_matrix_plugin.host.contract import KernelFault, Unsupported
from ascend_matrix_plugin.host.mlir.reader import DYNAMIC, Op
from ascend_matrix_plugin.shared.symptoms import Symptom

from .core import Core
from .elements import element
from .memory import LOCAL_NAMES, Memory, View, contiguous, garbage
from .steps import Step, operation

Numbers = Callable[[Sequence[int]], Any]


def _pure(op: Op, make: Callable[..., Any]) -> Step:
    """Most views recur in every block, and each keeps its array."""
    varies = op.type.space == "gm" and len(op.operands) > 1
    return Step(make if varies else lru_cache(maxsize=1 if op.type.space == "gm" else 256)(make), "pure")


def _mixed(*lists: Sequence[int | None]) -> Numbers:
    """A function that fills the dynamic places of the lists from operands, and gives them all as tuples."""
    numbers = count()
    places = [[f"given[{next(numbers)}]" if n in (None, DYNAMIC) else str(n) for n in one] for one in lists]
    tuples = ("(" + "".join(f"{place}," for place in one) + ")," for one in places)
    return eval(f"lambda given: ({''.join(tuples)})")  # type: ignore[no-any-return]


def _geometry(op: Op) -> Numbers:
    return _mixed(*(op.attributes[f"static_{name}"] for name in ("offsets", "sizes", "strides")))


@operation("pointer_cast")
def _at_address(op: Op) -> Step:
    kind, space, shape = element(op.type.element), op.type.space, _mixed(op.type.shape or ())
    if space not in ("gm", *LOCAL_NAMES):
        raise Unsupported(f"a buffer in {space}")
    # A multi-buffer outside any loop keeps all its addresses, and the compiler's last pass takes the first.
    unused = len(op.segments()[0]) - 1

    def view(memory: Memory, base: int, given: Sequence[int]) -> View:
        (sizes,) = shape(given[unused:])
        strides = op.type.strides
        return View(memory, kind, base, 0, sizes, contiguous(sizes) if not strides or None in strides else strides)  # type: ignore[arg-type]

    def in_global_memory(core: Core, address: int, *given: int) -> View:
        memory = core.launch.memory.around(address)
        return view(memory, address - (memory.storage.begin if memory.storage else 0), given)

    if space in ("gm", ""):
        return Step(in_global_memory)
    return Step(lambda local, address, *given: view(local[space], address, given), "pure")


@operation("memref.alloca", "memref.alloc")
def _on_the_stack(op: Op) -> Step:
    kind, shape = element(op.type.element), _mixed(op.type.shape or ())
    if op.type.space:
        raise Unsupported(f"a buffer in {op.type.space} that the compiler did not place")

    def run(_: Core, *given: int) -> View:
        (sizes,) = shape(given)
        memory = Memory(LOCAL_NAMES[""], garbage(prod(sizes) * kind.stored.itemsize).copy())
        return View(memory, kind, 0, 0, sizes, contiguous(sizes))

    return Step(run)


@operation("memref.cast", "memref.memory_space_cast")
def _unchanged(op: Op) -> str:
    return "{0}"


@operation("bitcast")
def _bitcast(op: Op) -> Step:
    kind = element(op.type.element)
    return _pure(op, lambda _, source: source.typed(kind))


@operation("memref.reinterpret_cast")
def _reinterpret(op: Op) -> Step:
    geometry = _geometry(op)

    def make(_: object, source: View, *given: int) -> View:
        (offset,), sizes, strides = geometry(given)
        return View(source.memory, source.element, source.base, offset, sizes, strides)

    return _pure(op, make)


@operation("memref.view")
def _retype(op: Op) -> Step:
    kind, shape = element(op.type.element), _mixed(op.type.shape or ())

    def make(_: object, source: View, shift: int, *given: int) -> View:
        (sizes,) = shape(given)
        return View(source.memory, kind, source.start + shift, 0, sizes, contiguous(sizes))

    return _pure(op, make)


def _kept_axes(op: Op) -> list[int]:
    """A subview may drop axes of size one. Where it has a choice, the strides tell."""
    source, result, kept = op.operands[0].type, op.type, list[int]()
    shape, sizes = result.shape or (), op.attributes["static_sizes"]
    strides = source.strides or (contiguous(source.shape) if None not in (source.shape or ()) else None)
    for axis, size in enumerate(sizes):
        fits = len(kept) < len(shape) and shape[len(kept)] == 1
        if fits and strides and result.strides and len(sizes) - axis > len(shape) - len(kept):
            fits = result.strides[len(kept)] in (strides[axis], None) or 1 not in sizes[axis + 1 : axis + 2]
        if size != 1 or fits:
            kept.append(axis)
    return kept


@operation("memref.subview")
def _slice(op: Op) -> Step:
    geometry, kept = _geometry(op), _kept_axes(op)
    drops = len(kept) < len(op.attributes["static_sizes"])
    must_stay_inside = op.type.space == "ub" and DYNAMIC in op.attributes["static_offsets"]

    def make(_: object, source: View, *given: int) -> View:
        offsets, sizes, steps = geometry(given)
        shift, strides = sum(map(mul, offsets, source.strides)), tuple(map(mul, steps, source.strides))
        if must_stay_inside and min(sizes) > 0:
            for offset, size, step, whole in zip(offsets, sizes, steps, source.sizes, strict=True):
                if offset < 0 or offset + (size - 1) * step >= whole:
                    raise KernelFault(Symptom.OUTSIDE_TILE, "takes a slice that leaves its tile")
        if drops:
            sizes, strides = tuple(sizes[axis] for axis in kept), tuple(strides[axis] for axis in kept)
        return View(source.memory, source.element, source.base, source.offset + shift, sizes, strides)

    if must_stay_inside:
        # Hoisting it would move the refusal out of its condition.
        remembered = lru_cache(maxsize=256)(make)
        return Step(lambda _, *operands: remembered(None, *operands))
    return _pure(op, make)


@operation("memref.collapse_shape")
def _collapse(op: Op) -> Step:
    groups, shape = op.attributes["reassociation"], op.operands[0].type.shape or ()
    # As in MLIR's own lowering: the stride is that of the last axis that is not known to have size one.
    inner = [next((axis for axis in reversed(group) if shape[axis] != 1), group[-1]) for group in groups]
    declared = op.type.strides or [None] * len(groups)

    def make(_: object, source: View) -> View:
        sizes = tuple([prod(source.sizes[group[0] : group[-1] + 1]) for group in groups])
        strides = [
            source.strides[axis] if known is None else known for axis, known in zip(inner, declared, strict=True)
        ]
        return source.shaped(sizes, tuple(strides))

    return _pure(op, make)


@operation("memref.expand_shape")
def _expand(op: Op) -> Step:
    groups, shape = op.attributes["reassociation"], _mixed(op.attributes["static_output_shape"])

    def make(_: object, source: View, *given: int) -> View:
        (sizes,) = shape(given)
        parts = (contiguous(sizes[group[0] : group[-1] + 1]) for group in groups)
        strides = [step * stride for part, stride in zip(parts, source.strides, strict=True) for step in part]
        return source.shaped(sizes, tuple(strides) or contiguous(sizes))

    return _pure(op, make)


@operation("memref.dim")
def _size(op: Op) -> str:
    return "{0}.sizes[{1}]"


@operation("memref.extract_strided_metadata")
def _parts(op: Op) -> str:
    return "{0}.shaped((), (), -{0}.offset), {0}.offset, *{0}.sizes, *{0}.strides"


@operation("memref.extract_aligned_pointer_as_index")
def _address(op: Op) -> Step:
    return Step(lambda _, view: view.base + (view.memory.storage.begin if view.memory.storage else 0), "pure")


def _one_element(view: View, indices: Sequence[int]) -> View:
    return view.shaped((1,), (1,), sum(map(mul, indices, view.strides)))


def _packing(name: str) -> struct.Struct | None:
    kind = element(name)
    return struct.Struct(kind.stored.char) if kind.plain else None


@operation("memref.load")
def _load(op: Op) -> Step:
    kind, packing = element(op.type.element), _packing(op.type.element)

    def run(core: Core, view: View, *indices: int) -> Any:
        if packing and not (core.watch and core.watch.recording):
            start = view.base + (view.offset + sum(map(mul, indices, view.strides))) * packing.size
            if 0 <= start <= view.memory.size - packing.size:
                return packing.unpack_from(view.memory.bytes, start)[0]
        one = _one_element(view, indices)
        return (core.read(one) if kind.bits == 1 else kind.decoded(core.fetch(one))).item()

    return Step(run, pipe="S")


@operation("memref.store")
def _store(op: Op) -> Step:
    kind, packing = element(op.operands[0].type.element), _packing(op.operands[0].type.element)

    def run(core: Core, value: float, view: View, *indices: int) -> None:
        if packing and not (core.watch and core.watch.recording):
            memory, start = view.memory, view.base + (view.offset + sum(map(mul, indices, view.strides))) * packing.size
            if 0 <= start <= memory.size - packing.size:
                if memory.storage:
                    core.launch.memory.remember(memory, memory.bytes, slice(start, start + packing.size))
                packing.pack_into(memory.bytes, start, value)
                return
        if kind.bits == 1:
            core.write(_one_element(view, indices), bool(value))
        else:
            core.put(_one_element(view, indices), kind.encoded(numpy.array(value, kind.held)))

    return Step(run, pipe="S")
