"""Conversions between every pair of dtypes, and their options."""

import numpy as np
from harness.inputs import FLOATS, INTEGERS, NUMBERS, Operand, anything, between, mixed, tensor
from harness.tables import Row, table

from test_common import as_numpy

DTYPES = (*NUMBERS, "uint8", "bool")
DEFAULT = {("float32", "float16"), ("float32", "int32"), ("int8", "bfloat16"), ("int64", "int16")}
ONE_NUMBER = Operand(between(1, 100), shape=lambda *shape: ())


def cast(source, target):
    if source in FLOATS and target not in (*FLOATS, "bool"):
        # Outside the target's range, the result is undefined.
        draw = mixed(between(0 if target == "uint8" else -127, 127), 0.5, 1.5, 2.5, 0.999)
    else:
        draw = anything
    code = f"tl.cast(x, tl.{'int1' if target == 'bool' else target})"
    options = {"label": f"to_{target}", "default": (source, target) in DEFAULT, "out": (target,)}
    return Row("tl.cast", code, lambda x: x, (draw,), (source,), **options)


def toward_zero(x):
    nearest = x.astype(np.float16)
    return np.where(np.abs(nearest) > np.abs(x), np.nextafter(nearest, np.float16(0)), nearest)


def option(label, target, argument, reference, draw, sources, default=False):
    code = f"tl.cast(x, tl.{target}, {argument})"
    return Row("tl.cast", code, reference, (draw,), sources, label=label, out=(target,), default=default)


def lost_in(narrow, label, numbers, **options):
    """What a cast there and back rounds away: kernels split a number into a high and a low part in this way."""
    code = f"x - x.to(tl.{narrow}).to(tl.float32)"
    options |= {"label": f"{label}_{narrow}", "default": narrow == "float16"}
    return Row("tl.cast", code, lambda x: x - as_numpy(tensor(x, narrow)), (numbers,), ("float32",), **options)


ROWS = [
    *(cast(source, target) for source in DTYPES for target in DTYPES if source != target),
    option("bits", "int32", "bitcast=True", lambda x: x.astype("f4").view("i4"), between(-9, 9), ("float32",), True),
    option("bits", "float16", "bitcast=True", lambda x: x.view("f2"), anything, ("int16",)),
    option("rtz", "float16", "fp_downcast_rounding='rtz'", toward_zero, between(-100, 100), ("float32",), True),
    option("saturate", "int8", "overflow_mode='saturate'", lambda x: x.clip(-128, 127), anything, INTEGERS[::2]),
    *(lost_in(narrow, "through", between(1, 100)) for narrow in FLOATS[1:]),
    *(lost_in(narrow, "scalar_through", ONE_NUMBER, shapes=((1,),)) for narrow in FLOATS[1:]),
]


@table(ROWS)
def test_cast(row, dtype, shape):
    row.run(dtype, shape)
