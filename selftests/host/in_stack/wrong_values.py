"""Every test here fails: `test_in_stack.py` reads what each failure says."""

import pytest
import torch
import triton
import triton.language as tl

import test_common
from ascend_matrix_plugin.host.launch import replay


@triton.jit
def doubled(xs, out, BAD: tl.constexpr):
    at = tl.program_id(0) * 8 + tl.arange(0, 8)
    x = tl.load(xs + at)
    if tl.program_id(0) == BAD:
        tl.store(out + at, x * 3)
    else:
        tl.store(out + at, x * 2)


COMPARISONS = {
    "assert_close": lambda got, want: torch.testing.assert_close(got, want),
    "allclose_of_copies": lambda got, want: torch.allclose(want.cpu().double(), got.cpu().double()) or pytest.fail(""),
    "equal": lambda got, want: torch.equal(got.view(4, 8), want.view(4, 8)) or pytest.fail(""),
    "test_common": lambda got, want: test_common.validate_cmp("float32", got, want),
}


def result(programs=4, bad=2):
    xs, out = torch.arange(32.0).npu(), torch.zeros(32).npu()
    doubled[(programs,)](xs, out, bad)
    return out, 2 * xs


@pytest.mark.parametrize("how", COMPARISONS)
def test_wrong_store(how):
    COMPARISONS[how](*result())


def test_grid_too_small():
    torch.testing.assert_close(*result(programs=3, bad=-1))


def test_fails_after_right_values():
    torch.testing.assert_close(*result(bad=-1))
    assert len(result()) == 3


def test_our_own_trouble_ends_no_session():
    got, want = result()
    replay.journal.entries[0].dtypes = replay.journal.entries[0].on_input = None
    torch.testing.assert_close(got, want)
