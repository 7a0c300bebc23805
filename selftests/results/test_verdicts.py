from dataclasses import replace

import pytest

from ascend_matrix.results.judge.expectations import Excuse, Expectation
from ascend_matrix.results.judge.merge import fold
from ascend_matrix.results.judge.verdicts import judge, judge_together, mark_effects
from ascend_matrix.results.record.records import Attempt, Check, Evidence, Failure, Outcome, Severity, Status
from selftests.support.records import case, cell, unstarted

MISMATCH = Expectation(tests=("known*",), reason="it loses precision", kinds=("mismatch",))
ANY = Expectation(tests=("t",), reason="it fails")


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
    assert judge(judged.raw(), [MISMATCH]) == judged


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
    assert cell(case(launches=0), case("t", "failed", launches=1), expectations=[ANY]).reason.endswith("a kernel")
    assert cell(case(launches=0), case("t", launches=1)).status == "pass"
    assert cell(case(), case("t", "skipped", kind="host_gap")).status == "partial"
    assert cell(case(), evidence=Evidence.COMPILE).status == "partial"
    assert cell(case(), pytest_status=1).status == "fail"
    assert cell(case(), case("t", "failed"), pytest_status=1, expectations=[ANY]).status == "partial"
    assert cell(case(), case("t", "error", kind="own_fault"), expectations=[ANY]).status == "fail"
    assert unstarted("broken").status == "broken"


def test_an_effect_is_measured_on_shared_tests_only():
    cells = [
        cell(case("a", kernels="1"), case("b", kernels="2"), case("c")),
        cell(case("a", kernels="1"), case("c", kernels="3"), variant="same"),
        cell(case("a", kernels="1"), case("b", kernels="9"), variant="changed"),
        cell(case("a"), variant="unmeasured"),
        cell(case("a", kernels="9"), variant="changed", chip="another"),
        cell(case("a", kernels="9", executor="linalg"), variant="fell back"),
    ]
    assert [marked.effect for marked in mark_effects(cells)] == [None, False, True, None, None, None]


@pytest.mark.parametrize(
    ("bound", "figures", "objection"),
    [
        ({"max_error": 3e-4, "max_wrong_values": 9}, {"wrong_values": 9, "worst_error": 3e-4}, None),
        ({"max_error": 3e-4}, {"wrong_values": 9, "worst_error": 1e3}, "error: 1000, where the bound is 0.0003"),
        ({"max_error": 3e-4}, {"wrong_values": 9, "worst_error": float("nan")}, "error: nan"),
        ({"max_wrong_values": 9}, {"wrong_values": 10}, "wrong values: 10"),
        ({"max_error": 3e-4}, {"wrong_values": 9, "non_finite_values": 1}, "infinities: 1"),
        ({"max_error": 3e-4, "max_non_finite_values": 1}, {"wrong_values": 1, "non_finite_values": 1}, None),
        ({"max_error": 3e-4}, {}, "no such figure"),
        ({"max_wrong_values": 9}, {"wrong_values": 1, "overrun_bytes": 4}, "overrun: 4"),
        ({"max_overrun_bytes": 4}, {"overrun_bytes": 4}, None),
        ({"message": "of * values"}, {}, None),
        ({"message": "overflow"}, {}, "does not hold"),
        ({"bounds": {"t": {"max-error": 1}, "other": {"max-error": 0}}}, {"wrong_values": 1, "worst_error": 1.0}, None),
        ({"bounds": {"t": {"max-error": 1}}, "max_error": 9}, {"wrong_values": 1, "worst_error": 2.0}, "bound is 1"),
    ],
)
def test_a_failure_is_known_only_within_its_bound(bound, figures, objection):
    entry = Expectation(tests=("t",), reason="traced", **bound)
    failing = case("t", "failed", failure=Failure(**figures))
    (test,) = cell(failing, expectations=[entry]).tests
    assert test.verdict == ("unexpected" if objection else "known")
    assert test.bound and (objection or "") in (test.objection or "")
    assert cell(failing, expectations=[entry, ANY]).tests[0].verdict == "known"


def test_an_expectation_for_one_executor():
    entry = Expectation(tests=("t",), reason="miscompiled", executors=("hivm",))

    def verdict(outcome, executor, **fields):
        return cell(case("t", outcome, executor=executor), expectations=[entry], **fields).tests[0].verdict

    assert (verdict("failed", "hivm"), verdict("passed", "hivm")) == ("known", "fixed")
    assert (verdict("failed", "linalg"), verdict("passed", "linalg")) == ("unexpected", "ok")
    assert (verdict("failed", None), verdict("failed", None, evidence=Evidence.NPU)) == ("unexpected", "known")


@pytest.mark.parametrize(
    ("asker", "elsewhere", "status"),
    [
        ("t.py::a", case("t.py::a", "unavailable", missing_name="tl.x"), "fail"),
        ("t.py::a", case("t.py::a", "unavailable", missing_name="tl.y"), "fail"),
        ("t.py::a", case("t.py::a", "skipped"), "fail"),
        ("t.py::a", case("t.py::a"), "partial"),
        ("t.py", case("t.py::a"), "partial"),
        ("t.py", case("t.py", "unavailable", missing_name="tl.x"), "fail"),
    ],
)
def test_a_name_that_no_stack_has_is_the_suites_fault(asker, elsewhere, status):
    tests = case(), case(asker, "unavailable", missing_name="tl.x")
    (alone,) = judge_together([cell(*tests)])
    assert (alone.status, "has tl.x" in alone.tests[1].objection) == ("fail", True)
    assert judge_together([alone, cell(elsewhere, stack="other")])[0].status == status
    assert judge_together([cell(*tests)], shard=True)[0].status == "partial"
    excused = cell(*tests, expectations=[Excuse(kinds=("unavailable",), reason="it needs the next release")])
    assert judge_together([excused])[0].status == "partial"


@pytest.mark.parametrize(
    ("errors", "verdict"),
    [([0.1, 0.2], "known"), ([9.0, 0.2], "unexpected"), ([0.1, None], "flaky"), ([9.0, None], "unexpected")],
)
def test_every_attempt_is_held_to_the_bound(errors, verdict):
    bounded = [Expectation(tests=("t",), reason="traced", max_error=1.0)]
    tries = [case("t", "failed", failure=Failure(worst_error=error)) if error else case("t") for error in errors]
    retried = cell(replace(tries[-1], attempts=tuple(one.as_attempt() for one in tries)), expectations=bounded)
    merged = fold(*(cell(one, expectations=bounded) for one in tries))
    assert retried.tests[0].verdict == merged.tests[0].verdict == verdict
