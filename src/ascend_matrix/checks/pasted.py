"""What can be learnt from a pasted text alone: which versions it names, whether they fit, and what its error means."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from packaging.version import Version

from ascend_matrix.checks.declarations import check_declared
from ascend_matrix.checks.pasted_versions import versions_in
from ascend_matrix.index import without_secrets
from ascend_matrix.plan.declared import LABELS
from ascend_matrix.plan.pins import Pins
from ascend_matrix.results.advise.diagnosis import diagnoses
from ascend_matrix.results.record.records import Check, Severity
from ascend_matrix_plugin.shared import releases

_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_ERROR_LINE = re.compile(r"\b[A-Z]\w{0,60}(?:Error|Exception): .{0,300}|\b(?:error|ERROR): .{0,300}|Segmentation fault")
_LABELS = LABELS | {"triton": "upstream triton"}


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
    text = _COLOUR.sub("", "\n".join(text.splitlines()))
    versions = versions_in(text)
    certain = {name: found[0] for name, found in versions.items() if len(found) == 1}
    pins = Pins(**{name: certain.get(name, "") for name in LABELS})
    checks = (*_errors(text), *_ambiguities(versions), *_clashes(pins, versions))
    return Reading(pins=pins, versions=versions, checks=checks)


def _errors(text: str) -> Iterator[Check]:
    found = list(diagnoses(text))
    for diagnosis in [one for one in found if not one.wrapper] or found[:1]:
        message = f"{without_secrets(diagnosis.key_line)}\nCause: {diagnosis.cause}\nRemedy: {diagnosis.remedy}"
        yield Check(name="error", severity=Severity.BROKEN, message=message)
    if not found and (lines := _ERROR_LINE.findall(text)):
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
    if "triton" in versions and pins.triton_ascend and not releases.of(pins.triton_ascend).over_upstream_triton:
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
