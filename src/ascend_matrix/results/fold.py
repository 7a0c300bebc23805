"""Fold a `--failed` rerun into the cell that it repeats, keeping both attempts."""

from dataclasses import replace

from ascend_matrix.results.across_cells import with_tests
from ascend_matrix.results.records import FAILURES, Attempt, CaseResult, Cell, Outcome, Verdict


def fold(cell: Cell, rerun: Cell) -> Cell:
    if not cell.tests:
        return rerun
    later = {test.id: test for test in rerun.tests}
    # A file that failed to import has no entry of its own once it imports.
    imported = {name.partition("::")[0] for name in later}
    for test in cell.tests:
        if test.id in imported - later.keys():
            later[test.id] = CaseResult(id=test.id, feature=test.feature, outcome=Outcome.PASSED, verdict=Verdict.OK)
    tests = [_both(test, later.pop(test.id)) if test.id in later else test for test in cell.tests]
    files = rerun.provenance.project_files | cell.provenance.project_files
    folded = replace(
        cell,
        duration=round(cell.duration + rerun.duration, 1),
        rerun_logs=(*cell.rerun_logs, *filter(None, (rerun.logs, *rerun.rerun_logs))),
        provenance=replace(cell.provenance, project_files=files),
    )
    if rerun.stopped and not cell.stopped:
        folded = replace(folded, status=rerun.status, reason=f"in the rerun, {rerun.reason}")
    return with_tests(folded, (*tests, *later.values()))


def _both(first: CaseResult, second: CaseResult) -> CaseResult:
    if Outcome.NOT_RUN in (first.outcome, second.outcome):
        return second if first.outcome is Outcome.NOT_RUN else first
    attempts = tuple(
        Attempt(outcome=tried.outcome, message=tried.message, kind=tried.kind, duration=tried.duration)
        for tried in (*first.history, *second.history)
    )
    failed = {tried.outcome in FAILURES for tried in attempts}
    if len(failed) > 1:
        return replace(second, attempts=attempts, verdict=Verdict.FLAKY)
    worse = first if first.verdict is Verdict.UNEXPECTED else second
    return replace(second, attempts=attempts, verdict=worse.verdict, objection=worse.objection)
