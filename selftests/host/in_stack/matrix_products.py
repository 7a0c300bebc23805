"""The ways in which operands reach the cube, and what it makes of them."""

import re
from contextlib import nullcontext
from unittest import mock

import pytest
import torch
import triton
import triton.language as tl

from ascend_matrix_plugin.host.contract import Kernel
from ascend_matrix_plugin.host.hivm import executor
from ascend_matrix_plugin.host.launch.runner import forced
from ascend_matrix_plugin.shared.observations import LaunchRefused


@pytest.fixture
def has_library(request):
    return "1.0.0" not in str(request.config.getoption("ascend_compiler"))


@triton.jit
def linear(a, b, biases, out, used, FORM: tl.constexpr):
    side = tl.arange(0, 32)
    at, own = side[:, None] * 32 + side[None, :], biases + tl.program_id(0) * 32 + side
    left, right = tl.load(a + at), tl.load(b + at)
    if FORM == "masked":
        total = tl.dot(left, right) + tl.load(own, side < used, other=0)[None, :]
    elif FORM == "as the start":
        total = tl.dot(left, right, tl.broadcast_to(tl.load(own)[None, :], (32, 32)))
    else:
        total = tl.dot(left, right) + tl.load(own).to(tl.float32)[None, :]
    tl.store(out + tl.program_id(0) * 1024 + at, total, side[None, :] < used)


@pytest.mark.parametrize("on", ["linalg", "hivm"])
@pytest.mark.parametrize(
    ("form", "dtype"), [("masked", torch.float32), ("as the start", torch.float32), ("widened", torch.float16)]
)
def test_a_bias_that_is_loaded_straight_into_l1(form, dtype, on):
    torch.manual_seed(0)
    (a, b), biases = torch.randint(-3, 4, (2, 32, 32)).float(), torch.arange(96.0).reshape(3, 1, 32)
    for used in (32, 27, 0):
        out = torch.zeros(3, 32, 32).npu()
        with forced(on):
            compiled = linear[(3,)](a.half().npu(), b.half().npu(), biases.to(dtype).npu(), out, used, form)
        assert torch.equal(out.cpu(), (a @ b + biases) * (torch.arange(32) < used))
    assert re.search(r'hir\.load".*<cbuf>', Kernel.from_bytes(compiled.kernel).hivm)


@triton.jit
def product(a, b, out, M: tl.constexpr, N: tl.constexpr):
    row, depth, column = tl.arange(0, M)[:, None], tl.arange(0, 16), tl.arange(0, N)[None, :]
    total = tl.dot(tl.load(a + row * 16 + depth[None, :]), tl.load(b + depth[:, None] * N + column))
    tl.store(out + row * N + column, total)


def multiplied(a, b):
    out = torch.zeros(len(a), b.shape[1]).npu()
    with forced("hivm"):
        product[(1,)](a.npu(), b.npu(), out, *out.shape)
    return out.cpu()


@pytest.mark.parametrize(("columns", "dtype"), [(1024, torch.float32), (2048, torch.float16)])
def test_the_widest_operand_that_fits(columns, dtype):
    assert multiplied(torch.ones(16, 16, dtype=dtype), torch.ones(16, columns, dtype=dtype)).eq(16).all()


@pytest.mark.parametrize(("rows", "columns", "memory"), [(2048, 16, "L0A"), (16, 2048, "L0B")])
def test_an_operand_that_does_not_fit(rows, columns, memory, has_library):
    said = "`mma_tile_float_to_float` traps" if has_library else f"a tile of 2,048 .* {memory} has room for 1,024"
    with pytest.raises(LaunchRefused, match=said):
        multiplied(torch.ones(rows, 16), torch.ones(16, columns))


def test_hf32_keeps_eleven_bits_after_the_point(noticed):
    """3.2.0 misspells the attribute that asks for it, so the test puts it into the compiler's output."""
    step = 2.0**-11
    given = 1 + step * torch.tensor([1, 0.25, 0.5, 0.75, 1.5, -0.5, -0.125, 0]).repeat(16, 2)
    rounded = 1 + step * torch.tensor([1, 0, 0, 1, 2, -0.5, 0, 0]).repeat(16, 2)
    assert torch.equal(multiplied(given, torch.eye(16)), given)

    prepare = executor._program
    with mock.patch.object(
        executor, "_program", lambda text, *_: prepare(re.sub(r'(mmadL1".*?<\{)', r"\1enable_HF32, ", text))
    ):
        assert torch.equal(multiplied(given, torch.eye(16)), rounded)
        assert torch.equal(multiplied(torch.eye(16), -given), -rounded)
    assert "hf32" in noticed().stand_ins


@triton.jit
def miscompiled(a, b, out, used, FAULT: tl.constexpr):
    side = tl.arange(0, 32)
    at = side[:, None] * 32 + side[None, :]
    if FAULT == "masked-bias-unfilled":
        total = tl.dot(tl.load(a + at), tl.load(b + at)) + tl.load(out + 1024 + side, side < used, other=0)[None, :]
    elif FAULT == "dot-masked-from-below":
        right = tl.load(b + at)
        total = tl.dot(tl.load(a + at, side[None, :] >= 32 - used, other=0), right) + (32 - used)
    elif FAULT == "dot-of-nothing-is-stale":
        total = tl.dot(tl.load(a + at, side[None, :] < used - 27, other=0), tl.load(b + at)) + 32
    else:
        rows = tl.arange(0, 2)[:, None, None] * 16 + tl.arange(0, 16)[None, :, None]
        total = tl.dot(tl.reshape(tl.load(a + rows * 32 + side[None, None, :]), (32, 32)), tl.load(b + at))
    tl.store(out + at, total)


@pytest.mark.parametrize(
    ("fault", "wrong"),
    [
        ("masked-bias-unfilled", 5 * 32),
        ("reshaped-operand-scrambled", 512),
        ("dot-masked-from-below", 1024),
        ("dot-of-nothing-is-stale", 1024),
    ],
)
def test_a_fault_of_the_catalogue(fault, wrong, has_library):
    ones = torch.ones(32, 32).half()
    for on, expected in (("linalg", 0), ("hivm", wrong)):
        out = torch.zeros(33, 32).npu()
        refused = has_library and (on, fault) == ("hivm", "dot-masked-from-below")
        with (
            forced(on),
            pytest.raises(LaunchRefused, match="in L1, which is not aligned") if refused else nullcontext(),
        ):
            miscompiled[(1,)](ones.npu(), ones.npu(), out, 27, fault)
        assert refused or out[:32].ne(32).sum() == expected


@triton.jit
def of_a_batch(a, b, out, LOOPED: tl.constexpr):
    side = tl.arange(0, 16)
    at = side[:, None] * 16 + side[None, :]
    if LOOPED:
        for one in range(2):
            tl.store(out + one * 256 + at, tl.dot(tl.load(a + one * 256 + at), tl.load(b + one * 256 + at)))
    else:
        every = tl.arange(0, 2)[:, None, None] * 256 + at[None, :, :]
        tl.store(out + every, tl.dot(tl.load(a + every), tl.load(b + every)))


@pytest.mark.parametrize("looped", [False, True])
def test_fixpipe_reads_only_l0c(looped, has_library):
    (a, b), out = torch.randint(-3, 4, (2, 2, 16, 16)).half(), torch.zeros(2, 16, 16).npu()
    refused = not (looped or has_library)
    with forced("hivm"), pytest.raises(LaunchRefused, match="from L1 by fixpipe") if refused else nullcontext():
        of_a_batch[(1,)](a.npu(), b.npu(), out, looped)
    assert refused or torch.equal(out.cpu(), a.float() @ b.float())


@triton.jit
def reshaped(x, out):
    tile = tl.load(x + tl.arange(0, 7)[:, None] * 23 + tl.arange(0, 23)[None, :])
    tl.store(out + tl.arange(0, 23)[:, None] * 7 + tl.arange(0, 7)[None, :], tl.reshape(tile, (23, 7)))


def test_a_reshape_whose_shape_is_a_constant_in_memory():
    x, out = torch.arange(161.0), torch.zeros(161).npu()
    with forced("hivm"):
        reshaped[(1,)](x.npu(), out)
    assert torch.equal(out.cpu(), x)
