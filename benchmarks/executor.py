"""The host executors against each other, eager PyTorch and Triton's interpreter. See docs/host-executor.md."""

import json
import os
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ascend_matrix.plan.suite import bundled_suite
from benchmarks import stack
from benchmarks.ratio import Ratio
from benchmarks.timing import Took, timed

WORKLOADS = Path(__file__).with_name("executor_workloads.py")


def output_of(command: list[str | Path], **variables: str) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "output.json")
        environ = os.environ | stack.host_environ() | variables | {"BENCHMARK_OUTPUT": str(output)}
        done = subprocess.run([*command, "-p", "no:cacheprovider"], env=environ, capture_output=True, text=True)
        if not output.exists():
            raise RuntimeError(f"The workloads failed:\n{done.stdout}{done.stderr}")
        return json.loads(output.read_text())


def _launches() -> Iterator[Ratio]:
    host = [*stack.host_pytest_command(), WORKLOADS]
    linalg = output_of([*host, "--ascend-executor=linalg"])
    interpreted = output_of([stack.stack_python(), "-m", "pytest", WORKLOADS], TRITON_INTERPRET="1")
    alone = output_of(["taskset", "--cpu-list", str(min(os.sched_getaffinity(0))), *host], BENCHMARK_BOTH="1")
    threads = linalg.pop("threads")
    yield Ratio("linalg: memory after 21,000 launches over that after 1,000", linalg.pop("memory"), at_most=1.02)
    for name, times in linalg.items():
        native, slow = times["kernel"], interpreted[name]["kernel"]
        floor, detail = 100 if "eager" in times else 100_000, f"{1e3 * native:.2f} ms against {slow:.2f} s"
        yield Ratio(f"linalg, {name}: speed over the interpreter's", slow / native, at_least=floor, detail=detail)
        if "eager" in times:
            detail = f"{1e3 * native:.2f} ms against {1e3 * times['eager']:.2f} ms, on {threads} threads"
            yield Ratio(f"linalg, {name}: time over eager PyTorch's", native / times["eager"], at_most=4, detail=detail)
            hivm, one_thread = alone[name]["hivm"], alone[name]["linalg"]
            detail = f"{1e3 * hivm:.1f} ms against {1e3 * one_thread:.2f} ms, on one thread"
            yield Ratio(f"hivm, {name}: time over linalg's", hivm / one_thread, at_most=20, detail=detail)
            yield Ratio(f"hivm, {name}: speed over the interpreter's", slow / hivm, at_least=5)


def _first_run(executor: str) -> Took:
    """Of the bundled suite in one cell, with no kernel cached."""
    with tempfile.TemporaryDirectory() as empty:
        options = [f"--ascend-executor={executor}", "-n", str(len(os.sched_getaffinity(0))), "-p", "no:cacheprovider"]
        variables = stack.host_environ() | {"ASCEND_MATRIX_HOST_CACHE": empty, "OMP_NUM_THREADS": "1"}
        return timed([*stack.host_pytest_command(), *options, "--tb=no", bundled_suite()], variables, statuses=(0, 1))


def measure() -> Iterator[Ratio]:
    yield from _launches()
    auto, linalg = _first_run("auto"), _first_run("linalg")
    detail = f"{auto} against {linalg}"
    yield Ratio("first run of one cell: time over that on linalg", auto.wall / linalg.wall, at_most=1.3, detail=detail)
