"""`linalg.reduce`, as the Ascend compiler understands it."""

from collections.abc import Callable, Sequence
from functools import partial
from math import inf

from llvmlite import ir

from .arrays import Array, Expression, as_register, plus
from .elements import Register, convert, intrinsic, is_float, widened
from .emitter import Emitter, emits
from .linalg import along, converted
from .mlir import Op, Unsupported

# Takes the new elements, then the totals so far, and gives the new totals.
Combiner = Callable[[Sequence[Register]], Sequence[Register]]
_FIRST_UNSIGNED_PREDICATE = 6


@emits("linalg.reduce")
def _reduce(e: Emitter, op: Op) -> list[Array]:
    count = len(op.results)
    sources, initial = e.operands(op)[:count], e.operands(op)[count:]
    if len(op.attributes["dimensions"]) != 1:
        raise Unsupported("a reduction over several axes at once")
    (axis,) = op.attributes["dimensions"]
    if (origin := op.operands[-1].producer) is not None and origin.name == "tensor.empty":
        # With a combiner of the user's own, triton-ascend leaves the initial value undefined.
        initial = []
    combine: Combiner = partial(e.run, op.body)
    steps = [inner.name for inner in op.body.ops[:-1]]
    if "reduce_mode" in op.attributes:
        combine, initial = partial(_extremum_with_index, e, op), []
        if "UseIndexInput" not in op.operands[1].marks:
            # The compiler drops the kernel's own indices, and counts positions.
            element = sources[1].element
            sources[1] = Expression(element, sources[0].sizes, lambda i: convert(e.b, as_register(i[axis]), element))
    elif initial and steps in (["arith.maxnumf"], ["arith.minnumf"]):
        combine = partial(_extremum_without_nans, e, steps == ["arith.maxnumf"])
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


def _extremum_without_nans(e: Emitter, greatest: bool, operands: Sequence[Register]) -> list[Register]:
    """With each NaN replaced by a value that never wins, the loop vectorises. The total starts at that value too."""
    x, best = operands
    number = e.b.select(e.b.fcmp_unordered("uno", x, x), x.type(-inf if greatest else inf), x)
    result = intrinsic(e.b, "maxnum" if greatest else "minnum", number, best)
    result.fastmath.update(("nnan", "nsz"))
    return [result]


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
