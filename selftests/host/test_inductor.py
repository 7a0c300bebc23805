"""`torch.compile` goes through the installed Inductor, and what does not is no pass."""

import json
from pathlib import Path

import pytest

from ascend_matrix.results.record.kernels import read_kernels
from benchmarks.stack import first_stack

CASES = Path(__file__).parent / "in_stack" / "generated_kernels.py"


@pytest.fixture(scope="module")
def project(cli, tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    (folder / "suite").mkdir()
    (folder / "suite" / "test_it.py").write_text(CASES.read_text())
    options = [f"--stack={first_stack().id}", "--variant=baseline", "--evidence=host", "--cpus=1", "--out=out"]
    done = cli("matrix", "--suite=suite", *options, cwd=folder, env={"TORCHINDUCTOR_CACHE_DIR": str(folder / "theirs")})
    assert done.returncode == 1, done.stdout + done.stderr
    return folder


@pytest.fixture(scope="module")
def cell(project):
    return json.loads((project / "out" / "results.json").read_text())["cells"][0]


@pytest.mark.parametrize(
    ("name", "outcome", "words"),
    [
        ("test_right[first]", "passed", ""),
        ("test_right[again]", "passed", ""),
        ("test_nested_and_with_a_graph_break", "passed", ""),
        ("test_wrong_in_one_tiling[5]", "failed", "Mismatched elements: 168 / 168"),
        ("test_wrong_in_one_tiling[4]", "failed", "Mismatched elements: 168 / 168"),
        ("test_overruns_in_one_tiling", "failed", "out_ptr0"),
        ("test_failure_is_suppressed", "skipped", "not checked: torch.compile failed and ran a graph eagerly"),
        ("test_too_many_recompiles", "skipped", "not checked: torch.compile ran a function eagerly"),
        ("test_needs_cann[backend]", "skipped", "cannot run torch.compile's backend npu"),
        ("test_needs_cann[mode]", "skipped", "cannot run torch.compile's max-autotune"),
    ],
)
def test_how_each_ends(cell, name, outcome, words):
    [test] = [test for test in cell["tests"] if test["id"] == f"test_it.py::{name}"]
    assert (test["outcome"], words in test.get("message", "")) == (outcome, True), test


def test_each_tiling_is_in_the_view_by_kernel_of_each_test_that_used_it(project, cell):
    noted = read_kernels(str(project / "out" / cell["logs"]))
    for time in ("first", "again"):
        kernels = noted.of_test(f"test_it.py::test_right[{time}]")
        assert {(one.file, one.constants["X0BLOCK"]) for one in kernels} == {
            ("<torch.compile>", "5"),
            ("<torch.compile>", "4"),
        }


def test_nothing_is_left_in_the_users_folders(project):
    left = {str(path.relative_to(project)) for path in (*project.glob("*"), *project.glob("suite/*"))}
    assert left == {"out", "suite", "suite/test_it.py"}
