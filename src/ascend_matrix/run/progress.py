"""Show how far a run is, from what its sessions put on disk: first verdicts, the time left, and live bars."""

import math
import statistics
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TaskID, TextColumn, TimeElapsedColumn

from ascend_matrix.plan.cells import PlannedCell
from ascend_matrix.report.terminal.summary import verdict_line
from ascend_matrix.results.judge.verdicts import tally
from ascend_matrix.results.record.records import Cell
from ascend_matrix.run.cell_folder import CellFolder
from ascend_matrix.run.order import by_row
from ascend_matrix.run.request import RunRequest
from ascend_matrix.terminal import printable

# What the report and nox leave of a default run's 60 lines.
_MOST_LINES = 5
_COLUMNS = 80
_BESIDE_A_NOTE = 36
_SECONDS_BETWEEN_LINES = 30
# A run this slow gets more lines than those, since some CI services end a job that stays silent for ten minutes.
_LONGEST_SILENCE = 240
_SECONDS_BETWEEN_BARS = 1
# Counting a cell's results reads them all, which may take no more than this part of a CPU.
_SHARE_FOR_COUNTING = 0.02
# A smaller part of a cell says more about its start than about its tests.
_TELLING_PART = 0.1


def _notes(out: Path) -> Path:
    return out / "logs" / "notes.log"


def note(out: Path, text: str) -> None:
    """Sessions speak through this file, on this machine or another, so that only the display writes to the screen."""
    with _notes(out).open("a", encoding="utf-8") as notes:
        notes.write(printable(text) + "\n")


class Display:
    def __init__(self, request: RunRequest, out: Path, judged: Callable[[PlannedCell], Cell]) -> None:
        self._out, self._judged, self._verbose = out, judged, request.verbose
        self._cells, self._cpus = request.cells, request.cpus
        self._firsts = [row[0] for row in by_row(self._cells).values()]
        self._waiting = {cell.name: (cell, CellFolder(out, cell)) for cell in self._cells}
        self._stacks = len({cell.stack.id for cell in self._cells})
        self._lines_left = _MOST_LINES
        _notes(out).touch()
        self._notes_read = _notes(out).stat().st_size
        self._debugging = request.debugging
        self._live = sys.stderr.isatty() and not request.debugging
        columns = (
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            MofNCompleteColumn(),
            TimeElapsedColumn(),
            TextColumn("{task.fields[left]}"),
        )
        # No refresh thread: this process forks.
        self._bars = Progress(*columns, console=Console(stderr=True), transient=True, auto_refresh=False)
        self._whole = self._bars.add_task("starting", total=len(self._cells), left="")
        self._tasks: dict[str, TaskID] = {}
        self._began: dict[str, float] = {}
        self._spent: dict[str, Spent] = {}
        self._drawn_at = self._spoke_at = self._count_at = time.monotonic()
        self._silence = 2 * _SECONDS_BETWEEN_LINES

    def __enter__(self) -> "Display":
        if self._live:
            self._bars.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.update()
        if self._live:
            self._bars.stop()

    def _line(self, text: str, spare: int = 0) -> None:
        lines = math.ceil(len(text) / _COLUMNS)
        is_overdue = not self._live and time.monotonic() - self._spoke_at > _LONGEST_SILENCE
        if self._verbose or is_overdue or lines + spare <= self._lines_left:
            self._lines_left -= lines
            self._spoke_at = time.monotonic()
            self._bars.console.print(printable(text), markup=False, highlight=False, emoji=False, soft_wrap=True)

    def update(self) -> None:
        news = _notes(self._out).read_bytes()[self._notes_read :].rpartition(b"\n")[0]
        if news:
            self._notes_read += len(news) + 1
            for line in news.decode(errors="replace").splitlines():
                self._noted(line)
        now = time.monotonic()
        for name, (_, folder) in self._waiting.items():
            if name not in self._began and folder.passes():
                self._began[name] = now
        self._finished([cell for cell, folder in self._waiting.values() if folder.done.exists()])
        if self._waiting and now - self._drawn_at > (_SECONDS_BETWEEN_BARS if self._live else _SECONDS_BETWEEN_LINES):
            self._drawn_at = now
            self._draw()

    def _draw(self) -> None:
        if time.monotonic() > self._count_at:
            before = time.process_time()
            for name, (_, folder) in self._waiting.items():
                if name in self._began:
                    self._count(name, folder)
            self._count_at = time.monotonic() + (time.process_time() - before) / _SHARE_FOR_COUNTING
        left = time_left(self._cells, self._spent, self._cpus)
        if self._live:
            self._bars.update(self._whole, left=left)
            self._bars.refresh()
            return
        silent = time.monotonic() - self._spoke_at
        is_due = silent > _LONGEST_SILENCE or (left and (self._verbose or silent > self._silence))
        if is_due and not self._debugging:
            # More seldom each time, so that the few lines last through a usual run.
            self._silence *= 2
            done = f"{len(self._cells) - len(self._waiting)} of {len(self._cells)} cells done"
            self._line(f"{done}; {left}" if left else done)

    def _noted(self, line: str) -> None:
        # With more stacks, the lines are kept for their verdicts.
        if self._verbose or self._stacks == 1:
            self._line(line)
        else:
            self._bars.update(self._whole, description=line[: self._bars.console.width - _BESIDE_A_NOTE])

    def _finished(self, cells: list[PlannedCell]) -> None:
        for planned in cells:
            del self._waiting[planned.name]
            now = time.monotonic()
            self._spent[planned.name] = Spent(now - self._began.get(planned.name, now), part=1)
            done = len(self._cells) - len(self._waiting)
            self._bars.update(self._whole, description="cells", completed=done)
            if planned.name in self._tasks:
                self._bars.remove_task(self._tasks.pop(planned.name))
            if self._verbose:
                cell = self._judged(planned)
                counts = "".join(f", {count} {word}" for word, count in tally(cell.tests).items())
                self._line(f"[{done}/{len(self._cells)}] {planned.name}: {cell.status}{counts}")
        # The last verdict comes with the report.
        if self._waiting:
            for planned in {cell.stack.id: cell for cell in cells}.values():
                self._verdict(planned)

    def _verdict(self, planned: PlannedCell) -> None:
        """Of a stack's first cell, and of the whole stack."""
        own = [cell for cell in self._cells if cell.stack.id == planned.stack.id]
        is_whole = not any(cell.name in self._waiting for cell in own)
        # Without bars, the last line is kept for the time left.
        spare = 0 if self._live else 1
        if (is_whole or planned in self._firsts) and (self._verbose or self._lines_left > spare):
            verdict = verdict_line([self._judged(cell) for cell in (own if is_whole else [planned])])
            scope = "" if is_whole else f" ({', '.join(planned.parts[1:])})"
            left = "" if self._live else time_left(self._cells, self._spent, self._cpus)
            self._line("; ".join(filter(None, (verdict + scope, left))), spare)

    def _count(self, name: str, folder: CellFolder) -> None:
        counts = folder.tally()
        done, total = len(counts.attempts), len(counts.attempts) + len(counts.missing)
        self._spent[name] = Spent(time.monotonic() - self._began[name], done / total if total else 0)
        if self._live:
            if name not in self._tasks:
                self._tasks[name] = self._bars.add_task(printable(name), left="")
            self._bars.update(self._tasks[name], completed=done, total=total or None)
        elif self._verbose:
            self._line(f"{name}: {done} of {total} tests" if total else f"{name}: collecting")


class Spent(NamedTuple):
    seconds: float
    # How much of the cell is done, from 0 to 1.
    part: float


def time_left(cells: Sequence[PlannedCell], spent: Mapping[str, Spent], cpus: int) -> str:
    """In words, or empty while nothing tells. `spent` has the cells that have begun, by name."""
    rows = [[cell.name for cell in row] for row in by_row(cells).values()]
    whole = {name: one.seconds / one.part for name, one in spent.items() if one.part >= _TELLING_PART}
    # A stack's first cell fills the caches, so it tells only the most that a later one takes.
    firsts = [whole[row[0]] for row in rows if whole.get(row[0])]
    laters = [whole[name] for row in rows for name in row[1:] if whole.get(name)]
    if not firsts and not laters:
        return ""
    first, later = statistics.mean(firsts or laters), statistics.mean(laters or firsts)

    def left(name: str, usual: float) -> float:
        return whole.get(name, usual) * (1 - spent.get(name, Spent(0, 0)).part)

    of_rows = [left(row[0], first) + sum(left(name, later) for name in row[1:]) for row in rows]
    seconds = max(sum(of_rows) / cpus, *of_rows)
    amount = f"{math.ceil(seconds / 60)} min" if seconds > 55 else f"{5 * max(1, math.ceil(seconds / 5))} s"
    return f"{'about' if laters or len(cells) == len(rows) else 'up to'} {amount} left"
