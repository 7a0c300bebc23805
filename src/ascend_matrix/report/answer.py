"""What every report opens with: the stack to use, the stacks to avoid and the flags to leave off."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from ascend_matrix.checks.remedies import fresh_install
from ascend_matrix.report.folding import fold
from ascend_matrix.report.table import Row
from ascend_matrix.report.text import some
from ascend_matrix.results.advise.advice import Advice, Use
from ascend_matrix.results.advise.findings import Flag
from ascend_matrix.results.judge.catalogue import Harm

_HARMS = {Harm.WRONG: "Silently wrong results", Harm.REFUSED: "Kernels fail", Harm.INEXACT: "Inexact results"}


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
