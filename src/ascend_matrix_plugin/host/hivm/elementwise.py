"""The vector unit's operations on each element. A source may be a scalar, or have size one along an axis."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy

from ascend_matrix_plugin.host.contract import Unsupported
from ascend_matrix_plugin.host.mlir.reader import Op, Value

from .batches import against
from .core import Core
from .dataflow import readers
from .elements import Array, converted, element, whole_quotient
from .memory import View
from .steps import ALL, Step, operation
from .undefined import holds_other_bytes


def _in_double(function: Any) -> Callable[[Array], Array]:
    """The chip's own last digits are not published, so we round correctly."""
    return lambda x: function(x, dtype=numpy.float64)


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
STAND_INS = {"vexp": "exp", "vln": "log", "vrec": "reciprocal", "vrsqrt": "rsqrt"}
_RELATIONS = {"eq": numpy.equal, "ne": numpy.not_equal, "lt": numpy.less}
_RELATIONS |= {"le": numpy.less_equal, "gt": numpy.greater, "ge": numpy.greater_equal}


def reader(op: Op, position: int) -> Callable[[Core, Any], Array]:
    kind = op.operands[position].type
    if kind.shape is not None:
        return Core.read
    held = element(kind.element).held.type
    rank = len(next(operand.type.shape for operand in op.operands if operand.type.shape is not None))
    return lambda _, scalar: against(scalar, held, rank)


def _elementwise(op: Op, function: Any, divides: Callable[[Core], bool] | None = None) -> Step:
    count, targets, *_ = op.attributes["operandSegmentSizes"]
    if op.attributes.get("transpose") or op.attributes.get("is_signed") is False or targets != 1:
        raise Unsupported(f"{op.name} that transposes or is unsigned")
    sources = [reader(op, position) for position in range(count)]

    def run(core: Core, *operands: Any) -> None:
        core.write(operands[count], function(*[read(core, x) for read, x in zip(sources, operands, strict=False)]))

    def divide(core: Core, x: Any, y: Any, target: View, *_: View) -> None:
        x, y = sources[0](core, x), sources[1](core, y)
        core.write(target, core.undefined(op, function(x, y), y == 0) if divides(core) else function(x, y))  # type: ignore[misc]

    scratch = tuple(range(count + 1, len(op.operands)))
    return Step(divide if divides else run, pipe="V", scratch=scratch, stand_in=STAND_INS.get(op.name), arrays=ALL)


@operation(*_UFUNCS, *_FUNCTIONS)
def _arithmetic(op: Op) -> Step:
    function = _UFUNCS.get(op.name) or _FUNCTIONS[op.name]
    if op.name in ("vdiv", "vmod") and not element(op.operands[0].type.element).is_float:
        return _elementwise(op, whole_quotient if op.name == "vdiv" else function, lambda _: True)
    if op.name == "vdiv" and is_made_whole(op.operands[2]):
        return _elementwise(op, function, lambda core: core.run.divides_integers)
    return _elementwise(op, function)


def is_made_whole(tile: Value) -> bool:
    """The compiler divides integers as floats, and then cuts off the fraction."""
    return any(cast.attributes.get("round_mode", "").startswith(("trunc", "floor")) for cast in readers(tile, "vcast"))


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
    step = _elementwise(op, numpy.where)

    def run(core: Core, *operands: Any) -> None:
        step.run(core, *operands)
        if core.run.change.outside and holds_other_bytes(operands[3]):
            core.run.let_through.add(op)

    return replace(step, run=run)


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
    sources = reader(op, 0), reader(op, 1)

    def run(core: Core, x: Any, y: Any, first: View, second: View, *_: View) -> None:
        x, y = (read(core, v).view(reading.held).astype(numpy.int64) for read, v in zip(sources, (x, y), strict=True))
        high, low = (first, second) if op.name == "vmulextended" else (second, first)
        core.write(high, x * y >> kind.bits)
        core.write(low, x * y)

    return Step(run, pipe="V", scratch=tuple(*scratch), arrays=ALL)
