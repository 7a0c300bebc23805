"""The field reports that show only when a suite runs, and the list in the docs that says what catches each."""

import json
import re

from ascend_matrix.files import PACKAGE, bundled
from benchmarks.stack import first_stack
from selftests.support.fake_host import write

SUITE = """
import torch, torch_npu, triton, triton.language as tl

@triton.jit
def double(x, BLOCK: tl.constexpr):
    at = tl.arange(0, BLOCK)
    tl.store(x + at, tl.load(x + at) * 2)

def launch(programs, block):
    double[(programs,)](torch.zeros(block).npu(), block)

def test_small(): launch(1, 8)
def test_tile(): launch(1, 131072)
def test_grid(): launch(70000, 8)
def test_moved(): from triton.language.extra.cann import extension
def test_newer(): triton.constexpr_function
"""


def test_the_host_finds_missing_names_large_tiles_large_grids_and_unknown_chips(cli, tmp_path):
    write(tmp_path / "suite" / "test_it.py", SUITE)
    chips = ["--chip=910b4", "--chip=ascend950pr_9579"]
    options = [f"--stack={first_stack().id}", "--variant=baseline", "--evidence=host", "--cpus=1", "--out=out"]
    done = cli("matrix", "--suite=suite", *options, *chips, cwd=tmp_path)
    assert done.returncode == 1, done.stderr
    cells = json.loads((tmp_path / "out" / "results.json").read_text())["cells"]
    known, unknown = ({test["id"].partition("::")[2]: test for test in cell["tests"]} for cell in cells)
    assert [cell["chip"] for cell in cells] == ["Ascend910B4", "Ascend950PR_9579"]
    assert [known[name]["outcome"] for name in ("test_small", "test_moved", "test_newer")] == [
        "passed",
        *["unavailable"] * 2,
    ]
    assert "ub overflow" in known["test_tile"]["message"]
    assert "grid should be less than 65536" in known["test_grid"]["message"]
    assert unknown["test_small"]["kind"] == "compile"
    assert "Cannot find option named 'Ascend950PR_9579'" in unknown["test_small"]["message"]


def test_every_check_that_the_docs_credit_with_a_report_exists():
    heads = re.findall(r"^- (`[^:]*`): ", (bundled() / "docs/field-reports.md").read_text(), re.M)
    checks = set(re.findall(r"`([\w-]+)`", " ".join(heads)))
    source = "".join(path.read_text() for path in (PACKAGE / "checks").glob("*.py"))
    assert len(checks) >= 9
    assert [name for name in checks if f'"{name}"' not in source] == []
