"""What one failure means: by the catalogue, by its symptom, by the vendor's error text, or else by its kind."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple

from ascend_matrix.files import read_toml
from ascend_matrix.results.judge.catalogue import Fault, catalogue
from ascend_matrix.results.record.records import OWN_FAULT, CaseResult, CellFacts, Outcome, Verdict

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
# The loader's words for a library, and Python's for a module named as compiled extensions are.
_NATIVE = re.compile(
    r"\.so[\d.]*: cannot open shared object|(?:No module named|cannot import name) '[\w.]*_C(?:_\w+)?'"
)
# The compiler places the flags and buffers that these are about.
_OF_COMPILED_CODE = ("race", "deadlock", "local_overrun", "refused_operand")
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
    since: dict[str, str]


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
    return _Knowledge(signatures, symptoms, kinds, data["report"], data["since"])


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


def diagnose_test(test: CaseResult, cell: CellFacts | None = None) -> Diagnosis:
    fault = fault_of(test)
    if test.objection:
        diagnosis = replace(_objected(test), key_line=test.objection, wrapper=False)
    elif test.verdict is Verdict.KNOWN and (fault or test.expected):
        cause, remedy = (fault.title, fault.remedy) if fault else (str(test.expected), "")
        diagnosis = Diagnosis(key_line=_line_at(test.key_line, 0), blame="stack", cause=cause, remedy=remedy)
    else:
        diagnosis = _in_own_suite(test, cell) if cell and cell.own_suite else _untraced(test)
    culprit = test.failure.culprit if test.failure and not fault else None
    if test.verdict is Verdict.KNOWN and test.symptom in test.excused and not fault:
        # An excuse says that the finding is accepted, and not whose it is.
        diagnosis = replace(diagnosis, blame="unknown")
    if culprit in _CULPRITS:
        diagnosis = replace(diagnosis, blame="stack" if _CULPRITS[culprit] else "suite")
    layer = fault.layer if fault else _CULPRITS.get(culprit or "") or _layer(test)
    if diagnosis.blame != "stack" or layer is None:
        return diagnosis
    # A fault that a later release has mended needs no report.
    report = "" if fault and fault.gone_in else _knowledge().reports[layer]
    return replace(diagnosis, layer=layer, remedy=f"{diagnosis.remedy} {report}".strip())


def first_release_with(name: str) -> str | None:
    return next((first for module, first in _knowledge().since.items() if f"{name}.".startswith(f"{module}.")), None)


def _objected(test: CaseResult) -> Diagnosis:
    kinds, name = _knowledge().kinds, test.missing_name
    release = first_release_with(name or "")
    kind = kinds["later_name" if release else "unknown_name" if name else "beyond_bound"]
    words = {"what": name or test.expected, "release": release}
    return replace(kind, cause=kind.cause.format(**words), remedy=kind.remedy.format(**words))


def _in_own_suite(test: CaseResult, cell: CellFacts) -> Diagnosis:
    """The stack is blamed only on evidence: a pass elsewhere, a check's finding, or an error in its own tools."""
    diagnosis, kinds, attempt = _untraced(test), _knowledge().kinds, test.last_failure
    if cell.evidence.on_cpu and attempt.kind in ("collection", "exception") and _NATIVE.search(attempt.message):
        return replace(kinds["native_library"], key_line=diagnosis.key_line)
    if diagnosis.blame == "lab" or attempt.kind == "timeout":
        return diagnosis
    if test.passes_in or test.layer == "compiler":
        return replace(diagnosis, blame="stack")
    unexplained = attempt.kind in kinds and diagnosis.cause == kinds[attempt.kind].cause
    if unexplained and (
        attempt.kind in ("mismatch", "exception") or (attempt.kind, test.stage) == ("compile", "frontend")
    ):
        return replace(kinds[f"own_{attempt.kind}"], key_line=diagnosis.key_line)
    if attempt.kind == "launch" and not (test.symptom in _OF_COMPILED_CODE and test.layer is None):
        return replace(diagnosis, blame="suite")
    return replace(diagnosis, blame="unknown") if attempt.kind == "device" else diagnosis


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
    _, symptoms, kinds, *_ = _knowledge()
    by_kind = kinds.get(kind, kinds["exception"])
    inner = (_AFTER_CARET.search(message) or _COMPILER_ERROR.search(message)) if kind == "compile" else None
    key_line = (failure and failure.key_line) or _line_at(message, inner.end() if inner else 0) or attempt.outcome.value
    if failure and failure.symptom:
        known = symptoms.get(f"{failure.symptom} {failure.memory}") or symptoms.get(failure.symptom, by_kind)
        return replace(known, key_line=key_line)
    signed = None if kind == OWN_FAULT else diagnose(message + "\n" + _SOURCE_LINE.sub("", test.detail))
    # The plugin had the error itself, and so knows best what a wrapper holds.
    return signed if signed and not (signed.wrapper and failure) else replace(signed or by_kind, key_line=key_line)
