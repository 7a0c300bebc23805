"""A stack's faults, ranked by what they cost a user, and the flags that add faults of their own."""

import re
import textwrap
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from enum import Enum

from ascend_matrix.results.advise.diagnosis import Finding, find_causes
from ascend_matrix.results.record.records import FAILURES, OWN_FAULT, CaseResult, Cell, Outcome, Verdict

BASELINE = "baseline"
# An error up to this, absolute or relative, leaves the first three digits of a result right.
LAST_DIGITS = 1e-3
_MAX_TITLE = 100
_IN_MOST_KERNELS = re.compile(r"operator\.|control\.|tl\.(load|store|cast|dot|where|sum)$")
# The host stops these launches. A chip would run them, and say nothing.
_SILENT_ON_A_CHIP = re.compile(r" has a race\b| reaches outside the |launcher starts only ")


class Harm(str, Enum):
    """Worst first."""

    WRONG = "silently wrong"
    REFUSED = "refused"
    INEXACT = "last digits"


@dataclass(frozen=True, slots=True, kw_only=True)
class Fault:
    harm: Harm
    title: str
    features: tuple[str, ...]
    tests: tuple[str, ...]
    variants: tuple[str, ...]
    # An expectation names it.
    known: bool
    layer: str | None


@dataclass(frozen=True, slots=True, kw_only=True)
class Flag:
    """A variant under which tests fail that pass under `baseline`."""

    variant: str
    # Such as "leave TRITON_ALL_BLOCKS_PARALLEL unset", or "set TRITON_ALL_BLOCKS_PARALLEL=0".
    how: str
    # What breaks only under it, worst first.
    faults: tuple[Fault, ...]
    # The release turns it on by itself.
    on_by_default: bool

    @property
    def tests(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(test for fault in self.faults for test in fault.tests))

    @property
    def reason(self) -> str:
        return self.faults[0].title


def harm_of(test: CaseResult) -> Harm:
    failure = test.failure
    if (failure and failure.overrun_bytes) or (test.kind == "launch" and _SILENT_ON_A_CHIP.search(test.message)):
        return Harm.WRONG
    if test.kind != "mismatch":
        return Harm.REFUSED
    if failure and failure.non_finite_values:
        return Harm.WRONG
    errors = [failure.worst_error] if failure and failure.worst_error else []
    errors += [max(min(one.max_abs, one.max_rel) for one in test.accuracy)] if test.accuracy else []
    return Harm.INEXACT if any(error <= LAST_DIGITS for error in errors) else Harm.WRONG


def faults_of(cells: Sequence[Cell]) -> tuple[Fault, ...]:
    # One cause is one fault, even where its tests failed in different layers.
    alike: dict[tuple[object, ...], Finding] = {}
    for finding in find_causes(cells):
        key = finding.verdict, finding.number if finding.diagnosis.wrapper else finding.diagnosis.cause
        first = alike.get(key)
        alike[key] = replace(first, members=first.members + finding.members) if first else finding
    found = [(fault, finding) for finding in alike.values() if (fault := _fault(finding, cells))]
    return tuple(fault for fault, _ in sorted(found, key=lambda pair: _weight(*pair)))


def _fault(finding: Finding, cells: Sequence[Cell]) -> Fault | None:
    tests = [test for _, test in finding.members if test and test.outcome in FAILURES]
    diagnosis = finding.diagnosis
    if finding.verdict is Verdict.FLAKY or diagnosis.fault == "lab" or all(map(_says_nothing_of_the_stack, tests)):
        return None
    return Fault(
        harm=min(map(harm_of, tests), key=list(Harm).index),
        title=_title(finding, tests[0]),
        features=tuple(finding.features),
        tests=tuple(finding.tests),
        variants=tuple(dict.fromkeys(cells[index].variant for index in finding.cells)),
        known=finding.verdict is Verdict.KNOWN,
        layer=diagnosis.layer,
    )


def _title(finding: Finding, first: CaseResult) -> str:
    diagnosis, features = finding.diagnosis, finding.features
    if not diagnosis.wrapper:
        return diagnosis.cause.removesuffix(".")
    if first.kind != "mismatch":
        return textwrap.shorten(diagnosis.key_line, _MAX_TITLE, placeholder=" ...")
    # The key line of a mismatch is all figures.
    return f"wrong values in {features[0]}" + (f" and {len(features) - 1} more" if features[1:] else "")


def _says_nothing_of_the_stack(test: CaseResult) -> bool:
    # A busy machine can end any test at the time limit, so only one that an expectation names is the stack's.
    untraced_timeout = test.outcome is Outcome.TIMEOUT and test.verdict is not Verdict.KNOWN
    return untraced_timeout or test.kind == OWN_FAULT or (test.kind == "mismatch" and test.launches == 0)


def _weight(fault: Fault, finding: Finding) -> tuple[object, ...]:
    """Within one harm, what more kernels would meet comes first."""
    failures = [test.failure for _, test in finding.members if test]
    only_nan_and_inf = all(one and one.non_finite_values and not one.worst_error for one in failures)
    everyday = any(_IN_MOST_KERNELS.match(feature) for feature in fault.features)
    in_library = all(feature.startswith(("libdevice.", "tl.math.")) for feature in fault.features)
    rarity = only_nan_and_inf, not everyday, in_library
    return list(Harm).index(fault.harm), fault.known, rarity, -len(fault.features), -len(fault.tests), fault.title


def flags_to_leave_off(cells: Sequence[Cell]) -> tuple[Flag, ...]:
    """For the cells of one stack. A variant that joins others is named only for what they do not break alone."""
    flags = list(_breaking(cells))

    def adds_nothing(flag: Flag) -> bool:
        parts = [other for other in flags if set(other.variant.split("+")) < set(flag.variant.split("+"))]
        return set(flag.tests) <= {test for part in parts for test in part.tests}

    return tuple(flag for flag in flags if not adds_nothing(flag))


def _breaking(cells: Sequence[Cell]) -> Iterator[Flag]:
    baselines = {(cell.chip, cell.arch): cell for cell in cells if cell.variant == BASELINE}
    by_variant: dict[str, list[Cell]] = defaultdict(list)
    for cell in cells:
        if cell.variant != BASELINE and (baseline := baselines.get((cell.chip, cell.arch))):
            by_variant[cell.variant].append(_with_new_failures(cell, baseline))
    for variant, own in by_variant.items():
        if faults := faults_of(own):
            how = _how_to_leave_off(own[0], baselines[own[0].chip, own[0].arch])
            yield Flag(variant=variant, how=how, faults=faults, on_by_default=own[0].default_variant)


def _with_new_failures(cell: Cell, baseline: Cell) -> Cell:
    passing = {test.id for test in baseline.tests if test.outcome is Outcome.PASSED and _is_steady(test)}
    failing = (test for test in cell.tests if test.outcome in FAILURES and _is_steady(test))
    return replace(cell, tests=tuple(test for test in failing if test.id in passing))


def _is_steady(test: CaseResult) -> bool:
    return test.verdict is not Verdict.FLAKY


def _how_to_leave_off(cell: Cell, baseline: Cell) -> str:
    with_it, without = cell.provenance, baseline.provenance
    steps = [
        f"leave {name} unset" if (value := without.variables.get(name)) is None else f"set {name}={value}"
        for name in with_it.variables | without.variables
        if with_it.variables.get(name) != without.variables.get(name)
    ]
    steps += [f"launch without {name}" for name in with_it.launch_options if name not in without.launch_options]
    return " and ".join(steps) or f"run as under {BASELINE}"
