"""Name what happened to a test, in the words of results.json."""

import os
import re
import sys
import traceback
import warnings
from collections.abc import Generator, Iterator
from dataclasses import dataclass, replace
from typing import Any

import pytest

from ascend_matrix_plugin import observations
from ascend_matrix_plugin.failure_figures import failure_figures

# The kind of an error in our own code.
OWN_FAULT = "own_fault"
_UNAVAILABLE = "unavailable: "
_MISSING_NAME = re.compile(
    r"No module named 'triton\.[\w.]+'|cannot import name '\w+' from 'triton[\w.]*'"
    r"|module 'triton[\w.]*' has no attribute '\w+'"
)
_COMPILE_STEP = re.compile(r"/triton/(triton_patch/)?compiler/compiler\.py$")


@dataclass(frozen=True)
class Ending:
    outcome: str
    message: str = ""
    kind: str = ""
    detail: str = ""
    failure: dict[str, Any] | None = None


ENDING = pytest.StashKey[Ending]()
NOTICED = pytest.StashKey[observations.Observations]()


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__ or error.__context__


def _missing_name(error: BaseException) -> str | None:
    """A Triton name that the test asked for in vain. One that Triton itself misses is a failure of the stack."""
    for cause in _causes(error):
        found = _MISSING_NAME.search(str(cause)) if isinstance(cause, ImportError | AttributeError) else None
        frames = traceback.extract_tb(cause.__traceback__)
        if not found or not frames:
            continue
        # A test that caught the error and failed in its fallback has really failed.
        caught_by_test = cause is not error and cause is not error.__cause__ and not _in_triton(frames[0])
        if not caught_by_test and (not _in_triton(frames[-1]) or frames[-1].name == "visit_Attribute"):
            return found[0]
    return None


def _in_triton(frame: traceback.FrameSummary) -> bool:
    """By the package's own folder: a suite may well lie in another one named triton."""
    return any(frame.filename.startswith(f"{folder}/") for folder in getattr(sys.modules.get("triton"), "__path__", ()))


def _kind(error: BaseException) -> str:
    names = {kind.__name__ for kind in type(error).__mro__}
    frames = traceback.extract_tb(error.__traceback__)
    if "DeviceFault" in names or re.search(r"error code is 507\d{3}", str(error)):
        return "device"
    if "LaunchRefused" in names or re.search(r"grid should be less than|coreDim=\d+", str(error)):
        return "launch"
    if names & {"CompilationError", "MLIRCompilationError"} or any(_COMPILE_STEP.search(f.filename) for f in frames):
        return "compile"
    return "mismatch" if isinstance(error, AssertionError | pytest.fail.Exception) else "exception"


def _message(error: BaseException) -> str:
    """The error with its root cause, which Triton's CompilationError leaves out of its own text."""
    *_, root = _causes(error)
    text = f"{type(error).__name__}: {error}".strip()
    return text if str(root) in text else f"{text}\n{type(root).__name__}: {root}"


class Outcomes:
    """Leaves an `Ending` in the stash of each test, and of each file that was not collected."""

    def __init__(self, missing_names_are_unavailable: bool) -> None:
        self._missing_names_are_unavailable = missing_names_are_unavailable

    def _of_skip(self, report: pytest.TestReport | pytest.CollectReport) -> Ending:
        if hasattr(report, "wasxfail"):
            return Ending("skipped", f"xfail: {report.wasxfail}")
        reason = report.longrepr[2].removeprefix("Skipped: ") if isinstance(report.longrepr, tuple) else ""
        if reason.startswith(_UNAVAILABLE) or (self._missing_names_are_unavailable and _MISSING_NAME.search(reason)):
            return Ending("unavailable", reason.removeprefix(_UNAVAILABLE))
        return Ending("skipped", reason)

    def _of_failure(self, outcome: str, error: BaseException | None, detail: str) -> Ending:
        if error is None:
            return Ending(outcome, detail, "exception", detail)
        if self._missing_names_are_unavailable and (missing := _missing_name(error)):
            return Ending("unavailable", missing)
        return Ending(outcome, _message(error), _kind(error), detail, failure_figures(_causes(error)))

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        gaps, own_faults = observations.current().gaps, observations.current().own_faults
        if own_faults:
            # Even if the test caught it, or expected to fail.
            ending = Ending("error", own_faults[0], OWN_FAULT, report.longreprtext)
            if report.when == "call" and not report.failed:
                report.outcome, report.longrepr = "failed", own_faults[0]
                vars(report).pop("wasxfail", None)
        elif gaps and not (report.when == "teardown" and report.failed):
            ending = Ending("compiled", gaps[0])
            if report.when == "call" or report.failed:
                report.outcome = "skipped"
                report.longrepr = (str(item.path), (item.location[1] or 0) + 1, f"compiled, not run: {gaps[0]}")
        elif report.failed:
            error = call.excinfo.value if call.excinfo else None
            ending = self._of_failure("failed" if report.when == "call" else "error", error, report.longreprtext)
        elif report.skipped:
            ending = self._of_skip(report)
        elif report.when == "call" and os.environ.get("TRITON_INTERPRET") == "1":
            ending = Ending("skipped", "TRITON_INTERPRET=1 bypasses the compilers, so this pass proves nothing")
        else:
            ending = Ending("passed")
        earlier = item.stash.get(ENDING, None) if report.when != "setup" else None
        if (
            earlier is None
            or (ending.kind == OWN_FAULT != earlier.kind)
            or (ending.outcome != "passed" and not earlier.kind)
        ):
            item.stash[ENDING] = ending
        if report.when == "teardown":
            noticed = item.stash[NOTICED] = observations.collect()
            for text in dict.fromkeys(noticed.warnings):
                warning = warnings.WarningMessage(
                    RuntimeWarning(text), RuntimeWarning, str(item.path), (item.location[1] or 0) + 1
                )
                item.ihook.pytest_warning_recorded.call_historic(
                    kwargs={"warning_message": warning, "when": "runtest", "nodeid": item.nodeid, "location": None}
                )
        return report

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        report = yield
        noticed = observations.collect()
        gaps = noticed.gaps
        if noticed.own_faults:
            collector.stash[ENDING] = Ending("error", noticed.own_faults[0], OWN_FAULT, report.longreprtext)
        elif report.skipped:
            collector.stash[ENDING] = self._of_skip(report)
        elif report.failed and gaps:
            collector.stash[ENDING] = Ending("compiled", gaps[0])
        elif report.failed:
            error = report.call.excinfo.value
            cause = error.__cause__ if isinstance(error, pytest.Collector.CollectError) else None
            ending = self._of_failure("error", cause or error, report.longreprtext)
            collector.stash[ENDING] = replace(ending, kind="collection") if ending.kind else ending
        return report
