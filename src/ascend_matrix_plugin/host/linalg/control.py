"""Loops, branches and the values that they carry."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ascend_matrix_plugin.host.contract import Unsupported

from .arrays import Expression, View, as_register
from .elements import I64, POINTER, register_type
from .emitter import Emitter, emits
from .mlir import Block, Kind, Op, Type, Value


class _Variable:
    """Holds one value from where control leaves a block to where it arrives."""

    def __init__(self, e: Emitter, type: Type, tile: View | None = None) -> None:
        self.e, self.type = e, type
        self.tile = tile or (e.buffer(type.element, type.sizes) if type.kind is Kind.TENSOR else None)
        # What the type leaves open: for a pointer its base, region and offset, then sizes and strides.
        self.known = [None, None, None, *type.shape, *(type.strides or [None] * len(type.shape))]
        self.held = [POINTER, POINTER, *[I64] * (len(self.known) - 2)]
        if type.kind is Kind.SCALAR:
            self.known, self.held = [None], [register_type(type.element)]
        self.cells = [] if self.tile else [e.variable(held) for held in self.held]

    def set(self, value: Any) -> None:
        b = self.e.b
        if self.tile is not None:
            if value is not self.tile:
                self.e.assign(self.tile, value)
        elif self.type.kind is Kind.SCALAR:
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
        if self.type.kind is Kind.SCALAR:
            return parts[0]
        base, region, offset, *layout = parts
        rank = len(self.type.shape)
        return View(self.type.element, base, offset, tuple(layout[:rank]), tuple(layout[rank:]), region)


class _Variables:
    def __init__(self, e: Emitter, like: Sequence[Value], tiles: Sequence[View | None] = ()) -> None:
        self.e = e
        self.variables = [_Variable(e, value.type, tiles[n] if tiles else None) for n, value in enumerate(like)]

    def set(self, values: Sequence[Any]) -> None:
        for variable, value in zip(self.variables, values, strict=True):
            variable.set(value)

    def update(self, values: Sequence[Any]) -> None:
        """As `set`, for values that may have been computed from the variables themselves."""
        tiles = [variable.tile.base for variable in self.variables if variable.tile]
        self.set(
            [
                self.e.copy_of(value)
                if variable.tile is not None and value is not variable.tile and _may_read(value, tiles)
                else value
                for variable, value in zip(self.variables, values, strict=True)
            ]
        )

    def get(self) -> list[Any]:
        return [variable.get() for variable in self.variables]


def _may_read(tile: Any, bases: Sequence[Any]) -> bool:
    return isinstance(tile, Expression) or any(tile.base is base for base in bases)


def _carried(e: Emitter, op: Op, initial: Sequence[Value]) -> _Variables:
    tiles = [e.writable(op, value) if value.type.kind is Kind.TENSOR else None for value in initial]
    variables = _Variables(e, initial, tiles)
    variables.set([tile or e[value] for tile, value in zip(tiles, initial, strict=True)])
    return variables


@emits("scf.for")
def _for(e: Emitter, op: Op) -> list[Any]:
    carried = _carried(e, op, op.operands[3:])
    with e.loop(*e.operands(op)[:3]) as counter:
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
    entries = {block: (b.append_basic_block(), _Variables(e, block.arguments)) for block in blocks[1:]}

    def jump(target: Block, values: Sequence[Value]) -> None:
        entries[target][1].update([e[value] for value in values])
        b.branch(entries[target][0])

    for block in blocks:
        if block in entries:
            b.position_at_end(entries[block][0])
            arguments = entries[block][1].get()
        values, last = e.run(block, arguments), block.ops[-1]
        if last.name == "cf.br":
            jump(last.successors[0], last.operands)
        elif last.name == "cf.cond_br":
            with b.if_then(values[0]):
                jump(last.successors[0], last.segments()[1])
            jump(last.successors[1], last.segments()[2])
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


@emits("gpu.barrier", "hivm.hir.pipe_barrier", "hivm.hir.sync_block_set", "hivm.hir.sync_block_wait")
@emits("memref.dealloc", "llvm.intr.assume")
def _nothing(e: Emitter, op: Op) -> None:
    """One thread runs the whole of a program in order, the cube's part and the vector's."""


@emits("hivm.hir.sync_block")
def _barrier(e: Emitter, op: Op) -> None:
    e.waits_for_all = True


@emits("hivm.hir.create_sync_block_lock", "hivm.hir.sync_block_lock", "hivm.hir.sync_block_unlock")
def _lock(e: Emitter, op: Op) -> None:
    """No lock is needed where the programs run one by one."""
    e.serial = True
