"""The pytest plugin of `npu` cells: one chip for each worker, and a device fault on the test that caused it."""

import os
import signal
import sys
from collections.abc import Generator
from contextlib import suppress
from typing import Any

import pytest

from ascend_matrix_plugin.shared import npu_smi, variables
from ascend_matrix_plugin.shared.exceptions import CHIP_FAULT, DeviceFault, text_of

_PIN = f"import os, {variables.__name__} as own; own.set_variables(channel.receive()); channel.send(os.getpid())"
_FAULTED = pytest.StashKey[bool]()
_EXIT_AFTER_FAULT = 75
_XDIST_CHANGED = (
    "This pytest-xdist no longer obeys `_max_worker_restart`, so a worker could land on a broken chip. "
    "Upgrade ascend-matrix, or install an earlier pytest-xdist."
)


class _Pool:
    """Runs in the xdist controller, and hands each worker a chip that no live worker has."""

    def __init__(self, leased: str) -> None:
        ids = (entry.split(":") for entry in leased.split(","))
        self._slots = {logical_id: (int(card), int(chip)) for logical_id, card, chip in ids}
        self._free = list(self._slots)
        self._workers: dict[str, tuple[str, int]] = {}

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_setupnodes(self, config: pytest.Config, specs: list[Any]) -> None:
        if not hasattr(config.pluginmanager.getplugin("dsession"), "_max_worker_restart"):
            raise pytest.UsageError(_XDIST_CHANGED)
        if len(specs) > len(self._free):
            raise pytest.UsageError(f"{len(specs)} workers cannot share {len(self._free)} leased chips. Leave out -n.")

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_newgateway(self, gateway: Any) -> None:
        if not self._free:
            raise pytest.UsageError(_XDIST_CHANGED)
        # The worker has not even imported pytest yet, so no conftest can reach a device first.
        logical_id = self._free.pop(0)
        channel = gateway.remote_exec(_PIN)
        channel.send({npu_smi.VISIBLE_DEVICES: logical_id})
        self._workers[gateway.id] = logical_id, channel.receive()
        channel.waitclose()

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any, error: object) -> None:
        if error is None or node.gateway.id not in self._workers:
            return
        logical_id, pid = self._workers.pop(node.gateway.id)
        # A worker can lose its channel and live on. WNOWAIT leaves the exit status to execnet.
        with suppress(ProcessLookupError, ChildProcessError):
            os.kill(pid, signal.SIGKILL)
            os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)
        if npu_smi.staying_unhealthy(os.environ, [self._slots[logical_id]]):
            # xdist has no hook that declines a replacement. At this limit it lets the others finish what they hold;
            # the runner then starts pytest again on the chips that are left.
            node.config.pluginmanager.getplugin("dsession")._max_worker_restart = 0
        else:
            self._free.append(logical_id)


def pytest_configure(config: pytest.Config) -> None:
    leased = os.environ.get(npu_smi.LEASED_CHIPS)
    if leased and not hasattr(config, "workerinput"):
        config.pluginmanager.register(_Pool(leased))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, None, None]:
    try:
        return (yield)
    except RuntimeError as error:
        if CHIP_FAULT.search(text_of(error)):
            raise _fault(item, error) from error
        raise
    finally:
        _synchronize(item)


# Fixtures launch kernels too.
pytest_runtest_setup = pytest_runtest_teardown = pytest_runtest_call


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_protocol(item: pytest.Item) -> Generator[None, object, object]:
    result = yield
    if _FAULTED in item.stash:
        # The result is on disk. An orderly exit would wait for the device, in torch_npu's exit handler.
        os._exit(_EXIT_AFTER_FAULT)
    return result


def _synchronize(item: pytest.Item) -> None:
    """Launches are queued, so without this a fault would surface in a later test."""
    npu = getattr(sys.modules.get("torch_npu"), "npu", None)
    if npu is None or _FAULTED in item.stash or not npu.is_initialized():
        return
    try:
        npu.synchronize()
    except RuntimeError as error:
        raise _fault(item, error) from error


def _fault(item: pytest.Item, error: RuntimeError) -> DeviceFault:
    item.stash[_FAULTED] = True
    return DeviceFault(text_of(error))
