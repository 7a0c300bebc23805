from dataclasses import replace

import pytest

from ascend_matrix.errors import UsageError
from ascend_matrix.results.judge.expectations import Expectation
from ascend_matrix.results.judge.merge import join_runs, missing_cells
from ascend_matrix.results.record.records import Evidence, Provenance, Status
from selftests.support.records import case, cell, run, unstarted

GOOD = cell(case(kernels="1"))


def test_shards_join_in_the_planned_order_and_show_what_is_missing():
    planned = ("s/baseline", "s/other", "s/third")
    shards = {"b": run(replace(GOOD, variant="other"), planned=planned, shard="2/3"), "a": run(GOOD, planned=planned)}
    joined = join_runs(shards)
    assert [(one.variant, one.effect) for one in joined.cells] == [("baseline", None), ("other", False)]
    assert (joined.shard, missing_cells(joined)) == (None, ["s/third"])


def test_levels_of_evidence_stay_apart_and_replace_a_cell_that_could_not_start():
    cells = {"a": unstarted(), "b": GOOD, "c": replace(GOOD, evidence=Evidence.NPU), "d": replace(GOOD, duration=9)}
    joined = join_runs({name: run(one) for name, one in cells.items()})
    assert [one.evidence for one in joined.cells] == ["host", "npu"]


@pytest.mark.parametrize(
    ("other", "told"),
    [
        (cell(case(outcome="failed")), "test_a.py::test_a is passed"),
        (cell(case(), case("more")), "more is absent"),
        (cell(case(), release="3.2.1"), "pins"),
        (replace(GOOD, provenance=Provenance(wheel_hashes={"triton-ascend": "1"})), "builds"),
        (replace(GOOD, provenance=Provenance(suite_revision="1")), "suite"),
        (replace(GOOD, status=Status.FAIL, reason="pytest broke"), "only one of them finished"),
    ],
)
def test_two_accounts_of_one_cell_must_agree(other, told):
    with pytest.raises(UsageError, match=f"first and second conflict.*{told}"):
        join_runs({"first": run(GOOD), "second": run(other)})


def test_a_rerun_of_the_failures_is_folded_in_with_both_attempts():
    known = [Expectation(tests=("known",), reason="traced")]
    failed = [case(name, "failed") for name in ("flake", "known", "lasting")]
    first = cell(case(), *failed, case("cut", "not_run"), case("f.py", "error"), expectations=known)
    retried = case("flake"), *failed[1:], case("cut"), case("f.py::a")
    again = cell(*retried, expectations=known, filtered=True, provenance=Provenance(only_failed=True), logs="again")
    (folded,) = join_runs({"again": run(again), "first": run(first)}).cells
    assert {test.id: (test.verdict, len(test.history)) for test in folded.tests} == {
        "test_a.py::test_a": ("ok", 1),
        "flake": ("flaky", 2),
        "known": ("known", 2),
        "lasting": ("unexpected", 2),
        "cut": ("ok", 1),
        "f.py": ("flaky", 2),
        "f.py::a": ("ok", 1),
    }
    assert (folded.status, folded.filtered, folded.rerun_logs) == ("fail", False, ("again",))


def test_a_rerun_on_changed_code_is_not_folded():
    first = cell(case(outcome="failed"), provenance=Provenance(project_files={"../k.py": "1"}))
    again = cell(case(), provenance=Provenance(project_files={"../k.py": "2"}, only_failed=True))
    with pytest.raises(UsageError, match=r"different revisions of \.\./k\.py"):
        join_runs({"first": run(first), "again": run(again)})
