"""Math functions: their error across a domain, and their answers at its edges."""

import itertools
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass

import numpy as np
import torch

from harness.compare import check, dtype_of, evaluate
from harness.inputs import FLOATS, SPECIAL, tensor
from harness.kernels import OPERANDS, elementwise
from harness.probing import first_accepted
from test_common import as_numpy

# Even, so that a symmetric domain leaves zero to the edge test.
POINTS = 4000
CURVE_POINTS = 50


def span(low, high):
    return np.linspace(low, high, POINTS)


def decades(low, high):
    return np.geomspace(low, high, POINTS)


@dataclass(frozen=True, eq=False)
class Function:
    name: str
    reference: Callable
    # The points of each operand.
    domains: tuple
    dtypes: tuple = FLOATS
    _: KW_ONLY
    # Arguments far outside the domain, whose results the dtype can still hold or must overflow.
    extremes: tuple = ()
    # The arguments as each release takes them, where releases differ.
    forms: tuple = ()

    def run(self, inputs, **options):
        """The kernel's result and the float64 reference."""
        [result] = first_accepted(
            lambda arguments: elementwise(f"{self.name}({arguments})", inputs, [dtype_of(inputs[0])], **options),
            self.forms or [", ".join(OPERANDS[: len(inputs)])],
        )
        return result, evaluate(self.reference, inputs)

    def sweep(self, dtype):
        # Strides that share no factor with POINTS spread the later operands over the first one's domain.
        orders = [np.arange(POINTS) * stride % POINTS for stride in (1, 1543, 2477)]
        return [tensor(points[order], dtype) for points, order in zip(self.domains, orders, strict=False)]

    def check_values(self, inputs, *, relative=False, **options):
        check(*self.run(inputs, **options), relative=relative, inputs=inputs)

    def check_accuracy(self, dtype, record_property):
        inputs = self.sweep(dtype)
        result, reference = self.run(inputs)
        record_property("accuracy", {"function": self.name, "dtype": dtype, **measure(inputs, result, reference)})
        # Terms cancel only where the function passes through zero.
        check(result, reference, relative=(reference > 0).all(), inputs=inputs)

    def check_near_zero(self, dtype):
        """For a function that is about x there, which an absolute tolerance cannot tell from 0."""
        sizes = np.geomspace(max(torch.finfo(getattr(torch, dtype)).tiny * 4, 1e-30), 0.01, 50)
        self.check_values([tensor([*sizes, *-sizes], dtype)], relative=True)

    def check_special_values(self, dtype):
        self.check_values(self._combinations(SPECIAL, dtype))

    def check_extremes(self, dtype):
        self.check_values(self._combinations(self.extremes, dtype), relative=True)

    def _combinations(self, values, dtype):
        columns = zip(*itertools.product(values, repeat=len(self.domains)), strict=True)
        return [tensor(column, dtype) for column in columns]


def measure(inputs, result, reference):
    """The largest errors and their inputs. An infinity or NaN in the wrong place is an infinite error."""
    limits = torch.finfo(result.dtype)
    points = np.stack([as_numpy(values) for values in inputs], axis=1)
    got, rounded = as_numpy(result), as_numpy(tensor(reference, dtype_of(result)))
    finite = np.isfinite(got) & np.isfinite(reference)
    not_finite = np.where((got == rounded) | (np.isnan(got) & np.isnan(reference)), 0, np.inf)
    with np.errstate(all="ignore"):
        error = np.abs(got - reference)
        step = limits.eps * np.exp2(np.floor(np.log2(np.maximum(np.abs(reference), limits.tiny))))
        # A zero has no relative error, and no meaningful last place.
        scaled = np.where(reference == 0, 0, error / [np.abs(reference), step])
    errors = dict(zip(("abs", "rel", "ulp"), np.where(finite, [error, *scaled], not_finite), strict=True))
    figures = {}
    for kind, values in errors.items():
        figures[f"max_{kind}"] = float(values.max())
        figures[f"{kind}_input"] = ", ".join(f"{value:.9g}" for value in points[values.argmax()])
    worst = [part[errors["ulp"][part].argmax()] for part in np.array_split(np.arange(len(points)), CURVE_POINTS)]
    figures["curve"] = [[float(f"{points[index, 0]:.5g}"), float(f"{errors['ulp'][index]:.3g}")] for index in worst]
    return figures
