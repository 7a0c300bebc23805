"""The names by which a program asks for the device."""

from typing import Any

import torch

# `transfer_to_npu` adds "cuda".
device_types = {"npu"}


def is_npu(device: Any) -> bool:
    return isinstance(device, int) or torch.device(device).type in device_types
