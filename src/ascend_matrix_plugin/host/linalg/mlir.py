"""Reads MLIR's generic form into plain records."""

from __future__ import annotations

import enum
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from xdsl import ir as xir
from xdsl.context import Context
from xdsl.dialects import builtin
from xdsl.parser import Parser

from ascend_matrix_plugin.host.contract import Unsupported


class Kind(enum.Enum):
    SCALAR = enum.auto()
    TENSOR = enum.auto()
    MEMREF = enum.auto()


@dataclass(frozen=True)
class Type:
    kind: Kind
    element: str
    # None stands for a size or a stride that is known only at run time.
    shape: tuple[int | None, ...] = ()
    strides: tuple[int | None, ...] | None = None

    @property
    def sizes(self) -> tuple[int, ...]:
        if None in self.shape:
            raise Unsupported("a tile whose shape is known only at run time")
        return tuple(size or 0 for size in self.shape)


@dataclass(eq=False)
class Value:
    type: Type
    block: Block
    producer: Op | None = None
    users: list[Op] = field(default_factory=list)
    # What `annotation.mark` says about it.
    marks: dict[str, Any] = field(default_factory=dict)


@dataclass(eq=False)
class Block:
    arguments: list[Value] = field(default_factory=list)
    ops: list[Op] = field(default_factory=list)


@dataclass(eq=False)
class Op:
    name: str
    block: Block
    attributes: dict[str, Any]
    operands: list[Value] = field(default_factory=list)
    results: list[Value] = field(default_factory=list)
    regions: list[list[Block]] = field(default_factory=list)
    successors: list[Block] = field(default_factory=list)

    @property
    def body(self) -> Block:
        return self.regions[0][0]

    @property
    def type(self) -> Type:
        return self.results[0].type

    def segments(self) -> list[list[Value]]:
        operands = iter(self.operands)
        return [list(islice(operands, count)) for count in self.attributes["operandSegmentSizes"]]


def read_functions(text: str) -> dict[str, Op]:
    context = Context(allow_unregistered=True)
    context.load_dialect(builtin.Builtin)
    (module,) = _Reader().region(Parser(context, text).parse_module().body)
    return {op.attributes["sym_name"]: op for op in module.ops if op.name == "func.func"}


class _Reader:
    def __init__(self) -> None:
        self.values: dict[xir.SSAValue, Value] = {}
        self.blocks: dict[xir.Block, Block] = {}

    def region(self, region: xir.Region) -> list[Block]:
        for source in region.blocks:
            block = self.blocks[source] = Block()
            block.arguments = [self._define(argument, block, None) for argument in source.args]
        for source in region.blocks:
            for op in source.ops:
                self._append(op, self.blocks[source])
        return [self.blocks[source] for source in region.blocks]

    def _define(self, source: xir.SSAValue, block: Block, producer: Op | None) -> Value:
        self.values[source] = Value(_type(source.type), block, producer)
        return self.values[source]

    def _append(self, source: xir.Operation, block: Block) -> None:
        attributes = {name: _plain(value) for name, value in {**source.attributes, **source.properties}.items()}
        op = Op(attributes.pop("op_name__", source.name), block, attributes)
        op.operands = [self.values[operand] for operand in source.operands]
        if op.name == "annotation.mark":
            op.operands[0].marks.update(attributes)
            return
        for operand in op.operands:
            operand.users.append(op)
        op.regions = [self.region(region) for region in source.regions]
        op.successors = [self.blocks[successor] for successor in source.successors]
        op.results = [self._define(result, block, op) for result in source.results]
        block.ops.append(op)


def _type(source: xir.Attribute) -> Type:
    if not isinstance(source, builtin.TensorType | builtin.MemRefType):
        return Type(Kind.SCALAR, str(source))
    shape = tuple(size if size >= 0 else None for size in source.get_shape())
    if isinstance(source, builtin.TensorType):
        return Type(Kind.TENSOR, str(source.element_type), shape)
    strides = source.get_strides()
    return Type(Kind.MEMREF, str(source.element_type), shape, None if strides is None else tuple(strides))


def _plain(attribute: Any) -> Any:
    if isinstance(attribute, builtin.IntegerAttr | builtin.FloatAttr | builtin.UnregisteredAttr):
        return attribute.value.data
    if isinstance(attribute, builtin.StringAttr | builtin.AffineMapAttr):
        return attribute.data
    if isinstance(attribute, builtin.SymbolRefAttr):
        return attribute.root_reference.data
    if isinstance(attribute, builtin.ArrayAttr):
        return [_plain(item) for item in attribute.data]
    if isinstance(attribute, builtin.DenseArrayBase | builtin.DenseIntOrFPElementsAttr):
        return list(attribute.get_values())
    return attribute
