"""Arithmetic on scalars. An integer is a Python int with its sign, an `i1` is 0 or 1, and a float is kept rounded."""

import ctypes
import math
import re
from collections.abc import Callable
from typing import Any

import numpy

from ascend_matrix_plugin.host.contract import Unsupported
from ascend_matrix_plugin.host.mlir.reader import Op, numbers

from .elements import Array, Element, converted, element
from .steps import ALL, Step, operation

_INTEGER = {
    "addi": "{0} + {1}",
    "subi": "{0} - {1}",
    "muli": "{0} * {1}",
    "divsi": "{0} // {1} if {0} >= 0 < {1} else quotient({0}, {1})",
    "remsi": "{0} % {1} if {0} >= 0 < {1} else {0} - quotient({0}, {1}) * ({1} or 1)",
    "floordivsi": "{0} // ({1} or 1)",
    "ceildivsi": "-(-{0} // ({1} or 1))",
    "divui": "({0} & MASK) // ({1} & MASK or 1)",
    "remui": "({0} & MASK) % ({1} & MASK or 1)",
    "ceildivui": "-(-({0} & MASK) // ({1} & MASK or 1))",
    "maxui": "max({0} & MASK, {1} & MASK)",
    "minui": "min({0} & MASK, {1} & MASK)",
    "shli": "{0} << min({1} & MASK, 64)",
    "shrsi": "{0} >> min({1} & MASK, 64)",
    "shrui": "({0} & MASK) >> min({1} & MASK, 64)",
}
DIVISIONS = {f"arith.{name}" for name in _INTEGER if "div" in name or "rem" in name}
_NEVER_OVERFLOW = {"andi": "{0} & {1}", "ori": "{0} | {1}", "xori": "{0} ^ {1}"}
_NEVER_OVERFLOW |= {"maxsi": "max({0}, {1})", "minsi": "min({0}, {1})", "select": "{1} if {0} else {2}"}
_FLOAT = {"addf": "{0} + {1}", "subf": "{0} - {1}", "mulf": "{0} * {1}", "negf": "-{0}"}
_FLOAT |= {"divf": "{0} / {1} if {1} else {0} * copysign(inf, {1})"}
_FLOAT_FUNCTIONS = {
    **{"arith.remf": numpy.fmod, "math.absf": numpy.abs, "math.sqrt": numpy.sqrt},
    **{"arith.maximumf": numpy.maximum, "arith.minimumf": numpy.minimum, "math.floor": numpy.floor},
    **{"arith.maxnumf": numpy.fmax, "arith.minnumf": numpy.fmin, "math.ceil": numpy.ceil},
}
_RELATIONS = ("==", "!=", "<", "<=", ">", ">=", "<", "<=", ">", ">=")
FIRST_UNSIGNED_RELATION = 6
_ORDERED = ("{0} == {1}", "{0} > {1}", "{0} >= {1}", "{0} < {1}", "{0} <= {1}", "({0} < {1} or {0} > {1})")
_EITHER_NAN = "({0} != {0} or {1} != {1})"
_FLOAT_RELATIONS = (
    *("False", *_ORDERED, f"not {_EITHER_NAN}"),
    *(*(f"{relation} or {_EITHER_NAN}" for relation in _ORDERED), _EITHER_NAN, "True"),
)


def quotient(dividend: int, divisor: int) -> int:
    """Toward zero. Dividing by zero is undefined, and divides by one in the first run."""
    divisor = divisor or 1
    return dividend // divisor if (dividend < 0) == (divisor < 0) else -(-dividend // divisor)


def _rounding(kind: Element) -> Callable[[float], float]:
    if kind.name == "f32":
        return lambda value: ctypes.c_float(value).value
    return lambda value: float(kind.decoded(kind.encoded(value)))


# What the expressions may call.
NAMES = {"quotient": quotient, "copysign": math.copysign, "inf": math.inf}
NAMES |= {name: _rounding(element(name)) for name in ("f16", "bf16", "f32", "f64")}


def _kind(op: Op, operand: int | None = None) -> Element:
    found = op.type if operand is None else op.operands[operand].type
    if found.shape is not None:
        raise Unsupported(f"{op.name} on a buffer")
    return element(found.element)


def _mask(kind: Element) -> int:
    return (1 << kind.bits) - 1


def _wrapped(expression: str, kind: Element) -> str:
    if kind.name == "index":
        return expression
    if kind.held.kind != "i":
        return f"({expression}) & {_mask(kind)}"
    half = 1 << kind.bits - 1
    return f"(n if {-half} <= (n := {expression}) < {half} else (n + {half} & {_mask(kind)}) - {half})"


def _signed(operand: str, kind: Element) -> str:
    return f"(-{operand})" if kind.bits == 1 else operand


def as_scalar(value: int | float, kind: Element) -> int | float:
    """A launch's argument, as the kernel holds it."""
    if kind.is_float:
        return _rounding(kind)(value)
    half = 1 << kind.bits - 1 if kind.held.kind == "i" else 0
    return (int(value) + half & _mask(kind)) - half


@operation("arith.constant")
def _constant(op: Op) -> Step:
    value = as_scalar(numbers(op)[0], _kind(op))
    return Step(lambda _: value, "pure")


@operation(*(f"arith.{name}" for name in (*_INTEGER, *_NEVER_OVERFLOW, *_FLOAT)))
def _arithmetic(op: Op) -> str:
    name = op.name.removeprefix("arith.")
    if name in ("maxsi", "minsi") and _kind(op).bits == 1:
        return "{0} & {1}" if name == "maxsi" else "{0} | {1}"
    if name in _NEVER_OVERFLOW:
        return _NEVER_OVERFLOW[name]
    kind = _kind(op)
    if name in _FLOAT:
        return f"{kind.name}({_FLOAT[name]})"
    return _wrapped(_INTEGER[name].replace("MASK", str(_mask(kind))), kind)


@operation("math.absi")
def _magnitude(op: Op) -> str:
    return _wrapped("abs({0})", _kind(op))


def _by_numpy(op: Op, function: Callable[..., Array]) -> Step:
    """For a function of arrays, which then serves single values too."""
    held = _kind(op, 0).held

    def run(_: object, *operands: Any) -> Any:
        result = function(*[numpy.array(operand, held, ndmin=1) for operand in operands])
        return result if numpy.ndarray in map(type, operands) else result.item()

    return Step(run, "pure", arrays=ALL)


@operation(*_FLOAT_FUNCTIONS)
def _float_function(op: Op) -> Step:
    function, kind = _FLOAT_FUNCTIONS[op.name], _kind(op)
    return _by_numpy(op, lambda *operands: kind.decoded(kind.encoded(function(*operands))))


@operation("arith.mulsi_extended", "arith.mului_extended")
def _wide_product(op: Op) -> str:
    kind = _kind(op)
    product = "{0} * {1}" if "mulsi" in op.name else f"({{0}} & {_mask(kind)}) * ({{1}} & {_mask(kind)})"
    return f"{_wrapped(product, kind)}, {_wrapped(f'{product} >> {kind.bits}', kind)}"


@operation("arith.cmpi")
def _compare_integers(op: Op) -> str:
    predicate, kind = op.attributes["predicate"], _kind(op, 0)
    unsigned = predicate >= FIRST_UNSIGNED_RELATION
    left, right = (f"({side} & {_mask(kind)})" if unsigned else _signed(side, kind) for side in ("{0}", "{1}"))
    return f"{left} {_RELATIONS[predicate]} {right}"


@operation("arith.cmpf")
def _compare_floats(op: Op) -> str:
    return _FLOAT_RELATIONS[int(op.attributes["predicate"])]


@operation("arith.extsi", "arith.trunci", "arith.index_cast", "arith.extui", "arith.index_castui")
def _resize_integer(op: Op) -> str:
    source, target = _kind(op, 0), _kind(op)
    value = f"{{0}} & {_mask(source)}" if op.name.endswith("ui") else _signed("{0}", source)
    return value if source.bits < target.bits else _wrapped(value, target)


@operation("arith.extf", "arith.truncf")
def _resize_float(op: Op) -> str:
    return f"{_kind(op).name}({{0}})"


@operation("arith.sitofp", "arith.uitofp", "arith.fptosi", "arith.fptoui")
def _convert(op: Op) -> Step:
    source, target = _kind(op, 0), _kind(op)
    reading = source.unsigned if op.name == "arith.uitofp" else source
    writing = target.unsigned if op.name == "arith.fptoui" else target
    negates, mode = source.bits == 1 and op.name == "arith.sitofp", "trunc" if source.is_float else "rint"

    def convert(values: Array) -> Array:
        result = converted(values.view(reading.held), reading, writing, mode).view(target.held)
        return 0 - result if negates else result

    return _by_numpy(op, convert)


@operation("arith.bitcast")
def _same_bits(op: Op) -> Step:
    source, target = _kind(op, 0), _kind(op)
    return _by_numpy(op, lambda values: target.decoded(source.encoded(values).view(target.stored)))


@operation("affine.apply", "affine.min", "affine.max")
def _affine(op: Op) -> str:
    found = re.fullmatch(r"affine_map<\((.*?)\)(?:\[(.*?)\])? -> \((.*)\)>", op.attributes["map"])
    if found is None or not re.fullmatch(r"(?:[ds]\d+|floordiv|ceildiv|mod|[-+*(), \d])*", found[3]):
        raise Unsupported(op.attributes["map"])
    names = re.findall(r"[ds]\d+", f"{found[1]} {found[2]}")
    text = re.sub(r"\b[ds]\d+", lambda name: f"{{{names.index(name[0])}}}", found[3])
    # These bind as tightly as a product in both languages, and x ceildiv n is x // -n * -1.
    text = re.sub(r"ceildiv (\d+|\{\d+\})", r"// -\1 * -1", text).replace("floordiv", "//").replace("mod", "%")
    if "ceildiv" in text:
        raise Unsupported(op.attributes["map"])
    return f"{op.name.removeprefix('affine.')}({text})" if "," in text else text
