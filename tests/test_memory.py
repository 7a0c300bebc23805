"""Loads and stores: masks, strides, indirect addresses, block pointers and descriptors."""

import numpy as np
import pytest
import triton
from harness.apart import run_apart
from harness.compare import Output, check, check_each
from harness.inputs import NUMBERS, Operand, anything, between, operands, ordinary, shuffled
from harness.kernels import build
from harness.tables import Row, case, table

from test_common import as_numpy

LINE = ((64,),)
PLANE = ((8, 16),)
TWO = ("float32", "int8")
LIMIT = Operand(between(3, 8), "int32", lambda *shape: ())
GRID = "rows, columns = tl.arange(0, M)[:, None], tl.arange(0, N)[None, :]\n"


def load(label, code, reference, extra=(), dtypes=TWO, shapes=LINE, **options):
    return Row("tl.load", code, reference, (anything, *extra), dtypes, shapes=shapes, label=label, **options)


def corner(x, limit):
    rows, columns = np.indices(x.shape)
    return np.where((rows < limit) & (columns < limit + 2), x, -5)


LOADS = [
    load("", "x", np.copy, dtypes=(*NUMBERS, "uint8", "bool"), shapes=()),
    load("block", "x", np.copy, shapes=((1,), (741,), (37, 3), (7, 11, 33), (8, 4, 8, 8), (2, 3, 4, 5, 6))),
    load(
        "masked",
        GRID + "tl.load(x_ptr + rows * N + columns, mask=(rows < y) & (columns < y + 2), other=-5)",
        corner,
        [LIMIT],
        NUMBERS,
        PLANE,
        default=True,
    ),
    load(
        "scattered_mask",
        "tl.load(x_ptr + tl.arange(0, M), mask=y > 0, other=-5)",
        lambda x, y: np.where(y > 0, x, -5),
        [Operand(between(0, 2), "int32")],
    ),
    load("strided", "tl.load(x_ptr + 1 + tl.arange(0, M // 4) * 4)", lambda x: x[1::4]),
    load("backwards", "tl.load(x_ptr + (M - 1 - tl.arange(0, M)))", np.flip),
    load("repeated", "tl.load(x_ptr + tl.arange(0, M) // 4)", lambda x: x[: len(x) // 4].repeat(4)),
    load("wrapped", "tl.load(x_ptr + (tl.arange(0, M) + y) % M)", lambda x, y: np.roll(x, -y), [LIMIT]),
    load("column_major", GRID + "tl.load(x_ptr + rows + columns * M)", lambda x: x.reshape(16, 8).T, shapes=PLANE),
    load("indirect", "tl.load(x_ptr + y)", np.take, [Operand(shuffled, "int32")], NUMBERS, default=True),
    load("scalar", "tl.load(x_ptr + y)", np.take, [LIMIT], NUMBERS),
    load("hinted", "tl.load(x_ptr + tl.arange(0, M), eviction_policy='evict_last')", np.copy),
]


def broadcast_by_stride(label, left, right, **options):
    """A library that takes any strides broadcasts with one that is zero."""
    code = f"{GRID}inside = (rows < z + 8) & (columns < z + 16)\n{left} + {right}"
    lines = (Operand(ordinary, shape=lambda m, n: (m, 1)), Operand(ordinary, shape=lambda m, n: (1, n)), LIMIT)
    return Row("tl.load", code, lambda x, y, z: x + y, lines, ("float32",), shapes=PLANE, label=label, **options)


def block(name, strides):
    pointer = f"tl.make_block_ptr({name}_ptr, (z + 8, z + 16), {strides}, (0, 0), (M, N), (1, 0))"
    return f"tl.load({pointer}, boundary_check=(0, 1))"


LOADS += [
    broadcast_by_stride(
        "zero_stride",
        "tl.load(x_ptr + rows + columns * 0, inside)",
        "tl.load(y_ptr + rows * 0 + columns, inside)",
        default=True,
    ),
    broadcast_by_stride("zero_stride_block", block("x", (1, 0)), block("y", (0, 1))),
]


@table(LOADS)
def test_load(row, dtype, shape):
    row.run(dtype, shape)


ROWS, COLUMNS = 21, 48
INSIDE = "tl.minimum(top, size - 8), 16"
WINDOW = f"({ROWS}, {COLUMNS}), ({COLUMNS}, 1), ({{0}}), (8, 32), (1, 0)"
BLOCK_POINTERS = f"""
source, target = tl.make_block_ptr(x_ptr, {WINDOW}), tl.make_block_ptr(out_ptr, {WINDOW})
{{1}}
tl.store(target, tl.load(source, boundary_check=(0, 1)), boundary_check=(0, 1))
"""
ADVANCE = f"source, target = tl.advance(source, ({INSIDE})), tl.advance(target, ({INSIDE}))"
DESCRIPTOR = f"[{ROWS}, {COLUMNS}], [{COLUMNS}, 1], [8, 32]"
PLACES = f"rows, columns = top + tl.arange(0, 8)[:, None], tl.arange(0, 32)[None, :]; at = rows * {COLUMNS} + columns"
DESCRIPTORS = f"""
source = tl.make_tensor_descriptor(x_ptr, {DESCRIPTOR})
target = tl.make_tensor_descriptor(out_ptr, {DESCRIPTOR})
tl.store_tensor_descriptor(target, [{{0}}], tl.load_tensor_descriptor(source, [{{0}}]))
"""

# Each copies a part of a matrix in tiles of 8 x 32, which may overhang its edges. The rest must stay untouched.
# (feature, label, the part, code)
COPIES = [
    (
        "tl.store",
        "masked",
        np.s_[:, :19],
        f"{PLACES}\nmask = (rows < size) & (columns < 19)\ntl.store(out_ptr + at, tl.load(x_ptr + at, mask), mask)",
    ),
    (
        "tl.store",
        "scattered_mask",
        np.s_[:, :32:3],
        f"{PLACES}\ntl.store(out_ptr + at, tl.load(x_ptr + at, rows < size), (rows < size) & (columns % 3 == 0))",
    ),
    ("tl.make_block_ptr", "inside", np.s_[:, 16:], BLOCK_POINTERS.format(INSIDE, "")),
    ("tl.make_block_ptr", "overhang", np.s_[:, 32:], BLOCK_POINTERS.format("top, 32", "")),
    ("tl.advance", "inside", np.s_[:, 16:], BLOCK_POINTERS.format("0, 0", ADVANCE)),
    # Ascend supports the three only together.
    *(
        (f"tl.{verb}_tensor_descriptor", "inside", np.s_[:, 16:], DESCRIPTORS.format(INSIDE))
        for verb in ("make", "load", "store")
    ),
    ("tl.store_tensor_descriptor", "overhang", np.s_[:, 32:], DESCRIPTORS.format("top, 32")),
]


@pytest.fixture
def descriptor_memory():
    """Upstream builds a descriptor in device memory, which the caller must provide."""
    if hasattr(triton, "set_allocator"):
        triton.set_allocator(lambda size, alignment, stream: Output((size,), "int8").memory)


@pytest.mark.usefixtures("descriptor_memory")
@pytest.mark.parametrize(
    ("part", "code", "dtype"),
    [
        case(feature, part, code, dtype, words=[feature, label, dtype], default=dtype == "float32")
        for feature, label, part, code in COPIES
        for dtype in NUMBERS
    ],
)
def test_tiled_copy(part, code, dtype):
    [x] = operands([anything], (ROWS, COLUMNS), dtype)
    output = Output(x.shape, dtype)
    kernel = build(["x_ptr", "out_ptr", "size"], ["top = tl.program_id(0) * 8", code.strip()])
    kernel[(triton.cdiv(ROWS, 8),)](x.npu(), output.memory, ROWS)
    expected = np.full_like(as_numpy(x), Output.FILL)
    expected[part] = as_numpy(x)[part]
    check_each(output.check_tail, lambda: check(output.values(), expected, exact=True))


@pytest.mark.parametrize("dtype", [case("tl.store", dtype, words=[dtype], default=False) for dtype in NUMBERS])
def test_indirect_store(dtype):
    x, places = operands([anything, Operand(shuffled, "int32")], (64,), dtype)
    output = Output(x.shape, dtype)
    lines = ["index = tl.arange(0, 64)", "tl.store(out_ptr + tl.load(places_ptr + index), tl.load(x_ptr + index))"]
    build(["x_ptr", "places_ptr", "out_ptr"], lines)[(1,)](x.npu(), places.npu(), output.memory)
    check(output.read(), as_numpy(x)[places.numpy().argsort()], exact=True)


@pytest.mark.parametrize(
    ("picks", "turns"),
    [
        case("tl.load", picks, turns, words=[f"{picks}_picks", f"{turns}_turns"], default=(picks, turns) == (1, 3))
        for picks in (1, 2, 4)
        for turns in (1, 3)
    ],
)
def test_gather_under_a_scalar_mask(picks, turns):
    """Each program takes the same columns from several rows of a table."""
    height, width = 6, 8
    x, columns = operands([shuffled, Operand(shuffled, shape=lambda *_: (width,))], (height, width), "int32")
    lines = [
        f"slots = tl.arange(0, {picks})",
        f"for turn in range({turns}):",
        "    row = turn * tl.num_programs(0) + tl.program_id(0)",
        f"    exists = row < {height}",
        f"    values = tl.load(x_ptr + row * {width} + tl.load(columns_ptr + slots, exists), exists)",
        f"    tl.store(out_ptr + row * {picks} + slots, values, exists)",
    ]
    output = Output((height, picks), "int32")
    build(["x_ptr", "columns_ptr", "out_ptr"], lines)[(height // turns,)](x.npu(), columns.npu(), output.memory)
    check(output.read(), as_numpy(x)[:, as_numpy(columns)[:picks]])


def shift_right(distance):
    [whole] = operands([ordinary], (80,), "float32")
    # Sixteen elements of its storage lie before it.
    x = whole[16:]
    lines = [
        "source = tl.arange(0, 64) - size",
        "tl.store(out_ptr + tl.arange(0, 64), tl.load(x_ptr + source, mask=source >= 0, other=-5))",
    ]
    output = Output(x.shape, "float32")
    build(["x_ptr", "out_ptr", "size"], lines)[(1,)](whole.npu()[16:], output.memory, distance)
    check(output.read(), [x[place - distance].item() if place >= distance else -5 for place in range(64)], exact=True)


@pytest.mark.feature("tl.load")
def test_load_masked_from_the_left():
    shift_right(8)


@pytest.mark.feature("tl.load")
def test_masked_lanes_are_not_read():
    """No memory lies a gigabyte before the tensor, so a device faults."""
    run_apart(shift_right, 1 << 28)
