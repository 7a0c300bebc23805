"""Keeps workers from writing triton-ascend's precompiled header at once. 3.2.0 takes no lock, and g++ then crashes."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from filelock import FileLock

from ascend_matrix_plugin.triton.backend import find_backend


def lock_header_builds() -> None:
    for names in find_backend().drivers:
        if "_precompile_npu_ext" in names:
            names["make_npu_launcher_stub"] = _first_under_lock(names["make_npu_launcher_stub"])


def _first_under_lock(build: Callable[..., Any]) -> Callable[..., Any]:
    """Once a process has built one launcher on a header, the header is whole, and the others need not queue."""
    whole = set()

    def locked(header: str, *args: Any, **kwargs: Any) -> Any:
        cache = Path(os.environ["TRITON_CACHE_DIR"])
        if (cache, header) in whole:
            return build(header, *args, **kwargs)
        cache.mkdir(parents=True, exist_ok=True)
        with FileLock(cache / "header.lock"):
            launcher = build(header, *args, **kwargs)
        whole.add((cache, header))
        return launcher

    return locked
