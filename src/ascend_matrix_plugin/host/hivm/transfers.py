"""Moves between global memory and the unified buffer, within the latter, and into L1 as they lie."""

from typing import Any

import numpy

from ascend_matrix_plugin.host.contract import Unsupported
from ascend_matrix_plugin.host.mlir.reader import Op

from .control import atomic_named, atomic_of
from .core import Core
from .elements import element
from .memory import View
from .steps import Step, operation

BLOCK_BYTES = 32


def _plain_move(op: Op, *spaces: str) -> None:
    kinds = [operand.type for operand in op.operands[:2]]
    if [kind.space for kind in kinds] != list(spaces) or op.attributes.get("init_out_buffer"):
        raise Unsupported(f"{op.name} from {kinds[0].space} to {kinds[1].space}, or with a fill of its own")
    if "gm" in spaces and kinds[0].element == "i1":
        raise Unsupported(f"{op.name} of packed booleans")


def _like(view: View, sizes: tuple[int, ...]) -> View:
    """The library moves as many elements as the source has."""
    return view if view.sizes == sizes else view.shaped(sizes, view.strides)


def _right_padding(source: View, target: View, width: int) -> int:
    """A transfer writes whole blocks. With other strides the library copies element by element instead."""
    excess = -(target.base + (target.offset + target.sizes[-1]) * width) % BLOCK_BYTES
    if not excess or not source.strides[-1] == target.strides[-1] == 1:
        return 0
    outer = zip(target.sizes[:-1], target.strides[:-1], strict=True)
    return 0 if any(size > 1 and stride * width % BLOCK_BYTES for size, stride in outer) else excess // width


def padded(source: View, target: View, before: int) -> View:
    """All that a load writes: its elements, so many before each row, and what fills the row's last block."""
    target = _like(target, source.sizes)
    if not source.sizes or min(source.sizes) <= 0:
        return target
    *rows, length = target.sizes
    before, after = max(before, 0), _right_padding(source, target, source.width)
    if not (before or after):
        return target
    return target.shaped((*rows, before + length + after), target.strides, -before * target.strides[-1])


def _load_into_l1(core: Core, source: View, target: View, *_: object) -> None:
    """A product's bias comes in this way. The library moves whole blocks, and nothing fills the masked lanes."""
    if not source.nbytes:
        return
    if source.sizes[-1] > 1 and not source.strides[-1] == target.strides[-1] == 1:
        raise Unsupported("a load into L1 of elements that lie apart")
    core.moved("MTE2", source)
    target = _like(target, source.sizes)
    core.put(target, core.fetch(source))
    *rows, length = source.sizes
    excess = -length % (BLOCK_BYTES // source.width)
    if excess:
        core.spoil(target.shaped((*rows, excess), (*target.strides[:-1], 1), length))


@operation("load")
def _load(op: Op) -> Step:
    if [operand.type.space for operand in op.operands[:2]] == ["gm", "cbuf"]:
        return Step(_load_into_l1, pipe="MTE2")
    _plain_move(op, "gm", "ub")
    kind, (_, _, value, left, *_) = element(op.operands[0].type.element), op.segments()
    mode = op.attributes.get("pad_mode", "PadNull")
    if mode == "PadFirstElem":
        raise Unsupported("a load that pads with its first element")

    def run(core: Core, *operands: Any) -> None:
        source, stored = operands[0], core.fetch(operands[0])
        if not stored.size:
            return
        core.moved("MTE2", source)
        before = max(operands[left[0]], 0) if left else 0
        target = padded(source, operands[1], before)
        if target.sizes != source.sizes:
            padding = kind.encoded(kind.held.type(operands[value[0]] if value and mode == "PadValue" else 0))
            whole = numpy.full((len(stored), *target.sizes), padding)
            whole[..., before : before + source.sizes[-1]] = stored
            stored = whole
        core.put(target, stored)

    return Step(run, pipe="MTE2")


@operation("store")
def _store(op: Op) -> Step:
    _plain_move(op, "ub", "gm")
    atomic = atomic_named(op.attributes.get("atomic_kind", "none"))

    def run(core: Core, source: View, target: View) -> None:
        stored = core.fetch(source)
        core.moved("MTE3", source)
        core.put(_like(target, source.sizes), stored, atomic or atomic_of(core.control))

    return Step(run, pipe="MTE3")


@operation("copy")
def _copy(op: Op) -> Step:
    _plain_move(op, "ub", "ub")

    def run(core: Core, source: View, target: View, *_: object) -> None:
        if "collapse_reassociation" in op.attributes:
            core.write(target, core.read(source).reshape(core.count, *target.sizes))
        else:
            core.write(_like(target, source.sizes), core.read(source))

    return Step(run, pipe="V")
