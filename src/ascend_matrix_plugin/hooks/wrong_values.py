"""Adds to a failed comparison which elements differ, and which program and store wrote the first of them."""

from collections.abc import Generator
from dataclasses import replace

import pytest

from ascend_matrix_plugin.hooks.outcomes import ENDING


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
