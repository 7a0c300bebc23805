"""The device's random generators. As torch_npu's, each is a seed and an offset, which kernels read and advance."""

import functools
import secrets
import struct
import weakref
from typing import Any

import torch

from ascend_matrix_plugin.host.torch.tensors import is_npu

_CpuGenerator: Any = torch.Generator
_STATE = struct.Struct("QQ")
# The dispatcher hands on a generator in a new Python object, with the same native one inside.
_by_native: "weakref.WeakValueDictionary[int, DeviceGenerator]" = weakref.WeakValueDictionary()


class DeviceGenerator(_CpuGenerator):  # type: ignore[misc]
    def __init__(self) -> None:
        _by_native[self._cdata] = self
        self.manual_seed(super().initial_seed())

    @property
    def device(self) -> Any:
        return torch.device("npu", 0)

    def manual_seed(self, seed: int) -> "DeviceGenerator":
        self._seed, self._offset = int(seed) % 2**64, 0
        return self

    def seed(self) -> int:
        return self.manual_seed(secrets.randbits(53)).initial_seed()

    def initial_seed(self) -> int:
        return self._seed

    def get_offset(self) -> int:
        return self._offset

    def set_offset(self, offset: int) -> "DeviceGenerator":
        self._offset = offset
        return self

    def get_state(self) -> Any:
        return torch.tensor(list(_STATE.pack(self._seed, self._offset)), dtype=torch.uint8, device="cpu")

    def set_state(self, state: Any) -> "DeviceGenerator":
        if state.dtype != torch.uint8 or state.numel() != _STATE.size:
            raise RuntimeError("RNG state is wrong size")
        self._seed, self._offset = _STATE.unpack(bytes(state.tolist()))
        return self


class _AnyGenerator(type(_CpuGenerator)):  # type: ignore[misc]
    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, _CpuGenerator)


class Generator(_CpuGenerator, metaclass=_AnyGenerator):  # type: ignore[misc]
    """Takes the place of `torch.Generator`, which cannot make one for a device that has no native backend."""

    def __new__(cls, device: Any = "cpu") -> Any:
        return DeviceGenerator() if is_npu(device) else _CpuGenerator(device)


@functools.cache
def default() -> DeviceGenerator:
    return DeviceGenerator().manual_seed(torch.initial_seed())


def original(value: Any) -> Any:
    return _by_native.get(value._cdata, value) if isinstance(value, _CpuGenerator) else value


def meant_by(given: Any) -> Any:
    return default() if given is None else original(given)
