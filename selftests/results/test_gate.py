from dataclasses import replace

import pytest

from ascend_matrix.plan.policy import Policy
from ascend_matrix.results.compare.gate import WARNING_KINDS, Side, qualify
from ascend_matrix.results.judge.expectations import Expectation
from ascend_matrix.results.record.records import (
    Accuracy,
    Attempt,
    Evidence,
    Failure,
    Hazard,
    Outcome,
    Provenance,
    Status,
)
from selftests.support.records import PINS, case, cell, run, unstarted

HOST = Policy(min_evidence="host")
KNOWN = [Expectation(tests=("known",), reason="traced")]
FLAKE = case("t", attempts=(Attempt(outcome=Outcome.FAILED), Attempt(outcome=Outcome.PASSED)))
GOOD = cell(case())
OVERRUN = (Hazard(kind="overrun", message="it reads 4 bytes past x"),)


def judged(before, after, policy=HOST, **fields):
    # Two runs are never equal to the last field, as one folder on both sides is.
    earlier = (replace(one, duration=1) for one in before)
    result = qualify(Side("new", run(*after, **fields)), Side("old", run(*earlier)), policy)
    assert kinds(result.gate.warnings) <= set(WARNING_KINDS)
    return result


def kinds(items):
    return {str(item.kind) for item in items}


def around(test):
    return [
        cell(case(launches=1), *([test] if test else []), expectations=KNOWN if test and test.id == "known" else ())
    ]


@pytest.mark.parametrize(
    ("before", "after", "change", "ships"),
    [
        (case("t"), case("t"), None, True),
        (case("t"), case("t", "failed"), "regressed", False),
        (case("known"), case("known", "failed"), "regressed", False),
        (case("t"), case("t", "unavailable"), "regressed", False),
        (case("t", "compiled"), case("t", "failed", kind="compile"), "regressed", False),
        (FLAKE, case("t", "failed"), "regressed", False),
        (case("t"), case("t", "skipped"), "weaker_evidence", False),
        (case("t"), case("t", "compiled"), "weaker_evidence", False),
        (case("known", "failed"), case("known", "skipped"), "weaker_evidence", False),
        (case("t", launches=1), case("t", launches=0), "weaker_evidence", False),
        (case("t"), case("t", "error", kind="own_fault"), "weaker_evidence", False),
        (case("t", "error", kind="own_fault"), case("t"), "added", True),
        (case("t", launches=1), case("t", launches=1, hazards=OVERRUN), "new_hazard", False),
        (case("t", launches=1, hazards=OVERRUN), case("t", launches=1, hazards=OVERRUN), None, True),
        (case("t"), None, "vanished", False),
        (case("t"), case("t", "not_run"), "vanished", False),
        (case("t"), FLAKE, "new_flake", False),
        (case("known", "failed"), case("known", "failed", kind="compile"), "changed_kind", False),
        (None, case("t", "failed"), "new_failure", False),
        (case("known", "unavailable"), case("known", "failed"), "added", True),
        (case("t", "unavailable"), case("t"), "added", True),
        (None, case("t"), "added", True),
        (case("known", "failed"), case("known"), "fixed", True),
        (case("known", "failed"), case("known", "failed"), "still_failing", True),
        (FLAKE, FLAKE, "still_failing", True),
    ],
)
def test_each_change_of_a_test(before, after, change, ships):
    result = judged(around(before), around(after))
    assert kinds(result.diff.changes) == ({change} if change else set())
    assert result.gate.ship is ships
    assert ("do not ship" in result.gate.headline) is not ships
    if not ships:
        assert (result.gate.reasons[0].kind, result.gate.reasons[0].test) == (change, before.id if before else "t")


def test_an_unexplained_failure_on_both_sides_warns():
    cells = around(case("t", "failed"))
    gate = judged(cells, cells).gate
    assert (gate.ship, kinds(gate.warnings)) == (True, {"still_failing", "failing_cell"})


def test_the_headline_says_what_a_pass_rests_on():
    npu = replace(GOOD, evidence=Evidence.NPU)
    assert "host evidence only" in judged([GOOD], [GOOD]).gate.headline
    assert judged([npu], [GOOD, npu], Policy()).gate.headline == (
        "Verdict: ship new against old, on npu evidence. Compared 1 of 1 tests in 1 of 1 cells."
    )
    assert "1 of them ran only the compiler's input" in judged([GOOD], [cell(case(executor="linalg"))]).gate.headline
    other = replace(GOOD, variant="other")
    assert (
        "selected, in 1 of those cells." in judged([GOOD, other], [GOOD, replace(other, filtered=True)]).gate.headline
    )
    assert "part of the suite" in judged([GOOD], [replace(GOOD, filtered=True)]).gate.headline
    assert kinds(judged([GOOD], [GOOD], Policy()).gate.reasons) == {"evidence"}
    assert kinds(judged([GOOD], [replace(GOOD, evidence=Evidence.CUDA)]).gate.reasons) == {"evidence"}
    assert kinds(judged([npu], [GOOD]).gate.warnings) == {"weaker_evidence"}


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ([GOOD], [unstarted()]),
        ([unstarted()], [GOOD]),
        ([GOOD, replace(GOOD, variant="other")], [GOOD]),
        ([GOOD], [GOOD, replace(GOOD, stack="other")]),
        ([cell()], [cell()]),
        ([GOOD], [replace(GOOD, status=Status.FAIL, reason="pytest broke")]),
        ([cell(case(), case("t", "not_run"))], [cell(case(), case("t"))]),
        ([], []),
    ],
)
def test_a_required_cell_that_did_not_run_blocks(before, after):
    assert kinds(judged(before, after).gate.reasons) == {"not_run"}


def test_what_else_keeps_a_run_from_counting():
    failing = [cell(case(outcome="failed"))]
    assert kinds(judged(failing, failing).gate.reasons) == {"nothing_passed"}
    idle = [cell(case(launches=0))]
    assert kinds(judged(idle, idle).gate.reasons) == {"no_kernel"}
    ours = around(case("t", "error", kind="own_fault"))
    assert kinds(judged(ours, ours).gate.reasons) == {"own_fault"}
    compiled = [cell(case(outcome="compiled"), evidence=Evidence.COMPILE)]
    assert kinds(judged(compiled, [GOOD]).gate.reasons) == {"evidence"}
    assert kinds(judged(compiled, compiled).gate.reasons) == {"evidence", "nothing_passed"}
    assert kinds(judged([GOOD], [GOOD], interrupted=True).gate.reasons) == {"not_run"}
    assert kinds(judged([GOOD], [GOOD], planned=("s/baseline", "s/other")).gate.reasons) == {"not_run"}
    assert judged([GOOD], [GOOD], planned=("s/baseline",)).gate.ship


def test_the_policy_names_the_required_cells():
    before, after = [GOOD, replace(GOOD, stack="t")], [GOOD, unstarted(stack="t")]
    only_s = replace(HOST, required=("s/base*",))
    assert judged(before, after, only_s).gate.ship
    assert not judged(before, after, replace(HOST, required=("t",))).gate.ship
    assert "requires typo" in judged(before, before, replace(HOST, required=("typo",))).gate.reasons[0].message
    assert kinds(judged(before, [GOOD, unstarted("broken", stack="t")], only_s).gate.reasons) == {"regressed"}


def test_mending_a_broken_stack_ships_unless_its_tests_fail():
    assert judged([unstarted("broken")], [GOOD]).gate.ship
    assert kinds(judged([unstarted("broken")], around(case("t", "failed"))).gate.reasons) == {"new_failure"}


def test_results_of_different_builds_of_one_wheel_block():
    def built(digest, **fields):
        return replace(GOOD, provenance=Provenance(wheel_hashes={"triton-ascend": digest}), **fields)

    mixed = [built("1"), built("2", variant="other")]
    assert kinds(judged(mixed, mixed).gate.reasons) == {"mixed_builds"}
    two_platforms = [built("1"), built("2", arch="aarch64")]
    assert judged(two_platforms, two_platforms).gate.ship
    rebuilt = judged([built("1")], [built("2")])
    assert (rebuilt.gate.ship, rebuilt.diff.components) == (True, ("s: triton-ascend 3.2.0, another build",))


def test_a_stale_expectation_warns_but_not_in_a_filtered_run():
    stale = cell(case(), expectations=KNOWN)
    gate = judged([GOOD], [stale]).gate
    assert (gate.ship, kinds(gate.warnings)) == (True, {"stale_expectation"})
    assert kinds(judged([GOOD], [replace(stale, filtered=True)]).gate.warnings) == {"filtered"}


def test_stacks_are_paired_by_the_policy_or_by_their_other_pins():
    def stack(name, **pins):
        return replace(GOOD, stack=name, pins=replace(PINS, **pins))

    before = [stack("a"), stack("b", cann="9.0.0")]
    after = [stack("c", triton_ascend="3.2.1"), stack("d", triton_ascend="3.2.1", cann="9.1.0")]
    assert not judged(before, after).gate.ship
    paired = judged(before, after, replace(HOST, pairs={"d": "b"}))
    assert paired.gate.ship
    assert paired.diff.components == (
        "a -> c: triton-ascend 3.2.0 -> 3.2.1",
        "b -> d: triton-ascend 3.2.0 -> 3.2.1; CANN 9.0.0 -> 9.1.0",
    )


@pytest.mark.parametrize(
    ("ulp", "stand_in", "bits", "flagged"),
    [
        (4, False, 100, set()),
        (4.5, False, 50, set()),
        (9, False, 100, {"less_accurate"}),
        (float("nan"), False, 100, {"less_accurate"}),
        (9, True, 100, set()),
        (4, False, 101, {"more_buffer"}),
    ],
)
def test_worse_figures_warn(ulp, stand_in, bits, flagged):
    figure = Accuracy(function="asin", dtype="float32", max_abs=0, max_rel=0, max_ulp=4)
    after = case(accuracy=(replace(figure, max_ulp=ulp, stand_in=stand_in),), ub_bits=bits)
    gate = judged([cell(case(accuracy=(figure,), ub_bits=100))], [cell(after)]).gate
    assert (gate.ship, kinds(gate.warnings)) == (True, flagged)


def test_a_figure_that_rests_on_the_same_stand_ins_is_compared():
    def erfinv(ulp, *stand_ins):
        figure = Accuracy(function="erfinv", dtype="float32", max_abs=0, max_rel=0, max_ulp=ulp, stand_in=True)
        return [cell(case(accuracy=(figure,), stand_ins=stand_ins, executor="hivm", launches=1))]

    assert kinds(judged(erfinv(52, "exp"), erfinv(77, "exp")).gate.warnings) == {"less_accurate"}
    assert kinds(judged(erfinv(52, "exp", "log"), erfinv(77, "exp")).gate.warnings) == set()


def test_a_known_failure_does_not_hide_a_loss_of_accuracy_elsewhere():
    def asin(ulp):
        curve = ((0.4, ulp), (0.5, 5000))
        figure = Accuracy(function="asin", dtype="float32", max_abs=0, max_rel=0, max_ulp=5000, curve=curve)
        return around(case("known", "failed", accuracy=(figure,)))

    (warning,) = judged(asin(9), asin(300)).gate.warnings
    assert warning.message == "asin in float32: near 0.4, the error was 9 ULP, now 300"


WRONG = {"wrong_values": 100, "total_values": 999, "worst_error": 3e-4, "digest": "a"}
UNSEEDED = WRONG | {"digest": None}


@pytest.mark.parametrize(
    ("before", "after", "blocker"),
    [
        (WRONG, {}, None),
        (WRONG, {"worst_error": 2e-4, "digest": "b"}, None),
        (WRONG, {"worst_error": 3.1e-4, "digest": "b"}, "worsened"),
        (WRONG, {"wrong_values": 101, "worst_error": 1e-4, "digest": "b"}, "worsened"),
        (WRONG, {"non_finite_values": 1, "digest": "b"}, "worsened"),
        (WRONG, {"overrun_bytes": 4}, "worsened"),
        (WRONG, {"digest": "b"}, "changed_kind"),
        (WRONG, {"worst_error": 2.9e-4, "digest": "b"}, "changed_kind"),
        (WRONG, {"total_values": 64, "wrong_values": 1}, "changed_kind"),
        (WRONG, dict.fromkeys(WRONG), "changed_kind"),
        (UNSEEDED, {"wrong_values": 110}, None),
        (UNSEEDED, {"wrong_values": 130}, "worsened"),
        ({"key_line": "/a/k.mlir:3: no sort"}, {"key_line": "/b/k.mlir:4: no sort"}, None),
        ({"key_line": "/a/k.mlir:3: no sort"}, {"key_line": "NameError: x"}, "changed_kind"),
    ],
)
def test_a_known_failure_may_not_get_worse(before, after, blocker):
    sides = (around(case("known", "failed", failure=Failure(**figures))) for figures in (before, before | after))
    assert kinds(judged(*sides).gate.reasons) == {blocker} - {None}


def test_a_failure_beyond_its_bound_blocks_against_results_without_figures():
    bounded = [Expectation(tests=("known",), reason="traced", max_error=1e-4)]
    after = cell(case(), case("known", "failed", failure=Failure(**WRONG, key_line="off")), expectations=bounded)
    (reason,) = judged(around(case("known", "failed")), [after]).gate.reasons
    assert (reason.kind, reason.after) == ("worsened", "failed (mismatch, unexpected): off")


FAILING = ("hivm", "failed"), ("linalg", "failed")


def on(executor, outcome="passed", name="known", stand_ins=(), **fields):
    return case(name, outcome, executor=executor, launches=1, stand_ins=stand_ins, **fields)


@pytest.mark.parametrize(
    ("before", "after", "change", "ships"),
    [
        (on("hivm", "failed", layer="compiler"), on("linalg"), "not_comparable", True),
        (on("hivm", "failed", layer="lowering"), on("linalg"), "fixed", True),
        (on("linalg"), on("hivm", "failed", layer="compiler"), "not_comparable", True),
        (case("known", kernels="recorded before executors"), on("hivm", "failed"), "not_comparable", True),
        (on("linalg", name="t"), on("hivm", "failed", "t", layer="compiler"), "not_comparable", False),
        (on("linalg"), on("hivm", "failed", layer="lowering"), "regressed", False),
        (on("hivm", "failed"), on("hivm", stand_ins=("ldexp",)), "not_comparable", True),
        (on("hivm", stand_ins=("ldexp",)), on("hivm", "failed"), "not_comparable", True),
        (on("hivm", stand_ins=("sin",)), on("hivm", "failed", stand_ins=("cos",)), "regressed", False),
        (on("hivm", name="t"), on("linalg", name="t"), "not_comparable", True),
        (on("linalg", name="t"), on("hivm", name="t"), None, True),
        (*(on(*side, failure=Failure(wrong_values=len(side[0]))) for side in FAILING), "not_comparable", True),
    ],
)
def test_results_on_other_executors_or_stand_ins_are_not_comparable(before, after, change, ships):
    result = judged(around(before), around(after))
    assert (kinds(result.diff.changes), result.gate.ship) == ({change} - {None}, ships)


def test_a_refusal_is_not_fixed_by_having_no_compiler():
    for message, change in (("bishengir-compile: no sort", "not_comparable"), ("CompilationError", "fixed")):
        before = around(case("known", "failed", kind="compile", message=message))
        after = [replace(one, compiler=None) for one in around(on("linalg"))]
        assert kinds(judged(before, after).diff.changes) == {change, "weaker_evidence"}
