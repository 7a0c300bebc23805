"""Every path to exit status 0 has checked something."""

from dataclasses import replace

import pytest

from ascend_matrix.results.judge.expectations import Excuse, Expectation
from ascend_matrix.results.judge.reasons import exit_reasons, exit_status, unchecked
from ascend_matrix.results.record.records import Attempt, Evidence, Failure, Hazard, Outcome, Provenance
from selftests.support.records import case, cell, run, unstarted

PASS = case(launches=1)
GOOD = cell(PASS)
KNOWN = [Expectation(tests=("t",), reason="traced")]
BUNDLED = Provenance(suite="bundled")
FLAKE = (Attempt(outcome=Outcome.FAILED, kind="mismatch"), Attempt(outcome=Outcome.PASSED))
IDLE = case(launches=0)


def kinds(reasons):
    return {reason.kind for reason in reasons}


@pytest.mark.parametrize(
    ("result", "expected"),
    [
        (run(GOOD), set()),
        (run(GOOD, unstarted(stack="t")), set()),
        (run(cell(case("t", "failed"), expectations=KNOWN, provenance=Provenance(suite="bundled"))), set()),
        (run(cell(case("t", "failed"), expectations=KNOWN)), {"nothing_checked"}),
        (run(cell(case(outcome="unavailable"), provenance=Provenance(suite="bundled"), filtered=True)), set()),
        (run(cell(case(outcome="unavailable"), provenance=Provenance(suite="bundled"))), {"nothing_checked"}),
        (run(cell(case(outcome="compiled"), evidence=Evidence.COMPILE), strict=True), set()),
        (run(GOOD, planned=("s/baseline", "s/other"), shard="1/2"), set()),
        (run(GOOD, planned=("s/baseline", "s/other")), {"missing"}),
        (run(GOOD, unstarted(stack="t"), npu_required=True), {"not_run"}),
        (run(GOOD, interrupted=True), {"interrupted"}),
        (run(GOOD, unstarted("broken")), {"broken"}),
        (run(GOOD, cell()), {"fail"}),
        (run(GOOD, cell(case(outcome="failed"))), {"fail"}),
        (run(cell(IDLE)), {"nothing_launched"}),
        (run(cell(IDLE, evidence=Evidence.NPU)), {"nothing_launched"}),
        (run(cell(IDLE), GOOD), set()),
        (run(cell(IDLE, expectations=[Excuse(kinds=("no_kernel",), reason="why")])), set()),
        (run(cell(IDLE, provenance=Provenance(only_failed=True))), set()),
        (run(cell(IDLE, provenance=Provenance(only_affected=True)), strict=True), set()),
        (run(cell(case(outcome="failed"), provenance=Provenance(only_affected=True))), {"fail"}),
        (run(cell(case(outcome="compiled", launches=0), evidence=Evidence.COMPILE)), set()),
        (run(cell(PASS, case("t", "compiled"), provenance=Provenance(executor="linalg"))), set()),
        (run(), {"nothing_checked"}),
        (run(unstarted()), {"nothing_checked"}),
        (run(cell(case(outcome="skipped"))), {"nothing_checked"}),
        (run(cell(case(outcome="compiled"))), {"nothing_checked", "compiled"}),
        (run(cell(case(outcome="unavailable"))), {"nothing_checked"}),
        (run(cell(case(), evidence=Evidence.COMPILE), strict=True), {"no_kernel"}),
    ],
)
def test_why_a_run_fails(result, expected):
    assert (kinds(exit_reasons(result)), exit_status(result)) == (expected, bool(expected))


def hazard(kind):
    return case("t", launches=1, hazards=(Hazard(kind=kind, message="look"),))


@pytest.mark.parametrize(
    ("kind", "make"),
    [
        ("not_run", unstarted),
        ("no_kernel", lambda **more: cell(case(launches=0), **more)),
        ("compiled", lambda **more: cell(PASS, case("t", "compiled"), provenance=BUNDLED, **more)),
        ("compiled", lambda **more: cell(PASS, case("t", "skipped", kind="host_gap"), provenance=BUNDLED, **more)),
        ("flaky", lambda **more: cell(case("f", attempts=FLAKE), **more)),
        ("unavailable", lambda **more: cell(PASS, case("t", "unavailable"), **more)),
        ("overrun", lambda **more: cell(hazard("overrun"), **more)),
        ("autotune", lambda **more: cell(hazard("autotune"), **more)),
    ],
)
def test_strict_refuses_what_went_unchecked_unless_an_excuse_names_it(kind, make):
    def status(*expectations):
        return exit_status(run(GOOD, make(expectations=expectations), strict=True))

    lenient = run(GOOD, make())
    assert (exit_status(lenient), kinds(unchecked(lenient))) == (0, {kind})
    assert status() == status(*KNOWN) == 1
    assert status(Excuse(kinds=(kind,), reason="why")) == 0
    assert status(Excuse(kinds=(kind,), reason="why", torch="2.6.0")) == 1
    assert status(Excuse(kinds=(kind,), reason="why", tests=("other",))) == 1
    assert status(Excuse(kinds=("overrun" if kind != "overrun" else "autotune",), reason="why")) == 1


def test_an_overrun_that_is_a_known_failure_needs_no_excuse():
    known = case("t", "failed", failure=Failure(overrun_bytes=4), hazards=hazard("overrun").hazards)
    assert exit_status(run(cell(PASS, known, expectations=KNOWN), strict=True)) == 0


@pytest.mark.parametrize(
    ("kind", "test"),
    [
        ("fallback", case("t", launches=1, executor="linalg", fallbacks=("over the budget",))),
        ("compiled", case("t", "compiled")),
        ("compiled", case("t", "skipped", kind="host_gap")),
    ],
)
def test_what_the_compilers_output_did_not_check_fails_the_run_unless_it_is_excused(kind, test):
    def reasons(**excuse):
        return kinds(exit_reasons(run(cell(PASS, test, expectations=[Excuse(reason="why", **excuse)]))))

    assert reasons(kinds=(kind,)) == set()
    assert reasons(kinds=(kind,), tests=("other",)) == reasons(kinds=("unavailable",)) == {kind}
    assert cell(PASS, test).status == "partial"


def test_results_that_were_judged_by_earlier_rules_keep_their_exit_status():
    lenient = [cell(IDLE), cell(PASS, case("t", "compiled"))]
    strict = [cell(case(attempts=FLAKE)), cell(case(launches=1, fallbacks=("long",)))]
    for one in (*lenient, *strict):
        statuses = [exit_status(run(judged, strict=one in strict)) for judged in (one, replace(one, rules=1))]
        assert statuses == [1, 0]


@pytest.mark.parametrize(
    ("kind", "failure", "accepted"),
    [
        ("overrun", Failure(symptom="overrun", overrun_bytes=4096), True),
        ("overrun", Failure(symptom="overrun", overrun_bytes=96, writes=True), True),
        ("overrun", Failure(symptom="overrun", overrun_bytes=4096, writes=True), False),
        ("overrun", Failure(symptom="program_race"), False),
        ("autotune", Failure(symptom="autotune"), True),
        ("autotune", Failure(wrong_values=3), False),
        ("autotune", Failure(symptom="overrun"), False),
    ],
)
def test_an_excuse_accepts_the_failure_that_was_once_its_warning(kind, failure, accepted):
    test = case("t", "failed", launches=1, failure=failure, hazards=hazard(kind).hazards)
    excused = cell(test, expectations=[Excuse(kinds=(kind,), reason="why")])
    assert (exit_status(run(excused, strict=True)), exit_status(run(cell(test)))) == (not accepted, 1)
    assert excused.tests[0].expected == ("why" if accepted else None)


def test_an_excuse_for_autotune_accepts_a_test_that_cannot_be_repeated():
    unjudged = case("t", "skipped", kind="host_gap", hazards=hazard("autotune").hazards)
    assert exit_status(run(cell(PASS, unjudged))) == 1
    assert exit_status(run(cell(PASS, unjudged, expectations=[Excuse(kinds=("autotune",), reason="why")]))) == 0
