"""Results kept by the content that they were made from, shared by workers, variants and stacks."""

import hashlib
import inspect
import json
import os
from collections.abc import Callable
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

from filelock import FileLock


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()


class Cache:
    def __init__(self, folder: Path) -> None:
        self.folder = folder.resolve()

    def fetch(self, kind: str, key: str, make: Callable[[], Any]) -> Any:
        """The JSON value under a key. Whoever asks first makes it while the others wait."""
        path = self.folder / kind / key[:2] / f"{key}.json"
        if (found := _read(path)) is not None:
            return found
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path.with_suffix(".lock")):
            if (found := _read(path)) is None:
                found = make()
                draft = path.with_suffix(".draft")
                draft.write_text(json.dumps([digest(found), found]), encoding="utf-8")
                draft.replace(path)
            return found

    def file_digest(self, path: Path) -> str:
        """A tool is over 100 MB, so it is read again only when it has changed."""
        status = path.stat()
        key = digest(os.fspath(path.resolve()), status.st_size, status.st_mtime_ns, status.st_ino)
        return str(self.fetch("tools", key, lambda: hashlib.sha256(path.read_bytes()).hexdigest()))


def _read(path: Path) -> Any:
    """An entry that is damaged counts as missing: some hold machine code."""
    try:
        checksum, value = json.loads(path.read_bytes())
    except (FileNotFoundError, ValueError, TypeError):
        return None
    return value if checksum == digest(value) else None


@cache
def source_digest(*modules: ModuleType) -> str:
    """Of modules and whole packages of ours, so that an upgrade never meets the results of older code."""
    files = [Path(inspect.getfile(module)) for module in modules]
    files += [inner for file in files if file.name == "__init__.py" for inner in sorted(file.parent.rglob("*.py"))]
    return digest(*(file.read_text(encoding="utf-8") for file in files))
