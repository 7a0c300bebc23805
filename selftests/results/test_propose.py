import itertools
import random
from dataclasses import replace

import pytest

from ascend_matrix.results.expectations import load_expectations
from ascend_matrix.results.propose import propose
from ascend_matrix.results.records import Evidence
from ascend_matrix.results.verdicts import judge
from selftests.support.records import HOSTILE, PINS, case, cell

STACKS = [PINS, replace(PINS, triton_ascend="3.2.0rc4"), replace(PINS, cann="8.3.RC1"), replace(PINS, torch="2.6.0")]
PLACES = list(itertools.product(STACKS, ["baseline", "other"], ["B3", "B4"], [Evidence.HOST, Evidence.NPU]))


def judged_by_its_proposal(cells, folder):
    (folder / "proposed.toml").write_text(propose(cells), encoding="utf-8")
    expectations = load_expectations(folder / "proposed.toml")
    return [judge(one, expectations) for one in cells]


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
