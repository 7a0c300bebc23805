"""Compiled for a 950, whose unified buffer has 248 KiB where a 910B's has 192."""

import pytest
import torch
import triton
import triton.language as tl


@triton.jit
def increment(xs, BLOCK: tl.constexpr):
    at = xs + tl.arange(0, BLOCK)
    tl.store(at, tl.load(at) + 1)


@triton.jit
def product(a, b, out):
    at = tl.arange(0, 32)[:, None] * 32 + tl.arange(0, 32)[None, :]
    tl.store(out + at, tl.dot(tl.load(a + at), tl.load(b + at)))


def incremented(kib):
    xs = torch.ones(kib * 256).npu()
    increment[(1,)](xs, kib * 256, multibuffer=False)
    return xs


def test_a_small_tile():
    assert incremented(1).eq(2).all()


def test_a_tile_that_only_this_chip_holds(noticed):
    assert incremented(220).eq(2).all()
    seen = noticed()
    assert (seen.ub_bits, seen.fallbacks) == (220 * 8192, {"hivm cannot run code for a 950"})


def test_a_tile_that_it_does_not_hold():
    with pytest.raises(Exception, match=f"ub overflow, requires {250 * 8192} bits while {248 * 8192} bits"):
        incremented(250)


def test_the_cube_is_not_taken_for_a_910bs(noticed):
    ones, out = torch.ones(32, 32).half(), torch.zeros(32, 32).npu()
    product[(1,)](ones.npu(), ones.npu(), out)
    assert out.eq(32).all()
    assert noticed().fallbacks == {"hivm cannot run code for a 950"}
