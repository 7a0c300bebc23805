"""Runs a kernel on the compiler's input and on its output, and compares what the two wrote."""

import sys
from functools import partial
from unittest import mock

import numpy as np
import pytest
import torch
from harness.compare import TOLERANCE, check_each, dtype_of
from harness.kernels import build
from reducing import reduced
from traced import in_the_library

from ascend_matrix_plugin.host.hivm import executor
from ascend_matrix_plugin.host.hivm.calling import Call
from ascend_matrix_plugin.host.launch.runner import forced
from ascend_matrix_plugin.shared.observations import LaunchRefused
from test_common import as_numpy, assert_within, mismatch

INEXACT = ("truediv", "mod", "sqrt", "rsqrt", "exp", "log")


def compiled(lines_of, inputs, outputs):
    """Kernels that fill the outputs, each with the names of its own. What the stack refuses is left out.

    Compiling takes most of the time, so one kernel fills as many as it can.
    """

    refusals = []

    def kernels(names):
        kernel = build([*inputs, *(f"out_{name}" for name in names)], lines_of(names))
        try:
            ttir_of(kernel, names, inputs, outputs)
        except Exception as error:
            if "CompilationError" not in type(error).__name__:
                raise
            refusals.append(str(error))
            half = len(names) // 2
            return kernels(names[:half]) + kernels(names[half:]) if half else []
        return [(kernel, names)]

    return kernels(list(outputs)) or pytest.skip(f"refused: {refusals[0]}")


def ttir_of(kernel, names, inputs, outputs):
    """Compiles the kernel, unless that is done."""
    return kernel.warmup(*_on_device(inputs, outputs, names), grid=(1,)).asm["ttir"]


def _on_device(inputs, outputs, names):
    return [values.clone().npu() for values in (*inputs.values(), *map(outputs.get, names))]


def _written(side, launch, inputs, outputs, names):
    arguments = _on_device(inputs, outputs, names)
    with forced(side):
        launch(*arguments)
    return [values.cpu() for values in arguments[len(inputs) :]]


def _same(name, linalg, hivm, traced, operands):
    expected, allowed = as_numpy(linalg), 0
    if linalg.is_floating_point():
        tolerance = TOLERANCE[dtype_of(linalg)] if name in INEXACT else 0
        # Neither executor models what a chip does with subnormal numbers.
        allowed = np.maximum(tolerance * np.nan_to_num(np.abs(expected), posinf=0), torch.finfo(linalg.dtype).tiny)
    got = np.where(traced, expected, as_numpy(hivm))
    try:
        assert_within(got, expected, allowed, [np.broadcast_to(values, got.shape) for values in operands])
    except AssertionError as error:
        raise mismatch(f"{name}: {error}", **error.figures) from None


def _comparisons(kernel, names, inputs, outputs, programs, traced, operands):
    sides = [_written(side, kernel[(programs,)], inputs, outputs, names) for side in ("linalg", "hivm")]
    pairs = zip(names, *sides, strict=True)
    check_each(*(partial(_same, name, *pair, traced(name), operands(name)) for name, *pair in pairs))


def _on_our_operations():
    program_of = executor._program_of
    return mock.patch.object(executor, "_program_of", lambda launch: program_of(executor.without_calls(launch)))


def _compare_one(kernel, *how):
    """If our own operations agree with linalg where the library does not, the cause lies after the last of them."""
    calls, enter = set(), Call._enter

    def noting(call, core, operands, given):
        tiles = [one for one in operands if hasattr(one, "sizes")]
        calls.update((call._callee, one.sizes, one.strides) for one in tiles[: None if call._callee[0] == "v" else 1])
        enter(call, core, operands, given)

    try:
        with mock.patch.object(Call, "_enter", noting):
            _comparisons(kernel, *how)
    except (AssertionError, LaunchRefused) as error:
        if not calls:
            raise
        with _on_our_operations():
            _comparisons(kernel, *how)
        fault = in_the_library(kernel.src, calls, str(error))
        if not fault:
            raise mismatch(f"only with the template library: {error}") from None
        print("The library meets the fault", fault)


def _compare_and_reduce(kernel, *how):
    try:
        _compare_one(kernel, *how)
    except (AssertionError, LaunchRefused) as error:
        if "--reduce" in sys.argv:
            print("Reduced:", *reduced(kernel, error, lambda smaller: _compare_one(smaller, *how)), sep="\n")
        raise


def compare(kernels, inputs, outputs, *, programs=1, traced=lambda name: False, operands=lambda name: ()):
    """`traced` marks the elements of an output in which the compiler is known to differ."""
    how = inputs, outputs, programs, traced, operands
    check_each(*(partial(_compare_and_reduce, kernel, names, *how) for kernel, names in kernels))
