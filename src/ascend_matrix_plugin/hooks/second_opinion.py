"""Runs a test that failed on the compiler's output again on its input, which tells the layer at fault."""

import random
import sys
import warnings
from collections.abc import Generator
from typing import Any

import pytest
from _pytest.runner import runtestprotocol

from ascend_matrix_plugin.hooks.outcomes import ENDING, NOTICED
from ascend_matrix_plugin.host.launch.runner import forced

_FINDINGS = {
    "compiler": "The test passes on the Ascend compiler's input, so report this fault to AscendNPU-IR.",
    "lowering": "The test fails on the Ascend compiler's input too, so the kernel or triton-ascend is at fault.",
}


def _generators() -> list[tuple[Any, Any]]:
    """How to get and set each state from which a test may draw its inputs."""
    torch, numpy = sys.modules.get("torch"), sys.modules.get("numpy")
    found = [(random.getstate, random.setstate)]
    found += [(torch.get_rng_state, torch.set_rng_state)] if torch else []
    return found + ([(numpy.random.get_state, numpy.random.set_state)] if numpy else [])


class SecondOpinion:
    def __init__(self) -> None:
        self._running: tuple[pytest.Item, pytest.Item | None, list[tuple[Any, Any]]] | None = None

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item, nextitem: pytest.Item | None) -> Generator[None, Any, Any]:
        self._running = item, nextitem, [(restore, get()) for get, restore in _generators()]
        return (yield)

    # A wrapper, so that it comes before whoever records the result.
    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_logfinish(self) -> Generator[None, None, None]:
        running, self._running = self._running, None
        if running:
            self._judge(*running)
        return (yield)

    def _judge(self, item: pytest.Item, nextitem: pytest.Item | None, states: list[tuple[Any, Any]]) -> None:
        ending, noticed = item.stash.get(ENDING, None), item.stash.get(NOTICED, None)
        if not (ending and noticed and ending.outcome == "failed" and noticed.ran_on_hivm) or ending.kind == "compile":
            return
        properties = list(item.user_properties)
        for restore, state in states:
            restore(state)
        with forced("linalg"):
            runtestprotocol(item, log=False, nextitem=nextitem)
        again = item.stash[ENDING]
        # An error that the test raises on both, such as a missing package's, need not come from any kernel.
        if again.kind != "exception":
            noticed.layer = {"passed": "compiler", "failed": "lowering"}.get(again.outcome)
        item.stash[ENDING], item.stash[NOTICED], item.user_properties[:] = ending, noticed, properties
        if noticed.layer:
            finding = RuntimeWarning(_FINDINGS[noticed.layer])
            message = warnings.WarningMessage(finding, RuntimeWarning, str(item.path), (item.location[1] or 0) + 1)
            details = {"warning_message": message, "when": "runtest", "nodeid": item.nodeid, "location": None}
            item.ihook.pytest_warning_recorded.call_historic(kwargs=details)
