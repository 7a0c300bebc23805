"""What triton-ascend leaves as calls for the Ascend compiler to fill in: scans, sort, gather, print and their kin."""

import re
from collections.abc import Sequence
from functools import partial
from typing import Any

from llvmlite import ir

from ascend_matrix_plugin.host.contract import Unsupported
from ascend_matrix_plugin.host.mlir.reader import Op, unquoted
from ascend_matrix_plugin.shared.symptoms import Symptom

from .abi import Header
from .arith import arithmetic, lift
from .arrays import Array, Expression, Index, View, as_register, element_at, plus
from .control import inline
from .elements import F64, I8, I32, I64, POINTER, Register, convert, is_float, resize_float, rounded, widened
from .emitter import Emitter, Handler, emits
from .linalg import along, converted, flipped
from .mathematics import library_function
from .memory import word
from .tiles import clamped, zeros


def _known(e: Emitter, op: Op, number: int) -> int:
    value = e.index(op.operands[number])
    if not isinstance(value, int):
        name = unquoted(op.attributes["callee"])
        raise Unsupported(f"{name} with an axis or a direction that is known only at run time")
    return value


def _scan(name: str, e: Emitter, op: Op) -> Array:
    b, axis, reverse, element = e.b, _known(e, op, 1), _known(e, op, 2), op.type.element
    tile = e.copy_of(converted(e, e[op.operands[0]], widened(element)))
    combine, size = partial(arithmetic, b, name + ("f" if is_float(element) else "i")), tile.sizes[axis]
    with e.loops(along(tile.sizes, axis, size - 1)) as indices:
        step = as_register(indices[axis])
        previous = b.sub(I64(size - 1), step) if reverse else step
        here = along(indices, axis, plus(b, previous, -1 if reverse else 1))
        tile.put(b, here, combine(tile.at(b, along(indices, axis, previous)), tile.at(b, here)))
    return converted(e, tile, element)


def _precedes(e: Emitter, element: str, x: Register, y: Register) -> Register:
    if not is_float(element):
        return e.b.icmp_unsigned("<", x, y) if element == "i1" else e.b.icmp_signed("<", x, y)
    # NaN sorts last, as in PyTorch.
    return e.b.and_(e.b.fcmp_ordered("ord", x, x), e.b.fcmp_unordered("<", x, y))


def _sort(e: Emitter, op: Op) -> View:
    """Batcher's merge exchange, a network for any length."""
    b, axis, descending = e.b, _known(e, op, 1), _known(e, op, 2)
    tile = e.copy_of(e[op.operands[0]])
    size = tile.sizes[axis]
    bits = [1 << power for power in reversed(range((size - 1).bit_length()))]
    passes = [(p, d, r) for p in bits for d, r in [(p, 0), *((q - p, p) for q in bits if q > p)]]
    table = e.table("i64", [len(passes), 3], [number for each in passes for number in each])
    with e.loops(along(tile.sizes, axis, 1)) as line, e.loop(0, len(passes)) as number:
        bit, distance, wanted = (table.at(b, [number, column]) for column in range(3))
        with e.loop(0, b.sub(I64(size), distance)) as i, b.if_then(b.icmp_signed("==", b.and_(i, bit), wanted)):
            low, high = along(line, axis, i), along(line, axis, b.add(i, distance))
            x, y = tile.at(b, low), tile.at(b, high)
            swap = _precedes(e, tile.element, *((x, y) if descending else (y, x)))
            tile.put(b, low, b.select(swap, y, x))
            tile.put(b, high, b.select(swap, x, y))
    return tile


def _gather(e: Emitter, op: Op) -> Array:
    source, chosen, axis = e.computed(e[op.operands[0]]), e[op.operands[1]], _known(e, op, 2)

    def compute(indices: Sequence[Index]) -> Register:
        return source.at(e.b, clamped(e, source, along(indices, axis, convert(e.b, chosen.at(e.b, indices), "i64"))))

    return e.copy_of(Expression(source.element, chosen.sizes, compute))


@emits("hfusion.histogram")
def _histogram(e: Emitter, op: Op) -> View:
    b, (source, *masks) = e.b, e.operands(op)
    e.interface.stand_ins.append("histogram")
    bins = e.copy_of(zeros(op.type.element, op.type.sizes))
    with e.loops(source.sizes) as indices:
        number = b.zext(source.at(b, indices), I64)
        conditions = [b.icmp_unsigned("<", number, I64(bins.sizes[0])), *(mask.at(b, indices) for mask in masks)]
        with b.if_then(e.all_of(conditions)):
            bins.put(b, [number], b.add(bins.at(b, [number]), bins.held(1)))
    return bins


def _print_text(e: Emitter, template: str, *values: Register) -> None:
    module, data = e.b.module, bytearray(template.encode() + b"\0")
    text = ir.GlobalVariable(module, ir.ArrayType(I8, len(data)), module.get_unique_name("text"))
    text.initializer, text.linkage, text.global_constant = text.value_type(data), "private", True
    signature = ir.FunctionType(I32, [I32, POINTER], var_arg=True)
    dprintf = module.globals.get("dprintf") or ir.Function(module, signature, "dprintf")
    e.b.call(dprintf, [e.b.trunc(word(e.b, e.launch, Header.OUTPUT), I32), text, *values])


def _print(e: Emitter, op: Op) -> None:
    e.interface.serial = e.interface.prints = True
    b, declared = e.b, e.functions[unquoted(op.attributes["callee"])].attributes
    _print_text(e, declared["prefix"].replace("%", "%%"))
    started = e.variable(I8)
    for operand in op.operands:
        element = operand.type.element
        b.store(I8(0), started)
        with e.loops(getattr(e[operand], "sizes", ())) as indices:
            value = element_at(b, e[operand], indices)
            with b.if_then(b.icmp_unsigned("!=", b.load(started, typ=I8), I8(0))):
                _print_text(e, ",")
            b.store(I8(1), started)
            if is_float(element):
                _print_text(e, "%a" if declared["hex"] else "%f", resize_float(b, rounded(b, element, value), F64))
            elif declared["hex"] or element == "i1":
                _print_text(e, "0x%llx" if declared["hex"] else "%llu", b.zext(value, I64))
            else:
                _print_text(e, "%lld", b.sext(value, I64))
        _print_text(e, "\n")
    if not op.operands:
        _print_text(e, "\n")


def _assert(e: Emitter, op: Op) -> None:
    declared, condition = e.functions[unquoted(op.attributes["callee"])], e[op.operands[0]]
    message = f"fails a device assertion: {declared.attributes['msg']}"
    with e.loops(getattr(condition, "sizes", ())) as indices:
        holds = element_at(e.b, condition, indices)
        e.fault_if(e.b.icmp_signed("==", holds, holds.type(0)), Symptom.DEVICE_ASSERT, message)


# The stack's own are in the compiler or its library, which this executor does not run.
_ALGORITHMS = {"cumsum", "cumprod", "sort", "gather"}
_BUILT_IN: dict[str, Handler] = {
    "triton_cumsum": partial(_scan, "add"),
    "triton_cumprod": partial(_scan, "mul"),
    "triton_sort": _sort,
    "triton_flip": lambda e, op: flipped(e, e[op.operands[0]], _known(e, op, 1)),
    "triton_gather": _gather,
    "triton_print": _print,
    "triton_assert": _assert,
}


@emits("func.call")
def _call(e: Emitter, op: Op) -> Any:
    callee = unquoted(op.attributes["callee"])
    if e.functions[callee].regions[0]:
        return inline(e, e.functions[callee].regions[0], e.operands(op), op.results)
    if callee.startswith("__hmf_"):
        return lift(e, op, library_function, e.operands(op))
    name = re.sub(r"(_\d+)+$", "", callee)
    if name not in _BUILT_IN:
        raise Unsupported(name)
    e.interface.stand_ins += {name.removeprefix("triton_")} & _ALGORITHMS
    return _BUILT_IN[name](e, op)
