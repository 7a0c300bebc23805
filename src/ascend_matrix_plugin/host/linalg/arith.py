"""The `arith` dialect, on scalars and elementwise on tiles. No input may trap the CPU or be undefined to LLVM."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from llvmlite import ir

from ascend_matrix_plugin.host.contract import Unsupported
from ascend_matrix_plugin.host.mlir.reader import Op, numbers

from .arrays import Array, Expression, Index, depth_of, element_at
from .elements import (
    I16,
    I32,
    Builder,
    Register,
    call,
    convert,
    decode,
    encode,
    intrinsic,
    is_float,
    memory_type,
    register_type,
    resize_float,
    rounded,
)
from .emitter import HANDLERS, Emitter, emits

# Takes the emitter, the operation and one register for each operand; gives a register, or a list of them.
Formula = Callable[..., Any]


def lift(e: Emitter, op: Op, formula: Formula, operands: Sequence[Any]) -> Any:
    """Apply a formula to scalars now, or to the elements of tiles when they are needed."""
    tiles = [operand for operand in operands if isinstance(operand, Array)]
    if not tiles:
        return formula(e, op, *operands)

    def compute(number: int, indices: Sequence[Index]) -> Register:
        made = formula(e, op, *(element_at(e.b, x, indices) for x in operands))
        return made[number] if isinstance(made, list) else made

    return [
        Expression(result.type.element, tiles[0].sizes, partial(compute, number), depth_of(*tiles) + 1)
        for number, result in enumerate(op.results)
    ]


def elementwise(*names: str) -> Callable[[Formula], Formula]:
    def register(formula: Formula) -> Formula:
        HANDLERS.update(dict.fromkeys(names, lambda e, op: lift(e, op, formula, e.operands(op))))
        return formula

    return register


def _short_name(op: Op) -> str:
    return op.name.partition(".")[2]


@emits("arith.constant")
def _constant(e: Emitter, op: Op) -> Register | Array:
    held, values = register_type(op.type.element), numbers(op)
    if op.type.shape is None:
        return held(values[0])
    if len(values) == 1:
        return Expression(op.type.element, op.type.sizes, lambda _: held(values[0]))
    return e.table(op.type.element, op.type.sizes, values)


_INSTRUCTIONS = {
    **{"addi": "add", "subi": "sub", "muli": "mul", "andi": "and_", "ori": "or_", "xori": "xor"},
    **{"addf": "fadd", "subf": "fsub", "mulf": "fmul", "divf": "fdiv", "remf": "frem", "negf": "fneg"},
}
_INTRINSICS = {
    **{"maxsi": "smax", "minsi": "smin", "maxui": "umax", "minui": "umin"},
    **{"maximumf": "maximum", "minimumf": "minimum"},
}


def arithmetic(b: Builder, name: str, *operands: Register) -> Register:
    """An operation of this dialect that LLVM has too, such as `addi`."""
    if name in _INTRINSICS:
        return intrinsic(b, _INTRINSICS[name], *operands)
    return getattr(b, _INSTRUCTIONS[name])(*operands)


@elementwise(*(f"arith.{name}" for name in (*_INSTRUCTIONS, *_INTRINSICS)))
def _same_in_llvm(e: Emitter, op: Op, *operands: Register) -> Register:
    return arithmetic(e.b, _short_name(op), *operands)


@elementwise("arith.maxnumf", "arith.minnumf")
def _extremum_of_numbers(e: Emitter, op: Op, x: Register, y: Register) -> Register:
    """Not `llvm.maxnum`: LLVM 22 drops the last elements of a short loop over it that may meet a NaN."""
    wins = e.b.fcmp_ordered(">" if op.name == "arith.maxnumf" else "<", x, y)
    return e.b.select(e.b.or_(wins, e.b.fcmp_unordered("uno", y, y)), x, y)


@elementwise("arith.divui", "arith.remui")
def _divide_unsigned(e: Emitter, op: Op, x: Register, y: Register) -> Register:
    divisor = intrinsic(e.b, "umax", y, y.type(1))
    return e.b.udiv(x, divisor) if op.name == "arith.divui" else e.b.urem(x, divisor)


@elementwise("arith.divsi", "arith.remsi", "arith.floordivsi", "arith.ceildivsi")
def _divide_signed(e: Emitter, op: Op, x: Register, y: Register) -> Register:
    b, zero = e.b, x.type(0)
    overflows = b.and_(b.icmp_signed("==", x, x.type(1 << x.type.width - 1)), b.icmp_signed("==", y, y.type(-1)))
    y = b.select(b.or_(b.icmp_signed("==", y, zero), overflows), y.type(1), y)
    if op.name in ("arith.divsi", "arith.remsi"):
        return b.sdiv(x, y) if op.name == "arith.divsi" else b.srem(x, y)
    upwards = op.name == "arith.ceildivsi"
    has_rest = b.icmp_signed("!=", b.srem(x, y), zero)
    inexact = b.and_(has_rest, b.icmp_signed(">=" if upwards else "<", b.xor(x, y), zero))
    return b.add(b.sdiv(x, y), b.select(inexact, x.type(1 if upwards else -1), zero))


@elementwise("arith.shli", "arith.shrui", "arith.shrsi")
def _shift(e: Emitter, op: Op, x: Register, count: Register) -> Register:
    b, last = e.b, x.type(x.type.width - 1)
    if op.name == "arith.shrsi":
        return b.ashr(x, intrinsic(b, "umin", count, last))
    shifted = b.shl(x, count) if op.name == "arith.shli" else b.lshr(x, count)
    return b.select(b.icmp_unsigned(">", count, last), x.type(0), shifted)


@elementwise("arith.mulsi_extended", "arith.mului_extended")
def _multiply_extended(e: Emitter, op: Op, x: Register, y: Register) -> list[Register]:
    b, wide = e.b, ir.IntType(2 * x.type.width)
    extend = b.sext if op.name == "arith.mulsi_extended" else b.zext
    product = b.mul(extend(x, wide), extend(y, wide))
    return [b.trunc(product, x.type), b.trunc(b.lshr(product, wide(x.type.width)), x.type)]


@elementwise("arith.cmpi")
def _compare_integers(e: Emitter, op: Op, x: Register, y: Register) -> Register:
    predicate = op.attributes["predicate"]
    compare = e.b.icmp_signed if predicate < 6 else e.b.icmp_unsigned
    return compare(("==", "!=", *2 * ("<", "<=", ">", ">="))[predicate], x, y)


_FLOAT_PREDICATES = (
    *("false", "oeq", "ogt", "oge", "olt", "ole", "one", "ord"),
    *("ueq", "ugt", "uge", "ult", "ule", "une", "uno", "true"),
)


@elementwise("arith.cmpf")
def _compare_floats(e: Emitter, op: Op, x: Register, y: Register) -> Register:
    return e.b.fcmp_ordered(_FLOAT_PREDICATES[op.attributes["predicate"]], x, y)


@emits("arith.select")
def _select(e: Emitter, op: Op) -> Any:
    if op.type.is_memref:
        raise Unsupported("a choice between pointers")
    return lift(e, op, lambda e, _, *operands: e.b.select(*operands), e.operands(op))


@elementwise("arith.extsi", "arith.index_cast", "arith.extf", "arith.extui", "arith.index_castui")
def _extend(e: Emitter, op: Op, x: Register) -> Register:
    return convert(e.b, x, op.type.element, signed=not op.name.endswith("ui"))


def _saturates(op: Op) -> bool:
    return bool(op.results[0].marks.get("overflow_mode") == "saturate")


@elementwise("arith.trunci")
def _truncate(e: Emitter, op: Op, x: Register) -> Register:
    to = register_type(op.type.element)
    if _saturates(op):
        limit = 1 << to.width - 1
        x = intrinsic(e.b, "smin", intrinsic(e.b, "smax", x, x.type(-limit)), x.type(limit - 1))
    return e.b.trunc(x, to)


@elementwise("arith.truncf")
def _narrow(e: Emitter, op: Op, x: Register) -> Register:
    if "roundingmode" in op.attributes:
        raise Unsupported("arith.truncf with a rounding mode")
    return rounded(e.b, op.type.element, convert(e.b, x, op.type.element))


@elementwise("arith.sitofp", "arith.uitofp")
def _integer_to_float(e: Emitter, op: Op, x: Register) -> Register:
    element = op.type.element
    number = getattr(e.b, _short_name(op))(x, register_type("f64" if element == "f64" else "f32"))
    return rounded(e.b, element, convert(e.b, number, element))


@elementwise("arith.fptosi", "arith.fptoui")
def _float_to_integer(e: Emitter, op: Op, x: Register) -> Register:
    """The chip saturates to 32 or 64 bits, and wraps from there into a narrower type."""
    to = register_type(op.type.element)
    wraps = to.width < 32 and not _saturates(op)
    name, first = ("fptosi", I32) if wraps else (_short_name(op), to)
    return e.b.trunc(call(e.b, f"llvm.{name}.sat.{first.intrinsic_name}.{x.type.intrinsic_name}", first, x), to)


@elementwise("arith.bitcast")
def _bitcast(e: Emitter, op: Op, x: Register) -> Register:
    source, target = op.operands[0].type.element, op.type.element
    return decode(e.b, target, e.b.bitcast(encode(e.b, source, x), memory_type(target, in_tensor=True)))


@emits("hfusion.elemwise_binary")
def _remainder(e: Emitter, op: Op) -> Any:
    """Float `%`. The Ascend compiler makes x - y * trunc(x / y) of it, which has the sign of x."""
    if op.attributes["fun"] != "mod" or not is_float(op.type.element):
        raise Unsupported(f"{op.name} with the function {op.attributes['fun']}")
    return lift(e, op, lambda e, _, x, y: e.b.frem(x, y), e.operands(op)[:2])


def _towards_zero(b: Builder, x: Register, element: str) -> Register:
    nearest = encode(b, element, convert(b, x, element))
    back = resize_float(b, decode(b, element, nearest), x.type)
    too_far = b.fcmp_ordered(">", intrinsic(b, "fabs", back), intrinsic(b, "fabs", x))
    return decode(b, element, b.bitcast(b.sub(b.bitcast(nearest, I16), b.zext(too_far, I16)), nearest.type))


@emits("hfusion.cast")
def _cast_with_rounding(e: Emitter, op: Op) -> Any:
    """The operation's own region ignores its rounding mode."""
    source, target = op.operands[0].type.element, op.type.element
    mode = op.attributes.get("round_mode", "rint")
    if mode not in ("rint", "trunc") or not is_float(source) or target not in ("f16", "bf16"):
        raise Unsupported(f"a cast from {source} to {target} with the rounding mode {mode}")
    formula = _narrow if mode == "rint" else lambda e, _, x: _towards_zero(e.b, x, target)
    return lift(e, op, formula, [e[op.operands[0]]])
