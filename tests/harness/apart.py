"""Launches that may end their process, or spoil its device for later tests."""

import os
import subprocess
import sys

import pytest

from harness.probing import refusals_as_unavailable

# The host executor's device cannot be spoilt, and a new process costs seconds.
SIMULATED = "ASCEND_MATRIX_HOST_SETTINGS" in os.environ
SKIPPED = 77


def call_in_child(function, arguments):
    try:
        with refusals_as_unavailable():
            function(*arguments)
    except pytest.skip.Exception as skip:
        print(f"\n{skip}", flush=True)
        # At once, so that the reason stays the last line.
        os._exit(SKIPPED)


def run_apart(function, *arguments):
    """Call a test file's function in a process of its own. A failure there is a RuntimeError with all its output."""
    if SIMULATED:
        function(*arguments)
        return
    code = (
        f"from {function.__module__} import {function.__name__} as function;"
        f"from {__name__} import call_in_child; call_in_child(function, {arguments!r})"
    )
    done = subprocess.run(
        [sys.executable, "-c", code],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
    )
    if done.returncode == SKIPPED:
        pytest.skip(done.stdout.splitlines()[-1])
    if done.returncode:
        raise RuntimeError(f"the launch's process ended with status {done.returncode}:\n{done.stdout}")
