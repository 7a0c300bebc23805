"""Keep the home folder to a size, by removing what has gone unused for longest."""

import collections
import contextlib
import fcntl
import os
import shutil
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from filelock import FileLock, Timeout

from ascend_matrix.envs import bytecode
from ascend_matrix.errors import UsageError
from ascend_matrix.files import home

MAX_GB = "ASCEND_MATRIX_MAX_GB"
DEFAULT_GB = 20
_A_DAY = 24 * 3600
# A file's time of access may lag by a day, and what was used in the last day must stay.
_SPARED_SECONDS = 2 * _A_DAY
# Each folder in these goes as a whole. Those of the first kind have a lock, held while they are in use.
_LOCKED, _UNLOCKED = ("envs", "shipped"), ("tools", "plugin", "wheels")
# Each file in these is an entry of a cache.
_CACHES = ("host", "bytecode")

_Inode = tuple[int, int]


def in_use_lock(folder: Path) -> Path:
    """Its holders share the folder, and its time is that of the folder's last use."""
    return Path(f"{folder}.in-use")


@contextlib.contextmanager
def held(folder: Path) -> Iterator[None]:
    with in_use_lock(folder).open("a") as in_use:
        fcntl.flock(in_use, fcntl.LOCK_SH)
        os.utime(in_use.fileno())
        try:
            yield
        finally:
            os.utime(in_use.fileno())


def remove(folder: Path) -> None:
    # The stamps at the top go first: a folder that was half removed must not pass for whole.
    for stamp in folder.glob("*.json"):
        stamp.unlink()
    shutil.rmtree(folder, ignore_errors=True)
    bytecode.forget(folder)


def remove_if_idle(folder: Path) -> bool:
    with in_use_lock(folder).open("a") as in_use, contextlib.suppress(BlockingIOError):
        fcntl.flock(in_use, fcntl.LOCK_EX | fcntl.LOCK_NB)
        remove(folder)
        return True
    return False


def trim_daily(say: Callable[[str], None]) -> None:
    """Looking at every file takes seconds, and nothing becomes old enough much sooner than in a day."""
    limit, stamp = _limit(), home() / "trimmed"
    with contextlib.suppress(Timeout), FileLock(f"{stamp}.lock", timeout=0):
        if not stamp.exists() or time.time() - stamp.stat().st_mtime > _A_DAY:
            stamp.touch()
            if freed := _trim(limit):
                say(
                    f"removed {freed / 1e9:.1f} GB of old environments and caches from {home()}, to keep to "
                    f"{limit / 1e9:g} GB ({MAX_GB}). uv keeps its own links to their files until `uv cache clean`"
                )


def _limit() -> float:
    written = os.environ.get(MAX_GB) or str(DEFAULT_GB)
    with contextlib.suppress(ValueError):
        if (gigabytes := float(written.strip().lower().removesuffix("b").removesuffix("g"))) >= 0:
            return gigabytes * 1e9
    raise UsageError(f"{MAX_GB} is {written!r}. Set it to a number of gigabytes, such as {DEFAULT_GB}.")


def _trim(limit: float) -> int:
    """The bytes removed. A file that environments share counts once, and goes with the last of them."""
    entries = {entry: dict(_sizes(entry)) for entry in _entries()}
    holders = collections.Counter(inode for files in entries.values() for inode in files)
    before = total = sum({inode: size for files in entries.values() for inode, size in files.items()}.values())
    for entry in sorted(entries, key=_last_use):
        if total <= limit:
            break
        if time.time() - _last_use(entry) > _SPARED_SECONDS and _removed(entry):
            holders.subtract(entries[entry].keys())
            total -= sum(size for inode, size in entries[entry].items() if not holders[inode])
    return before - total


def _entries() -> Iterator[Path]:
    for kind in (*_LOCKED, *_UNLOCKED):
        folders = (path for path in home().glob(f"{kind}/*") if path.is_dir() and not path.is_symlink())
        yield from (folder for folder in folders if kind in _UNLOCKED or in_use_lock(folder).exists())
    for kind in _CACHES:
        yield from _files(home() / kind)


def _files(path: Path) -> Iterator[Path]:
    return (Path(folder, name) for folder, _, names in os.walk(path) for name in names)


def _sizes(entry: Path) -> Iterator[tuple[_Inode, int]]:
    for path in _files(entry) if entry.is_dir() else [entry]:
        with contextlib.suppress(OSError):
            status = path.lstat()
            yield (status.st_dev, status.st_ino), status.st_size


def _last_use(entry: Path) -> float:
    try:
        status = (in_use_lock(entry) if in_use_lock(entry).exists() else entry).lstat()
    except OSError:
        return time.time()
    # Listing a folder, as we just did, is an access too.
    return status.st_mtime if entry.is_dir() else max(status.st_atime, status.st_mtime)


def _removed(entry: Path) -> bool:
    if in_use_lock(entry).exists():
        return remove_if_idle(entry)
    with contextlib.suppress(OSError):
        if entry.is_dir():
            # Those who use it take a folder that exists for whole.
            shutil.rmtree(entry.rename(entry.with_name(f"{entry.name}.{os.getpid()}.old")))
        else:
            entry.unlink()
        return True
    return False
