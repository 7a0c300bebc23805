"""Reductions along an axis, and over a whole block."""

import numpy as np
import scipy.special
import triton
import triton.language as tl
from harness.inputs import FLOATS, INTEGERS, NUMBERS, Operand, anything, between, mixed, ordinary, terms
from harness.tables import Row, table

PLANE = ((8, 32),)
OTHER_SHAPES = ((7, 23), (1, 741), (4, 8, 16), (2, 3, 4, 5, 6))
TWO = ("float32", "int32")
TIED = between(-4, 5)


@triton.jit
def larger(a, b):
    return tl.maximum(a, b)


@triton.jit
def sum_and_largest(total, largest, term, candidate):
    return total + term, tl.maximum(largest, candidate)


def unbounded(rng, shape, dtype):
    if dtype in FLOATS:
        return np.where(rng.random(shape) < 0.02, rng.choice([np.inf, -np.inf], shape), ordinary(rng, shape, dtype))
    return between(np.iinfo(dtype).min, np.iinfo(dtype).max)(rng, shape, dtype)


def some_nan(rng, shape, dtype):
    return np.where(rng.random(shape) < 0.1, np.nan, ordinary(rng, shape, dtype))


def reductions(name, reference, draw, dtypes=NUMBERS, **options):
    def along(axis, dtypes, shapes, label=""):
        code = f"{name}(x, {axis})"
        return Row(name, code, lambda x: reference(x, axis), (draw,), dtypes, shapes=shapes, label=label, **options)

    return [along(1, dtypes, PLANE), along(0, dtypes, PLANE, "axis0"), along(1, dtypes[:1], OTHER_SHAPES, "axis1")]


def form(name, label, arguments, reference, draw=ordinary, dtypes=TWO, **options):
    return Row(name, f"{name}({arguments})", reference, (draw,), dtypes, shapes=PLANE, label=label, **options)


ROWS = [
    *reductions("tl.sum", np.sum, terms, exact=False),
    *reductions("tl.max", np.max, unbounded),
    *reductions("tl.min", np.min, unbounded),
    *reductions("tl.argmax", np.argmax, unbounded, out=("int32",)),
    *reductions("tl.argmin", np.argmin, unbounded, out=("int32",)),
    *reductions("tl.xor_sum", np.bitwise_xor.reduce, anything, INTEGERS),
    form("tl.sum", "whole", "x", np.sum, terms, exact=False),
    form("tl.sum", "keep_dims", "x, 1, keep_dims=True", lambda x: x.sum(1, keepdims=True), terms, exact=False),
    form("tl.sum", "special", "x, 1", lambda x: x.sum(1), mixed(terms, *[0] * 60, np.inf, np.nan), FLOATS, exact=False),
    form("tl.max", "whole", "x", np.max),
    form("tl.max", "negative", "x, 1", lambda x: x.max(1), between(-100, -1)),
    form("tl.min", "positive", "x, 1", lambda x: x.min(1), between(1, 100)),
    # Triton defines them by tl.maximum and tl.minimum, which pass over NaN.
    form("tl.max", "nan", "x, 1", lambda x: np.nanmax(x, 1), some_nan, FLOATS, default=True),
    form("tl.min", "nan", "x, 1", lambda x: np.nanmin(x, 1), some_nan, FLOATS, default=True),
    form("tl.max", "indices", "x, 1, return_indices=True", lambda x: (x.max(1), x.argmax(1)), out=(None, "int32")),
    form("tl.min", "indices", "x, 1, return_indices=True", lambda x: (x.min(1), x.argmin(1)), out=(None, "int32")),
    form("tl.argmax", "ties", "x, 1", lambda x: x.argmax(1), TIED, ("int32",)),
    form("tl.argmin", "ties", "x, 1", lambda x: x.argmin(1), TIED, ("int32",)),
    form("tl.reduce", "", "x, 1, larger", lambda x: x.max(1), helpers=(larger,)),
    form(
        "tl.reduce",
        "pair",
        "(x, x), 1, sum_and_largest",
        lambda x: (x.sum(1), x.max(1)),
        helpers=(sum_and_largest,),
        exact=False,
    ),
    Row("tl.softmax", "tl.softmax(x)", scipy.special.softmax, dtypes=FLOATS, shapes=((64,), (37,)), relative=True),
    Row(
        "tl.histogram",
        "tl.histogram(x, 32)",
        lambda x: np.bincount(x, minlength=32),
        (Operand(between(0, 32), "int32"),),
        ("int32",),
        shapes=((512,), (741,)),
    ),
]


@table(ROWS)
def test_reduction(row, dtype, shape):
    row.run(dtype, shape)
