"""The default size notices a broken stack."""

import json
from xml.etree import ElementTree

# a test: (the fault that it must catch, how)
CATCHERS = {
    "test_operators.py::test_operator[operator.sub-float32]": ("swapped operation", "values differ"),
    "test_memory.py::test_load[tl.load-float32]": ("dropped mask", "wrote past its output's end"),
    "test_whole_kernels.py::test_matmul[float16-70x45x203]": ("float16 accumulation", "values differ"),
    "test_math.py::test_near_zero[libdevice.tan-float32]": ("tan that cancels", "values differ"),
    "test_debugging.py::test_device_assert_that_fails": ("silent assertion", "DID NOT RAISE"),
    "test_cumprod.py::test_libentry_relaunches_from_its_own_cache": ("libentry without a cache", "launch again"),
    "test_compile_operators.py::test_graph[arithmetic-float32-2x8]": ("generated sum", "`x - y`: 16 of 16"),
}


def test_the_catchers_pass_on_the_stack_as_it_is(suite_pytest):
    done = suite_pytest(*CATCHERS)
    assert f"{len(CATCHERS)} passed" in done.stdout, done.stdout


def test_each_planted_fault_is_caught(suite_pytest, tmp_path):
    faults, report = {test: fault for test, (fault, _) in CATCHERS.items()}, tmp_path / "junit.xml"
    done = suite_pytest("-p", "planted_faults", f"--junitxml={report}", *CATCHERS, PLANTED_FAULTS=json.dumps(faults))
    messages = [failure.get("message") for failure in ElementTree.parse(report).iter("failure")]
    assert len(messages) == len(CATCHERS), done.stdout
    for message, (_, symptom) in zip(messages, CATCHERS.values(), strict=True):
        assert symptom in message
