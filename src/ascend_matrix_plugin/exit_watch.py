"""Notice a pytest that fails for another reason than its tests, as it does for a coverage gate."""

from collections.abc import Generator

import pytest

from ascend_matrix_plugin.stream import Stream


class _OwnStatus(int):
    """The status that pytest chose, which differs by identity from an equal one that a plugin sets."""


class ExitWatch:
    def __init__(self, stream: Stream) -> None:
        self._stream = stream
        self._failures = 0

    def pytest_runtest_logreport(self, report: pytest.TestReport | pytest.CollectReport) -> None:
        self._failures += report.failed

    pytest_collectreport = pytest_runtest_logreport

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> Generator[None, None, None]:
        own = session.exitstatus = _OwnStatus(session.exitstatus)
        try:
            yield
        except (pytest.exit.Exception, SystemExit) as leaving:
            if leaving.code if isinstance(leaving, SystemExit) else leaving.returncode:
                self._stream.write("overruled")
            raise
        if session.testsfailed > self._failures or (session.exitstatus is not own and session.exitstatus):
            self._stream.write("overruled")
