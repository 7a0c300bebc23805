"""Under plain pytest, the exit status is all that CI reads, so a session that checked too little must not exit 0."""

from collections.abc import Generator
from typing import Any

import pytest

from ascend_matrix_plugin.hooks.outcomes import ENDING, NOTICED


class SessionVerdict:
    def __init__(self, compiler_waived: bool) -> None:
        self._compiler_waived = compiler_waived
        self._tests = self._launches = 0
        self._unchecked: dict[str, str] = {}
        self._only_input_ran = False

    # Registered after `Outcomes`, so that it sees what that has left.
    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, item: pytest.Item) -> Generator[None, Any, Any]:
        report = yield
        if report.when == "teardown" and not item.config.getoption("setuponly", False):
            ending, noticed = item.stash[ENDING], item.stash[NOTICED]
            reason = "; ".join(sorted(noticed.fallbacks)) if ending.outcome == "passed" else ""
            # xdist brings a report's attributes to its controller.
            report.ascend_host = {
                "launches": noticed.launches,
                "unchecked": ending.message if ending.is_gap else reason and f"it ran on linalg: {reason}",
                "only_input_ran": noticed.executor == "linalg" and not noticed.ran_on_hivm and not noticed.fallbacks,
            }
        return report

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        facts = getattr(report, "ascend_host", None)
        if facts:
            self._tests += 1
            self._launches += facts["launches"]
            self._only_input_ran |= facts["only_input_ran"]
            if facts["unchecked"]:
                self._unchecked[report.nodeid] = facts["unchecked"].removeprefix("not checked: ")

    @property
    def _launched_nothing(self) -> bool:
        return self._tests > 0 and self._launches == 0

    @property
    def _fails(self) -> bool:
        return self._launched_nothing or (bool(self._unchecked) and not self._compiler_waived)

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        is_worker = hasattr(session.config, "workerinput")
        if self._fails and session.exitstatus == pytest.ExitCode.OK and not is_worker:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self._unchecked:
            terminalreporter.section("not checked by the compiler's output", red=self._fails)
        for test, reason in sorted(self._unchecked.items()):
            terminalreporter.line(f"{test}: {reason}")
        if self._launched_nothing:
            terminalreporter.line("No kernel was launched, so nothing was checked and the run fails.", red=True)
        elif self._fails:
            terminalreporter.line("These tests fail the run. Make them checkable, or deselect them.", red=True)
        if self._only_input_ran:
            terminalreporter.line("Kernels ran on linalg, which sees no miscompilation and no race.", yellow=True)
