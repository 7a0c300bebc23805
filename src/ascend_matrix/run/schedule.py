"""Run each stack in a process of its own, as many at once as the budget of CPUs allows."""

import collections
import contextlib
import functools
import math
import os
import tempfile
from collections.abc import Callable
from multiprocessing.connection import wait
from pathlib import Path

from ascend_matrix.envs.scratch import scratch_folder
from ascend_matrix.plan.stacks import Stack
from ascend_matrix.run.processes import forked
from ascend_matrix.run.request import RunRequest, store_request
from ascend_matrix.run.stack_cells import run_stack
from ascend_matrix_plugin.shared.variables import set_variables

NOX_LOG = Path("logs", "sessions.log")


def _order(request: RunRequest) -> list[Stack]:
    """Stacks of one release share compiled kernels, so the first of each release goes before any second."""
    wanted = {cell.stack.id for cell in request.cells}
    seen: collections.Counter[str] = collections.Counter()
    turns = {}
    for number, stack in enumerate(request.stacks):
        if stack.id in wanted:
            turns[number] = seen[stack.pins.triton_ascend]
            seen[stack.pins.triton_ascend] += 1
    return [request.stacks[number] for number in sorted(turns, key=turns.__getitem__)]


def run_sessions(request: RunRequest, out: Path, keep_going: Callable[[], bool]) -> None:
    store_request(request, out)
    waiting = _order(request)
    running: set[int] = set()
    with scratch_folder() as scratch, contextlib.ExitStack() as sessions:
        while (waiting or running) and keep_going():
            while waiting and len(running) < request.cpus:
                work = functools.partial(_session, request, waiting.pop(0), out, scratch)
                running.add(sessions.enter_context(forked(work, out / NOX_LOG)).sentinel)
            running.difference_update(wait(running, timeout=0.25))


def _session(request: RunRequest, stack: Stack, out: Path, scratch: Path) -> None:
    # What a killed compiler or test leaves in its temporary folder then goes with the run's.
    set_variables({"TMPDIR": str(scratch)})
    tempfile.tempdir = str(scratch)
    run_stack(request, stack, out)


def cpus_here(quota_file: Path = Path("/sys/fs/cgroup/cpu.max")) -> int:
    """A container with a CPU quota still sees all of its host's CPUs."""
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else 1
    quota, period = quota_file.read_text(encoding="ascii").split() if quota_file.exists() else ("max", "")
    return cpus if quota == "max" else min(cpus, math.ceil(int(quota) / int(period)))
