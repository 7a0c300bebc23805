"""The scalar unit's loads and stores of single elements."""

from collections.abc import Sequence
from typing import Any

import numpy

from ascend_matrix_plugin.host.contract import Unsupported
from ascend_matrix_plugin.host.mlir.reader import Op

from .batches import same
from .core import Core
from .elements import Array, element
from .memory import View
from .scalar_loops import along
from .steps import ALL, Step, operation
from .views import shift_of


def _one_element(view: View, indices: Sequence[Any]) -> View:
    return view.shaped((), (), shift_of(indices, view))


def _is_inside(view: View, indices: Sequence[Any]) -> bool:
    """False too for an index that is an array."""
    for index, size in zip(indices, view.sizes, strict=True):
        if type(index) is numpy.ndarray or not 0 <= index < size:
            return False
    return True


def _in_each_turn(core: Core, view: View, indices: Sequence[Any]) -> View | None:
    """Where a loop takes all its turns at once, and the indices are its counter or the same in every turn."""
    arrays = [index for index in indices if type(index) is numpy.ndarray and index.ndim > 1]
    if not arrays or any(index is not core.counter for index in arrays):
        return None
    return along(view, tuple(None if index is core.counter else same(index) for index in indices), core.turns)


def _picked(core: Core, view: View, indices: Sequence[Any]) -> Array:
    clamped, outside = [], False
    for index, size in zip(indices, view.sizes, strict=True):
        clamped.append(numpy.clip(index, 0, size - 1))
        outside = outside | (clamped[-1] != index)
    return core.undefined(core.op, core.read(view)[(numpy.arange(core.count), *clamped)], outside)


def _goes_through_the_cache(op: Op) -> bool:
    """The later compilers mark each load from an argument, and say which bypass it. What 1.0.0 does is not public."""
    return "markDCacheInvalidatePatternVisited" in op.attributes and "disableDCache" not in op.attributes


@operation("dcci")
def _flush(op: Op) -> Step:
    return Step(lambda core, *_: core.flush_cache())


@operation("memref.load")
def _load(op: Op) -> Step:
    kind, is_cached = element(op.type.element), _goes_through_the_cache(op)

    def from_a_tensor(core: Core, view: View, *indices: Any) -> Any:
        one = _one_element(view, indices)
        values = one.decoded(core.fetch(one))
        if is_cached:
            core.load_through_cache(one)
        return values if type(one.offset) is numpy.ndarray else values.item()

    def from_a_tile(core: Core, view: View, *indices: Any) -> Any:
        if not _is_inside(view, indices):
            turns = _in_each_turn(core, view, indices)
            values = _picked(core, view, indices) if turns is None else core.read(turns).copy().T
        elif kind.plain and not core.watch.has_values:
            # The whole tile stands for the element until two accesses seem to meet.
            tile = core.read(view)
            return tile.item(0, *indices) if core.count == 1 else tile[(..., *indices)].copy()
        else:
            values = core.read(_one_element(view, indices)).copy()
        return values.item() if values.shape == (1,) else values

    return Step(from_a_tensor if op.operands[0].type.space == "gm" else from_a_tile, pipe="S", arrays=ALL)


@operation("memref.store")
def _store(op: Op) -> Step:
    kind, is_global = element(op.operands[0].type.element), op.operands[1].type.space == "gm"
    if is_global and kind.bits == 1:
        raise Unsupported("a store of packed booleans")

    def to_a_tensor(core: Core, value: Any, view: View, *indices: Any) -> None:
        core.put(_one_element(view, indices), kind.encoded(numpy.full(core.count, value, kind.held)))

    def to_a_tile(core: Core, value: Any, view: View, *indices: Any) -> None:
        if kind.plain and _is_inside(view, indices) and not core.watch.has_values:
            view.tile()[(..., *indices)] = value
            core.watch.access(view, True)
            return
        turns = _in_each_turn(core, view, indices)
        if turns is None:
            core.write(_one_element(view, list(map(same, indices))), numpy.asarray(value, kind.held))
        else:
            core.write(turns, numpy.atleast_2d(numpy.asarray(value, kind.held)).T)

    return Step(to_a_tensor if is_global else to_a_tile, pipe="S", arrays=ALL)
