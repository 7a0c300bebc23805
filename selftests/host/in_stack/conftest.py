import pytest
import torch

from ascend_matrix_plugin.host.launch.runner import forced
from ascend_matrix_plugin.shared import observations


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    """These tests are about our findings, and so catch them, which would fail any other test.

    One that was never raised is none that they caught.
    """
    yield
    errors = observations.current().errors
    errors[:] = [error for error in errors if error.__traceback__ is None]


@pytest.fixture
def noticed():
    """Takes what the executor has reported so far, before the plugin judges the test by it."""
    return observations.collect


@pytest.fixture
def on_linalg():
    with forced("linalg"):
        yield


@pytest.fixture
def aten():
    library = torch.library.Library("aten", "IMPL")
    yield library
    library._destroy()
