"""From nothing to a table, against a plain noxfile with pip. docs/time-to-table.md has the method.

The plain side takes half an hour. BENCH_PLAIN_CELLS=N runs only N of its cells and scales them, and 0 leaves it out.
"""

import json
import os
import shutil
import statistics
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from junitparser import JUnitXml

from ascend_matrix.envs import requirements, shared_installs
from ascend_matrix.envs.reuse import environment
from ascend_matrix.files import bundled, home
from ascend_matrix.plan.cells import PlannedCell, plan_cells
from ascend_matrix.plan.config import load_config
from ascend_matrix.plan.stacks import Stack
from ascend_matrix.plan.suite import Suite, bundled_suite
from ascend_matrix.plan.variants import BUILT_IN
from ascend_matrix.results.records import Outcome
from ascend_matrix.results.store import load_run
from ascend_matrix.terminal import say
from benchmarks import stack as first
from benchmarks.ratio import Ratio
from benchmarks.timing import Took, timed, total

FILES = [str(bundled_suite() / f"test_{name}.py") for name in ("gamma", "atan", "asin", "cumprod", "rand", "grid")]
NOX, RUNNER = ([sys.executable, "-m", module] for module in ("nox", "ascend_matrix"))
ROUNDS = 3


def measure() -> list[Ratio]:
    torch = first.first_stack().pins.torch
    stacks = [stack for stack in load_config(bundled() / "matrix.toml").stacks if stack.pins.torch == torch][:2]
    cells = plan_cells(stacks, BUILT_IN)
    chosen = [f"--stack={stack.id}" for stack in stacks]
    plain_cells = cells[: int(os.environ.get("BENCH_PLAIN_CELLS", len(cells)))]
    _fill_caches_of_ours(stacks)
    # Beside uv's cache, as hard links cannot leave a file system.
    with tempfile.TemporaryDirectory(dir=home(), prefix="benchmark-") as folder:
        scratch = Path(folder)
        ours = [*NOX, "-s", "matrix", "--", *chosen, "--evidence=host", f"--out={scratch / 'out'}", "--", *FILES]
        colds, disks, warms = zip(*(_first_run_and_rerun(ours, scratch / "home") for _ in range(ROUNDS)), strict=True)
        cold, warm, disk = statistics.median_low(colds), statistics.median_low(warms), max(disks)
        ratios = [_ratio("first run / rerun", cold, warm, at_least=3), _one_cell(cells[0], scratch)]
        if not plain_cells:
            return ratios
        wheels = _wheels_for_pip(chosen, stacks[0])
        times, sizes = zip(*(_plain_cell(cell, wheels, scratch) for cell in plain_cells), strict=True)
    scale = len(cells) / len(plain_cells)
    plain, plain_disk = Took(total(times).wall * scale, total(times).cpu * scale), sum(sizes) * scale
    scaled = "" if scale == 1 else f" (scaled from {len(plain_cells)} of {len(cells)} cells)"
    on_disk = f"{plain_disk:.1f} GB against {disk:.1f} GB"
    return [
        _ratio(f"plain noxfile / ours, time{scaled}", plain, cold, at_least=10),
        Ratio(f"plain noxfile / ours, disk{scaled}", plain_disk / disk, at_least=5, detail=on_disk),
        *ratios,
    ]


def _ratio(name: str, one: Took, other: Took, at_least: float | None = None, at_most: float | None = None) -> Ratio:
    detail = f"{one} against {other}; by CPU time {one.cpu / other.cpu:.2f}"
    return Ratio(name, one.wall / other.wall, at_least=at_least, at_most=at_most, detail=detail)


def _first_run_and_rerun(command: Sequence[str], own_home: Path) -> tuple[Took, float, Took]:
    shutil.rmtree(own_home, ignore_errors=True)
    variables = {"ASCEND_MATRIX_HOME": str(own_home)}
    cold = timed(command, variables)
    disk = _gigabytes(own_home)
    warm = timed(command, variables)
    say(f"ours: {cold}, {disk:.2f} GB; again: {warm}")
    return cold, disk, warm


def _fill_caches_of_ours(stacks: Sequence[Stack]) -> None:
    timed([*NOX, "-s", "plan"])
    for stack in stacks:
        with environment(stack, Suite(path=bundled_suite(), project=bundled()), say):
            _host_options(stack)


def _wheels_for_pip(chosen: Sequence[str], stack: Stack) -> Path:
    """A folder, which is quicker for pip than its cache. It is kept for the next measurement."""
    wheels = home() / "benchmark-wheels"
    timed([*RUNNER, "download", *chosen, f"--out={wheels}"])
    torch = next(wheels.glob(f"torch-{stack.pins.torch}[-+]*"))
    with_triton = [f"--dest={wheels}", f"--find-links={wheels}", f"--python-version={stack.pins.python}", torch]
    timed([sys.executable, "-m", "uv", "tool", "run", "pip", "download", "--only-binary=:all:", *with_triton])
    return wheels


def _host_options(stack: Stack) -> list[str]:
    compiler = (
        shared_installs.compiler_bin(release, first.stack_python())
        if (release := shared_installs.compiler_of(stack))
        else "none"
    )
    folders = [f"--ascend-compiler={compiler}", f"--ascend-lowering={first.lowering_bin()}"]
    return ["-p", "ascend_matrix_plugin.entry", "--ascend-host", *folders]


def _pytest_arguments(cell: PlannedCell, scratch: Path) -> list[str]:
    workers = f"--numprocesses={len(os.sched_getaffinity(0))}"
    alone = ["-c", os.devnull, f"--rootdir={bundled_suite()}", "-p", "no:cacheprovider", "--tb=short"]
    return [*_host_options(cell.stack), workers, *alone, f"--junitxml={scratch / 'junit.xml'}", *FILES]


def _variables(cell: PlannedCell, kernels: Path) -> dict[str, str]:
    flags = {name: value for name, value in cell.variant.variables(cell.stack.pins.triton_ascend).items() if value}
    return first.host_environ() | flags | {"ASCEND_MATRIX_HOST_CACHE": str(kernels)}


def _require_the_same_tests(cell: PlannedCell, scratch: Path) -> None:
    cases = [case for suite in JUnitXml.fromfile(str(scratch / "junit.xml")) for case in suite]
    (tests,) = (c.tests for c in load_run(scratch / "out").cells if (c.stack, c.variant) == cell.parts)
    theirs = len(cases), sum(case.is_passed for case in cases)
    ours = len(tests), sum(test.outcome is Outcome.PASSED for test in tests)
    if theirs != ours or not ours[1]:
        raise RuntimeError(f"{cell.name}: the two sides differ in (tests, passes): {theirs} and {ours}")


def _one_cell(cell: PlannedCell, scratch: Path) -> Ratio:
    """In one environment, with its bytecode compiled and no kernel cached. The best of each side counts."""
    own_home = scratch / "home"
    python = own_home / first.stack_python().relative_to(home())
    ours = [*RUNNER, "stack", cell.stack.id, f"--variant={cell.variant.name}", "--evidence=host"]
    variables = _variables(cell, own_home / "host") | {"PYTHONPYCACHEPREFIX": str(own_home / "bytecode")}
    sides = (
        ([*ours, f"--out={scratch / 'one'}", "--", *FILES], {"ASCEND_MATRIX_HOME": str(own_home)}),
        ([python, "-m", "pytest", *_pytest_arguments(cell, scratch)], variables),
    )
    times = []
    for command, env in sides * ROUNDS:
        for kernels in (own_home / "host", *own_home.glob("envs/*/derived/triton")):
            shutil.rmtree(kernels)
        times.append(timed(command, env, statuses=(0, 1)))
    _require_the_same_tests(cell, scratch)
    if not load_run(scratch / "one").cells[0].tests:
        raise RuntimeError(f"{cell.name} ran no test")
    return _ratio("one cell / bare pytest", min(times[::2]), min(times[1::2]), at_most=1.1)


def _plain_cell(cell: PlannedCell, wheels: Path, scratch: Path) -> tuple[Took, float]:
    # The plain side gets our compilers for nothing, and one cache of kernels for all of its cells.
    variables = _variables(cell, scratch / "plain-kernels")
    del variables["PYTHONPYCACHEPREFIX"]
    described = {
        **dict(zip(("triton-ascend", "torch", "torch-npu"), requirements.pinned(cell.stack), strict=True)),
        "python": cell.stack.pins.python,
        "libraries": [*requirements.PLUGIN_NEEDS, *requirements.STACK_NEEDS],
        "pytest": _pytest_arguments(cell, scratch),
        "variables": variables,
    }
    command = [*NOX, "-f", Path(__file__).with_name("plain_noxfile.py"), "--envdir", scratch / "plain"]
    (scratch / "junit.xml").unlink()
    took = timed(command, {"PLAIN_CELL": json.dumps(described), "PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(wheels)})
    _require_the_same_tests(cell, scratch)
    size = _gigabytes(scratch / "plain")
    shutil.rmtree(scratch / "plain")
    say(f"plain, {cell.name}: {took}, {size:.2f} GB")
    return took, size


def _gigabytes(folder: Path) -> float:
    """A file counts once, however many names it has, and in full, though uv's cache has a name for it too."""
    found = (os.lstat(Path(parent, name)) for parent, _, names in os.walk(folder) for name in names)
    return sum({status.st_ino: status.st_blocks for status in found}.values()) * 512 / 1e9
