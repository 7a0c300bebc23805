"""A while loop that carries only scalars, as a loop over a kernel's tiles does."""

import numpy as np
import pytest
import torch
from harness.compare import Output, check
from harness.kernels import build


@pytest.mark.feature("control.while")
def test_while_over_tiles():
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
