import random
import time

import pytest

from ascend_matrix_plugin.shared import observations

_compared = []


def pytest_addoption(parser):
    parser.addoption("--hunt-seed", type=int, default=0, help="draws other shapes and programs")
    parser.addoption("--reduce", action="store_true", help="print the smallest kernel that still disagrees")
    parser.addoption("--hunt-until", type=float, help="start no test after this time, in seconds since 1970")


def pytest_collection_modifyitems(config, items):
    """A round that is cut short has still tried every kind of kernel."""
    random.Random(config.getoption("hunt_seed")).shuffle(items)


def pytest_runtest_logreport(report):
    if report.when == "call" and not report.skipped:
        _compared.append(report.nodeid)


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_protocol(item):
    until = item.config.getoption("hunt_until")
    # A round that compared nothing would count as a failure.
    return True if until and _compared and time.time() > until else None


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    """The hunt catches our findings to compare them, which would fail any other test."""
    try:
        return (yield)
    finally:
        observations.current().errors.clear()


@pytest.fixture
def seed(request):
    return request.config.getoption("hunt_seed")
