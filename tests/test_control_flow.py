"""Loops, branches and calls, and the hints that must change no result."""

import numpy as np
import triton
import triton.language as tl
from harness.inputs import Operand, among, counting, terms
from harness.tables import Row, table

TWO = ("float32", "int32")
SUM_OF_ROWS = """
total = tl.zeros((N,), x_ptr.dtype.element_ty)
for row in {}:
    total += tl.load(x_ptr + row * N + tl.arange(0, N))
total
"""
BRANCHES = """
if y > 4:
    x = x * 2
elif y > 0:
    x = x + 1
else:
    x = -x
x
"""
WHILE = """
while y > 0:
    x += 2
    y -= 2
x
"""
WHILE_LOADING = """
places = tl.arange(0, M)[:, None] * N + tl.arange(0, N)[None, :]
while y > 0:
    x = tl.load(x_ptr + places, mask=tl.arange(0, M)[:, None] < y, other=2)
    y -= 2
x
"""
NESTED = """
for outer in range(y):
    for inner in range(outer):
        if inner % 2 == 0:
            x += 1
x
"""
# Each turn uses the row that the turn before it loaded.
LOADING_AHEAD = """
row, total = tl.load(x_ptr + tl.arange(0, N)), tl.load(x_ptr + 7 * N + tl.arange(0, N))
for turn in range(y):
    if y > 2:
        total += row
        row = tl.load(x_ptr + (turn + 1) * N + tl.arange(0, N))
total
"""
# As in a softmax that is computed block by block, a turn needs both the old value and the new one.
OLD_AND_NEW = """
now, moved = tl.zeros((N,), x_ptr.dtype.element_ty), tl.zeros((N,), x_ptr.dtype.element_ty)
for turn in range(y):
    if turn < y - 1:
        before, now = now, now + tl.load(x_ptr + turn * N + tl.arange(0, N))
        moved += now - before
moved
"""
MOVING_POINTER = """
pointers = x_ptr + tl.arange(0, N)
total = tl.load(pointers)
for _ in range(1, y):
    pointers += N
    total += tl.load(pointers)
total
"""
EARLY_RETURN = """
tl.store(out0_ptr + tl.arange(0, M)[:, None] * N + tl.arange(0, N)[None, :], x)
if y > 4:
    return
-x
"""
TWO_RETURNS = """
total = tl.load(x_ptr + 100)
for step in range(y):
    total += from_either_end(x_ptr, step, y - 2)
total
"""


@triton.jit
def sum_and_difference(a, b):
    return a + b, a - b


@triton.jit
def from_either_end(pointer, step, turn):
    if step < turn:
        return tl.load(pointer + step)
    return tl.load(pointer + 255 - step)


def flow(feature, code, reference, count=5, dtypes=TWO, **options):
    """y is a number that the kernel learns only when it runs."""
    inputs = (terms, Operand(among(count), "int32", lambda *shape: ()))
    return Row(feature, code, reference, inputs, dtypes, shapes=((8, 32),), exact=False, **options)


def loop(feature, iterator, rows, **options):
    return flow(feature, SUM_OF_ROWS.format(iterator), lambda x, y: x[list(rows)].sum(0), **options)


def hint(name, code):
    return Row(name, code, lambda x, y: x, (terms, Operand(counting, "int32")), ("float32",), shapes=((64,),))


ROWS = [
    loop("control.for", "range(y)", range(5)),
    loop("control.for", "range(y)", [], count=0, label="empty", default=True),
    loop("control.for", "range(y, -1, -2)", [5, 3, 1], label="downwards"),
    loop("tl.range", "tl.range(1, y, 2, num_stages=2)", [1, 3]),
    loop("tl.static_range", "tl.static_range(1, M, 3)", [1, 4, 7]),
    flow("control.for", NESTED, lambda x, y: x + 6, label="nested"),
    flow("control.for", MOVING_POINTER, lambda x, y: x[:5].sum(0), label="moving_pointer", default=True),
    flow("control.for", LOADING_AHEAD, lambda x, y: x[7] + x[:5].sum(0), label="loading_ahead"),
    flow("control.for", OLD_AND_NEW, lambda x, y: x[:4].sum(0), label="old_and_new", default=True),
    flow("control.while", WHILE, lambda x, y: x + 6),
    flow("control.while", WHILE_LOADING, lambda x, y: np.vstack([x[:1], np.full_like(x[1:], 2)]), label="loading"),
    flow("control.if", BRANCHES, lambda x, y: x * 2),
    flow("control.if", BRANCHES, lambda x, y: x + 1, count=2, label="elif", default=True),
    flow("control.if", BRANCHES, lambda x, y: -x, count=0, label="else", default=True),
    flow("control.if", "x if y > 4 else -x", lambda x, y: x, label="expression"),
    flow("control.return", EARLY_RETURN, lambda x, y: x),
    flow("control.return", EARLY_RETURN, lambda x, y: -x, count=0, label="not_taken", default=True),
    flow("control.call", "sum_and_difference(x, y)", lambda x, y: (x + y, x - y), helpers=(sum_and_difference,)),
    flow(
        "control.call",
        TWO_RETURNS,
        lambda x, y: x.flat[[100, 0, 1, 2, 252, 251]].sum(),
        helpers=(from_either_end,),
        label="two_returns",
        default=True,
    ),
    hint("tl.multiple_of", "tl.load(x_ptr + tl.multiple_of(tl.program_id(0) * M + tl.arange(0, M), M))"),
    hint("tl.max_contiguous", "tl.load(x_ptr + tl.max_contiguous(tl.program_id(0) * M + tl.arange(0, M), M))"),
    hint("tl.max_constancy", "x * tl.max_constancy(y // M + 1, M)"),
    hint("tl.assume", "tl.assume(tl.program_id(0) >= 0)\nx"),
    Row(
        "tl.debug_barrier",
        "tl.store(y_ptr + tl.arange(0, M), x)\ntl.debug_barrier()\ntl.load(y_ptr + M // 2 + tl.arange(0, M // 2))",
        lambda x, y: np.split(x, 2)[1],
        (terms, terms),
        ("float32",),
        shapes=((256,),),
    ),
]


@table(ROWS)
def test_control_flow(row, dtype, shape):
    row.run(dtype, shape)
