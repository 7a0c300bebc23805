"""Sizes, markers and probing. The suite needs pytest, NumPy, SciPy, torch and a Triton, and no plugin."""

import os
import sys
from pathlib import Path

import pytest

# The harness is in this folder, and test_common is beside it.
sys.path += map(str, Path(__file__).resolve().parents[:2])


def pytest_addoption(parser):
    group = parser.getgroup("kernel suite")
    group.addoption("--full", action="store_true", help="run every dtype and shape (or set ASCEND_MATRIX_FULL=1)")
    group.addoption("--untested", action="store_true", help="list the installed Triton's functions that have no test")


def pytest_configure(config):
    config.addinivalue_line("markers", "feature(name): the API under test, such as tl.cumprod")
    config.addinivalue_line("markers", "full: a test of the full size only")
    if config.getoption("untested", False):
        config.option.collectonly = True


def _features(item):
    return [marker.args[0] for marker in item.iter_markers("feature")]


# The harness is imported inside the hooks: a plugin may have to choose the device before torch and Triton load.
@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    if not (config.getoption("full", False) or os.environ.get("ASCEND_MATRIX_FULL") == "1"):
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("full")])
        items[:] = [item for item in items if not item.get_closest_marker("full")]
    if config.getoption("untested", False):
        from harness import coverage

        report, complete = coverage.report({feature for item in items for feature in _features(item)})
        config.get_terminal_writer().line(f"\n{report}")
        items.clear()
        pytest.exit("no test was run", returncode=0 if complete else 1)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    from harness import probing

    with probing.refusals_as_unavailable():
        return (yield)


@pytest.fixture(autouse=True)
def _feature_is_present(request):
    from harness import probing

    for feature in _features(request.node):
        probing.locate(feature)
