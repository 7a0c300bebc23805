"""Give each stack a session, a process of its own, and let the sessions take turns on the budget of CPUs.

A session that waits keeps its torch imported, so giving every stack its baseline first costs no time.
"""

import contextlib
import math
import multiprocessing
import os
import tempfile
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection, wait
from pathlib import Path

import psutil

from ascend_matrix.envs.scratch import scratch_folder
from ascend_matrix.run import debugging
from ascend_matrix.run.order import Order, Row, Turn, row_of
from ascend_matrix.run.processes import forked
from ascend_matrix.run.request import RunRequest, store_request
from ascend_matrix.run.stack_cells import run_turns
from ascend_matrix_plugin.shared.variables import set_variables

SESSIONS_LOG = Path("logs", "sessions.log")
_MOST_WAITING_SESSIONS = 6
# A session that waits holds about a third of this.
_FREE_BYTES_FOR_EACH = 1 << 30


def run_sessions(request: RunRequest, out: Path, keep_going: Callable[[], bool]) -> None:
    store_request(request, out)
    if request.debugging:
        debugging.terminal()
    # There is only one terminal to debug on.
    order = Order(request.cells, 1 if request.debugging else request.cpus)
    most_waiting = min(_MOST_WAITING_SESSIONS, psutil.virtual_memory().available // _FREE_BYTES_FOR_EACH)
    # Those that take further turns, and those too that are still ending.
    ready: dict[Row, Connection] = {}
    alive: dict[Connection, tuple[Row, contextlib.ExitStack]] = {}
    with scratch_folder() as scratch, contextlib.ExitStack() as sessions:
        while keep_going():
            while turn := order.take(ready):
                row = row_of(turn.cell)
                if row not in ready:
                    session = sessions.enter_context(contextlib.ExitStack())
                    ready[row] = session.enter_context(_session(request, out, scratch))
                    alive[ready[row]] = row, session
                _send(ready[row], turn)
            waiting = [row for row in ready if row not in order.running]
            kept = [row for row in waiting if order.has_cells_for(row)][:most_waiting]
            for row in set(waiting).difference(kept):
                _send(ready.pop(row), None)
            if not alive:
                return
            answered = wait(alive, timeout=0.25)
            for channel in [channel for channel in alive if channel in answered]:
                row, session = alive[channel]
                try:
                    channel.recv()
                    del order.running[row]
                except (EOFError, ConnectionError):
                    del alive[channel]
                    # Now, while its number is still its own: by the run's end, that may be a stranger's group.
                    session.close()
                    # It ended unasked: its stack cannot be installed, or it was killed.
                    if ready.get(row) is channel:
                        del ready[row]
                        order.drop(row)


def _send(channel: Connection, turn: Turn | None) -> None:
    """A session that has died is noticed when its answer is read."""
    with contextlib.suppress(ConnectionError):
        channel.send(turn)


@contextlib.contextmanager
def _session(request: RunRequest, out: Path, scratch: Path) -> Iterator[Connection]:
    """It answers each turn when that is over, and ends on None."""
    ours, theirs = multiprocessing.Pipe()

    def turns() -> Iterator[Turn]:
        while turn := theirs.recv():
            yield turn
            theirs.send(None)

    def work() -> None:
        # What a killed compiler or test leaves in its temporary folder then goes with the run's.
        set_variables({"TMPDIR": str(scratch)})
        tempfile.tempdir = str(scratch)
        run_turns(request, out, turns())

    with ours, forked(work, out / SESSIONS_LOG):
        theirs.close()
        yield ours


def cpus_here(quota_file: Path = Path("/sys/fs/cgroup/cpu.max")) -> int:
    """A container with a CPU quota still sees all of its host's CPUs."""
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else 1
    quota, period = quota_file.read_text(encoding="ascii").split() if quota_file.exists() else ("max", "")
    return cpus if quota == "max" else min(cpus, math.ceil(int(quota) / int(period)))
