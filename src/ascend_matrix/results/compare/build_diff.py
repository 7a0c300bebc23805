"""What changed inside the stack: the files of two builds, and the IR of a test's kernels. Both come from the logs."""

import difflib
import re
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from ascend_matrix.results.record.kernels import CellKernels, Kernel, read_kernels, stages_of
from ascend_matrix.results.record.records import BUILD_FILE, BuildChange, Cell, IrChange

IR_STAGES = ("ttir", "linalg", "hivm")
MAX_DIFF_LINES = 200
_MAX_LINE_CHARACTERS = 400
# Comparing takes time by the square of the length, so a long kernel is compared from its first difference on.
_MAX_COMPARED_LINES = 2000
_FILES = TypeAdapter(dict[str, str])
# A location names the folder of the environment, and a line that moves with any edit.
_LOCATION = re.compile(r'^#loc.*\n?| loc\((?:"[^"]*"|[^()"]|\((?:"[^"]*"|[^()"])*\))*\)', re.MULTILINE)
_VALUE = re.compile(r"%[\w.$-]+")


def build_changes(comparisons: Iterable[tuple[Cell, Cell]]) -> tuple[BuildChange, ...]:
    found: dict[tuple[str | None, str | None], BuildChange] = {}
    for old, new in comparisons:
        was, now = (cell.provenance.wheel_hashes.get("triton-ascend") for cell in (old, new))
        if was != now and (was, now) not in found and (before := _files(old)) and (after := _files(new)):
            found[was, now] = BuildChange(
                before=_build_name(old),
                after=_build_name(new),
                changed=tuple(sorted(path for path in before.keys() & after.keys() if before[path] != after[path])),
                added=tuple(sorted(after.keys() - before.keys())),
                removed=tuple(sorted(before.keys() - after.keys())),
            )
    return tuple(found.values())


def _build_name(cell: Cell) -> str:
    record = cell.provenance
    version = f"triton-ascend {cell.pins.triton_ascend if cell.pins else ''}"
    return f"{record.wheel} (sha256 {record.wheel_sha256[:12]})" if record.wheel_sha256 else record.wheel or version


def _files(cell: Cell) -> dict[str, str]:
    """Empty for results that did not keep the list."""
    try:
        files = _FILES.validate_json(Path(cell.logs, BUILD_FILE).read_bytes()) if cell.logs else {}
    except (OSError, ValidationError):
        return {}
    # That folder's name holds the version, so all of its files would differ between any two releases.
    return {re.sub(r"^[^/]*\.dist-info/", "dist-info/", path): digest for path, digest in files.items()}


class IrComparer:
    """Reads each cell's kernels once."""

    def __init__(self) -> None:
        self._kernels: dict[str | None, CellKernels] = {}

    def first_difference(self, test: str, old: Cell, new: Cell) -> IrChange | None:
        pairs = list(_paired(self._of(old).of_test(test), self._of(new).of_test(test)))
        texts = cache(lambda index: tuple(map(stages_of, pairs[index])))
        for stage in IR_STAGES:
            for index, (before, after) in enumerate(pairs):
                # A side with no compiler has no HIVM to compare.
                if before.stages.get(stage) != after.stages.get(stage) and all(stage in one for one in texts(index)):
                    was, now = (_LOCATION.sub("", one[stage]).splitlines() for one in texts(index))
                    if was != now:
                        return IrChange(kernel=after.name, stage=stage, diff=_unified(was, now))
        return None

    def _of(self, cell: Cell) -> CellKernels:
        if cell.logs not in self._kernels:
            self._kernels[cell.logs] = read_kernels(cell)
        return self._kernels[cell.logs]


def _paired(before: list[Kernel], after: list[Kernel]) -> Iterator[tuple[Kernel, Kernel]]:
    def likeness(one: Kernel, other: Kernel) -> tuple[bool, bool]:
        return one.constants == other.constants, one.signature == other.signature

    for kernel in after:
        if namesakes := [other for other in before if other.name == kernel.name]:
            yield max(namesakes, key=lambda other: likeness(kernel, other)), kernel


def _unified(before: list[str], after: list[str]) -> str:
    """Lines that differ only in the numbers of their values are left out, since one new operation shifts them all."""
    plain = [[_VALUE.sub("%", line) for line in side] for side in (before, after)]
    was, now = (before, after) if plain[0] == plain[1] else plain
    start = max(0, next((n for n, pair in enumerate(zip(was, now, strict=False)) if pair[0] != pair[1]), 0) - 3)
    window = slice(start, start + _MAX_COMPARED_LINES)
    lines = ["--- before", "+++ after"]
    for group in difflib.SequenceMatcher(None, was[window], now[window], autojunk=False).get_grouped_opcodes():
        (_, old_from, _, new_from, _), (_, _, old_to, _, new_to) = group[0], group[-1]
        lines.append(f"@@ -{start + old_from + 1},{old_to - old_from} +{start + new_from + 1},{new_to - new_from} @@")
        for tag, i, j, k, n in group:
            lines += [] if tag == "equal" else [f"-{line}" for line in before[start + i : start + j]]
            lines += [f"{' ' if tag == 'equal' else '+'}{line}" for line in after[start + k : start + n]]
    more = [f"... and {len(lines) - MAX_DIFF_LINES:,} more lines"] if len(lines) > MAX_DIFF_LINES else []
    return "\n".join(line[:_MAX_LINE_CHARACTERS] for line in (*lines[:MAX_DIFF_LINES], *more))
