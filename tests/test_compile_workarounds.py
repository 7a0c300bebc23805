"""The catalogue's ways round the faults of `torch.compile`, on inputs that meet them."""

import numpy as np
import pytest
import torch
from harness.graphs import SMALL, TINY, check_call, check_gradients, check_result, compiled
from harness.inputs import Operand, between, mixed, operands, ordinary
from test_compile import doubled

pytestmark = pytest.mark.feature("faults.workaround")


def test_rewritten_operators():
    """In one graph, since each takes a second."""

    def plain(x, y, z, w):
        return torch.erfc(w), torch.maximum(x, y), z.cumsum(1)

    def rewritten(x, y, z, w):
        larger = torch.where(x.isnan() | y.isnan(), x + y, torch.maximum(x, y))
        return 1 - torch.erf(w), larger, z.cumsum(1, dtype=torch.int64)

    with_nan = mixed(ordinary, 1.0, np.nan)
    inputs = operands((with_nan, with_nan, Operand(between(2**29, 2**30), "int64"), ordinary), TINY, "float32")
    check_call(["erfc", "maximum", "cumsum"], plain, compiled(rewritten), inputs)


def test_static_shapes():
    def function(x):
        return (x * 2 + 1,)

    twin = compiled(function, dynamic=False)
    for shape in ((4,), (8,)):
        check_call([f"the shape {shape}"], function, twin, operands((ordinary,), shape, "float32"))


def test_kernel_outside():
    outside = torch.compiler.disable(doubled)

    def function(x):
        return (outside(x + 1) - 3,)

    inputs = operands((ordinary,), SMALL, "float32")
    check_call(["(x + 1) * 2 - 3"], lambda x: ((x + 1) * 2 - 3,), compiled(function, fullgraph=False), inputs)


@pytest.mark.full
def test_series_near_zero():
    twin = compiled(lambda x: (torch.where(x.abs() < 0.01, x + x * x / 2, torch.expm1(x)),))
    inputs = operands((mixed(between(1e-9, 1e-6), -0.009, 0.011, 2),), SMALL, "float32")
    check_call(["expm1"], lambda x: (torch.expm1(x),), twin, inputs, relative=True)


@pytest.mark.full
def test_update_outside():
    [x] = operands((ordinary,), SMALL, "float32")
    updated = x.npu()
    updated.copy_(compiled(lambda x: x + 1)(updated))
    check_result("x + 1", updated, x.double() + 1, x.dtype)


@pytest.mark.full
def test_scalar_spread_outside():
    def function(x, y, z):
        return (x * y * z,)

    row, scalar = (Operand(ordinary, shape=lambda *_, shape=shape: shape) for shape in (TINY[1:], ()))
    inputs, twin = operands((ordinary, row, scalar), TINY, "float32"), compiled(function)
    check_call(["x * y * z"], function, lambda x, y, z: twin(x, y, z.expand_as(y).contiguous()), inputs)


@pytest.mark.full
def test_batch_norm_outside():
    @torch.compiler.disable
    def normalise(x):
        return torch.nn.functional.batch_norm(x, None, None, training=True)

    check_gradients(lambda x: normalise(x).sigmoid(), operands((ordinary,), (2, 2, 2, 2), "float32"), fullgraph=False)
