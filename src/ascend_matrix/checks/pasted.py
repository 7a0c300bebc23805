"""What can be learnt from a pasted text alone: which versions it names, whether they fit, and what its error means."""

import html
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum

from packaging.version import Version

from ascend_matrix.checks.declarations import check_declared
from ascend_matrix.checks.ownership import FLAGTREE, check_flagtree
from ascend_matrix.index import without_secrets
from ascend_matrix.plan.declared import LABELS, public_version
from ascend_matrix.plan.pins import Pins
from ascend_matrix.results.advise.diagnosis import diagnoses
from ascend_matrix.results.record.records import Check, Severity
from ascend_matrix_plugin.shared import releases

_COLOUR = re.compile(r"\x1b\[[\d;]*m")
# Curly quotes and dashes. A no-break space that was not saved as UTF-8 comes as U+FFFD.
_PLAIN = str.maketrans("\u2018\u2019\u201c\u201d\u2010\u2012\u2013\u2212\ufffd", "''\"\"---- ") | {0x2014: "--"}
_ERROR_LINE = re.compile(r"\b[A-Z]\w{0,60}(?:Error|Exception): .{0,300}|\b(?:error|ERROR): .{0,300}|Segmentation fault")
_LABELS = LABELS | {"triton": "upstream triton", FLAGTREE: "FlagTree"}
# The patterns for versions are for text in lower case.
_WHEEL = r"\d{1,2}\.\d{1,3}(?:\.\d{1,3})?(?:[.-]?rc\d{1,3})?(?:[.-]?post\d{1,3})?(?:[.-]?dev\d{1,14})?"
_CANN = r"\d{1,2}\.\d(?:\.?(?:rc|t)\d{1,3}|\.\d{1,2})?(?:\.\d{1,2})?(?:[.-]?(?:alpha|beta)\.?\d{1,3})?"
# By the names of `Pins`, with the other Tritons beside them. Two may share a version: "torch/torch_npu 2.5".
_COMPONENTS = {
    "triton_ascend": (r"triton[-_ ]ascend", _WHEEL),
    "torch_npu": (r"torch[-_ ]?npu", _WHEEL),
    "torch": (r"torch(?:(?:[/,&] ?| and )torch[-_]npu)?", _WHEEL),
    "triton": (r"triton", _WHEEL),
    FLAGTREE: (FLAGTREE, _WHEEL),
    "cann": (r"(?:cann(?:[-_ ]toolkit)?|ascend-toolkit)", _CANN),
    "python": (r"python", r"3\.\d{1,2}"),
}
# Between a name and its version: padding and punctuation, the next line of a record, a wheel's address, a dash.
_BETWEEN = r"""(?:(?:[ \t|:=,*`"']|\n?version|\u7248\u672c){1,120}v?| @ \S{0,300}?[a-z]-|[-/]?)"""
_MENTIONS = {name: re.compile(f"(?a){word}{_BETWEEN}({version})") for name, (word, version) in _COMPONENTS.items()}
# These look at what stands before the name, in its line.
_LOOK_BACK = 500
_ANOTHER_PACKAGE = re.compile(r"[a-z0-9](?<!ascend)[-_]\Z|[a-z0-9]\Z")
_START_OF_AN_ENTRY = re.compile(r"[ \t|*`-]*(?:\[(?:pip3?|conda|uv)\] |name: |package_name=ascend-)?")
# These name what was asked for or removed, which need not be what is installed.
_NOT_INSTALLED = (
    *("require", "depends on", "collecting ", "downloading ", "using cached ", "uninstall", "found existing "),
    *("no matching distribution", "no version of ", "pip install ", "pip3 install "),
)


@dataclass(frozen=True, kw_only=True)
class Reading:
    # Empty where the text names no version of a component, or several.
    pins: Pins
    versions: dict[str, list[str]]
    checks: tuple[Check, ...]

    @property
    def found(self) -> str:
        return ", ".join(f"{_LABELS[name]} {' or '.join(versions)}" for name, versions in self.versions.items())


def read_pasted(text: str) -> Reading:
    text = _as_printed(text)
    versions = versions_in(text)
    certain = {name: found[0] for name, found in versions.items() if len(found) == 1}
    pins = Pins(**{name: certain.get(name, "") for name in LABELS})
    checks = (*_errors(text), *_ambiguities(versions), *_clashes(pins, versions))
    return Reading(pins=pins, versions=versions, checks=checks)


def _as_printed(text: str) -> str:
    """Undo what terminals, web pages, chat programs and word processors have done to a program's output."""
    text = unicodedata.normalize("NFKC", html.unescape(_COLOUR.sub("", text))).translate(_PLAIN)
    # Zero-width spaces, soft hyphens and marks of direction.
    text = "".join(char for char in text if unicodedata.category(char) != "Cf")
    # Markdown's escapes and quotations.
    return "\n".join(line.removeprefix("> ") for line in text.replace("\\_", "_").splitlines())


def _errors(text: str) -> Iterator[Check]:
    found = list(diagnoses(text))
    for diagnosis in [one for one in found if not one.wrapper] or found[:1]:
        message = f"{without_secrets(diagnosis.key_line)}\nCause: {diagnosis.cause}\nRemedy: {diagnosis.remedy}"
        yield Check(name="error", severity=Severity.BROKEN, message=message)
    lines = [] if found else _ERROR_LINE.findall(text)
    if lines:
        message = f"ascend-matrix does not know this error:\n{without_secrets(lines[-1])}"
        yield Check(name="unknown-error", severity=Severity.WARNING, message=message)


def _ambiguities(versions: dict[str, list[str]]) -> Iterator[Check]:
    for name, found in versions.items():
        if len(found) > 1:
            message = (
                f"The text names {len(found)} versions of {_LABELS[name]}, so none was judged. Keep the one in use."
            )
            yield Check(name="versions", severity=Severity.WARNING, message=message)


def _clashes(pins: Pins, versions: dict[str, list[str]]) -> Iterator[Check]:
    suggest = ("ascend-matrix suggest" + (f" --cann {pins.cann}" if pins.cann else ""),)
    torch, built_for = (version and Version(version).base_version for version in (pins.torch, pins.torch_npu))
    if torch and built_for and torch != built_for:
        message = f"torch_npu {pins.torch_npu} is built for torch {built_for}, and not for {pins.torch}."
        # A patch release of torch keeps the symbols of its series, as a rule.
        same_series = pins.torch.split(".")[:2] == pins.torch_npu.split(".")[:2]
        severity = Severity.WARNING if same_series else Severity.BROKEN
        yield Check(name="symbols", severity=severity, message=message, remedy=suggest)
    if FLAGTREE in versions:
        # The version of `triton` is then FlagTree's own.
        yield check_flagtree(" or ".join(versions[FLAGTREE]))
    elif "triton" in versions and pins.triton_ascend and not releases.of(pins.triton_ascend).over_upstream_triton:
        yield Check(
            name="files",
            severity=Severity.BROKEN,
            message=f"Upstream triton and triton-ascend {pins.triton_ascend} share a folder, and break each other.",
            remedy=("pip uninstall --yes triton triton-ascend", f"pip install triton-ascend=={pins.triton_ascend}"),
        )
    elif "triton" in versions and "torch_npu" in versions and "triton_ascend" not in versions:
        message = "The text names upstream triton and no triton-ascend. Upstream triton cannot run a kernel on an NPU."
        yield Check(name="installed", severity=Severity.WARNING, message=message, remedy=suggest)
    if pins.triton_ascend or pins.torch_npu:
        yield from check_declared(pins)


class _Trust(IntEnum):
    PATH = 1
    SENTENCE = 2
    LISTING = 3


def versions_in(text: str) -> dict[str, list[str]]:
    """For each component that the text names, its most trustworthy versions. More than one is ambiguous."""
    text, found = text.lower(), {}
    for name in _COMPONENTS:
        mentions = dict.fromkeys(_mentions(name, text))
        if mentions:
            most = max(trust for trust, _ in mentions)
            found[name] = list(dict.fromkeys(public_version(name, one) for trust, one in mentions if trust is most))
    return found


def _mentions(name: str, text: str) -> Iterator[tuple[_Trust, str]]:
    for found in _MENTIONS[name].finditer(text):
        before = text[max(0, found.start() - _LOOK_BACK) : found.start()].rpartition("\n")[2].removesuffix("py")
        if _ANOTHER_PACKAGE.search(before[-10:]):
            continue
        if before.endswith("/") and not before.endswith("torch/"):
            yield _Trust.PATH, found[1]
        elif _START_OF_AN_ENTRY.fullmatch(before) or before.endswith('"') or "successfully installed" in before:
            yield _Trust.LISTING, found[1]
        elif not any(words in before for words in _NOT_INSTALLED):
            yield _Trust.SENTENCE, found[1]
