"""The first stack of the bundled matrix, built by the product, for benchmarks and selftests."""

import functools
from pathlib import Path

from ascend_matrix.envs import bytecode, shared_installs
from ascend_matrix.envs.plugin_copy import exposed_folder
from ascend_matrix.envs.reuse import environment
from ascend_matrix.files import bundled, home
from ascend_matrix.plan.config import load_config
from ascend_matrix.plan.stacks import Stack
from ascend_matrix.plan.suite import Suite, bundled_suite
from ascend_matrix.terminal import say
from ascend_matrix_plugin.shared.releases import COMPILER_OF_CANN


def first_stack() -> Stack:
    return load_config(bundled() / "matrix.toml").stacks[0]


@functools.cache
def stack_python() -> Path:
    with environment(first_stack(), Suite(path=bundled_suite(), project=bundled()), say) as built:
        return built.python


def compiler_bin() -> Path:
    return shared_installs.compiler_bin(COMPILER_OF_CANN[first_stack().pins.cann], stack_python())


def lowering_bin() -> Path:
    return shared_installs.compiler_bin(shared_installs.LOWERING_RELEASE, stack_python())


def host_environ() -> dict[str, str]:
    """Variables with which the stack's interpreter can import torch, the plugin and `test_common`."""
    return {
        "PYTHONPATH": str(exposed_folder()),
        "PYTHONPYCACHEPREFIX": str(bytecode.prefix()),
        "TORCH_DEVICE_BACKEND_AUTOLOAD": "0",
        "ASCEND_MATRIX_HOST_CACHE": str(home() / "host"),
    }


def host_pytest_command() -> list[str]:
    plugin = ["-p", "ascend_matrix_plugin.entry", "--ascend-host"]
    folders = [f"--ascend-compiler={compiler_bin()}", f"--ascend-lowering={lowering_bin()}"]
    return [str(stack_python()), "-m", "pytest", *plugin, *folders]
