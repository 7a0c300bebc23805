"""The compatibility table, stacks by variants, before any report gives it a form."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from ascend_matrix.report.text import counted, plural, some
from ascend_matrix.results.judge.merge import inconsistencies, missing_cells
from ascend_matrix.results.judge.verdicts import tally
from ascend_matrix.results.record.records import BASELINE, Cell, Check, Evidence, Outcome, Run, Severity, Status


@dataclass(frozen=True)
class Entry:
    # An index into the run's cells.
    index: int
    cell: Cell

    @cached_property
    def counts(self) -> dict[str, int]:
        return tally(self.cell.tests)

    @cached_property
    def qualifiers(self) -> list[str]:
        """What the counts alone would hide."""
        tests = self.cell.tests
        counts = {
            "passed with no kernel": sum(test.passed_without_kernel for test in tests),
            "fell back to linalg": sum(bool(test.fallbacks) for test in tests),
        }
        return counted({words: count for words, count in counts.items() if count})

    @cached_property
    def fingerprint(self) -> int:
        """Equal for cells in which each test ended the same way, on the same executor."""
        cell = self.cell
        ends = frozenset((t.id, t.outcome, t.verdict, t.kind, t.executor, t.launches == 0) for t in cell.tests)
        return hash((cell.status, cell.evidence, cell.stopped and cell.reason, cell.filtered, ends))

    @property
    def remarks(self) -> list[str]:
        cell = self.cell
        remarks = {"default": cell.default_variant, "no effect": cell.effect is False, "filtered": cell.filtered}
        return [remark for remark, applies in remarks.items() if applies]


@dataclass(frozen=True)
class Row:
    """One stack on one chip and architecture, at one level of evidence."""

    number: int
    # The stack's id, and whatever else tells this row from another of the same stack.
    label: str
    entries: dict[str, Entry]

    @cached_property
    def cell(self) -> Cell:
        """The cell that speaks for the row: one that ran, if any did."""
        return min((entry.cell for entry in self.entries.values()), key=lambda cell: cell.evidence is Evidence.NONE)

    @property
    def reference(self) -> Entry:
        """What the other variants are held against."""
        return self.entries.get(BASELINE) or next(iter(self.entries.values()))

    @property
    def versions(self) -> list[str]:
        pins = self.cell.pins
        if pins is None:
            return []
        named = {
            "triton-ascend": pins.triton_ascend,
            "CANN": pins.cann,
            "torch": pins.torch,
            "torch_npu": pins.torch_npu,
        }
        return [f"{name} {version}" for name, version in named.items() if version]

    @property
    def setting(self) -> str:
        cell = self.cell
        compiler = f"compiler {cell.compiler}" if cell.compiler else "no Ascend compiler"
        return ", ".join(filter(None, (cell.chip, cell.arch, compiler if cell.evidence.on_cpu else "")))

    @property
    def declared(self) -> list[Check]:
        return [check for check in self._checks if check.name == "declared"]

    @property
    def notes(self) -> list[Check]:
        """Why cells did not run, and the warnings. What holds for only some variants names them."""
        variants: dict[tuple[Severity, str], list[str]] = defaultdict(list)
        for variant, entry in self.entries.items():
            cell = entry.cell
            if cell.reason and cell.status not in (Status.PASS, Status.PARTIAL):
                variants[Severity.BROKEN, cell.reason].append(variant)
            for warning in dict.fromkeys((*cell.warnings, *_unimportable(cell))):
                variants[Severity.WARNING, warning].append(variant)
        notes = [check for check in self._checks if check.name != "declared" and check.severity is not Severity.OK]
        for (severity, text), names in variants.items():
            if not any(check.message in text for check in self._checks):
                scope = "" if len(names) == len(self.entries) else f"{', '.join(names)}: "
                notes.append(Check(name="cell", severity=severity, message=scope + text))
        return notes

    @cached_property
    def _checks(self) -> list[Check]:
        return list(dict.fromkeys(check for entry in self.entries.values() for check in entry.cell.checks))


def _unimportable(cell: Cell) -> list[str]:
    """Files that need what the stack lacks. They are no failure, so no finding would say that they never ran."""
    files: dict[str, list[str]] = defaultdict(list)
    for test in cell.tests:
        if test.outcome is Outcome.UNAVAILABLE and "::" not in test.id:
            files[test.message].append(test.id)
    return [f"{some(names, 5)} cannot be imported: {reason}" for reason, names in files.items()]


def variants_of(cells: Sequence[Cell]) -> list[str]:
    return sorted(dict.fromkeys(cell.variant for cell in cells), key=lambda variant: variant != BASELINE)


def rows_of(cells: Sequence[Cell], first: Sequence[str] = ()) -> list[Row]:
    """The stacks in `first` lead, in that order."""
    stacks = (*first, *(cell.stack for cell in cells))
    places: dict[str, dict[tuple[str, str, str], dict[str, Entry]]] = {stack: {} for stack in stacks}
    for index, cell in sorted(enumerate(cells), key=lambda item: item[1].evidence is Evidence.NONE):
        rows = places[cell.stack]
        place: tuple[str, str, str] = (cell.chip, cell.arch, cell.evidence)
        if cell.evidence is Evidence.NONE:
            # It has no level of its own, so it fills the gap in a row that ran.
            place = next((at for at in rows if at[:2] == place[:2] and cell.variant not in rows[at]), place)
        rows.setdefault(place, {})[cell.variant] = Entry(index, cell)
    table: list[Row] = []
    for rows in places.values():
        varying = [part for part in range(3) if len({place[part] for place in rows}) > 1]
        for place, entries in rows.items():
            apart = ", ".join(place[part] for part in varying)
            stack = next(iter(entries.values())).cell.stack_label
            table.append(Row(len(table) + 1, f"{stack} ({apart})" if apart else stack, entries))
    return table


def evidence_notes(cells: Sequence[Cell]) -> dict[Evidence, str]:
    present = {cell.evidence for cell in cells}
    return {level: level.meaning for level in reversed(Evidence) if level in present}


def gaps(run: Run) -> list[str]:
    """What a reader must know before taking this run for a whole one."""
    missing = missing_cells(run)
    notes = ["The run was interrupted: this is what had finished."] if run.interrupted else []
    if run.shard:
        notes.append(f"This is shard {run.shard}; other shards hold {plural(len(missing), 'cell')}.")
    elif missing:
        notes.append(f"Missing: {plural(len(missing), 'planned cell')}: {some(missing, 24)}.")
    return notes + [f"The cells are not alike: {reason.message}." for reason in inconsistencies(run.cells)]
