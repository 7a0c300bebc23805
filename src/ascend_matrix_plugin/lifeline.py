"""Tie a process to its parent, so that even kill -9 leaves nothing running."""

import ctypes

_PR_SET_PDEATHSIG = 1
# By number: Windows lacks the name, and must get as far as the message that it is unsupported.
_SIGKILL = 9


def end_with_parent(how: int = _SIGKILL) -> None:
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, how, 0, 0, 0)
