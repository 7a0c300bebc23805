"""Features by stacks: what each stack can do, and since which release."""

from collections.abc import Sequence
from dataclasses import dataclass

from packaging.version import InvalidVersion, Version

from ascend_matrix.report.table import Row
from ascend_matrix.results.advise.support import Support, support_of
from ascend_matrix.results.record.records import Evidence


@dataclass(frozen=True)
class Feature:
    name: str
    # One for each row; None where the stack has no test of it.
    support: tuple[Support | None, ...]
    note: str

    @property
    def marks(self) -> tuple[str | None, ...]:
        return tuple(support.mark if support else None for support in self.support)

    @property
    def passes_everywhere(self) -> bool:
        return set(self.marks) == {"works"}

    @property
    def stand_ins(self) -> list[str]:
        return sorted({name for support in self.support if support for name in support.stand_ins})

    @property
    def interest(self) -> tuple[bool, ...]:
        """Sorts first what depends on a variant, fails or differs between stacks."""
        by_variant = any(support.better_with or support.worse_with for support in self.support if support)
        differs = len(set(self.marks)) > 1
        return not by_variant, "fails" not in self.marks, not differs, self.passes_everywhere, not self.stand_ins


def features_of(rows: Sequence[Row]) -> list[Feature]:
    columns = [support_of([entry.cell for entry in row.entries.values()]) for row in rows]
    releases = [_release(row) for row in rows]
    features = []
    for name in sorted({name for column in columns for name in column}):
        support = tuple(column.get(name) for column in columns)
        notes = (_history(support, releases), _variant_note(support))
        features.append(Feature(name, support, "; ".join(filter(None, notes))))
    return features


def _release(row: Row) -> Version | None:
    if row.cell.pins is None or row.cell.evidence is Evidence.CUDA:
        return None
    try:
        return Version(row.cell.pins.triton_ascend)
    except InvalidVersion:
        return None


def _history(support: Sequence[Support | None], releases: Sequence[Version | None]) -> str:
    """Say "since" or "gone in" only where the measured releases fall cleanly on two sides."""
    measured = [
        (release, entry.mark)
        for entry, release in zip(support, releases, strict=True)
        if entry and release and entry.mark != "not_run"
    ]
    lacking = [release for release, mark in measured if mark == "unavailable"]
    having = [release for release, mark in measured if mark != "unavailable"]
    if lacking and having and max(lacking) < min(having):
        return f"since {min(having)}"
    if lacking and having and max(having) < min(lacking):
        return f"gone in {min(lacking)}"
    return ""


def _variant_note(support: Sequence[Support | None]) -> str:
    needed = [name for one in support if one and one.only_with for name in one.better_with]
    mended = [name for one in support if one and not one.only_with for name in one.better_with]
    spoilt = [name for one in support if one for name in one.worse_with]
    notes = {"only with": needed, "can pass with": mended, "does not pass with": spoilt}
    return "; ".join(f"{words} {', '.join(_simplest(variants))}" for words, variants in notes.items() if variants)


def _simplest(variants: Sequence[str]) -> list[str]:
    """Without "a+b" where "a" is among them."""
    parts = {name: set(name.split("+")) for name in variants}
    return [name for name in parts if not any(other < parts[name] for other in parts.values())]
