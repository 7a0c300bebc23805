"""The default table's time and disk, against the first release. docs/time-to-table.md has the method."""

import os
import shlex
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from ascend_matrix.files import bundled, home
from ascend_matrix.results.record.records import Outcome
from ascend_matrix.results.record.store import load_run
from ascend_matrix.terminal import say
from benchmarks.disk import bytes_with_uv_cache
from benchmarks.ratio import Ratio
from benchmarks.stack import first_stack
from benchmarks.timing import Took, ratio_of, timed

RELEASE = "dc9410b"
# The last commit that looked for no overrun in the padding, no undefined value and no race between programs.
BEFORE_THE_CHECKS = "c3496a8"
NOX = [sys.executable, "-m", "nox"]
# Options of `matrix` that narrow the table on both sides, and a folder for our results from cold.
OPTIONS, KEEP = "BENCHMARK_OPTIONS", "BENCHMARK_KEEP"
EDITS = 5
EDITED_TEST = """
import torch, torch_npu, triton, triton.language as tl

@triton.jit
def add(source, target, SIZE: tl.constexpr):
    offsets = tl.arange(0, SIZE)
    tl.store(target + offsets, tl.load(source + offsets) + {number})

def test_add():
    source = torch.arange(256.0).npu()
    target = torch.empty_like(source)
    add[(1,)](source, target, 256)
    assert torch.equal(target.cpu(), source.cpu() + {number})
"""


class _Side:
    def __init__(self, name: str, checkout: Path, scratch: Path) -> None:
        self._name, self._checkout, self._scratch = name, checkout, scratch / name
        self.home, self.cold, self.warm = (self._scratch / part for part in ("home", "cold", "warm"))

    def _matrix(self, out: Path, *options: str, statuses: tuple[int, ...] = (0, 1)) -> Took:
        command = [*NOX, "-s", "matrix", "--", f"--out={out}", *options]
        return timed(command, {"ASCEND_MATRIX_HOME": str(self.home)}, statuses, cwd=self._checkout)

    def fill_uv_cache(self) -> None:
        """This also installs the side's runner."""
        options = shlex.split(os.environ.get(OPTIONS, ""))
        stacks = options[: options.index("--")] if "--" in options else options
        self._matrix(self._scratch / "filling", *stacks, "--variant=baseline", "--", "-k", "no_such_test")
        shutil.rmtree(self.home)

    def table(self, out: Path) -> Took:
        took = self._matrix(out, *shlex.split(os.environ.get(OPTIONS, "")))
        say(f"{self._name}, into {out.name}: {took}")
        return took

    def edited_test(self, number: int) -> Took:
        suite = self._scratch / "suite"
        suite.mkdir(exist_ok=True)
        (suite / "test_add.py").write_text(EDITED_TEST.format(number=number), encoding="utf-8")
        out = self._scratch / f"edit-{number}"
        took = self._matrix(out, f"--stack={first_stack().id}", "--variant=baseline", f"--suite={suite}", statuses=(0,))
        if list(_outcomes(out).values()) != [Outcome.PASSED]:
            raise RuntimeError(f"The edited test did not pass on the side of {self._name}.")
        return took


def measure() -> Iterator[Ratio]:
    home().mkdir(parents=True, exist_ok=True)
    # Beside uv's cache, as hard links cannot leave a file system.
    with tempfile.TemporaryDirectory(dir=home(), prefix="benchmark-") as folder:
        scratch = Path(folder)
        theirs, ours = sides = _Side(RELEASE, _taken_out(RELEASE, scratch), scratch), _Side("ours", bundled(), scratch)
        ours.cold = Path(os.environ.get(KEEP) or ours.cold).absolute()
        unchecked = _Side(BEFORE_THE_CHECKS, _taken_out(BEFORE_THE_CHECKS, scratch), scratch)
        for side in (*sides, unchecked):
            side.fill_uv_cache()
        cold = [side.table(side.cold) for side in sides]
        yield _same_work("from cold", theirs.cold, ours.cold)
        yield ratio_of(f"{RELEASE} / ours, from cold", cold[0], cold[1], at_least=3)
        before, now = (bytes_with_uv_cache(side.home, side.cold) / 1e9 for side in sides)
        yield Ratio(f"disk, ours / {RELEASE}", now / before, at_most=0.5, detail=f"{now:.2f} against {before:.2f} GB")
        warm = [side.table(side.warm) for side in sides]
        yield _same_work("again", theirs.warm, ours.warm)
        yield ratio_of(f"{RELEASE} / ours, again", warm[0], warm[1], at_least=4)
        # In turns, so that a busy moment slows both. The first round only makes the stack ready.
        rounds = [[side.edited_test(number) for side in sides] for number in range(EDITS + 1)][1:]
        medians = [sorted(times)[EDITS // 2] for times in zip(*rounds, strict=True)]
        yield ratio_of(f"one edited test, ours / {RELEASE}", medians[1], medians[0], at_most=1)
        yield ratio_of(f"ours / {BEFORE_THE_CHECKS}, from cold", cold[1], unchecked.table(unchecked.cold), at_most=1.3)


def _taken_out(commit: str, scratch: Path) -> Path:
    archive, checkout = scratch / f"{commit}.zip", scratch / f"source-{commit}"
    timed(["git", "archive", f"--output={archive}", commit])
    shutil.unpack_archive(archive, checkout)
    return checkout


def _outcomes(out: Path) -> dict[tuple[object, ...], Outcome]:
    return {
        (cell.stack, cell.pins, cell.variant, cell.evidence, test.id): test.outcome
        for cell in load_run(out).cells
        for test in cell.tests
        if test.outcome is not Outcome.NOT_RUN
    }


def _same_work(when: str, released: Path, own: Path) -> Ratio:
    """Tests that only we have count against our time, so they are allowed."""
    theirs, ours = _outcomes(released), _outcomes(own)
    if idle := [cell.name for cell in load_run(released).cells if not cell.tests]:
        raise RuntimeError(f"{RELEASE} ran no test in {', '.join(idle)}, so there is nothing to compare with.")
    both = theirs.keys() & ours.keys()
    changed = sum(theirs[test] is not ours[test] for test in both)
    detail = f"{len(both):,} of {len(theirs):,}; {changed} ended otherwise, and we ran {len(ours) - len(both)} more"
    return Ratio(f"tests of {RELEASE} that we ran too, {when}", len(both) / len(theirs), at_least=1, detail=detail)
