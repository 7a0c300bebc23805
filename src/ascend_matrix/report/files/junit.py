"""junit.xml: one test suite for each cell. What never ran appears too, and only a clean pass reads as one."""

from collections.abc import Iterator

from junitparser import Error, Failure, Skipped, TestCase, TestSuite

from ascend_matrix.report.caveats import Caveat
from ascend_matrix.report.failures import facts_of
from ascend_matrix.report.overview import Overview
from ascend_matrix.report.table import Row
from ascend_matrix.report.text import shorten, some, visible
from ascend_matrix.results.judge.merge import missing_cells
from ascend_matrix.results.record.records import CaseResult, Cell, Outcome, Status, Verdict


def render_junit(overview: Overview) -> bytes:
    # Each suite becomes text at once: the tree of a large run would not fit in memory.
    suites = [suite.tostring() for suite in _suites(overview)]  # type: ignore[no-untyped-call]
    return b"\n".join([b'<?xml version="1.0" encoding="utf-8"?>\n<testsuites>', *suites, b"</testsuites>\n"])


def _suites(overview: Overview) -> Iterator[TestSuite]:
    run = overview.run
    rows = {entry.index: row for row in overview.rows for entry in row.entries.values()}
    yield from (_cell_suite(cell, rows.get(index)) for index, cell in enumerate(run.cells))
    if overview.caveats:
        yield _suite("unchecked", [_caveat_case(caveat) for caveat in overview.caveats])
    for name in missing_cells(run) if run.shard is None else ():
        yield _suite(name, [_case(name, "cell", Error("planned, but has no results", "missing"))])
    if run.gate:
        refusal = None if run.gate.ship else Failure(visible(run.gate.headline), "gate")
        reasons = "\n".join(f"{reason.kind}: {reason.test or ''} {reason.message}" for reason in run.gate.reasons)
        yield _suite("qualify", [_case("qualify", "ship", refusal, "\n".join((*overview.wheels, reasons)))])


def _caveat_case(caveat: Caveat) -> TestCase:
    result = Failure if caveat.fails else Skipped
    lines = (f"{one.message} ({one.reach}: {some(one.tests or one.cells, 5)})" for one in caveat.statements)
    summary = result(visible(f"{caveat.title}: {caveat.reach}"), caveat.kind)
    return _case("unchecked", caveat.kind, summary, "\n".join(lines))


def _suite(name: str, cases: list[TestCase]) -> TestSuite:
    suite = TestSuite(visible(name))
    suite.add_testcases(cases)
    return suite


def _case(group: str, name: str, result: Error | Failure | Skipped | None, detail: str = "") -> TestCase:
    case = TestCase(visible(name), visible(group))
    if result is not None:
        result.text = visible(shorten(detail, 20_000))
        case.result = [result]
    return case


def _cell_suite(cell: Cell, row: Row | None) -> TestSuite:
    name = f"{cell.name}/{cell.arch}/{cell.evidence}"
    facts = {
        "verdict": row and f"{row.verdict}: {row.advice.reason}",
        "status": cell.status,
        "evidence": cell.evidence,
        "compiler": cell.compiler or "none",
        "torch_npu_ran": cell.torch_npu_ran,
        "candidate": cell.provenance.candidate,
        "wheel_sha256": cell.provenance.wheel_sha256,
        "passed_without_kernel": sum(test.passed_without_kernel for test in cell.tests),
        "fell_back": sum(bool(test.fallbacks) for test in cell.tests),
    }
    cases = []
    for test in cell.tests:
        cases.append(_case(name, test.id, _result(test), "" if test.verdict is Verdict.KNOWN else test.detail))
        cases[-1].time = round(test.duration, 3)
        notes = facts_of(test)
        if notes:
            cases[-1].system_out = visible("\n".join(f"{key}: {shorten(text, 2_000)}" for key, text in notes.items()))
    if not cell.tests or (cell.status is Status.FAIL and cell.reason):
        result = Skipped if cell.status is Status.NOT_RUN else Error
        cases.append(_case(name, "cell", result(visible(cell.reason or ""), cell.status.value)))
    suite = _suite(name, [])
    for key, value in (*facts.items(), *(("warning", warning) for warning in cell.warnings)):
        if value:
            suite.add_property(key, visible(str(value)))
    suite.add_testcases(cases)
    return suite


def _result(test: CaseResult) -> Error | Failure | Skipped | None:
    if test.outcome is Outcome.PASSED and test.verdict in (Verdict.OK, Verdict.FIXED):
        return None
    message = visible(shorten("\n".join(filter(None, (test.objection, test.message))), 4_000))
    if test.verdict is Verdict.UNEXPECTED:
        return (Failure if test.outcome is Outcome.FAILED else Error)(message, test.outcome.value)
    if test.verdict is Verdict.FLAKY:
        return Skipped(f"flaky: {', '.join(attempt.outcome for attempt in test.attempts)}. {message}", "flaky")
    if test.verdict is Verdict.KNOWN:
        return Skipped(f"known failure: {visible(test.expected or '')}\n{message}", "known")
    return Skipped(f"{test.outcome}: {message}", test.outcome.value)
