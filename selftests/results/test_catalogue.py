"""The catalogue of faults, and the expectations that name them."""

import re
from dataclasses import replace

import pytest

from ascend_matrix.errors import UsageError
from ascend_matrix.files import bundled, read_toml
from ascend_matrix.plan.config import load_config
from ascend_matrix.report.failures import details_of
from ascend_matrix.results.advise.findings import find_causes
from ascend_matrix.results.judge.catalogue import CATALOGUE, Harm, catalogue, signs_in
from ascend_matrix.results.judge.expectations import Expectation, load_expectations
from ascend_matrix.results.record.records import Evidence, Failure, Outcome, Verdict
from ascend_matrix.results.record.shipped import load_recording
from selftests.support.records import PINS, case, cell

BUNDLED = load_expectations(bundled() / "expectations.toml")


def test_no_id_is_given_twice():
    assert [fault["id"] for fault in read_toml(CATALOGUE)["fault"]] == list(catalogue())


@pytest.mark.parametrize("fault", catalogue().values(), ids=catalogue())
def test_a_fault_agrees_with_its_expectations(fault):
    patterns = [pattern for entry in BUNDLED if entry.fault == fault for pattern in entry.tests]
    assert bool(patterns) == bool(fault.reproducer)
    assert [word for word in fault.reproducer if not any(word in pattern for pattern in patterns)] == []
    if fault.gone_in:
        assert fault.gone_in not in (fault.cann if fault.layer == "compiler" else fault.triton_ascend)


@pytest.fixture(scope="module")
def default_cells():
    stacks = {stack.id for stack in load_config(bundled() / "matrix.toml").stacks if stack.default}
    return [one for one in load_recording().cells if one.stack in stacks]


def test_every_silent_fault_has_a_workaround_that_passed_wherever_the_suite_shows_the_fault(default_cells):
    silent = [fault for fault in catalogue().values() if fault.harm is Harm.WRONG]
    assert [fault.id for fault in silent if not (fault.kernel and fault.workaround)] == []
    passed = {(one.name, test.id) for one in default_cells for test in one.tests if test.outcome is Outcome.PASSED}
    # The page calls the workaround of any other fault unproven.
    tested = [fault for fault in silent if fault.reproducer or fault.proof]
    struck = [(fault, one.name) for fault in tested for one in default_cells if fault.covers(one)]
    assert struck
    assert [(fault.id, name) for fault, name in struck if (name, fault.proof) not in passed] == []


def test_a_sign_is_made_of_regular_expressions_and_has_a_workaround():
    for fault in catalogue().values():
        if fault.sign:
            assert fault.workaround
            assert all(map(re.compile, fault.sign.model_dump().values()))


def test_a_cell_watches_only_for_the_faults_of_its_stack():
    def watched(**fields):
        return {sign["warning"].split("`")[1] for sign in signs_in(cell(**fields))}

    assert {"int32-division-through-float", "ldexp-multiplies", "umulhi-signed"} <= watched()
    assert watched(variant="all-blocks-parallel") - watched() == {"spare-cores-rerun"}
    assert "ldexp-multiplies" not in watched(pins=replace(PINS, cann="9.1.0"))
    assert "umulhi-signed" not in watched(pins=replace(PINS, triton_ascend="3.2.2"))
    assert watched(evidence=Evidence.CUDA) == set()


def test_an_entry_holds_where_its_fault_does_and_shows_its_way_round():
    entry = Expectation(tests=("*",), fault="Spare_Cores_Rerun")

    def judged(executor="hivm", variant="all-blocks-parallel", **fields):
        # Its figure alone would class it as last digits.
        test = case(outcome="failed", executor=executor, failure=Failure(worst_error=1e-9))
        return cell(test, expectations=[entry], variant=variant, **fields)

    (finding,) = find_causes([judged()])
    assert (finding.results[0].fault, finding.title) == ("spare-cores-rerun", entry.fault.title)
    assert (finding.harm, finding.diagnosis.layer) == ("silently wrong", "compiler")
    assert details_of(finding)["Remedy"] == f"{entry.fault.workaround} It is gone in CANN 9.1.0."
    for elsewhere in (judged("linalg"), judged(variant="baseline"), judged(pins=replace(PINS, cann="9.1.0"))):
        assert elsewhere.tests[0].verdict == "unexpected"


def test_an_unknown_id_gets_a_near_match(tmp_path):
    (tmp_path / "file").write_text('[[failure]]\ntest = "a"\nfault = "huge-angels"')
    with pytest.raises(UsageError, match=r'1: fault = "huge-angels".*Did you mean `huge-angles`'):
        load_expectations(tmp_path / "file")


def test_a_fault_of_a_later_release_is_shown_by_its_recorded_reason():
    test = case(outcome="failed", fault="not-yet-found", expected="traced")
    judged = cell(case(), expectations=[])
    (finding,) = find_causes([replace(judged, tests=(replace(test, verdict=Verdict.KNOWN),))])
    assert (finding.fault, finding.title) == (None, "traced")


@pytest.mark.parametrize(
    ("kind", "symptom", "verdict"),
    [
        ("launch", "race", "known"),
        ("launch", "deadlock", "unexpected"),
        ("launch", None, "known"),
        ("crash", None, "unexpected"),
    ],
)
def test_a_symptom_bounds_a_failure(kind, symptom, verdict):
    test = case(outcome="failed", kind=kind, failure=Failure(symptom=symptom))
    entry = Expectation(tests=("*",), reason="traced", symptom="race")
    assert cell(test, expectations=[entry]).tests[0].verdict == verdict
