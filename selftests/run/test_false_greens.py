"""Runs that must not come out green, although no test in them reports a plain failure."""

import os

import pytest

from selftests.support.projects import FIRST, by_id, cells_in, one_cell, stack_toml, write_suite

LIBRARY = """
import triton, triton.language as tl

FACTOR = tl.constexpr(3.0)

@triton.jit
def scale(values):
    tl.store(values, tl.load(values) * FACTOR)
"""
USES_LIBRARY = """
import pathlib, torch, torch_npu
import torch.distributed.nn  # which writes a module into the temporary folder, and imports it
from library.scaling import scale

def test_triples():
    values = torch.full((1,), 5.0).npu()
    scale[(1,)](values)
    assert values.item() == float(pathlib.Path(__file__).with_name("expected.txt").read_text())
"""
MISSPELT = """
import triton, triton.language as tl

@triton.jit
def kernel(): tl.porgram_id(0)

def test_kernel(): kernel[(1,)]()
def test_other(): assert True
"""
GATES = {
    "by its status": "def pytest_sessionfinish(session): session.exitstatus = 1",
    "by leaving": "import pytest\ndef pytest_sessionfinish(): pytest.exit('too little', returncode=1)",
    "as a coverage gate does": """
        import pytest

        @pytest.hookimpl(wrapper=True)
        def pytest_runtestloop(session):
            yield
            session.testsfailed += 1
            return True
    """,
}


def edit_unnoticeably(path, old, new):
    before = path.stat()
    path.write_text(path.read_text().replace(old, new))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def test_no_pass_outlives_the_project_code_that_it_ran(cli, stack_python, tmp_path):
    library = write_suite(tmp_path / "library", scaling=LIBRARY) / "scaling.py"
    suite, out = write_suite(tmp_path / "tests", test_scale=USES_LIBRARY), tmp_path / "out"
    (suite / "expected.txt").write_text("15")
    (suite / "for_a_subprocess.cfg").write_text("1")
    first = cli(*one_cell(suite, out), cwd=tmp_path)
    assert first.returncode == 0, first.stdout + first.stderr
    record = cells_in(out)[0]["provenance"]

    edit_unnoticeably(suite / "for_a_subprocess.cfg", "1", "2")
    resumed = cli("matrix", "--resume", f"--out={out}", cwd=tmp_path)
    assert (resumed.returncode, "for_a_subprocess.cfg has changed" in resumed.stderr) == (2, True), resumed.stderr
    for path, old, new in [(suite / "expected.txt", "15", "16"), (library, "3.0", "4.0")]:
        edit_unnoticeably(path, old, new)
        resumed = cli("matrix", "--resume", f"--out={out}", cwd=tmp_path)
        assert (resumed.returncode, f"{path}, which has changed" in resumed.stderr) == (2, True), resumed.stderr
    edit_unnoticeably(suite / "expected.txt", "16", "15")

    assert cli(*one_cell(suite, out), cwd=tmp_path).returncode == 1
    assert "20.0 == 15.0" in by_id(cells_in(out)[0])["test_scale.py::test_triples"]["message"]
    assert set(record["project_files"]) == {"../library/scaling.py", "test_scale.py", "expected.txt"}
    assert "--suite=tests " in record["rerun"] and str(tmp_path) not in record["rerun"]


def test_rerunning_the_failures_of_a_run_that_never_started_fails(cli, tmp_path):
    assert cli("stack", FIRST, "--evidence=npu", "--variant=baseline", "--out=out", cwd=tmp_path).returncode == 1
    assert cli("matrix", "--failed", "--out=out", cwd=tmp_path).returncode == 1
    assert [cell["status"] for cell in cells_in(tmp_path / "out")] == ["not_run"]


def test_a_misspelt_name_is_printed_and_fails(cli, stack_python, tmp_path):
    done = cli(*one_cell(write_suite(tmp_path / "suite", test_a=MISSPELT), tmp_path / "out"))
    assert (done.returncode, "triton.language.porgram_id" in done.stdout) == (1, True), done.stdout


@pytest.mark.parametrize("gate", GATES)
def test_a_conftest_that_fails_the_session_fails_the_cell_beside_a_known_failure(cli, stack_python, tmp_path, gate):
    suite = write_suite(tmp_path / "tests", conftest=GATES[gate], test_a="def test_a(): pass\ndef test_b(): assert 0")
    (tmp_path / "matrix.toml").write_text(stack_toml())
    (tmp_path / "expectations.toml").write_text('[[failure]]\ntest = "test_a.py::test_b"\nreason = "it is known"')
    options = [f"--python={stack_python}", f"--suite={suite}", "--variant=baseline", "--cpus=1", "--out=out"]
    done = cli("here", *options, cwd=tmp_path)
    [cell] = cells_in(tmp_path / "out")
    assert (done.returncode, cell["status"], by_id(cell)["test_a.py::test_b"]["verdict"]) == (1, "fail", "known")
    assert "conftest.py failed the run" in cell["reason"]
