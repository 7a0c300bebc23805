"""Tensors that live in the CPU's memory and count as the NPU's. What marks one is its storage."""

import weakref
from dataclasses import dataclass
from typing import Any

import torch


@dataclass
class _Usage:
    now: int = 0
    peak: int = 0

    def add(self, size: int) -> None:
        self.now += size
        self.peak = max(self.peak, self.now)


usage = _Usage()
_storages: dict[int, "weakref.ref[Any]"] = {}


def storage_of(tensor: Any) -> Any:
    return tensor.untyped_storage() if torch._C._has_storage(tensor) else None


def on_device(tensor: Any) -> bool:
    return id(storage_of(tensor)) in _storages


def mark(tensor: Any) -> Any:
    storage = storage_of(tensor)
    key = id(storage)
    if storage is not None and key not in _storages:
        # torch_npu's allocator adds 32 bytes to a request, and rounds up to a multiple of 512.
        size = storage.nbytes() and -(-(storage.nbytes() + 32) // 512) * 512

        def free(_: object) -> None:
            del _storages[key]
            usage.add(-size)

        _storages[key] = weakref.ref(storage, free)
        usage.add(size)
    return tensor


def unmark(tensor: Any) -> None:
    reference = _storages.get(id(storage_of(tensor)))
    if reference is not None:
        reference.__callback__(reference)


def is_marked(storage: Any) -> bool:
    return id(storage) in _storages


def _live_storages() -> list[Any]:
    storages = [reference() for reference in _storages.copy().values()]
    return [storage for storage in storages if storage is not None]


def storage_at(address: int) -> Any:
    """The device's storage around an address, else one that ends there, as the empty tail of a tensor does."""
    near = [storage for storage in _live_storages() if 0 <= address - storage.data_ptr() <= storage.nbytes()]
    return max(near, key=lambda storage: storage.data_ptr(), default=None)


def extent(pointer: Any) -> tuple[int, int] | None:
    """The address and the size of the storage that a pointer leads into; None if that is not on the device.

    Like Triton, it takes a tensor or any other object that has `data_ptr()`.
    """
    if not isinstance(pointer, torch.Tensor) and not pointer.data_ptr():
        return 0, 0
    storage = storage_of(pointer) if isinstance(pointer, torch.Tensor) else storage_at(pointer.data_ptr())
    return (storage.data_ptr(), storage.nbytes()) if id(storage) in _storages else None


def all_extents() -> list[tuple[int, int]]:
    return [(storage.data_ptr(), storage.nbytes()) for storage in _live_storages()]


def tensors_in(*values: Any) -> list[Any]:
    found = []
    for value in values:
        if isinstance(value, torch.Tensor):
            found.append(value)
        elif isinstance(value, (list, tuple)):
            found += tensors_in(*value)
    return found


def mark_new(result: Any, inputs: list[Any]) -> Any:
    """An operator that wrote into a CPU tensor leaves it there."""
    for tensor in tensors_in(result):
        storage = storage_of(tensor)
        if id(storage) not in _storages and storage not in map(storage_of, inputs):
            mark(tensor)
    return result


# `transfer_to_npu` adds "cuda".
device_types = {"npu"}


def is_npu(device: Any) -> bool:
    return isinstance(device, int) or torch.device(device).type in device_types
