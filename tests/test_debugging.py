"""Assertions and printing, at compile time and on the device."""

import ctypes

import pytest
import triton
import triton.language as tl
from harness.apart import run_apart
from harness.compare import Output, check
from harness.inputs import tensor
from harness.kernels import elementwise

VALUES = [40_001, 40_002, 40_003, 40_004]


def check_passes_through(statement, values=VALUES, **options):
    [result] = elementwise(f"{statement}\nx", [tensor(values, "int32")], ["int32"], block=len(values), **options)
    check(result, values)


def assert_positive(values):
    check_passes_through("tl.device_assert(x > 0, 'x is positive')", values, debug=True)


@pytest.mark.feature("tl.static_assert")
def test_static_assert():
    check_passes_through("tl.static_assert(x.dtype == tl.int32)")
    with pytest.raises(triton.CompilationError) as raised:
        check_passes_through("tl.static_assert(x.dtype == tl.int8, 'wrong dtype')")
    assert raised.value.error_message == "wrong dtype"


@pytest.mark.feature("tl.static_print")
def test_static_print(capsys, monkeypatch):
    # It prints while it compiles, so the kernel must be in no cache: neither on disk nor of an earlier attempt.
    monkeypatch.setenv("TRITON_ALWAYS_COMPILE", "1")

    @triton.jit
    def announce(out_ptr, VALUE: tl.constexpr):
        tl.static_print("twice the value is", VALUE * 2)
        tl.store(out_ptr, VALUE)

    announce[(1,)](Output((), "int32").memory, 21)
    assert "twice the value is 42" in capsys.readouterr().out


@pytest.mark.feature("tl.device_print")
def test_device_print(capfd, monkeypatch):
    monkeypatch.setenv("TRITON_DEVICE_PRINT", "1")
    check_passes_through("tl.device_print('x', x)")
    # The device's output goes through C's buffered stdout.
    ctypes.CDLL(None).fflush(None)
    printed = capfd.readouterr().out
    assert [value for value in VALUES if str(value) not in printed] == []


@pytest.mark.feature("tl.device_assert")
def test_device_assert_that_holds(monkeypatch):
    monkeypatch.setenv("TRITON_DEVICE_PRINT", "1")
    assert_positive(VALUES)


@pytest.mark.feature("tl.device_assert")
def test_device_assert_that_fails(monkeypatch):
    monkeypatch.setenv("TRITON_DEVICE_PRINT", "1")
    with pytest.raises(RuntimeError, match=r"(?i)assertion.*x is positive"):
        run_apart(assert_positive, [1, 2, -3, 4])
