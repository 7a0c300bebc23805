"""The stacks that fit what a user already has, ranked by what speaks for them."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import Enum

from packaging.version import Version

from ascend_matrix.checks.declarations import check_declared, used_downstream
from ascend_matrix.plan.cann import CannVersion
from ascend_matrix.plan.declared import LABELS, Declaration, declarations, public_version
from ascend_matrix.plan.pins import Pins
from ascend_matrix.plan.tables import torch_of
from ascend_matrix.results.records import Cell, Check, Evidence, Outcome, Severity, Status

_USUAL_PYTHON = "3.11"


class Basis(str, Enum):
    """Best first."""

    NPU = "npu"
    HOST = "host"
    DECLARED = "declared"
    DOWNSTREAM = "downstream"
    INFERRED = "inferred"


@dataclass(frozen=True, slots=True, kw_only=True)
class Suggestion:
    pins: Pins
    basis: Basis
    why: str
    # Measured stacks only: the most tests that passed in one cell.
    passed: int = 0
    sources: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True, kw_only=True)
class Rejection:
    pins: Pins
    why: str


def suggest(wanted: Pins, cells: Iterable[Cell]) -> tuple[list[Suggestion], list[Rejection]]:
    """`wanted` has empty strings for what is free. What was measured of a stack overrides what is declared."""
    measured = defaultdict(list)
    for cell in cells:
        if cell.pins and _says_something(cell) and _fits(_public(cell.pins), wanted):
            measured[_public(cell.pins)].append(cell)
    judged = [_by_results(pins, own) for pins, own in measured.items()]
    judged += [_by_documents(pins) for pins in _candidates(wanted) if pins not in measured]
    fitting = sorted((one for one in judged if isinstance(one, Suggestion)), key=_merit, reverse=True)
    return fitting, [one for one in judged if isinstance(one, Rejection)]


def _merit(suggestion: Suggestion) -> tuple[object, ...]:
    pins = suggestion.pins
    torch_npu = Version(pins.torch_npu)
    newness = Version(pins.triton_ascend), not torch_npu.is_prerelease, CannVersion.parse(pins.cann), torch_npu
    return -list(Basis).index(suggestion.basis), suggestion.passed, *newness


def _public(pins: Pins) -> Pins:
    return Pins(**{name: public_version(name, getattr(pins, name)) for name in LABELS})


def _fits(pins: Pins, wanted: Pins) -> bool:
    return all(getattr(pins, name) and getattr(wanted, name) in ("", getattr(pins, name)) for name in LABELS)


def _says_something(cell: Cell) -> bool:
    """A candidate wheel is not the release that an install command would fetch."""
    return cell.status is not Status.NOT_RUN and cell.evidence is not Evidence.CUDA and not cell.provenance.wheel


def _incompatible(checks: Iterable[Check]) -> str:
    return " ".join(check.message for check in checks if check.severity is Severity.INCOMPATIBLE)


def _by_results(pins: Pins, cells: Sequence[Cell]) -> Suggestion | Rejection:
    on_npu = [cell for cell in cells if cell.evidence is Evidence.NPU]
    best = on_npu or cells
    if bad := next((cell for cell in best if cell.status in (Status.BROKEN, Status.FAIL)), None):
        reason = f": {bad.reason}" if bad.reason else "."
        return Rejection(pins=pins, why=f"Your results have `{bad.status}` under the variant {bad.variant}{reason}")
    # The host cannot see these; a run on a device overrules them.
    if not on_npu and (known := _incompatible(check_declared(pins))):
        return Rejection(pins=pins, why=known)
    counts = [Counter(test.outcome for test in cell.tests) for cell in best]
    cell, count = max(zip(best, counts, strict=True), key=lambda pair: pair[1][Outcome.PASSED])
    if not count[Outcome.PASSED]:
        return Rejection(pins=pins, why="No test passed in your results.")
    where = f"on an {cell.chip}" if on_npu else "on the CPU, with no NPU and no CANN"
    limits = [
        *([", and no Ascend compiler"] if not on_npu and cell.compiler is None else []),
        *([", in a part of the suite"] if cell.filtered else []),
    ]
    why = f"{count[Outcome.PASSED]:,} of {len(cell.tests):,} tests passed {where}{''.join(limits)} (`{cell.status}`)."
    return Suggestion(pins=pins, basis=Basis.NPU if on_npu else Basis.HOST, why=why, passed=count[Outcome.PASSED])


def _by_documents(pins: Pins) -> Suggestion | Rejection:
    declared, *findings = check_declared(pins)
    if known := _incompatible(findings):
        return Rejection(pins=pins, why=known)
    if findings:
        basis = Basis.INFERRED
    elif declared.severity is Severity.OK:
        basis = Basis.DECLARED
    else:
        basis = Basis.DOWNSTREAM if used_downstream(pins) else Basis.INFERRED
    why = " ".join(check.message for check in (declared, *findings))
    return Suggestion(pins=pins, basis=basis, why=why, sources=declared.sources)


def _candidates(wanted: Pins) -> Iterator[Pins]:
    """Each triton-ascend with each torch_npu that some document gives for a CANN of the same minor release."""
    for cann in [wanted.cann] if wanted.cann else _stated(declarations(), "cann"):
        series = CannVersion.parse(cann).rank[:2]
        rows = [
            row for row in declarations() if series in {CannVersion.parse(one).rank[:2] for one in row.releases("cann")}
        ]
        for triton_ascend in _stated(rows, "triton_ascend"):
            for torch_npu in _stated(rows, "torch_npu"):
                pins = Pins(
                    python="", triton_ascend=triton_ascend, torch=torch_of(torch_npu), torch_npu=torch_npu, cann=cann
                )
                pythons = _pythons(pins)
                python = wanted.python or (_USUAL_PYTHON if _USUAL_PYTHON in pythons else max(pythons, default=""))
                if python in pythons and _fits(pins := replace(pins, python=python), wanted):
                    yield pins


def _pythons(pins: Pins) -> set[str]:
    """The Pythons that both wheels are declared for."""
    triton_ascend, torch_npu = (
        set(_stated((row for row in declarations() if row.names(name, getattr(pins, name))), "python"))
        for name in ("triton_ascend", "torch_npu")
    )
    return triton_ascend & torch_npu


def _stated(rows: Iterable[Declaration], component: str) -> list[str]:
    return list(dict.fromkeys(version for row in rows for version in row.releases(component)))
