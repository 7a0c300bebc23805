"""The vector unit's operations on each element. A source may be a scalar, or have size one along an axis."""

from collections.abc import Callable
from typing import Any

import numpy

from ascend_matrix_plugin.host.contract import Unsupported
from ascend_matrix_plugin.host.mlir.reader import Op

from .core import Core
from .elements import Array, converted, element
from .memory import View
from .steps import Step, operation


def _in_double(function: Any) -> Callable[[Array], Array]:
    """The chip's own last digits are not published, so we round correctly."""
    return lambda x: function(x, dtype=numpy.float64)


def _whole_quotient(x: Array, y: Array) -> Array:
    y = numpy.where(y == 0, numpy.ones_like(y), y)
    return (x - numpy.fmod(x, y)) // y


def _whole_power(base: Array, exponent: Array) -> Array:
    power = numpy.power(base, numpy.where(exponent < 0, exponent & 1, exponent))
    return numpy.where((exponent < 0) & (abs(base) != 1), 0, power)


_UFUNCS = {
    **{"vadd": numpy.add, "vsub": numpy.subtract, "vmul": numpy.multiply, "vdiv": numpy.divide, "vmod": numpy.fmod},
    **{"vmax": numpy.maximum, "vmin": numpy.minimum, "vabs": numpy.absolute, "vsqrt": numpy.sqrt},
    # The library's vshr never rounds, whatever its attribute says.
    **{"vshl": numpy.left_shift, "vshr": numpy.right_shift},
}
_BITWISE = {"vand": numpy.bitwise_and, "vor": numpy.bitwise_or, "vxor": numpy.bitwise_xor, "vnot": numpy.invert}
_FUNCTIONS: dict[str, Callable[..., Array]] = {
    "vexp": _in_double(numpy.exp),
    "vln": _in_double(numpy.log),
    "vrec": _in_double(numpy.reciprocal),
    "vrsqrt": lambda x: 1 / numpy.sqrt(x, dtype=numpy.float64),
    "vrelu": lambda x: numpy.maximum(x, x.dtype.type(0)),
    "vpow": _whole_power,
}
_STAND_INS = {"vexp": "exp", "vln": "log", "vrec": "reciprocal", "vrsqrt": "rsqrt"}
_RELATIONS = {"eq": numpy.equal, "ne": numpy.not_equal, "lt": numpy.less}
_RELATIONS |= {"le": numpy.less_equal, "gt": numpy.greater, "ge": numpy.greater_equal}


def _reader(op: Op, position: int) -> Callable[[Core, Any], Array]:
    kind = op.operands[position].type
    held = element(kind.element).held.type
    return Core.read if kind.shape is not None else lambda _, scalar: held(scalar)


def _elementwise(op: Op, function: Any) -> Step:
    sources, targets, *scratch = op.segments()
    if op.attributes.get("transpose") or op.attributes.get("is_signed") is False or len(targets) != 1:
        raise Unsupported(f"{op.name} that transposes or is unsigned")
    readers, target = [_reader(op, position) for position in sources], targets[0]

    def any_function(core: Core, *operands: Any) -> None:
        core.write(operands[target], function(*[read(core, x) for read, x in zip(readers, operands, strict=False)]))

    def in_place(core: Core, x: Any, y: Any, result: View, *_: View) -> None:
        if core.watch:
            any_function(core, x, y, result)
        else:
            # A ufunc reads all that overlaps before it writes.
            function(x.tile() if tiles[0] else held(x), y.tile() if tiles[1] else held(y), result.tile())

    kinds = {element(operand.type.element) for operand in op.operands[: target + 1]}
    tiles, held = (
        [operand.type.shape is not None for operand in op.operands],
        element(op.operands[0].type.element).held.type,
    )
    quick = isinstance(function, numpy.ufunc) and len(sources) == 2 and len(kinds) == 1 and kinds.pop().plain
    run = in_place if quick else any_function
    return Step(run, pipe="V", scratch=tuple(*scratch), stand_in=_STAND_INS.get(op.name))


@operation(*_UFUNCS, *_FUNCTIONS)
def _arithmetic(op: Op) -> Step:
    if op.name == "vdiv" and not element(op.operands[0].type.element).is_float:
        return _elementwise(op, _whole_quotient)
    return _elementwise(op, _UFUNCS.get(op.name) or _FUNCTIONS[op.name])


@operation(*_BITWISE)
def _bitwise(op: Op) -> Step:
    kind, function = element(op.operands[0].type.element), _BITWISE[op.name]

    def on_floats(*values: Array) -> Array:
        return kind.decoded(function(*(kind.encoded(x).view(kind.unsigned.held) for x in values)).view(kind.stored))

    return _elementwise(op, on_floats if kind.is_float else function)


@operation("vcmp")
def _compare(op: Op) -> Step:
    return _elementwise(op, _RELATIONS[op.attributes.get("compare_mode", "eq")])


@operation("vsel")
def _select(op: Op) -> Step:
    if op.operands[0].type.element != "i1" and element(op.operands[1].type.element).bits != 64:
        # The library then reads the bytes as packed bits.
        raise Unsupported("vsel with a condition of bytes")
    return _elementwise(op, numpy.where)


@operation("vcast")
def _cast(op: Op) -> Step:
    declared = element(op.operands[0].type.element), element(op.operands[1].type.element)
    unsigned, mode = op.attributes.get("cast") == "cast_unsigned", op.attributes.get("round_mode", "rint")
    source, target = (kind.unsigned if unsigned and not kind.is_float else kind for kind in declared)
    if op.attributes.get("cast") == "bitcast":
        raise Unsupported("vcast that keeps the bits")
    return _elementwise(op, lambda x: converted(x.view(source.held), source, target, mode).view(declared[1].held))


@operation("vmulext", "vmulextui", "vmulextended")
def _wide_product(op: Op) -> Step:
    kind, (_, _, *scratch) = element(op.operands[0].type.element), op.segments()
    reading = kind.unsigned if op.name == "vmulextui" else kind
    readers = _reader(op, 0), _reader(op, 1)

    def run(core: Core, x: Any, y: Any, first: View, second: View, *_: View) -> None:
        x, y = (read(core, v).view(reading.held).astype(numpy.int64) for read, v in zip(readers, (x, y), strict=True))
        high, low = (first, second) if op.name == "vmulextended" else (second, first)
        core.write(high, x * y >> kind.bits)
        core.write(low, x * y)

    return Step(run, pipe="V", scratch=tuple(*scratch))
