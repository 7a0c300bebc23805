"""What changed between two runs, or two stacks."""

import difflib
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import product
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from ascend_matrix.results.compare.case_diff import CasePair, Difference, described
from ascend_matrix.results.compare.pairing import Pair
from ascend_matrix.results.record.grouping import fold
from ascend_matrix.results.record.kernels import Kernel, read_kernels, stages_of
from ascend_matrix.results.record.records import (
    BUILD_FILE,
    BuildChange,
    Cell,
    Change,
    ChangeKind,
    Diff,
    Evidence,
    IrChange,
    Status,
    Verdict,
)

# A build that breaks every kernel is explained by the first of them.
MAX_IR_DIFFS = 200
_SHOWN_WITH_IR = {
    ChangeKind.REGRESSED,
    ChangeKind.WORSENED,
    ChangeKind.CHANGED_KIND,
    ChangeKind.NEW_HAZARD,
    ChangeKind.LESS_ACCURATE,
}
IR_STAGES = ("ttir", "linalg", "hivm")
MAX_DIFF_LINES = 200
_MAX_LINE_CHARACTERS = 400
# Comparing takes time by the square of the length, so a long kernel is compared from its first difference on.
_MAX_COMPARED_LINES = 2000
_FILES = TypeAdapter(dict[str, str])
# A location names the folder of the environment, and a line that moves with any edit.
_LOCATION = re.compile(r'^#loc.*\n?| loc\((?:"[^"]*"|[^()"]|\((?:"[^"]*"|[^()"])*\))*\)', re.MULTILINE)
_VALUE = re.compile(r"%[\w.$-]+")


def diff_pairs(pairs: Sequence[Pair], *, before: str, after: str) -> Diff:
    """The cells' logs, where `load_source` has found them, give the files and the IR that differ."""
    found = (pair for cells in pairs for pair in _changes(cells))
    groups = fold(found, lambda pair: (pair[0].kind, pair[0].test, pair[0].message))
    kernels = cache(read_kernels)
    changes, explained = [], 0
    for group in sorted(groups, key=lambda group: _order(*group[0])):
        change, case = group[0]
        ir = None
        if case and change.test and change.kind in _SHOWN_WITH_IR and explained < MAX_IR_DIFFS:
            ir = _first_difference(*(kernels(cell.logs).of_test(change.test) for cell in (case.old, case.new)))
            explained += ir is not None
        if case:
            outcome = case.after.outcome if case.after else None
            change = replace(change, before=described(case.before), after=described(case.after), outcome=outcome)
        changes.append(replace(change, cells=tuple(dict.fromkeys(one.cells[0] for one, _ in group)), ir=ir))
    comparisons = [both for pair in pairs for both in pair.comparisons()]
    return Diff(
        before=before,
        after=after,
        components=tuple(dict.fromkeys(filter(None, (_components(*both) for both in comparisons)))),
        builds=build_changes(comparisons),
        changes=tuple(changes),
    )


def _order(change: Change, case: CasePair | None) -> tuple[int, int, str]:
    """Within a kind by the message, but the fullest buffer first."""
    bits = case.after.ub_bits if case and case.after and change.kind is ChangeKind.MORE_BUFFER else None
    return list(ChangeKind).index(change.kind), -(bits or 0), change.message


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
    ran_output = any(test.executor == "hivm" for test in old.tests)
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
    elif (old.torch_npu_ran, new.torch_npu_ran) == ("wheel", "stand-in"):
        yield ChangeKind.WEAKER_EVIDENCE, "the stack's own torch_npu was run, and now our stand-in is"
    elif new.provenance.executor == "linalg" and new.evidence is Evidence.HOST and ran_output:
        yield ChangeKind.WEAKER_EVIDENCE, "the compiler's output was run, and now only its input is"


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
    pins = cell.pins
    if pins:
        facts |= {"triton-ascend": pins.triton_ascend, "torch": pins.torch, "torch-npu": pins.torch_npu}
        facts |= {"CANN": pins.cann, "Python": pins.python}
    facts |= {"chip": cell.chip, "architecture": cell.arch}
    if cell.evidence is not Evidence.NONE:
        provenance = cell.provenance
        facts |= {"Ascend compiler": cell.compiler, "driver": provenance.driver}
        facts |= {"suite": provenance.suite_revision[:12]} | provenance.installed
    return facts


def build_changes(comparisons: Iterable[tuple[Cell, Cell]]) -> tuple[BuildChange, ...]:
    found: dict[tuple[str | None, str | None], BuildChange] = {}
    for old, new in comparisons:
        was, now = (cell.provenance.wheel_hashes.get("triton-ascend") for cell in (old, new))
        if was == now or (was, now) in found:
            continue
        before, after = _files(old), _files(new)
        if before and after:
            found[was, now] = BuildChange(
                before=_build_name(old),
                after=_build_name(new),
                changed=tuple(sorted(path for path in before.keys() & after.keys() if before[path] != after[path])),
                added=tuple(sorted(after.keys() - before.keys())),
                removed=tuple(sorted(before.keys() - after.keys())),
            )
    return tuple(found.values())


def _build_name(cell: Cell) -> str:
    record = cell.provenance
    version = f"triton-ascend {cell.pins.triton_ascend if cell.pins else ''}"
    return f"{record.wheel} (sha256 {record.wheel_sha256[:12]})" if record.wheel_sha256 else record.wheel or version


def _files(cell: Cell) -> dict[str, str]:
    """Empty for results that did not keep the list."""
    try:
        files = _FILES.validate_json(Path(cell.logs, BUILD_FILE).read_bytes()) if cell.logs else {}
    except (OSError, ValidationError):
        return {}
    # That folder's name holds the version, so all of its files would differ between any two releases.
    return {re.sub(r"^[^/]*\.dist-info/", "dist-info/", path): digest for path, digest in files.items()}


def _first_difference(old: list[Kernel], new: list[Kernel]) -> IrChange | None:
    pairs = list(_paired(old, new))
    texts = cache(lambda index: tuple(map(stages_of, pairs[index])))
    for stage, (index, (before, after)) in product(IR_STAGES, enumerate(pairs)):
        # A side with no compiler has no HIVM to compare.
        if before.stages.get(stage) != after.stages.get(stage) and all(stage in one for one in texts(index)):
            was, now = (_LOCATION.sub("", one[stage]).splitlines() for one in texts(index))
            if was != now:
                return IrChange(kernel=after.name, stage=stage, diff=_unified(was, now))
    return None


def _paired(before: list[Kernel], after: list[Kernel]) -> Iterator[tuple[Kernel, Kernel]]:
    def likeness(one: Kernel, other: Kernel) -> tuple[bool, bool]:
        return one.constants == other.constants, one.signature == other.signature

    for kernel in after:
        namesakes = [other for other in before if other.name == kernel.name]
        if namesakes:
            yield max(namesakes, key=lambda other: likeness(kernel, other)), kernel


def _unified(before: list[str], after: list[str]) -> str:
    """Lines that differ only in the numbers of their values are left out, since one new operation shifts them all."""
    plain = [[_VALUE.sub("%", line) for line in side] for side in (before, after)]
    was, now = (before, after) if plain[0] == plain[1] else plain
    start = max(0, next((n for n, pair in enumerate(zip(was, now, strict=False)) if pair[0] != pair[1]), 0) - 3)
    window = slice(start, start + _MAX_COMPARED_LINES)
    lines = ["--- before", "+++ after"]
    for group in difflib.SequenceMatcher(None, was[window], now[window], autojunk=False).get_grouped_opcodes():
        (_, old_from, _, new_from, _), (_, _, old_to, _, new_to) = group[0], group[-1]
        lines.append(f"@@ -{start + old_from + 1},{old_to - old_from} +{start + new_from + 1},{new_to - new_from} @@")
        for tag, i, j, k, n in group:
            lines += [] if tag == "equal" else [f"-{line}" for line in before[start + i : start + j]]
            lines += [f"{' ' if tag == 'equal' else '+'}{line}" for line in after[start + k : start + n]]
    more = [f"... and {len(lines) - MAX_DIFF_LINES:,} more lines"] if len(lines) > MAX_DIFF_LINES else []
    return "\n".join(line[:_MAX_LINE_CHARACTERS] for line in (*lines[:MAX_DIFF_LINES], *more))
