"""The results that ship with the package. They never count in a run or a gate.

The file has JSON lines: the origins with the cells, and then each distinct result with the cells that had it.
"""

import json
from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from ascend_matrix.errors import UsageError
from ascend_matrix.results.record.records import CaseResult, Cell

SHIPPED = Path(__file__).with_name("shipped.jsonl")
# Among the inputs of a stack: the revision of the suite that it ran.
SUITE = "tests"


@dataclass(frozen=True, slots=True, kw_only=True)
class Origin:
    """How one stack was measured."""

    date: str
    # A digest of each thing that its results depend on, by its name in the repository.
    inputs: dict[str, str]
    # The variants that ran, where some did not.
    only_variants: tuple[str, ...] = ()
    # The inputs that had changed when the file was last written.
    outdated_by: tuple[str, ...] = ()
    # If it is out of date: its tests that are gone, and its passes that are now expected to fail.
    doubted: tuple[str, ...] = ()

    @property
    def suite(self) -> str:
        return self.inputs[SUITE][:8]


@dataclass(frozen=True, slots=True, kw_only=True)
class Recording:
    # By stack.
    origins: dict[str, Origin]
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
            "restore the file with git. Deleting it lets `nox -s record` start anew, with the default stacks alone."
        ) from error
    cells = (replace(cell, tests=tuple(tests[index])) for index, cell in enumerate(recording.cells))
    return replace(recording, cells=tuple(cells))
