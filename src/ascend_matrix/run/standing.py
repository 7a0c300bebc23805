"""A run as its cells' folders show it, at any moment and whatever became of its processes."""

import datetime
from dataclasses import replace
from pathlib import Path

from ascend_matrix.plan.cells import PlannedCell
from ascend_matrix.results.judge.expectations import load_expectations
from ascend_matrix.results.judge.verdicts import judge, judge_together
from ascend_matrix.results.record.records import Cell, Evidence, RawCell, Run, Status
from ascend_matrix.run import provenance
from ascend_matrix.run.cell_folder import CellFolder
from ascend_matrix.run.request import RunRequest
from ascend_matrix.run.schedule import NOX_LOG


class Standing:
    def __init__(self, request: RunRequest, out: Path, started: datetime.datetime | None = None) -> None:
        self._request, self._out = request, out
        self._expectations = load_expectations(request.expectations) if request.expectations else ()
        self._started = started.isoformat(timespec="seconds") if started else ""

    def cell(self, planned: PlannedCell, interrupted: bool = True) -> Cell:
        return judge(self._unjudged(planned, interrupted), self._expectations)

    def run(self, interrupted: bool = True) -> Run:
        """`interrupted` says why a cell has no result: else its session ended by itself."""
        request = self._request
        cells = judge_together(
            (self.cell(planned, interrupted) for planned in request.cells), shard=bool(request.shard)
        )
        return Run(
            cells=cells,
            started=self._started,
            interrupted=not all(CellFolder(self._out, cell).done.exists() for cell in request.cells),
            shard=request.shard and "{}/{}".format(*request.shard),
            # Another shard's cell with no chip named may run on any chip, so its name has none.
            planned=tuple(cell.name for cell in (request.planned if request.shard else cells)),
            strict=request.strict,
            npu_required=request.evidence == "npu",
        )

    def _unjudged(self, planned: PlannedCell, interrupted: bool) -> RawCell:
        folder = CellFolder(self._out, planned)
        cell = folder.read()
        if cell and (folder.done.exists() or cell.tests or cell.evidence is Evidence.NONE):
            if folder.done.exists() or cell.evidence is Evidence.NONE or folder.tally().collected is not None:
                return cell
            return replace(cell, stopped=Status.FAIL, reason="the run ended before all tests were collected")
        cause = "the run was interrupted" if interrupted else f"its session ended early (see {NOX_LOG})"
        return provenance.unstarted(self._request, planned, f"{cause} before this cell had a result; --resume runs it")
