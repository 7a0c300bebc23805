"""One real cell over a suite in which everything goes wrong."""

import os

import psutil
import pytest

from selftests.support.projects import LAUNCHING, by_id, cells_in, one_cell, write_suite

SETTINGS = """
[pytest]
addopts = -x --strict-config -p no:cacheprovider -p early -k "not unwanted" -n 3
pythonpath = .
faulthandler_timeout = 900
"""
TROUBLE = """
import contextlib, ctypes, os, pathlib, subprocess, urllib.error, numpy, pytest, torch, triton, triton.language as tl
from ascend_matrix_plugin.shared import observations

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
def test_aborts(): os.write(2, b"Casting.h:566: Assertion `isa<To>(Val)' failed."); os.abort()
def test_hangs_with_the_gil(): ctypes.PyDLL(None).sleep(600)
def test_unwanted(): assert False
def test_forks_a_child_that_returns():
    if child := os.fork():
        os.waitpid(child, 0)
        assert False
def test_mentions_a_full_disk(): raise RuntimeError("expected the text 'No space left on device'")
def test_cannot_download(): raise urllib.error.URLError("no route to the data set")
def test_swallows_a_fault_of_ours():
    with contextlib.suppress(Exception): raise observations.ExecutorFault("a slip")
def test_meets_a_gap_with_no_kernel(): raise observations.HostGap("this")
@pytest.fixture(scope="module")
def shared_gap(): raise observations.HostGap("that")
@pytest.mark.parametrize("turn", [1, 2])
def test_shares_a_gap(shared_gap, turn): pass
def test_lacks_a_fixture(size): pass
def test_compares_with_torch(): torch.testing.assert_close(torch.tensor([1.0, 2.5, 3.0]), torch.tensor([1.0, 2.0, 3.0]))
def test_compares_with_numpy(): numpy.testing.assert_allclose([1.0, 2.5, 3.25], [1.0, 2.0, 3.0])
def test_ends_a_figure_with_a_stop(): assert False, "Max absolute difference: 0.25."
class Unprintable(AssertionError):
    def __str__(self): raise ValueError
def test_is_unprintable(): raise Unprintable
class Touchy(Exception):
    stderr = property(lambda self: 1 / 0)
def test_has_a_touchy_attribute(): raise Touchy
def test_has_figures_of_its_own():
    error = AssertionError("odd")
    error.figures = {"wrong_values": "many", "total_values": 8, "worst_error": 1e999, "symptom": "race", (1, 2): 3}
    raise error
class LaunchRefused(Exception): pass
def test_borrows_a_name_of_ours(): raise LaunchRefused("coreDim=0")
def test_leaves_a_daemon():
    daemon = subprocess.Popen(["sleep", "600"], start_new_session=True)
    pathlib.Path(__file__).with_name("daemon").write_text(str(daemon.pid))
def test_comes_last(): assert "TRITON_INTERPRET" not in os.environ and "PYTORCH_NVML_BASED_CUDA_CHECK" in os.environ
"""


@pytest.fixture(scope="module")
def run(cli, stack_python, tmp_path_factory):
    folder = tmp_path_factory.mktemp("outcomes")
    suite = write_suite(
        folder / "昇腾 kernels" / "triton",
        test_trouble=TROUBLE,
        early="import torch; assert torch.npu.is_available()",
        test_no_module="import no_such_module",
        test_no_api="from triton.language.extra.cann import libdevice",
    )
    (suite / "pytest.ini").write_text(SETTINGS)
    secret = {
        "UV_INDEX": "file://me:hunter2@localhost/none",
        "ASCEND_MATRIX_VENDOR_INDEX": "file://me:hunter2@localhost/",
    }
    # The second holds the words of the suite's own -k, and is another filter all the same.
    options = ["--timeout=5", "--", "--ignore-glob=file://me:hunter2@localhost/", "--deselect=not unwanted.py"]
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
        "test_aborts": "crashed",
        "test_hangs_with_the_gil": "timeout",
        "test_forks_a_child_that_returns": "failed",
        "test_mentions_a_full_disk": "failed",
        "test_cannot_download": "not_run",
        "test_swallows_a_fault_of_ours": "error",
        "test_meets_a_gap_with_no_kernel": "skipped",
        "test_shares_a_gap[1]": "skipped",
        "test_shares_a_gap[2]": "skipped",
        "test_lacks_a_fixture": "error",
        "test_compares_with_torch": "failed",
        "test_compares_with_numpy": "failed",
        "test_ends_a_figure_with_a_stop": "failed",
        "test_is_unprintable": "failed",
        "test_has_a_touchy_attribute": "failed",
        "test_has_figures_of_its_own": "failed",
        "test_borrows_a_name_of_ours": "failed",
        "test_leaves_a_daemon": "passed",
        "test_comes_last": "passed",
        "test_no_module.py": "error",
        "test_no_api.py": "unavailable",
    }


@pytest.mark.parametrize("name", ["test_segfaults", "test_hangs_with_the_gil"])
def test_a_dead_worker_leaves_its_traceback(run, name):
    assert f"in {name}" in by_id(run[1])[f"test_trouble.py::{name}"]["detail"]


def test_a_dead_worker_leaves_what_it_wrote_to_stderr(run):
    tests = by_id(run[1])
    assert tests["test_trouble.py::test_aborts"]["message"].endswith("Assertion `isa<To>(Val)' failed.")
    assert tests["test_trouble.py::test_segfaults"]["message"] == "the worker died: Segmentation fault"


def test_a_failure_is_in_the_log_although_a_later_test_killed_pytest(run):
    _, cell, out = run
    assert (out / cell["logs"] / "pytest.log").read_bytes().count(b"_ ERROR at setup of test_errors _") == 1


def test_a_missing_fixture_is_named(run):
    assert by_id(run[1])["test_trouble.py::test_lacks_a_fixture"]["message"].endswith("parameter named 'size'")


def test_a_fault_of_ours_says_so(run):
    test = by_id(run[1])["test_trouble.py::test_swallows_a_fault_of_ours"]
    assert (test["kind"], "a fault in ascend-matrix" in test["message"]) == ("own_fault", True)


@pytest.mark.parametrize(("library", "wrong"), [("torch", 1), ("numpy", 2)])
def test_how_a_comparison_failed_is_read_from_its_message(run, library, wrong):
    failure = by_id(run[1])[f"test_trouble.py::test_compares_with_{library}"]["failure"]
    assert (failure["wrong_values"], failure["total_values"], failure["worst_error"]) == (wrong, 3, 0.5)


def test_nothing_in_a_tests_own_exception_is_mistaken_for_ours(run):
    tests = {name.removeprefix("test_trouble.py::test_"): test for name, test in by_id(run[1]).items()}
    assert tests["ends_a_figure_with_a_stop"]["failure"]["worst_error"] == 0.25
    assert (tests["is_unprintable"]["kind"], tests["borrows_a_name_of_ours"]["kind"]) == ("mismatch", "exception")
    stated = {name: value for name, value in tests["has_figures_of_its_own"]["failure"].items() if value is not None}
    assert stated == {"total_values": 8, "key_line": "AssertionError: odd"}


def test_a_filter_in_the_suites_settings_leaves_a_trace(run):
    cell = run[1]
    assert cell["provenance"]["deselected"] == 1 and any("-k not unwanted" in text for text in cell["warnings"])


def test_a_child_in_a_session_of_its_own_ends_with_the_run(run):
    [daemon] = run[2].parent.rglob("daemon")
    assert not psutil.pid_exists(int(daemon.read_text()))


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


def test_a_suite_whose_workers_all_die_as_they_start_runs_in_one_process(cli, stack_python, tmp_path):
    conftest = "import os\nif 'PYTEST_XDIST_WORKER' in os.environ: os._exit(9)"
    suite = write_suite(tmp_path / "suite", conftest=conftest, test_kernel=LAUNCHING)
    done = cli(*one_cell(suite, tmp_path / "out", "--cpus=2"))
    assert (done.returncode, [test["outcome"] for test in cells_in(tmp_path / "out")[0]["tests"]]) == (0, ["passed"])


def test_a_conftest_that_cannot_take_xdist_still_runs(cli, stack_python, tmp_path):
    conftest = """
        begun = set()
        def pytest_runtest_setup(item): begun.add(item.nodeid)
        def pytest_runtest_logreport(report): assert report.nodeid in begun
    """
    cases = "import pytest\n@pytest.mark.parametrize('n', range(40))\ndef test_{}(n): pass\n"
    tests = cases.format("a") + cases.format("b")
    suite = write_suite(tmp_path / "suite", conftest=conftest, test_a=tests, test_kernel=LAUNCHING)
    (suite / "pytest.ini").write_text("[pytest]\naddopts = -p early\npythonpath = .")
    write_suite(suite, early="import torch; assert torch.npu.is_available()")
    done = cli(*one_cell(suite, tmp_path / "out", "--cpus=2", "--sample=3"))
    [cell] = cells_in(tmp_path / "out")
    assert (done.returncode, cell["filtered"], {test["outcome"] for test in cell["tests"]}) == (0, True, {"passed"})
    functions = [test["id"].partition("[")[0] for test in cell["tests"]]
    assert functions == [*["test_a.py::test_a"] * 3, *["test_a.py::test_b"] * 3, "test_kernel.py::test_a"]
    log = (tmp_path / "out" / cell["logs"] / "pytest.log").read_text()
    assert "in begun" in log and "runs in one process" in log


def test_a_file_that_kills_its_worker_on_import_stops_no_other(cli, stack_python, tmp_path):
    suite = write_suite(tmp_path / "suite", test_a="import os; os.abort()", test_b="def test_b(): assert True")
    cli(*one_cell(suite, tmp_path / "out"))
    outcomes = {name: test["outcome"] for name, test in by_id(cells_in(tmp_path / "out")[0]).items()}
    assert outcomes == {"test_a.py": "crashed", "test_b.py::test_b": "passed"}
