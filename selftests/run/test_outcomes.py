"""One real cell over a suite in which everything goes wrong."""

import os

import pytest

from selftests.support.projects import by_id, cells_in, one_cell, write_suite

SETTINGS = """
[pytest]
addopts = -x --strict-config -p no:cacheprovider
faulthandler_timeout = 900
"""
TROUBLE = """
import ctypes, os, pathlib, pytest, triton, triton.language as tl

@pytest.fixture
def broken():
    raise ValueError("no fixture")

def test_fails(): assert 1 == 2, "<b>|[red]\\x1b[2J 昇腾 \\udcff"
def test_errors(broken): pass
def test_lacks_a_name(): tl.no_such_function
@triton.jit
def kernel(): tl.no_such_function()
def test_lacks_a_name_in_a_kernel(): kernel[(1,)]()
def test_fails_in_its_fallback():
    try: tl.no_such_function
    except AttributeError: assert False
@pytest.mark.skip(reason="not today")
def test_skips(): pass
@pytest.mark.xfail(reason="never works")
def test_xfails(): assert False
def test_segfaults(): ctypes.string_at(0)
def test_hangs_with_the_gil(): ctypes.PyDLL(None).sleep(600)
def test_comes_last(): assert os.environ.get("TRITON_INTERPRET") is None
"""


@pytest.fixture(scope="module")
def run(cli, stack_python, tmp_path_factory):
    folder = tmp_path_factory.mktemp("outcomes")
    suite = write_suite(
        folder / "昇腾 kernels" / "triton",
        test_trouble=TROUBLE,
        test_no_module="import no_such_module",
        test_no_api="from triton.language.extra.cann import libdevice",
    )
    (suite / "pytest.ini").write_text(SETTINGS)
    secret = {
        "UV_INDEX": "file://me:hunter2@localhost/none",
        "ASCEND_MATRIX_VENDOR_INDEX": "file://me:hunter2@localhost/",
    }
    options = ["--timeout=5", "--", "--ignore-glob=file://me:hunter2@localhost/"]
    done = cli(*one_cell(suite, folder / "out", *options), env={"TRITON_INTERPRET": "1", **secret})
    return done, cells_in(folder / "out")[0], folder / "out"


def test_every_test_ends_with_its_outcome(run):
    done, cell, _ = run
    assert (done.returncode, cell["status"], cell["reason"]) == (1, "fail", None)
    assert {name.removeprefix("test_trouble.py::"): test["outcome"] for name, test in by_id(cell).items()} == {
        "test_fails": "failed",
        "test_errors": "error",
        "test_lacks_a_name": "unavailable",
        "test_lacks_a_name_in_a_kernel": "unavailable",
        "test_fails_in_its_fallback": "failed",
        "test_skips": "skipped",
        "test_xfails": "skipped",
        "test_segfaults": "crashed",
        "test_hangs_with_the_gil": "timeout",
        "test_comes_last": "passed",
        "test_no_module.py": "error",
        "test_no_api.py": "unavailable",
    }


@pytest.mark.parametrize("name", ["test_segfaults", "test_hangs_with_the_gil"])
def test_a_dead_worker_leaves_its_traceback(run, name):
    assert f"in {name}" in by_id(run[1])[f"test_trouble.py::{name}"]["detail"]


def test_a_file_that_cannot_be_imported_says_why(run):
    tests = by_id(run[1])
    assert "no_such_module" in tests["test_no_module.py"]["message"]
    assert "triton.language.extra.cann" in tests["test_no_api.py"]["message"]


def test_messages_reach_the_terminal_as_text(run):
    done, cell, _ = run
    assert "昇腾" in by_id(cell)["test_trouble.py::test_fails"]["message"]
    assert "\x1b" not in done.stdout + done.stderr


def test_provenance_is_recorded_without_secrets(run):
    _, cell, out = run
    record = cell["provenance"]
    assert (cell["compiler"], cell["chip"], cell["arch"]) == ("1.0.0", "Ascend910B4", os.uname().machine)
    assert record["installed"]["triton-ascend"] == "3.2.0" and len(record["wheel_hashes"]) == 3
    assert record["suite_revision"] and "--variant=baseline" in record["rerun"]
    assert [path for path in out.rglob("*") if path.is_file() and b"hunter2" in path.read_bytes()] == []


def test_collecting_nothing_is_no_pass(cli, stack_python, tmp_path):
    done = cli(*one_cell(write_suite(tmp_path / "suite", test_none=""), tmp_path / "out"))
    assert (done.returncode, cells_in(tmp_path / "out")[0]["status"]) == (1, "fail")


def test_a_file_that_kills_its_worker_on_import_stops_no_other(cli, stack_python, tmp_path):
    suite = write_suite(tmp_path / "suite", test_a="import os; os.abort()", test_b="def test_b(): assert True")
    cli(*one_cell(suite, tmp_path / "out"), "--", "--max-worker-restart=0")
    outcomes = {name: test["outcome"] for name, test in by_id(cells_in(tmp_path / "out")[0]).items()}
    assert outcomes == {"test_a.py": "crashed", "test_b.py::test_b": "passed"}
