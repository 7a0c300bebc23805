"""A scalar loop that runs at once gives what going round it gives."""

import re
from unittest import mock

import pytest
import torch
import triton
import triton.language as tl

from ascend_matrix_plugin.host.hivm import batches, executor
from ascend_matrix_plugin.host.hivm.scalar_loops import ScalarLoop
from ascend_matrix_plugin.host.launch.runner import forced
from ascend_matrix_plugin.shared.observations import LaunchRefused

BLOCKS, SIZE = 7, 64


@triton.jit
def integers(xs, ys, out, WHAT: tl.constexpr):
    at = tl.program_id(0) * 64 + tl.arange(0, 64)
    x, y = tl.load(xs + at), tl.load(ys + at)
    if WHAT == "arithmetic":
        result = x * y + x - y
    elif WHAT == "order":
        result = tl.where(x < y, tl.maximum(x, -5), tl.minimum(x, y))
    elif WHAT == "shifts":
        result = (x << (y & 31)) + (x >> (y & 31))
    elif WHAT == "division":
        result = x // (y | 1) + x % ((y >> 40) | 1)
    elif WHAT == "gather":
        result = tl.load(ys + (x & 255))
    elif WHAT == "random":
        result = tl.randint(7, x.to(tl.int32))
    else:
        result = x + y
    tl.store(out + at, result)


def computed(what, dtype, at_once, edit=str):
    torch.manual_seed(0)
    limits = torch.iinfo(dtype)
    xs, ys = torch.randint(limits.min, limits.max, (2, BLOCKS * SIZE), dtype=dtype)
    xs[::SIZE], ys[1::SIZE], ys[2::SIZE] = limits.min, limits.max, xs[2::SIZE]
    out, whole, done = torch.zeros_like(xs).npu(), ScalarLoop.turns, []

    def turns(loop, core, *bounds_and_inputs):
        counts = whole(loop, core, *bounds_and_inputs) if at_once else batches.turns(*bounds_and_inputs[:3])
        done.append(isinstance(counts, tuple))
        return counts

    with (
        forced("hivm"),
        mock.patch.object(ScalarLoop, "turns", turns),
        mock.patch.object(executor, "_program", lambda text: executor.Program(edit(text))),
    ):
        integers[(BLOCKS,)](xs.npu(), ys.npu(), out, what)
    return out.cpu(), any(done)


@pytest.mark.parametrize(
    ("what", "dtype"),
    [
        *((what, torch.int64) for what in ("arithmetic", "order", "shifts", "division", "gather")),
        ("random", torch.int32),
    ],
)
def test_the_same_bytes(what, dtype):
    result, ran_at_once = computed(what, dtype, at_once=True)
    assert ran_at_once
    assert torch.equal(result, computed(what, dtype, at_once=False)[0])


def storing_at(offset):
    """Makes the loop store into the buffer of its first load, that many elements on."""

    def edit(text):
        source, kind = re.search(r'"memref.load"\((%\w+), %\w+\).*: \((memref<.*>), index\)', text).groups()
        geometry = (
            f"static_offsets = array<i64: {offset}>, static_sizes = array<i64: 64>, static_strides = array<i64: 1>"
        )
        view = f'%moved = "memref.reinterpret_cast"({source}) <{{{geometry}}}> : ({kind}) -> {kind}\n'
        text = re.sub(r'.*"scf.for"', lambda loop: view + loop[0], text)
        return re.sub(r'("memref.store"\(%\w+, )%\w+', r"\1%moved", text)

    return edit


def test_turns_that_feed_each_other_go_round():
    result, ran_at_once = computed("sum", torch.int64, at_once=True, edit=storing_at(1))
    assert not ran_at_once
    assert torch.equal(result, computed("sum", torch.int64, at_once=False, edit=storing_at(1))[0])
    assert computed("sum", torch.int64, at_once=True, edit=storing_at(0))[1]


def test_a_loop_that_leaves_the_buffer_is_refused():
    with pytest.raises(LaunchRefused, match="reaches outside the unified buffer"):
        computed("sum", torch.int64, at_once=True, edit=storing_at(10**6))
