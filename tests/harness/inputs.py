"""Seeded inputs. A draw is a function of a generator, a shape and a dtype, and gives a NumPy array."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch

# A table's first dtype is the one that the default size runs.
FLOATS = ("float32", "float16", "bfloat16")
INTEGERS = ("int32", "int8", "int16", "int64")
NUMBERS = FLOATS + INTEGERS
SPECIAL = (0.0, -0.0, 1.0, -1.0, np.inf, -np.inf, np.nan)


def tensor(values, dtype):
    """A CPU tensor of the values: floats are rounded to nearest, and integers wrap."""
    return torch.from_numpy(np.array(values, order="C")).to(getattr(torch, dtype))


@dataclass(frozen=True)
class Operand:
    """A draw whose dtype or shape is not that of its test. `shape` maps the test's dimensions to its own."""

    draw: Callable
    dtype: str | None = None
    shape: Callable | None = None


def operands(draws, shape, dtype):
    rng = np.random.default_rng(0)
    tensors = []
    for draw in draws:
        operand = draw if isinstance(draw, Operand) else Operand(draw)
        own_dtype = operand.dtype or dtype
        own_shape = operand.shape(*shape) if operand.shape else shape
        tensors.append(tensor(operand.draw(rng, own_shape, own_dtype), own_dtype))
    return tensors


def between(low, high):
    """Uniform, without `high`."""
    return lambda rng, shape, dtype: (rng.uniform if dtype in FLOATS else rng.integers)(low, high, shape)


def among(*values):
    return lambda rng, shape, dtype: rng.choice(values, shape)


def mixed(draw, *values):
    """Half of the elements are one of `values`, so that two operands meet in every pair of them."""
    return lambda rng, shape, dtype: np.where(
        rng.random(shape) < 0.5, rng.choice(values, shape), draw(rng, shape, dtype)
    )


def counting(rng, shape, dtype):
    return np.arange(np.prod(shape)).reshape(shape)


def shuffled(rng, shape, dtype):
    return rng.permutation(np.prod(shape)).reshape(shape)


def ordinary(rng, shape, dtype):
    """Finite values of both signs, so small that the product of two fits the dtype."""
    if dtype in FLOATS:
        return rng.standard_normal(shape)
    if dtype == "bool":
        return rng.random(shape) < 0.5
    limits = np.iinfo(dtype)
    bound = int(limits.max**0.5)
    return rng.integers(max(limits.min, -bound), bound, shape, endpoint=True)


def nonzero(rng, shape, dtype):
    values = ordinary(rng, shape, dtype)
    return np.where(np.abs(values) < 0.1, 3, values)


def anything(rng, shape, dtype):
    """Floats with zeros, infinities and NaN; integers over their whole range, both ends included."""
    if dtype in FLOATS:
        return mixed(ordinary, *SPECIAL)(rng, shape, dtype)
    if dtype == "bool":
        return ordinary(rng, shape, dtype)
    limits = np.iinfo(dtype)
    return mixed(between(limits.min, limits.max), limits.min, limits.max, 0, 1, -1)(rng, shape, dtype)


def terms(rng, shape, dtype):
    """Triton leaves the order of a sum open, so narrow dtypes get terms whose sum is exact in every order."""
    return rng.standard_normal(shape) if dtype == "float32" else rng.integers(-3, 4, shape)


def factors(rng, shape, dtype):
    """As `terms`, for products. They stay far from overflow."""
    signs = rng.choice([-1, 1], shape)
    if dtype == "float32":
        return signs * rng.uniform(0.5, 1.6, shape)
    return signs * rng.choice([1, 2, 0.5 if dtype in FLOATS else 1], shape, p=[0.8, 0.08, 0.12])
