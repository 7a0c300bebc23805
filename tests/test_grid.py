"""Grids: every program runs once, and knows its place."""

import math
import os
import re

import numpy as np
import pytest
import torch
import triton
import triton.language as tl
from harness.apart import run_apart
from harness.compare import Output, check
from harness.inputs import tensor
from harness.probing import unavailable
from harness.tables import case

from test_common import DEVICE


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


# Running one of these kernels twice does not give what running it once does, so a repeated program shows.
SIDE = tl.constexpr(16)
TILE = SIDE.value**2


@triton.jit
def program_number():
    return (tl.program_id(0) * tl.num_programs(1) + tl.program_id(1)) * tl.num_programs(2) + tl.program_id(2)


@triton.jit
def count_in_place(counts_ptr, ones_ptr):
    mine = counts_ptr + program_number() * SIDE * SIDE + tl.arange(0, SIDE * SIDE)
    tl.store(mine, tl.load(mine) + 1)


@triton.jit
def count_atomically(counts_ptr, ones_ptr):
    lanes = tl.arange(0, SIDE * SIDE)
    tl.atomic_add(counts_ptr + program_number() * SIDE * SIDE + lanes, tl.load(ones_ptr + lanes))


@triton.jit
def count_by_product(counts_ptr, ones_ptr):
    lanes = tl.arange(0, SIDE)[:, None] * SIDE + tl.arange(0, SIDE)[None, :]
    ones, mine = tl.load(ones_ptr + lanes), counts_ptr + program_number() * SIDE * SIDE + lanes
    tl.store(mine, tl.load(mine) + tl.dot(ones, ones, input_precision="ieee") * (1 / SIDE))


# name: (kernel, the cores that share its programs)
COUNTERS = {
    "in_place": (count_in_place, "vector"),
    "atomic": (count_atomically, "vector"),
    "product": (count_by_product, "cube"),
}
# Grids from the number of cores. A `full` one gives every core the same number of programs.
AROUND_THE_CORES = {
    "one_short": lambda cores: (cores - 1,),
    "full_1d": lambda cores: (cores,),
    "full_twice": lambda cores: (2 * cores,),
    "full_2d": lambda cores: (3, cores),
    "full_3d": lambda cores: (2, cores, 2),
    "spare_one_over": lambda cores: (cores + 1,),
    "spare_one_short_of_twice": lambda cores: (2 * cores - 1,),
    "spare_one_over_twice": lambda cores: (2 * cores + 1,),
    "spare_2d": lambda cores: (3, cores + 1),
    "spare_3d": lambda cores: (2, cores - 1, 3),
}


def core_count(kind):
    if DEVICE == "cuda":
        return torch.cuda.get_device_properties(0).multi_processor_count
    # On the chips that triton-ascend supports, each cube core comes with two vector cores.
    return triton.runtime.driver.active.utils.get_aicore_num() * (2 if kind == "vector" else 1)


def check_counts(kernel, *grids, **options):
    """Launch on each grid. Every program must count once, and the tile after the last one's must stay as it is."""
    sizes = [math.prod(grid) for grid in grids]
    counts = tensor(np.zeros((max(sizes) + 1, TILE)), "float32").npu()
    for grid in grids:
        kernel[grid](counts, tensor(np.ones(TILE), "float32").npu(), **options)
    runs = sum(np.arange(len(counts)) < size for size in sizes)
    check(counts.cpu(), runs[:, None].repeat(TILE, 1), exact=True)


@pytest.mark.parametrize(
    ("counter", "grid"),
    [
        case("launch.each_program_once", counter, grid, words=[counter, grid], default=True)
        for counter in COUNTERS
        for grid in AROUND_THE_CORES
    ],
)
def test_each_program_runs_once(counter, grid):
    kernel, cores = COUNTERS[counter]
    check_counts(kernel, AROUND_THE_CORES[grid](core_count(cores)))


@pytest.mark.full
@pytest.mark.feature("launch.each_program_once")
def test_product_that_is_not_split():
    """A cube core has two vector cores. If they do not share a program's work, only one of them may store."""
    try:
        check_counts(count_by_product, (2,), enable_auto_bind_sub_block=False)
    except KeyError as error:
        if "unrecognised" not in str(error):
            raise
        unavailable("this Triton has no option enable_auto_bind_sub_block")


def count_on_empty_grids():
    check_counts(count_in_place, (2,), (0,), (3, 0))


@pytest.mark.feature("launch.empty_grid")
def test_empty_grid_runs_nothing():
    run_apart(count_on_empty_grids)
