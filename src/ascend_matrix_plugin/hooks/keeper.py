"""Starts each pytest of a stack as a fork of this process, and ends all that the pytest leaves behind.

Standard input is a socket: each line that the runner sends is an `Order`, and is answered with the exit status.
Forks share only imported libraries, so that a stack's cells import torch and torch_npu once between them.
"""

import importlib
import json
import os
import signal
import sys
from pathlib import Path

import pytest

from ascend_matrix_plugin.hooks import startup
from ascend_matrix_plugin.host.torch.wheel import loading
from ascend_matrix_plugin.shared.cell_spec import CellSpec, Order
from ascend_matrix_plugin.shared.lifeline import adopt_orphans, end_descendants, end_with_parent
from ascend_matrix_plugin.shared.variables import set_variables
from ascend_matrix_plugin.triton import chip_detection


def _leave(*_: object) -> None:
    end_descendants()
    os._exit(1)


def _redirect(target: int, path: str, flags: int) -> None:
    opened = os.open(path, flags)
    os.dup2(opened, target)
    os.close(opened)


def _status_of(child: int) -> int:
    while True:
        # Orphans that we have adopted end here too.
        ended, status = os.wait()
        if ended == child:
            return os.waitstatus_to_exitcode(status)


def _serve() -> Order:
    """Returns in each fork, and never in the keeper."""
    adopt_orphans()
    # Otherwise a library that asks torch for a GPU leaves CUDA unusable in every fork.
    set_variables({"PYTORCH_NVML_BASED_CUDA_CHECK": "1"})
    signal.signal(signal.SIGTERM, _leave)
    end_with_parent(signal.SIGTERM)
    for line in iter(sys.stdin.readline, ""):
        order = Order(**json.loads(line))
        for output in (sys.stdout, sys.stderr):
            _redirect(output.fileno(), order.log, os.O_WRONLY | os.O_APPEND)
        with startup.importing_for_good():
            for name in order.imports:
                importlib.import_module(name)
            if order.chip and loading.serves(order.chip):
                # torch_npu imports Triton.
                chip_detection.answer_before_import(order.chip)
                # An error is for each fork to report.
                loading.attempt(order.chip)
        child = os.fork()
        if not child:
            return order
        status = _status_of(child)
        end_descendants()
        os.write(sys.stdin.fileno(), b"%d" % status)
    os._exit(0)


def _run_pytest(order: Order) -> int:
    os.setsid()
    end_with_parent()
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    _redirect(sys.stdin.fileno(), os.devnull, os.O_RDONLY)
    set_variables(order.variables)
    if "torch" in sys.modules:
        # A new process would draw seeds of its own.
        sys.modules["torch"].default_generator.seed()
        importlib.import_module("numpy.random").seed()
    sys.argv = ["pytest", *order.arguments]
    spec = CellSpec.load(Path(order.spec))
    try:
        if spec.workers:
            startup.start_cell_when_needed(order.spec)
        else:
            startup.start_cell(spec)
    except pytest.UsageError as error:
        print(error, file=sys.stderr)
        return pytest.ExitCode.USAGE_ERROR
    status = pytest.main(order.arguments)
    if not spec.outside_suite:
        # Unloading torch takes half a second, and our own tests leave nothing to be done at the exit.
        sys.stdout.flush()
        os._exit(status)
    return status


if __name__ == "__main__":
    raise SystemExit(_run_pytest(_serve()))
