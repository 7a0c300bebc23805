"""`init` reads a project's versions, and finds out what its tests need by collecting them."""

import pytest

from ascend_matrix import cli as command_line
from ascend_matrix.plan.config import load_config
from selftests.support.fake_host import write
from selftests.support.projects import FIRST, by_id, cells_in

USUAL = "3.11 3.2.0 2.7.1 2.7.1.post2 8.5.0"
NEWER = "3.11 3.2.2 2.10.0 2.10.0.post4 9.1.0"
EXTRAS = "[project.optional-dependencies]\ncuda = ['torch==2.9.0']\nnpu = ['torch_npu==2.6.0.post5']"
COMPILED = {
    "python/ops/setup.py": "import cann_only\nsetup(ext_modules=[NpuExtension('ops._C', sources=[])])",
    "python/ops/ops/__init__.py": "import torch\ntorch.ops.load_library(__file__ + '/lib/libops.so')",
    "python/ops/ops/double.py": """import six, triton, triton.language as tl
import ops._C
from ops.info import board

@triton.jit
def double(pointer):
    tl.store(pointer, tl.load(pointer) * 2)
""",
    "python/ops/ops/info/__init__.py": "from . import _build_info as board",
    "csrc/ops.cpp": "TORCH_LIBRARY(own_ops, m) {}",
    "tools/helpers.py": "TWO = 2",
    "requirements-lab.txt": "six>=1.16  # for all\nunused==1\n",
    "tests/conftest.py": "import helpers",
    "tests/test_double.py": """import torch, torch_npu, helpers
from ops.double import double

def test_double():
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


def test_a_project_with_compiled_parts_gets_verdicts_with_no_file_written_by_hand(cli, tmp_path):
    done = cli("init", cwd=project(tmp_path, COMPILED))
    config = load_config(tmp_path / "matrix.toml")
    assert config.install == ("./tools", "./python/ops/ops", "six>=1.16"), done.stderr
    assert set(config.stand_in_modules) == {"ops", "ops._C", "torch.ops.own_ops"}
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
