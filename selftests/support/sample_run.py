"""A small run that holds one of everything that a report must draw."""

from dataclasses import replace

from ascend_matrix.results.expectations import Expectation
from ascend_matrix.results.records import Accuracy, Attempt, Check, Outcome, Provenance, Severity
from ascend_matrix.results.verdicts import mark_effects
from selftests.support.records import case, cell, run, unstarted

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


def run_saying(text):
    """A run with `text` in every field that comes from a user or from a stack."""
    attempts = (Attempt(outcome=Outcome.FAILED, message=text), Attempt(outcome=Outcome.PASSED))
    figure = replace(ASIN, function=text, dtype=text, ulp_input=text)
    ran = cell(
        case(text, "failed", feature=text, kind="exception", message=text, detail=text, warnings=(text,)),
        case("flake", attempts=attempts, accuracy=(figure,)),
        case("known", "failed", message=text),
        case("skipped", "skipped", message=text),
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
        provenance=Provenance(rerun=text, variables={text: text}),
    )
    return run(ran, unstarted("broken", text, variant=text), started=text, planned=(text,))
