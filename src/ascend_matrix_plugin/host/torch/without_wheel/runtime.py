"""The functions and properties of `torch.npu`: one device, on which every launch is synchronous."""

import functools
import time
from contextlib import nullcontext
from types import SimpleNamespace
from typing import Any

import torch

from ascend_matrix_plugin.host.torch.tensors import usage
from ascend_matrix_plugin.host.torch.without_wheel import generators
from ascend_matrix_plugin.shared.chips import L2_BYTES, MEMORY_BYTES, ai_cores, vector_cores


def _nothing(*args: Any, **kwargs: Any) -> None:
    """With one synchronous device there is nothing to wait for, to select or to free."""


class _Event:
    wait = synchronize = _nothing

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self.record()

    def record(self, stream: object = None) -> None:
        self._seconds = time.perf_counter()

    def query(self) -> bool:
        return True

    def elapsed_time(self, end: "_Event") -> float:
        return 1000 * (end._seconds - self._seconds)


class _Stream:
    npu_stream = 0
    __init__ = synchronize = wait_stream = wait_event = _nothing

    def query(self) -> bool:
        return True

    def record_event(self, event: _Event | None = None) -> _Event:
        event = event or _Event()
        event.record()
        return event


def device_functions(chip: str) -> dict[str, Any]:
    stream = _Stream()
    properties = _properties(chip)
    return {
        **dict.fromkeys(("set_device", "set_stream", "synchronize", "init", "_lazy_init"), _nothing),
        **dict.fromkeys(("set_compile_mode", "set_option"), _nothing),
        # torch_npu's answer too: CANN has no such notion.
        "get_device_capability": _nothing,
        **dict.fromkeys(("is_available", "is_initialized", "is_bf16_supported"), lambda *_, **__: True),
        **dict.fromkeys(("current_stream", "default_stream"), lambda device=None: stream),
        **dict.fromkeys(("device", "device_of", "stream"), lambda selected: nullcontext()),
        "_initialized": True,
        "_is_in_bad_fork": lambda: False,
        "is_current_stream_capturing": lambda: False,
        "device_count": lambda: 1,
        "current_device": lambda: 0,
        "get_device_name": lambda device=None: chip,
        "get_device_properties": lambda device=None: properties,
        "Event": _Event,
        "Stream": _Stream,
        "matmul": SimpleNamespace(allow_hf32=False),
        "conv": SimpleNamespace(allow_hf32=True),
        **_random_functions(),
        **_memory_functions(),
        **_autocast_functions(),
    }


def _random_functions() -> dict[str, Any]:
    default = generators.default()
    return {
        "default_generators": (default,),
        **dict.fromkeys(("manual_seed", "manual_seed_all"), default.manual_seed),
        **dict.fromkeys(("seed", "seed_all"), default.seed),
        "initial_seed": default.initial_seed,
        "get_rng_state": lambda device=None: default.get_state(),
        "set_rng_state": lambda new_state, device=None: default.set_state(new_state),
        "get_rng_state_all": lambda: [default.get_state()],
        "set_rng_state_all": lambda new_states: default.set_state(new_states[0]),
    }


def _memory_functions() -> dict[str, Any]:
    """Nothing is cached, so what is reserved is what is allocated."""

    def reset_peak(device: object = None) -> None:
        usage.peak = usage.now

    def statistics(device: object = None) -> dict[str, int]:
        figures = {"current": usage.now, "peak": usage.peak}
        kinds = ("allocated", "reserved", "active")
        return {f"{kind}_bytes.all.{when}": size for kind in kinds for when, size in figures.items()}

    return {
        **dict.fromkeys(("empty_cache", "reset_accumulated_memory_stats", "set_per_process_memory_fraction"), _nothing),
        **dict.fromkeys(("memory_allocated", "memory_reserved"), lambda device=None: usage.now),
        **dict.fromkeys(("max_memory_allocated", "max_memory_reserved"), lambda device=None: usage.peak),
        **dict.fromkeys(
            ("reset_peak_memory_stats", "reset_max_memory_allocated", "reset_max_memory_cached"), reset_peak
        ),
        "memory_stats": statistics,
        "mem_get_info": lambda device=None: (max(MEMORY_BYTES - usage.now, 0), MEMORY_BYTES),
    }


def _autocast_functions() -> dict[str, Any]:
    switches = ("is_autocast_enabled", "set_autocast_enabled", "get_autocast_dtype", "set_autocast_dtype")
    return {
        **{name: functools.partial(getattr(torch, name), "npu") for name in switches},
        "get_amp_supported_dtype": lambda: [torch.float16, torch.bfloat16],
    }


class _Autocast(torch.autocast):  # type: ignore[misc]
    def __init__(self, enabled: bool = True, dtype: Any = torch.float16, cache_enabled: bool = True) -> None:
        super().__init__("npu", dtype, enabled, cache_enabled)


def amp_functions() -> dict[str, Any]:
    decorators = {
        name: functools.partial(getattr(torch.amp, name), device_type="npu") for name in ("custom_fwd", "custom_bwd")
    }
    return {"autocast": _Autocast, **decorators}


# torch_npu has CUDA's fields so that code for CUDA can read them, and leaves them at None.
_CUDA_FIELDS = (
    "major",
    "minor",
    "is_multi_gpu_board",
    "is_integrated",
    "multi_processor_count",
    "max_threads_per_multi_processor",
    "warp_size",
    "regs_per_multiprocessor",
    "gcnArchName",
)


def _properties(chip: str) -> SimpleNamespace:
    cores = {"cube_core_num": ai_cores(chip), "vector_core_num": vector_cores(chip)}
    return SimpleNamespace(
        name=chip, total_memory=MEMORY_BYTES, L2_cache_size=L2_BYTES, **cores, **dict.fromkeys(_CUDA_FIELDS)
    )
