"""Run a request from start to reports."""

import contextlib
import datetime
import signal
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

from ascend_matrix.envs import requirements
from ascend_matrix.envs.lock import lock_lines
from ascend_matrix.plan.cells import PlannedCell
from ascend_matrix.platforms import require_linux
from ascend_matrix.report.text import plural
from ascend_matrix.report.write import write_reports
from ascend_matrix.results.expectations import load_expectations
from ascend_matrix.results.records import Cell, Evidence, Run, Status
from ascend_matrix.results.verdicts import judge, mark_effects
from ascend_matrix.run import output, provenance, resume
from ascend_matrix.run.cell_folder import CellFolder
from ascend_matrix.run.progress import Display
from ascend_matrix.run.request import RunRequest
from ascend_matrix.run.schedule import NOX_LOG, run_sessions
from ascend_matrix.terminal import say

# Fills the cells' folders under the given path, calling the last argument now and then until it returns False.
Executor = Callable[[RunRequest, Path, Callable[[], bool]], None]


def run_matrix(request: RunRequest, execute: Executor = run_sessions) -> Run:
    require_linux()
    _refuse_bad_input(request)
    expectations = load_expectations(request.expectations) if request.expectations else ()
    started = datetime.datetime.now(datetime.timezone.utc).isoformat(timespec="seconds")
    with output.claimed(request.out, request.resume) as out, _stop_signals() as signals:
        if request.resume:
            resume.reopen(request, out)

        def judged(cell: PlannedCell) -> Cell:
            return judge(_as_it_stands(request, cell, out, interrupted=bool(signals)), expectations)

        def keep_going() -> bool:
            display.update()
            return not signals

        say(f"Running {plural(len(request.cells), 'cell')} on {plural(request.cpus, 'CPU')}, into {out}")
        with Display(out, request.cells, judged) as display:
            if request.cells:
                execute(request, out, keep_going)
        cells = mark_effects(map(judged, request.cells))
        run = Run(
            cells=cells,
            started=started,
            interrupted=not all(CellFolder(out, cell).done.exists() for cell in request.cells),
            shard=request.shard and "{}/{}".format(*request.shard),
            planned=_planned_names(request, cells),
        )
        write_reports(run, out)
        say(f"Reports: {out / 'index.html'}, with table.md, junit.xml and results.json beside it")
    if signals:
        raise Interrupted(run)
    return run


class Interrupted(KeyboardInterrupt):
    """Ctrl-C or SIGTERM ended the run. The reports of what had finished are written."""

    def __init__(self, run: Run) -> None:
        self.run = run


def _planned_names(request: RunRequest, cells: tuple[Cell, ...]) -> tuple[str, ...]:
    """Another shard's cell with no chip named may run on any chip, so its name has none."""
    return tuple(cell.name for cell in (request.planned if request.shard else cells))


def _refuse_bad_input(request: RunRequest) -> None:
    """These raise UsageError, which inside a session would only make a row of the table."""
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


def _as_it_stands(request: RunRequest, planned: PlannedCell, out: Path, interrupted: bool) -> Cell:
    folder = CellFolder(out, planned)
    cell = folder.read()
    if cell and (folder.done.exists() or cell.tests or cell.evidence is Evidence.NONE):
        if folder.done.exists() or cell.evidence is Evidence.NONE or folder.tally().collected is not None:
            return cell
        return replace(cell, status=Status.FAIL, reason="the run ended before all tests were collected")
    cause = "the run was interrupted" if interrupted else f"its session ended early (see {NOX_LOG})"
    return provenance.unstarted(request, planned, f"{cause} before this cell had a result; --resume runs it")
