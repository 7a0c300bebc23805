"""The suite's own tools. They need Triton, so test_inside.py runs this file in a stack."""

import types

import numpy as np
import pytest
import triton
import triton.language as tl
from harness import apart, probing
from harness.accuracy import POINTS, measure
from harness.compare import Output, check, check_each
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
    figures = measure([tensor(reference, "float32")], tensor(result, "float32"), reference)
    assert (figures["max_abs"], figures["abs_input"]) == (2**-11, "3000")
    assert (figures["max_rel"], figures["rel_input"]) == (2**-20, "1")
    assert (figures["max_ulp"], figures["ulp_input"]) == (8, "1")
    assert [point for point in figures["curve"] if point[1]] == [[1, 8], [3000, 2]]


@pytest.mark.parametrize(
    ("got", "right", "error"),
    [
        (np.inf, 1, np.inf),
        (np.nan, 0, np.inf),
        (1, np.inf, np.inf),
        (-np.inf, np.inf, np.inf),
        (np.inf, 1e39, 0),
        (np.nan, np.nan, 0),
    ],
)
def test_an_infinity_or_nan_in_the_wrong_place_is_an_infinite_error(got, right, error):
    inputs = [tensor(np.arange(POINTS), "float32")]
    figures = measure(inputs, tensor([got] + [1] * (POINTS - 1), "float32"), np.array([right] + [1.0] * (POINTS - 1)))
    assert [figures["max_abs"], figures["max_rel"], figures["max_ulp"], figures["curve"][0][1]] == [error] * 4


def test_zero_is_no_answer_for_a_small_number():
    check(tensor([1.0001e-30, 0], "float32"), [1e-30, 1e-40], relative=True)
    with pytest.raises(AssertionError, match="1 of 1"):
        check(tensor([0], "float32"), [1e-30], relative=True)


def test_one_failure_hides_no_other():
    output = Output((2,), "int32")
    output.memory[4] = 0
    with pytest.raises(AssertionError) as raised:
        check_each(
            lambda: check(output.values(), [77, 70]), output.check_tail, lambda: check(output.values(), [75, 76])
        )
    assert {"wrong_values": 3, "worst_error": 7, "overrun_bytes": 12}.items() <= raised.value.figures.items()


def test_on_a_real_device_a_launch_may_end_its_own_process_only(monkeypatch, tmp_path):
    assert apart.SIMULATED
    monkeypatch.setattr(apart, "SIMULATED", False)
    (tmp_path / "dying.py").write_text("def die(status):\n    print('last words')\n    raise SystemExit(status)")
    monkeypatch.syspath_prepend(tmp_path)
    from dying import die

    apart.run_apart(die, 0)
    with pytest.raises(RuntimeError, match="status 3:\nlast words"):
        apart.run_apart(die, 3)


def test_what_is_unavailable_in_a_process_of_its_own_is_no_failure(monkeypatch):
    monkeypatch.setattr(apart, "SIMULATED", False)
    with pytest.raises(pytest.skip.Exception, match=r"^unavailable: this Triton has no tl\.absent$"):
        apart.run_apart(probing.locate, "tl.absent")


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


@tl.core.extern
def single_only(x, _builder=None):
    """As 3.2.1 writes most of libdevice."""
    if x.dtype != tl.float32:
        tl.core.static_print("livdevice.single_only for this dtype is unspported for now.")
        tl.core.static_assert(False)
    return x


def test_a_function_that_refuses_one_dtype_is_tested_in_the_others(monkeypatch):
    monkeypatch.setattr(probing.MODULES["libdevice"], "single_only", single_only, raising=False)
    check(*elementwise("libdevice.single_only(x)", [tensor([3], "float32")], ["float32"]), [3])
    with pytest.raises(pytest.skip.Exception, match="for this dtype is unspported"), probing.refusals_as_unavailable():
        elementwise("libdevice.single_only(x)", [tensor([3], "bfloat16")], ["bfloat16"])


def test_names_that_left_tl_are_followed(monkeypatch):
    monkeypatch.setitem(probing.MODULES, "tl", types.SimpleNamespace(math=types.SimpleNamespace(tanh=check)))
    monkeypatch.setitem(probing.MODULES, "libdevice", types.SimpleNamespace(rint=measure))
    assert [probing.locate("tl.tanh"), probing.locate("tl.math.rint")] == ["tl.math.tanh", "libdevice.rint"]
    assert [probing.takes("tl.tanh", name) for name in ("exact", "absent")] == [True, False]
