"""expectations.toml: the true faults of the stacks, which a run shows without failing."""

import difflib
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from ascend_matrix.errors import UsageError
from ascend_matrix.files import read_toml
from ascend_matrix.results.patterns import VersionRange, compile_patterns
from ascend_matrix.results.records import Cell

KINDS = ("mismatch", "compile", "launch", "device", "exception", "crash", "timeout", "collection")
COMPONENTS = ("triton-ascend", "torch", "torch-npu", "cann")
_KEYS = ("test", *COMPONENTS, "variant", "evidence", "chip", "kind", "reason")


@dataclass(frozen=True, kw_only=True)
class Expectation:
    """Tests that are known to fail. A condition that is left empty holds everywhere."""

    tests: tuple[str, ...]
    reason: str
    versions: dict[str, VersionRange] = field(default_factory=dict)
    variants: tuple[str, ...] = ()
    evidence: tuple[str, ...] = ()
    chips: tuple[str, ...] = ()
    kinds: tuple[str, ...] = ()

    def covers(self, cell: Cell) -> bool:
        conditions = ((self.variants, cell.variant), (self.evidence, cell.evidence.value), (self.chips, cell.chip))
        return all(
            not patterns or compile_patterns(map(str.lower, patterns)).match(name.lower())
            for patterns, name in conditions
        ) and all(getattr(cell.pins, key.replace("-", "_"), "") in allowed for key, allowed in self.versions.items())

    def names(self, test_id: str) -> bool:
        return self._pattern.match(test_id) is not None

    def allows(self, kind: str) -> bool:
        return not self.kinds or kind in self.kinds

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        return compile_patterns(self.tests)


def load_expectations(path: Path) -> tuple[Expectation, ...]:
    document = _normal_keys(read_toml(path), ("failure",), str(path))
    entries = document.get("failure", [])
    if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
        raise UsageError(f"{path}: `failure` is not a list of tables. Start each entry with [[failure]].")
    return tuple(_Entry(entry, f"{path}, [[failure]] {number}").parse() for number, entry in enumerate(entries, 1))


def _normal_keys(table: dict[str, object], allowed: Sequence[str], where: str) -> dict[str, object]:
    normal: dict[str, object] = {}
    for typed, value in table.items():
        key = typed.strip().lower().replace("_", "-")
        if key not in allowed:
            raise UsageError(f"{where}: unknown key `{typed}`. {_choices(key, allowed)}")
        if key in normal:
            raise UsageError(f"{where}: `{key}` is given twice, once as `{typed}`. Remove one.")
        normal[key] = value
    return normal


def _choices(typed: str, allowed: Sequence[str]) -> str:
    close = difflib.get_close_matches(typed, allowed, n=1)
    return f"Did you mean `{close[0]}`?" if close else f"Use one of: {', '.join(allowed)}."


class _Entry:
    def __init__(self, table: dict[str, object], where: str) -> None:
        self.where = where
        self.table = _normal_keys(table, _KEYS, where)

    def parse(self) -> Expectation:
        for key, example in (("test", "test_math.py::test_asin*"), ("reason", "why the stack fails this test")):
            if key not in self.table:
                raise UsageError(f'{self.where}: `{key}` is missing. Add {key} = "{example}".')
        return Expectation(
            tests=self._texts("test"),
            reason=self._text("reason"),
            versions={key: self._range(key) for key in COMPONENTS if key in self.table},
            variants=self._texts("variant"),
            evidence=self._words("evidence", ("host", "npu", "cuda")),
            chips=self._texts("chip"),
            kinds=self._words("kind", KINDS),
        )

    def _mistake(self, key: str, complaint: str) -> UsageError:
        value = json.dumps(self.table[key], ensure_ascii=False, default=str)
        return UsageError(f"{self.where}: {key} = {value} {complaint}")

    def _text(self, key: str) -> str:
        value = self.table[key]
        if not isinstance(value, str) or not value.strip():
            raise self._mistake(key, "must be one string that is not empty. Write it in quotes.")
        return value.strip()

    def _texts(self, key: str) -> tuple[str, ...]:
        if key not in self.table:
            return ()
        value = self.table[key]
        items = value if isinstance(value, list) else [value]
        texts = tuple(item.strip() if isinstance(item, str) else "" for item in items)
        if not texts or not all(texts):
            raise self._mistake(key, "must be a string or a list of strings, none empty. Write each in quotes.")
        return texts

    def _words(self, key: str, allowed: Sequence[str]) -> tuple[str, ...]:
        words = tuple(text.lower() for text in self._texts(key))
        for word in words:
            if word not in allowed:
                raise self._mistake(key, f"is not known. {_choices(word, allowed)}")
        return words

    def _range(self, key: str) -> VersionRange:
        try:
            return VersionRange.parse(self._text(key), cann=key == "cann")
        except ValueError as error:
            raise self._mistake(key, f"{error}.") from error
