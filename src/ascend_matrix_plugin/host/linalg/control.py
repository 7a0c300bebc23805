"""Loops, branches and the values that they carry."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import zip_longest
from math import prod
from typing import Any

from ascend_matrix_plugin.host.contract import Unsupported
from ascend_matrix_plugin.host.mlir.reader import Block, Op, Type, Value

from .abi import GAVE_UP
from .arrays import Expression, View, as_register
from .elements import I32, I64, POINTER, Register, register_type
from .emitter import Emitter, emits

# What one program may spend in `while` loops, in scalar operations. It is some seconds' work.
_BUDGET, _ELEMENTS_PER_COST = 1 << 31, 16


class _Variable:
    """Holds one value from where control leaves a block to where it arrives."""

    def __init__(self, e: Emitter, type: Type, tile: View | None = None) -> None:
        self.e, self.type = e, type
        self.tile = tile or (e.buffer(type.element, type.sizes) if type.is_tensor else None)
        # What the type leaves open: for a pointer its base, region and offset, then sizes and strides.
        shape = type.shape or ()
        self.known = [None, None, None, *shape, *(type.strides or [None] * len(shape))]
        self.held = [POINTER, POINTER, *[I64] * (len(self.known) - 2)]
        if type.shape is None:
            self.known, self.held = [None], [register_type(type.element)]
        self.cells = [] if self.tile else [e.variable(held) for held in self.held]

    def set(self, value: Any) -> None:
        b = self.e.b
        if self.tile is not None:
            if value is not self.tile:
                self.e.assign(self.tile, value)
        elif self.type.shape is None:
            b.store(value, self.cells[0])
        elif value.region is None:
            raise Unsupported("a buffer that is carried through a loop or a branch")
        else:
            parts = (value.base, value.region, value.offset, *value.sizes, *value.strides)
            for part, cell in zip(parts, self.cells, strict=True):
                b.store(as_register(part), cell)

    def get(self) -> Any:
        if self.tile is not None:
            return self.tile
        parts = [
            self.e.b.load(cell, typ=held) if known is None else known
            for cell, held, known in zip(self.cells, self.held, self.known, strict=True)
        ]
        if self.type.shape is None:
            return parts[0]
        base, region, offset, *layout = parts
        rank = len(layout) // 2
        return View(self.type.element, base, offset, tuple(layout[:rank]), tuple(layout[rank:]), region)


class _Variables:
    def __init__(self, e: Emitter, like: Sequence[Value], tiles: Sequence[View | None] = ()) -> None:
        self.e = e
        self.variables = [_Variable(e, value.type, tile) for value, tile in zip_longest(like, tiles)]

    def set(self, values: Sequence[Any]) -> None:
        for variable, value in zip(self.variables, values, strict=True):
            variable.set(value)

    def update(self, values: Sequence[Any]) -> None:
        """As `set`, for values that may have been computed from the variables themselves."""
        bases = [variable.tile.base for variable in self.variables if variable.tile]
        safe = []
        for variable, value in zip(self.variables, values, strict=True):
            changes = variable.tile is not None and value is not variable.tile
            may_read_one = changes and (isinstance(value, Expression) or value.base in bases)
            safe.append(self.e.copy_of(value) if may_read_one else value)
        self.set(safe)

    def get(self) -> list[Any]:
        return [variable.get() for variable in self.variables]


def _carried(e: Emitter, op: Op, initial: Sequence[Value]) -> _Variables:
    tiles = [e.writable(op, value) if value.type.is_tensor else None for value in initial]
    variables = _Variables(e, initial, tiles)
    variables.set([tile or e[value] for tile, value in zip(tiles, initial, strict=True)])
    return variables


def _give_up_if(e: Emitter, condition: Register) -> None:
    with e.b.if_then(condition, likely=False):
        e.b.ret(I32(GAVE_UP))


def _charge_a_turn(e: Emitter, loop: Op) -> None:
    """Native code cannot be interrupted, and a program that waits for a later one would spin for ever."""
    tiles = [value.type.shape or () for op in loop.walk() for value in op.operands]
    cost = sum(1 + prod(size or 1 for size in shape) // _ELEMENTS_PER_COST for shape in tiles)
    spent = e.b.add(e.b.load(e.spent, typ=I64), I64(cost))
    e.b.store(spent, e.spent)
    _give_up_if(e, e.b.icmp_signed(">", spent, I64(_BUDGET)))


@emits("scf.for")
def _for(e: Emitter, op: Op) -> list[Any]:
    b, (start, stop, step) = e.b, e.operands(op)[:3]
    _give_up_if(e, b.and_(b.icmp_signed("<=", step, step.type(0)), b.icmp_signed("<", start, stop)))
    carried = _carried(e, op, op.operands[3:])
    with e.loop(start, stop, step) as counter:
        carried.update(e.run(op.body, [counter, *carried.get()]))
    return carried.get()


@emits("scf.while")
def _while(e: Emitter, op: Op) -> list[Any]:
    b = e.b
    carried, passed_on = _carried(e, op, op.operands), _Variables(e, op.results)
    head, body, after = (b.append_basic_block() for _ in range(3))
    b.branch(head)
    b.position_at_end(head)
    condition, *values = e.run(op.body, carried.get())
    passed_on.set(values)
    b.cbranch(condition, body, after)
    b.position_at_end(body)
    _charge_a_turn(e, op)
    carried.set(e.run(op.regions[1][0], passed_on.get()))
    b.branch(head)
    b.position_at_end(after)
    return passed_on.get()


@emits("scf.if")
def _if(e: Emitter, op: Op) -> list[Any]:
    results = _Variables(e, op.results)
    with e.b.if_else(e[op.operands[0]]) as branches:
        for branch, blocks in zip(branches, op.regions, strict=True):
            with branch:
                results.set(e.run(blocks[0]) if blocks else [])
    return results.get()


def inline(e: Emitter, blocks: Sequence[Block], arguments: Sequence[Any], results: Sequence[Value]) -> list[Any]:
    """Write a function's or a region's blocks in place."""
    b = e.b
    arguments = [replace(x, exclusive=False) if isinstance(x, View) else x for x in arguments]
    returned, after = _Variables(e, results), b.append_basic_block()
    entries = {block.label: (b.append_basic_block(), _Variables(e, block.arguments)) for block in blocks[1:]}

    def jump(target: str, values: Sequence[Value]) -> None:
        entries[target][1].update([e[value] for value in values])
        b.branch(entries[target][0])

    for block in blocks:
        if block.label in entries:
            b.position_at_end(entries[block.label][0])
            arguments = entries[block.label][1].get()
        values, last = e.run(block, arguments), block.ops[-1]
        if last.name == "cf.br":
            jump(last.successors[0], last.operands)
        elif last.name == "cf.cond_br":
            with b.if_then(values[0]):
                jump(last.successors[0], last.operand_groups()[1])
            jump(last.successors[1], last.operand_groups()[2])
        elif last.successors:
            raise Unsupported(last.name)
        else:
            returned.set(values)
            b.branch(after)
    b.position_at_end(after)
    return returned.get()


@emits("scf.execute_region", "scope.scope")
def _region(e: Emitter, op: Op) -> list[Any]:
    return inline(e, op.regions[0], [], op.results)


@emits("gpu.barrier", "pipe_barrier", "sync_block_set", "sync_block_wait")
@emits("annotation.mark", "memref.dealloc", "llvm.intr.assume")
def _nothing(e: Emitter, op: Op) -> None:
    """One thread runs the whole of a program in order, the cube's part and the vector's."""


@emits("sync_block")
def _barrier(e: Emitter, op: Op) -> None:
    e.interface.waits_for_all = True


@emits("create_sync_block_lock", "sync_block_lock", "sync_block_unlock")
def _lock(e: Emitter, op: Op) -> None:
    """No lock is needed where the programs run one by one."""
    e.interface.serial = True
