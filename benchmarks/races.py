"""How many of the flags and barriers, deleted one at a time from real compiler output, the hivm executor misses."""

import os
from pathlib import Path

from ascend_matrix.plan.suite import bundled_suite
from benchmarks import stack
from benchmarks.executor import output_of
from benchmarks.ratio import Ratio

# The math tests are left out. Their hundreds of barriers in a row are all found, and would flatter the share.
FILES = ("atomics", "casts", "control_flow", "dot", "grid", "memory", "reductions", "scans", "shapes", "whole_kernels")


def measure() -> list[Ratio]:
    files = [bundled_suite() / f"test_{name}.py" for name in FILES]
    path = os.pathsep.join([stack.host_environ()["PYTHONPATH"], str(Path(__file__).parent)])
    counts = output_of([*stack.host_pytest_command(), "-p", "damage", "--tb=no", *files], PYTHONPATH=path)
    deleted, detected = counts["deleted"], counts["detected"]
    kernels = deleted.pop("kernels")
    detail = f"in {kernels} kernels: " + ", ".join(f"{name} {detected[name]} of {deleted[name]}" for name in deleted)
    share = sum(detected.values()) / sum(deleted.values())
    return [Ratio("deleted flags and barriers that are detected", share, at_least=0.9, detail=detail)]
