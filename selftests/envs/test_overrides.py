"""A dependency whose demands do not fit the stack or the project, and what `init` makes of it."""

from dataclasses import replace

import pytest
from packaging.requirements import Requirement

from ascend_matrix.commands.survey.resolving import fitted
from ascend_matrix.envs import requirements
from ascend_matrix.envs.lock import LockState, lock_state, render_lock
from ascend_matrix.envs.own_needs import pins_in
from ascend_matrix.envs.uv import InstallError
from ascend_matrix.plan.suite import Suite
from selftests.support.loopback_index import wheel


@pytest.fixture
def suite(index, tmp_path):
    index.wheels |= wheel("framework", "1", "vision[fast]>=2", "server>=2", "models") | wheel("loop", "1")
    index.wheels |= wheel("vision", "1", "loop; extra == 'fast'") | wheel("vision", "2", "setuptools>=90")
    index.wheels |= wheel("setuptools", "90")
    for release in "12":
        index.wheels |= wheel("server", release) | wheel("models", release)
    return Suite(path=tmp_path, project=tmp_path, install=("framework",))


def resolved(stack, suite):
    return pins_in(requirements.resolve(stack, suite, "compile"))


def test_init_overrides_only_what_conflicts_and_keeps_the_projects_releases(stack, suite):
    with pytest.raises(InstallError, match="name the package under `overrides`"):
        resolved(stack, suite)
    wanted = {need.name: need for need in map(Requirement, ("server<2", "models==1", "unused==1", "torch==1"))}
    better, unmet = fitted(stack, suite, wanted)
    assert (better.install[1:], better.overrides, unmet) == (("models==1",), ("vision[fast]",), ["server<2"])
    pins = resolved(stack, better)
    assert [pins[name] for name in ("vision", "server", "loop", "models", "setuptools")] == [*"1211", "9"]


def test_an_override_never_moves_the_stack(stack, suite):
    vision = replace(suite, install=("vision==2",))
    assert fitted(stack, vision, {}) == (vision, [])
    assert resolved(stack, replace(vision, overrides=("setuptools",)))["setuptools"] == "9"
    with pytest.raises(InstallError):
        resolved(stack, replace(suite, install=(), overrides=("torch==2.6.0",)))


def test_a_lock_is_stale_once_the_overrides_change(stack, suite, tmp_path):
    stack, suite = replace(stack, lock=tmp_path / "lock.txt"), replace(suite, overrides=("vision",))
    stack.lock.write_text(render_lock(stack, suite, upgrade=False))
    assert lock_state(stack, suite) is LockState.CURRENT
    assert lock_state(stack, replace(suite, overrides=("vision<2",))) is LockState.STALE
