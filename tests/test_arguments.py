"""Scalar arguments arrive as the numbers that were passed."""

import pytest
import triton
import triton.language as tl
from harness.compare import Output, check
from harness.tables import case

from test_common import get_triton_sig_typename

# The type in the signature: (a number that it holds exactly, the dtype that the kernel stores it in)
SCALARS = {
    "fp16": (-6.75, "float32"),
    "bf16": (-6.75, "float32"),
    "fp32": (-6.75, "float32"),
    "i8": (100, "int64"),
    "i16": (-30_000, "int64"),
    "i64": (-(2**40) - 1, "int64"),
}


@triton.jit
def keep(number, out_ptr):
    tl.store(out_ptr, number.to(out_ptr.dtype.element_ty))


@pytest.mark.parametrize(
    "kind", [case("launch.scalar_argument", kind, words=[kind], default=kind == "fp16") for kind in SCALARS]
)
def test_declared_scalar(kind):
    """A plain launch widens a number to 32 bits at least, so the kernel is compiled ahead."""
    number, dtype = SCALARS[kind]
    output = Output((), dtype)
    signature = {"number": kind, "out_ptr": get_triton_sig_typename(dtype)}
    triton.compile(triton.compiler.ASTSource(keep, signature))[1, 1, 1](number, output.memory)
    check(output.read(), number, exact=True)
