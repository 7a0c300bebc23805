"""What can be judged only with a run's cells side by side."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from ascend_matrix.results.records import CaseResult, Cell, Outcome, Verdict
from ascend_matrix.results.verdicts import status_of


def judge_together(cells: Iterable[Cell], *, shard: bool = False) -> tuple[Cell, ...]:
    """A shard lacks some stacks of its run, so it leaves the question of missing names to `merge`."""
    marked = mark_effects(cells)
    return marked if shard else _blame_missing_names(marked)


def with_tests(cell: Cell, tests: tuple[CaseResult, ...]) -> Cell:
    """The cell with other tests, and the status that follows from them."""
    status, reason = (cell.status, cell.reason) if cell.stopped else status_of(cell, tests)
    return replace(cell, tests=tests, status=status, reason=reason)


def mark_effects(cells: Iterable[Cell]) -> tuple[Cell, ...]:
    """Say for each variant whether any test ran other code than under `baseline`."""
    cells = tuple(cells)
    baselines = {_place(cell): _digests(cell) for cell in cells if cell.variant == "baseline"}

    def mark(cell: Cell) -> Cell:
        before, after = baselines.get(_place(cell), {}), _digests(cell)
        shared = before.keys() & after.keys() if cell.variant != "baseline" else set()
        return replace(cell, effect=any(before[test] != after[test] for test in shared) if shared else None)

    return tuple(map(mark, cells))


def _place(cell: Cell) -> tuple[str, ...]:
    return cell.stack, cell.chip, cell.arch, cell.evidence


def _digests(cell: Cell) -> dict[tuple[str, str | None], str]:
    """By test and executor, since two executors run different code whatever the variant."""
    # A test that flaked or was cut short may have stopped before some of its kernels, which would read as a difference.
    whole = (t for t in cell.tests if t.verdict is not Verdict.FLAKY and t.outcome is not Outcome.TIMEOUT)
    return {(test.id, test.executor): test.kernels for test in whole if test.kernels}


def _blame_missing_names(cells: Sequence[Cell]) -> tuple[Cell, ...]:
    """A name that no stack has is a slip of the suite's, such as `tl.laod`."""
    askers: dict[str, set[str]] = defaultdict(set)
    for cell in cells:
        for test in cell.tests:
            if test.missing_name:
                askers[test.missing_name].add(test.id)
    if not askers:
        return tuple(cells)
    unknown = {name for name, tests in askers.items() if not any(_gets_past(cell, tests) for cell in cells)}

    def blamed(test: CaseResult) -> CaseResult:
        if not test.missing_name or test.verdict not in (Verdict.OK, Verdict.UNEXPECTED):
            return test
        if test.missing_name in unknown and "unavailable" not in test.excused:
            objection = f"no stack of this run has {test.missing_name}, so it is the suite's fault"
            return replace(test, verdict=Verdict.UNEXPECTED, objection=objection)
        return replace(test, verdict=Verdict.OK, objection=None)

    return tuple(with_tests(cell, tuple(map(blamed, cell.tests))) for cell in cells)


def _gets_past(cell: Cell, askers: set[str]) -> bool:
    """Whether one of these tests, or of these files, found the name in this cell."""
    idle = (Outcome.UNAVAILABLE, Outcome.SKIPPED, Outcome.NOT_RUN)
    return any(
        test.id.partition("::")[0] in askers - {test.id} or (test.id in askers and test.outcome not in idle)
        for test in cell.tests
    )
