"""Cases in which a plain lowering for the CPU is wrong, or crashes, without a message."""

import math

import pytest
import torch
import triton
import triton.language as tl
from triton.language.extra.ascend import libdevice

pytestmark = pytest.mark.usefixtures("on_linalg")


@triton.jit
def apply(xs, ys, out, NAME: tl.constexpr, N: tl.constexpr):
    lane = tl.arange(0, N)
    x, y = tl.load(xs + lane), tl.load(ys + lane)
    if NAME == "exp":
        result = tl.exp(x)
    elif NAME == "towards zero":
        result = x.to(out.dtype.element_ty, fp_downcast_rounding="rtz")
    elif NAME == "saturate":
        result = tl.cast(x, out.dtype.element_ty, overflow_mode="saturate")
    elif NAME == "sum":
        result = tl.sum(x, 0) + y
    elif NAME == "max":
        result = tl.max(x, 0) + y
    elif NAME == "max or nan":
        result = tl.reduce(x, 0, greater_or_nan) + y
    elif NAME == "argmax":
        result = tl.argmax(x, 0) + y
    elif NAME == "cumprod":
        result = tl.cumprod(x, 0)
    elif NAME == "divide":
        result = x // y
    elif NAME == "remainder":
        result = x % y
    elif NAME == "ldexp":
        result = libdevice.ldexp(x, y)
    elif NAME == "atan":
        result = libdevice.atan(x)
    else:
        result = x
    tl.store(out + lane, result)


def applied(name, x, y=None, dtype=None):
    out = torch.empty_like(x, dtype=dtype).npu()
    apply[(1,)](x.npu(), (x if y is None else y).npu(), out, name, len(x))
    return out.cpu()


def test_exp_over_its_whole_range(noticed):
    x = torch.cat([torch.linspace(-110, 95, 4092), torch.tensor([math.nan, math.inf, -math.inf, 0])])
    torch.testing.assert_close(applied("exp", x), x.double().exp().float(), rtol=3e-7, atol=2e-45, equal_nan=True)
    assert noticed().stand_ins == {"exp"}


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_a_cast_keeps_its_rounding_mode(dtype, monkeypatch):
    # This release misnames the attribute, so that no one reads it.
    native = triton.runtime.driver.active.runner._linalg
    monkeypatch.setattr(native, "_load", lambda text, load=native._load: load(text.replace("{mode =", "{round_mode =")))
    step, largest = torch.finfo(dtype).eps, torch.finfo(dtype).max
    x = torch.tensor([1 + 0.9 * step, -1 - 0.9 * step, 1 + step, 3.4e38, math.inf, 0, 2, -2])
    assert applied("towards zero", x, dtype=dtype).tolist() == [1, -1, 1 + step, largest, math.inf, 0, 2, -2]
    assert torch.equal(applied("copy", x, dtype=dtype), x.to(dtype))


def test_a_cast_saturates_only_when_asked():
    x = torch.tensor([300, -300, 127, -128] * 8, dtype=torch.int16)
    assert applied("saturate", x, dtype=torch.int8)[:4].tolist() == [127, -128, 127, -128]
    assert applied("copy", x, dtype=torch.int8)[:4].tolist() == [44, -44, 127, -128]


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_a_copy_keeps_every_bit_pattern(dtype):
    for bits in torch.arange(-(2**15), 2**15).to(torch.int16).split(8192):
        assert torch.equal(applied("copy", bits.view(dtype)).view(torch.int16), bits)


def test_a_float16_sum_accumulates_in_float32():
    x = torch.ones(4096, dtype=torch.float16)
    assert applied("sum", x, torch.zeros_like(x))[0] == 4096


@pytest.mark.parametrize("x", [[-math.inf] * 8, [1, 5, math.nan, 9, math.nan, 0, 0, 0], [1.0, 9, 9, 0, 0, 0, 0, 9]])
def test_argmax_among_infinities_nans_and_ties(x):
    x = torch.tensor(x)
    assert applied("argmax", x, torch.zeros(8))[0] == x.argmax()


def test_a_maximum_sees_the_last_element_of_a_short_odd_tile():
    assert applied("max", torch.arange(13.0), torch.zeros(13))[0] == 12


@triton.jit
def greater_or_nan(x, y):
    return tl.maximum(x, y, propagate_nan=tl.PropagateNan.ALL)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
def test_a_nan_wins_a_maximum_only_when_asked(dtype):
    x, zeros = torch.tensor([-9, -3, math.nan, -math.inf] * 8, dtype=dtype), torch.zeros(32, dtype=dtype)
    assert applied("max", x, zeros)[0] == -3
    assert applied("max or nan", x, zeros)[0].isnan()


def test_cumprod():
    x = torch.linspace(0.5, 1.5, 23)
    torch.testing.assert_close(applied("cumprod", x), x.cumprod(0))


def test_integer_division_never_traps():
    x = torch.tensor([7, -(2**31), -7, 9] * 2, dtype=torch.int32)
    y = torch.tensor([0, -1, 2, 3] * 2, dtype=torch.int32)
    assert applied("divide", x, y)[2:4].tolist() == [-3, 3]


def test_a_float_remainder_has_the_dividends_sign():
    x, y = torch.tensor([-7.0, 7.0] * 4), torch.tensor([2.0, -2.0] * 4)
    assert applied("remainder", x, y)[:2].tolist() == [-1, 1]


def test_ldexp_is_right_whatever_the_compiler_makes_of_it():
    x, n = torch.full((8,), 3.0), torch.full((8,), 5.0)
    assert applied("ldexp", x, n)[0] == 96


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
def test_a_library_function_stands_in_for_canns(dtype, noticed):
    x = torch.linspace(-9, 9, 64).to(dtype)
    torch.testing.assert_close(applied("atan", x), x.atan())
    assert noticed().stand_ins == {"atan"}


@triton.jit
def through_addresses(addresses, out):
    source = tl.load(addresses + tl.program_id(0)).to(tl.pointer_type(tl.float32))
    tl.debug_barrier()
    tl.store(out + tl.program_id(0) * 8 + tl.arange(0, 8), tl.load(source + tl.arange(0, 8)))


def test_pointers_made_from_integers():
    parts, out = [torch.rand(8).npu() for _ in range(3)], torch.empty(24).npu()
    through_addresses[(3,)](torch.tensor([part.data_ptr() for part in parts]).npu(), out)
    assert torch.equal(out, torch.cat(parts))


@triton.jit
def total_and_double(xs, total, ATOMIC: tl.constexpr):
    at = xs + tl.program_id(0) * 1024 + tl.arange(0, 1024)
    x = tl.load(at)
    tl.store(at, 2 * x)
    if ATOMIC:
        tl.atomic_add(total + tl.arange(0, 1024), x)


@pytest.mark.parametrize("atomic", [False, True])
def test_a_grid_large_enough_for_threads_runs_each_program_once(atomic):
    x, total = torch.ones(1001, 1024).npu(), torch.zeros(1024).npu()
    total_and_double[(1001,)](x, total, atomic)
    assert (x == 2).all()
    assert (total == 1001 * atomic).all()


@triton.jit
def show(xs):
    tl.device_print("100% of", tl.load(xs + tl.arange(0, 4)))


def test_device_print_needs_its_variable(monkeypatch, capsys):
    x = torch.tensor([1, -2, 3, 4], dtype=torch.int32).npu()
    show[(1,)](x)
    assert capsys.readouterr().out == ""
    monkeypatch.setenv("TRITON_DEVICE_PRINT", "1")
    show[(2,)](x)
    assert capsys.readouterr().out == " 100% of: 1,-2,3,4\n" * 2
