"""The search for the first bad one of several builds. It knows builds by their place in the order, and runs none."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from ascend_matrix.results.compare.diff import diff_pairs
from ascend_matrix.results.compare.gate import rule_on_changes
from ascend_matrix.results.compare.pairing import pair_cells
from ascend_matrix.results.record.records import Cell, Change, Outcome, Run

# The tests to run in each cell, by the cell's name.
Sought = Mapping[str, tuple[str, ...]]
# Runs one build: on all that was selected, or on the tests that are sought.
Measure = Callable[[int, Sought | None], Run]


def sought_in(changes: Sequence[Change]) -> Sought:
    """Each changed test in one cell that shows the change, and so in as few cells as come easily."""
    sought: dict[str, dict[str, None]] = {}
    for change in changes:
        if change.test:
            cell = next((name for name in change.cells if name in sought), change.cells[0])
            sought.setdefault(cell, {})[change.test] = None
    return {cell: tuple(tests) for cell, tests in sought.items()}


def narrowed(run: Run, sought: Sought | None) -> list[Cell]:
    """Only the tests that are sought, and the files that hold them, which may fail to import."""
    if sought is None:
        return list(run.cells)
    cells = []
    for cell in (cell for cell in run.cells if cell.name in sought):
        names = {*sought[cell.name], *(test.partition("::")[0] for test in sought[cell.name])}
        cells.append(replace(cell, tests=tuple(test for test in cell.tests if test.id in names)))
    return cells


@dataclass
class Bisection:
    count: int
    measure: Measure
    say: Callable[[int, str], None]
    sought: Sought | None = None
    runs: dict[int, Run] = field(default_factory=dict)
    # Why each of these builds could not be judged.
    skipped: dict[int, str] = field(default_factory=dict)
    good: int | None = None
    bad: int | None = None

    def search(self) -> None:
        """Leaves `good` and `bad` as close as the builds that run allow. `bad` stays None if nothing regressed."""
        first = self.good = next((index for index in range(self.count) if self._runs(index)), None)
        if first is None:
            return
        self.say(first, "taken as good")
        last = next((index for index in range(self.count - 1, first, -1) if self._runs(index)), None)
        if last is None:
            return
        self._place(last, first)
        if self.bad is None:
            return
        self.sought = sought_in(self.regressions(first, last))
        while open_ := [index for index in range((self.good or first) + 1, self.bad) if index not in self.skipped]:
            middle = open_[len(open_) // 2]
            if self._runs(middle):
                self._place(middle, first)

    def regressions(self, before: int, after: int) -> list[Change]:
        """What would block the later build, were the earlier one its baseline."""
        # The logs only explain a change, which takes time.
        old, new = ([replace(c, logs=None) for c in narrowed(self.runs[one], self.sought)] for one in (before, after))
        diff = diff_pairs(pair_cells(old, new, {}), before="", after="")
        return [change for change, blocks in rule_on_changes(diff, new) if blocks and change.test]

    def _place(self, index: int, first: int) -> None:
        changed = {change.test for change in self.regressions(first, index)}
        self.say(index, f"bad, in {len(changed):,} of the tests" if changed else "good")
        if changed:
            self.bad = index
        else:
            self.good = index

    def _runs(self, index: int) -> bool:
        run = self.runs[index] = self.measure(index, self.sought)
        why = next(filter(None, map(_why_unusable, run.cells)), None)
        if why:
            self.skipped[index] = why
            self.say(index, f"stepped over: {why}")
        return not why


def _why_unusable(cell: Cell) -> str | None:
    if cell.stopped:
        return cell.reason or cell.status.value
    return "some tests have no result" if any(test.outcome is Outcome.NOT_RUN for test in cell.tests) else None
