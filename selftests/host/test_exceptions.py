"""What is read from an exception."""

import pickle
import urllib.error

import pytest

from ascend_matrix_plugin.shared import observations
from ascend_matrix_plugin.shared.exceptions import kind_of, machine_trouble
from ascend_matrix_plugin.shared.observations import ExecutorFault, HostGap, LaunchRefused
from ascend_matrix_plugin.shared.symptoms import Symptom


@pytest.fixture(autouse=True)
def _forget_what_was_noticed():
    yield
    observations.collect()


@pytest.mark.parametrize("kind", [HostGap, ExecutorFault])
def test_our_errors_come_out_of_a_pool_as_they_went_in(kind):
    error = kind("a scan")
    assert str(pickle.loads(pickle.dumps(error))) == str(error)


@pytest.mark.parametrize(
    ("kind", "arguments", "trouble"),
    [
        (RuntimeError, ["no data"], "a download failed"),
        (AssertionError, [], None),
        (pytest.fail.Exception, ["wrong values"], None),
        (LaunchRefused, [Symptom.OVERRUN, "writes past the end"], None),
    ],
)
def test_a_failed_download_does_not_excuse_what_the_test_found_without_it(kind, arguments, trouble):
    error = kind(*arguments)
    error.__context__ = urllib.error.URLError("no route")
    assert machine_trouble(error) == trouble


@pytest.mark.parametrize(
    ("said", "kind"),
    [
        ("error code is 507035", "device"),
        ("error code is:507015", "device"),
        ("The Inner error is reported as above.", "device"),
        ("error code is 161002", "exception"),
    ],
)
def test_a_chips_fault_is_known_in_each_of_its_wordings(said, kind):
    assert kind_of(RuntimeError(said)) == kind
