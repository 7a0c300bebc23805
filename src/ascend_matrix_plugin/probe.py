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
from contextlib import suppress
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any
from unittest import mock


class _Built(BaseException):
    """Stops triton-ascend between building a library and loading it, which would need the driver."""


def import_module(name: str) -> None:
    importlib.import_module(name)


def resolve(name: str) -> None:
    pkgutil.resolve_name(name)


def build(part: str) -> None:
    """Have triton-ascend compile its `helper` or a `launcher`, by its own command line, into the current folder."""
    _stand_in_for_torch_npu()
    backends = importlib.import_module("triton.backends").backends
    driver: Any = importlib.import_module(f"triton.backends.{'huawei' if 'huawei' in backends else 'ascend'}.driver")
    compile_library = driver._build_npu_ext

    def compile_and_stop(*args: Any, **kwargs: Any) -> None:
        shutil.copy(compile_library(*args, **kwargs), f"{part}.so")
        raise _Built

    with mock.patch.object(driver, "_build_npu_ext", compile_and_stop), suppress(_Built):
        if part == "helper":
            driver.NPUUtils()
        else:
            _build_launcher(driver)


def _build_launcher(driver: Any) -> None:
    source = SimpleNamespace(constants={}, signature={0: "*fp32", 1: "i32"}, attrs=SimpleNamespace(get_shapes=dict))
    metadata = SimpleNamespace(
        debug=False,
        mix_mode="aiv",
        parallel_mode="simd",
        compile_on_910_95=False,
        force_simt_only=False,
        shared=0,
        shared_mem_dynamic_size=0,
    )
    # The launcher's source holds the chip's core count.
    chip = SimpleNamespace(get_aivector_core_num=lambda: 40, get_aicore_num=lambda: 20)
    # A precompiled header pays off only from the second launcher on.
    with mock.patch.multiple(driver, create=True, NPUUtils=lambda: chip, _precompile_npu_ext=lambda *_: None):
        driver.NPULauncher(source, metadata)


def _stand_in_for_torch_npu() -> None:
    """A build takes only paths and a version from torch_npu, while the real import needs the driver."""
    folder = Path(str(importlib.metadata.distribution("torch_npu").locate_file("torch_npu")))
    package = ModuleType("torch_npu")
    package.__file__, package.__path__ = str(folder / "__init__.py"), [str(folder)]
    sys.modules["torch_npu"] = package
    vars(package)["version"] = importlib.import_module("torch_npu.version")


def main(steps: str, answers: str) -> None:
    actions = {"import": import_module, "resolve": resolve, "build": build}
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
