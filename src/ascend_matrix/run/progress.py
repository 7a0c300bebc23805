"""Show how far a run is, from what its sessions put on disk: each stack's verdict, and live bars in a terminal."""

import math
import sys
import time
from collections.abc import Callable
from pathlib import Path

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TaskID, TextColumn, TimeElapsedColumn

from ascend_matrix.plan.cells import PlannedCell
from ascend_matrix.report.terminal.summary import verdict_line
from ascend_matrix.results.judge.verdicts import tally
from ascend_matrix.results.record.records import Cell
from ascend_matrix.run.cell_folder import CellFolder
from ascend_matrix.run.request import RunRequest
from ascend_matrix.terminal import printable

# What the report and nox leave of a default run's 60 lines.
_MOST_LINES = 5
_COLUMNS = 80
_SECONDS_BETWEEN_LINES = 30
_SECONDS_BETWEEN_BARS = 1


def _notes(out: Path) -> Path:
    return out / "logs" / "notes.log"


def note(out: Path, text: str) -> None:
    """Sessions speak through this file, on this machine or another, so that only the display writes to the screen."""
    with _notes(out).open("a", encoding="utf-8") as notes:
        notes.write(printable(text) + "\n")


class Display:
    def __init__(self, request: RunRequest, out: Path, judged: Callable[[PlannedCell], Cell]) -> None:
        self._out, self._judged, self._verbose = out, judged, request.verbose
        self._cells = request.cells
        self._waiting = {cell.name: (cell, CellFolder(out, cell)) for cell in self._cells}
        self._stacks = len({cell.stack.id for cell in self._cells})
        self._lines_left = _MOST_LINES
        _notes(out).touch()
        self._notes_read = _notes(out).stat().st_size
        self._live = sys.stderr.isatty()
        columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
        # No refresh thread: this process forks.
        self._bars = Progress(*columns, console=Console(stderr=True), transient=True, auto_refresh=False)
        self._whole = self._bars.add_task("starting", total=len(self._cells))
        self._tasks: dict[str, TaskID] = {}
        self._counted_at = time.monotonic()

    def __enter__(self) -> "Display":
        if self._live:
            self._bars.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.update()
        if self._live:
            self._bars.stop()

    def _line(self, text: str) -> None:
        lines = math.ceil(len(text) / _COLUMNS)
        if self._verbose or lines <= self._lines_left:
            self._lines_left -= lines
            self._bars.console.print(printable(text), markup=False, highlight=False, emoji=False, soft_wrap=True)

    def update(self) -> None:
        news = _notes(self._out).read_bytes()[self._notes_read :].rpartition(b"\n")[0]
        if news:
            self._notes_read += len(news) + 1
            for line in news.decode(errors="replace").splitlines():
                self._noted(line)
        due = time.monotonic() - self._counted_at > (_SECONDS_BETWEEN_BARS if self._live else _SECONDS_BETWEEN_LINES)
        for name, (cell, folder) in list(self._waiting.items()):
            if folder.done.exists():
                self._finished(cell)
            elif due and (self._live or self._verbose) and folder.passes():
                self._running(name, folder)
        if due:
            self._counted_at = time.monotonic()
            self._bars.refresh()

    def _noted(self, line: str) -> None:
        # With more stacks, the lines are kept for their verdicts.
        if self._verbose or self._stacks == 1:
            self._line(line)
        else:
            self._bars.update(self._whole, description=line[: self._bars.console.width // 2 + 20])

    def _finished(self, planned: PlannedCell) -> None:
        del self._waiting[planned.name]
        done = len(self._cells) - len(self._waiting)
        self._bars.update(self._whole, description="cells", completed=done)
        if planned.name in self._tasks:
            self._bars.remove_task(self._tasks.pop(planned.name))
        if self._verbose:
            cell = self._judged(planned)
            counts = "".join(f", {count} {word}" for word, count in tally(cell.tests).items())
            self._line(f"[{done}/{len(self._cells)}] {planned.name}: {cell.status}{counts}")
        stack = planned.stack.id
        # The last verdict comes with the report.
        if self._waiting and not any(cell.stack.id == stack for cell, _ in self._waiting.values()):
            self._line(verdict_line([self._judged(cell) for cell in self._cells if cell.stack.id == stack]))

    def _running(self, name: str, folder: CellFolder) -> None:
        counts = folder.tally()
        done, total = len(counts.attempts), len(counts.attempts) + len(counts.missing)
        if not self._live:
            self._line(f"{name}: {done} of {total} tests" if total else f"{name}: collecting")
            return
        if name not in self._tasks:
            self._tasks[name] = self._bars.add_task(printable(name))
        self._bars.update(self._tasks[name], completed=done, total=total or None)
