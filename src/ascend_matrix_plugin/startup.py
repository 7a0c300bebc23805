"""Set up a pytest process that asked for the host executor or runs a cell."""

import gc
import sys
from pathlib import Path
from typing import Any

import pytest

from ascend_matrix_plugin import stack_start, standalone
from ascend_matrix_plugin.cell_spec import CellSpec
from ascend_matrix_plugin.evidence import Evidence
from ascend_matrix_plugin.exit_watch import ExitWatch
from ascend_matrix_plugin.failure_log import FailureLog
from ascend_matrix_plugin.flag_scopes import FlagScopes
from ascend_matrix_plugin.kernel_notes import KernelNotes
from ascend_matrix_plugin.lifeline import end_with_parent
from ascend_matrix_plugin.outcomes import Outcomes
from ascend_matrix_plugin.second_opinion import SecondOpinion
from ascend_matrix_plugin.selection import Selection
from ascend_matrix_plugin.stream import Stream

_IN_A_NEW_WORKER = "import ascend_matrix_plugin.stack_start as stack; stack.start_cell_when_needed(channel.receive())"


def begin(config: pytest.Config, args: list[str], in_worker: bool) -> None:
    options = config.known_args_namespace
    config.addinivalue_line("markers", "feature(name): the API that a test covers, such as tl.cumprod")
    if not options.ascend_cell:
        config.pluginmanager.register(Outcomes(missing_names_are_unavailable=False))
        config.pluginmanager.register(SecondOpinion())
        stack_start.start(standalone.host_settings(options), None, options.ascend_stand_in)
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
        sys.path.insert(0, str(Path(__file__).parents[1]))
    selection = Selection(spec)
    plugins.register(Outcomes(spec.outside_suite, compile_only=not spec.evidence.runs_kernels))
    plugins.register(selection)
    plugins.register(FlagScopes(spec.flag_variables))
    if spec.evidence is Evidence.HOST:
        plugins.register(SecondOpinion())
    if spec.evidence is Evidence.NPU:
        plugins.import_plugin("ascend_matrix_plugin.devices")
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
