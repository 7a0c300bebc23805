"""The faults that the hunt found, most of them in the vendor's template library, and the ways round them."""

from functools import partial

import numpy as np
import torch
from harness.compare import check
from harness.inputs import Operand, among, anything, operands, ordinary, terms
from harness.kernels import build

from test_common import as_numpy
from workarounds.checks import computes, number


def changes_from_the_third(reference, code, programs=1):
    """Each program has eight cells. The code brings y into those from z on."""
    x, y = operands([among(1, 2, 3), among(10, 20)], (programs, 8), "float32")
    cells, first = x.clone().npu(), torch.tensor([3], dtype=torch.int32).npu()
    start = ["i = tl.arange(0, 8)", "at = tl.program_id(0) * 8 + i", "z, y = tl.load(z_ptr), tl.load(y_ptr + at)"]
    build(["x_ptr", "y_ptr", "z_ptr"], [*start, code])[(programs,)](cells, y.npu(), first)
    x, y = as_numpy(x), as_numpy(y)
    check(cells.cpu(), np.where(np.arange(8) >= 3, reference(x, y), x), exact=True)


def sums_every_third_column(code):
    wide = Operand(among(*range(9)), shape=lambda m, n: (m, 3 * n + 1))
    rows = computes(lambda x, y: x[:, :45:3].sum(1) * (np.arange(8) < y), wide, number(5), shape=(8, 15))
    rows(code)


SQUARE = Operand(among(*range(-3, 4)))
clamps_a_transpose = computes(
    lambda x, y: x @ np.minimum(y, np.maximum(x, y).T),
    SQUARE,
    SQUARE,
    dtype="float16",
    shape=(32, 32),
    out=("float32",),
)


def stores(expected, tensors, z, code):
    """The code writes into a tensor of zeros, and learns z only when it runs."""
    out, last = torch.zeros(expected.shape, dtype=expected.dtype).npu(), torch.tensor([z], dtype=torch.int32).npu()
    kernel = build(["x_ptr", "y_ptr", "z_ptr", "out_ptr"], ["z = tl.load(z_ptr)", *code.splitlines()])
    kernel[(1,)](*(tensor.npu() for tensor in tensors), last, out)
    check(out.cpu(), as_numpy(expected), exact=True)


def stores_the_chosen_tile(code):
    tiles = operands([among(*range(9)), among(*range(10, 99))], (4, 12), "float32")
    stores(tiles[1], tiles, 12, code)


def multiplies_by_some_rows(code):
    x, y = operands(
        [Operand(terms, shape=lambda m, n, k: (m, k)), Operand(terms, shape=lambda m, n, k: (n, k))],
        (16, 256, 128),
        "float16",
    )
    stores(x.float() @ y.float().T * (torch.arange(256) < 200), (x, y), 200, code)


def draws_tickets(code):
    counter = torch.zeros(1, dtype=torch.int32)
    stores(torch.arange(64, dtype=torch.int32), (counter, counter), 0, code)


def spreads_a_padded_row(code):
    x = torch.arange(1, 6, dtype=torch.int16)
    stores(torch.tensor([7, 0, 7, 0, 3, 0, 7, 0, 7], dtype=torch.int16), (x, x), 2, code)


SMALL = Operand(among(*range(-3, 4)), shape=lambda *shape: (64,))


# The check, the kernel that meets the fault, and the rewrite.
FAULTS = {
    "unaligned-atomic-lost": (
        partial(changes_from_the_third, lambda x, y: x + 2 * y),
        "tl.atomic_add(x_ptr + at, y * 2, i >= z)",
        "tl.atomic_add(x_ptr + at, tl.where(i >= z, y * 2, 0.0))",
    ),
    "tickets-from-stale-cache": (
        draws_tickets,
        """
        i = tl.arange(0, 64)
        tl.store(out_ptr + i, tl.atomic_add(x_ptr + tl.zeros_like(i), tl.zeros_like(i) + 1))
        """,
        """
        i = tl.arange(0, 64)
        tl.store(out_ptr + i, tl.atomic_add(x_ptr, 64) + i)
        """,
    ),
    "unaligned-store-shares-line": (
        partial(changes_from_the_third, lambda x, y: y, programs=16),
        "tl.store(x_ptr + at, y, i >= z)",
        "tl.store(x_ptr + at, tl.where(i >= z, y, tl.load(x_ptr + at)))",
    ),
    "strided-rows-not-loaded": (
        sums_every_third_column,
        """
        # With N = 15.
        rows, columns = tl.arange(0, M)[:, None], tl.arange(0, N)[None, :]
        tl.sum(tl.load(x_ptr + rows * (3 * N + 1) + columns * 3, rows < y, other=0), 1)
        """,
        """
        rows, columns = tl.arange(0, M)[:, None], tl.arange(0, 16)[None, :]
        inside = (rows < y) & (columns < N)
        tl.sum(tl.where(inside, tl.load(x_ptr + rows * (3 * N + 1) + columns * 3, inside), 0.0), 1)
        """,
    ),
    "padded-load-faults": (
        computes(lambda x, y: np.where(np.arange(64) >= y, x, 7), ordinary, number(11)),
        "tl.load(x_ptr + tl.arange(0, M), tl.arange(0, M) >= y, other=7)",
        "tl.where(tl.arange(0, M) >= y, x, 7)",
    ),
    "padded-row-faults": (
        spreads_a_padded_row,
        """
        # In int16, with z = 2.
        rows, columns = tl.arange(0, 1)[:, None], tl.arange(0, 5)[None, :]
        tile = tl.load(x_ptr + rows * (5 + z) + columns, (columns >= z) & (columns < 5 - z), other=7)
        tl.store(out_ptr + rows * 11 + columns * 2, tile, (rows < z) & (columns < 3 + z))
        """,
        """
        rows, columns = tl.arange(0, 1)[:, None], tl.arange(0, 5)[None, :]
        tile = tl.load(x_ptr + rows * (5 + z) + columns, columns < 5 - z, other=7)
        tl.store(out_ptr + rows * 11 + columns * 2, tile + (7 - tile) * (columns < z), (rows < z) & (columns < 3 + z))
        """,
    ),
    "dense-tile-stored-apart": (
        spreads_a_padded_row,
        """
        # In int16, with z = 2.
        rows, columns = tl.arange(0, 1)[:, None], tl.arange(0, 5)[None, :]
        tile = tl.where(columns >= z, tl.load(x_ptr + rows * (5 + z) + columns, columns < 5 - z, other=7), 7)
        tl.store(out_ptr + rows * 11 + columns * 2, tile, (rows < z) & (columns < 3 + z))
        """,
        """
        rows, columns = tl.arange(0, 1)[:, None], tl.arange(0, 5)[None, :]
        tile = tl.load(x_ptr + rows * (5 + z) + columns, columns < 5 - z, other=7)
        tl.store(out_ptr + rows * 11 + columns * 2, tile + (7 - tile) * (columns < z), (rows < z) & (columns < 3 + z))
        """,
    ),
    "crossed-bounds-faults": (
        computes(lambda x, y, z: np.full_like(x, 7), ordinary, number(40), number(24)),
        """
        i = tl.arange(0, M)
        tl.load(x_ptr + i, (i >= y) & (i < z), other=7)
        """,
        """
        i = tl.arange(0, M)
        tl.load(x_ptr + i, (i >= y) & (i < tl.maximum(z, y)), other=7)
        """,
    ),
    "unaligned-select-faults": (
        clamps_a_transpose,
        "tl.dot(x, tl.minimum(y, tl.trans(tl.maximum(x, y))))",
        "tl.dot(x, tl.minimum(y, tl.maximum(tl.trans(x), tl.trans(y))))",
    ),
    "transposed-operand-faults": (
        multiplies_by_some_rows,
        """
        # In float16, with z = 200.
        rows, columns, depths = tl.arange(0, 16)[:, None], tl.arange(0, 256), tl.arange(0, 128)[None, :]
        right = tl.load(y_ptr + columns[:, None] * 128 + depths, columns[:, None] < z, other=0)
        total = tl.dot(tl.load(x_ptr + rows * 128 + depths), tl.trans(right))
        tl.store(out_ptr + rows * 256 + columns[None, :], total, columns[None, :] < z)
        """,
        """
        rows, depths = tl.arange(0, 16)[:, None], tl.arange(0, 128)[None, :]
        for start in range(0, z, 128):
            columns = start + tl.arange(0, 128)
            right = tl.load(y_ptr + columns[:, None] * 128 + depths, columns[:, None] < z, other=0)
            total = tl.dot(tl.load(x_ptr + rows * 128 + depths), tl.trans(right))
            tl.store(out_ptr + rows * 256 + columns[None, :], total, columns[None, :] < z)
        """,
    ),
    "int64-padding-doubled": (
        computes(
            lambda x, y: np.where(np.arange(x.size).reshape(x.shape), 1, x),
            SQUARE,
            number(1),
            dtype="int64",
            shape=(4, 16),
        ),
        """
        # In int64, with y = 1.
        rows, columns = tl.arange(0, M)[:, None], tl.arange(0, N)[None, :]
        tl.load(x_ptr + rows * N + columns, (rows < y) & (columns < y), other=1)
        """,
        """
        rows, columns = tl.arange(0, M)[:, None], tl.arange(0, N)[None, :]
        tl.load(x_ptr + rows * N + columns, (rows < y) & (columns < y), other=0) + ((rows >= y) | (columns >= y))
        """,
    ),
    "int64-padding-misplaced": (
        computes(lambda x, y: np.where(np.arange(16) < y, x, 9), SQUARE, number(7), dtype="int64", shape=(4, 16)),
        """
        # In int64, with N = 16 and y = 7.
        rows, columns = tl.arange(0, M)[:, None], tl.arange(0, N)[None, :]
        tl.load(x_ptr + rows * N + columns, columns < y, other=9)
        """,
        """
        rows, columns = tl.arange(0, M)[:, None], tl.arange(0, N)[None, :]
        tl.where(columns < y, tl.load(x_ptr + rows * N + columns, columns < y), 9)
        """,
    ),
    "swap-after-inner-loop": (
        computes(lambda x, y, z: x + 3 * y, SQUARE, SQUARE, number(2)),
        """
        for turn in range(z):
            for step in range(z):
                x += y
            x, y = y, x
        y - x
        """,
        """
        for turn in range(z):
            total = tl.zeros_like(x)
            for step in range(z):
                total += y
            x, y = y, x + total
        y - x
        """,
    ),
    "scalar-loop-overwrites-operand": (
        computes(
            lambda x, y, z: np.where(x[:30:2] < y[:15], x[:30:2], y[:15] + 1).reshape(3, 1, 5),
            SMALL,
            SMALL,
            number(5),
            dtype="int64",
            shape=(3, 1, 5),
        ),
        """
        # In int64, with z = 5.
        i, j, k = tl.arange(0, 3)[:, None, None], tl.arange(0, 1)[None, :, None], tl.arange(0, 5)[None, None, :]
        apart = tl.load(x_ptr + i * 10 + j + k * 2, (i < z) & (j < z), other=2)
        close = tl.load(y_ptr + i * z + j * z + k, i < z, other=2)
        tl.where(apart < close, apart, close + 1)
        """,
        """
        i, j, k = tl.arange(0, 3)[:, None, None], tl.arange(0, 1)[None, :, None], tl.arange(0, 5)[None, None, :]
        apart = tl.load(x_ptr + i * 10 + j + k * 2, (i < z) & (j < z), other=2).to(tl.int32)
        close = tl.load(y_ptr + i * z + j * z + k, i < z, other=2).to(tl.int32)
        tl.where(apart < close, apart, close + 1).to(tl.int64)
        """,
    ),
    "while-shares-buffers": (
        computes(lambda x, y, z: y - x, SQUARE, SQUARE, number(3)),
        """
        turn = 0
        while turn < z:
            x, y = y, x
            turn += 1
        x - y
        """,
        """
        for turn in range(z):
            x, y = y, x
        x - y
        """,
    ),
    "wide-unsigned-signed": (
        computes(
            lambda x, y: np.maximum(x.astype(np.uint32), y.astype(np.uint32)).astype(np.int32),
            anything,
            anything,
            dtype="int32",
        ),
        "tl.maximum(x.to(tl.uint32), y.to(tl.uint32)).to(tl.int32)",
        "tl.maximum(x ^ -(2**31), y ^ -(2**31)) ^ -(2**31)",
    ),
    "unsigned-ge-undefined": (
        computes(lambda x, y: (x >= y).astype(np.int32), among(1, 2, 3), among(1, 2, 3), dtype="int32"),
        "(x.to(tl.uint16) >= y.to(tl.uint16)).to(tl.int32)",
        "((x & 0xFFFF) >= (y & 0xFFFF)).to(tl.int32)",
    ),
    "scalar-maximum-drops-nan": (
        computes(lambda x, y, z: x + np.maximum(y, z), ordinary, number(1, "float32"), number(np.nan, "float32")),
        "x + tl.maximum(y, z, tl.PropagateNan.ALL)",
        "x + tl.where((y > z) | (y != y), y, z)",
    ),
    "dot-in-branch-dropped": (
        computes(lambda x, y, z: (x @ y + 1) @ y, SQUARE, SQUARE, number(1), shape=(16, 16)),
        """
        at = tl.arange(0, M)[:, None] * M + tl.arange(0, M)[None, :]
        first, second = x, y
        if z < 3:
            first = tl.dot(x, tl.load(y_ptr + at))
            for turn in range(z):
                second = tl.dot(first + 1, tl.load(y_ptr + at))
        second + first - first
        """,
        """
        at = tl.arange(0, M)[:, None] * M + tl.arange(0, M)[None, :]
        first = tl.dot(x, tl.load(y_ptr + at))
        taken = ((z > 0) & (z < 3)).to(tl.float32)
        tl.dot(first + 1, tl.load(y_ptr + at)) * taken + y * (1 - taken)
        """,
    ),
    "equal-tiles-share-buffer": (
        computes(lambda x, y, z: 2 * (x + y), SQUARE, SQUARE, number(2)),
        """
        for turn in range(z):
            x += y
            y = x
        x
        """,
        """
        for turn in range(z):
            x += tl.where(turn == 0, y, x)
        x
        """,
    ),
    "padded-rows-shifted": (
        computes(lambda x, y: np.where(np.arange(17) >= y, x, 7), SQUARE, number(1), shape=(4, 17)),
        """
        # With N = 17 and y = 1.
        rows, columns = tl.arange(0, M)[:, None], tl.arange(0, N)[None, :]
        tl.load(x_ptr + rows * N + columns, columns >= y, other=7)
        """,
        """
        rows, columns = tl.arange(0, M)[:, None], tl.arange(0, N)[None, :]
        tl.where(columns.to(tl.float32) >= y, x, 7)
        """,
    ),
    "dense-rows-read-as-blocks": (
        stores_the_chosen_tile,
        """
        # With z = 12.
        rows, columns = tl.arange(0, 4)[:, None], tl.arange(0, 12)[None, :]
        tile, other = tl.load(x_ptr + rows * 12 + columns), tl.load(y_ptr + rows * 12 + columns)
        if z > 1:
            tile = other
        tl.store(out_ptr + rows * 12 + columns, tile, (rows < z) & (columns < z))
        """,
        """
        rows, columns = tl.arange(0, 4)[:, None], tl.arange(0, 12)[None, :]
        tile, other = tl.load(x_ptr + rows * 12 + columns), tl.load(y_ptr + rows * 12 + columns)
        tl.store(out_ptr + rows * 12 + columns, tl.where(z > 1, other, tile), (rows < z) & (columns < z))
        """,
    ),
    "copy-in-loop-races": (
        computes(lambda x, y, z: x * (np.arange(64) < 1) - y, SQUARE, SQUARE, number(2)),
        """
        if z > 1:
            x *= y
        for turn in range(z):
            x = tl.load(x_ptr + tl.arange(0, M), tl.arange(0, M) < turn, other=0) - y
        x
        """,
        """
        x = tl.where(z > 1, x * y, x)
        for turn in range(z):
            x = tl.load(x_ptr + tl.arange(0, M), tl.arange(0, M) < turn, other=0) - y
        x
        """,
    ),
    "byte-product-in-float32": (
        computes(lambda x: np.cumprod(x.astype(np.int8), dtype=np.int8), among(3, 5, 7), dtype="int8", shape=(16,)),
        "tl.cumprod(x, 0)",
        "tl.cumprod(x.to(tl.int32), 0).to(tl.int8)",
    ),
    "uint8-remainder-saturates": (
        computes(np.remainder, among(130, 200, 254), among(201, 255), dtype="int32"),
        "(x.to(tl.uint8) % y.to(tl.uint8)).to(tl.int32)",
        "(x & 255) % (y & 255)",
    ),
    "chosen-tile-lost-in-loop": (
        computes(lambda x, y, z: y + 2 * x, SQUARE, SQUARE, number(2)),
        """
        if z > 2:
            x, y = y, x
        for turn in range(z):
            y += x
        y
        """,
        """
        x, y = tl.where(z > 2, y, x), tl.where(z > 2, x, y)
        for turn in range(z):
            y += x
        y
        """,
    ),
    "product-before-idle-loop": (
        computes(lambda x, y, z: x @ y, SQUARE, SQUARE, number(0), shape=(16, 16)),
        """
        tile = tl.dot(x, y)
        for turn in range(z):
            tile = tl.load(x_ptr + tl.arange(0, M)[:, None] * M + tl.arange(0, M)[None, :]) + 1
        tile
        """,
        """
        tile = tl.dot(x, y) + z * 0.0
        for turn in range(z):
            tile = tl.load(x_ptr + tl.arange(0, M)[:, None] * M + tl.arange(0, M)[None, :]) + 1
        tile
        """,
    ),
    "short-reduction-overruns-scratch": (
        computes(lambda x, y, z: np.minimum(x, y.max()), SQUARE, SQUARE, number(1), dtype="int32", shape=(3,)),
        """
        # In int32, with three elements.
        for turn in range(z):
            x = tl.minimum(x, tl.max(y, 0))
        x
        """,
        """
        for turn in range(z):
            x = tl.minimum(x, tl.max(y.to(tl.int64), 0).to(tl.int32))
        x
        """,
    ),
    "both-cores-fill-workspace": (
        computes(lambda x, y, z: y + 1, SQUARE, SQUARE, number(2), shape=(16, 16)),
        """
        for turn in range(z):
            x = y + turn
        if z > 2:
            x = tl.dot(y, y)
        x
        """,
        """
        for turn in range(z):
            x = y + turn
        if z > 2:
            x = tl.dot(y, y) + z * 0.0
        x
        """,
    ),
    "where-from-below-ignored": (
        computes(lambda x, y: np.where(np.arange(17) >= y, x, 7), SQUARE, number(1), shape=(4, 17)),
        """
        # With N = 17 and y = 1.
        tl.where(tl.arange(0, N)[None, :] >= y, x, 7)
        """,
        "tl.where(tl.arange(0, N)[None, :].to(tl.float32) >= y, x, 7)",
    ),
    "true-is-minus-one": (
        computes(np.minimum, SQUARE, SQUARE),
        "tl.where((x > y) != True, x, y)",
        "tl.where(~(x > y), x, y)",
    ),
}
HUNTED = {fault: (checker, rewrite) for fault, (checker, _, rewrite) in FAULTS.items()}
