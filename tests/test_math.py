"""Inexact math functions: their accuracy, their special values, and arguments far from the usual."""

import dataclasses

import numpy as np
import pytest
import scipy.special
from harness.accuracy import Function, decades, span
from harness.inputs import FLOATS
from harness.tables import case

SINGLE = FLOATS[:1]
NO_BFLOAT16 = FLOATS[:2]
POSITIVE = decades(1e-3, 1e3)
WIDE = (1e-30, 6e4, 1e30)
GROWING = (-200, -80, 10, 80, 200)
SIGNED = (1e-30, 200, -200, 1e30, -1e30)


def lgamma(x):
    return np.where(np.isinf(x), np.inf, scipy.special.gammaln(x))


def bessel_i0(x):
    return np.where(np.isinf(x), np.inf, scipy.special.i0(x))


# Ascend's libdevice offers these under the same names.
SHARED = [
    Function("tl.exp", np.exp, (span(-10, 10),), extremes=GROWING),
    Function("tl.exp2", np.exp2, (span(-14, 14),), extremes=GROWING),
    Function("tl.log", np.log, (POSITIVE,), extremes=WIDE),
    Function("tl.log2", np.log2, (POSITIVE,), extremes=WIDE),
    Function("tl.sin", np.sin, (span(-10, 10),), extremes=(1e-30, 100, -100)),
    Function("tl.cos", np.cos, (span(-10, 10),), extremes=(1e-30, 100, -100)),
    Function("tl.tanh", np.tanh, (span(-6, 6),), extremes=SIGNED),
    Function("tl.erf", scipy.special.erf, (span(-4, 4),), extremes=SIGNED),
    Function("tl.sqrt", np.sqrt, (POSITIVE,), extremes=WIDE),
    Function("tl.sqrt_rn", np.sqrt, (POSITIVE,), extremes=WIDE),
    Function("tl.rsqrt", lambda x: 1 / np.sqrt(x), (POSITIVE,), extremes=WIDE),
    Function("tl.div_rn", np.divide, (span(-10, 10), POSITIVE), extremes=WIDE),
    Function("tl.fma", lambda x, y, z: x * y + z, (span(-1, 1),) * 3),
]
FUNCTIONS = [
    *SHARED,
    *(dataclasses.replace(function, name=function.name.replace("tl.", "libdevice.")) for function in SHARED),
    # Upstream's compiler fails on a narrower tl.fdiv. Ascend's is tested in every dtype under its other name.
    Function("tl.fdiv", np.divide, (span(-10, 10), POSITIVE), SINGLE, extremes=WIDE),
    Function("libdevice.fdiv", np.divide, (span(-10, 10), POSITIVE), extremes=WIDE),
    Function("tl.sigmoid", scipy.special.expit, (span(-10, 10),), extremes=SIGNED),
    Function("tl.math.atan2", np.arctan2, (span(-5, 5),) * 2, extremes=(200, -200, 1e-3)),
    Function("libdevice.atan2", np.arctan2, (span(-5, 5),) * 2),
    Function("libdevice.acos", np.arccos, (span(-1, 1),), extremes=(1e-30, 1.01, -2)),
    Function("libdevice.tan", np.tan, (span(-1.5, 1.5),), NO_BFLOAT16, extremes=(1e-30, 100, -100)),
    Function("libdevice.sinh", np.sinh, (span(-10, 10),), extremes=(*GROWING, 89, -89)),
    Function("libdevice.cosh", np.cosh, (span(-10, 10),), extremes=(*GROWING, 89, -89)),
    Function("libdevice.asinh", np.arcsinh, (span(-10, 10),), extremes=SIGNED),
    Function("libdevice.acosh", np.arccosh, (span(1, 100),), extremes=(0.5, 6e4, 1e30, -1e30)),
    Function("libdevice.atanh", np.arctanh, (span(-0.99, 0.99),), extremes=(1e-30, 1.01, -2)),
    Function("libdevice.expm1", np.expm1, (span(-5, 5),), extremes=GROWING),
    Function("libdevice.log1p", np.log1p, (span(-0.99, 10),), NO_BFLOAT16, extremes=(*WIDE, -2)),
    Function("libdevice.log10", np.log10, (POSITIVE,), SINGLE, extremes=WIDE),
    Function("libdevice.reciprocal", np.reciprocal, (POSITIVE,), NO_BFLOAT16, extremes=SIGNED),
    Function("libdevice.pow", np.power, (decades(0.1, 10), span(-4, 4)), extremes=(-3, -2, 0.5, 2, 200)),
    Function("libdevice.ldexp", lambda x, y: x * 2**y, (span(-4, 4), span(-8, 8).round()), NO_BFLOAT16),
    Function("libdevice.hypot", np.hypot, (span(-10, 10),) * 2, extremes=(1e-30, 300, 1e30)),
    Function("libdevice.div_rz", np.divide, (span(-10, 10), POSITIVE), SINGLE),
    Function("libdevice.erfinv", scipy.special.erfinv, (span(-0.999, 0.999),), SINGLE, extremes=(1e-30, 1.01, -2)),
    Function("libdevice.lgamma", lgamma, (span(0.01, 20),), SINGLE, extremes=(-2.5, 1e-30, 30, 100, 1e30)),
    Function("libdevice.cyl_bessel_i0", bessel_i0, (span(-10, 10),), NO_BFLOAT16, extremes=GROWING),
]


def functions(rows):
    cases = [
        case(function.name, function, dtype, words=[function.name, dtype], default=dtype == "float32")
        for function in rows
        for dtype in function.dtypes
    ]
    return pytest.mark.parametrize(("function", "dtype"), cases)


@functions(FUNCTIONS)
def test_accuracy(function, dtype, record_property):
    function.check_accuracy(dtype, record_property)


# ldexp's second operand is a whole number, which the special values are not.
@functions(function for function in FUNCTIONS if function.name != "libdevice.ldexp")
def test_special_values(function, dtype):
    function.check_special_values(dtype)


@functions(function for function in FUNCTIONS if function.extremes)
def test_extremes(function, dtype):
    function.check_extremes(dtype)
