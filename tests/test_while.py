"""While loops that store as they go."""

import numpy as np
import pytest
import torch
from harness.compare import Output, check
from harness.kernels import build
from harness.tables import case

# The same loop of `size` turns, in two forms. The second is the way round the faults of the first.
HEADS = {"while": ["turn = 0", "while turn < size:"], "for": ["for turn in range(size):"]}
FORMS = [case(f"control.{form}", form, words=[form], default=False) for form in HEADS]


@pytest.mark.feature("control.while")
def test_while_over_tiles():
    """It carries only scalars."""
    x, output = torch.arange(128.0), Output((96,), "float32")
    lines = [
        "start = 0",
        "while start < size:",
        "    places = start + tl.arange(0, 32)",
        "    tl.store(out_ptr + places, tl.load(x_ptr + places) * 2)",
        "    start += 32",
    ]
    build(["x_ptr", "out_ptr", "size"], lines)[(1,)](x.npu(), output.memory, 96)
    check(output.read(), np.arange(96) * 2, exact=True)


@pytest.mark.full
@pytest.mark.feature("control.while")
def test_loop_that_reads_what_it_stores():
    counts = torch.arange(8, dtype=torch.int32).npu()
    lines = [
        "cells = x_ptr + tl.arange(0, 8)",
        "while tl.max(tl.load(cells)) < size:",
        "    tl.store(cells, tl.load(cells) + 1)",
    ]
    build(["x_ptr", "size"], lines)[(1,)](counts, 10)
    check(counts.cpu(), np.arange(8) + 3)


def loop(form, *body):
    step = ["turn += 1"] if form == "while" else []
    return [*HEADS[form], *(f"    {line}" for line in (*body, *step))]


@pytest.mark.parametrize("form", FORMS)
def test_loop_that_stores_its_block(form):
    output = Output((5, 8), "int32")
    turns = loop(form, "x += 1", "tl.store(out_ptr + turn * 8 + tl.arange(0, 8), x)")
    build(["out_ptr", "size"], ["x = tl.zeros((8,), tl.int32)", *turns])[(1,)](output.memory, 5)
    check(output.read(), np.arange(1, 6).repeat(8).reshape(5, 8))


@pytest.mark.parametrize("form", FORMS)
def test_loop_with_no_turn(form):
    output = Output((), "int32")
    lines = ["size: tl.constexpr = 0", "tl.store(out_ptr, 1)", *loop(form, "tl.store(out_ptr + turn, 2)")]
    build(["out_ptr"], lines)[(1,)](output.memory)
    check(output.read(), 1)
