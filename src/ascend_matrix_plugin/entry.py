"""The pytest plugin's entry. Without one of its options it does nothing, and imports nothing of weight."""

import os
import sys
from pathlib import Path

import pytest

from ascend_matrix_plugin.shared.cell_spec import EXECUTORS
from ascend_matrix_plugin.shared.variables import set_variables


def pytest_addoption(parser: pytest.Parser) -> None:
    if "--ascend-host" in sys.argv:
        # A plugin that loads after this one may import torch, which would look for the real torch_npu.
        set_variables({"TORCH_DEVICE_BACKEND_AUTOLOAD": "0"})
    group = parser.getgroup("ascend-matrix")
    group.addoption("--ascend-host", action="store_true", help="run Ascend Triton kernels on the CPU, with no NPU")
    group.addoption("--ascend-chip", metavar="NAME", help="the chip to compile for (default: Ascend910B4)")
    group.addoption(
        "--ascend-cann",
        metavar="VERSION",
        help="the CANN release whose compiler checks each kernel (default: the one made for this triton-ascend)",
    )
    group.addoption(
        "--ascend-compiler", metavar="DIR", help="a folder with bishengir-compile to use instead, or 'none'"
    )
    group.addoption("--ascend-lowering", metavar="DIR", help="a folder with bishengir-opt to use instead")
    group.addoption(
        "--ascend-executor",
        type=str.lower,
        choices=EXECUTORS,
        default="auto",
        help="run the compiler's output (hivm), its input (linalg), or the first where it can (auto, the default)",
    )
    group.addoption(
        "--ascend-stand-in",
        action="append",
        default=[],
        metavar="MODULE",
        help="stand in for this module, which needs a device's libraries (repeatable)",
    )
    group.addoption("--ascend-cell", metavar="FILE", type=Path, help="set by the ascend-matrix command")


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config, args: list[str]) -> None:
    # A conftest.py may import torch_npu or define kernels, and is loaded before pytest_configure.
    options = early_config.known_args_namespace
    if options.ascend_host or options.ascend_cell:
        from ascend_matrix_plugin.hooks import startup

        startup.begin(early_config, args, in_worker="PYTEST_XDIST_WORKER" in os.environ)
