"""Native code gives its reasons on stderr alone: MLIR why it refuses a kernel, and an abort which assertion failed."""

import contextlib
import os
import re
from collections.abc import Iterator
from pathlib import Path

import pytest

from ascend_matrix_plugin.shared.exceptions import causes

_STDERR = 2
_MOST_BYTES = 1 << 20
_MOST_REASONS = 3
# MLIR ends with a line that only says that the pipeline failed.
_REASON = re.compile(r"^.*\berror: (?!Failures have been detected).*", re.MULTILINE)


def capture_in(path: Path, config: pytest.Config) -> None:
    """pytest captures into a file with no name, which would die with the process."""
    capturing = getattr(config.pluginmanager.get_plugin("capturemanager"), "_global_capturing", None)
    if capturing and config.getoption("capture") == "fd":
        with path.open("w+b") as named:
            os.dup2(named.fileno(), capturing.err.tmpfile.fileno(), inheritable=False)


@contextlib.contextmanager
def reasons_added() -> Iterator[None]:
    """From 3.2.1 the passes run in this process, and their exception says no more than that they failed."""
    __tracebackhide__ = True
    start = os.fstat(_STDERR).st_size
    try:
        yield
    except Exception as error:
        *_, root = causes(error)
        # Without pytest's capture, stderr cannot be read back.
        with contextlib.suppress(OSError):
            reasons = _REASON.findall(os.pread(_STDERR, _MOST_BYTES, start).decode(errors="replace"))
            if reasons and type(root) is RuntimeError:
                root.args = ("\n".join([str(root), *reasons[:_MOST_REASONS]]),)
        raise
