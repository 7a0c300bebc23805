"""Everything that the reports say about a run, worked out once."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

from ascend_matrix.plan.declared import newness
from ascend_matrix.report.accuracy import Function, functions_of
from ascend_matrix.report.answer import Point, answer
from ascend_matrix.report.caveats import Caveat, caveats_of, executors, why_it_fails
from ascend_matrix.report.failures import findings_of
from ascend_matrix.report.features import Feature, features_of
from ascend_matrix.report.table import Row, gaps, rows_of
from ascend_matrix.results.advise.findings import Finding
from ascend_matrix.results.advise.support import MARKS
from ascend_matrix.results.compare.diff import diff_pairs
from ascend_matrix.results.compare.pairing import pair_cells
from ascend_matrix.results.record.grouping import fold
from ascend_matrix.results.record.records import BASELINE, Cell, ChangeKind, Diff, Evidence, Run, Verdict

# The position of a column's figures among the measured rows, and the rows that share them.
Column = tuple[int, list[Row]]


class Overview:
    def __init__(self, run: Run) -> None:
        self.run = run
        self.variants = sorted(dict.fromkeys(cell.variant for cell in run.cells), key=lambda name: name != BASELINE)
        self.rows = rows = rows_of(run.cells, refused=bool(run.gate and not run.gate.ship))
        self.measured_rows = [row for row in rows if any(entry.cell.tests for entry in row.entries.values())]
        # The first row of each stack on each chip, whose number stands for it.
        self.stacks = [group[0] for group in fold(rows, lambda row: id(row.advice))]
        self.best = next((row for row in self.stacks if row.usable), None)
        # Those with the same results share a line, or a column that the first of them names.
        self.row_groups = fold(rows, lambda row: tuple(_fingerprint(row, variant) for variant in self.variants))
        self.variant_groups = fold(self.variants, lambda variant: tuple(_fingerprint(row, variant) for row in rows))
        self.twins = {row.number: group[0] for group in self.row_groups for row in group[1:]}
        self.folded_variants = " ".join(
            f"{variant} has no effect."
            if first == BASELINE and _is_idle(variant, run)
            else f"{variant} gives the same results as {first}."
            for first, *others in self.variant_groups
            for variant in others
        )
        present = {cell.evidence for cell in run.cells}
        self.evidence_notes = {level: level.meaning for level in reversed(Evidence) if level in present}
        self.gaps = gaps(run)
        self.executors = executors(run.cells)

    @cached_property
    def points(self) -> list[Point]:
        return list(answer(self.stacks))

    @cached_property
    def upgrade(self) -> tuple[list[Cell], list[Cell]] | None:
        """In a run of just two stacks: the cells of the older one, and those of the newer."""
        stacks = fold((cell for cell in self.run.cells if cell.tests), lambda cell: cell.stack)
        if len(stacks) != 2 or self.run.diff:
            return None
        older, newer = sorted(stacks, key=lambda cells: newness(cells[0].pins) if cells[0].pins else ())
        return older, newer

    @cached_property
    def diff(self) -> Diff | None:
        """The run's own comparison, or what its upgrade changes."""
        if not self.upgrade:
            return self.run.diff
        # Comparing their IR takes time, and is left to the verb `diff`.
        old, new = ([replace(cell, logs=None) for cell in cells] for cells in self.upgrade)
        diff = diff_pairs(pair_cells(old, new, {}), before=old[0].stack_label, after=new[0].stack_label)
        return replace(diff, changes=tuple(one for one in diff.changes if one.kind is not ChangeKind.STILL_FAILING))

    @cached_property
    def failure(self) -> str:
        """Why the run exits with status 1. A comparison has a verdict of its own."""
        return "" if self.run.diff else why_it_fails(self.run)

    @cached_property
    def wheels(self) -> list[str]:
        """The wheels that were tested, each with its hash."""
        gate = self.run.gate
        if gate and (gate.wheels or gate.releases):
            files = (f"The {one.side} is {one.name}, sha256 {one.sha256}" for one in gate.wheels)
            releases = (
                f"The {one.side} is {one.name}, whose files have the sha256 {one.sha256}" for one in gate.releases
            )
            return [*files, *releases]
        origins = (cell.provenance for cell in self.run.cells if cell.provenance.wheel_sha256)
        return list(dict.fromkeys(f"The wheel is {one.wheel}, sha256 {one.wheel_sha256}" for one in origins))

    @cached_property
    def caveats(self) -> list[Caveat]:
        return caveats_of(self.run)

    @cached_property
    def findings(self) -> list[Finding]:
        return findings_of(self.run.cells, [row.advice for row in self.stacks])

    @cached_property
    def own_failures(self) -> list[Finding]:
        """What failed in a user's own suite, with which its reports open."""
        unexpected = (finding for finding in self.findings if finding.verdict is Verdict.UNEXPECTED and finding.tests)
        return [finding for finding in unexpected if finding.members[0].cell.own_suite and not self.run.diff]

    @cached_property
    def other_findings(self) -> list[Finding]:
        own = set(map(id, self.own_failures))
        return [finding for finding in self.findings if id(finding) not in own]

    @cached_property
    def features(self) -> list[Feature]:
        return sorted(features_of(self.measured_rows), key=lambda feature: feature.interest)

    @property
    def marks(self) -> dict[str, str]:
        """Those that the features have, with their meanings."""
        return {mark: text for mark, text in MARKS.items() if any(mark in one.marks for one in self.features)}

    @cached_property
    def functions(self) -> list[Function]:
        return functions_of(self.measured_rows)

    @cached_property
    def feature_columns(self) -> list[Column]:
        return self._columns([feature.support for feature in self.features])

    @cached_property
    def function_columns(self) -> list[Column]:
        return self._columns(
            [list(zip(one.figures, map(one.text, range(len(one.figures))), strict=True)) for one in self.functions]
        )

    def _columns(self, lines: Sequence[Sequence[object]]) -> list[Column]:
        groups = fold(enumerate(self.measured_rows), lambda column: tuple(line[column[0]] for line in lines))
        return [(group[0][0], [row for _, row in group]) for group in groups]


def _fingerprint(row: Row, variant: str) -> int | None:
    return row.entries[variant].fingerprint if variant in row.entries else None


def _is_idle(variant: str, run: Run) -> bool:
    return all(cell.effect is False for cell in run.cells if cell.variant == variant)
