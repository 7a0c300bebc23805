"""One CPU budget for stack sessions, xdist workers and numeric threads."""

from pathlib import Path

from ascend_matrix.run.cell_folder import CellFolder
from ascend_matrix.run.request import RunRequest


def sessions_at_once(request: RunRequest) -> int:
    return max(1, min(request.cpus, len({cell.stack.id for cell in request.cells})))


def cpus_for_a_cell(request: RunRequest, out: Path) -> int:
    """An equal share among the unfinished stacks. Shares only grow, so their sum stays within the budget."""
    unfinished = {cell.stack.id for cell in request.cells if not CellFolder(out, cell).done.exists()}
    return request.cpus // max(1, min(request.cpus, len(unfinished)))
