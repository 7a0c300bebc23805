"""Patterns over test ids and cell names, ranges of versions, and the cells that they select together."""

import fnmatch
import operator
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache
from itertools import chain
from typing import Annotated, Any

from packaging.specifiers import Specifier
from packaging.version import Version
from pydantic import Field, PlainValidator

from ascend_matrix.plan.cann import CannVersion
from ascend_matrix.plan.pins import Pins
from ascend_matrix.plan.toml_tables import Filled, OneOrMore, Table, Texts, among
from ascend_matrix.results.record.records import CellFacts, Evidence

_CLAUSE = re.compile(r"\s*(~=|==|!=|<=|>=|<|>)?(.*)", re.DOTALL)
_ORDER: dict[str, Callable[[Any, Any], bool]] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<=": operator.le,
    ">=": operator.ge,
    "<": operator.lt,
    ">": operator.gt,
}


def compile_patterns(patterns: Iterable[str]) -> re.Pattern[str]:
    """Match whole names. Only `*` is special, because test ids are full of brackets."""
    return re.compile("|".join(map(_translated, patterns)) or "(?!)")


@cache
def _translated(pattern: str) -> str:
    return fnmatch.translate(pattern.replace("[", "[[]").replace("?", "[?]"))


def _clauses(text: str) -> tuple[tuple[str, str], ...]:
    parts = (_CLAUSE.findall(part)[0] for part in text.split(","))
    return tuple((sign or "==", bound.strip()) for sign, bound in parts)


@dataclass(frozen=True)
class VersionRange:
    """Comparisons that must all hold, or several such sets. A version that is missing or unreadable is in no range."""

    alternatives: tuple[tuple[tuple[str, str], ...], ...]
    cann: bool

    @classmethod
    def parse(cls, text: object, *, cann: bool = False) -> "VersionRange":
        if not isinstance(text, str):
            raise ValueError("Write it as text, in quotes")
        # torch_npu has a line of releases for each torch, so its faults lie in no single range.
        parsed = cls(tuple(map(_clauses, re.split(r"\s+or\s+", text, flags=re.IGNORECASE))), cann)
        try:
            for sign, bound in chain(*parsed.alternatives):
                parsed._holds("1.0", sign, bound)
        except (KeyError, ValueError) as error:
            example = '"8.5.0" or ">=8.3.RC1,<9.0.0"' if cann else '"3.2.0" or ">=3.2.0rc4,<3.2.1"'
            raise ValueError(f"It is not a range of versions. Write it like {example}") from error
        return parsed

    def __str__(self) -> str:
        spelled = ([sign.replace("==", "") + bound for sign, bound in clauses] for clauses in self.alternatives)
        return " or ".join(map(", ".join, spelled))

    def __contains__(self, version: str) -> bool:
        try:
            return any(all(self._holds(version, *clause) for clause in clauses) for clauses in self.alternatives)
        except ValueError:
            return False

    def _holds(self, version: str, sign: str, bound: str) -> bool:
        if self.cann:
            return _ORDER[sign](CannVersion.parse(version), CannVersion.parse(bound))
        if sign in ("<", ">"):
            # PEP 440 would leave 3.2.0rc4 out of "<3.2.0", and 2.7.1.post2 out of ">2.7.1".
            return _ORDER[sign](Version(Version(version).public), Version(bound))
        # The space keeps a slip such as "=>2.7" from reading as the operator "===".
        return Specifier(f"{sign} {bound}").contains(Version(version), prereleases=True)


_Versions = Annotated[VersionRange | None, PlainValidator(lambda text: VersionRange.parse(text))]
_CannVersions = Annotated[VersionRange | None, PlainValidator(lambda text: VersionRange.parse(text, cann=True))]
_Level = Annotated[str, among(*(level.value for level in Evidence if level.strength))]


class Scope(Table):
    """The cells in which something holds. A condition that is left out holds everywhere."""

    triton_ascend: _Versions = None
    torch: _Versions = None
    torch_npu: _Versions = None
    cann: _CannVersions = None
    compiler: _Versions = None
    variants: Texts = Field(default=(), alias="variant")
    chips: Texts = Field(default=(), alias="chip")
    evidence: Annotated[OneOrMore[_Level], Filled] = ()

    def covers_versions(self, pins: Pins | None, compiler: str | None = None) -> bool:
        versions = {name: getattr(pins, name, "") for name in ("triton_ascend", "torch", "torch_npu", "cann")}
        ranges = ((getattr(self, name), version) for name, version in (versions | {"compiler": compiler}).items())
        return all(allowed is None or (version or "") in allowed for allowed, version in ranges)

    def covers(self, cell: CellFacts) -> bool:
        names = ((self.variants, cell.variant), (self.chips, cell.chip))
        # A compile-only run is the first half of a run on the host, and meets the same refusals.
        levels = {cell.evidence, Evidence.HOST if cell.evidence.on_cpu else cell.evidence}
        return (
            self.covers_versions(cell.pins, cell.compiler)
            and all(not given or compile_patterns(map(str.lower, given)).match(name.lower()) for given, name in names)
            and (not self.evidence or any(level.value in self.evidence for level in levels))
        )
