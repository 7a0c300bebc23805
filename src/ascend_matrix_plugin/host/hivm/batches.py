"""Blocks that take the same path run as one batch, since NumPy costs little more for many tiles than for one.

A tile's first axis then counts the blocks, and a scalar that differs between them is an array. Where the blocks
turn out to need different paths or shapes, the batch is taken back, and each part of it starts again.
"""

from collections.abc import Iterable
from typing import Any

import numpy

from .elements import Array


class Diverges(Exception):
    """Blocks with equal keys can stay together."""

    def __init__(self, keys: Array) -> None:
        self.keys = keys


class Unbatchable(Exception):
    """The whole launch must run again, block after block."""


def same(value: Any) -> Any:
    """The one value that a scalar has in all the blocks."""
    if type(value) is not numpy.ndarray:
        return value
    raw = value.tobytes()
    if raw != raw[: value.itemsize] * value.size:
        raise Diverges(value.view(f"u{value.itemsize}"))
    return value.item(0)


def turns(start: Any, stop: Any, step: Any) -> Iterable[Any]:
    """The values of a loop's counter."""
    step = same(step)
    if step <= 0:
        # Had it a turn to take, the kernel would have been stopped before it.
        return ()
    if type(start) is not numpy.ndarray and type(stop) is not numpy.ndarray:
        return range(start, stop, step)
    count = same(numpy.maximum(-(numpy.subtract(start, stop, dtype=numpy.int64) // step), 0))
    return (start + turn * step for turn in range(count))


def against(scalar: Any, held: Any, rank: int) -> Array:
    """A scalar, ready to be combined with tiles of that rank."""
    if type(scalar) is numpy.ndarray:
        return scalar.reshape(-1, *[1] * rank)
    return held(scalar)
