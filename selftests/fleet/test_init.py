import os
import subprocess
import sys
import zipfile

import pytest
import yaml
from uv import find_uv_bin

from ascend_matrix import cli as command_line
from ascend_matrix.envs import own_wheel
from ascend_matrix.files import bundled
from ascend_matrix.index import own_index
from ascend_matrix.plan.config import load_config
from selftests.support.fake_host import write
from selftests.support.projects import FIRST, by_id, cells_in, write_suite

PYPROJECT = """
[build-system]
requires = ["hatchling"]
build-backend = "hatchling.build"

[project]
name = "kernels"
version = "1"
dependencies = ["triton>=3", "torch>=3"]
optional-dependencies = {test = ["six"]}
"""
DYNAMIC = "[project]\nname = 'a'\ndynamic = ['optional-dependencies']\n"
SETUP = """
def extras():
    return {"docs": [], "dev": ["six"]}

setup(extras_require=extras(), cmdclass={"test": None})
"""
PACKAGE = """
    import triton, triton.language as tl

    @triton.jit
    def double(pointer, SIZE: tl.constexpr):
        offsets = pointer + tl.arange(0, SIZE)
        tl.store(offsets, tl.load(offsets) * 2)
"""
CONFTEST = """
    import pytest, torch, torch_npu

    @pytest.fixture
    def values():
        return torch.arange(8, dtype=torch.float32).npu()
"""
TESTS = """
    import importlib.metadata, kernels, six, test_common

    def test_double(values):
        kernels.double[(1,)](values, SIZE=8)
        assert values.cpu().tolist() == test_common.EVENS

    def test_the_stack_is_as_pinned():
        installed = {found.name: found.version for found in importlib.metadata.distributions()}
        assert installed["torch"].startswith("2.7.1") and "triton" not in installed
"""


@pytest.fixture
def init(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(files, *options):
        for name, text in files.items():
            write(tmp_path / name, text)
        assert command_line.main(["init", "--no-collect", *options]) == 0
        return tmp_path / "matrix.toml"

    return run


def uv(*arguments, env=None):
    subprocess.run([find_uv_bin(), "--quiet", *arguments], env=os.environ | own_index() | (env or {}), check=True)


def test_a_tool_install_and_a_plain_nox_lead_to_a_table_of_the_projects_tests(tmp_path):
    project, tools, plain = tmp_path / "project", tmp_path / "bin", tmp_path / "nox"
    write(project / "pyproject.toml", PYPROJECT)
    write_suite(project / "src" / "kernels", __init__=PACKAGE)
    write_suite(project / "tests", conftest=CONFTEST, test_double=TESTS, test_common="EVENS = list(range(0, 16, 2))")
    tool = {"UV_TOOL_DIR": str(tmp_path / "tools"), "UV_TOOL_BIN_DIR": str(tools)}
    uv("tool", "install", "--python", sys.executable, own_wheel.own_wheel(tmp_path), env=tool)
    uv("venv", "--python", sys.executable, plain)
    uv("pip", "install", "--python", plain, "nox")
    nox = [plain / "bin/nox", "-s", f"stack({FIRST})", "--", "--variant=baseline", "--cpus=1", "--out=out"]

    def run(command, path=f"{tools}:{os.environ['PATH']}"):
        return subprocess.run(command, cwd=project, env=os.environ | {"PATH": path}, capture_output=True, text=True)

    assert run(["ascend-matrix", "init"]).returncode == 0
    assert "These sessions need ascend-matrix" in run(nox, path=str(plain / "bin")).stderr
    done = run(nox)
    assert done.returncode == 0, done.stdout + done.stderr
    (cell,) = cells_in(project / "out")
    assert {name: test["outcome"] for name, test in by_id(cell).items()} == {
        "test_double.py::test_double": "passed",
        "test_double.py::test_the_stack_is_as_pinned": "passed",
    }
    assert "kernels asks for torch>=3; the stack keeps torch 2.7.1" in cell["warnings"]
    assert "test_double.py" in done.stdout


@pytest.mark.parametrize(
    ("files", "suite", "install"),
    [
        ({"pyproject.toml": "\ufeff[project]\r\nname = 'a'\r\n", "test/test_a.py": ""}, "test", ["."]),
        ({"setup.py": "", "requirements-dev.txt": "", "a/tests/x.py": ""}, "a/tests", [".", "requirements-dev.txt"]),
        ({"requirements.txt": "", "test_a.py": ""}, ".", ["requirements.txt"]),
        ({"pyproject.toml": "tool.pytest.ini_options.testpaths = ['测试 \"1\"']", '测试 "1"/a.py': ""}, '测试 "1"', []),
        (
            {"pyproject.toml": "[dependency-groups]\ntest = ['a', {include-group = 'b'}]\nb = ['c>1']", "tests/a": ""},
            "tests",
            ["a", "c>1"],
        ),
        ({}, None, []),
        ({"pytest.ini": "\ufeff[pytest]\r\ntestpaths = gone ut\r\n", "ut/a.py": "", "tests/a.py": ""}, "ut", []),
        ({"pyproject.toml": DYNAMIC, "setup.py": SETUP}, None, [".[dev]"]),
        ({"pyproject.toml": "[project]\nname = 'a'", "setup.py": SETUP}, None, ["."]),
        ({"setup.py": "more['Testing'] = []\nsetup(extras_require=more)"}, None, [".[Testing]"]),
        ({"setup.py": "setup(extras_require=dict(tests=[], dev=[]))"}, None, [".[tests]"]),
        ({"setup.py": "", "setup.cfg": "[options.extras_require]\ntest =\n  six"}, None, [".[test]"]),
        ({"pyproject.toml": DYNAMIC + "[tool.setuptools.dynamic.optional-dependencies.test]"}, None, [".[test]"]),
    ],
)
def test_the_suite_and_its_needs_are_found(init, tmp_path, files, suite, install):
    config = load_config(init(files))
    assert (config.suite, list(config.install)) == (suite and tmp_path / suite, install)


def test_it_says_when_it_found_no_package_and_where_one_is(init, capsys):
    init({"python/kernels/setup.py": "", ".venv/other/setup.py": "", "tests/test_a.py": ""})
    said = " ".join(capsys.readouterr().err.split())
    assert "Found no package here" in said and "hold one: ./python/kernels Wrote" in said


@pytest.mark.parametrize(("name", "text"), [("setup.py", "setup(extras_require="), ("tox.ini", "testpaths = a")])
def test_a_file_that_cannot_be_read_is_named(tmp_path, monkeypatch, capsys, name, text):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / name, text)
    assert command_line.main(["init"]) == 2
    assert name in capsys.readouterr().err and not (tmp_path / "matrix.toml").exists()


def test_no_file_of_the_user_is_changed(init, tmp_path, capsys):
    own = {"matrix.toml": "mine", "noxfile.py": "mine", ".github/workflows/ascend-matrix.yml": "mine"}
    init(own, "--github")
    assert {str(p.relative_to(tmp_path)): p.read_text() for p in tmp_path.rglob("*") if p.is_file()} == own
    assert "register(__file__)" in capsys.readouterr().err


def test_the_workflow_installs_a_wheel_that_lies_beside_it(init, tmp_path, actionlint):
    init({"tests/test_a.py": ""}, "--github")
    path = tmp_path / ".github/workflows/ascend-matrix.yml"
    job = yaml.safe_load(path.read_text())["jobs"]["host"]
    settings, (deciding,) = job["env"], (step for step in job["steps"] if "--strict" in step.get("run", ""))
    assert deciding.keys() == {"run", "env"} and "--changed" in deciding["run"]
    saving = [
        step for step in job["steps"] if step.get("uses", "").startswith(("actions/cache@", "actions/cache/save"))
    ]
    assert len(saving) == 3 and all("!cancelled()" in step["if"] or "always()" in step["if"] for step in saving)
    assert settings["UV_TORCH_BACKEND"] == "cpu"
    assert zipfile.is_zipfile(tmp_path / settings["ASCEND_MATRIX_SOURCE"])
    actionlint(path, cwd=tmp_path)


def test_a_runner_from_a_git_server_is_pinned_to_its_commit(tmp_path, monkeypatch):
    origin = '{"url": "https://git.invalid/am.git", "vcs_info": {"vcs": "git", "commit_id": "abc"}}'
    write(tmp_path / "ascend_matrix-0.1.dist-info" / "direct_url.json", origin)
    write(tmp_path / "ascend_matrix-0.1.dist-info" / "METADATA", "Name: ascend-matrix\nVersion: 0.1\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert own_wheel.own_address() == "git+https://git.invalid/am.git@abc"


def test_the_runners_own_wheel_holds_what_a_built_one_does(tmp_path):
    uv("build", "--wheel", "--out-dir", tmp_path / "built", bundled())
    own, built = own_wheel.own_wheel(tmp_path), next(tmp_path.glob("built/*.whl"))
    ours, theirs = ({n for n in zipfile.ZipFile(w).namelist() if "/licenses/" not in n} for w in (own, built))
    assert (own.name, ours) == (built.name, theirs)
