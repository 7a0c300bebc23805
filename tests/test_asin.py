"""The arcsine, with and without the `extern_libs` launch option."""

import numpy as np
import pytest
from harness.accuracy import Function, span
from harness.probing import optional_module

pytestmark = [pytest.mark.feature("libdevice.asin"), pytest.mark.parametrize("dtype", ["float32"])]

ASIN = Function("libdevice.asin", np.arcsin, (span(-1, 1),), extremes=(1.001, -2))


@pytest.fixture
def extern_libs(tmp_path):
    """The release's own library or, where it ships none, an empty LLVM module."""
    compiler = optional_module("triton.backends.ascend.compiler")
    if hasattr(compiler, "get_libdevice"):
        return {"libdevice": compiler.get_libdevice()}
    module = tmp_path / "empty.ll"
    module.write_text('source_filename = "empty"\n')
    return {"empty": str(module)}


def test_asin(dtype, record_property):
    ASIN.check_accuracy(dtype, record_property)


def test_asin_with_extern_libs(dtype, extern_libs):
    ASIN.check_values(ASIN.sweep(dtype), extern_libs=extern_libs)


def test_asin_special_values(dtype):
    ASIN.check_special_values(dtype)


def test_asin_extremes(dtype):
    ASIN.check_extremes(dtype)


def test_asin_near_zero(dtype):
    ASIN.check_near_zero(dtype)
