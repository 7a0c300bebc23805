"""Draft expectations from a run's unexpected failures, for a person to review."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence

from ascend_matrix.results.diagnosis import Finding, find_causes
from ascend_matrix.results.expectations import KINDS
from ascend_matrix.results.records import Cell, Verdict
from ascend_matrix.results.verdicts import FAILURES

_Conditions = dict[str, tuple[str, ...]]


def propose(cells: Sequence[Cell]) -> str:
    """TOML under which the run's failures are known, and no test that passed is expected to fail."""
    failing = {(index, test.id) for index, cell in enumerate(cells) for test in cell.tests if test.outcome in FAILURES}
    sound: dict[str, list[Cell]] = defaultdict(list)
    for index, cell in enumerate(cells):
        for test in cell.tests:
            if (index, test.id) not in failing:
                sound[test.id].append(cell)
    blocks = []
    for finding in find_causes(cells):
        if finding.verdict is not Verdict.UNEXPECTED or not finding.tests:
            continue
        if finding.diagnosis.fault == "lab":
            blocks.append(f"# Left out as a fault of the lab: {_quote(finding.diagnosis.key_line)}\n")
        else:
            blocks += _entries(finding, cells, sound)
    return "\n".join(blocks)


def _entries(finding: Finding, cells: Sequence[Cell], sound: dict[str, list[Cell]]) -> Iterator[str]:
    places: dict[tuple[str, tuple[str, ...], tuple[tuple[str, str], ...]], list[Cell]] = defaultdict(list)
    for index, test in finding.members:
        if test:
            kinds = {tried.kind for tried in test.history if tried.outcome in FAILURES}
            cell = cells[index]
            key = test.id, tuple(sorted(kinds)) if kinds <= set(KINDS) else (), _versions(cell, sound[test.id])
            places[key].append(cell)
    tests: dict[str, list[str]] = defaultdict(list)
    for (name, named_kinds, versions), failed_in in places.items():
        others = [cell for cell in sound[name] if set(versions) <= set(_pins(cell).items())]
        for conditions in _conditions(failed_in, others):
            lines = [f"{key} = {_quote(version)}\n" for key, version in versions]
            lines += [
                _assignment(key, values) for key, values in (conditions | {"kind": named_kinds}).items() if values
            ]
            tests["".join(lines)].append(name)
    reason = _quote(f"REVIEW: {finding.diagnosis.key_line}")
    for rest, names in tests.items():
        yield f"# {finding.diagnosis.cause}\n[[failure]]\n{_assignment('test', names)}{rest}reason = {reason}\n"


def _pins(cell: Cell) -> dict[str, str]:
    pins = cell.pins
    if pins is None:
        return {}
    versions = {
        "triton-ascend": pins.triton_ascend,
        "cann": pins.cann,
        "torch": pins.torch,
        "torch-npu": pins.torch_npu,
    }
    return {key: version for key, version in versions.items() if version}


def _versions(failed_in: Cell, sound: Sequence[Cell]) -> tuple[tuple[str, str], ...]:
    """The triton-ascend release, and each further pin that parts this stack from one where the test is sound."""
    versions = []
    for key, version in _pins(failed_in).items():
        remaining = [cell for cell in sound if _pins(cell).get(key) == version]
        if key == "triton-ascend" or len(remaining) < len(sound):
            versions.append((key, version))
        sound = remaining
    return tuple(versions)


def _conditions(failed_in: Sequence[Cell], sound: Sequence[Cell]) -> Iterator[_Conditions]:
    """Evidence is always named: what failed on the CPU is not yet known to fail on an NPU."""
    variants: dict[tuple[str, str], dict[str, None]] = defaultdict(dict)
    for cell in failed_in:
        by_chip = any(other.evidence is cell.evidence and other.chip != cell.chip for other in sound)
        variants[cell.evidence.value, cell.chip if by_chip else ""][cell.variant] = None
    for (evidence, chip), names in variants.items():
        by_variant = any(other.evidence.value == evidence and chip in ("", other.chip) for other in sound)
        yield {"variant": tuple(names) if by_variant else (), "evidence": (evidence,), "chip": (chip,) if chip else ()}


def _assignment(key: str, values: Sequence[str]) -> str:
    if len(values) == 1:
        return f"{key} = {_quote(values[0])}\n"
    return f"{key} = [\n" + "".join(f"    {_quote(value)},\n" for value in values) + "]\n"


def _quote(text: str) -> str:
    """A TOML string. JSON's escapes are TOML's too, but for those of surrogates."""
    characters = (char if char.isprintable() else ascii(char)[1:-1] for char in text)
    return json.dumps("".join(characters), ensure_ascii=False)
