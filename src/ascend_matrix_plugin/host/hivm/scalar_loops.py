"""Runs all the turns of a scalar loop at once. The compiler writes one for each integer operation that the vector
unit lacks, such as most on 64 bits, and Python would take a hundred times as long to go round it."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import combinations
from operator import mul
from typing import Any

import numpy

from ascend_matrix_plugin.host.mlir.reader import Op, Value

from .core import Core
from .elements import Array, Element, element
from .memory import View

# Below this, NumPy's overhead is more than it saves.
_FEWEST_TURNS = 16
_ACCESSES = ("memref.load", "memref.store")
_RELATIONS = (numpy.equal, numpy.not_equal, *(numpy.less, numpy.less_equal, numpy.greater, numpy.greater_equal) * 2)
_FIRST_UNSIGNED_RELATION = 6


def _unsigned(values: Array) -> Array:
    return values if values.dtype == bool else values.view(f"u{values.itemsize}")


def _compare(op: Op, *sides: Array) -> Array:
    predicate = op.attributes["predicate"]
    return _RELATIONS[predicate](*(map(_unsigned, sides) if predicate >= _FIRST_UNSIGNED_RELATION else sides))


def _halves(left: Array, right: Array) -> tuple[Array, Array]:
    product = left.astype(f"{left.dtype.kind}8") * right
    return product, product >> 8 * left.itemsize


# Each result is then cast to its type, which wraps.
_ARITHMETIC: dict[str, Callable[..., Any]] = {
    "arith.addi": lambda _, left, right: left + right,
    "arith.subi": lambda _, left, right: left - right,
    "arith.muli": lambda _, left, right: left * right,
    "arith.andi": lambda _, left, right: left & right,
    "arith.ori": lambda _, left, right: left | right,
    "arith.xori": lambda _, left, right: left ^ right,
    "arith.maxsi": lambda _, left, right: numpy.maximum(left, right),
    "arith.minsi": lambda _, left, right: numpy.minimum(left, right),
    "arith.shli": lambda _, left, right: left << right,
    "arith.shrsi": lambda _, left, right: left >> right,
    "arith.shrui": lambda _, left, right: _unsigned(left) >> _unsigned(right),
    "arith.extsi": lambda _, values: values,
    "arith.trunci": lambda _, values: values,
    "arith.extui": lambda _, values: _unsigned(values),
    "arith.cmpi": _compare,
    "arith.select": lambda _, *operands: numpy.where(*operands),
    "arith.mulsi_extended": lambda _, left, right: _halves(left, right),
    "arith.mului_extended": lambda _, left, right: _halves(_unsigned(left), _unsigned(right)),
}


@dataclass(frozen=True)
class ScalarLoop:
    counter: Value
    body: list[Op]
    # What the body takes from outside.
    inputs: list[Value]

    @classmethod
    def of(cls, loop: Op) -> "ScalarLoop | None":
        """None unless it only loads integers from the unified buffer, computes, and stores them there."""
        block = loop.regions[0][0]
        counter, body = block.arguments[0], block.ops[:-1]
        inner = {result for op in body for result in op.results}
        if loop.results or not body or not all(_fits(op, inner) for op in body):
            return None
        inputs = dict.fromkeys(value for op in body for value in op.operands if value not in {*inner, counter})
        return cls(counter, body, list(inputs))

    def run(self, core: Core, start: int, stop: int, step: int, *inputs: Any) -> bool:
        """False, with nothing done, where going round could give another result or show a race."""
        if step <= 0 or len(turns := range(start, stop, step)) < _FEWEST_TURNS or (core.watch and core.watch.recording):
            return False
        given = dict(zip(self.inputs, inputs, strict=True))
        tiles = {op: self._reached(op, turns, given) for op in self.body if op.name in _ACCESSES}
        if any(tile is None for tile in tiles.values()) or _turns_meet(tiles):
            return False
        core.launch.left -= len(self.body) * (_FEWEST_TURNS + len(turns) // 64)
        values = {self.counter: numpy.arange(start, stop, step)}

        def held(value: Value) -> Array:
            return values[value] if value in values else numpy.array([given[value]]).astype(_kind(value).held)

        for op in self.body:
            if op.name == "memref.store":
                tiles[op][...] = held(op.operands[0])
                continue
            made = tiles[op] if op in tiles else _ARITHMETIC[op.name](op, *map(held, op.operands))
            for result, part in zip(op.results, made if len(op.results) > 1 else [made], strict=True):
                values[result] = part.astype(_kind(result).held)
        return True

    def _reached(self, op: Op, turns: range, given: dict[Value, Any]) -> Array:
        """The element of each turn, in place. None if one lies outside the buffer."""
        buffer, *indices = _place(op)
        view: View = given[buffer]
        first = sum(map(mul, (given.get(index, turns.start) for index in indices), view.strides))
        stride = turns.step * sum(
            one for index, one in zip(indices, view.strides, strict=True) if index is self.counter
        )
        width = view.element.bits // 8
        begin = view.start + first * width
        if not all(0 <= at <= view.memory.size - width for at in (begin, begin + (len(turns) - 1) * stride * width)):
            return None
        return view.shaped((len(turns),), (stride,), first).tile()


def _kind(value: Value) -> Element:
    return element(value.type.element)


def _place(access: Op) -> list[Value]:
    return access.operands[access.name == "memref.store" :]


def _fits(op: Op, inner: set[Value]) -> bool:
    types = {value.type.element for value in (*op.operands, *op.results)}
    if op.name in _ACCESSES:
        buffer = _place(op)[0].type
        return buffer.space == "ub" and buffer.element in ("i8", "i16", "i32", "i64") and inner.isdisjoint(_place(op))
    # An `i1` may only be made by a comparison, and then choose or be widened.
    takes_a_bit = op.name in ("arith.select", "arith.extui") or (
        op.name == "arith.cmpi" and _kind(op.operands[0]).bits > 1
    )
    allowed = {"i8", "i16", "i32", *(["i1"] if takes_a_bit else []), *([] if "extended" in op.name else ["i64"])}
    return op.name in _ARITHMETIC and types <= allowed and all(value.type.shape is None for value in op.operands)


def _turns_meet(tiles: dict[Op, Array]) -> bool:
    """Whether a turn may touch what another one writes."""
    if any(op.name == "memref.store" and tile.strides == (0,) for op, tile in tiles.items()):
        return True
    return any(
        "memref.store" in (one.name, other.name)
        and numpy.may_share_memory(tiles[one], tiles[other])
        and tiles[one].__array_interface__ != tiles[other].__array_interface__
        for one, other in combinations(tiles, 2)
    )
