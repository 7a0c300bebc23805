"""Retries, --failed and --run-skipped."""

import pytest

from ascend_matrix.files import replace_file
from ascend_matrix.plan.suite import Suite
from selftests.support.projects import FIRST, LAUNCHING, by_id, cells_in, one_cell, write_suite

SUITE = """
import os, pathlib, pytest

def test_flakes():
    log = pathlib.Path(__file__).with_name("attempts")
    cache = pathlib.Path(os.environ["TRITON_CACHE_DIR"])
    with log.open("a") as attempts:
        print(os.getpid(), cache, file=attempts)
    assert len(log.read_text().splitlines()) > 1 and not any(cache.iterdir())

def test_always_fails(): assert False
def test_passes(): assert True

@pytest.mark.skip(reason="once broken")
def test_was_skipped(): assert True
"""
FAILS_ONCE = """
import pathlib
seen = pathlib.Path(__file__).with_suffix(".seen")
if not seen.exists():
    seen.touch()
    raise OSError({!r})

def test_inside(): assert True
"""


def test_retries_keep_every_attempt_and_failed_reruns_the_rest(cli, stack_python, tmp_path):
    suite, out = write_suite(tmp_path / "suite", test_a=SUITE, test_no_api="import triton.nothing"), tmp_path / "out"
    write_suite(suite / "sub", conftest=FAILS_ONCE.format("not yet"), test_b="def test_b(): assert True")
    cli(*one_cell(suite, out, "--retries=1", "--run-skipped"))
    tests = by_id(cells_in(out)[0])
    assert {name.removeprefix("test_a.py::"): (test["outcome"], test["verdict"]) for name, test in tests.items()} == {
        "test_flakes": ("passed", "flaky"),
        "test_always_fails": ("failed", "unexpected"),
        "test_passes": ("passed", "ok"),
        "test_was_skipped": ("passed", "ok"),
        "test_no_api.py": ("unavailable", "unexpected"),
        "sub": ("passed", "flaky"),
        "sub/test_b.py::test_b": ("passed", "ok"),
    }
    assert [attempt["outcome"] for attempt in tests["test_a.py::test_flakes"]["attempts"]] == ["failed", "passed"]
    first, second = (line.split() for line in (suite / "attempts").read_text().splitlines())
    assert first[0] != second[0] and first[1] != second[1]

    before = (out / "results.json").read_bytes()
    again = cli("matrix", "--failed", "--retries=0", f"--out={out}")
    [cell] = cells_in(out)
    assert list(by_id(cell)) == ["test_a.py::test_always_fails", "test_no_api.py"]
    assert (again.returncode, cell["filtered"], cell["provenance"]["only_failed"]) == (1, True, True)
    assert "attempts" not in cell["tests"][0]
    [kept] = out.glob("earlier/*/results.json")
    assert kept.read_bytes() == before and str(kept.parent) in again.stderr

    assert f"merge {kept.parent} {out}" in again.stderr

    elsewhere = cli("here", "--failed", f"--out={out}")
    assert elsewhere.returncode == 2 and "a run of `matrix`" in elsewhere.stderr


def test_a_file_that_met_a_full_disk_is_shown_and_resumed(cli, stack_python, tmp_path):
    full = FAILS_ONCE.format("No space left on device")
    suite, out = (
        write_suite(tmp_path / "suite", test_a=full, test_b=LAUNCHING.replace("test_a", "test_b")),
        tmp_path / "out",
    )
    assert cli(*one_cell(suite, out)).returncode == 1
    spoiled = by_id(cells_in(out)[0])["test_a.py"]
    assert spoiled["outcome"] == "not_run" and "No space left" in spoiled["message"]

    assert cli("stack", FIRST, "--resume", "--cpus=1", f"--out={out}").returncode == 0
    assert set(by_id(cells_in(out)[0])) == {"test_a.py::test_inside", "test_b.py::test_b"}

    # As if the wheel had been rebuilt under the same name.
    [header] = out.glob("logs/*/*/cell.json")
    build = cells_in(out)[0]["provenance"]["wheel_hashes"]["triton-ascend"]
    header.write_text(header.read_text().replace(build, "another"))
    assert cli("matrix", "--resume", f"--out={out}").returncode == 1
    assert "the build of triton-ascend was 'another'" in cells_in(out)[0]["reason"]


@pytest.mark.parametrize("named", ["test_a.txt", "."])
def test_a_suite_with_no_python_file_has_a_revision_that_follows_it(tmp_path, named):
    file, suite = tmp_path / "test_a.txt", Suite(path=tmp_path / named, project=tmp_path)
    file.write_text(">>> 1\n1")
    before = suite.revision()
    replace_file(tmp_path / "results/1/logs/notes.log", "a run's output is no part of the suite")
    assert suite.revision() == before
    file.write_text(">>> 2\n2")
    assert suite.revision() != before
