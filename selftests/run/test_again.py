"""Retries, --failed and --run-skipped."""

from selftests.support.projects import by_id, cells_in, one_cell, write_suite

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


def test_retries_keep_every_attempt_and_failed_reruns_the_rest(cli, stack_python, tmp_path):
    suite, out = write_suite(tmp_path / "suite", test_a=SUITE), tmp_path / "out"
    cli(*one_cell(suite, out, "--retries=1", "--run-skipped"))
    tests = by_id(cells_in(out)[0])
    assert {name.removeprefix("test_a.py::"): (test["outcome"], test["verdict"]) for name, test in tests.items()} == {
        "test_flakes": ("passed", "flaky"),
        "test_always_fails": ("failed", "unexpected"),
        "test_passes": ("passed", "ok"),
        "test_was_skipped": ("passed", "ok"),
    }
    assert [attempt["outcome"] for attempt in tests["test_a.py::test_flakes"]["attempts"]] == ["failed", "passed"]
    first, second = (line.split() for line in (suite / "attempts").read_text().splitlines())
    assert first[0] != second[0] and first[1] != second[1]

    before = (out / "results.json").read_bytes()
    again = cli("matrix", "--failed", "--retries=0", f"--out={out}")
    [cell] = cells_in(out)
    assert (again.returncode, list(by_id(cell)), cell["filtered"]) == (1, ["test_a.py::test_always_fails"], True)
    assert "attempts" not in cell["tests"][0]
    [kept] = out.glob("earlier/*/results.json")
    assert kept.read_bytes() == before and str(kept.parent) in again.stderr
