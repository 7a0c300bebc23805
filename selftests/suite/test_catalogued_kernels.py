"""What the catalogue shows of a fault is true: its kernel goes wrong and is warned of, and its rewrite is neither."""

import json
from pathlib import Path

from ascend_matrix.results.judge.catalogue import catalogue, signs_in
from benchmarks import stack
from selftests.support.records import cell

WORKAROUND = "test_workarounds.py::test_workaround["


def test_every_proof_is_a_bundled_test(suite_pytest):
    tests = suite_pytest("--collect-only", ASCEND_MATRIX_FULL="1").stdout.splitlines()
    proofs = {fault.proof for fault in catalogue().values() if fault.proof}
    assert proofs - set(tests) == set()
    assert {test for test in tests if test.startswith(WORKAROUND)} <= proofs


def test_the_kernels_and_their_rewrites(suite_pytest):
    first = cell(pins=stack.first_stack().pins, variant="all-blocks-parallel")
    faults = [
        fault.model_dump(include={"id", "kernel", "rewrite"})
        | {"way": fault.proof[len(WORKAROUND) : -1], "strikes": fault.covers(first), "has_sign": bool(fault.sign)}
        for fault in catalogue().values()
        if fault.kernel and fault.proof.startswith(WORKAROUND)
    ]
    given = json.dumps({"faults": faults, "signs": signs_in(first)})
    inside = Path(__file__).with_name("inside") / "catalogued_kernels.py"
    done = suite_pytest("--noconftest", inside, CATALOGUE=given, TRITON_ALL_BLOCKS_PARALLEL="1")
    assert done.returncode == 0, done.stdout
    assert "skipped" not in done.stdout
