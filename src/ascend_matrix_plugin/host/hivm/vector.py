"""The vector unit's operations across elements: broadcasts, reductions, scans and rearrangements.

The first axis of every tile counts the blocks of a batch.
"""

from typing import Any

import numpy

from ascend_matrix_plugin.host.contract import Unsupported
from ascend_matrix_plugin.host.mlir.reader import Op

from .batches import against
from .core import Core
from .elements import Array
from .elementwise import reader
from .memory import View
from .steps import Step, operation

_COMBINERS = {"sum": numpy.add, "prod": numpy.multiply, "max": numpy.maximum, "min": numpy.minimum}
_COMBINERS |= {"any": numpy.logical_or, "all": numpy.logical_and}
_COMBINERS |= {"xori": numpy.bitwise_xor, "ori": numpy.bitwise_or, "andi": numpy.bitwise_and}


def _step(op: Op, run: Any, used: int, stand_in: str | None = None) -> Step:
    """An operand after the first `used` is a temporary buffer."""
    return Step(run, pipe="V", scratch=tuple(range(used, len(op.operands))), stand_in=stand_in)


def _axis(axis: int) -> int:
    return axis if axis < 0 else axis + 1


@operation("vbrc")
def _broadcast(op: Op) -> Step:
    read = reader(op, 0)

    def run(core: Core, source: Any, target: View, *_: View) -> None:
        core.write(target, read(core, source))

    if op.operands[1].type.space == "cbuf":
        # L1 has no vector unit. The pipe that loads it also fills it.
        return Step(run, pipe="MTE2", arrays=(0,))
    return Step(run, pipe="V", scratch=tuple(range(2, len(op.operands))), arrays=(0,))


@operation("varange")
def _arange(op: Op) -> Step:
    has_offset = bool(op.segments()[1])

    def run(core: Core, target: View, *numbers: int) -> None:
        values = against(numbers[0] if has_offset else 0, numpy.int64, 0)
        for size, stride in zip(target.sizes, numbers[has_offset:], strict=True):
            values = values[..., None] + numpy.arange(size) * stride
        core.write(target, values)

    return Step(run, pipe="V", arrays=(1,) if has_offset else ())


@operation("vreduce")
def _reduce(op: Op) -> Step:
    """What the target held plays no part."""
    name, (_, _, scratch, *indices) = op.attributes["arith"], op.segments()
    axes = tuple(map(_axis, op.attributes["reduce_dims"]))
    if op.attributes.get("unsigned_src") or not (name in _COMBINERS or name.endswith(("_left", "_right"))):
        raise Unsupported(f"the reduction {name}")

    def plain(core: Core, source: View, target: View, *_: View) -> None:
        values, combiner = core.read(source), _COMBINERS[name]
        if values.size:
            core.write(target, combiner.reduce(values, axes, values.dtype, keepdims=True))

    def with_index(core: Core, source: View, target: View, places: View, *others: View) -> None:
        values, (axis,) = core.read(source), axes
        # Like the library, these let a NaN win.
        find = numpy.argmax if name.startswith("max") else numpy.argmin
        if name.endswith("_left"):
            best = numpy.expand_dims(find(values, axis), axis)
        else:
            best = values.shape[axis] - 1 - numpy.expand_dims(find(numpy.flip(values, axis), axis), axis)
        numbers = numpy.take_along_axis(core.read(others[-1]), best, axis) if any(indices) else best
        core.write(target, numpy.take_along_axis(values, best, axis))
        core.write(places, numbers)

    return Step(plain if name in _COMBINERS else with_index, pipe="V", scratch=tuple(scratch))


@operation("vcumsum", "vcumprod")
def _scan(op: Op) -> Step:
    """The library combines row after row, in the elements' own type."""
    combiner = numpy.add if op.name == "vcumsum" else numpy.multiply
    axis, *more = map(_axis, op.attributes["cum_dims"])
    if more:
        raise Unsupported(f"{op.name} along several axes")

    def turned(values: Array) -> Array:
        return numpy.flip(values, axis) if op.attributes.get("reverse") else values

    def run(core: Core, source: View, target: View, *_: View) -> None:
        values = core.read(source)
        core.write(target, turned(combiner.accumulate(turned(values), axis, values.dtype)))

    return _step(op, run, 2, stand_in=op.name[1:])


@operation("vsort")
def _sort(op: Op) -> Step:
    axis, descending = _axis(op.attributes.get("sort_axis", -1)), op.attributes.get("descending")
    targets = op.segments()[1]

    def run(core: Core, source: View, target: View, *others: View) -> None:
        values = core.read(source)
        order = numpy.argsort(-values if descending else values, axis, kind="stable")
        core.write(target, numpy.take_along_axis(values, order, axis))
        if len(targets) > 1:
            core.write(others[0], order)

    return _step(op, run, 1 + len(targets), stand_in="sort")


@operation("vgather")
def _gather(op: Op) -> Step:
    if op.attributes.get("gather_axis", -1) not in (-1, len(op.operands[0].type.shape or ()) - 1):
        raise Unsupported("vgather along an outer axis")

    def run(core: Core, source: View, indices: View, target: View, *_: View) -> None:
        chosen, values = core.read(indices), core.read(source)
        values = values[tuple(slice(size) for size in chosen.shape[:-1])]
        clamped = chosen.clip(0, values.shape[-1] - 1)
        core.write(target, core.undefined(op, numpy.take_along_axis(values, clamped, -1), clamped != chosen))

    return _step(op, run, 3, stand_in="gather")


@operation("vtranspose", "vflip")
def _rearrange(op: Op) -> Step:
    def run(core: Core, source: View, target: View, *_: View) -> None:
        values = core.read(source)
        if op.name == "vflip":
            core.write(target, numpy.flip(values, _axis(op.attributes.get("flip_axis", -1))))
        else:
            core.write(target, values.transpose(0, *map(_axis, op.attributes["permutation"])))

    return _step(op, run, 2)


@operation("vinterleave")
def _interleave(op: Op) -> Step:
    channels = len(op.segments()[0])

    def run(core: Core, *operands: View) -> None:
        woven = numpy.stack([core.read(source) for source in operands[:channels]], -1)
        core.write(operands[channels], woven.reshape(core.count, *operands[channels].sizes))

    return _step(op, run, channels + 1)


@operation("vdeinterleave")
def _deinterleave(op: Op) -> Step:
    channels, mode = op.attributes.get("channel_num", 2), op.attributes.get("index_mode", "ALL_CHANNELS")
    first = int(mode == "CHANNEL_1")

    def run(core: Core, source: View, *targets: View) -> None:
        *outer, stride = source.strides
        # Of more than two channels the library takes the first, and the source's stride already steps over the others.
        step = stride * 2 if channels == 2 else stride
        taken = [source.shaped(one.sizes, (*outer, step), stride * n) for n, one in enumerate(targets, first)]
        for target, values in zip(targets, [core.read(view).copy() for view in taken], strict=True):
            core.write(target, values)

    return Step(run, pipe="V")
