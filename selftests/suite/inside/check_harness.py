"""The suite's own tools. They need Triton, so test_inside.py runs this file in a stack."""

import json
import types

import numpy as np
import pytest
import triton
from harness import probing
from harness.accuracy import POINTS, measure
from harness.inputs import tensor
from harness.kernels import elementwise
from harness.philox import philox


# The known answers of Random123 (D. E. Shaw Research) for philox4x32-10.
@pytest.mark.parametrize(
    ("seed", "counter", "answer"),
    [
        (0, [0] * 4, "6627e8d5 e169c58d bc57ac4c 9b00dbd8"),
        (2**64 - 1, [2**32 - 1] * 4, "408f276d 41c83b0e a20bc7c6 6d5451fd"),
        (0x299F31D0A4093822, [0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344], "d16cfe09 94fdcceb 5001e420 24126ea1"),
    ],
)
def test_philox_gives_the_published_answers(seed, counter, answer):
    words = philox(seed, [[word] for word in counter])
    assert " ".join(f"{word.view(np.uint32)[0]:08x}" for word in words) == answer


def test_accuracy_names_the_input_of_each_largest_error():
    reference = np.arange(POINTS, dtype=float)
    result = reference.copy()
    result[1] += 8 * 2**-23
    result[3000] += 2 * 2**-12
    result[7] = np.nan
    figures = measure([tensor(reference, "float32")], tensor(result, "float32"), reference)
    assert (figures["max_abs"], figures["abs_input"]) == (2**-11, "3000")
    assert (figures["max_rel"], figures["rel_input"]) == (2**-20, "1")
    assert (figures["max_ulp"], figures["ulp_input"]) == (8, "1")
    assert [point for point in figures["curve"] if point[1]] == [[1, 8], [3000, 2]]
    json.dumps(figures, allow_nan=False)


@pytest.mark.parametrize(("name", "reason"), [("tl.absent", "has no tl.absent"), ("libdevice.fmod", "placeholder")])
def test_what_is_missing_is_unavailable(name, reason):
    with pytest.raises(pytest.skip.Exception, match=f"^unavailable: .*{reason}"):
        probing.locate(name)


def test_a_function_that_moved_to_the_extension_module_is_found(monkeypatch):
    monkeypatch.setitem(probing.MODULES, "extension", types.SimpleNamespace(moved=measure))
    assert probing.locate("tl.moved") == "extension.moved"


@pytest.mark.parametrize(
    ("code", "dtype", "ending"),
    [
        ("libdevice.gamma(x)", "float16", pytest.skip.Exception),
        ("tl.exp(x)", "int32", triton.CompilationError),
        ("x.absent('must be a power of 2')", "float32", triton.CompilationError),
    ],
)
def test_only_a_refusal_is_unavailable(code, dtype, ending):
    with pytest.raises(BaseException) as raised, probing.refusals_as_unavailable():
        elementwise(code, [tensor([1], dtype)], [dtype])
    assert isinstance(raised.value, ending)
