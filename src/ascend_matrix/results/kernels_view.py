"""Kernels by cells: what each stack made of each kernel, and how that changed from another run."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from ascend_matrix.results.kernels import CellKernels, Defined, Kernel, read_kernels
from ascend_matrix.results.records import Cell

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


def kernel_view(cells: Sequence[Cell], results: Path = Path(), before: Sequence[Cell] = ()) -> KernelView:
    """`results` is as for `read_kernels`. `before` is another run's cells, from `load_source`."""
    noted = [read_kernels(cell, results) for cell in cells]
    noted_before = {cell.key: read_kernels(cell) for cell in before}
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
            if (was := before.traffic.get(pipe, 0)) != (moved := now.traffic.get(pipe, 0)):
                yield f"{pipe} {was:,} -> {moved:,} bytes"


def _urgency(row: KernelRow) -> tuple[object, ...]:
    fullest = max(one.kernel.ub_bits or 0 for one in row.cells)
    return not row.refused, not row.changed, -fullest, row.kernel.file, row.kernel.line
