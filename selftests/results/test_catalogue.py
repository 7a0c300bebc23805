"""The catalogue of faults, and the expectations that name them."""

from dataclasses import replace

import pytest

from ascend_matrix.errors import UsageError
from ascend_matrix.files import bundled, read_toml
from ascend_matrix.report.failures import details_of
from ascend_matrix.results.advise.findings import find_causes
from ascend_matrix.results.judge.catalogue import CATALOGUE, catalogue
from ascend_matrix.results.judge.expectations import Expectation, load_expectations
from ascend_matrix.results.record.records import Failure, Verdict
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


def test_an_entry_holds_where_its_fault_does_and_shows_its_way_round():
    entry = Expectation(tests=("*",), fault="Spare_Cores_Rerun")

    def judged(executor="hivm", variant="all-blocks-parallel", **fields):
        # Its figure alone would class it as last digits.
        test = case(outcome="failed", executor=executor, failure=Failure(worst_error=1e-9))
        return cell(test, expectations=[entry], variant=variant, **fields)

    (finding,) = find_causes([judged()])
    assert (finding.results[0].fault, finding.title) == ("spare-cores-rerun", entry.fault.title)
    assert (finding.harm, finding.diagnosis.layer) == ("silently wrong", "compiler")
    assert details_of(finding)["Remedy"] == "Leave TRITON_ALL_BLOCKS_PARALLEL off. It is gone in CANN 9.1.0."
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
