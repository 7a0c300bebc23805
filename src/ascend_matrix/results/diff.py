"""What changed between two runs, or two stacks."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence

from ascend_matrix.results.pairing import STRENGTH, Pair
from ascend_matrix.results.records import CaseResult, Cell, Change, ChangeKind, Diff, Evidence, Outcome, Status, Verdict
from ascend_matrix.results.verdicts import FAILURES

# Inputs are seeded, so an error moves only when the code does. The margin leaves out a changed rounding.
ULP_GROWTH = 1.25
ULP_MARGIN = 0.5
# How much an outcome says about a kernel.
_DEPTH = {Outcome.SKIPPED: 0, Outcome.UNAVAILABLE: 0, Outcome.COMPILED: 1} | dict.fromkeys(
    (Outcome.PASSED, *FAILURES), 2
)
_Difference = tuple[ChangeKind, str]


def diff_pairs(pairs: Sequence[Pair], *, before: str, after: str) -> Diff:
    cells: dict[tuple[ChangeKind, str | None, str | None, str], dict[str, None]] = defaultdict(dict)
    for pair in pairs:
        for kind, message in _cell_changes(pair):
            cells[kind, None, None, message][pair.cell.name] = None
        for old, new in pair.comparisons():
            for test, kind, message in _test_changes(old, new):
                cells[kind, test.id, test.feature, message][new.name] = None
    order = list(ChangeKind)
    changes = [
        Change(kind=kind, test=test, feature=feature, message=message, cells=tuple(names))
        for (kind, test, feature, message), names in sorted(cells.items(), key=lambda item: order.index(item[0][0]))
    ]
    components = (_components(old, new) for pair in pairs for old, new in pair.comparisons())
    return Diff(
        before=before, after=after, components=tuple(dict.fromkeys(filter(None, components))), changes=tuple(changes)
    )


def _cell_changes(pair: Pair) -> Iterator[_Difference]:
    if not pair.after:
        yield ChangeKind.VANISHED, "the cell is gone"
        return
    if not pair.before:
        yield ChangeKind.ADDED, "a new cell"
        return
    old, new = pair.before[0], pair.after[0]
    if new.status is Status.BROKEN:
        kind = ChangeKind.STILL_FAILING if old.status is Status.BROKEN else ChangeKind.REGRESSED
        yield kind, f"the cell was {old.status}, now broken: {new.reason}"
    elif old.evidence is Evidence.NONE and new.evidence is not Evidence.NONE:
        kind = ChangeKind.FIXED if old.status is Status.BROKEN else ChangeKind.ADDED
        yield kind, f"the cell was {old.status}, now {new.status}"
    elif STRENGTH[new.evidence] < STRENGTH[old.evidence]:
        yield ChangeKind.WEAKER_EVIDENCE, f"the evidence was {old.evidence}, now {new.evidence}"
    elif new.evidence is old.evidence is Evidence.HOST and old.compiler and not new.compiler:
        yield ChangeKind.WEAKER_EVIDENCE, "an Ascend compiler checked the kernels, and now none does"


def _test_changes(old: Cell, new: Cell) -> Iterator[tuple[CaseResult, ChangeKind, str]]:
    if new.evidence is Evidence.NONE:
        return
    earlier, later = ({test.id: test for test in cell.tests} for cell in (old, new))
    for name, test in (earlier | later).items():
        before, after = earlier.get(name), later.get(name)
        if before is None and old.evidence is Evidence.NONE and test.verdict is Verdict.OK:
            continue
        if kind := classify(before, after):
            yield test, kind, f"{test.feature}: was {_state(before)}, now {_state(after)}"
        if before and after and old.evidence is new.evidence:
            yield from ((test, *difference) for difference in _figure_changes(before, after))


def classify(before: CaseResult | None, after: CaseResult | None) -> ChangeKind | None:
    if after is None or after.outcome is Outcome.NOT_RUN:
        return ChangeKind.VANISHED
    was_flaky = before is not None and before.verdict is Verdict.FLAKY
    if after.verdict is Verdict.FLAKY:
        return ChangeKind.STILL_FAILING if was_flaky else ChangeKind.NEW_FLAKE
    if after.outcome in FAILURES:
        return _classify_failure(before, after)
    if before is None or before.outcome is Outcome.NOT_RUN:
        return ChangeKind.ADDED
    if _DEPTH[after.outcome] < _DEPTH[before.outcome]:
        return ChangeKind.REGRESSED if after.outcome is Outcome.UNAVAILABLE else ChangeKind.WEAKER_EVIDENCE
    if before.outcome in FAILURES or was_flaky:
        return ChangeKind.FIXED
    return ChangeKind.ADDED if _DEPTH[after.outcome] > _DEPTH[before.outcome] else None


def _classify_failure(before: CaseResult | None, after: CaseResult) -> ChangeKind:
    if before and (before.outcome is Outcome.PASSED or before.verdict is Verdict.FLAKY):
        return ChangeKind.REGRESSED
    if before and before.outcome in FAILURES:
        same = (before.outcome, before.kind) == (after.outcome, after.kind)
        return ChangeKind.STILL_FAILING if same else ChangeKind.CHANGED_KIND
    if before and before.outcome is Outcome.COMPILED and after.kind == "compile":
        return ChangeKind.REGRESSED
    return ChangeKind.ADDED if after.verdict is Verdict.KNOWN else ChangeKind.NEW_FAILURE


def _state(test: CaseResult | None) -> str:
    if test is None:
        return "absent"
    if test.verdict is Verdict.FLAKY:
        return "flaky"
    if test.outcome not in FAILURES:
        return test.outcome.value
    return f"{test.outcome} ({', '.join(filter(None, (test.kind, test.verdict.value)))})"


def _figure_changes(before: CaseResult, after: CaseResult) -> Iterator[_Difference]:
    earlier = {(entry.function, entry.dtype): entry for entry in before.accuracy if not entry.stand_in}
    for new in after.accuracy if after.outcome is Outcome.PASSED else ():
        old = earlier.get((new.function, new.dtype))
        if old and not new.stand_in and _is_worse(old.max_ulp, new.max_ulp):
            yield (
                ChangeKind.LESS_ACCURATE,
                f"{new.function} in {new.dtype}: the largest error was {old.max_ulp:.3g} ULP, now {new.max_ulp:.3g}",
            )
    if before.ub_bits and after.ub_bits and after.ub_bits > before.ub_bits:
        yield (
            ChangeKind.MORE_BUFFER,
            f"{after.feature}: took {before.ub_bits:,} bits of the unified buffer, now {after.ub_bits:,}",
        )


def _is_worse(old_ulp: float, new_ulp: float) -> bool:
    return new_ulp > old_ulp * ULP_GROWTH + ULP_MARGIN or (math.isnan(new_ulp) and math.isfinite(old_ulp))


def _components(old: Cell, new: Cell) -> str:
    before, after = _facts(old), _facts(new)
    differences = []
    # A cell that did not run knows only its pins.
    both_ran = Evidence.NONE not in (old.evidence, new.evidence)
    for name in (name for name in after | before if both_ran or (name in after and name in before)):
        hashes = {cell.provenance.wheel_hashes.get(name) for cell in (old, new)}
        if before.get(name) != after.get(name):
            differences.append(f"{name} {before.get(name) or 'none'} -> {after.get(name) or 'none'}")
        elif len(hashes - {None}) > 1:
            differences.append(f"{name} {after[name]}, another build")
    stacks = new.stack if new.stack == old.stack else f"{old.stack} -> {new.stack}"
    return f"{stacks}: {'; '.join(differences)}" if differences else ""


def _facts(cell: Cell) -> dict[str, str | None]:
    facts: dict[str, str | None] = {}
    if pins := cell.pins:
        facts |= {"triton-ascend": pins.triton_ascend, "torch": pins.torch, "torch-npu": pins.torch_npu}
        facts |= {"CANN": pins.cann, "Python": pins.python}
    facts |= {"chip": cell.chip, "architecture": cell.arch}
    if cell.evidence is not Evidence.NONE:
        provenance = cell.provenance
        facts |= {"Ascend compiler": cell.compiler, "driver": provenance.driver}
        facts |= {"suite": provenance.suite_revision[:12]} | provenance.installed
    return facts
