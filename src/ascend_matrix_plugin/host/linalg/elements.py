"""How each element type is held in registers, in a program's own buffers and in a tensor.

bfloat16 is float32 everywhere but in a tensor: the Ascend compiler computes it in float32, and does not round between
one operation and the next.
"""

from typing import Any, TypeAlias

from llvmlite import ir

from ascend_matrix_plugin.host.contract import Unsupported

Builder: TypeAlias = Any
Register: TypeAlias = Any

I1, I8, I16, I32, I64 = (ir.IntType(bits) for bits in (1, 8, 16, 32, 64))
F16, F32, F64 = ir.HalfType(), ir.FloatType(), ir.DoubleType()
POINTER = ir.PointerType()

_REGISTERS = {
    **{"i1": I1, "i8": I8, "i16": I16, "i32": I32, "i64": I64, "index": I64},
    **{"f16": F16, "bf16": F32, "f32": F32, "f64": F64},
}


def register_type(element: str) -> Any:
    if element not in _REGISTERS:
        raise Unsupported(f"the type {element}")
    return _REGISTERS[element]


def memory_type(element: str, in_tensor: bool) -> Any:
    if element == "i1":
        return I8
    return I16 if in_tensor and element == "bf16" else register_type(element)


def byte_size(held: Any) -> int:
    return int(held.width // 8) if isinstance(held, ir.IntType) else {F16: 2, F32: 4, F64: 8}[held]


def is_float(element: str) -> bool:
    return not isinstance(register_type(element), ir.IntType)


def widened(element: str) -> str:
    """The type in which the Ascend compiler accumulates sums and products."""
    return "f32" if element in ("f16", "bf16") else element


def encode(b: Builder, element: str, value: Register) -> Register:
    """A register as a tensor holds it."""
    if element == "i1":
        return b.zext(value, I8)
    if element != "bf16":
        return value
    bits = b.bitcast(value, I32)
    high = b.lshr(bits, I32(16))
    nearest_even = b.lshr(b.add(bits, b.add(b.and_(high, I32(1)), I32(0x7FFF))), I32(16))
    # A NaN keeps its bits if they fit, and must not be rounded into an infinity if they do not.
    fits = b.icmp_unsigned("==", b.trunc(bits, I16), I16(0))
    nan = b.select(fits, high, b.or_(high, I32(0x40)))
    return b.trunc(b.select(b.fcmp_unordered("uno", value, value), nan, nearest_even), I16)


def decode(b: Builder, element: str, stored: Register) -> Register:
    if element == "i1":
        return b.icmp_unsigned("!=", stored, I8(0))
    return b.bitcast(b.shl(b.zext(stored, I32), I32(16)), F32) if element == "bf16" else stored


def rounded(b: Builder, element: str, value: Register) -> Register:
    """Drop the precision that a register holds beyond its element type."""
    return decode(b, element, encode(b, element, value)) if element == "bf16" else value


def resize_float(b: Builder, value: Register, to: Any) -> Register:
    if value.type == to:
        return value
    if {value.type, to} == {F16, F64}:
        # Few CPUs convert between these two directly, and no compiler runtime is linked.
        return resize_float(b, resize_float(b, value, F32), to)
    return b.fpext(value, to) if byte_size(value.type) < byte_size(to) else b.fptrunc(value, to)


def convert(b: Builder, value: Register, element: str, signed: bool = True) -> Register:
    """Widen or narrow within floats, or within integers."""
    to = register_type(element)
    if is_float(element):
        return resize_float(b, value, to)
    extend = b.sext if signed else b.zext
    return extend(value, to) if value.type.width < to.width else b.trunc(value, to)


def call(b: Builder, name: str, returns: Any, *arguments: Register) -> Register:
    """Call an intrinsic or a function of the C library."""
    signature = ir.FunctionType(returns, [argument.type for argument in arguments])
    return b.call(b.module.globals.get(name) or ir.Function(b.module, signature, name), arguments)


def intrinsic(b: Builder, name: str, *arguments: Register) -> Register:
    held = arguments[0].type
    suffix = f"v{held.count}{held.element.intrinsic_name}" if isinstance(held, ir.VectorType) else held.intrinsic_name
    return call(b, f"llvm.{name}.{suffix}", held, *arguments)
