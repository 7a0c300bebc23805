"""test_common's behaviour. It needs torch, so test_inside.py runs this file in a stack."""

import numpy as np
import pytest
import torch

import test_common
from test_common import TestUtils, generate_numpy, generate_tensor, validate_cmp


def draws(monkeypatch, test):
    monkeypatch.setenv("PYTEST_CURRENT_TEST", test)
    return [generate_tensor((8,), "float32").tolist() for _ in range(2)]


def test_inputs_depend_on_the_test_alone(monkeypatch):
    first = draws(monkeypatch, "tests/test_a.py::test_x (call)")
    torch.manual_seed(1)
    assert draws(monkeypatch, "tests/test_a.py::test_y (call)") != first
    assert draws(monkeypatch, "test_a.py::test_x (call)") == first
    assert first[0] != first[1]


@pytest.mark.parametrize(
    ("dtype", "top"), [("int8", 126), ("uint8", 254), ("int16", 1999), ("uint32", 1999), ("bool", 1)]
)
def test_integers_have_upstreams_ranges(dtype, top):
    values = generate_tensor((50_000,), dtype)
    assert values.dtype == getattr(torch, dtype)
    assert (values.numpy().min(), values.numpy().max()) == (0, top)


def test_signed_and_bounded_integers():
    assert test_common.generate_tensor_int_withSigns((9000,), "int8").min() == -128
    assert set(generate_numpy((500,), "uint8", low=-5, high=3)) == {0, 1, 2}
    assert not (generate_numpy((500,), "bfloat16").view(np.uint32) & 0xFFFF).any()


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-4), ("float16", 1e-3), ("bfloat16", 1e-3)])
def test_tolerances(dtype, tolerance):
    def value(number):
        return torch.tensor([number], dtype=getattr(torch, dtype))

    validate_cmp(dtype, value(0.9 * tolerance).npu(), value(0))
    with pytest.raises(AssertionError):
        validate_cmp(dtype, value(1.1 * tolerance).npu(), value(0))


def test_relative_tolerance():
    validate_cmp("float32", torch.tensor([1000.09]), torch.tensor([1000.0]))
    with pytest.raises(AssertionError):
        validate_cmp("float32", torch.tensor([1000.11]), torch.tensor([1000.0]))


def test_special_values_match_only_themselves():
    values = torch.tensor([np.nan, np.inf, -np.inf, 1e30])
    validate_cmp("float32", values, values.clone())
    for shift in (1, 2, 3):
        with pytest.raises(AssertionError, match="4 of 4"):
            validate_cmp("float32", values, values.roll(shift))


def test_integers_are_exact_beyond_float64():
    with pytest.raises(AssertionError, match="1 of 1"):
        validate_cmp("int64", torch.tensor([2**62]), torch.tensor([2**62 + 1]))


def test_a_mismatch_gives_the_count_the_worst_error_and_the_first_indices():
    got = torch.zeros(3, 4)
    got[0, 1], got[2, 3] = 0.5, -2
    with pytest.raises(AssertionError) as raised:
        validate_cmp("float32", got, torch.zeros(3, 4))
    assert str(raised.value) == (
        "2 of 12 values differ; the worst error is 2 at [2, 3] (got -2.0, expected 0.0);"
        " the first are at [0, 1], [2, 3]"
    )


def figures_of(got, expected):
    with pytest.raises(AssertionError) as raised:
        validate_cmp("float32", torch.tensor(got), torch.tensor(expected))
    return raised.value.figures


@pytest.mark.parametrize(
    ("got", "expected", "figures"),
    [
        ([0.0, 0.5, -2.0, np.nan, 1.0], [0.0, 0.0, 0.0, 0.0, np.inf], (4, 5, 2.0, 2)),
        ([np.inf, 1.0], [1.0, 1.0], (1, 2, 0.0, 1)),
        ([2**62], [2**62 + 1], (1, 1, 1.0, 0)),
        ([1.0], [1.0, 1.0], (2, 2, None, None)),
    ],
)
def test_a_mismatch_carries_its_figures(got, expected, figures):
    names = ("wrong_values", "total_values", "worst_error", "non_finite_values")
    assert tuple(map(figures_of(got, expected).get, names)) == figures


def test_the_digest_tells_other_wrong_values_apart_but_not_other_nans():
    digests = [figures_of(got, [0.0, 0.0])["digest"] for got in ([1.0, 0], [-1.0, 0], [0, 1.0], [np.nan, 0])]
    assert len(set(digests)) == 4
    assert figures_of([-np.nan, 0], [0.0, 0.0])["digest"] == digests[3]


@pytest.mark.parametrize("other", [torch.zeros(1), torch.zeros(2, dtype=torch.float16)])
def test_shape_and_float_dtype_must_agree(other):
    with pytest.raises(AssertionError, match="the reference"):
        validate_cmp("float32", torch.zeros(2), other)


def test_saturation():
    result, wide = torch.tensor([127, -128], dtype=torch.int8), torch.tensor([300, -300])
    validate_cmp("int8", result, wide, overflow_mode="saturate")
    with pytest.raises(AssertionError):
        validate_cmp("int8", result, wide)


def test_the_other_comparisons():
    one, near, far = (torch.tensor([value]) for value in (1.0, 1.00015, 1.01))
    validate_cmp("float32", near, one)
    with pytest.raises(AssertionError):
        test_common.validate_cal("float32", near, one)
    test_common.validate_cmp_with_expection("float32", far, one, expect=False)
    for result, expect in ((near, False), (far, True)):
        with pytest.raises(AssertionError):
            test_common.validate_cmp_with_expection("float32", result, one, expect)


def test_an_unlisted_dtype_is_refused():
    for function in (generate_tensor, generate_numpy):
        with pytest.raises(ValueError, match="'float64' is not one of"):
            function((1,), "float64")


def test_shapes_and_sizes():
    counts = [len(getattr(TestUtils, name)) for name in ("test_shape2d", "full_shape", "full_shape_4_8d")]
    assert counts == [87, 117, 10]
    assert [test_common.check_ub_mem_overflow("float32", (size,)) for size in (49152, 49153)] == [False, True]
    assert test_common.get_triton_sig_typename("int16") == "*i16"


def test_decorators(capsys):
    with pytest.raises(pytest.skip.Exception):
        test_common.avoid_not_support("flip")(lambda shape, dtype: None)((1,), dtype="int64")
    test_common.raises_with_match(ValueError, "literal")(int)("x")
    with pytest.raises(pytest.fail.Exception):
        test_common.raises_with_match(ValueError, "literal")(int)("1")
    test_common.capture_output("ab")(lambda capsys: print("a\0b"))(capsys=capsys)
    with pytest.raises(AssertionError):
        test_common.capture_output("ab")(lambda capsys: print("ba"))(capsys=capsys)
