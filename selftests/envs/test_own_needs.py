"""What our plugin needs never moves or blocks what a suite pins."""

import shutil
from dataclasses import replace

import pytest

from ascend_matrix.envs import own_needs
from ascend_matrix.envs.lock import LockState, lock_state, own_pins, render_lock
from ascend_matrix.envs.uv import InstallError
from ascend_matrix.files import bundled
from ascend_matrix.plan.suite import Suite
from ascend_matrix.results.record.records import Status
from selftests.envs.test_indexes import installed
from selftests.support.loopback_index import wheel
from selftests.support.projects import by_id, cells_in, stack_toml, write_suite

BESIDE_NUMBA = """
    import importlib.metadata, llvmlite, numba, pytest, torch, torch_npu, triton, triton.language as tl

    @triton.jit
    def double(pointer):
        offsets = pointer + tl.arange(0, 8)
        tl.store(offsets, tl.load(offsets) * 2)

    def doubled():
        values = torch.ones(8).npu()
        double[(1,)](values)
        return values.cpu().numpy()

    def test_both_compile():
        assert numba.njit(lambda x: x + 1)(1) == 2
        assert numba.njit(lambda x: x.sum())(doubled()) == 16

    def test_the_releases_are_the_suites():
        assert llvmlite.__version__ == importlib.metadata.version("llvmlite") == "0.44.0"
        assert pytest.__version__ == "7.4.0"

    def test_wrong():
        assert doubled().sum() == 0
"""


def locked(stack, project, *entries):
    stack = replace(stack, lock=project / "lock.txt")
    stack.lock.write_text(render_lock(stack, Suite(path=project, project=project, install=entries), upgrade=False))
    return stack


def test_a_suite_keeps_its_releases_and_gets_what_is_missing(index, stack, tmp_path):
    index.wheels |= wheel("numba", "1", "llvmlite<0.45") | wheel("llvmlite", "0.44") | wheel("pytest", "7.4")
    index.wheels |= wheel("pytest-xdist", "10", "pytest>=9")
    entries = "numba", "pytest<8"
    for one in (stack, locked(stack, tmp_path, *entries)):
        versions, said = installed(one, tmp_path, *entries)
        assert [versions[name] for name in ("llvmlite", "pytest", "pytest-xdist")] == ["0.44", "7.4", "9"]
        assert "stale" not in said


def test_a_lock_holds_our_releases_until_our_needs_change(index, stack, tmp_path, monkeypatch):
    stack = locked(stack, tmp_path)
    index.wheels |= wheel("pytest", "10")
    assert own_pins(stack)["pytest"] == installed(stack, tmp_path)[0]["pytest"] == "9"
    monkeypatch.setattr(own_needs, "NEEDS", (own_needs.Requirement("pytest>=10"),))
    assert lock_state(stack, Suite(path=tmp_path, project=tmp_path)) is LockState.CURRENT
    assert installed(stack, tmp_path)[0]["pytest"] == "10"


@pytest.mark.parametrize("entry", ["pytest<7", "iniconfig<1"])
def test_where_our_plugin_cannot_run_the_stack_is_not_blamed(index, stack, tmp_path, entry):
    index.wheels |= wheel("pytest", "6.2") | wheel("pytest", "9", "iniconfig>=1")
    index.wheels |= wheel("iniconfig", "0.1") | wheel("iniconfig", "1")
    with pytest.raises(InstallError, match=r"^ascend-matrix .* The stack is not at fault") as refusal:
        installed(stack, tmp_path, entry)
    assert refusal.value.status is Status.NOT_RUN


@pytest.mark.parametrize("cpus", [1, 2])
def test_numba_and_the_oldest_pytest_work_beside_the_executor(cli, tmp_path, cpus):
    shutil.copytree(bundled() / "constraints", tmp_path / "constraints")
    (tmp_path / "matrix.toml").write_text(stack_toml())
    suite = write_suite(tmp_path / "suite", test_a=BESIDE_NUMBA, test_b="import absent")
    needs = [f"--with={need}" for need in ("numba==0.61.2", "pytest==7.4.0", "pluggy==1.2.0", "pytest-xdist==3.5.0")]
    options = ["--variant=baseline", "--executor=linalg", f"--cpus={cpus}", f"--suite={suite}", "--out=out"]
    done = cli("matrix", *options, *needs, cwd=tmp_path)
    (cell,) = cells_in(tmp_path / "out")
    assert {name: test["outcome"] for name, test in by_id(cell).items()} == {
        "test_a.py::test_both_compile": "passed",
        "test_a.py::test_the_releases_are_the_suites": "passed",
        "test_a.py::test_wrong": "failed",
        "test_b.py": "error",
    }, done.stdout
    assert by_id(cell)["test_a.py::test_both_compile"]["executor"] == "linalg"
    assert "may not work under xdist" not in (tmp_path / "out" / cell["logs"] / "pytest.log").read_text()
