"""The host executors against each other, eager PyTorch and Triton's interpreter. See docs/host-executor.md."""

import json
import os
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from packaging.version import Version

from ascend_matrix.envs import shared_installs
from ascend_matrix.plan.suite import bundled_suite
from ascend_matrix_plugin.shared.releases import COMPILER_OF_CANN
from benchmarks import stack
from benchmarks.ratio import Ratio
from benchmarks.timing import Took, ratio_of, timed

WORKLOADS = Path(__file__).with_name("executor_workloads.py")
_ON_ONE_CORE = ["taskset", "--cpu-list", str(min(os.sched_getaffinity(0)))]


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
    alone = output_of([*_ON_ONE_CORE, *host], BENCHMARK_BOTH="1")
    threads = linalg.pop("threads")
    yield Ratio("linalg: memory after 21,000 launches over that after 1,000", linalg.pop("memory"), at_most=1.02)
    for name, times in linalg.items():
        native, slow = times["kernel"], interpreted[name]["kernel"]
        floor, detail = 100 if "eager" in times else 100_000, f"{1e3 * native:.2f} ms against {slow:.2f} s"
        yield Ratio(f"linalg, {name}: speed over the interpreter's", slow / native, at_least=floor, detail=detail)
        if "eager" in times:
            detail = f"{1e3 * native:.2f} ms against {1e3 * times['eager']:.2f} ms, on {threads} threads"
            yield Ratio(f"linalg, {name}: time over eager PyTorch's", native / times["eager"], at_most=4, detail=detail)
            yield _over_linalg(f"hivm, {name}", alone[name])
            yield Ratio(f"hivm, {name}: speed over the interpreter's", slow / alone[name]["hivm"], at_least=5)


def _with_the_library() -> Iterator[Ratio]:
    """The first stack's compiler has no bitcode, so the newest takes its place."""
    newest = shared_installs.compiler_bin(max(COMPILER_OF_CANN.values(), key=Version), stack.stack_python())
    host = [*stack.host_pytest_command(), f"--ascend-compiler={newest}", WORKLOADS]
    for name, times in output_of([*_ON_ONE_CORE, *host], BENCHMARK_BOTH="1").items():
        yield _over_linalg(f"hivm with the vendor's library, {name}", times)


def _over_linalg(name: str, times: dict[str, float]) -> Ratio:
    detail = f"{1e3 * times['hivm']:.1f} ms against {1e3 * times['linalg']:.2f} ms, on one thread"
    return Ratio(f"{name}: time over linalg's", times["hivm"] / times["linalg"], at_most=20, detail=detail)


def _first_run(executor: str, **chosen: str) -> Took:
    """Of the bundled suite in one cell, with no kernel cached. The stand-in cannot run `torch.compile`."""
    with tempfile.TemporaryDirectory() as empty:
        options = [f"--ascend-executor={executor}", "-n", str(len(os.sched_getaffinity(0))), "-p", "no:cacheprovider"]
        options += ["--tb=no", "--ignore-glob=*/test_compile*.py"]
        variables = stack.host_environ() | {"ASCEND_MATRIX_HOST_CACHE": empty, "OMP_NUM_THREADS": "1"} | chosen
        return timed([*stack.host_pytest_command(), *options, bundled_suite()], variables, statuses=(0, 1))


def measure() -> Iterator[Ratio]:
    yield from _launches()
    yield from _with_the_library()
    auto = _first_run("auto")
    yield ratio_of("first run of one cell: time over that on linalg", auto, _first_run("linalg"), at_most=1.3)
    stand_in = _first_run("auto", ASCEND_MATRIX_TORCH_NPU="stand-in")
    yield ratio_of("first run of one cell: time over that on the stand-in", auto, stand_in, at_most=1.15)
