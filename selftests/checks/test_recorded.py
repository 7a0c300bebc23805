"""The results that ship with the package."""

import shutil
from dataclasses import replace
from pathlib import Path
from types import ModuleType

import pytest

from ascend_matrix import files
from ascend_matrix.checks import recording
from ascend_matrix.checks.recording import changed_since, with_run
from ascend_matrix.errors import UsageError
from ascend_matrix.files import bundled
from ascend_matrix.plan.config import load_config
from ascend_matrix.report.files.recorded_pages import END, START, faults_tables, features_page, stacks_table, with_block
from ascend_matrix.results.record.shipped import SHIPPED, dump_recording, load_recording
from ascend_matrix.results.record.store import load_run
from selftests.support.recordings import DEFAULT, EMPTY, passes, run_of
from selftests.support.records import case


def test_the_recorded_results_are_of_todays_locks_tests_and_expectations():
    assert changed_since(load_recording()) == [], "Run `nox -s record`."


def test_the_readme_and_the_page_of_features_show_the_recorded_results():
    readme = (bundled() / "README.md").read_text()
    assert readme == with_block(readme, stacks_table(load_recording()))
    assert (bundled() / "docs" / "features.md").read_text() == features_page(load_recording())


def test_the_page_of_faults_shows_the_catalogue():
    page = (bundled() / "docs" / "triton-ascend-faults.md").read_text()
    assert page == with_block(page, faults_tables()), "Run `nox -s record -- --pages`."


def test_a_whole_cell_gives_the_recorded_verdicts(cli, tmp_path):
    stack = load_config(bundled() / "matrix.toml").stacks[0].id
    options = f"--stack={stack}", "--variant=baseline", "--evidence=host", f"--out={tmp_path / 'out'}"
    done = cli("matrix", *options, cwd=tmp_path)
    assert done.returncode == 0, done.stdout + done.stderr
    (now,) = load_run(tmp_path / "out").cells
    (then,) = (one for one in load_recording().cells if (one.stack, one.variant) == (stack, "baseline"))

    def verdicts(one):
        return {test.id: (test.outcome, test.verdict, test.kind, test.fault, test.executor) for test in one.tests}

    assert verdicts(now) == verdicts(then)


def test_the_recorded_results_name_no_path_of_a_machine():
    assert not any(folder in SHIPPED.read_text() for folder in ("/tmp/", "/home/", "/root/", str(bundled())))


@pytest.fixture
def whole_run():
    return run_of(DEFAULT, passes(1))


def test_a_whole_run_is_recorded_and_read_back(whole_run, tmp_path):
    made = with_run(EMPTY, whole_run)
    (tmp_path / "file").write_text(dump_recording(made))
    assert load_recording(tmp_path / "file") == made
    table = with_block(f"before\n{START}old{END}\nafter", stacks_table(made))
    assert table.startswith("before") and table.endswith("after") and "old" not in table
    assert "Recorded on 2026-01-02 with `host` evidence" in table
    assert table.count("**best**") == 1


@pytest.mark.parametrize(
    ("change", "provenance", "said"),
    [
        ({"filtered": True}, {}, "a part of the suite"),
        ({"variant": "mine"}, {}, "not in the bundled matrix.toml"),
        ({"variant": "extern-libs"}, {}, "differ in"),
        ({"chip": "Ascend910B1"}, {}, "differ in"),
        ({"tests": (case(outcome="failed"),)}, {}, "is `fail` under today's expectations, first in test_a"),
        ({}, {"suite_revision": "old"}, "other tests"),
        ({}, {"plugin_revision": "old"}, "another plugin"),
        ({}, {"wheel": "candidate.whl"}, "locked stack"),
        ({}, {"installed": {"torch": "2.7.1+cpu", "numpy": "1.0.0"}}, "numpy 1.0.0, which is not in today's lock"),
        ({}, {"executor": "linalg"}, "--executor linalg"),
    ],
)
def test_a_run_that_is_partial_stale_or_failing_is_refused(whole_run, change, provenance, said):
    first, *others = whole_run.cells
    first = replace(first, **change, provenance=replace(first.provenance, **provenance))
    with pytest.raises(UsageError, match=said):
        with_run(EMPTY, replace(whole_run, cells=(first, *others)))


def test_a_default_stack_needs_every_variant_and_none_may_be_missing(whole_run):
    with pytest.raises(UsageError, match=f"it lacks {DEFAULT[0]}/baseline"):
        with_run(EMPTY, replace(whole_run, cells=whole_run.cells[1:]))
    assert changed_since(with_run(EMPTY, run_of(DEFAULT[1:], passes(1)))) == ["matrix.toml"]


@pytest.mark.parametrize(
    ("file", "old", "new", "changed"),
    [
        ("test_common.py", "import ", "import  ", ["tests"]),
        ("expectations.toml", 'reason = "', 'reason = "not ', ["expectations.toml"]),
        ("expectations.toml", "# ", "#  ", []),
        ("matrix.toml", 'cann = "9.0.0"', 'cann = "9.0.1"', ["matrix.toml"]),
        ("constraints/ta3.2.0-torch2.7.1-cann8.5.0.txt", "numpy==1", "numpy==2", None),
    ],
)
def test_a_change_to_what_was_run_makes_a_recording_stale(whole_run, monkeypatch, tmp_path, file, old, new, changed):
    made = with_run(EMPTY, whole_run)
    copy = tmp_path / "bundled"
    for name in ("tests", "constraints"):
        shutil.copytree(bundled() / name, copy / name)
    for name in ("test_common.py", "expectations.toml", "matrix.toml"):
        shutil.copy(bundled() / name, copy)
    monkeypatch.setattr(files, "PACKAGE", tmp_path)
    assert (recording.bundled(), changed_since(made)) == (copy, [])
    (copy / file).write_text((copy / file).read_text().replace(old, new, 1))
    assert changed_since(made) == ([file] if changed is None else changed)


def test_a_change_to_an_executor_makes_a_recording_stale(whole_run, monkeypatch, tmp_path):
    made = with_run(EMPTY, whole_run)
    source = Path(recording.ascend_matrix_plugin.__file__).parent
    for name, added, changed in (("same", "", []), ("edited", "x = 1", ["src/ascend_matrix_plugin"])):
        copy = shutil.copytree(source, tmp_path / name)
        with (copy / "host" / "hivm" / "executor.py").open("a") as file:
            file.write(added)
        module = ModuleType(name)
        module.__file__ = str(copy / "__init__.py")
        monkeypatch.setattr(recording, "ascend_matrix_plugin", module)
        assert changed_since(made) == changed


def test_a_damaged_recording_says_what_to_do(tmp_path):
    (tmp_path / "file").write_bytes(SHIPPED.read_bytes()[:-10])
    with pytest.raises(UsageError, match="nox -s record"):
        load_recording(tmp_path / "file")
