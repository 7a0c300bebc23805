"""The release gate: "ship" or "do not ship", with its reasons."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace

from ascend_matrix.plan.policy import Policy
from ascend_matrix.results.compare.case_diff import MEASURED, depth
from ascend_matrix.results.compare.diff import diff_pairs
from ascend_matrix.results.compare.pairing import Pair, pair_cells
from ascend_matrix.results.judge.merge import code_that_differs, inconsistencies, missing_cells
from ascend_matrix.results.judge.patterns import compile_patterns
from ascend_matrix.results.judge.reasons import about, gather
from ascend_matrix.results.judge.verdicts import launched_nothing
from ascend_matrix.results.record.records import (
    OWN_FAULT,
    CaseResult,
    Cell,
    Change,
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
    Wheel,
    fields_of,
)

_BLOCKING = {
    ChangeKind.REGRESSED,
    ChangeKind.WORSENED,
    ChangeKind.NEW_FAILURE,
    ChangeKind.NEW_FLAKE,
    ChangeKind.NEW_HAZARD,
    ChangeKind.CHANGED_KIND,
}
# These block for a test. For a whole cell, the policy decides.
_BLOCKING_FOR_A_TEST = {ChangeKind.VANISHED, ChangeKind.WEAKER_EVIDENCE}
# Each kind of warning that limits a verdict, as the headline says it.
CAVEATS = {
    "filtered": "Only a part of the suite was selected",
    "default_size": "The suite ran at its default size",
    "same_build": "Both sides ran the same build",
    "other_suite": "The sides ran different revisions of the suite or the project",
    "failing_cell": "The run fails on both sides",
}
# All that `gate.warnings` can hold, and so all that a policy can turn into a block.
WARNING_KINDS = (
    *("fixed", "still_failing", "not_comparable", "less_accurate", "more_buffer", "stale_expectation"),
    *(*CAVEATS, "partial_matrix", "untested_wheel", "known_incompatibility"),
    *("not_run", "evidence", "nothing_passed", "no_kernel", OWN_FAULT, "vanished", "weaker_evidence"),
)
_Ruling = tuple[bool, Reason]


@dataclass(frozen=True)
class Side:
    label: str
    run: Run
    # Wheels of this side's folder that no stack could install.
    untested: tuple[str, ...] = ()
    # STACK/VARIANT of each cell that its folders held before any were chosen.
    held: tuple[str, ...] = ()


def qualify(candidate: Side, baseline: Side, policy: Policy, matrix: Sequence[str] = ()) -> Run:
    """The candidate's run, with its diff against the baseline and the verdict.

    `matrix` names, as STACK/VARIANT, the cells that a whole run would have.
    """
    pairs = pair_cells(baseline.run.cells, candidate.run.cells, policy.pairs)
    diff = diff_pairs(pairs, before=baseline.label, after=candidate.label)
    present = {f"{cell.stack}/{cell.variant}" for pair in pairs for cell in (*pair.before, *pair.after)}
    planned = ("/".join(name.split("/")[:2]) for name in candidate.run.planned)
    left_out = [name for name in dict.fromkeys((*matrix, *planned)) if name not in present]
    warnings = (*limits(pairs, left_out), *_candidate_warnings(candidate.run.cells, diff))
    rulings = [
        *(
            (blocks, Reason(**fields_of(change, Reason)))
            for change, blocks in rule_on_changes(diff, candidate.run.cells)
        ),
        *_rule_on_cells(pairs, left_out, policy),
        *_rule_on_side(candidate, "candidate", policy),
        *_rule_on_side(baseline, "baseline", policy),
        *((False, warning) for warning in warnings),
    ]
    refused = {*policy.block, *(("filtered", "default_size") if policy.full else ())}
    reasons = gather(reason for blocks, reason in rulings if blocks or reason.kind in refused)
    sides = f"{candidate.label} against {baseline.label}"
    gate = Gate(
        ship=not reasons,
        reasons=reasons,
        warnings=gather(reason for blocks, reason in rulings if not blocks and reason.kind not in refused),
        headline=" ".join((_verdict(reasons, sides, pairs), *coverage(pairs, left_out, warnings))),
        wheels=(*_wheels(candidate, "candidate"), *_wheels(baseline, "baseline")),
        releases=(*_releases(candidate, "candidate"), *_releases(baseline, "baseline")),
    )
    return replace(candidate.run, gate=gate, diff=diff)


def rule_on_changes(diff: Diff, cells: Sequence[Cell]) -> Iterator[tuple[Change, bool]]:
    """The changes that a verdict names, and whether each blocks. `cells` are those of the later side."""
    unexpected = {(test.id, cell.name) for cell in cells for test in cell.tests if test.verdict is Verdict.UNEXPECTED}
    for change in diff.changes:
        if change.kind is ChangeKind.NOT_COMPARABLE:
            # Whatever the other side rested on, a failure that nobody has traced cannot ship.
            yield change, any((change.test, name) in unexpected for name in change.cells)
        elif change.kind not in (ChangeKind.ADDED, ChangeKind.STILL_FAILING):
            yield change, change.kind in _BLOCKING or (change.kind in _BLOCKING_FOR_A_TEST and change.test is not None)


def _wheels(side: Side, role: str) -> Iterator[Wheel]:
    files = dict.fromkeys(
        (cell.provenance.wheel, cell.provenance.wheel_sha256) for cell in side.run.cells if cell.tests
    )
    return (Wheel(side=role, name=name, sha256=digest) for name, digest in files if name and digest)


def _releases(side: Side, role: str) -> Iterator[Wheel]:
    builds = dict.fromkeys(
        (f"triton-ascend {cell.pins.triton_ascend}", cell.provenance.wheel_hashes.get("triton-ascend"))
        for cell in side.run.cells
        if cell.tests and cell.pins and not cell.provenance.wheel_sha256
    )
    return (Wheel(side=role, name=name, sha256=digest) for name, digest in builds if digest)


def _matches(patterns: Sequence[str], cell_name: str) -> bool:
    """Whether a pattern names the cell as STACK, STACK/VARIANT or STACK/VARIANT/CHIP."""
    parts = cell_name.lower().split("/")
    pattern = compile_patterns(map(str.lower, patterns))
    return any(pattern.match("/".join(parts[:end])) for end in range(1, len(parts) + 1))


def _is_required(policy: Policy, cell_name: str) -> bool:
    return not policy.required or _matches(policy.required, cell_name)


def _rule_on_cells(pairs: Sequence[Pair], left_out: Sequence[str], policy: Policy) -> Iterator[_Ruling]:
    if not any(pair.after for pair in pairs):
        yield True, Reason(kind="not_run", message="the candidate has no cells")
    for pattern in policy.required:
        absent = tuple(name for name in left_out if _matches([pattern], name))
        if not any(_matches([pattern], pair.cell.name) for pair in pairs):
            yield True, Reason(kind="not_run", message=f"the policy requires {pattern}, and no such cell was run")
        elif absent:
            message = f"the policy requires {pattern}, and the cell was left out"
            yield True, Reason(kind="not_run", message=message, cells=absent)
    for pair in pairs:
        for kind, message in _shortfalls(pair, Evidence(policy.min_evidence)):
            yield _is_required(policy, pair.cell.name), about(pair.cell, kind, message)
        earlier = pair.before[0].evidence if pair.before else Evidence.NONE
        if 0 < earlier.strength < pair.cell.evidence.strength:
            message = f"the baseline has only {earlier} evidence, so the two sides are not alike"
            # Against results that no Ascend kernel gave, a regression would read as a test that is new.
            blind = earlier.strength < Evidence.HOST.strength and _is_required(policy, pair.cell.name)
            yield blind, about(pair.cell, "evidence", message)


def _shortfalls(pair: Pair, least: Evidence) -> Iterator[tuple[str, str]]:
    # A broken baseline is a measurement, and mending it may be the point of the release.
    if not pair.before or pair.before[0].status is not Status.BROKEN:
        yield from _unfinished(pair.before, "baseline")
    yield from _unfinished(pair.after, "candidate")
    cell = pair.cell
    if pair.after and cell.tests:
        passes = [test for test in cell.tests if test.outcome is Outcome.PASSED]
        if cell.evidence.strength < least.strength:
            yield "evidence", f"the policy asks for {least} evidence, and the candidate has {cell.evidence}"
        if not passes:
            yield "nothing_passed", "no test passed on the candidate"
        elif launched_nothing(passes):
            yield "no_kernel", "no test that passed on the candidate launched a kernel"
        if any(test.kind == OWN_FAULT for test in cell.tests):
            yield OWN_FAULT, "a fault in ascend-matrix left tests of the candidate unchecked"


def _unfinished(cells: Sequence[Cell], side: str) -> Iterator[tuple[str, str]]:
    if not cells:
        yield "not_run", f"the {side} has no results for the cell"
    elif cells[0].evidence is Evidence.NONE:
        yield "not_run", f"the {side} did not run: {cells[0].reason}"
    elif not cells[0].tests or cells[0].stopped:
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
    lasting = (change for change in diff.changes if change.kind is ChangeKind.STILL_FAILING)
    old = {(change.test, cell) for change in lasting for cell in change.cells}
    for cell in cells:
        # Where tests were left out, an expectation may name one of those.
        for pattern in () if cell.filtered or is_default_size(cell) else cell.unmatched:
            yield about(cell, "stale_expectation", f"the expectation for {pattern} names no test")
        for check in cell.checks:
            if check.severity is Severity.INCOMPATIBLE:
                yield about(cell, "known_incompatibility", check.message)
        for test in cell.tests:
            if test.verdict is Verdict.FIXED:
                yield about(cell, "fixed", f"{test.feature}: passed, though expectations.toml says that it fails", test)
            elif test.verdict is not Verdict.KNOWN and (test.id, cell.name) in old:
                why = test.objection or "and no expectation says why"
                yield about(cell, "still_failing", f"{test.feature}: fails on both sides, {why}", test)


def _verdict(reasons: Sequence[Reason], sides: str, pairs: Sequence[Pair]) -> str:
    if reasons:
        kinds = Counter(reason.kind.replace("_", " ") for reason in reasons)
        return f"Verdict: do not ship {sides} ({', '.join(f'{kind}: {count:,}' for kind, count in kinds.items())})."
    cells = [pair.after[0] for pair in pairs if pair.after and pair.after[0].tests]
    on_npu = sum(cell.evidence is Evidence.NPU for cell in cells)
    others = " and ".join(sorted({cell.evidence.value for cell in cells} - {Evidence.NPU.value}))
    if not others:
        basis = "on npu evidence"
    elif on_npu:
        basis = f"on npu evidence for {on_npu} of {len(cells)} cells, and {others} evidence for the rest"
    else:
        basis = f"on {others} evidence only: no NPU ran it"
    incompatible = {cell.stack for cell in cells for check in cell.checks if check.severity is Severity.INCOMPATIBLE}
    caveat = f" Known to be incompatible: {', '.join(sorted(incompatible))}." if incompatible else ""
    return f"Verdict: ship {sides}, {basis}.{caveat}"


def coverage(pairs: Sequence[Pair], left_out: Collection[str], warnings: Sequence[Reason]) -> Iterator[str]:
    """The headline's sentences."""
    by_cell = [[test for both in pair.comparisons() for test in _measured_in_both(*both)] for pair in pairs]
    compared, cells = [test for tests in by_cell for test in tests], sum(map(bool, by_cell))
    every = {test.id for pair in pairs for cell in (*pair.before, *pair.after) for test in cell.tests}
    on_output = {test.id for test in compared if test.launches and test.executor != "linalg"}
    lesser = {
        "passed with no kernel": {test.id for test in compared if test.passed_without_kernel},
        "ran only the compiler's input": {test.id for test in compared if test.executor == "linalg"} - on_output,
    }
    told = "".join(f"; {len(tests):,} of them {what}" for what, tests in lesser.items() if tests)
    tests = f"{len({test.id for test in compared}):,} of {len(every):,} tests"
    yield f"Compared {tests} in {cells:,} of {len(pairs) + len(left_out):,} cells{told}."
    for kind, text in CAVEATS.items():
        count = len({warning.cells for warning in warnings if warning.kind == kind})
        if count:
            yield f"{text}, in {count:,} of those cells." if count < cells else f"{text}."


def _measured_in_both(old: Cell, new: Cell) -> list[CaseResult]:
    earlier = {test.id for test in old.tests if depth(test) == MEASURED}
    return [test for test in new.tests if test.id in earlier and depth(test) == MEASURED]


def is_default_size(cell: Cell) -> bool:
    return cell.provenance.suite == "bundled" and not cell.provenance.full


def limits(pairs: Sequence[Pair], left_out: Collection[str]) -> Iterator[Reason]:
    if left_out:
        yield Reason(
            kind="partial_matrix", message="the cell is in the matrix, and was left out", cells=tuple(left_out)
        )
    for old, new in (both for pair in pairs for both in pair.comparisons() if both[0].tests and both[1].tests):
        for side, cell in (("candidate", new), ("baseline", old)):
            if cell.filtered:
                yield about(new, "filtered", f"only a part of the suite was selected for the {side}")
            if is_default_size(cell):
                yield about(new, "default_size", f"the {side} ran the suite at its default size, not with --full")
        if _is_same_build(old, new):
            yield about(new, "same_build", "both sides ran the same build of triton-ascend, so no change was tested")
        changed = code_that_differs(old, new)
        if changed:
            yield about(new, "other_suite", f"the sides ran different revisions of {changed}")
        if old.status is new.status is Status.FAIL:
            yield about(new, "failing_cell", "the cell is `fail` on both sides")


def _is_same_build(old: Cell, new: Cell) -> bool:
    was, now = (cell.provenance.wheel_hashes.get("triton-ascend") for cell in (old, new))
    return was == now and (was is not None or old == new)
