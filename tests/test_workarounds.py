"""The ways round the stacks' faults. Each test is named after its fault, and runs the catalogue's `rewrite`.

The inputs meet the fault's condition, so the catalogue's `kernel` fails the same check.
"""

import ast
import textwrap
from functools import partial

import numpy as np
import pytest
import scipy.special
import torch
import triton
from harness.compare import Output, check
from harness.inputs import (
    SPECIAL,
    Operand,
    among,
    anything,
    between,
    mixed,
    nonzero,
    operands,
    ordinary,
    shuffled,
    terms,
)
from harness.kernels import build
from harness.tables import Row, case

from test_common import as_numpy

# One feature for all, since a rewrite that passes says nothing for the function that it avoids.
FEATURE = "faults.workaround"
LINE, PLANE, PRODUCT = (64,), (8, 32), (16, 32, 32)
SIDES = (Operand(terms, shape=lambda m, n, k: (m, k)), Operand(terms, shape=lambda m, n, k: (k, n)))


def number(value, dtype="int32"):
    """The kernel learns it only when it runs."""
    return Operand(among(value), dtype, lambda *shape: ())


def computes(reference, *inputs, dtype="float32", shape=LINE, **options):
    return lambda code: Row(FEATURE, code, reference, inputs, **options).run(dtype, shape)


def product(reference, count):
    return computes(reference, *SIDES, number(count), dtype="float16", shape=PRODUCT, out=("float32",))


def updates_cells(reference, draw, code, stores_old=False):
    """`reference` gives the cells' new values from x and their old ones. y holds ones."""
    x, y, old = operands([draw, among(1), among(0, 1, 2)], LINE, "int32")
    cells, output = old.clone().npu(), Output(LINE, "int32")
    *statements, result = code.splitlines()
    loads = ["i = tl.arange(0, 64)", "x, y = tl.load(x_ptr + i), tl.load(y_ptr + i)"]
    kernel = build(
        ["x_ptr", "y_ptr", "cells_ptr", "out_ptr"], [*loads, *statements, f"tl.store(out_ptr + i, {result})"]
    )
    kernel[(1,)](x.npu(), y.npu(), cells, output.memory)
    check(cells.cpu(), reference(as_numpy(x), as_numpy(old)))
    if stores_old:
        check(output.read(), as_numpy(old))


def counts_once(code):
    """67 blocks leave cores spare on every chip. The rewrite shares them among 8 programs."""
    counts = torch.zeros(67, 16).npu()
    build(["x_ptr", "size"], [code])[(8 if "num_programs" in code else 67,)](counts, 67)
    check(counts.cpu(), np.ones((67, 16)))


def gathers_rows(code):
    x, output = torch.arange(48.0), Output((6,), "float32")
    *statements, result = code.splitlines()
    lines = [
        "for turn in range(3):",
        "    row = turn * 2 + tl.program_id(0)",
        *(f"    {line}" for line in statements),
        f"    tl.store(out_ptr + row + tl.arange(0, 1), {result}, row < 6)",
    ]
    column = torch.tensor([5], dtype=torch.int32)
    build(["x_ptr", "y_ptr", "out_ptr"], lines)[(2,)](x.npu(), column.npu(), output.memory)
    check(output.read(), x.numpy()[5::8])


def shifts_right(code):
    computes(lambda x, y: np.concatenate([np.full(y, -5), x[:-y]]), ordinary, number(8))(code)


def passes_a_number(code):
    kernel, output = build(["number", "out_ptr"], ["tl.store(out_ptr, number.to(tl.float32))"]), Output((), "float32")
    signature = ast.literal_eval(code.removeprefix("signature = "))
    triton.compile(triton.compiler.ASTSource(kernel, signature))[1, 1, 1](-6.75, output.memory)
    check(output.read(), -6.75, exact=True)


def lost_in_half(x):
    return x - x.astype(np.float16)


def half_toward_zero(x):
    nearest = x.astype(np.float16)
    return np.where(np.abs(nearest) > np.abs(x), np.nextafter(nearest, np.float16(0)), nearest)


def high_word(x, y):
    return (x.astype(np.uint32).astype(np.uint64) * y.astype(np.uint32)) >> np.uint64(32)


def gamma(x):
    return np.where((x < 0) & (x == np.floor(x)), np.nan, scipy.special.gamma(x))


def near_zero(reference):
    return computes(reference, among(1e-30, -1e-20, 1e-8, -3e-5, 1e-3, 0.009, 0.011, -0.02, 0.5), relative=True)


# fault: (a check of any code, the rewrite)
IN_THE_COMPILER = {
    "spare-cores-rerun": (
        counts_once,
        """
        for block in range(tl.program_id(0), size, tl.num_programs(0)):
            tl.atomic_add(x_ptr + block * 16 + tl.arange(0, 16), 1.0)
        """,
    ),
    "ldexp-multiplies": (
        computes(lambda x, y: x * 2.0**y, ordinary, among(*range(-100, 100, 7))),
        "x * ((y.to(tl.int32) + 127) << 23).to(tl.float32, bitcast=True)",
    ),
    "constant-cas-deleted": (
        partial(updates_cells, lambda x, old: np.where(old == 1, x, old), between(-3, 4)),
        "tl.atomic_cas(cells_ptr + i, y, x)",
    ),
    "store-after-while-races": (
        computes(lambda x, y: x + 6, terms, number(5), dtype="int32"),
        """
        while y > 0:
            x += 2
            y -= 2
        tl.debug_barrier()
        x
        """,
    ),
    "load-in-branch-races": (
        computes(lambda x, y: x[:y].sum(0), terms, number(5), shape=PLANE, exact=False),
        """
        total = tl.zeros((N,), tl.float32)
        for turn in range(y):
            if y > 2:
                total += tl.load(x_ptr + turn * N + tl.arange(0, N))
        total
        """,
    ),
    "old-value-overwritten": (
        computes(lambda x, y: x[: y - 1].sum(0), terms, number(5), shape=PLANE, exact=False),
        """
        now, moved = tl.zeros((N,), tl.float32), tl.zeros((N,), tl.float32)
        for turn in range(y):
            row = tl.load(x_ptr + turn * N + tl.arange(0, N))
            before, now = now, now + tl.where(turn < y - 1, row, 0.0)
            moved += now - before
        moved
        """,
    ),
    "dot-loop-without-turn": (
        product(lambda x, y, z: z * (x @ y), 0),
        """
        total = tl.zeros((M, N), tl.float32)
        for _ in range(z):
            total += tl.dot(x, y)
        tl.where(z > 0, total, 0.0)
        """,
    ),
    "round-trip-cast-dropped": (computes(lost_in_half, between(1, 100)), "x + (-x.to(tl.float16)).to(tl.float32)"),
    "scalar-round-trip-cast-dropped": (
        computes(lost_in_half, number(3.14159, "float32")),
        "x + (-x.to(tl.float16)).to(tl.float32)",
    ),
    "maximum-of-two-nans": (
        computes(np.fmax, anything, mixed(ordinary, np.nan)),
        "tl.where(y == y, tl.maximum(x, y), x)",
    ),
    "int32-division-through-float": (
        computes(lambda x, y: (x - np.fmod(x, y)) // y, anything, among(2, 3, -7, 100), dtype="int32"),
        "(x.to(tl.int64) // y.to(tl.int64)).to(tl.int32)",
    ),
    "dot-skips-masked-columns": (
        product(lambda x, y, z: x @ y * (np.arange(32) < z), 5),
        """
        columns = tl.arange(0, N)[None, :]
        right = tl.load(y_ptr + tl.arange(0, K)[:, None] * N + columns, mask=columns < z, other=0)
        tl.where(columns < z, tl.dot(x, right), 0.0)
        """,
    ),
    "dot-ignores-padding": (
        product(lambda x, y, z: x[:, :z] @ y[:z] + y[z:].sum(0), 21),
        """
        depths = tl.arange(0, K)[None, :]
        left = tl.load(x_ptr + tl.arange(0, M)[:, None] * K + depths, mask=depths < z, other=0)
        tl.dot(tl.where(depths < z, left, 1.0), y)
        """,
    ),
    "max-returns-nan": (
        computes(np.nanmax, mixed(ordinary, np.nan)),
        "tl.max(tl.where(x == x, x, -float('inf')))",
    ),
    "float-remainder": (
        computes(np.fmod, mixed(between(-1e9, 1e9), -1, 2.75), among(3, -7, 0.1, np.inf)),
        """
        size = tl.minimum(tl.abs(y), 1e38)
        unit = (size.to(tl.int32, bitcast=True) & 0x7F800000).to(tl.float32, bitcast=True) / 2**23
        rest = (x / unit).to(tl.int64) % (size / unit).to(tl.int64)
        tl.where(tl.abs(x) < tl.abs(y), x, rest.to(tl.float32) * unit)
        """,
    ),
    "huge-angles": (
        computes(np.sin, mixed(between(-1e12, 1e12), 0.3, -1e8, 1234.5), exact=False),
        """
        whole = x.to(tl.int64)
        turns = (whole * 0x28BE60DB9391054A).to(tl.float32) / 2.0**64
        tl.sin(turns * 6.2831853 + (x - whole.to(tl.float32)))
        """,
    ),
    "pow-special-values": (
        computes(np.power, among(1, -1, -2, -0.5, 2, 0, np.nan), among(np.inf, -np.inf, np.nan, 2), exact=False),
        """
        base = tl.where(tl.abs(y) == float('inf'), tl.abs(x), x)
        tl.where(base == 1, 1.0, libdevice.pow(base, y))
        """,
    ),
    "broadcast-uint8-signed": (
        computes(lambda x, y: np.maximum.outer(x, y), *[between(0, 256)] * 2, dtype="int32", shape=(32,)),
        """
        x, y = x.to(tl.uint8), y.to(tl.uint8)
        tl.maximum(x.to(tl.int32)[:, None], y.to(tl.int32)[None, :])
        """,
    ),
    "unsigned-shift-signed": (
        computes(lambda x: x.astype(np.uint32) >> 3, anything, dtype="int32"),
        "(x >> 3) & (2**29 - 1)",
    ),
}
IN_TRITON_ASCEND = {
    "umulhi-signed": (
        computes(high_word, anything, anything, dtype="int32"),
        "((x.to(tl.int64) & 0xFFFFFFFF) * (y.to(tl.int64) & 0xFFFFFFFF) >> 32).to(tl.int32)",
    ),
    "rint-rounds-up": (
        computes(np.rint, among(0.49999997, -0.49999997, 2**23 + 1, -(2**23) - 1, 0.5, 1.5, -2.5, 2.7, np.inf)),
        """
        low = tl.floor(x)
        odd = tl.floor(low / 2) * 2 < low
        tl.where((x - low > 0.5) | ((x - low == 0.5) & odd), low + 1, low)
        """,
    ),
    "atan2-special-values": (
        computes(np.arctan2, among(*SPECIAL), among(*SPECIAL), shape=(256,), exact=False),
        """
        a, b = tl.abs(x), tl.abs(y)
        angle = libdevice.atan(tl.where(a == b, (a > 0).to(tl.float32), a / b))
        angle = tl.where(y.to(tl.int32, bitcast=True) < 0, 3.14159265 - angle, angle)
        tl.where(x.to(tl.int32, bitcast=True) < 0, -angle, angle)
        """,
    ),
    "gather-loses-scalar-offset": (
        gathers_rows,
        """
        column = tl.load(y_ptr + tl.arange(0, 1), row < 6)
        tl.load(x_ptr + (row * 8 + column), row < 6)
        """,
    ),
    "masked-lanes-are-read": (
        shifts_right,
        """
        i = tl.arange(0, M)
        tl.load(x_ptr + (-y) + i, mask=i >= y, other=-5)
        """,
    ),
    "half-float-argument": (passes_a_number, "signature = {'number': 'fp32', 'out_ptr': '*fp32'}"),
    "rtz-rounds-to-nearest": (
        computes(half_toward_zero, between(-100, 100), out=("float16",)),
        "(x.to(tl.int32, bitcast=True) & -0x2000).to(tl.float32, bitcast=True).to(tl.float16)",
    ),
    "gamma-overflows": (
        computes(lambda x: (scipy.special.gammaln(x), gamma(x)), among(20, 26, 30, 35, 100, 1e30), relative=True),
        """
        lgamma = (x - 0.5) * tl.log(x) - x + 0.91893853 + 1 / (12 * x)
        lgamma, tl.exp(lgamma)
        """,
    ),
    "gamma-at-poles": (
        computes(gamma, among(-1, -2, -np.inf, -1.5, 3), exact=False),
        "tl.where((x < 0) & (x == tl.floor(x)), float('nan'), libdevice.gamma(x))",
    ),
    "textbook-formulas": (
        computes(
            lambda x, y: (np.cosh(x), np.arcsinh(x), np.hypot(x, y)),
            among(1e30, -1e30, 89, -89, 200, -200, 3, 0.5, np.inf),
            among(1e30, 1e-30, 4),
            relative=True,
        ),
        """
        a, b = tl.abs(x), tl.abs(y)
        root = tl.exp(a / 2)
        cosh = 0.5 * root * root + 0.5 / root / root
        asinh = tl.where(a > 1e4, tl.log(a) + 0.69314718, libdevice.asinh(a))
        ratio = tl.where(a == b, 1.0, tl.minimum(a, b) / tl.maximum(a, b))
        cosh, tl.where(x < 0, -asinh, asinh), tl.maximum(a, b) * tl.sqrt(1 + ratio * ratio)
        """,
    ),
    "nextafter-ignores-nan": (
        computes(
            lambda x, y: np.nextafter(x.astype("f4"), y.astype("f4")), mixed(nonzero, np.nan), mixed(ordinary, np.nan)
        ),
        "tl.where((x == x) & (y == y), libdevice.nextafter(x, y), float('nan'))",
    ),
    "formulas-in-float16": (
        computes(np.arcsinh, between(-10, 10), dtype="float16", exact=False),
        "libdevice.asinh(x.to(tl.float32)).to(tl.float16)",
    ),
    "get-element-of-arange": (
        computes(lambda x: 13, ordinary, dtype="int32"),
        "10 + tl.get_element(tl.arange(0, M), (3,))",
    ),
    "cas-returns-new-value": (
        partial(updates_cells, lambda x, old: np.where(old == 1, x, old), between(-3, 4), stores_old=True),
        """
        old = tl.load(cells_ptr + i)
        tl.debug_barrier()
        tl.atomic_cas(cells_ptr + i, y, x)
        old
        """,
    ),
    "atomic-loses-mask": (
        partial(updates_cells, lambda x, old: old + (np.arange(64) % 3 == 0), shuffled),
        "tl.atomic_add(cells_ptr + x, (x % 3 == 0).to(tl.int32))",
    ),
    "cumsum-in-one-bit": (
        computes(lambda x: np.cumsum(x > 0), ordinary, dtype="int32"),
        "tl.cumsum((x > 0).to(tl.int32), 0)",
    ),
    "dot-scaled-unsigned-exponents": (
        computes(
            lambda x, y, z: x * 2.0**z @ y,
            *SIDES,
            Operand(between(-2, 3), "int8", lambda m, n, k: (m, 1)),
            dtype="bfloat16",
            shape=(32, 32, 32),
            out=("float32",),
        ),
        """
        scale = ((z.to(tl.int32) + 127) << 23).to(tl.float32, bitcast=True)
        tl.dot((x * scale).to(x.dtype), y)
        """,
    ),
    "arange-starts-at-zero": (computes(lambda x: 5 + np.arange(64), ordinary, dtype="int32"), "5 + tl.arange(0, M)"),
    "sort-spreads-nan": (
        computes(np.sort, mixed(ordinary, np.inf, -np.inf), shape=(8,)),
        """
        ordered = tl.sort(tl.minimum(tl.maximum(x, -3e38), 3e38))
        tl.where(tl.abs(ordered) == 3e38, ordered * 2, ordered)
        """,
    ),
    "device-assert-deleted": (
        computes(lambda x: (x <= 0).sum(), ordinary, dtype="int32"),
        "tl.sum((x <= 0).to(tl.int32))",
    ),
}
# Only the full size runs these.
LAST_DIGITS = {
    "tanh-log1p-near-zero": (near_zero(np.log1p), "tl.where(tl.abs(x) < 0.01, x - x * x / 2, libdevice.log1p(x))"),
    "formulas-cancel-near-zero": (
        near_zero(np.expm1),
        "tl.where(tl.abs(x) < 0.01, x + x * x / 2, libdevice.expm1(x))",
    ),
    "asin-series-too-short": (
        computes(np.arcsin, mixed(between(0.5, 0.56), 1, -1, 0), exact=False),
        "libdevice.atan(x / tl.sqrt((1 - x) * (1 + x)))",
    ),
    "inexact-whole-powers": (
        computes(np.exp2, among(*range(-126, 128))),
        "((x.to(tl.int32) + 127) << 23).to(tl.float32, bitcast=True)",
    ),
}
WAYS = {
    fault: (checker, textwrap.dedent(code).strip())
    for fault, (checker, code) in (IN_THE_COMPILER | IN_TRITON_ASCEND | LAST_DIGITS).items()
}


@pytest.mark.parametrize("fault", [case(FEATURE, one, words=[one], default=one not in LAST_DIGITS) for one in WAYS])
def test_workaround(fault):
    checker, rewrite = WAYS[fault]
    checker(rewrite)
