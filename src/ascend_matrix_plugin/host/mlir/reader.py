"""Reads the compiler's output. It is in MLIR's generic form, with one operation on a line."""

from __future__ import annotations

import re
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
_MEMREF = re.compile(r"memref<((?:(?:\d+|\?)x)*)([\w.!]+)(?:, strided<\[([^\]]*)\][^>]*>)?(?:, #[\w.]+<(\w+)>)?>")
_SOURCE_LINE = re.compile(r'"([^"]+\.py)":(\d+)')


@dataclass(frozen=True)
class Type:
    element: str
    # None for a scalar. Within them, None stands for a number that is known only at run time.
    shape: tuple[int | None, ...] | None = None
    strides: tuple[int | None, ...] | None = None
    space: str = ""


@dataclass(eq=False)
class Value:
    type: Type
    producer: Op | None = None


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
    # "FILE:LINE" in the kernel's source, if it was compiled with line information.
    source: str | None = None

    @property
    def type(self) -> Type:
        return self.results[0].type

    @property
    def place(self) -> Place:
        return Place(self.name, self.line, self.source)

    def segments(self) -> list[list[int]]:
        """The positions of the operands, in the groups that the operation's definition names."""
        positions = iter(range(len(self.operands)))
        return [list(islice(positions, count)) for count in self.attributes["operandSegmentSizes"]]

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

    def op(self, numbered: tuple[int, str], scope: dict[str, Value]) -> Op:
        number, line = numbered
        head = _HEAD.match(line)
        if head is None:
            raise Unsupported(f"the line `{line[:60]}`")
        result, count, name, operands, successors = head.groups()
        try:
            used = [scope[operand] for operand in operands.split(", ") if operand]
        except KeyError as error:
            raise Unsupported("a value that is used above its definition") from error
        op = Op(name.removeprefix("hivm.hir."), number, used, successors.split(", ") if successors else [])
        rest = line[head.end() :]
        if rest.endswith("({"):
            rest = rest[:-2] + self._regions(op, scope)
        attributes, types, op.source = _described(rest)
        op.attributes, op.results = dict(attributes), [Value(kind, op) for kind in types]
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
            elif label := _LABEL.match(line):
                typed = (argument.partition(" loc(")[0].split(": ", 1) for argument in _split(label[2] or ""))
                arguments = {name: Value(_type(kind)) for name, kind in typed}
                scope.update(arguments)
                blocks.append(Block(label[1], list(arguments.values())))
            else:
                blocks += [] if blocks else [Block()]
                blocks[-1].ops.append(self.op((number, line), scope))
        raise Unsupported("output that is cut short")


@lru_cache(maxsize=8192)
def _described(text: str) -> tuple[dict[str, Any], tuple[Type, ...], str | None]:
    """The attributes, result types and place in ` <{...}> {...} : (...) -> ... loc(...)`."""
    attributes: dict[str, Any] = {}
    text = text.lstrip()
    while text.startswith(("<{", "{")):
        end = _closing(text)
        inner = text[2 : end - 2] if text[0] == "<" else text[1 : end - 1]
        for name, _, value in (entry.partition(" = ") for entry in _split(inner)):
            attributes[name.strip('"')] = _attribute(value)
        text = text[end:].lstrip()
    signature, _, place = text.removeprefix(": ").partition(" loc(")
    results = signature[_closing(signature) :].removeprefix(" -> ")
    found = _SOURCE_LINE.search(place)
    types = tuple(map(_type, _split(results[1:-1]) if results.startswith("(") else [results]))
    return attributes, types, f"{found[1]}:{found[2]}" if found else None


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
    if number := re.fullmatch(r"(-?\d+) : (?:[su]?i\d+|index)", text):
        return int(number[1])
    if array := re.fullmatch(r"array<i\d+(?:: (.*))?>", text):
        return [int(item) for item in _split(array[1] or "")]
    if text.startswith("["):
        return [int(item) if item.isdigit() else _attribute(item) for item in _split(text[1:-1])]
    if text.startswith('"'):
        escapes = re.compile(rb"\\([0-9A-F]{2}|.)")
        raw = escapes.sub(lambda m: bytes.fromhex(m[1].decode()) if len(m[1]) == 2 else m[1], text[1:-1].encode())
        return raw.decode(errors="replace")
    word = re.fullmatch(r"#[\w.]+<(\w+)>", text)
    return word[1] if word else text


@cache
def _type(text: str) -> Type:
    found = _MEMREF.fullmatch(text)
    if found is None:
        return Type(text)

    def numbers(words: list[str]) -> tuple[int | None, ...]:
        return tuple(None if word == "?" else int(word) for word in words)

    strides = None if found[3] is None else numbers(_split(found[3]))
    return Type(found[2], numbers(found[1].split("x")[:-1]), strides, found[4] or "")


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
