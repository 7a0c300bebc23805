import shutil
import sys
from dataclasses import replace

import pytest

from ascend_matrix.envs import bytecode, install
from ascend_matrix.envs.reuse import environment
from ascend_matrix.envs.uv import InstallError, uv
from ascend_matrix.errors import UsageError
from ascend_matrix.files import bundled
from ascend_matrix.plan.suite import Suite, bundled_suite
from ascend_matrix.platforms import require_linux
from benchmarks.stack import first_stack
from selftests.support.fake_host import write
from selftests.support.projects import FIRST, LAUNCHING, cells_in, stack_toml, write_suite

SUITE = Suite(path=bundled_suite(), project=bundled())


@pytest.fixture
def own_home(stack_python, monkeypatch, tmp_path):
    monkeypatch.setenv("ASCEND_MATRIX_HOME", str(tmp_path / "home"))
    yield
    shutil.rmtree(tmp_path / "home", ignore_errors=True)


def build(stack, suite=SUITE):
    said = []
    with environment(stack, suite, said.append) as built:
        return built, said[0]


def test_an_environment_is_reused_until_something_changes(own_home):
    stack = first_stack()
    built, said = build(stack)
    assert built.locked and "none yet" in said
    assert build(stack) == (built, "reusing the environment")

    uv("pip", "uninstall", "--python", built.python, "decorator")
    assert "installed packages changed" in build(stack)[1]

    site = install.site_packages(built.python.parents[1])
    (site / "triton" / "testing.py").unlink()
    assert "triton/ folder changed" in build(stack)[1]
    assert (site / "triton" / "testing.py").exists()

    moved, said = build(replace(stack, pins=replace(stack.pins, torch_npu="2.7.1")))
    assert "torch-npu changed from 2.7.1.post2 to 2.7.1" in said
    assert not moved.locked and "stale" in moved.warnings[0]
    assert build(stack) == (built, "reusing the environment")


def test_only_an_indexs_releases_share_their_bytecode(monkeypatch, tmp_path):
    monkeypatch.setenv("ASCEND_MATRIX_HOME", str(tmp_path / "home"))
    for name, package in {"pytest": "_pytest", "triton": "triton", "mine": "mine"}.items():
        write(tmp_path / "site" / f"{name}-1.0.dist-info" / "RECORD", f"{package}/__init__.py,,\n../bin/x.py,,\n")
        write(tmp_path / "site" / package / "__init__.py", "")
    write(tmp_path / "site" / "mine-1.0.dist-info" / "direct_url.json", "")
    bytecode.share(tmp_path / "site")
    assert [path.parts[-2:] for path in bytecode.prefix().glob("shared/*/*")] == [("pytest-1.0", "_pytest")]


def test_a_full_disk_is_noticed_before_the_download(own_home, monkeypatch):
    monkeypatch.setattr(install, "free_gigabytes", lambda path: 0.5)
    with pytest.raises(InstallError, match=r"needs about \d GB.* 0\.5 GB free"):
        build(replace(first_stack(), lock=None))


def test_other_systems_are_told_how_to_run_in_a_container(monkeypatch):
    monkeypatch.setattr(sys, "platform", "darwin")
    with pytest.raises(UsageError, match="docker run"):
        require_linux()


def test_a_stack_that_cannot_be_installed_is_a_row_and_the_others_go_on(cli, stack_python, tmp_path):
    shutil.copytree(bundled() / "constraints", tmp_path / "constraints")
    stacks = [stack_toml("vendor", triton_ascend="3.2.1"), stack_toml("absent", torch_npu="2.7.99"), stack_toml()]
    (tmp_path / "matrix.toml").write_text("".join(stacks))
    suite = write_suite(tmp_path / "suite", test_a=LAUNCHING)
    done = cli("matrix", "--variant=baseline", f"--suite={suite}", cwd=tmp_path, env={"ASCEND_MATRIX_VENDOR_INDEX": ""})
    cells = {cell["stack"]: cell for cell in cells_in(tmp_path / "results" / "latest")}
    assert done.returncode == 0, done.stderr
    assert [(cell["status"], cell["evidence"]) for cell in cells.values()] == [
        ("not_run", "none"),
        ("not_run", "none"),
        ("pass", "host"),
    ]
    assert "ASCEND_MATRIX_VENDOR_INDEX" in cells["vendor"]["reason"] and "2.7.99" in cells["absent"]["reason"]
    assert cells[FIRST]["provenance"]["locked"] and "triton" not in cells[FIRST]["provenance"]["installed"]


def test_pins_that_do_not_resolve_are_broken(cli, tmp_path):
    (tmp_path / "matrix.toml").write_text(stack_toml())
    done = cli("matrix", "--variant=baseline", "--with=numpy>=2", "--out=out", cwd=tmp_path)
    [cell] = cells_in(tmp_path / "out")
    assert (done.returncode, cell["status"]) == (1, "broken")
    assert "numpy" in cell["reason"]
