"""What one failure means: by the catalogue, by its symptom, by the vendor's error text, or else by its kind."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple

from ascend_matrix.files import read_toml
from ascend_matrix.results.judge.catalogue import Fault, catalogue
from ascend_matrix.results.record.records import OWN_FAULT, CaseResult, Outcome, Verdict

KEY_LINE_CHARACTERS = 300
# pytest quotes source code, indented, in a traceback; a test that mentions an error text has not met it.
_SOURCE_LINE = re.compile(r"^(?:    |>   ).*$", re.MULTILINE)
# The Ascend compiler says "Failed to run ... pipeline" around every error of its own.
_COMPILER_ERROR = re.compile(
    r"\berror: (?!Failed to run \w+ pipeline|$)|LLVM ERROR|Assertion .{0,300} failed|Fail! Reason", re.MULTILINE
)
# Triton's front end quotes the kernel, puts a caret under the place, and then gives the reason.
_AFTER_CARET = re.compile(r"^ *\^\n(?=\S)", re.MULTILINE)
# The layer of the stack that each culprit stands for.
_CULPRITS = {"kernel": None, "triton-ascend": "lowering", "compiler": "compiler"}
_LOCATION = re.compile(r"^(?:E   +)?(?:loc\(.{0,300}?\): )?")


@dataclass(frozen=True, kw_only=True)
class Diagnosis:
    key_line: str = ""
    # Whose fault it probably is: lab, stack, suite or unknown.
    blame: str
    cause: str
    remedy: str
    # The signature only wraps another error, so its key line tells one cause from another.
    wrapper: bool = False
    # The part of the stack to report it to: `compiler` or `lowering`. Its remedy then says so.
    layer: str | None = None


class _Knowledge(NamedTuple):
    signatures: list[tuple[re.Pattern[str], Diagnosis]]
    # By a symptom, or by a symptom and its memory.
    symptoms: dict[str, Diagnosis]
    kinds: dict[str, Diagnosis]
    # By layer: where to report a fault in it.
    reports: dict[str, str]


@cache
def _knowledge() -> _Knowledge:
    data = read_toml(Path(__file__).with_name("signatures.toml"))
    signatures, symptoms = [], {}
    for entry in data["signature"]:
        pattern, symptom = entry.pop("pattern", None), entry.pop("symptom", None)
        if pattern:
            signatures.append((re.compile(pattern), Diagnosis(**entry)))
        if symptom:
            symptoms[symptom] = Diagnosis(**entry)
    kinds = {kind: Diagnosis(**entry, wrapper=True) for kind, entry in data["kind"].items()}
    return _Knowledge(signatures, symptoms, kinds, data["report"])


@lru_cache(maxsize=1024)
def diagnose(text: str) -> Diagnosis | None:
    """What an error text means, if it holds a known signature."""
    return next(diagnoses(text), None)


def diagnoses(text: str) -> Iterator[Diagnosis]:
    """Every known signature in a text, the most telling first."""
    for pattern, diagnosis in _knowledge().signatures:
        found = pattern.search(text)
        if found:
            inner = _COMPILER_ERROR.search(text, found.end()) if diagnosis.wrapper else None
            yield replace(diagnosis, key_line=_line_at(text, (inner or found).start()))


def _line_at(text: str, position: int) -> str:
    start = max(text.rfind("\n", 0, position) + 1, position - KEY_LINE_CHARACTERS // 2)
    line = text[start : start + KEY_LINE_CHARACTERS].partition("\n")[0]
    return _LOCATION.sub("", line).strip()


def fault_of(test: CaseResult) -> Fault | None:
    """None too for an id that only another release's catalogue holds."""
    return catalogue().get(test.fault) if test.fault and test.verdict is Verdict.KNOWN else None


def diagnose_test(test: CaseResult) -> Diagnosis:
    fault = fault_of(test)
    if test.objection:
        kind = _knowledge().kinds["unknown_name" if test.missing_name else "beyond_bound"]
        cause = kind.cause.format(what=test.missing_name or test.expected)
        diagnosis = replace(kind, key_line=test.objection, cause=cause, wrapper=False)
    elif test.verdict is Verdict.KNOWN and (fault or test.expected):
        cause, remedy = (fault.title, fault.remedy) if fault else (str(test.expected), "")
        diagnosis = Diagnosis(key_line=_line_at(test.key_line, 0), blame="stack", cause=cause, remedy=remedy)
    else:
        diagnosis = _untraced(test)
    culprit = test.failure.culprit if test.failure and not fault else None
    if culprit in _CULPRITS:
        diagnosis = replace(diagnosis, blame="stack" if _CULPRITS[culprit] else "suite")
    layer = fault.layer if fault else _CULPRITS.get(culprit or "") or _layer(test)
    if diagnosis.blame != "stack" or layer is None:
        return diagnosis
    # A fault that a later release has mended needs no report.
    report = "" if fault and fault.gone_in else _knowledge().reports[layer]
    return replace(diagnosis, layer=layer, remedy=f"{diagnosis.remedy} {report}".strip())


def _layer(test: CaseResult) -> str | None:
    if test.stage:
        return {"frontend": "lowering", "lowering": "lowering", "compiler": "compiler"}.get(test.stage)
    # What fails on the compiler's input is not the compiler's fault, whether or not the stack has one.
    return test.layer or ("lowering" if test.executor == "linalg" and test.kind in ("mismatch", "launch") else None)


def _untraced(test: CaseResult) -> Diagnosis:
    attempt = test.last_failure
    message, failure = attempt.message.strip(), attempt.failure or test.failure
    kind = "not_run" if attempt.outcome is Outcome.NOT_RUN else attempt.kind
    if kind == "mismatch" and test.launches == 0:
        kind = "no_kernel"
    _, symptoms, kinds, _ = _knowledge()
    by_kind = kinds.get(kind, kinds["exception"])
    inner = (_AFTER_CARET.search(message) or _COMPILER_ERROR.search(message)) if kind == "compile" else None
    key_line = (failure and failure.key_line) or _line_at(message, inner.end() if inner else 0) or attempt.outcome.value
    if failure and failure.symptom:
        known = symptoms.get(f"{failure.symptom} {failure.memory}") or symptoms.get(failure.symptom, by_kind)
        return replace(known, key_line=key_line)
    signed = None if kind == OWN_FAULT else diagnose(message + "\n" + _SOURCE_LINE.sub("", test.detail))
    # The plugin had the error itself, and so knows best what a wrapper holds.
    return signed if signed and not (signed.wrapper and failure) else replace(signed or by_kind, key_line=key_line)
