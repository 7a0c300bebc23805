"""A Triton driver whose device is the CPU."""

import os
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any

import torch
from triton.backends.compiler import GPUTarget

from ..observations import current
from ..releases import runtime_arguments
from .cache import Cache
from .chips import ai_cores, vector_cores
from .compiler.ascend_compiler import Accepted
from .launch.runner import Runner
from .linalg.native import Loader, NativeKernel
from .settings import HostSettings


class _Loaded:
    """Native code is built at the first launch: a kernel that is only compiled needs none."""

    def __init__(self, accepted: Accepted, loader: Loader) -> None:
        self.accepted, self._loader = accepted, loader

    @cached_property
    def native(self) -> NativeKernel:
        return self._loader.load(self.accepted.linalg)


class Utils:
    """Takes the place of triton-ascend's `NPUUtils`, which needs CANN."""

    def __init__(self, chip: str, loader: Loader, kernel_statistics: tuple[int, ...]) -> None:
        self._chip, self._loader, self._statistics = chip, loader, kernel_statistics

    def load_binary(self, name: str, binary: bytes, *_: object) -> tuple[Any, ...]:
        loaded = _Loaded(Accepted.from_bytes(binary), self._loader)
        return loaded, loaded, *self._statistics

    def get_arch(self) -> str:
        return self._chip

    def get_aicore_num(self) -> int:
        return ai_cores(self._chip)

    def get_aivector_core_num(self) -> int:
        return vector_cores(self._chip)

    def get_device_properties(self, device: object) -> dict[str, int]:
        return {
            "max_shared_mem": 1,
            "num_aicore": self.get_aicore_num(),
            "num_vectorcore": self.get_aivector_core_num(),
        }

    def set_device_limit(self, device: object, kind: str, value: int) -> None:
        """The limits are on stacks and timeouts of the chip."""


class _Launcher:
    def __init__(self, runner: Runner, source: Any, metadata: Any) -> None:
        self._runner, self._positions = runner, runtime_arguments(source)
        self._compile_only = os.environ.get("TRITON_COMPILE_ONLY", "").lower() in ("1", "true")

    def __call__(self, *call: Any) -> None:
        x, y, z, _stream, loaded, _packed, description, on_enter, on_exit, *values = call
        kernel, seen = loaded.accepted, current()
        seen.kernels.add(kernel.digest)
        if kernel.ub_bits is not None:
            seen.ub_bits = max(seen.ub_bits or 0, kernel.ub_bits)
        if self._compile_only:
            return
        if on_enter is not None:
            on_enter(description)
        with torch._C.DisableTorchFunction():
            arguments = {name: values[position] for name, position in self._positions.items()}
            self._runner.launch(kernel, loaded.native, (x, y, z), arguments)
        if on_exit is not None:
            on_exit(description)


def _run_once(kernel_call: Callable[[], object], quantiles: Sequence[float] | None = None, **_: object) -> Any:
    """A CPU's timings say nothing about the chip: each configuration runs once, and the first that compiles wins."""
    kernel_call()
    return [1.0] * len(quantiles) if quantiles else 1.0


class HostDriver:
    def __init__(self, settings: HostSettings, cache: Cache, kernel_statistics: tuple[int, ...]) -> None:
        self.utils = Utils(settings.chip, Loader(cache, settings.lowering_bin / "bishengir-opt"), kernel_statistics)
        self.launcher_cls = partial(_Launcher, Runner(settings.threads))

    def get_current_target(self) -> Any:
        return GPUTarget("npu", os.environ.get("TRITON_ASCEND_ARCH") or self.utils.get_arch(), 0)

    def get_current_device(self) -> int:
        return 0

    def set_current_device(self, device: object) -> None:
        torch.npu.set_device(device)

    def get_current_stream(self, device: object = None) -> int:
        return 0

    def get_active_torch_device(self) -> Any:
        return torch.device("npu", 0)

    def get_device_interface(self) -> Any:
        return torch.npu

    def get_benchmarker(self) -> Callable[..., Any]:
        return _run_once

    def get_empty_cache_for_benchmark(self) -> Any:
        return torch.empty(1, dtype=torch.int32, device="npu")

    def clear_cache(self, cache: Any) -> None:
        cache.zero_()
