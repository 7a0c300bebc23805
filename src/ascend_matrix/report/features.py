"""Features by stacks: what each stack can do, and since which release."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from packaging.version import InvalidVersion, Version

from ascend_matrix.report.table import Row
from ascend_matrix.results.records import CaseResult, Evidence, Outcome, Verdict
from ascend_matrix.results.verdicts import tally

MARKS = {
    "pass": "every test that ran passed",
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
    # The variants under which it passes, where it does not under all.
    only_with: tuple[str, ...]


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
    return Support(mark, sum(test.outcome is Outcome.PASSED for test in tests), len(tests), passing)


def _mark(tests: Sequence[CaseResult]) -> str:
    counts = tally(tests)
    if "unexpected" in counts:
        unexpected = {test.outcome for test in tests if test.verdict is Verdict.UNEXPECTED}
        return "not_run" if unexpected == {Outcome.NOT_RUN} else "fail"
    if "passed" in counts or "fixed" in counts:
        otherwise = "partial" if "unavailable" in counts or "compiled" in counts else "pass"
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
    variants = dict.fromkeys(variant for entry in support if entry for variant in entry.only_with)
    return f"can pass with {', '.join(variants)}" if variants else ""
