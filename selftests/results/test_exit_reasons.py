"""Every path to exit status 0 has checked something."""

import pytest

from ascend_matrix.results.judge.expectations import Excuse, Expectation
from ascend_matrix.results.judge.reasons import exit_reasons, exit_status, unchecked
from ascend_matrix.results.record.records import Evidence, Failure, Hazard, Provenance
from selftests.support.records import case, cell, run, unstarted

PASS = case(launches=1)
GOOD = cell(PASS)
KNOWN = [Expectation(tests=("t",), reason="traced")]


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
        (run(), {"nothing_checked"}),
        (run(unstarted()), {"nothing_checked"}),
        (run(cell(case(outcome="skipped"))), {"nothing_checked"}),
        (run(cell(case(outcome="compiled"))), {"nothing_checked"}),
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
        ("compiled", lambda **more: cell(PASS, case("t", "compiled"), **more)),
        ("compiled", lambda **more: cell(PASS, case("t", "skipped", kind="host_gap"), **more)),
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
