"""The gamma function against SciPy."""

import numpy as np
import pytest
import scipy.special
from harness.accuracy import Function, span
from harness.inputs import tensor

pytestmark = [pytest.mark.feature("libdevice.gamma"), pytest.mark.parametrize("dtype", ["float32"])]


def reference(x):
    # SciPy's releases disagree at the negative poles; C's tgamma says NaN.
    return np.where((x < 0) & (x == np.floor(x)), np.nan, scipy.special.gamma(x))


GAMMA = Function("libdevice.gamma", reference, (span(0.01, 20),), extremes=(1e-30, 25, 30, 35, 36, 200))


def test_gamma(dtype, record_property):
    GAMMA.check_accuracy(dtype, record_property)


def test_gamma_between_the_poles(dtype):
    GAMMA.check_values([tensor(np.add.outer(np.arange(-8, 0), np.linspace(0.05, 0.95, 91)), dtype)], relative=True)


def test_gamma_special_values(dtype):
    GAMMA.check_special_values(dtype)


def test_gamma_extremes(dtype):
    GAMMA.check_extremes(dtype)


def test_gamma_with_all_blocks_parallel(dtype, monkeypatch):
    monkeypatch.setenv("TRITON_ALL_BLOCKS_PARALLEL", "1")
    # The variable is in no cache key, so this block size is used nowhere else. It gives more blocks than cores.
    GAMMA.check_values(GAMMA.sweep(dtype), block=32)
