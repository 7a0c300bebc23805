"""Tie processes to their parent, so that even kill -9 leaves nothing running."""

import contextlib
import ctypes
import os
from pathlib import Path

_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36
# By number: Windows lacks the name, and must get as far as the message that it is unsupported.
_SIGKILL = 9


def end_with_parent(how: int = _SIGKILL) -> None:
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, how, 0, 0, 0)


def adopt_orphans() -> None:
    """A descendant whose parent dies becomes our child, even from a session of its own."""
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def end_descendants() -> None:
    """After `adopt_orphans`. Parents go first: one that saw its child die would record a crash that never was."""
    for children in iter(_children, []):
        for child in children:
            os.kill(child, _SIGKILL)
        for child in children:
            os.waitpid(child, 0)


def _children() -> list[int]:
    found = []
    for status in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if int((status / "stat").read_bytes().rpartition(b")")[2].split()[1]) == os.getpid():
                found.append(int(status.name))
    return found
