"""`--changed`, in real git repositories."""

import subprocess

import pytest

from ascend_matrix import cli as command_line
from ascend_matrix.plan.suite import Suite
from ascend_matrix.run.changed.selection import select
from selftests.support.fake_host import write
from selftests.support.projects import by_id, cells_in, stack_toml

KERNEL = """import triton, triton.language as tl

@triton.jit
def kernel(pointer, SIZE: tl.constexpr):
    offsets = pointer + tl.arange(0, SIZE)
    tl.store(offsets, tl.load(offsets) + 2)
"""
TEST = """import torch, torch_npu
from lib.{0} import kernel

torch.manual_seed(0)

def test_{0}():
    values = torch.ones(8).npu()
    kernel[(1,)](values, SIZE=8)
    assert values.cpu().tolist() == [3] * 8
"""
FLIPPED = {"lib/a.py": KERNEL.replace("+ 2", "- 2")}
PROJECT = {
    "matrix.toml": '[suite]\npath = "tests"\nvariants = ["baseline"]\n' + stack_toml(),
    "README.md": "",
    "lib/__init__.py": "",
    **{f"lib/{name}.py": KERNEL for name in "ab"},
    **{f"tests/test_{name}.py": TEST.format(name) for name in "ab"},
}
ALL, A, BOTH = None, ("test_a.py",), ("test_a.py", "test_c.py")


def git(*arguments):
    subprocess.run(["git", "-c", "user.name=t", "-c", "user.email=t@example.invalid", *arguments], check=True)


@pytest.fixture
def repository(tmp_path, monkeypatch):
    root = tmp_path / "project"
    root.mkdir()
    monkeypatch.chdir(root)
    git("init", "-q", "-b", "main")

    def change(files, commit=False):
        for name, text in files.items():
            (root / name).unlink() if text is None else write(root / name, text)
        if commit:
            git("add", "-A")
            git("commit", "-q", "--allow-empty", "-m", "work")

    change(PROJECT, commit=True)
    change.root = root
    change.selected = lambda ref="main": select(ref, Suite(path=root / "tests", project=root), (), [root / "results"])
    return change


def third(code):
    return {"tests/test_c.py": f"{code}\ndef test_c(): pass\n"}


def registering(code):
    return {"lib/ops.py": f"import torch\nfrom lib.a import kernel\n{code}", **third("import lib.ops")}


@pytest.mark.parametrize(
    ("before", "expected"),
    [
        ({}, A),
        (third("import lib.b, json"), A),
        (third("import importlib\nimportlib.import_module('lib.b')"), A),
        (third("def late():\n    from lib import a"), BOTH),
        (third("import lib as own\ndef late(): own.a.kernel"), BOTH),
        (third("from test_a import kernel"), BOTH),
        (third("import pytest\npytest.importorskip('lib.a')"), BOTH),
        (third("TARGET = 'lib.a.kernel'"), BOTH),
        (third("SCRIPT = '../lib/a.py'"), BOTH),
        (third("from lib.deep.c import *") | {"lib/deep/c.py": "from ..a import kernel"}, BOTH),
        (third("from lib import *") | {"lib/__init__.py": "__all__ = ['a']"}, ("test_a.py", "test_b.py", "test_c.py")),
        (third("from importlib import import_module as load\ndef late(n): load(f'lib.{n}')"), BOTH),
        (third("from subprocess import run\ndef late(): run('make')"), BOTH),
        (third("def late(text): exec(text)"), BOTH),
        (third("def broken(:"), BOTH),
        ({"tests/notes.ipynb": ""}, ("test_a.py", "notes.ipynb")),
        ({"tests/conftest.py": "import lib.b"}, A),
        ({"tests/conftest.py": "import lib.a"}, ALL),
        ({"conftest.py": "pytest_plugins = ['fixtures']", "fixtures.py": "import lib.a"}, ALL),
        ({"tests/conftest.py": "def load(name): __import__(name)"}, ALL),
        ({"pytest.ini": "[pytest]\naddopts = -p lib.a"}, ALL),
        ({"pytest.ini": "[pytest]\naddopts = --doctest-modules"}, ALL),
        ({"pyproject.toml": "[project.entry-points.host]\nx = 'lib.a:kernel'"}, ALL),
        ({"pyproject.toml": "[project.scripts]\nx = 'lib.a:kernel'"}, A),
        ({"setup.py": "setup(entry_points={'host': ['x = lib.a:kernel']})"}, ALL),
        (registering("@torch.library.custom_op('x::y')\ndef y(): kernel"), ALL),
        (registering("torch.library.Library('x', 'IMPL').impl('y', kernel)"), ALL),
        (registering("handle = torch.install(kernel)"), ALL),
        (registering("torch.add = kernel"), ALL),
        (registering("from host import TABLE\nTABLE['y'] = kernel"), ALL),
        (registering("from host import Op\nclass Y(Op):\n    def run(self): kernel"), ALL),
        (registering("def setup(): torch.add = kernel\nsetup()"), ALL),
        (registering("class Y(torch.autograd.Function):\n    @staticmethod\n    def forward(): kernel"), BOTH),
    ],
)
def test_a_changed_kernel_selects_all_that_can_reach_it(repository, before, expected):
    repository(before, commit=True)
    repository(FLIPPED)
    assert repository.selected().files == expected


@pytest.mark.parametrize(
    ("change", "expected", "said"),
    [
        ({}, (), "nothing was run"),
        ({"README.md": "new", "examples/show.py": "import lib.a"}, (), "nothing was run"),
        ({"results/1/x.json": "", "lib.egg-info/PKG-INFO": "", "old/logs/notes.log": ""}, (), "0 files"),
        (third(""), ("test_c.py",), "test_c.py: it changed"),
        ({"lib/__init__.py": "X = 1"}, ("test_a.py", "test_b.py"), "it uses lib/__init__.py"),
        ({"lib/a.py": None}, ALL, "lib/a.py was deleted"),
        ({"lib/unseen.py": ""}, ALL, "no test is seen to import"),
        ({"lib/a.py": "def ("}, ALL, "cannot be read"),
        ({"lib/a.py": KERNEL + "import os\nos.environ['X'] = '1'"}, ALL, "as it is imported"),
        *(
            ({name: "# new"}, ALL, name)
            for name in (
                "tests/conftest.py",
                "matrix.toml",
                "csrc/k.cpp",
                "lib/形状 1.json",
                "tests/cases.md",
                "lib/a.md",
            )
        ),
    ],
)
def test_each_kind_of_change(repository, change, expected, said):
    repository(change)
    selection = repository.selected()
    assert selection.files == expected and said in selection.why


def test_dropping_an_import_that_others_counted_on_runs_all(repository):
    repository({"lib/patch.py": "import torch\ntorch.add = None", "lib/a.py": f"import lib.patch\n{KERNEL}"}, True)
    repository({"lib/a.py": KERNEL})
    assert repository.selected().files is ALL


def test_links_and_prose_that_a_test_reads_are_followed(repository):
    (repository.root / "lib/alias.py").symlink_to("a.py")
    repository(third("import lib.alias\nPAGE = 'README.md'"), commit=True)
    repository({"README.md": "new"})
    assert repository.selected().files == ("test_c.py",)
    repository(FLIPPED | {"README.md": ""})
    assert repository.selected().files == BOTH


def test_a_suite_of_one_file_is_never_given_its_neighbours(repository):
    suite = Suite(path=repository.root / "tests/test_b.py", project=repository.root)
    repository(third("import lib.b"), commit=True)
    repository({"lib/b.py": FLIPPED["lib/a.py"]})
    assert select("main", suite, (), []).files == ("test_b.py",)
    repository({"lib/b.py": KERNEL, **FLIPPED})
    assert select("main", suite, (), []).files is ALL


def test_all_run_if_the_code_is_in_another_repository(repository, tmp_path):
    def selected(project, *install):
        return select("main", Suite(path=repository.root / "tests", project=project, install=install), (), [])

    write(tmp_path / "kernels/a.py", KERNEL)
    assert selected(repository.root, "./lib", "einops").files == selected(tmp_path).files == ()
    beside = selected(repository.root, "../kernels")
    assert beside.files is ALL and "kernels is outside the suite's repository" in beside.why
    git("init", "-q", tmp_path)
    assert selected(tmp_path).files is ALL


def test_changes_count_from_where_the_branch_began(repository):
    git("branch", "work")
    repository({"lib/b.py": KERNEL + "# on main"}, commit=True)
    git("checkout", "-q", "work")
    repository(FLIPPED, commit=True)
    assert repository.selected().files == A


def test_what_git_cannot_answer_is_an_error(repository, tmp_path, monkeypatch, capsys):
    def refusal(ref):
        assert command_line.main(["matrix", f"--changed={ref}"]) == 2
        return capsys.readouterr().err

    assert all("knows no commit" in refusal(ref) for ref in ("mian", "--all", ""))
    repository({}, commit=True)
    git("clone", "-q", "--depth=1", repository.root.as_uri(), tmp_path / "shallow")
    monkeypatch.chdir(tmp_path / "shallow")
    assert "--unshallow" in refusal("HEAD^")
    (tmp_path / "shallow/.git").rename(tmp_path / "gone")
    assert "to be in a git repository" in refusal("main")
    monkeypatch.setenv("PATH", "")
    assert "needs git" in refusal("main")


def test_a_flipped_sign_is_red_and_the_other_tests_stay_unrun(repository, cli):
    def run(*words):
        return cli("matrix", "--cpus=1", "--out=out", *words, cwd=repository.root)

    assert run("--changed=main").returncode == 0 and not (repository.root / "out").exists()
    repository(FLIPPED)
    red = run("--changed=main")
    (cell,) = cells_in(repository.root / "out")
    assert red.returncode == 1 and "test_a.py: it uses lib/a.py" in red.stderr
    assert {name: test["outcome"] for name, test in by_id(cell).items()} == {"test_a.py::test_a": "failed"}
    assert cell["filtered"] and "--changed" not in cell["provenance"]["rerun"]

    assert run("--resume").returncode == 1
    assert list(by_id(*cells_in(repository.root / "out"))) == ["test_a.py::test_a"]
    repository({"lib/a.py": KERNEL})
    assert "now selects other tests" in run("--resume").stderr
    assert run("--failed").returncode == 0
    assert by_id(*cells_in(repository.root / "out"))["test_a.py::test_a"]["outcome"] == "passed"


@pytest.mark.parametrize(("gate", "status"), [("pass", 0), ("session.exitstatus = 1", 1)])
def test_an_unaffected_file_that_cannot_be_imported_fails_no_change(repository, cli, gate, status):
    conftest = f"def pytest_sessionfinish(session): {gate}"
    repository({"tests/test_c.py": "import absent_package", "tests/conftest.py": conftest}, commit=True)
    repository({"lib/a.py": KERNEL.replace("+ 2", "+ 1 + 1")})
    run = cli("matrix", "--cpus=1", "--out=out", "--changed=main", cwd=repository.root)
    (cell,) = cells_in(repository.root / "out")
    assert {name: test["outcome"] for name, test in by_id(cell).items()} == {"test_a.py::test_a": "passed"}
    assert run.returncode == status


SERVING_ALL = {"tests/conftest.py": "import lib.a, lib.b, lib.ops", "tests/test_d.py": "def test_d(): pass"}
WRAPPER = "from lib.e import kernel as inner\ndef wrapper(): inner()\ndef unrelated(): pass\n"


@pytest.mark.parametrize(
    ("ops", "test", "first"),
    [
        (WRAPPER, "from lib.ops import wrapper\ndef late(): wrapper()", True),
        (WRAPPER + "register(name='fused', run=wrapper)", "def late(): torch.ops.own.fused()", True),
        (WRAPPER + "@custom_op('own::fused')\ndef f(): wrapper()", "def late(): torch.ops.own.fused()", True),
        (WRAPPER + "if True:\n    host.slow = wrapper", "def late(): host.slow()", True),
        (WRAPPER + "register(name='fused', run=unrelated)", "def late(): torch.ops.own.fused()", False),
    ],
)
def test_the_nearest_tests_are_those_that_use_the_changed_kernel(repository, ops, test, first):
    namesake = {"tests/test_f.py": "import lib.ops\ndef wrapper(): pass\ndef test_f(): wrapper()"}
    repository(SERVING_ALL | third(test) | namesake | {"lib/ops.py": ops, "lib/e.py": KERNEL}, commit=True)
    repository({"lib/e.py": FLIPPED["lib/a.py"]})
    selection = repository.selected()
    # With no name to follow, the imports decide.
    assert (selection.files, selection.first) == (ALL, ("test_c.py",) if first else ("test_f.py",))


def test_where_all_must_run_a_failure_of_the_nearest_ends_the_run(repository, cli):
    def run(*words):
        done = cli("matrix", "--cpus=1", "--out=out", "--changed=main", *words, cwd=repository.root)
        (cell,) = cells_in(repository.root / "out")
        return done.returncode, cell["filtered"], {test["id"][:6]: test["outcome"] for test in cell["tests"]}

    repository({"tests/conftest.py": "import lib.b"}, commit=True)
    repository({"lib/b.py": FLIPPED["lib/a.py"]})
    assert run() == run("--resume") == (1, True, {"test_b": "failed"})
    repository({"lib/b.py": KERNEL.replace("+ 2", "* 3")})
    assert run() == (0, False, {"test_a": "passed", "test_b": "passed"})
