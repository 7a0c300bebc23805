"""Moves between global memory and the unified buffer, within the latter, and into L1 as they lie."""

from typing import Any

import numpy

from ascend_matrix_plugin.host.contract import Unsupported
from ascend_matrix_plugin.host.mlir.reader import Op

from .core import Core
from .elements import element
from .global_memory import Atomic
from .memory import View
from .steps import Step, operation

BLOCK_BYTES = 32
_ATOMICS: dict[str, Atomic | None] = {"none": None, "add": numpy.add, "max": numpy.maximum, "min": numpy.minimum}
# Of the control register, three bits give the element type of atomic stores (0 for plain ones), and two their kind.
_ATOMIC_TYPE_BITS, _MAX_BIT, _MIN_BIT = {6, 7, 8}, 9, 10
# Every function for a 950 sets this one, and none for another chip does.
_BIT_OF_THE_950 = 60


def _atomic(kind: str) -> Atomic | None:
    if kind not in _ATOMICS:
        raise Unsupported(f"the atomic {kind}")
    return _ATOMICS[kind]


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
    mode, width = op.attributes.get("pad_mode", "PadNull"), kind.bits // 8
    if mode == "PadFirstElem":
        raise Unsupported("a load that pads with its first element")

    def run(core: Core, *operands: Any) -> None:
        source, stored = operands[0], core.fetch(operands[0])
        if not stored.size:
            return
        core.moved("MTE2", source)
        target, before = _like(operands[1], source.sizes), operands[left[0]] if left else 0
        after = _right_padding(source, target, width) if source.sizes else 0
        if before > 0 or after:
            *outer, length = stored.shape
            padding = kind.encoded(kind.held.type(operands[value[0]] if value and mode == "PadValue" else 0))
            padded = numpy.full((*outer, before + length + after), padding)
            padded[..., before : before + length] = stored
            target, stored = target.shaped(padded.shape[1:], target.strides, -before * target.strides[-1]), padded
        core.put(target, stored)

    return Step(run, pipe="MTE2")


@operation("store")
def _store(op: Op) -> Step:
    _plain_move(op, "ub", "gm")
    atomic = _atomic(op.attributes.get("atomic_kind", "none"))

    def run(core: Core, source: View, target: View) -> None:
        stored = core.fetch(source)
        core.moved("MTE3", source)
        core.put(_like(target, source.sizes), stored, atomic or core.atomic)

    return Step(run, pipe="MTE3")


@operation("set_atomic")
def _set_atomic(op: Op) -> Step:
    atomic = _atomic(op.attributes["kind"])
    return Step(lambda core: setattr(core, "atomic", atomic))


@operation("set_ctrl")
def _set_control_bit(op: Op) -> Step:
    """Later compilers write `set_atomic` bit by bit."""
    bit, enable = op.attributes["idx"], op.attributes["enable"]
    if bit == _BIT_OF_THE_950:
        raise Unsupported("code for a 950")
    if bit not in (*_ATOMIC_TYPE_BITS, _MAX_BIT, _MIN_BIT):
        raise Unsupported(f"set_ctrl of bit {bit}")

    def run(core: Core) -> None:
        core.control = bits = core.control | {bit} if enable else core.control - {bit}
        kind = "max" if _MAX_BIT in bits else "min" if _MIN_BIT in bits else "add"
        core.atomic = _atomic(kind if bits & _ATOMIC_TYPE_BITS else "none")

    return Step(run)


@operation("copy")
def _copy(op: Op) -> Step:
    _plain_move(op, "ub", "ub")

    def run(core: Core, source: View, target: View, *_: object) -> None:
        if "collapse_reassociation" in op.attributes:
            core.write(target, core.read(source).reshape(core.count, *target.sizes))
        else:
            core.write(_like(target, source.sizes), core.read(source))

    return Step(run, pipe="V")
