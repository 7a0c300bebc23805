"""The device's tensors, which lie in the CPU's memory: torch_npu's own, or CPU tensors whose storage we have marked."""

import weakref
from dataclasses import dataclass
from typing import Any

import torch

from ascend_matrix_plugin.host.contract import allocated_for


@dataclass
class _Usage:
    now: int = 0
    peak: int = 0

    def add(self, size: int) -> None:
        self.now += size
        self.peak = max(self.peak, self.now)


_CPU = torch.device("cpu")
usage = _Usage()
# False on a chip, where no address of the device may be read.
in_host_memory = False
_storages: dict[int, "weakref.ref[Any]"] = {}


def storage_of(tensor: Any) -> Any:
    return tensor.untyped_storage() if torch._C._has_storage(tensor) else None


def on_device(tensor: Any) -> bool:
    return _is_the_devices(storage_of(tensor))


def _is_the_devices(storage: Any) -> bool:
    return storage is not None and (id(storage) in _storages or storage.device.type == "npu")


def cpu_storage(address: int, size: int) -> Any:
    """It does not keep the memory alive."""
    return torch._C._construct_storage_from_data_pointer(address, _CPU, size)


def for_the_cpu(tensor: Any) -> Any:
    """A tensor of torch_npu's as a CPU tensor over the same memory, valid while that lives. Any other as it is."""
    if tensor.device.type != "npu":
        return tensor
    storage = tensor.untyped_storage()
    seen = torch.empty(0, dtype=tensor.dtype, device=_CPU)
    seen.set_(cpu_storage(storage.data_ptr(), storage.nbytes()), tensor.storage_offset(), tensor.shape, tensor.stride())
    if tensor.is_conj():
        seen = seen.conj()
    return torch._neg_view(seen) if tensor.is_neg() else seen


def mark(tensor: Any) -> Any:
    storage = storage_of(tensor)
    key = id(storage)
    if storage is not None and key not in _storages:
        size = storage.nbytes() and allocated_for(storage.nbytes())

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


def all_extents() -> list[tuple[int, int]]:
    """The address and the size of each storage that lives."""
    if "memory_snapshot" in vars(torch.npu):
        blocks = (block for segment in torch.npu.memory_snapshot() for block in segment["blocks"])
        return [(block["address"], block["requested_size"]) for block in blocks if block["state"] == "active_allocated"]
    storages = [reference() for reference in _storages.copy().values()]
    return [(storage.data_ptr(), storage.nbytes()) for storage in storages if storage is not None]


def extent(pointer: Any) -> tuple[int, int] | None:
    """The address and the size of the storage that a pointer leads into; None if that is not on the device.

    Like Triton, it takes a tensor or any other object that has `data_ptr()`.
    """
    if isinstance(pointer, torch.Tensor):
        storage = storage_of(pointer)
        return (storage.data_ptr(), storage.nbytes()) if _is_the_devices(storage) else None
    address = pointer.data_ptr()
    # One that ends there counts too, as for the empty tail of a tensor.
    near = [(begin, size) for begin, size in all_extents() if 0 <= address - begin <= size] if address else [(0, 0)]
    return max(near, default=None)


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
