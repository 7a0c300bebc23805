"""Generated kernels give the same results on the compiler's output as on its input."""

import shutil
import time
from pathlib import Path
from types import SimpleNamespace

import pytest

from ascend_matrix.cli import main
from ascend_matrix.commands import hunt

QUICK = [
    "elementwise.py::test_operators[int32-tiles]",
    "elementwise.py::test_operators[float16-broadcast]",
    "elementwise.py::test_casts[int8-tiles]",
    "elementwise.py::test_the_hunt_sees_a_known_fault",
    "axes.py::test_along_an_axis[int16-0]",
    "programs.py::test_program[float32-1]",
    "programs.py::test_program[int8-1]",
    "unaligned.py::test_vector_work[float16-0]",
    "unaligned.py::test_product[float32-1]",
]
# With seed 6 it no longer excuses a known fault.
ONE_KERNEL = """
import elementwise

def test_one(seed, monkeypatch):
    if seed == 6:
        monkeypatch.setattr(elementwise, "traced", lambda *_: False)
    elementwise.test_operators("int32", "tiles")
"""
LONG_KERNEL = """
import torch
from both import compare, compiled

def test_one():
    lines = [
        "i = tl.arange(0, 16)",
        "x, y = tl.load(xs + i), tl.load(ys + i)",
        "for turn in range(2):",
        "    x += y",
        "    tl.store(out_sum + i, x // y)",
        "tl.store(out_sum + 16 + i, x - y)",
    ]
    inputs = {"xs": torch.full((16,), 2**30 + 77, dtype=torch.int32), "ys": torch.full((16,), 3, dtype=torch.int32)}
    outputs = {"sum": torch.zeros(32, dtype=torch.int32)}
    compare(compiled(lambda names: lines, inputs, outputs), inputs, outputs)
"""


def hunt_only(source, tmp_path, monkeypatch):
    folder = shutil.copytree(Path(__file__).with_name("hunt"), tmp_path / "host" / "hunt")
    (folder / "one.py").write_text(source)
    (folder / "pytest.ini").write_text(f"[pytest]\npython_files = one.py\npythonpath = {hunt.bundled_suite()}")
    monkeypatch.setattr(hunt, "selftests", lambda: tmp_path)


def test_the_executors_agree(cli):
    done = cli("hunt", "--", *QUICK)
    assert done.returncode == 0, done.stdout + done.stderr
    assert f"{len(QUICK)} passed" in done.stdout, done.stdout


def test_the_hunt_stops_when_its_time_is_up(cli):
    done = cli("hunt", "--minutes=0.0001", "--seed=3", "--", *QUICK)
    assert "with seed 3" in done.stderr
    assert "\n1 passed" in done.stdout


@pytest.mark.parametrize(
    ("option", "said"), [("--minutes=0", "above 0"), ("--minutes=nan", "above 0"), ("--stack=ta9", "ta9")]
)
def test_a_bad_option_gets_a_message(cli, option, said):
    done = cli("hunt", option)
    assert (done.returncode, said in done.stderr, "Traceback" in done.stderr) == (2, True, False)


def test_each_round_has_the_next_seed_and_a_disagreement_is_named(tmp_path, monkeypatch, capfd):
    hunt_only(ONE_KERNEL, tmp_path, monkeypatch)
    # The time is up after the second round.
    monkeypatch.setattr(hunt, "time", SimpleNamespace(time=iter([time.time(), 0, float("inf")]).__next__))

    assert main(["hunt", "--seed=5"]) == 1

    printed = capfd.readouterr()
    assert "1 passed" in printed.out
    assert "Seeds with failures: 6." in printed.err


def test_a_disagreement_is_reduced_to_the_lines_that_it_needs(tmp_path, monkeypatch, capfd):
    hunt_only(LONG_KERNEL, tmp_path, monkeypatch)

    assert main(["hunt", "--", "--reduce"]) == 1

    reduced = capfd.readouterr().out.partition("Reduced:\n")[2].partition("\nsum: ")[0]
    assert reduced.splitlines() == [
        "i = tl.arange(0, 16)",
        "x, y = tl.load(xs + i), tl.load(ys + i)",
        "tl.store(out_sum + i, x // y)",
    ]
