"""Warn a test whose kernel can meet a known fault of this stack, whether or not its inputs made the fault strike."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ascend_matrix_plugin.host.mlir.reader import unquoted
from ascend_matrix_plugin.shared import observations
from ascend_matrix_plugin.triton.compilation import Compilation, Compile, at_each_launch, listeners

_NAME = re.compile(r"%[\w-]+")
_DEFINITION = re.compile(r"(%[\w-]+)(?::\d+)? = (.*)")
_CONSTANT = re.compile(r"arith\.constant (\S+)")
_PLACES = re.compile(r"^(#loc\d*) = loc\((.*)\)$", re.MULTILINE)
_PLACE_NAME = re.compile(r"#loc\d*")
_FILE_AND_LINE = re.compile(r'"([^"]+)":(\d+)')


@dataclass(eq=False)
class _Operation:
    # Its line of TTIR, with each constant's value in place of its name. An argument has only its name.
    text: str
    operands: list["_Operation"] = field(default_factory=list)
    users: list["_Operation"] = field(default_factory=list)


def watch_for(faults: Sequence[dict[str, Any]]) -> None:
    """`faults` is what the catalogue's `signs_in` gives."""

    def note(source: Any, compilation: Compilation, compiled: Any, compile_again: Compile) -> None:
        possible = [fault for fault in faults if fault["refused"] == (compiled is None)]
        warnings = list(warnings_of(source.fn.fn.__name__, compilation.stages.get("ttir", ""), possible))
        if compiled is None:
            _warn(warnings)
        elif warnings:
            at_each_launch(compiled, lambda: _warn(warnings))

    if faults:
        listeners.append(note)


def _warn(warnings: list[str]) -> None:
    told = observations.current().warnings
    told += [warning for warning in warnings if warning not in told]


def warnings_of(kernel: str, ttir: str, faults: Sequence[dict[str, Any]]) -> Iterator[str]:
    operations = _operations(ttir)
    for fault in faults:
        sign = fault["sign"]
        if sign["unless"] and re.search(sign["unless"], ttir):
            continue
        found = next((operation for operation in operations if _shows(operation, sign)), None)
        if found:
            place = next(_source_lines(found.text, dict(_PLACES.findall(ttir))), None)
            yield f"{kernel} ({place}) {fault['warning']}" if place else f"{kernel} {fault['warning']}"


def _operations(ttir: str) -> list[_Operation]:
    operations: list[_Operation] = []
    # Sibling regions reuse names, so a name stands for its latest definition.
    defined: dict[str, _Operation] = {}

    def value_of(name: re.Match[str]) -> str:
        constant = _CONSTANT.match(defined[name[0]].text) if name[0] in defined else None
        return constant[1] if constant else name[0]

    for line in map(str.strip, ttir.splitlines()):
        if line.startswith("#"):
            continue
        definition = _DEFINITION.match(line)
        text = definition[2] if definition else line
        operands = [defined.get(name) or _Operation(name) for name in _NAME.findall(text)]
        operation = _Operation(_NAME.sub(value_of, text), operands)
        for operand in operands:
            operand.users.append(operation)
        if definition:
            defined[definition[1]] = operation
        operations.append(operation)
    return operations


def _shows(operation: _Operation, sign: dict[str, str]) -> bool:
    if not re.search(sign["operation"], operation.text):
        return False
    taken = [operand for operand in operation.operands if re.search(sign["takes"], operand.text)]
    if sign["takes"] and not taken:
        return False
    if sign["feeds"] and not any(re.search(sign["feeds"], user.text) for user in operation.users):
        return False
    if sign["made_from"] and not _leads_to(sign["made_from"], taken, backwards=True):
        return False
    return not sign["reaches"] or _leads_to(sign["reaches"], operation.users, backwards=False)


def _leads_to(pattern: str, start: list[_Operation], *, backwards: bool) -> bool:
    waiting, seen = list(start), set(start)
    while waiting:
        operation = waiting.pop()
        if re.search(pattern, operation.text):
            return True
        # The lowering works addresses out by itself, so a value ends where it becomes one.
        onward = [] if operation.text.startswith("tt.addptr") else operation.users
        new = set(operation.operands if backwards else onward) - seen
        seen |= new
        waiting += new
    return False


def _source_lines(text: str, places: dict[str, str]) -> Iterator[str]:
    """From the innermost call outwards, without Triton's own functions."""
    for file, line in _FILE_AND_LINE.findall(text):
        if "/triton/language/" not in file:
            yield f"{Path(unquoted(file)).name}:{line}"
    for name in _PLACE_NAME.findall(text):
        yield from _source_lines(places.get(name, ""), places)
