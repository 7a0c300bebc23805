"""The first stage at which a regressed test's IR differs."""

import gzip
import json

import pytest

from ascend_matrix.results.compare.diff import MAX_DIFF_LINES, diff_pairs
from ascend_matrix.results.compare.pairing import pair_cells
from selftests.support.records import case, cell

IR = '%0 = load %a loc(#loc1)\n%1 = addf %0, %0 loc(callsite(#loc1 at #loc2))\n#loc1 = loc("/env/one/k(1).py":3:0)\n'


def compiled(folder, outcome, **stages):
    stages = dict.fromkeys(("ttir", "linalg", "hivm"), IR) | stages
    kept = gzip.compress(json.dumps(stages).encode())
    kernel = {"event": "kernel", "id": "1", "name": "k", "file": "k.py", "line": 1, "accepted": True}
    notes = [
        kernel | {"stages": stages, "kept_at": [0, len(kept)]},
        {"event": "use", "test": "t", "kernels": {"1": {}}},
    ]
    (folder / "pass-1").mkdir(parents=True)
    (folder / "pass-1/1.kernels").write_text("\n".join(map(json.dumps, notes)))
    (folder / "pass-1/1.ir.gz").write_bytes(kept)
    return [cell(case("t", outcome), logs=str(folder))]


@pytest.fixture
def ir_change(tmp_path):
    def compare(**stages):
        sides = compiled(tmp_path / "old", "passed"), compiled(tmp_path / "new", "failed", **stages)
        (change,) = diff_pairs(pair_cells(*sides, {}), before="old", after="new").changes
        return change.ir

    return compare


def test_the_first_stage_that_differs_in_more_than_its_locations(ir_change):
    found = ir_change(ttir=IR.replace("one", "two"), linalg=IR.replace("addf", "subf"), hivm="other")
    assert (found.kernel, found.stage) == ("k", "linalg")
    assert found.diff.splitlines()[2:] == ["@@ -1,2 +1,2 @@", " %0 = load %a", "-%1 = addf %0, %0", "+%1 = subf %0, %0"]


def test_values_that_were_only_numbered_anew_are_no_change(ir_change):
    lines = ir_change(ttir="%0 = zero\n" + IR.replace("%1", "%2").replace("%0", "%1")).diff.splitlines()
    assert [line for line in lines[2:] if line[0] in "+-"] == ["+%0 = zero"]


def test_a_long_diff_is_cut_short(ir_change):
    assert len(ir_change(hivm="op\n" * 100_000).diff.splitlines()) == MAX_DIFF_LINES + 1


def test_the_same_ir_gives_no_diff(ir_change):
    assert ir_change() is None
