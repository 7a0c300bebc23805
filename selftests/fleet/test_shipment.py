import os
import subprocess
from dataclasses import replace

import pytest

from ascend_matrix.errors import UsageError
from ascend_matrix.fleet.shipment import MAX_BYTES, pack, relocated, under, unpacked
from ascend_matrix.plan.suite import Suite, bundled_suite
from ascend_matrix.plan.variants import BUILT_IN
from ascend_matrix.run.request import RunRequest
from benchmarks.stack import first_stack
from selftests.support.fake_host import write


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.setenv("ASCEND_MATRIX_HOME", str(tmp_path / "node"))
    for name in ("conftest.py", "lib/core.py", "tests/test_a.py", "tests/data.bin", ".env", "venv/pyvenv.cfg"):
        write(tmp_path / "project" / name, name)
    return tmp_path / "project"


def request_for(project, stack=None, **suite):
    tests = Suite(**{"path": project / "tests", "project": project, **suite})
    return RunRequest(config=project, stacks=(stack or first_stack(),), variants=BUILT_IN[:1], suite=tests)


def shipped(project, **suite):
    names = pack(request_for(project, **suite)).files
    return sorted(os.path.relpath(name, project) for name in names if name.startswith(str(project)))


def test_a_project_goes_without_hidden_files_environments_results_and_what_git_ignores(project):
    for name in ("build/big.o", "out/logs/notes.log"):
        write(project / name, "")
    write(project / ".gitignore", "build/\n*.bin\n")
    subprocess.run(["git", "init", "--quiet"], cwd=project, check=True)
    assert shipped(project) == ["conftest.py", "lib/core.py", "tests/data.bin", "tests/test_a.py"]


def test_of_a_folder_that_is_no_project_only_the_suite_and_what_it_names_go(project):
    assert shipped(project) == ["conftest.py", "tests/data.bin", "tests/test_a.py"]
    assert shipped(project, path=bundled_suite(), install=("./lib", "einops")) == ["lib/core.py"]


def test_too_much_is_refused_by_naming_the_largest_file(project):
    os.truncate(project / "tests/data.bin", MAX_BYTES)
    with pytest.raises(UsageError, match=r"the largest is .*data\.bin"):
        pack(request_for(project))


def test_a_node_finds_the_candidate_wheel_and_the_same_suite(project):
    wheel = write(project.parent / "triton_ascend-3.2.9-cp311-cp311-linux_aarch64.whl", "candidate")
    request = request_for(project, first_stack().with_triton_ascend(wheel), install=(f"{project}/lib[x]", "einops"))
    request = replace(request, pytest_args=("-k", "/", f"{project}/tests/test_a.py::test"))
    with unpacked(pack(request)) as root:
        # A node has nothing at the sender's paths.
        away = project.rename(project.with_name("away"))
        there = relocated(request, root)
        away.rename(project)
    assert there.stacks[0].wheel == under(root, wheel)
    assert there.stacks[0].wheel.read_text() == "candidate"
    assert there.suite.revision() == request.suite.revision()
    assert there.suite.install == (f"{root}{project}/lib[x]", "einops")
    assert there.pytest_args == ("-k", "/", f"{root}{project}/tests/test_a.py::test")


def test_a_root_is_used_again_but_never_changed_under_a_running_cell(project):
    first = pack(request_for(project))
    (project / "tests/test_a.py").rename(project / "tests/test_b.py")
    second = pack(request_for(project))

    def tests_in(root):
        return [path.name for path in under(root, project).glob("tests/test_*")]

    with unpacked(first) as root, unpacked(first) as same, unpacked(second) as other:
        assert same == root != other
        assert (tests_in(root), tests_in(other)) == (["test_a.py"], ["test_b.py"])
    with unpacked(second) as again:
        assert (again, tests_in(again)) == (root, ["test_b.py"])
