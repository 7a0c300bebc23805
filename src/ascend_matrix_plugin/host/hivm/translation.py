"""Turns a function of the compiler's output into a Python generator, which yields wherever its core must wait."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import repeat
from math import prod
from typing import Any

from ascend_matrix_plugin.host.contract import OverBudget, Unsupported
from ascend_matrix_plugin.host.mlir.reader import Block, Op, Value

from . import cube, debugging, elementwise, scalars, synchronisation, transfers, vector, views
from .scalar_loops import ScalarLoop
from .steps import BUILDERS, Step

_REGISTERED = (cube, debugging, elementwise, scalars, synchronisation, transfers, vector, views)
# In scalar operations, so that the budget stands for about the same time in every kernel.
_COST_OF_A_VIEW, _COST_OF_A_TILE, _COST_OF_A_PRODUCT, _ELEMENTS_PER_COST = 5, 25, 1000, 64


@dataclass(frozen=True)
class Translated:
    # Given a core's local memories, it gives the generator function, which takes the core and the arguments.
    bind: Callable[[Any], Callable[..., Iterator[Op]]]
    stand_ins: frozenset[str]


def translate(function: Op) -> Translated:
    writer = _Writer()
    parameters = ", ".join(["core", *map(writer.name, function.regions[0][0].arguments)])
    writer.function(function.regions[0])
    start = [f" def run({parameters}):", "  watch, launch = core.watch, core.launch", "  yield from ()"]
    source = "\n".join(["def bind(local):", *writer.hoisted, *start, *writer.lines, " return run"])
    try:
        exec(compile(source, "<hivm>", "exec"), writer.names)
    except (SyntaxError, RecursionError) as error:
        if "too many" not in str(error):
            raise
        raise Unsupported("loops that are nested too deeply") from error
    return Translated(writer.names["bind"], frozenset(writer.stand_ins))


def _cost(op: Op) -> int:
    if op.name == "mmadL1":
        return _COST_OF_A_PRODUCT
    tiles = [_most_elements(operand) for operand in op.operands if operand.type.shape is not None]
    if tiles and "." not in op.name and not op.results:
        return _COST_OF_A_TILE + max(tiles) // _ELEMENTS_PER_COST
    return _COST_OF_A_VIEW if tiles else 1


def _most_elements(view: Value) -> int:
    """A view whose size is known only at run time is taken to be as large as the one it was cut from."""
    shape = view.type.shape or ()
    if None in shape and view.producer and view.producer.operands:
        return _most_elements(view.producer.operands[0])
    return prod(size or 1 for size in shape)


class _Writer:
    def __init__(self) -> None:
        self.names: dict[str, Any] = {**scalars.NAMES, "OverBudget": OverBudget, "repeat": repeat}
        self.hoisted: list[str] = []
        self.lines: list[str] = []
        self.stand_ins: set[str] = set()
        self._variables: dict[Value, str] = {}
        # Values that are the same in every block, and are computed once.
        self._fixed: set[Value] = set()
        self._depth = 2

    def name(self, value: Value) -> str:
        return self._variables.setdefault(value, f"v{len(self._variables)}")

    def _known_as(self, thing: object) -> str:
        name = f"k{len(self.names)}"
        self.names[name] = thing
        return name

    def _line(self, text: str) -> None:
        self.lines.append(" " * self._depth + text)

    @contextmanager
    def _under(self, header: str) -> Iterator[None]:
        self._line(header)
        self._depth += 1
        self._line("pass")
        yield
        self._depth -= 1

    def _assign(self, targets: Sequence[Value], sources: Sequence[Value]) -> None:
        if targets:
            self._line(f"{', '.join(map(self.name, targets))} = {', '.join(map(self.name, sources))}")

    def _block(self, block: Block) -> Op:
        """Writes all but the last operation, and gives that."""
        *ops, last = block.ops
        counter = len(self.lines)
        self._line("launch.left -= ")
        self._line("if launch.left < 0: raise OverBudget")
        for op in ops:
            self._operation(op)
        self.lines[counter] += str(1 + sum(_cost(op) for op in ops if not self._fixed.intersection(op.results)))
        return last

    def function(self, blocks: list[Block]) -> None:
        labelled = {block.label: block for block in blocks}

        def jump(label: str, values: Sequence[Value]) -> None:
            self._assign(labelled[label].arguments, values)
            self._line(f"label = {label!r}; continue")

        self._line(f"label = {blocks[0].label!r}")
        with self._under("while True:"):
            for block in blocks:
                with self._under(f"if label == {block.label!r}:"):
                    last = self._block(block)
                    if last.name == "func.return":
                        self._line("return")
                    elif last.name == "cf.br":
                        jump(last.successors[0], last.operands)
                    elif last.name == "cf.cond_br":
                        _, taken, other = ([last.operands[place] for place in group] for group in last.segments())
                        with self._under(f"if {self.name(last.operands[0])}:"):
                            jump(last.successors[0], taken)
                        jump(last.successors[1], other)
                    else:
                        raise Unsupported(last.name)

    def _operation(self, op: Op) -> None:
        if control := {"scf.for": self._for, "scf.if": self._if, "scf.while": self._while}.get(op.name):
            control(op)
            return
        if op.name not in BUILDERS:
            raise Unsupported(op.name)
        step, operands = BUILDERS[op.name](op), [self.name(operand) for operand in op.operands]
        targets = f"{', '.join(map(self.name, op.results))} = " if op.results else ""
        if isinstance(step, str):
            self._pure(op, targets + step.format(*operands))
        elif step and step.kind == "pure":
            self._pure(op, f"{targets}{self._known_as(step.run)}({', '.join(['local', *operands])})")
        elif step:
            self._effect(op, step, targets, operands)

    def _pure(self, op: Op, statement: str) -> None:
        if self._fixed.issuperset(op.operands):
            self._fixed.update(op.results)
            self.hoisted.append(f" {statement}")
        else:
            self._line(statement)

    def _effect(self, op: Op, step: Step, targets: str, operands: list[str]) -> None:
        call = f"{self._known_as(step.run)}({', '.join(['core', *operands])})"
        if step.pipe:
            self._line(f"if watch: watch.issue({self._known_as(op)}, {step.pipe!r})")
        self._line({"watch": "if watch: ", "waits": "yield from "}.get(step.kind, targets) + call)
        for position in step.scratch:
            self._line(f"if watch: core.spoil({operands[position]})")
        self.stand_ins.update(filter(None, [step.stand_in]))

    def _for(self, op: Op) -> None:
        body = op.regions[0][0]
        counter, *carried = body.arguments
        start, stop, step = map(self.name, op.operands[:3])
        self._assign(carried, op.operands[3:])
        # A step that is not positive never reaches the end, and so runs into the budget.
        turns = f"range({start}, {stop}, {step}) if {step} > 0 else repeat({start}) if {start} < {stop} else ()"
        if loop := ScalarLoop.of(op):
            given = ", ".join(["core", start, stop, step, *map(self.name, loop.inputs)])
            turns = f"() if {self._known_as(loop.run)}({given}) else {turns}"
        with self._under(f"for {self.name(counter)} in ({turns}):"):
            self._assign(carried, self._block(body).operands)
        self._assign(op.results, carried)

    def _if(self, op: Op) -> None:
        for header, region in zip((f"if {self.name(op.operands[0])}:", "else:"), op.regions, strict=True):
            if region:
                with self._under(header):
                    self._assign(op.results, self._block(region[0]).operands)

    def _while(self, op: Op) -> None:
        (test,), (body,) = op.regions
        self._assign(test.arguments, op.operands)
        with self._under("while True:"):
            goes_on, *passed = self._block(test).operands
            self._assign(op.results, passed)
            self._line(f"if not {self.name(goes_on)}: break")
            self._assign(body.arguments, passed)
            self._assign(test.arguments, self._block(body).operands)
