"""Atomics as triton-ascend emits them from 3.2.1. They are atomic because such a kernel's programs run one by one."""

from ascend_matrix_plugin.host.contract import Unsupported
from ascend_matrix_plugin.host.mlir.reader import Op

from .arith import arithmetic
from .elements import is_float
from .emitter import Emitter, emits
from .memory import load_element, store_element, write

_ON_FLOATS = {"add": "addf", "max": "maximumf", "min": "minimumf"}
_ON_INTEGERS = {
    **{"add": "addi", "and": "andi", "or": "ori", "xor": "xori"},
    **{"max": "maxsi", "min": "minsi", "umax": "maxui", "umin": "minui"},
}


@emits("store", "hfusion.store", "hfusion.atomic_rmw", "hfusion.atomic_xchg")
def _atomic(e: Emitter, op: Op) -> None:
    b, (source, target, *masks) = e.b, e.operands(op)
    kind = "xchg" if op.name == "hfusion.atomic_xchg" else op.attributes.get("atomic_kind", "none")
    if op.results or getattr(source, "region", None) is not None:
        raise Unsupported(f"{op.name} that is not from a tile to a pointer")
    if kind == "none":
        write(e, source, target)
        return
    names = _ON_FLOATS if is_float(target.element) else _ON_INTEGERS
    if kind not in ("xchg", *names):
        raise Unsupported(f"the atomic {kind} on {target.element}")
    e.interface.serial = True
    with e.loops(target.sizes) as indices, b.if_then(e.all_of([mask.at(b, indices) for mask in masks])):
        old, given = load_element(e, target, indices), source.at(b, indices)
        value = given if kind == "xchg" else arithmetic(b, names[kind], old, given)
        store_element(e, target, indices, value, rewrites=True)
