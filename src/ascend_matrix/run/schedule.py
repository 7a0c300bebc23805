"""Hand the stacks to `nox -j`."""

import collections
import importlib.metadata
import math
import os
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from ascend_matrix.errors import UsageError
from ascend_matrix.files import replace_file
from ascend_matrix.run.cell_folder import CellFolder
from ascend_matrix.run.processes import ended_within, supervised
from ascend_matrix.run.request import REQUEST_FILE, RunRequest, dump_request, store_request

NOX_LOG = Path("logs", "nox.log")
# A session leaves it beside its request, once it knows that nox runs it as asked.
STARTED_FILE = "started"
_TESTED_NOX = "2026.8.10"


def _order(request: RunRequest) -> list[int]:
    """Stacks of one release share compiled kernels, so the first of each release goes before any second."""
    wanted = {cell.stack.id for cell in request.cells}
    seen: collections.Counter[str] = collections.Counter()
    turns = {}
    for number, stack in enumerate(request.stacks):
        if stack.id in wanted:
            turns[number] = seen[stack.pins.triton_ascend]
            seen[stack.pins.triton_ascend] += 1
    return sorted(turns, key=turns.__getitem__)


def run_sessions(request: RunRequest, out: Path, keep_going: Callable[[], bool]) -> None:
    store_request(request, out)
    env = {name: value for name, value in os.environ.items() if not name.startswith("NOX")}
    env |= {"ASCEND_MATRIX_OUT": str(out), "ASCEND_MATRIX_STACKS": " ".join(map(str, _order(request)))}
    noxfile = Path(__file__).with_name("stack_sessions.py")
    jobs = sessions_at_once(request)
    command = [sys.executable, "-m", "nox", "-f", str(noxfile), "-j", str(jobs), "--nocolor"]
    with tempfile.TemporaryDirectory(prefix="ascend-matrix-") as private:
        replace_file(private / REQUEST_FILE, dump_request(request))
        env |= {"ASCEND_MATRIX_REQUEST_IN": private, "ASCEND_MATRIX_PARALLEL_FOR": str(os.getpid()) if jobs > 1 else ""}
        with supervised([*command, "--envdir", str(out / "logs")], out / NOX_LOG, env) as process:
            while not ended_within(process, 0.25) and keep_going():
                pass
            if process.returncode is not None and not Path(private, STARTED_FILE).exists():
                raise UsageError(_nox_has_changed(out / NOX_LOG))


def _nox_has_changed(log: Path) -> str:
    said = log.read_text(encoding="utf-8", errors="replace").strip().splitlines()[-3:]
    return "\n".join(
        [
            f"nox {importlib.metadata.version('nox')} started no stack as asked. Its -j is experimental and may have "
            f"changed: upgrade ascend-matrix, or install nox=={_TESTED_NOX}. {log} ends:",
            *said,
        ]
    )


def cpus_here(quota_file: Path = Path("/sys/fs/cgroup/cpu.max")) -> int:
    """A container with a CPU quota still sees all of its host's CPUs."""
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else 1
    quota, period = quota_file.read_text(encoding="ascii").split() if quota_file.exists() else ("max", "")
    return cpus if quota == "max" else min(cpus, math.ceil(int(quota) / int(period)))


def sessions_at_once(request: RunRequest) -> int:
    return max(1, min(request.cpus, len({cell.stack.id for cell in request.cells})))


def cpus_for_a_cell(request: RunRequest, out: Path) -> int:
    """An equal share among the unfinished stacks. Shares only grow, so their sum stays within the budget."""
    unfinished = {cell.stack.id for cell in request.cells if not CellFolder(out, cell).done.exists()}
    return request.cpus // max(1, min(request.cpus, len(unfinished)))
