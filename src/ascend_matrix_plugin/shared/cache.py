"""Results kept by the content that they were made from, shared by workers, variants and stacks."""

import contextlib
import hashlib
import inspect
import json
import os
import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

from filelock import FileLock

_CHECKSUM_BYTES = 4


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()


class Cache:
    def __init__(self, folder: Path) -> None:
        self.folder = folder.resolve()

    def fetch(self, kind: str, key: str, make: Callable[[], Any]) -> Any:
        """The JSON value under a key. Whoever asks first makes it while the others wait."""
        path = self.folder / kind / key[:2] / f"{key}.json"
        found = _read(path)
        if found is not None:
            return found
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path.with_suffix(".lock")):
            found = _read(path)
            if found is None:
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


class BoundedCache:
    """Bytes by key. Beyond its size, what has gone unused for longest is dropped."""

    def __init__(self, folder: Path, most_bytes: int) -> None:
        self._folder, self._most_bytes = folder, most_bytes

    def get(self, key: str) -> bytes | None:
        """An entry that is damaged counts as missing."""
        path = self._folder / key
        try:
            entry = path.read_bytes()
            os.utime(path)
        except FileNotFoundError:
            return None
        checksum, value = entry[:_CHECKSUM_BYTES], entry[_CHECKSUM_BYTES:]
        return value if checksum == _checksum(key, value) else None

    def put(self, key: str, value: bytes) -> None:
        self._folder.mkdir(parents=True, exist_ok=True)
        # Whoever reads it half written finds the checksum wrong.
        (self._folder / key).write_bytes(_checksum(key, value) + value)
        # Listing the folder is slow. The key is as good as a random number, so that however many processes write,
        # one of them looks about once for each thirty-second of the room that is filled.
        if int(key[:8], 16) / 16**8 < 32 * _on_disk(len(value)) / self._most_bytes:
            self._trim()

    def _trim(self) -> None:
        entries = []
        for path in self._folder.iterdir():
            with contextlib.suppress(FileNotFoundError):
                status = path.stat()
                entries.append((status.st_mtime_ns, _on_disk(status.st_size), path))
        # The last quarter is for what is written until the next look.
        room = self._most_bytes * 3 // 4
        for _, size, path in sorted(entries, reverse=True):
            room -= size
            if room < 0:
                path.unlink(missing_ok=True)


def _checksum(key: str, value: bytes) -> bytes:
    return zlib.crc32(value, zlib.crc32(key.encode())).to_bytes(_CHECKSUM_BYTES, "big")


def _on_disk(size: int) -> int:
    return max(size, 4096)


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
