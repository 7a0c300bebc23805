"""Inputs, shapes and comparisons, under the names and tolerances that triton-ascend's own tests use.

Importing it makes `.npu()` work. Where there is no torch_npu but a CUDA GPU, `.npu()` moves a tensor to that GPU.
Inputs depend on the running test's name alone, so a failure repeats whatever the order and the number of workers.
"""

# Tests add TestUtils' lists together, so they stay lists.
# ruff: noqa: RUF012

import functools
import hashlib
import inspect
import itertools
import logging
import math
import operator
import os
import zlib

import numpy as np
import pytest
import torch

try:
    import torch_npu  # noqa: F401

    DEVICE = "npu"
except ModuleNotFoundError:
    if not torch.cuda.is_available():
        raise
    DEVICE = "cuda"
    torch.Tensor.npu = torch.Tensor.cuda

# A mismatch's message says it all, and pytest parses the source of each frame that it shows.
__tracebackhide__ = operator.methodcaller("errisinstance", AssertionError)

_float_dtypes = ["float32", "float16", "bfloat16"]
_int_dtypes = ["int32", "int64", "int16", "int8"]
_uint_dtypes = ["uint8", "uint16", "uint32", "uint64"]
_all_dtypes_no_bool = [*_float_dtypes, *_int_dtypes]
_all_dtypes = [*_all_dtypes_no_bool, "bool"]
_32bit_dtypes = ["float32", "int32"]
_16bit_dtypes = ["float16", "bfloat16", "int16"]

# Both rtol and atol.
TOLERANCES = {"float32": 1e-4, "float16": 1e-3, "bfloat16": 1e-3} | dict.fromkeys(
    [*_int_dtypes, *_uint_dtypes, "bool"], 0.0
)

level_mapping = {name: getattr(logging, name) for name in ("DEBUG", "INFO", "WARN", "ERROR", "CRITICAL")}
log_level = os.environ.get("LOG_LEVEL", "WARN").upper()
logging.basicConfig(level=level_mapping.get(log_level, logging.WARNING))


def _entry(table, dtype):
    if dtype not in table:
        raise ValueError(f"dtype {dtype!r} is not one of {', '.join(table)}")
    return table[dtype]


@functools.lru_cache(maxsize=1)
def _generator_of(test):
    # The folders in a node id depend on where pytest was started.
    file, _, name = test.partition("::")
    return np.random.default_rng(zlib.crc32(f"{file.rpartition('/')[2]}::{name}".encode()))


def _generator():
    return _generator_of(os.environ.get("PYTEST_CURRENT_TEST", ""))


def _integers(shape, dtype, bounds):
    return torch.from_numpy(_generator().integers(*_entry(bounds, dtype), size=shape, dtype=dtype))


def generate_tensor(shape, dtype):
    """A CPU tensor: standard normal floats, or integers that are never negative."""
    if dtype in _float_dtypes:
        return torch.from_numpy(_generator().standard_normal(shape, dtype=np.float32)).to(getattr(torch, dtype))
    wide = dict.fromkeys(["int16", "int32", "int64", "uint32"], (0, 2000))
    return _integers(shape, dtype, wide | {"int8": (0, 127), "uint8": (0, 255), "bool": (0, 2)})


def generate_tensor_int_withSigns(shape, dtype):
    wide = dict.fromkeys(["int16", "int32", "int64"], (-32768, 32767))
    return _integers(shape, dtype, wide | {"int8": (-128, 127), "bool": (0, 2)})


def generate_numpy(shape, dtype, low=None, high=None):
    """The bounds narrow an integer dtype's range, and exclude `high`. bfloat16 values come as float32."""
    _entry(TOLERANCES, dtype)
    if dtype == "bool":
        return generate_tensor(shape, dtype).numpy()
    if dtype in _float_dtypes:
        values = generate_tensor(shape, dtype)
        return (values.float() if dtype == "bfloat16" else values).numpy()
    limits = np.iinfo(dtype)
    low = limits.min if low is None else max(low, limits.min)
    high = limits.max if high is None else min(high, limits.max)
    return _generator().integers(low, high, size=shape, dtype=dtype)


def as_numpy(tensor):
    """A tensor's values on the CPU. Floats become float64, which holds every narrower float exactly."""
    tensor = tensor.detach().cpu()
    return (tensor.double() if tensor.is_floating_point() else tensor).numpy()


def mismatch(message, **figures):
    """An error that says how badly a comparison failed. The figures are the fields of `failure` in results.json."""
    error = AssertionError(message)
    error.figures = figures
    return error


def _require_same(what, got, expected, size):
    if got != expected:
        raise mismatch(f"the result has {what} {got}, the reference {expected}", wrong_values=size, total_values=size)


def _distance(got, expected):
    if "f" in (got.dtype.kind, expected.dtype.kind):
        return np.abs(got.astype(np.float64) - expected)
    # Large integers that differ may be one and the same float.
    return np.maximum(np.abs(got.astype(np.float64) - expected), got != expected)


def _digest(indices, values):
    """Tells two failures apart whose other figures are equal. All NaNs count as one value."""
    if values.dtype.kind == "f":
        values = np.where(np.isnan(values), np.nan, values)
    return hashlib.sha256(indices.tobytes() + values.tobytes()).hexdigest()[:16]


def assert_within(got, expected, allowed, inputs=()):
    """Compare NumPy arrays. Floats may be `allowed` apart, and NaN matches NaN; integers must be equal."""
    _require_same("shape", got.shape, expected.shape, expected.size)
    got, expected = np.atleast_1d(got, expected)
    with np.errstate(invalid="ignore", over="ignore"):
        error = _distance(got, expected)
        wrong = got != expected
        if "f" in (got.dtype.kind, expected.dtype.kind):
            wrong &= ~(np.isfinite(error) & (error <= allowed)) & ~(np.isnan(got) & np.isnan(expected))
    if not wrong.any():
        return
    indices = np.argwhere(wrong)
    worst = tuple(indices[np.argmax(error[wrong])])
    source = f" from {', '.join(f'{values[worst].item()!r}' for values in inputs)}" if inputs else ""
    finite = error[wrong & np.isfinite(error)]
    failure = mismatch(
        f"{len(indices)} of {got.size} values differ; the worst error is {error[worst]:.3g} at {list(map(int, worst))}"
        f" (got {got[worst].item()!r}{source}, expected {expected[worst].item()!r});"
        f" the first are at {', '.join(map(str, indices[:5].tolist()))}",
        wrong_values=len(indices),
        total_values=got.size,
        worst_error=float(finite.max(initial=0)),
        non_finite_values=len(indices) - finite.size,
        digest=_digest(indices, got[wrong]),
    )
    # With these, ascend-matrix finds the store that wrote the first wrong value.
    failure.compared = torch.tensor(got), torch.tensor(wrong)
    raise failure


def _compare(y_cal, y_ref, rtol, atol):
    got = as_numpy(y_cal)
    # As upstream has it, rtol scales with the result and not with the reference.
    assert_within(got, as_numpy(y_ref), atol + rtol * np.abs(got) if rtol else atol)


def validate_cmp(dtype, y_cal, y_ref, overflow_mode=None):
    """With `overflow_mode="saturate"`, the reference is first clamped to the range of `dtype`."""
    tolerance = _entry(TOLERANCES, dtype)
    if overflow_mode == "saturate":
        y_ref = _saturated(y_ref.cpu(), getattr(torch, dtype))
    if dtype in ("float32", "float16"):
        _require_same("dtype", y_cal.dtype, y_ref.dtype, y_ref.numel())
    _compare(y_cal, y_ref, tolerance, tolerance)


def _saturated(values, dtype):
    if dtype == torch.bool:
        return values.clamp(0, 1)
    limits = torch.finfo(dtype) if dtype.is_floating_point else torch.iinfo(dtype)
    return values.clamp(limits.min, limits.max).to(dtype)


def validate_cal(dtype, y_cal, y_ref):
    """The stricter check: relative only, unless the reference is near zero as a whole."""
    tolerance = _entry(TOLERANCES, dtype)
    near_zero = np.abs(as_numpy(y_ref)).mean() < tolerance
    _compare(y_cal, y_ref, *((0.0, tolerance) if near_zero else (tolerance, 0.0)))


def validate_cmp_with_expection(dtype, y_cal, y_ref, expect):
    """Require a match or, when `expect` is false, a mismatch. Every float dtype gets 1e-3."""
    tolerance = 1e-3 if _entry(TOLERANCES, dtype) else 0.0
    try:
        _compare(y_cal, y_ref, tolerance, tolerance)
    except AssertionError:
        if expect:
            raise
    else:
        assert expect, "the result matches the reference, and was expected to differ"


def get_triton_sig_typename(dtype):
    integers = {name: f"*i{name[3:]}" for name in _int_dtypes}
    return _entry({"float32": "*fp32", "float16": "*fp16", "bool": "*i1"} | integers, dtype)


def get_dtype_size(dtype):
    return getattr(torch, dtype).itemsize


def check_ub_mem_overflow(dtype, shape):
    return math.prod(shape) * get_dtype_size(dtype) > TestUtils.ub_size


def raises_with_match(expected_exception, match_pattern):
    """Decorate a test that must raise, with a message that matches the pattern."""

    def decorate(test):
        @functools.wraps(test)
        def raising(*args, **kwargs):
            with pytest.raises(expected_exception, match=match_pattern):
                test(*args, **kwargs)

        return raising

    return decorate


def capture_output(expected_output):
    """Decorate a test whose first parameter is `capsys`, and which must print the text."""

    def decorate(test):
        @functools.wraps(test)
        def printing(*args, capsys, **kwargs):
            test(capsys, *args, **kwargs)
            printed = capsys.readouterr().out.replace("\0", "")
            assert expected_output in printed, f"{expected_output!r} is not in the output {printed!r}"

        return printing

    return decorate


@pytest.fixture
def pytest_runonce(request, cache, worker_id):
    """Record in pytest's cache which worker has the test, for as long as it runs."""
    cache.set(request.node.nodeid, worker_id)
    yield True
    cache.set(request.node.nodeid, "none")


_MOVES = ("load_store", "permute2d", "permute3d", "trans2d", "trans3d")
bisheng_not_support_dtypes = {op: ["int64"] for op in _MOVES} | {
    "flip": ["int64", "bfloat16"],
    "matmul": ["int16", "int32", "uint32", "int64", "bool"],
}
tritonascend_not_support_dtypes = {op: ["bool"] for op in ("abs", "eq", "ne", "flip", *_MOVES)}


def avoid_not_support(op):
    """Decorate a test with a `dtype` parameter. An excluded dtype is skipped, where upstream lets it pass unrun."""
    excluded = bisheng_not_support_dtypes.get(op, []) + tritonascend_not_support_dtypes.get(op, [])

    def decorate(test):
        @functools.wraps(test)
        def skipping(*args, **kwargs):
            dtype = inspect.signature(test).bind(*args, **kwargs).arguments["dtype"]
            if dtype in excluded:
                pytest.skip(f"{op} does not support {dtype}")
            return test(*args, **kwargs)

        return skipping

    return decorate


def get_shape1d(in_shape1d):
    return [(size,) for size in in_shape1d]


def get_shape2d(in_shape1d, custom_shape):
    pairs = itertools.product(in_shape1d, custom_shape)
    return list(dict.fromkeys(shape for pair in pairs for shape in (pair, pair[::-1])))


def _shapes3d(lines, rows):
    planes = [(1, 22, 39), (27, 1, 39), (27, 22, 1)]
    odd = [(37, 5, 3), (2, 29, 4), (7, 31, 7), (3, 5, 8), (7, 17, 15), (rows, 5, 16)]
    around_powers_of_two = [(23, 5, 31), (7, 11, 32), (7, 11, 33), (2, 3, 255), (3, 3, 256), (3, 2, 257)]
    return [*planes, *lines, *odd, *around_powers_of_two]


def get_shape3d():
    return _shapes3d([(23, 1, 1), (1, 23, 1), (1, 1, 23)], 23)


def get_shape1_2_3d(in_shape1d, custom_shape):
    return [*get_shape1d(in_shape1d), *get_shape2d(in_shape1d, custom_shape), *get_shape3d()]


class TestUtils:
    __test__ = False

    ub_size = 192 * 1024
    batch = [1, 2, 3, 4, 5, 8]
    in_shape1d = [1, 2, 3, 4, 8, 16, 32, 64, 128, 256, 37, 741]
    custom_shape = [3, 13, 32, 256]
    full_dtype = dtype_list = ["int8", "int16", "int32", "int64", "float16", "bfloat16", "float32", "bool"]

    test_shape1d = get_shape1d(in_shape1d)
    test_shape2d = get_shape2d(in_shape1d, custom_shape)
    test_shape3d = _shapes3d([(1, 1, 23), (23, 1, 1), (1, 23, 1)], 25)
    full_shape = test_shape1_2_3d = test_shape1d + test_shape2d + test_shape3d

    test_shape4d = [(8, 4, 8, 8), (1, 11, 16, 2)]
    test_shape5d = [(2, 3, 4, 5, 6), (1, 3, 4, 5, 6), (3, 6, 2, 4, 4)]
    test_shape6d = [(2, 3, 5, 6, 3, 2)]
    test_shape7d = [(1, 2, 3, 4, 3, 2, 2)]
    test_shape8d = [(1, 2, 3, 2, 5, 3, 7, 2), (1, 3, 2, 5, 6, 7, 2, 1), (2, 3, 7, 3, 2, 3, 2, 3)]
    full_shape_4_8d = test_shape4d + test_shape5d + test_shape6d + test_shape7d + test_shape8d
    test_shape_ub_overflow = [(10, 50, 1000)]
