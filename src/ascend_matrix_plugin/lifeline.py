"""Tie a process to its parent, so that even kill -9 leaves nothing running."""

import ctypes
import os
import signal

_PR_SET_PDEATHSIG = 1
# By number: Windows lacks the name, and must get as far as the message that it is unsupported.
_SIGKILL = 9


def end_with_parent(how: int = _SIGKILL) -> None:
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, how, 0, 0, 0)


def end_group_with_parent() -> None:
    """For the leader of a process group: take along whatever the tests have started, too."""
    if os.getpgrp() == os.getpid():
        signal.signal(signal.SIGUSR2, lambda *_: os.killpg(0, _SIGKILL))
        end_with_parent(signal.SIGUSR2)
