"""What a cell compiled, as the plugin noted it in the cell's folder of logs.

Each process of `pass-N` appends notes to `PID.kernels`, as JSON lines, and each kernel's stages to `PID.ir.gz`, as one
gzip member. They are not in results.json, which they would double in size.
"""

import contextlib
import gzip
import json
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, TypeAdapter, ValidationError

from ascend_matrix.results.records import Cell

# In the order in which a kernel passes through them. `command` is the Ascend compiler's command line.
STAGES = ("ttir", "linalg", "command", "hivm")
FILE_NAMES = {"ttir": "kernel.ttir", "linalg": "kernel.mlir", "command": "command.sh", "hivm": "kernel.hivm.mlir"}
_TEXTS = TypeAdapter(dict[str, str])


@dataclass(frozen=True, slots=True, kw_only=True)
class Fitting:
    """The largest halving of a kernel's block constants that compiled."""

    constants: dict[str, str]
    ub_bits: int | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Kernel:
    """One specialisation of a kernel in one cell."""

    event: Literal["kernel"] = "kernel"
    # A digest of its source, signature, constants and options.
    id: str
    name: str
    # Relative to the project, where it lies inside.
    file: str
    line: int
    constants: dict[str, str] = field(default_factory=dict)
    signature: dict[str, str] = field(default_factory=dict)
    accepted: bool
    # The line of the error that says why it was refused.
    refusal: str = ""
    # What it takes of the unified buffer or, after an overflow, what it needed.
    ub_bits: int | None = None
    ub_capacity_bits: int | None = None
    overflow: bool = False
    fitting: Fitting | None = None
    # Bytes by pipe, summed over its launches on `hivm`.
    traffic: dict[str, int] = field(default_factory=dict)
    tests: tuple[str, ...] = ()
    # The sha256 of each stage that was kept, and where in which file they are.
    stages: dict[str, str] = field(default_factory=dict)
    kept_in: Path | None = None
    kept_at: tuple[int, int] = (0, 0)

    @property
    def place(self) -> str:
        return f"{self.file}:{self.line}"


@dataclass(frozen=True, slots=True, kw_only=True)
class Defined:
    """A kernel in the project's source."""

    name: str
    file: str
    line: int


@dataclass(frozen=True, slots=True, kw_only=True)
class _Use:
    event: Literal["use"]
    test: str
    # Bytes by pipe, by the id of each kernel that the test compiled or launched.
    kernels: dict[str, dict[str, int]]


@dataclass(frozen=True, slots=True, kw_only=True)
class _Project:
    event: Literal["project"]
    defined: tuple[Defined, ...]


_NOTE: TypeAdapter[Kernel | _Use | _Project] = TypeAdapter(
    Annotated[Kernel | _Use | _Project, Field(discriminator="event")]
)


@dataclass(frozen=True)
class CellKernels:
    kernels: tuple[Kernel, ...] = ()
    defined: tuple[Defined, ...] = ()

    def of_test(self, test: str) -> list[Kernel]:
        return [kernel for kernel in self.kernels if test in kernel.tests]


def read_kernels(cell: Cell, results: Path = Path()) -> CellKernels:
    """`results` is the folder of results.json; a run from `load_source` needs none. Older results have no notes."""
    kernels: dict[str, Kernel] = {}
    uses: dict[str, _Use] = {}
    defined: dict[Defined, None] = {}
    for path in sorted((results / cell.logs).glob("pass-*/*.kernels")) if cell.logs else ():
        for note in _notes(path):
            if isinstance(note, Kernel):
                kernels[note.id] = replace(note, kept_in=path.with_suffix(".ir.gz"))
            elif isinstance(note, _Use):
                # A retry takes the place of the attempt before it.
                uses[note.test] = note
            else:
                defined |= dict.fromkeys(note.defined)
    for test, use in sorted(uses.items()):
        for key in use.kernels.keys() & kernels.keys():
            before, moved = kernels[key], use.kernels[key]
            traffic = {
                pipe: before.traffic.get(pipe, 0) + moved.get(pipe, 0) for pipe in sorted(before.traffic | moved)
            }
            kernels[key] = replace(before, tests=(*before.tests, test), traffic=traffic)
    return CellKernels(tuple(kernels.values()), tuple(defined))


def _notes(path: Path) -> Iterator[Kernel | _Use | _Project]:
    for line in path.read_bytes().splitlines():
        # A kill or a full disk cuts the last line short.
        with contextlib.suppress(ValidationError):
            yield _NOTE.validate_json(line)


def stages_of(kernel: Kernel) -> dict[str, str]:
    """The text of each of `STAGES` that the kernel reached. Empty where the file is lost or damaged."""
    if kernel.kept_in is None:
        return {}
    offset, size = kernel.kept_at
    try:
        with kernel.kept_in.open("rb") as stream:
            stream.seek(offset)
            texts = _TEXTS.validate_python(json.loads(gzip.decompress(stream.read(size))))
    except (OSError, EOFError, ValueError, zlib.error):
        return {}
    return {stage: texts[stage] for stage in STAGES if stage in texts}
