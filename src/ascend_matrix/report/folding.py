"""Equal things are said once, and a variant is described by how it differs from the baseline."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from ascend_matrix.report.table import Entry, Row
from ascend_matrix.report.text import plural, some
from ascend_matrix.results.record.records import FAILURES, CaseResult, ChangeKind, Diff, Outcome, Reason, Verdict

_Item = TypeVar("_Item")


def fold(items: Iterable[_Item], key: Callable[[_Item], Hashable]) -> list[list[_Item]]:
    groups: dict[Hashable, list[_Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return list(groups.values())


def _fingerprint(row: Row, variant: str) -> int | None:
    return row.entries[variant].fingerprint if variant in row.entries else None


def fold_rows(rows: Sequence[Row], variants: Sequence[str]) -> list[list[Row]]:
    return fold(rows, lambda row: tuple(_fingerprint(row, variant) for variant in variants))


def fold_variants(rows: Sequence[Row], variants: Sequence[str]) -> list[list[str]]:
    """Variants with the same results on every stack share a column, which the first of them names."""
    return fold(variants, lambda variant: tuple(_fingerprint(row, variant) for row in rows))


def folded_variants(rows: Sequence[Row], columns: Sequence[Sequence[str]]) -> list[str]:
    """A sentence for each variant that has no column of its own."""

    def is_idle(variant: str) -> bool:
        return all(row.entries[variant].cell.effect is False for row in rows if variant in row.entries)

    return [
        f"{variant} has no effect." if is_idle(variant) else f"{variant} gives the same results as {first}."
        for first, *others in columns
        for variant in others
    ]


@dataclass(frozen=True)
class Contrast:
    """How a cell differs from the reference of its row."""

    # The gravest first.
    phrases: list[str]
    # worse, other, better or same.
    tone: str
    # The ids of the tests that ended differently.
    tests: frozenset[str] = frozenset()


def contrast(entry: Entry, reference: Entry) -> Contrast | None:
    """None for the reference itself, and where one of the two has no tests to compare."""
    cell = entry.cell
    if entry is reference or cell.stopped or reference.cell.stopped or not (cell.tests and reference.cell.tests):
        return None
    before, after = ({test.id: test for test in one.cell.tests} for one in (reference, entry))
    found = {name: _move(before.get(name), after.get(name)) for name in before | after}
    moves = {name: move for name, move in found.items() if move}
    counts = Counter(moves.values())
    phrases = {
        "miscompiles": f"miscompiles {plural(counts['miscompiles'], 'test')}",
        "breaks": f"breaks {plural(counts['breaks'], 'test')}",
        "mends": f"{counts['mends']:,} more passed",
        "other": plural(counts["other"], "other change" if len(counts) > 1 else "changed result"),
    }
    if not moves:
        return Contrast(["no effect" if cell.effect is False else "same as " + reference.cell.variant], "same")
    tone = "worse" if counts["miscompiles"] or counts["breaks"] else "better" if counts["mends"] else "other"
    return Contrast([phrase for move, phrase in phrases.items() if counts[move]], tone, frozenset(moves))


def _move(before: CaseResult | None, after: CaseResult | None) -> str | None:
    if before is None or after is None:
        return "other"
    if (before.outcome, before.verdict, before.kind) == (after.outcome, after.verdict, after.kind):
        return None
    # A flake, or a test that a busy machine ended at the time limit, says nothing about the variant.
    if any(test.verdict is Verdict.FLAKY or test.outcome is Outcome.TIMEOUT for test in (before, after)):
        return "other"
    if after.outcome in FAILURES and before.outcome is Outcome.PASSED:
        return "miscompiles" if after.layer == "compiler" else "breaks"
    return "mends" if after.outcome is Outcome.PASSED and before.outcome is not Outcome.PASSED else "other"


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


def the_rest(left_out: Sequence[Statement]) -> str:
    """Stand for statements that there is no room for, without hiding which features they are about."""
    features = dict.fromkeys(statement.feature for statement in left_out if statement.feature)
    return f"and {len(left_out):,} more" + (f", about {some(features, 300)}" if features else "")


def what_differs(diff: Diff) -> list[str]:
    lines = list(diff.components)
    for build in diff.builds:
        files = {"changed": build.changed, "added": build.added, "removed": build.removed}
        lines += [f"Files {word}: {some(names, 20)}" for word, names in files.items() if names]
    return lines


def _kind(item: Reason) -> str:
    lost = item.kind == ChangeKind.REGRESSED and item.outcome is Outcome.UNAVAILABLE
    return "now_unavailable" if lost else str(item.kind)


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
