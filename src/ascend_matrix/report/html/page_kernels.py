"""The view by kernel, as index.html's script browses it."""

import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ascend_matrix.report.folding import fold
from ascend_matrix.report.overview import Overview
from ascend_matrix.report.text import shorten
from ascend_matrix.results.record.kernels import FILE_NAMES, Compiled, Kernel, KernelRow, kernel_view, stages_of
from ascend_matrix.results.record.records import Cell, Verdict

# A larger run shows the kernels of its best stacks' cells, up to this many results. The verb `kernels` has them all.
MAX_RESULTS = 50_000
# The stages of all failures share this, the unexpected ones first.
STAGE_BUDGET_CHARACTERS = 4_000_000


def kernel_data(overview: Overview, folder: Path, before: Sequence[Cell]) -> dict[str, Any]:
    entries = [row.reference for row in overview.rows]
    entries += [entry for row in overview.rows for entry in row.entries.values() if entry is not row.reference]
    sizes = itertools.accumulate(len(entry.cell.tests) for entry in entries)
    chosen = [entry for entry, size in zip(entries, sizes, strict=True) if size <= MAX_RESULTS or entry is entries[0]]
    view = kernel_view([entry.cell for entry in chosen], folder, before)
    verdicts = [{test.id: test.verdict for test in entry.cell.tests} for entry in chosen]
    kept = _kept_stages([one for row in view.rows for one in row.cells], verdicts)

    def describe(row: KernelRow) -> dict[str, object]:
        builds = [(_build(one, chosen[one.cell].cell, kept), chosen[one.cell].index) for one in row.cells]
        return {
            "name": row.kernel.name,
            "place": row.kernel.place,
            "constants": _assignments(row.kernel.constants),
            "signature": ", ".join(f"{name}: {kind}" for name, kind in row.kernel.signature.items()),
            "tests": row.tests,
            "builds": [
                alike[0][0] | {"cells": [index for _, index in alike]}
                for alike in fold(builds, lambda pair: repr(pair[0]))
            ],
        }

    return {
        "rows": [describe(row) for row in view.rows],
        "texts": kept,
        "fileNames": FILE_NAMES,
        "unlaunched": [f"{one.name} ({one.file}:{one.line})" for one in view.unlaunched],
        "gone": [f"{one.name} ({one.place}) {_assignments(one.constants)}" for one in view.gone],
        "leftOut": len(entries) - len(chosen),
    }


def _assignments(constants: dict[str, str]) -> str:
    return shorten(", ".join(f"{name}={value}" for name, value in constants.items()), 1_000)


def _build(one: Compiled, cell: Cell, kept: dict[str, str]) -> dict[str, object]:
    kernel = one.kernel
    return {
        "accepted": kernel.accepted,
        "unchecked": cell.evidence.on_cpu and cell.compiler is None,
        "bits": kernel.ub_bits,
        "capacity": kernel.ub_capacity_bits,
        "changes": one.changes,
        "refusal": kernel.why_refused,
        "fitting": _fitting(kernel),
        "traffic": ", ".join(f"{pipe} {size:,}" for pipe, size in kernel.traffic.items()),
        "stages": kernel.stages if kept.keys() >= set(kernel.stages.values()) else {},
    }


def _fitting(kernel: Kernel) -> str:
    if not kernel.fitting:
        return ""
    bits = kernel.fitting.ub_bits
    return _assignments(kernel.fitting.constants) + (f", which takes {bits:,} bits" if bits else "")


def _kept_stages(compiled: Sequence[Compiled], verdicts: Sequence[dict[str, Verdict]]) -> dict[str, str]:
    """The text of each stage of the kernels that failed, by its hash."""

    def meets(one: Compiled, *wanted: Verdict) -> bool:
        return any(verdicts[one.cell].get(test) in wanted for test in one.kernel.tests)

    urgent = [one for one in compiled if meets(one, Verdict.UNEXPECTED, Verdict.FLAKY)]
    known = [one for one in compiled if meets(one, Verdict.KNOWN) or not one.kernel.accepted]
    texts: dict[str, str] = {}
    room = STAGE_BUDGET_CHARACTERS
    for kernel in (one.kernel for one in (*urgent, *known)):
        if room > 0 and not texts.keys() >= set(kernel.stages.values()):
            stages = {kernel.stages.get(stage, ""): text for stage, text in stages_of(kernel).items()}
            if (size := sum(len(text) for digest, text in stages.items() if digest not in texts)) <= room:
                texts |= stages
                room -= size
    return texts
