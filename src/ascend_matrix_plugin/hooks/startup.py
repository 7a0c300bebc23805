"""Set up a pytest process that asked for the host executor or runs a cell."""

import argparse
import atexit
import gc
import importlib.metadata
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import pytest

from ascend_matrix_plugin.hooks import stack_start
from ascend_matrix_plugin.hooks.flag_scopes import FlagScopes
from ascend_matrix_plugin.hooks.kernel_notes import KernelNotes
from ascend_matrix_plugin.hooks.outcomes import Outcomes
from ascend_matrix_plugin.hooks.second_opinion import SecondOpinion
from ascend_matrix_plugin.hooks.selection import Selection
from ascend_matrix_plugin.hooks.stream import ExitWatch, FailureLog, Stream
from ascend_matrix_plugin.shared.cell_spec import DEFAULT_CHIP, CellSpec, HostSettings
from ascend_matrix_plugin.shared.evidence import Evidence
from ascend_matrix_plugin.shared.lifeline import end_with_parent

_IN_A_NEW_WORKER = (
    "import ascend_matrix_plugin.hooks.stack_start as stack; stack.start_cell_when_needed(channel.receive())"
)


def begin(config: pytest.Config, args: list[str], in_worker: bool) -> None:
    options = config.known_args_namespace
    config.addinivalue_line("markers", "feature(name): the API that a test covers, such as tl.cumprod")
    if not options.ascend_cell:
        config.pluginmanager.register(Outcomes(missing_names_are_unavailable=False))
        config.pluginmanager.register(SecondOpinion())
        stack_start.start(host_settings(options), None, options.ascend_stand_in)
        return
    spec = CellSpec.load(options.ascend_cell)
    if in_worker:
        end_with_parent()
    elif not spec.workers and config.pluginmanager.has_plugin("xdist"):
        # Behind the suite's addopts, and before the user's arguments.
        args.insert(args.index(f"--ascend-cell={options.ascend_cell}"), "-n0")
    _begin_cell(config, spec, in_worker)
    if in_worker or not getattr(options, "numprocesses", None):
        stack_start.start_cell(spec)


def _begin_cell(config: pytest.Config, spec: CellSpec, in_worker: bool) -> None:
    plugins = config.pluginmanager
    if Path(spec.suite_root, "test_common.py").is_file():
        sys.path.insert(0, spec.suite_root)
    elif not spec.outside_suite:
        # The working folder comes first otherwise, and may hold another suite's test_common.
        sys.path.insert(0, str(Path(__file__).parents[2]))
    selection = Selection(spec)
    plugins.register(Outcomes(spec.outside_suite, compile_only=not spec.evidence.runs_kernels))
    plugins.register(selection)
    plugins.register(FlagScopes(spec.flag_variables))
    if spec.evidence is Evidence.HOST:
        plugins.register(SecondOpinion())
    if spec.evidence is Evidence.NPU:
        plugins.import_plugin("ascend_matrix_plugin.hooks.npu_workers")
    # It would take over our fault log. Not by `-p no:`, which makes a suite's faulthandler_timeout an unknown option.
    plugins.set_blocked("faulthandler")
    stream = Stream(spec, selection)
    plugins.register(stream)
    plugins.register(KernelNotes(spec, selection))
    plugins.register(_ProcessSetup(config.known_args_namespace.ascend_cell))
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


_TOOLS = "ASCEND_MATRIX_TOOLS"


def host_settings(options: argparse.Namespace) -> HostSettings:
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
    os.environ["TRITON_CACHE_DIR"] = cache.name
    return settings


def _folder_with(tool: str, folder: str) -> Path:
    if not Path(folder, tool).is_file():
        raise pytest.UsageError(f"There is no {tool} in {folder}. Name the folder that holds it, or drop the option.")
    return Path(folder).absolute()


def _installed_tools(release: str, options: argparse.Namespace) -> dict[str, str]:
    """Ask the runner, in a process of its own. xdist's workers inherit the answer."""
    if "PYTEST_XDIST_WORKER" not in os.environ or _TOOLS not in os.environ:
        command = [sys.executable, "-m", "ascend_matrix", "tools", f"--triton-ascend={release}"]
        command += [f"--{key}={value}" for key in ("cann", "chip") if (value := getattr(options, f"ascend_{key}"))]
        answer = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
        if answer.returncode:
            raise pytest.UsageError(f"The Ascend compilers could not be installed: {answer.stderr.strip()}")
        os.environ[_TOOLS] = answer.stdout
    return dict(json.loads(os.environ[_TOOLS]))
