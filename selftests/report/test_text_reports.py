import io
import re
from dataclasses import replace
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt
from rich.console import Console

from ascend_matrix.plan.policy import Policy
from ascend_matrix.report.junit import render_junit
from ascend_matrix.report.markdown import render_markdown
from ascend_matrix.report.overview import Overview
from ascend_matrix.report.terminal import print_run
from ascend_matrix.results.gate import Side, qualify
from ascend_matrix.results.records import Evidence, Provenance
from selftests.support.records import HOSTILE, SPELLED_OUT, case, cell, run, unstarted
from selftests.support.sample_run import run_saying, sample_run


def printed(result, width=80):
    console = Console(file=io.StringIO(), width=width)
    print_run(result, console, verbose=True)
    return console.file.getvalue()


def markdown_tokens(result):
    return MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(render_markdown(Overview(result)))


def markdown_rows(result):
    rows = []
    for token in markdown_tokens(result):
        if token.type == "tr_open":
            rows.append([])
        elif token.type == "inline" and token.level == 4:
            rows[-1].append("".join(child.content for child in token.children))
    return rows


@pytest.fixture(scope="module")
def hostile():
    result = run_saying(HOSTILE)
    baseline = run(replace(result.cells[0], tests=(case(HOSTILE, feature=HOSTILE),)))
    return qualify(Side(HOSTILE, result), Side(HOSTILE, baseline), Policy())


def test_the_terminal_shows_the_table_within_80_columns():
    text = printed(sample_run())
    assert re.search(r"partial \(host\) +partial \(host\)\n +3 passed +5 passed\n +2 known\n +default\n", text)
    assert re.search(r"libdevice\.gamma \(since 3\.2\.0\) +pass +n/a", text)
    assert (text.count("no effect\n"), text.count("No kernel runs on hardware."), text.count("vendor: declares")) == (
        1,
        2,
        2,
    )
    assert "reason: CANN 8.5.0 is not installed" in text
    assert max(map(len, text.splitlines())) <= 80


def test_many_stacks_variants_and_features_still_fit():
    tests = [case(f"t{number}", feature=f"tl.f{number}") for number in range(170)]
    text = printed(run(*(cell(*tests, stack=f"s{s}", variant=f"v{v}") for s in range(9) for v in range(6))))
    assert text.count("pass (host)") == 54
    assert "170 features" in text
    assert max(map(len, text.splitlines())) <= 80


def test_the_markdown_tables():
    rows = markdown_rows(sample_run())
    assert rows[0] == ["", "Stack", "baseline", "parallel"]
    assert rows[2][1:] == [
        "ta3.2.0rc4",
        "partial (host): 2 passed, 1 known, 2 unavailable; default",
        "partial (host): 3 passed, 2 unavailable; no effect",
    ]
    assert ["libdevice.gamma", "pass", "unavailable", "since 3.2.0"] in rows
    assert ["grid", "known, 1/2 passed", "known, 1/2 passed", "can pass with parallel"] in rows
    assert ["libdevice.asin", "float32", "24,000", ""] in rows
    assert ["tl.exp", "float32", *["24,000 (stand-in)"] * 2] in rows


@pytest.mark.parametrize(
    ("outcomes", "note"),
    [
        (["unavailable", "failed", "passed"], "since 3.2.1"),
        (["passed", "passed", "unavailable"], "gone in 3.2.2"),
        (["passed", "unavailable", "passed"], ""),
        (["unavailable", "skipped", "passed"], "since 3.2.2"),
        (["unavailable", "not_run", "not_run"], ""),
    ],
)
def test_since_claims_only_what_was_measured(outcomes, note):
    cells = (cell(case(outcome=one), stack=f"s{n}", release=f"3.2.{n}") for n, one in enumerate(outcomes))
    assert Overview(run(*cells)).features[0].note == note


def test_a_file_that_cannot_be_imported_is_named_with_the_reason():
    result = run(cell(case(), case("test_b.py", "unavailable", message="no module named cann")))
    told = "test_b.py cannot be imported: no module named cann"
    assert told in printed(result)
    assert told in markdown_rows(result)[3]


def test_a_suite_that_changed_during_the_run_is_pointed_out():
    cells = (cell(case(), variant=name, provenance=Provenance(suite_revision=name)) for name in "ab")
    assert "2 different revisions of the suite" in printed(run(*cells), width=200)


def test_levels_of_evidence_get_rows_of_their_own():
    rows = Overview(run(cell(case()), cell(case(), evidence=Evidence.NPU), unstarted(variant="other"))).rows
    assert [(row.label, list(row.entries)) for row in rows] == [
        ("s (host)", ["baseline", "other"]),
        ("s (npu)", ["baseline"]),
    ]


def test_junit_passes_only_clean_passes_and_holds_cells_that_never_ran():
    outcomes = ["passed", "failed", "crashed", "not_run", "unavailable", "compiled"]
    cells = cell(*(case(one, one) for one in outcomes)), unstarted(stack="t"), unstarted("broken", stack="u")
    root = ElementTree.fromstring(render_junit(run(*cells, planned=("v/baseline",))))
    assert [[[result.tag for result in one] for one in suite.iter("testcase")] for suite in root] == [
        [[], ["failure"], ["error"], ["error"], ["skipped"], ["skipped"]],
        [["skipped"]],
        [["error"]],
        [["error"]],
    ]
    assert [root[0].get(count) for count in ("tests", "failures", "errors", "skipped")] == ["6", "1", "2", "2"]


def test_users_text_stays_text_in_the_terminal(hostile):
    text = printed(hostile, width=2000)
    assert f"error:  {SPELLED_OUT}" in text
    assert text.replace("\n", "").isprintable()


def test_users_text_stays_text_in_markdown(hostile):
    inline = [child for token in markdown_tokens(hostile) for child in token.children or [token]]
    assert not [token.type for token in inline if re.match("html|link|image|fence|s_open", token.type)]
    assert f"Error: {SPELLED_OUT}" in [token.content for token in inline]
    assert markdown_rows(hostile)[1] == ["1", SPELLED_OUT, "fail (host): 1 unexpected, 1 known, 1 flaky, 1 skipped"]


def test_users_text_stays_text_in_junit(hostile):
    test = ElementTree.fromstring(render_junit(hostile)).find("testsuite/testcase")
    assert test.get("name") == test[0].get("message") == test[0].text == SPELLED_OUT
