"""Finds triton-ascend's backend in the Triton that is installed."""

import importlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any


class UnknownRelease(Exception):
    """The installed Triton is not a triton-ascend that the host executor can attach to."""

    def __init__(self, what: str) -> None:
        advice = "Install triton-ascend 3.2.0rc2 or later or, if this one is newer than ascend-matrix, upgrade that."
        super().__init__(f"{what}. {advice}")


@dataclass(frozen=True)
class Backend:
    """The global names of its modules."""

    folder: Path
    compiler: dict[str, Any]
    # Up to Triton 3.2, a backend's files are loaded by path, so that an `import` makes a second copy of each.
    drivers: tuple[dict[str, Any], ...]
    utils: dict[str, Any]


def find_backend() -> Backend:
    try:
        backends = importlib.import_module("triton.backends").backends
        target = importlib.import_module("triton.backends.compiler").GPUTarget("npu", "", 0)
    except ImportError as error:
        raise UnknownRelease(f"triton-ascend cannot be imported: {error}") from error
    name = next((name for name, backend in backends.items() if backend.compiler.supports_target(target)), None)
    if name is None:
        raise UnknownRelease(f"The installed Triton has no Ascend backend, only {sorted(backends)}")
    compiler, loaded = backends[name].compiler.add_stages.__globals__, backends[name].driver.__init__.__globals__
    try:
        driver, utils = (
            vars(importlib.import_module(f"triton.backends.{name}.{part}")) for part in ("driver", "utils")
        )
    except ImportError as error:
        raise UnknownRelease(f"The Ascend backend cannot be imported: {error}") from error
    return Backend(
        Path(compiler["__file__"]).parent, compiler, (driver,) if driver is loaded else (driver, loaded), utils
    )
