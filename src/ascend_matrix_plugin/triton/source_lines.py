"""Finds the line of the kernel's source behind an operation of the compiler's output."""

import inspect
import linecache
import re
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import triton

from ascend_matrix_plugin.host.contract import Kernel, Place
from ascend_matrix_plugin.host.launch.findings import Line
from ascend_matrix_plugin.host.mlir.reader import read_module, unquoted
from ascend_matrix_plugin.shared.variables import with_variables

# What has lost its location is given one in the compiler's input.
_POSITION = re.compile(r'("[^"]+(?<!\.mlir)"):(\d+):(\d+)')
_ALIAS = re.compile(r"^(#loc\d*) = (.*)", re.MULTILINE)
# A load with no mask. One through a block pointer is given the place where that was made or moved.
_BARE_LOAD = r"tt\.(?:load %[\w#]+|make_tensor_ptr|advance) "

# An atomic on a tile. With no mask of its own, it is given a constant.
_MASKED_ATOMIC = r"tt\.atomic_rmw .*, %(?!cst)[\w#]+ : \(tensor"
# The file in quotes, the line and the column.
_Position = tuple[str, ...]


class CompiledFrom(NamedTuple):
    """What Triton gives to a launcher."""

    source: Any
    metadata: Any


class _Stages(NamedTuple):
    ttir: str
    linalg: str
    hivm: str


_known: WeakKeyDictionary[Any, dict[Place, Line]] = WeakKeyDictionary()


def places_of(kernel: Kernel, compiled_from: CompiledFrom, places: Sequence[Place]) -> list[Line]:
    """Kernels are compiled without line information, so this compiles the kernel again, with it."""
    known = _known.setdefault(compiled_from.source, {})
    missing = [place for place in places if place not in known]
    if missing:
        stages = _with_lines(compiled_from)
        known |= {place: _line(stages, _position(place, kernel, stages), place) for place in missing}
    return [known[place] for place in places]


def _position(place: Place, kernel: Kernel, stages: _Stages | None) -> _Position | None:
    """The two outputs have the same operations in the same order, apart from flags and barriers."""
    if stages is None:
        return None
    lines, twins = (
        [op.line for op in read_module(text).walk() if op.name == place.name] for text in (kernel.hivm, stages.hivm)
    )
    if len(lines) != len(twins) or place.line not in lines:
        return None
    found = _POSITION.search(_last_line(stages.hivm.splitlines()[twins[lines.index(place.line)] - 1 :]))
    return found.groups() if found else None


def _last_line(lines: list[str]) -> str:
    """Of the operation with which the lines begin. One that has a body names its place after that."""
    first = lines[0]
    if not first.endswith("({"):
        return first
    closing = first.removesuffix(first.lstrip()) + "})"
    return next(line for line in lines if line.startswith(closing))


def _line(stages: _Stages | None, position: _Position | None, place: Place) -> Line:
    if stages is None or position is None:
        return Line(name=f"line {place.line} of the compiler's output", is_in_source=False)
    file, number = unquoted(position[0]), int(position[1])
    return Line(
        name=f"{Path(file).name}:{number}",
        code=linecache.getline(file, number).strip(),
        is_bare_load=position in _positions(_BARE_LOAD, stages.ttir),
        is_descriptor=position in _positions(r"tt\.descriptor_(?:load|store) ", stages.ttir),
        is_store=position in _positions(r"tt\.store ", stages.ttir),
        is_atomic=position in _positions(r"tt\.atomic_(?:rmw|cas) ", stages.ttir),
        is_masked_atomic=position in _positions(_MASKED_ATOMIC, stages.ttir),
        selects=position in _positions(r"arith\.select ", stages.linalg),
    )


def _positions(operation: str, text: str) -> set[_Position]:
    """Of the operations that match. One that was inlined lies where its function has it."""
    aliases, found = dict(_ALIAS.findall(text)), set()
    for location in re.findall(rf"{operation}.* loc\((.*)\)$", text, re.MULTILINE):
        while not _POSITION.search(location) and "#loc" in location:
            location = aliases.get(re.findall(r"#loc\d*", location)[0], "")
        found.update(_POSITION.findall(location)[:1])
    return found


def _with_lines(compiled_from: CompiledFrom) -> _Stages | None:
    source, metadata = compiled_from
    with tempfile.TemporaryDirectory() as empty:
        try:
            with with_variables({"TRITON_DISABLE_LINE_INFO": "false", "TRITON_CACHE_DIR": empty}):
                # Past our own wrapper, which would list this among the test's kernels.
                again = inspect.unwrap(triton.compile)(source, target=metadata.target, options=metadata._asdict())
            kernel = Kernel.from_bytes(again.kernel)
            read_module(kernel.hivm)
            return _Stages(again.asm["ttir"], kernel.linalg, kernel.hivm or "")
        except Exception:
            # The fault that we are describing matters more than its place.
            return None
