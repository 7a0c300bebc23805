"""Explains a failed test from its launches.

`SecondOpinion` names the layer at fault, by running them on the compiler's input. `WrongValues` says which elements
differ, and which program and store wrote the first of them.
"""

from collections.abc import Generator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import pytest
from _pytest.runner import runtestprotocol

from ascend_matrix_plugin.hooks import choices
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

    # Registered after `Outcomes`, so that it sees what that has left.
    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, item: pytest.Item) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        # A teardown between two autotune choices is not the test's last.
        if report.when == "teardown" and self._running and choices.JUDGING not in item.stash:
            running, self._running = self._running, None
            finding = _judge(*running)
            # A plugin may run the test again.
            self._running = running
            if finding:
                # pytest prints this below the failure, provided that its title has the word "teardown".
                report.sections.append(("whose fault, as found after teardown", finding))
        return report


def _judge(item: pytest.Item, nextitem: pytest.Item | None, journal: "Journal") -> str | None:
    try:
        layer = _layer(item.stash[ENDING], journal)
    except Exception as error:
        # The test's own result stands. Ours must not count against the next test.
        observations.collect()
        return f"ascend-matrix could not tell: {error!r}"
    if layer == "compiler" and item.stash[ENDING].kind != "launch" and _fails_on_linalg(item, nextitem):
        # The executors differ, but not in what the test complains of, as where masked lanes are undefined.
        layer = "lowering" if item.stash[ENDING].kind == "mismatch" else None
    item.stash[NOTICED].layer = layer
    names_its_culprit = (item.stash[ENDING].failure or {}).get("culprit")
    return _FINDINGS[layer] if layer and not names_its_culprit else None


def _layer(ending: Ending, journal: "Journal") -> str | None:
    if ending.outcome != "failed" or ending.kind == "compile":
        return None
    figures = ending.failure or {}
    if figures.get("culprit"):
        # The finding knows better: `linalg` would not see a race at all.
        return "compiler" if figures["culprit"] == Culprit.COMPILER else "lowering"
    if ending.kind == "launch":
        # On `linalg` no program can wait for another, or race with it.
        is_unseen = figures.get("symptom") in (Symptom.DEADLOCK, Symptom.PROGRAM_RACE)
        return None if is_unseen else journal.layer_of_finding()
    # No rounding makes a NaN, or writes past the end.
    beyond_rounding = figures.get("non_finite_values") or figures.get("overrun_bytes")
    layer = journal.layer_of_wrong_values(float("inf") if beyond_rounding else figures.get("worst_error"))
    # An error such as a missing package's need not come from any kernel.
    return layer if ending.kind == "mismatch" or layer == "compiler" else None


def _fails_on_linalg(item: pytest.Item, nextitem: pytest.Item | None) -> bool:
    """It may draw other inputs this time, so this can clear the compiler but never convict it."""
    from ascend_matrix_plugin.host.launch.runner import forced

    first = item.stash[ENDING], item.stash[NOTICED], list(item.user_properties)
    choices.forget_fixtures(item)
    with forced("linalg"):
        runtestprotocol(item, log=False, nextitem=nextitem)
    outcome = item.stash[ENDING].outcome
    item.stash[ENDING], item.stash[NOTICED], item.user_properties[:] = first
    return outcome == "failed"


class WrongValues:
    # Registered after `Outcomes`, so that it sees what that has left.
    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        # They import torch, which xdist's controller does not need.
        from ascend_matrix_plugin.host.launch import replay, wrong_values
        from ascend_matrix_plugin.host.torch import comparisons

        report = yield
        ending = item.stash[ENDING]
        if not (call.when == "call" and call.excinfo and report.failed and ending.kind == "mismatch"):
            return report
        comparison = comparisons.last
        if type(call.excinfo.value) is AssertionError and "compared" in vars(call.excinfo.value):
            got, wrong = vars(call.excinfo.value)["compared"]
            comparison = comparisons.Comparison((got,), wrong)
        if comparison and replay.journal:
            try:
                text = wrong_values.explain(comparison, replay.journal)
            except Exception as error:
                # The test's own failure matters more than our account of it.
                text = f"ascend-matrix could not trace the wrong values: {error!r}"
            report.sections.append(("wrong values", text))
            item.stash[ENDING] = replace(ending, message=f"{ending.message}\n{text}")
        return report
