"""No wrong kernel gets a green run by the way in which its test is written."""

import importlib.util
import json
import os
import re
import shutil
import sys
from pathlib import Path
from types import SimpleNamespace
from xml.etree import ElementTree

import pytest

from ascend_matrix_plugin.shared import project_files
from selftests.support.projects import by_id, cells_in, one_cell, write_suite

FOLDER = Path(__file__).with_name("ways_out")
NAMED = re.compile("test_(fails|passes|is_skipped|is_unchecked)")


@pytest.fixture(scope="module")
def cell(cli, stack_python, tmp_path_factory):
    project = tmp_path_factory.mktemp("ways_out")
    suite, out = shutil.copytree(FOLDER, project / "tests"), project / "out"
    # The stack's own torch_npu refuses a fork the device, and compiles what the stand-in runs eagerly.
    cli(*one_cell(suite / "cases.py", out, "--", "-k", "not fork and not torch_compile"), cwd=project)
    return {name.removeprefix("cases.py::"): test for name, test in by_id(cells_in(out)[0]).items()}, out


def test_each_case_ends_as_its_name_says_under_plain_pytest(host_pytest, tmp_path):
    options = f"--confcutdir={FOLDER}", f"--junitxml={tmp_path / 'junit.xml'}"
    done = host_pytest("cases.py", *options, cwd=FOLDER, env={"ASCEND_MATRIX_TORCH_NPU": "stand-in"})

    cases = list(ElementTree.parse(tmp_path / "junit.xml").iter("testcase"))
    tags = {"fails": ["failure"], "passes": [], "is_skipped": ["skipped"], "is_unchecked": ["skipped"]}
    odd = [case for case in cases if [child.tag for child in case] != tags[NAMED.match(case.get("name"))[1]]]
    assert cases and [(case.get("name"), [child.text for child in case]) for case in odd] == []
    named = re.findall(r"^\S*cases.py::(\S+): ", done.stdout.partition("not checked by the compiler's")[2], re.M)
    assert named == sorted(case.get("name") for case in cases if "is_unchecked" in case.get("name"))


def test_each_case_ends_as_its_name_says_in_a_cell(cell):
    def ending(test):
        if test["outcome"] == "compiled" or test.get("kind") == "host_gap":
            return "is_unchecked"
        return {"failed": "fails", "passed": "passes", "skipped": "is_skipped"}.get(test["outcome"])

    assert cell[0]
    assert {name: test["message"] for name, test in cell[0].items() if ending(test) != NAMED.match(name)[1]} == {}


def test_a_failure_has_its_own_cause(cell):
    tests = cell[0]
    assert all("same device" in test["message"] for name, test in tests.items() if "fails_on_mixing" in name)
    tuned = tests["test_fails_with_one_of_two_configurations"]
    assert (tuned["kind"], "BLOCK=32 disagrees with BLOCK=16" in tuned["message"]) == ("mismatch", True)
    assert tests["test_fails_in_a_thread"]["kind"] == "mismatch"
    for name in ("although_it_catches_a_finding", "although_it_expects_to", "in_a_subprocess", "in_a_pool"):
        assert tests[f"test_fails_{name}"]["failure"]["symptom"] == "overrun"


@pytest.mark.parametrize(
    ("name", "refused"),
    [
        ("passes_with_a_layout_for_each_configuration", False),
        ("passes_with_a_total_that_is_tuned_only_once", True),
        ("is_unchecked_if_it_cannot_be_repeated", True),
        ("fails_with_one_of_two_configurations", True),
    ],
)
def test_a_disagreement_is_a_hazard_until_the_test_has_accepted_each_configuration(name, refused, cell):
    test = cell[0][f"test_{name}"]
    assert "disagrees" in test["warnings"][0]
    assert [hazard["kind"] for hazard in test.get("hazards", [])] == ["autotune"] * refused


def test_hazards_of_one_kind_do_not_crowd_out_another(cell):
    kinds = [hazard["kind"] for hazard in cell[0]["test_passes_with_more_hazards_than_are_kept"]["hazards"]]
    assert kinds == ["autotune"] * 20 + ["overrun"]


def test_a_childs_launches_and_warnings_are_its_tests(cell):
    child = cell[0]["test_passes_in_a_subprocess"]
    assert child["launches"] > 0 and child["executor"] == "hivm"
    assert "BLOCK=262144 is refused" in child["warnings"][0]
    assert cell[0]["test_passes_in_the_same_pool"]["launches"] == 1


def test_wrong_values_behind_a_skip_are_recorded(cell):
    events = [json.loads(line) for path in cell[1].rglob("*.jsonl") for line in path.read_text().splitlines()]
    marked = {event["id"].removeprefix("cases.py::") for event in events if event.get("had_wrong_values")}
    assert marked and marked == {name for name in cell[0] if "skipped_with_wrong_values" in name}


SESSIONS = """
import kernels
from ascend_matrix_plugin.host.launch import runner

def test_idle(): assert True
def test_right(): kernels.doubles()
def test_gap(): kernels.meets_a_gap()
def test_long(monkeypatch):
    monkeypatch.setattr(runner, "BUDGET", 1)
    kernels.doubles()
"""


@pytest.mark.parametrize(
    ("options", "status", "said"),
    [
        (["-k", "idle"], 1, "No kernel was launched"),
        (["--collect-only"], 0, "4 tests collected"),
        (["-k", "idle or right", "-n2"], 0, "2 passed"),
        (["-k", "right or gap"], 1, "test_gap: the host executor cannot run"),
        (["-k", "right or long", "-n2"], 1, "test_long: it ran on linalg: a launch needs more than"),
        (["-k", "right or long", "--ascend-executor=linalg"], 0, "Kernels ran on linalg"),
    ],
)
def test_a_session_that_checked_too_little_fails(options, status, said, host_pytest, tmp_path):
    write_suite(tmp_path, test_it=SESSIONS, kernels=(FOLDER / "kernels.py").read_text())
    done = host_pytest(*options, cwd=tmp_path)
    assert (done.returncode, said in done.stdout) == (status, True), done.stdout + done.stderr


@pytest.mark.parametrize(
    ("name", "counts"),
    [
        ("scripts/helper.sh", True),
        (".env", True),
        ("run.log", False),
        ("expectations.toml", False),
        (".git/index", False),
        ("results/earlier/results.json", False),
    ],
)
def test_a_change_to_any_file_of_the_project_is_noticed(name, counts, tmp_path):
    path, out = tmp_path / name, tmp_path / "results" / "now"
    for folder in (path.parent, out / "logs", tmp_path / "results/earlier/logs"):
        folder.mkdir(parents=True, exist_ok=True)
    path.write_text("1")
    assert project_files.note_project([tmp_path], out, apart=[tmp_path / "expectations.toml"])

    path.write_text("2")
    assert project_files.changed_file(out) == (path if counts else None)
    path.write_text("1")
    assert project_files.changed_file(out) is None
    path.unlink()
    assert project_files.changed_file(out) == (path if counts else None)


@pytest.mark.parametrize(("name", "counts"), [("output.csv", False), ("helper.py", True)])
def test_only_code_counts_as_changed_while_the_tests_ran(name, counts, tmp_path):
    path, out = tmp_path / name, tmp_path / "out"
    (out / "logs").mkdir(parents=True)
    path.write_text("1")
    project_files.note_project([tmp_path], out)
    path.write_text("2")
    (out / "1.jsonl").touch()
    os.utime(out / "1.jsonl", ns=(0, path.stat().st_ctime_ns))

    assert project_files.changed_file(out) == (path if counts else None)


@pytest.mark.parametrize(
    ("name", "counts"),
    [("conftest.py", True), ("tests/conftest.py", True), ("pytest.ini", True), ("tests/unit/notes.txt", False)],
)
def test_a_new_file_counts_if_pytest_would_read_it_unasked(name, counts, tmp_path):
    out = tmp_path / "out"
    (out / "logs").mkdir(parents=True)
    write_suite(tmp_path / "tests" / "unit", test_it="")
    project_files.note_project([tmp_path], out)
    (tmp_path / name).touch()

    assert project_files.changed_file(out) == (tmp_path / name if counts else None)


@pytest.mark.parametrize(("folder", "noted"), [("my-packages", ["kernels.py"]), ("site-packages", [])])
def test_only_an_installed_module_is_left_out_of_the_projects_files(folder, noted, tmp_path, monkeypatch):
    suite = write_suite(tmp_path / folder / "ops", kernels="")
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path / "triton"))
    # It could not be taken off again.
    monkeypatch.setattr(sys, "addaudithook", lambda hook: None)
    files = project_files.ProjectFiles(SimpleNamespace(suite_root=str(suite), events=str(tmp_path / "out/events")))
    files.new()
    module = importlib.util.module_from_spec(importlib.util.spec_from_file_location("ops", suite / "kernels.py"))
    monkeypatch.setitem(sys.modules, "ops", module)

    assert list(files.new()) == noted
