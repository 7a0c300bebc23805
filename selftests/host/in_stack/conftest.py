import pytest

from ascend_matrix_plugin.host.launch.runner import forced
from ascend_matrix_plugin.shared import observations


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    """These tests are about our findings, and so catch them, which would fail any other test."""
    yield
    observations.current().errors.clear()


@pytest.fixture
def noticed():
    """Takes what the executor has reported so far, before the plugin judges the test by it."""
    return observations.collect


@pytest.fixture
def on_linalg():
    with forced("linalg"):
        yield
