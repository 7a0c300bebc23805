import os
from pathlib import Path

import pytest

from benchmarks import stack

HERE = Path(__file__).parent
PROJECT = HERE.parents[1]


@pytest.fixture(scope="session")
def suite_pytest(host_pytest):
    """Run pytest from the suite's folder, where the files of inside/ and the harness can be imported."""

    def run(*args, **variables):
        path = os.pathsep.join([stack.host_environ()["PYTHONPATH"], str(HERE / "inside"), str(PROJECT / "tests")])
        env = {"PYTHONPATH": path, "ASCEND_MATRIX_FULL": "", **variables}
        return host_pytest("-q", "--rootdir=.", *args, cwd=PROJECT / "tests", env=env)

    return run
