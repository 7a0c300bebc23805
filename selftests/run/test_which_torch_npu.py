"""A cell says which torch_npu ran, and one whose wheel does not import is broken."""

import pytest

from selftests.support.projects import by_id, cells_in, one_cell, write_suite

ON_THE_WHEEL = True
TESTS = """
import torch, torch_npu

def test_is_the_wheel():
    assert torch.ones(1).npu().double().dtype == torch.float32

def test_asks_cann_for_more():
    torch.npu.utilization()
"""


@pytest.fixture
def run(cli, stack_python, tmp_path):
    def run(*options, **variables):
        suite, out = write_suite(tmp_path / "tests", test_it=TESTS), tmp_path / "out"
        cli(*one_cell(suite, out, *options), cwd=tmp_path, env=variables)
        return cells_in(out)[0], (out / "table.md").read_text()

    return run


@pytest.mark.parametrize(
    ("choice", "ran", "words", "outcome"),
    [("", "wheel", "its own torch_npu", "passed"), ("stand-in", "stand-in", "our stand-in for torch_npu", "failed")],
)
def test_a_cell_says_which_ran(choice, ran, words, outcome, run):
    cell, table = run(ASCEND_MATRIX_TORCH_NPU=choice)
    tests = by_id(cell)
    assert (cell["torch_npu_ran"], tests["test_it.py::test_is_the_wheel"]["outcome"]) == (ran, outcome)
    assert tests["test_it.py::test_asks_cann_for_more"]["kind"] == "host_gap"
    assert words in table.replace("\\", "")


def test_the_stand_in_runs_for_a_chip_that_the_wheel_does_not_know(run):
    cell, _ = run("--chip=Ascend950PR_9579")
    assert cell["torch_npu_ran"] == "stand-in"
    assert any("does not know the chip Ascend950PR_9579" in warning for warning in cell["warnings"])


def test_a_wheel_that_does_not_import_is_the_result(run, tmp_path):
    # torch_npu needs this as it is imported, and torch does not. The project's folder comes first on the path.
    write_suite(tmp_path, sympy="raise ImportError('sympy is spoilt')")
    cell, _ = run()
    assert (cell["status"], cell["evidence"], cell.get("torch_npu_ran")) == ("broken", "none", None)
    assert "sympy is spoilt" in cell["reason"]
