"""What Ascend adds to the language, and inline assembly."""

import numpy as np
from harness.inputs import FLOATS, NUMBERS, Operand, anything, between, ordinary, shuffled, terms
from harness.probing import takes
from harness.tables import Row, table

from test_common import DEVICE

PLANE = ((8, 16),)
SINGLE = FLOATS[:1]
PATCH = Operand(anything, shape=lambda m, n: (4, 8))
ROW_INDICES = Operand(between(0, 8), "int32", lambda m, n: (4,))
PLACE = Operand(between(0, 8), "int32", lambda m, n: (2,))
ADD = "add.s64 $0, $1, $2;" if DEVICE == "cuda" else "ADD.s64 $0, $1, $2"
PUT_REGION = "M, (M, N), (0, 0), (N, 1)" if takes("libdevice.index_put", "dst_stride") else "(M, N), (0, 0)"
HALVES = """
for half in tl.parallel(0, 2, bind_sub_block=True):
    part = half * (M // 2) + tl.arange(0, M // 2)
    tl.store(y_ptr + part, tl.load(x_ptr + part) * 2)
tl.debug_barrier()
tl.load(y_ptr + tl.arange(0, M))
"""
# The cube unit hands its product to the vector unit through memory.
HANDOVER = """
places = y_ptr + tl.arange(0, M)[:, None] * M + tl.arange(0, M)[None, :]
tl.store(places, tl.dot(x, x))
tl.sync_block_set("cube", "vector", 3)
tl.sync_block_wait("cube", "vector", 3)
tl.load(places) + 1
"""


def replaced(x, where, values):
    x = x.copy()
    x[where] = values
    return x


def call(name, arguments, reference, extra=(), dtypes=FLOATS):
    return Row(name, f"{name}({arguments})", reference, (anything, *extra), dtypes, shapes=PLANE)


def slicing(extract, insert):
    window = "(2, 8), (4, 8), (1, 1)"
    return [
        call(extract, f"x, {window}", lambda x: x[2:6, 8:], dtypes=NUMBERS),
        call(insert, f"x, y, {window}", lambda x, y: replaced(x, np.s_[2:6, 8:], y), [PATCH], NUMBERS),
    ]


def no_effect(name, arguments):
    return Row(name, f"x = x * 2\n{name}({arguments})\nx", lambda x: x * 2, dtypes=SINGLE, shapes=PLANE)


ROWS = [
    *slicing("tl.extract_slice", "tl.insert_slice"),
    # Their names in the first release.
    *slicing("tl.subview", "tl.insert"),
    call("tl.get_element", "x, (3, 5)", lambda x: x[3, 5], dtypes=NUMBERS),
    Row(
        "tl.get_element",
        "tl.get_element(tl.arange(10, 10 + M), (3,))",
        lambda x: 13,
        dtypes=("int32",),
        shapes=((8,),),
        label="of_arange",
    ),
    call("libdevice.set_element", "x, y, 9.0", lambda x, y: replaced(x, tuple(y), 9), [PLACE], SINGLE),
    call("tl.index_select", "x_ptr, y, M, N, (0, 0), (4, N)", lambda x, y: x[y], [ROW_INDICES]),
    call("libdevice.index_select_simd", "x_ptr, 0, y, (M, N), (-1, 0), (-1, N)", lambda x, y: x[y], [ROW_INDICES]),
    call(
        "libdevice.gather_out_to_ub",
        "x_ptr, y, M, 0, (N, 1), (M, N), (0, 0)",
        lambda x, y: np.take_along_axis(x, y, 0),
        [Operand(between(0, 8), "int32")],
    ),
    Row(
        "libdevice.index_put",
        f"""
        libdevice.index_put(z_ptr, y, x, 0, {PUT_REGION})
        tl.debug_barrier()
        tl.load(z_ptr + tl.arange(0, M)[:, None] * N + tl.arange(0, N)[None, :])
        """,
        lambda x, y, z: replaced(z, y, x),
        (anything, Operand(shuffled, "int32", lambda m, n: (m,)), ordinary),
        FLOATS,
        shapes=PLANE,
    ),
    no_effect("tl.compile_hint", "x, 'a_note', 7"),
    no_effect("tl.multibuffer", "x, 2"),
    no_effect("tl.sync_block_all", "'all_vector', 3"),
    Row("tl.parallel", HALVES, lambda x, y: x * 2, (ordinary, ordinary), SINGLE, shapes=((64,),)),
    *(
        Row(name, HANDOVER, lambda x, y: x @ x + 1, (terms, terms), SINGLE, shapes=((16, 16),), exact=False)
        for name in ("tl.sync_block_set", "tl.sync_block_wait")
    ),
    Row(
        "tl.inline_asm_elementwise",
        f"tl.inline_asm_elementwise('{ADD}', '=l,l,l', [x, y], tl.int64, is_pure=True, pack=1)",
        np.add,
        (ordinary, ordinary),
        ("int64",),
    ),
]


@table(ROWS)
def test_extension(row, dtype, shape):
    row.run(dtype, shape)
