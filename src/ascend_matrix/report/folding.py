"""Reasons and changes in the order in which they matter, with equal ones said once."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from ascend_matrix.report.text import plural, some
from ascend_matrix.results.record.grouping import fold
from ascend_matrix.results.record.records import ChangeKind, Diff, Outcome, Reason

_NOW_FAILING = (
    ChangeKind.REGRESSED,
    ChangeKind.WORSENED,
    ChangeKind.NEW_FAILURE,
    ChangeKind.CHANGED_KIND,
    ChangeKind.NEW_FLAKE,
)


@dataclass(frozen=True)
class Statement:
    message: str
    tests: list[str]
    cells: list[str]
    feature: str | None = None
    # Its first test on each side of a comparison.
    before: str = ""
    after: str = ""

    @property
    def reach(self) -> str:
        return reach([self])


def reach(group: Sequence[Statement]) -> str:
    """Such as "12 tests in 4 cells"."""
    tests, cells = {test for one in group for test in one.tests}, {cell for one in group for cell in one.cells}
    return " in ".join(plural(len(names), noun) for names, noun in ((tests, "test"), (cells, "cell")) if names)


def what_differs(diff: Diff) -> list[str]:
    lines = list(diff.components)
    for build in diff.builds:
        files = {"changed": build.changed, "added": build.added, "removed": build.removed}
        lines += [f"Files {word}: {some(names, 20)}" for word, names in files.items() if names]
    return lines


def _kind(item: Reason) -> str:
    """Finer than its own kind, where that would mislead a reader."""
    if item.kind == ChangeKind.REGRESSED and item.outcome is Outcome.UNAVAILABLE:
        return "now_unavailable"
    if item.kind == "compiled" and item.test and item.test.endswith(".py"):
        return "not_imported"
    return "host_gap" if item.kind == "compiled" and item.outcome is Outcome.SKIPPED else str(item.kind)


def by_urgency(items: Iterable[Reason]) -> list[Reason]:
    """Tests that now fail come first, above those that became unavailable. Otherwise the kinds keep their order."""
    groups = sorted(fold(items, _kind), key=lambda group: _kind(group[0]) not in _NOW_FAILING)
    return [item for group in groups for item in sorted(group, key=lambda item: item.message)]


def statements(items: Iterable[Reason]) -> dict[str, list[Statement]]:
    """Group by kind, then by message."""
    groups: dict[str, list[Statement]] = defaultdict(list)
    for alike in fold(by_urgency(items), lambda item: (_kind(item), item.message)):
        first = alike[0]
        tests = list(dict.fromkeys(item.test for item in alike if item.test))
        cells = list(dict.fromkeys(cell for item in alike for cell in item.cells))
        groups[_kind(first)].append(Statement(first.message, tests, cells, first.feature, first.before, first.after))
    return groups
