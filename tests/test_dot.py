"""Matrix products of single blocks. A shape is M, N, K."""

from dataclasses import replace

import numpy as np
from harness.inputs import FLOATS, Operand, among, between, ordinary, terms
from harness.tables import Row, table

from test_common import DEVICE

LEFT = Operand(ordinary, shape=lambda m, n, k: (m, k))
RIGHT = Operand(ordinary, shape=lambda m, n, k: (k, n))
SUMS = Operand(ordinary, "float32", lambda m, n, k: (m, n))
SHAPE = ((16, 32, 64),)
SHAPES = (*SHAPE, (64, 64, 32), (7, 23, 37), (1, 1, 3))

# Upstream stores a block's scale as a biased exponent; Ascend stores the exponent itself.
BIAS, SCALE_DTYPE = (127, "uint8") if DEVICE == "cuda" else (0, "int8")
SCALES = Operand(between(BIAS - 2, BIAS + 3), SCALE_DTYPE, lambda m, n, k: (m, k // 32))


# The columns from z on are masked, and so are zeros.
MASKED_COLUMNS = """
depths, columns = tl.arange(0, K)[:, None], tl.arange(0, N)[None, :]
right = tl.load(y_ptr + depths * N + columns, mask=columns < z, other=0)
tl.sum(tl.dot(x, right, input_precision='ieee'), 1)
"""


# The depths from z on are masked, and so are ones.
PADDED_DEPTHS = """
rows, depths = tl.arange(0, M)[:, None], tl.arange(0, K)[None, :]
tl.dot(tl.load(x_ptr + rows * K + depths, mask=depths < z, other=1), y, input_precision='ieee')
"""


# The sum of z products. Causal attention has such a loop, with no turn for its first block.
SUMMED = """
total = tl.zeros((M, N), tl.float32)
for _ in range(z):
    total += tl.dot(x, y, input_precision='ieee')
tl.sum(total, 1)
"""


def dot(arguments, reference, inputs, dtypes=FLOATS, shapes=SHAPE, out="float32", **options):
    code = f"tl.dot({arguments}, input_precision='ieee')"
    return Row("tl.dot", code, reference, inputs, dtypes, shapes=shapes, out=(out,), exact=False, **options)


def counted(label, code, reference, used):
    """z is a number that the kernel learns only when it runs."""
    inputs = (*(replace(side, draw=terms) for side in (LEFT, RIGHT)), Operand(among(used), "int32", lambda *_: ()))
    options = {"shapes": SHAPE, "out": ("float32",), "label": label, "default": True, "exact": False}
    return Row("tl.dot", code, reference, inputs, ("float16", "float32"), **options)


def masked_columns(label, used):
    return counted(label, MASKED_COLUMNS, lambda x, y, z: (x @ y[:, :z]).sum(1), used)


def scaled_product(x, y, scales):
    return x * np.exp2(scales.astype(float) - BIAS).repeat(32, axis=1) @ y


def batched(operand):
    return Operand(ordinary, shape=lambda *shape: (2, *operand.shape(*shape)))


ROWS = [
    dot("x, y", np.matmul, (LEFT, RIGHT), shapes=SHAPES),
    dot("x, y", lambda x, y: x.astype(int) @ y, (LEFT, RIGHT), ("int8",), SHAPES[:3], "int32", label="integer"),
    dot("x, y, z", lambda x, y, z: x @ y + z, (LEFT, RIGHT, SUMS), label="accumulate"),
    dot("x, tl.trans(x, 1, 0)", lambda x: x @ x.T, (LEFT,), label="transposed"),
    dot("x, y", np.matmul, (batched(LEFT), batched(RIGHT)), label="batched"),
    dot(
        "x, tl.minimum(y, tl.trans(tl.maximum(x, y), 1, 0))",
        lambda x, y: x @ np.minimum(y, np.maximum(x, y).T),
        (LEFT, RIGHT),
        ("float16",),
        ((32, 32, 32),),
        label="transposed_between_clamps",
    ),
    # The cube unit works on 16 columns at a time, so the last of these masks no whole group.
    masked_columns("masked_columns", 5),
    masked_columns("masked_columns-all", 0),
    masked_columns("few_masked_columns", 21),
    counted("padded_with_ones", PADDED_DEPTHS, lambda x, y, z: x[:, :z] @ y[:z] + y[z:].sum(0), 21),
    counted("selected", "tl.where(z > 0, tl.dot(x, y, input_precision='ieee'), 0.0)", lambda x, y, z: x @ y, 1),
    counted("three_turns", SUMMED, lambda x, y, z: z * (x @ y).sum(1), 3),
    counted("no_turn", SUMMED, lambda x, y, z: z * (x @ y).sum(1), 0),
    *(
        Row(
            "tl.dot_scaled",
            f"tl.dot_scaled(x, z, '{form}', y, None, '{form}')",
            scaled_product,
            (Operand(terms, shape=LEFT.shape), Operand(terms, shape=RIGHT.shape), SCALES),
            (dtype,),
            shapes=((32, 32, 32),),
            out=("float32",),
            label=form,
            default=form == "bf16",
        )
        for dtype, form in (("bfloat16", "bf16"), ("float16", "fp16"))
    ),
]


@table(ROWS)
def test_dot(row, dtype, shape):
    row.run(dtype, shape)
