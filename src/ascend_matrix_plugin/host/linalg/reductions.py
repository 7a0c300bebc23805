"""`linalg.reduce`, as the Ascend compiler understands it."""

from collections.abc import Callable, Sequence
from functools import partial

from llvmlite import ir

from ascend_matrix_plugin.host.contract import Unsupported
from ascend_matrix_plugin.host.mlir.reader import Op

from .arrays import Array, Expression, Index, plus
from .elements import Register, byte_size, intrinsic, is_float, register_type, widened
from .emitter import Emitter, emits
from .linalg import along, converted

# Takes the new elements, then the totals so far, and gives the new totals.
Combiner = Callable[[Sequence[Register]], Sequence[Register]]
_FIRST_UNSIGNED_PREDICATE = 6
_FLOAT_EXTREMES = ("arith.maxnumf", "arith.minnumf", "arith.maximumf", "arith.minimumf")


@emits("linalg.reduce")
def _reduce(e: Emitter, op: Op) -> list[Array]:
    count = len(op.results)
    sources, initial = e.operands(op)[:count], e.operands(op)[count:]
    if len(op.attributes["dimensions"]) != 1:
        raise Unsupported("a reduction over several axes at once")
    (axis,) = op.attributes["dimensions"]
    origin = op.operands[-1].producer
    if origin is not None and origin.name == "tensor.empty":
        # With a combiner of the user's own, triton-ascend leaves the initial value undefined.
        initial = []
    combine: Combiner = partial(e.run, op.body)
    steps = [inner.name for inner in op.body.ops[:-1]]
    if "reduce_mode" in op.attributes:
        combine, initial = partial(_extremum_with_index, e, op), []
    elif len(steps) == 1 and steps[0] in _FLOAT_EXTREMES:
        return [_float_extremum(e, steps[0], sources[0], initial, axis)]
    elif steps in (["arith.addf"], ["arith.mulf"]):
        combine, wide = partial(_in_any_order, e, op), widened(op.type.element)
        sources, initial = [converted(e, sources[0], wide)], [converted(e, tile, wide) for tile in initial]
    totals = _fold(e, sources, initial, axis, combine)
    return [converted(e, total, result.type.element) for total, result in zip(totals, op.results, strict=True)]


def _fold(e: Emitter, sources: list[Array], initial: list[Array], axis: int, combine: Combiner) -> list[Array]:
    """With no initial values, it starts from the first elements."""
    b, sizes, skipped = e.b, sources[0].sizes, 0 if initial else 1
    totals = [e.copy_of(tile) for tile in initial or (_first_along(e, source, axis) for source in sources)]
    with e.loops(along(sizes, axis, sizes[axis] - skipped)) as indices:
        here, kept = along(indices, axis, plus(b, indices[axis], skipped)), indices[:axis] + indices[axis + 1 :]
        values = combine([source.at(b, here) for source in sources] + [total.at(b, kept) for total in totals])
        for total, value in zip(totals, values, strict=True):
            total.put(b, kept, value)
    return list(totals)


def _first_along(e: Emitter, tile: Array, axis: int) -> Array:
    sizes = tile.sizes[:axis] + tile.sizes[axis + 1 :]
    return Expression(tile.element, sizes, lambda i: tile.at(e.b, [*i[:axis], 0, *i[axis:]]))


def _in_any_order(e: Emitter, op: Op, operands: Sequence[Register]) -> list[Register]:
    """The chip's order of summation is not ours either, and a free order vectorises."""
    (value,) = e.run(op.body, operands)
    if isinstance(value, ir.Instruction):
        value.flags.append("reassoc")
    return [value]


def _float_extremum(e: Emitter, name: str, source: Array, initial: list[Array], axis: int) -> Array:
    """On integers that sort as the floats do, because only their loop vectorises."""
    b, greatest, held = e.b, name.startswith("arith.max"), register_type(source.element)
    bits = 8 * byte_size(held)
    integer, largest = ir.IntType(bits), (1 << bits - 1) - 1
    # Both ends of the integers stand for a NaN: one always wins, the other never.
    nan = integer(largest if greatest != name.endswith("numf") else -largest - 1)

    def mirrored(x: Register) -> Register:
        return b.xor(x, b.and_(b.ashr(x, integer(bits - 1)), integer(largest)))

    def keys(tile: Array) -> Array:
        def key(indices: Sequence[Index]) -> Register:
            x = tile.at(b, indices)
            return b.select(b.fcmp_unordered("uno", x, x), nan, mirrored(b.bitcast(x, integer)))

        return Expression(str(integer), tile.sizes, key)

    extremum = "smax" if greatest else "smin"
    (total,) = _fold(e, [keys(source)], [*map(keys, initial)], axis, lambda pair: [intrinsic(b, extremum, *pair)])
    return Expression(source.element, total.sizes, lambda i: b.bitcast(mirrored(total.at(b, i)), held), depth=1)


def _extremum_with_index(e: Emitter, op: Op, operands: Sequence[Register]) -> list[Register]:
    """The compiler goes by the attributes and not by the region, and lets a NaN win."""
    b, (x, index, best, best_index) = e.b, operands
    last_wins = op.attributes.get("tie_break_left") == "false"
    relation = {"max_with_index": ">", "min_with_index": "<"}[op.attributes["reduce_mode"]] + "=" * last_wins
    if is_float(op.type.element):
        new_nan = b.fcmp_unordered("uno", x, x)
        new_nan = new_nan if last_wins else b.and_(new_nan, b.fcmp_ordered("ord", best, best))
        better = b.or_(b.fcmp_ordered(relation, x, best), new_nan)
    else:
        predicates = [user.attributes.get("predicate", 0) for user in op.body.arguments[0].users]
        unsigned = max(predicates) >= _FIRST_UNSIGNED_PREDICATE
        better = (b.icmp_unsigned if unsigned else b.icmp_signed)(relation, x, best)
    return [b.select(better, x, best), b.select(better, index, best_index)]
