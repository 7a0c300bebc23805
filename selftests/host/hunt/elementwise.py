"""Every operator and cast, in every dtype, on every pair of edge values."""

import re
import textwrap

import numpy as np
import pytest
import torch
from both import compare, compiled
from edges import COUNT, DTYPES, FLOATS, INTEGERS, NUMBERS, edges, filled
from traced import traced

from test_common import as_numpy

BITS = (*INTEGERS, "bool")
# name: (code, dtypes)
OPERATORS = {
    **{name: (f"x {sign} y", DTYPES) for name, sign in {"add": "+", "sub": "-", "mul": "*"}.items()},
    **{name: (f"x {sign} y", DTYPES) for name, sign in {"eq": "==", "ne": "!=", "lt": "<", "ge": ">="}.items()},
    **{name: (f"x {sign} y", NUMBERS) for name, sign in {"gt": ">", "le": "<=", "truediv": "/"}.items()},
    **{name: (f"x {sign} y", BITS) for name, sign in {"and": "&", "or": "|", "xor": "^"}.items()},
    "floordiv": ("x // divisor", INTEGERS),
    "mod": ("x % divisor", NUMBERS),
    "lshift": ("x << shift", INTEGERS),
    "rshift": ("x >> shift", INTEGERS),
    **{name: (f"tl.{name}(x, y)", NUMBERS) for name in ("maximum", "minimum")},
    **{f"nan_{name}": (f"tl.{name}(x, y, tl.PropagateNan.ALL)", FLOATS) for name in ("maximum", "minimum")},
    **{name: (f"tl.{name}(x)", FLOATS) for name in ("floor", "ceil", "sqrt", "rsqrt", "exp", "log")},
    "abs": ("tl.abs(x)", NUMBERS),
    "neg": ("-x", NUMBERS),
    "invert": ("~x", BITS),
    "where": ("tl.where(x > 1, x, y)", NUMBERS),
    "umulhi": ("tl.umulhi(x, y)", ("int32", "uint32")),
}
COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")
# The compiler has other code for each form of the operands. form: (the loop, x, y, the place of the result)
FORMS = {
    "tiles": ("", "tl.load(xs + cell)", "tl.load({} + cell)", "cell"),
    "broadcast": ("", f"tl.load(xs + lane * {COUNT})[:, None]", "tl.load({} + lane)[None, :]", "cell"),
    "scalar_first": (COUNT, f"tl.load(xs + i * {COUNT})", "tl.load({} + lane)", f"i * {COUNT} + lane"),
    "scalar_second": (COUNT, f"tl.load(xs + lane * {COUNT})", "tl.load({} + i)", f"lane * {COUNT} + i"),
    "scalars": (COUNT**2, "tl.load(xs + i)", "tl.load({} + i)", "i"),
}


def table(values, dtype):
    """The values along each row."""
    return filled(values, dtype).expand(COUNT, COUNT)


def check(codes, results, inputs, dtype, form):
    """`xs` holds one value in each row, and every other input one in each column. A code names them without the s."""
    turns, left, right, place = FORMS[form]
    inputs = {name: values.contiguous() for name, values in inputs.items()}

    def lines_of(names):
        loads = [f"{name[:-1]} = {left if name == 'xs' else right.format(name)}" for name in inputs]
        body = "\n".join([*loads, *(f"tl.store(out_{name} + ({place}), {codes[name]})" for name in names)])
        return [
            f"lane = tl.arange(0, {COUNT})",
            f"cell = lane[:, None] * {COUNT} + lane[None, :]",
            f"for i in range({turns}):\n{textwrap.indent(body, '    ')}" if turns else body,
        ]

    def operands(name):
        return [as_numpy(values) for word, values in inputs.items() if re.search(rf"\b{word[:-1]}\b", codes[name])]

    outputs = {name: torch.zeros(COUNT, COUNT, dtype=getattr(torch, result)) for name, result in results.items()}
    kernels = compiled(lines_of, inputs, outputs)
    compare(kernels, inputs, outputs, traced=lambda name: traced(name, dtype, form, *operands(name)), operands=operands)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("dtype", DTYPES)
def test_operators(dtype, form):
    values = edges(dtype)
    inputs = {"xs": table(values, dtype).T, "ys": table(values, dtype)}
    # Other divisors and shifts are undefined.
    inputs["divisors"] = table([value for value in values if dtype in FLOATS or value not in (0, -1)], dtype)
    inputs["shifts"] = table([0, 1, 2, 7, 8 * inputs["xs"].element_size() - 1], dtype)
    codes = {name: code for name, (code, dtypes) in OPERATORS.items() if dtype in dtypes}
    results = {name: "bool" if name in COMPARISONS else "float32" if name == "truediv" else dtype for name in codes}
    check(codes, results, inputs, dtype, form)


@pytest.mark.parametrize("form", ["tiles", "scalars"])
@pytest.mark.parametrize("dtype", DTYPES)
def test_casts(dtype, form):
    results = {f"to_{target}": target for target in DTYPES if target != dtype}
    inputs, codes = {"xs": table(edges(dtype), dtype).T}, {}
    for name, target in results.items():
        operand = "x"
        if dtype in FLOATS and target in INTEGERS:
            # Outside the target's range, the result is undefined.
            operand, limits = f"in_{target}", np.iinfo(target)
            values = (*edges(dtype), 1.5, 126.5, 200, 2**15 - 128, 2**31 - 2**23, -(2**31), 2**32 - 2**24, 2**40)
            inside = [
                value for value in filled(values, dtype, len(values)).tolist() if limits.min <= value < limits.max
            ]
            inputs[f"{operand}s"] = table(inside[-COUNT:], dtype)
        codes[name] = f"{operand}.to(tl.{'int1' if target == 'bool' else target})"
    check(codes, results, inputs, dtype, form)


def test_the_hunt_sees_a_known_fault(monkeypatch):
    monkeypatch.setitem(globals(), "traced", lambda *_: False)
    with pytest.raises(AssertionError, match=r"^floordiv: \d+ of 256 values differ"):
        test_operators("int32", "tiles")
