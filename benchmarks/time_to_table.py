"""From nothing to a table, against a plain noxfile with uv. docs/time-to-table.md has the method."""

import json
import os
import shutil
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from junitparser import JUnitXml

from ascend_matrix.envs import shared_installs
from ascend_matrix.envs.lock import own_pins
from ascend_matrix.envs.reuse import environment
from ascend_matrix.envs.scratch import scratch_folder
from ascend_matrix.envs.uv import uv
from ascend_matrix.files import bundled, home
from ascend_matrix.plan.cells import PlannedCell, plan_cells
from ascend_matrix.plan.config import load_config
from ascend_matrix.plan.names import file_name
from ascend_matrix.plan.stacks import Stack
from ascend_matrix.plan.suite import Suite, bundled_suite
from ascend_matrix.plan.variants import BUILT_IN
from ascend_matrix.results.record.records import Outcome
from ascend_matrix.results.record.store import load_run
from ascend_matrix.terminal import say
from benchmarks import stack as first
from benchmarks.ratio import Ratio
from benchmarks.timing import Took, ratio_of, timed

FILES = [str(bundled_suite() / f"test_{name}.py") for name in ("gamma", "atan", "asin", "cumprod", "rand", "grid")]
NOX = [sys.executable, "-m", "nox"]
ROUNDS_OF_ONE_CELL = 2


def measure() -> list[Ratio]:
    torch = first.first_stack().pins.torch
    stacks = [stack for stack in load_config(bundled() / "matrix.toml").stacks if stack.pins.torch == torch][:2]
    cells = plan_cells(stacks, BUILT_IN)
    _fill_uv_cache(stacks)
    # Beside uv's cache, as hard links cannot leave a file system.
    with tempfile.TemporaryDirectory(dir=home(), prefix="benchmark-") as folder:
        ours, plain = _Ours(Path(folder)), _Plain(Path(folder))
        cold, warm = [(plain.run(cells), ours.run(cells)) for _ in ("cold", "warm")]
        _require_the_same_tests(cells, ours, plain)
        alone = [
            (_without_kernels(plain).run(cells[:1]), _without_kernels(ours).run(cells[:1]))
            for _ in range(ROUNDS_OF_ONE_CELL)
        ]
        _require_the_same_tests(cells[:1], ours, plain)
    plain_alone, ours_alone = map(min, zip(*alone, strict=True))
    return [
        ratio_of("plain noxfile / ours, from cold", *cold, at_least=2),
        ratio_of("plain noxfile / ours, warm", *warm, at_least=3),
        ratio_of("first run / rerun", cold[1], warm[1], at_least=3),
        ratio_of("one cell, ours / plain noxfile", ours_alone, plain_alone, at_most=1.1),
    ]


def _fill_uv_cache(stacks: Sequence[Stack]) -> None:
    timed([*NOX, "-s", "plan"])
    for stack in stacks:
        # The plain side installs the whole lock, as we do only for an NPU.
        with environment(stack, Suite(path=bundled_suite(), project=bundled()), say, for_npu=True) as built:
            _host_options(stack)
            for release in {shared_installs.LOWERING_RELEASE, shared_installs.compiler_of(stack)} - {None}:
                with scratch_folder() as unused:
                    options = ["--no-deps", f"--python={built.python}", f"--target={unused}"]
                    uv("pip", "install", *options, f"ascendnpu-ir=={release}")


class _Ours:
    def __init__(self, scratch: Path) -> None:
        self._home, self.out = scratch / "home", scratch / "out"
        self.kernels = self._home / "host"

    def run(self, cells: Sequence[PlannedCell]) -> Took:
        chosen = dict.fromkeys(
            w for cell in cells for w in (f"--stack={cell.stack.id}", f"--variant={cell.variant.name}")
        )
        command = [*NOX, "-s", "matrix", "--", *chosen, "--evidence=host", f"--out={self.out}", "--", *FILES]
        took = timed(command, {"ASCEND_MATRIX_HOME": str(self._home)})
        say(f"ours, {len(cells)} of the cells: {took}")
        return took


class _Plain:
    """It gets our compilers for nothing, and one cache of kernels for all of its cells."""

    def __init__(self, scratch: Path) -> None:
        self._scratch, self.kernels = scratch, scratch / "plain-kernels"

    def junit(self, cell: PlannedCell) -> Path:
        return self._scratch / f"{file_name(cell.name)}.xml"

    def run(self, cells: Sequence[PlannedCell]) -> Took:
        stacks = {
            name: {
                "python": stack.pins.python,
                "lock": str(stack.lock),
                "for_the_plugin": [f"{package}=={version}" for package, version in own_pins(stack).items()],
                "cells": [self._described(cell) for cell in cells if cell.stack.id == name],
            }
            for name, stack in {cell.stack.id: cell.stack for cell in cells}.items()
        }
        # -R takes an environment that exists as it is.
        command = [*NOX, "-R", "-f", Path(__file__).with_name("plain_noxfile.py"), "--envdir", self._scratch / "plain"]
        took = timed(command, {"PLAIN_STACKS": json.dumps(stacks), "UV_OFFLINE": "1"})
        say(f"plain, {len(cells)} of the cells: {took}")
        return took

    def _described(self, cell: PlannedCell) -> dict[str, object]:
        self.junit(cell).unlink(missing_ok=True)
        flags = {name: value for name, value in cell.variant.variables(cell.stack.pins.triton_ascend).items() if value}
        own = {"ASCEND_MATRIX_HOST_CACHE": str(self.kernels), "PYTHONPYCACHEPREFIX": "", "OMP_NUM_THREADS": "1"}
        workers = f"--numprocesses={len(os.sched_getaffinity(0))}"
        alone = ["-c", os.devnull, f"--rootdir={bundled_suite()}", "-p", "no:cacheprovider", "--tb=short"]
        return {
            "pytest": [*_host_options(cell.stack), workers, *alone, f"--junitxml={self.junit(cell)}", *FILES],
            "variables": first.host_environ() | flags | own,
        }


def _without_kernels(side: "_Ours | _Plain") -> "_Ours | _Plain":
    shutil.rmtree(side.kernels)
    return side


def _host_options(stack: Stack) -> list[str]:
    release = shared_installs.compiler_of(stack)
    compiler = shared_installs.compiler_bin(release, first.stack_python()) if release else "none"
    folders = [f"--ascend-compiler={compiler}", f"--ascend-lowering={first.lowering_bin()}"]
    return ["-p", "ascend_matrix_plugin.entry", "--ascend-host", *folders]


def _require_the_same_tests(cells: Sequence[PlannedCell], ours: _Ours, plain: _Plain) -> None:
    for planned, cell in zip(cells, load_run(ours.out).cells, strict=True):
        cases = [case for suite in JUnitXml.fromfile(str(plain.junit(planned))) for case in suite]
        theirs = len(cases), sum(case.is_passed for case in cases)
        own = len(cell.tests), sum(test.outcome is Outcome.PASSED for test in cell.tests)
        if theirs != own or not own[1]:
            raise RuntimeError(f"{cell.name}: the two sides differ in (tests, passes): {theirs} and {own}")
