"""Finds the installed torch_npu, and imports it over our stubs."""

import contextlib
import ctypes
import functools
import importlib.util
import mmap
import os
import sys
import tempfile
from collections.abc import Iterator
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path

from ascend_matrix_plugin.host.torch.wheel import allocator_keys
from ascend_matrix_plugin.shared.variables import set_variables, with_variables

# Set to "stand-in", it keeps the installed wheel out.
CHOICE = "ASCEND_MATRIX_TORCH_NPU"
_loaded = False


class CannotLoad(Exception):
    """The installed torch_npu does not import."""


@functools.cache
def _installed() -> ModuleSpec | None:
    """A child process has a module of ours by that name on its path, which is no package."""
    found = (PathFinder.find_spec("torch_npu", [folder]) for folder in sys.path)
    return next((spec for spec in found if spec and spec.origin and spec.submodule_search_locations), None)


def is_used() -> bool:
    """Whether the wheel runs in this process, and not our stand-in."""
    return _loaded


def serves(chip: str) -> bool:
    return _is_wanted() and _knows(chip)


def warning_for(chip: str) -> str | None:
    if not _is_wanted() or _knows(chip):
        return None
    return f"This torch_npu does not know the chip {chip}, and would refuse it. Our stand-in ran in its place."


def _is_wanted() -> bool:
    return os.environ.get(CHOICE) != "stand-in" and _installed() is not None


@functools.cache
def _knows(chip: str) -> bool:
    """By the names in its library, since it would tell only once it is loaded. Some take any name of a 950."""
    spec = _installed()
    library = Path((spec and spec.origin) or "").parent / "lib" / "libtorch_npu.so"
    if not library.is_file():
        # The import will say what is missing.
        return True
    name = b"Ascend95" if chip.startswith("Ascend950") else chip.encode() + b"\0"
    with library.open("rb") as stream, mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as image:
        return image.find(name) >= 0


def load(chip: str) -> None:
    global _loaded
    error = attempt(chip)
    if error:
        raise CannotLoad(f"torch_npu cannot be imported: {type(error).__name__}: {error}") from error
    _loaded = True


@contextlib.contextmanager
def _as_on_an_ascend_host() -> Iterator[None]:
    """The import looks for some of CANN's folders, and refuses a machine that has a GPU."""
    import torch

    allocator_keys.forget_those_of_cuda(ctypes.CDLL(torch._C.__file__))
    plain = torch._C._get_accelerator
    torch._C._get_accelerator = lambda *_: torch.device(_own_accelerator(torch._C._get_privateuse1_backend_name()))
    try:
        with tempfile.TemporaryDirectory() as home:
            for part in ("opp", "runtime", "compiler"):
                Path(home, part).mkdir()
            with with_variables({"ASCEND_HOME_PATH": home, "ASCEND_OPP_PATH": f"{home}/opp"}):
                yield
    finally:
        torch._C._get_accelerator = plain


def _own_accelerator(backend: str) -> str:
    return backend if backend == "npu" else "cpu"


@functools.cache
def attempt(chip: str) -> Exception | None:
    """A failed import cannot be tried again in one process, so its error is kept."""
    from ascend_matrix_plugin.host.torch.wheel import kernels, libraries

    spec = _installed()
    assert spec and spec.origin and spec.loader
    libraries.load_stubs(Path(spec.origin).parent, chip)
    # Our operators and launches do not go through torch_npu's queue, and would overtake what waits in it.
    set_variables({"TASK_QUEUE_ENABLE": "0"})
    # Or the import starts a pool of processes for Inductor, where Triton has none of our patches.
    set_variables({"TORCHINDUCTOR_COMPILE_THREADS": "1"})
    module = sys.modules["torch_npu"] = importlib.util.module_from_spec(spec)
    try:
        with _as_on_an_ascend_host():
            spec.loader.exec_module(module)
    except Exception as error:
        del sys.modules["torch_npu"]
        return error
    kernels.install()
    return None
