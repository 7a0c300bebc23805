"""An index with an empty wheel for each package of a stack, for the tests of where packages come from."""

import os
import sys
from pathlib import Path

import pytest

from ascend_matrix.plan.pins import Pins
from ascend_matrix.plan.stacks import Stack
from selftests.support.loopback_index import serving, wheel

_VERSIONS = {"triton-ascend": "3.2.0", "torch": "2.7.1", "torch-npu": "2.7.1.post2", "llvmlite": "0.50"}
_VERSIONS |= dict.fromkeys(
    ("pytest", "pluggy", "pytest-xdist", "filelock", "scipy", "pybind11", "setuptools", "pyyaml"), "9"
)
_VERSIONS |= dict.fromkeys(("numpy", "attrs", "decorator", "psutil", "einops"), "1")


@pytest.fixture
def index(monkeypatch, tmp_path):
    """The user's own index, with a home and a cache that are empty."""
    for name in [name for name in os.environ if name.startswith(("UV_", "ASCEND_MATRIX_"))]:
        monkeypatch.delenv(name)
    wheels = {file: data for name, version in _VERSIONS.items() for file, data in wheel(name, version).items()}
    with serving(wheels) as server:
        settings = {"UV_DEFAULT_INDEX": server.url, "UV_PYTHON_DOWNLOADS": "never", "UV_HTTP_RETRIES": "0"}
        settings |= {"UV_CACHE_DIR": tmp_path / "uv", "ASCEND_MATRIX_HOME": tmp_path / "home", "NO_PROXY": "127.0.0.1"}
        # With an empty cache, uv would start every Python on the PATH.
        settings |= {"PATH": Path(sys.executable).resolve().parent, "UV_PYTHON_PREFERENCE": "only-system"}
        for name, value in settings.items():
            monkeypatch.setenv(name, str(value))
        yield server


@pytest.fixture
def other_index():
    with serving(wheel("einops", "2") | wheel("only-here", "1")) as server:
        yield server


@pytest.fixture
def stack():
    python = "{}.{}".format(*sys.version_info)
    pins = Pins(python=python, triton_ascend="3.2.0", torch="2.7.1", torch_npu="2.7.1.post2", cann="8.5.0")
    return Stack(id="empty", pins=pins)
