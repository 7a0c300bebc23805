"""Run a request from start to reports."""

import contextlib
import datetime
import signal
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

from ascend_matrix.envs import requirements
from ascend_matrix.envs.lock import lock_lines
from ascend_matrix.files import near
from ascend_matrix.plan.cells import PlannedCell
from ascend_matrix.platforms import require_linux
from ascend_matrix.report.text import plural
from ascend_matrix.report.write import write_reports
from ascend_matrix.results.judge.expectations import load_expectations
from ascend_matrix.results.judge.verdicts import judge, judge_together
from ascend_matrix.results.record.records import Cell, Evidence, RawCell, Run, Status
from ascend_matrix.run import output, provenance, resume
from ascend_matrix.run.cell_folder import CellFolder
from ascend_matrix.run.progress import Display
from ascend_matrix.run.request import RunRequest
from ascend_matrix.run.schedule import SESSIONS_LOG, run_sessions
from ascend_matrix.terminal import say

# Fills the cells' folders under the given path, calling the last argument now and then until it returns False.
Executor = Callable[[RunRequest, Path, Callable[[], bool]], None]


def run_matrix(request: RunRequest, execute: Executor = run_sessions) -> Run:
    require_linux()
    refuse_bad_input(request)
    started = datetime.datetime.now(datetime.timezone.utc)
    with output.claimed(request.out, request.resume) as out, _stop_signals() as signals:
        if request.resume:
            resume.reopen(request, out)
        else:
            resume.prepare(request, out)
        logged = LoggedRun(request, out, started)

        def keep_going() -> bool:
            display.update()
            return not signals

        say(f"Running {plural(len(request.cells), 'cell')} on {plural(request.cpus, 'CPU')}, into {near(out)}")
        with Display(request, out, logged.cell) as display:
            if request.cells:
                execute(request, out, keep_going)
        run = logged.run(interrupted=bool(signals))
        write_reports(run, out)
        say(f"Reports: {near(out) / 'index.html'}")
    if signals:
        raise Interrupted(run)
    return run


class Interrupted(KeyboardInterrupt):
    """Ctrl-C or SIGTERM ended the run. The reports of what had finished are written."""

    def __init__(self, run: Run) -> None:
        self.run = run


def refuse_bad_input(request: RunRequest) -> None:
    """These raise UsageError, which inside a session would only make a row of the table."""
    output.refuse_a_file(request.out)
    if request.expectations:
        load_expectations(request.expectations)
    requirements.described((*request.suite.install, *request.suite.extra), request.suite.project)
    for stack in request.stacks:
        lock_lines(stack)


@contextlib.contextmanager
def _stop_signals() -> Iterator[list[int]]:
    """Note a request to stop instead of dying of it, so that the reports are still written."""
    received: list[int] = []
    stops = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
    kinds = [kind for kind in stops if signal.getsignal(kind) != signal.SIG_IGN]
    before = {kind: signal.signal(kind, lambda number, _: received.append(number)) for kind in kinds}
    try:
        yield received
    finally:
        for kind, handler in before.items():
            signal.signal(kind, handler)


class LoggedRun:
    """A run as its cells' folders show it, at any moment and whatever became of its processes."""

    def __init__(self, request: RunRequest, out: Path, started: datetime.datetime | None = None) -> None:
        self._request, self._out = request, out
        self._expectations = load_expectations(request.expectations) if request.expectations else ()
        self._started = started.isoformat(timespec="seconds") if started else ""

    def cell(self, planned: PlannedCell, interrupted: bool = True) -> Cell:
        return judge(self._unjudged(planned, interrupted), self._expectations)

    def run(self, interrupted: bool = True) -> Run:
        """`interrupted` says why a cell has no result: else its session ended by itself."""
        request = self._request
        apart = [self.cell(planned, interrupted) for planned in request.cells]
        cells = judge_together(apart, shard=bool(request.shard))
        return Run(
            cells=cells,
            started=self._started,
            interrupted=not all(CellFolder(self._out, cell).done.exists() for cell in request.cells),
            shard=request.shard and "{}/{}".format(*request.shard),
            # Another shard's cell with no chip named may run on any chip, so its name has none.
            planned=tuple(cell.name for cell in (request.planned if request.shard else cells)),
            strict=request.strict,
            npu_required=request.evidence == "npu",
        )

    def _unjudged(self, planned: PlannedCell, interrupted: bool) -> RawCell:
        folder = CellFolder(self._out, planned)
        cell = folder.read()
        if cell and (folder.done.exists() or cell.evidence is Evidence.NONE):
            return cell
        if cell and cell.tests:
            if folder.tally().collected is not None:
                return cell
            return replace(cell, stopped=Status.FAIL, reason="the run ended before all tests were collected")
        cause = "the run was interrupted" if interrupted else f"its session ended early (see {SESSIONS_LOG})"
        return provenance.unstarted(self._request, planned, f"{cause} before this cell had a result; --resume runs it")
