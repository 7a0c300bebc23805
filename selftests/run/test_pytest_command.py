import os
from pathlib import Path

import pytest

from ascend_matrix.envs.plugin_copy import exposed_folder
from ascend_matrix.plan.suite import Suite
from ascend_matrix.run import pytest_command
from selftests.support.projects import write_suite


@pytest.fixture
def suite(tmp_path):
    root = write_suite(tmp_path / "suite" / "unit").parent
    outside = write_suite(tmp_path / "outside", test_a="")
    (root / "linked").symlink_to(outside)
    return Suite(path=root, project=tmp_path)


@pytest.mark.parametrize("target", ["unit", "linked/test_a.py::test_a"])
def test_a_folder_or_a_linked_test_takes_the_place_of_the_suite(suite, target):
    command = pytest_command.arguments(suite, Path("spec"), 1, ["--cov", "unit", target])
    assert command[-3:] == ["--cov", "unit", f"{suite.root}/{target}"] and str(suite.path) not in command


def test_the_revision_covers_linked_folders(suite):
    before = suite.revision()
    write_suite(suite.root / "linked", test_a="changed = True")
    assert suite.revision() != before


@pytest.mark.parametrize(("own", "rest"), [("/mine", ["/mine"]), (None, [])])
def test_no_variant_takes_the_plugin_or_the_thread_budget_away(own, rest):
    variables = {"PYTHONPATH": own, "OMP_NUM_THREADS": None, "MKL_NUM_THREADS": "7", "SWITCH": None}
    env = pytest_command.environment({"SWITCH": "1"}, variables, folders=[exposed_folder()], threads=2, full=False)
    assert env["PYTHONPATH"].split(os.pathsep) == [str(exposed_folder()), *rest]
    assert (env["OMP_NUM_THREADS"], env["MKL_NUM_THREADS"], env.get("SWITCH")) == ("2", "7", None)
