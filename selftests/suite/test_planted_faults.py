"""The default size notices a broken stack."""

import pytest

# fault: (a test that must catch it, how)
CATCHERS = {
    "swapped operation": ("test_operators.py::test_operator[operator.sub-float32]", "values differ"),
    "dropped mask": ("test_memory.py::test_load[tl.load-float32]", "wrote past its output's end"),
    "float16 accumulation": ("test_whole_kernels.py::test_matmul[float16-70x45x203]", "values differ"),
}


def test_the_catchers_pass_on_the_stack_as_it_is(suite_pytest):
    done = suite_pytest(*(test for test, _ in CATCHERS.values()))
    assert "3 passed" in done.stdout, done.stdout


@pytest.mark.parametrize("fault", CATCHERS)
def test_a_planted_fault_is_caught(suite_pytest, fault):
    test, symptom = CATCHERS[fault]
    done = suite_pytest("-p", "planted_faults", "--tb=line", test, PLANTED_FAULT=fault)
    assert "1 failed" in done.stdout, done.stdout
    assert symptom in done.stdout
