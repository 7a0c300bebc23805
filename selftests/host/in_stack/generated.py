"""Seeded, generated kernels against PyTorch, over operations, dtypes, shapes and masks."""

import importlib.util
import os
import random

import pytest
import torch

# A longer search: ASCEND_MATRIX_SEEDS=500
SEEDS = range(int(os.environ.get("ASCEND_MATRIX_SEEDS", "24")))
FLOATS = [torch.float32, torch.float16, torch.bfloat16]
INTEGERS = [torch.int8, torch.int16, torch.int32, torch.int64]
GUARD = 77

# Each operation as a kernel writes it, and as PyTorch computes it.
ANY_TYPE = {
    "({} + {})": torch.add,
    "({} - {})": torch.sub,
    "({} * {})": torch.mul,
    "tl.maximum({}, {})": torch.maximum,
    "tl.minimum({}, {})": torch.minimum,
    "tl.where({0} < {1}, {1}, -{0})": lambda x, y: torch.where(x < y, y, -x),
    "(tl.abs({}) + {})": lambda x, y: x.abs() + y,
}
ON_INTEGERS = {
    "({} & {})": torch.bitwise_and,
    "({} | {})": torch.bitwise_or,
    "({} ^ {})": torch.bitwise_xor,
    "({} // ({} | 1))": lambda x, y: torch.div(x, y | 1, rounding_mode="trunc"),
    "({} % ({} | 1))": lambda x, y: torch.fmod(x, y | 1),
}
ON_FLOAT32 = {
    "({} / (tl.abs({}) + 1))": lambda x, y: x / (y.abs() + 1),
    "(tl.exp(-tl.abs({})) + {})": lambda x, y: torch.exp(-x.abs()) + y,
    "(tl.sqrt(tl.abs({})) * tl.sin({}))": lambda x, y: x.abs().sqrt() * y.sin(),
    "(tl.log(tl.abs({}) + 1) - {})": lambda x, y: torch.log(x.abs() + 1) - y,
}
ALONG_AN_AXIS = {
    "tl.sum(x, {axis}, keep_dims=True)": lambda x, axis: x.sum(axis, keepdim=True),
    "tl.max(x, {axis}, keep_dims=True)": lambda x, axis: x.amax(axis, keepdim=True),
    "tl.min(x, {axis}, keep_dims=True)": lambda x, axis: x.amin(axis, keepdim=True),
    "tl.argmax(x, {axis}, keep_dims=True)": lambda x, axis: x.argmax(axis, keepdim=True),
    "tl.argmin(x, {axis}, keep_dims=True)": lambda x, axis: x.argmin(axis, keepdim=True),
    "tl.cumsum(x, {axis})": torch.cumsum,
    "tl.flip(x, {axis})": lambda x, axis: x.flip(axis),
    "tl.sort(x.to(tl.float32))": lambda x, axis: x.sort().values,
    "tl.sort(x.to(tl.float32), descending=True)": lambda x, axis: x.sort(descending=True).values,
}


def kernel_of(tmp_path, parameters, *lines):
    path = tmp_path / "kernel.py"
    body = "".join(f"    {line}\n" for line in lines)
    path.write_text(f"import triton\nimport triton.language as tl\n@triton.jit\ndef kernel({parameters}):\n{body}")
    print(path.read_text())
    spec = importlib.util.spec_from_file_location("generated_kernel", path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module.kernel


def whole_numbers(seed, shape, dtype, limit):
    """Small enough that every float type holds their sums and products exactly."""
    return torch.randint(-limit, limit + 1, shape, generator=torch.Generator().manual_seed(seed)).to(dtype)


def expression(draw, operations, leaves, depth):
    if depth == 0:
        return draw.choice(list(leaves.items()))
    template = draw.choice(list(operations))
    (left, x), (right, y) = (expression(draw, operations, leaves, depth - 1) for _ in range(2))
    return template.format(left, right), operations[template](x, y)


@pytest.mark.parametrize("seed", SEEDS)
def test_elementwise_on_masked_and_strided_tiles(seed, tmp_path):
    draw, dtype = random.Random(seed), (FLOATS + INTEGERS)[seed % 7]
    rows, columns, gap = draw.randint(2, 40), draw.randint(2, 70), draw.choice([0, 3])
    tall, wide = draw.choice([2, 4, 8]), draw.choice([16, 32])
    x = whole_numbers(seed, (rows, columns + gap), dtype, 3 if dtype in FLOATS else 100)
    y = whole_numbers(seed + 1, (columns,), dtype, 3 if dtype in FLOATS else 100)
    operations = ANY_TYPE | (ON_INTEGERS if dtype in INTEGERS else ON_FLOAT32 if dtype is torch.float32 else {})
    source, expected = expression(draw, operations, {"x": x[:, :columns], "y": y.expand(rows, columns)}, 2)
    irregular = draw.random() < 0.3
    kernel = kernel_of(
        tmp_path,
        "xs, ys, out, rows, columns, stride",
        f"row = tl.program_id(0) * {tall} + tl.arange(0, {tall})[:, None]",
        f"column = tl.program_id(1) * {wide} + tl.arange(0, {wide})[None, :]",
        "inside = (row < rows) & (column < columns)",
        "x = tl.load(xs + row * stride + column, inside, other=1)",
        f"y = tl.broadcast_to(tl.load(ys + column, column < columns, other=1), {tall}, {wide})",
        f"tl.store(out + row * stride + column, {source}, inside{' & (x > 0)' * irregular})",
    )
    # Under an irregular mask triton-ascend rewrites whole tiles, so the storage has room for the last ones.
    out = torch.full((x.numel() + 1024,), GUARD, dtype=dtype).npu()[: x.numel()].view_as(x)

    kernel[-(-rows // tall), -(-columns // wide)](x.npu(), y.npu(), out, rows, columns, columns + gap)

    wanted = torch.full_like(x, GUARD)
    wanted[:, :columns] = torch.where(x[:, :columns] > 0, expected, GUARD) if irregular else expected
    torch.testing.assert_close(out.cpu(), wanted)


@pytest.mark.parametrize("seed", SEEDS)
def test_along_an_axis(seed, tmp_path):
    draw, template = random.Random(seed), list(ALONG_AN_AXIS)[seed % len(ALONG_AN_AXIS)]
    dtype = draw.choice([torch.float32, torch.float16, torch.int32])
    shape = [draw.randint(2, 9), draw.randint(2, 5), draw.randint(2, 40)]
    axis = 2 if "flip" in template else draw.randrange(3)
    x = whole_numbers(seed, shape, dtype, 20)
    place = "(tl.arange(0, {0})[:, None, None] * {1} + tl.arange(0, {1})[None, :, None]) * {2} + tl.arange(0, {2})"
    expected = ALONG_AN_AXIS[template](x, axis).float()
    kernel = kernel_of(
        tmp_path,
        "xs, out",
        f"x = tl.load(xs + {place.format(*shape)})",
        f"tl.store(out + {place.format(*expected.shape)}, {template.format(axis=axis)}.to(tl.float32))",
    )
    out = torch.empty_like(expected).npu()

    kernel[(1,)](x.npu(), out)

    torch.testing.assert_close(out.cpu(), expected, rtol=0, atol=0)


@pytest.mark.parametrize("seed", SEEDS[: len(SEEDS) // 3])
def test_dot_with_ragged_edges(seed, tmp_path):
    draw, dtype = random.Random(seed), [*FLOATS, torch.int8][seed % 4]
    m, n, k = (draw.randint(2, 50) for _ in range(3))
    a, b = whole_numbers(seed, (m, k), dtype, 100), whole_numbers(seed + 1, (k, n), dtype, 100)
    kernel = kernel_of(
        tmp_path,
        "a, b, out",
        f"m, n, k = tl.arange(0, {m})[:, None], tl.arange(0, {n})[None, :], tl.arange(0, {k})",
        f"tl.store(out + m * {n} + n, tl.dot(tl.load(a + m * {k} + k[None, :]), tl.load(b + k[:, None] * {n} + n)))",
    )
    out = torch.empty(m, n, dtype=torch.int32 if dtype is torch.int8 else torch.float32).npu()

    kernel[(1,)](a.npu(), b.npu(), out)

    assert torch.equal(out.cpu().double(), a.double() @ b.double())


@pytest.mark.parametrize("seed", SEEDS[: len(SEEDS) // 2])
def test_casts(seed, tmp_path):
    source, target = random.Random(seed).sample([*FLOATS, *INTEGERS, torch.bool], 2)
    x = (whole_numbers(seed, (256,), torch.float32, 10_000) / 79).to(source)
    kernel = kernel_of(
        tmp_path,
        "xs, out",
        "x = tl.load(xs + tl.arange(0, 256))",
        "tl.store(out + tl.arange(0, 256), x.to(out.dtype.element_ty))",
    )
    out = torch.empty(256, dtype=target).npu()

    kernel[(1,)](x.npu(), out)

    assert torch.equal(out.cpu(), x.to(target))


@pytest.mark.parametrize("seed", SEEDS[: len(SEEDS) // 3])
def test_tiles_carried_through_loops_and_branches(seed, tmp_path):
    """Tiles share buffers where they can. Swaps and reuse show a buffer that is overwritten too early."""
    draw = random.Random(seed)
    moves = ["a, b = b, a", "a, b = a + b, a", "b = b - c", "c, a = a, c * 2", "a, b, c = b, c, a", "c = a"]
    first, second, third, fourth = (draw.choice(moves) for _ in range(4))
    lines = [
        *("for i in range(turns):", f"    {first}", "    for j in range(i):", f"        {second}"),
        *("    if i % 2 == 0:", f"        {third}", "k = 0", "while k < turns:", f"    {fourth}", "    k += 1"),
    ]
    x = whole_numbers(seed, (3, 16), torch.int32, 9)
    kernel = kernel_of(
        tmp_path,
        "xs, turns",
        "at = xs + tl.arange(0, 16)",
        "a, b, c = tl.load(at), tl.load(at + 16), tl.load(at + 32)",
        *lines,
        "tl.store(at, a), tl.store(at + 16, b), tl.store(at + 32, c)",
    )
    out, names = x.npu(), dict(zip("abc", x, strict=True), turns=4)

    kernel[(1,)](out, 4)

    exec("\n".join(lines), names)
    assert torch.equal(out.cpu(), torch.stack([names[name] for name in "abc"]))
