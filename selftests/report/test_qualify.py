"""`qualify` and `bisect` on real wheels."""

import json
import platform
import signal

import pytest

from selftests.support.projects import FIRST, start, wait_until, write_suite

SUITE = """
import triton.language.extra.ascend.libdevice as libdevice

def test_atan():
    with open("ran.txt", "a") as ran:
        print("atan", file=ran)
    assert libdevice.atan

def test_gamma():
    assert libdevice.gamma
"""
CELL = "--variant=baseline", "--evidence=host", "--cpus=1", "--suite=suite"


@pytest.fixture(scope="module")
def project(cli, tmp_path_factory):
    """Holds the verdict on a release that lacks gamma, which was interrupted between its sides and resumed."""
    folder = tmp_path_factory.mktemp("project")
    write_suite(folder / "suite", test_names=SUITE)
    sides = "--candidate=3.2.0rc4", "--baseline=3.2.0"
    with start("qualify", *sides, f"--stack={FIRST}", *CELL, "--out=out", cwd=folder) as first:
        wait_until(lambda: (folder / "out/baseline/logs/request.json").exists() or first.poll() is not None)
        first.send_signal(signal.SIGINT)
        assert "qualify --resume" in first.communicate()[0]
    assert first.returncode != 0 and not (folder / "out/results.json").exists()
    done = cli("qualify", "--resume", "--out=out", "--cpus=1", cwd=folder)
    assert (done.returncode, "do not ship 3.2.0rc4 against 3.2.0" in done.stdout) == (1, True), done.stderr
    return folder


def test_a_release_that_lacks_gamma_does_not_ship(project):
    results = json.loads((project / "out/results.json").read_text())
    assert [(reason["kind"], reason["test"]) for reason in results["gate"]["reasons"]] == [
        ("regressed", "test_names.py::test_gamma"),
        ("evidence", None),
        ("no_kernel", None),
    ]
    assert "triton-ascend 3.2.0 -> 3.2.0rc4" in results["diff"]["components"][0]
    assert "triton/language/extra/ascend/libdevice.py" in results["diff"]["builds"][0]["changed"]
    assert (project / "out" / results["cells"][0]["logs"] / "pytest.log").exists()
    assert (project / "ran.txt").read_text().split() == ["atan", "atan"]


def test_bisect_runs_only_what_regressed_and_steps_over_a_wheel_that_cannot_be_installed(project, cli):
    damaged = project / f"triton_ascend-3.2.0-cp311-cp311-manylinux_2_17_{platform.machine()}.whl"
    damaged.write_text("not a zip file")
    done = cli("bisect", "3.2.0", damaged, "3.2.0rc4", "--regressed-in=out", *CELL[1:], "--out=found", cwd=project)
    assert (done.returncode, "First bad: 3.2.0rc4\nLast good: 3.2.0\n" in done.stdout) == (0, True), done.stderr
    answer = json.loads((project / "found/bisect.json").read_text())
    assert (answer["runs"], list(answer["skipped"])) == (3, [str(damaged)])
    assert (project / "ran.txt").read_text().split() == ["atan", "atan"]
