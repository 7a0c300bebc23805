"""A stand-in for the `torch_npu` package and `torch.npu`: one device, on which every launch is synchronous."""

import importlib.metadata
import re
import sys
import time
from contextlib import nullcontext
from importlib.machinery import ModuleSpec
from types import ModuleType, SimpleNamespace
from typing import Any, NoReturn

import torch

from ...observations import HostGap
from ..chips import ai_cores, vector_cores
from . import tensors


class _StandIn(ModuleType):
    """Nearly any name exists, so that importing it works. Calling one that we lack is the host executor's gap."""

    def __init__(self, name: str, **members: Any) -> None:
        super().__init__(name)
        vars(self).update(members, __path__=[], __spec__=ModuleSpec(name, None, is_package=True))

    def __getattr__(self, name: str) -> Any:
        # Some operators and classes that users call start with an underscore. Other such names are Python's probes.
        if re.match(r"_(?!npu_|[A-Z])", name):
            raise AttributeError(f"module {self.__name__!r} has no attribute {name!r}")
        if name == "transfer_to_npu":
            # Importing it is what redirects CUDA calls.
            raise HostGap(f"{self.__name__}.{name}")
        return _StandIn(f"{self.__name__}.{name}")

    def __call__(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise HostGap(self.__name__)


class _Submodules:
    """Keeps `import torch_npu.x` from reaching the real package, which needs CANN."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        loader: Any = self
        return ModuleSpec(name, loader, is_package=True) if name.startswith("torch_npu.") else None

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return _StandIn(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        """There is nothing to run."""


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


def _device_functions(chip: str) -> dict[str, Any]:
    stream = _Stream()
    cores = {"cube_core_num": ai_cores(chip), "vector_core_num": vector_cores(chip)}
    properties = SimpleNamespace(name=chip, total_memory=32 << 30, **cores)
    return {
        **dict.fromkeys(
            ("set_device", "set_stream", "synchronize", "empty_cache", "init", "set_compile_mode"), _nothing
        ),
        **dict.fromkeys(("is_available", "is_initialized", "is_bf16_supported"), lambda: True),
        **dict.fromkeys(("current_stream", "default_stream"), lambda device=None: stream),
        **dict.fromkeys(("device", "stream"), lambda selected: nullcontext()),
        # Random tensors for the device are drawn from the CPU's generator.
        **dict.fromkeys(("manual_seed", "manual_seed_all"), torch.default_generator.manual_seed),
        "get_rng_state": lambda device=None: torch.get_rng_state(),
        "set_rng_state": lambda state, device=None: torch.set_rng_state(state),
        "_is_in_bad_fork": lambda: False,
        "is_current_stream_capturing": lambda: False,
        "device_count": lambda: 1,
        "current_device": lambda: 0,
        "get_device_name": lambda device=None: chip,
        "get_device_properties": lambda device=None: properties,
        "Event": _Event,
        "Stream": _Stream,
    }


def _installed_version() -> str:
    try:
        return importlib.metadata.version("torch_npu")
    except importlib.metadata.PackageNotFoundError:
        return str(torch.__version__)


def install(chip: str) -> None:
    functions = _device_functions(chip)
    utils = _StandIn("torch_npu.npu.utils", **functions)
    npu = _StandIn("torch_npu.npu", utils=utils, **functions)
    native = _StandIn("torch_npu._C", _npu_getCurrentRawStream=lambda device: 0)
    package = _StandIn("torch_npu", npu=npu, _C=native, __version__=_installed_version())
    sys.modules.update({module.__name__: module for module in (package, npu, utils, native)})
    sys.meta_path.insert(0, _Submodules())
    torch.utils.rename_privateuse1_backend("npu")
    torch._register_device_module("npu", npu)
    torch.ops.npu = _StandIn("torch.ops.npu")
    tensors.install()
