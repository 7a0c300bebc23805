"""A stand-in for the device behind torch_npu: a queue that reports faults late, on a chip that notices company."""

from torch_npu import npu

__all__ = ["npu"]


def _autoload():
    """What torch calls in the package that the real wheel's entry point names."""
