"""Runs all the turns of a scalar loop at once. The compiler writes one for each gather, and for each integer operation
that the vector unit lacks, and Python would take a hundred times as long to go round it.

The body then runs once, with an array for its counter. The first axis of such a value counts the turns.
"""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import combinations
from operator import mul
from typing import Any

import numpy

from ascend_matrix_plugin.host.mlir.reader import DYNAMIC, Op, Value

from .batches import turns
from .core import Core
from .memory import View

# Below this many turns in all the blocks together, NumPy's overhead is more than it saves.
_FEWEST_TURNS = 8
_TURNS_PER_COST = 32
_ACCESSES = ("memref.load", "memref.store")


class ScalarLoop:
    def __init__(self, loop: Op, inner: set[Value]) -> None:
        self._counter, self._inner, self._length = loop.body.arguments[0], inner, len(loop.body.ops)
        accesses = [op for op in loop.body.ops if op.name in _ACCESSES]
        self._local = [op for op in accesses if _place(op)[0].type.space == "ub"]
        self._tensors = [op.operands[0] for op in loop.body.ops if op.name == "memref.reinterpret_cast"]
        self._tensors += [op.operands[0] for op in accesses if op not in self._local and op.operands[0] not in inner]
        places = (value for op in self._local for value in _place(op) if value not in {*inner, self._counter})
        # What `turns` needs from outside the loop.
        self.inputs = [*self._tensors, *dict.fromkeys(places)]
        self._independent = lru_cache(maxsize=64)(self._turns_are_independent)

    @classmethod
    def of(cls, loop: Op) -> "ScalarLoop | None":
        """None unless it only loads, computes, and stores into the unified buffer."""
        body = loop.body.ops[:-1]
        inner = {result for op in body for result in op.results}
        if loop.results or not body or not all(_fits(op, inner) for op in body):
            return None
        return cls(loop, inner)

    def turns(self, core: Core, start: Any, stop: Any, step: Any, *inputs: Any) -> Iterable[Any]:
        """The counter's values: one array of them all, unless going round could give another result."""
        each, tensors = turns(start, stop, step), len(self._tensors)
        if not isinstance(each, range) or len(each) * core.count < _FEWEST_TURNS:
            return each
        if any(view.memory.original for view in inputs[:tensors]) or not self._independent(each, *inputs[tensors:]):
            return each
        core.run.left -= self._length * (10 + len(each) * core.count // _TURNS_PER_COST)
        counter = numpy.arange(each.start, each.stop, each.step, f"i{4 if self._counter.type.element == 'i32' else 8}")
        core.turns, core.counter = each, counter[:, None]
        return (core.counter,)

    def _turns_are_independent(self, each: range, *inputs: Any) -> bool:
        given = dict(zip(self.inputs[len(self._tensors) :], inputs, strict=True))
        reached = []
        for op in self._local:
            buffer, *indices = _place(op)
            view: View | None = given[buffer]
            if self._inner.isdisjoint(indices):
                view = along(given[buffer], tuple(given.get(index) for index in indices), each)
            if view is None or (op.name == "memref.store" and view.strides == (0,)):
                return False
            view.tile()
            reached.append((op, view, self._inner.isdisjoint(indices)))
        return not any(_turns_meet(*first, *second) for first, second in combinations(reached, 2))


@lru_cache(maxsize=1024)
def along(view: View, indices: Sequence[int | None], each: range) -> View | None:
    """The element of each turn, where None stands for the counter. None if one lies outside the view."""
    for index, size in zip(indices, view.sizes, strict=True):
        if not all(0 <= end < size for end in ((each[0], each[-1]) if index is None else (index,))):
            return None
    first = sum(map(mul, (each.start if index is None else index for index in indices), view.strides))
    stride = each.step * sum(stride for index, stride in zip(indices, view.strides, strict=True) if index is None)
    return view.shaped((len(each),), (stride,), first)


def _place(access: Op) -> list[Value]:
    return access.operands[access.name == "memref.store" :]


def _fits(op: Op, inner: set[Value]) -> bool:
    if op.name in _ACCESSES:
        buffer = _place(op)[0]
        if op.name == "memref.store":
            return buffer.type.space == "ub" and buffer.type.element != "i1" and inner.isdisjoint(_place(op))
        return buffer.type.space in ("ub", "gm") and buffer.type.element != "i1"
    if op.name == "memref.reinterpret_cast":
        fixed = DYNAMIC not in (*op.attributes["static_sizes"], *op.attributes["static_strides"])
        return fixed and op.type.space == "gm" and op.operands[0] not in inner
    return op.name.startswith(("arith.", "affine.", "math.")) and op.type.shape is None


def _turns_meet(first: Op, one: View, one_steps: bool, second: Op, other: View, other_steps: bool) -> bool:
    """Whether it matters that `first` is done for all turns before `second` is done for any."""
    if "memref.store" not in (first.name, second.name) or one.high <= other.low or other.high <= one.low:
        return False
    if not (one_steps and other_steps):
        return True
    step, other_step = one.strides[0] * one.width, other.strides[0] * other.width
    if (one.start, step, one.width) == (other.start, other_step, other.width):
        return False
    # The second may trail the first, as when a loop narrows its elements in place.
    lead = one.start + step - other.start - other.width
    return min(step, other_step) < 0 or min(lead, lead + (one.sizes[0] - 2) * (step - other_step)) < 0
