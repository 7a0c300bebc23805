"""`init` reads a project's versions, and finds out what its tests need by collecting them."""

import pytest

from ascend_matrix import cli as command_line
from ascend_matrix.commands.survey.mends import Mend, Mender
from ascend_matrix.envs.entry_points import entry_points_of
from ascend_matrix.plan.config import load_config
from selftests.support.fake_host import write
from selftests.support.projects import FIRST, by_id, cells_in

USUAL = "3.11 3.2.0 2.7.1 2.7.1.post2 8.5.0"
NEWER = "3.11 3.2.2 2.10.0 2.10.0.post4 9.1.0"
EXTRAS = "[project.optional-dependencies]\ncuda = ['torch==2.9.0']\nnpu = ['torch_npu==2.6.0.post5']"
COMPILED = {
    "python/ops/setup.py": "import cann_only\nsetup(ext_modules=[NpuExtension('ops._C', sources=[])], "
    "entry_points={'host.plugins': ['own = ops.double:double']})",
    "python/ops/ops/__init__.py": "import torch\ntorch.ops.load_library(__file__ + '/lib/libops.so')",
    "python/ops/ops/double.py": """import six, triton, triton.language as tl
import ops._C
from ops.info import board

@triton.jit
def double(pointer):
    tl.store(pointer, tl.load(pointer) * 2)
""",
    "python/ops/ops/info/__init__.py": "from . import _build_info as board",
    "csrc/ops.cpp": "TORCH_LIBRARY(own_ops, m) {}\nTORCH_LIBRARY_EXPAND(JOIN(_C, _own), m) {}\nTORCH_LIBRARY(NAME, m)",
    "csrc/more.cpp": "TORCH_LIBRARY_FRAGMENT(npu, m) {}",
    "tools/helpers.py": "TWO = 2",
    "requirements-lab.txt": "six>=1.16  # for all\nunused==1\n",
    "tests/conftest.py": "import helpers",
    "tests/test_double.py": """import importlib.metadata, torch, torch_npu, triton.backends, helpers
from ops.double import double

def test_double():
    # As a framework finds its plugin, and learns whether Triton can be used.
    assert [one.load() for one in importlib.metadata.entry_points(group="host.plugins")] == [double]
    assert sum(one.driver.is_active() for one in triton.backends.backends.values()) == 1
    value = torch.ones(1).npu()
    double[(1,)](value)
    assert value.item() == helpers.TWO
""",
    "tests/test_stranger.py": "import einops",
    "tests/test_slip.py": "import ops.doubel",
}


def project(folder, files):
    for name, text in files.items():
        write(folder / name, text)
    return folder


@pytest.mark.parametrize(
    ("files", "stack", "unmet"),
    [
        ({}, USUAL, ""),
        ({"requirements.txt": "torch>=2.1\ntriton-ascend"}, USUAL, ""),
        (
            {"requirements.txt": "\ufeffTorch == 2.10.0+cpu\r\ntorch_npu==2.10.0.post4 # x\r\nTriton_Ascend==3.2.2"},
            NEWER,
            "",
        ),
        ({"pyproject.toml": "build-system.requires = ['triton-ascend==3.2.2', 'torch==2.10']"}, NEWER, ""),
        ({"setup.py": "def deps(): return ['triton-ascend==3.2.2', 'torch~=2.10.0']\nexit(1)"}, NEWER, ""),
        ({"pyproject.toml": EXTRAS}, "3.11 3.2.0 2.6.0 2.6.0.post5 8.5.0", ""),
        ({"setup.cfg": "[options]\ninstall_requires =\n  torch>=2.9"}, "3.11 3.2.0 2.9.0 2.9.0 8.5.0", ""),
        ({"requirements.txt": "torch==2.6.0; sys_platform == 'win32'"}, USUAL, ""),
        ({"requirements/npu.txt": "torch-npu==2.7.1.post99"}, "3.11 3.2.0 2.7.1 2.7.1.post99 8.5.0", ""),
        ({"requirements.txt": "triton-ascend==3.2.0\ntorch-npu==2.6.0"}, "3.11 3.2.0 2.6.0 2.6.0 8.5.0", ""),
        ({"requirements.txt": "torch==1.13.1"}, USUAL, "torch==1.13.1 (requirements.txt)"),
        ({"requirements.txt": "torch==2.6.0\ntorch-npu==2.7.1.post2"}, USUAL, "torch==2.6.0"),
        ({"setup.py": "setup(python_requires='>=3.12', install_requires=['triton-ascend==3.2.0'])"}, USUAL, "Python"),
    ],
)
def test_the_stack_follows_the_projects_versions(tmp_path, monkeypatch, capsys, files, stack, unmet):
    monkeypatch.chdir(project(tmp_path, files))
    assert command_line.main(["init", "--no-collect"]) == 0
    pins, said = load_config().stacks[0].pins, capsys.readouterr().err
    assert " ".join([pins.python, pins.triton_ascend, pins.torch, pins.torch_npu, pins.cann]) == stack
    assert f"Cannot have {unmet}" in said if unmet else "Cannot have" not in said


def test_the_command_line_comes_before_the_projects_versions(tmp_path, monkeypatch):
    wheel = "wheels/triton_ascend-3.2.2+git1-cp311-cp311-linux_x86_64.whl"
    monkeypatch.chdir(project(tmp_path, {"requirements.txt": "triton-ascend==3.2.0\ntorch==2.6.0", wheel: ""}))
    assert command_line.main(["init", "--no-collect", f"--triton-ascend={wheel}", "--with=torch==2.10.0"]) == 0
    config = load_config()
    (stack,) = config.stacks
    assert (stack.wheel, stack.pins.torch, stack.pins.cann) == (tmp_path / wheel, "2.10.0", "9.1.0")
    assert f'"{wheel}"' in config.path.read_text() and config.install == ("requirements.txt",)
    # 3.2.2 has that flag on unless it is turned off.
    assert [variant.name for variant in config.default_variants] == ["baseline", "all-blocks-parallel"]


@pytest.mark.parametrize(
    ("packages", "error", "mends"),
    [
        (["host", "codec", "torch"], "OSError: Could not load this library: /e/a.so", ["codec.*"]),
        (["host", "host", "torch"], "OSError: Could not load this library: /e/a.so", []),
        (["host"], "ModuleNotFoundError: No module named 'triton.experimental'", ["triton.experimental"]),
        ([], "ImportError: cannot import name '_info' from 'own' (/p/own/__init__.py)", ["own._info"]),
        ([], "ImportError: cannot import name '_kernel' from 'own.uses' (/p/own/uses.py)", []),
        ([], "ModuleNotFoundError: No module named 'triton.experimental'", []),
    ],
)
def test_what_a_dependency_cannot_load_gets_a_stand_in(tmp_path, monkeypatch, packages, error, mends):
    monkeypatch.chdir(project(tmp_path, {"own/uses.py": "", "own/__init__.py": ""}))
    files = ["/e/site-packages/other/a.py", "own/uses.py", *(f"/e/site-packages/{name}/a.py" for name in packages)]
    log = "".join(f"{file}:1: in <module>\n" for file in files) + f"E   {error}"
    assert Mender().mends(log, []) == [Mend("stand-in", name) for name in mends]


@pytest.mark.parametrize(
    "files",
    [
        {"pyproject.toml": "[project.entry-points.'a.b']\nX = 'own.x:y'\nz = 'other:z'"},
        {"setup.cfg": "\ufeff[options.entry_points]\r\na.b =\r\n  X = own.x:y"},
        {"setup.py": "POINTS = {'a.b': ('X=own.x:y',)}\nsetup(entry_points=POINTS)"},
        {"setup.py": "setup(entry_points='[a.b]\\nX = own.x:y')\nsetup(entry_points=computed())"},
    ],
)
def test_entry_points_are_read_wherever_they_are_declared(tmp_path, files):
    assert entry_points_of(project(tmp_path, files) / "src/own") == [("a.b", "X", "own.x:y")]


def test_a_project_with_compiled_parts_gets_verdicts_with_no_file_written_by_hand(cli, tmp_path):
    done = cli("init", cwd=project(tmp_path, COMPILED))
    config = load_config(tmp_path / "matrix.toml")
    assert config.install == ("./tools", "./python/ops/ops", "six>=1.16"), done.stderr
    assert set(config.stand_in_modules) == {"ops", "ops._C", "torch.ops.own_ops", "torch.ops._C_own", "torch.ops.npu"}
    assert "Collected 1 test." in done.stderr and "The tests import einops, which the project does not" in done.stderr
    cli("matrix", "--variant=baseline", "--cpus=1", "--out=out", "--", "test_double.py", cwd=tmp_path)
    test = by_id(*cells_in(tmp_path / "out"))["test_double.py::test_double"]
    assert (test["outcome"], test["launches"]) == ("passed", 1)


def test_it_steps_back_from_a_stack_and_a_package_that_cannot_be_installed(cli, tmp_path):
    files = {
        "setup.py": "requires = ['triton-ascend==3.2.99']\nraise SystemExit('no CANN')",
        "src/own/__init__.py": "from . import _C",
        "tests/test_a.py": "import own\ndef test_a(): pass",
    }
    done = cli("init", cwd=project(tmp_path, files), env={"ASCEND_MATRIX_VENDOR_INDEX": ""})
    config = load_config(tmp_path / "matrix.toml")
    assert [stack.pins.triton_ascend for stack in config.stacks] == ["3.2.99", "3.2.0"], done.stderr
    assert (config.stacks[1].id, config.install, config.stand_in_modules) == (FIRST, ("./src/own",), ("own._C",))
    assert "Cannot have the project's versions" in done.stderr and "Collected 1 test." in done.stderr


def test_offline_it_still_sets_the_project_up(cli, tmp_path):
    folder = project(tmp_path / "project", {"pyproject.toml": "[project]\nname = 'a'\nversion = '1'", "tests/a.py": ""})
    offline = {"UV_OFFLINE": "1", "UV_CACHE_DIR": str(tmp_path / "uv"), "ASCEND_MATRIX_HOME": str(tmp_path / "home")}
    done = cli("init", cwd=folder, env=offline)
    assert done.returncode == 0 and "The tests were not collected" in done.stderr
    assert load_config(folder / "matrix.toml").install == (".",) and (folder / "noxfile.py").exists()
