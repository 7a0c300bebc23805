"""From what happened to how it is judged: the verdicts of tests and the status of cells."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from ascend_matrix.results.judge.expectations import EXCUSABLE_IN_A_CELL, Entry, Excuse, Expectation
from ascend_matrix.results.record.grouping import grouped
from ascend_matrix.results.record.records import (
    BASELINE,
    FAILURES,
    HOST_GAP,
    CaseResult,
    Cell,
    CellFacts,
    Evidence,
    Outcome,
    RawCase,
    RawCell,
    Severity,
    Status,
    Verdict,
    fields_of,
)

# Each test is counted under exactly one of these words, in this order.
TALLY_WORDS = ("passed", "unexpected", "known", "flaky", "fixed", "unavailable", "compiled", "skipped")
_PARTIAL_WORDS = ("known", "flaky", "fixed", "unavailable", "compiled")
_PYTEST_FAILED = 1


def judge(cell: RawCell, expectations: Iterable[Entry]) -> Cell:
    """Give each test its verdict, and the cell its status."""
    entries = [entry for entry in expectations if entry.covers(cell)]
    excuses = [entry for entry in entries if isinstance(entry, Excuse)]
    ids = frozenset(test.id for test in cell.tests)
    naming, unmatched = defaultdict(list), []
    for entry in entries:
        named = entry.named_among(ids)
        for name in named:
            naming[name].append(entry)
        if ids and not named and isinstance(entry, Expectation):
            unmatched.append(", ".join(entry.tests))
    tests = tuple(_judge_test(test, cell.evidence, naming[test.id]) for test in cell.tests)
    status, reason = (cell.stopped, cell.reason) if cell.stopped else status_of(cell, tests)
    return Cell(
        **fields_of(cell, CellFacts),
        status=status,
        reason=reason,
        tests=tests,
        unmatched=tuple(unmatched),
        excused=tuple(kind for kind in EXCUSABLE_IN_A_CELL if any(entry.excuses_cell(kind) for entry in excuses)),
    )


def _judge_test(test: RawCase, evidence: Evidence, entries: Sequence[Entry]) -> CaseResult:
    entries = [entry for entry in entries if entry.applies(test, evidence)]
    naming = [entry for entry in entries if isinstance(entry, Expectation)]
    excused = {kind for entry in entries if isinstance(entry, Excuse) for kind in entry.kinds}
    naming.sort(key=lambda entry: (not entry.allows(test.kind), bool(_excess(entry, test))))
    nearest = naming[0] if naming else None
    excess = _excess(nearest, test) if nearest and nearest.allows(test.kind) else None
    excusable = dict.fromkeys((unchecked_as(test), *(hazard.kind for hazard in test.hazards)))
    fault = nearest.fault if nearest else None
    terms = [term for bound in nearest.bounds_of(test.id) for term in bound.terms()] if nearest else []
    return CaseResult(
        **fields_of(test, RawCase),
        verdict=Verdict.UNEXPECTED if excess else _verdict(test, naming),
        expected=(nearest and nearest.reason) or (fault.title if fault else None),
        fault=fault.id if fault else None,
        bound=", ".join(terms) or None,
        objection=excess,
        excused=tuple(kind for kind in excusable if kind in excused),
    )


def unchecked_as(test: RawCase) -> str:
    """The word by which `--strict` refuses a test's outcome, and an excuse names it."""
    return Outcome.COMPILED.value if test.kind == HOST_GAP else test.outcome.value


def _excess(entry: Expectation, test: RawCase) -> str | None:
    if test.outcome not in FAILURES:
        return None
    found = dict.fromkeys(text for bound in entry.bounds_of(test.id) for text in bound.excesses(test))
    return f"beyond the bound of its known failure: {'; '.join(found)}" if found else None


def _verdict(test: RawCase, expected: Sequence[Expectation]) -> Verdict:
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


def tally_word(test: CaseResult) -> str:
    return test.outcome.value if test.verdict is Verdict.OK else test.verdict.value


def tally(tests: Iterable[CaseResult]) -> dict[str, int]:
    counts = Counter(map(tally_word, tests))
    return {word: counts[word] for word in (*TALLY_WORDS, *counts) if counts[word]}


def launched_nothing(tests: Iterable[RawCase]) -> bool:
    """Whether launches were counted, and there was none."""
    return {test.launches for test in tests} - {None} == {0}


def status_of(cell: CellFacts, tests: Sequence[CaseResult]) -> tuple[Status, str | None]:
    """The status and reason of a cell that did not stop."""
    counts = tally(tests)
    if not tests:
        return Status.FAIL, "no test was collected"
    if _pytest_failed_alone(cell, tests):
        return Status.FAIL, "pytest exited with status 1 although no test failed: a plugin or a conftest failed the run"
    if "unexpected" in counts:
        return Status.FAIL, None
    limits = [f"{counts[word]} {word}" for word in _PARTIAL_WORDS if word in counts]
    gaps = sum(test.kind == HOST_GAP for test in tests)
    if gaps:
        limits.append(f"{gaps} skipped for a gap of the host")
    passes = [test for test in tests if test.outcome is Outcome.PASSED]
    if not cell.evidence.runs_kernels:
        limits.append("no kernel was run")
    elif not passes:
        limits.append("nothing passed")
    elif launched_nothing(passes):
        limits.append("no pass launched a kernel")
    if any(check.severity is Severity.INCOMPATIBLE for check in cell.checks):
        limits.append("a known incompatibility")
    if cell.evidence.on_cpu and cell.compiler is None:
        limits.append("no Ascend compiler checked the kernels")
    return (Status.PARTIAL, "; ".join(limits)) if limits else (Status.PASS, None)


def _pytest_failed_alone(cell: CellFacts, tests: Sequence[RawCase]) -> bool:
    # To pytest, a missing name and a file that met a gap of the executor are failures too.
    quiet = (Outcome.PASSED, Outcome.SKIPPED)
    return cell.pytest_status == _PYTEST_FAILED and all(
        tried.outcome in quiet and not tried.kind for t in tests for tried in t.history
    )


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
    baselines = {_place(cell): _digests(cell) for cell in cells if cell.variant == BASELINE}

    def mark(cell: Cell) -> Cell:
        before, after = baselines.get(_place(cell), {}), _digests(cell)
        shared = before.keys() & after.keys() if cell.variant != BASELINE else set()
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
    lacking = grouped((test for cell in cells for test in cell.tests if test.missing_name), lambda t: t.missing_name)
    askers = {name: {test.id for test in tests} for name, tests in lacking.items()}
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
