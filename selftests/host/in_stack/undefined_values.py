"""A division by zero, or an index outside a tile, fails only if its result reaches memory."""

import pytest
import torch
import triton
import triton.language as tl

from ascend_matrix_plugin.host.launch.runner import forced
from ascend_matrix_plugin.shared.observations import LaunchRefused


@pytest.fixture(autouse=True)
def on_hivm():
    with forced("hivm"):
        yield


@triton.jit
def compute(xs, ys, out, count, stored, HOW: tl.constexpr):
    at = tl.program_id(0) * 16 + tl.arange(0, 16)
    x, y = tl.load(xs + at), tl.load(ys + at, at < count, other=0)
    if HOW == "quotient":
        result = x // y
    elif HOW == "remainder":
        result = x % y
    elif HOW == "scalars":
        result = x + tl.load(xs) // (count // 16 - tl.program_id(0)).to(x.dtype)
    elif HOW == "two":
        result = tl.where(at < 0, x % (y - 3), x)
        result += x // y
    elif HOW == "gather":
        result = tl.gather(x.to(tl.float32), tl.where(y == 0, 16, y).to(tl.int32), 0).to(x.dtype)
    else:
        result = (x.to(tl.float32) / y.to(tl.float32) > 2).to(x.dtype)
    tl.store(out + at, result, at < stored)


def launch(how, dtype, stored):
    xs, ys = torch.arange(7, 71).to(dtype).npu(), torch.full((64,), 3, dtype=dtype).npu()
    out = torch.zeros(64, dtype=dtype).npu()
    compute[(4,)](xs, ys, out, 48, stored, how)
    return out.cpu()


CASES = [(how, dtype) for how in ("quotient", "remainder") for dtype in (torch.int32, torch.int64)]
CASES += [("quotient", torch.int8), ("scalars", torch.int32), ("gather", torch.int32)]


@pytest.mark.parametrize(("how", "dtype"), CASES)
def test_it_fails_only_if_it_is_stored(how, dtype):
    right = launch(how, dtype, stored=48)
    assert right[:48].any()
    assert not right[48:].any()
    does = "takes an index outside its tile" if how == "gather" else "divides an integer by zero"
    with pytest.raises(LaunchRefused, match=f"compute {does}, and the result reaches memory") as raised:
        launch(how, dtype, stored=49)
    assert raised.value.figures.pop("place").startswith("undefined_values.py:")
    assert raised.value.figures == {"symptom": "undefined_value", "culprit": "kernel"}
    _, cause, store, element, _ = str(raised.value).splitlines()
    assert cause.startswith(f"  program (3, 0, 0) {does} at undefined_values.py:")
    assert ": result = " in cause
    assert store.startswith("  program (3, 0, 0) writes at undefined_values.py:")
    assert element.startswith("  element: out[48],")


def test_the_second_run_leaves_no_trace():
    assert torch.equal(launch("quotient", torch.int32, stored=48)[:48], torch.arange(7, 55, dtype=torch.int32) // 3)


def test_of_two_divisions_the_one_that_is_stored_is_blamed():
    with pytest.raises(LaunchRefused, match=r"result \+= x // y"):
        launch("two", torch.int64, stored=64)


def test_floats_may_be_divided_by_zero():
    assert launch("floats", torch.int32, stored=64).eq(1).all()
