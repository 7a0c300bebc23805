"""A stack's results in brief, and those that ship with the package. These never count in a run or a gate."""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from pydantic import TypeAdapter, ValidationError

from ascend_matrix.errors import UsageError
from ascend_matrix.results.advise.advice import Advice, advise_stack, plain_of, strongest_of
from ascend_matrix.results.advise.advice_faults import Harm, harm_of
from ascend_matrix.results.record.records import FAILURES, CaseResult, Cell, Outcome

# JSON lines: the origin, and then one line for each stack.
RECORDED = Path(__file__).with_name("recorded.jsonl")


class Support(NamedTuple):
    """How the tests of one feature ended on one stack."""

    passed: int = 0
    # Off in the last digits only.
    inexact: int = 0
    failed: int = 0
    unavailable: int = 0
    # The operations that our code computed in its passes, in place of the stack's.
    stand_ins: tuple[str, ...] = ()
    # The variant under which the stack has it, where it lacks it under `baseline`.
    only_with: str | None = None

    @property
    def ran(self) -> int:
        return self.passed + self.inexact + self.failed

    @property
    def works(self) -> bool:
        """Most features have a test of edge values, so a failure among passes leaves one usable, with its fault."""
        return self.passed + self.inexact >= max(self.failed, 1)


@dataclass(frozen=True, slots=True, kw_only=True)
class Measured:
    advice: Advice
    chip: str
    compiler: str | None
    features: dict[str, Support]


@dataclass(frozen=True, slots=True, kw_only=True)
class Origin:
    date: str
    evidence: str
    arch: str
    runner: str
    # A digest of each thing that the results depend on, by its name in the repository.
    inputs: dict[str, str]


@dataclass(frozen=True, slots=True)
class Recording:
    origin: Origin
    # Best first.
    stacks: tuple[Measured, ...]


_ORIGIN, _MEASURED = TypeAdapter(Origin), TypeAdapter(Measured)


def measure(cells: Sequence[Cell]) -> Measured:
    """For the judged cells of one stack."""
    strongest = strongest_of(cells)
    plain = plain_of(strongest)
    features = _features(plain)
    for cell in strongest:
        for name, support in _features([cell]).items():
            if support.works and not features.get(name, Support()).ran:
                features[name] = support._replace(only_with=cell.variant)
    return Measured(advice=advise_stack(cells), chip=plain[0].chip, compiler=plain[0].compiler, features=features)


def _features(cells: Sequence[Cell]) -> dict[str, Support]:
    tests: dict[str, list[CaseResult]] = defaultdict(list)
    for test in (test for cell in cells for test in cell.tests):
        tests[test.feature].append(test)
    return {name: _support(own) for name, own in sorted(tests.items())}


def _support(tests: Sequence[CaseResult]) -> Support:
    passes = [test for test in tests if test.outcome is Outcome.PASSED and not test.passed_without_kernel]
    harms = [harm_of(test) for test in tests if test.outcome in FAILURES]
    return Support(
        passed=len(passes),
        inexact=harms.count(Harm.INEXACT),
        failed=len(harms) - harms.count(Harm.INEXACT),
        unavailable=sum(test.outcome is Outcome.UNAVAILABLE for test in tests),
        stand_ins=tuple(sorted({name for test in passes for name in test.stand_ins or ()})),
    )


def dump_recording(recording: Recording) -> str:
    lines = [_ORIGIN.dump_python(recording.origin), *(_MEASURED.dump_python(one) for one in recording.stacks)]
    return "".join(json.dumps(line, separators=(",", ":")) + "\n" for line in lines)


def load_recording(path: Path = RECORDED) -> Recording:
    try:
        origin, *stacks = path.read_bytes().splitlines() or [b""]
        return Recording(_ORIGIN.validate_json(origin), tuple(map(_MEASURED.validate_json, stacks)))
    except (OSError, ValidationError) as error:
        raise UsageError(
            f"The recorded results in {path} are missing or damaged. Install ascend-matrix again or, in a checkout, "
            "run `nox -s record`."
        ) from error
