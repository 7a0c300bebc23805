"""The ways round the Ascend compiler's faults in tl.dot."""

import numpy as np
import torch
from harness.compare import Output, check
from harness.inputs import Operand, among, operands
from harness.kernels import build

from test_common import as_numpy
from workarounds.checks import PRODUCT, SIDES, computes, number

SECOND_KERNEL = "# In a second kernel:\n"


def product(reference, count):
    return computes(reference, *SIDES, number(count), dtype="float16", shape=PRODUCT, out=("float32",))


def launched(code, shape, dtype, result):
    """x and y are whole numbers, whose product is exact. The code stores by itself, and may be two kernels."""
    m, n, _ = shape
    x, y = operands([Operand(among(*range(-3, 4)), shape=side.shape) for side in SIDES], shape, dtype)
    sizes = [f"{name}: tl.constexpr = {size}" for name, size in zip("MNK", shape, strict=True)]
    left = "x = tl.load(x_ptr + tl.arange(0, M)[:, None] * K + tl.arange(0, K)[None, :])"
    right = "y = tl.load(y_ptr + tl.arange(0, K)[:, None] * N + tl.arange(0, N)[None, :])"
    output, scratch = Output((m, n), result), torch.zeros(m, n, dtype=torch.int32).npu()
    for part in code.split(SECOND_KERNEL):
        kernel = build(["x_ptr", "y_ptr", "z_ptr", "scratch_ptr"], [*sizes, left, right, part])
        kernel[(1,)](x.npu(), y.npu(), output.memory, scratch)
    return output.read(), as_numpy(x) @ as_numpy(y)


def stores_a_wide_product(code):
    check(*launched(code, (16, 2048, 16), "float32", "float32"), exact=True)


def flips_by_a_product(code):
    cells, answer = launched(code, PRODUCT, "float16", "int32")
    check(cells, answer.astype("int32") ^ Output.FILL)


IN_PRODUCTS = {
    "dot-loop-without-turn": (
        product(lambda x, y, z: z * (x @ y), 0),
        """
        total = tl.zeros((M, N), tl.float32)
        for _ in range(z):
            total += tl.dot(x, y)
        -tl.where(z > 0, -total, 0.0)
        """,
    ),
    "dot-skips-masked-columns": (
        product(lambda x, y, z: x @ y * (np.arange(32) < z), 5),
        """
        columns = tl.arange(0, N)[None, :]
        right = tl.load(y_ptr + tl.arange(0, K)[:, None] * N + columns, mask=columns < z, other=0)
        tl.dot(x, tl.where(columns < z, right, 0.0))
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
    "xor-of-product-cancels": (
        flips_by_a_product,
        """
        at = tl.arange(0, M)[:, None] * N + tl.arange(0, N)[None, :]
        tl.store(scratch_ptr + at, tl.dot(x, y).to(tl.int32))
        # In a second kernel:
        at = tl.arange(0, M)[:, None] * N + tl.arange(0, N)[None, :]
        tl.atomic_xor(z_ptr + at, tl.load(scratch_ptr + at))
        """,
    ),
    "wide-operand-does-not-fit": (
        stores_a_wide_product,
        """
        for start in range(0, N, 512):
            columns = start + tl.arange(0, 512)[None, :]
            right = tl.load(y_ptr + tl.arange(0, K)[:, None] * N + columns)
            tl.store(z_ptr + tl.arange(0, M)[:, None] * N + columns, tl.dot(x, right))
        """,
    ),
    "reshaped-operand-scrambled": (
        computes(np.matmul, *SIDES, dtype="float16", shape=(32, 32, 32), out=("float32",)),
        "tl.dot(tl.load(x_ptr + tl.arange(0, M)[:, None] * K + tl.arange(0, K)[None, :]), y)",
    ),
    "masked-bias-unfilled": (
        computes(
            lambda x, y, z: x @ y + z * (np.arange(32) < 27),
            *SIDES,
            Operand(among(*range(1, 9)), "float32", lambda m, n, k: (n,)),
            dtype="float16",
            shape=PRODUCT,
            out=("float32",),
        ),
        """
        bias = tl.load(z_ptr + tl.arange(0, N), tl.arange(0, N) < N - 5, other=0)
        tl.dot(x, y) + tl.where(tl.arange(0, N) < N - 5, bias, 0.0)[None, :]
        """,
    ),
    "dot-masked-from-below": (
        product(lambda x, y, z: x[:, z:] @ y[z:], 3),
        """
        rows, depths, columns = tl.arange(0, M)[:, None], tl.arange(0, K), tl.arange(0, N)[None, :]
        left = tl.load(x_ptr + z + rows * K + depths[None, :], mask=depths[None, :] < K - z, other=0)
        right = tl.load(y_ptr + z * N + depths[:, None] * N + columns, mask=depths[:, None] < K - z, other=0)
        tl.dot(left, right)
        """,
    ),
    "dot-of-nothing-is-stale": (
        product(lambda x, y, z: x[:, :z] @ y[:z], 0),
        """
        rows, depths = tl.arange(0, M)[:, None], tl.arange(0, K)[None, :]
        left = tl.load(x_ptr + rows * K + depths, mask=depths < z, other=0)
        tl.dot(tl.where(depths < z, left, 0.0), y)
        """,
    ),
}
