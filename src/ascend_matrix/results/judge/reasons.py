"""Reasons, as the gate and the exit status give them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace

from ascend_matrix.results.judge.merge import missing_cells
from ascend_matrix.results.judge.verdicts import launched_nothing, tally, unchecked_as
from ascend_matrix.results.record.records import (
    RULES,
    CaseResult,
    Cell,
    Evidence,
    Outcome,
    Reason,
    Run,
    Status,
    Verdict,
)


def about(cell: Cell, kind: str, message: str, test: CaseResult | None = None) -> Reason:
    return Reason(
        kind=kind,
        test=test.id if test else None,
        feature=test.feature if test else None,
        message=message,
        cells=(cell.name,),
    )


def gather(reasons: Iterable[Reason]) -> tuple[Reason, ...]:
    """Say each thing once, with all of its cells."""
    cells: dict[Reason, dict[str, None]] = defaultdict(dict)
    for reason in reasons:
        cells[replace(reason, cells=())].update(dict.fromkeys(reason.cells))
    return tuple(replace(reason, cells=tuple(names)) for reason, names in cells.items())


def exit_status(run: Run) -> int:
    return int(bool(exit_reasons(run)))


def exit_reasons(run: Run) -> tuple[Reason, ...]:
    """Empty for a run that succeeds."""
    refused = (one for cell in run.cells for one in _unchecked_in(cell) if run.strict or _fails_unasked(cell, one.kind))
    return gather((*_failures(run), *refused))


def _fails_unasked(cell: Cell, kind: str) -> bool:
    """Whether the compiler's output went unchecked although the user could take it for checked."""
    # The bundled suite has tests of what only a chip can run, so that its table shows them.
    gap = kind == "compiled" and cell.provenance.suite != "bundled" and cell.provenance.executor != "linalg"
    return cell.rules >= RULES and (kind == "fallback" or (gap and cell.evidence is Evidence.HOST))


def unchecked(run: Run) -> tuple[Reason, ...]:
    """What `--strict` refuses, less what the expectations excuse."""
    return gather(reason for cell in run.cells for reason in _unchecked_in(cell))


def _failures(run: Run) -> Iterator[Reason]:
    if run.interrupted:
        yield Reason(kind="interrupted", message="the run ended before all of its cells did")
    for name in () if run.shard else missing_cells(run):
        yield Reason(kind="missing", message="the cell was planned, and has no results", cells=(name,))
    for cell in run.cells:
        if cell.status in (Status.FAIL, Status.BROKEN):
            count = tally(cell.tests).get("unexpected", 0)
            yield about(cell, cell.status.value, cell.reason or f"unexpected results: {count:,}")
        elif cell.status is Status.NOT_RUN and run.npu_required:
            yield _not_run(cell)
    if run.cells and all(cell.tests and cell.provenance.only_affected for cell in run.cells):
        return
    if not any(_is_checked(cell, test) for cell in run.cells for test in cell.tests):
        yield Reason(kind="nothing_checked", message="no test passed, so the run has checked nothing")
    elif _launched_nothing(run):
        yield Reason(kind="nothing_launched", message="no test launched a kernel, so the run has checked no kernel")


def _launched_nothing(run: Run) -> bool:
    """A rerun of failures is only a part of a run, and one with `--evidence compile` was not to launch any."""
    cells = [cell for cell in run.cells if cell.tests and cell.evidence.runs_kernels]
    asked = (
        cell.rules >= RULES and not cell.provenance.only_failed and "no_kernel" not in cell.excused for cell in cells
    )
    return any(asked) and launched_nothing(test for cell in cells for test in cell.tests)


def _is_checked(cell: Cell, test: CaseResult) -> bool:
    if test.outcome is Outcome.UNAVAILABLE:
        # The bundled suite probes for each feature, which answers a question about a few of them.
        return cell.provenance.suite == "bundled" and cell.filtered
    if test.outcome is Outcome.COMPILED:
        return not cell.evidence.runs_kernels
    if test.verdict is Verdict.KNOWN:
        # A selection of the bundled suite may be run just to see one known fault.
        return cell.provenance.suite == "bundled" or test.symptom in test.excused
    return test.outcome not in (Outcome.SKIPPED, Outcome.NOT_RUN)


def _not_run(cell: Cell) -> Reason:
    return about(cell, "not_run", f"the stack did not run: {cell.reason}")


def _unchecked_in(cell: Cell) -> Iterator[Reason]:
    if cell.status is Status.NOT_RUN and "not_run" not in cell.excused:
        yield _not_run(cell)
    if cell.tests and "no_kernel" not in cell.excused and not cell.provenance.only_affected:
        if cell.evidence.runs_kernels and launched_nothing(cell.tests):
            yield about(cell, "no_kernel", "no test launched a kernel, so the cell says nothing about the stack")
        elif not cell.evidence.runs_kernels and not any(test.outcome is Outcome.COMPILED for test in cell.tests):
            yield about(cell, "no_kernel", "no test compiled a kernel, so the cell says nothing about the stack")
    for test in cell.tests:
        for kind, message in _unchecked_by(test, cell):
            if kind not in test.excused:
                yield replace(about(cell, kind, message, test), outcome=test.outcome)


def _unchecked_by(test: CaseResult, cell: Cell) -> Iterator[tuple[str, str]]:
    asked_for = test.outcome is Outcome.COMPILED and not cell.evidence.runs_kernels
    if unchecked_as(test) in (Outcome.UNAVAILABLE, Outcome.COMPILED) and not asked_for:
        yield unchecked_as(test), test.message
    if cell.rules >= RULES and test.outcome is Outcome.PASSED:
        yield from (("fallback", reason) for reason in test.fallbacks)
    if cell.rules >= RULES and test.verdict is Verdict.FLAKY:
        yield "flaky", test.last_failure.key_line
    known_overrun = test.verdict is Verdict.KNOWN and test.failure and test.failure.overrun_bytes
    for hazard in test.hazards:
        if not (known_overrun and hazard.kind == "overrun"):
            yield hazard.kind, hazard.message
