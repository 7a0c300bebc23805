"""Draft expectations from a run's unexpected failures, and bounds for its known ones, for a person to review."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import tomlkit
from tomlkit.items import Item, Table

from ascend_matrix.results.advise.findings import Finding, find_causes
from ascend_matrix.results.judge.bounds import Bound, bound_around
from ascend_matrix.results.judge.expectations import KINDS, Expectation, load_expectations
from ascend_matrix.results.record.records import FAILURES, OWN_FAULT, CaseResult, Cell, Verdict

_TELLING_PINS = ("triton-ascend", "cann", "torch", "torch-npu")
_Conditions = dict[str, tuple[str, ...]]


def propose(cells: Sequence[Cell]) -> str:
    """TOML under which the run's failures are known, and no test that passed is expected to fail."""
    sound: dict[str, list[Cell]] = defaultdict(list)
    for cell in cells:
        for test in cell.tests:
            if test.outcome not in FAILURES:
                sound[test.id].append(cell)
    blocks = []
    for finding in find_causes(cells):
        if finding.verdict is not Verdict.UNEXPECTED or not finding.tests:
            continue
        if finding.diagnosis.blame == "lab":
            blocks.append(_comment(f"Left out as a fault of the lab: {finding.diagnosis.key_line}"))
        elif any(test.kind == OWN_FAULT or test.missing_name for test in finding.results):
            blocks.append(_comment(f"Left out, since it is no fault of the stack: {finding.diagnosis.key_line}"))
        else:
            blocks += _entries(finding, sound)
    return "\n".join(blocks)


def with_bounds(path: Path, cells: Sequence[Cell]) -> str:
    """The file's text, with a bound for each known failure of these cells that has none of its own yet."""
    entries = [entry for entry in load_expectations(path) if isinstance(entry, Expectation)]
    document = tomlkit.parse(path.read_text(encoding="utf-8-sig"))
    for entry, table in zip(entries, _value_of("failure", document) or (), strict=True):
        failures: dict[str, list[CaseResult]] = defaultdict(list)
        for cell in filter(entry.covers, cells):
            named = entry.named_among(frozenset(test.id for test in cell.tests if test.outcome in FAILURES))
            for test in cell.tests:
                if test.id in named and entry.applies(test, cell.evidence) and entry.allows(test.kind):
                    unbounded = list(entry.bounds_of(test.id)) == [entry]
                    failures[test.id] += [test] if unbounded and not any(entry.excesses(test)) else []
        _add_bounds(table, {name: _around(tests) for name, tests in sorted(failures.items()) if tests})
    return tomlkit.dumps(document)


def _around(tests: Sequence[CaseResult]) -> Bound:
    return bound_around([attempt for test in tests for attempt in test.history if attempt.outcome in FAILURES])


def _value_of(key: str, table: Mapping[str, Any]) -> Any:
    return next((value for typed, value in table.items() if typed.strip().lower() == key), None)


def _add_bounds(entry: Table, bounds: Mapping[str, Bound]) -> None:
    keys = {name: bound.model_dump(by_alias=True, exclude_none=True) for name, bound in bounds.items()}
    if not any(keys.values()):
        return
    table = _value_of("bounds", entry)
    # Blank lines and comments that follow an entry lead up to the next one, so they stay last.
    body, trailing = (entry if table is None else table).value.body, []
    while body and body[-1][0] is None:
        trailing.append(body.pop()[1])
    if table is None:
        table = entry["bounds"] = tomlkit.table()
    for name, values in keys.items():
        if values:
            table[name] = tomlkit.inline_table()
            table[name].update(values)
    table.value.body.extend((None, item) for item in reversed(trailing))


def _entries(finding: Finding, sound: dict[str, list[Cell]]) -> Iterator[str]:
    places: dict[tuple[str, tuple[str, ...], str, tuple[tuple[str, str], ...]], list[tuple[Cell, CaseResult]]] = {}
    for cell, _, test in finding.members:
        if test and test.outcome in FAILURES:
            kinds = {tried.kind for tried in test.history if tried.outcome in FAILURES}
            # What passes on `linalg` must not read as fixed there.
            executor = test.executor if test.layer == "compiler" and test.executor else ""
            named_kinds = tuple(sorted(kinds)) if kinds <= set(KINDS) else ()
            key = test.id, named_kinds, executor, _versions(cell, sound[test.id])
            places.setdefault(key, []).append((cell, test))
    alike: dict[tuple[tuple[str, tuple[str, ...]], ...], dict[str, Bound]] = defaultdict(dict)
    for (name, named_kinds, on, versions), failures in places.items():
        others = [cell for cell in sound[name] if set(versions) <= set(_pins(cell).items())]
        for conditions in _conditions([cell for cell, _ in failures], others):
            keys: _Conditions = {key: (version,) for key, version in versions}
            keys |= conditions | {"executor": (on,) if on else (), "kind": named_kinds}
            alike[tuple(keys.items())][name] = _around([test for _, test in failures])
    for shared, bounds in alike.items():
        entry = tomlkit.table()
        entry.update({key: _one_or_more(values) for key, values in (("test", tuple(bounds)), *shared) if values})
        entry["reason"] = f"REVIEW: {_printable(finding.diagnosis.key_line)}"
        _add_bounds(entry, bounds)
        yield _comment(finding.diagnosis.cause) + tomlkit.dumps({"failure": [entry]})


def _pins(cell: Cell) -> dict[str, str]:
    versions = {key: getattr(cell.pins, key.replace("-", "_"), "") for key in _TELLING_PINS}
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


def _one_or_more(values: Sequence[str]) -> Item:
    return tomlkit.item(values[0]) if len(values) == 1 else tomlkit.item(list(values)).multiline(True)


def _comment(text: str) -> str:
    return tomlkit.comment(_printable(text)).as_string()


def _printable(text: str) -> str:
    """A comment ends at a line's end, and no TOML can hold half of a surrogate pair."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
