"""Tables of operations: each row becomes one test for every dtype and shape."""

import itertools
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from functools import partial

import numpy as np
import pytest

from harness.compare import Output, check, check_each, evaluate
from harness.inputs import NUMBERS, operands, ordinary
from harness.kernels import blockwise, elementwise

# A prime, so the last block is always partial.
SIZE = 2003


def case(feature, *values, words, default):
    """One parameter set, with an id made of `words`."""
    marks = [pytest.mark.feature(feature), *([] if default else [pytest.mark.full])]
    words = ["x".join(map(str, word)) if isinstance(word, tuple) else str(word) for word in words if word]
    return pytest.param(*values, marks=marks, id="-".join(words))


@dataclass(frozen=True)
class Row:
    feature: str
    # Triton source, as `harness.kernels` takes it.
    code: str
    # From NumPy operands to an array, or to a tuple of them.
    reference: Callable
    inputs: tuple = (ordinary,)
    dtypes: tuple = NUMBERS
    _: KW_ONLY
    # Tells the rows of one feature apart. Only the full size runs a labelled row, unless it is `default`.
    label: str = ""
    default: bool = False
    # Without shapes, the code is elementwise.
    shapes: tuple = ()
    # The dtype of each result, where it is not the test's or bool.
    out: tuple = ()
    exact: bool = True
    # Inexact, but no terms cancel, so that even a small result must be right in its leading digits.
    relative: bool = False
    # The operation may permute its result.
    unordered: bool = False
    # The jit functions that the code names.
    helpers: tuple = ()

    def run(self, dtype, shape, wrap=None, size=SIZE):
        inputs = operands(self.inputs, shape or (size,), dtype)
        answer = evaluate(self.reference, inputs)
        references = [np.asarray(values) for values in (answer if isinstance(answer, tuple) else [answer])]
        dtypes = [
            own or ("bool" if values.dtype == bool else dtype)
            for values, own in itertools.zip_longest(references, self.out)
        ]
        if shape:
            outputs = [Output(values.shape, own) for values, own in zip(references, dtypes, strict=True)]
            results = blockwise(self.code, inputs, outputs, dimensions=shape, helpers=self.helpers, wrap=wrap)
        else:
            results = elementwise(self.code, inputs, dtypes, helpers=self.helpers)
        pairs = zip(results, references, strict=True)
        check_each(*(partial(self._check, *pair, () if shape else inputs) for pair in pairs))

    def _check(self, result, reference, inputs):
        if self.unordered:
            result, reference = result.flatten().sort().values, np.sort(reference, axis=None)
        check(result, reference, exact=self.exact and not self.relative, relative=self.relative, inputs=inputs)


def table(rows):
    """Parametrize a test of `row, dtype, shape`. The default size takes a row's first dtype and first shape."""
    cases = [
        case(
            row.feature,
            row,
            dtype,
            shape,
            words=[row.feature, row.label, dtype, shape],
            default=index == 0 and (row.default or not row.label),
        )
        for row in rows
        for index, (dtype, shape) in enumerate(itertools.product(row.dtypes, row.shapes or [()]))
    ]
    return pytest.mark.parametrize(("row", "dtype", "shape"), cases)
