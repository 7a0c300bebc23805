"""The page in real Chromium: findings, comparisons, accuracy, links and the keyboard."""

import re
from dataclasses import replace

import pytest
from playwright.sync_api import expect

from ascend_matrix.plan.policy import Policy
from ascend_matrix.results.compare.diff import diff_pairs
from ascend_matrix.results.compare.gate import Side, qualify
from ascend_matrix.results.compare.pairing import pair_cells
from ascend_matrix.results.judge.catalogue import catalogue
from ascend_matrix.results.judge.expectations import Expectation
from ascend_matrix.results.judge.verdicts import judge_together
from ascend_matrix.results.record.records import Failure, Provenance
from selftests.support.records import case, cell, run
from selftests.support.sample_run import (
    ASIN,
    OWN,
    OWN_MISTAKES,
    RIGHT,
    matrix_run,
    own_cell,
    upgrade_run,
    write_kernel_notes,
)


def found(page):
    return page.locator("#findings .finding b")


def test_a_finding_has_its_condition_kernel_and_workaround_and_the_error_of_the_chosen_cell(open_report, tmp_path):
    def failing(stack):
        test = case("t.py::t", "failed", message=f"wrong on {stack}", executor="hivm")
        write_kernel_notes(tmp_path / stack, test.id, 1024)
        return cell(test, stack=stack, logs=stack, expectations=[Expectation(tests=("*",), fault=fault.id)])

    fault = next(one for one in catalogue().values() if one.example and one.rewrite and one.covers(cell()))
    page = open_report(run(failing("a"), failing("b")))
    page.get_by_label("Findings of a stack").select_option(label="b")
    expect(page.locator("#findings .finding code")).to_have_text("wrong on b")
    found(page).click()
    panel = page.locator("#panel")
    told = fault.model_dump(include={"condition", "example", "workaround", "proof", "kernel", "rewrite"})
    for text in (*told.values(), "wrong on b"):
        expect(panel).to_contain_text(text.replace("`", ""))
    expect(panel.locator("dt:text-is('Workaround') + dd")).not_to_contain_text("report it")
    expect(panel.locator("dd code", has_text=fault.proof)).to_be_visible()
    expect(panel.get_by_role("link", name="softmax")).to_be_visible()
    panel.get_by_text("Choose another").click()
    panel.get_by_role("link", name="a / baseline", exact=True).click()
    expect(panel.locator("pre", has_text="wrong on")).to_have_text("wrong on a")


def test_a_fault_is_found_by_the_id_that_a_warning_prints_and_links_to_what_confirms_it(open_report):
    fault = catalogue()["unsigned-shift-signed"]
    known = cell(case(outcome="failed", executor="hivm"), expectations=[Expectation(tests=("*",), fault=fault.id)])
    page = open_report(run(known, *matrix_run().cells))
    page.get_by_label("Search findings").fill(fault.id)
    expect(found(page)).to_have_text([fault.title])
    found(page).click()
    expect(page.locator("#panel dd a")).to_have_attribute("href", fault.confirmed_by[0])


def test_a_column_of_several_stacks_says_which_one_to_avoid(open_report):
    good, bad = (next(one for one in matrix_run().cells if cann in one.stack) for cann in ("cann8.5", "cann9"))
    page = open_report(run(good, replace(bad, tests=good.tests)))
    expect(page.locator("#features thead .tag")).to_have_text(["stack 2: avoid"])


def test_findings_filter_by_stack(open_report):
    page = open_report(matrix_run())
    expect(found(page)).to_have_count(4)
    page.get_by_label("Findings of a stack").select_option(label="ta3.2.0-torch2.7.1-cann9.1.0")
    expect(found(page)).to_have_text(["the compiler refuses to sort integers", "the series is too short"])


def test_search_finds_a_function_a_variable_and_the_words_on_a_tag(open_report):
    names = ["tl.a", "tl.b", "tl.c", "tl.d", "tl.e", "tl.randn"]
    many = [case(f"t.py::t[{n}]", "failed", feature=name, kind="compile", message="no") for n, name in enumerate(names)]
    page = open_report(run(*matrix_run().cells, cell(*many)))
    for words, cause in (
        ("randn", "could not compile"),
        ("TRITON_ALL_BLOCKS_PARALLEL", "spare slots"),
        ("unexpected", "could not compile"),
        ("known lowering", "divisor's sign"),
    ):
        page.get_by_label("Search findings").fill(words)
        expect(found(page)).to_have_text([re.compile(cause)])
    for words, count in (("unavailable", 8), ("TRITON_ALL_BLOCKS_PARALLEL known test_grid", 12), ("no kernel", 24)):
        page.get_by_label("Search tests").fill(words)
        expect(page.locator("#tests").get_by_role("status")).to_have_text(f"{count} results")
    for words, feature in (("TRITON_ALL_BLOCKS_PARALLEL", "launch.grid"), ("unavailable", "libdevice.asin")):
        page.get_by_label("Search features").fill(words)
        expect(page.locator("#features tbody th code")).to_have_text([feature])


def test_the_page_opens_with_ones_own_failures_and_blames_as_the_terminal_does(open_report):
    origin = replace(OWN, pytest_args=("-p", "mine", "unit/test_k.py"))
    page = open_report(run(own_cell(RIGHT, *OWN_MISTAKES, provenance=origin)))
    expect(page.locator("main > section").first).to_have_id("findings")
    expect(page.locator("#findings h3")).to_have_text(["Faults of the tests or their kernels"])
    expect(page.locator(".point.avoid")).to_have_count(0)
    card = page.locator(".finding", has_text="tests/test_k.py:7")
    expect(card).to_contain_text("at index (63,)")
    card.click()
    expect(page.locator("#panel .copyable pre")).to_have_text(f"{OWN.rerun} -- 'test_k.py::test_scale[2]' -p mine")


@pytest.mark.parametrize(
    ("regresses", "opening", "kinds"),
    [
        (False, "Nothing regressed. 1 fixed, 12 more buffer.", ["fixed", "more buffer"]),
        (True, "1 regressed, 1 fixed, 12 more buffer.", ["regressed", "fixed", "more buffer"]),
    ],
)
def test_a_comparison_opens_with_counts_and_has_buffers_last(open_report, tmp_path, regresses, opening, kinds):
    both = upgrade_run(tmp_path, regresses)
    diff = diff_pairs(pair_cells(both.cells[1:], both.cells[:1], {}), before="old", after="new")
    for result in (both, replace(both, cells=both.cells[:1], diff=diff)):
        page = open_report(result)
        expect(page.locator("#changes > p").first).to_have_text(opening)
        assert page.locator("#changes li .tag").all_inner_texts()[: len(kinds)] == kinds


def test_the_view_by_kernel_marks_what_changed_between_two_stacks_and_links_by_name(open_report, tmp_path):
    result = upgrade_run(tmp_path)
    page = open_report(result)
    expect(page.locator("#kernels .changed")).to_have_text(["unified buffer 849,344 -> 1,305,472 bits"])
    page.locator("#kernels").get_by_role("link", name="softmax").click()
    place = page.evaluate("location.hash")
    assert place.startswith("#kernel=softmax")
    expect(open_report(result, place).locator("#panel-title")).to_have_text("softmax")


def test_a_link_to_a_section_is_its_name(open_report):
    page = open_report(matrix_run())
    page.get_by_role("link", name="Features").click()
    page.mouse.wheel(0, 60)
    page.wait_for_function("history.state.page.y > 0")
    page.get_by_label("Search features").fill("exp")
    assert page.evaluate("location.hash") == "#features&features.text=exp"
    expect(open_report(matrix_run(), "#accuracy").locator("#accuracy h2")).to_be_in_viewport()


def test_a_qualification_lists_both_wheels_and_recommends_nothing_that_must_not_ship(open_report):
    built = Provenance(wheel="new.whl", wheel_sha256="ab" * 32, wheel_hashes={"triton-ascend": "1"})
    released = Provenance(wheel_hashes={"triton-ascend": "cd" * 32})
    new = run(cell(case(), case("b", "unavailable"), provenance=built))
    old = run(cell(case(), case("b"), provenance=released))
    page = open_report(qualify(Side("new", new), Side("3.2.0", old), Policy(min_evidence="host")))
    wheels = [re.compile(f"candidate is new.whl.*{'ab' * 32}"), re.compile(f"triton-ascend 3.2.0.*{'cd' * 32}")]
    expect(page.locator("#verdict > p code")).to_have_text(wheels)
    page.locator(".advice a").click()
    expect(page.locator("#panel .tag").first).to_have_text("do not ship")
    assert not re.search("with care|Install", page.locator("body").inner_text())


def test_a_stack_to_avoid_is_not_offered_and_each_verdict_has_its_evidence(open_report):
    page = open_report(matrix_run())
    expect(page.locator(".point .evidence")).to_have_text(["host"] * 3)
    expect(page.locator(".advice .tag + .evidence")).to_have_text(["host"] * 6)
    page.locator(".point.avoid .stack").first.click()
    expect(page.locator("#panel .tag + .evidence")).to_have_text("host")
    expect(page.locator("#panel")).not_to_contain_text("Install it")


def test_the_largest_error_includes_tests_that_count_no_ulp(open_report):
    def usual(name, dtype="float32"):
        figure = replace(ASIN, function=name, dtype=dtype, max_ulp=1.86, max_abs=1e-7)
        return case(f"usual[{name}-{dtype}]", feature=name, accuracy=(figure,))

    def huge(name, **figures):
        return case(f"huge[{name}-float32]", "failed", feature=name, failure=Failure(**figures))

    tests = usual("tl.sin"), usual("tl.sin", "float16"), usual("tl.cos")
    page = open_report(run(cell(*tests, huge("tl.sin", non_finite_values=1), huge("tl.cos", worst_error=2.0))))
    figures = page.locator("#accuracy tbody a")
    expect(figures).to_have_text(["inf", "1.86 or more: off by 2", "1.86"])
    figures.first.click()
    expect(page.locator("#panel-title")).to_have_text("huge[tl.sin-float32]")


def test_a_variant_that_passes_more_tests_has_an_effect(open_report):
    def variant(name, outcome, **fields):
        return cell(case(kernels="same"), case("grid", outcome), variant=name, **fields)

    plain = variant("baseline", "failed")
    judged = judge_together([plain, variant("flag", "passed")])
    assert judged[1].effect
    for cells in (judged, (plain, replace(judged[1], effect=False))):
        tile = open_report(run(*cells)).locator("[data-variant=flag]")
        expect(tile).to_contain_text("1 more passed")
        expect(tile).not_to_contain_text("no effect")


COVERED = """() => new Promise((done) => requestAnimationFrame(() => {
    const focused = document.activeElement, { left, top } = focused.getClientRects()[0];
    const seen = document.elementFromPoint(left + 2, top + 2);
    done(!focused.closest("nav, thead, .panel-bar") && (!seen || Boolean(seen.closest("nav, thead, .panel-bar"))));
}))"""


def test_the_focus_stays_clear_of_sticky_headers(page, open_report):
    page.set_viewport_size({"width": 1280, "height": 400})
    open_report(run(cell(*(case(f"t{n}", feature=f"tl.f{n}") for n in range(30)))))
    for place in ("#features tbody a", "#panel .results a"):
        if "panel" in place:
            page.locator(".cell").click()
        page.locator(place).last.focus()
        for _ in range(14):
            page.keyboard.press("Shift+Tab")
            assert not page.evaluate(COVERED)
