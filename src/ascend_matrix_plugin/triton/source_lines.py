"""Finds the line of the kernel's source behind an operation of the compiler's output."""

import linecache
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import triton

from ascend_matrix_plugin.host.contract import Kernel, Place
from ascend_matrix_plugin.host.mlir.reader import Op, read_module
from ascend_matrix_plugin.shared.variables import with_variables


class CompiledFrom(NamedTuple):
    """What Triton gives to a launcher."""

    source: Any
    metadata: Any


def places_of(kernel: Kernel, compiled_from: CompiledFrom, ops: Sequence[Place]) -> list[str]:
    """Kernels are compiled without line information, so this compiles the kernel again, with it."""
    plain, located = list(read_module(kernel.hivm).walk()), _with_lines(compiled_from)

    def place(op: Place) -> str:
        lines = [other.line for other in plain if other.name == op.name]
        twins = [other for other in located if other.name == op.name]
        source = op.source or (twins[lines.index(op.line)].source if len(twins) == len(lines) else None)
        if source is None:
            return f"line {op.line} of the compiler's output"
        file, _, line = source.rpartition(":")
        return f"{Path(file).name}:{line} (`{linecache.getline(file, int(line)).strip()}`)"

    return [place(op) for op in ops]


def _with_lines(compiled_from: CompiledFrom) -> list[Op]:
    source, metadata = compiled_from
    with tempfile.TemporaryDirectory() as empty:
        try:
            with with_variables({"TRITON_DISABLE_LINE_INFO": "false", "TRITON_CACHE_DIR": empty}):
                again = triton.compile(source, target=metadata.target, options=metadata._asdict())
            return list(read_module(Kernel.from_bytes(again.kernel).hivm).walk())
        except Exception:
            # The fault that we are describing matters more than its place.
            return []
