"""The host executor's speed against eager PyTorch and against Triton's interpreter. See docs/host-executor.md."""

import json
import os
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from benchmarks import stack
from benchmarks.ratio import Ratio

WORKLOADS = Path(__file__).with_name("executor_workloads.py")


def _seconds(command: list[str], **variables: str) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "seconds.json")
        environ = os.environ | stack.host_environ() | variables | {"BENCHMARK_OUTPUT": str(output)}
        done = subprocess.run(
            [*command, "-p", "no:cacheprovider", str(WORKLOADS)], env=environ, capture_output=True, text=True
        )
        if done.returncode:
            raise RuntimeError(f"The workloads failed:\n{done.stdout}{done.stderr}")
        return json.loads(output.read_text())


def measure() -> list[Ratio]:
    host = _seconds(stack.host_pytest_command())
    interpreted = _seconds([str(stack.stack_python()), "-m", "pytest"], TRITON_INTERPRET="1")
    threads = host.pop("threads")
    ratios = [Ratio("memory after 21,000 launches over that after 1,000", host.pop("memory"), at_most=1.02)]
    for name, times in host.items():
        native, slow = times["kernel"], interpreted[name]["kernel"]
        if "eager" in times:
            detail = f"{1e3 * native:.2f} ms against {1e3 * times['eager']:.2f} ms, on {threads} threads"
            ratios.append(
                Ratio(f"{name}: time over eager PyTorch's", native / times["eager"], at_most=4, detail=detail)
            )
        floor, detail = 100 if "eager" in times else 100_000, f"{1e3 * native:.2f} ms against {slow:.2f} s"
        ratios.append(Ratio(f"{name}: speed over the interpreter's", slow / native, at_least=floor, detail=detail))
    return ratios
