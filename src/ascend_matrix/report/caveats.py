"""What a run left unchecked, and what its passes rest on."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ascend_matrix.report.folding import Statement, reach, statements
from ascend_matrix.report.text import spaced
from ascend_matrix.results.judge.expectations import EXCUSABLE_IN_A_TEST
from ascend_matrix.results.judge.reasons import about, exit_reasons, unchecked
from ascend_matrix.results.record.records import CaseResult, Cell, Outcome, Reason, Run, Verdict

# The gravest first.
TITLES = {
    "overrun": "Access outside a tensor",
    "autotune": "Autotune disagreement",
    "hidden": "Wrong values behind an xfail or a skip",
    "flaky": "Failed in some attempts",
    "excused": "Ended at an excused finding",
    "not_run": "Did not run",
    "no_kernel": "No kernel launched",
    "missing_name": "Missing name",
    "empty_pass": "Passed with no kernel",
    "fallback": "Not checked by the compiler's output",
    "warning": "Warnings of tests",
    "not_imported": "Stopped while being imported",
    "host_gap": "Not run on the host",
    "compiled": "Only compiled",
    "stand_in": "Passed on our stand-ins",
    "unavailable": "Unavailable",
}
_CELL_FAULTS = {"fail": "failed", "broken": "could not start", "missing": "had no results"}


@dataclass(frozen=True)
class Caveat:
    kind: str
    # `--strict` refuses it.
    refused: bool
    # It makes this run fail.
    fails: bool
    # The widest first.
    statements: list[Statement]

    @property
    def title(self) -> str:
        return TITLES.get(self.kind) or spaced(self.kind).capitalize()

    @property
    def tests(self) -> set[str]:
        return {test for statement in self.statements for test in statement.tests}

    @property
    def reach(self) -> str:
        return reach(self.statements)


def caveats_of(run: Run) -> list[Caveat]:
    refusals = unchecked(run)
    refused, failing = statements(refusals), statements(exit_reasons(run))
    found = [
        Caveat(kind, kind in refused, kind in failing, sorted(group, key=lambda statement: -len(statement.tests)))
        for kind, group in statements((*refusals, *_remarks(run.cells))).items()
    ]
    order = list(TITLES)
    return sorted(found, key=lambda caveat: order.index(caveat.kind) if caveat.kind in order else -1)


def remarks_on(test: CaseResult) -> Iterator[tuple[str, str]]:
    """The kind and the particular of each caveat on a test that is said whether or not it is excused."""
    if test.had_wrong_values:
        yield "hidden", test.message
    if test.verdict is Verdict.FLAKY:
        yield "flaky", test.last_failure.key_line
    if test.verdict is Verdict.KNOWN and test.symptom in test.excused:
        yield "excused", f"{test.key_line} (the rest of the test did not run)"
    if test.missing_name:
        yield "missing_name", test.missing_name
    if test.passed_without_kernel:
        yield "empty_pass", test.id.partition("::")[0]
    for reason in test.fallbacks:
        yield "fallback", reason
    for warning in test.warnings:
        if not any(hazard.message == warning for hazard in test.hazards):
            yield "warning", warning
    for name in test.stand_ins if test.stand_ins and test.outcome is Outcome.PASSED else ():
        yield "stand_in", name


def _remarks(cells: Sequence[Cell]) -> Iterator[Reason]:
    return (about(cell, *remark, test) for cell in cells for test in cell.tests for remark in remarks_on(test))


def why_it_fails(run: Run) -> str:
    """The reasons for exit status 1, in one sentence. Empty for a run that succeeds."""

    def clause(kind: str, group: Sequence[Statement]) -> str:
        if kind in _CELL_FAULTS:
            return f"{reach(group)} {_CELL_FAULTS[kind]}"
        return f"{TITLES[kind].lower()} ({reach(group)})" if kind in TITLES else group[0].message

    reasons = exit_reasons(run)
    clauses = [clause(kind, group) for kind, group in statements(reasons).items()]
    excusable = " or ".join(f'"{kind}"' for kind in EXCUSABLE_IN_A_TEST if any(one.kind == kind for one in reasons))
    way_out = f" To accept what went unchecked, add an [[excuse]] with kind = {excusable} to expectations.toml." * bool(
        excusable
    )
    return f"This run fails{' under --strict' * run.strict}: {'; '.join(clauses)}.{way_out}" if clauses else ""


def executors(cells: Sequence[Cell]) -> str:
    """How many results each executor gave. Empty off the host, and for results that did not record it."""
    counts = Counter((test.executor, bool(test.fallbacks)) for cell in cells for test in cell.tests if test.executor)
    if not counts:
        return ""
    fell_back = counts["linalg", True]
    hivm, linalg = counts["hivm", False], counts["linalg", False] + fell_back
    return f"{hivm:,} results are from hivm and {linalg:,} from linalg, of which {fell_back:,} fell back."
