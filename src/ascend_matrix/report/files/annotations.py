"""A user's own failures as workflow commands, which GitHub Actions shows on the lines of a pull request."""

import os
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from ascend_matrix.report.failures import error_of, heading_of, rerun_of, where_of
from ascend_matrix.report.overview import Overview
from ascend_matrix.report.text import visible
from ascend_matrix.results.advise.findings import line_of
from ascend_matrix.results.record.folders import anchored
from ascend_matrix.results.record.kernels import Kernel, read_kernels
from ascend_matrix.results.record.records import CaseResult, Cell

# GitHub shows no more than these for one step.
MAX_ANNOTATIONS = 10
_KERNELS_OF_A_TEST = 3
# Where a project that was installed into the stack keeps its packages.
_SOURCE_FOLDERS = ("", "src", "python")
_IN_TEXT = str.maketrans({"%": "%25", "\r": "%0D", "\n": "%0A"})
_IN_PROPERTY = _IN_TEXT | str.maketrans({":": "%3A", ",": "%2C"})


def annotations(overview: Overview, folder: Path) -> list[str]:
    kernels_in = cache(read_kernels)
    commands = []
    for finding in overview.own_failures[:MAX_ANNOTATIONS]:
        cell, test = finding.members[0].cell, finding.results[0]
        lines = (error_of(finding), where_of(finding), finding.diagnosis.remedy, rerun_of(finding))
        text = visible("\n".join(filter(None, lines))).translate(_IN_TEXT)
        places = list(_places(cell, test, kernels_in(anchored(cell, folder).logs).of_test(test.id)))
        for subject, place in places[:_KERNELS_OF_A_TEST] or [(test.id, _place(cell, line_of(test)))]:
            properties = place | {"title": f"{subject} ({heading_of(finding).lower()})"}
            listed = ",".join(f"{name}={visible(value).translate(_IN_PROPERTY)}" for name, value in properties.items())
            commands.append(f"::error {listed}::{text}")
    return commands[:MAX_ANNOTATIONS]


def _places(cell: Cell, test: CaseResult, kernels: list[Kernel]) -> Iterator[tuple[str, dict[str, str]]]:
    """The line that a check named, else the first line of each kernel that may be at fault."""
    if test.last_failure.kind not in ("mismatch", "launch", "compile", "device"):
        return
    file, _, line = (test.failure.place or "" if test.failure else "").rpartition(":")
    # The last kernel to begin above that line holds it.
    above = [one for one in kernels if line.isdecimal() and Path(one.file).name == file and one.line <= int(line)]
    suspects = sorted(above, key=lambda one: one.line)[-1:] or [one for one in kernels if not one.accepted] or kernels
    for name, where in dict.fromkeys((one.name, f"{one.file}:{line}" if above else one.place) for one in suspects):
        place = _place(cell, where)
        if place:
            yield f"kernel {name}", place


def _place(cell: Cell, where: str) -> dict[str, str]:
    """From the root of the repository. Empty for a file outside it."""
    name, _, line = where.rpartition(":")
    suite, root = Path(cell.provenance.suite), Path(os.environ.get("GITHUB_WORKSPACE", ".")).resolve()
    paths = (Path(folder, inner, name).resolve() for folder in (*suite.parents, suite) for inner in _SOURCE_FOLDERS)
    found = next((path for path in paths if path.is_relative_to(root) and path.is_file()), None)
    return {"file": found.relative_to(root).as_posix(), "line": line} if found else {}
