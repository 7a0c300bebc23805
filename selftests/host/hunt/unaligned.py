"""Tiles whose shapes, strides, offsets and masks do not fall on the 32 bytes in which the chip moves and computes."""

import random

import pytest
import torch
from both import compare, compiled
from edges import FLOATS, SIGNED, filled
from traced import blames_the_library

# Room for the largest tile at its widest strides, so that no lane leaves a tensor.
SIZE = 12_000
LENGTHS = (1, 2, 3, 5, 7, 9, 15, 17, 31, 33)
# name: the value that is stored. They stay small whole numbers, so that no order of a sum changes a result.
RESULTS = {
    "copy": "x",
    "add": "x + y",
    "where": "tl.where(x < y, x, y + 1)",
    "cast": "(x.to(tl.{other}) * 2).to(x.dtype)",
    "largest": "y + tl.max(x, {axis}, keep_dims=True).to(x.dtype)",
    "count": "y + tl.sum((x > 0).to(tl.int32), {axis}, keep_dims=True).to(x.dtype)",
}
ATOMICS = {"float32": ["tl.atomic_add"], "float16": ["tl.atomic_add"], "int32": ["tl.atomic_add", "tl.atomic_max"]}


def lanes_of(shape):
    spreads = [", ".join(":" if other == axis else "None" for other in range(len(shape))) for axis in range(len(shape))]
    return [f"tl.arange(0, {length})[{spread}]" for length, spread in zip(shape, spreads, strict=True)]


def place(draw, shape, dense=False):
    """Offsets that no two lanes share. `shift` and `gap` are known only when the kernel runs."""
    order = list(reversed(range(len(shape))))
    if not dense and draw.random() < 0.2:
        draw.shuffle(order)
    stride, terms = "1" if dense else draw.choice("11123"), [draw.choice(["0", "1", "3", "7", "shift"])]
    for axis in order:
        terms.append(f"{lanes_of(shape)[axis]} * {stride}")
        stride = f"({stride} * {shape[axis]} + {draw.choice([0, 1, 3, 'gap'])})"
    return " + ".join(terms)


def bounds(draw, shape, axis):
    """One from above shortens the tile, and one from below also moves its start."""
    lane = lanes_of(shape)[axis]
    above, below = f"({lane} < {shape[axis]} - cut)", f"({lane} >= cut)"
    return draw.choice([[], [above], [above], [below], [above, below]])


def mask(draw, shape):
    return [bound for axis in range(len(shape)) for bound in bounds(draw, shape, axis)]


def load(pointers, inside, other=0):
    return f"tl.load({pointers}, {' & '.join(inside)}, other={other})" if inside else f"tl.load({pointers})"


def store(pointers, value, inside, how="tl.store"):
    return f"{how}({pointers}, {value}, {' & '.join(inside) or None})"


def hunt(draw, dtype, result, lines_of, names, size=SIZE):
    xs, ys = (filled([draw.randint(-3, 3) for _ in range(1009)], dtype, size) for _ in range(2))
    outputs = {name: torch.full((size,), 77, dtype=getattr(torch, result)) for name in names}
    figures = [(0, 0, 0), (1, 1, 1), (5, 3, 2), (8, 2, 40)]
    launches = [{"xs": xs, "ys": ys, "figures": torch.tensor(three, dtype=torch.int32)} for three in figures]
    start = "shift, gap, cut = tl.load(figures), tl.load(figures + 1), tl.load(figures + 2)"
    kernels = compiled(lambda names: [start, *lines_of(names)], launches[0], outputs)
    for inputs in launches:
        print("shift, gap and cut are", inputs["figures"].tolist())
        compare(kernels, inputs, outputs)


@pytest.mark.parametrize("number", range(4))
@pytest.mark.parametrize("dtype", [*FLOATS, *SIGNED])
def test_vector_work(dtype, number, seed):
    draw = random.Random(f"{dtype} {number} {seed}")
    shape = [*(draw.choice(LENGTHS[:5]) for _ in range(draw.randrange(3))), draw.choice(LENGTHS)]
    loads = []
    for name in "xy":
        inside = mask(draw, shape)
        # Other loads of int8 meet the fault strided-bytes-overrun-scratch.
        is_dense = dtype == "int8" and bool(inside)
        loads.append(f"{name} = {load(f'{name}s + {place(draw, shape, is_dense)}', inside, draw.choice([0, 2]))}")
    stores = {}
    for name in draw.sample(sorted(RESULTS), 3):
        value = RESULTS[name].format(axis=draw.randrange(len(shape)), other=draw.choice(["float32", "int32", "int16"]))
        how = draw.choice(["tl.store"] * 4 + ATOMICS.get(dtype, []))
        stores[name] = store(f"out_{name} + {place(draw, shape)}", value, mask(draw, shape), how)

    def lines_of(names):
        return [*loads, *map(stores.get, names)]

    try:
        hunt(draw, dtype, dtype, lines_of, stores)
    except AssertionError as error:
        if dtype != "int64" or blames_the_library(error):
            raise
        hunt(draw, "int32", "int32", lines_of, stores)
        print("Only int64 goes wrong, as in the fault scalar-loop-overwrites-operand")


@pytest.mark.parametrize("number", range(3))
@pytest.mark.parametrize("dtype", ["float32", "float16", "int8"])
def test_product(dtype, number, seed):
    draw = random.Random(f"product {dtype} {number} {seed}")
    m, n, k = (draw.choice(LENGTHS) for _ in range(3))
    # Other masks meet the faults dot-ignores-padding, dot-skips-masked-columns, dot-masked-from-below and
    # dot-of-nothing-is-stale.
    rows = bounds(draw, (m, n), 0)
    columns = [f"(tl.arange(0, {n})[None, :] < {n} - cut)"] * draw.randrange(2)
    depths = [f"(tl.arange(0, {k}) < tl.maximum({k} - cut, 1))"] * draw.randrange(2)
    bias = f" + tl.load(ys + shift + tl.arange(0, {n}))[None, :]" * draw.randrange(2)
    is_dense = dtype == "int8" or draw.random() < 0.7
    lines = [
        f"x = {load(f'xs + {place(draw, (m, k), is_dense)}', rows + [f'{bound}[None, :]' for bound in depths])}",
        f"y = {load(f'ys + {place(draw, (k, n), is_dense)}', columns + [f'{bound}[:, None]' for bound in depths])}",
        store(f"out_product + {place(draw, (m, n), dense=True)}", f"tl.dot(x, y){bias}", rows + columns),
    ]
    hunt(draw, dtype, "int32" if dtype == "int8" else "float32", lambda names: lines, ["product"])


@pytest.mark.parametrize("number", range(3))
@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16", "int8"])
def test_large_product(dtype, number, seed):
    """The library cuts these along their depth, and has other code for an operand that is transposed."""
    draw = random.Random(f"large product {dtype} {number} {seed}")
    m, n, k = (draw.choice([7, 16, 24, 40, 64, 100, 128, 160]) for _ in range(3))
    rows, columns = (f"(tl.arange(0, {length}) < {length} - cut)" for length in (m, n))
    masks = {"x": [rows] * draw.randrange(2), "y": [columns] * draw.randrange(2)}
    lines = []
    for name, length in (("x", m), ("y", n)):
        depth_first = draw.randrange(2)
        shape, spread = ((k, length), "[None, :]") if depth_first else ((length, k), "[:, None]")
        tile = load(f"{name}s + {place(draw, shape, dense=True)}", [bound + spread for bound in masks[name]])
        lines.append(f"{name} = {tile if depth_first == (name == 'y') else f'tl.trans({tile})'}")
    inside = [f"{bound}[:, None]" for bound in masks["x"]] + [f"{bound}[None, :]" for bound in masks["y"]]
    lines.append(store(f"out_product + {place(draw, (m, n), dense=True)}", "tl.dot(x, y)", inside))
    hunt(draw, dtype, "int32" if dtype == "int8" else "float32", lambda names: lines, ["product"], size=30_000)
