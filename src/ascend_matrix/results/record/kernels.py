"""What a cell compiled, as the plugin noted it in the cell's folder of logs.

Each process of `pass-N` appends notes to `PID.kernels`, as JSON lines, and each kernel's stages to `PID.ir.gz`, as one
gzip member. They are not in results.json, which they would double in size.
"""

import contextlib
import gzip
import json
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, TypeAdapter, ValidationError

from ascend_matrix.results.record.records import Cell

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
    # The memory that overflowed: UB, L1, L0A, L0B or L0C.
    memory: str | None = None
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


def read_kernels(logs: str | None) -> CellKernels:
    """For the logs of an `anchored` cell. Older results have no notes."""
    kernels: dict[str, tuple[Kernel, Path]] = {}
    uses: dict[str, _Use] = {}
    defined: dict[Defined, None] = {}
    for path in sorted(Path(logs).glob("pass-*/*.kernels")) if logs else ():
        kept_in = path.with_suffix(".ir.gz")
        for note in _notes(path):
            if isinstance(note, Kernel):
                kernels[note.id] = note, kept_in
            elif isinstance(note, _Use):
                # A retry takes the place of the attempt before it.
                uses[note.test] = note
            else:
                defined |= dict.fromkeys(note.defined)
    tests: dict[str, list[str]] = defaultdict(list)
    traffic: dict[str, Counter[str]] = defaultdict(Counter)
    for test, use in sorted(uses.items()):
        for key, moved in use.kernels.items():
            tests[key].append(test)
            traffic[key].update(moved)
    used = (
        replace(kernel, kept_in=kept_in, tests=tuple(tests[key]), traffic=dict(sorted(traffic[key].items())))
        for key, (kernel, kept_in) in kernels.items()
    )
    return CellKernels(tuple(used), tuple(defined))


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


_Identity = tuple[object, ...]


@dataclass(frozen=True, slots=True)
class Compiled:
    # An index into the run's cells.
    cell: int
    kernel: Kernel
    # Against the same cell of another run, such as "unified buffer 4,096 -> 8,192 bits". Empty for none.
    changes: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class KernelRow:
    """One specialisation of a kernel, in every cell that compiled it."""

    cells: tuple[Compiled, ...]

    @property
    def kernel(self) -> Kernel:
        """For its name, place, constants and signature."""
        return self.cells[0].kernel

    @property
    def refused(self) -> bool:
        return not all(one.kernel.accepted for one in self.cells)

    @property
    def changed(self) -> bool:
        return any(one.changes for one in self.cells)

    @property
    def tests(self) -> list[str]:
        return list(dict.fromkeys(test for one in self.cells for test in one.kernel.tests))


@dataclass(frozen=True, slots=True)
class KernelView:
    # Refused ones first, then changed ones, then by how full they leave the unified buffer.
    rows: tuple[KernelRow, ...]
    # The project's kernels that no test compiled or launched, in any cell.
    unlaunched: tuple[Defined, ...]
    # Kernels of the other run that this one lacks.
    gone: tuple[Kernel, ...] = ()
    # The other run has notes for at least one of these cells.
    compared: bool = False


def kernel_view(cells: Sequence[Cell], before: Mapping[tuple[str, ...], Cell]) -> KernelView:
    """All cells are `anchored`. `before` has the cells to hold them against, by their keys."""
    noted = [read_kernels(cell.logs) for cell in cells]
    noted_before = {key: read_kernels(cell.logs) for key, cell in before.items()}
    ambiguous = _ambiguous([*noted, *noted_before.values()])
    earlier = {key: _by_identity(one, ambiguous) for key, one in noted_before.items() if one.kernels}
    rows: dict[_Identity, list[Compiled]] = defaultdict(list)
    for index, (cell, one) in enumerate(zip(cells, noted, strict=True)):
        other = earlier.get(cell.key)
        for identity, kernel in _by_identity(one, ambiguous).items():
            changes = () if other is None else tuple(_changes(other.get(identity), kernel))
            rows[identity].append(Compiled(index, kernel, changes))
    reached = {(kernel.file, kernel.name) for one in noted for kernel in one.kernels}
    defined = dict.fromkeys(kernel for one in noted for kernel in one.defined)
    paired = (earlier.get(cell.key, {}) for cell in cells)
    gone = {identity: kernel for other in paired for identity, kernel in other.items() if identity not in rows}
    return KernelView(
        tuple(sorted((KernelRow(tuple(row)) for row in rows.values()), key=_urgency)),
        tuple(kernel for kernel in defined if (kernel.file, kernel.name) not in reached),
        tuple(gone.values()),
        any(cell.key in earlier for cell in cells),
    )


def _identity(kernel: Kernel) -> _Identity:
    """Without its line and its source, so that an edited kernel is still the same one."""
    return kernel.file, kernel.name, tuple(sorted(kernel.constants.items())), tuple(sorted(kernel.signature.items()))


def _ambiguous(noted: Sequence[CellKernels]) -> set[_Identity]:
    """Those that several kernels of one cell share: they differ in a launch option, or in an argument's alignment."""
    counts = (Counter(map(_identity, one.kernels)) for one in noted)
    return {identity for count in counts for identity, times in count.items() if times > 1}


def _by_identity(noted: CellKernels, ambiguous: set[_Identity]) -> dict[_Identity, Kernel]:
    found: dict[_Identity, Kernel] = {}
    seen: Counter[_Identity] = Counter()
    for kernel in sorted(noted.kernels, key=lambda kernel: (kernel.tests, kernel.id)):
        identity = _identity(kernel)
        identity += kernel.tests[:1] if identity in ambiguous else ()
        seen[identity] += 1
        found[(*identity, seen[identity])] = kernel
    return found


def _changes(before: Kernel | None, now: Kernel) -> Iterator[str]:
    if before is None:
        yield "new"
        return
    if before.accepted != now.accepted:
        yield "now accepted" if now.accepted else "now refused"
    if before.ub_bits and now.ub_bits and before.ub_bits != now.ub_bits:
        yield f"unified buffer {before.ub_bits:,} -> {now.ub_bits:,} bits"
    # Other tests launch it on other sizes.
    if before.traffic and now.traffic and before.tests == now.tests:
        for pipe in sorted(before.traffic | now.traffic):
            was, moved = before.traffic.get(pipe, 0), now.traffic.get(pipe, 0)
            if was != moved:
                yield f"{pipe} {was:,} -> {moved:,} bytes"


def _urgency(row: KernelRow) -> tuple[object, ...]:
    fullest = max(one.kernel.ub_bits or 0 for one in row.cells)
    return not row.refused, not row.changed, -fullest, row.kernel.file, row.kernel.line
