"""Stacks in the shipped results that a plain `nox -s record` cannot renew: builds from source, and those of --all."""

import json
import shutil
from dataclasses import replace

import pytest

from ascend_matrix import files
from ascend_matrix.checks.recording import changed_since, with_run
from ascend_matrix.cli import main
from ascend_matrix.commands import diff, record, suggest
from ascend_matrix.errors import UsageError
from ascend_matrix.files import bundled
from ascend_matrix.report.files.recorded_pages import features_page, stacks_table
from ascend_matrix.report.files.table_words import CHINESE
from ascend_matrix.results.advise.recorded import recorded_stacks
from ascend_matrix.results.record.shipped import dump_recording, load_recording
from ascend_matrix.results.record.store import save_run
from selftests.support.recordings import (
    COMMIT,
    DEFAULT,
    EMPTY,
    LATER,
    STACKS,
    VARIANTS,
    build_run,
    passes,
    run_of,
    with_build,
)
from selftests.support.records import case

OTHER_TORCH = "ta3.2.0-torch2.9.0-cann8.5.0"


def best(recording):
    return recorded_stacks(recording)[0].advice.cell.stack


@pytest.fixture
def says(monkeypatch, capsys, tmp_path):
    def call(recording, *words):
        monkeypatch.chdir(tmp_path)
        for module in (suggest, diff):
            monkeypatch.setattr(module, "load_recording", lambda: recording)
        assert main(list(words)) == 0
        return " ".join("".join(capsys.readouterr()).split())

    return call


def test_runs_are_recorded_in_any_order_and_keep_each_other():
    runs = [
        (run_of(DEFAULT[:2], passes(3)), None),
        (run_of(DEFAULT[2:], passes(3)), None),
        (build_run(passes(4)), COMMIT),
        (run_of([OTHER_TORCH], passes(3), ["baseline"]), None),
    ]
    texts = set()
    for order in (runs, runs[::-1]):
        made = EMPTY
        for one, commit in order:
            made = with_run(made, one, commit)
        texts.add(dump_recording(made))
    assert len(texts) == 1
    assert set(made.origins) == {*DEFAULT, LATER, OTHER_TORCH}
    assert with_run(made, run_of(DEFAULT, passes(3))) == made


def test_the_variants_of_one_build_add_up_and_another_build_replaces_them():
    made = with_run(with_build(passes(4)), build_run(passes(4), ["all-blocks-parallel"]), COMMIT)
    assert made.origins[LATER].only_variants == ("baseline", "all-blocks-parallel")
    assert with_run(made, build_run(passes(4), VARIANTS), COMMIT).origins[LATER].only_variants == ()
    for other in ({"wheel_sha256": "6" * 64}, {"plugin_revision": "old"}):
        assert with_run(made, build_run(passes(4), **other), COMMIT).origins[LATER].only_variants == ("baseline",)
        with pytest.raises(UsageError, match=f"it lacks {LATER}/baseline"):
            with_run(made, build_run(passes(4), ["extern-libs"], **other), COMMIT)


@pytest.mark.parametrize(
    ("options", "commit", "said"),
    [
        ({}, None, "give the commit of its source with --built-from"),
        ({}, "fedcba9", "says it is of commit 0123456"),
        ({"version": "3.2.1"}, COMMIT, "a build of 3.2.1, which is not one of 3.2.2"),
        ({"version": None}, COMMIT, "it ran 0 wheels from files"),
        ({"full": True}, COMMIT, "with --full"),
        ({"suite": "mine"}, COMMIT, "other tests"),
    ],
)
def test_a_build_that_would_be_mislabelled_is_refused(options, commit, said):
    with pytest.raises(UsageError, match=said):
        with_run(EMPTY, build_run(passes(1), **options), commit)


def test_a_build_never_stands_for_a_default_stack():
    with pytest.raises(UsageError, match="locked stack"):
        with_run(EMPTY, run_of(DEFAULT[:1], passes(1), version="3.2.0"), COMMIT)


def test_every_page_leads_with_the_best_stack_and_says_how_it_was_measured():
    made = with_build(passes(4), version="3.2.2.dev1+git0123456")
    first = stacks_table(made).splitlines()[2]
    assert first.startswith("| **best**: use | 3.2.2.dev1, built from source at `012345678` | 2.7.1 |")
    assert first.endswith("| not tried | Run only under `baseline` |")
    assert "`012345678`" in stacks_table(made, CHINESE).splitlines()[2]
    assert "| Features | 3.2.2.dev1, built from source at `012345678`, torch" in features_page(made)
    assert all("not the vendor's wheel" in page for page in (stacks_table(made), features_page(made)))
    assert "vendor's wheel" not in stacks_table(with_run(EMPTY, run_of(DEFAULT, passes(3))))


def test_suggest_gives_a_build_with_its_commit_and_commands_for_the_release(says):
    made = with_build(passes(4))
    said = says(made, "suggest", "--cann", "9.1.0")
    assert said.startswith("Best: triton-ascend 3.2.2, torch 2.7.1, torch_npu 2.7.1.post8, CANN 9.1.0")
    assert "3.2.2 built from source at 012345678 and not the vendor's wheel" in said
    assert "It ran only under baseline" in said
    assert "defaults were not tried: to run as it was measured, set TRITON_ALL_BLOCKS_PARALLEL=0." in said
    with_default = with_build(passes(4), variants=["baseline", "all-blocks-parallel"])
    assert "not tried" not in says(with_default, "suggest", "--cann", "9.1.0")
    assert "install triton-ascend==3.2.2 --extra-index-url=" in said
    first, *others = json.loads(says(made, "suggest", "--json"))["stacks"]
    assert (first["basis"], first["built_from"], first["variants"]) == ("host", COMMIT, ["baseline"])
    assert {one["built_from"] for one in others} == {None}
    # Wherever it is named.
    assert "at 012345678" in says(with_build(passes(2)), "suggest").partition("Other stacks")[2]


def test_your_own_run_of_the_vendors_wheel_replaces_the_build(says, tmp_path):
    save_run(run_of([LATER], passes(1)), tmp_path)
    said = says(with_build(passes(4)), "suggest", "--cann", "9.1.0", "--results", str(tmp_path))
    assert "your results" in said
    assert "built from source" not in said


def test_a_stack_gains_nothing_by_having_been_checked_less():
    assert best(with_build(passes(4))) == LATER
    # By fewer variants, by not being the vendor's wheel, or by tests that have been dropped since.
    assert best(with_build(passes(3))) != LATER
    assert best(with_build(passes(3), variants=VARIANTS)) != LATER
    assert best(with_build(passes(9), suite_revision="old")) != LATER
    # By an older plugin, which missed a fault that it is now known to have.
    missed = [*passes(3), case("test_operators.py::test_operator[operator.floordiv-large-int32]", executor="hivm")]
    assert best(with_build(missed)) == LATER
    assert best(with_build(missed, plugin_revision="old")) != LATER
    assert best(with_build(passes(4), plugin_revision="old")) == LATER


def test_diff_compares_what_both_stacks_ran_and_names_the_build(says):
    tests = [*passes(2), case("test_a.py::test_2", "unavailable"), case("test_a.py::test_new")]
    said = says(with_build(tests, suite_revision="0ld5uite"), "diff", DEFAULT[0], LATER)
    assert f"{LATER} built from source at 012345678, and not the vendor's wheel" in said
    assert f"Changes from {DEFAULT[0]} to {LATER} built from source at 012345678" in said
    assert "It is out of date: it ran suite 0ld5uite." in said
    assert "only one side ran them: all-blocks-parallel, extern-libs, extern-libs+all-blocks-parallel, 1 test." in said
    assert "test_2" in said
    assert "test_new" not in said
    assert "the cell is gone" not in said


def test_the_page_of_a_shipped_diff_does_not_fail_for_what_only_a_chip_can_run(says, tmp_path):
    made = with_build([*passes(2), case("test_a.py::test_2", "compiled")])
    says(made, "diff", DEFAULT[0], LATER, "--out", "drawn")
    page = (tmp_path / "drawn" / "index.html").read_text()
    assert ("--strict refuses it" in page, "fails the run" in page) == (True, False)


def test_a_kept_stack_shows_as_out_of_date_and_fails_nothing(monkeypatch, tmp_path, says):
    copy = tmp_path / "bundled"
    for name in ("tests", "constraints", "docs"):
        shutil.copytree(bundled() / name, copy / name)
    for name in ("test_common.py", "expectations.toml", "matrix.toml", "README.md", "README.zh-CN.md"):
        shutil.copy(bundled() / name, copy)
    monkeypatch.setattr(files, "PACKAGE", tmp_path)
    shipped = copy / "shipped.jsonl"
    monkeypatch.setattr(record, "SHIPPED", shipped)
    monkeypatch.setattr(record, "load_recording", lambda: load_recording(shipped))

    def recorded(run, *options):
        save_run(run, tmp_path / "run")
        assert main(["record", str(tmp_path / "run"), *options]) == 0
        return load_recording(shipped)

    then = recorded(build_run(passes(4)), "--built-from", f" {COMMIT.upper()}").origins[LATER]
    assert changed_since(recorded(run_of(DEFAULT, passes(3)))) == []
    assert "Out of date" not in (copy / "README.md").read_text()
    (copy / "tests" / "test_new.py").write_text("")
    made = recorded(run_of(DEFAULT, passes(4)))
    assert changed_since(made) == []
    assert made.origins[LATER] == replace(then, outdated_by=("tests",))
    assert (copy / "README.md").read_text().count(f"Out of date: it ran suite `{then.suite}` on 2026-01-02") == 1
    assert "out of date)" in (copy / "docs" / "features.md").read_text()
    assert "out of date)" in says(made, "suggest", "--cann", STACKS[LATER].pins.cann)


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["folder", "--built-from", "main"], "is no commit"),
        (["--built-from", COMMIT], "needs the folder"),
        (["folder", "--pages"], "records nothing"),
    ],
)
def test_a_wrong_call_is_refused_before_anything_runs(capsys, words, said):
    assert main(["record", *words]) == 2
    assert said in capsys.readouterr().err
