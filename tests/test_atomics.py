"""Atomic updates: many programs meet in the same cells, and the result does not depend on their order."""

import numpy as np
import pytest
import torch
from harness.compare import Output, check
from harness.inputs import among, operands, ordinary, terms
from harness.kernels import build
from harness.tables import case

from test_common import as_numpy

PROGRAMS, BLOCK, USED = 6, 64, 37
WORDS = ("int32", "int64")
# name: (reference, draw, dtypes). The dtypes are those that both Ascend and upstream document.
UPDATES = {
    "tl.atomic_add": (np.add, terms, ("float32", "float16", "bfloat16", "int32")),
    "tl.atomic_max": (np.maximum, ordinary, ("float32", "int32")),
    "tl.atomic_min": (np.minimum, ordinary, ("float32", "int32")),
    "tl.atomic_and": (np.bitwise_and, among(-1, -2, -5, -65, 0x7FFF_FFFF), WORDS),
    "tl.atomic_or": (np.bitwise_or, among(0, 1, 4, 64, -0x8000_0000), WORDS),
    "tl.atomic_xor": (np.bitwise_xor, ordinary, WORDS),
}
LOAD = [f"index = tl.arange(0, {BLOCK})", f"mine = tl.program_id(0) * {BLOCK} + index", "x = tl.load(x_ptr + mine)"]


def dtypes_of(name, dtypes, default=True):
    return [case(name, name, dtype, words=[name, dtype], default=default and dtype == dtypes[0]) for dtype in dtypes]


@pytest.mark.parametrize(("name", "dtype"), [one for name, row in UPDATES.items() for one in dtypes_of(name, row[2])])
def test_contended_update(name, dtype):
    reference, draw, _ = UPDATES[name]
    [x] = operands([draw], (PROGRAMS + 1, BLOCK), dtype)
    cells = x[-1].clone().npu()
    kernel = build(["x_ptr", "cells_ptr", "size"], [*LOAD, f"{name}(cells_ptr + index, x, mask=index < size)"])
    kernel[(PROGRAMS,)](x.npu(), cells, USED)
    values = as_numpy(x)
    check(cells.cpu(), np.where(np.arange(BLOCK) < USED, reference.reduce(values), values[-1]))


# name: (arguments after the pointer, the new value from the old one and x)
SWAPS = {
    "tl.atomic_xchg": ("x", lambda old, x: x),
    "tl.atomic_cas": ("x - 1, x", lambda old, x: np.where(old == x - 1, x, old)),
    "tl.atomic_add": ("x", np.add),
}


def swap(name, dtype, arguments, reference, code="{}"):
    """Each program has cells of its own. Gives their old values and what the kernel reported."""
    x, old = operands([among(*range(-3, 4)), among(0, 1, 2)], (PROGRAMS, BLOCK), dtype)
    cells, output = old.clone().npu(), Output(x.shape, dtype)
    line = code.format(f"{name}(cells_ptr + mine, {arguments})")
    build(["x_ptr", "cells_ptr", "out_ptr"], [*LOAD, line])[(PROGRAMS,)](x.npu(), cells, output.memory)
    check(cells.cpu(), reference(as_numpy(old), as_numpy(x)))
    return as_numpy(old), output.read()


@pytest.mark.parametrize(
    ("name", "dtype"), [one for name in list(SWAPS)[:2] for one in dtypes_of(name, (*WORDS, "float32"))]
)
def test_swap(name, dtype):
    swap(name, dtype, *SWAPS[name])


@pytest.mark.parametrize(("name", "dtype"), dtypes_of("tl.atomic_cas", (*WORDS, "float32")))
def test_swap_if_constant(name, dtype):
    """A lock is taken in this way."""
    swap(name, dtype, "tl.full(x.shape, 1, x.dtype), x", lambda old, x: np.where(old == 1, x, old))


@pytest.mark.parametrize(("name", "dtype"), dtypes_of("tl.atomic_xchg", WORDS[:1]))
def test_lock_is_released(name, dtype):
    locks = torch.ones(PROGRAMS, BLOCK, dtype=getattr(torch, dtype)).npu()
    build(["locks_ptr"], [f"{name}(locks_ptr + tl.program_id(0) * {BLOCK}, 0)"])[(PROGRAMS,)](locks)
    check(locks.cpu(), np.tile(np.arange(BLOCK) > 0, (PROGRAMS, 1)).astype(dtype))


@pytest.mark.parametrize(("name", "dtype"), [one for name in SWAPS for one in dtypes_of(name, WORDS[:1], False)])
def test_old_value_is_returned(name, dtype):
    old, reported = swap(name, dtype, *SWAPS[name], "tl.store(out_ptr + mine, {})")
    check(reported, old)


@pytest.mark.feature("tl.atomic_add")
def test_masked_lanes_take_no_ticket():
    """A counting sort takes each element's place in this way."""
    counts, tickets = torch.zeros(BLOCK, dtype=torch.int32).npu(), Output((BLOCK,), "int32")
    take = "tl.store(out_ptr + index, tl.atomic_add(counts_ptr + x, 1, mask=x % 3 == 0))"
    places = torch.arange(BLOCK, dtype=torch.int32).flip(0).npu()
    build(["x_ptr", "counts_ptr", "out_ptr"], [*LOAD, take])[(1,)](places, counts, tickets.memory)
    check(counts.cpu(), (np.arange(BLOCK) % 3 == 0).astype("int32"))
