from selftests.support.projects import FIRST, LAUNCHING, by_id, cells_in, write_suite


def test_here_runs_in_an_existing_environment_and_leaves_it_alone(cli, stack_python, tmp_path):
    def files():
        return set(stack_python.parents[1].glob("lib/*/site-packages/*"))

    before = files()
    suite = write_suite(tmp_path / "suite", test_a=f"{LAUNCHING}\ndef test_b(): assert False")
    options = [f"--python={stack_python}", f"--suite={suite}", "--variant=BASELINE", "--cpus=1", "--out=out"]
    done = cli("here", *options, "--", "test_a.py::test_a", cwd=tmp_path)
    [cell] = cells_in(tmp_path / "out")
    assert done.returncode == 0, done.stderr
    assert (cell["stack"], cell["evidence"], list(by_id(cell))) == (FIRST, "host", ["test_a.py::test_a"])
    assert files() == before


def test_npu_evidence_never_falls_back(cli, tmp_path):
    done = cli("stack", FIRST, "--evidence=npu", f"--cann-prefix={tmp_path}", "--out=out", cwd=tmp_path)
    cells = cells_in(tmp_path / "out")
    assert (done.returncode, {(cell["status"], cell["evidence"]) for cell in cells}) == (1, {("not_run", "none")})
    assert "CANN 8.5.0 is not installed" in cells[0]["reason"]
