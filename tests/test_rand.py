"""Random numbers, against an independent Philox. Integers must match in every bit.

A stack whose `tl.umulhi` is signed fails every `standard` test at once. So each test runs a second time against a
reference that multiplies as the stack does, and that one still notices any other fault.
"""

import dataclasses
import functools

import numpy as np
import pytest
import scipy.special
from harness.compare import Output, check
from harness.inputs import Operand, anything, between, counting, mixed, tensor
from harness.kernels import build, elementwise
from harness.philox import normal_pair, philox, uniform
from harness.tables import Row, case, table

from test_common import TestUtils, as_numpy

SEED = 2718
WIDE_SEED = 0x1234_5678_9ABC_DEF0
OFFSETS = (Operand(counting, "int32"),)
WORDS = (anything,) * 4


@pytest.fixture(params=["standard", "own_umulhi"])
def signed(request):
    if request.param == "standard":
        return False
    [high] = elementwise("tl.umulhi(x, y)", [tensor([-1], "int32"), tensor([1], "int32")], ["int32"])
    return high.item() == -1


def randint4x(signed, offsets, seed=SEED, rounds=10):
    return philox(seed, (offsets, 0, 0, 0), rounds, signed=signed)


def rand4x(signed, offsets):
    return tuple(map(uniform, randint4x(signed, offsets)))


def randn4x(signed, offsets):
    values = rand4x(signed, offsets)
    return normal_pair(*values[:2]) + normal_pair(*values[2:])


# name: (dtype, reference)
GENERATORS = {
    "tl.randint": ("int32", lambda *arguments: randint4x(*arguments)[:1]),
    "tl.randint4x": ("int32", randint4x),
    "tl.rand": ("float32", lambda *arguments: rand4x(*arguments)[:1]),
    "tl.randn": ("float32", lambda *arguments: randn4x(*arguments)[:1]),
    "tl.rand4x": ("float32", rand4x),
    "tl.randn4x": ("float32", randn4x),
}
MAIN = list(GENERATORS)[:4]


def generator(name, **options):
    dtype, reference = GENERATORS[name]
    return Row(name, f"{name}({SEED}, x)", reference, OFFSETS, (dtype,), exact=False, **options)


def variation(label, code, **arguments):
    return Row("tl.randint4x", code, functools.partial(randint4x, **arguments), (anything,), ("int32",), label=label)


def two_rounds(seed):
    return lambda signed, *words: philox(seed, words, 2, signed=signed)


BLOCKS = (*TestUtils.test_shape5d, *TestUtils.test_shape4d, (2, 4, 2, 4, 8))
STREAMS = [
    *(generator(name) for name in GENERATORS),
    *(generator(name, label="block", shapes=BLOCKS, default=name == "tl.randint") for name in MAIN),
    variation("wide_seed", f"tl.randint4x({WIDE_SEED}, x)", seed=WIDE_SEED),
    variation("7_rounds", f"tl.randint4x({SEED}, x, 7)", rounds=7),
    Row("tl.philox", f"tl.philox({SEED}, x, y, z, w, 2)", two_rounds(SEED), WORDS, ("int32",)),
    Row(
        "tl.philox_impl",
        """
        key = tl.full(x.shape, 5, tl.uint32)
        tl.philox_impl(x.to(tl.uint32), y.to(tl.uint32), z.to(tl.uint32), w.to(tl.uint32), key, key, 2)
        """,
        two_rounds(5 << 32 | 5),
        WORDS,
        ("int32",),
    ),
]
TRANSFORMS = [
    Row(
        "tl.uint_to_uniform_float",
        "tl.uint_to_uniform_float(x)",
        uniform,
        (Operand(anything, "int32"),),
        ("float32",),
        relative=True,
    ),
    Row(
        "tl.pair_uniform_to_normal",
        "tl.pair_uniform_to_normal(x, y)",
        normal_pair,
        (mixed(between(0, 1), 0, 0.5),) * 2,
        ("float32",),
        exact=False,
    ),
]


@table(STREAMS)
def test_stream(row, dtype, shape, signed):
    # Two blocks only: the Ascend compiler turns each round into a loop over single numbers, which is slow on the host.
    dataclasses.replace(row, reference=functools.partial(row.reference, signed)).run(dtype, shape, size=331)


@table(TRANSFORMS)
def test_transform(row, dtype, shape):
    row.run(dtype, shape)


@pytest.mark.parametrize("name", [case(name, name, words=[name], default=True) for name in MAIN])
def test_scalar_loop(name, signed):
    size, share = 200, 32
    dtype, reference = GENERATORS[name]
    expected = np.stack(reference(signed, np.arange(size)), axis=1)
    values = [f"value{index}" for index in range(expected.shape[1])]
    lines = [
        f"start = tl.program_id(0) * {share}",
        f"for index in range(start, tl.minimum(start + {share}, size)):",
        f"    {', '.join(values)} = {name}({SEED}, index)",
        *(f"    tl.store(out_ptr + index * {len(values)} + {place}, {value})" for place, value in enumerate(values)),
    ]
    output = Output(expected.shape, dtype)
    build(["out_ptr", "size"], lines)[(-(-size // share),)](output.memory, size)
    check(output.read(), expected)


CUMULATIVE = {
    "tl.randint": lambda x: x / 2**32 + 0.5,
    "tl.randint4x": lambda x: x / 2**32 + 0.5,
    "tl.rand": lambda x: x,
    "tl.randn": scipy.special.ndtr,
}


def kolmogorov_smirnov(quantiles):
    """The p-value of a large sample. scipy.stats has this test, but importing it would slow every worker's start."""
    size = len(quantiles)
    gaps = np.sort(quantiles) - np.arange(size) / size
    return scipy.special.kolmogorov(np.sqrt(size) * max(gaps.max(), 1 / size - gaps.min()))


@pytest.mark.parametrize(
    ("name", "side"),
    [case(name, name, side, words=[name, (side, side)], default=side == 256) for name in MAIN for side in (256, 1024)],
)
def test_distribution(name, side):
    """One sample from a fixed seed against the exact distribution, so the p-value is the same in every run."""
    streams = 4 if name.endswith("4x") else 1
    offsets = tensor(np.arange(side * side), "int32")
    results = elementwise(generator(name).code, [offsets], [GENERATORS[name][0]] * streams)
    sample = np.concatenate([as_numpy(result) for result in results]).astype(np.float64)
    assert kolmogorov_smirnov(CUMULATIVE[name](sample)) > 0.01
    assert abs(np.corrcoef(sample[:-1], sample[1:])[0, 1]) < 4 / np.sqrt(sample.size)
