"""What index.html's script browses. Most results repeat from cell to cell, so each is stored once."""

import itertools
import json
import shlex
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, fields
from operator import attrgetter
from pathlib import Path
from typing import Any

from ascend_matrix.report.accuracy import describe_accuracy
from ascend_matrix.report.caveats import TITLES, remarks_on
from ascend_matrix.report.failures import error_of, facts_of, heading_of, options_of, reach_of, where_of
from ascend_matrix.report.folding import by_urgency, kind_of
from ascend_matrix.report.kernels import assignments, phrases
from ascend_matrix.report.overview import Overview
from ascend_matrix.report.table import Entry, Row
from ascend_matrix.report.text import shorten
from ascend_matrix.results.advise.findings import Finding
from ascend_matrix.results.compare.pairing import counterparts
from ascend_matrix.results.judge.catalogue import Fault
from ascend_matrix.results.judge.verdicts import tally_word, unchecked_as
from ascend_matrix.results.record.folders import anchored
from ascend_matrix.results.record.grouping import fold, grouped
from ascend_matrix.results.record.kernels import FILE_NAMES, STAGES, Compiled, KernelRow, kernel_view, stages_of
from ascend_matrix.results.record.records import BASELINE, CaseResult, Cell, Reason, Run, Verdict

MAX_STATEMENTS = 50
MAX_MESSAGE_CHARACTERS = 4_000
MAX_DETAIL_CHARACTERS = 12_000
# All tracebacks share this, which keeps a large page quick to open. The logs have them whole.
DETAIL_BUDGET_CHARACTERS = 8_000_000
# Results that differ only in these look the same in the page.
_UNSHOWN = ("id", "feature", "duration", "kernels", "launches")
_SHOWN = attrgetter(*(field.name for field in fields(CaseResult) if field.name not in _UNSHOWN))
# A larger run shows the kernels of its best stacks' cells, up to this many results. The verb `kernels` has them all.
MAX_RESULTS = 50_000
# The stages of all failures share this, the unexpected ones first.
STAGE_BUDGET_CHARACTERS = 4_000_000


def page_data(overview: Overview, logs: Sequence[Sequence[str]]) -> dict[str, Any]:
    run, findings = overview.run, overview.findings
    finding_of = {
        (index, test.id): number
        for number, finding in enumerate(findings)
        for _, index, test in finding.members
        if test
    }
    details = {test.detail for cell in run.cells for test in cell.tests}
    detail_limit = max(min(DETAIL_BUDGET_CHARACTERS // (len(details) + 1), MAX_DETAIL_CHARACTERS), 200)
    tests: dict[tuple[str, str], int] = {}
    numbers: dict[tuple[object, ...], int] = {}
    results: list[dict[str, object]] = []

    def result_number(test: CaseResult, finding: int | None) -> int:
        number = numbers.setdefault((finding, test.passed_without_kernel, *_SHOWN(test)), len(numbers))
        if number == len(results):
            results.append(_result(test, finding, detail_limit))
        return number

    entries = sorted(
        ((entry, row) for row in overview.rows for entry in row.entries.values()), key=lambda e: e[0].index
    )
    cells = [
        _cell(entry, row, logs[entry.index])
        | {
            "tests": [tests.setdefault((test.id, test.feature), len(tests)) for test in entry.cell.tests],
            "results": [result_number(test, finding_of.get((entry.index, test.id))) for test in entry.cell.tests],
        }
        for entry, row in entries
    ]
    return {
        "cells": cells,
        "tests": [{"id": name, "feature": feature, "word": shlex.quote(name)} for name, feature in tests],
        "results": results,
        "findings": [_finding(finding, overview) for finding in findings],
        "rows": {row.number: _row(row) for row in overview.rows},
        "marks": {"hivm": "ran on hivm", "linalg": "ran on linalg"}
        | {kind: text.lower() for kind, text in TITLES.items()},
        "flags": sorted({(cell.variant, _variables_set(cell)) for cell in run.cells if cell.variant != BASELINE}),
        "caveats": {one.kind: [item.tests for item in one.statements[:MAX_STATEMENTS]] for one in overview.caveats},
        "changes": _changes(run, overview.diff.changes if overview.diff else ()),
        "blockers": _changes(run, run.gate.reasons if run.gate else ()),
        "warnings": _changes(run, run.gate.warnings if run.gate else ()),
    }


def _pairs(facts: Mapping[str, object]) -> list[list[str]]:
    return [[name, str(value)] for name, value in facts.items() if value]


def _result(test: CaseResult, finding: int | None, detail_limit: int) -> dict[str, object]:
    attempts = (f"{n}. {one.outcome} {shorten(one.message, 400)}" for n, one in enumerate(test.attempts, 1))
    facts: dict[str, object] = {
        "Outcome": f"{test.outcome} ({test.kind})" if test.kind else test.outcome,
        "Objection": test.objection,
        "Expected to fail": test.expected,
        **facts_of(test),
        "Attempts": "\n".join(attempts),
        "Accuracy": "\n".join(map(describe_accuracy, test.accuracy)),
        "Unified buffer": test.ub_bits and f"{test.ub_bits:,} bits",
    }
    marks = [test.executor, *(kind for kind, _ in remarks_on(test)), *(hazard.kind for hazard in test.hazards)]
    if unchecked_as(test) == "compiled" != tally_word(test):
        marks.append("not_imported" if test.is_file else "host_gap")
    return {
        "word": tally_word(test),
        "marks": list(dict.fromkeys(filter(None, marks))),
        "finding": finding,
        "keyLine": "" if finding is None else shorten(test.objection or test.last_failure.key_line, 600),
        "message": shorten(test.message, MAX_MESSAGE_CHARACTERS),
        "detail": shorten(test.detail, detail_limit),
        "facts": _pairs(facts),
    }


def _finding(finding: Finding, overview: Overview) -> dict[str, object]:
    fault, diagnosis = finding.fault, finding.diagnosis
    own = any(finding is other for other in overview.own_failures)
    flagged = BASELINE not in finding.variants
    variables = (_variables_set(member.cell) for member in finding.members if flagged)
    return {
        "verdict": finding.verdict,
        "heading": heading_of(finding),
        "cause": diagnosis.cause,
        "layer": diagnosis.layer,
        "keyLine": error_of(finding),
        "facts": _pairs(_about(fault, diagnosis.remedy) if fault else {"Remedy": diagnosis.remedy}),
        "sources": fault.confirmed_by if fault else (),
        "code": _pairs({"The smallest kernel": fault and fault.kernel, "With the workaround": fault and fault.rewrite}),
        "reach": where_of(finding) if own else reach_of(finding),
        "cells": finding.cells,
        # What a search finds it by, beyond what it shows.
        "words": " ".join(dict.fromkeys((*finding.features, *finding.tests, *variables, *finding.variants * flagged))),
    }


def _about(fault: Fault, remedy: str) -> dict[str, object]:
    proof = f"The bundled test `{fault.proof}` runs it." if fault.proof else "No test runs it."
    return {
        "Strikes when": fault.condition,
        "Example": fault.example,
        "Workaround": fault.remedy or "None is known.",
        "Proof": fault.workaround and proof,
        "Whom to tell": remedy.removeprefix(fault.remedy).strip(),
        "In the catalogue": f"`{fault.id}`",
    }


def _variables_set(cell: Cell) -> str:
    return " ".join(name for name, value in cell.provenance.variables.items() if value not in (None, "0"))


def _row(row: Row) -> dict[str, object]:
    return {
        "label": row.label,
        "verdict": row.verdict,
        "reason": row.advice.reason,
        "evidence": row.cell.evidence,
        "install": row.install,
        "flags": [[f"Leave off {flag.variant}", f"{flag.how}: {flag.reason}"] for flag in row.advice.flags],
        "facts": _pairs({"Versions": row.versions, "Measured on": row.setting}),
        "notes": [asdict(check) | {"message": shorten(check.message, 2_000)} for check in (*row.notes, *row.declared)],
        "cells": list(dict.fromkeys(entry.index for entry in (row.reference, *row.entries.values()))),
    }


def _changes(run: Run, items: Iterable[Reason]) -> list[dict[str, object]]:
    indices = grouped(range(len(run.cells)), lambda index: run.cells[index].name)
    return [
        asdict(item)
        | {
            # The word under which the comparison's opening counts it.
            "label": kind_of(item),
            "message": shorten(item.message, MAX_MESSAGE_CHARACTERS),
            "cells": [index for name in item.cells for index in indices.get(name, ())],
            # Cells that only the other side has.
            "absent": [name for name in item.cells if name not in indices],
        }
        for item in by_urgency(items)
    ]


def _cell(entry: Entry, row: Row, logs: Sequence[str]) -> dict[str, object]:
    cell, contrast = entry.cell, entry.contrast
    hashes = cell.provenance.wheel_hashes
    packages = {name: f"{version} {hashes.get(name, '')}" for name, version in cell.provenance.installed.items()}
    return {
        "row": row.number,
        "variant": cell.variant,
        "status": cell.status,
        "evidence": cell.evidence,
        "reason": shorten(cell.reason or "", MAX_MESSAGE_CHARACTERS),
        "remarks": entry.qualifiers + entry.remarks,
        "counts": list(entry.counts.items()),
        "contrast": contrast and {"words": ", ".join(contrast.phrases), "tests": sorted(contrast.tests)},
        "logs": logs,
        "rerun": cell.provenance.rerun,
        "arguments": shlex.join(cell.provenance.pytest_args),
        "options": shlex.join(options_of(cell)),
        "variables": _variables_set(cell),
        "facts": _pairs({"Stack": row.versions} | _provenance(cell)),
        "packages": _pairs(packages),
        "checks": _pairs(
            {f"{n}. {check.name}": f"{check.severity}: {check.message}" for n, check in enumerate(cell.checks, 1)}
        ),
    }


def _provenance(cell: Cell) -> dict[str, object]:
    origin = cell.provenance
    variables = (f"{name} unset" if value is None else f"{name}={value}" for name, value in origin.variables.items())
    return {
        "Chip": ", ".join(filter(None, (cell.chip, cell.arch, origin.device))),
        "Python": cell.pins and cell.pins.python,
        "Ascend compiler": cell.compiler,
        "Ran with": cell.torch_npu_in_words,
        "Executor asked for": origin.executor,
        "Driver": origin.driver,
        "Candidate wheel": origin.wheel,
        "Its sha256": origin.wheel_sha256,
        "Variables": "\n".join(variables),
        "Launch options": origin.launch_options and json.dumps(origin.launch_options, ensure_ascii=False),
        "Suite": ", ".join(filter(None, (origin.suite, origin.suite_revision[:12], origin.suite_commit))),
        "Cases of each test": origin.sample,
        "pytest arguments": shlex.join(origin.pytest_args),
        "Resolved": origin.installed and ("from a lock" if origin.locked else "on the spot, without a lock"),
        "Duration": cell.duration and f"{cell.duration:,.0f} s",
        "Runner": origin.runner,
    }


def kernel_data(overview: Overview, folder: Path, before: Sequence[Cell]) -> dict[str, Any]:
    entries = [row.reference for row in overview.rows]
    entries += [entry for row in overview.rows for entry in row.entries.values() if entry is not row.reference]
    sizes = itertools.accumulate(len(entry.cell.tests) for entry in entries)
    chosen = [entry for entry, size in zip(entries, sizes, strict=True) if size <= MAX_RESULTS or entry is entries[0]]
    cells = [anchored(entry.cell, folder) for entry in chosen]
    older, newer = overview.upgrade or ([], cells)
    view = kernel_view(cells, counterparts(before or [anchored(cell, folder) for cell in older], newer))
    addresses: Counter[str] = Counter()
    verdicts = [{test.id: test.verdict for test in entry.cell.tests} for entry in chosen]
    kept = _kept_stages([one for row in view.rows for one in row.cells], verdicts)

    def describe(row: KernelRow) -> dict[str, object]:
        builds = [(_build(one, chosen[one.cell].cell, kept), chosen[one.cell].index) for one in row.cells]
        # A link names the kernel, and so still holds in the report of a later run.
        address = f"{row.kernel.name}({assignments(row.kernel.constants)}) in {(row.tests or [row.kernel.file])[0]}"
        addresses[address] += 1
        return {
            "address": address + f", {addresses[address]}" * (addresses[address] > 1),
            "name": row.kernel.name,
            "place": row.kernel.place,
            "constants": assignments(row.kernel.constants),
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
        "unlaunched": [f"{one.name} ({one.file}:{one.line})" for one in view.unlaunched],
        "gone": [f"{one.name} ({one.place}) {assignments(one.constants)}" for one in view.gone],
        "leftOut": len(entries) - len(chosen),
    }


def _build(one: Compiled, cell: Cell, kept: dict[str, str]) -> dict[str, object]:
    kernel = one.kernel
    return {
        "accepted": kernel.accepted,
        "unchecked": cell.evidence.on_cpu and cell.compiler is None,
        "bits": kernel.ub_bits,
        "capacity": kernel.ub_capacity_bits,
        "changes": one.changes,
        "phrases": list(phrases(one, cell)),
        "stages": {FILE_NAMES[stage]: kernel.stages[stage] for stage in STAGES if kernel.stages.get(stage) in kept},
    }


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
            size = sum(len(text) for digest, text in stages.items() if digest not in texts)
            if size <= room:
                texts |= stages
                room -= size
    return texts
