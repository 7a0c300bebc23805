"""The files in `in_stack/` need torch and triton-ascend, so they run in the first stack."""

import re
from pathlib import Path
from xml.etree import ElementTree

import pytest

FOLDER = Path(__file__).parent / "in_stack"


@pytest.fixture
def endings(host_pytest, tmp_path):
    """Runs files, and gives what each test left in the JUnit report: None for a pass."""

    def run(names, *options, env=None):
        files, report = [FOLDER / f"{name}.py" for name in names], tmp_path / "junit.xml"
        done = host_pytest(*files, *options, f"--confcutdir={FOLDER}", f"--junitxml={report}", env=env)
        assert done.returncode in (0, 1), done.stdout + done.stderr
        run.printed = done.stdout
        return {case.get("name"): case.find("*") for case in ElementTree.parse(report).iter("testcase")}

    return run


def failures_in(endings):
    return re.findall(r"_ (test_\S+) _+\n(.*?)(?=\n_{3}|\n={3})", endings.printed, re.DOTALL)


@pytest.mark.parametrize(
    ("names", "options"),
    [
        # The Ascend compiler refuses some generated kernels, and has no part in their numbers.
        (["generated", "newer_ir", "crowded_memory"], ["--ascend-compiler=none"]),
        (["compiled_output", "batches", "scalar_loops", "operations", "conversions", "numerics", "faults"], []),
        (["overruns", "undefined_values", "program_races", "endless_loops", "mutants"], []),
        (["wheel", "device", "device_operators", "autotuning"], []),
        (["reuse"], []),
    ],
)
def test_every_case_passes(names, options, endings):
    # A kernel that the executor cannot run shows as a skip, which is no pass either.
    others = [f"{name}: {ending.text}" for name, ending in endings(names, *options).items() if ending is not None]
    assert not others, "\n".join(others)


def test_the_stand_in_serves_where_torch_npu_is_not_used(endings):
    ended = endings(["device", "device_operators"], env={"ASCEND_MATRIX_TORCH_NPU": "stand-in"})
    assert ended and {name: ending.text for name, ending in ended.items() if ending is not None} == {}


def test_only_a_right_kernel_that_ran_passes(endings):
    ended = endings(["outcomes"])

    assert ended["test_right"] is None
    assert ended["test_wrong"].tag == "failure"
    assert ended["test_raises_after_a_right_kernel"].tag == "failure"
    assert ended["test_hides_a_gap"].tag == "skipped"
    assert "cannot run llvm.inline_asm" in ended["test_hides_a_gap"].text
    assert ended["test_miscompiled"].tag == "failure"
    verdicts = {test: re.search(r"whose fault.*\n.*(fails|differs) on", text) for test, text in failures_in(endings)}
    assert {test: verdict[1] for test, verdict in verdicts.items() if verdict} == {
        "test_wrong": "fails",
        "test_wrong_only_at_its_first_attempt": "fails",
        "test_wrong_on_inputs_of_the_devices_generator": "fails",
        "test_miscompiled": "differs",
    }


def test_a_wrong_number_names_its_elements_its_program_and_its_store(endings):
    endings(["wrong_values"])
    failures = dict(failures_in(endings))

    store = "the first is out[16] of doubled: program (2, 0, 0) writes at wrong_values.py:17: tl.store(out + at, x * 3)"
    for how in ("assert_close", "allclose_of_copies", "equal", "test_common"):
        assert "8 of 32 values differ in the last comparison" in failures[f"test_wrong_store[{how}]"]
        assert store in failures[f"test_wrong_store[{how}]"]
    assert "out[24] of doubled, which no program of its launch wrote" in failures["test_grid_too_small"]
    assert "could not trace the wrong values" in failures["test_our_own_trouble_ends_no_session"]
    assert "could not tell" in failures["test_our_own_trouble_ends_no_session"]
    assert "last comparison" not in failures["test_fails_after_right_values"]
