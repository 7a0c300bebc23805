"""Blocks that run as a batch give the bytes that they give one by one."""

from unittest import mock

import pytest
import torch
import triton
import triton.language as tl

from ascend_matrix_plugin.host.hivm import blocks, executor, global_memory
from ascend_matrix_plugin.host.launch.runner import forced

PROGRAMS, WIDTH = 90, 64


@triton.jit
def work(xs, out, size, WHAT: tl.constexpr):
    me, lane = tl.program_id(0), tl.arange(0, 64)
    at = me * 64 + lane
    x = tl.load(xs + at)
    if WHAT == "tail":
        tl.store(out + at, tl.exp(x) / tl.sum(x), at < size)
    elif WHAT == "parts after a store":
        tl.store(out + at, tl.load(out + at) + x)
        if me % 3 == 0:
            tl.store(out + at, tl.load(out + at) * 3)
    elif WHAT == "loops of each length":
        for _ in range(me % 7):
            x = x * 1.5 + me
        tl.store(out + at, x)
    elif WHAT == "branches on data":
        for turn in range(8):
            if tl.load(xs + me * 64 + turn) > 0:
                x = x * 0.7 + 1
        tl.store(out + at, x)
    elif WHAT == "sums of floats":
        tl.atomic_add(out + lane, x)
        if me % 2 == 0:
            tl.atomic_add(out + lane, x * 1e3)
    elif WHAT == "equal stores":
        tl.store(out + lane, tl.load(xs + lane))
    else:
        square = me * 64 // 256 * 256 + tl.arange(0, 16)[:, None] * 16 + tl.arange(0, 16)[None, :]
        tile = tl.load(xs + square)
        tl.store(out + square, tl.abs(tl.dot(tile, tile)))


KINDS = ["tail", "parts after a store", "loops of each length", "branches on data", "sums of floats", "equal stores"]


def outcome(what, noticed, in_batches):
    """The bytes, the traffic, and the size of the largest batch in the run that counted."""
    torch.manual_seed(0)
    xs, out = torch.randn(2, PROGRAMS + 2, WIDTH).npu().unbind()
    out, sizes, start, whole = out.clone(), [], blocks.Blocks._start, blocks.Blocks.run

    def prepare(text):
        program = executor.Program(text)
        program.runs_in_batches &= in_batches
        return program

    with (
        forced("hivm"),
        mock.patch.object(executor, "_program", prepare),
        mock.patch.object(blocks.Blocks, "run", lambda self: sizes.clear() or whole(self)),
        mock.patch.object(blocks.Blocks, "_start", lambda *it: sizes.append(getattr(it[2], "size", 1)) or start(*it)),
    ):
        work[(PROGRAMS,)](xs, out, PROGRAMS * WIDTH - 70, what)
    return out.cpu().view(torch.int32).tolist(), noticed().traffic, max(sizes)


@pytest.mark.parametrize("what", [*KINDS, "product"])
def test_the_same_bytes_and_traffic(what, noticed):
    *together, largest = outcome(what, noticed, in_batches=True)
    *alone, one = outcome(what, noticed, in_batches=False)
    assert one == 1 < largest
    assert together == alone


@pytest.mark.parametrize("what", ["tail", "parts after a store", "sums of floats"])
def test_under_all_blocks_parallel(what, noticed, monkeypatch):
    monkeypatch.setenv("TRITON_ALL_BLOCKS_PARALLEL", "1")
    monkeypatch.setitem(globals(), "PROGRAMS", 120)
    test_the_same_bytes_and_traffic(what, noticed)


@pytest.mark.parametrize("what", ["parts after a store", "sums of floats", "equal stores"])
def test_a_journal_that_overflows_costs_only_time(what, noticed, monkeypatch):
    alone = outcome(what, noticed, in_batches=False)
    monkeypatch.setattr(global_memory, "_MOST_KEPT_BYTES", 10)
    assert outcome(what, noticed, in_batches=True) == alone
