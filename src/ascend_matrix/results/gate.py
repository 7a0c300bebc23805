"""The release gate: "ship" or "do not ship", with its reasons."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace

from ascend_matrix.plan.policy import Policy
from ascend_matrix.results.diff import diff_pairs
from ascend_matrix.results.merge import inconsistencies, missing_cells
from ascend_matrix.results.pairing import STRENGTH, Pair, pair_cells
from ascend_matrix.results.patterns import compile_patterns
from ascend_matrix.results.records import (
    Cell,
    ChangeKind,
    Diff,
    Evidence,
    Gate,
    Outcome,
    Reason,
    Run,
    Severity,
    Status,
    Verdict,
)

_BLOCKING = {ChangeKind.REGRESSED, ChangeKind.NEW_FAILURE, ChangeKind.NEW_FLAKE, ChangeKind.CHANGED_KIND}
# These block for a test. For a whole cell, the policy decides.
_BLOCKING_FOR_A_TEST = {ChangeKind.VANISHED, ChangeKind.WEAKER_EVIDENCE}
_Ruling = tuple[bool, Reason]


@dataclass(frozen=True)
class Side:
    label: str
    run: Run
    # Wheels of this side's folder that no stack could install.
    untested: tuple[str, ...] = ()


def qualify(candidate: Side, baseline: Side, policy: Policy) -> Run:
    """The candidate's run, with its diff against the baseline and the verdict."""
    pairs = pair_cells(baseline.run.cells, candidate.run.cells, policy.pairs)
    diff = diff_pairs(pairs, before=baseline.label, after=candidate.label)
    rulings = [
        *_rule_on_changes(diff),
        *_rule_on_cells(pairs, policy),
        *_rule_on_side(candidate, "candidate", policy),
        *_rule_on_side(baseline, "baseline", policy),
        *((False, warning) for warning in _candidate_warnings(candidate.run.cells, diff)),
    ]
    reasons = _gather(reason for blocks, reason in rulings if blocks)
    gate = Gate(
        ship=not reasons,
        reasons=reasons,
        warnings=_gather(reason for blocks, reason in rulings if not blocks),
        headline=_headline(reasons, diff, pairs),
    )
    return replace(candidate.run, gate=gate, diff=diff)


def _gather(reasons: Iterable[Reason]) -> tuple[Reason, ...]:
    """Say each thing once, with all of its cells."""
    cells: dict[Reason, dict[str, None]] = defaultdict(dict)
    for reason in reasons:
        cells[replace(reason, cells=())].update(dict.fromkeys(reason.cells))
    return tuple(replace(reason, cells=tuple(names)) for reason, names in cells.items())


def _rule_on_changes(diff: Diff) -> Iterator[_Ruling]:
    for change in diff.changes:
        if change.kind not in (ChangeKind.ADDED, ChangeKind.STILL_FAILING):
            blocks = change.kind in _BLOCKING or (change.kind in _BLOCKING_FOR_A_TEST and change.test is not None)
            yield blocks, Reason(**{k: v for k, v in asdict(change).items() if k != "ir"} | {"kind": change.kind.value})


def _matches(patterns: Sequence[str], cell_name: str) -> bool:
    """Whether a pattern names the cell as STACK, STACK/VARIANT or STACK/VARIANT/CHIP."""
    parts = cell_name.lower().split("/")
    pattern = compile_patterns(map(str.lower, patterns))
    return any(pattern.match("/".join(parts[:end])) for end in range(1, len(parts) + 1))


def _is_required(policy: Policy, cell_name: str) -> bool:
    return not policy.required or _matches(policy.required, cell_name)


def _rule_on_cells(pairs: Sequence[Pair], policy: Policy) -> Iterator[_Ruling]:
    if not any(pair.after for pair in pairs):
        yield True, Reason(kind="not_run", message="the candidate has no cells")
    for pattern in policy.required:
        if not any(_matches([pattern], pair.cell.name) for pair in pairs):
            yield True, Reason(kind="not_run", message=f"the policy requires {pattern}, and no such cell was run")
    least = Evidence(policy.min_evidence)
    for pair in pairs:
        names = (pair.cell.name,)
        for kind, message in _shortfalls(pair, least):
            yield _is_required(policy, pair.cell.name), Reason(kind=kind, message=message, cells=names)
        if pair.before and 0 < STRENGTH[pair.before[0].evidence] < STRENGTH[pair.cell.evidence]:
            message = f"the baseline has only {pair.before[0].evidence} evidence, so the two sides are not alike"
            yield False, Reason(kind="evidence", message=message, cells=names)


def _shortfalls(pair: Pair, least: Evidence) -> Iterator[tuple[str, str]]:
    # A broken baseline is a measurement, and mending it may be the point of the release.
    if not pair.before or pair.before[0].status is not Status.BROKEN:
        yield from _unfinished(pair.before, "baseline")
    yield from _unfinished(pair.after, "candidate")
    if pair.after and (cell := pair.after[0]).tests:
        if STRENGTH[cell.evidence] < STRENGTH[least]:
            yield "evidence", f"the policy asks for {least} evidence, and the candidate has {cell.evidence}"
        if not any(test.outcome is Outcome.PASSED for test in cell.tests):
            yield "nothing_passed", "no test passed on the candidate"


def _unfinished(cells: Sequence[Cell], side: str) -> Iterator[tuple[str, str]]:
    if not cells:
        yield "not_run", f"the {side} has no results for the cell"
    elif cells[0].evidence is Evidence.NONE:
        yield "not_run", f"the {side} did not run: {cells[0].reason}"
    elif not cells[0].tests or (cells[0].status is Status.FAIL and cells[0].reason):
        yield "not_run", f"the {side} did not finish: {cells[0].reason}"
    elif any(test.outcome is Outcome.NOT_RUN for test in cells[0].tests):
        yield "not_run", f"the {side} did not finish: some tests have no result"


def _rule_on_side(side: Side, role: str, policy: Policy) -> Iterator[_Ruling]:
    if side.run.interrupted:
        yield True, Reason(kind="not_run", message=f"the {role}'s run was interrupted")
    for name in missing_cells(side.run):
        message = f"the {role} has no results for the cell"
        yield _is_required(policy, name), Reason(kind="not_run", message=message, cells=(name,))
    for reason in inconsistencies(side.run.cells):
        yield True, replace(reason, message=f"{role}: {reason.message}")
    for wheel in side.untested:
        yield False, Reason(kind="untested_wheel", message=f"{role}: {wheel} fits no chosen stack on this machine")


def _candidate_warnings(cells: Sequence[Cell], diff: Diff) -> Iterator[Reason]:
    old = {
        (change.test, cell)
        for change in diff.changes
        if change.kind is ChangeKind.STILL_FAILING
        for cell in change.cells
    }
    for cell in cells:
        names = (cell.name,)
        if cell.filtered:
            yield Reason(kind="filtered", message="only a part of the suite was selected", cells=names)
        for pattern in () if _is_partial(cell) else cell.unmatched:
            yield Reason(kind="stale_expectation", message=f"the expectation for {pattern} names no test", cells=names)
        for check in cell.checks:
            if check.severity is Severity.INCOMPATIBLE:
                yield Reason(kind="known_incompatibility", message=check.message, cells=names)
        for test in cell.tests:
            if test.verdict is Verdict.FIXED:
                message = f"{test.feature}: passed, though expectations.toml says that it fails"
                yield Reason(kind="fixed", test=test.id, feature=test.feature, message=message, cells=names)
            elif test.verdict is not Verdict.KNOWN and (test.id, cell.name) in old:
                message = f"{test.feature}: fails on both sides, and no expectation says why"
                yield Reason(kind="still_failing", test=test.id, feature=test.feature, message=message, cells=names)


def _is_partial(cell: Cell) -> bool:
    """Whether tests were left out, so that an expectation may name one of those."""
    return cell.filtered or (cell.provenance.suite == "bundled" and not cell.provenance.full)


def _headline(reasons: Sequence[Reason], diff: Diff, pairs: Sequence[Pair]) -> str:
    sides = f"{diff.after} against {diff.before}"
    if reasons:
        kinds = Counter(reason.kind.replace("_", " ") for reason in reasons)
        return f"Verdict: do not ship {sides} ({', '.join(f'{kind}: {count:,}' for kind, count in kinds.items())})."
    cells = [pair.after[0] for pair in pairs if pair.after and pair.after[0].tests]
    on_npu = sum(cell.evidence is Evidence.NPU for cell in cells)
    if on_npu == len(cells):
        basis = "on npu evidence"
    elif on_npu:
        basis = f"on npu evidence for {on_npu} of {len(cells)} cells, and host evidence for the rest"
    else:
        basis = "on host evidence only: no NPU ran it"
    extent = " Only a part of the suite was selected." if any(cell.filtered for cell in cells) else ""
    incompatible = {cell.stack for cell in cells for check in cell.checks if check.severity is Severity.INCOMPATIBLE}
    caveat = f" Known to be incompatible: {', '.join(sorted(incompatible))}." if incompatible else ""
    return f"Verdict: ship {sides}, {basis}.{extent}{caveat}"
