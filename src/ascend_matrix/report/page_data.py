"""What index.html's script browses. Most results repeat from cell to cell, so each is stored once."""

import json
import shlex
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote

from ascend_matrix.report.accuracy import figure_text
from ascend_matrix.report.overview import Overview
from ascend_matrix.report.table import Entry, Row
from ascend_matrix.report.text import shorten, visible
from ascend_matrix.results.records import Accuracy, CaseResult, Cell
from ascend_matrix.results.verdicts import tally_word

MAX_MESSAGE_CHARACTERS = 4_000
MAX_DETAIL_CHARACTERS = 12_000
# All tracebacks share this, which keeps a large page quick to open. The logs have them whole.
DETAIL_BUDGET_CHARACTERS = 8_000_000


def page_data(overview: Overview) -> dict[str, Any]:
    finding_of = {
        (index, test.id): found.number for found in overview.findings for index, test in found.members if test
    }
    details = {test.detail for cell in overview.run.cells for test in cell.tests}
    detail_limit = max(min(DETAIL_BUDGET_CHARACTERS // (len(details) + 1), MAX_DETAIL_CHARACTERS), 200)
    tests: dict[tuple[str, str], int] = {}
    numbers: dict[tuple[object, ...], int] = {}
    results: list[dict[str, object]] = []

    def result_number(test: CaseResult, finding: int | None) -> int:
        key = (finding, test.outcome, test.verdict, test.kind, test.message, test.detail, test.expected)
        number = numbers.setdefault((*key, test.attempts, test.warnings, test.accuracy, test.ub_bits), len(numbers))
        if number == len(results):
            results.append(_result(test, finding, detail_limit))
        return number

    entries = sorted(
        ((entry, row) for row in overview.rows for entry in row.entries.values()), key=lambda e: e[0].index
    )
    cells = [
        _cell(entry, row)
        | {
            "tests": [tests.setdefault((test.id, test.feature), len(tests)) for test in entry.cell.tests],
            "results": [result_number(test, finding_of.get((entry.index, test.id))) for test in entry.cell.tests],
        }
        for entry, row in entries
    ]
    findings = [
        {
            "verdict": finding.verdict,
            "fault": finding.diagnosis.fault,
            "cause": visible(finding.diagnosis.cause),
            "keyLine": visible(finding.diagnosis.key_line),
            "remedy": finding.diagnosis.remedy,
            "reach": visible(overview.reach(finding)),
            "rerun": visible(finding.rerun),
            "cells": finding.cells,
        }
        for finding in overview.findings
    ]
    names = [
        {"id": visible(name), "feature": visible(feature), "word": visible(shlex.quote(name))}
        for name, feature in tests
    ]
    return {"cells": cells, "tests": names, "results": results, "findings": findings}


def _pairs(facts: Mapping[str, object]) -> list[list[str]]:
    return [[visible(name), visible(str(value))] for name, value in facts.items() if value]


def _result(test: CaseResult, finding: int | None, detail_limit: int) -> dict[str, object]:
    attempts = (f"{n}. {one.outcome} {shorten(one.message, 400)}" for n, one in enumerate(test.attempts, 1))
    facts: dict[str, object] = {
        "Outcome": f"{test.outcome} ({test.kind})" if test.kind else test.outcome,
        "Expected to fail": test.expected,
        "Attempts": "\n".join(attempts),
        "Warnings": "\n".join(test.warnings),
        "Accuracy": "\n".join(map(describe_accuracy, test.accuracy)),
        "Unified buffer": test.ub_bits and f"{test.ub_bits:,} bits",
    }
    return {
        "word": tally_word(test),
        "finding": finding,
        "message": visible(shorten(test.message, MAX_MESSAGE_CHARACTERS)),
        "detail": visible(shorten(test.detail, detail_limit)),
        "facts": _pairs(facts),
    }


def describe_accuracy(figure: Accuracy) -> str:
    errors = (
        (figure.max_ulp, "ULP", figure.ulp_input),
        (figure.max_abs, "absolute", figure.abs_input),
        (figure.max_rel, "relative", figure.rel_input),
    )
    worst = "; ".join(
        f"{figure_text(error)} {name}" + (f" at {given}" if given else "") for error, name, given in errors
    )
    caveat = " (the host's math library stood in: this says nothing about the stack)" if figure.stand_in else ""
    return f"{figure.function}, {figure.dtype}: {worst}{caveat}"


def _cell(entry: Entry, row: Row) -> dict[str, object]:
    cell = entry.cell
    hashes = cell.provenance.wheel_hashes
    packages = {name: f"{version} {hashes.get(name, '')}" for name, version in cell.provenance.installed.items()}
    return {
        "row": row.number,
        "stack": visible(row.label),
        "variant": visible(cell.variant),
        "status": cell.status,
        "evidence": cell.evidence,
        "reason": visible(shorten(cell.reason or "", MAX_MESSAGE_CHARACTERS)),
        "remarks": entry.remarks,
        "counts": list(entry.counts.items()),
        # "./" keeps the link beside the page, whatever the results file says.
        "log": cell.logs and f"./{quote(visible(cell.logs))}/pytest.log",
        "rerun": visible(cell.provenance.rerun),
        "facts": _pairs({"Stack": ", ".join(row.versions)} | _provenance(cell)),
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
        "Driver": origin.driver,
        "Candidate wheel": origin.wheel,
        "Variables": "\n".join(variables),
        "Launch options": origin.launch_options and json.dumps(origin.launch_options, ensure_ascii=False),
        "Suite": ", ".join(filter(None, (origin.suite, origin.suite_revision[:12], origin.suite_commit))),
        "pytest arguments": shlex.join(origin.pytest_args),
        "Resolved": origin.installed and ("from a lock" if origin.locked else "on the spot, without a lock"),
        "Duration": cell.duration and f"{cell.duration:,.0f} s",
        "Runner": origin.runner,
    }
