import os
import subprocess
import sys

import pytest

from ascend_matrix.cli import VIA_NOX
from benchmarks import stack


def pytest_configure():
    # The commands under test must not believe that nox started them.
    os.environ.pop(VIA_NOX, None)


@pytest.fixture(scope="session")
def stack_python():
    """The interpreter of the first stack, on real wheels."""
    return stack.stack_python()


@pytest.fixture(scope="session")
def host_pytest():
    """Run pytest in the first stack, on the host executor."""

    def run(*args, cwd=None, env=None):
        command = [*stack.host_pytest_command(), "-p", "no:cacheprovider", *map(str, args)]
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
        environ = inherited | stack.host_environ() | (env or {})
        return subprocess.run(command, cwd=cwd, env=environ, capture_output=True, text=True, timeout=600)

    return run


@pytest.fixture(scope="session")
def cli():
    """Run the `ascend-matrix` command in a real process."""

    def run(*args, cwd=None, env=None):
        command = [sys.executable, "-m", "ascend_matrix", *map(str, args)]
        return subprocess.run(
            command, cwd=cwd, env=os.environ | (env or {}), capture_output=True, text=True, timeout=600
        )

    return run
