"""junit.xml: one test suite for each cell. What never ran appears too, and only a clean pass reads as one."""

from collections.abc import Iterator

from junitparser import Error, Failure, Skipped, TestCase, TestSuite

from ascend_matrix.report.failures import facts_of
from ascend_matrix.report.overview import Overview, Stack
from ascend_matrix.report.text import shorten, some, visible
from ascend_matrix.results.judge.merge import missing_cells
from ascend_matrix.results.record.records import CaseResult, Cell, Outcome, Status, Verdict


def render_junit(overview: Overview) -> bytes:
    # Each suite becomes text at once: the tree of a large run would not fit in memory.
    suites = [suite.tostring() for suite in _suites(overview)]  # type: ignore[no-untyped-call]
    return b"\n".join([b'<?xml version="1.0" encoding="utf-8"?>\n<testsuites>', *suites, b"</testsuites>\n"])


def _suites(overview: Overview) -> Iterator[TestSuite]:
    run = overview.run
    yield from (_cell_suite(cell, overview.answer.stacks[cell.stack]) for cell in run.cells)
    if overview.caveats:
        yield _caveat_suite(overview)
    for name in missing_cells(run) if run.shard is None else ():
        yield _lone_case(name, "cell", Error("planned, but has no results", "missing"))
    if run.gate:
        refusal = None if run.gate.ship else Failure(visible(run.gate.headline), "gate")
        reasons = "\n".join(f"{reason.kind}: {reason.test or ''} {reason.message}" for reason in run.gate.reasons)
        yield _lone_case("qualify", "ship", refusal, "\n".join((*overview.wheels, reasons)))


def _caveat_suite(overview: Overview) -> TestSuite:
    cases = []
    for caveat in overview.caveats:
        result = Failure if caveat.refused and overview.run.strict else Skipped
        lines = (f"{one.message} ({one.reach}: {some(one.tests or one.cells, 5)})" for one in caveat.statements)
        summary = result(visible(f"{caveat.title}: {caveat.reach}"), caveat.kind)
        cases.append(_case("unchecked", caveat.kind, summary, "\n".join(lines)))
    suite = TestSuite("unchecked")
    suite.add_testcases(cases)
    return suite


def _lone_case(group: str, name: str, result: Error | Failure | None, detail: str = "") -> TestSuite:
    suite = TestSuite(visible(group))
    suite.add_testcases([_case(group, name, result, detail)])
    return suite


def _case(group: str, name: str, result: Error | Failure | Skipped | None, detail: str = "") -> TestCase:
    case = TestCase(visible(name), visible(group))
    if result is not None:
        result.text = visible(shorten(detail, 20_000))
        case.result = [result]
    return case


def _cell_suite(cell: Cell, stack: Stack) -> TestSuite:
    name = f"{cell.name}/{cell.arch}/{cell.evidence}"
    suite = TestSuite(visible(name))
    facts = {
        "verdict": f"{stack.verdict}: {stack.advice.reason}",
        "status": cell.status,
        "evidence": cell.evidence,
        "compiler": cell.compiler or "none",
        "candidate": cell.provenance.candidate,
        "wheel_sha256": cell.provenance.wheel_sha256,
        "passed_without_kernel": sum(test.passed_without_kernel for test in cell.tests),
        "fell_back": sum(bool(test.fallbacks) for test in cell.tests),
    }
    for key, value in (*facts.items(), *(("warning", warning) for warning in cell.warnings)):
        if value:
            suite.add_property(key, visible(str(value)))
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
    suite.add_testcases(cases)
    return suite


def _result(test: CaseResult) -> Error | Failure | Skipped | None:
    if test.outcome is Outcome.PASSED and test.verdict is not Verdict.FLAKY:
        return None
    message = visible(shorten("\n".join(filter(None, (test.objection, test.message))), 4_000))
    if test.verdict is Verdict.UNEXPECTED:
        return (Failure if test.outcome is Outcome.FAILED else Error)(message, test.outcome.value)
    if test.verdict is Verdict.FLAKY:
        return Skipped(f"flaky: {', '.join(attempt.outcome for attempt in test.attempts)}. {message}", "flaky")
    if test.verdict is Verdict.KNOWN:
        return Skipped(f"known failure: {visible(test.expected or '')}\n{message}", "known")
    return Skipped(f"{test.outcome}: {message}", test.outcome.value)
