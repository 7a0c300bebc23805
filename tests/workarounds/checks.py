"""What the tables of workarounds share."""

from harness.compare import Output, check
from harness.inputs import Operand, among, operands, terms
from harness.kernels import build
from harness.tables import Row

from test_common import as_numpy

# One feature for all, since a rewrite that passes says nothing for the function that it avoids.
FEATURE = "faults.workaround"
LINE, PLANE, PRODUCT = (64,), (8, 32), (16, 32, 32)
SIDES = (Operand(terms, shape=lambda m, n, k: (m, k)), Operand(terms, shape=lambda m, n, k: (k, n)))


def number(value, dtype="int32"):
    """The kernel learns it only when it runs."""
    return Operand(among(value), dtype, lambda *shape: ())


def computes(reference, *inputs, dtype="float32", shape=LINE, **options):
    return lambda code: Row(FEATURE, code, reference, inputs, **options).run(dtype, shape)


def updates_cells(reference, draw, code, gives=None):
    """`reference` and `gives` make the new cells and the result from x and the old cells. y holds ones."""
    x, y, old = operands([draw, among(1), among(0, 1, 2)], LINE, "int32")
    cells, output = old.clone().npu(), Output(LINE, "int32")
    *statements, result = code.splitlines()
    loads = ["i = tl.arange(0, 64)", "x, y = tl.load(x_ptr + i), tl.load(y_ptr + i)"]
    kernel = build(
        ["x_ptr", "y_ptr", "cells_ptr", "out_ptr"], [*loads, *statements, f"tl.store(out_ptr + i, {result})"]
    )
    kernel[(1,)](x.npu(), y.npu(), cells, output.memory)
    check(cells.cpu(), reference(as_numpy(x), as_numpy(old)))
    if gives:
        check(output.read(), gives(as_numpy(x), as_numpy(old)))
