"""Results on the device, and their comparison with a reference."""

import math
import operator

import numpy as np
import torch

from harness.inputs import FLOATS, tensor
from test_common import TOLERANCES, as_numpy, assert_within

__tracebackhide__ = operator.methodcaller("errisinstance", AssertionError)

# Upstream's 1e-3 is an eighth of a bfloat16 step, which only a reference with the same roundings can meet.
# Ours is in float64, so bfloat16 gets one step, as float16 does.
TOLERANCE = TOLERANCES | {"bfloat16": 2**-7}


def dtype_of(values):
    return str(values.dtype).removeprefix("torch.")


class Output:
    """Device memory for a result, with a tail that the kernel must leave alone."""

    TAIL = 1024
    FILL = 77

    def __init__(self, shape, dtype):
        self.shape = tuple(shape)
        self.blank = tensor(np.full(math.prod(shape) + self.TAIL, self.FILL), dtype)
        self.memory = self.blank.clone().npu()

    def read(self):
        memory = self.memory.cpu()
        assert torch.equal(memory[-self.TAIL :], self.blank[-self.TAIL :]), "the kernel wrote past its output's end"
        return memory[: -self.TAIL].reshape(self.shape)


def check(result, reference, *, exact=False, inputs=()):
    """Compare a tensor with the reference rounded to its dtype. `inputs` are quoted beside the worst error."""
    dtype = dtype_of(result)
    expected = as_numpy(tensor(reference, dtype))
    allowed = TOLERANCE[dtype] * (1 + np.abs(expected)) if dtype in FLOATS and not exact else 0
    assert_within(as_numpy(result), expected, allowed, [as_numpy(values) for values in inputs])


def evaluate(reference, inputs):
    """A NumPy reference's answer. Floats reach it as float64."""
    with np.errstate(all="ignore"):
        return reference(*map(as_numpy, inputs))
