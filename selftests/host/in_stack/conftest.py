import pytest

from ascend_matrix_plugin import observations
from ascend_matrix_plugin.host.launch.choice import forced


@pytest.fixture
def noticed():
    """Takes what the executor has reported so far, before the plugin judges the test by it."""
    return observations.collect


@pytest.fixture
def on_linalg():
    with forced("linalg"):
        yield
