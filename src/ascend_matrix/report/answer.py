"""What every report opens with: the stack to use, those to avoid, and the flags to leave off."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ascend_matrix.report.table import Row
from ascend_matrix.report.text import some
from ascend_matrix.results.advise.advice import Use
from ascend_matrix.results.advise.findings import Flag
from ascend_matrix.results.judge.catalogue import Harm
from ascend_matrix.results.record.grouping import fold, grouped

_LABELS = {Use.USE: "Also good", Use.WITH_CARE: "With care", Use.NOT_MEASURED: "Not measured", Use.AVOID: "Avoid"}
_HARMS = {Harm.WRONG: "Silently wrong results", Harm.REFUSED: "Kernels fail", Harm.INEXACT: "Inexact results"}


@dataclass(frozen=True)
class Point:
    label: str
    tone: str
    # The stacks that it is about, or that its flag harms.
    rows: Sequence[Row]
    subject: str
    reason: str = ""
    flag: Flag | None = None
    # It only repeats the table, and is left out where room is short.
    minor: bool = False

    @property
    def evidence(self) -> str:
        """What the verdict rests on. Empty where nothing ran."""
        return "".join(row.cell.evidence.value for row in self.rows[:1] if row.cell.evidence.strength)

    @property
    def heading(self) -> str:
        return self.subject + f" ({self.evidence} evidence)" * bool(self.evidence and not self.flag)


def answer(stacks: Sequence[Row]) -> Iterator[Point]:
    bests = {chip: rows[0] for chip, rows in grouped((row for row in stacks if row.usable), _chip).items()}
    for best in bests.values():
        care = ", with care" * (best.advice.verdict is Use.WITH_CARE)
        yield Point("Use", "use", [best], _named([best]) + care, best.advice.reason + _worst_fault(best))
    if len(stacks) > 1 and all(row.advice.verdict is Use.AVOID and not row.refused for row in stacks):
        yield Point("Use", "avoid", [], "none of these stacks")
    others = (row for row in stacks if row is not bests.get(_chip(row)) and row.usable == row.advice.usable)
    groups = fold(others, lambda row: (row.verdict, row.advice.reason, row.cell.evidence))
    points = [_judged(group, bests.get(_chip(group[0]))) for group in groups]
    yield from (point for point in points if point.tone == "avoid")
    harmed = ((flag, row) for row in stacks for flag in row.advice.flags)
    for group in fold(harmed, lambda pair: (pair[0].variant, pair[0].how)):
        yield _leave_off(group[0][0], [row for _, row in group], stacks)
    yield from (point for point in points if point.tone != "avoid")


def _chip(row: Row) -> str:
    return row.cell.chip


def _named(rows: Sequence[Row]) -> str:
    return some((f"[{row.number}] {row.label}" for row in rows), 3)


def _worst_fault(row: Row) -> str:
    return "".join(f" Worst ({fault.harm.value}): {fault.title}." for fault in row.advice.faults[:1])


def _judged(rows: Sequence[Row], best: Row | None) -> Point:
    advice = rows[0].advice
    reason = f"As [{best.number}]." if best and best.advice.reason == advice.reason else advice.reason
    minor = bool(best) and advice.verdict is not Use.AVOID
    return Point(_LABELS[advice.verdict], advice.verdict.value, rows, _named(rows), reason, minor=minor)


def _leave_off(flag: Flag, harmed: Sequence[Row], stacks: Sequence[Row]) -> Point:
    where = f"{'stack' if len(harmed) == 1 else 'stacks'} {some((str(row.number) for row in harmed), 8)}"
    releases = {row.cann for row in harmed}
    if len(harmed) == sum(row.cann in releases for row in stacks) < len(stacks) and "" not in releases:
        where += f" (CANN {some(sorted(releases), 4)})"
    reason = f"{_HARMS[flag.faults[0].harm]} on {where}: {flag.reason}." + " It is on by default." * flag.on_by_default
    return Point("Leave off", "leave_off", harmed, f"{flag.variant}: {flag.how}", reason, flag)
