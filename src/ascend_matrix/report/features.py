"""Features by stacks: what each stack can do, and since which release."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from packaging.version import InvalidVersion, Version

from ascend_matrix.report.table import Row
from ascend_matrix.results.advise.advice_faults import BASELINE
from ascend_matrix.results.judge.verdicts import tally
from ascend_matrix.results.record.records import CaseResult, Evidence, Outcome, Verdict

MARKS = {
    "pass": "every test that ran passed",
    "no_kernel": "the tests passed, but launched no kernel",
    "partial": "some tests passed, and the others are unavailable or only compiled",
    "known": "a known failure",
    "flaky": "attempts disagree",
    "fail": "an unexpected failure",
    "unavailable": "the stack lacks it",
    "compiled": "compiled, but not run",
    "skipped": "every test was skipped",
    "not_run": "some tests have no result",
}


@dataclass(frozen=True)
class Support:
    """One feature on one stack, over all of its variants."""

    mark: str
    passed: int
    total: int
    # The variants under which it passes and those under which it does not, where there are both.
    only_with: tuple[str, ...]
    not_with: tuple[str, ...]
    # The operations that our code computed in place of the stack's.
    stand_ins: tuple[str, ...]


@dataclass(frozen=True)
class Feature:
    name: str
    # One for each row; None where the stack has no test of it.
    support: tuple[Support | None, ...]
    note: str

    @property
    def marks(self) -> tuple[str | None, ...]:
        return tuple(support.mark if support else None for support in self.support)

    @property
    def passes_everywhere(self) -> bool:
        return set(self.marks) == {"pass"}

    @property
    def stand_ins(self) -> list[str]:
        return sorted({name for support in self.support if support for name in support.stand_ins})

    @property
    def interest(self) -> tuple[bool, ...]:
        """Sorts first what fails unexpectedly, depends on a variant or differs between stacks."""
        by_variant = any(support.only_with for support in self.support if support)
        differs = len(set(self.marks)) > 1
        return "fail" not in self.marks, not by_variant, not differs, self.passes_everywhere, not self.stand_ins


def features_of(rows: Sequence[Row]) -> list[Feature]:
    columns = [_column(row) for row in rows]
    releases = [_release(row) for row in rows]
    features = []
    for name in sorted({name for column in columns for name in column}):
        support = tuple(column.get(name) for column in columns)
        notes = (_history(support, releases), _variant_note(support))
        features.append(Feature(name, support, "; ".join(filter(None, notes))))
    return features


def _column(row: Row) -> dict[str, Support]:
    tests: dict[str, dict[str, list[CaseResult]]] = defaultdict(lambda: defaultdict(list))
    for variant, entry in row.entries.items():
        for test in entry.cell.tests:
            tests[test.feature][variant].append(test)
    return {feature: _support(by_variant) for feature, by_variant in tests.items()}


def _support(by_variant: Mapping[str, Sequence[CaseResult]]) -> Support:
    tests = [test for group in by_variant.values() for test in group]
    mark = _mark(tests)
    passing = () if mark == "pass" else tuple(name for name, group in by_variant.items() if _mark(group) == "pass")
    return Support(
        mark,
        sum(test.outcome is Outcome.PASSED for test in tests),
        len(tests),
        only_with=passing,
        not_with=tuple(name for name in by_variant if passing and name not in passing),
        stand_ins=tuple(sorted({name for test in tests for name in test.stand_ins or ()})),
    )


def _mark(tests: Sequence[CaseResult]) -> str:
    counts = tally(tests)
    if "unexpected" in counts:
        unexpected = {test.outcome for test in tests if test.verdict is Verdict.UNEXPECTED}
        return "not_run" if unexpected == {Outcome.NOT_RUN} else "fail"
    if "passed" in counts or "fixed" in counts:
        otherwise = "partial" if "unavailable" in counts or "compiled" in counts else "pass"
        if otherwise == "pass" and all(test.launches == 0 for test in tests if test.outcome is Outcome.PASSED):
            otherwise = "no_kernel"
        return next((word for word in ("flaky", "known") if word in counts), otherwise)
    return next((word for word in ("flaky", "known", "compiled", "unavailable") if word in counts), "skipped")


def _release(row: Row) -> Version | None:
    if row.cell.pins is None or row.cell.evidence is Evidence.CUDA:
        return None
    try:
        return Version(row.cell.pins.triton_ascend)
    except InvalidVersion:
        return None


def _history(support: Sequence[Support | None], releases: Sequence[Version | None]) -> str:
    """Say "since" or "gone in" only where the measured releases fall cleanly on two sides."""
    measured = [
        (release, entry.mark)
        for entry, release in zip(support, releases, strict=True)
        if entry and release and entry.mark not in ("skipped", "not_run")
    ]
    lacking = [release for release, mark in measured if mark == "unavailable"]
    having = [release for release, mark in measured if mark != "unavailable"]
    if lacking and having and max(lacking) < min(having):
        return f"since {min(having)}"
    if lacking and having and max(having) < min(lacking):
        return f"gone in {min(lacking)}"
    return ""


def _variant_note(support: Sequence[Support | None]) -> str:
    mended = [name for one in support if one and BASELINE not in one.only_with for name in one.only_with]
    spoilt = [name for one in support if one and BASELINE in one.only_with for name in one.not_with]
    notes = {"can pass with": _simplest(mended), "does not pass with": _simplest(spoilt)}
    return "; ".join(f"{words} {', '.join(variants)}" for words, variants in notes.items() if variants)


def _simplest(variants: Sequence[str]) -> list[str]:
    """Without "a+b" where "a" is among them."""
    parts = {name: set(name.split("+")) for name in variants}
    return [name for name in parts if not any(other < parts[name] for other in parts.values())]
