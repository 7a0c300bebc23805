"""The forms in which `diff` and `kernels` take a run: FOLDER, FOLDER:STACK, or a stack of a given folder."""

from pathlib import Path

from ascend_matrix.errors import UsageError
from ascend_matrix.plan.names import pick
from ascend_matrix.results.judge.merge import select_cells
from ascend_matrix.results.record.folders import load_source
from ascend_matrix.results.record.records import Run


def load_side(text: str, results: Path, out: Path | None = None) -> Run:
    if Path(text).exists():
        return load_source(Path(text), out)
    folder, _, name = text.rpartition(":")
    source = Path(folder) if folder else results
    if not source.exists():
        raise UsageError(
            f"{text} is no results folder, and {source} is not there to hold such a stack. Check the path."
        )
    return stack_of(load_source(source, out), name, f"folder, or stack of {source}")


def stack_of(run: Run, name: str, what: str) -> Run:
    return select_cells(run, [pick(name, {cell.stack: cell.stack for cell in run.cells}, what)])
