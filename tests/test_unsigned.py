"""Unsigned integers with their top bit set. They are made in the kernel, since some releases take no such tensor."""

import numpy as np
from harness.inputs import anything, between
from harness.tables import Row, table

BYTES = (between(0, 256),) * 2
ROWS = [
    Row(
        "operator.rshift",
        "(x.to(tl.uint32) >> 3).to(tl.int32)",
        lambda x: x.astype(np.uint32) >> 3,
        (anything,),
        ("int32",),
        shapes=((64,),),
    ),
    Row(
        "tl.maximum",
        "tl.maximum(x.to(tl.uint8)[:, None], y.to(tl.uint8)[None, :]).to(tl.int32)",
        np.maximum.outer,
        BYTES,
        ("int32",),
        shapes=((32,),),
        label="broadcast",
        default=True,
    ),
]


@table(ROWS)
def test_unsigned(row, dtype, shape):
    row.run(dtype, shape)
