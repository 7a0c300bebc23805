"""Turns a function of the compiler's output into a Python generator, which yields wherever its core must wait."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache, partial
from math import prod
from types import FunctionType
from typing import Any

import numpy

from ascend_matrix_plugin.host.contract import Access, Culprit, KernelFault, OverBudget, Unsupported
from ascend_matrix_plugin.host.mlir.reader import Block, Op, Value
from ascend_matrix_plugin.shared.symptoms import Symptom

from . import (
    control,
    cube,
    debugging,
    elementwise,
    scalar_access,
    scalar_arrays,
    scalars,
    synchronisation,
    transfers,
    vector,
    views,
)
from .batches import same, turns
from .core import Core
from .dataflow import Dataflow, sources
from .preconditions import checked
from .scalar_loops import ScalarLoop
from .steps import BUILDERS, PIPE_OF_A_CALL, Builder, Step

_REGISTERED = (
    control, cube, debugging, elementwise, scalar_access, scalars, synchronisation, transfers, vector, views
)  # fmt: skip
_NAMES = {**scalars.NAMES, "OverBudget": OverBudget, "same": same, "turns": turns, "Array": numpy.ndarray}
# In scalar operations, so that the budget stands for about the same time in every kernel.
_COST_OF_A_CALL, _COST_OF_A_TILE, _COST_OF_A_PRODUCT, _ELEMENTS_PER_COST = 10, 60, 600, 64
_SCALAR = ("arith.", "affine.", "math.")


class Translated:
    def __init__(self, function: Op, call: Builder | None = None, has_library: bool = False) -> None:
        """`call` builds the step of an operation that has a callee. `has_library` is said of the compiler."""
        self.flow = Dataflow(function)
        writer = self._writer = _Writer(self.flow, call, has_library)
        parameters = ", ".join(["core", *map(writer.name, function.body.arguments)])
        writer.function(function.regions[0])
        start = "watch, run, count, many = core.watch, core.run, core.count, core.count > 1; issue = watch.issue"
        source = "\n".join([f"def kernel({parameters}):", f" {start}", " yield from ()", *writer.lines])
        try:
            exec(compile(source, "<hivm>", "exec"), writer.names)
        except (SyntaxError, RecursionError) as error:
            if "too many" not in str(error):
                raise
            raise Unsupported("loops that are nested too deeply") from error
        self.stand_ins = frozenset(writer.stand_ins | ({"an atomic's result"} if self.flow.results_apart else set()))
        self.library_operations, self.own_operations = map(frozenset, (writer.in_library, writer.in_our_code))

    def bind(self, local: object) -> Callable[..., Iterator[Op]]:
        """The generator function for one core's local memories. It takes the core and the arguments."""
        names: dict[str, Any] = self._writer.names | {"local": local}
        for target, make, operands in self._writer.hoisted:
            names[target] = make(local, *[names[operand] for operand in operands])
        return FunctionType(names["kernel"].__code__, names)


def _most_elements(view: Value) -> int:
    """A view whose size is known only at run time is taken to be as large as the one it was cut from."""
    shape = view.type.shape or ()
    if None not in shape:
        return prod(shape)  # type: ignore[arg-type]
    if view.producer and view.producer.operands:
        return _most_elements(view.producer.operands[0])
    return prod(size or 1 for size in shape)


def _is_positive(value: Value) -> bool:
    made = value.producer
    return made is not None and made.name == "arith.constant" and made.attributes["value"] > 0


def _never_ends(loop: Op, core: Core) -> None:
    goes_round = Access(loop.place, core.program, "goes round")
    text = "has a loop that never ends, since its step is not positive"
    raise KernelFault(Symptom.DEADLOCK, text, [goes_round], culprit=Culprit.KERNEL)


class _Cost:
    """Of one pass through a piece of code: in any case, more in a batch, and for each block."""

    always = in_a_batch = each_block = 0

    def __str__(self) -> str:
        terms = ((self.in_a_batch, " * many"), (self.each_block, " * count"))
        return " + ".join([str(self.always + 1), *(f"{cost}{times}" for cost, times in terms if cost)])


class _Writer:
    def __init__(self, flow: Dataflow, call: Builder | None, has_library: bool) -> None:
        self._library_call, self._has_library = call, has_library
        self.names: dict[str, Any] = dict(_NAMES)
        # Values that are the same in every block, and are computed once: each one's name, function and operands.
        self.hoisted: list[tuple[str, Callable[..., Any], list[str]]] = []
        self.lines: list[str] = []
        self.stand_ins: set[str] = set()
        # The operations on tiles, by whose code gives their values.
        self.in_library: set[str] = set()
        self.in_our_code: set[str] = set()
        self._flow, self._loop_over_programs = flow, flow.loop_over_programs()
        loops = {op: ScalarLoop.of(op) for op in flow.ops if op.name == "scf.for"}
        self._loops = {op: loop for op, loop in loops.items() if loop}
        seeds = [op.results[0] for op in flow.ops if op.name in ("get_block_idx", "memref.load")]
        # The scalars that may be arrays.
        self._varying = flow.reached([*seeds, *(op.body.arguments[0] for op in self._loops)])
        self._variables: dict[Value, str] = {}
        self._fixed: dict[object, str] = {}
        self._fixed_names: set[str] = set()
        # The variables that hold each expression here. The compiler repeats many.
        self._computed: dict[str, list[str]] = {}
        self._depth, self._cost = 1, _Cost()

    def name(self, value: Value) -> str:
        return self._variables.get(value) or self._variables.setdefault(value, f"v{len(self._variables)}")

    def _single(self, value: Value) -> str:
        """For a scalar that all the blocks of a batch must share."""
        return f"same({self.name(value)})" if value in self._varying and value.type.shape is None else self.name(value)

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
        yield
        self._depth -= 1

    def _assign(self, targets: Sequence[Value], sources: Sequence[Value]) -> None:
        if targets:
            self._line(f"{', '.join(map(self.name, targets))} = {', '.join(map(self.name, sources))}")

    def _block(self, block: Block) -> Op:
        """Writes all but the last operation, and gives that."""
        *ops, last = block.ops
        counter, outer = len(self.lines), (self._cost, self._computed)
        self._cost, self._computed = _Cost(), self._computed.copy()
        self._line("run.left -= ")
        self._line("if run.left < 0: raise OverBudget")
        for op in ops:
            self._operation(op)
        self.lines[counter] += str(self._cost)
        self._cost, self._computed = outer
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
                        _, taken, other = last.operand_groups()
                        with self._under(f"if {self._single(last.operands[0])}:"):
                            jump(last.successors[0], taken)
                        jump(last.successors[1], other)
                    else:
                        raise Unsupported(last.name)

    def _operation(self, op: Op) -> None:
        if op.regions and op.name in _CONTROL:
            _CONTROL[op.name](self, op)
            return
        build = self._library_call if "earlier" in op.attributes else BUILDERS.get(op.name)
        if build is None:
            raise Unsupported(op.name)
        operands = [self.name(operand) for operand in op.operands]
        is_fixed = len(op.results) == 1 and self._fixed_names.issuperset(operands)
        key = is_fixed and (op.name, id(op.type), str(op.attributes), *operands)
        if key in self._fixed:
            self._variables[op.results[0]] = self._fixed[key]
            return
        step = build(op)
        if isinstance(step, Step) and not self._has_library:
            step = checked(op, step)
        if isinstance(step, str):
            self._expression(op, step, operands)
        elif step and step.kind == "pure" and is_fixed:
            name = self._fixed[key] = self.name(op.results[0])
            self._fixed_names.add(name)
            self.hoisted.append((name, step.run, operands))
        elif step:
            self._call(op, step)

    def _expression(self, op: Op, template: str, operands: list[str]) -> None:
        arrays = [self.name(one) for one in op.operands if one in self._varying] if op.name.startswith(_SCALAR) else []
        if op.type.shape is not None:
            arrays, operands = [], list(map(self._single, op.operands))
        text = template.format(*operands)
        known = operands[:1] if template == "{0}" and op.type.shape is not None else None
        known = known or self._computed.get(f"{text} : {op.type.element}")
        if known:
            self._variables.update(zip(op.results, known, strict=True))
            return
        targets = self._computed[f"{text} : {op.type.element}"] = list(map(self.name, op.results))
        if arrays:
            call = f"{self._known_as(scalar_arrays.function(op, template))}({', '.join(operands)})"
            text = f"{call} if {' or '.join(f'type({name}) is Array' for name in arrays)} else ({text})"
            self._cost.in_a_batch += _COST_OF_A_CALL
        self._cost.always += 1
        self._line(f"{', '.join(targets)} = {text}")
        if op.name in scalars.DIVISIONS:
            noted = f"{targets[0]} = core.undefined({self._known_as(op)}, {targets[0]}, {operands[1]} == 0)"
            self._line(f"if type({operands[1]}) is Array or not {operands[1]}: {noted}")

    def _call(self, op: Op, step: Step) -> None:
        operands = [self.name(one) if n in step.arrays else self._single(one) for n, one in enumerate(op.operands)]
        run, first = step.run, {"pure": "local", "watch": "watch"}.get(step.kind, "core")
        if step.kind == "pure" and op.type.space not in ("", "gm"):
            # Most views recur in every block, and each keeps its array.
            run = lru_cache(maxsize=256)(run)
        call = f"{self._known_as(run)}({', '.join([first, *operands])})"
        if step.pipe and "is_a_slice" not in op.attributes:
            self._line(f"issue({self._known_as(op)}, {step.pipe!r})")
        targets = f"{', '.join(map(self.name, op.results))} = " if op.results else ""
        self._line(f"yield from {call}" if step.kind == "waits" else targets + call)
        for position in step.scratch:
            self._line(f"core.spoil({operands[position]})")
        if step.stand_in:
            self.stand_ins.add(step.stand_in)
        if step.pipe not in (None, "S") or op.name == "mmadL1":
            (self.in_library if "earlier" in op.attributes else self.in_our_code).add(op.name)
        self._charge(op, step)

    def _charge(self, op: Op, step: Step) -> None:
        cost = self._cost
        if op.name == "mmadL1":
            cost.always += _COST_OF_A_PRODUCT
            cost.each_block += sum(map(_most_elements, op.operands[:7])) // (_ELEMENTS_PER_COST // 8)
        elif step.pipe == "S":
            cost.always += 2 * _COST_OF_A_CALL
        elif step.pipe:
            cost.always += _COST_OF_A_TILE
            cost.each_block += 1 + max(map(_most_elements, op.operands)) // _ELEMENTS_PER_COST
        else:
            cost.always += _COST_OF_A_CALL

    def _for(self, op: Op) -> None:
        counter, *carried = op.body.arguments
        bounds = ", ".join(map(self.name, op.operands[:3]))
        self._assign(carried, op.operands[3:])
        start, stop, step = op.operands[:3]
        if not _is_positive(step):
            is_endless = f"{self._single(step)} <= 0 and same({self.name(start)} < {self.name(stop)})"
            self._line(f"if {is_endless}: {self._known_as(partial(_never_ends, op))}(core)")
        if "issues" in op.attributes:
            call = op.attributes["issues"]
            self._line(f"issue({self._known_as(call)}, {PIPE_OF_A_CALL.get(call.name, 'V')!r})")
        counts = f"turns({bounds})"
        if op in self._loops:
            loop = self._loops[op]
            counts = f"{self._known_as(loop.turns)}({', '.join(['core', bounds, *map(self._single, loop.inputs)])})"
        with self._under(f"for {self.name(counter)} in {counts}:"):
            if op is self._loop_over_programs:
                self._line("core.next_program()")
            self._assign(carried, self._block(op.body).operands)
        self._assign(op.results, carried)

    def _if(self, op: Op) -> None:
        for header, region in zip((f"if {self._single(op.operands[0])}:", "else:"), op.regions, strict=True):
            if region:
                with self._under(header):
                    self._assign(op.results, self._block(region[0]).operands)

    def _while(self, op: Op) -> None:
        (test,), (body,) = op.regions
        self._assign(test.arguments, op.operands)
        seen = f"seen{len(self.lines)}"
        self._line(f"{seen} = None")
        with self._under("while True:"):
            goes_on, *passed = self._block(test).operands
            self._assign(op.results, passed)
            if op in self._flow.polls:
                # It waits for another program if it decides by the same values as in its last turn.
                deciding = ", ".join(map(self.name, sources(goes_on, set(test.ops))))
                self._line(f"if {seen} == ({seen} := repr([{deciding}])): yield {self._known_as(self._flow.polls[op])}")
                self._line("else: run.signals += 1")
            self._line(f"if not {self._single(goes_on)}: break")
            self._assign(body.arguments, passed)
            self._assign(test.arguments, self._block(body).operands)


_CONTROL = {"scf.for": _Writer._for, "scf.if": _Writer._if, "scf.while": _Writer._while}
