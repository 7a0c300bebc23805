"""Everything that the reports say about a run, worked out once."""

from functools import cached_property

from ascend_matrix.report.accuracy import Function, functions_of
from ascend_matrix.report.answer import Answer
from ascend_matrix.report.caveats import Caveat, caveats_of, executors, why_it_fails
from ascend_matrix.report.failures import findings_of, heading_of
from ascend_matrix.report.features import Feature, features_of
from ascend_matrix.report.folding import Contrast, contrast, fold, fold_rows, fold_variants, folded_variants
from ascend_matrix.report.table import Row, evidence_notes, gaps, rows_of, variants_of
from ascend_matrix.results.advise.advice import advise
from ascend_matrix.results.advise.findings import Finding
from ascend_matrix.results.record.records import Run

# The position of a column's figures among the measured rows, and the rows that share them.
Column = tuple[int, list[Row]]


class Overview:
    def __init__(self, run: Run) -> None:
        self.run = run
        self._ranked = ranked = advise(run.cells)
        self.variants = variants_of(run.cells)
        self.rows = rows_of(run.cells, first=[advice.cell.stack for advice in ranked])
        self.measured_rows = [row for row in self.rows if any(entry.cell.tests for entry in row.entries.values())]
        self.answer = Answer(ranked, self.rows, refused=bool(run.gate and not run.gate.ship))
        self.row_groups = fold_rows(self.rows, self.variants)
        self.variant_groups = fold_variants(self.rows, self.variants)
        self.folded_variants = folded_variants(self.rows, self.variant_groups)
        self.evidence_notes = evidence_notes(run.cells)
        self.gaps = gaps(run)
        self.executors = executors(run.cells)

    @cached_property
    def contrasts(self) -> dict[int, Contrast | None]:
        """By the index of the cell."""
        return {entry.index: contrast(entry, row.reference) for row in self.rows for entry in row.entries.values()}

    @cached_property
    def failure(self) -> str:
        """Why the run exits with status 1. A comparison has a verdict of its own."""
        return "" if self.run.diff else why_it_fails(self.run)

    @cached_property
    def wheels(self) -> list[str]:
        """The wheel files that were tested, each with its hash."""
        if self.run.gate and self.run.gate.wheels:
            return [f"The {one.side} is {one.name}, sha256 {one.sha256}" for one in self.run.gate.wheels]
        origins = (cell.provenance for cell in self.run.cells if cell.provenance.wheel_sha256)
        return list(dict.fromkeys(f"The wheel is {one.wheel}, sha256 {one.wheel_sha256}" for one in origins))

    @cached_property
    def caveats(self) -> list[Caveat]:
        return caveats_of(self.run)

    @cached_property
    def findings(self) -> list[Finding]:
        return findings_of(self.run.cells, self._ranked)

    def findings_by_heading(self, limit: int | None = None) -> dict[str, list[Finding]]:
        return {heading_of(group[0]): group for group in fold(self.findings[:limit], heading_of)}

    @cached_property
    def features(self) -> list[Feature]:
        return sorted(features_of(self.measured_rows), key=lambda feature: feature.interest)

    @cached_property
    def functions(self) -> list[Function]:
        return functions_of(self.measured_rows)

    @cached_property
    def feature_columns(self) -> list[Column]:
        return self._columns([feature.support for feature in self.features])

    @cached_property
    def function_columns(self) -> list[Column]:
        return self._columns([function.figures for function in self.functions])

    def _columns(self, lines: list[tuple[object, ...]]) -> list[Column]:
        groups = fold(enumerate(self.measured_rows), lambda column: tuple(line[column[0]] for line in lines))
        return [(group[0][0], [row for _, row in group]) for group in groups]

    def heading(self, row: Row) -> str:
        """For the top of a column, so that the passes of a stack to avoid are not read without that word."""
        stack = self.answer.of(row)
        return row.label if stack.advice.usable else f"{row.label} ({stack.verdict})"
