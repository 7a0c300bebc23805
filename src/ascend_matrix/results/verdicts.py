"""From what happened to how it is judged: verdicts of tests, the status of cells, the exit status of a run."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

from ascend_matrix.results.expectations import Expectation
from ascend_matrix.results.records import CaseResult, Cell, Evidence, Outcome, Run, Severity, Status, Verdict

FAILURES = frozenset({Outcome.FAILED, Outcome.ERROR, Outcome.CRASHED, Outcome.TIMEOUT})
# Each test is counted under exactly one of these words, in this order.
TALLY_WORDS = ("passed", "unexpected", "known", "flaky", "fixed", "unavailable", "compiled", "skipped")
_PARTIAL_WORDS = ("known", "flaky", "fixed", "unavailable", "compiled")


def verdict(test: CaseResult, expected: Sequence[Expectation]) -> Verdict:
    """Judge one test against the expectations that name it in its cell."""
    if test.outcome is Outcome.NOT_RUN:
        return Verdict.UNEXPECTED
    tried = [attempt for attempt in test.history if attempt.outcome is not Outcome.NOT_RUN]
    failed = [attempt for attempt in tried if attempt.outcome in FAILURES]
    if not failed:
        return Verdict.FIXED if expected and test.outcome is Outcome.PASSED else Verdict.OK
    # A test that fails every time, each time in another way, is a failure and no flake.
    if len(failed) < len(tried):
        return Verdict.FLAKY
    foreseen = all(any(entry.allows(attempt.kind) for entry in expected) for attempt in failed)
    return Verdict.KNOWN if foreseen else Verdict.UNEXPECTED


def judge(cell: Cell, expectations: Iterable[Expectation]) -> Cell:
    """Set each test's verdict and the cell's status. A cell that arrives as `fail` stays so: pytest itself broke."""
    if cell.evidence is Evidence.NONE:
        return cell
    entries = [entry for entry in expectations if entry.covers(cell)]
    judged = replace(
        cell,
        tests=tuple(_judge_test(test, entries) for test in cell.tests),
        unmatched=tuple(
            ", ".join(entry.tests) for entry in entries if not any(entry.names(test.id) for test in cell.tests)
        ),
    )
    if cell.status is Status.FAIL and cell.reason:
        return judged
    status, reason = _status(judged)
    return replace(judged, status=status, reason=reason)


def _judge_test(test: CaseResult, entries: Sequence[Expectation]) -> CaseResult:
    naming = sorted((entry for entry in entries if entry.names(test.id)), key=lambda entry: not entry.allows(test.kind))
    return replace(test, verdict=verdict(test, naming), expected=naming[0].reason if naming else None)


def tally_word(test: CaseResult) -> str:
    return test.outcome.value if test.verdict is Verdict.OK else test.verdict.value


def tally(tests: Iterable[CaseResult]) -> dict[str, int]:
    counts = Counter(map(tally_word, tests))
    return {word: counts[word] for word in (*TALLY_WORDS, *counts) if counts[word]}


def _status(cell: Cell) -> tuple[Status, str | None]:
    counts = tally(cell.tests)
    if not cell.tests:
        return Status.FAIL, "no test was collected"
    if "unexpected" in counts:
        return Status.FAIL, None
    limits = [f"{counts[word]} {word}" for word in _PARTIAL_WORDS if word in counts]
    if not any(test.outcome is Outcome.PASSED for test in cell.tests):
        limits.append("nothing passed")
    if any(check.severity is Severity.INCOMPATIBLE for check in cell.checks):
        limits.append("a known incompatibility")
    if cell.evidence is Evidence.HOST and cell.compiler is None:
        limits.append("no Ascend compiler checked the kernels")
    return (Status.PARTIAL, "; ".join(limits)) if limits else (Status.PASS, None)


def mark_effects(cells: Iterable[Cell]) -> tuple[Cell, ...]:
    """Say for each variant whether it changed any kernel that its baseline compiled too."""
    cells = tuple(cells)
    baselines = {_place(cell): _digests(cell) for cell in cells if cell.variant == "baseline"}

    def mark(cell: Cell) -> Cell:
        before, after = baselines.get(_place(cell), {}), _digests(cell)
        shared = before.keys() & after.keys() if cell.variant != "baseline" else set()
        return replace(cell, effect=any(before[test] != after[test] for test in shared) if shared else None)

    return tuple(map(mark, cells))


def _place(cell: Cell) -> tuple[str, ...]:
    return cell.stack, cell.chip, cell.arch, cell.evidence


def _digests(cell: Cell) -> dict[str, str]:
    # A flaky test may have stopped before some of its kernels, which would read as a difference.
    return {test.id: test.kernels for test in cell.tests if test.kernels and test.verdict is not Verdict.FLAKY}


def exit_status(run: Run, npu_required: bool) -> int:
    failing = {Status.FAIL, Status.BROKEN} | ({Status.NOT_RUN} if npu_required else set())
    executed = any(test.outcome not in (Outcome.SKIPPED, Outcome.NOT_RUN) for cell in run.cells for test in cell.tests)
    return int(run.interrupted or not executed or any(cell.status in failing for cell in run.cells))
