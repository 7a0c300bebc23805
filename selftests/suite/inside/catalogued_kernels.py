"""The catalogue's kernels and rewrites, on the stack. test_catalogued_kernels.py hands the catalogue in."""

import json
import os

import pytest
from test_workarounds import WAYS

from ascend_matrix_plugin.hooks import known_faults
from ascend_matrix_plugin.shared import observations

GIVEN = json.loads(os.environ["CATALOGUE"])
STRIKING = [fault for fault in GIVEN["faults"] if fault["strikes"]]
known_faults.watch_for(GIVEN["signs"])


def each(faults):
    return pytest.mark.parametrize("fault", faults, ids=lambda fault: fault["id"])


def is_named(fault):
    return any(f"`{fault['id']}`" in warning for warning in observations.current().warnings)


@each(GIVEN["faults"])
def test_the_rewrite_that_is_shown_is_the_one_that_is_tested(fault):
    assert fault["rewrite"] == WAYS[fault["way"]][1]


@each(STRIKING)
def test_the_rewrite_passes_and_is_not_warned_of(fault):
    checker, rewrite = WAYS[fault["way"]]
    checker(rewrite)
    assert not is_named(fault)


@each(STRIKING)
def test_the_kernel_fails_the_same_check(fault):
    checker, _ = WAYS[fault["way"]]
    with pytest.raises((AssertionError, observations.LaunchRefused)):
        checker(fault["kernel"])
    assert is_named(fault) == fault["has_sign"]
    # What the kernel did wrong is no finding of this test.
    observations.collect()
