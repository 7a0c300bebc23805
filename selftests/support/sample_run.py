"""Small runs that hold one of everything that a report must draw."""

import json
from dataclasses import replace
from functools import cache

from ascend_matrix.results.judge.expectations import Excuse, Expectation
from ascend_matrix.results.judge.verdicts import mark_effects
from ascend_matrix.results.record.records import (
    Accuracy,
    Attempt,
    Check,
    Failure,
    Hazard,
    Outcome,
    Provenance,
    Severity,
)
from selftests.support.records import PINS, case, cell, run, unstarted

EXPECTED = [
    Expectation(tests=("test_asin.py::*", "test_grid.py::*"), variants=("baseline",), reason="traced to the stack")
]
ASIN = Accuracy(
    function="libdevice.asin",
    dtype="float32",
    max_abs=3e-3,
    max_rel=float("inf"),
    max_ulp=24_000,
    ulp_input="0.99",
    curve=((-1.0, 24_000), (-0.5, 3), (0.0, 0), (0.5, float("inf")), (1.0, 24_000)),
)
CHECKS = (
    Check(name="declared", severity=Severity.OK, message="Declared together.", sources=("https://example.org/table",)),
    Check(name="known-incompatibility", severity=Severity.INCOMPATIBLE, message="No kernel runs on hardware."),
)


def sample_cell(release, variant):
    new, baseline = release == "3.2.0", variant == "baseline"
    asin = "unavailable" if not new else "failed" if baseline else "passed"
    return cell(
        case("test_abs.py::test_abs[int8]", kernels=variant if new else "same", ub_bits=4096),
        case("test_exp.py::test_exp", feature="tl.exp", accuracy=(replace(ASIN, function="tl.exp", stand_in=True),)),
        case("test_gamma.py::test_gamma", "passed" if new else "unavailable", feature="libdevice.gamma"),
        case("test_asin.py::test_asin", asin, feature="libdevice.asin", accuracy=(ASIN,) if new else ()),
        case("test_grid.py::test_large", "failed" if baseline else "passed", feature="grid", detail="E  the traceback"),
        expectations=EXPECTED,
        release=release,
        stack=f"ta{release}",
        variant=variant,
        default_variant=baseline,
        checks=CHECKS,
        warnings=(CHECKS[1].message,),
        logs=f"logs/ta{release}/{variant}",
    )


def sample_run():
    cells = [sample_cell(release, variant) for release in ("3.2.0", "3.2.0rc4") for variant in ("baseline", "parallel")]
    return run(*mark_effects(cells), unstarted(stack="ta3.2.1", release="3.2.1"))


FLAG = "all-blocks-parallel"
VARIANTS = ("baseline", "extern-libs", FLAG, f"extern-libs+{FLAG}")
# The worst come first, so that a report has to put them in order.
STACKS = {
    "ta3.2.0-torch2.7.1-cann9.0.0": ("3.2.0", "1.1.0"),
    "ta3.2.0-torch2.7.1-cann9.1.0": ("3.2.0", "1.2.0"),
    "ta3.2.0rc2-torch2.6.0-cann8.2.RC1": ("3.2.0rc2", None),
    "ta3.2.0rc4-torch2.7.1-cann8.3.RC1": ("3.2.0rc4", None),
    "ta3.2.0-torch2.7.1-cann8.5.0": ("3.2.0", "1.0.0"),
    "ta3.2.0-torch2.6.0-cann8.5.0": ("3.2.0", "1.0.0"),
}
FAULTS = [
    Excuse(kinds=("fallback",), reason="it is long"),
    Expectation(tests=("test_asin.py::*",), reason="the series is too short", max_error=4e-4),
    Expectation(tests=("test_sort.py::*",), reason="the compiler refuses to sort integers"),
    Expectation(tests=("test_mod.py::*",), triton_ascend="<=3.2.0rc4", reason="float % takes the divisor's sign"),
    Expectation(
        tests=("test_grid.py::*",), variants=VARIANTS[2:], compiler="<1.2", reason="spare slots rerun program 0"
    ),
]


def _matrix_cell(stack, variant):
    release, compiler = STACKS[stack]
    ran = {"launches": 1, "stand_ins": (), "executor": "hivm" if compiler else "linalg"}
    slight = Failure(wrong_values=174, total_values=4000, worst_error=2.97e-4)
    miscompiled = (
        {"outcome": "failed", "layer": "compiler"} if FLAG in variant and compiler in ("1.0.0", "1.1.0") else {}
    )
    asin = {"outcome": "failed", "failure": slight, "accuracy": (ASIN,)} if compiler else {"outcome": "unavailable"}
    return cell(
        *(case(f"test_abs.py::test_abs[{n}]", kernels=f"{compiler and FLAG in variant}", **ran) for n in range(30)),
        case("test_exp.py::test_exp", feature="tl.exp", **ran | {"stand_ins": ("exp",)}),
        case(
            "test_dot.py::test_dot", **ran | {"executor": "linalg", "fallbacks": ("over the budget",) * bool(compiler)}
        ),
        case("test_plain.py::test_torch_alone", feature="plain", launches=0),
        case("test_load.py::test_load", hazards=(Hazard(kind="overrun", message="reads 640 bytes past x"),), **ran),
        case("test_asin.py::test_asin[float32]", feature="libdevice.asin", **ran | asin),
        case("test_sort.py::test_sort", "failed", feature="tl.sort", kind="compile"),
        case("test_mod.py::test_mod", "passed" if compiler else "failed", feature="operator.mod", **ran),
        *(case(f"test_grid.py::test_add[{n}]", feature="launch.grid", **ran | miscompiled) for n in (41, 81)),
        expectations=FAULTS,
        pins=replace(PINS, triton_ascend=release, cann=stack.rpartition("cann")[2]),
        stack=stack,
        variant=variant,
        compiler=compiler,
        default_variant=variant == "baseline",
        checks=CHECKS if "cann9" in stack else CHECKS[:1],
        provenance=Provenance(
            rerun=f"ascend-matrix matrix --stack={stack} --variant={variant}",
            variables={"TRITON_ALL_BLOCKS_PARALLEL": "1" if FLAG in variant else None},
        ),
    )


@cache
def matrix_run():
    """In the shape of a default run: a stack to use, two to avoid, and a flag that two compilers get wrong."""
    return run(*mark_effects(_matrix_cell(stack, variant) for stack in STACKS for variant in VARIANTS))


def run_saying(text):
    """A run with `text` in every field that comes from a user or from a stack."""
    attempts = (Attempt(outcome=Outcome.FAILED, message=text), Attempt(outcome=Outcome.PASSED))
    figure = replace(ASIN, function=text, dtype=text, ulp_input=text)
    ran = cell(
        case(text, "failed", feature=text, kind="exception", message=text, detail=text, warnings=(text,)),
        case("flake", attempts=attempts, accuracy=(figure,)),
        case("known", "failed", message=text),
        case("skipped", "skipped", message=text),
        case("aided", fallbacks=(text,), stand_ins=(text,), hazards=(Hazard(kind="overrun", message=text),)),
        expectations=[Expectation(tests=("known",), reason=text)],
        stack=text,
        variant=text,
        chip=text,
        compiler=text,
        logs=text,
        warnings=(f"{text} again",),
        checks=(
            Check(name="declared", severity=Severity.OK, message=f"said {text}", sources=("javascript:alert(1)",)),
        ),
        provenance=Provenance(rerun=text, variables={text: text}, wheel=text, wheel_sha256=text),
    )
    return run(ran, unstarted("broken", text, variant=text), started=text, planned=(text,))


OWN = Provenance(suite="/project/tests", rerun="ascend-matrix matrix --suite=tests")
RIGHT = case("test_k.py::test_scale[1]", feature="test_k.py", launches=1, executor="hivm")
WRONG_STRIDE = case(
    "test_k.py::test_scale[2]",
    "failed",
    feature="test_k.py",
    message="AssertionError: Tensor-likes are not close!\n\nMismatched elements: 63 / 64 (98.4%)\n"
    "Greatest absolute difference: 126.0 at index (63,) (up to 1e-05 allowed)",
    detail="tests/test_k.py:7: in test_scale\n/env/site-packages/torch/testing.py:9: in close\nE   ...",
    failure=Failure(wrong_values=63, total_values=64, key_line="AssertionError: Tensor-likes are not close!"),
    launches=1,
    executor="hivm",
    layer="lowering",
)
OWN_MISTAKES = [
    WRONG_STRIDE,
    case("test_a.py", "error", kind="collection", message="ModuleNotFoundError: No module named 'einops'"),
    case("test_k.py::mask", "failed", kind="launch", failure=Failure(symptom="overrun"), layer="lowering"),
    case("test_k.py::race", "failed", kind="launch", failure=Failure(symptom="program_race", culprit="kernel")),
    case("test_k.py::typo", "failed", kind="compile", failure=Failure(stage="frontend", key_line="NameError: j")),
    case("test_k.py::call", "failed", kind="exception", message="TypeError: missing 3 required arguments"),
    case("test_k.py::grid", "failed", kind="launch", message="RuntimeError: grid should be less than 65536!"),
]


def own_cell(*tests, **fields):
    return cell(*tests, **{"provenance": OWN} | fields)


def write_kernel_notes(logs, test, bits):
    kernel = {"event": "kernel", "id": "1", "name": "softmax", "file": "k.py", "line": 3, "accepted": True}
    notes = (
        kernel | {"ub_bits": bits, "ub_capacity_bits": 1_572_864},
        {"event": "use", "test": test, "kernels": {"1": {}}},
    )
    (logs / "pass-0001").mkdir(parents=True, exist_ok=True)
    (logs / "pass-0001/1.kernels").write_text("\n".join(map(json.dumps, notes)))


def upgrade_run(folder, regresses=False):
    """One's own suite on a newer and an older stack: a fix, and buffers that grew, one from 54% to 83%."""

    def side(name, release, bits, *outcomes):
        tests = [replace(RIGHT, id=f"t.py::small[{n}]", ub_bits=bits // 100 + n) for n in range(11)]
        tests += [replace(RIGHT, id="t.py::softmax", ub_bits=bits)]
        tests += [case(f"t.py::t[{n}]", outcome, feature="t.py") for n, outcome in enumerate(outcomes)]
        write_kernel_notes(folder / "logs" / name, "t.py::softmax", bits)
        return own_cell(*tests, stack=name, release=release, logs=f"logs/{name}")

    newer = side("new", "3.2.1", 1_305_472, "passed", "failed" if regresses else "passed")
    return run(newer, side("old", "3.2.0", 849_344, "failed", "passed"))
