"""Ways to use `torch.compile`: autocast, dynamic shapes, training, updates in place, and a kernel of the user's."""

from functools import partial

import pytest
import torch
import triton
import triton.language as tl
from harness.compare import check_each
from harness.graphs import FEATURE, SMALL, TINY, check_call, check_gradients, check_result, compiled
from harness.inputs import Operand, between, operands, ordinary, terms
from harness.probing import optional_module
from torch.nn import functional

from test_common import DEVICE

pytestmark = pytest.mark.feature(FEATURE)


def test_autocast():
    def function(x, y):
        return (x @ y.T).relu(), x.sum(1)

    # Small integers, whose products float16 holds exactly.
    inputs = [values.float() for values in operands((terms, terms), TINY, "float16")]
    with torch.autocast(DEVICE, torch.float16):
        results = compiled(function)(*(values.npu() for values in inputs))
    references = function(*(values.double() for values in inputs))
    outcomes = zip(("the product", "the sum"), results, references, (torch.float16, torch.float32), strict=True)
    check_each(*(partial(check_result, *outcome) for outcome in outcomes))


@pytest.mark.parametrize(
    "function",
    [
        pytest.param(lambda x: (x * 2 + 1,), id="elementwise"),
        pytest.param(lambda x: (x.sum(1),), id="reduction", marks=pytest.mark.full),
    ],
)
def test_dynamic_shapes(function):
    """The tiling is chosen for the first shape, and must serve the larger and the smaller one."""
    twin = compiled(function, dynamic=True)
    for shape in (SMALL, (19, 45), (3, 5)):
        check_call([f"the shape {shape}"], function, twin, operands((ordinary,), shape, "float32"))


def test_backward():
    weights = Operand(ordinary, shape=lambda rows, columns: (columns,))
    check_gradients(lambda x, y: (x * y).sigmoid(), operands((ordinary, weights), TINY, "float32"))


@pytest.mark.full
def test_backward_of_a_classifier():
    def loss(table, scale, tokens):
        hidden = functional.layer_norm(functional.embedding(tokens, table), scale.shape, scale)
        return functional.cross_entropy(functional.gelu(hidden), tokens)

    scale = Operand(ordinary, shape=lambda rows, columns: (columns,))
    tokens = Operand(between(0, SMALL[0]), "int64", lambda rows, columns: (9,))
    check_gradients(loss, operands((ordinary, scale, tokens), SMALL, "float32"))


@pytest.mark.full
def test_batch_norm_in_training():
    def layer(x):
        return functional.batch_norm(x, None, None, training=True)

    check_gradients(layer, operands((ordinary,), (2, 4, 4, 4), "float32"))


def test_update_in_place():
    """The autotuner launches it again and again, and only one launch may count."""
    [x] = operands((ordinary,), SMALL, "float32")
    updated = x.npu()
    compiled(lambda x: x.add_(1))(updated)
    check_result("x.add_(1)", updated, x.double() + 1, x.dtype)


@triton.jit
def double(x_ptr, out_ptr, size, BLOCK: tl.constexpr):
    index = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out_ptr + index, tl.load(x_ptr + index, mask=index < size) * 2, mask=index < size)


def doubled(x):
    out = torch.empty_like(x)
    double[(triton.cdiv(x.numel(), 64),)](x, out, x.numel(), BLOCK=64)
    return out


def test_own_kernel():
    def function(x):
        return (doubled(x + 1) - 3,)

    inputs, twin = operands((ordinary,), SMALL, "float32"), compiled(function)
    # Else, under the fault `inductor-loads-late`, the result would depend on which tests ran before.
    optional_module("torch_npu._inductor")
    check_call(["(x + 1) * 2 - 3"], lambda x: ((x + 1) * 2 - 3,), twin, inputs)
