"""A user's kernel that can meet a known fault is told so, and keeps its verdict."""

import os
import re
import subprocess

import pytest

from benchmarks import stack
from selftests.support.projects import by_id, cells_in, one_cell, write_suite

TESTS = """
    import pytest, torch, torch_npu, triton
    import triton.language as tl

    @triton.jit
    def apply(x_ptr, out_ptr, HOW: tl.constexpr):
        at = tl.program_id(0) * 64 + tl.arange(0, 64)
        x = tl.load(x_ptr + at)
        if HOW == "narrow":
            x = tl.cdiv(x - 2, 3)
        elif HOW == "wide":
            x = (x.to(tl.int64) // 3).to(tl.int32)
        elif HOW == "address":
            x = tl.load(x_ptr + at // 3)
        elif HOW == "constants":
            x = tl.arange(0, 64) // 3
        elif HOW == "scalar":
            x = x * 0 + tl.load(x_ptr) // 3
        elif HOW == "field":
            x = ((x.to(tl.uint32) >> 8) & 255).to(tl.int32)
        elif HOW == "sort":
            x = tl.sort(x)
        elif HOW == "flags":
            x = tl.cumsum(x > 0, 0)
        elif HOW == "widened_flags":
            x = tl.cumsum((x > 0).to(tl.int32), 0)
        tl.store(out_ptr + at, x)

    def run(how, start=0):
        x, out = start + torch.arange(64, dtype=torch.int32), torch.zeros(64, dtype=torch.int32).npu()
        apply[(1,)](x.npu(), out, how)
        return torch.equal(out.cpu(), x // 3)

    def test_kind():
        assert run("narrow")

    def test_large():
        assert run("narrow", 2**30)

    @pytest.mark.parametrize("how", "wide address constants scalar field sort flags widened_flags".split())
    def test_form(how):
        run(how)
"""
DIVISION = "int32-division-through-float"


@pytest.fixture
def suite(tmp_path):
    return write_suite(tmp_path / "suite", **{"test_算子": TESTS})


def named_in(text):
    return set(re.findall(r"known fault `([\w-]+)`", text))


def test_in_a_cell(cli, suite, tmp_path):
    cli(*one_cell(suite, tmp_path / "out"))
    tests = {name.partition("::")[2]: test for name, test in by_id(*cells_in(tmp_path / "out")).items()}
    assert {name: (test["outcome"], named_in(str(test.get("warnings")))) for name, test in tests.items()} == {
        "test_kind": ("passed", {DIVISION}),
        "test_large": ("failed", {DIVISION}),
        "test_form[wide]": ("passed", set()),
        "test_form[address]": ("passed", set()),
        "test_form[constants]": ("passed", set()),
        "test_form[scalar]": ("passed", set()),
        "test_form[field]": ("passed", set()),
        "test_form[sort]": ("failed", {"integer-sort-refused"}),
        "test_form[flags]": ("failed", {"cumsum-of-booleans-refused"}),
        "test_form[widened_flags]": ("passed", set()),
    }
    assert (tests["test_kind"]["verdict"], tests["test_large"]["verdict"]) == ("ok", "unexpected")
    [warning] = tests["test_kind"]["warnings"]
    assert warning.startswith("apply (test_算子.py:10) ")
    assert "Divide in int64" in warning


@pytest.mark.parametrize(("options", "named"), [([], {DIVISION}), (["--ascend-compiler=none"], set())])
def test_under_plain_pytest(cli, suite, options, named):
    # The stack's environment lacks the runner, so it gets the runner's answer as xdist's workers do.
    handed_down = {"ASCEND_MATRIX_TOOLS": cli("tools").stdout, "PYTEST_XDIST_WORKER": "gw0"}
    command = [stack.stack_python(), "-m", "pytest", "-p", "ascend_matrix_plugin.entry", "--ascend-host", *options]
    environ = os.environ | stack.host_environ() | handed_down
    done = subprocess.run([*command, "-k", "kind"], cwd=suite, env=environ, capture_output=True, text=True)
    assert (done.returncode, named_in(done.stdout)) == (0, named), done.stdout
