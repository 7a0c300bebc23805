"""Which indexes an install contacts, and what it takes from them."""

import importlib.metadata
from concurrent.futures import ThreadPoolExecutor
from dataclasses import astuple, replace

import pytest

from ascend_matrix.envs.install import site_packages
from ascend_matrix.envs.lock import LockState, lock_state, render_lock
from ascend_matrix.envs.newest import with_newest
from ascend_matrix.envs.reuse import environment
from ascend_matrix.envs.uv import InstallError
from ascend_matrix.errors import UsageError
from ascend_matrix.files import bundled
from ascend_matrix.index import VENDOR_INDEX
from ascend_matrix.plan.config import load_config
from ascend_matrix.plan.suite import Suite
from ascend_matrix.results.record.records import Status
from selftests.support import loopback_index
from selftests.support.fake_host import write
from selftests.support.loopback_index import wheel

RC2 = "ta3.2.0rc2-torch2.6.0-cann8.2.RC1"
BACKEND = """
import pathlib, runpy
def build_wheel(folder, *_, **__):
    [(name, data)] = runpy.run_path({maker!r})["wheel"]({name!r}, "7", *{needs!r}).items()
    pathlib.Path(folder, name).write_bytes(data)
    return name
build_editable = build_wheel
"""


def package(folder, name, needs=(), more=""):
    write(folder / "backend.py", BACKEND.format(maker=loopback_index.__file__, name=name, needs=needs))
    return write(
        folder / "pyproject.toml",
        'build-system = {requires = ["attrs"], build-backend = "backend", backend-path = ["."]}\n'
        f'project = {{name = "{name}", version = "7", dependencies = {list(needs)}}}\n{more}',
    )


def installed(stack, project, *entries):
    said = []
    with environment(stack, Suite(path=project, project=project, install=entries), said.append) as built:
        found = importlib.metadata.distributions(path=[str(site_packages(built.python.parents[1]))])
        return {one.name: one.version for one in found}, " ".join([*said, *built.warnings])


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("pyproject.toml", '[[tool.uv.index]]\nurl = "URL"'),
        ("pyproject.toml", '[tool.uv.pip]\nextra-index-url = ["URL"]'),
        (
            "pyproject.toml",
            '[tool.uv]\nindex = [{name = "x", url = "URL", explicit = true}]\n'
            'sources = {einops = {index = "x"}, attrs = {index = "x"}}',
        ),
        ("uv.toml", 'find-links = ["URL/einops"]'),
        ("requirements.txt", "--extra-index-url URL\r\n-iURL # ours\r\n--find-links=\\\r\n  URL/einops"),
        ("more/constraints.txt", "\ufeff--index-url=URL"),
    ],
)
def test_an_index_that_only_the_project_names_is_not_contacted(
    index, other_index, stack, tmp_path, monkeypatch, file, text
):
    project = package(tmp_path / "the project", "kernels", ["einops"]).parent
    write(project / "requirements.txt", "-c more/constraints.txt  # pins\n")
    write(project / "more/constraints.txt", "")
    with (project / file).open("a", encoding="utf-8") as settings:
        settings.write(text.replace("URL", other_index.url))
    monkeypatch.chdir(project)
    versions, said = installed(stack, project, ".", "requirements.txt")
    assert (other_index.asked, versions["einops"], versions["kernels"]) == ([], "1", "7")
    assert other_index.url in said


def test_the_user_can_choose_the_projects_index(index, other_index, stack, tmp_path, monkeypatch):
    write(tmp_path / "needs.txt", f"--extra-index-url {other_index.url}\nonly-here")
    with pytest.raises(InstallError, match=r"no such only-here.*UV_INDEX"):
        installed(stack, tmp_path, "needs.txt")
    monkeypatch.setenv("UV_INDEX", other_index.url)
    versions, said = installed(stack, tmp_path, "needs.txt")
    assert "only-here" in versions and "not contacted" not in said


def test_a_requirements_file_may_name_a_folder_of_wheels_and_forbid_indexes(index, stack, tmp_path):
    for name, data in (index.wheels | wheel("only-here", "1")).items():
        write(tmp_path / "my wheels" / name, "").write_bytes(data)
    write(tmp_path / "needs.txt", '--no-index\n-f "my wheels"  # offline\nonly-here')
    assert "only-here" in installed(stack, tmp_path, "needs.txt")[0] and index.asked == []


def test_a_projects_own_folders_are_not_replaced_by_namesakes_on_the_index(index, stack, tmp_path):
    index.wheels |= wheel("helpers", "99") | wheel("member", "99")
    sources = 'sources = {Helpers = {path = "../helpers"}, member = {workspace = true}}'
    package(tmp_path / "p", "kernels", ["helpers", "member"], f'[tool.uv]\nworkspace.members = ["libs/*"]\n{sources}')
    package(tmp_path / "p/libs/one", "member")
    package(tmp_path / "helpers", "helpers")
    versions, _ = installed(stack, tmp_path / "p", ".")
    assert (versions["helpers"], versions["member"]) == ("7", "7")


def test_the_vendors_index_is_asked_only_for_what_the_users_lacks(index, other_index, stack, tmp_path, monkeypatch):
    monkeypatch.setenv(VENDOR_INDEX, other_index.url)
    index.wheels |= wheel("triton-ascend", "3.6.0")
    other_index.wheels |= wheel("triton-ascend", "3.6.0") | wheel("triton-ascend", "3.2.1")
    for release, asked in (("3.6.0", False), ("3.2.1", True)):
        versions, _ = installed(replace(stack, pins=replace(stack.pins, triton_ascend=release)), tmp_path)
        assert (versions["triton-ascend"], bool(other_index.asked)) == (release, asked)


def test_two_builds_of_one_version_each_keep_their_environment(index, stack, tmp_path):
    builds = []
    for needs in ("attrs", "einops"):
        [(name, data)] = wheel("triton-ascend", "3.2.0", needs).items()
        write(tmp_path / needs / name, "").write_bytes(data)
        builds.append(stack.with_triton_ascend(tmp_path / needs / name))
    assert ["einops" in installed(build, tmp_path)[0] for build in builds] == [False, True]
    assert [installed(build, tmp_path)[1] for build in builds] == ["reusing the environment"] * 2


def test_the_companions_of_torch_are_those_built_for_it(index, stack, tmp_path):
    for torch, vision in (("2.6.0", "0.21.0"), ("2.7.1", "0.22.1"), ("2.9.0", "0.24.0")):
        index.wheels |= wheel("torchvision", vision, f"torch=={torch}") | wheel("torchaudio", torch, f"torch=={torch}")
    index.wheels |= wheel("models", "1", "torchvision>=0.24")
    versions, said = installed(stack, tmp_path, "models", "torchaudio")
    assert (versions["torchvision"], versions["torchaudio"]) == ("0.22.1", "2.7.1")
    assert "models asks for torchvision>=0.24; the stack keeps torchvision 0.22.1" in said
    assert "torchvision" not in installed(stack, tmp_path)[0]

    locked, suite = replace(stack, lock=tmp_path / "lock"), Suite(path=tmp_path, project=tmp_path, install=("models",))
    lock = render_lock(locked, suite, upgrade=False)
    for vision, state in (("0.22.1", LockState.CURRENT), ("0.24.0", LockState.STALE)):
        locked.lock.write_text(lock.replace("0.22.1", vision))
        assert lock_state(locked, suite) is state


@pytest.mark.parametrize(
    ("part", "status"), [("/simple/einops", 401), ("/simple/einops", 503), ("/einops-1", 404), ("/einops-1", 200)]
)
def test_a_failed_download_is_no_verdict_on_the_stack(index, stack, tmp_path, part, status):
    index.wheels |= dict.fromkeys(wheel("einops", "1"), b"<html>Log in to this network</html>")
    index.failing = {part: status}
    with pytest.raises(InstallError) as caught:
        installed(stack, tmp_path, "einops")
    assert caught.value.status is Status.NOT_RUN


def test_stacks_that_start_together_fetch_each_wheel_once(index, stack, tmp_path):
    index.wheels |= {name: data for n in range(4) for name, data in wheel("torch-npu", f"2.7.1.post{n}").items()}
    stacks = [replace(stack, pins=replace(stack.pins, torch_npu=f"2.7.1.post{n}")) for n in range(4)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda one: installed(one, tmp_path), stacks))
    assert len(list((tmp_path / "uv").glob("archive-*/*/torch-2.7.1.dist-info"))) == 1


def test_the_newest_release_of_any_of_the_users_indexes_gets_its_declared_stack(index, other_index, monkeypatch):
    config = load_config(bundled() / "matrix.toml")
    index.wheels |= wheel("triton-ascend", "3.2.2") | wheel("triton-ascend", "3.7.0rc1")
    assert with_newest(config, [], False, print)[-2:] == config.chosen([RC2, "ta3.2.2-torch2.7.1-cann9.1.0"], False)

    monkeypatch.setenv(VENDOR_INDEX, other_index.url)
    [(name, data)] = wheel("triton-ascend", "3.6.0.post2").items()
    other_index.wheels[name.replace("py3-", "cp312-")] = data
    [newest] = with_newest(config, ["newest"], False, print)
    assert astuple(newest.pins) == ("3.12", "3.6.0.post2", "2.10.0", "2.10.0.post7", "9.2.0")

    other_index.wheels |= wheel("triton-ascend", "3.8.0")
    assert with_newest(config, [newest.id], False, print) == (newest,)
    other_index.failing = {"triton-ascend": 401}
    with pytest.raises(UsageError, match="401"):
        with_newest(config, [], False, print)
