import re
import shlex

import pytest

from ascend_matrix.report.failures import rerun_of
from ascend_matrix.results.advise.diagnosis import diagnose, diagnose_test
from ascend_matrix.results.advise.findings import find_causes, harm_of
from ascend_matrix.results.judge.expectations import Expectation
from ascend_matrix.results.record.records import Attempt, Failure, Outcome
from selftests.support.records import case, cell, unstarted

WRAPPER = "MLIRCompilationError: [ConvertLinalgRToBinary] encounters error:\n"


@pytest.mark.parametrize(
    ("line", "fault", "cause"),
    [
        ("ImportError: libhccl.so: cannot open shared object file", "lab", "CANN is not installed"),
        ("libascend_hal.so: cannot open shared object file", "lab", "driver"),
        ("libtorch_npu.so: undefined symbol: _ZN3c104impl3cow11materialize", "stack", "another torch"),
        ("undefined symbol: MsprofSysCycleTime", "stack", "older CANN"),
        ("No module named 'triton._C.libtriton.ascend'", "lab", "Upstream triton"),
        ("No module named 'triton.language.extra.cann'", "suite", "3.2.1"),
        ("RuntimeError: 0 active drivers ([]). There should only be one.", "lab", "bisheng"),
        ("error: no member named 'RT_LIMIT_TYPE_SIMT_WARP_STACK_SIZE' in 'rtLimitType_t'", "stack", "CANN 9"),
        ("bishengir-compile: Unknown command line argument '--target=Ascend910B2C'", "stack", "too old"),
        ("for the --target option: Cannot find option named 'Ascend310P3'", "stack", "chip"),
        ("error: ub overflow, requires 2097152 bits while 1572864 bits available!", "suite", "unified buffer"),
        ("coreDim=123408 can't be greater than UINT16_MAX", "stack", "65,535"),
        ("NPU function error: error code is 507035", "stack", "faulted"),
        ("NPU function error: error code is 507033", "lab", "driver"),
        ("call aclnnAdd failed, error code is 561003", "lab", "operator package"),
    ],
)
def test_the_cause_is_found_under_its_wrappers(line, fault, cause):
    diagnosis = diagnose(f"Failed to load the backend extension: torch_npu\nEZ9999: Inner Error!\n{WRAPPER}{line}\nend")
    assert (diagnosis.key_line, diagnosis.blame) == (line, fault)
    assert cause in diagnosis.cause


def test_300_tests_with_one_cause_are_one_finding():
    tests = [
        case(f"t.py::a[{size} x]", "failed", kind="compile", message=f"{WRAPPER}ub overflow, requires {size} bits")
        for size in range(150)
    ]
    (finding,) = find_causes([cell(*tests), cell(*tests, variant="other")])
    assert (len(finding.members), len(finding.tests), finding.cells) == (300, 150, [0, 1])
    assert shlex.split(rerun_of(finding))[-2:] == ["--", "t.py::a[0 x]"]


def test_without_a_signature_the_words_decide_and_not_the_figures():
    messages = [
        f'{WRAPPER}loc("/tmp/a1/k.mlir":3:9): error: cannot tile 12 rows',
        f'{WRAPPER}loc("/tmp/b2/k.mlir":7:1): error: cannot tile 640 rows',
        f"{WRAPPER}error: unsupported type",
    ]
    findings = find_causes([cell(*(case(text, "failed", kind="compile", message=text) for text in messages))])
    assert [len(finding.members) for finding in findings] == [2, 1]
    assert findings[1].diagnosis.key_line == "error: unsupported type"


@pytest.mark.parametrize(
    ("message", "key_line"),
    [
        ("CompilationError: at 6:11:\n    y = f(x)\n        ^\nValueError('no builder')", "ValueError('no builder')"),
        (
            f'{WRAPPER}loc("k":1:1): error: Failed to run BiShengHIR pipeline\nloc("k":3:5): error: bad operand',
            "error: bad operand",
        ),
    ],
)
def test_a_compilers_key_line_is_its_reason(message, key_line):
    (finding,) = find_causes([cell(case(outcome="failed", kind="compile", message=message))])
    assert finding.diagnosis.key_line == key_line


@pytest.mark.parametrize(("features", "sizes"), [(3, [2, 2, 2]), (40, [80])])
def test_wrong_numbers_are_grouped_by_feature_until_they_are_everywhere(features, sizes):
    messages = ["3 of 8 values differ; the first is at [1]", "9 of 64 values differ; the first is at [0, 2]"]
    tests = (case(f"{n} {text}", "failed", feature=f"f{n}", message=text) for n in range(features) for text in messages)
    assert [len(finding.members) for finding in find_causes([cell(*tests)])] == sizes


def test_a_finding_says_where_to_report_it_and_layers_share_none():
    tests = (
        case("a", "failed", layer="compiler"),
        case("b", "failed", layer="lowering"),
        case("c", "failed", executor="linalg"),
        case("d", "failed", kind="compile", message=f"{WRAPPER}error: no"),
        case("e", "failed", kind="compile", message="[ConvertTritonIRToLinalgIR] encounters error:\nerror: no"),
        case("f", "failed", kind="compile", message=f"{WRAPPER}error: ub overflow, requires 9 bits"),
        case("known", "failed", layer="compiler"),
        case("名", "failed", kind="compile", message=f"{WRAPPER}error: name", failure=Failure(stage="frontend")),
    )
    findings = find_causes([cell(*tests, expectations=[Expectation(tests=("known",), reason="traced")])])
    told = {"".join(one.tests): re.findall(r"report it to ([\w-]+)", one.diagnosis.remedy) for one in findings}
    compiler, lowering = ["AscendNPU-IR"], ["triton-ascend"]
    assert told == {
        "a": compiler,
        "bc": lowering,
        "d": compiler,
        "e": lowering,
        "f": [],
        "known": compiler,
        "名": lowering,
    }


@pytest.mark.parametrize(
    ("fields", "fault", "cause"),
    [
        ({"kind": "launch", "failure": Failure(symptom="race")}, "stack", "depends on timing"),
        ({"kind": "launch", "message": "k has a race on 4 bytes of UB, from byte 0"}, "unknown", "was refused"),
        ({"kind": "launch", "failure": Failure(symptom="of_a_later_release")}, "unknown", "was refused"),
        ({"kind": "compile", "failure": Failure(symptom="overflow", memory="UB")}, "suite", "unified buffer"),
        ({"kind": "compile", "failure": Failure(symptom="overflow", memory="L0C")}, "suite", "cube unit"),
        ({"kind": "launch", "failure": Failure(symptom="deadlock")}, "stack", "would hang"),
        ({"launches": 0}, "suite", "No kernel ran"),
        ({"kind": "own_fault", "message": "ub overflow, requires 1 bits"}, "lab", "ascend-matrix itself"),
        ({"objection": "off by 9, beyond 1", "expected": "a {short} series"}, "stack", "allows: a {short} series"),
        ({"objection": "no stack has it", "missing_name": "tl.laod"}, "suite", "has tl.laod"),
    ],
)
def test_the_right_party_is_blamed(fields, fault, cause):
    diagnosis = diagnose_test(case(outcome="failed", **fields))
    assert diagnosis.blame == fault
    assert cause in diagnosis.cause


def test_quoted_source_code_is_no_symptom():
    detail = '>       with pytest.raises(match="0 active drivers"):\nE       Failed: DID NOT RAISE'
    (finding,) = find_causes([cell(case(outcome="failed", kind="exception", message="DID NOT RAISE", detail=detail))])
    assert finding.diagnosis.blame == "unknown"


def test_findings_of_every_verdict_in_order_of_urgency():
    attempts = (Attempt(outcome=Outcome.CRASHED, kind="crash", message="SIGSEGV"), Attempt(outcome=Outcome.PASSED))
    tests = case("k1", "failed"), case("k2", "failed"), case("flake", attempts=attempts)
    ran = cell(*tests, expectations=[Expectation(tests=("k*",), reason="traced")])
    broken, flake, known = find_causes([ran, unstarted("broken", "libhccl.so: cannot open shared object file")])
    assert (broken.diagnosis.blame, broken.tests, broken.cells) == ("lab", [], [1])
    assert (flake.verdict, flake.diagnosis.key_line) == ("flaky", "SIGSEGV")
    assert (known.diagnosis.cause, known.tests) == ("traced", ["k1", "k2"])


@pytest.mark.parametrize("memory", ["UB", "L1", "L0A", "L0B", "L0C"])
def test_an_overrun_of_any_memory_is_silent_on_a_chip_and_an_overflow_is_refused(memory):
    overrun = case(outcome="failed", kind="launch", failure=Failure(symptom="local_overrun", memory=memory))
    overflow = case(outcome="failed", kind="compile", failure=Failure(symptom="overflow", memory=memory))
    assert (harm_of(overrun), harm_of(overflow)) == ("silently wrong", "refused")


@pytest.mark.parametrize("symptom", ["overrun", "program_race", "undefined_value", "race"])
def test_the_culprit_decides_the_blame(symptom):
    failures = (Failure(symptom=symptom, culprit=culprit) for culprit in ("kernel", "triton-ascend", "compiler"))
    tests = [case(one.culprit, "failed", kind="launch", layer="lowering", failure=one) for one in failures]
    found = [finding.diagnosis for finding in find_causes([cell(*tests)])]
    assert [(one.blame, one.layer) for one in found] == [("suite", None), ("stack", "lowering"), ("stack", "compiler")]
    assert ["report it" in one.remedy for one in found] == [False, True, True]
    assert harm_of(tests[0]) == "silently wrong"
