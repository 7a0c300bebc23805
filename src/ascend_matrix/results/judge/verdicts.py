"""From what happened to how it is judged: the verdicts of tests and the status of cells."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from ascend_matrix.results.judge.expectations import (
    EXCUSABLE_IN_A_CELL,
    EXCUSABLE_IN_A_TEST,
    Entry,
    Excuse,
    Expectation,
)
from ascend_matrix.results.record.grouping import grouped
from ascend_matrix.results.record.records import (
    BASELINE,
    FAILURES,
    HOST_GAP,
    RULES,
    Attempt,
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
        rules=RULES,
        excused=tuple(kind for kind in EXCUSABLE_IN_A_CELL if any(entry.excuses_cell(kind) for entry in excuses)),
    )


def _judge_test(test: RawCase, evidence: Evidence, entries: Sequence[Entry]) -> CaseResult:
    entries = [entry for entry in entries if entry.applies(test, evidence)]
    naming = [entry for entry in entries if isinstance(entry, Expectation)]
    excuses = [entry for entry in entries if isinstance(entry, Excuse)]
    failed = [attempt for attempt in test.history if attempt.outcome in FAILURES]
    unexcused = [attempt for attempt in failed if not any(excuse.accepts(attempt) for excuse in excuses)]
    excess = next(filter(None, (_excess(naming, test.id, attempt) for attempt in unexcused)), None)
    if excess or test.outcome is Outcome.NOT_RUN:
        verdict = Verdict.UNEXPECTED
    elif not failed:
        verdict = Verdict.FIXED if naming and test.outcome is Outcome.PASSED else Verdict.OK
    elif test.flaked:
        verdict = Verdict.FLAKY
    else:
        foreseen = all(any(entry.allows(attempt.kind) for entry in naming) for attempt in unexcused)
        verdict = Verdict.KNOWN if foreseen else Verdict.UNEXPECTED
    last = test.last_failure
    nearest = min(
        naming, key=lambda one: (not one.allows(last.kind), bool(_excess([one], test.id, last))), default=None
    )
    expected = next((excuse.reason for excuse in excuses if excuse.accepts(last)), None)
    if expected and not (nearest and nearest.allows(last.kind) and not _excess([nearest], test.id, last)):
        nearest = None
    fault = nearest.fault if nearest else None
    terms = [term for bound in nearest.bounds_of(test.id) for term in bound.terms()] if nearest else []
    return CaseResult(
        **fields_of(test, RawCase),
        verdict=verdict,
        expected=(nearest and nearest.reason) or (fault.title if fault else expected),
        fault=fault.id if fault else None,
        bound=", ".join(terms) or None,
        objection=excess,
        excused=_excused(test, {kind for excuse in excuses for kind in excuse.kinds}),
    )


def _excess(entries: Sequence[Expectation], test_id: str, attempt: Attempt) -> str | None:
    """How a failed attempt exceeds the entries that allow its kind, unless one of them holds it."""
    found = [
        dict.fromkeys(text for bound in entry.bounds_of(test_id) for text in bound.excesses(attempt))
        for entry in entries
        if attempt.outcome in FAILURES and entry.allows(attempt.kind)
    ]
    return f"beyond the bound of its known failure: {'; '.join(found[0])}" if found and all(found) else None


def _excused(test: RawCase, kinds: set[str]) -> tuple[str, ...]:
    if not kinds:
        return ()
    hazards = [hazard.kind for hazard in test.hazards]
    if test.kind == HOST_GAP and "autotune" in kinds and "autotune" in hazards:
        # Such a test is skipped where it cannot be repeated to judge each configuration.
        kinds = kinds | {unchecked_as(test)}
    met = (unchecked_as(test), *hazards, test.symptom, test.fallbacks and "fallback", test.flaked and "flaky")
    return tuple(kind for kind in EXCUSABLE_IN_A_TEST if kind in kinds and kind in met)


def unchecked_as(test: RawCase) -> str:
    """The word by which a run refuses a test's outcome, and an excuse names it."""
    return Outcome.COMPILED.value if test.kind == HOST_GAP else test.outcome.value


def tally_word(test: CaseResult) -> str:
    if test.verdict is not Verdict.OK:
        return str(test.verdict)
    # What a file compiled while it was imported is none of its tests.
    return str(Outcome.SKIPPED if test.outcome is Outcome.COMPILED and test.is_file else test.outcome)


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
    gaps = sum(unchecked_as(test) == "compiled" != tally_word(test) for test in tests)
    if gaps:
        limits.append(f"{gaps} skipped for a gap of the host")
    passes = [test for test in tests if test.outcome is Outcome.PASSED]
    fell_back = sum(bool(test.fallbacks) for test in passes)
    if fell_back:
        limits.append(f"{fell_back} not checked by the compiler's output")
    if any(test.had_wrong_values for test in tests):
        limits.append("wrong values behind an xfail or a skip")
    if not cell.evidence.runs_kernels:
        limits.append("no kernel was run")
    elif not passes:
        limits.append("nothing passed")
    elif launched_nothing(passes):
        limits.append("no pass launched a kernel")
    if any(check.severity is Severity.INCOMPATIBLE for check in cell.checks):
        limits.append("a known incompatibility")
    if cell.unlinked:
        limits.append("no linked library was used")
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
    marked = _mark_witnesses(mark_effects(cells))
    return marked if shard else _blame_missing_names(marked)


def with_tests(cell: Cell, tests: tuple[CaseResult, ...]) -> Cell:
    """The cell with other tests, and the status that follows from them."""
    status, reason = (cell.status, cell.reason) if cell.stopped else status_of(cell, tests)
    return replace(cell, tests=tests, status=status, reason=reason)


def mark_effects(cells: Iterable[Cell]) -> tuple[Cell, ...]:
    """Say for each variant whether any test ran other code, or ended otherwise, than under `baseline`."""
    cells = tuple(cells)
    baselines = {_place(cell): cell for cell in cells if cell.variant == BASELINE}

    def mark(cell: Cell) -> Cell:
        baseline = baselines.get(_place(cell))
        if baseline is None or cell.variant == BASELINE:
            return replace(cell, effect=None)
        before, after = ({test.id: test for test in one.tests if _is_steady(test)} for one in (baseline, cell))
        found = {_differs(before[name], after[name]) for name in before.keys() & after.keys()} - {None}
        return replace(cell, effect=any(found) if found else None)

    return tuple(map(mark, cells))


def _place(cell: Cell) -> tuple[str, ...]:
    return cell.stack, cell.chip, cell.arch, cell.evidence


def _is_steady(test: CaseResult) -> bool:
    """A test that flaked or was cut short may have stopped before some of its kernels."""
    return not test.flaked and test.outcome not in (Outcome.TIMEOUT, Outcome.NOT_RUN)


def _differs(before: CaseResult, after: CaseResult) -> bool | None:
    """None where that cannot be told. Two executors run different code whatever the variant."""
    if len({before.executor, after.executor} - {None}) > 1:
        return None
    if before.outcome is not after.outcome:
        return True
    comparable = before.kernels and after.kernels and before.executor == after.executor
    return before.kernels != after.kernels if comparable else None


def _mark_witnesses(cells: Sequence[Cell]) -> tuple[Cell, ...]:
    """A test that passes where only the stack or a flag differs is evidence against that stack or flag."""

    def mark(cell: Cell) -> Cell:
        if not cell.own_suite or cell.status is not Status.FAIL:
            return cell
        witnesses = {
            (test.id, executor): other.name
            for other in cells
            if _differs_in_one(cell, other)
            for test in other.tests
            if test.outcome is Outcome.PASSED and test.launches and not test.flaked
            # What one executor finds, the other may be unable to see.
            for executor in (test.executor, None)
        }

        def marked(test: CaseResult) -> CaseResult:
            steady = test.verdict is Verdict.UNEXPECTED and not test.flaked
            return replace(test, passes_in=witnesses.get((test.id, test.executor))) if steady else test

        return replace(cell, tests=tuple(map(marked, cell.tests)))

    return tuple(map(mark, cells))


def _differs_in_one(cell: Cell, other: Cell) -> bool:
    alike = _place(cell)[1:] == _place(other)[1:] and other.had_compiler >= cell.had_compiler
    return alike and other.variant == (BASELINE if other.stack == cell.stack else cell.variant)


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
            objection = f"no stack of this run has {test.missing_name}"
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
