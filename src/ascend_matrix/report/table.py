"""The compatibility table, stacks by variants, before any report gives it a form."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress

from ascend_matrix.checks.remedies import fresh_install
from ascend_matrix.plan.declared import described
from ascend_matrix.report.text import counted, plural, some
from ascend_matrix.results.advise.advice import Advice, Use, advise
from ascend_matrix.results.judge.merge import inconsistencies, missing_cells
from ascend_matrix.results.judge.verdicts import tally
from ascend_matrix.results.record.grouping import fold
from ascend_matrix.results.record.records import (
    BASELINE,
    FAILURES,
    CaseResult,
    Cell,
    Check,
    Evidence,
    Outcome,
    Run,
    Severity,
    Status,
    Verdict,
)


@dataclass(frozen=True)
class Contrast:
    """How a cell differs from the reference of its row."""

    # The gravest first.
    phrases: list[str]
    # worse, other, better or same.
    tone: str
    # The ids of the tests that ended differently.
    tests: frozenset[str] = frozenset()


def _contrast(cell: Cell, reference: Cell) -> Contrast | None:
    """None for the reference itself, and where one of the two has no tests to compare."""
    if cell is reference or cell.stopped or reference.stopped or not (cell.tests and reference.tests):
        return None
    before, after = ({test.id: test for test in one.tests} for one in (reference, cell))
    found = {name: _move(before.get(name), after.get(name)) for name in before | after}
    moves = {name: move for name, move in found.items() if move}
    counts = Counter(moves.values())
    phrases = {
        "miscompiles": f"miscompiles {plural(counts['miscompiles'], 'test')}",
        "breaks": f"breaks {plural(counts['breaks'], 'test')}",
        "mends": f"{counts['mends']:,} more passed",
        "other": plural(counts["other"], "other change" if len(counts) > 1 else "changed result"),
    }
    if not moves:
        return Contrast(["no effect" if cell.effect is False else "same as " + reference.variant], "same")
    tone = "worse" if counts["miscompiles"] or counts["breaks"] else "better" if counts["mends"] else "other"
    return Contrast([phrase for move, phrase in phrases.items() if counts[move]], tone, frozenset(moves))


def _move(before: CaseResult | None, after: CaseResult | None) -> str | None:
    if before is None or after is None:
        return "other"
    if (before.outcome, before.verdict, before.kind) == (after.outcome, after.verdict, after.kind):
        return None
    # A flake, or a test that a busy machine ended at the time limit, says nothing about the variant.
    if any(test.verdict is Verdict.FLAKY or test.outcome is Outcome.TIMEOUT for test in (before, after)):
        return "other"
    if after.outcome in FAILURES and before.outcome is Outcome.PASSED:
        return "miscompiles" if after.layer == "compiler" else "breaks"
    return "mends" if after.outcome is Outcome.PASSED and before.outcome is not Outcome.PASSED else "other"


@dataclass(frozen=True)
class Entry:
    # An index into the run's cells.
    index: int
    cell: Cell
    contrast: Contrast | None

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
        idle = cell.effect is False and not (self.contrast and self.contrast.tests)
        remarks = {"default": cell.default_variant, "no effect": idle, "filtered": cell.filtered}
        return [remark for remark, applies in remarks.items() if applies]


@dataclass(frozen=True)
class Row:
    """One stack on one chip and architecture, at one level of evidence."""

    number: int
    # The stack's id, and whatever else tells this row from another of the same stack.
    label: str
    entries: dict[str, Entry]
    advice: Advice
    # The gate says "do not ship", so it is not recommended, however well it did by itself.
    refused: bool

    @cached_property
    def cell(self) -> Cell:
        """The cell that speaks for the row: one that ran, if any did."""
        return min((entry.cell for entry in self.entries.values()), key=lambda cell: cell.evidence is Evidence.NONE)

    @property
    def reference(self) -> Entry:
        """What the other variants are held against."""
        return self.entries.get(BASELINE) or next(iter(self.entries.values()))

    @property
    def verdict(self) -> str:
        return "do not ship" if self.refused and self.advice.usable else self.advice.verdict.value

    @property
    def usable(self) -> bool:
        return self.advice.usable and not self.refused

    @property
    def cann(self) -> str:
        return self.cell.pins.cann if self.cell.pins else ""

    @property
    def versions(self) -> str:
        return described(replace(self.cell.pins, python="")) if self.cell.pins else ""

    @cached_property
    def install(self) -> str:
        if self.refused or self.advice.verdict is Use.AVOID or not self.cell.pins:
            return ""
        return "\n".join(fresh_install(self.cell.pins, self.cell.provenance.wheel))

    @property
    def setting(self) -> str:
        cell = self.cell
        compiler = f"compiler {cell.compiler}" if cell.compiler else "no Ascend compiler"
        on_cpu = (compiler, cell.torch_npu_in_words) if cell.evidence.on_cpu else ()
        return ", ".join(filter(None, (cell.chip, cell.arch, *on_cpu)))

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
    files = (test for test in cell.tests if test.outcome is Outcome.UNAVAILABLE and "::" not in test.id)
    groups = fold(files, lambda test: test.message)
    return [f"{some((test.id for test in group), 5)} cannot be imported: {group[0].message}" for group in groups]


def rows_of(cells: Sequence[Cell], *, refused: bool = False) -> list[Row]:
    """The best stack first. `refused` says that they are a candidate's, which must not ship."""
    ranked = {(advice.cell.stack, advice.cell.chip): advice for advice in advise(cells)}
    # By stack, chip, architecture and evidence: the index of each variant's cell.
    places: dict[tuple[str, ...], dict[str, int]] = {}
    for index, cell in sorted(enumerate(cells), key=lambda item: -item[1].evidence.strength):
        place: tuple[str, ...] = (cell.stack, cell.chip, cell.arch, cell.evidence)
        if cell.evidence is Evidence.NONE:
            # It has no level of its own, so it fills the gap in a row that ran.
            place = next((at for at in places if at[:3] == place[:3] and cell.variant not in places[at]), place)
        places.setdefault(place, {})[cell.variant] = index
    several_chips = len({cell.chip for cell in cells if cell.tests}) > 1
    ranks = {key: rank for rank, key in enumerate(ranked)}
    table: list[Row] = []
    for place in sorted(places, key=lambda place: ranks[place[0], place[1]]):
        indices, siblings = places[place], [other for other in places if other[0] == place[0]]
        varying = [(part == 1 and several_chips) or len({at[part] for at in siblings}) > 1 for part in range(4)]
        apart = ", ".join(compress(place, varying))
        reference = cells[indices.get(BASELINE, next(iter(indices.values())))]
        entries = {name: Entry(at, cells[at], _contrast(cells[at], reference)) for name, at in indices.items()}
        label = reference.stack_label + f" ({apart})" * bool(apart)
        table.append(Row(len(table) + 1, label, entries, ranked[place[0], place[1]], refused))
    return table


def gaps(run: Run) -> list[str]:
    """What a reader must know before taking this run for a whole one."""
    missing = missing_cells(run)
    notes = ["The run was interrupted: this is what had finished."] if run.interrupted else []
    if run.shard:
        notes.append(f"This is shard {run.shard}; other shards hold {plural(len(missing), 'cell')}.")
    elif missing:
        notes.append(f"Missing: {plural(len(missing), 'planned cell')}: {some(missing, 24)}.")
    return notes + [f"The cells are not alike: {reason.message}." for reason in inconsistencies(run.cells)]
