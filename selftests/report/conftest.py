import pytest

from ascend_matrix.report.write import write_reports
from selftests.support.browser import EXECUTABLE, chromium


@pytest.fixture(scope="module")
def browser():
    if EXECUTABLE is None:
        pytest.skip("Chromium is not on PATH")
    with chromium() as launched:
        yield launched


@pytest.fixture
def page(browser):
    """A page whose script may raise no error."""
    opened, errors = browser.new_page(), []
    opened.on("pageerror", lambda error: errors.append(error))
    yield opened
    opened.close()
    assert not errors


@pytest.fixture
def open_report(page, tmp_path):
    """Open a run's page offline. It may ask for nothing but itself."""
    page.context.set_offline(True)
    requests = []
    page.on("request", lambda request: requests.append(request.url))

    def write_and_open(result, place=""):
        write_reports(result, tmp_path)
        requests.clear()
        page.goto("about:blank")
        page.goto((tmp_path / "index.html").as_uri() + place)
        assert requests == [(tmp_path / "index.html").as_uri()]
        return page

    return write_and_open
