"""Grids: every program runs once, and knows its place."""

import math
import os
import re

import numpy as np
import pytest
import triton
import triton.language as tl
from harness.compare import Output, check
from harness.probing import unavailable
from harness.tables import case


@triton.jit
def report_place(out_ptr):
    x, y, z = tl.program_id(0), tl.program_id(1), tl.program_id(2)
    place = out_ptr + ((x * tl.num_programs(1) + y) * tl.num_programs(2) + z) * 4
    tl.store(place, x)
    tl.store(place + 1, y)
    tl.store(place + 2, z)
    tl.store(place + 3, tl.num_programs(0))


def check_grid(grid):
    output = Output((math.prod(grid), 4), "int32")
    report_place[grid](output.memory)
    places = np.indices((*grid, 1, 1)[:3]).reshape(3, -1)
    check(output.read(), np.stack([*places, np.full(math.prod(grid), grid[0])], axis=1))


def grids(feature, *shapes):
    return [case(feature, grid, words=[grid], default=True) for grid in shapes]


@pytest.mark.parametrize(
    "grid", grids("tl.program_id", (1,), (97,), (65535,)) + grids("tl.num_programs", (5, 7), (3, 5, 7))
)
def test_grid(grid):
    check_grid(grid)


@pytest.mark.parametrize("grid", grids("launch.grid_above_65535", (70_000,), (300, 256)))
def test_large_grid(grid):
    """With all-blocks-parallel it must work. Without it, a stack may refuse the launch, but not get it wrong."""
    try:
        check_grid(grid)
    except RuntimeError as error:
        asked = os.environ.get("TRITON_ALL_BLOCKS_PARALLEL", "0").lower() in ("1", "true")
        if asked or not re.search("grid should be less than|coreDim", str(error)):
            raise
        unavailable("the launch is refused without TRITON_ALL_BLOCKS_PARALLEL")
