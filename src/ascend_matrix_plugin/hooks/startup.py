"""Set up a pytest process: register our plugins, and import the stack with our patches before anything else does."""

import argparse
import atexit
import contextlib
import functools
import gc
import importlib.metadata
import json
import os
import subprocess
import sys
import tempfile
import traceback
from collections.abc import Iterator
from importlib.abc import Loader
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any

import pytest
from _pytest._code.code import TracebackEntry

from ascend_matrix_plugin.hooks import known_faults
from ascend_matrix_plugin.hooks.explanations import SecondOpinion, WrongValues
from ascend_matrix_plugin.hooks.flag_scopes import FlagScopes
from ascend_matrix_plugin.hooks.kernel_notes import KernelNotes
from ascend_matrix_plugin.hooks.outcomes import Outcomes
from ascend_matrix_plugin.hooks.selection import Selection
from ascend_matrix_plugin.hooks.session_verdict import SessionVerdict
from ascend_matrix_plugin.hooks.stream import ExitWatch, FailureLog, Stream
from ascend_matrix_plugin.hooks.threads import Threads
from ascend_matrix_plugin.hooks.wheel_care import WheelCare
from ascend_matrix_plugin.host.torch.wheel import loading
from ascend_matrix_plugin.shared import observations
from ascend_matrix_plugin.shared.cell_spec import DEFAULT_CHIP, CellSpec, HostSettings
from ascend_matrix_plugin.shared.evidence import Evidence
from ascend_matrix_plugin.shared.lifeline import end_with_parent
from ascend_matrix_plugin.shared.torch_npu_note import TorchNpuNote
from ascend_matrix_plugin.shared.variables import set_variables
from ascend_matrix_plugin.triton.backend import UnknownRelease

_IN_A_NEW_WORKER = f"import {__name__} as startup; startup.start_cell_when_needed(channel.receive())"
_TOOLS = "ASCEND_MATRIX_TOOLS"
_started = False


def begin(config: pytest.Config, args: list[str], in_worker: bool) -> None:
    options, plugins = config.known_args_namespace, config.pluginmanager
    config.addinivalue_line("markers", "feature(name): the API that a test covers, such as tl.cumprod")
    plugins.register(Threads(plugins))
    if not options.ascend_cell:
        _start_stack(_settings_of_options(options), None, options.ascend_stand_in)
        known_faults.watch_for(_faults_of_options(options))
        plugins.register(WheelCare())
        plugins.register(Outcomes(missing_names_are_unavailable=False))
        plugins.register(SecondOpinion())
        plugins.register(WrongValues())
        plugins.register(SessionVerdict(options.ascend_executor == "linalg" or options.ascend_compiler == "none"))
        return
    spec = CellSpec.load(options.ascend_cell)
    if in_worker:
        end_with_parent()
    elif not spec.workers and plugins.has_plugin("xdist"):
        # Behind the suite's addopts, and before the user's arguments.
        args.insert(args.index(f"--ascend-cell={options.ascend_cell}"), "-n0")
    if in_worker or not spec.workers or not getattr(options, "numprocesses", None):
        start_cell(spec)
    if Path(spec.suite_root, "test_common.py").is_file():
        sys.path.insert(0, spec.suite_root)
    elif not spec.outside_suite:
        # The working folder comes first otherwise, and may hold another suite's test_common.
        sys.path.insert(0, str(Path(__file__).parents[2]))
    selection = Selection(spec)
    plugins.register(Outcomes(spec.outside_suite, compile_only=not spec.evidence.runs_kernels))
    plugins.register(selection)
    plugins.register(FlagScopes(spec.flag_variables))
    if spec.evidence.on_cpu:
        plugins.register(WheelCare())
    if spec.evidence is Evidence.HOST:
        plugins.register(SecondOpinion())
    if spec.evidence is Evidence.HOST and spec.outside_suite:
        plugins.register(WrongValues())
    if spec.evidence is Evidence.NPU:
        plugins.import_plugin("ascend_matrix_plugin.hooks.npu_workers")
    # It would take over our fault log. Not by `-p no:`, which makes a suite's faulthandler_timeout an unknown option.
    plugins.set_blocked("faulthandler")
    stream = Stream(spec, selection)
    plugins.register(stream)
    plugins.register(KernelNotes(spec, selection))
    known_faults.watch_for(spec.known_faults)
    plugins.register(_ProcessSetup(options.ascend_cell))
    if not in_worker:
        plugins.register(ExitWatch(stream))
        plugins.register(FailureLog(config))


class _ProcessSetup:
    def __init__(self, spec_file: Path) -> None:
        self._spec_file = spec_file

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_newgateway(self, gateway: Any) -> None:
        channel = gateway.remote_exec(_IN_A_NEW_WORKER)
        channel.send(str(self._spec_file))
        channel.waitclose()

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self) -> None:
        # Modules and collected tests live until the end, where pytest would search them for garbage twice.
        gc.freeze()
        # Triton's front end makes many small objects, and by default every 700th starts a search.
        gc.set_threshold(10_000)
        _parse_each_file_once()


def _parse_each_file_once() -> None:
    """pytest parses every file of a traceback anew for each failure, which takes a tenth of a cell's time."""
    plain = TracebackEntry.getsource

    @functools.lru_cache(maxsize=64)
    def trees_of(text: str) -> dict[Any, Any]:
        return {}

    def getsource(entry: TracebackEntry, astcache: object = None) -> Any:
        return plain(entry, trees_of(str(entry.frame.code.fullsource)))

    TracebackEntry.getsource = getsource  # type: ignore[assignment]


@contextlib.contextmanager
def importing_for_good() -> Iterator[None]:
    """What these imports make lives until the end, and collecting over it costs a fifth of their time."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def _start_stack(host: HostSettings | None, spec: CellSpec | None, stand_in_modules: list[str]) -> None:
    """Only the first call in a process counts."""
    global _started
    if _started:
        return
    _started = True
    if host:
        set_variables({"TORCH_DEVICE_BACKEND_AUTOLOAD": "0"})
    observations.listen_to_children(Path(os.environ["TRITON_CACHE_DIR"]))
    with importing_for_good():
        from ascend_matrix_plugin.triton import patches

        try:
            patches.install(host, spec, stand_in_modules)
        except UnknownRelease as error:
            raise pytest.UsageError(str(error)) from error
        except loading.CannotLoad as error:
            if spec:
                TorchNpuNote(None, str(error)).write(Path(spec.events))
            advice = f"Repair or remove it, or set {loading.CHOICE}=stand-in to run without it."
            trace = "".join(traceback.format_exception(error.__cause__))
            raise pytest.UsageError(f"{trace}{error}\n{advice}") from error
    if host and spec:
        TorchNpuNote("wheel" if loading.is_used() else "stand-in", loading.warning_for(host.chip)).write(
            Path(spec.events)
        )


def start_cell(spec: CellSpec) -> None:
    host = HostSettings(
        chip=spec.chip,
        compiler_bin=Path(spec.compiler_bin) if spec.compiler_bin else None,
        lowering_bin=Path(spec.lowering_bin),
        cache=Path(spec.cache),
        threads=spec.threads,
        executor=spec.executor,
        reuse=spec.reuse,
    )
    _start_stack(host if spec.evidence.on_cpu else None, spec, spec.stand_in_modules)


def start_cell_when_needed(spec_file: str) -> None:
    """Call it before pytest loads its plugins, which may import the stack. xdist's controller seldom needs it."""
    sys.meta_path.insert(0, _OnFirstStackImport(Path(spec_file)))


class _OnFirstStackImport(Loader):
    def __init__(self, spec_file: Path) -> None:
        self._spec_file = spec_file

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if _started or name not in ("torch", "torch_npu", "triton"):
            return None
        start_cell(CellSpec.load(self._spec_file))
        # The import that we interrupted must get the module that was just loaded, not a second copy.
        self._loaded = sys.modules.pop(name, None)
        return ModuleSpec(name, self) if self._loaded else None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = self._loaded or module


def _settings_of_options(options: argparse.Namespace) -> HostSettings:
    try:
        release = importlib.metadata.version("triton-ascend")
    except importlib.metadata.PackageNotFoundError:
        raise pytest.UsageError("--ascend-host needs triton-ascend in this environment. Install it first.") from None
    if options.ascend_compiler and options.ascend_lowering:
        tools = {"cache": os.environ.get("ASCEND_MATRIX_HOST_CACHE", "~/.cache/ascend-matrix/host")}
    else:
        tools = _installed_tools(release, options)
    compiler = options.ascend_compiler or tools["compiler"] or "none"
    settings = HostSettings(
        chip=tools.get("chip") or options.ascend_chip or DEFAULT_CHIP,
        compiler_bin=None if compiler == "none" else _folder_with("bishengir-compile", compiler),
        lowering_bin=_folder_with("bishengir-opt", options.ascend_lowering or tools["lowering"]),
        cache=Path(tools["cache"]).expanduser(),
        threads=max(1, len(os.sched_getaffinity(0)) // int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", "1"))),
        executor=options.ascend_executor,
    )
    # Triton's own cache would mix these kernels with a device's, and with other flags' and compilers'.
    cache = tempfile.TemporaryDirectory(prefix="ascend-host-")
    atexit.register(cache.cleanup)
    set_variables({"TRITON_CACHE_DIR": cache.name})
    return settings


def _faults_of_options(options: argparse.Namespace) -> list[dict[str, Any]]:
    """They came with the tools. Only `--ascend-cann` can say which faults a user's own compiler has."""
    faults = json.loads(os.environ.get(_TOOLS, "{}")).get("faults", [])
    compiler_is_known = not options.ascend_compiler or (options.ascend_cann and options.ascend_compiler != "none")
    return [fault for fault in faults if compiler_is_known or fault["layer"] != "compiler"]


def _folder_with(tool: str, folder: str) -> Path:
    if not Path(folder, tool).is_file():
        raise pytest.UsageError(f"There is no {tool} in {folder}. Name the folder that holds it, or drop the option.")
    return Path(folder).absolute()


def _installed_tools(release: str, options: argparse.Namespace) -> dict[str, str]:
    """Ask the runner, in a process of its own. xdist's workers inherit the answer."""
    if "PYTEST_XDIST_WORKER" not in os.environ or _TOOLS not in os.environ:
        command = [sys.executable, "-m", "ascend_matrix", "tools", f"--triton-ascend={release}"]
        wishes = {"cann": options.ascend_cann, "chip": options.ascend_chip}
        command += [f"--{key}={value}" for key, value in wishes.items() if value]
        answer = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
        if answer.returncode:
            raise pytest.UsageError(f"The Ascend compilers could not be installed: {answer.stderr.strip()}")
        set_variables({_TOOLS: answer.stdout})
    return dict(json.loads(os.environ[_TOOLS]))
