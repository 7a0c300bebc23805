"""The catalogue of faults, and the expectations that name them."""

import re
from dataclasses import replace

import pytest

from ascend_matrix.errors import UsageError
from ascend_matrix.files import bundled, read_toml
from ascend_matrix.report.failures import details_of
from ascend_matrix.results.advise.findings import find_causes
from ascend_matrix.results.judge.catalogue import CATALOGUE, Harm, catalogue, signs_in
from ascend_matrix.results.judge.expectations import Expectation, load_expectations
from ascend_matrix.results.record.records import Evidence, Failure, Outcome, Verdict
from ascend_matrix.results.record.shipped import load_recording
from selftests.support.records import PINS, case, cell

BUNDLED = load_expectations(bundled() / "expectations.toml")
SCOPES = {"compiler": "cann", "lowering": "triton_ascend", "inductor": "torch_npu"}


def test_no_id_is_given_twice():
    assert [fault["id"] for fault in read_toml(CATALOGUE)["fault"]] == list(catalogue())


@pytest.mark.parametrize("fault", catalogue().values(), ids=catalogue())
def test_a_fault_agrees_with_its_expectations(fault):
    patterns = [pattern for entry in BUNDLED if entry.fault == fault for pattern in entry.tests]
    assert bool(patterns) == bool(fault.reproducer)
    assert [word for word in fault.reproducer if not any(word in pattern for pattern in patterns)] == []
    if fault.gone_in:
        assert fault.gone_in not in getattr(fault, SCOPES[fault.layer])


SILENT = [fault for fault in catalogue().values() if fault.harm is Harm.WRONG]


def is_answered(fault):
    return bool(fault.kernel) and bool(fault.workaround and fault.proof) != bool(fault.tried)


def unproven(faults, cells):
    """A stack that is out of date may not have run a proof, but no stack that has the fault may have failed it."""
    origins = load_recording().origins
    for one in cells:
        outcomes = {test.id: test.outcome for test in one.tests}
        absent = Outcome.PASSED if origins[one.stack].outdated_by else None
        struck = (fault for fault in faults if fault.proof and fault.covers(one))
        yield from ((fault.id, one.name) for fault in struck if outcomes.get(fault.proof, absent) is not Outcome.PASSED)


def test_every_silent_fault_has_a_kernel_and_either_a_proof_or_an_account_of_what_was_tried():
    assert [fault.id for fault in SILENT if not is_answered(fault)] == []
    bare = SILENT[0].model_copy(update={"proof": "", "workaround": "", "gone_in": ""})
    hopeless = bare.model_copy(update={"tried": "A barrier does not help."})
    assert (is_answered(bare), is_answered(hopeless)) == (False, True)
    assert hopeless.remedy == "No way round was found. A barrier does not help."


def test_each_proof_passed_on_every_recorded_stack_that_has_its_fault():
    cells = load_recording().cells
    assert list(unproven(SILENT, cells)) == [], "If the proof is new, run `nox -s record`."
    failing = "test_operators.py::test_operator[operator.floordiv-large-int32]"
    for proof in (failing, "test_absent.py::test_absent"):
        assert list(unproven([catalogue()["int32-division-through-float"].model_copy(update={"proof": proof})], cells))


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
