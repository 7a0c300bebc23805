"""Walks a kernel's operations and writes the LLVM IR of one program."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from math import prod
from typing import Any

from llvmlite import ir

from ascend_matrix_plugin.host.contract import Unsupported
from ascend_matrix_plugin.host.mlir.reader import Block, Op, Value
from ascend_matrix_plugin.shared.symptoms import Symptom

from .abi import Interface
from .arrays import Array, Expression, Index, View, as_register, known, row_major
from .elements import I1, I8, I32, I64, POINTER, Register, byte_size, memory_type

Handler = Callable[["Emitter", Op], Any]
HANDLERS: dict[str, Handler] = {}

# LLVM optimises stack buffers best; beyond this many bytes they go to the heap.
_STACK_BYTES = 1 << 20
_ALIGNMENT = 64
_DEEPEST_EXPRESSION = 48


def emits(*names: str) -> Callable[[Handler], Handler]:
    def register(handler: Handler) -> Handler:
        HANDLERS.update(dict.fromkeys(names, handler))
        return handler

    return register


class Emitter:
    """Every tile has one buffer for the whole launch, so nothing is allocated while a kernel runs."""

    def __init__(self, function: Any, functions: dict[str, Op]) -> None:
        self.launch, self.scratch = function.args[:2]
        self.functions = functions
        self.prologue = ir.IRBuilder(function.append_basic_block())
        self.b = ir.IRBuilder(function.append_basic_block())
        self.prologue.position_before(self.prologue.branch(self.b.block))
        self.values: dict[Value, Any] = {}
        self.loop_indices: dict[Block | None, Sequence[Index]] = {}
        self.stack_bytes = 0
        self.interface = Interface()
        # The work that the program has done in `while` loops.
        self.spent = self.variable(I64)
        self.prologue.store(I64(0), self.spent)

    def __getitem__(self, value: Value) -> Any:
        return self.values[value]

    def operands(self, op: Op) -> list[Any]:
        return [self[operand] for operand in op.operands]

    def index(self, value: Value) -> Index:
        register = self[value]
        return register.constant if isinstance(register, ir.Constant) else register

    def run(self, block: Block, arguments: Sequence[Any] = ()) -> list[Any]:
        """Write a block up to its terminator, and return the terminator's operands."""
        self.values.update(zip(block.arguments, arguments, strict=True))
        for op in block.ops[:-1]:
            if op.name not in HANDLERS:
                raise Unsupported(op.name if "." in op.name else f"hivm.hir.{op.name}")
            made = HANDLERS[op.name](self, op)
            for result, value in zip(op.results, made if isinstance(made, list) else [made], strict=bool(op.results)):
                keep = not isinstance(value, Expression) or self._may_defer(op, result, value)
                self.values[result] = value if keep else self.copy_of(value)
        return self.operands(block.ops[-1])

    @staticmethod
    def _may_defer(op: Op, result: Value, expression: Expression) -> bool:
        if expression.depth == 0 or not known(expression.sizes):
            return True
        if expression.depth > _DEEPEST_EXPRESSION or any(user.block is not op.block for user in result.users):
            return False
        return len(set(result.users)) <= 1 or op.name.startswith("arith.")

    def variable(self, held: Any, count: int = 1) -> Register:
        address = self.prologue.alloca(ir.ArrayType(held, count))
        address.type = POINTER
        return address

    def buffer(self, element: str, sizes: Sequence[Index]) -> View:
        if not known(sizes):
            raise Unsupported("a tile whose shape is known only at run time")
        held = memory_type(element, in_tensor=False)
        count = max(prod(sizes), 1)
        size = -(-count * byte_size(held) // _ALIGNMENT) * _ALIGNMENT
        if self.stack_bytes + size <= _STACK_BYTES:
            self.stack_bytes += size
            base = self.variable(held, count)
            base.align = _ALIGNMENT
        else:
            base = self.prologue.gep(self.scratch, [I64(self.interface.scratch_bytes)], inbounds=True, source_etype=I8)
            self.interface.scratch_bytes += size
        return View(element, base, 0, tuple(sizes), row_major(sizes), exclusive=True)

    def table(self, element: str, sizes: Sequence[int], numbers: Sequence[float]) -> View:
        tile = self.buffer(element, sizes)
        self.b.store(ir.ArrayType(tile.held, len(numbers))(numbers), tile.base)
        return tile

    def assign(self, target: View, source: Array) -> None:
        with self.loops(target.sizes) as indices:
            target.put(self.b, indices, source.at(self.b, indices))

    def copy_of(self, source: Array) -> View:
        target = self.buffer(source.element, source.sizes)
        self.assign(target, source)
        return target

    def computed(self, source: Array) -> Array:
        """The same tile, cheap to read more than once."""
        return self.copy_of(source) if isinstance(source, Expression) and source.depth else source

    def contiguous(self, source: Array) -> View:
        if isinstance(source, View) and known(source.sizes) and source.strides == row_major(source.sizes):
            return replace(source, exclusive=False)
        return self.copy_of(source)

    def writable(self, op: Op, value: Value) -> View:
        """A buffer that starts with the tile's contents and that `op` may change."""
        tile = self[value]
        if isinstance(tile, View) and tile.exclusive and value.users == [op] and value.block is op.block:
            return tile
        return self.copy_of(tile)

    @contextmanager
    def loop(self, start: Index, stop: Index, step: Index = 1) -> Iterator[Register]:
        b = self.b
        start, stop, step = map(as_register, (start, stop, step))
        before, head, body, after = b.block, *(b.append_basic_block() for _ in range(3))
        b.branch(head)
        b.position_at_end(head)
        counter = b.phi(start.type)
        counter.add_incoming(start, before)
        b.cbranch(b.icmp_signed("<", counter, stop), body, after)
        b.position_at_end(body)
        yield counter
        counter.add_incoming(b.add(counter, step), b.block)
        b.branch(head)
        b.position_at_end(after)

    @contextmanager
    def loops(self, sizes: Sequence[Index]) -> Iterator[list[Index]]:
        with ExitStack() as nest:
            yield [0 if size == 1 else nest.enter_context(self.loop(0, size)) for size in sizes]

    def all_of(self, conditions: Sequence[Register]) -> Register:
        result = I1(1)
        for condition in conditions:
            result = self.b.and_(result, condition)
        return result

    def fault_if(self, condition: Register, symptom: Symptom, message: str) -> None:
        """End the launch. A program returns the number of its fault, counted from 1."""
        self.interface.faults.append((symptom, message))
        with self.b.if_then(condition, likely=False):
            self.b.ret(I32(len(self.interface.faults)))
