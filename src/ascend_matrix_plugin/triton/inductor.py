"""Attaches to the installed Inductor when something imports it, which takes seconds that most tests do not need."""

import logging
import os
import sys
from collections.abc import Callable, Sequence
from functools import partial
from importlib.abc import Loader
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any

from ascend_matrix_plugin.shared.variables import is_on, set_variables
from ascend_matrix_plugin.triton import tilings
from ascend_matrix_plugin.triton.wrapping import wrap

_CONFIG = "torch._inductor.config"
_TUNERS = "torch._inductor.runtime.triton_heuristics"
_HELPERS = "torch._inductor.runtime.triton_helpers"
_BACKEND = "torch_npu._inductor"


def _keep_files_apart() -> None:
    """Inductor's cache keys omit torch_npu, and it remembers what won a timing."""
    folder = Path(os.environ["TRITON_CACHE_DIR"], "inductor")
    set_variables({"TORCHINDUCTOR_CACHE_DIR": os.fspath(folder)})


def install(on_host: bool) -> None:
    _keep_files_apart()
    _quieten_trace_log()
    # Several threads would list the tilings in the order in which they finish.
    set_variables({"TORCHNPU_PRECOMPILE_THREADS": "1"})
    hooks: dict[str, Callable[[ModuleType], None]] = {
        _CONFIG: _compile_here,
        _TUNERS: partial(_attach_to_tuners, on_host),
        _BACKEND: _stop_tracing,
    }
    hooks |= {_HELPERS: _keep_our_driver} if on_host else {}
    for name in hooks.keys() & sys.modules.keys():
        hooks[name](sys.modules[name])
    sys.meta_path.insert(0, _AfterImport(hooks))


def _quieten_trace_log() -> None:
    """pytest listens to each logger that does not propagate. Dynamo then renders every graph for it, in empty lines."""
    if "TORCH_TRACE" not in os.environ:
        log = logging.getLogger("torch.__trace")
        log.handlers, log.propagate = [], True


def _compile_here(config: Any) -> None:
    """A pool's processes would compile without our patches."""
    config.compile_threads = 1


def _keep_our_driver(helpers: Any) -> None:
    """It would look for CANN, and then put triton-ascend's own driver in the place of ours."""
    helpers.set_driver_to_gpu = lambda: None


def _attach_to_tuners(on_host: bool, module: ModuleType) -> None:
    run = tilings.run_on_host if on_host else tilings.run_on_device
    wrapped = set()

    def wrap_its_class(plain: Callable[..., None], tuner: Any, /, *args: Any, **kwargs: Any) -> None:
        """torch_npu's tuners have a `run` of their own, in a module that moves between releases."""
        owner = next(kind for kind in type(tuner).__mro__ if "run" in vars(kind))
        if owner not in wrapped:
            wrapped.add(owner)
            wrap(owner, "run", run)
        plain(tuner, *args, **kwargs)

    wrap(module.CachingAutotuner, "__init__", wrap_its_class)
    if on_host:
        module.benchmarker.benchmark_gpu = tilings.time_once


def _stop_tracing(module: ModuleType) -> None:
    """torch_npu turns on Inductor's trace, which writes torch_compile_debug/ into the working folder."""
    if not is_on("TORCH_COMPILE_DEBUG"):
        sys.modules[_CONFIG].trace.enabled = False


class _AfterImport(Loader):
    def __init__(self, hooks: dict[str, Callable[[ModuleType], None]]) -> None:
        self._hooks = hooks
        self._loaders: dict[str, Any] = {}
        self._failures: dict[str, Exception] = {}

    def find_spec(self, name: str, path: Sequence[str] | None = None, target: object = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name in self._hooks else None
        if spec:
            self._loaders[name], spec.loader = spec.loader, self
        return spec

    def exec_module(self, module: Any) -> None:
        __tracebackhide__ = True
        name = module.__name__
        # A failed import has left its registrations behind, so a second would fail on those and hide the cause.
        if name in self._failures:
            raise self._failures[name]
        module.__loader__ = module.__spec__.loader = self._loaders[name]
        try:
            self._loaders[name].exec_module(module)
        except Exception as error:
            self._failures[name] = error
            raise
        self._hooks[name](module)
