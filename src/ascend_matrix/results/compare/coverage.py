"""How much a verdict compared, and each way in which that is less than it seems."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from ascend_matrix.results.compare.case_diff import MEASURED, depth
from ascend_matrix.results.compare.pairing import Pair
from ascend_matrix.results.judge.merge import code_that_differs
from ascend_matrix.results.judge.reasons import about
from ascend_matrix.results.record.records import CaseResult, Cell, Reason, Status

# Each kind of warning that limits a verdict, as the headline says it.
CAVEATS = {
    "filtered": "Only a part of the suite was selected",
    "default_size": "The suite ran at its default size",
    "same_build": "Both sides ran the same build",
    "other_suite": "The sides ran different revisions of the suite or the project",
    "failing_cell": "The run fails on both sides",
}


@dataclass(frozen=True, kw_only=True)
class Coverage:
    # Tests with a result on both sides, of those that either side has.
    tests: int
    of_tests: int
    cells: int
    of_cells: int
    # Of the compared tests: passes that launched no kernel, and tests that in no cell ran the compiler's output.
    idle: int
    on_linalg: int

    def __str__(self) -> str:
        lesser = {"passed with no kernel": self.idle, "ran only the compiler's input": self.on_linalg}
        told = "".join(f"; {count:,} of them {what}" for what, count in lesser.items() if count)
        return f"Compared {self.tests:,} of {self.of_tests:,} tests in {self.cells:,} of {self.of_cells:,} cells{told}."


def coverage(pairs: Sequence[Pair], left_out: Collection[str]) -> Coverage:
    by_cell = [[test for both in pair.comparisons() for test in _measured_in_both(*both)] for pair in pairs]
    compared = [test for tests in by_cell for test in tests]
    on_linalg = {test.id for test in compared if test.executor == "linalg"}
    return Coverage(
        tests=len({test.id for test in compared}),
        of_tests=len({test.id for pair in pairs for cell in (*pair.before, *pair.after) for test in cell.tests}),
        cells=sum(map(bool, by_cell)),
        of_cells=len(pairs) + len(left_out),
        idle=len({test.id for test in compared if test.passed_without_kernel}),
        on_linalg=len(on_linalg - {test.id for test in compared if test.launches and test.executor != "linalg"}),
    )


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
        if changed := code_that_differs(old, new):
            yield about(new, "other_suite", f"the sides ran different revisions of {changed}")
        if old.status is new.status is Status.FAIL:
            yield about(new, "failing_cell", "the cell is `fail` on both sides")


def caveats(warnings: Sequence[Reason], cells: int) -> Iterator[str]:
    """The headline's sentences. `cells` is how many were compared."""
    for kind, text in CAVEATS.items():
        if count := len({warning.cells for warning in warnings if warning.kind == kind}):
            yield f"{text}, in {count:,} of those cells." if count < cells else f"{text}."


def _is_same_build(old: Cell, new: Cell) -> bool:
    was, now = (cell.provenance.wheel_hashes.get("triton-ascend") for cell in (old, new))
    return was == now and (was is not None or old == new)
