"""Builders of result records, for tests and benchmarks of what is drawn from them."""

from dataclasses import replace

from ascend_matrix.plan.pins import Pins
from ascend_matrix.results.judge.verdicts import judge
from ascend_matrix.results.record.records import (
    FAILURES,
    CaseResult,
    Cell,
    Evidence,
    Outcome,
    Provenance,
    Run,
    Status,
    Verdict,
)

PINS = Pins(python="3.11", triton_ascend="3.2.0", torch="2.7.1", torch_npu="2.7.1.post2", cann="8.5.0")
HOSTILE = (
    "<script>window.injected=1</script><img src=x onerror=window.injected=1> | [bold red]x[/] [/nope] "
    "`**b**` ]]> &amp; \x1b[31m\x00\x07\u202e\udc80 精度不符"
)
SPELLED_OUT = HOSTILE.replace("\x1b[31m\x00\x07\u202e\udc80", r"\x1b[31m\x00\x07\u202e\udc80")


def case(name="test_a.py::test_a", outcome="passed", **fields):
    outcome = Outcome(outcome)
    usual = {"feature": "tl.abs", "verdict": Verdict.OK}
    if outcome in FAILURES:
        usual |= {"verdict": Verdict.UNEXPECTED, "kind": "mismatch", "message": "3 of 8 values differ"}
    return CaseResult(id=name, outcome=outcome, **usual | fields)


def cell(*tests, expectations=(), release="3.2.0", **fields):
    """A judged cell with `host` evidence."""
    usual = {
        "stack": "s",
        "variant": "baseline",
        "chip": "Ascend910B4",
        "arch": "x86_64",
        "evidence": Evidence.HOST,
        "compiler": "1.0.0",
        "status": Status.PASS,
        "pins": replace(PINS, triton_ascend=release),
        "provenance": Provenance(rerun="ascend-matrix matrix --stack s"),
    }
    return judge(Cell(tests=tests, **usual | fields).raw(), expectations)


def unstarted(status="not_run", reason="CANN 8.5.0 is not installed", **fields):
    return cell(evidence=Evidence.NONE, compiler=None, status=Status(status), reason=reason, **fields)


def run(*cells, **fields):
    return Run(cells=cells, **fields)
