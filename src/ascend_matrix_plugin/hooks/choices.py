"""Where autotune configurations write different values, run the test again with each: a chip may choose any."""

from typing import Any, NamedTuple

import pytest
from _pytest.runner import call_and_report

from ascend_matrix_plugin.shared import observations
from ascend_matrix_plugin.shared.variables import with_variables

# In a test's stash while it runs again.
JUDGING = pytest.StashKey[bool]()


class Objection(NamedTuple):
    """`report` is the test's failure with one of the configurations, or None if the test could not judge them."""

    text: str
    report: pytest.TestReport | None = None


def judge(item: pytest.Item) -> Objection | None:
    """Call it between a test's pass and its teardown."""
    noticed, properties = observations.collect(), list(item.user_properties)
    item.stash[JUDGING] = True
    judged = []
    try:
        for choice, disagreement in noticed.choices.items():
            report = _run_again(item, choice)
            if report.passed:
                # A test may take its result from a wider fixture or a cache, and then launches nothing this time.
                judged.append(observations.current().made_the_choice)
                continue
            if report.when == "teardown":
                return Objection("The teardown failed before the test could run with another configuration", report)
            # Only a test that can pass a second time at all says something about the configuration.
            if report.failed and _run_again(item, "").passed:
                return Objection(f"{disagreement}. A chip may choose the first, and then the test fails", report)
            return Objection(f"{disagreement}. The test cannot be repeated to tell whether both are right")
        if all(judged):
            # The test cannot tell them apart, as with a scratch buffer. The warnings stay.
            noticed.hazards = [(kind, text) for kind, text in noticed.hazards if text not in noticed.disagreements]
        return None
    finally:
        del item.stash[JUDGING]
        observations.collect(then=noticed)
        item.user_properties[:] = properties


def forget_fixtures(item: Any) -> None:
    """After a teardown, so that the next setup makes new ones."""
    if hasattr(item, "_initrequest"):
        item._initrequest()


def _run_again(item: Any, choice: str) -> pytest.TestReport:
    """With new fixtures of the test's own, which stay set up for the teardown that pytest has yet to make."""
    report = call_and_report(item, "teardown", log=False, nextitem=item.parent)
    forget_fixtures(item)
    with with_variables({observations.CHOICE: choice}):
        setup = call_and_report(item, "setup", log=False)
        if report.failed or not setup.passed:
            return report if report.failed else setup
        return call_and_report(item, "call", log=False)
