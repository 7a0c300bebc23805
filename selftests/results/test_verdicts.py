from dataclasses import replace

import pytest

from ascend_matrix.results.expectations import Expectation
from ascend_matrix.results.records import Attempt, Check, Evidence, Outcome, Severity, Status
from ascend_matrix.results.verdicts import exit_status, judge, mark_effects
from selftests.support.records import case, cell, run, unstarted

MISMATCH = Expectation(tests=("known*",), reason="it loses precision", kinds=("mismatch",))


@pytest.mark.parametrize(
    ("name", "outcome", "kind", "verdict", "status"),
    [
        ("other", "passed", "", "ok", "pass"),
        ("other", "skipped", "", "ok", "pass"),
        ("other", "unavailable", "", "ok", "partial"),
        ("other", "compiled", "", "ok", "partial"),
        ("other", "failed", "mismatch", "unexpected", "fail"),
        ("other", "error", "collection", "unexpected", "fail"),
        ("other", "timeout", "timeout", "unexpected", "fail"),
        ("known", "failed", "mismatch", "known", "partial"),
        ("known", "crashed", "crash", "unexpected", "fail"),
        ("known", "not_run", "mismatch", "unexpected", "fail"),
        ("known", "passed", "", "fixed", "partial"),
        ("known", "unavailable", "", "ok", "partial"),
    ],
)
def test_verdict_and_status(name, outcome, kind, verdict, status):
    judged = cell(case(name, outcome, kind=kind), case(), expectations=[MISMATCH])
    assert (judged.tests[0].verdict, judged.status) == (verdict, status)
    assert judged.tests[0].expected == (MISMATCH.reason if name == "known" else None)
    assert judge(judged, [MISMATCH]) == judged


@pytest.mark.parametrize(
    ("outcomes", "verdict"),
    [
        (["failed", "passed"], "flaky"),
        (["failed", "failed"], "known"),
        (["crashed", "failed"], "unexpected"),
        (["not_run", "failed"], "known"),
    ],
)
def test_attempts(outcomes, verdict):
    kinds = {"failed": "mismatch", "crashed": "crash"}
    attempts = tuple(Attempt(outcome=Outcome(outcome), kind=kinds.get(outcome, "")) for outcome in outcomes)
    assert cell(case("known", outcomes[-1], attempts=attempts), expectations=[MISMATCH]).tests[0].verdict == verdict


def test_the_entry_of_the_right_kind_gives_the_reason():
    crash = Expectation(tests=("known",), reason="it crashes", kinds=("crash",))
    (test,) = cell(case("known", "crashed", kind="crash"), expectations=[MISMATCH, crash]).tests
    assert (test.verdict, test.expected) == ("known", "it crashes")


def test_what_keeps_a_cell_from_passing():
    incompatible = Check(name="known-incompatibility", severity=Severity.INCOMPATIBLE, message="no kernel runs")
    assert cell().status == "fail"
    assert cell(case(outcome="skipped")).reason == "nothing passed"
    assert cell(case(), checks=(incompatible,)).status == "partial"
    assert cell(case(), compiler=None).status == "partial"
    assert cell(case(), compiler=None, evidence=Evidence.NPU).status == "pass"
    assert cell(case(), status=Status.FAIL, reason="pytest broke").reason == "pytest broke"
    assert unstarted("broken").status == "broken"


def test_an_effect_is_measured_on_shared_tests_only():
    cells = [
        cell(case("a", kernels="1"), case("b", kernels="2"), case("c")),
        cell(case("a", kernels="1"), case("c", kernels="3"), variant="same"),
        cell(case("a", kernels="1"), case("b", kernels="9"), variant="changed"),
        cell(case("a"), variant="unmeasured"),
        cell(case("a", kernels="9"), variant="changed", chip="another"),
    ]
    assert [marked.effect for marked in mark_effects(cells)] == [None, False, True, None, None]


def test_exit_status():
    good = run(cell(case()), unstarted(stack="t"))
    assert exit_status(good, npu_required=False) == 0
    assert exit_status(good, npu_required=True) == 1
    assert exit_status(replace(good, interrupted=True), npu_required=False) == 1
    for bad in (
        [unstarted()],
        [cell(case(outcome="skipped"))],
        [cell(case()), unstarted("broken")],
        [cell(case()), cell()],
    ):
        assert exit_status(run(*bad), npu_required=False) == 1
