import pytest

from ascend_matrix_plugin.shared import observations


def pytest_addoption(parser):
    parser.addoption("--hunt-seed", type=int, default=0, help="draws other shapes and programs")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    """The hunt catches our findings to compare them, which would fail any other test."""
    yield
    observations.current().errors.clear()


@pytest.fixture
def seed(request):
    return request.config.getoption("hunt_seed")
