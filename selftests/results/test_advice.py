from dataclasses import replace

import pytest

from ascend_matrix.checks.declarations import check_declared
from ascend_matrix.results.advise.advice import Use, advise, advise_stack
from ascend_matrix.results.judge.expectations import Expectation
from ascend_matrix.results.record.records import Attempt, Evidence, Failure, Outcome, Provenance
from selftests.support.records import PINS, case, cell, unstarted

BROKEN_ON_A_CHIP = check_declared(replace(PINS, cann="9.0.0"))
RACE = Failure(symptom="race")
FLAKE = (Attempt(outcome=Outcome.PASSED), Attempt(outcome=Outcome.FAILED, kind="mismatch"))


def known(*tests, **fields):
    """A cell in which each failure is known, under its test's id."""
    failing = [test.id for test in tests if test.outcome is Outcome.FAILED]
    return cell(*tests, expectations=[Expectation(tests=(name,), reason=name) for name in failing], **fields)


def off_by(name, error, **fields):
    return case(name, "failed", failure=Failure(worst_error=error, **fields))


@pytest.mark.parametrize(
    ("one", "verdict", "said"),
    [
        (cell(case()), "use", "no result was wrong."),
        (known(case(), off_by("b", 1e-6)), "use", "beyond its last digits"),
        (known(case(), off_by("b", 1.0)), "use with care", "1 known fault can be silently wrong"),
        (known(case(), off_by("b", 1e-6, non_finite_values=1)), "use with care", "silently wrong"),
        (known(case(), case("b", "failed", kind="compile")), "use with care", "can stop a kernel"),
        (known(case(), case("b", "failed", kind="launch", failure=RACE)), "use with care", "silently"),
        (cell(case(), compiler=None), "use with care", "no Ascend compiler"),
        (cell(case(), case("b", "failed", attempts=FLAKE)), "use with care", "differing results"),
        (cell(case(), case("b", "skipped", had_wrong_values=True)), "use with care", "a skip hides wrong values"),
        (cell(case(fallbacks=("long",))), "use with care", "the compiler's output went unchecked in 1 test"),
        (cell(case(), filtered=True), "use with care", "a part of the suite"),
        (cell(case(), case("b", "not_run")), "use with care", "1 test did not run"),
        (cell(case(), case("b", "unavailable")), "use with care", "it lacks"),
        (cell(case(), case("b", "error", kind="own_fault")), "use with care", "outside the stack"),
        (cell(case(), case("b", "timeout", kind="timeout")), "use with care", "outside the stack"),
        (cell(case(), case("b", "failed")), "avoid", "1 test failed unexpectedly: wrong values in tl.abs."),
        (known(case("b", "failed")), "avoid", "No kernel gave a right result"),
        (cell(case(), checks=BROKEN_ON_A_CHIP), "avoid", "so no kernel launches."),
        (unstarted(checks=BROKEN_ON_A_CHIP), "avoid", "reported to fail"),
        (cell(case(), checks=BROKEN_ON_A_CHIP, evidence=Evidence.NPU), "use", "passed"),
        (unstarted("broken", "undefined symbol: MsprofSysCycleTime"), "avoid", "does not start"),
        (unstarted("broken", "No space left on device"), "not measured", "No space"),
        (unstarted(), "not measured", "CANN 8.5.0 is not installed"),
        (cell(case(launches=0)), "not measured", "launched a kernel"),
        (cell(case(outcome="compiled"), evidence=Evidence.COMPILE), "not measured", "none was run"),
        (known(case(outcome="compiled"), case("b", "failed", kind="compile")), "not measured", "none was run"),
        (cell(case(), evidence=Evidence.CUDA), "not measured", "control"),
    ],
)
def test_a_verdict_claims_no_more_than_was_run(one, verdict, said):
    advice = advise_stack([one])
    assert advice.verdict.value == verdict
    assert said in advice.reason


def test_silent_faults_rank_above_refusals_and_those_above_last_digits():
    overrun = case("overrun", "failed", kind="launch", feature="libdevice.x", failure=Failure(overrun_bytes=4))
    tests = off_by("digit", 1e-7), case("refusal", "failed", kind="compile"), overrun, off_by("wrong", 3.0)
    division = case("x // y", "failed", feature="operator.floordiv")
    faults = advise_stack([known(case(), *tests, off_by("nan", None, non_finite_values=1), division)]).faults
    assert [fault.title for fault in faults] == ["x // y", "wrong", "overrun", "nan", "refusal", "digit"]


def test_the_best_stack_is_neither_the_least_checked_nor_one_that_is_broken_on_a_chip():
    passes = [case(str(number)) for number in range(5)]
    cells = [
        known(*passes, case("x", "failed"), stack="broken", checks=BROKEN_ON_A_CHIP),
        cell(*passes, stack="unchecked", compiler=None),
        unstarted(stack="absent"),
        known(*passes[:2], case("x", "failed"), stack="few"),
        known(*passes[:3], case("x", "failed"), case("y", "failed"), stack="many"),
    ]
    advice = advise(cells)
    assert [one.cell.stack for one in advice] == ["many", "few", "unchecked", "absent", "broken"]


def test_a_flag_is_named_for_what_it_alone_breaks_every_time():
    def variant(name, *failing, value=None, **failure):
        tests = (case(test, "failed", **failure) if test in failing else case(test) for test in "abc")
        return known(*tests, variant=name, provenance=Provenance(variables={"LOOP": value}))

    cells = [
        variant("baseline", "a"),
        variant("same", "a"),
        variant("loop", "a", "b", value="1"),
        variant("same+loop", "a", "b", value="1"),
        variant("flaky", "c", attempts=FLAKE),
    ]
    advice = advise_stack(cells)
    (flag,) = advice.flags
    assert (flag.variant, flag.tests, flag.how) == ("loop", ("b",), "leave LOOP unset")
    assert [fault.title for fault in advice.faults] == ["a"]
    cells[0] = variant("baseline", "a", value="0")
    assert advise_stack(cells).flags[0].how == "set LOOP=0"


def test_a_chip_overrules_the_host():
    advice = advise_stack([cell(case()), cell(case(), case("b", "failed"), evidence=Evidence.NPU)])
    assert (advice.verdict, advice.cell.evidence) == (Use.AVOID, Evidence.NPU)


def checked_less():
    """A stack with a fault under baseline and one under a flag, and then each way not to find them."""
    good, bad = case("good", executor="hivm"), case("bad", "failed", executor="hivm", layer="compiler")
    unseen = case("bad", executor="linalg")
    flagged = {"variant": "flag", "provenance": Provenance(variables={"FLAG": "1"})}
    with_flag = known(replace(bad, id="good"), bad, **flagged)
    whole = [known(good, bad), with_flag]
    yield whole, [known(good, bad)]
    yield whole, [known(good), with_flag]
    yield whole, [known(good, case("bad", "skipped")), with_flag]
    yield whole, [known(good, case("bad", "compiled")), with_flag]
    yield whole, [known(good, case("bad", launches=0)), with_flag]
    yield whole, [known(good, unseen), with_flag]
    yield whole, [known(replace(good, executor="linalg"), unseen, compiler=None)]
    yield [known(good, bad, evidence=Evidence.NPU)], [known(good, case("bad"))]


@pytest.mark.parametrize(("more", "less"), list(checked_less()))
def test_a_stack_never_ranks_higher_for_having_been_checked_less(more, less):
    assert advise_stack(more).merit > advise_stack(less).merit


@pytest.mark.parametrize(
    ("one", "mark", "usable"),
    [
        (cell(case()), "works", True),
        (known(case(), *(case(name, "failed") for name in "abcde")), "faults", True),
        (known(off_by("a", 1e-6)), "faults", True),
        (known(case("a", "failed")), "fails", False),
        (cell(case(), case("a", "failed")), "fails", False),
        (cell(case(), compiler=None), "unchecked", True),
        (cell(case(executor="linalg")), "unchecked", True),
        (cell(case(), case("a", "not_run")), "unchecked", True),
        (cell(case(launches=0)), "unchecked", False),
        (cell(case(), case("a", "unavailable")), "partial", True),
        (cell(case(outcome="unavailable")), "unavailable", False),
        (cell(case(outcome="skipped")), "not_run", False),
    ],
)
def test_a_features_support(one, mark, usable):
    support = advise_stack([one]).features["tl.abs"]
    assert (support.mark, support.usable) == (mark, usable)


@pytest.mark.parametrize(
    "test",
    [case("b", "skipped", launches=1), case("b", attempts=FLAKE[::-1]), case("b", "failed")],
)
def test_no_result_is_called_right_that_any_variant_or_attempt_may_have_had_wrong(test):
    assert "no result was wrong" not in advise_stack([cell(case()), cell(case(), test, variant="flag")]).reason
    assert "no result was wrong" in advise_stack([cell(case(), case("b", "skipped", launches=0))]).reason
