"""Arithmetic on a scalar that has many values at once: one for each block of a batch, or each turn of a loop.

An operation that is missing here still runs, value by value. At least one operand is an array, and the others may be
Python's numbers.
"""

from collections.abc import Callable
from functools import cache, reduce
from typing import Any

import numpy

from ascend_matrix_plugin.host.mlir.reader import Op

from .elements import Array, element, whole_quotient
from .scalars import FIRST_UNSIGNED_RELATION, NAMES

_RELATIONS = (numpy.equal, numpy.not_equal, *(numpy.less, numpy.less_equal, numpy.greater, numpy.greater_equal) * 2)
_BITS = {"andi": numpy.bitwise_and, "ori": numpy.bitwise_or, "xori": numpy.bitwise_xor, "select": numpy.where}
_BITS |= dict.fromkeys(("extui", "index_castui"), lambda x: x)
_SIGNED: dict[str, Callable[..., Array]] = {
    **_BITS,
    **{"addi": numpy.add, "subi": numpy.subtract, "muli": numpy.multiply},
    **{"maxsi": numpy.maximum, "minsi": numpy.minimum, "shli": numpy.left_shift, "shrsi": numpy.right_shift},
    **{"addf": numpy.add, "subf": numpy.subtract, "mulf": numpy.multiply, "divf": numpy.divide},
    **dict.fromkeys(("extsi", "trunci", "index_cast", "extf", "truncf"), lambda x: x),
    "divsi": whole_quotient,
    "remsi": numpy.fmod,
}
_UNSIGNED = {"shrui": numpy.right_shift, "extui": _BITS["extui"], "index_castui": _BITS["extui"]}
_ON_ARRAYS = {
    "min": lambda *values: reduce(numpy.minimum, values),
    "max": lambda *values: reduce(numpy.maximum, values),
}


def function(op: Op, template: str) -> Callable[..., Array]:
    """`template` is the operation's expression for single values."""
    source, held = element(op.operands[-1].type.element), element(op.type.element).held
    name, count = op.name.removeprefix("arith."), len(op.operands)
    compute, unsigned = (_BITS if source.bits == 1 else _SIGNED).get(name), False
    if op.name.startswith("affine."):
        return lambda *operands: numpy.asarray(_compiled(template, count, True)(*operands))
    if "bf16" in (source.name, op.type.element):
        compute = None
    elif op.type.element == "i1" and name in ("trunci", "index_cast", "index_castui"):
        compute = lambda x: x & 1  # noqa: E731
    elif source.bits > 1 and name == "cmpi":
        compute, unsigned = (
            _RELATIONS[op.attributes["predicate"]],
            op.attributes["predicate"] >= FIRST_UNSIGNED_RELATION,
        )
    elif source.bits > 1 and name in _UNSIGNED:
        compute, unsigned = _UNSIGNED[name], True
    elif 1 < source.bits < 64 and name == "mulsi_extended":
        return lambda x, y: _halves(numpy.multiply(x, y, dtype=numpy.int64), held)
    if compute is None:
        return lambda *operands: _one_by_one(_compiled(template, count, False), operands, len(op.results), held)
    if not unsigned:
        return lambda *operands: compute(*operands).astype(held, copy=False)
    mask, bits = (1 << source.bits) - 1, source.unsigned.held

    def on_unsigned(*operands: Any) -> Array:
        operands = tuple(x.view(bits) if type(x) is numpy.ndarray else bits.type(x & mask) for x in operands)
        return compute(*operands).astype(held, copy=False)

    return on_unsigned


def _halves(product: Array, held: Any) -> tuple[Array, Array]:
    return product.astype(held), (product >> 8 * held.itemsize).astype(held)


@cache
def _compiled(template: str, count: int, on_arrays: bool) -> Any:
    names = [f"x{number}" for number in range(count)]
    return eval(f"lambda {', '.join(names)}: ({template.format(*names)})", NAMES | (_ON_ARRAYS if on_arrays else {}))


def _one_by_one(compute: Callable[..., Any], operands: tuple[Any, ...], results: int, held: Any) -> Array:
    made = numpy.frompyfunc(compute, len(operands), results)(*operands)
    return made.astype(held) if results == 1 else tuple(part.astype(held) for part in made)
