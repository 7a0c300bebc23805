"""Failures grouped by cause, ranked by what they cost a user, and the flags that add failures of their own."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from ascend_matrix.results.advise.diagnosis import Diagnosis, diagnose, diagnose_test, fault_of
from ascend_matrix.results.judge.bounds import without_particulars
from ascend_matrix.results.judge.catalogue import Fault, Harm
from ascend_matrix.results.record.grouping import fold, grouped
from ascend_matrix.results.record.records import BASELINE, FAILURES, OWN_FAULT, CaseResult, Cell, Outcome, Verdict

# An error up to this, absolute or relative, leaves the first three digits of a result right.
LAST_DIGITS = 1e-3
# Wrong numbers in a few features are a few faults. In more features than this, they probably have one cause.
WIDESPREAD_FEATURES = 24
_FRAME = re.compile(r"^(?!E )(\S[^:\n]*\.py:\d+):(?: |$)", re.MULTILINE)
_FOREIGN = re.compile(r"/(site-packages|dist-packages|ascend_matrix_plugin|lib/python3[\d.]+)/")
_URGENCY = (Verdict.UNEXPECTED, Verdict.FLAKY, Verdict.KNOWN)
_IN_MOST_KERNELS = {"operator", "control", "tl.load", "tl.store", "tl.cast", "tl.dot", "tl.where", "tl.sum"}
# The host stops these launches. A chip would run them, and say nothing.
_SILENT_ON_A_CHIP = {
    "race",
    "program_race",
    "overrun",
    "local_overrun",
    "outside_tile",
    "undefined_value",
    "programs_lost",
}


def harm_of(test: CaseResult) -> Harm:
    """The catalogue's word for a fault that it holds, and otherwise what the failure shows."""
    fault, failure = fault_of(test), test.failure
    if fault:
        return fault.harm
    if test.symptom in _SILENT_ON_A_CHIP or (failure and (failure.overrun_bytes or failure.non_finite_values)):
        return Harm.WRONG
    if test.kind != "mismatch":
        # Results that recorded no symptom still show a launch that fails only on the compiler's output.
        miscompiled = test.kind == "launch" and test.layer == "compiler" and not test.symptom
        return Harm.WRONG if miscompiled else Harm.REFUSED
    errors = [failure.worst_error] if failure and failure.worst_error else []
    if test.accuracy:
        errors.append(max(min(one.max_abs, one.max_rel) for one in test.accuracy))
    return Harm.INEXACT if any(error <= LAST_DIGITS for error in errors) else Harm.WRONG


def line_of(test: CaseResult) -> str:
    """The innermost line of the project in pytest's traceback, as "FILE:LINE". Empty if it shows none."""
    lines = [line for line in _FRAME.findall(test.detail) if not _FOREIGN.search(line)]
    return lines[-1] if lines else ""


class Member(NamedTuple):
    cell: Cell
    # Its place among the cells that were searched.
    place: int
    # None where the whole cell failed.
    test: CaseResult | None


_Failure = tuple[Member, Verdict, Diagnosis]


@dataclass(frozen=True)
class Finding:
    """The failures that have one cause."""

    verdict: Verdict
    diagnosis: Diagnosis
    members: Sequence[Member]

    @property
    def variants(self) -> list[str]:
        return list(dict.fromkeys(member.cell.variant for member in self.members))

    @cached_property
    def results(self) -> list[CaseResult]:
        return [test for _, _, test in self.members if test]

    @property
    def tests(self) -> list[str]:
        return list(dict.fromkeys(test.id for test in self.results))

    @property
    def features(self) -> list[str]:
        return sorted({test.feature for test in self.results})

    @property
    def cells(self) -> list[int]:
        return sorted({member.place for member in self.members})

    @property
    def known(self) -> bool:
        return self.verdict is Verdict.KNOWN

    @property
    def fault(self) -> Fault | None:
        return fault_of(self.results[0]) if self.results else None

    @cached_property
    def harm(self) -> Harm:
        harms = {harm_of(test) for test in self.results if test.outcome in FAILURES}
        return next((harm for harm in Harm if harm in harms), Harm.REFUSED)

    @property
    def title(self) -> str:
        if not self.diagnosis.wrapper:
            return self.diagnosis.cause.removesuffix(".")
        if not any(test.kind == "mismatch" for test in self.results):
            return self.diagnosis.key_line
        first, *others = self.features
        return f"wrong values in {first}" + (f" and {len(others)} more" if others else "")


def find_causes(cells: Sequence[Cell]) -> list[Finding]:
    """The findings of a run: unexpected ones first, and the widest first among those."""
    failures = list(_failures(cells))
    mismatching = {_wrong_numbers_in(member.test, diagnosis) for member, _, diagnosis in failures} - {None}

    def cause(failure: _Failure) -> tuple[object, ...]:
        member, verdict, diagnosis = failure
        distinction = _wrong_numbers_in(member.test, diagnosis)
        if distinction is None and diagnosis.wrapper:
            distinction = without_particulars(diagnosis.key_line)
        elif len(mismatching) > WIDESPREAD_FEATURES:
            distinction = None
        # Two lines of a user's code are two things to mend.
        own = member.test and member.cell.own_suite and diagnosis.blame != "stack" and not member.test.is_file
        line = member.test and own and line_of(member.test)
        return verdict, diagnosis.cause, diagnosis.blame, diagnosis.layer, distinction, line

    findings = [
        Finding(group[0][1], group[0][2], [member for member, _, _ in group]) for group in fold(failures, cause)
    ]
    return sorted(findings, key=lambda finding: (_URGENCY.index(finding.verdict), -len(finding.members)))


def _failures(cells: Sequence[Cell]) -> Iterator[_Failure]:
    for index, cell in enumerate(cells):
        diagnosis = diagnose(cell.reason) if cell.stopped and cell.reason else None
        if diagnosis:
            yield Member(cell, index, None), Verdict.UNEXPECTED, diagnosis
        for test in cell.tests:
            if test.verdict in _URGENCY:
                yield Member(cell, index, test), test.verdict, diagnose_test(test, cell)


def _wrong_numbers_in(test: CaseResult | None, diagnosis: Diagnosis) -> str | None:
    """The feature of an untraced mismatch. Its key line is all figures, and says nothing about the cause."""
    if test is None or test.kind != "mismatch" or not diagnosis.wrapper:
        return None
    return test.feature if test.failure is None or test.failure.wrong_values is not None else None


def faults_in(cells: Sequence[Cell]) -> tuple[Finding, ...]:
    """The findings that count against a stack, worst first."""
    steady = (one for one in find_causes(cells) if one.verdict is not Verdict.FLAKY and one.diagnosis.blame != "lab")
    proven = (one for one in steady if one.diagnosis.blame == "stack" or not one.members[0].cell.own_suite)
    return tuple(sorted((one for one in proven if any(map(counts_against_stack, one.results))), key=_weight))


def counts_against_stack(test: CaseResult) -> bool:
    # A busy machine can end any test at the time limit, so only one that an expectation names is the stack's.
    untraced_timeout = test.outcome is Outcome.TIMEOUT and test.verdict is not Verdict.KNOWN
    without_kernel = test.kind == "mismatch" and test.launches == 0
    return test.outcome in FAILURES and not (untraced_timeout or without_kernel or test.kind == OWN_FAULT)


def _weight(finding: Finding) -> tuple[object, ...]:
    """Within one harm, what more kernels would meet comes first."""
    features, failures = finding.features, [test.failure for test in finding.results]
    only_nan_and_inf = all(one and one.non_finite_values and not one.worst_error for one in failures)
    everyday = any(_IN_MOST_KERNELS & {feature, feature.partition(".")[0]} for feature in features)
    in_library = all(feature.startswith(("libdevice.", "tl.math.")) for feature in features)
    rarity = only_nan_and_inf, not everyday, in_library
    return list(Harm).index(finding.harm), finding.known, rarity, -len(features), -len(finding.tests), finding.title


@dataclass(frozen=True, slots=True, kw_only=True)
class Flag:
    """A variant under which tests fail that pass under `baseline`."""

    variant: str
    # Such as "leave TRITON_ALL_BLOCKS_PARALLEL unset", or "set TRITON_ALL_BLOCKS_PARALLEL=0".
    how: str
    # What breaks only under it, worst first.
    faults: tuple[Finding, ...]
    # The release turns it on by itself.
    on_by_default: bool

    @property
    def tests(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(test for fault in self.faults for test in fault.tests))

    @property
    def reason(self) -> str:
        return self.faults[0].title


def flags_to_leave_off(cells: Sequence[Cell]) -> tuple[Flag, ...]:
    """For the cells of one stack. A variant that joins others is named only for what they do not break alone."""
    flags = list(_breaking(cells))

    def adds_nothing(flag: Flag) -> bool:
        parts = [other for other in flags if set(other.variant.split("+")) < set(flag.variant.split("+"))]
        return set(flag.tests) <= {test for part in parts for test in part.tests}

    return tuple(flag for flag in flags if not adds_nothing(flag))


def _breaking(cells: Sequence[Cell]) -> Iterator[Flag]:
    baselines = {(cell.chip, cell.arch): cell for cell in cells if cell.variant == BASELINE}
    flagged = (cell for cell in cells if cell.variant != BASELINE and (cell.chip, cell.arch) in baselines)
    for variant, own in grouped(flagged, lambda cell: cell.variant).items():
        faults = faults_in([_with_new_failures(cell, baselines[cell.chip, cell.arch]) for cell in own])
        if faults:
            how = _how_to_leave_off(own[0], baselines[own[0].chip, own[0].arch])
            yield Flag(variant=variant, how=how, faults=faults, on_by_default=own[0].default_variant)


def _with_new_failures(cell: Cell, baseline: Cell) -> Cell:
    steady = (test for test in baseline.tests if test.verdict is not Verdict.FLAKY)
    passing = {test.id for test in steady if test.outcome is Outcome.PASSED}
    failing = (test for test in cell.tests if test.outcome in FAILURES and test.id in passing)
    return replace(cell, tests=tuple(replace(test, passes_in=baseline.name) for test in failing))


def _how_to_leave_off(cell: Cell, baseline: Cell) -> str:
    with_it, without = cell.provenance, baseline.provenance
    steps = []
    for name in with_it.variables | without.variables:
        value = without.variables.get(name)
        if value != with_it.variables.get(name):
            steps.append(f"leave {name} unset" if value is None else f"set {name}={value}")
    steps += [f"launch without {name}" for name in with_it.launch_options if name not in without.launch_options]
    return " and ".join(steps) or f"run as under {BASELINE}"
