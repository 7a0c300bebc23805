"""Making blocks, and changing their shape."""

import numpy as np
from harness.inputs import FLOATS, NUMBERS, Operand, anything, between, ordinary
from harness.tables import Row, table

PLANE = ((8, 16),)
PLANES = (*PLANE, (7, 23))
CUBE = ((4, 8, 16),)
MOVABLE = (*NUMBERS, "bool")
# For operations that only rename axes: one dtype of each width.
WIDTHS = ("float32", "bfloat16", "int8", "int64")
COLUMN = Operand(anything, shape=lambda m, n: (m, 1))
LINE = Operand(anything, shape=lambda m, n: (1, n))


def finite(rng, shape, dtype):
    return (ordinary if dtype in FLOATS else anything)(rng, shape, dtype)


def move(name, arguments, reference, inputs=(anything,), dtypes=MOVABLE, shapes=PLANE, **options):
    return Row(name, f"{name}({arguments})", reference, inputs, dtypes, shapes=shapes, **options)


def permute(*order):
    label = "".join(map(str, order))
    options = {"shapes": CUBE, "label": label, "default": label == "021"}
    return move("tl.permute", f"x, {order}", lambda x: x.transpose(order), dtypes=WIDTHS[:2], **options)


def gather(axis, **options):
    inputs = (anything, Operand(between(0, 7), "int32"))
    return move("tl.gather", f"x, y, {axis}", lambda x, y: np.take_along_axis(x, y, axis), inputs, FLOATS, **options)


def interleave(x, y):
    return np.stack([x, y], -1).reshape(len(x), -1)


def grouped_order(x):
    """Cells in the order of a walk down the columns of each group of three rows."""
    rows, columns = x.shape
    cells = sorted(np.ndindex(rows, columns), key=lambda cell: (cell[0] // 3, cell[1], cell[0]))
    return tuple(np.reshape(part, x.shape) for part in zip(*cells, strict=True))


ROWS = [
    move("tl.arange", "5, 5 + M", lambda x: 5 + np.arange(len(x)), dtypes=("int32",), shapes=((64,), (1,), (37,))),
    move("tl.full", "(M, N), -3, x.dtype", lambda x: np.full_like(x, -3), dtypes=NUMBERS),
    move("tl.zeros", "(M, N), x.dtype", np.zeros_like, dtypes=NUMBERS),
    move("tl.zeros_like", "x", np.zeros_like, dtypes=WIDTHS),
    move("tl.broadcast", "x, y", lambda x, y: tuple(np.broadcast_arrays(x, y)), (COLUMN, LINE)),
    move("tl.broadcast_to", "x, (M, 16)", lambda x: x.repeat(16, 1), (COLUMN,), WIDTHS, PLANES),
    move("tl.expand_dims", "x, 1", lambda x: x[:, None], dtypes=WIDTHS),
    move("tl.reshape", "x, (N, M)", lambda x: x.reshape(x.shape[::-1]), dtypes=WIDTHS, shapes=PLANES),
    move("tl.view", "x, (N, M)", lambda x: x.reshape(x.shape[::-1]), dtypes=WIDTHS, unordered=True),
    move("tl.ravel", "x", np.ravel, dtypes=WIDTHS, unordered=True),
    move("tl.trans", "x, 1, 0", np.transpose, shapes=PLANES),
    move("tl.trans", "x", np.transpose, dtypes=("float32",), label="implicit"),
    *(permute(*order) for order in [(0, 2, 1), (1, 0, 2), (1, 2, 0), (2, 0, 1), (2, 1, 0)]),
    move("tl.cat", "x, y, can_reorder=True", np.append, (anything, anything), shapes=((128,),), unordered=True),
    move("tl.join", "x, y", lambda x, y: np.stack([x, y], -1), (anything, anything)),
    move("tl.interleave", "x, y", interleave, (anything, anything)),
    move("tl.split", "x", lambda x: (x[..., 0], x[..., 1]), shapes=((8, 16, 2),)),
    move("tl.flip", "x, 1", np.fliplr, (finite,), NUMBERS),
    move("tl.flip", "x, 1", np.fliplr, dtypes=FLOATS, label="special", default=True),
    move("tl.flip", "x, 0", np.flipud, (finite,), ("float32",), label="axis0"),
    move("libdevice.flip", "x, 1", np.fliplr, dtypes=WIDTHS),
    gather(1, shapes=PLANES),
    gather(0, label="axis0"),
    move(
        "tl.swizzle2d",
        "tl.arange(0, M)[:, None], tl.arange(0, N)[None, :], M, N, 3",
        grouped_order,
        dtypes=("int32",),
    ),
]


@table(ROWS)
def test_shape(row, dtype, shape):
    row.run(dtype, shape)
