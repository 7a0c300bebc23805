"""Import the stack with our hooks in place, before anything else in the process imports it."""

import gc
import importlib
import os
import sys
from collections.abc import Callable
from importlib.abc import Loader
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType

import pytest

from ascend_matrix_plugin.shared.cell_spec import CellSpec, HostSettings
from ascend_matrix_plugin.shared.evidence import Evidence
from ascend_matrix_plugin.triton.backend import UnknownRelease
from ascend_matrix_plugin.triton.flags import note_flags
from ascend_matrix_plugin.triton.header_lock import lock_header_builds

_started = False


def start(host: HostSettings | None, spec: CellSpec | None, stand_in_modules: list[str]) -> None:
    """Only the first call in a process counts."""
    global _started
    if _started:
        return
    _started = True
    # What these imports make lives until the end, and collecting over it costs a fifth of their time.
    gc.disable()
    try:
        _import_stack(host, spec, stand_in_modules)
    finally:
        gc.freeze()
        gc.enable()


def start_cell(spec: CellSpec) -> None:
    start(_host_settings(spec) if spec.evidence.on_cpu else None, spec, spec.stand_in_modules)


def start_cell_when_needed(spec_file: str) -> None:
    """Call it before pytest loads its plugins, which may import the stack. xdist's controller seldom needs it."""
    sys.meta_path.insert(0, _OnFirstStackImport(lambda: start_cell(CellSpec.load(Path(spec_file)))))


def _host_settings(spec: CellSpec) -> HostSettings:
    return HostSettings(
        chip=spec.chip,
        compiler_bin=Path(spec.compiler_bin) if spec.compiler_bin else None,
        lowering_bin=Path(spec.lowering_bin),
        cache=Path(spec.cache),
        threads=spec.threads,
        executor=spec.executor,
    )


def _import_stack(host: HostSettings | None, spec: CellSpec | None, stand_in_modules: list[str]) -> None:
    # Imported here: they load torch and triton, which xdist's controller seldom needs.
    from ascend_matrix_plugin.triton import launches

    if host:
        os.environ["TORCH_DEVICE_BACKEND_AUTOLOAD"] = "0"
        try:
            importlib.import_module("ascend_matrix_plugin.triton.activation").activate(host)
        except UnknownRelease as error:
            raise pytest.UsageError(str(error)) from error
        importlib.import_module("ascend_matrix_plugin.host.torch.stand_ins").stand_in_for(stand_in_modules)
    launches.install(spec)
    if spec and spec.evidence is not Evidence.CUDA:
        note_flags(Path(spec.events))
    if spec and spec.evidence is Evidence.NPU:
        lock_header_builds()


class _OnFirstStackImport:
    def __init__(self, start: Callable[[], None]) -> None:
        self._start = start

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if _started or name not in ("torch", "torch_npu", "triton"):
            return None
        self._start()
        # The import that we interrupted must get the module that was just loaded, not a second copy.
        return ModuleSpec(name, _Loaded(sys.modules.pop(name))) if name in sys.modules else None


class _Loaded(Loader):
    def __init__(self, module: ModuleType) -> None:
        self._module = module

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = self._module
