"""The `math` dialect and CANN's math library (`__hmf_*`), for which the host's C library stands in."""

import re
from collections.abc import Callable
from math import factorial, inf, log

from ascend_matrix_plugin.host.contract import Unsupported
from ascend_matrix_plugin.host.mlir.reader import Op, unquoted

from .arith import elementwise
from .elements import F32, F64, I1, I32, Builder, Register, call, convert, intrinsic, is_float, resize_float
from .emitter import Emitter

# These have one right answer, whoever computes them.
_EXACT = {
    **{name: name for name in ("floor", "ceil", "trunc", "round", "roundeven", "copysign", "fma", "sqrt")},
    **{"absf": "fabs", "rint": "roundeven", "nearbyint": "roundeven"},
}
_C_LIBRARY = (
    *("exp2", "expm1", "log", "log2", "log10", "log1p", "cbrt", "hypot", "erf", "erfc", "lgamma"),
    *("sin", "cos", "tan", "asin", "acos", "atan", "atan2", "sinh", "cosh", "tanh", "asinh", "acosh", "atanh", "fmod"),
)
_TYPE_SUFFIX = re.compile(r"(f|Dh|Db|_fp16|_bf16|_fp32)$")


def _exp(b: Builder, x: Register) -> Register:
    """Inline, so that it vectorises: 2**n times a Taylor series of what is left. Within 2 units in the last place."""
    clamped = b.select(b.fcmp_ordered(">", x, F32(89.0)), F32(89.0), x)
    clamped = b.select(b.fcmp_ordered("<", clamped, F32(-104.0)), F32(-104.0), clamped)
    # Adding 1.5 * 2**23 rounds to a whole number and leaves it in the low bits.
    shifter = F32(1.5 * 2**23)
    shifted = b.fadd(b.fmul(clamped, F32(1 / log(2))), shifter)
    n = b.fsub(shifted, shifter)
    ln2_high = 0.693359375
    rest = intrinsic(b, "fmuladd", n, F32(ln2_high - log(2)), intrinsic(b, "fmuladd", n, F32(-ln2_high), clamped))
    series = F32(1 / factorial(7))
    for power in reversed(range(7)):
        series = intrinsic(b, "fmuladd", series, rest, F32(1 / factorial(power)))
    exponent = b.sub(b.bitcast(shifted, I32), b.bitcast(shifter, I32))
    # In two steps, since 2**n itself may be out of range where the result is not.
    half = b.ashr(exponent, I32(1))
    for part in (half, b.sub(exponent, half)):
        series = b.fmul(series, b.bitcast(b.shl(b.add(part, I32(127)), I32(23)), F32))
    return series


def _from_c(b: Builder, name: str, *operands: Register) -> Register:
    held = operands[0].type
    return call(b, name if held == F64 else f"{name}f", held, *operands)


def _ldexp(b: Builder, x: Register, n: Register) -> Register:
    if n.type in (F32, F64):
        return b.fmul(x, _from_c(b, "exp2", n))
    return _from_c(b, "ldexp", x, convert(b, n, "i32"))


def _integer_power(b: Builder, x: Register, n: Register) -> Register:
    """By squaring, wrapping as integers do. A negative power is 0, unless the base is 1 or -1."""
    one, result, square = x.type(1), x.type(1), x
    for bit in range(n.type.width):
        result = b.select(b.trunc(b.lshr(n, n.type(bit)), I1), b.mul(result, square), result)
        square = b.mul(square, square)
    unit = b.or_(b.icmp_signed("==", x, one), b.icmp_signed("==", x, x.type(-1)))
    return b.select(b.or_(b.icmp_signed(">=", n, n.type(0)), unit), result, x.type(0))


def _power(b: Builder, x: Register, y: Register) -> Register:
    if x.type not in (F32, F64):
        return _integer_power(b, x, y)
    return _from_c(b, "pow", x, y if y.type == x.type else b.sitofp(y, x.type))


_FORMULAS: dict[str, Callable[..., Register]] = {
    "exp": lambda b, x: _exp(b, x) if x.type == F32 else _from_c(b, "exp", x),
    "rsqrt": lambda b, x: b.fdiv(x.type(1), intrinsic(b, "sqrt", x)),
    "recip": lambda b, x: b.fdiv(x.type(1), x),
    "relu": lambda b, x: intrinsic(b, "maximum", x, x.type(0)),
    "isnan": lambda b, x: b.fcmp_unordered("uno", x, x),
    "isinf": lambda b, x: b.fcmp_ordered("==", intrinsic(b, "fabs", x), x.type(inf)),
    "ilogb": lambda b, x: _from_c(b, "logb", x),
    "ldexp": _ldexp,
    "pow": _power,
    "powf": _power,
    "powi": _power,
}
_EXACT_FORMULAS = ("recip", "relu", "isnan", "isinf", "powi")
_KNOWN = {*_EXACT, *_C_LIBRARY, *_FORMULAS}


def _apply(e: Emitter, op: Op, name: str, operands: tuple[Register, ...]) -> Register:
    b = e.b
    wide = [
        resize_float(b, x, F32) if value.type.element == "f16" else x
        for value, x in zip(op.operands, operands, strict=True)
    ]
    if name in _EXACT:
        result = intrinsic(b, _EXACT[name], *wide)
    else:
        if name not in _EXACT_FORMULAS:
            e.interface.stand_ins.append("pow" if name == "powf" else name)
        result = _FORMULAS[name](b, *wide) if name in _FORMULAS else _from_c(b, name, *wide)
    return convert(b, result, op.type.element) if is_float(op.type.element) else result


@elementwise(*(f"math.{name}" for name in _KNOWN))
def _math(e: Emitter, op: Op, *operands: Register) -> Register:
    return _apply(e, op, op.name.removeprefix("math."), operands)


@elementwise("math.absi")
def _absolute(e: Emitter, op: Op, x: Register) -> Register:
    return e.b.select(e.b.icmp_signed("<", x, x.type(0)), e.b.neg(x), x)


def library_function(e: Emitter, op: Op, *operands: Register) -> Register:
    """A call such as `__hmf_atanf` or `__hmf_atanDh`."""
    symbol = unquoted(op.attributes["callee"])
    name = symbol.removeprefix("__hmf_")
    if name not in _KNOWN:
        name = _TYPE_SUFFIX.sub("", name)
    if name not in _KNOWN:
        raise Unsupported(f"the library function {symbol}")
    return _apply(e, op, name, operands)
