"""expectations.toml: the true faults of the stacks, which a run shows without failing, and what `--strict` lets by."""

from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Annotated

from pydantic import Field, PlainValidator, model_validator

from ascend_matrix.plan.toml_tables import Filled, OneOrMore, Table, Text, Texts, among, choices, load_tables
from ascend_matrix.results.judge.bounds import Bound
from ascend_matrix.results.judge.catalogue import Fault, catalogue
from ascend_matrix.results.judge.patterns import Scope, compile_patterns
from ascend_matrix.results.record.records import OWN_FAULT, Attempt, CellFacts, Evidence, RawCase

KINDS = ("mismatch", "compile", "launch", "device", "exception", "crash", "timeout", "collection")
EXCUSABLE_IN_A_TEST = ("compiled", "unavailable", "fallback", "flaky", "overrun", "autotune")
EXCUSABLE_IN_A_CELL = ("not_run", "no_kernel")
# The allocator adds 32 bytes to a tensor, and rounds up to 512.
_MOST_PADDING = 32 + 511
_Executor = Annotated[str, among("hivm", "linalg")]
_Kind = Annotated[str, among(*KINDS)]
_Excusable = Annotated[str, among(*EXCUSABLE_IN_A_TEST, *EXCUSABLE_IN_A_CELL)]


def _catalogued(typed: object) -> Fault:
    name = str(typed).strip().lower().replace("_", "-")
    if name not in catalogue():
        raise ValueError(f"The catalogue of faults has no such id. {choices(name, catalogue())}")
    return catalogue()[name]


class Entry(Scope):
    """The tests for which something holds."""

    tests: Texts = Field(default=("*",), alias="test")
    executors: Annotated[OneOrMore[_Executor], Filled] = Field(default=(), alias="executor")

    def named_among(self, test_ids: frozenset[str]) -> frozenset[str]:
        return _matching(self.tests, test_ids)

    def applies(self, test: RawCase, evidence: Evidence) -> bool:
        """For a test that it names."""
        return not self.executors or _executor(test, evidence) in self.executors


# The cells of a run have the same tests.
@lru_cache(maxsize=4096)
def _matching(patterns: tuple[str, ...], test_ids: frozenset[str]) -> frozenset[str]:
    return frozenset(filter(compile_patterns(patterns).match, test_ids))


def _executor(test: RawCase, evidence: Evidence) -> str | None:
    # A chip runs the compiler's output, as `hivm` does.
    return "hivm" if evidence is Evidence.NPU else test.executor


class Expectation(Entry, Bound):
    """Tests that are known to fail. Its own bound holds for all of them, and each of `bounds` for those it names."""

    tests: Texts = Field(alias="test")
    # The entry then holds only where the catalogue says that the stack has this fault.
    fault: Annotated[Fault | None, PlainValidator(_catalogued)] = None
    reason: Text | None = None
    kinds: Annotated[OneOrMore[_Kind], Filled] = Field(default=(), alias="kind")
    bounds: dict[str, Bound] = Field(default={})

    @model_validator(mode="after")
    def _says_why(self) -> "Expectation":
        if not (self.reason or self.fault):
            raise ValueError("`reason` is missing. Add it, or name a `fault` of the catalogue.")
        return self

    def covers(self, cell: CellFacts) -> bool:
        return super().covers(cell) and (self.fault is None or self.fault.covers(cell))

    def applies(self, test: RawCase, evidence: Evidence) -> bool:
        hidden = self.fault and self.fault.needs_compiled_code and _executor(test, evidence) != "hivm"
        return not hidden and super().applies(test, evidence)

    def allows(self, kind: str) -> bool:
        return kind in self.kinds if self.kinds else kind != OWN_FAULT

    def bounds_of(self, test_id: str) -> Iterator[Bound]:
        yield self
        yield from (bound for pattern, bound in self.bounds.items() if compile_patterns([pattern]).match(test_id))


class Excuse(Entry):
    """What would fail a run, with or without `--strict`, and should not."""

    reason: Text
    kinds: Annotated[OneOrMore[_Excusable], Filled] = Field(alias="kind")

    def accepts(self, attempt: Attempt) -> bool:
        """Whether it makes this failure a known one. A write into another tensor's memory is never excused."""
        written = attempt.failure.overrun_bytes if attempt.failure and attempt.failure.writes else None
        return attempt.symptom in self.kinds and (written or 0) <= _MOST_PADDING

    def excuses_cell(self, kind: str) -> bool:
        """An entry that names tests says nothing of a whole cell."""
        return kind in self.kinds and self.tests == ("*",)


class _File(Table):
    failure: list[Expectation] = Field(default=[])
    excuse: list[Excuse] = Field(default=[])


def load_expectations(path: Path) -> tuple[Expectation | Excuse, ...]:
    document = load_tables(path, _File)
    return (*document.failure, *document.excuse)
