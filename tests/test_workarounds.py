"""The ways round the stacks' faults. Each test is named after its fault, and runs the catalogue's `rewrite`.

The inputs meet the fault's condition, so the catalogue's `kernel` fails the same check.
"""

import textwrap

import numpy as np
import pytest
from harness.inputs import among, between, mixed
from harness.tables import case
from workarounds.checks import FEATURE, computes
from workarounds.compiler import IN_THE_COMPILER
from workarounds.hunted import HUNTED
from workarounds.lowering import IN_TRITON_ASCEND
from workarounds.products import IN_PRODUCTS


def near_zero(reference):
    return computes(reference, among(1e-30, -1e-20, 1e-8, -3e-5, 1e-3, 0.009, 0.011, -0.02, 0.5), relative=True)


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
    for fault, (checker, code) in (IN_THE_COMPILER | HUNTED | IN_PRODUCTS | IN_TRITON_ASCEND | LAST_DIGITS).items()
}


@pytest.mark.parametrize("fault", [case(FEATURE, one, words=[one], default=one not in LAST_DIGITS) for one in WAYS])
def test_workaround(fault):
    checker, rewrite = WAYS[fault]
    checker(rewrite)
