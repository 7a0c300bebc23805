"""What the reports of a user's own suite say, and whom they blame."""

import json
import re
import shlex
from dataclasses import replace

import pytest

from ascend_matrix.report.failures import heading_of, rerun_of
from ascend_matrix.report.files.markdown import render_markdown
from ascend_matrix.report.overview import Overview
from ascend_matrix.report.terminal.summary import verdict_line
from ascend_matrix.report.write import write_reports
from ascend_matrix.results.judge.expectations import Excuse
from ascend_matrix.results.judge.verdicts import judge_together
from ascend_matrix.results.record.records import Failure
from selftests.report.test_text_reports import printed
from selftests.support.records import case, run
from selftests.support.sample_run import OWN, OWN_MISTAKES, RIGHT, WRONG_STRIDE, own_cell, upgrade_run


def words(result):
    return " ".join(printed(result, 200).split())


def together(*cells):
    return run(*judge_together(cells))


@pytest.mark.parametrize("mistake", OWN_MISTAKES, ids=lambda test: test.id)
@pytest.mark.parametrize("others", [(), (RIGHT,)])
def test_ones_own_mistake_is_not_held_against_the_stack(mistake, others):
    result = together(*(own_cell(*others, mistake, stack=stack) for stack in "ab"))
    for text in (words(result), render_markdown(Overview(result))):
        assert not re.search("avoid|none of these|report it|faults? of the stack", text, re.IGNORECASE), text
    assert list(map(heading_of, Overview(result).findings)) == ["Faults of the tests or their kernels"]
    assert verdict_line(result.cells[:1]) == "a: 1 test failed"


@pytest.mark.parametrize(
    "evidence",
    [
        {"layer": "compiler"},
        {"kind": "launch", "failure": Failure(symptom="overrun", culprit="triton-ascend")},
        {"kind": "compile", "failure": Failure(stage="lowering", key_line="failed to legalize")},
    ],
)
def test_evidence_against_the_stack_counts(evidence):
    text = words(together(own_cell(RIGHT, replace(WRONG_STRIDE, **evidence))))
    assert re.search(r"A fault of the stack\..* Avoid \[1\] s", text)


@pytest.mark.parametrize(
    ("other", "executor", "blamed"),
    [
        ({"stack": "t"}, "hivm", True),
        ({"stack": "t"}, "linalg", False),
        ({"stack": "t", "compiler": None}, "hivm", False),
        ({"stack": "t", "chip": "Ascend910B1"}, "hivm", False),
        ({"variant": "flag"}, "hivm", False),
    ],
)
def test_a_pass_with_another_stack_alone_is_evidence(other, executor, blamed):
    passing = own_cell(replace(RIGHT, id=WRONG_STRIDE.id, executor=executor), **other)
    text = words(together(own_cell(RIGHT, WRONG_STRIDE), passing))
    assert ("Avoid" in text, "passes in: t/baseline" in text) == (blamed, blamed)


def test_a_pass_with_no_flag_is_evidence_against_the_flag():
    result = together(own_cell(replace(RIGHT, id=WRONG_STRIDE.id)), own_cell(WRONG_STRIDE, variant="flag"))
    assert "Leave off flag" in words(result)
    assert verdict_line(result.cells).endswith("leave flag off")


def test_the_report_opens_with_each_failure_its_line_and_its_wrong_elements():
    other = replace(WRONG_STRIDE, id="test_k.py::test_b", detail=WRONG_STRIDE.detail.replace(":7:", ":19:"))
    result = together(own_cell(RIGHT, WRONG_STRIDE, other))
    lines = printed(result, 200).splitlines()
    assert lines[2:4] == ["Failures", "tests/test_k.py:7: test_k.py::test_scale[2]"]
    assert "Mismatched elements: 63 / 64" in lines[5] and "at index (63,)" in lines[6]
    assert "tests/test_k.py:19: test_k.py::test_b" in lines
    markdown = render_markdown(Overview(result))
    assert markdown.index("test_k.py:7") < markdown.index("at index (63,)") < markdown.index("**Use**")


def test_a_long_message_keeps_both_ends():
    message = "\n".join(["assert False", *["+ where tensor"] * 30, "program (1, 0, 0) wrote the first"])
    text = words(run(own_cell(replace(WRONG_STRIDE, message=message))))
    assert ("assert False" in text, "wrote the first" in text, text.count("where tensor")) == (True, True, 8)


def test_many_failures_are_each_named():
    tests = [replace(WRONG_STRIDE, id=f"t.py::t{n}", detail=f"t.py:{n}: in t{n}") for n in range(9)]
    text = printed(together(own_cell(RIGHT, *tests)))
    assert all(f"t.py:{n}: t.py::t{n}\n" in text for n in range(9))


@pytest.mark.parametrize(
    ("given", "kept"),
    [
        ("-p my_plugin --quick unit/test_a.py -W error", "-p my_plugin --quick -W error"),
        ("unit other/test_b.py::test_b -c conf/pytest.ini --rootdir a/b", "-c conf/pytest.ini --rootdir a/b"),
        ("--ignore old.py -k 'a or b' --size=4 unit", "--ignore old.py -k 'a or b' --size=4"),
    ],
)
def test_a_rerun_keeps_the_options_and_selects_one_test(given, kept):
    result = run(own_cell(WRONG_STRIDE, provenance=replace(OWN, pytest_args=tuple(shlex.split(given)))))
    assert rerun_of(Overview(result).findings[0]) == f"{OWN.rerun} -- 'test_k.py::test_scale[2]' {kept}"


@pytest.mark.parametrize(
    ("message", "told"),
    [
        ("OSError: /opt/libmy_ops.so: cannot open shared object file", "`stand-in-modules`"),
        ("ImportError: libascendcl.so: cannot open shared object file", "`stand-in-modules`"),
        ("ModuleNotFoundError: No module named 'pkg.pkg_C'", "`stand-in-modules`"),
        ("ModuleNotFoundError: No module named 'einops'", "`install` under [suite]"),
    ],
)
def test_an_import_failure_says_what_mends_it(message, told):
    assert told in words(run(own_cell(case("test_a.py", "error", kind="collection", message=message))))


@pytest.mark.parametrize(
    ("name", "told"),
    [("triton.language.extra.cann.libdevice", "triton-ascend 3.2.1 or later"), ("triton.language.laod", "spelling")],
)
def test_a_missing_name_comes_with_the_first_release_that_has_it(name, told):
    text = words(together(own_cell(case("test_a.py", "unavailable", missing_name=name))))
    assert told in text and ("spelling" in text) == (told == "spelling")


@pytest.mark.parametrize("ending", [{"outcome": "compiled"}, {"outcome": "skipped", "kind": "host_gap"}])
def test_a_file_that_stopped_at_an_import_is_not_called_compiled(ending):
    text = words(run(own_cell(RIGHT, case("test_a.py", message="no npu_rms_norm", **ending))))
    assert "Stopped while being imported" in text
    assert "compiled" not in text.replace('kind = "compiled"', "").replace("wheels compiled each", "")


def test_each_chip_is_judged_and_shown_by_itself():
    refused = replace(WRONG_STRIDE, kind="compile", failure=Failure(stage="compiler", key_line="no such pipe"))
    passing = replace(RIGHT, id=WRONG_STRIDE.id)
    result = together(own_cell(RIGHT, refused, chip="Ascend310P3"), own_cell(RIGHT, passing))
    assert [(row.label, row.verdict) for row in Overview(result).rows] == [
        ("s (Ascend910B4)", "use"),
        ("s (Ascend310P3)", "avoid"),
    ]
    assert re.search(r"stack chip .* 1 Ascend910B4 .* 2 Ascend310P3", words(result))
    assert verdict_line(result.cells) == "s: use on the Ascend910B4; avoid on the Ascend310P3"
    alike = together(own_cell(RIGHT, chip="Ascend310P3"), own_cell(RIGHT))
    assert "1, 2 Ascend310P3, Ascend910B4" in words(alike)


@pytest.mark.parametrize(
    ("test", "place"),
    [
        (WRONG_STRIDE, "file=python/pkg/k.py,line=3,title=kernel scale"),
        (replace(WRONG_STRIDE, failure=Failure(place="k.py:5")), "file=python/pkg/k.py,line=5,title=kernel scale"),
        (replace(WRONG_STRIDE, kind="exception"), "file=tests/test_k.py,line=7,title=test_k.py%3A%3Atest_scale[2]"),
    ],
)
def test_under_github_actions_a_failure_is_an_annotation(test, place, tmp_path, monkeypatch, capsys):
    notes = [
        {"event": "kernel", "id": "1", "name": "scale", "file": "pkg/k.py", "line": 3, "accepted": True},
        {"event": "kernel", "id": "2", "name": "installed", "file": "other/k2.py", "line": 1, "accepted": True},
        {"event": "use", "test": test.id, "kernels": {"1": {}, "2": {}}},
    ]
    for name in ("python/pkg/k.py", "tests/test_k.py", "out/logs/pass-0001/1.kernels"):
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text("\n".join(map(json.dumps, notes)))
    test = replace(test, message=f"100%\n::warning::x\n{test.message}")
    result = run(own_cell(test, logs="logs", provenance=replace(OWN, suite=str(tmp_path / "tests"))))
    monkeypatch.setenv("GITHUB_WORKSPACE", str(tmp_path))
    for setting in ("false", "true"):
        monkeypatch.setenv("GITHUB_ACTIONS", setting)
        write_reports(result, tmp_path / "out")
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith(f"::error {place} (faults of the tests or their kernels)::")
    assert ("100%25%0A" in line) is (test.kind == "mismatch")


def test_the_summary_of_two_stacks_says_what_the_upgrade_changes(tmp_path):
    result = upgrade_run(tmp_path, regresses=True)
    for text in (" ".join(printed(result).split()), render_markdown(Overview(result))):
        assert re.search(r"rom old to new[^.]*\s1 regressed, 1 fixed, 12 more buffer\.", text)
        assert "took 849,344 bits (54%) of the unified buffer, now 1,305,472 bits (83%)" in text


@pytest.mark.parametrize("writes", [False, True])
def test_an_excused_finding_is_said_and_is_no_fault_of_the_stack(writes):
    test = replace(WRONG_STRIDE, kind="launch", failure=Failure(symptom="overrun", overrun_bytes=4096, writes=writes))
    text = words(run(own_cell(RIGHT, test, expectations=[Excuse(kinds=("overrun",), reason="why")])))
    assert ("Ended at an excused finding" in text, "This run fails" in text) == (not writes, writes)
    assert not re.search("known fault|no result was wrong", text)
