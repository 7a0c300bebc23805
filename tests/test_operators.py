"""Arithmetic, comparisons and bit operations."""

import numpy as np
from harness.inputs import (
    FLOATS,
    INTEGERS,
    NUMBERS,
    SPECIAL,
    Operand,
    among,
    anything,
    between,
    mixed,
    nonzero,
    ordinary,
)
from harness.tables import Row, table

ANY_TWO = (anything, anything)
DIVISION = (ordinary, nonzero)
LARGE_DIVISION = (anything, among(2, 3, -7, 100))
BITS = (*INTEGERS, "uint8", "bool")
TRUTH = (Operand(ordinary, "bool"),) * 2


def no_overflow(rng, shape, dtype):
    return (mixed(ordinary, *SPECIAL) if dtype in FLOATS else ordinary)(rng, shape, dtype)


def shift(rng, shape, dtype):
    return rng.integers(0, np.iinfo(dtype).bits, shape)


def toward_zero(x, y):
    """Triton divides integers as C does, not as Python does."""
    return (x - np.fmod(x, y)) // y


def infix(name, symbol, reference, inputs, dtypes=NUMBERS, **options):
    return Row(f"operator.{name}", f"x {symbol} y", reference, inputs, dtypes, **options)


def remainder(label, *inputs):
    return infix("mod", "%", np.fmod, inputs, FLOATS[:1], label=label, default=True, exact=False)


ARITHMETIC = [("add", "+", np.add), ("sub", "-", np.subtract), ("mul", "*", np.multiply)]
COMPARISONS = [
    ("eq", "==", np.equal),
    ("ne", "!=", np.not_equal),
    ("lt", "<", np.less),
    ("le", "<=", np.less_equal),
    ("gt", ">", np.greater),
    ("ge", ">=", np.greater_equal),
]
ROWS = [
    *(infix(*row, (no_overflow, no_overflow)) for row in ARITHMETIC),
    *(infix(*row, ANY_TWO, INTEGERS, label="wraps") for row in ARITHMETIC),
    Row("tl.add", "tl.add(x, y)", np.add, (no_overflow, no_overflow), ("int32", "float32")),
    Row("operator.neg", "-x", np.negative, (no_overflow,)),
    infix("truediv", "/", np.divide, ANY_TWO, FLOATS, relative=True),
    infix("truediv", "/", np.divide, DIVISION, INTEGERS, label="integer", out=("float32",), relative=True),
    infix("floordiv", "//", toward_zero, DIVISION, (*INTEGERS, "uint8")),
    infix("floordiv", "//", toward_zero, LARGE_DIVISION, INTEGERS, label="large", default=True),
    infix("mod", "%", np.fmod, DIVISION, (*INTEGERS, "uint8")),
    infix("mod", "%", np.fmod, LARGE_DIVISION, INTEGERS, label="large", default=True),
    remainder("large_quotient", between(1e8, 1e9), among(3, 7, 10)),
    remainder("infinite_divisor", between(0, 4), among(np.inf)),
    infix("mod", "%", np.fmod, (between(0, 4), between(0.5, 2)), FLOATS, label="positive", default=True, exact=False),
    infix("mod", "%", np.fmod, DIVISION, FLOATS, label="signed", default=True, exact=False),
    *(infix(*row, ANY_TWO, (*NUMBERS, "uint8")) for row in COMPARISONS),
    infix("and", "&", np.bitwise_and, ANY_TWO, BITS),
    infix("or", "|", np.bitwise_or, ANY_TWO, BITS),
    infix("xor", "^", np.bitwise_xor, ANY_TWO, BITS),
    Row("operator.invert", "~x", np.invert, (anything,), BITS),
    infix("lshift", "<<", np.left_shift, (anything, shift), INTEGERS),
    infix("rshift", ">>", np.right_shift, (anything, shift), (*INTEGERS, "uint8")),
    Row("operator.logical_and", "(x != 0).logical_and(y != 0)", np.logical_and, TRUTH, ("bool",)),
    Row("operator.logical_or", "(x != 0).logical_or(y != 0)", np.logical_or, TRUTH, ("bool",)),
    Row("operator.sub", "3 - x * 2", lambda x: 3 - x * 2, label="constants"),
    Row("operator.add", "x + y", np.add, (ordinary, Operand(between(-9, 9), "int8")), label="promotion"),
]


@table(ROWS)
def test_operator(row, dtype, shape):
    row.run(dtype, shape)
