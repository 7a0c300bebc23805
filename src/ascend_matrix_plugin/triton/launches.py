"""Apply a variant to every kernel launch, with no change to a test."""

import collections
import contextlib
import functools
import hashlib
import importlib
import os
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ascend_matrix_plugin.shared import observations, releases
from ascend_matrix_plugin.shared.cell_spec import LIBDEVICE, CellSpec
from ascend_matrix_plugin.shared.variables import is_on, with_variables
from ascend_matrix_plugin.triton import autotune

# Where JITFunction (before and after Triton 3.3) and LibEntry keep their compiled kernels.
_KERNEL_CACHES = ("cache", "device_caches", "kernel_cache")


class _FlagCaches:
    """Triton's cache keys omit the flags, so a test that sets one needs other caches than its neighbours."""

    def __init__(self, variables: list[str]) -> None:
        self._variables = sorted({releases.BLOCKS_PARALLEL, releases.LINK_LIBDEVICE, *variables})
        self._at_start = self._now()
        self._own_folder = os.environ["TRITON_CACHE_DIR"]

    def _now(self) -> tuple[str | None, ...]:
        return tuple(os.environ.get(name) for name in self._variables)

    def select_in_memory(self, kernel: Any, names: tuple[str, ...] = _KERNEL_CACHES) -> None:
        state, flags = vars(kernel), self._now()
        previous = state.get("_flags", self._at_start)
        if previous == flags:
            return
        shelved = state.setdefault("_caches_by_flags", {})
        shelved[previous] = {name: state[name] for name in names if name in state}
        state.update(shelved.get(flags) or {name: _emptied(cache) for name, cache in shelved[previous].items()})
        state["_flags"] = flags

    def on_disk(self) -> contextlib.AbstractContextManager[None]:
        flags = self._now()
        folder = os.environ.get("TRITON_CACHE_DIR") or self._own_folder
        # Even the flags at the start may be a conftest.py's, inherited from xdist's controller.
        if folder == self._own_folder or flags != self._at_start:
            folder += f"/flags-{_digest(repr(flags).encode())}"
        return with_variables({"TRITON_CACHE_DIR": folder})


def _emptied(cache: Any) -> Any:
    if isinstance(cache, tuple | list):
        return type(cache)({} for _ in cache)
    return collections.defaultdict(cache.default_factory) if isinstance(cache, collections.defaultdict) else {}


class Launches:
    def __init__(self, spec: CellSpec | None, on_host: bool) -> None:
        self._caches = _FlagCaches(spec.flag_variables if spec else [])
        self._options = _with_libdevice(spec.launch_options, spec) if spec else {}
        self._on_host = on_host

    def run(self, plain: Callable[..., Any], kernel: Any, /, *args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        self._caches.select_in_memory(kernel)
        with self._caches.on_disk():
            compiled = plain(kernel, *args, **self._options | kwargs)
        if compiled is not None and not self._on_host:
            observations.current().kernels.add(_digest(compiled.kernel))
            observations.current().launches += not (is_on("TRITON_COMPILE_ONLY") or kwargs.get("warmup"))
        return compiled

    def on_grid(self, plain: Callable[..., Any], kernel: Any, grid: Any) -> Callable[..., Any]:
        return functools.partial(self._launch, kernel, plain(kernel, grid))

    def _launch(self, layer: Any, launch: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """LibEntry answers from a cache of its own, without reaching `run`."""
        __tracebackhide__ = True
        jit = sys.modules["triton.runtime.jit"]
        decorators = []
        while isinstance(layer, jit.KernelInterface) and not isinstance(layer, jit.JITFunction):
            self._caches.select_in_memory(layer, names=("kernel_cache",))
            decorators.append(layer)
            layer = layer.fn
        if self._on_host:
            autotune.forget_earlier_tests(decorators)
        with self._caches.on_disk() if decorators else contextlib.nullcontext():
            return launch(*args, **kwargs)


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def _with_libdevice(value: Any, spec: CellSpec) -> Any:
    if isinstance(value, dict):
        return {key: _with_libdevice(inner, spec) for key, inner in value.items()}
    return _libdevice(spec) if value == LIBDEVICE else value


def _libdevice(spec: CellSpec) -> str:
    if spec.evidence == "cuda":
        nvidia = importlib.import_module("triton.backends.nvidia.compiler")
        return str(Path(str(nvidia.__file__)).parent / "lib" / "libdevice.10.bc")
    with contextlib.suppress(ImportError, AttributeError):
        return str(importlib.import_module("triton.backends.ascend.compiler").get_libdevice())
    # Releases before 3.2.1 ship no library, so they get a small valid one. Its path is in Triton's cache key.
    path = Path(os.environ["TRITON_CACHE_DIR"], "libdevice.bc")
    if not path.exists():
        llvm = importlib.import_module("llvmlite.binding")
        bitcode = llvm.parse_assembly("define float @identity(float %x) { ret float %x }").as_bitcode()
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as draft:
            draft.write(bitcode)
        Path(draft.name).replace(path)
    return str(path)
