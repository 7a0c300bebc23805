"""Inexact math functions: their accuracy, their special values, and arguments far from the usual."""

import dataclasses

import numpy as np
import pytest
import scipy.special
from harness.accuracy import Function, decades, span
from harness.compare import check
from harness.inputs import FLOATS, tensor
from harness.tables import case

from test_common import as_numpy, assert_within

SINGLE = FLOATS[:1]
NO_BFLOAT16 = FLOATS[:2]
POSITIVE = decades(1e-3, 1e3)
WIDE = (1e-30, 6e4, 1e30)
GROWING = (-200, -80, 10, 80, 200)
LARGE = (200, -200, 1e30, -1e30)
SIGNED = (1e-30, *LARGE)
TURNS = (100, -100, 6e4)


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
    Function("tl.sin", np.sin, (span(-10, 10),), extremes=TURNS),
    Function("tl.cos", np.cos, (span(-10, 10),), extremes=(1e-30, *TURNS)),
    Function("tl.tanh", np.tanh, (span(-6, 6),), extremes=LARGE),
    Function("tl.erf", scipy.special.erf, (span(-4, 4),), extremes=LARGE),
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
    Function("libdevice.tan", np.tan, (span(-1.5, 1.5),), NO_BFLOAT16, extremes=TURNS),
    Function("libdevice.sinh", np.sinh, (span(-10, 10),), extremes=(*GROWING, 89, -89)),
    Function("libdevice.cosh", np.cosh, (span(-10, 10),), extremes=(*GROWING, 89, -89)),
    Function("libdevice.asinh", np.arcsinh, (span(-10, 10),), extremes=LARGE),
    Function("libdevice.acosh", np.arccosh, (span(1, 100),), extremes=(0.5, 6e4, 1e30, -1e30)),
    Function("libdevice.atanh", np.arctanh, (span(-0.99, 0.99),), extremes=(1.01, -2)),
    Function("libdevice.expm1", np.expm1, (span(-5, 5),), extremes=GROWING),
    Function("libdevice.log1p", np.log1p, (span(-0.99, 10),), NO_BFLOAT16, extremes=(6e4, 1e30, -2)),
    Function("libdevice.log10", np.log10, (POSITIVE,), SINGLE, extremes=WIDE),
    Function("libdevice.reciprocal", np.reciprocal, (POSITIVE,), NO_BFLOAT16, extremes=SIGNED),
    Function("libdevice.pow", np.power, (decades(0.1, 10), span(-4, 4)), extremes=(-3, -2, 0.5, 2, 200)),
    Function(
        "libdevice.ldexp",
        lambda x, y: x * 2**y,
        (span(-4, 4), span(-8, 8).round()),
        NO_BFLOAT16,
        forms=("x, y.to(tl.int32)", "x, y"),
    ),
    Function("libdevice.hypot", np.hypot, (span(-10, 10),) * 2, extremes=(1e-30, 300, 1e30)),
    Function("libdevice.div_rz", np.divide, (span(-10, 10), POSITIVE), SINGLE),
    Function("libdevice.erfinv", scipy.special.erfinv, (span(-0.999, 0.999),), SINGLE, extremes=(1.01, -2)),
    Function("libdevice.lgamma", lgamma, (span(0.01, 20),), SINGLE, extremes=(-2.5, 1e-30, 30, 100, 1e30)),
    Function("libdevice.cyl_bessel_i0", bessel_i0, (span(-10, 10),), NO_BFLOAT16, extremes=GROWING),
]


def named(*names):
    return [function for function in FUNCTIONS if function.name.rpartition(".")[2] in names]


def functions(rows, dtypes=FLOATS):
    cases = [
        case(function.name, function, dtype, words=[function.name, dtype], default=dtype == "float32")
        for function in rows
        for dtype in function.dtypes
        if dtype in dtypes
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


@functions(named("sin", "tan", "sinh", "tanh", "asinh", "atanh", "erf", "erfinv", "expm1", "log1p"))
def test_near_zero(function, dtype):
    function.check_near_zero(dtype)


@functions(named("sin", "cos", "tan"), SINGLE)
def test_huge_angles(function, dtype):
    function.check_values([tensor(np.geomspace(1e8, 1e12, 40), dtype)])


@functions(named("erf", "tanh", "sigmoid", "sin", "cos"), SINGLE)
def test_never_above_one(function, dtype):
    """Not even by a last digit: sqrt(1 - y * y) would be NaN."""
    inputs = function.sweep(dtype)
    result, _ = function.run(inputs)
    check(result, as_numpy(result).clip(-1, 1), exact=True, inputs=inputs)


@functions(named("exp2"), SINGLE)
def test_powers_of_two_are_exact(function, dtype):
    inputs = [tensor(np.arange(-126, 128), dtype)]
    result, reference = function.run(inputs)
    # As a ratio, so that the error of one power can be compared with another's.
    assert_within(as_numpy(result) / reference, np.ones_like(reference), 0, [as_numpy(inputs[0])])


@functions(named("pow"), SINGLE)
def test_whole_powers(function, dtype):
    """float32 holds each of them exactly. They may be off by 4 in the last place, as CUDA documents."""
    inputs = [tensor(values.ravel(), dtype) for values in np.meshgrid([-10, -7, -3, 2, 5, 10], np.arange(8))]
    result, reference = function.run(inputs)
    steps = (as_numpy(result) - reference) / np.spacing(np.abs(reference).astype(dtype))
    assert_within(steps, np.zeros_like(steps), 4, [as_numpy(values) for values in inputs])
