"""Names the layer at fault for a test that failed on the compiler's output, by running its launches on the input."""

import warnings
from collections.abc import Generator
from typing import TYPE_CHECKING, Any

import pytest
from _pytest.runner import runtestprotocol

from ascend_matrix_plugin.hooks.outcomes import ENDING, NOTICED, Ending
from ascend_matrix_plugin.host.contract import Culprit
from ascend_matrix_plugin.shared import observations
from ascend_matrix_plugin.shared.symptoms import Symptom

if TYPE_CHECKING:
    from ascend_matrix_plugin.host.launch.replay import Journal

_FINDINGS = {
    "compiler": "The same launch differs on the Ascend compiler's input, so report this fault to AscendNPU-IR.",
    "lowering": "The test fails on the Ascend compiler's input too, so the kernel or triton-ascend is at fault.",
}


class SecondOpinion:
    _running: "tuple[pytest.Item, pytest.Item | None, Journal] | None" = None

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item, nextitem: pytest.Item | None) -> Generator[None, Any, Any]:
        # It imports torch, which xdist's controller does not need.
        from ascend_matrix_plugin.host.launch import replay

        with replay.noting() as journal:
            self._running = item, nextitem, journal
            return (yield)

    # A wrapper, so that it comes before whoever records the result.
    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_logfinish(self) -> Generator[None, None, None]:
        running, self._running = self._running, None
        if running and NOTICED in running[0].stash:
            _judge(*running)
        return (yield)


def _judge(item: pytest.Item, nextitem: pytest.Item | None, journal: "Journal") -> None:
    try:
        layer = _layer(item.stash[ENDING], journal)
    except observations.ExecutorFault:
        # The test's own result stands. Ours must not count against the next test.
        observations.collect()
        return
    if layer == "compiler" and item.stash[ENDING].kind != "launch" and _fails_on_linalg(item, nextitem):
        # The executors differ, but not in what the test complains of, as where masked lanes are undefined.
        layer = "lowering" if item.stash[ENDING].kind == "mismatch" else None
    item.stash[NOTICED].layer = layer
    if layer and not (item.stash[ENDING].failure or {}).get("culprit"):
        line = (item.location[1] or 0) + 1
        message = warnings.WarningMessage(RuntimeWarning(_FINDINGS[layer]), RuntimeWarning, str(item.path), line)
        details = {"warning_message": message, "when": "runtest", "nodeid": item.nodeid, "location": None}
        item.ihook.pytest_warning_recorded.call_historic(kwargs=details)


def _layer(ending: Ending, journal: "Journal") -> str | None:
    if ending.outcome != "failed" or ending.kind == "compile":
        return None
    figures = ending.failure or {}
    if figures.get("culprit"):
        # The finding knows better: `linalg` would not see a race at all.
        return "compiler" if figures["culprit"] == Culprit.COMPILER else "lowering"
    if ending.kind == "launch":
        # `linalg` would wait for ever.
        return None if figures.get("symptom") == Symptom.DEADLOCK else journal.layer_of_finding()
    # No rounding makes a NaN, or writes past the end.
    beyond_rounding = figures.get("non_finite_values") or figures.get("overrun_bytes")
    layer = journal.layer_of_wrong_values(float("inf") if beyond_rounding else figures.get("worst_error"))
    # An error such as a missing package's need not come from any kernel.
    return layer if ending.kind == "mismatch" or layer == "compiler" else None


def _fails_on_linalg(item: pytest.Item, nextitem: pytest.Item | None) -> bool:
    """It may draw other inputs this time, so this can clear the compiler but never convict it."""
    from ascend_matrix_plugin.host.launch.runner import forced

    first = item.stash[ENDING], item.stash[NOTICED], list(item.user_properties)
    with forced("linalg"):
        runtestprotocol(item, log=False, nextitem=nextitem)
    outcome = item.stash[ENDING].outcome
    item.stash[ENDING], item.stash[NOTICED], item.user_properties[:] = first
    return outcome == "failed"
