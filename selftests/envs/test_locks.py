import shutil
from dataclasses import replace

import pytest

from ascend_matrix.envs.lock import LockState, lock_state
from ascend_matrix.files import bundled
from ascend_matrix.index import own_index, without_secrets
from ascend_matrix.plan.config import load_config
from ascend_matrix.plan.suite import Suite, bundled_suite
from selftests.support.projects import FIRST, stack_toml

SUITE = Suite(path=bundled_suite(), project=bundled())


@pytest.mark.parametrize("stack", load_config(bundled() / "matrix.toml").stacks[:7], ids=lambda stack: stack.id)
def test_the_shipped_locks_are_current_and_hold_no_address(stack):
    assert lock_state(stack, SUITE) is LockState.CURRENT
    assert "://" not in stack.lock.read_text()


def test_a_lock_serves_both_architectures_and_goes_stale(cli, tmp_path):
    config = tmp_path / "matrix.toml"
    config.write_text(stack_toml())
    assert cli("lock", cwd=tmp_path).returncode == 0
    lines = (tmp_path / "constraints" / f"{FIRST}.txt").read_text().splitlines()
    assert {"torch==2.7.1", "torch-npu==2.7.1.post2", "triton-ascend==3.2.0"} <= set(lines)
    assert {line.partition(" ; ")[2] for line in lines if line.startswith("nvidia")} == {'platform_machine == "x86_64"'}
    assert not [line for line in lines if line.startswith("triton==")]
    assert cli("lock", "--check", cwd=tmp_path).returncode == 0

    config.write_text(stack_toml(torch_npu="2.7.1.post4"))
    stale = cli("lock", "--check", cwd=tmp_path)
    assert stale.returncode == 1 and "stale" in stale.stderr


def test_a_lock_that_was_cut_short_is_stale(tmp_path):
    shipped = load_config(bundled() / "matrix.toml").stacks[0]
    stack = replace(shipped, lock=shutil.copy(shipped.lock, tmp_path / "lock.txt"))
    stack.lock.write_bytes(stack.lock.read_bytes()[:300])
    assert lock_state(stack, SUITE) is LockState.STALE


def test_an_index_set_up_for_pip_is_the_one_uv_gets(monkeypatch, tmp_path):
    (tmp_path / "pip.conf").write_text("[global]\nindex-url = file:///mirror/simple\n")
    for name in ("UV_DEFAULT_INDEX", "UV_INDEX_URL", "UV_CONFIG_FILE", "PIP_INDEX_URL"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    monkeypatch.setenv("PIP_CONFIG_FILE", str(tmp_path / "pip.conf"))
    assert own_index() == {"UV_DEFAULT_INDEX": "file:///mirror/simple"}
    monkeypatch.setenv("UV_DEFAULT_INDEX", "file:///other")
    assert own_index() == {}


def test_addresses_lose_their_secrets():
    said = "from (https://me:p@ss@index.example/simple?token=abc) and https://index.example/a@b"
    assert without_secrets(said) == "from (https://index.example/simple) and https://index.example/a@b"
