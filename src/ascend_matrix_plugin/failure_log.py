"""Print each failure as it happens: pytest's summary never comes if a later test kills the process."""

from collections.abc import Generator

import pytest


class FailureLog:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config

    @pytest.hookimpl(trylast=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport | pytest.CollectReport) -> None:
        terminal = self._config.pluginmanager.get_plugin("terminalreporter")
        if not report.failed or terminal is None or self._config.option.tbstyle == "no":
            return
        leads = {"collect": "ERROR collecting ", "setup": "ERROR at setup of ", "teardown": "ERROR at teardown of "}
        terminal.write_line("")
        terminal.write_sep("_", f"{leads.get(str(report.when), '')}{report.head_line}")
        terminal.write_line(report.longreprtext)
        for title, text in report.sections:
            terminal.write_sep("-", title)
            terminal.write_line(text.rstrip())

    pytest_collectreport = pytest_runtest_logreport

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_terminal_summary(self) -> Generator[None, None, None]:
        self._config.option.tbstyle = "no"
        return (yield)
