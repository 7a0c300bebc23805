"""Right kernels with one seeded mistake each. The checks alone must catch those that leave a tensor or race.

Which those are is decided apart from the product: NumPy runs each program's source by itself, and notes its accesses.
"""

import importlib.util
import itertools
import random
import re
import textwrap
from types import SimpleNamespace

import numpy
import pytest
import torch

from ascend_matrix_plugin.host.launch.runner import forced
from ascend_matrix_plugin.shared.observations import LaunchRefused

ROWS, COLUMNS, SEED, DRAWN = 21, 45, 0, 60
SIZE = ROWS * COLUMNS
# The grid, the number of elements of `x`, `y` and `out`, and the body. `m` and `n` are the rows and the columns.
KERNELS = {
    "add": (
        (15, 1),
        (SIZE, SIZE, SIZE),
        """
        at = tl.program_id(0) * 64 + tl.arange(0, 64)
        inside = at < m * n
        total = tl.load(x + at, mask=inside) + tl.load(y + at, mask=inside)
        tl.store(out + at, total, mask=inside)
        """,
    ),
    "scale rows": (
        (ROWS, 1),
        (SIZE, COLUMNS, SIZE),
        """
        column = tl.arange(0, 64)
        at = tl.program_id(0) * n + column
        row = tl.load(x + at, mask=column < n)
        weight = tl.load(y + column, mask=column < n)
        tl.store(out + at, row * weight, mask=column < n)
        """,
    ),
    "transpose": (
        (3, 3),
        (SIZE, 1, SIZE),
        """
        row = tl.program_id(0) * 8 + tl.arange(0, 8)[:, None]
        column = tl.program_id(1) * 16 + tl.arange(0, 16)[None, :]
        inside = (row < m) & (column < n)
        tile = tl.load(x + row * n + column, mask=inside)
        tl.store(out + column * m + row, tile, mask=inside)
        """,
    ),
    "sum columns": (
        (ROWS, 1),
        (SIZE, 1, COLUMNS),
        """
        column = tl.arange(0, 64)
        row = tl.load(x + tl.program_id(0) * n + column, mask=column < n)
        tl.atomic_add(out + column, row, mask=column < n)
        """,
    ),
    "largest": (
        (15, 1),
        (SIZE, 1, 1),
        """
        at = tl.program_id(0) * 64 + tl.arange(0, 64)
        part = tl.load(x + at, mask=at < m * n)
        tl.atomic_max(out + 0, tl.max(part, 0))
        """,
    ),
    "product": (
        (2, 2),
        (SIZE, SIZE, ROWS * ROWS),
        """
        row = tl.program_id(0) * 16 + tl.arange(0, 16)[:, None]
        column = tl.program_id(1) * 16 + tl.arange(0, 16)[None, :]
        depth = tl.arange(0, 64)
        left = tl.load(x + row * n + depth[None, :], mask=(row < m) & (depth[None, :] < n))
        right = tl.load(y + depth[:, None] * m + column, mask=(depth[:, None] < n) & (column < m))
        tl.store(out + row * m + column, tl.dot(left, right), mask=(row < m) & (column < m))
        """,
    ),
    "in place": (
        (ROWS, 1),
        (COLUMNS, 1, SIZE),
        """
        column = tl.arange(0, 64)
        at = tl.program_id(0) * n + column
        total = tl.load(out + at, mask=column < n) + tl.load(x + column, mask=column < n)
        tl.store(out + at, total, mask=column < n)
        """,
    ),
}
MISTAKES = {
    "mask dropped": [(r", mask=(?:\(.*\) & \([^()]*\)|[^()]*)(?=\))", "")],
    "stride swapped": [(r"(?<=\* )n(?= \+)", "m"), (r"(?<=\* )m(?= \+)", "n")],
    "off by one": [(r"(?<=\()(x|y|out) \+", r"\1 + 1 +"), (r" < ", " <= "), (r"(?<=\) \* )(\d+)", r"(\1 - 1)")],
    "atomic made a store": [(r"atomic_\w+", "store")],
}


def mutants():
    """Each kind of mistake is drawn in turn, so that the rare ones are all there."""
    by_kind = {kind: [] for kind in MISTAKES}
    for (kind, edits), (name, (*_, body)) in itertools.product(MISTAKES.items(), KERNELS.items()):
        for pattern, replacement in edits:
            for found in re.finditer(pattern, body):
                by_kind[kind].append((name, body[: found.start()] + found.expand(replacement) + body[found.end() :]))
    for some in by_kind.values():
        random.Random(SEED).shuffle(some)
    return [one for turn in itertools.zip_longest(*by_kind.values()) for one in turn if one][:DRAWN]


def inputs(name):
    return [numpy.random.RandomState(n).rand(size).astype("f4") + 1 for n, size in enumerate(KERNELS[name][1])]


def goes_wrong(name, body):
    """Pointers are numbers, with the tensors far apart."""
    apart, memory = 1 << 20, numpy.full(4 << 20, numpy.nan, "f4")
    for number, values in enumerate(inputs(name), 1):
        memory[number * apart :][: values.size] = values
    reads, writes = [], []

    def load(at, mask=True):
        reads.extend((program, place) for place in at[numpy.broadcast_to(mask, at.shape)].tolist())
        return numpy.where(mask, memory[at], 0)

    def store(at, values, mask=True, atomic=False):
        at, values, mask = numpy.broadcast_arrays(at, values, mask)
        writes.extend((program, *pair, atomic) for pair in zip(at[mask].tolist(), values[mask].tolist(), strict=True))

    def update(*arguments, **mask):
        store(*arguments, **mask, atomic=True)

    tl = SimpleNamespace(load=load, store=store, atomic_add=update, atomic_max=update, max=numpy.max, dot=numpy.dot)
    for program in numpy.ndindex(KERNELS[name][0]):
        tl.arange, tl.program_id = numpy.arange, program.__getitem__
        exec(textwrap.dedent(body), {"tl": tl, "m": ROWS, "n": COLUMNS, "x": apart, "y": 2 * apart, "out": 3 * apart})
    if numpy.isnan(memory[[place for _, place, *_ in (*reads, *writes)]]).any():
        return True
    stores = {}
    for who, place, value, atomic in writes:
        stores.setdefault(place, []).extend([] if atomic else [(who, value)])
    pairs = (pair for found in stores.values() for pair in itertools.combinations(found, 2))
    clash = any(one[0] != other[0] and one[1] != other[1] for one, other in pairs)
    return clash or any(writer != reader for reader, place in reads for writer, _ in stores.get(place, ()))


def is_caught(name, body, folder):
    file = folder / f"kernel{len(list(folder.iterdir()))}.py"
    lines = textwrap.indent(textwrap.dedent(body), "    ")
    file.write_text(f"import triton\nimport triton.language as tl\n@triton.jit\ndef kernel(x, y, out, m, n):{lines}")
    spec = importlib.util.spec_from_file_location(file.stem, file)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    try:
        with forced("hivm"):
            module.kernel[KERNELS[name][0]](*(torch.tensor(one).npu() for one in inputs(name)), ROWS, COLUMNS)
    except LaunchRefused:
        return True
    return False


@pytest.mark.parametrize("name", KERNELS)
def test_a_right_kernel_is_not_caught(name, tmp_path):
    assert not goes_wrong(name, KERNELS[name][2])
    assert not is_caught(name, KERNELS[name][2], tmp_path)


def test_the_mutants_that_go_wrong_are_caught_and_no_others(tmp_path):
    verdicts = [(goes_wrong(*mutant), is_caught(*mutant, tmp_path), mutant[1]) for mutant in mutants()]
    wrong = [caught for is_wrong, caught, _ in verdicts if is_wrong]
    print(f"{sum(wrong)} of {len(wrong)} caught, and {len(verdicts) - len(wrong)} harmless")
    assert len(wrong) >= 30
    assert sum(wrong) >= 0.95 * len(wrong), [body for is_wrong, caught, body in verdicts if is_wrong and not caught]
    assert not [body for is_wrong, caught, body in verdicts if caught and not is_wrong]
