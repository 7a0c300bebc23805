"""Philox4x32 in NumPy, after Salmon, Moraes, Dror and Shaw, "Parallel random numbers: as easy as 1, 2, 3" (2011)."""

import numpy as np

_WORD = 0xFFFFFFFF
_MULTIPLIERS = (0xD2511F53, 0xCD9E8D57)
_KEY_STEPS = (0x9E3779B9, 0xBB67AE85)


def _product(a, b, signed):
    """The high and the low word. An int64 product may wrap, but keeps all 64 bits."""
    if signed:
        a, b = (word - (word >> 31 << 32) for word in (a, b))
    return a * b >> 32 & _WORD, a * b & _WORD


def philox(seed, counter, rounds=10, *, signed=False):
    """Four int32 arrays, from a 64-bit seed and four arrays of counter words.

    With `signed` it is no longer Philox, but what becomes of it when the high words come from a signed product.
    """
    words = [np.asarray(word).astype(np.uint32).astype(np.int64) for word in np.broadcast_arrays(*counter)]
    key = (seed & _WORD, seed >> 32)
    for _ in range(rounds):
        high0, low0 = _product(words[0], _MULTIPLIERS[0], signed)
        high1, low1 = _product(words[2], _MULTIPLIERS[1], signed)
        words = [high1 ^ words[1] ^ key[0], low1, high0 ^ words[3] ^ key[1], low0]
        key = [(half + step) & _WORD for half, step in zip(key, _KEY_STEPS, strict=True)]
    return tuple(word.astype(np.uint32).view(np.int32) for word in words)


def uniform(bits):
    """Triton folds the sign away, and scales the other 31 bits into [0, 1)."""
    return np.where(bits < 0, ~bits, bits) / 2**31


def normal_pair(first, second):
    """The Box-Muller transform, with Triton's floor under the logarithm."""
    radius = np.sqrt(-2 * np.log(np.maximum(first, 1e-7)))
    return radius * np.cos(2 * np.pi * second), radius * np.sin(2 * np.pi * second)
