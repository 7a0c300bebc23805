"""Results folders as the sources of a new one, which gets its own copy of their logs."""

import shutil
from dataclasses import replace
from pathlib import Path

from ascend_matrix.errors import UsageError
from ascend_matrix.results.record.records import Cell, Run
from ascend_matrix.results.record.store import load_run, results_file


def load_source(path: Path, out: Path | None) -> Run:
    """Read a run, with its logs' paths made absolute until `adopt_logs` gives them a new home."""
    folder = results_file(path).resolve().parent
    if out and folder == out.resolve():
        raise UsageError(f"{out} is both read and written. Name another folder with --out.")
    run = load_run(path)
    return replace(run, cells=tuple(anchored(cell, folder) for cell in run.cells))


def anchored(cell: Cell, folder: Path) -> Cell:
    """With the absolute paths of its logs. Results come from other machines, and may name nothing outside `folder`."""

    def inside(name: str | None) -> str | None:
        logs = (folder / name).resolve() if name and name.isprintable() else folder
        return str(logs) if folder.resolve() in logs.parents and logs.is_dir() else None

    return replace(cell, logs=inside(cell.logs), rerun_logs=tuple(filter(None, map(inside, cell.rerun_logs))))


def adopt_logs(run: Run, out: Path) -> Run:
    def adopted(source: str, number: str) -> str:
        logs = f"logs/{number}-{Path(source).parent.name}-{Path(source).name}"
        # A resumed run has copied them before.
        shutil.rmtree(out / logs, ignore_errors=True)
        shutil.copytree(source, out / logs, symlinks=True)
        return logs

    cells = (
        replace(
            cell,
            logs=cell.logs and adopted(cell.logs, str(number)),
            rerun_logs=tuple(adopted(logs, f"{number}.{turn}") for turn, logs in enumerate(cell.rerun_logs, 2)),
        )
        for number, cell in enumerate(run.cells, 1)
    )
    return replace(run, cells=tuple(cells))
