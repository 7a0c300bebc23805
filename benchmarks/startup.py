"""How soon `nox -l` and `ascend-matrix --help` answer, against `nox -l` on an empty noxfile."""

import statistics
import sys
import tempfile
from pathlib import Path

from benchmarks.ratio import Ratio
from benchmarks.timing import timed

ROUNDS = 11
_NO_SESSIONS = 3


def measure() -> list[Ratio]:
    nox, ours = (Path(sys.executable).with_name(name) for name in ("nox", "ascend-matrix"))
    with tempfile.TemporaryDirectory() as folder:
        empty = Path(folder, "noxfile.py")
        empty.touch()
        commands = {"empty": [nox, "-l", "-f", empty], "nox -l": [nox, "-l"], "ascend-matrix --help": [ours, "--help"]}
        # In turns, so that a busy moment slows all three.
        rounds = [
            {
                name: timed(words, statuses=(_NO_SESSIONS if name == "empty" else 0,)).wall
                for name, words in commands.items()
            }
            for _ in range(ROUNDS)
        ]
    medians = {name: statistics.median(one[name] for one in rounds) for name in commands}
    floor = medians.pop("empty")
    return [
        Ratio(f"{name} / an empty noxfile", seconds / floor, at_most=3, detail=f"{seconds:.3f} s against {floor:.3f} s")
        for name, seconds in medians.items()
    ]
