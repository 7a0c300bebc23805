"""The arctangent, over upstream's 1-D shapes."""

import numpy as np
import pytest
from harness.accuracy import Function, span

from test_common import TestUtils, generate_tensor

pytestmark = [pytest.mark.feature("libdevice.atan"), pytest.mark.parametrize("dtype", ["float32", "float16"])]

ATAN = Function("libdevice.atan", np.arctan, (span(-20, 20),), extremes=(6e4, -1e30))
SIZES = [size for (size,) in TestUtils.test_shape1d]


def test_atan(dtype, record_property):
    ATAN.check_accuracy(dtype, record_property)


@pytest.mark.parametrize("size", SIZES)
def test_atan_masked(dtype, size):
    ATAN.check_values([generate_tensor((size,), dtype)])


@pytest.mark.full
@pytest.mark.parametrize("size", SIZES)
def test_atan_in_one_block(dtype, size):
    ATAN.check_values([generate_tensor((size,), dtype)], block=size)


def test_atan_special_values(dtype):
    ATAN.check_special_values(dtype)


def test_atan_extremes(dtype):
    ATAN.check_extremes(dtype)


def test_atan_near_zero(dtype):
    ATAN.check_near_zero(dtype)
