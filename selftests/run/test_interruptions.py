"""Runs that are ended from outside."""

import signal

import psutil
import pytest

from selftests.support.projects import LAUNCHING, by_id, cells_in, one_cell, start, wait_until, write_suite

SUITE = f"""{LAUNCHING}
launch = test_a
del test_a

import pathlib, subprocess, tempfile, time

HERE = pathlib.Path(__file__).parent

def count(name):
    with (HERE / "ran").open("a") as ran:
        print(name, file=ran)

def test_first():
    launch()
    count("first")

def test_waits():
    if not (HERE / "go").exists():
        tempfile.mkdtemp()
        child = subprocess.Popen(["sleep", "600"], start_new_session=True)
        (HERE / "waiting").touch()
        child.wait()
    count("waits")

def test_last(): count("last")
"""


def alive(processes):
    return [p for p in processes if p.is_running() and p.status() != psutil.STATUS_ZOMBIE]


@pytest.fixture
def temporary(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("tmp")
    monkeypatch.setenv("TMPDIR", str(folder))
    return folder


@pytest.fixture
def stuck(stack_python, tmp_path, temporary):
    """A run that hangs in its second test, and every process that it has started."""
    suite = write_suite(tmp_path / "suite", test_a=SUITE)
    runner = start(*one_cell(suite, tmp_path / "out"))
    wait_until(lambda: (suite / "waiting").exists() or runner.poll() is not None)
    family = psutil.Process(runner.pid).children(recursive=True)
    yield runner, family
    runner.kill()
    runner.communicate()
    for process in alive(family):
        process.kill()


def outcomes(out):
    return [test["outcome"] for test in cells_in(out)[0]["tests"]]


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM], ids=["Ctrl-C", "SIGTERM"])
def test_a_stopped_run_reports_what_finished_and_leaves_nothing(stuck, tmp_path, temporary, how):
    runner, family = stuck
    runner.send_signal(how)
    output, _ = runner.communicate(timeout=120)
    assert runner.returncode == 1 and "Traceback" not in output
    assert outcomes(tmp_path / "out") == ["passed", "not_run", "not_run"]
    assert (tmp_path / "out" / "index.html").exists()
    wait_until(lambda: not alive(family), seconds=20)
    assert list(temporary.iterdir()) == []


def test_after_kill_9_resume_runs_only_what_is_missing(cli, stuck, tmp_path, temporary):
    runner, family = stuck
    suite, out = tmp_path / "suite", tmp_path / "out"
    rival = cli(*one_cell(suite, out))
    assert rival.returncode == 2 and "Another run is writing" in rival.stderr

    runner.kill()
    wait_until(lambda: not alive(family), seconds=20)
    assert list(temporary.iterdir())
    drawn = cli("report", out)
    assert (drawn.returncode, "--resume" in drawn.stderr) == (0, True), drawn.stderr
    assert outcomes(out) == ["passed", "not_run", "not_run"]
    # As a full disk or the kill would leave them.
    (out / "results.json").write_text('{"schema_version": 1, "cel')
    for events in out.glob("logs/*/*/pass-*/*.jsonl"):
        events.write_bytes(events.read_bytes() + b'{"event": "result", "id": "test_a.py::te')

    other_pins = cli("matrix", "--resume", f"--out={out}", "--triton-ascend=3.2.0rc4")
    assert other_pins.returncode == 2 and "triton-ascend was '3.2.0'" in other_pins.stderr
    added = write_suite(suite, test_new="") / "test_new.py"
    other_suite = cli("matrix", "--resume", f"--out={out}")
    assert other_suite.returncode == 2 and "revision" in other_suite.stderr
    added.unlink()

    (suite / "go").touch()
    resumed = cli("matrix", "--resume", f"--out={out}")
    assert resumed.returncode == 0, resumed.stderr
    assert outcomes(out) == ["passed"] * 3
    assert sorted((suite / "ran").read_text().split()) == ["first", "last", "waits"]
    assert list(temporary.iterdir()) == []


def test_a_cell_ends_at_its_deadline(cli, stack_python, tmp_path):
    suite = write_suite(tmp_path / "suite", conftest="import time; time.sleep(600)", test_a="def test_a(): pass")
    done = cli(*one_cell(suite, tmp_path / "out", "--deadline=3"))
    [cell] = cells_in(tmp_path / "out")
    assert (done.returncode, cell["status"], by_id(cell)) == (1, "fail", {})
    assert "--deadline" in cell["reason"]

    again = cli("matrix", "--failed", "--deadline=1", "--cpus=1", f"--out={tmp_path / 'out'}")
    assert again.returncode == 1 and "Running 1 cell" in again.stderr
