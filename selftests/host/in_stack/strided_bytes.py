"""The fault strided-bytes-overrun-scratch, where compiler 1.2.0 puts a live tile behind the scratch."""

import pytest
import torch
import triton
import triton.language as tl

from ascend_matrix_plugin.shared.observations import LaunchRefused


@triton.jit
def add(xs, ys, out, cut, STRIDE: tl.constexpr):
    row, column = tl.arange(0, 1)[:, None], tl.arange(0, 15)[None, :]
    x = tl.load(xs + column * STRIDE + row * 64, row >= cut, other=2)
    y = tl.load(ys + column + row * 18, (row < 1 - cut) & (column < 15 - cut), other=0)
    tl.store(out + column + row * 16, y + x)


def test_only_the_strided_load_races():
    xs, ys, out = (torch.ones(64, dtype=torch.int8).npu() for _ in range(3))
    add[(1,)](xs, ys, out, 0, 1)
    assert out[:15].eq(2).all()
    with pytest.raises(LaunchRefused, match="has a race"):
        add[(1,)](xs, ys, out, 0, 3)
