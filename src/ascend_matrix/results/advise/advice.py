"""What to do with each stack of a run, on each chip, in words."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import Enum
from functools import cached_property

from ascend_matrix.plan.declared import newness
from ascend_matrix.results.advise.diagnosis import diagnose
from ascend_matrix.results.advise.findings import Finding, Flag, faults_in, flags_to_leave_off, harm_of
from ascend_matrix.results.advise.support import Support, support_of
from ascend_matrix.results.judge.catalogue import Harm
from ascend_matrix.results.judge.verdicts import unchecked_as
from ascend_matrix.results.record.grouping import fold
from ascend_matrix.results.record.records import (
    BASELINE,
    FAILURES,
    CaseResult,
    Cell,
    Evidence,
    Outcome,
    Severity,
    Status,
    Verdict,
)


class Use(str, Enum):
    """Best first."""

    USE = "use"
    WITH_CARE = "use with care"
    NOT_MEASURED = "not measured"
    AVOID = "avoid"


@dataclass(frozen=True, kw_only=True)
class Advice:
    verdict: Use
    # One sentence.
    reason: str
    # The cells with the stack's strongest evidence, and the one under `baseline` that has the fewest passes.
    cells: Sequence[Cell]
    cell: Cell
    # Under `baseline`, worst first.
    faults: tuple[Finding, ...]
    flags: tuple[Flag, ...]
    # It was measured by an older suite or plugin, and these of its tests do not count for its rank.
    is_stale: bool = False
    doubted: frozenset[str] = frozenset()

    @property
    def usable(self) -> bool:
        return self.verdict in (Use.USE, Use.WITH_CARE)

    @property
    def passed(self) -> int:
        return _passes(self.cell)

    @cached_property
    def features(self) -> dict[str, Support]:
        return support_of(self.cells)

    @cached_property
    def merit(self) -> tuple[object, ...]:
        """Higher is better. What checking less could improve, such as a count of faults, comes after what it lowers."""
        return (
            self.usable,
            self.verdict is not Use.AVOID,
            self.cell.evidence.strength,
            self.cell.had_compiler,
            sum(test.outcome is Outcome.PASSED for test in _checked(self.cell, self.doubted)),
            sum(len(_checked(cell, self.doubted)) for cell in self.cells),
            not self.is_stale,
            self.cell.provenance.built_from is None,
            self.verdict is Use.USE,
            -sum(fault.harm is Harm.WRONG for fault in self.faults),
            -len(self.flags),
            newness(self.cell.pins) if self.cell.pins else (),
        )


def advise(cells: Iterable[Cell]) -> list[Advice]:
    """One piece of advice for each stack and chip, best first."""
    stacks = fold(cells, lambda cell: (cell.stack, cell.chip))
    return sorted(map(advise_stack, stacks), key=lambda advice: advice.merit, reverse=True)


def advise_stack(cells: Sequence[Cell]) -> Advice:
    """For the judged cells of one stack. Only those with its strongest evidence count."""
    strength = max(cell.evidence.strength for cell in cells)
    strongest = [cell for cell in cells if cell.evidence.strength == strength]
    plain = [cell for cell in strongest if cell.variant == BASELINE] or strongest
    faults, flags = faults_in(plain), flags_to_leave_off(strongest)
    verdict, reason = _to_avoid(cells, plain) or _unmeasured(plain, faults) or _measured(plain, cells, faults)
    weakest = min(plain, key=_passes)
    return Advice(verdict=verdict, reason=reason, cells=strongest, cell=weakest, faults=faults, flags=flags)


def _passes(cell: Cell) -> int:
    """A pass that launched no kernel does not count."""
    return sum(test.outcome is Outcome.PASSED and not test.passed_without_kernel for test in cell.tests)


def _checked(cell: Cell, doubted: frozenset[str]) -> list[CaseResult]:
    """The tests that were taken as far as this stack can be checked."""
    answers = {Outcome.PASSED, Outcome.UNAVAILABLE, *FAILURES}
    answered = (test for test in cell.tests if test.outcome in answers and not test.passed_without_kernel)
    shallow = ("linalg",) if cell.had_compiler else ()
    return [test for test in answered if test.executor not in shallow and test.id not in doubted]


def _sentence(text: str) -> str:
    return text.strip().partition("\n")[0].partition(". ")[0].removesuffix(".") + "."


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _to_avoid(cells: Sequence[Cell], plain: Sequence[Cell]) -> tuple[Use, str] | None:
    # The host cannot see these, and only kernels that ran on a chip overrule them.
    if not any(cell.evidence is Evidence.NPU and _passes(cell) for cell in cells):
        for check in (check for cell in cells for check in cell.checks if check.severity is Severity.INCOMPATIBLE):
            return Use.AVOID, _sentence(check.message)
    for cell in plain:
        if cell.status is Status.BROKEN:
            diagnosis = diagnose(cell.reason or "")
            if not (diagnosis and diagnosis.blame == "lab"):
                return Use.AVOID, _sentence(f"It does not start: {cell.reason or 'a check failed'}")
    return None


def _unmeasured(plain: Sequence[Cell], faults: Sequence[Finding]) -> tuple[Use, str] | None:
    cell = plain[0]
    if cell.evidence is Evidence.CUDA:
        return Use.NOT_MEASURED, "It is a control on a GPU, which says nothing about Ascend."
    if any(map(_passes, plain)) or not all(fault.known for fault in faults):
        return None
    tests = [test for cell in plain for test in cell.tests]
    outcomes = {test.outcome for test in tests}
    if any(test.verdict is Verdict.UNEXPECTED and test.outcome is not Outcome.NOT_RUN for test in tests) and not faults:
        return Use.NOT_MEASURED, "No kernel passed, but nothing shows that the stack is at fault."
    if Outcome.COMPILED in {test.outcome for test in tests if not test.is_file}:
        return Use.NOT_MEASURED, "Its kernels were compiled, and none was run."
    if faults:
        return None
    if Outcome.PASSED in outcomes:
        return Use.NOT_MEASURED, "No test that passed launched a kernel."
    return Use.NOT_MEASURED, _sentence(f"Nothing ran: {cell.reason}" if cell.reason and not outcomes else "No test ran")


def _measured(plain: Sequence[Cell], cells: Sequence[Cell], faults: Sequence[Finding]) -> tuple[Use, str]:
    unexpected = [fault for fault in faults if not fault.known]
    if unexpected:
        tests = {test for fault in unexpected for test in fault.tests}
        return Use.AVOID, _sentence(f"{_counted(len(tests), 'test')} failed unexpectedly: {unexpected[0].title}")
    weakest = min(plain, key=_passes)
    if not _passes(weakest):
        return Use.AVOID, f"No kernel gave a right result on the {weakest.chip}."
    passed = f"{_passes(weakest):,} of {_counted(len(weakest.tests), 'test')} passed"
    doubts = _doubts(plain, faults)
    if doubts:
        return Use.WITH_CARE, f"{passed}, but {' and '.join(doubts)}."
    if any(_may_be_wrong(test) for cell in cells for test in cell.tests):
        return Use.USE, f"{passed} under {weakest.variant}."
    return Use.USE, f"{passed}, and no result was wrong{' beyond its last digits' if faults else ''}."


def _may_be_wrong(test: CaseResult) -> bool:
    """Under any variant, and in any attempt. A skip after a launch may hide a comparison that failed."""
    if test.outcome is Outcome.SKIPPED and test.launches:
        return True
    failed = any(attempt.outcome in FAILURES for attempt in test.history)
    return failed and not (test.verdict is Verdict.KNOWN and harm_of(test) is Harm.INEXACT)


def _doubts(plain: Sequence[Cell], faults: Sequence[Finding]) -> list[str]:
    """What keeps a stack from a plain "use": what was not checked, and the weightiest thing that was found."""
    tests = [test for cell in plain for test in cell.tests]
    harms = Counter(fault.harm for fault in faults)
    outcomes = Counter(outcome for _, outcome in {(test.id, test.outcome) for test in tests})
    compiled = {test.id for test in tests if test.outcome is Outcome.COMPILED and not test.is_file}
    unrun = {test.id for test in tests if unchecked_as(test) == "compiled"} - compiled
    flaky = {test.id for test in tests if test.flaked}
    hidden = {test.id for test in tests if test.had_wrong_values}
    fell_back = {test.id for test in tests if test.fallbacks and test.outcome is Outcome.PASSED}
    suspected = any(check.name == "suspected-incompatibility" for cell in plain for check in cell.checks)
    unchecked = {
        "it probably fails with this CANN": suspected,
        "no Ascend compiler checked them": not all(cell.had_compiler for cell in plain),
        "pytest itself failed": any(cell.status is Status.FAIL and cell.reason for cell in plain),
        f"{_counted(outcomes[Outcome.NOT_RUN], 'test')} did not run": outcomes[Outcome.NOT_RUN],
        f"the compiler's output went unchecked in {_counted(len(fell_back), 'test')}": fell_back,
        "only a part of the suite ran": any(cell.filtered for cell in plain),
    }
    found = {
        f"an xfail or a skip hides wrong values in {_counted(len(hidden), 'test')}": hidden,
        f"{_counted(harms[Harm.WRONG], 'known fault')} can be silently wrong": harms[Harm.WRONG],
        f"{_counted(harms[Harm.REFUSED], 'known fault')} can stop a kernel": harms[Harm.REFUSED],
        f"{_counted(len(flaky), 'test')} gave differing results": flaky,
        "some failed for reasons that may lie outside the stack": any(
            test.verdict is Verdict.UNEXPECTED and test.outcome is not Outcome.NOT_RUN for test in tests
        ),
        f"it lacks what {_counted(outcomes[Outcome.UNAVAILABLE], 'test')} asked for": outcomes[Outcome.UNAVAILABLE],
        f"{_counted(len(compiled), 'test')} only compiled": compiled,
        f"the host could not run {len(unrun):,} of them": unrun,
        "some passed with a warning that --strict refuses": any(test.hazards for test in tests),
    }
    return [doubt for doubts in (unchecked, found) for doubt in [text for text in doubts if doubts[text]][:1]]
