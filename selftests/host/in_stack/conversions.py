"""The hivm executor's casts and scalar arithmetic, against exact arithmetic."""

import math
from fractions import Fraction

import numpy
import pytest

from ascend_matrix_plugin.host.hivm import scalar_arrays, scalars
from ascend_matrix_plugin.host.hivm.elements import converted, element
from ascend_matrix_plugin.host.hivm.steps import BUILDERS
from ascend_matrix_plugin.host.mlir.reader import Op, Type, Value

ROUNDINGS = {
    "rint": round,
    "round": lambda x: int(math.copysign(math.floor(abs(x) + Fraction(1, 2)), x)),
    "floor": math.floor,
    "ceil": math.ceil,
    "trunc": math.trunc,
    "odd": lambda x: math.floor(x) | (x != math.floor(x)),
}


def cast(values, source, target, mode):
    with numpy.errstate(all="ignore"):
        return converted(numpy.array(values, element(source).held), element(source), element(target), mode).tolist()


@pytest.mark.parametrize("mode", ROUNDINGS)
@pytest.mark.parametrize(("source", "target", "digits"), [("f32", "f16", 11), ("f32", "bf16", 8), ("i32", "f32", 24)])
def test_narrowing_to_a_float(source, target, digits, mode):
    # Each has two more digits than the target keeps, so that a quarter of them are ties.
    draw = numpy.random.RandomState(0)
    values = (draw.randint(1 << digits + 1, 1 << digits + 2, 200) * draw.choice([-1, 1], 200)).tolist()
    assert cast(values, source, target, mode) == [4 * ROUNDINGS[mode](Fraction(value, 4)) for value in values]


def test_the_ends_of_a_float():
    assert cast([1e9, -1e9, math.inf], "f32", "f16", "trunc") == [65504, -65504, math.inf]
    assert cast([1e9, 1e-20], "f32", "f16", "rint") == [math.inf, 0]
    assert math.isnan(cast([math.nan], "f32", "bf16", "rint")[0])


def test_narrowing_to_an_integer_saturates_unless_told_to_overflow():
    assert cast([1e30, -1e30, math.nan, -2.5], "f32", "i64", "trunc") == [2**63 - 1, -(2**63), 0, -2]
    assert cast([300, -300], "i32", "i8", "rint") == [127, -128]
    assert cast([300, -300], "i32", "i8", "truncwithoverflow") == [44, -44]


def test_a_cast_to_the_same_float_gives_whole_numbers():
    assert cast([0.5, 1.5, -2.5, 0.49999997], "f32", "f32", "round") == [1, 2, -3, 0]


@pytest.mark.parametrize(
    ("name", "kind", "operands", "attributes", "expected"),
    [
        ("arith.addi", "i32", (2**31 - 1, 1), {}, -(2**31)),
        ("arith.divsi", "i32", (-7, 2), {}, -3),
        ("arith.remsi", "i32", (-7, 2), {}, -1),
        ("arith.divui", "i8", (-2, 2), {}, 127),
        ("arith.shrui", "i16", (-1, 4), {}, 0x0FFF),
        ("arith.mului_extended", "i8", (-1, -1), {}, (1, -2)),
        ("arith.cmpi", "i32", (-1, 1), {"predicate": 6}, False),
        ("arith.cmpf", "f32", (math.nan, 1.0), {"predicate": 6}, False),
        ("arith.cmpf", "f32", (math.nan, 1.0), {"predicate": 13}, True),
        ("arith.addf", "f16", (2048.0, 1.0), {}, 2048),
        ("affine.apply", "index", (-9, 3), {"map": "affine_map<(d0)[s0] -> (d0 floordiv 4 + s0 * 2)>"}, 3),
        ("affine.min", "index", (9, 5), {"map": "affine_map<()[s0, s1] -> (s0 ceildiv 4, s1 mod 8)>"}, 3),
    ],
)
def test_scalar_arithmetic(name, kind, operands, attributes, expected):
    op = Op(name, 1, [Value(Type(kind))] * 2, [], attributes, [Value(Type(kind))])
    assert eval(BUILDERS[name](op).format("x", "y"), scalars.NAMES | dict(zip("xy", operands, strict=True))) == expected


INTEGER_OPERATIONS = ["addi", "subi", "muli", "divsi", "remsi", "divui", "ceildivsi", "andi", "ori", "xori"]
INTEGER_OPERATIONS += ["maxsi", "minsi", "minui", "shli", "shrsi", "shrui"]
CONVERSIONS = [("extsi", "i8", "i32"), ("extui", "i8", "i64"), ("extui", "i1", "i8"), ("extsi", "i1", "i32")]
CONVERSIONS += [
    ("trunci", "i64", "i16"),
    ("index_cast", "i32", "i1"),
    ("truncf", "f32", "f16"),
    ("truncf", "f32", "bf16"),
]


@pytest.mark.parametrize(
    ("name", "kinds", "attributes"),
    [
        *((name, [kind] * 3, {}) for name in INTEGER_OPERATIONS for kind in ("i8", "i32", "i64")),
        *((name, [kind] * 3, {}) for name in ("addf", "subf", "mulf", "divf") for kind in ("f16", "f32")),
        *((name, ["i1"] * 3, {}) for name in ("addi", "andi", "xori", "maxsi")),
        *(("cmpi", [kind, kind, "i1"], {"predicate": n}) for n in range(10) for kind in ("i1", "i16", "i64")),
        *((name, kinds, {}) for name, *kinds in CONVERSIONS),
    ],
)
def test_an_array_of_scalars_gives_what_each_gives_alone(name, kinds, attributes):
    *sources, target = (Value(Type(kind)) for kind in kinds)
    op, kind = Op(f"arith.{name}", 1, sources, [], attributes, [target]), element(kinds[0])
    template = BUILDERS[op.name](op)
    top = 1 << kind.bits - 1
    edges = [0.0, -0.0, 0.1, 3, -7e3, math.inf] if kind.is_float else [0, 1, -1, 2, 7, -7, 40, 70, top - 1, -top]
    edges = [scalars.as_scalar(edge, kind) for edge in edges]
    array, on_arrays = numpy.array(edges, kind.held), scalar_arrays.function(op, template)
    with numpy.errstate(all="ignore"):
        for y in edges:
            expected = [eval(template.format("x", "y"), scalars.NAMES | {"x": x, "y": y}) for x in edges]
            for other in (y, numpy.full_like(array, y)):
                numpy.testing.assert_array_equal(on_arrays(*[array, other][: len(sources)]), expected)
            if len(sources) == 2:
                expected = [eval(template.format("y", "x"), scalars.NAMES | {"x": x, "y": y}) for x in edges]
                numpy.testing.assert_array_equal(on_arrays(y, array), expected)
