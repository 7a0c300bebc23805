"""Random programs over three tiles: masks, loops, branches and stores, each launched with empty ones too."""

import random
import re

import pytest
import torch
from both import compare, compiled, ttir_of
from edges import SIGNED, filled
from traced import blames_the_library, compiler_is, in_the_loops, is_over_upstream_triton

from ascend_matrix_plugin.shared.observations import LaunchRefused

PROGRAMS = 3
# The values stay small whole numbers, so that no order of a sum and no wider intermediate changes a result.
MOVES = [
    "{0}, {1} = {1}, {0}",
    "{0} = {1}",
    "{0} = tl.maximum({1}, -{2}).to(kind)",
    "{0} = tl.where({1} < {2}, {0}, {1})",
    "{0} = tl.where(inside, {1}, {2})",
    "{0} = tl.minimum({0}, tl.max({1}, {axis}, keep_dims=True)).to(kind)",
    "{0} = tl.load(xs + cell + {shift}, inside, other=2)",
    "{0} = tl.load(xs + cell, row < height, other=-1)",
    "{0} = tl.load(xs + cell, (column >= turns) & inside, other=3)",
    "{0} = tl.load(xs + cell, {1} > 0, other=0)",
    "{0} = tl.load(xs + row + column * {tall})",
    "{0} = tl.where({1} > 0, {0}, tl.load(xs + {shift}))",
    "{0} = tl.where({1} > 0, {0}, tl.load(xs + column, column < width, other=1))",
    "tl.store(mine + {slot}, {0}, inside)",
]
SUMS = [
    "{0} = {1} + {2}",
    "{0} = {0} - {1}",
    "{0} = {0} + tl.sum(tl.where({1} > 0, 1, 0), {axis}, keep_dims=True).to(kind)",
    "{0} = {0} + ({1} == {2}).to(kind)",
]
# Other masks meet the faults that tl.dot-masked_columns and tl.dot-padded_with_ones show.
PRODUCTS = [
    "{0} = tl.dot(tl.load(xs + cell, column < tl.maximum(width, 1), other=0), tl.load(xs + square)).to(kind)",
    "{0} = tl.dot(tl.minimum(tl.maximum({1}, -1), 1).to(kind), tl.load(xs + square)).to(kind)",
]
HEADS = ["for {name} in range(turns):", "for {name} in range(1, height, 2):", "if turns > 1:", "if width < 3:", "while"]


def statements(draw, moves, shape, count, depth=0):
    for number in range(count):
        head = draw.choice(HEADS) if depth < 2 and draw.random() < 0.35 else None
        if head is None:
            facts = {"axis": draw.randrange(2), "shift": draw.choice([0, 1, 8]), "tall": shape[0]}
            yield draw.choice(moves).format(*draw.sample("abc", 3), slot=f"{draw.randrange(3, 5)} * size", **facts)
            continue
        name = f"i{depth}{number}"
        # The compilers refuse most loads in a while loop, as control.while-loading shows.
        inner = [move for move in moves if head != "while" or "tl.load" not in move]
        body = list(statements(draw, inner, shape, draw.randint(1, 2), depth + 1))
        if any(line.startswith(("for", "while", "if")) for line in body):
            # They would meet the fault swap-after-inner-loop.
            body = [line for line in body if not re.fullmatch(r"\w, \w = \w, \w", line)]
        if head == "while":
            yield f"{name} = 0"
            head, body = f"while {name} < turns:", [*body, f"{name} += 1"]
        yield head.format(name=name)
        yield from (f"    {line}" for line in body)


@pytest.mark.parametrize("number", range(6))
@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16", *SIGNED])
def test_program(dtype, number, seed):
    draw = random.Random(f"{dtype} {number} {seed}")
    with_products = dtype in ("float32", "float16") and number % 2
    tall, wide = (16, 32) if with_products else (draw.choice([1, 4, 7]), draw.choice([3, 16, 40]))
    moves = MOVES + SUMS * (dtype != "bfloat16") + PRODUCTS * 4 * with_products
    lines = [
        "height, width, turns = tl.load(sizes), tl.load(sizes + 1), tl.load(sizes + 2)",
        "kind: tl.constexpr = xs.dtype.element_ty",
        f"size: tl.constexpr = {tall * wide}",
        f"row, column = tl.arange(0, {tall})[:, None], tl.arange(0, {wide})[None, :]",
        f"cell, square = row * {wide} + column, tl.arange(0, {wide})[:, None] * {wide} + column",
        "inside = (row < height) & (column < width)",
        "mine, own = out_tiles + tl.program_id(0) * 5 * size + cell, xs + tl.program_id(0) * 32 + cell",
        "a, b, c = tl.load(own), tl.load(own + size, inside, other=1), tl.load(own + 2 * size)",
        *statements(draw, moves, (tall, wide), 4),
        "tl.store(mine, a)",
        "tl.store(mine + size, b)",
        "tl.store(mine + 2 * size, c, inside)",
    ]
    xs = filled([draw.randint(-3, 3) for _ in range(2003)], dtype, 2003)
    outputs = {"tiles": torch.full((PROGRAMS, 5, tall, wide), 77, dtype=xs.dtype)}
    sizes = [(tall, wide, 2), (tall - 1, wide - 2, 3), (1, 1, 1), (0, wide, 0), (tall, 0, 2), (-1, wide + 5, 0)]
    launches = [{"xs": xs, "sizes": torch.tensor(size, dtype=torch.int32)} for size in sizes]
    kernels = compiled(lambda names: lines, launches[0], outputs)
    for inputs in launches:
        print("height, width and turns are", inputs["sizes"].tolist())
        try:
            compare(kernels, inputs, outputs, programs=PROGRAMS)
        except (AssertionError, LaunchRefused) as error:
            _excuse(error, lines, ttir_of(*kernels[0], inputs, outputs), inputs, outputs)


def _excuse(error, lines, ttir, inputs, outputs):
    """Raises the error again, unless a known fault explains it."""
    if blames_the_library(error):
        raise error
    if "has a race" in str(error) and compiler_is("1.0.0"):
        pytest.skip("1.0.0 omits flags in loops, as control.while and control.for-loading_ahead show")
    if fault := in_the_loops(ttir):
        pytest.skip(f"the kernel meets the fault {fault}")
    if re.search(r"of the workspace.*\n.*writes.*vector core 0.*\n.*writes.*vector core 1", str(error)):
        pytest.skip("the kernel meets the fault both-cores-fill-workspace")
    if isinstance(error, LaunchRefused):
        raise error
    if is_over_upstream_triton() and any(line.startswith(" ") and "tl.where(inside" in line for line in lines):
        pytest.skip("the kernel meets the fault where-from-below-ignored")
    are_nested = [line.startswith(" ") for line in lines if "tl.dot" in line]
    if compiler_is("1.1.0") and any(are_nested):
        pytest.skip("1.1.0 drops products in branches and loops, as in the fault dot-in-branch-dropped")
    if compiler_is("1.0.0") and are_nested and inputs["sizes"][2] == 0 and "scf.for" in ttir:
        pytest.skip("1.0.0 loses a product before a loop with no turn, as in the fault product-before-idle-loop")
    if compiler_is("1.0.0") and re.search(r"^(for|while).*(\n .*)*\n    if ", "\n".join(lines), re.MULTILINE):
        pytest.skip("1.0.0 mixes up the tiles that a loop changes in a branch, as in the fault old-value-overwritten")
    counted = [re.sub(r"while \w+ < turns:", "for _ in range(turns):", line) for line in lines]
    if counted == lines:
        raise error
    compare(compiled(lambda names: counted, inputs, outputs), inputs, outputs, programs=PROGRAMS)
    print("Only `while` goes wrong, as in the fault while-shares-buffers")
