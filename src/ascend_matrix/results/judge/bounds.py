"""How badly a test failed: held against an expectation's bound, or against the same test on another side."""

import decimal
import itertools
import re
import sys
from collections.abc import Iterator, Sequence
from typing import Annotated

from pydantic import Field

from ascend_matrix.plan.toml_tables import Table, Text, among
from ascend_matrix.results.judge.patterns import compile_patterns
from ascend_matrix.results.record.records import Attempt, Failure
from ascend_matrix_plugin.shared.symptoms import Symptom

_SYMPTOMS = [symptom.value for symptom in Symptom]
_Count = Annotated[int, Field(ge=0)]
# The key of each bound, the figure of `Failure` that it limits, and that figure in words.
FIGURES = (
    ("max_wrong_values", "wrong_values", "wrong values"),
    ("max_error", "worst_error", "the worst error"),
    ("max_non_finite_values", "non_finite_values", "wrong NaNs and infinities"),
    ("max_overrun_bytes", "overrun_bytes", "bytes of overrun"),
)
# Another machine's math library moves a few values across a test's tolerance, so a drafted bound leaves a tenth.
_SLACK = 1.1
_TWO_DIGITS_UP = decimal.Context(prec=2, rounding=decimal.ROUND_UP)
_MESSAGE_CHARACTERS = 100
# Paths, addresses, numbers, and what no file can hold.
_PARTICULARS = re.compile(
    r"(?:/[\w.+-]+){2,}|\b0x[0-9a-f]+|(?<![^\W_])\d+(?:[.,]\d+)*(?:e[-+]?\d+)?|[\x00-\x1f\ud800-\udfff]"
)


def figures(failure: Failure | None) -> dict[str, float]:
    """What was measured. Where values were compared, a figure that is absent had no instance."""
    if failure is None:
        return {}
    measured = {name: getattr(failure, name) for _, name, _ in FIGURES if getattr(failure, name) is not None}
    return {"worst_error": 0, "non_finite_values": 0} | measured if failure.wrong_values is not None else measured


def without_particulars(line: str) -> str:
    """With `*` for whatever may differ from one run to the next."""
    return _PARTICULARS.sub("*", line)


def gist(test: Attempt) -> str:
    """The line that says why a test failed, without its particulars."""
    return without_particulars(test.key_line)[:_MESSAGE_CHARACTERS].strip("* ")


def spelled(figure: float) -> str:
    return f"{figure:,}" if isinstance(figure, int) else f"{figure:.4g}"


class Bound(Table):
    max_wrong_values: _Count | None = None
    max_error: Annotated[float, Field(ge=0, allow_inf_nan=False)] | None = None
    max_non_finite_values: _Count | None = None
    max_overrun_bytes: _Count | None = None
    # Text that the failure's message must hold.
    message: Text | None = None
    symptom: Annotated[str, among(*_SYMPTOMS)] | None = None

    def limits(self) -> dict[str, float]:
        return {name: getattr(self, key) for key, name, _ in FIGURES if getattr(self, key) is not None}

    def terms(self) -> Iterator[str]:
        limits = self.limits()
        yield from (f"{words} at most {spelled(limits[name])}" for _, name, words in FIGURES if name in limits)
        if self.message:
            yield f'the message "{self.message}"'
        if self.symptom:
            yield f"the symptom {self.symptom}"

    def excesses(self, test: Attempt) -> Iterator[str]:
        limits, measured = self.limits(), figures(test.failure)
        # The worst error leaves out NaNs and infinities, so a bound on it allows none unless it says so.
        implied = {"non_finite_values": 0} if "worst_error" in limits else {}
        implied |= {"overrun_bytes": 0} if limits else {}
        for _, name, words in FIGURES:
            limit = (implied | limits).get(name)
            if name in limits and name not in measured:
                yield f"{words} is bounded, and this failure has no such figure"
            elif limit is not None and not measured.get(name, 0) <= limit:
                yield f"{words}: {spelled(measured[name])}, where the bound is {spelled(limit)}"
        # A refused launch has no symptom only in results that did not record one.
        if self.symptom not in (None, test.symptom) and (test.symptom or test.kind != "launch"):
            yield f"its symptom is {test.symptom or 'none'}, and not {self.symptom}"
        if self.message and not compile_patterns([f"*{self.message}*"]).match(f"{test.message}\n{test.key_line}"):
            yield f'its message does not hold "{self.message}"'


def bound_around(tests: Sequence[Attempt]) -> Bound:
    """A bound that these failures just keep: by the figures that all of them have, else by their error."""
    measured = [figures(test.failure) for test in tests]
    worst = {
        key: max(one.get(name, 0) for one in measured)
        for key, name, _ in FIGURES
        if all(name in one for one in measured)
    }
    if not worst or any("overrun_bytes" in one and "max_overrun_bytes" not in worst for one in measured):
        if tests[0].symptom in _SYMPTOMS and len({test.symptom for test in tests}) == 1:
            return Bound(symptom=tests[0].symptom)
        alike = itertools.takewhile(lambda letters: len(set(letters)) == 1, zip(*map(gist, tests), strict=False))
        return Bound(message="".join(letters[0] for letters in alike).strip("* ") or None)
    slack = {key: int(figure * _SLACK) for key, figure in worst.items() if figure and key != "max_error"}
    if "max_error" in worst:
        error = float(_TWO_DIGITS_UP.create_decimal(worst["max_error"] * _SLACK))
        return Bound.model_validate(slack | {"max_error": min(error, sys.float_info.max)})
    return Bound.model_validate(slack)
