"""Time a command with all that it starts."""

import os
import resource
import subprocess
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from ascend_matrix.cli import VIA_NOX
from ascend_matrix.files import bundled
from benchmarks.ratio import Ratio

# Without bytecode, whichever side imports more would be measured compiling.
_NOT_INHERITED = ("NOX", VIA_NOX, "PYTHONDONTWRITEBYTECODE")


@dataclass(frozen=True, order=True)
class Took:
    wall: float
    # Less disturbed than `wall` by other work on the machine.
    cpu: float

    def __str__(self) -> str:
        return f"{self.wall:.4g} s ({self.cpu:.4g} CPU s)"


def ratio_of(name: str, one: Took, other: Took, at_least: float | None = None, at_most: float | None = None) -> Ratio:
    detail = f"{one} against {other}; by CPU time {one.cpu / other.cpu:.2f}"
    return Ratio(name, one.wall / other.wall, at_least=at_least, at_most=at_most, detail=detail)


def _children_cpu() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def timed(
    command: Sequence[str | Path],
    env: Mapping[str, str] | None = None,
    statuses: Sequence[int] = (0,),
    cwd: Path | None = None,
) -> Took:
    environ = {name: value for name, value in os.environ.items() if not name.startswith(_NOT_INHERITED)}
    wall, cpu = time.perf_counter(), _children_cpu()
    done = subprocess.run(command, cwd=cwd or bundled(), env={**environ, **(env or {})}, capture_output=True, text=True)
    took = Took(time.perf_counter() - wall, _children_cpu() - cpu)
    if done.returncode not in statuses:
        raise RuntimeError(f"{command} ended with status {done.returncode}:\n{(done.stdout + done.stderr)[-3000:]}")
    return took
