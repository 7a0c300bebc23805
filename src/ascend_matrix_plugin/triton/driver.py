"""A Triton driver whose device is the CPU."""

import threading
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import torch

from ascend_matrix_plugin.host.contract import Kernel
from ascend_matrix_plugin.host.launch.arguments import Arguments
from ascend_matrix_plugin.host.launch.runner import Runner
from ascend_matrix_plugin.shared.cache import Cache
from ascend_matrix_plugin.shared.cell_spec import HostSettings
from ascend_matrix_plugin.shared.chips import ai_cores
from ascend_matrix_plugin.shared.observations import HostGap, current, tell_parent
from ascend_matrix_plugin.shared.variables import is_on
from ascend_matrix_plugin.triton import launcher_stub
from ascend_matrix_plugin.triton.backend import Seam
from ascend_matrix_plugin.triton.source_lines import CompiledFrom, places_of

_ONLY_COMPILED = "TRITON_COMPILE_ONLY was set, so a kernel was compiled and not run"


class _Helper:
    """Takes the place of triton-ascend's C++ helper, which needs CANN."""

    def __init__(self, chip: str, kernel_statistics: tuple[int, ...]) -> None:
        self._chip, self._statistics = chip, kernel_statistics

    def load_kernel_binary(self, name: str, binary: bytes, *_: object) -> tuple[Any, ...]:
        kernel = Kernel.from_bytes(binary)
        return kernel, kernel, *self._statistics

    def get_arch(self) -> str:
        return self._chip

    def get_aicore_num(self) -> int:
        return ai_cores(self._chip)

    def set_device_limit(self, device: object, kind: str, value: int) -> None:
        """The limits are on stacks and timeouts of the chip."""


class _Written(threading.local):
    """The C++ that the release last wrote for a launcher."""

    text: str | None = None

    def keep(self, text: str) -> Path:
        self.text = text
        return Path(launcher_stub.__file__)


class _Launcher:
    """Runs the Python part of the release's own launcher, and then does what its C++ says."""

    def __init__(self, runner: Runner, own_class: Any, written: _Written, source: Any, metadata: Any) -> None:
        self._runner, self._own = runner, own_class(source, metadata) if own_class else launcher_stub.launch
        self._arguments, self._compiled_from = Arguments(source, metadata, written.text), CompiledFrom(source, metadata)
        self._compile_only = is_on("TRITON_COMPILE_ONLY")

    def __call__(self, *call: Any) -> None:
        kernel, seen = call[4], current()
        seen.kernels.add(kernel.digest)
        if kernel.ub_bits is not None:
            seen.ub_bits = max(seen.ub_bits or 0, kernel.ub_bits)
        try:
            if not self._compile_only:
                self._own(*call[:4], partial(self._launch, kernel), *call[5:])
            elif _ONLY_COMPILED not in seen.unchecked:
                seen.unchecked.append(_ONLY_COMPILED)
        finally:
            tell_parent()

    def _launch(self, kernel: Kernel, call: tuple[Any, ...]) -> None:
        description, on_enter, on_exit = call[6:9]
        if on_enter is not None:
            on_enter(description)
        with torch._C.DisableTorchFunction():
            given = self._arguments.convert(call, kernel.loops_over_blocks)
            if given:
                self._runner.launch(kernel, given, partial(places_of, kernel, self._compiled_from))
        if on_exit is not None:
            on_exit(description)


def _run_once(kernel_call: Callable[[], object], quantiles: Sequence[float] | None = None, **_: object) -> Any:
    """A CPU's timings say nothing about the chip: each configuration runs once, and the first that compiles wins."""
    kernel_call()
    return [1.0] * len(quantiles) if quantiles else 1.0


class HostDriver:
    def __init__(self, settings: HostSettings, cache: Cache, seam: Seam) -> None:
        written = _Written()
        seam.do_without_cann(HostGap)
        self.utils = seam.use_helper(_Helper(settings.chip, seam.kernel_statistics))
        self.runner = Runner(settings, cache)
        self.launcher_cls = partial(_Launcher, self.runner, seam.use_launcher_builder(written.keep), written)
        self._own_class = seam.driver_class

    def get_current_target(self) -> Any:
        # Some releases let a variable overrule the chip.
        return self._own_class.get_current_target(self)

    def map_python_to_cpp_type(self, kind: str) -> Any:
        return self._own_class.map_python_to_cpp_type(self, kind)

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
