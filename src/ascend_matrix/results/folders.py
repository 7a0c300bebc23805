"""Results folders as the sources of a new one, which gets its own copy of their logs."""

import shutil
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from ascend_matrix.errors import UsageError
from ascend_matrix.results.records import Cell, Run
from ascend_matrix.results.store import load_run, results_file


def load_source(path: Path, out: Path | None) -> Run:
    """Read a run, with its logs' paths made absolute until `adopt_logs` gives them a new home."""
    folder = results_file(path).resolve().parent
    if out and folder == out.resolve():
        raise UsageError(f"{out} is both read and written. Name another folder with --out.")
    run = load_run(path)
    return replace(run, cells=tuple(_anchor_logs(run.cells, folder)))


def _anchor_logs(cells: Iterable[Cell], folder: Path) -> Iterable[Cell]:
    for cell in cells:
        logs = (folder / cell.logs).resolve() if cell.logs and cell.logs.isprintable() else folder
        # Results come from other machines, and must not make us copy what lies outside their folder.
        yield replace(cell, logs=str(logs) if folder in logs.parents and logs.is_dir() else None)


def adopt_logs(run: Run, out: Path) -> Run:
    cells = []
    for number, cell in enumerate(run.cells, 1):
        logs = cell.logs and f"logs/{number}-{Path(cell.logs).parent.name}-{Path(cell.logs).name}"
        if cell.logs and logs:
            shutil.copytree(cell.logs, out / logs, symlinks=True)
        cells.append(replace(cell, logs=logs))
    return replace(run, cells=tuple(cells))
