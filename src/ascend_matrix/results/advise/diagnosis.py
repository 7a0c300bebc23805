"""Group failures by cause, so that many tests with one cause read as one finding."""

import re
import shlex
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple

from ascend_matrix.files import read_toml
from ascend_matrix.results.record.records import FAILURES, OWN_FAULT, CaseResult, Cell, Outcome, Verdict

KEY_LINE_CHARACTERS = 300
# Wrong numbers in a few features are a few faults. In more features than this, they probably have one cause.
WIDESPREAD_FEATURES = 24
_URGENCY = (Verdict.UNEXPECTED, Verdict.FLAKY, Verdict.KNOWN)
# pytest quotes source code, indented, in a traceback; a test that mentions an error text has not met it.
_SOURCE_LINE = re.compile(r"^(?:    |>   ).*$", re.MULTILINE)
# The Ascend compiler says "Failed to run ... pipeline" around every error of its own.
_COMPILER_ERROR = re.compile(
    r"\berror: (?!Failed to run \w+ pipeline|$)|LLVM ERROR|Assertion .{0,300} failed|Fail! Reason", re.MULTILINE
)
# Triton's front end quotes the kernel, puts a caret under the place, and then gives the reason.
_AFTER_CARET = re.compile(r"^ *\^\n(?=\S)", re.MULTILINE)
_STAGE = re.compile(r"\[Convert(TritonIRToLinalgIR|LinalgRToBinary)\] encounters error")
_LOCATION = re.compile(r"^(?:E   +)?(?:loc\(.{0,300}?\): )?")
_PARTICULARS = re.compile(r"(?:/[\w.+-]+){2,}|\b0x[0-9a-f]+|[-+]?(?:\d[\d,.]*(?:e[-+]?\d+)?|\binf\b|\bnan\b)")


@dataclass(frozen=True, kw_only=True)
class Diagnosis:
    key_line: str = ""
    # Whose fault it probably is: lab, stack, suite or unknown.
    fault: str
    cause: str
    remedy: str
    # The signature only wraps another error, so its key line tells one cause from another.
    wrapper: bool = False
    # The part of the stack to report it to: `compiler` or `lowering`. Its remedy then says so.
    layer: str | None = None


class Member(NamedTuple):
    # An index into the run's cells.
    cell: int
    # None where the whole cell failed.
    test: CaseResult | None


@dataclass(frozen=True)
class Finding:
    # Its place among the findings of the run, from 0.
    number: int
    verdict: Verdict
    diagnosis: Diagnosis
    members: tuple[Member, ...]
    rerun: str

    @property
    def tests(self) -> list[str]:
        return list(dict.fromkeys(test.id for _, test in self.members if test))

    @property
    def features(self) -> list[str]:
        return sorted({test.feature for _, test in self.members if test})

    @property
    def cells(self) -> list[int]:
        return sorted({member.cell for member in self.members})


class _Knowledge(NamedTuple):
    signatures: list[tuple[re.Pattern[str], Diagnosis]]
    kinds: dict[str, Diagnosis]
    # By layer: where to report a fault in it.
    reports: dict[str, str]


@cache
def _knowledge() -> _Knowledge:
    data = read_toml(Path(__file__).with_name("signatures.toml"))
    signatures = [(re.compile(entry.pop("pattern")), Diagnosis(**entry)) for entry in data["signature"]]
    kinds = {kind: Diagnosis(**entry, wrapper=True) for kind, entry in data["kind"].items()}
    return _Knowledge(signatures, kinds, data["report"])


@lru_cache(maxsize=1024)
def diagnose(text: str) -> Diagnosis | None:
    """What an error text means, if it holds a known signature."""
    return next(diagnoses(text), None)


def diagnoses(text: str) -> Iterator[Diagnosis]:
    """Every known signature in a text, the most telling first."""
    for pattern, diagnosis in _knowledge().signatures:
        if found := pattern.search(text):
            inner = _COMPILER_ERROR.search(text, found.end()) if diagnosis.wrapper else None
            yield replace(diagnosis, key_line=_line_at(text, (inner or found).start()))


def _line_at(text: str, position: int) -> str:
    start = max(text.rfind("\n", 0, position) + 1, position - KEY_LINE_CHARACTERS // 2)
    line = text[start : start + KEY_LINE_CHARACTERS].partition("\n")[0]
    return _LOCATION.sub("", line).strip()


def diagnose_test(test: CaseResult) -> Diagnosis:
    diagnosis, kinds = _by_symptom(test), _knowledge().kinds
    if test.objection:
        kind = "unknown_name" if test.missing_name else "beyond_bound"
        diagnosis = replace(kinds[kind], key_line=test.objection, wrapper=False)
        diagnosis = replace(diagnosis, cause=diagnosis.cause.format(what=test.missing_name or test.expected))
    elif test.verdict is Verdict.KNOWN and test.expected:
        # Someone has traced this one already, so their reason replaces our guess.
        diagnosis = Diagnosis(key_line=diagnosis.key_line, fault="stack", cause=test.expected, remedy="")
    if diagnosis.fault == "stack" and (layer := _layer(test)):
        return replace(diagnosis, layer=layer, remedy=f"{diagnosis.remedy} {_knowledge().reports[layer]}".strip())
    return diagnosis


def _layer(test: CaseResult) -> str | None:
    if test.kind == "compile" and (stage := _STAGE.search(test.message)):
        return "compiler" if stage[1] == "LinalgRToBinary" else "lowering"
    # What fails on the compiler's input is not the compiler's fault, whether or not the stack has one.
    return test.layer or ("lowering" if test.executor == "linalg" and test.kind in ("mismatch", "launch") else None)


def _by_symptom(test: CaseResult) -> Diagnosis:
    # A flaky test's last attempt may be the one that passed.
    failure = next((tried for tried in reversed(test.history) if tried.outcome in FAILURES), test)
    message = failure.message.strip()
    kind = "not_run" if failure.outcome is Outcome.NOT_RUN else failure.kind
    if kind != OWN_FAULT and (known := diagnose(message + "\n" + _SOURCE_LINE.sub("", test.detail))):
        # A wrapper around words that we cannot pick out has only its own name to show.
        bare = known.wrapper and known.key_line.endswith(":")
        return replace(known, key_line=test.failure.key_line) if bare and test.failure else known
    by_kind = _knowledge().kinds
    kind = "no_kernel" if kind == "mismatch" and test.launches == 0 else kind
    inner = (_AFTER_CARET.search(message) or _COMPILER_ERROR.search(message)) if kind == "compile" else None
    key_line = _line_at(message, inner.end() if inner else 0) or failure.outcome.value
    return replace(by_kind.get(kind, by_kind["exception"]), key_line=key_line)


def find_causes(cells: Sequence[Cell]) -> list[Finding]:
    """The findings of a run: unexpected ones first, and the widest first among those."""
    members: dict[tuple[Verdict, str], list[Member]] = defaultdict(list)
    first: dict[tuple[Verdict, str], Diagnosis] = {}
    failures = list(_failures(cells))
    mismatching = {feature for member, _, diagnosis in failures if (feature := _wrong_numbers_of(member, diagnosis))}
    for member, verdict, diagnosis in failures:
        if feature := _wrong_numbers_of(member, diagnosis):
            distinction = feature if len(mismatching) <= WIDESPREAD_FEATURES else ""
        else:
            distinction = _PARTICULARS.sub("#", diagnosis.key_line) if diagnosis.wrapper else ""
        key = verdict, f"{diagnosis.cause} {diagnosis.layer} {distinction}"
        members[key].append(member)
        first.setdefault(key, diagnosis)
    ranked = sorted(members.items(), key=lambda item: (_URGENCY.index(item[0][0]), -len(item[1])))
    return [
        Finding(number, key[0], first[key], tuple(group), _rerun(cells[group[0].cell], group[0].test))
        for number, (key, group) in enumerate(ranked)
    ]


def _wrong_numbers_of(member: Member, diagnosis: Diagnosis) -> str | None:
    """The feature of an untraced mismatch. Its key line is all figures, and says nothing about the cause."""
    is_figures = diagnosis.wrapper and len(_PARTICULARS.findall(diagnosis.key_line)) > 2
    return member.test.feature if member.test and member.test.kind == "mismatch" and is_figures else None


def _failures(cells: Sequence[Cell]) -> Iterator[tuple[Member, Verdict, Diagnosis]]:
    for index, cell in enumerate(cells):
        if cell.reason and (diagnosis := diagnose(cell.reason)):
            yield Member(index, None), Verdict.UNEXPECTED, diagnosis
        for test in cell.tests:
            if test.verdict in _URGENCY:
                yield Member(index, test), test.verdict, diagnose_test(test)


def _rerun(cell: Cell, test: CaseResult | None) -> str:
    command = cell.provenance.rerun
    return f"{command} -- {shlex.quote(test.id)}" if command and test else command
