"""The results that ship with the package. They never count in a run or a gate.

The file has JSON lines: the origin with the cells, and then each distinct result with the cells that had it.
"""

import json
from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from ascend_matrix.errors import UsageError
from ascend_matrix.results.record.records import CaseResult, Cell

SHIPPED = Path(__file__).with_name("shipped.jsonl")


@dataclass(frozen=True, slots=True, kw_only=True)
class Recording:
    date: str
    # A digest of each thing that the results depend on, by its name in the repository.
    inputs: dict[str, str]
    cells: tuple[Cell, ...]


_HEAD, _RESULT = TypeAdapter(Recording), TypeAdapter(tuple[list[int], CaseResult])


def dump_recording(recording: Recording) -> str:
    places: dict[CaseResult, list[int]] = defaultdict(list)
    for index, cell in enumerate(recording.cells):
        for test in cell.tests:
            places[test].append(index)
    head = replace(recording, cells=tuple(replace(cell, tests=()) for cell in recording.cells))
    lines = [_HEAD.dump_python(head, exclude_defaults=True)]
    for test in sorted(places, key=lambda test: test.id):
        lines.append(_RESULT.dump_python((places[test], test), exclude_defaults=True))
    return "".join(json.dumps(line, separators=(",", ":")) + "\n" for line in lines)


def load_recording(path: Path = SHIPPED) -> Recording:
    tests: dict[int, list[CaseResult]] = defaultdict(list)
    try:
        head, *results = path.read_bytes().splitlines() or [b""]
        recording = _HEAD.validate_json(head)
        for places, test in map(_RESULT.validate_json, results):
            for index in places:
                tests[index].append(test)
    except (OSError, ValidationError) as error:
        raise UsageError(
            f"The recorded results in {path} are missing or damaged. Install ascend-matrix again or, in a checkout, "
            "run `nox -s record`."
        ) from error
    cells = (replace(cell, tests=tuple(tests[index])) for index, cell in enumerate(recording.cells))
    return replace(recording, cells=tuple(cells))
