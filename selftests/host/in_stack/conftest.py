import pytest

from ascend_matrix_plugin import observations


@pytest.fixture
def noticed():
    """Takes what the executor has reported so far, before the plugin judges the test by it."""
    return observations.collect
