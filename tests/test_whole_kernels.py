"""Kernels as models use them, against PyTorch in float64. Sizes are runtime values, and no multiples of a block."""

import numpy as np
import pytest
import torch
import triton
import triton.language as tl
from harness.compare import Output, check, check_each
from harness.inputs import FLOATS, Operand, operands, ordinary, tensor
from harness.tables import case


def cases(feature, shapes, default_dtype="float32"):
    """Every shape of a dtype runs the same compiled kernel."""
    return pytest.mark.parametrize(
        ("dtype", "shape"),
        [
            case(feature, dtype, shape, words=[dtype, shape], default=dtype == default_dtype)
            for dtype in FLOATS
            for shape in shapes
        ],
    )


@triton.jit(do_not_specialize=["width"])
def softmax(x_ptr, out_ptr, width, BLOCK: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    places = tl.program_id(0) * width + columns
    x = tl.load(x_ptr + places, mask=columns < width, other=-float("inf")).to(tl.float32)
    weights = tl.exp(x - tl.max(x, 0))
    tl.store(out_ptr + places, weights / tl.sum(weights, 0), mask=columns < width)


@cases("kernel.softmax", [(19, 741), (3, 1024), (5, 1)])
def test_softmax(dtype, shape):
    # Large enough for exp to overflow, unless the maximum comes off first.
    x = operands([ordinary], shape, dtype)[0] * 3 + 100
    output = Output(shape, dtype)
    softmax[(shape[0],)](x.npu(), output.memory, shape[1], BLOCK=1024)
    check(output.read(), x.double().softmax(1).numpy(), relative=True)


@triton.jit(do_not_specialize=["width"])
def layer_norm(x_ptr, gain_ptr, bias_ptr, out_ptr, width, BLOCK: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    inside = columns < width
    places = tl.program_id(0) * width + columns
    x = tl.load(x_ptr + places, mask=inside, other=0).to(tl.float32)
    centred = tl.where(inside, x - tl.sum(x, 0) / width, 0.0)
    normal = centred / tl.sqrt(tl.sum(centred * centred, 0) / width + 1e-5)
    gain = tl.load(gain_ptr + columns, mask=inside, other=0)
    bias = tl.load(bias_ptr + columns, mask=inside, other=0)
    tl.store(out_ptr + places, normal * gain + bias, mask=inside)


@cases("kernel.layer_norm", [(19, 741), (3, 1024), (5, 3)])
def test_layer_norm(dtype, shape):
    per_column = Operand(ordinary, shape=lambda rows, width: (width,))
    x, gain, bias = operands([ordinary, per_column, per_column], shape, dtype)
    output = Output(shape, dtype)
    layer_norm[(shape[0],)](x.npu(), gain.npu(), bias.npu(), output.memory, shape[1], BLOCK=1024)
    check(output.read(), torch.nn.functional.layer_norm(x.double(), shape[1:], gain.double(), bias.double()).numpy())


@triton.jit
def load_tile(pointer, rows, columns, height, width):
    inside = (rows[:, None] < height) & (columns[None, :] < width)
    return tl.load(pointer + rows[:, None] * width + columns[None, :], mask=inside, other=0)


@triton.jit
def store_tile(pointer, rows, columns, height, width, tile):
    inside = (rows[:, None] < height) & (columns[None, :] < width)
    tl.store(pointer + rows[:, None] * width + columns[None, :], tile, mask=inside)


@triton.jit(do_not_specialize=["m", "n", "k"])
def matmul(a_ptr, b_ptr, out_ptr, m, n, k, TILE: tl.constexpr):
    rows = tl.program_id(0) * TILE + tl.arange(0, TILE)
    columns = tl.program_id(1) * TILE + tl.arange(0, TILE)
    total = tl.zeros((TILE, TILE), tl.float32)
    for start in range(0, k, TILE):
        depths = start + tl.arange(0, TILE)
        a = load_tile(a_ptr, rows, depths, m, k)
        b = load_tile(b_ptr, depths, columns, k, n)
        total += tl.dot(a, b, input_precision="ieee")
    store_tile(out_ptr, rows, columns, m, n, total)


@cases("kernel.matmul", [(70, 45, 203), (64, 64, 64), (1, 3, 5)], "float16")
def test_matmul(dtype, shape):
    """The product is float32 and is held to that tolerance, which sums in the operands' dtype cannot meet."""
    m, n, k = shape
    a, b = operands([Operand(ordinary, shape=lambda *_: (m, k)), Operand(ordinary, shape=lambda *_: (k, n))], (), dtype)
    output = Output((m, n), "float32")
    matmul[triton.cdiv(m, 32), triton.cdiv(n, 32)](a.npu(), b.npu(), output.memory, m, n, k, TILE=32)
    check(output.read(), (a.double() @ b.double()).numpy())


@triton.jit(do_not_specialize=["length"])
def attention(q_ptr, k_ptr, v_ptr, out_ptr, length, scale, WIDTH: tl.constexpr, TILE: tl.constexpr):
    """Causal attention with a running softmax, one head for each program_id(1)."""
    head = tl.program_id(1) * length * WIDTH
    queries = tl.program_id(0) * TILE + tl.arange(0, TILE)
    features = tl.arange(0, WIDTH)
    q = load_tile(q_ptr + head, queries, features, length, WIDTH)
    peak = tl.full((TILE,), -1e30, tl.float32)
    mass = tl.zeros((TILE,), tl.float32)
    total = tl.zeros((TILE, WIDTH), tl.float32)
    for start in range(0, length, TILE):
        keys = start + tl.arange(0, TILE)
        k = load_tile(k_ptr + head, keys, features, length, WIDTH)
        v = load_tile(v_ptr + head, keys, features, length, WIDTH)
        scores = tl.dot(q, tl.trans(k, 1, 0), input_precision="ieee") * scale
        scores = tl.where(keys[None, :] <= queries[:, None], scores, -1e30)
        new_peak = tl.maximum(peak, tl.max(scores, 1))
        weights = tl.exp(scores - new_peak[:, None])
        decay = tl.exp(peak - new_peak)
        mass = mass * decay + tl.sum(weights, 1)
        total = total * decay[:, None] + tl.dot(weights.to(v.dtype), v, input_precision="ieee")
        peak = new_peak
    store_tile(out_ptr + head, queries, features, length, WIDTH, total / mass[:, None])


@cases("kernel.attention", [(2, 75, 32), (1, 64, 32)], "float16")
def test_attention(dtype, shape):
    heads, length, width = shape
    q, k, v = operands([ordinary] * 3, shape, dtype)
    output = Output(shape, dtype)
    arguments = (q.npu(), k.npu(), v.npu(), output.memory, length, width**-0.5)
    attention[triton.cdiv(length, 32), heads](*arguments, WIDTH=width, TILE=32)
    expected = torch.nn.functional.scaled_dot_product_attention(q.double(), k.double(), v.double(), is_causal=True)
    check(output.read(), expected.numpy())


@triton.jit(do_not_specialize=["height", "width"])
def route(scores_ptr, weights_ptr, experts_ptr, height, width, count, TALL: tl.constexpr, WIDE: tl.constexpr):
    """Picks each row's best experts. It stores their weights as it finds them, and reads them back to normalise."""
    rows, columns = tl.program_id(0) * TALL + tl.arange(0, TALL), tl.arange(0, WIDE)
    scores = load_tile(scores_ptr, rows, columns, height, width).to(tl.float32)
    left = tl.where(columns[None, :] < width, tl.exp(scores), -1.0)
    mass = tl.zeros((TALL,), tl.float32)
    for place in range(count):
        weight, expert = tl.max(left, 1, return_indices=True)
        tl.store(weights_ptr + rows * count + place, weight, mask=rows < height)
        tl.store(experts_ptr + rows * count + place, expert, mask=rows < height)
        left = tl.where(columns[None, :] == expert[:, None], -1.0, left)
        mass += weight
    for place in range(count):
        stored = weights_ptr + rows * count + place
        tl.store(stored, tl.load(stored, mask=rows < height) / mass, mask=rows < height)


@cases("kernel.routing", [(19, 200)], default_dtype=None)
def test_routing(dtype, shape):
    # Distinct in every dtype, so that there are no ties.
    scores = tensor(np.random.default_rng(0).random(shape).argsort(1) / 32, dtype)
    weights, experts = Output((shape[0], 8), "float32"), Output((shape[0], 8), "int32")
    route[(shape[0],)](scores.npu(), weights.memory, experts.memory, *shape, 8, TALL=1, WIDE=256)
    best = scores.double().topk(8)
    check_each(
        lambda: check(weights.read(), best.values.softmax(1).numpy(), relative=True),
        lambda: check(experts.read(), best.indices.numpy()),
    )
