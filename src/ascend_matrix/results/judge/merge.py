"""Fold a `--failed` rerun into the cell that it repeats, keeping both attempts."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from ascend_matrix.errors import UsageError
from ascend_matrix.results.judge.verdicts import judge_together, with_tests
from ascend_matrix.results.record.records import (
    CaseResult,
    Cell,
    Evidence,
    Outcome,
    Reason,
    Run,
    Status,
    Verdict,
)


def fold(cell: Cell, rerun: Cell) -> Cell:
    if not cell.tests:
        return rerun
    later = {test.id: test for test in rerun.tests}
    # A file that failed to import has no entry of its own once it imports.
    imported = {name.partition("::")[0] for name in later}
    for test in cell.tests:
        if test.id in imported - later.keys():
            later[test.id] = CaseResult(id=test.id, feature=test.feature, outcome=Outcome.PASSED, verdict=Verdict.OK)
    tests = [_both(test, later.pop(test.id)) if test.id in later else test for test in cell.tests]
    files = rerun.provenance.project_files | cell.provenance.project_files
    folded = replace(
        cell,
        duration=round(cell.duration + rerun.duration, 1),
        rerun_logs=(*cell.rerun_logs, *filter(None, (rerun.logs, *rerun.rerun_logs))),
        provenance=replace(cell.provenance, project_files=files),
    )
    if rerun.stopped and not cell.stopped:
        folded = replace(folded, status=rerun.status, reason=f"in the rerun, {rerun.reason}")
    return with_tests(folded, (*tests, *later.values()))


def _both(first: CaseResult, second: CaseResult) -> CaseResult:
    if Outcome.NOT_RUN in (first.outcome, second.outcome):
        return second if first.outcome is Outcome.NOT_RUN else first
    attempts = tuple(tried for test in (first, second) for tried in test.attempts or [test.as_attempt()])
    worse = first if first.verdict is Verdict.UNEXPECTED else second
    both = replace(second, attempts=attempts, verdict=worse.verdict, objection=worse.objection)
    beyond_bound = worse.objection and not worse.missing_name
    return replace(both, verdict=Verdict.FLAKY, objection=None) if both.flaked and not beyond_bound else both


def missing_cells(run: Run) -> list[str]:
    # A planned name has no chip where any would do.
    present = {name for cell in run.cells for name in (cell.name, f"{cell.stack}/{cell.variant}")}
    return [name for name in run.planned if name not in present]


def select_cells(run: Run, stacks: Sequence[str], variants: Sequence[str] = (), chips: Sequence[str] = ()) -> Run:
    """The part of a run that holds these stacks, variants and chips. An empty choice takes all."""

    def chosen(parts: Sequence[str]) -> bool:
        return all(not names or part in names for part, names in zip(parts, (stacks, variants, chips), strict=False))

    return replace(
        run,
        cells=tuple(cell for cell in run.cells if chosen(cell.key)),
        planned=tuple(name for name in run.planned if chosen(name.split("/"))),
    )


def join_runs(runs: Mapping[str, Run]) -> Run:
    """Join runs, given by the names that errors should call them.

    A `--failed` rerun is folded into the cell that it repeats. Any other two accounts of one cell must agree.
    """
    accounts = [(source, run.started, cell) for source, run in runs.items() for cell in run.cells]
    accounts.sort(key=lambda account: (True, account[1]) if account[2].provenance.only_failed else (False, ""))
    kept: dict[tuple[str, ...], tuple[str, Cell]] = {}
    for source, _, cell in accounts:
        # A cell that could not start yields to any that did; `broken` is a measurement, and stays.
        key = (*cell.key, cell.status if cell.evidence is Evidence.NONE else cell.evidence)
        first_source, first = kept.setdefault(key, (source, cell))
        repeats = cell.provenance.only_failed and first is not cell
        difference = _other_subject(first, cell) or (None if repeats else _other_results(first, cell))
        if difference:
            raise UsageError(
                f"{first_source} and {source} conflict: both hold {cell.name} with {cell.evidence} evidence, "
                f"and {difference}. Leave one of them out."
            )
        if repeats:
            kept[key] = first_source, fold(first, cell)
    started = {cell.key for _, cell in kept.values() if cell.status is not Status.NOT_RUN}
    cells = [cell for _, cell in kept.values() if cell.status is not Status.NOT_RUN or cell.key not in started]
    planned = tuple(dict.fromkeys(name for run in runs.values() for name in run.planned))
    order = {name: index for index, name in enumerate(planned)}

    def position(cell: Cell) -> int:
        return order.get(cell.name, order.get(f"{cell.stack}/{cell.variant}", len(order)))

    return Run(
        cells=judge_together(sorted(cells, key=position)),
        started=min((run.started for run in runs.values() if run.started), default=""),
        interrupted=any(run.interrupted for run in runs.values()),
        planned=planned,
        strict=any(run.strict for run in runs.values()),
        npu_required=any(run.npu_required for run in runs.values()),
    )


def _other_subject(first: Cell, second: Cell) -> str | None:
    one, other = first.provenance, second.provenance
    if first.pins != second.pins:
        return "their pins differ"
    if one.wheel_hashes != other.wheel_hashes or len({one.wheel_sha256, other.wheel_sha256} - {None}) > 1:
        return "they ran different builds of a wheel"
    if len({one.executor, other.executor} - {None}) > 1:
        return f"they ran with --executor {one.executor} and {other.executor}"
    changed = code_that_differs(first, second)
    return changed and f"they ran different revisions of {changed}"


def _other_results(first: Cell, second: Cell) -> str | None:
    one, other = ({test.id: f"{test.outcome} ({test.verdict})" for test in cell.tests} for cell in (first, second))
    for test in one | other:
        if one.get(test) != other.get(test):
            return f"{test} is {one.get(test, 'absent')} in one and {other.get(test, 'absent')} in the other"
    if bool(first.stopped) != bool(second.stopped):
        return f"only one of them finished: {first.reason if first.stopped else second.reason}"
    return None


def inconsistencies(cells: Sequence[Cell]) -> list[Reason]:
    """Where cells that a table would show side by side did not measure the same thing."""
    seen: dict[tuple[str, str], dict[object, str]] = defaultdict(dict)
    for cell in cells:
        for kind, subject, identity in _identities(cell):
            seen[kind, subject].setdefault(identity, cell.name)
    return [
        Reason(kind=kind, message=f"the results come from {len(first)} different {what}", cells=tuple(first.values()))
        for (kind, what), first in seen.items()
        if len(first) > 1
    ]


def _identities(cell: Cell) -> Iterator[tuple[str, str, object]]:
    provenance = cell.provenance
    if cell.pins and cell.evidence is not Evidence.NONE:
        # Hosts differ in Python's patch release, and wheels do not.
        python = ".".join(cell.pins.python.split(".")[:2])
        yield "mixed_pins", f"sets of pins for the stack {cell.stack}", replace(cell.pins, python=python)
        for name, digest in provenance.wheel_hashes.items():
            version = provenance.installed.get(name) or getattr(cell.pins, name.replace("-", "_"), "")
            yield "mixed_builds", f"builds of {name} {version} for Python {python} on {cell.arch}", digest
        if provenance.wheel_sha256:
            yield "mixed_builds", f"files named {provenance.wheel}", provenance.wheel_sha256
    if provenance.suite_revision and cell.tests:
        yield "mixed_suites", "revisions of the suite", provenance.suite_revision
    for path, digest in provenance.project_files.items():
        yield "mixed_suites", f"revisions of {path}", digest


def code_that_differs(one: Cell, other: Cell) -> str | None:
    """The suite, or a file of the project that both cells used."""
    first, second = one.provenance, other.provenance
    if first.suite_revision != second.suite_revision:
        return "the suite"
    return next((path for path, was in first.project_files.items() if second.project_files.get(path, was) != was), None)
