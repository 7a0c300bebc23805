"""index.html in real Chromium."""

import pytest
from playwright.sync_api import expect

from ascend_matrix.plan.policy import Policy
from ascend_matrix.report.write import write_reports
from ascend_matrix.results.gate import Side, qualify
from ascend_matrix.results.merge import select_cells
from selftests.support.browser import EXECUTABLE, chromium
from selftests.support.records import HOSTILE, SPELLED_OUT, case, cell, run
from selftests.support.sample_run import run_saying, sample_run

pytestmark = pytest.mark.skipif(EXECUTABLE is None, reason="Chromium is not on PATH")


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture
def open_report(browser, tmp_path):
    """Open a run's page offline. It may raise no error, and ask for nothing outside its folder."""
    page = browser.new_page(offline=True)
    errors, requests = [], []
    page.on("pageerror", lambda error: errors.append(error))
    page.on("request", lambda request: requests.append(request.url))

    def write_and_open(result):
        write_reports(result, tmp_path)
        page.goto((tmp_path / "index.html").as_uri())
        assert requests == [page.url]
        return page

    yield write_and_open
    page.close()
    assert not errors


def test_from_cell_to_finding_to_test_to_log(open_report, tmp_path):
    log = tmp_path / "logs/ta3.2.0/baseline/pytest.log"
    log.parent.mkdir(parents=True)
    log.write_text("what pytest printed")
    page = open_report(sample_run())
    panel = page.locator("#panel")
    page.locator(".cell").first.click()
    panel.get_by_text("traced to the stack").click()
    expect(panel.get_by_role("status")).to_have_text("2 results")
    panel.get_by_text("test_grid.py::test_large").click()
    expect(panel).to_contain_text("E  the traceback")
    expect(panel).to_contain_text("--stack s -- test_grid.py::test_large")
    page.go_back()
    expect(page.locator("#panel-title")).to_have_text("traced to the stack")
    page.keyboard.press("Escape")
    expect(panel).to_be_hidden()
    page.locator(".cell").first.click()
    panel.get_by_text("test_grid.py::test_large").click()
    expect(page.locator("#panel-title")).to_have_text("test_grid.py::test_large")
    panel.get_by_text("pytest log").click()
    expect(page.locator("body")).to_have_text("what pytest printed")


def test_the_grid_reads_without_colour_and_fits_a_phone(open_report):
    page = open_report(sample_run())
    first = page.locator(".matrix tbody").first
    for words in ("partial", "host", "2 known", "default", "Declared together.", "No kernel runs on hardware."):
        expect(first).to_contain_text(words)
    expect(page.locator("#features tr", has_text="libdevice.gamma")).to_contain_text("since 3.2.0")
    expect(page.locator("#accuracy figcaption")).to_have_text(["libdevice.asin float32", "tl.exp float32, stand-in"])
    expect(page.locator("#accuracy tr", has_text="tl.exp")).to_contain_text("stand-in")
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    assert page.locator("#matrix .scroll").evaluate("box => box.scrollWidth <= box.clientWidth")


def test_search_and_filters(open_report):
    page = open_report(sample_run())
    count = page.locator("#tests").get_by_role("status")
    expect(count).to_have_text("20 results")
    page.get_by_label("Search tests").fill("GAMMA")
    expect(count).to_have_text("4 results")
    page.get_by_label("Result", exact=True).select_option("unavailable")
    page.get_by_label("Variant", exact=True).select_option("parallel")
    expect(count).to_have_text("1 result")
    page.get_by_label("Stack", exact=True).select_option("ta3.2.0")
    expect(count).to_have_text("0 results")
    page.get_by_label("Search features").fill("asin")
    expect(page.locator("#features tbody tr:visible")).to_have_count(1)
    page.locator("#features tbody tr:visible a").last.click()
    expect(page.locator("#panel .results .tag")).to_have_text(["unavailable"] * 2)


def test_a_long_list_is_drawn_a_part_at_a_time(open_report):
    page = open_report(run(cell(*(case(f"t{number}") for number in range(99)), case("last", "failed"))))
    rows = page.locator("#tests li")
    expect(rows).to_have_count(25)
    expect(rows.first).to_contain_text("last")
    page.get_by_role("button", name="Show more").click()
    expect(rows).to_have_count(100)


def test_the_verdict_and_the_diff(open_report):
    sides = (Side(release, select_cells(sample_run(), [f"ta{release}"])) for release in ("3.2.0rc4", "3.2.0"))
    page = open_report(qualify(*sides, Policy(min_evidence="host")))
    expect(page.locator("#verdict h2")).to_contain_text("do not ship 3.2.0rc4")
    expect(page.locator("#changes")).to_contain_text("triton-ascend 3.2.0 -> 3.2.0rc4")
    page.locator("#verdict").get_by_text("test_gamma.py::test_gamma").click()
    expect(page.locator("#panel .summary .tag")).to_have_text("unavailable")


def test_users_text_stays_text(open_report):
    result = run_saying(HOSTILE)
    page = open_report(qualify(Side(HOSTILE, result), Side(HOSTILE, run(cell(case(HOSTILE)))), Policy()))
    page.locator(".cell").first.click()
    page.locator("#panel .finding").first.click()
    page.locator("#panel .results a").first.click()
    expect(page.locator("#panel-title")).to_have_text(SPELLED_OUT)
    expect(page.locator("#panel pre").first).to_have_text(SPELLED_OUT)
    assert page.evaluate("window.injected") is None
    assert page.locator("img, a[href^=javascript]").count() == 0
    assert page.locator("script").count() == 2
