"""What changed between two runs, or two stacks."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from ascend_matrix.results.compare.build_diff import IrComparer, build_changes
from ascend_matrix.results.compare.case_diff import CasePair, Difference, described
from ascend_matrix.results.compare.pairing import Pair
from ascend_matrix.results.record.records import Cell, Change, ChangeKind, Diff, Evidence, Status, Verdict

# A build that breaks every kernel is explained by the first of them.
MAX_IR_DIFFS = 200
_SHOWN_WITH_IR = {
    ChangeKind.REGRESSED,
    ChangeKind.WORSENED,
    ChangeKind.CHANGED_KIND,
    ChangeKind.NEW_HAZARD,
    ChangeKind.LESS_ACCURATE,
}


def diff_pairs(pairs: Sequence[Pair], *, before: str, after: str) -> Diff:
    """The cells' logs, where `load_source` has found them, give the files and the IR that differ."""
    first: dict[tuple[ChangeKind, str | None, str], tuple[Change, CasePair | None]] = {}
    cells: dict[tuple[ChangeKind, str | None, str], dict[str, None]] = {}
    for pair in pairs:
        for change, case in _changes(pair):
            key = change.kind, change.test, change.message
            first.setdefault(key, (change, case))
            cells.setdefault(key, {})[change.cells[0]] = None
    order, comparer, changes, explained = list(ChangeKind), IrComparer(), [], 0
    for key in sorted(first, key=lambda key: order.index(key[0])):
        change, case = first[key]
        ir = None
        if case and change.test and change.kind in _SHOWN_WITH_IR and explained < MAX_IR_DIFFS:
            ir = comparer.first_difference(change.test, case.old, case.new)
            explained += ir is not None
        if case:
            outcome = case.after.outcome if case.after else None
            change = replace(change, before=described(case.before), after=described(case.after), outcome=outcome)
        changes.append(replace(change, cells=tuple(cells[key]), ir=ir))
    comparisons = [both for pair in pairs for both in pair.comparisons()]
    return Diff(
        before=before,
        after=after,
        components=tuple(dict.fromkeys(filter(None, (_components(*both) for both in comparisons)))),
        builds=build_changes(comparisons),
        changes=tuple(changes),
    )


def _changes(pair: Pair) -> Iterator[tuple[Change, CasePair | None]]:
    for kind, message in _cell_changes(pair):
        yield Change(kind=kind, message=message, cells=(pair.cell.name,)), None
    for old, new in pair.comparisons():
        earlier, later = ({test.id: test for test in cell.tests} for cell in (old, new))
        for name, test in (earlier | later).items() if new.evidence is not Evidence.NONE else ():
            if old.evidence is Evidence.NONE and test.verdict is Verdict.OK:
                continue
            case = CasePair(earlier.get(name), later.get(name), old, new)
            for kind, message in case.differences():
                told = message if kind is ChangeKind.LESS_ACCURATE else f"{test.feature}: {message}"
                yield Change(kind=kind, test=name, feature=test.feature, message=told, cells=(new.name,)), case


def _cell_changes(pair: Pair) -> Iterator[Difference]:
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
    elif new.evidence.strength < old.evidence.strength:
        yield ChangeKind.WEAKER_EVIDENCE, f"the evidence was {old.evidence}, now {new.evidence}"
    elif new.evidence.on_cpu and old.evidence.on_cpu and old.compiler and not new.compiler:
        yield ChangeKind.WEAKER_EVIDENCE, "an Ascend compiler checked the kernels, and now none does"
    elif _runs_hivm(old) and new.evidence is Evidence.HOST and new.provenance.executor == "linalg":
        yield ChangeKind.WEAKER_EVIDENCE, "the compiler's output was run, and now only its input is"


def _runs_hivm(cell: Cell) -> bool:
    return any(test.executor == "hivm" for test in cell.tests)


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
