"""`--ray` on a real cluster of two nodes. Only the second node's CANN and chips are fake."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys

import psutil
import pytest

from ascend_matrix.checks.environment import inspect_environment
from ascend_matrix.files import home
from benchmarks.stack import first_stack
from selftests.support import fake_host, ray_cluster
from selftests.support.projects import FIRST, by_id, cells_in, stack_toml, wait_until, write_suite

SUITE = """
    import importlib.util, json, os, pathlib, time
    import library, test_common

    def test_the_project_came_along(from_conftest):
        assert (library.ANSWER, test_common.OWN, from_conftest) == (42, True, "conftest")

    def test_wrong():
        assert library.ANSWER == 41

    def test_where():
        seen = {"file": __file__, "environ": dict(os.environ), "has_ray": bool(importlib.util.find_spec("ray"))}
        host, node = pathlib.Path(os.environ["FAKE_HOST"]), os.environ["FAKE_NODE"]
        flag = os.environ.get("TRITON_ALL_BLOCKS_PARALLEL")
        (host / f"draft-{os.getpid()}").write_text(json.dumps(seen | {"pid": os.getpid()}))
        (host / f"draft-{os.getpid()}").rename(host / f"{node}-{flag}.json")
        if node == "lab" and (host / "doomed").exists():
            time.sleep(280)
"""
OUTCOMES = {"test_the_project_came_along": "passed", "test_wrong": "failed", "test_where": "passed"}


@pytest.fixture
def host(tmp_path_factory):
    return tmp_path_factory.mktemp("host")


@pytest.fixture
def cluster(host, stack_python, cli):
    """One for each test, since a test may kill a node."""
    site_packages = inspect_environment(stack_python).site_packages
    fake_host.add_toolkit(fake_host.install_cann(host / "Ascend", "8.5.0"), site_packages)
    chips = fake_host.container(host, [4, 5])
    printed = cli("plan", "--labels", "--cann-prefix", host / "Ascend", env=chips).stdout.strip()
    labels = dict(pair.split("=") for pair in printed.split(","))
    lab = {"env_vars": {"FAKE_HOST": str(host), "FAKE_NODE": "lab", **chips}, "resources": {"NPU": 2}, "labels": labels}
    with ray_cluster.started({"env_vars": {"FAKE_HOST": str(host), "FAKE_NODE": "head"}}, lab) as running:
        yield running


@pytest.fixture
def project(tmp_path):
    """Its stacks have the first stack's wheels, and so its environment."""
    conftest = "import pytest\n@pytest.fixture\ndef from_conftest(): return 'conftest'"
    write_suite(tmp_path, library="ANSWER = 42", conftest=conftest)
    write_suite(tmp_path / "tests", test_it=SUITE, test_common="OWN = True")
    (tmp_path / "matrix.toml").write_text(f'[suite]\npath = "tests"\n{stack_toml()}{stack_toml("other", cann="9.1.0")}')
    (tmp_path / "constraints").mkdir()
    shutil.copy(first_stack().lock, tmp_path / "constraints")
    return tmp_path


def seen_on(host, node, flag=None):
    return json.loads((host / f"{node}-{flag}.json").read_text())


def outcomes(cell):
    return {name.partition("::")[2]: test["outcome"] for name, test in by_id(cell).items()}


def test_the_cluster_talks_on_loopback_only(cluster):
    processes = psutil.Process(cluster.raylets[0]).parent().children(recursive=True)
    ends = [end for process in processes for one in process.net_connections() for end in (one.laddr, one.raddr) if end]
    assert {end.ip.removeprefix("::ffff:") for end in ends} == {"127.0.0.1"}


def test_a_cell_goes_to_the_node_with_its_cann_and_another_is_not_run(cluster, host, project, cli):
    options = [
        "--ray",
        cluster.address,
        "--out=out",
        "--verbose",
        "--variant=baseline",
        "--evidence=npu",
        f"--lock-dir={host}/locks",
    ]
    options += [f"--cann-prefix={host / 'Ascend'}", "--cann-prefix=/only/on/other/hosts"]
    done = cli("matrix", *options, cwd=project, env=cluster.environ)

    served, unserved = cells_in(project / "out")
    assert (served["evidence"], outcomes(served)) == ("npu", OUTCOMES), done.stderr
    assert unserved["status"] == "not_run"
    assert "No node has the label cann-9.1.0" in unserved["reason"]
    assert done.stderr.index("other/baseline: not_run") < done.stderr.index("running on")
    seen = seen_on(host, "lab")
    assert (
        served["provenance"]["device"] == f"chip {4 + int(seen['environ']['ASCEND_RT_VISIBLE_DEVICES'])} (Ascend910B4)"
    )
    assert seen["file"].startswith(str(home() / "shipped"))
    assert not seen["has_ray"]
    assert not [name for name in seen["environ"] if name.startswith("RAY_")]
    assert served["provenance"]["suite"] == str(project / "tests")
    assert "shipped" not in served["provenance"]["rerun"]
    assert "assert 42 == 41" in (project / "out" / served["logs"] / "pytest.log").read_text()


def test_a_lost_node_costs_only_its_own_cell_which_runs_again(cluster, host, project):
    (host / "doomed").touch()
    command = [sys.executable, "-m", "ascend_matrix", "stack", FIRST, "--ray", cluster.address, "--out=out"]
    command += ["--verbose", "--evidence=host", "--variant=baseline", "--variant=all-blocks-parallel"]
    env = os.environ | cluster.environ
    with subprocess.Popen(command, cwd=project, env=env, stderr=subprocess.PIPE, text=True) as run:
        wait_until(lambda: any(host.glob("lab-*.json")) or run.poll() is not None)
        orphan = json.loads(next(host.glob("lab-*.json")).read_text())["pid"]
        os.kill(cluster.raylets[1], signal.SIGKILL)
        said = run.communicate(timeout=280)[1]

    assert [outcomes(cell) for cell in cells_in(project / "out")] == [OUTCOMES, OUTCOMES], said
    assert (said.count("It runs again."), said.count(": running on")) == (1, 3)
    assert {seen_on(host, "head", flag)["environ"]["FAKE_NODE"] for flag in (None, 1)} == {"head"}
    wait_until(lambda: not psutil.pid_exists(orphan) or psutil.Process(orphan).status() == "zombie", seconds=30)


def test_a_wrong_address_is_refused_before_anything_is_written(project, cli):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        closed = f"127.0.0.1:{deaf.getsockname()[1]}"
        for address, cause in {closed: "refused", "local": "not HOST:PORT", f"ray://{closed}": "Ray Client"}.items():
            done = cli("matrix", "--ray", address, cwd=project)
            assert (done.returncode, cause in done.stderr) == (2, True), done.stderr
    assert not (project / "results").exists()


def test_a_node_without_the_repository_runs_what_changed_selected(cluster, project, cli):
    write_suite(project / "tests", test_other="def test_other(): pass")
    for words in ("init -q", "add -A", "-c user.name=t -c user.email=t@example.invalid commit -qm first"):
        subprocess.run(["git", *words.split()], cwd=project, check=True)
    write_suite(project / "tests", test_other="def test_other(): assert False")
    options = ["--ray", cluster.address, "--out=out", "--evidence=host", "--variant=baseline", "--changed=HEAD"]
    done = cli("stack", FIRST, *options, cwd=project, env=cluster.environ)
    (cell,) = cells_in(project / "out")
    assert (outcomes(cell), cell["filtered"]) == ({"test_other": "failed"}, True), done.stderr
