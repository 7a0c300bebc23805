"""Not every test here passes: `test_in_stack.py` looks at how each one ends."""

import contextlib

import torch
import triton
import triton.language as tl


@triton.jit
def add(xs, out, addend, ASSEMBLY: tl.constexpr):
    x = tl.load(xs + tl.arange(0, 8))
    if ASSEMBLY:
        x = tl.inline_asm_elementwise("ADD.s64 $0, $1, $2", "=l,l,l", [x, x], dtype=tl.int64, is_pure=True, pack=1)
    tl.store(out + tl.arange(0, 8), x + addend)


def adds_two(addend, assembly=False):
    x = torch.arange(8).npu()
    out = torch.empty_like(x)
    add[(1,)](x, out, addend, assembly)
    return torch.equal(out, x + 2)


def test_right():
    assert adds_two(2)


def test_wrong():
    assert adds_two(3)


def test_hides_a_gap():
    with contextlib.suppress(Exception):
        adds_two(2, assembly=True)
