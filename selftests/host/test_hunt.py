"""Generated kernels give the same results on the compiler's output as on its input."""

import os
import shlex
from pathlib import Path

# ASCEND_MATRIX_HUNT replaces this choice by pytest options of its own, such as "--hunt-seed=7 --ascend-compiler=DIR".
QUICK = [
    "elementwise.py::test_operators[int32-tiles]",
    "elementwise.py::test_operators[float16-broadcast]",
    "elementwise.py::test_casts[int8-tiles]",
    "elementwise.py::test_the_hunt_sees_a_known_fault",
    "axes.py::test_along_an_axis[int16-0]",
    "programs.py::test_program[float32-1]",
    "programs.py::test_program[int8-1]",
]


def test_the_executors_agree(host_pytest):
    options = os.environ.get("ASCEND_MATRIX_HUNT")
    done = host_pytest("-q", *(shlex.split(options) if options else QUICK), cwd=Path(__file__).with_name("hunt"))
    assert done.returncode == 0, done.stdout
    # The whole hunt has kernels that the stack refuses.
    assert options or f"{len(QUICK)} passed" in done.stdout, done.stdout
