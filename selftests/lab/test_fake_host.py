"""From nox to the report, on a host with two CANN trees and four chips. Only CANN and the chips are fake."""

import json
import os
import shutil
import subprocess
import sys
import time

import pytest

from ascend_matrix.checks.environment import inspect_environment
from ascend_matrix.lab.cann import activate, find_installs
from benchmarks.stack import first_stack
from selftests.support import fake_host
from selftests.support.fake_host import write

SUITE = """
import json, os, pathlib, time, pytest
from torch_npu import npu

HOST, RUN = pathlib.Path(os.environ["FAKE_HOST"]), os.environ["FAKE_RUN"]

@pytest.mark.parametrize("number", range(8))
def test_chip(number):
    seen = {"chip": npu.physical_id(), "environ": dict(os.environ)}
    (HOST / f"{RUN}-{os.getpid()}.json").write_text(json.dumps(seen))
    # The first run keeps its chips until the second has ended.
    while RUN == "first" and not (HOST / "second-ended").exists():
        time.sleep(0.1)

def test_fault():
    if RUN == "first" and os.environ.get("TRITON_ALL_BLOCKS_PARALLEL") == "1":
        npu.launch_faulty_kernel(leaves_health="Critical")

@pytest.mark.parametrize("number", range(12))
def test_afterwards(number):
    npu.physical_id()
    npu.synchronize()
"""


@pytest.fixture
def project(tmp_path):
    """A user's project with a stack for each CANN. Both have the first stack's wheels, and so its environment."""
    stack, folder = first_stack(), tmp_path / "project"
    write(folder / "noxfile.py", "from ascend_matrix.sessions import register\nregister(__file__)\n")
    write(folder / "tests" / "test_device.py", SUITE)
    write(folder / "expectations.toml", '[[excuse]]\nkind = "no_kernel"\nreason = "The fake chips run none."\n')
    (folder / "constraints").mkdir()
    wheels = "".join(
        f'{key} = "{getattr(stack.pins, key)}"\n' for key in ("python", "triton_ascend", "torch", "torch_npu")
    )
    canns = {"new": "8.5.0", "old": "8.3.RC1", "shadowed": "8.2.RC1"}
    write(
        folder / "matrix.toml", "".join(f'[stacks.{name}]\n{wheels}cann = "{cann}"\n' for name, cann in canns.items())
    )
    for name in canns:
        shutil.copy(stack.lock, folder / "constraints" / f"{name}.txt")
    return folder


def start(project, name, variables, *options):
    host = project.parent
    command = [sys.executable, "-m", "nox", "-s", "matrix", "--", "--suite", "tests", "--out", name, "--timeout", "200"]
    command += ["--cann-prefix", host / "Ascend", "--lock-dir", host / "locks", *options]
    environ = {key: value for key, value in os.environ.items() if not key.startswith(("ASCEND_RT", "PYTEST_"))}
    environ |= {**variables, "FAKE_HOST": str(host), "FAKE_RUN": name}
    with (host / f"{name}.log").open("w") as log:
        return subprocess.Popen(command, cwd=project, env=environ, stdout=log, stderr=subprocess.STDOUT)


def cells(project, name):
    return json.loads((project / name / "results.json").read_text())["cells"]


def workers(host, name):
    return [json.loads(path.read_text()) for path in host.glob(f"{name}-*.json")]


def test_two_runs_in_two_containers_share_four_chips(project, stack_python, tmp_path):
    site_packages = inspect_environment(stack_python).site_packages
    new, old = (
        fake_host.add_toolkit(fake_host.install_cann(tmp_path / "Ascend", version), site_packages)
        for version in ("8.5.0", "8.3.RC1")
    )
    variants = ["--variant", "baseline", "--variant", "all-blocks-parallel"]
    first = start(
        project, "first", fake_host.container(tmp_path, [0, 1, 2, 3]), "--stack", "new", "--cpus", "3", *variants
    )
    try:
        while len(list(tmp_path.glob("first-*.json"))) < 3:
            assert first.poll() is None, (tmp_path / "first.log").read_text()
            time.sleep(0.2)
        # This caller has the wrong CANN sourced, a flag set, and knows chips 2 and 3 as 0 and 1.
        caller = {
            name: activate(*find_installs([new])).environ[name]
            for name in ("ASCEND_HOME_PATH", "LD_LIBRARY_PATH", "PYTHONPATH")
        }
        caller |= {**fake_host.container(tmp_path, [2, 3]), "TRITON_ALL_BLOCKS_PARALLEL": "1"}
        second = start(project, "second", caller, "--stack", "old", "--cpus", "2", "--evidence", "npu", *variants[:2])
        assert second.wait() == 0, (tmp_path / "second.log").read_text()
    finally:
        write(tmp_path / "second-ended", "")
        first.wait()

    (worker,) = workers(tmp_path, "second")
    assert (worker["chip"], worker["environ"]["ASCEND_RT_VISIBLE_DEVICES"]) == (3, "1")
    assert os.path.realpath(worker["environ"]["ASCEND_HOME_PATH"]) == str(old)
    assert str(new) not in json.dumps(worker["environ"])
    assert "TRITON_ALL_BLOCKS_PARALLEL" not in worker["environ"]
    (cell,) = cells(project, "second")
    # The fake chips run no kernel, and so cannot earn a `pass`.
    assert (cell["evidence"], cell["status"], cell["chip"]) == ("npu", "partial", "Ascend910B4")
    assert {"c++", "torch-build", "helper", "launcher", "cann-symbols"} <= {check["name"] for check in cell["checks"]}
    assert (cell["provenance"]["driver"], cell["provenance"]["device"]) == ("25.3.rc1", "chip 3 (Ascend910B4)")

    names = ("ASCEND_HOME_PATH", "ASCEND_RT_VISIBLE_DEVICES", "TRITON_ALL_BLOCKS_PARALLEL")
    seen = {(worker["chip"], *map(worker["environ"].get, names)) for worker in workers(tmp_path, "first")}
    assert seen == {(chip, str(new), str(chip), flag) for chip in range(3) for flag in (None, "1")}
    baseline, faulted = cells(project, "first")
    assert (first.returncode, baseline["status"], faulted["status"]) == (1, "partial", "fail")
    failures = [(test["id"], test["kind"]) for test in faulted["tests"] if test["outcome"] != "passed"]
    assert (len(faulted["tests"]), failures) == (21, [("test_device.py::test_fault", "device")])
    assert any("Fault of the lab" in warning and "'Critical'" in warning for warning in faulted["warnings"])
    assert "Fault of the lab" in (project / "first" / "index.html").read_text()
    assert "npu" in (project / "second" / "table.md").read_text()


def test_npu_evidence_never_falls_back(project, tmp_path):
    for version in ("8.2.RC1", "8.3.RC1"):
        fake_host.install_cann(tmp_path / "Ascend", version)
    run = start(project, "out", fake_host.container(tmp_path, []), "--evidence", "npu", "--variant", "baseline")
    assert run.wait() == 1
    assert {(cell["status"], cell["evidence"]) for cell in cells(project, "out")} == {("not_run", "none")}
    reasons = {cell["stack"]: cell["reason"] for cell in cells(project, "out")}
    assert "CANN 8.5.0 is not installed" in reasons["new"]
    assert "lists no chip" in reasons["old"]
    assert "activates CANN 8.3.RC1" in reasons["shadowed"]


def test_busy_chips_are_no_reason_to_fall_back_to_the_host(project, tmp_path):
    fake_host.install_cann(tmp_path / "Ascend", "8.5.0")
    said = "dcmi model initialized failed, because the device is used. ret is -8020"
    write(tmp_path / "bin" / "npu-smi", f"#!/bin/sh\necho {said}; exit 172").chmod(0o755)
    path = {"PATH": f"{tmp_path / 'bin'}:{os.environ['PATH']}"}
    assert start(project, "out", path, "--stack", "new", "--variant", "baseline").wait() == 1
    (cell,) = cells(project, "out")
    assert (cell["status"], cell["evidence"]) == ("not_run", "none") and "chips are busy" in cell["reason"]
