"""One CPU budget for stack sessions, xdist workers and numeric threads."""

import math
import os
from pathlib import Path

from ascend_matrix.run.cell_folder import CellFolder
from ascend_matrix.run.request import RunRequest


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
