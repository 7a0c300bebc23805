"""How well one stack supports a feature. `suggest`, docs/features.md and every report of a run share this model."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from ascend_matrix.results.advise.findings import counts_against_stack, harm_of
from ascend_matrix.results.judge.catalogue import Harm
from ascend_matrix.results.record.records import BASELINE, CaseResult, Cell, Outcome, Verdict

MARKS = {
    "works": "every test passed",
    "faults": "it works, but some of its tests fail: by known faults, or under a flag",
    "partial": "some tests passed, and the stack lacks what the others need",
    "unchecked": "nothing failed, but it was not checked as deeply: not all of it ran as an Ascend compiler built it",
    "flaky": "attempts disagree",
    "fails": "no test gave a usable result, or one failed unexpectedly",
    "unavailable": "the stack lacks it",
    "not_run": "no test has a result",
}


@dataclass(frozen=True, slots=True, kw_only=True)
class Support:
    """Under `baseline` or, where the feature is usable only with a flag, under that variant."""

    mark: str = "not_run"
    total: int = 0
    passed: int = 0
    # The passes that ran as an Ascend compiler built them. Checking less can never raise this count.
    proven: int = 0
    # Off in the last digits only.
    inexact: int = 0
    failed: int = 0
    unavailable: int = 0
    # It fails in the Ascend compiler, which a stack that was checked without one cannot show.
    fails_in_compiler: bool = False
    # The operations that our code computed in its passes, in place of the stack's.
    stand_ins: tuple[str, ...] = ()
    only_with: str | None = None
    # The variants under which more of its tests pass, and those under which fewer do.
    better_with: tuple[str, ...] = ()
    worse_with: tuple[str, ...] = ()

    @property
    def usable(self) -> bool:
        """A known fault has a condition, so no number of its reproducers outweighs a test that passed."""
        return self.mark != "fails" and bool(self.passed or self.inexact)


def support_of(cells: Sequence[Cell]) -> dict[str, Support]:
    """By feature, for the cells of one stack."""
    tests: dict[str, dict[str, list[CaseResult]]] = defaultdict(lambda: defaultdict(list))
    for cell in sorted(cells, key=lambda cell: cell.variant != BASELINE):
        for test in cell.tests:
            tests[test.feature][cell.variant].append(test)
    compiled = all(cell.had_compiler for cell in cells if cell.tests)
    return {
        feature: _over_variants({variant: _support(own, compiled) for variant, own in by_variant.items()})
        for feature, by_variant in sorted(tests.items())
    }


def _over_variants(by_variant: dict[str, Support]) -> Support:
    plain = next(iter(by_variant.values()))
    better = tuple(name for name, one in by_variant.items() if one.usable and one.passed > plain.passed)
    worse = tuple(name for name, one in by_variant.items() if one.passed < plain.passed and one.mark != "not_run")
    if better and not plain.usable:
        return replace(by_variant[better[0]], only_with=better[0], better_with=better)
    mark = "faults" if worse and plain.mark == "works" else plain.mark
    return replace(plain, mark=mark, better_with=better, worse_with=worse)


def _support(tests: Sequence[CaseResult], compiled: bool) -> Support:
    passes = [test for test in tests if test.outcome is Outcome.PASSED and not test.passed_without_kernel]
    failures = list(filter(counts_against_stack, tests))
    inexact = sum(harm_of(test) is Harm.INEXACT for test in failures)
    proven = sum(test.executor != "linalg" for test in passes) if compiled else 0
    mark = _mark(tests, failures, usable=bool(passes or inexact), shallow=proven < len(passes))
    return Support(
        mark=mark,
        total=len(tests),
        passed=len(passes),
        proven=proven,
        inexact=inexact,
        failed=len(failures) - inexact,
        unavailable=sum(test.outcome is Outcome.UNAVAILABLE for test in tests),
        fails_in_compiler=mark == "fails" and any("compiler" in (test.layer, test.stage) for test in failures),
        stand_ins=tuple(sorted({name for test in passes for name in test.stand_ins or ()})),
    )


def _mark(tests: Sequence[CaseResult], failures: Sequence[CaseResult], *, usable: bool, shallow: bool) -> str:
    outcomes, verdicts = {test.outcome for test in tests}, {test.verdict for test in tests}
    if any(test.verdict is Verdict.UNEXPECTED for test in failures):
        return "fails"
    if Verdict.FLAKY in verdicts:
        return "flaky"
    if failures:
        return "faults" if usable else "fails"
    if shallow or Outcome.COMPILED in outcomes or (Outcome.PASSED in outcomes and not usable):
        return "unchecked"
    if Outcome.UNAVAILABLE in outcomes:
        return "partial" if usable else "unavailable"
    if not usable:
        return "not_run"
    # What is still unexpected was cut short, or met a fault of ours.
    return "unchecked" if Verdict.UNEXPECTED in verdicts else "works"
