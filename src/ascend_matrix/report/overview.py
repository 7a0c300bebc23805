"""Everything that the reports say about a run, worked out once. It opens with the stack to use and what to avoid."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from ascend_matrix.checks.remedies import fresh_install
from ascend_matrix.report.accuracy import Function, functions_of
from ascend_matrix.report.caveats import Caveat, caveats_of, executors, why_it_fails
from ascend_matrix.report.failures import findings_of, heading_of
from ascend_matrix.report.features import Feature, features_of
from ascend_matrix.report.folding import Contrast, contrast, fold, fold_rows, fold_variants, folded_variants
from ascend_matrix.report.table import Row, evidence_notes, gaps, rows_of, variants_of
from ascend_matrix.report.text import some
from ascend_matrix.results.advise.advice import Advice, Use, advise
from ascend_matrix.results.advise.findings import Finding, Flag
from ascend_matrix.results.judge.catalogue import Harm
from ascend_matrix.results.record.records import Run

# The position of a column's figures among the measured rows, and the rows that share them.
Column = tuple[int, list[Row]]
_HARMS = {Harm.WRONG: "Silently wrong results", Harm.REFUSED: "Kernels fail", Harm.INEXACT: "Inexact results"}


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


@dataclass(frozen=True)
class Stack:
    advice: Advice
    # Its first row in the table, whose number stands for it.
    row: Row

    @property
    def label(self) -> str:
        return self.row.cell.stack_label

    @property
    def verdict(self) -> str:
        return self.advice.verdict.value

    @property
    def cann(self) -> str:
        return self.advice.cell.pins.cann if self.advice.cell.pins else ""

    @property
    def worst_faults(self) -> str:
        """The first few of its gravest kind, in a sentence. Empty for a stack with none."""
        faults = self.advice.faults
        titles = [fault.title for fault in faults if fault.harm is faults[0].harm][:2]
        return f"Worst ({faults[0].harm.value}): {'; '.join(titles)}." if titles else ""

    @cached_property
    def install(self) -> tuple[str, ...]:
        cell = self.advice.cell
        return fresh_install(cell.pins, cell.provenance.wheel) if cell.pins else ()


@dataclass(frozen=True)
class BadFlag:
    """A variant to leave off, as the best of the stacks that it harms met it."""

    flag: Flag
    stacks: list[Stack]
    # The releases of CANN on which it does harm, where that alone tells those stacks from the others.
    cann: list[str]

    @property
    def reason(self) -> str:
        flag, stacks = self.flag, self.stacks
        where = f"{'stack' if len(stacks) == 1 else 'stacks'} {some((str(one.row.number) for one in stacks), 8)}"
        where += f" (CANN {some(self.cann, 4)})" if self.cann else ""
        default = " It is on by default." if flag.on_by_default else ""
        return f"{_HARMS[flag.faults[0].harm]} on {where}: {flag.reason}.{default}"


class Answer:
    def __init__(self, ranked: Sequence[Advice], rows: Sequence[Row], *, refused: bool) -> None:
        """A candidate that was `refused` is not recommended, however well it did by itself."""
        first_rows = {row.cell.stack: row for row in reversed(rows)}
        self.stacks = {advice.cell.stack: Stack(advice, first_rows[advice.cell.stack]) for advice in ranked}
        stacks = [stack for stack in self.stacks.values() if not (refused and stack.advice.usable)]
        self.best = next((stack for stack in stacks if stack.advice.usable), None)
        self.none_to_use = not (self.best or refused) and len(stacks) > 1
        # Stacks with one verdict and one reason are said together.
        groups = fold((one for one in stacks if one is not self.best), lambda one: (one.verdict, one.advice.reason))
        self.avoid = [group for group in groups if group[0].advice.verdict is Use.AVOID]
        self.others = [group for group in groups if group[0].advice.verdict is not Use.AVOID]
        harmed = ((flag, stack) for stack in self.stacks.values() for flag in stack.advice.flags)
        self.flags = [
            self._bad_flag(group[0][0], [stack for _, stack in group])
            for group in fold(harmed, lambda pair: (pair[0].variant, pair[0].how))
        ]

    def _bad_flag(self, flag: Flag, harmed: list[Stack]) -> BadFlag:
        releases = {stack.cann for stack in harmed}
        alike = [stack for stack in self.stacks.values() if stack.cann in releases]
        telling = len(harmed) == len(alike) < len(self.stacks) and "" not in releases
        return BadFlag(flag, harmed, sorted(releases) if telling else [])

    def of(self, row: Row) -> Stack:
        return self.stacks[row.cell.stack]
