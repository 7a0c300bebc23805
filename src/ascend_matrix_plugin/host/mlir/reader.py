"""Reads MLIR's generic form as MLIR prints it: one operation on a line, and no aliases."""

from __future__ import annotations

import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache, lru_cache
from itertools import islice
from math import prod
from typing import Any

from ascend_matrix_plugin.host.contract import Place, Unsupported

# Stands for a size, a stride or an offset that an operand gives.
DYNAMIC = -(2**63)

_HEAD = re.compile(r'(?:(%\w+)(?::(\d+))? = )?"([\w.]+)"\(([^)]*)\)(?:\[([^\]]*)\])?')
_LABEL = re.compile(r"(\^\w+)(?:\((.*)\))?:(?:\s*//.*)?$")
_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*"|->|>=|[<>(){}\[\],]')
_SHAPED = re.compile(r"(memref|tensor)<((?:(?:\d+|\?)x)*)([\w.!]+)(?:, strided<\[(.*?)\][^>]*>)?(?:, #[\w.]+<(\w+)>)?>")
_ESCAPE = re.compile(rb"\\([0-9A-F]{2}|.)")
_FLOAT_CODES = {"f16": "<e", "f32": "<f", "f64": "<d"}


@dataclass(frozen=True)
class Type:
    element: str
    # None for a scalar. Within them, None stands for a number that is known only at run time.
    shape: tuple[int | None, ...] | None = None
    strides: tuple[int | None, ...] | None = None
    space: str = ""
    is_tensor: bool = field(default=False, repr=False)

    @property
    def is_memref(self) -> bool:
        return self.shape is not None and not self.is_tensor

    @property
    def sizes(self) -> tuple[int, ...]:
        if self.shape is None or None in self.shape:
            raise Unsupported("a tile whose shape is known only at run time")
        return tuple(size or 0 for size in self.shape)


@dataclass(eq=False)
class Value:
    type: Type
    producer: Op | None = None
    block: Block | None = field(default=None, repr=False)
    # An `annotation.mark` is no user. What it says is in `marks`.
    users: list[Op] = field(default_factory=list, repr=False)
    marks: dict[str, Any] = field(default_factory=dict)


@dataclass(eq=False)
class Block:
    label: str = ""
    arguments: list[Value] = field(default_factory=list)
    ops: list[Op] = field(default_factory=list)


@dataclass(eq=False)
class Op:
    # Without `hivm.hir.`.
    name: str
    # Its line in the compiler's output.
    line: int
    operands: list[Value]
    successors: list[str]
    attributes: dict[str, Any] = field(default_factory=dict)
    results: list[Value] = field(default_factory=list)
    regions: list[list[Block]] = field(default_factory=list)
    block: Block | None = field(default=None, repr=False)

    @property
    def body(self) -> Block:
        return self.regions[0][0]

    @property
    def type(self) -> Type:
        return self.results[0].type

    @property
    def place(self) -> Place:
        return Place(self.name, self.line)

    def segments(self) -> list[list[int]]:
        """The positions of the operands, in the groups that the operation's definition names."""
        positions = iter(range(len(self.operands)))
        return [list(islice(positions, count)) for count in self.attributes["operandSegmentSizes"]]

    def operand_groups(self) -> list[list[Value]]:
        return [[self.operands[position] for position in segment] for segment in self.segments()]

    def walk(self) -> Iterator[Op]:
        yield self
        for region in self.regions:
            for block in region:
                for op in block.ops:
                    yield from op.walk()


@lru_cache(maxsize=16)
def read_module(text: str) -> Op:
    reader = _Reader(text)
    return reader.op(next(line for line in reader.lines if line[1].startswith('"builtin.module"')), {})


class _Reader:
    def __init__(self, text: str) -> None:
        self.lines = ((number, line.strip()) for number, line in enumerate(text.splitlines(), 1) if line.strip())

    def op(self, numbered: tuple[int, str], scope: dict[str, Value], block: Block | None = None) -> Op:
        number, line = numbered
        head = _HEAD.match(line)
        if head is None:
            raise Unsupported(f"the line `{line[:60]}`")
        result, count, name, operands, successors = head.groups()
        try:
            used = [scope[operand] for operand in operands.split(", ") if operand]
        except KeyError as error:
            raise Unsupported("a value that is used above its definition") from error
        op = Op(name.removeprefix("hivm.hir."), number, used, successors.split(", ") if successors else [], block=block)
        rest = line[head.end() :]
        if rest.endswith("({"):
            rest = rest[:-2] + self._regions(op, scope)
        attributes, types = _described(rest)
        op.attributes, op.results = dict(attributes), [Value(kind, op, block) for kind in types]
        if name == "annotation.mark":
            used[0].marks.update(attributes)
        else:
            for value in used:
                value.users.append(op)
        names = [f"{result}#{index}" for index in range(int(count))] if count else [result] if result else []
        scope.update(zip(names, op.results, strict=True))
        return op

    def _regions(self, op: Op, scope: dict[str, Value]) -> str:
        """Gives the text that follows the last region."""
        op.regions.append([])
        for number, line in self.lines:
            blocks = op.regions[-1]
            if line.startswith("})"):
                return line[2:]
            if line == "}, {":
                op.regions.append([])
            elif line.startswith("^"):
                blocks.append(_labelled_block(line, scope))
            else:
                if not blocks:
                    blocks.append(Block())
                blocks[-1].ops.append(self.op((number, line), scope, blocks[-1]))
        raise Unsupported("output that is cut short")


def _labelled_block(line: str, scope: dict[str, Value]) -> Block:
    label, arguments = _LABEL.findall(line)[0]
    block = Block(label)
    for argument in _split(arguments):
        name, kind = argument.partition(" loc(")[0].split(": ", 1)
        scope[name] = Value(_type(kind), block=block)
        block.arguments.append(scope[name])
    return block


@lru_cache(maxsize=8192)
def _described(text: str) -> tuple[dict[str, Any], tuple[Type, ...]]:
    """The attributes and result types in ` <{...}> {...} : (...) -> ... loc(...)`."""
    attributes: dict[str, Any] = {}
    text = text.lstrip()
    while text.startswith(("<{", "{")):
        end = _closing(text)
        inner = text[2 : end - 2] if text[0] == "<" else text[1 : end - 1]
        for name, _, value in (entry.partition(" = ") for entry in _split(inner)):
            attributes[name.strip('"')] = _attribute(value)
        text = text[end:].lstrip()
    signature = text.removeprefix(": ").partition(" loc(")[0]
    results = signature[_closing(signature) :].removeprefix(" -> ")
    types = tuple(map(_type, _split(results[1:-1]) if results.startswith("(") else [results]))
    return attributes, types


def _depths(text: str) -> Iterator[tuple[int, re.Match[str]]]:
    depth = 0
    for token in _TOKEN.finditer(text):
        depth += (token[0] in ("<", "(", "{", "[")) - (token[0] in (">", ")", "}", "]"))
        yield depth, token


def _closing(text: str) -> int:
    return next(token.end() for depth, token in _depths(text) if not depth)


def _split(text: str) -> list[str]:
    commas = [token.start() for depth, token in _depths(text) if not depth and token[0] == ","]
    parts = (text[start + 1 : stop] for start, stop in zip([-1, *commas], [*commas, len(text)], strict=True))
    return [part.strip() for part in parts if part.strip()]


def _attribute(text: str) -> Any:
    if text in ("", "true", "false"):
        return text != "false"
    if re.fullmatch(r"-?\d+ : ([su]?i\d+|index)", text):
        return int(text.partition(" ")[0])
    if text.startswith("array<i"):
        return _attribute(f"[{text[:-1].partition(': ')[2]}]")
    if text.startswith("["):
        return [int(item) if item.lstrip("-").isdigit() else _attribute(item) for item in _split(text[1:-1])]
    if text.startswith('"'):
        return unquoted(text)
    word = re.fullmatch(r"#[\w.]+<(\w+)>", text)
    return word[1] if word else text


def unquoted(text: str) -> str:
    """A string, or the name of a symbol. MLIR writes each byte outside ASCII as two hexadecimal digits."""
    inner = text.removeprefix("@").strip('"').encode()
    raw = _ESCAPE.sub(lambda escape: bytes.fromhex(escape[1].decode()) if len(escape[1]) == 2 else escape[1], inner)
    return raw.decode(errors="replace")


@cache
def _type(text: str) -> Type:
    found = _SHAPED.fullmatch(text)
    if found is None:
        return Type(text)

    def extents(words: list[str]) -> tuple[int | None, ...]:
        return tuple(None if word == "?" else int(word) for word in words)

    kind, sizes, element, steps, space = found.groups()
    strides = None if steps is None else extents(_split(steps))
    return Type(element, extents(sizes.split("x")[:-1]), strides, space or "", is_tensor=kind == "tensor")


def planned_bytes(module: Op) -> dict[str, int]:
    """Where the compiler's plan for each local memory ends. It places every buffer at a constant address."""
    ends: dict[str, int] = {}
    for op in module.walk():
        if op.name == "pointer_cast" and op.type.space != "gm":
            bits = prod(size or 0 for size in op.type.shape or ()) * int(re.findall(r"\d+", op.type.element)[0])
            for address in (value.producer.attributes.get("value") for value in op.operands if value.producer):
                if isinstance(address, int):
                    ends[op.type.space] = max(ends.get(op.type.space, 0), address - (-bits // 8))
    return ends


def numbers(constant: Op) -> list[int | float]:
    """Of an `arith.constant`, in row-major order. A scalar gives one, and so does a tile of equal elements."""
    element, value = constant.type.element, constant.attributes["value"]
    if isinstance(value, int):
        return [int(value)]
    if not element.startswith("i") and element not in ("bf16", *_FLOAT_CODES):
        raise Unsupported(f"elements of the type {element}")
    literal = value.rpartition(" : ")[0].removeprefix("dense<")
    if not literal.startswith('"'):
        return [_number(word, element) for word in re.findall(r"[\w.+-]+", literal)]
    # A long tile is written as its bytes, and one of i1 as its bits.
    packed, width = int.from_bytes(bytes.fromhex(literal[3:-2]), "little"), _width(element)
    return [_from_bits(packed >> n * width & (1 << width) - 1, element) for n in range(prod(constant.type.sizes))]


def _width(element: str) -> int:
    return 64 if element == "index" else int(element.lstrip("bfi"))


def _number(word: str, element: str) -> int | float:
    if word.startswith("0x"):
        return _from_bits(int(word, 16), element)
    if element.startswith("i"):
        return int({"true": "1", "false": "0"}.get(word, word))
    # The digits are only as many as it takes to tell the number from its neighbours in that type.
    bits = int.from_bytes(struct.pack(_FLOAT_CODES.get(element, "<f"), float(word)), "little")
    return _from_bits(bits + 0x8000 >> 16 if element == "bf16" else bits, element)


def _from_bits(bits: int, element: str) -> int | float:
    if element == "bf16":
        return _from_bits(bits << 16, "f32")
    raw = bits.to_bytes(max(_width(element) // 8, 1), "little")
    if element.startswith("i"):
        return int.from_bytes(raw, "little", signed=True)
    return float(struct.unpack(_FLOAT_CODES[element], raw)[0])
