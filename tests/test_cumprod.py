"""`tl.cumprod` under `libentry`, on a block whose sides are no powers of two."""

import dataclasses
import itertools

import numpy as np
import pytest
from harness.inputs import NUMBERS, between, factors
from harness.probing import libentry
from harness.tables import Row, case

SHAPE = (7, 23)
# Every dtype, both axes and both directions, in the fewest kernels.
DEFAULT = {(dtype, index % 2, False) for index, dtype in enumerate(NUMBERS)} | {("float32", 1, True)}
CASES = [
    case(
        "tl.cumprod", *key, words=[key[0], f"axis{key[1]}", "reverse" if key[2] else "forward"], default=key in DEFAULT
    )
    for key in itertools.product(NUMBERS, (0, 1), (False, True))
]


def cumprod(axis, reverse):
    def reference(x):
        return np.flip(np.cumprod(np.flip(x, axis), axis), axis) if reverse else np.cumprod(x, axis)

    return Row("tl.cumprod", f"tl.cumprod(x, {axis}, reverse={reverse})", reference, (factors,), relative=True)


@pytest.mark.parametrize(("dtype", "axis", "reverse"), CASES)
def test_cumprod(dtype, axis, reverse):
    cumprod(axis, reverse).run(dtype, SHAPE, wrap=libentry())


@pytest.mark.feature("launch.libentry")
def test_libentry_relaunches_from_its_own_cache(monkeypatch):
    decorate, entries = libentry(), []

    def first_launch(kernel):
        entries.append(decorate(kernel))
        return entries[0]

    def second_launch(kernel):
        monkeypatch.setattr(kernel, "run", lambda *_, **__: pytest.fail("libentry went through Triton's launch again"))
        return entries[0]

    row = cumprod(0, False)
    row.run("float32", SHAPE, wrap=first_launch)
    dataclasses.replace(row, inputs=(between(1, 2),)).run("float32", SHAPE, wrap=second_launch)
