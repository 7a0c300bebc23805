import os
import shutil
import subprocess

import pytest


@pytest.fixture
def actionlint():
    """Check workflow files. Outside CI, a machine without actionlint skips the test."""
    if not shutil.which("actionlint") and not os.environ.get("CI"):
        pytest.skip("actionlint is not on PATH")

    def check(*paths, cwd):
        done = subprocess.run(["actionlint", *map(str, paths)], cwd=cwd, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr

    return check
