"""Try imports, Triton names and C++ builds in a stack's interpreter, which may be as old as Python 3.9.

The runner starts this file by its path, with a JSON list of `[action, subject]` steps and a file for the answers. Each
answer is written as its step ends, so after a crash the first step without one is the step that crashed.
"""

from __future__ import annotations

import importlib
import importlib.metadata
import json
import pkgutil
import shutil
import sys
import traceback
from contextlib import ExitStack, suppress
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any
from unittest import mock


class _Built(BaseException):
    """Stops triton-ascend between building a library and loading it, which would need the driver."""


def build(part: str) -> None:
    """Have triton-ascend compile its `helper` or a `launcher`, as a first launch would, into the current folder."""
    _stand_in_for_torch_npu()
    target = importlib.import_module("triton.backends.compiler").GPUTarget("npu", "Ascend910B4", 0)
    backends = importlib.import_module("triton.backends").backends
    name = next(name for name, backend in backends.items() if backend.compiler.supports_target(target))
    driver, utils = (importlib.import_module(f"triton.backends.{name}.{file}") for file in ("driver", "utils"))
    compile_library = utils._build_npu_ext

    def compile_and_stop(*args: Any, **kwargs: Any) -> None:
        shutil.copy(compile_library(*args, **kwargs), f"{part}.so")
        raise _Built

    with ExitStack() as patches, suppress(_Built):
        for module in (driver, utils):
            patches.enter_context(mock.patch.object(module, "_build_npu_ext", compile_and_stop, create=True))
        if part == "helper":
            # Some releases build it only when it is first used.
            driver.NPUUtils().get_arch()
        else:
            _build_launcher(driver, backends[name].compiler(target))
        raise RuntimeError("this release compiled nothing where earlier ones did")


class _Metadata(SimpleNamespace):
    def __getattr__(self, name: str) -> bool:
        """What only a compiler could tell, such as the size of a workspace, is off."""
        return False


def _kernel(pointer, number):  # type: ignore[no-untyped-def]  # Triton would read annotations as types.
    pass


def _build_launcher(driver: Any, compiler: Any) -> None:
    triton = importlib.import_module("triton")
    source = triton.compiler.ASTSource(triton.jit(_kernel), {"pointer": "*fp32", "number": "i32"})
    compiled = {"target": compiler.target, "mix_mode": "aiv", "coalesce_axis": -1}
    metadata = _Metadata(**{**vars(compiler.parse_options({})), **compiled})
    # The launcher's source holds the chip's core count, and may name the helper's file.
    answers = {"get_aivector_core_num": 40, "get_aicore_num": 20, "get_so_path": "helper.so"}
    chip = mock.Mock(**{f"{method}.return_value": answer for method, answer in answers.items()})
    with mock.patch.object(driver, "NPUUtils", lambda: chip):
        driver.NPULauncher(source, metadata)


def _stand_in_for_torch_npu() -> None:
    """A build takes only paths and a version from torch_npu, while the real import needs the driver."""
    folder = Path(str(importlib.metadata.distribution("torch_npu").locate_file("torch_npu")))
    package = ModuleType("torch_npu")
    package.__file__, package.__path__ = str(folder / "__init__.py"), [str(folder)]
    package.__spec__ = ModuleSpec("torch_npu", None, origin=package.__file__)
    package.__spec__.submodule_search_locations = [str(folder)]
    sys.modules["torch_npu"] = package
    vars(package)["version"] = importlib.import_module("torch_npu.version")


def main(steps: str, answers: str) -> None:
    actions: dict[str, Any] = {"import": importlib.import_module, "resolve": pkgutil.resolve_name, "build": build}
    with Path(answers).open("w", encoding="utf-8", buffering=1) as stream:
        for action, subject in json.loads(steps):
            try:
                actions[action](subject)
                failure = None
            except Exception as error:
                failure = "".join(traceback.format_exception_only(type(error), error)).strip()
            print(json.dumps(failure), file=stream)


if __name__ == "__main__":
    # This file's neighbours must not shadow the stack's modules.
    del sys.path[0]
    main(*sys.argv[1:])
