"""The host executor's settings for `pytest --ascend-host`, where no runner hands them over."""

import argparse
import atexit
import importlib.metadata
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from ascend_matrix_plugin.cell_spec import DEFAULT_CHIP
from ascend_matrix_plugin.host.settings import HostSettings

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
