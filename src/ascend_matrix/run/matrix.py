"""Run a request from start to reports."""

import contextlib
import datetime
import signal
from collections.abc import Callable, Iterator
from pathlib import Path

from ascend_matrix.envs import requirements
from ascend_matrix.envs.lock import lock_lines
from ascend_matrix.platforms import require_linux
from ascend_matrix.report.text import plural
from ascend_matrix.report.write import write_reports
from ascend_matrix.results.judge.expectations import load_expectations
from ascend_matrix.results.record.records import Run
from ascend_matrix.run import output, resume
from ascend_matrix.run.as_options import near
from ascend_matrix.run.progress import Display
from ascend_matrix.run.request import RunRequest
from ascend_matrix.run.schedule import run_sessions
from ascend_matrix.run.standing import Standing
from ascend_matrix.terminal import say

# Fills the cells' folders under the given path, calling the last argument now and then until it returns False.
Executor = Callable[[RunRequest, Path, Callable[[], bool]], None]


def run_matrix(request: RunRequest, execute: Executor = run_sessions) -> Run:
    require_linux()
    _refuse_bad_input(request)
    started = datetime.datetime.now(datetime.timezone.utc)
    with output.claimed(request.out, request.resume) as out, _stop_signals() as signals:
        if request.resume:
            resume.reopen(request, out)
        standing = Standing(request, out, started)

        def keep_going() -> bool:
            display.update()
            return not signals

        say(f"Running {plural(len(request.cells), 'cell')} on {plural(request.cpus, 'CPU')}, into {near(out)}")
        with Display(request, out, standing.cell) as display:
            if request.cells:
                execute(request, out, keep_going)
        run = standing.run(interrupted=bool(signals))
        write_reports(run, out)
        say(f"Reports: {near(out) / 'index.html'}")
    if signals:
        raise Interrupted(run)
    return run


class Interrupted(KeyboardInterrupt):
    """Ctrl-C or SIGTERM ended the run. The reports of what had finished are written."""

    def __init__(self, run: Run) -> None:
        self.run = run


def _refuse_bad_input(request: RunRequest) -> None:
    """These raise UsageError, which inside a session would only make a row of the table."""
    if request.expectations:
        load_expectations(request.expectations)
    requirements.described((*request.suite.install, *request.suite.extra), request.suite.project)
    for stack in request.stacks:
        lock_lines(stack)


@contextlib.contextmanager
def _stop_signals() -> Iterator[list[int]]:
    """Note a request to stop instead of dying of it, so that the reports are still written."""
    received: list[int] = []
    kinds = [
        kind for kind in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP) if signal.getsignal(kind) != signal.SIG_IGN
    ]
    before = {kind: signal.signal(kind, lambda number, _: received.append(number)) for kind in kinds}
    try:
        yield received
    finally:
        for kind, handler in before.items():
            signal.signal(kind, handler)
