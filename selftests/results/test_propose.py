import itertools
import random
from dataclasses import replace

import pytest

from ascend_matrix.results.advise.propose import propose, with_bounds
from ascend_matrix.results.judge.expectations import load_expectations
from ascend_matrix.results.judge.verdicts import judge
from ascend_matrix.results.record.records import Evidence, Failure
from selftests.support.records import HOSTILE, PINS, case, cell

STACKS = [PINS, replace(PINS, triton_ascend="3.2.0rc4"), replace(PINS, cann="8.3.RC1"), replace(PINS, torch="2.6.0")]
PLACES = list(itertools.product(STACKS, ["baseline", "other"], ["B3", "B4"], [Evidence.HOST, Evidence.NPU]))


def judged_by_its_proposal(cells, folder):
    (folder / "proposed.toml").write_text(propose(cells), encoding="utf-8")
    expectations = load_expectations(folder / "proposed.toml")
    return [judge(one.raw(), expectations) for one in cells]


@pytest.mark.parametrize("seed", range(8))
def test_a_proposal_covers_every_failure_and_no_pass(seed, tmp_path):
    chance = random.Random(seed)
    names = ['t.py::a["x\\y"]', "t.py::b[精度]", "t.py::c"]
    cells = []
    for pins, variant, chip, evidence in PLACES:
        outcomes = chance.choices(["failed", "passed"], [seed + 1, 8 - seed], k=len(names))
        tests = [case(name, outcome, message=HOSTILE) for name, outcome in zip(names, outcomes, strict=True)]
        cells.append(cell(*tests, pins=pins, variant=variant, chip=chip, evidence=evidence))
    verdicts = {(t.outcome, t.verdict) for one in judged_by_its_proposal(cells, tmp_path) for t in one.tests}
    assert verdicts == {("passed", "ok"), ("failed", "known")}


def test_a_fault_of_the_lab_is_not_proposed(tmp_path):
    cells = [cell(case(outcome="failed", message="error code is 507033"), case("t", "not_run"))]
    assert "fault of the lab" in propose(cells)
    assert {test.verdict for test in judged_by_its_proposal(cells, tmp_path)[0].tests} == {"unexpected"}


def asin(wrong=120, error=3e-4):
    return case("t.py::asin[f32]", "failed", failure=Failure(wrong_values=wrong, total_values=999, worst_error=error))


def refused(line):
    return case("t.py::sort", "failed", kind="compile", message=line, failure=Failure(key_line=line))


def test_a_proposal_bounds_each_failure(tmp_path):
    (tmp_path / "proposed.toml").write_text(propose([cell(asin(), refused("/tmp/a/k.mlir:12: no sort of i64"))]))
    expectations = load_expectations(tmp_path / "proposed.toml")
    for test, verdict in (
        (asin(), "known"),
        (asin(wrong=140), "unexpected"),
        (asin(error=4e-4), "unexpected"),
        (refused("/tmp/b/k.mlir:13: no sort of i64"), "known"),
        (refused("/tmp/a/k.mlir:12: the parser crashed"), "unexpected"),
    ):
        assert cell(test, expectations=expectations).tests[0].verdict == verdict, test


def test_a_fault_of_the_compiler_is_not_expected_on_linalg(tmp_path):
    (tmp_path / "proposed.toml").write_text(propose([cell(replace(asin(), executor="hivm", layer="compiler"))]))
    passing = cell(case(asin().id, executor="linalg"), expectations=load_expectations(tmp_path / "proposed.toml"))
    assert passing.tests[0].verdict == "ok"


def test_bounds_are_added_to_a_file_and_never_loosened(tmp_path):
    file = tmp_path / "expectations.toml"
    file.write_text(
        '[[Failure]]\ntest = "t.py::asin*"\nreason = "a"\n\n# Sorts\n[[Failure]]\ntest = "*sort"\nreason = "b"\n'
    )
    bounded = with_bounds(file, [cell(asin()), cell(asin(wrong=200))])
    assert '"t.py::asin[f32]" = {max-wrong-values = 220, max-error = 0.00033}\n\n# Sorts\n[[Failure]]' in bounded
    file.write_text(bounded)
    assert with_bounds(file, [cell(asin(error=1000))]) == bounded
