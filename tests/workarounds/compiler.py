"""The ways round the Ascend compiler's faults, but for those of tl.dot."""

from functools import partial

import numpy as np
import torch
from harness.compare import Output, check
from harness.inputs import among, anything, between, mixed, ordinary, terms
from harness.kernels import build

from workarounds.checks import PLANE, computes, number, updates_cells


def counts_once(code):
    """67 blocks leave cores spare on every chip. The rewrite shares them among 8 programs."""
    counts = torch.zeros(67, 16).npu()
    build(["x_ptr", "size"], [code])[(8 if "num_programs" in code else 67,)](counts, 67)
    check(counts.cpu(), np.ones((67, 16)))


def counts_up_in_memory(code):
    counts = torch.arange(8, dtype=torch.int32).npu()
    build(["x_ptr", "size"], ["i = tl.arange(0, 8)", code])[(1,)](counts, 10)
    check(counts.cpu(), np.arange(8) + 3)


def lost_in_half(x):
    return x - x.astype(np.float16)


def adds_every_third_byte(code):
    """The rewrite is given a contiguous copy of those bytes."""
    x, y, output = torch.arange(48, dtype=torch.int8), torch.arange(16, dtype=torch.int8), Output((16,), "int8")
    *statements, result = code.splitlines()
    lines = ["N: tl.constexpr = 16", *statements, f"tl.store(out_ptr + tl.arange(0, N), {result})"]
    given = x[::3].contiguous() if "contiguous" in code else x
    build(["x_ptr", "y_ptr", "out_ptr", "z"], lines)[(1,)](given.npu(), y.npu(), output.memory, 13)
    check(output.read(), np.where(np.arange(16) < 13, np.arange(16) * 4, 0))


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
    "uniform-xchg-deleted": (
        partial(updates_cells, lambda x, old: np.where(np.arange(64) == 0, 1, old), between(-3, 4)),
        """
        tl.atomic_xchg(cells_ptr + tl.arange(0, 1), tl.load(y_ptr + tl.arange(0, 1)))
        x
        """,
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
    "while-condition-unbalances-flags": (
        counts_up_in_memory,
        """
        top = tl.max(tl.load(x_ptr + i))
        while top < size:
            tl.store(x_ptr + i, tl.load(x_ptr + i) + 1)
            top = tl.max(tl.load(x_ptr + i))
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
    "strided-bytes-overrun-scratch": (
        adds_every_third_byte,
        """
        # With a contiguous copy of x.
        i = tl.arange(0, N)
        tl.load(x_ptr + i, i < z, other=0) + tl.load(y_ptr + i, i < z, other=0)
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
