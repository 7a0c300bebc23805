"""What `doctor` says of torch.compile in a live environment."""

import pytest

from ascend_matrix.checks.inductor import check_inductor


@pytest.mark.parametrize(("value", "found"), [("True", ["inductor"]), ("0", []), ("", [])])
def test_the_variable_that_breaks_torch_compile_is_named(matched, value, found):
    checks = check_inductor(matched, {"INDUCTOR_ASCEND_AGGRESSIVE_AUTOTUNE": value})
    assert [check.name for check in checks if check.name == "inductor"] == found


def test_the_faults_of_this_torch_npu_are_listed_worst_first(matched):
    [check] = check_inductor(matched, {})
    assert check.message.index("inductor-erfc-is-exp (silently wrong)") < check.message.index("inductor-loop-counter")
    assert "inductor-needs-extension" not in check.message
    assert "https://github.com/triton-lang/triton-ascend/issues/808" in check.sources


def test_a_torch_npu_whose_kernels_need_a_later_triton_ascend(overlay):
    [check] = check_inductor(overlay("torch-npu==2.7.1.post4"), {})
    assert "torch_npu 2.7.1.post4 generates import tl.extra.cann, which triton-ascend 3.2.0 lacks" in check.message
