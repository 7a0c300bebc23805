"""Put each result on disk as it arrives, and a traceback when the process dies or hangs.

Every process appends to its own `PID.jsonl`. A `start` with no other event after it marks where it died.
"""

import contextlib
import faulthandler
import hashlib
import json
import os
import signal
import time
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any

import pytest

from ascend_matrix_plugin.hooks.outcomes import ENDING, NOTICED, Ending
from ascend_matrix_plugin.hooks.selection import Selection
from ascend_matrix_plugin.shared.cell_spec import CellSpec
from ascend_matrix_plugin.shared.exceptions import text_of
from ascend_matrix_plugin.shared.project_files import ProjectFiles
from ascend_matrix_plugin.shared.text import MAX_DETAIL, MAX_MESSAGE, encodable, shortened

# Importing a file can include the first import of torch, which a short limit for a test must not cut off.
MIN_IMPORT_SECONDS = 60
_MOST_WARNINGS = 20


class Stream:
    def __init__(self, spec: CellSpec, selection: Selection) -> None:
        self._spec, self._selection = spec, selection
        self._events = Path(spec.events, f"{os.getpid()}.jsonl").open("a", encoding="ascii")  # noqa: SIM115
        self._faults = Path(spec.events, f"{os.getpid()}.fault").open("a", encoding="ascii")  # noqa: SIM115
        self._running: tuple[pytest.Item, float] | None = None
        self._process = os.getpid()
        self._project = ProjectFiles(spec) if spec.outside_suite else None
        faulthandler.enable(self._faults)
        # The runner asks for a traceback with this signal before it ends a cell at its deadline.
        faulthandler.register(signal.SIGUSR1, self._faults)

    def pytest_sessionstart(self, session: pytest.Session) -> None:
        """An abort gives its reason on stderr, which pytest captures in a file that would die with the process."""
        capturing = getattr(session.config.pluginmanager.get_plugin("capturemanager"), "_global_capturing", None)
        if capturing and session.config.getoption("capture") == "fd":
            with Path(self._spec.events, f"{os.getpid()}.stderr").open("w+b") as named:
                os.dup2(named.fileno(), capturing.err.tmpfile.fileno(), inheritable=False)

    def write(self, event: str, **fields: Any) -> None:
        self._events.write(json.dumps(encodable({"event": event, **fields}), default=text_of, skipkeys=True) + "\n")
        self._events.flush()

    def _end_if_forked(self, status: int) -> None:
        """A test's child that returns into pytest would report for its parent, and run the other tests again."""
        if os.getpid() != self._process:
            os._exit(status)

    def _names(self, node: pytest.Item | pytest.Collector) -> dict[str, str]:
        return {"id": self._selection.id_of(node), "feature": self._selection.feature_of(node)}

    def _write_result(self, node: pytest.Item | pytest.Collector, ending: Ending, **fields: Any) -> None:
        texts = {"message": shortened(ending.message, MAX_MESSAGE), "detail": shortened(ending.detail, MAX_DETAIL)}
        files = self._project and self._project.new()
        if files:
            self.write("project", files=files)
        self.write("result", **self._names(node), **vars(ending) | texts, **fields)

    @contextlib.contextmanager
    def _watched(self, node: pytest.Item | pytest.Collector, seconds: float) -> Iterator[None]:
        self.write("start", **self._names(node), limit=seconds)
        # Only faulthandler's own thread can end a call that holds the GIL.
        faulthandler.dump_traceback_later(seconds, file=self._faults, exit=True)
        try:
            yield
        finally:
            self._end_if_forked(0)
            faulthandler.cancel_dump_traceback_later()

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        with self._watched(collector, max(self._spec.timeout, MIN_IMPORT_SECONDS)):
            report = yield
        if ENDING not in collector.stash:
            self.write("imported")
        elif self._selection.wants(collector):
            self._write_result(collector, collector.stash[ENDING])
        else:
            self.write("unwanted")
        return report

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_finish(self) -> None:
        if self._selection.collected is not None:
            self.write("collected", tests=[self._names(item) for item in self._selection.collected])
        if self._spec.outside_suite:
            self.write("filters", deselected=self._selection.deselected, options=self._selection.filters)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        self._running = item, time.monotonic()
        with self._watched(item, self._spec.timeout):
            return (yield)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_makereport(self, call: pytest.CallInfo[None]) -> None:
        self._end_if_forked(int(call.excinfo is not None))

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if self._running is None or not report.failed:
            return
        stash = self._running[0].stash
        if ENDING in stash and stash[ENDING].outcome == "passed":
            # A plugin has failed the test after we saw it pass.
            stash[ENDING] = Ending("failed", report.longreprtext, "exception", report.longreprtext)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logfinish(self) -> None:
        # xdist's controller gets this hook too, for tests that it did not run.
        if self._running is None or NOTICED not in self._running[0].stash:
            return
        item, started = self._running
        noticed = item.stash[NOTICED]
        accuracy = [value for name, value in item.user_properties if name == "accuracy" and isinstance(value, dict)]
        kernels = hashlib.sha256(repr(sorted(noticed.kernels)).encode()).hexdigest()[:16]
        self._write_result(
            item,
            item.stash[ENDING],
            duration=round(time.monotonic() - started, 3),
            warnings=list(dict.fromkeys(noticed.warnings))[:_MOST_WARNINGS],
            accuracy=[{**figures, "stand_in": bool(noticed.stand_ins)} for figures in accuracy],
            ub_bits=noticed.ub_bits,
            kernels=kernels if noticed.kernels else None,
            launches=noticed.launches,
            executor=noticed.executor,
            fallbacks=sorted(noticed.fallbacks),
            stand_ins=sorted(noticed.stand_ins),
            library_operations=sorted(noticed.library_operations),
            own_operations=sorted(noticed.own_operations),
            layer=noticed.layer,
            hazards=[{"kind": kind, "message": message} for kind, message in _first_of_each_kind(noticed.hazards)],
        )

    @pytest.hookimpl(wrapper=True)
    def pytest_report_to_serializable(self) -> Generator[None, Any, Any]:
        return encodable((yield))

    def pytest_unconfigure(self) -> None:
        self.write("finished")


def _first_of_each_kind(hazards: list[tuple[str, str]]) -> Iterator[tuple[str, str]]:
    """Many of a kind that is excused must not crowd out one that is not."""
    for kind in dict(hazards):
        yield from [hazard for hazard in hazards if hazard[0] == kind][:_MOST_WARNINGS]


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
