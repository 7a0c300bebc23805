"""What the installed release makes of the variants' variables, which is not always what their names say."""

import contextlib
import json
import os
import re
import tempfile
import warnings
from dataclasses import asdict
from pathlib import Path

from ascend_matrix_plugin.shared.releases import _FILE, BLOCKS_PARALLEL, LINK_LIBDEVICE, Flags
from ascend_matrix_plugin.triton.backend import Backend, UnknownRelease, find_backend


def note_flags(folder: Path) -> None:
    """Leave the flags in `folder`, if the release can be asked for them."""
    with contextlib.suppress(UnknownRelease):
        if flags := _measure(find_backend()):
            # Every worker writes the same, while the runner may be reading.
            with tempfile.NamedTemporaryFile("w", dir=folder, delete=False, encoding="utf-8") as draft:
                json.dump(asdict(flags), draft)
            Path(draft.name).replace(folder / _FILE)


def _measure(backend: Backend) -> Flags | None:
    enabled = backend.utils.get("_is_auto_map_parallel_blocks_enabled")
    if enabled is None:
        return None
    # A cached answer would outlive the change of the variable.
    enabled = getattr(enabled, "__wrapped__", enabled)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        now, setting = enabled(), os.environ.pop(BLOCKS_PARALLEL, None)
        by_default = enabled()
    if setting is not None:
        os.environ[BLOCKS_PARALLEL] = setting
    read = re.compile(rf"(?:getenv|environ)\b[^\n]*\b{LINK_LIBDEVICE}\b".encode())
    reads_libdevice = any(read.search(file.read_bytes()) for file in backend.folder.glob("*.py"))
    return Flags(blocks_parallel=now, blocks_parallel_by_default=by_default, reads_libdevice=reads_libdevice)
