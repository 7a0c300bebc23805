"""The plugin in real pytest and xdist processes. Only the device is fake, and it refuses a second live process."""

import json
import os
import subprocess
import sys

import pytest

from ascend_matrix.lab.chips import find_chips
from ascend_matrix.lab.leases import lease
from selftests.support.fake_host import PARTS, write

CONFTEST = """
import json, os, pytest
from torch_npu import npu

@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    if call.when == "call" or call.excinfo:
        error = call.excinfo.typename if call.excinfo else None
        seen = {"test": item.name, "error": error, "pid": os.getpid()}
        seen |= {"chip": npu.physical_id(), "count": npu.device_count()}
        with open("seen.jsonl", "a") as file:
            print(json.dumps(seen), file=file)
    return (yield)
"""
BYSTANDERS = """
@pytest.mark.parametrize("number", range(12))
def test_bystander(number):
    npu.physical_id()
    npu.synchronize()
"""


@pytest.fixture
def run(see_chips, tmp_path):
    def run_pytest(tests, workers, chips=(4, 5), conftest=""):
        see_chips(list(chips))
        write(tmp_path / "conftest.py", CONFTEST + conftest)
        write(tmp_path / "test_it.py", f"import os, pytest\nfrom torch_npu import npu\n{tests}{BYSTANDERS}")
        plugins = ["-p", "xdist.plugin", "-p", "ascend_matrix_plugin.hooks.npu_workers"]
        with lease(find_chips(os.environ), len(chips), tmp_path / "locks") as held:
            env = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
            env |= {**held.environ, "PYTHONPATH": str(PARTS), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
            command = [sys.executable, "-m", "pytest", *plugins, "-n", str(workers)]
            done = subprocess.run(command, env=env, cwd=tmp_path, capture_output=True, text=True, timeout=120)
        log = tmp_path / "seen.jsonl"
        return done, [json.loads(line) for line in log.read_text().splitlines()] if log.exists() else []

    return run_pytest


def errors(seen):
    return {one["test"]: one["error"] for one in seen if one["error"]}


def test_a_fault_lands_on_its_own_test_and_the_next_worker_takes_that_chip(run):
    tests = """
def test_queued():
    npu.launch_faulty_kernel()

def test_noticed():
    npu.launch_faulty_kernel()
    npu.synchronize()

@pytest.fixture
def faulty_teardown():
    yield
    npu.launch_faulty_kernel()

def test_teardown(faulty_teardown):
    pass

def test_crash():
    npu.physical_id()
    os._exit(1)

def test_plain_failure():
    raise RuntimeError("error code is 107000")
"""
    _, seen = run(tests, workers=2)
    faults = dict.fromkeys(("test_queued", "test_noticed", "test_teardown"), "DeviceFault")
    assert errors(seen) == {**faults, "test_plain_failure": "RuntimeError"}
    assert sum(one["test"].startswith("test_bystander") for one in seen) == 12
    assert {one["count"] for one in seen} == {1}
    assert {one["chip"] for one in seen} == {4, 5}
    assert len({one["pid"] for one in seen if one["test"] in faults}) == 3


def test_no_worker_is_put_on_a_chip_that_stays_unhealthy(run):
    done, seen = run("def test_wreck():\n    npu.launch_faulty_kernel(leaves_health='Critical')\n", workers=2)
    assert errors(seen) == {"test_wreck": "DeviceFault"}
    wrecked = next(one["chip"] for one in seen if one["error"])
    assert [one["test"] for one in seen if one["chip"] == wrecked] == ["test_wreck"]
    assert done.returncode == pytest.ExitCode.TESTS_FAILED, done.stdout


def test_more_workers_than_chips_are_refused(run):
    done, seen = run("", workers=3)
    assert (done.returncode, seen) == (pytest.ExitCode.USAGE_ERROR, [])
    assert "3 workers cannot share 2 leased chips" in done.stderr


@pytest.mark.parametrize(
    "change",
    [
        "del session._max_worker_restart",
        "type(session)._max_worker_restart = property(lambda self: None, lambda self, value: None)",
    ],
    ids=["renamed", "ignored"],
)
def test_an_xdist_whose_restart_limit_has_changed_is_refused(run, change):
    hook = "@pytest.hookimpl(tryfirst=True)\ndef pytest_sessionstart(session):\n"
    hook += f"    if session := session.config.pluginmanager.getplugin('dsession'):\n        {change}\n"
    done, _ = run("def test_wreck():\n    npu.launch_faulty_kernel(leaves_health='Critical')\n", 1, [4], hook)
    assert done.returncode == pytest.ExitCode.USAGE_ERROR and "no longer obeys" in done.stderr, done.stdout
