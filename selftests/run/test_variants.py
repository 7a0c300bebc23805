"""Variants reach real launches of a suite that knows nothing of them."""

import json
import os
import subprocess
import sys

import pytest

from ascend_matrix.files import bundled
from ascend_matrix.plan.config import load_config
from selftests.support.projects import FIRST, by_id, cells_in, write_suite

ON_THE_WHEEL = True
CONFTEST = """
import torch, torch_npu
assert torch.ones(1).npu().device.type == "npu"
"""
KERNELS = """
import json, os, pathlib, pytest, torch, triton, triton.language as tl
from triton.runtime.libentry import libentry
import test_common

@libentry()
@triton.jit
def fill(out):
    tl.store(out + tl.program_id(0), 1.0)

def launch():
    out = torch.zeros(4).npu()
    kernel, _ = fill[(4,)](out)
    assert out.cpu().tolist() == [1.0] * 4
    return kernel

def test_before():
    libraries = dict(launch().metadata.extern_libs or {})
    seen = {
        "flag": os.environ.get("TRITON_ALL_BLOCKS_PARALLEL"),
        "magic": [pathlib.Path(path).read_bytes()[:2].decode() for path in libraries.values()],
    }
    with pathlib.Path(__file__).with_name("seen").open("a") as log:
        print(json.dumps(seen), file=log)

def test_sets_the_flag(monkeypatch):
    monkeypatch.setenv("TRITON_ALL_BLOCKS_PARALLEL", "1")
    launch()

def test_leaves_a_mess():
    os.environ["TRITON_ALL_BLOCKS_PARALLEL"] = "1"
    del os.environ["TRITON_CACHE_DIR"]
    launch()
    del os.environ["TRITON_ALL_BLOCKS_PARALLEL"]

def test_after(): launch()

@pytest.fixture(scope="class")
def flag():
    os.environ["TRITON_ALL_BLOCKS_PARALLEL"] = "by a fixture"

@pytest.mark.usefixtures("flag")
class TestFixture:
    @pytest.mark.parametrize("turn", [1, 2])
    def test_keeps_its_flag(self, turn): assert os.environ["TRITON_ALL_BLOCKS_PARALLEL"] == "by a fixture"

def test_after_the_fixture(): assert os.environ.get("TRITON_ALL_BLOCKS_PARALLEL") in (None, "1")

def test_common_is_the_suites_own(): assert test_common.OWN
"""
SETS_AT_IMPORT = """
import os
os.environ["TRITON_ALL_BLOCKS_PARALLEL"] = "by a file"

def test_keeps_its_flag(): assert os.environ["TRITON_ALL_BLOCKS_PARALLEL"] == "by a file"
"""
VARIANTS = ["baseline", "extern-libs", "all-blocks-parallel"]


def nox(*args, env=None):
    command = [sys.executable, "-m", "nox", *args]
    return subprocess.run(command, cwd=bundled(), env=os.environ | (env or {}), capture_output=True, text=True)


@pytest.fixture(scope="module")
def run(stack_python, tmp_path_factory):
    folder = tmp_path_factory.mktemp("variants")
    suite = write_suite(folder / "suite", conftest=CONFTEST, test_kernels=KERNELS, test_common="OWN = True")
    write_suite(suite, test_at_import=SETS_AT_IMPORT)
    options = [f"--suite={suite}", f"--out={folder / 'out'}", "--cpus=1", *(f"--variant={name}" for name in VARIANTS)]
    done = nox("-s", f"stack({FIRST})", "--", *options, env={"TRITON_ALL_BLOCKS_PARALLEL": "1"})
    assert done.returncode == 0, done.stdout + done.stderr
    return cells_in(folder / "out"), [json.loads(line) for line in (suite / "seen").read_text().splitlines()]


def test_variables_and_launch_options_follow_the_variant_not_the_shell(run):
    assert run[1] == [{"flag": None, "magic": []}, {"flag": None, "magic": ["BC"]}, {"flag": "1", "magic": []}]


def test_effects_are_measured(run):
    marks = [(cell["variant"], cell["default_variant"], cell["effect"]) for cell in run[0]]
    assert marks == [("baseline", True, None), ("extern-libs", False, False), ("all-blocks-parallel", False, True)]


def test_a_test_that_sets_a_flag_neither_misses_it_nor_poisons_the_others(run):
    baseline, _, parallel = ({k.partition("::")[2]: v.get("kernels") for k, v in by_id(c).items()} for c in run[0])
    assert baseline["test_before"] == baseline["test_after"] != baseline["test_sets_the_flag"]
    assert baseline["test_sets_the_flag"] == parallel["test_before"] == parallel["test_after"]


def test_nox_lists_a_session_for_each_stack():
    listing = nox("-l").stdout
    assert "* matrix" in listing and f"- stack({FIRST})" in listing
    assert listing.count("- stack(") == len(load_config(bundled() / "matrix.toml").stacks)
