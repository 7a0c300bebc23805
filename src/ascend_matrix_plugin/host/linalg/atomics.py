"""Atomics as triton-ascend emits them from 3.2.1. They are atomic because such a kernel's programs run one by one."""

from ascend_matrix_plugin.host.contract import Unsupported

from .elements import Builder, Register, intrinsic, is_float
from .emitter import Emitter, emits
from .memory import load_element, store_element, write
from .mlir import Op

_INTEGER_INSTRUCTIONS = {"add": "add", "and": "and_", "or": "or_", "xor": "xor"}
_INTEGER_INTRINSICS = {"max": "smax", "min": "smin", "umax": "umax", "umin": "umin"}
_FLOAT_INTRINSICS = {"max": "maximum", "min": "minimum"}


def _combine(b: Builder, kind: str, element: str, old: Register, value: Register) -> Register:
    if kind == "xchg":
        return value
    if is_float(element) and kind == "add":
        return b.fadd(old, value)
    if name := (_FLOAT_INTRINSICS if is_float(element) else _INTEGER_INTRINSICS).get(kind):
        return intrinsic(b, name, old, value)
    if is_float(element) or kind not in _INTEGER_INSTRUCTIONS:
        raise Unsupported(f"the atomic {kind} on {element}")
    return getattr(b, _INTEGER_INSTRUCTIONS[kind])(old, value)


@emits("hivm.hir.store", "hfusion.store", "hfusion.atomic_rmw", "hfusion.atomic_xchg")
def _atomic(e: Emitter, op: Op) -> None:
    b, (source, target, *masks) = e.b, e.operands(op)
    kind = "xchg" if op.name == "hfusion.atomic_xchg" else op.attributes.get("atomic_kind", "none")
    if op.results or getattr(source, "region", None) is not None:
        raise Unsupported(f"{op.name} that is not from a tile to a pointer")
    if kind == "none":
        write(e, source, target)
        return
    e.serial = True
    with e.loops(target.sizes) as indices, b.if_then(e.all_of([mask.at(b, indices) for mask in masks])):
        value = _combine(b, kind, target.element, load_element(e, target, indices), source.at(b, indices))
        store_element(e, target, indices, value, rewrites=True)
