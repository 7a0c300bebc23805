"""index.html in real Chromium."""

from dataclasses import replace

import pytest
from playwright.sync_api import expect

from ascend_matrix.plan.policy import Policy
from ascend_matrix.results.compare.gate import Side, qualify
from ascend_matrix.results.record.records import Attempt, BuildChange, Evidence, IrChange, Outcome, Provenance
from selftests.support.records import HOSTILE, SPELLED_OUT, case, cell, run, unstarted
from selftests.support.sample_run import FLAG, matrix_run, run_saying, sample_run

PHONE = {"width": 390, "height": 664}


def open_cell(page, stack, variant="baseline"):
    row = page.locator(".matrix tbody").filter(has=page.locator("th", has_text=stack))
    row.locator(f"[data-variant='{variant}'] a").click()
    return page.locator("#panel")


def pasted(page):
    page.keyboard.press("Escape")
    field = page.get_by_label("Search tests")
    field.press("Control+V")
    return field.input_value()


def comparison():
    """Nine tests that now fail, one that became unavailable, and one that was fixed."""

    def side(label, *outcomes):
        names = [
            "test_abs.py::test_abs",
            *(f"test_scan.py::test_cumprod[{n}]" for n in range(9)),
            "test_mod.py::test_mod",
        ]
        features = ["tl.abs", *["tl.cumprod"] * 9, "operator.mod"]
        tests = (case(name, outcome, feature=one) for name, one, outcome in zip(names, features, outcomes, strict=True))
        origin = Provenance(wheel=f"{label}.whl", wheel_sha256=label * 8, wheel_hashes={"triton-ascend": label})
        return Side(label, run(cell(*tests, provenance=origin)))

    new, old = side("new", "unavailable", *["failed"] * 9, "passed"), side("old", *["passed"] * 10, "failed")
    return qualify(new, old, Policy(min_evidence="host"))


@pytest.mark.parametrize("size", [PHONE, {"width": 1280, "height": 720}])
def test_the_first_screen_has_the_answer(page, open_report, size):
    page.set_viewport_size(size)
    open_report(matrix_run())
    for heading, name in (
        ("Use", "torch2.7.1-cann8.5.0"),
        ("Avoid", "cann9.0.0"),
        ("Avoid", "cann9.1.0"),
        ("Leave off", FLAG),
    ):
        point = page.locator(".point").filter(has=page.locator("h3", has_text=heading))
        expect(point.locator(".stack", has_text=name)).to_be_in_viewport(ratio=1)
    assert page.evaluate("document.documentElement.scrollWidth") <= size["width"]


def test_equal_cells_fold_and_a_miscompiling_flag_stands_out(open_report):
    page = open_report(matrix_run())
    expect(page.locator(".matrix thead th")).to_have_count(4)
    expect(page.locator(".matrix .cell.worse .contrast")).to_have_text(["miscompiles 2 tests"] * 3)
    expect(page.locator(".matrix tbody").nth(1)).to_contain_text("the same as stack 1")
    expect(page.locator("#features tbody tr").first).to_contain_text(f"does not pass with {FLAG}")
    panel = open_cell(page, "cann9.0.0", FLAG)
    expect(panel.locator(".results").first.locator("code")).to_have_text(
        [f"test_grid.py::test_add[{n}]" for n in (41, 81)]
    )
    panel.get_by_role("link", name="extern-libs", exact=True).click()
    expect(page.locator("#panel-title")).to_have_text("ta3.2.0-torch2.7.1-cann9.0.0 / extern-libs")


def test_a_stack_has_its_install_commands_and_warnings(open_report):
    page = open_report(matrix_run())
    page.get_by_role("link", name="Install it").click()
    page.get_by_role("button", name="Copy").click()
    assert "torch-npu==2.7.1.post2" in pasted(page)
    page.locator(".point.avoid .stack").first.click()
    expect(page.locator("#panel .note")).to_contain_text(["No kernel runs on hardware.", "Declared together."])


def test_a_finding_reruns_the_cell_from_which_it_was_opened(open_report):
    page = open_report(matrix_run())
    for stack in ("ta3.2.0rc2-torch2.6.0-cann8.2.RC1", "ta3.2.0rc4-torch2.7.1-cann8.3.RC1"):
        for variant in ("baseline", FLAG):
            panel = open_cell(page, stack, variant)
            panel.get_by_text("float % takes the divisor's sign").click()
            expect(panel.locator(".copyable pre")).to_have_text(
                f"ascend-matrix matrix --stack={stack} --variant={variant} -- test_mod.py::test_mod"
            )
            page.keyboard.press("Escape")


def test_a_test_says_what_its_result_rests_on(open_report):
    page = open_report(matrix_run())
    expect(page.locator("#features tr", has_text="tl.exp")).to_contain_text("stand-in: exp")
    expect(page.locator("#unchecked")).to_contain_text("of which 16 fell back")
    page.get_by_text("Not checked by the compiler's output", exact=True).click()
    page.locator("#unchecked li", has_text="over the budget").get_by_role("link").click()
    expect(page.locator("#panel").get_by_role("status")).to_have_text("16 results")
    page.locator("#panel .results a").first.click()
    expect(page.locator("#panel dl")).to_contain_text("ExecutorlinalgFell backover the budget")
    page.keyboard.press("Escape")
    page.get_by_label("Result", exact=True).select_option(label="passed with no kernel")
    expect(page.locator("#tests").get_by_role("status")).to_have_text("24 results")


def test_search_and_filters(open_report):
    page = open_report(matrix_run())
    count = page.locator("#tests").get_by_role("status")
    page.get_by_label("Search tests").fill("ASIN float32")
    expect(count).to_have_text("24 results")
    page.get_by_label("Result", exact=True).select_option("unavailable")
    page.get_by_label("Variant", exact=True).select_option(FLAG)
    expect(count).to_have_text("2 results")
    page.get_by_label("Stack", exact=True).select_option("1")
    expect(count).to_have_text("0 results")
    page.get_by_label("Search features").fill("asin")
    page.locator("#features tbody a", has_text="unavailable").click()
    expect(page.locator("#panel .results .tag")).to_have_text(["unavailable"] * 4)


def test_an_accuracy_figure_shows_its_input_and_leads_to_its_test(open_report):
    page = open_report(matrix_run())
    page.get_by_label("Search functions").fill("asin float32")
    expect(page.locator("#accuracy tbody tr")).to_contain_text("24,000 at 0.99")
    page.locator("#accuracy").get_by_role("link", name="24,000").click()
    expect(page.locator("#panel-title")).to_have_text("test_asin.py::test_asin[float32]")
    expect(page.locator("#panel dl")).to_contain_text("the worst error 0.000297Boundthe worst error at most 0.0004")


def test_back_restores_the_list_and_the_place(open_report, tmp_path):
    (tmp_path / "logs").mkdir()
    (tmp_path / "logs/pytest.log").write_text("what pytest printed")
    page = open_report(run(*(replace(one, logs="logs") for one in matrix_run().cells)))
    page.get_by_text("Not checked by the compiler's output", exact=True).click()
    page.get_by_label("Search tests").fill("test_abs")
    page.get_by_label("Variant", exact=True).select_option(FLAG)
    page.locator("#tests").get_by_role("button", name="Show more").click()
    rows = page.locator("#tests li")
    rows.nth(70).scroll_into_view_if_needed()
    place, text = rows.nth(70).bounding_box(), rows.nth(70).inner_text()
    rows.nth(70).click()
    page.keyboard.press("Escape")
    expect(rows.nth(70).get_by_role("link")).to_be_focused()
    page.keyboard.press("Enter")
    page.get_by_text("pytest log").click()
    expect(page.locator("pre")).to_have_text("what pytest printed")
    page.go_back()
    expect(page.locator("#panel-title")).to_contain_text("test_abs")
    for step in (page.go_back, page.reload):
        step()
        expect(page.locator("#panel")).to_be_hidden()
        expect(page.get_by_label("Search tests")).to_have_value("test_abs")
        expect(page.locator("#tests").get_by_role("status")).to_have_text("180 results")
        expect(rows).to_have_count(125)
        assert rows.nth(70).inner_text() == text
        assert rows.nth(70).bounding_box() == pytest.approx(place, abs=1)
    page.get_by_role("link", name="Features").click()
    expect(page.locator("#features h2")).to_be_in_viewport()
    expect(rows).to_have_count(125)


def test_the_panel_keeps_the_focus_and_survives_a_selection(open_report):
    page = open_report(matrix_run())
    opener = page.locator(".cell").first
    opener.press("Enter")
    page.locator("#panel .finding").first.press("Enter")
    expect(page.locator("#panel-title")).to_be_focused()
    page.keyboard.press("Tab")
    assert page.evaluate("document.activeElement.closest('#panel-body') !== null")
    box = page.locator("#panel .copyable pre").bounding_box()
    page.mouse.move(box["x"] + 300, box["y"] + 15)
    page.mouse.down()
    page.mouse.move(50, box["y"] + 15, steps=3)
    page.mouse.up()
    expect(page.locator("#panel")).to_be_visible()
    page.mouse.click(50, 300)
    expect(page.locator("#panel")).to_be_hidden()
    expect(opener).to_be_focused()


def test_a_table_that_is_too_wide_says_so(open_report):
    page = open_report(matrix_run())
    hint = page.locator("#features").get_by_text("Scroll sideways")
    expect(hint).to_be_hidden()
    page.set_viewport_size(PHONE)
    expect(hint).to_be_visible()
    expect(page.locator("#matrix").get_by_text("Scroll sideways")).to_be_hidden()


def test_an_unknown_address_says_so(open_report):
    page = open_report(sample_run())
    places = [
        "cell=99",
        "cell=length",
        "nonsense",
        "test=none",
        "finding=99",
        "cell=1&finding=0",
        "stack=0",
        "kernel=0",
    ]
    for place in places:
        page.evaluate("place => { location.hash = place }", place)
        expect(page.locator("#panel-title")).to_have_text("Nothing is at this address")
        expect(page.locator("#panel pre")).to_contain_text(place)


def test_the_changes_follow_the_search_and_the_filter(open_report):
    page = open_report(comparison())
    changes = page.locator("#changes li")
    expect(page.locator("#changes > p").first).to_have_text("9 regressed, 1 now unavailable, 1 fixed.")
    expect(changes.locator(".tag")).to_have_text([*["regressed"] * 9, "now unavailable"])
    page.locator("#changes").get_by_label("Result").select_option("regressed")
    expect(changes).to_contain_text([*["now failed"] * 9, "now unavailable"])
    expect(page.locator("#tests").get_by_role("status")).to_have_text("10 results")
    page.locator("#tests").get_by_label("Result").select_option("fixed")
    expect(changes).to_contain_text(["test_mod"])
    expect(changes).to_have_count(1)
    page.locator("#changes").get_by_label("Result").select_option("")
    page.get_by_label("Search tests").fill("cumprod")
    expect(changes).to_have_count(9)
    expect(page.get_by_label("Search changes")).to_have_value("cumprod")


def test_each_blocker_is_a_link_and_shows_both_sides_and_what_changed(open_report):
    result = comparison()
    changed = IrChange(kernel="scan", stage="linalg", diff="@@ -1 +1 @@\n-arith.mulf\n+arith.addf")
    changes = tuple(replace(change, ir=changed) for change in result.diff.changes)
    builds = (BuildChange(before="old", after="new", changed=("triton/language/standard.py",)),)
    page = open_report(replace(result, diff=replace(result.diff, changes=changes, builds=builds)))
    expect(page.locator("#verdict h2")).to_contain_text("do not ship new")
    expect(page.locator("#verdict")).to_contain_text("new" * 8)
    expect(page.locator(".point.use")).to_have_count(0)
    expect(page.locator("#blocker-list li a code")).to_have_count(10)
    expect(page.locator("#blocker-list .sides dd").first).to_contain_text("passed")
    page.get_by_text("1 file changed").click()
    expect(page.get_by_text("triton/language/standard.py")).to_be_visible()
    page.locator("#verdict").get_by_text("test_cumprod[8]").click()
    expect(page.locator("#panel .sides dd")).to_contain_text(["passed", "3 of 8 values differ"])
    expect(page.locator("#panel")).to_contain_text("The IR of scan first differs in linalg")
    expect(page.locator("#panel .diff .added")).to_have_text("+arith.addf")


def test_a_ship_on_npu_evidence(open_report):
    def side(label):
        origin = Provenance(wheel_hashes={"triton-ascend": label}, full=True)
        return Side(label, run(cell(case(launches=1), evidence=Evidence.NPU, provenance=origin)))

    page = open_report(qualify(side("new"), side("old"), Policy()))
    expect(page.locator(".verdict.pass h2")).to_contain_text("ship new against old")
    expect(page.locator("#changes")).to_contain_text("No result changed.")
    expect(page.locator(".point h3")).to_have_text(["Use"])
    expect(page.locator(".cell .evidence")).to_have_text("npu")
    expect(page.locator(".evidence-note")).to_contain_text("a real NPU")


def test_flaky_and_unexpected_failures_and_cells_that_never_ran(open_report):
    attempts = (Attempt(outcome=Outcome.FAILED, message="lost a race"), Attempt(outcome=Outcome.PASSED))
    ran = cell(case("test_a.py::test_flake", attempts=attempts), case(outcome="failed", detail="E  the traceback"))
    page = open_report(run(ran, unstarted("broken", "the pins do not resolve", stack="bad"), unstarted(stack="idle")))
    expect(page.locator("header")).to_contain_text("This run fails")
    expect(page.locator(".advice .tag")).to_have_text(["not measured", "avoid", "avoid"])
    expect(page.locator("#findings .tag")).to_contain_text(["unexpected", "flaky"])
    page.locator("#tests").get_by_text("test_a.py::test_a").click()
    expect(page.locator("#panel")).to_contain_text("E  the traceback")
    page.go_back()
    page.locator("#tests").get_by_text("test_flake").click()
    expect(page.locator("#panel")).to_contain_text("1. failed lost a race")
    page.go_back()
    for stack, words in (("bad", "the pins do not resolve"), ("idle", "CANN 8.5.0 is not installed")):
        expect(open_cell(page, stack)).to_contain_text(words)
        page.go_back()


def test_users_text_stays_text(open_report):
    page = open_report(qualify(Side(HOSTILE, run_saying(HOSTILE)), Side(HOSTILE, run(cell(case(HOSTILE)))), Policy()))
    page.locator(".cell").first.click()
    page.locator("#panel .finding", has_text="unexpected").click()
    page.locator("#panel .results a").first.click()
    expect(page.locator("#panel-title")).to_have_text(SPELLED_OUT)
    expect(page.locator("#panel pre").first).to_have_text(SPELLED_OUT)
    page.get_by_role("link", name="Stack", exact=True).click()
    expect(page.locator("#panel")).to_contain_text(f"said {SPELLED_OUT}")
    assert page.evaluate("window.injected") is None
    assert page.locator("img, a[href^=javascript]").count() == 0
    assert page.locator("script").count() == 2
