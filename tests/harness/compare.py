"""Results on the device, and their comparison with a reference."""

import math
import operator

import numpy as np
import torch

from harness.inputs import FLOATS, tensor
from test_common import TOLERANCES, as_numpy, assert_within, mismatch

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

    def check_tail(self):
        written = (self.memory.cpu() != self.blank)[-self.TAIL :].nonzero()
        if len(written):
            reach = (written.max().item() + 1) * self.blank.element_size()
            raise mismatch(f"the kernel wrote past its output's end, by {reach} bytes", overrun_bytes=reach)

    def values(self):
        return self.memory.cpu()[: -self.TAIL].reshape(self.shape)

    def read(self):
        self.check_tail()
        return self.values()


def check(result, reference, *, exact=False, relative=False, inputs=()):
    """Compare a tensor with the reference rounded to its dtype. `inputs` are quoted beside the worst error.

    The usual tolerance has an absolute part, for terms that cancel. With `relative`, that part shrinks with the
    reference, so that zero is no answer for a small number.
    """
    dtype = dtype_of(result)
    expected = as_numpy(tensor(reference, dtype))
    allowed = 0
    if dtype in FLOATS and not exact:
        size = np.abs(expected)
        allowed = TOLERANCE[dtype] * (size + (np.minimum(size, 1) if relative else 1))
        # A device may flush subnormal results.
        allowed = np.maximum(allowed, torch.finfo(result.dtype).tiny)
    assert_within(as_numpy(result), expected, allowed, [as_numpy(values) for values in inputs])


def check_each(*checks):
    """Make every check and fail once, so that a known failure of one does not hide the others."""
    messages, figures = [], {}
    for one in checks:
        try:
            one()
        except AssertionError as error:
            messages.append(str(error))
            for name, value in error.figures.items():
                combine = max if name in ("worst_error", "overrun_bytes") else operator.add
                figures[name] = combine(figures[name], value) if name in figures else value
    if messages:
        raise mismatch("\n".join(messages), **figures)


def evaluate(reference, inputs):
    """A NumPy reference's answer. Floats reach it as float64."""
    with np.errstate(all="ignore"):
        return reference(*map(as_numpy, inputs))
