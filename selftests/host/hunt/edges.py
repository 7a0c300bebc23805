"""The values of each dtype at which arithmetic tends to go wrong."""

import numpy as np
import torch

FLOATS = ("float32", "float16", "bfloat16")
SIGNED = ("int8", "int16", "int32", "int64")
INTEGERS = (*SIGNED, "uint8", "uint16", "uint32", "uint64")
NUMBERS = FLOATS + INTEGERS
DTYPES = (*NUMBERS, "bool")
COUNT = 16


def filled(values, dtype, count=COUNT):
    """A tensor of the values, repeated up to the count."""
    return torch.from_numpy(np.resize(np.array(values, "float64" if dtype in FLOATS else dtype), count)).to(
        getattr(torch, dtype)
    )


def edges(dtype):
    if dtype == "bool":
        return [False, True, True]
    if dtype in FLOATS:
        limits = torch.finfo(getattr(torch, dtype))
        ends = [limits.max, limits.min, limits.tiny, 1 + limits.eps, np.inf, -np.inf, np.nan]
        return [0.0, -0.0, 1.0, -1.0, 0.5, -2.5, 3.0, 0.1, 1000.5, *ends]
    limits = np.iinfo(dtype)
    # Past each of the last two, a float that the compiler may compute in has gaps.
    values = [0, 1, -1, 2, 3, -7, 100, limits.min, limits.max, limits.min + 1, limits.max - 1, limits.max // 2 + 1]
    return [
        value for value in (*values, -100, limits.max // 3, 2**11 + 1, 2**24 + 1) if limits.min <= value <= limits.max
    ]
