"""Set up a pytest process that asked for the host executor or runs a cell."""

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

from ascend_matrix_plugin import standalone
from ascend_matrix_plugin.cell_spec import CellSpec
from ascend_matrix_plugin.flag_scopes import FlagScopes
from ascend_matrix_plugin.host.settings import HostSettings
from ascend_matrix_plugin.lifeline import end_group_with_parent, end_with_parent
from ascend_matrix_plugin.outcomes import Outcomes
from ascend_matrix_plugin.selection import Selection
from ascend_matrix_plugin.stream import Stream


def begin(config: pytest.Config, in_worker: bool) -> None:
    options = config.known_args_namespace
    config.addinivalue_line("markers", "feature(name): the API that a test covers, such as tl.cumprod")
    if options.ascend_cell:
        _begin_cell(config, CellSpec.load(options.ascend_cell), in_worker)
    else:
        config.pluginmanager.register(Outcomes(missing_names_are_unavailable=False))
        _start_stack(standalone.host_settings(options), spec=None)


def _begin_cell(config: pytest.Config, spec: CellSpec, in_worker: bool) -> None:
    if in_worker:
        end_with_parent()
    else:
        end_group_with_parent()
    if Path(spec.suite_root, "test_common.py").is_file():
        sys.path.insert(0, spec.suite_root)
    elif not spec.outside_suite:
        # The working folder comes first otherwise, and may hold another suite's test_common.
        sys.path.insert(0, str(Path(__file__).parents[1]))
    outcomes = Outcomes(missing_names_are_unavailable=spec.outside_suite, compile_only=not spec.evidence.runs_kernels)
    selection = Selection(spec)
    config.pluginmanager.register(outcomes)
    config.pluginmanager.register(selection)
    config.pluginmanager.register(FlagScopes(spec.flag_variables))
    if spec.evidence == "npu":
        config.pluginmanager.import_plugin("ascend_matrix_plugin.devices")
    host = _host_settings(spec) if spec.evidence.on_cpu else None
    # It would take over our fault log. Not by `-p no:`, which makes a suite's faulthandler_timeout an unknown option.
    config.pluginmanager.set_blocked("faulthandler")
    config.pluginmanager.register(Stream(spec, selection))
    config.pluginmanager.register(_FreezeBeforeTests())
    if in_worker or not config.known_args_namespace.numprocesses:
        _start_stack(host, spec)
    else:
        sys.meta_path.insert(0, _OnFirstStackImport(lambda: _start_stack(host, spec)))


def _host_settings(spec: CellSpec) -> HostSettings:
    return HostSettings(
        chip=spec.chip,
        compiler_bin=Path(spec.compiler_bin) if spec.compiler_bin else None,
        lowering_bin=Path(spec.lowering_bin),
        cache=Path(spec.cache),
        threads=spec.threads,
        executor=spec.executor,
    )


def _start_stack(host: HostSettings | None, spec: CellSpec | None) -> None:
    # What these imports make lives until the end, and collecting over it costs a fifth of their time.
    gc.disable()
    try:
        _import_stack(host, spec)
    finally:
        gc.freeze()
        gc.enable()


def _import_stack(host: HostSettings | None, spec: CellSpec | None) -> None:
    # Imported here: they load torch and triton, which xdist's controller seldom needs.
    from ascend_matrix_plugin import launches, releases

    if host:
        os.environ["TORCH_DEVICE_BACKEND_AUTOLOAD"] = "0"
        try:
            importlib.import_module("ascend_matrix_plugin.host.executor").activate(host)
        except releases.UnknownRelease as error:
            raise pytest.UsageError(str(error)) from error
    launches.install(spec)


class _FreezeBeforeTests:
    """Modules and collected tests live until the end, where pytest would search them for garbage twice."""

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self) -> None:
        gc.freeze()


class _OnFirstStackImport:
    """Spares xdist's controller seconds of importing torch, unless a conftest.py imports the stack."""

    def __init__(self, start: Callable[[], None]) -> None:
        self._start = start

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name not in ("torch", "torch_npu", "triton"):
            return None
        sys.meta_path.remove(self)
        self._start()
        # The import that we interrupted must get the module that was just loaded, not a second copy.
        return ModuleSpec(name, _Loaded(sys.modules.pop(name))) if name in sys.modules else None


class _Loaded(Loader):
    def __init__(self, module: ModuleType) -> None:
        self._module = module

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = self._module
