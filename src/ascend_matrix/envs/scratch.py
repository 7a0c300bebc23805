"""Temporary folders that do not pile up, however their process ends."""

import contextlib
import fcntl
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

# Short, because tests put sockets below it, whose paths have a limit of 107 bytes.
_PREFIX = "am-"
_LOCK = "ascend-matrix.lock"


@contextlib.contextmanager
def scratch_folder() -> Iterator[Path]:
    """A folder in TMPDIR that is removed on leaving. If the process is killed, the next call removes it."""
    for path in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*"):
        with contextlib.suppress(OSError), (path / _LOCK).open("r+") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            shutil.rmtree(path)
    with tempfile.TemporaryDirectory(prefix=_PREFIX, ignore_cleanup_errors=True) as name:
        draft = Path(name, "draft")
        with draft.open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            # Only a lock that is already held gets the name that others look for.
            draft.rename(draft.with_name(_LOCK))
            yield Path(name)
