"""How the reports scale: 200 cells of 2,000 tests, against 20 such cells."""

import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from ascend_matrix.results.judge.expectations import Expectation
from ascend_matrix.results.record.records import Accuracy, CaseResult, Cell
from ascend_matrix.results.record.store import save_run
from benchmarks.ratio import Ratio
from selftests.support.browser import chromium
from selftests.support.records import case, cell, run

TESTS = 2_000
VARIANTS = 4
GIGABYTE = 1e9
_EXPECTED = [Expectation(tests=(f"*::test_{number}[*",), reason=f"fault {number}") for number in range(9)]


def _test(number: int, chance: random.Random) -> CaseResult:
    """In the proportions of a default run: 9% known failures, 14% unavailable, 10% with a curve of errors."""
    feature = f"tl.function_{number % 200}"
    name = f"test_topic_{number % 16}.py::test_{number % 100}[{feature}-float32-shape{number}]"
    usual = {"feature": feature, "duration": round(chance.random(), 3), "launches": 1, "executor": "hivm"}
    usual["stand_ins"] = (f"function_{number % 200}",) * (number % 3 == 0)
    if number % 100 < 9:
        message = f"{chance.randrange(1024)} of 1024 values differ; the worst error is {chance.random()}\n"
        return case(name, "failed", message=message * 12, detail=f"    a line of source\n{message}" * 42, **usual)
    if number % 100 < 23:
        return case(name, "unavailable", message=f"this release has no {feature}", **usual)
    usual |= {"kernels": f"{chance.getrandbits(64):016x}", "ub_bits": 1024 * (number % 200 + 1)}
    if number % 100 < 33:
        curve = tuple((x + chance.random(), chance.random() * 4) for x in range(50))
        figure = Accuracy(function=feature, dtype="float32", max_abs=1e-6, max_rel=1e-7, max_ulp=4, curve=curve)
        return case(name, accuracy=(figure,), **usual)
    return case(name, **usual)


def _cell(index: int) -> Cell:
    stack, variant = divmod(index, VARIANTS)
    # The variants of one stack give the same tracebacks and errors, as they do in a real run.
    chance = random.Random(stack)
    tests = (_test(number, chance) for number in range(TESTS))
    return cell(*tests, expectations=_EXPECTED, stack=f"stack-{stack}", variant=f"variant-{variant}")


def _draw(folder: Path) -> tuple[float, int]:
    """The CPU seconds and the peak bytes of the whole command, from reading results.json to the last report."""
    command = [sys.executable, "-m", "ascend_matrix", "report", str(folder), "--out", str(folder / "drawn")]
    child = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise subprocess.CalledProcessError(status, command)
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024


def _browse(folders: list[Path]) -> list[tuple[float, float]]:
    """For each page, the seconds to open it, and those of the slowest of a search and two clicks."""
    timings = []
    with chromium() as browser:
        for folder in folders:
            page = browser.new_page()
            start = time.perf_counter()
            page.goto((folder / "drawn/index.html").as_uri())
            opening, steps = time.perf_counter() - start, []
            for step in (_SEARCH, _GO.format("cell=19"), _GO.format("finding=0")):
                steps.append(page.evaluate(_TIMED.format(step)) / 1000)
            timings.append((opening, max(steps)))
            page.close()
    return timings


_SEARCH = """const field = document.querySelector('#tests input');
    field.value = 'function float32';
    field.dispatchEvent(new Event('input', {bubbles: true}))"""
_GO = "location.hash = '{}'"
_TIMED = """async () => {{
    const start = performance.now();
    {};
    await new Promise((painted) => requestAnimationFrame(() => requestAnimationFrame(() => setTimeout(painted))));
    return performance.now() - start;
}}"""


def _write(count: str, folder: str) -> None:
    save_run(run(*map(_cell, range(int(count)))), Path(folder))


def measure() -> list[Ratio]:
    with tempfile.TemporaryDirectory() as scratch:
        folders = [Path(scratch, count) for count in ("20", "200")]
        for folder in folders:
            # In a process of its own, because a child's peak memory starts from its parent's.
            subprocess.run([sys.executable, "-m", __name__, folder.name, str(folder)], check=True)
        (small, _), (large, memory) = map(_draw, folders)
        (small_opening, _), (opening, slowest) = _browse(folders)
        size = (folders[1] / "drawn/index.html").stat().st_size
    return [
        Ratio("reports: time, 200 cells to 20", large / small, at_most=12, detail=f"{large:.1f} s and {small:.1f} s"),
        Ratio("reports: memory of 200 cells, to 1 GB", memory / GIGABYTE, at_most=1, detail=f"{memory / 1e6:.0f} MB"),
        Ratio(
            "index.html: time to open, 200 cells to 20",
            opening / small_opening,
            at_most=12,
            detail=f"{opening:.1f} s and {small_opening:.1f} s; {size / 1e6:.0f} MB",
        ),
        Ratio("index.html: slowest search or click in 200 cells, to 1 s", slowest, at_most=1),
    ]


if __name__ == "__main__":
    _write(*sys.argv[1:])
