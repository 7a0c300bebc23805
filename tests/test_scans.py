"""Scans and sorting."""

import numpy as np
import triton
import triton.language as tl
from harness.inputs import FLOATS, NUMBERS, between, factors, mixed, ordinary, terms
from harness.tables import Row, table

PLANE = ((8, 32),)
TWO = ("float32", "int32")


@triton.jit
def running_max(a, b):
    return tl.maximum(a, b).to(a.dtype)


@triton.jit
def compose(scale, shift, next_scale, next_shift):
    return scale * next_scale, shift * next_scale + next_shift


def recurrence(scales, shifts):
    """h[i] = h[i - 1] * scale[i] + shift[i]: its steps associate, but do not commute."""
    states = shifts.copy()
    for step in range(1, states.shape[1]):
        states[:, step] += states[:, step - 1] * scales[:, step]
    return np.cumprod(scales, 1), states


def scans(name, reference, draw, **options):
    def scan(label, arguments, reference, dtypes=TWO, shapes=PLANE):
        return Row(name, f"{name}(x, {arguments})", reference, (draw,), dtypes, shapes=shapes, label=label, **options)

    return [
        scan("", "1", lambda x: reference(x, 1), NUMBERS),
        scan("axis0", "0", lambda x: reference(x, 0), shapes=(*PLANE, (32,), (4, 8, 16), (23, 7))),
        scan("reverse", "1, reverse=True", lambda x: reference(x[:, ::-1], 1)[:, ::-1]),
    ]


def descending(x):
    return np.sort(x)[..., ::-1]


ROWS = [
    *scans("tl.cumsum", np.cumsum, terms, exact=False),
    *scans("tl.cumprod", np.cumprod, factors, relative=True),
    *(
        Row(
            "tl.cumsum",
            f"tl.cumsum({flags}, 0)",
            lambda x: np.cumsum(x > 0),
            dtypes=("int32",),
            shapes=((64,),),
            label=label,
            default=label == "flags",
        )
        for label, flags in (("flags", "x > 0"), ("widened_flags", "(x > 0).to(tl.int32)"))
    ),
    Row(
        "tl.associative_scan",
        "tl.associative_scan(x, 1, running_max)",
        lambda x: np.maximum.accumulate(x, 1),
        shapes=PLANE,
        helpers=(running_max,),
    ),
    Row(
        "tl.associative_scan",
        "tl.associative_scan((x, y), 1, compose)",
        recurrence,
        (between(-1, 1), ordinary),
        ("float32",),
        label="recurrence",
        shapes=PLANE,
        helpers=(compose,),
        exact=False,
    ),
    Row("tl.sort", "tl.sort(x)", np.sort, shapes=((4, 16),)),
    Row("tl.sort", "tl.sort(x, descending=True)", descending, dtypes=TWO, shapes=((4, 16), (37,)), label="descending"),
    Row(
        "tl.sort",
        "tl.sort(x)",
        np.sort,
        (mixed(ordinary, np.inf, -np.inf, 0),),
        FLOATS[:1],
        shapes=((4, 16),),
        label="infinities",
    ),
    Row("tl.topk", "tl.topk(x, 2)", lambda x: descending(x)[..., :2], dtypes=TWO, shapes=((2, 8),)),
]


@table(ROWS)
def test_scan(row, dtype, shape):
    row.run(dtype, shape)
