"""Reasons and changes in the order in which they matter, with equal ones said once."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from ascend_matrix.report.text import plural, some, spaced
from ascend_matrix.results.record.grouping import fold, grouped
from ascend_matrix.results.record.records import ChangeKind, Diff, Outcome, Reason

# Tests that now fail come first, above those that became unavailable.
_WORSE = (
    *("regressed", "worsened", "new_failure", "changed_kind", "new_flake"),
    *("now_unavailable", "vanished", "new_hazard", "weaker_evidence", "less_accurate"),
)
# Any other reason stands between those and these.
_LATER = ("fixed", "not_comparable", "more_buffer", "added", "still_failing")
_RANKS = {kind: rank for rank, kind in enumerate((*_WORSE, None, *_LATER))}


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


def kind_of(item: Reason) -> str:
    """Finer than its own kind, where that would mislead a reader."""
    if item.kind == ChangeKind.REGRESSED and item.outcome is Outcome.UNAVAILABLE:
        return "now_unavailable"
    if item.kind == "compiled" and item.test and item.test.endswith(".py"):
        return "not_imported"
    return "host_gap" if item.kind == "compiled" and item.outcome is Outcome.SKIPPED else str(item.kind)


def by_urgency(items: Iterable[Reason]) -> list[Reason]:
    groups = sorted(fold(items, kind_of), key=lambda group: _RANKS.get(kind_of(group[0]), _RANKS[None]))
    return [item for group in groups for item in group]


def in_short(diff: Diff) -> str:
    """What a comparison opens with: whether anything regressed, and how many tests or cells each kind has."""
    kinds = grouped(by_urgency(diff.changes), kind_of)
    counts = (f"{len({one.test or one.cells for one in own}):,} {spaced(kind)}" for kind, own in kinds.items())
    calm = "Nothing that could be compared regressed. " if "not_comparable" in kinds else "Nothing regressed. "
    return calm * kinds.keys().isdisjoint(_WORSE) + f"{', '.join(counts)}." if kinds else "No result changed."


def statements(items: Iterable[Reason]) -> dict[str, list[Statement]]:
    """Group by kind, then by message."""
    groups: dict[str, list[Statement]] = defaultdict(list)
    for alike in fold(by_urgency(items), lambda item: (kind_of(item), item.message)):
        first = alike[0]
        tests = list(dict.fromkeys(item.test for item in alike if item.test))
        cells = list(dict.fromkeys(cell for item in alike for cell in item.cells))
        groups[kind_of(first)].append(Statement(first.message, tests, cells, first.feature, first.before, first.after))
    return groups
