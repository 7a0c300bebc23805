"""expectations.toml: the true faults of the stacks, which a run shows without failing, and what `--strict` lets by."""

import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Annotated

from pydantic import Field, PlainValidator, ValidationError

from ascend_matrix.errors import UsageError
from ascend_matrix.files import read_toml
from ascend_matrix.results.judge.bounds import Bound
from ascend_matrix.results.judge.patterns import VersionRange, compile_patterns
from ascend_matrix.results.judge.toml_tables import Table, Text, Texts, among, explain
from ascend_matrix.results.record.records import OWN_FAULT, CellFacts, Evidence, RawCase

KINDS = ("mismatch", "compile", "launch", "device", "exception", "crash", "timeout", "collection")
EXCUSABLE_IN_A_TEST = ("compiled", "unavailable", "overrun", "autotune")
EXCUSABLE_IN_A_CELL = ("not_run", "no_kernel")


def _range(cann: bool) -> PlainValidator:
    def parse(text: object) -> VersionRange:
        if not isinstance(text, str):
            raise ValueError("Write it as text, in quotes")
        return VersionRange.parse(text, cann=cann)

    return PlainValidator(parse)


_Versions = Annotated[VersionRange | None, _range(cann=False)]


class Entry(Table):
    """Where an entry holds. A condition that is left out holds everywhere."""

    tests: Texts = Field(default=("*",), alias="test")
    reason: Text
    triton_ascend: _Versions = None
    torch: _Versions = None
    torch_npu: _Versions = None
    cann: Annotated[VersionRange | None, _range(cann=True)] = None
    compiler: _Versions = None
    variants: Texts = Field(default=(), alias="variant")
    chips: Texts = Field(default=(), alias="chip")
    evidence: Annotated[Texts, among(*(level.value for level in Evidence if level.strength))] = ()
    executors: Annotated[Texts, among("hivm", "linalg")] = Field(default=(), alias="executor")

    def covers(self, cell: CellFacts) -> bool:
        versions = {name: getattr(cell.pins, name, "") for name in ("triton_ascend", "torch", "torch_npu", "cann")}
        ranges = ((getattr(self, name), version) for name, version in (versions | {"compiler": cell.compiler}).items())
        names = ((self.variants, cell.variant), (self.chips, cell.chip))
        # A compile-only run is the first half of a run on the host, and meets the same refusals.
        levels = {cell.evidence, Evidence.HOST if cell.evidence.on_cpu else cell.evidence}
        return (
            all(allowed is None or (version or "") in allowed for allowed, version in ranges)
            and all(not given or compile_patterns(map(str.lower, given)).match(name.lower()) for given, name in names)
            and (not self.evidence or any(level.value in self.evidence for level in levels))
        )

    def names(self, test_id: str) -> bool:
        return self._pattern.match(test_id) is not None

    def applies(self, test: RawCase, evidence: Evidence) -> bool:
        # A chip runs the compiler's output, as `hivm` does.
        executor = "hivm" if evidence is Evidence.NPU else test.executor
        return self.names(test.id) and (not self.executors or executor in self.executors)

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        return compile_patterns(self.tests)


class Expectation(Entry, Bound):
    """Tests that are known to fail. Its own bound holds for all of them, and each of `bounds` for those it names."""

    tests: Texts = Field(alias="test")
    kinds: Annotated[Texts, among(*KINDS)] = Field(default=(), alias="kind")
    bounds: dict[str, Bound] = Field(default={})

    def allows(self, kind: str) -> bool:
        return kind in self.kinds if self.kinds else kind != OWN_FAULT

    def bounds_of(self, test_id: str) -> Iterator[Bound]:
        yield self
        yield from (bound for pattern, bound in self.bounds.items() if compile_patterns([pattern]).match(test_id))


class Excuse(Entry):
    """What `--strict` would refuse, and should not."""

    kinds: Annotated[Texts, among(*EXCUSABLE_IN_A_TEST, *EXCUSABLE_IN_A_CELL)] = Field(alias="kind")

    def excuses_cell(self, kind: str) -> bool:
        """An entry that names tests says nothing of a whole cell."""
        return kind in self.kinds and self.tests == ("*",)


class _File(Table):
    failure: list[Expectation] = Field(default=[])
    excuse: list[Excuse] = Field(default=[])


def load_expectations(path: Path) -> tuple[Expectation | Excuse, ...]:
    try:
        document = _File.model_validate(read_toml(path))
    except ValidationError as error:
        raise UsageError(f"{path}, {explain(error.errors()[0])}") from None
    return (*document.failure, *document.excuse)
