"""Launches that may end their process, or spoil its device for later tests."""

import os
import subprocess
import sys

# The host executor's device cannot be spoilt, and a new process costs seconds.
SIMULATED = "ASCEND_MATRIX_HOST_SETTINGS" in os.environ


def run_apart(function, *arguments):
    """Call a test file's function in a process of its own. A failure there is a RuntimeError with all its output."""
    if SIMULATED:
        function(*arguments)
        return
    code = f"from {function.__module__} import {function.__name__} as function; function(*{arguments!r})"
    done = subprocess.run(
        [sys.executable, "-c", code],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
    )
    if done.returncode:
        raise RuntimeError(f"the launch's process ended with status {done.returncode}:\n{done.stdout}")
