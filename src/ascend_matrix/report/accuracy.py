"""Accuracy, function by stack, and the geometry of the plots of error over the domain."""

import math
import re
import statistics
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from ascend_matrix.report.table import Row
from ascend_matrix.results.advise.findings import LAST_DIGITS
from ascend_matrix.results.record.grouping import grouped
from ascend_matrix.results.record.records import Accuracy, CaseResult

PLOTTED = 6
PLOT_WIDTH, PLOT_HEIGHT = 280, 120
_Curve = tuple[tuple[float, float], ...]


@dataclass(frozen=True)
class Function:
    name: str
    dtype: str
    # For each row, the worst figure over its tests and variants.
    figures: list[Accuracy | None]
    # For each figure, the index of its cell and the id of its test.
    origins: dict[int, tuple[int, str]] = field(default_factory=dict)
    # Where a test that measures no ULP failed too: its absolute error, which may be infinite, and its origin.
    beyond: dict[int, tuple[float, tuple[int, str]]] = field(default_factory=dict)

    def text(self, column: int) -> str:
        """The largest error in ULP, as far as it is known."""
        figure = self.figures[column]
        if figure is None or column not in self.beyond:
            return figure_text(figure.max_ulp) if figure else ""
        error = self.beyond[column][0]
        return "inf" if math.isinf(error) else f"{figure_text(figure.max_ulp)} or more: off by {figure_text(error)}"

    @property
    def badness(self) -> tuple[float, float]:
        """An error beyond the last digits outweighs any count of ULP."""
        errors = [error for error, _ in self.beyond.values()]
        errors += [min(one.max_abs, one.max_rel) for one in self.figures if one]
        return max((error for error in errors if error > LAST_DIGITS), default=0), self.worst

    @property
    def worst(self) -> float:
        return max(_size(figure.max_ulp) for figure in self.figures if figure)

    @property
    def has_stand_in(self) -> bool:
        return any(figure.stand_in for figure in self.figures if figure)


@dataclass(frozen=True)
class Plot:
    function: Function
    # The numbers of the rows that share a curve, and its points as SVG writes them.
    lines: list[tuple[list[int], str]]
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]


def figure_text(value: float) -> str:
    return f"{value:,.0f}" if 100 <= abs(value) < 1e6 else f"{value:.3g}"


def describe_accuracy(figure: Accuracy) -> str:
    errors = (
        (figure.max_ulp, "ULP", figure.ulp_input),
        (figure.max_abs, "absolute", figure.abs_input),
        (figure.max_rel, "relative", figure.rel_input),
    )
    worst = "; ".join(
        f"{figure_text(error)} {name}" + (f" at {given}" if given else "") for error, name, given in errors
    )
    caveat = " (the host's math library stood in: this says nothing about the stack)" if figure.stand_in else ""
    return f"{figure.function}, {figure.dtype}: {worst}{caveat}"


def _size(ulp: float) -> float:
    return math.inf if math.isnan(ulp) else ulp


def functions_of(rows: Sequence[Row]) -> list[Function]:
    """The least accurate first."""
    found: dict[tuple[str, str], Function] = {}
    for column, row in enumerate(rows):
        tests = ((entry.index, test) for entry in row.entries.values() for test in entry.cell.tests)
        for origin, figure in (((index, test.id), figure) for index, test in tests for figure in test.accuracy):
            key = figure.function, figure.dtype
            function = found.setdefault(key, Function(*key, [None] * len(rows)))
            held = function.figures[column]
            if held is None or _size(figure.max_ulp) > _size(held.max_ulp):
                function.figures[column], function.origins[column] = figure, origin
    by_name = grouped(found.values(), lambda function: function.name)
    for column, row in enumerate(rows):
        for entry in row.entries.values():
            for test in entry.cell.tests:
                if test.feature in by_name and test.kind == "mismatch" and not test.accuracy:
                    _note_failure(by_name[test.feature], column, entry.index, test)
    in_order = sorted(found.values(), key=lambda function: (function.name, function.dtype))
    return sorted(in_order, key=lambda function: function.badness, reverse=True)


def _note_failure(functions: Sequence[Function], column: int, cell: int, test: CaseResult) -> None:
    """It counts for the dtype that its parameters name, or else for all."""
    if test.failure is None:
        return
    error = math.inf if test.failure.non_finite_values else test.failure.worst_error or 0
    parameters = re.findall(r"\w+", test.id.partition("[")[2])
    names_one = any(re.fullmatch(r"b?float\d+|u?int\d+", word) for word in parameters)
    for function in functions:
        fits = function.figures[column] and (function.dtype in parameters or not names_one)
        if fits and error > function.beyond.get(column, (0, None))[0]:
            function.beyond[column] = error, (cell, test.id)


def plots_of(functions: Sequence[Function], rows: Sequence[Row]) -> list[Plot]:
    plots = []
    for function in sorted(functions, key=lambda function: -function.worst):
        curves: dict[_Curve, list[int]] = defaultdict(list)
        for row, figure in zip(rows, function.figures, strict=True):
            if figure:
                curves[tuple(sorted((x, _size(ulp)) for x, ulp in figure.curve if math.isfinite(x)))].append(row.number)
        drawable = {curve: numbers for curve, numbers in curves.items() if curve and curve[0][0] < curve[-1][0]}
        if drawable:
            plots.append(_plot(function, drawable))
        if len(plots) == PLOTTED:
            break
    return plots


def _plot(function: Function, curves: dict[_Curve, list[int]]) -> Plot:
    inputs = sorted(x for curve in curves for x, _ in curve)
    # Linear around the typical input and logarithmic beyond, which suits [-1, 1] and [1e-3, 1e30] alike.
    typical = statistics.median(abs(x) for x in inputs if x)
    left, right = (math.asinh(x / typical) for x in (inputs[0], inputs[-1]))
    largest = max((ulp for curve in curves for _, ulp in curve if math.isfinite(ulp)), default=1)
    decades = math.ceil(math.log10(min(max(largest, 10), 1e20)))

    def across(x: float) -> float:
        return round(PLOT_WIDTH * (math.asinh(x / typical) - left) / (right - left or 1), 1)

    def down(ulp: float) -> float:
        """From 0.1 ULP at the bottom to the top decade, where an infinite error is drawn too."""
        return round(PLOT_HEIGHT * (decades - min(math.log10(max(ulp, 0.1)), decades)) / (decades + 1), 1)

    middle = 0.0 if inputs[0] < 0 < inputs[-1] else inputs[len(inputs) // 2]
    marked = [inputs[0], *([middle] if 0.2 < across(middle) / PLOT_WIDTH < 0.8 else []), inputs[-1]]
    powers = range(0, decades + 1, math.ceil(decades / 4))
    return Plot(
        function,
        [(numbers, " ".join(f"{across(x)},{down(ulp)}" for x, ulp in curve)) for curve, numbers in curves.items()],
        [(across(x), figure_text(x)) for x in marked],
        [(down(10.0**power), f"1e{power}" if power > 3 else str(10**power)) for power in powers],
    )
