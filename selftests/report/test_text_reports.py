import io
import math
import re
from dataclasses import replace
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt
from rich.console import Console

from ascend_matrix.plan.policy import Policy
from ascend_matrix.report.files.junit import render_junit
from ascend_matrix.report.files.markdown import render_markdown
from ascend_matrix.report.overview import Overview
from ascend_matrix.report.terminal.summary import MAX_LINES, print_run, verdict_line
from ascend_matrix.results.compare.gate import Side, qualify
from ascend_matrix.results.judge.expectations import Excuse
from ascend_matrix.results.record.records import Check, Evidence, Hazard, Provenance, Severity
from selftests.support.recordings import default_recording
from selftests.support.records import HOSTILE, SPELLED_OUT, case, cell, run, unstarted
from selftests.support.sample_run import FLAG, matrix_run, run_saying, sample_run


def printed(result, width=80, verbose=False):
    console = Console(file=io.StringIO(), width=width)
    print_run(result, console, verbose=verbose)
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


BEST, AVOIDED = "ta3.2.0-torch2.7.1-cann8.5.0", "ta3.2.0-torch2.7.1-cann9.0.0"


def every_text_report(result):
    return [printed(result, 200), render_markdown(Overview(result)), render_junit(Overview(result)).decode()]


def test_the_terminal_opens_with_the_answer():
    lines = printed(matrix_run()).splitlines()
    first_screen = "\n".join(lines[:14])
    assert lines[0].split() == ["Use", "[1]", f"{BEST},", "with", "care", "(host", "evidence)"]
    assert re.search(rf"^Avoid .*{AVOIDED}", first_screen, re.MULTILINE)
    assert f"Leave off  {FLAG}: leave TRITON_ALL_BLOCKS_PARALLEL unset" in first_screen
    assert "Worst (refused): the compiler refuses to sort integers." in " ".join(first_screen.split())
    assert not any(line.endswith("...") for line in lines)
    assert any("pip install --no-deps torch-npu==2.7.1.post2" in line for line in lines)
    assert all(len(line) <= 80 for line in lines if "pip install" not in line)


def test_equal_cells_fold_and_the_table_shows_where_a_flag_miscompiles():
    text = printed(matrix_run(), 120)
    assert "Tests under baseline (partial, host), and what a variant changes" in text
    assert re.search(r"^1, 2, 6 +8.5.0, 9.0.0 +37 +2 +-  miscompiles 2 tests$", text, re.MULTILINE)
    assert re.search(r"^5 +9.1.0 +37 +2 +-  same as baseline$", text, re.MULTILINE)
    assert re.search(r"^3, 4 +8.3.RC1, 8.2.RC1 +36 +2 +1  no effect$", text, re.MULTILINE)
    assert "wrong results on stacks 1, 2, 6 (CANN 8.5.0, 9.0.0): spare slots" in text
    assert f"extern-libs has no effect. extern-libs+{FLAG} gives the same results as {FLAG}." in text


def test_a_report_of_any_size_fits_and_verbose_has_the_rest():
    def one_cell(stack, variant):
        own = case(f"t{stack}", "failed", kind="exception", message=f"{'x' * stack}y " * 30)
        return cell(
            own, case("last", "failed" if variant == stack else "passed"), stack=f"s{stack}", variant=f"v{variant}"
        )

    result = run(*(one_cell(stack, variant) for stack in range(20) for variant in range(5)), interrupted=True)
    verdict = qualify(Side("new", result), Side("old", sample_run()), Policy())
    for drawn, width in ((result, 40), (result, 80), (verdict, 80)):
        brief = printed(drawn, width)
        assert sum(max(math.ceil(len(line) / width), 1) for line in brief.splitlines()) <= MAX_LINES
        assert "with --verbose" in brief
    assert printed(result, verbose=True).count("rerun: ") == 21


def test_an_unexpected_failure_comes_with_its_command():
    text = printed(run(*matrix_run().cells, cell(case("test_a.py::test_a[x y]", "failed"))))
    assert text.startswith("This run fails: 1 cell failed.")
    assert "  rerun: ascend-matrix matrix --stack s -- 'test_a.py::test_a[x y]'\n" in text


def test_a_small_report_has_room_for_a_whole_reason_and_its_remedy():
    message = "No kernel can run. " + "The helper does not build, and this says why. " * 8 + "The end."
    check = Check(name="helper", severity=Severity.BROKEN, message=message, remedy=("apt install g++",))
    text = printed(run(unstarted("broken", message, checks=(check,))))
    assert message in " ".join(text.split())
    assert "\napt install g++\n" in text


def test_a_candidate_that_must_not_ship_is_not_recommended():
    result = qualify(Side("new", run(cell(case()))), Side("old", run(cell(case(), case("gone")))), Policy())
    assert printed(result).startswith("Verdict: do not ship new")
    assert not re.search(r"^(- \*\*)?Use", printed(result) + render_markdown(Overview(result)), re.MULTILINE)


def test_a_stack_s_verdict_needs_no_other_stack():
    cells = [one for one in matrix_run().cells if one.stack == BEST]
    assert verdict_line(cells) == f"{BEST}: use with care, leave {FLAG} off"


def test_markdown_opens_with_the_answer():
    points = render_markdown(Overview(matrix_run())).split("\n\n")[1].splitlines()
    assert [point.split("**")[1] for point in points] == ["Use", "Avoid", "Leave off"]
    assert all(name in point for name, point in zip((BEST, AVOIDED, FLAG), points, strict=True))


def test_the_markdown_tables():
    rows = markdown_rows(matrix_run())
    assert rows[0] == ["", "Stack", "Verdict", "baseline", FLAG]
    assert rows[1][3:] == [
        "partial (host): 37 passed, 2 known; 1 passed with no kernel; 1 fell back to linalg; default",
        "miscompiles 2 tests; partial (host)",
    ]
    assert rows[2][3:] == ["as 1", "as 1: miscompiles 2 tests"]
    features = {row[0]: row[1:] for row in rows}
    assert features["launch.grid"] == ["faults", "unchecked", "works", f"does not pass with {FLAG}"]
    assert features["tl.exp"][0] == "works (stand-in: exp)"
    assert features["plain"][0] == "unchecked"
    rows = markdown_rows(sample_run())
    assert ["libdevice.gamma", "works", "unavailable", "since 3.2.0"] in rows
    assert ["grid", "works", "works", "only with parallel"] in rows
    assert ["libdevice.asin", "float32", "24,000", ""] in rows
    assert ["tl.exp", "float32", *["24,000 (stand-in)"] * 2] in rows


def test_faults_are_ranked_by_harm_and_stand_beside_their_bounds():
    for text in (printed(matrix_run(), 200, verbose=True), render_markdown(Overview(matrix_run()))):
        findings = text[text.index("Known faults that give wrong") :]
        places = [findings.index(cause) for cause in ("divisor's sign", "refuses to sort", "series is too short")]
        assert places == sorted(places)
        assert re.search(r"wrong values 174 of 4,000, the worst error 0.000297\n.*ound: .*at most 0.0004", text)


@pytest.mark.parametrize("strict", [False, True])
def test_every_report_says_what_went_unchecked(strict):
    typo = case("test_b.py::test_b", "unavailable", message="no such name", missing_name="tl.laod")
    tuned = case("test_c.py::test_c", hazards=(Hazard(kind="autotune", message="BLOCK=64 disagrees"),))
    result = run(*matrix_run().cells, cell(typo, tuned), strict=strict)
    for text in every_text_report(result):
        for words in ("reads 640 bytes past x", "BLOCK=64 disagrees", "over the budget", "tl.laod"):
            assert words in text
        assert re.search(r"Not checked by the compiler's output\W+1 test", text)
        assert re.search(r"Passed with no kernel\W+1 test", text)
    suite = ElementTree.fromstring(render_junit(Overview(result))).find("testsuite[@name='unchecked']")
    failing = [one.get("name") for one in suite.iter("testcase") if one[0].tag == "failure"]
    assert failing == (["overrun", "autotune", "unavailable"] if strict else [])


def test_a_candidate_is_named_by_its_version_and_its_hash():
    origin = Provenance(wheel="triton_ascend-3.2.1-py3-none-any.whl", wheel_sha256="ab" * 32, candidate="3.2.1")
    result = run(cell(case(), stack="ta3.2.0", release="3.2.1", provenance=origin))
    terminal, markdown, junit = every_text_report(result)
    assert all("ab" * 32 in text for text in (terminal, markdown, junit))
    assert all("ta3.2.0 with triton-ascend 3.2.1" in text for text in (terminal, markdown))


def test_compile_only_evidence_recommends_nothing():
    result = run(cell(case(outcome="compiled"), evidence=Evidence.COMPILE))
    for text in every_text_report(result):
        assert "not measured" in text.lower()
        assert "Its kernels were compiled, and none was run." in text


def test_results_of_the_first_release_are_drawn_with_no_claim_about_executors():
    for text in every_text_report(sample_run()):
        assert not re.search("hivm|no kernel|fell back", text)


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
    assert told in markdown_rows(result)[-1]


def test_a_suite_that_changed_during_the_run_is_pointed_out():
    cells = (cell(case(), variant=name, provenance=Provenance(suite_revision=name)) for name in "ab")
    assert "2 different revisions of the suite" in printed(run(*cells), width=200)


def test_levels_of_evidence_get_rows_of_their_own():
    rows = Overview(run(cell(case()), cell(case(), evidence=Evidence.NPU), unstarted(variant="other"))).rows
    assert [(row.label, list(row.entries)) for row in rows] == [
        ("s (npu)", ["baseline", "other"]),
        ("s (host)", ["baseline"]),
    ]


def test_junit_passes_only_clean_passes_and_holds_cells_that_never_ran():
    outcomes = ["passed", "failed", "crashed", "not_run", "unavailable", "compiled"]
    cells = cell(*(case(one, one) for one in outcomes)), unstarted(stack="t"), unstarted("broken", stack="u")
    root = ElementTree.fromstring(render_junit(Overview(run(*cells, planned=("v/baseline",)))))
    assert [[[result.tag for result in one] for one in suite.iter("testcase")] for suite in root] == [
        [[], ["failure"], ["error"], ["error"], ["skipped"], ["skipped"]],
        [["skipped"]],
        [["error"]],
        # What went unchecked: the stack that did not run, the test that only compiled, and the unavailable one.
        [["skipped"], ["failure"], ["skipped"]],
        [["error"]],
    ]
    assert [root[0].get(count) for count in ("tests", "failures", "errors", "skipped")] == ["6", "1", "2", "2"]


def test_users_text_stays_text_in_the_terminal(hostile):
    text = printed(hostile, width=2000, verbose=True)
    assert f"error: {SPELLED_OUT}" in text
    assert text.replace("\n", "").isprintable()


def test_users_text_stays_text_in_markdown(hostile):
    inline = [child for token in markdown_tokens(hostile) for child in token.children or [token]]
    assert not [token.type for token in inline if re.match("html|link|image|s_open", token.type)]
    assert f"Error: {SPELLED_OUT}" in [token.content for token in inline]
    assert markdown_rows(hostile)[0] == ["", "Stack", "Verdict", SPELLED_OUT]
    assert markdown_rows(hostile)[1][3].startswith("fail (host): 1 passed, 1 unexpected, 1 known, 1 flaky, 1 skipped")


def test_users_text_stays_text_in_junit(hostile):
    test = ElementTree.fromstring(render_junit(Overview(hostile))).find("testsuite/testcase")
    assert test.get("name") == test[0].get("message") == test[0].text == SPELLED_OUT


def test_a_fallback_fails_the_run_and_is_still_said_once_it_is_excused():
    tests = case(launches=1, fallbacks=("over the budget",)), case("x", "skipped", had_wrong_values=True)
    first = " ".join(printed(run(cell(*tests))).split())
    assert first.startswith("This run fails: not checked by the compiler's output (1 test in 1 cell). To accept")
    for text in every_text_report(run(cell(*tests, expectations=[Excuse(kinds=("fallback",), reason="why")]))):
        assert ("fails" in text, "over the budget" in text, "behind an xfail" in text) == (False, True, True)


def test_the_shipped_table_has_room_for_the_answer_the_table_and_the_commands():
    text = printed(run(*default_recording().cells))
    assert all(part in text for part in ("Use  ", "Avoid  ", "Leave off", "Tests under baseline", "-m venv"))
