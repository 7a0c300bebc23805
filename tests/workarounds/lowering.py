"""The ways round triton-ascend's own faults."""

import ast
from functools import partial

import numpy as np
import scipy.special
import torch
import triton
from harness.compare import Output, check
from harness.inputs import SPECIAL, Operand, among, anything, between, mixed, nonzero, ordinary, shuffled
from harness.kernels import build

from workarounds.checks import SIDES, computes, number, updates_cells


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


def adds_in_two_of_three_programs(code):
    sums, terms = torch.zeros(16).npu(), torch.arange(16.0)
    lines = ["N: tl.constexpr = 16", "y = tl.load(y_ptr + tl.arange(0, N))", code]
    build(["x_ptr", "y_ptr", "z"], lines)[(3,)](sums, terms.npu(), 2)
    check(sums.cpu(), 2 * terms.numpy(), exact=True)


def half_toward_zero(x):
    nearest = x.astype(np.float16)
    return np.where(np.abs(nearest) > np.abs(x), np.nextafter(nearest, np.float16(0)), nearest)


def high_word(x, y):
    return (x.astype(np.uint32).astype(np.uint64) * y.astype(np.uint32)) >> np.uint64(32)


def gamma(x):
    return np.where((x < 0) & (x == np.floor(x)), np.nan, scipy.special.gamma(x))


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
        partial(updates_cells, lambda x, old: np.where(old == 1, x, old), between(-3, 4), gives=lambda x, old: old),
        """
        old = tl.load(cells_ptr + i)
        tl.debug_barrier()
        tl.atomic_cas(cells_ptr + i, y, x)
        old
        """,
    ),
    "atomic-loses-mask": (
        partial(
            updates_cells,
            lambda x, old: old + (np.arange(64) % 3 == 0),
            shuffled,
            gives=lambda x, old: np.where(x % 3 == 0, old[x], 0),
        ),
        """
        old = tl.zeros_like(x)
        for lane in range(64):
            at = tl.load(x_ptr + lane)
            if at % 3 == 0:
                old = tl.where(i == lane, tl.atomic_add(cells_ptr + at, 1), old)
        old
        """,
    ),
    "masked-atomic-crashes": (
        partial(updates_cells, lambda x, old: old + (np.arange(64) % 3 == 0), shuffled),
        """
        tl.atomic_add(cells_ptr + x, (x % 3 == 0).to(tl.int32))
        x
        """,
    ),
    "atomic-loses-uniform-mask": (
        adds_in_two_of_three_programs,
        """
        if tl.program_id(0) < z:
            tl.atomic_add(x_ptr + tl.arange(0, N), y)
        """,
    ),
    "flip-spreads-nan": (
        computes(np.flip, mixed(ordinary, np.inf, -np.inf)),
        "tl.flip(x.to(tl.int32, bitcast=True), 0).to(tl.float32, bitcast=True)",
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
