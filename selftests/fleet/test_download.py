"""`download` on the real index, for the architecture of most NPU hosts."""

import shutil

import pytest

from ascend_matrix.envs import requirements
from ascend_matrix.envs.lock import target_options
from ascend_matrix.envs.uv import InstallError, uv
from ascend_matrix.plan.config import load_config
from ascend_matrix.plan.suite import Suite
from selftests.support.fake_host import write
from selftests.support.projects import stack_toml

PYPROJECT = """
build-system = {requires = ["flit-core"], build-backend = "flit_core.buildapi"}
project = {name = "kernels", version = "1", description = "", dependencies = ["six", "triton"]}
"""


def test_everything_resolves_from_the_folder_alone_and_a_missing_stack_is_named(tmp_path, cli, monkeypatch):
    write(tmp_path / "pyproject.toml", PYPROJECT)
    write(tmp_path / "kernels.py", "")
    config = write(tmp_path / "matrix.toml", f'suite.install = "."\n{stack_toml()}{stack_toml("gone", torch="2.7.99")}')
    done = cli("download", "--platform", "ARM64", cwd=tmp_path)
    assert (done.returncode, "wheelhouse lacks gone." in done.stderr) == (1, True), done.stderr

    moved = (tmp_path / "wheelhouse").rename(tmp_path / "on the other machine")
    monkeypatch.setenv("UV_CONFIG_FILE", str(moved / "uv.toml"))
    monkeypatch.delenv("UV_TORCH_BACKEND", raising=False)
    offline = ["compile", "--offline", "--no-cache", *target_options("3.11", "aarch64")]
    pins = requirements.resolve(
        load_config(config).stacks[0], Suite(path=tmp_path, project=tmp_path, install=(".",)), *offline
    )
    assert all(pin in pins for pin in ("triton-ascend==3.2.0", "torch-npu==2.7.1.post2", "six=="))
    assert not list(moved.glob("*x86_64*")) + list(moved.glob("triton-*"))
    for needs in ("ascend-matrix\nflit-core", "ascendnpu-ir==1.0.0", "ascendnpu-ir==1.2.0"):
        uv("pip", *offline, write(tmp_path / "needs.in", needs))
    with pytest.raises(InstallError):
        uv("pip", *offline, write(tmp_path / "needs.in", "einops"))
    shutil.rmtree(moved)
