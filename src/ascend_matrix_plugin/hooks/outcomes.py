"""Name what happened to a test, in the words of results.json."""

import os
import warnings
from collections.abc import Generator
from dataclasses import dataclass, replace
from typing import Any
from weakref import WeakKeyDictionary

import pytest

from ascend_matrix_plugin.hooks import choices
from ascend_matrix_plugin.shared import exceptions, observations
from ascend_matrix_plugin.shared.symptoms import Symptom

_OWN_FAULT = "own_fault"
_HOST_GAP = "host_gap"
_UNAVAILABLE = "unavailable: "


@dataclass(frozen=True)
class Ending:
    outcome: str
    message: str = ""
    kind: str = ""
    detail: str = ""
    failure: dict[str, Any] | None = None
    missing_name: str | None = None
    # A comparison failed after a launch, and an xfail or a skip took the failure's place.
    had_wrong_values: bool = False

    @property
    def is_gap(self) -> bool:
        return self.outcome == "compiled" or self.kind == _HOST_GAP


ENDING = pytest.StashKey[Ending]()
NOTICED = pytest.StashKey[observations.Observations]()
# The test's own call has just ended, as opposed to a subtest's.
_CALLED = pytest.StashKey[bool]()


def _of_gap(noticed: observations.Observations) -> Ending:
    if noticed.kernels:
        return Ending("compiled", noticed.gaps[0])
    return _not_checked(noticed.gaps[0])


def _not_checked(reason: str) -> Ending:
    return Ending("skipped", f"not checked: {reason}", _HOST_GAP)


def _after_a_failed_comparison(error: BaseException | None) -> bool:
    """pytest.xfail() raises a kind of pytest.fail()'s exception."""
    errors = (cause for cause in exceptions.causes(error) if not isinstance(cause, pytest.xfail.Exception))
    return any(isinstance(cause, AssertionError | pytest.fail.Exception) for cause in errors)


def _show_as_failed(report: pytest.TestReport | pytest.CollectReport, text: str) -> None:
    report.longrepr = f"{report.longreprtext}\n\n{text}" if report.failed else text
    report.outcome = "failed"
    vars(report).pop("wasxfail", None)


def _place(item: pytest.Item) -> tuple[str, int]:
    return str(item.path), (item.location[1] or 0) + 1


def _show_as_skipped(report: pytest.TestReport, item: pytest.Item, ending: Ending) -> None:
    if report.when == "call" or report.failed:
        reason = f"compiled, not run: {ending.message}" if ending.outcome == "compiled" else ending.message
        report.outcome, report.longrepr = "skipped", (*_place(item), reason)


def _replaces(ending: Ending, earlier: Ending) -> bool:
    """A test's first failure stands, unless a fault of ours came to light after it."""
    if ending.kind == _OWN_FAULT:
        return earlier.kind != _OWN_FAULT
    return ending.outcome != "passed" and earlier.kind in ("", _HOST_GAP) and earlier.outcome != "not_run"


class Outcomes:
    """Leaves an `Ending` in the stash of each test, and of each file that was not collected."""

    def __init__(self, missing_names_are_unavailable: bool, compile_only: bool = False) -> None:
        self._missing_names_are_unavailable, self._compile_only = missing_names_are_unavailable, compile_only
        self._endings: WeakKeyDictionary[pytest.TestReport, Ending] = WeakKeyDictionary()

    def _of_skip(self, report: pytest.TestReport | pytest.CollectReport) -> Ending:
        if hasattr(report, "wasxfail"):
            return Ending("skipped", f"xfail: {report.wasxfail}")
        reason = report.longrepr[2].removeprefix("Skipped: ") if isinstance(report.longrepr, tuple) else ""
        lacks_a_name = self._missing_names_are_unavailable and exceptions.triton_name_in(reason)
        if lacks_a_name or reason.startswith(_UNAVAILABLE):
            return Ending("unavailable", reason.removeprefix(_UNAVAILABLE))
        return Ending("skipped", reason)

    def _of_failure(self, outcome: str, error: BaseException | None, detail: str) -> Ending:
        if error is None:
            return Ending(outcome, detail, "exception", detail)
        try:
            name = self._missing_names_are_unavailable and exceptions.missing_name(error)
            if name:
                return Ending("unavailable", f"there is no {name}", missing_name=name)
            message, trouble = exceptions.message_of(error), exceptions.machine_trouble(error)
            if trouble:
                return Ending("not_run", f"{trouble}; --resume runs it again. {message}", detail=detail)
            return Ending(outcome, message, exceptions.kind_of(error), detail, exceptions.failure_figures(error))
        except Exception:
            # Any attribute of a test's own exception may raise.
            return Ending(outcome, type(error).__name__, "exception", detail)

    def _of_report(self, report: pytest.TestReport, error: BaseException | None) -> Ending:
        if report.failed:
            return self._of_failure("failed" if report.when == "call" else "error", error, report.longreprtext)
        if report.skipped:
            return self._of_skip(report)
        if report.when == "call" and os.environ.get("TRITON_INTERPRET") == "1":
            return Ending("skipped", "TRITON_INTERPRET=1 bypasses the compilers, so this pass proves nothing")
        return Ending("passed")

    def _without_running(self, ending: Ending, report: pytest.TestReport) -> Ending | None:
        """Where kernels are only compiled, neither a pass nor what a test makes of unwritten tensors counts."""
        passed = report.when == "call" and ending.outcome == "passed"
        if not observations.current().kernels:
            return Ending("skipped", "it compiled no kernel") if passed else None
        if passed:
            return Ending("compiled", "the run was compile-only")
        if ending.kind in ("mismatch", "exception"):
            return Ending("compiled", "the run was compile-only, and the test ended at its first look at a result")
        return None

    def _of_noted_error(
        self,
        report: pytest.TestReport | pytest.CollectReport,
        raised: BaseException | None,
        noticed: observations.Observations,
    ) -> Ending:
        """It counts before whatever the test made of it, or did after it."""
        first, noticed.errors = noticed.errors[0], []
        if not (report.failed and raised is first):
            if isinstance(first, observations.LaunchRefused):
                lead = "This finding fails the test wherever it is raised, even if it is caught or expected:"
            else:
                lead = "This was raised in a thread or a pool, and never reached the test:"
            _show_as_failed(report, f"{lead}\n{exceptions.with_own_frames(first)}")
        return self._of_failure("failed" if report.when == "call" else "error", first, report.longreprtext)

    def _of_pass(self, report: pytest.TestReport, item: pytest.Item, noticed: observations.Observations) -> Ending:
        objection = None
        if noticed.choices and observations.CHOICE not in os.environ:
            item.stash[_CALLED], before = False, item.stash[ENDING]
            objection = choices.judge(item)
            item.stash[ENDING] = before
        if objection and objection.report:
            _show_as_failed(report, f"{objection.text}:\n\n{objection.report.longreprtext}")
            ending = self._endings[objection.report]
            if objection.report.when != "teardown" and ending.failure and not ending.failure.get("symptom"):
                ending = replace(ending, failure=ending.failure | {"symptom": Symptom.AUTOTUNE.value})
            return replace(ending, message=f"{ending.message}\n{objection.text}.", detail=report.longreprtext)
        if not (objection or noticed.unchecked):
            return Ending("passed")
        ending = _not_checked(objection.text if objection else noticed.unchecked[0])
        _show_as_skipped(report, item, ending)
        return ending

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, None, None]:
        __tracebackhide__ = True
        yield
        item.stash[_CALLED] = True

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        observations.hear_children()
        noticed = observations.current()
        error = call.excinfo.value if call.excinfo else None
        ending = self._of_report(report, error)
        if isinstance(error, observations.HostGap) and not noticed.gaps:
            # pytest raises a shared fixture's error again for each later test.
            noticed.gaps.append(str(error))
        if noticed.own_faults:
            # Even if the test caught it, or expected to fail.
            ending = Ending("error", noticed.own_faults[0], _OWN_FAULT, report.longreprtext)
            if report.when == "call" and not report.failed:
                _show_as_failed(report, ending.message)
        elif noticed.errors and not self._compile_only:
            ending = self._of_noted_error(report, error, noticed)
        elif noticed.gaps and not (report.when == "teardown" and report.failed):
            ending = _of_gap(noticed)
            _show_as_skipped(report, item, ending)
        elif self._compile_only:
            unchecked = self._without_running(ending, report)
            if unchecked:
                ending = unchecked
                _show_as_skipped(report, item, ending)
        elif report.skipped and noticed.launches:
            ending = replace(ending, had_wrong_values=_after_a_failed_comparison(error))
        elif report.passed and ending.outcome == "passed" and item.stash.get(_CALLED, False):
            ending = self._of_pass(report, item, noticed)
        item.stash[_CALLED] = False
        # For `_of_pass`, when this is the report of a further run.
        self._endings[report] = ending
        if report.when == "setup" or ENDING not in item.stash or _replaces(ending, item.stash[ENDING]):
            item.stash[ENDING] = ending
        if report.when == "teardown":
            item.stash[NOTICED] = observations.collect()
            for text in dict.fromkeys(noticed.warnings):
                warning = warnings.WarningMessage(RuntimeWarning(text), RuntimeWarning, *_place(item))
                item.ihook.pytest_warning_recorded.call_historic(
                    kwargs={"warning_message": warning, "when": "runtest", "nodeid": item.nodeid, "location": None}
                )
        return report

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        report = yield
        observations.hear_children()
        noticed = observations.collect()
        if noticed.own_faults:
            collector.stash[ENDING] = Ending("error", noticed.own_faults[0], _OWN_FAULT, report.longreprtext)
        elif noticed.errors and not report.failed:
            collector.stash[ENDING] = replace(self._of_noted_error(report, None, noticed), kind="collection")
        elif report.skipped:
            collector.stash[ENDING] = self._of_skip(report)
        elif report.failed and noticed.gaps:
            collector.stash[ENDING] = _of_gap(noticed)
        elif report.failed:
            error = report.call.excinfo.value
            cause = error.__cause__ if isinstance(error, pytest.Collector.CollectError) else None
            ending = self._of_failure("error", error if cause is None else cause, report.longreprtext)
            collector.stash[ENDING] = replace(ending, kind="collection") if ending.kind else ending
        return report
