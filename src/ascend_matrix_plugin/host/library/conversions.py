"""The instructions that convert elements. A last letter names the rounding: to the nearest even number (r), to the
nearest away from zero (a), down (f), up (c), toward zero (z), or to an odd last bit (o)."""

from .elementwise import on_each
from .operands import element_of, instruction
from .state import WRAPS
from .writing import Code, Value, bits_of

_TO_WHOLE = {"r": "roundeven", "a": "round", "f": "floor", "c": "ceil", "z": "trunc"}
_TYPE = r"(b?f16|f32|[su](?:8|16|32|64))"


@instruction(rf"VCONV\.{_TYPE}2{_TYPE}([rafczo]?)(?:\.1)?\.v220")
def _convert(code: Code, source: str, target: str, rounding: str) -> None:
    wraps = code["control"].field(WRAPS, 1).differs(0)

    def converted(x: Value) -> Value:
        if "f" in source:
            x = _as_float(x, source)
            if "f" not in target:
                return _fitted(_whole(x.function(_TO_WHOLE[rounding]), target), target, wraps)
            if target == "f32":
                return x.function(_TO_WHOLE[rounding]) if rounding else x
        elif "f" not in target:
            return _fitted(x.to("i64", "sext"), target, wraps)
        elif source == "s64":
            x = _with_a_sticky_bit(x).cast("sitofp", "double")
        else:
            x = x.cast("uitofp" if source.startswith("u") else "sitofp", "double" if source == "s32" else "float")
        return _narrowed(x, target, rounding or "r")

    on_each(code, code.parameters[2], element_of(source), element_of(target), converted)


def _as_float(x: Value, kind: str) -> Value:
    return (x.to("i32") << 16).viewed("float") if kind == "bf16" else x.viewed(element_of(kind)).to("float")


def _whole(x: Value, target: str) -> Value:
    """A NaN becomes zero."""
    return x.function("fptosi.sat", gives="i64" if bits_of(element_of(target)) >= 32 else "i32")


def _fitted(whole: Value, target: str, wraps: Value) -> Value:
    bits = bits_of(element_of(target))
    lowest = 0 if target.startswith("u") else -(1 << bits - 1)
    return whole.where(wraps, whole.at_least(lowest).at_most(lowest + (1 << bits) - 1)).to(f"i{bits}")


def _with_a_sticky_bit(x: Value) -> Value:
    """A number that a double holds, and that rounds to a float as this one does."""
    shortened = (x & -2048) | x.like(2048).where((x & 2047).differs(0), 0)
    return shortened.where((x + (1 << 53)).is_above(1 << 54), x)


def _nearest(x: Value, target: str) -> Value:
    """Its bits."""
    x = x.to("float")
    if target != "bf16":
        return x.to(element_of(target)).bits
    bits = x.bits
    quieted = bits >> 16 | bits.like(0x40).where((bits & 0xFFFF).differs(0), 0)
    return ((bits + 0x7FFF + bits.field(16, 1)) >> 16).where(x.equals(x), quieted).to("i16")


def _narrowed(x: Value, target: str, rounding: str) -> Value:
    bits, size = _nearest(x, target), x.function("fabs")
    if rounding == "r":
        return bits

    def magnitude(of: Value) -> Value:
        return _as_float(of, target).function("fabs").to(x.element)

    # A float's bits count its magnitude, so the neighbours are one apart.
    lower = bits.unless(magnitude(bits) > size, bits - 1)
    if rounding == "z":
        return lower
    if rounding == "a":
        away = (size - magnitude(lower) >= magnitude(lower + 1) - size) | bits.differs(lower)
    else:
        away = (lower & 1).equals(0) if rounding == "o" else x < 0 if rounding == "f" else x > 0
    return lower.unless((magnitude(lower) < size) & away, lower + 1)
