"""Reductions, scans and moves along an axis, in every dtype, on ragged blocks with edge values."""

import math
import random
from functools import partial

import numpy as np
import pytest
import torch
from both import compare, compiled
from edges import DTYPES, FLOATS, INTEGERS, NUMBERS, edges, filled
from harness.kernels import offsets
from traced import is_over_upstream_triton, traced

from test_common import as_numpy

# name: (code, dtypes)
OPERATIONS = {
    **{name: (f"tl.{name}(x, {{axis}}, keep_dims=True)", DTYPES) for name in ("sum", "max", "min")},
    **{name: (f"tl.{name}(x, {{axis}}, keep_dims=True)", NUMBERS) for name in ("argmax", "argmin")},
    **{name: (f"tl.{name}(x, {{axis}})", NUMBERS) for name in ("cumsum", "cumprod", "flip")},
    "xor_sum": ("tl.xor_sum(x, {axis}, keep_dims=True)", INTEGERS),
    "sort": ("tl.sort(x)", FLOATS + INTEGERS[:2]),
}
# Floats for these are such that every order gives the same result.
ACCUMULATING = ("sum", "cumsum", "cumprod")


@pytest.mark.parametrize("number", range(2))
@pytest.mark.parametrize("dtype", DTYPES)
def test_along_an_axis(dtype, number, seed):
    draw = random.Random(f"{dtype} {number} {seed}")
    shape = [draw.choice([1, 2, 3, 8]) for _ in range(draw.randrange(3))] + [draw.choice([2, 5, 16, 37, 70])]
    axis, size = draw.randrange(len(shape)), math.prod(shape)
    codes = {name: code.format(axis=axis) for name, (code, dtypes) in OPERATIONS.items() if dtype in dtypes}
    if is_over_upstream_triton():
        # It meets the faults sort-needs-power-of-two and sort-spreads-nan.
        codes.pop("sort", None)
    outputs = {
        name: torch.zeros(
            [1 if other == axis and "keep_dims" in code else length for other, length in enumerate(shape)],
            dtype=torch.int32 if "arg" in name else getattr(torch, dtype),
        )
        for name, code in codes.items()
    }

    def lines_of(names):
        for name in names:
            yield f"x = tl.load({'terms' if name in ACCUMULATING else 'xs'}{offsets(shape)})"
            yield f"tl.store(out_{name}{offsets(outputs[name].shape)}, {codes[name]})"

    # Where a NaN comes in an order is left open.
    pool = [value for value in edges(dtype) if not math.isnan(value)]
    # All values mixed, then each alone: a reduction's starting value shows only where nothing beats it.
    for values in [draw.choices(pool, k=size), *([value] for value in pool)]:
        terms = draw.choices([1, -1] * 40 + [0, np.inf, np.nan], k=size) if dtype in FLOATS else values
        inputs = {"xs": filled(values, dtype, size).reshape(shape), "terms": filled(terms, dtype, size)}
        known = partial(traced, dtype=dtype, form="axis", x=as_numpy(inputs["xs"]))
        if len(values) > 1:
            kernels = compiled(lines_of, inputs, outputs)
        compare(kernels, inputs, outputs, traced=known)
