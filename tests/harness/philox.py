"""Philox4x32 in NumPy, after Salmon, Moraes, Dror and Shaw, "Parallel random numbers: as easy as 1, 2, 3" (2011)."""

import numpy as np

_WORD = 0xFFFFFFFF
_MULTIPLIERS = (0xD2511F53, 0xCD9E8D57)
_KEY_STEPS = (0x9E3779B9, 0xBB67AE85)


def philox(seed, counter, rounds=10):
    """Four int32 arrays, from a 64-bit seed and four arrays of counter words."""
    words = [np.asarray(word).astype(np.uint32).astype(object) for word in np.broadcast_arrays(*counter)]
    key = (seed & _WORD, seed >> 32)
    for _ in range(rounds):
        first, second = words[0] * _MULTIPLIERS[0], words[2] * _MULTIPLIERS[1]
        words = [(second >> 32) ^ words[1] ^ key[0], second & _WORD, (first >> 32) ^ words[3] ^ key[1], first & _WORD]
        key = [(half + step) & _WORD for half, step in zip(key, _KEY_STEPS, strict=True)]
    return tuple(word.astype(np.uint32).view(np.int32) for word in words)


def uniform(bits):
    """Triton folds the sign away, and scales the other 31 bits into [0, 1)."""
    return np.where(bits < 0, ~bits, bits) / 2**31


def normal_pair(first, second):
    """The Box-Muller transform, with Triton's floor under the logarithm."""
    radius = np.sqrt(-2 * np.log(np.maximum(first, 1e-7)))
    return radius * np.cos(2 * np.pi * second), radius * np.sin(2 * np.pi * second)
