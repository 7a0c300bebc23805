"""Operations that make a view."""

from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from itertools import count
from math import prod
from operator import mul
from typing import Any

import numpy

from ascend_matrix_plugin.host.contract import Culprit, KernelFault, Unsupported
from ascend_matrix_plugin.host.mlir.reader import DYNAMIC, Op
from ascend_matrix_plugin.shared.symptoms import Symptom

from .batches import same
from .core import Core
from .elements import element
from .memory import LOCAL_NAMES, Memory, View, contiguous, garbage
from .steps import Step, operation

Numbers = Callable[[Sequence[int]], Any]


@cache
def _mixed(*lists: tuple[int | None, ...]) -> Numbers:
    """A function that fills the dynamic places of the lists from operands, and gives them all as tuples."""
    numbers = count()
    places = [[f"given[{next(numbers)}]" if n in (None, DYNAMIC) else str(n) for n in one] for one in lists]
    tuples = ("(" + "".join(f"{place}," for place in one) + ")," for one in places)
    return eval(f"lambda given: ({''.join(tuples)})")  # type: ignore[no-any-return]


def _at_offsets(op: Op, make: Callable[..., View]) -> Step:
    """In global memory each block of a batch may have offsets of its own."""
    offsets = op.attributes["static_offsets"].count(DYNAMIC) if op.type.space == "gm" else 0
    return Step(make, "pure", arrays=range(1, 1 + offsets))


def _geometry(op: Op) -> Numbers:
    return _mixed(*(tuple(op.attributes[f"static_{name}"]) for name in ("offsets", "sizes", "strides")))


@operation("pointer_cast")
def _at_address(op: Op) -> Step:
    kind, space, shape = element(op.type.element), op.type.space, _mixed(op.type.shape or ())
    if space not in ("gm", *LOCAL_NAMES):
        raise Unsupported(f"a buffer in {space}")
    # A multi-buffer outside any loop keeps all its addresses, and the compiler's last pass takes the first.
    unused = op.attributes["operandSegmentSizes"][0] - 1

    def view(memory: Memory, base: int, given: Sequence[int]) -> View:
        (sizes,) = shape(given[unused:])
        strides = op.type.strides
        return View(memory, kind, base, 0, sizes, contiguous(sizes) if not strides or None in strides else strides)  # type: ignore[arg-type]

    def in_global_memory(core: Core, address: int, *given: int) -> View:
        memory = core.run.tensors.around(address)
        return view(memory, address - memory.storage.begin, given)

    if space in ("gm", ""):
        return Step(in_global_memory)
    return Step(lambda local, address, *given: view(local[space], address, given), "pure")


@operation("memref.alloca", "memref.alloc")
def _on_the_stack(op: Op) -> Step:
    kind, shape = element(op.type.element), _mixed(op.type.shape or ())
    if op.type.space:
        raise Unsupported(f"a buffer in {op.type.space} that the compiler did not place")

    def run(core: Core, *given: int) -> View:
        (sizes,) = shape(given)
        memory = Memory(LOCAL_NAMES[""], numpy.tile(garbage(prod(sizes) * kind.width), (core.count, 1)))
        return View(memory, kind, 0, 0, sizes, contiguous(sizes))

    return Step(run)


@operation("memref.cast", "memref.memory_space_cast")
def _unchanged(op: Op) -> str:
    return "{0}"


@operation("bitcast")
def _bitcast(op: Op) -> Step:
    kind = element(op.type.element)
    return Step(lambda _, source: source.typed(kind), "pure")


@operation("memref.reinterpret_cast")
def _reinterpret(op: Op) -> Step:
    geometry = _geometry(op)

    def make(_: object, source: View, *given: int) -> View:
        (offset,), sizes, strides = geometry(given)
        return View(source.memory, source.element, source.base, offset, sizes, strides)

    return _at_offsets(op, make)


@operation("memref.view")
def _retype(op: Op) -> Step:
    kind, shape = element(op.type.element), _mixed(op.type.shape or ())

    def make(_: object, source: View, shift: Any, *given: int) -> View:
        (sizes,) = shape(given)
        start = source.start + shift
        if type(start) is int:
            return View(source.memory, kind, start, 0, sizes, contiguous(sizes))
        # Each block of the batch has its own part of the workspace.
        return View(source.memory, kind, same(start % kind.width), start // kind.width, sizes, contiguous(sizes))

    return Step(make, "pure", arrays=(1,) if op.type.space == "gm" else ())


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
    must_stay_inside &= "is_a_slice" not in op.attributes

    def make(_: object, source: View, *given: int) -> View:
        offsets, sizes, steps = geometry(given)
        shift, strides = shift_of(offsets, source), tuple(map(mul, steps, source.strides))
        if must_stay_inside and min(sizes) > 0:
            for offset, size, step, whole in zip(offsets, sizes, steps, source.sizes, strict=True):
                if offset < 0 or offset + (size - 1) * step >= whole:
                    raise KernelFault(
                        Symptom.OUTSIDE_TILE, "takes a slice that leaves its tile", culprit=Culprit.KERNEL
                    )
        if drops:
            sizes, strides = tuple(sizes[axis] for axis in kept), tuple(strides[axis] for axis in kept)
        return source.shaped(sizes, strides, shift)

    if must_stay_inside:
        # Hoisting it would move the refusal out of its condition.
        remembered = lru_cache(maxsize=256)(make)
        return Step(lambda _, *operands: remembered(None, *operands), pipe="S")
    return _at_offsets(op, make)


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

    return Step(make, "pure")


@operation("memref.expand_shape")
def _expand(op: Op) -> Step:
    groups, shape = op.attributes["reassociation"], _mixed(tuple(op.attributes["static_output_shape"]))

    def make(_: object, source: View, *given: int) -> View:
        (sizes,) = shape(given)
        parts = (contiguous(sizes[group[0] : group[-1] + 1]) for group in groups)
        strides = [step * stride for part, stride in zip(parts, source.strides, strict=True) for step in part]
        return source.shaped(sizes, tuple(strides) or contiguous(sizes))

    return Step(make, "pure")


@operation("memref.get_global")
def _shape_of_a_reshape(op: Op) -> str:
    """The compiler keeps such a shape in a constant, though the result's type says it too."""
    if any(user.name != "memref.reshape" or user.operands[0] is op.results[0] for user in op.results[0].users):
        raise Unsupported("a global constant")
    return "None"


@operation("memref.reshape")
def _reshape(op: Op) -> Step:
    sizes = tuple(size for size in op.type.shape or () if size is not None)
    if sizes != op.type.shape:
        raise Unsupported("a reshape to sizes that only the run tells")
    return Step(lambda _, source, _shape: source.shaped(sizes, contiguous(sizes)), "pure")


@operation("memref.dim")
def _size(op: Op) -> str:
    return "{0}.sizes[{1}]"


@operation("memref.extract_strided_metadata")
def _parts(op: Op) -> str:
    return "{0}.at_base(), {0}.offset, *{0}.sizes, *{0}.strides"


@operation("memref.extract_aligned_pointer_as_index")
def _address(op: Op) -> Step:
    return Step(lambda _, view: view.base + (view.memory.storage.begin if view.memory.storage else 0), "pure")


def shift_of(indices: Sequence[Any], view: View) -> Any:
    shift = 0
    for index, stride in zip(indices, view.strides, strict=False):
        shift = shift + index * stride
    return shift
