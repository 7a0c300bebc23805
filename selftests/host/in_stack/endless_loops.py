"""A loop that cannot end hangs neither executor."""

import pytest
import torch
import triton
import triton.language as tl

from ascend_matrix_plugin.shared.observations import HostGap, LaunchRefused


@triton.jit(do_not_specialize=["step"])
def add_up(xs, out, count, step, HOW: tl.constexpr):
    at, total = 0, 0.0
    if HOW == "for":
        for turn in range(0, count, step):
            total += tl.load(xs + turn)
    else:
        while at < count:
            total += tl.load(xs + at)
            at += step
    tl.store(out, total)


def added(how, step):
    out = torch.zeros(1).npu()
    add_up[(1,)](torch.ones(8).npu(), out, 8, step, how)
    return out.item()


def test_a_step_of_zero_fails_with_its_line():
    assert added("for", 2) == 4
    with pytest.raises(LaunchRefused, match=r"(?s)never ends.*endless_loops.py:\d+: for turn") as raised:
        added("for", 0)
    assert raised.value.figures.pop("place").startswith("endless_loops.py:")
    assert raised.value.figures == {"symptom": "deadlock", "culprit": "kernel"}


@pytest.mark.parametrize("how", ["for", "while"])
def test_linalg_gives_up(how, on_linalg, noticed):
    assert added(how, 2) == 4
    with pytest.raises(HostGap, match="a loop that does not end"):
        added(how, 0)
    assert noticed().gaps


@triton.jit
def meet(arrived):
    tl.atomic_add(arrived, 1)
    while tl.atomic_add(arrived, 0) < tl.num_programs(0):
        pass


def test_linalg_gives_up_on_a_program_that_waits_for_a_later_one(on_linalg, noticed):
    meet[(1,)](torch.zeros(1, dtype=torch.int32).npu())
    with pytest.raises(HostGap, match="no program can wait for a later one"):
        meet[(2,)](torch.zeros(1, dtype=torch.int32).npu())
    assert noticed().gaps
