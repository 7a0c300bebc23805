"""The stacks that fit what a user already has, ranked by what speaks for them."""

import difflib
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum
from functools import cache
from itertools import product

from ascend_matrix.checks.declarations import check_declared, used_downstream
from ascend_matrix.errors import UsageError
from ascend_matrix.plan.cann import CannVersion
from ascend_matrix.plan.declared import (
    LABELS,
    Declaration,
    VendorSource,
    declarations,
    is_paired,
    newness,
    public_version,
    stack_for,
    usual_python,
    vendor_rows,
)
from ascend_matrix.plan.pins import Pins
from ascend_matrix.plan.tables import torch_of
from ascend_matrix.results.advise.advice import Advice, Use, advise_stack
from ascend_matrix.results.advise.recorded import recorded_stacks
from ascend_matrix.results.advise.support import Support
from ascend_matrix.results.record.grouping import grouped
from ascend_matrix.results.record.records import Cell, Check, Evidence, Severity
from ascend_matrix.results.record.shipped import Origin, Recording

# `tl.extra.ascend.libdevice.gamma` and `triton.language.sum`, as a kernel spells them.
_LONG_NAME = re.compile(r"^(?:.*\.(?=libdevice\.)|(triton\.language)(?=\.))")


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
    # None for a stack that is left out.
    basis: Basis | None = None
    why: str = ""
    sources: tuple[str, ...] = ()
    measured: Advice | None = None
    # How it was measured, where the measurement is the one that ships with the package.
    recorded: Origin | None = None


def measurements(cells: Iterable[Cell], recording: Recording, wanted: Pins) -> dict[Pins, Suggestion]:
    """By stack: the user's own results or, failing those, the recorded ones that fit what is wanted."""
    stacks = {}
    for one in recorded_stacks(recording, lambda cell: cell.pins is not None and _fits(cell.pins, wanted)):
        pins = one.advice.cell.pins
        if pins:
            stacks[pins] = Suggestion(pins=pins, measured=one.advice, recorded=one.origin)
    # A candidate wheel is not the release that an install command would fetch.
    released = (cell for cell in cells if not cell.provenance.wheel)
    for pins, own in grouped(released, lambda cell: cell.pins and _public(cell.pins)).items():
        advice = advise_stack(own)
        if pins and advice.verdict is not Use.NOT_MEASURED:
            stacks[pins] = Suggestion(pins=pins, measured=advice)
    return stacks


def feature_named(typed: str, measured: Mapping[Pins, Suggestion]) -> str:
    """The feature that a name stands for, in any letter case, with or without its module."""
    known = sorted({name for one in measured.values() if one.measured for name in one.measured.features})
    name = _LONG_NAME.sub(lambda found: "tl" if found[1] else "", typed.strip().lower())
    exact = [one for one in known if one.lower() in (name, name.replace("tl.math.", "tl."))]
    matches = exact or [one for one in known if one.lower().endswith(f".{name}")]
    if len(matches) == 1:
        return matches[0]
    last = name.rpartition(".")[2]
    close = matches or [one for one in known if one.endswith(f".{last}")] or difflib.get_close_matches(name, known)
    hint = f"Did you mean {' or '.join(close)}?" if close else "docs/features.md lists those that were."
    raise UsageError(
        f"--needs {typed}: {'several features are' if matches else 'no measured feature is'} named so. {hint}"
    )


def suggest(
    wanted: Pins, measured: Mapping[Pins, Suggestion], needs: Sequence[str] = ()
) -> tuple[list[Suggestion], list[Suggestion]]:
    """The stacks that fit, best first, and those left out. What was measured overrides what is declared.

    `wanted` has empty strings for what is free, and a version of one or two numbers for a whole line of releases.
    """
    everywhere = [one.measured for one in measured.values() if one.measured]
    suspect = {name for name in needs if any(_support(one, name).fails_in_compiler for one in everywhere)}
    fits = (one for one in measured.values() if _fits(one.pins, wanted))
    judged = [_by_results(one, one.measured, needs, suspect) for one in fits if one.measured]
    if not needs:
        judged += [_by_documents(pins) for pins in _candidates(wanted) if pins not in measured]
    fitting = sorted((one for one in judged if one.basis), key=lambda one: _merit(one, needs), reverse=True)
    return fitting, [one for one in judged if not one.basis]


def _support(advice: Advice, feature: str) -> Support:
    return advice.features.get(feature, Support())


def _merit(suggestion: Suggestion, needs: Sequence[str]) -> tuple[object, ...]:
    pins, measured, rank = suggestion.pins, suggestion.measured, -[*Basis, None].index(suggestion.basis)
    if measured is None:
        return rank, _recommended(pins), is_paired(pins), *newness(pins)[:1], _is_the_pairing(pins), newness(pins)
    # Passes count and faults do not, since checking less finds fewer faults.
    proven = sum(_support(measured, name).proven for name in needs)
    return rank, measured.cell.had_compiler, suggestion.recorded is None, proven, measured.merit


def _recommended(pins: Pins) -> int:
    """How many of the two wheels the vendor recommends for this series of CANN, beyond calling them compatible."""
    return sum(
        any(row.names(name, getattr(pins, name)) for row in _in_series(vendor_rows(name), pins.cann))
        for name in ("triton_ascend", "torch_npu")
    )


def _is_the_pairing(pins: Pins) -> bool:
    recommended = stack_for(pins.triton_ascend)
    return recommended is not None and recommended.torch == pins.torch


def _public(pins: Pins) -> Pins:
    return Pins(**{name: public_version(name, getattr(pins, name)) for name in LABELS})


def is_line(version: str) -> bool:
    return re.fullmatch(r"\d+(\.\d+)?", version) is not None


def _matches(version: str, wanted: str) -> bool:
    return wanted in ("", version) or (is_line(wanted) and version.startswith(f"{wanted}."))


def _fits(pins: Pins, wanted: Pins) -> bool:
    return all(getattr(pins, name) and _matches(getattr(pins, name), getattr(wanted, name)) for name in LABELS)


def _incompatible(checks: Iterable[Check]) -> str:
    return " ".join(check.message for check in checks if check.severity is Severity.INCOMPATIBLE)


def _by_results(one: Suggestion, advice: Advice, needs: Sequence[str], suspect: set[str]) -> Suggestion:
    """`suspect` has the features that fail in some stack's compiler, for which a pass without one proves nothing."""
    on_npu = advice.cell.evidence is Evidence.NPU
    # The host cannot see these; a run on a device overrules them.
    objections = [] if on_npu else [_incompatible(check_declared(one.pins))]
    if not any(objections) and not advice.usable:
        objections = [advice.reason if one.recorded else f"It is `fail` or `broken` in your results. {advice.reason}"]
    for name in () if any(objections) else needs:
        if not _support(advice, name).usable:
            objections.append(support_in_words(advice, name))
        elif name in suspect and not _support(advice, name).proven:
            objections.append(f"{name} was not checked as deeply as on the stacks whose Ascend compiler breaks it.")
    if any(objections):
        return replace(one, why=" ".join(objections).strip())
    why = " ".join((advice.reason, *_how_measured(advice, one.recorded)))
    return replace(one, basis=Basis.NPU if on_npu else Basis.HOST, why=why)


def _how_measured(advice: Advice, origin: Origin | None) -> Iterator[str]:
    cell = advice.cell
    on_npu = cell.evidence is Evidence.NPU
    yield f"It ran on an {cell.chip}." if on_npu else "It ran on the CPU, with no NPU and no CANN."
    if cell.short_commit:
        yield "The vendor's wheel, which the install commands fetch, was not measured and may be of a later commit."
    if origin and origin.only_variants:
        yield f"It ran only under {' and '.join(origin.only_variants)}, so other flags may bring more faults."
        if not any(one.default_variant for one in advice.cells):
            flags = " ".join(f"{name}={value}" for name, value in cell.provenance.variables.items() if value)
            yield f"The release's own defaults were not tried: to run as it was measured, set {flags}."
    if origin and origin.outdated_by:
        yield f"It ran suite {origin.suite}, and these have changed since: {', '.join(origin.outdated_by)}."


def standing_of(advice: Advice, feature: str) -> str:
    support = _support(advice, feature)
    if not support.usable:
        return f"{feature} fails"
    if support.mark == "unchecked" or not advice.cell.had_compiler:
        return f"{feature} was not checked as deeply"
    return f"{feature} works" + (", with faults" if support.passed < support.total else "")


def support_in_words(advice: Advice, feature: str) -> str:
    support = _support(advice, feature)
    if not (support.usable or support.failed):
        return f"It lacks {feature}." if support.unavailable else f"{feature} was not run on it."
    flag = f" under {support.only_with} only" if support.only_with else ""
    ours = f", with our stand-in for {', '.join(support.stand_ins)}" if support.stand_ins else ""
    unchecked = "" if advice.cell.had_compiler else " No Ascend compiler checked it."
    counts = f"{support.passed} of its {support.total} tests passed"
    return f"{standing_of(advice, feature)}: {counts}{flag}{ours}.{unchecked}"


def _by_documents(pins: Pins) -> Suggestion:
    declared, *findings = check_declared(pins)
    if _incompatible(findings):
        return Suggestion(pins=pins, why=_incompatible(findings))
    if findings:
        basis = Basis.INFERRED
    elif declared.severity is Severity.OK:
        basis = Basis.DECLARED
    else:
        basis = Basis.DOWNSTREAM if used_downstream(pins) else Basis.INFERRED
    why = " ".join(check.message for check in (declared, *findings))
    return Suggestion(pins=pins, basis=basis, why=why, sources=declared.sources)


def _candidates(wanted: Pins) -> Iterator[Pins]:
    stated = [cann for cann in _stated(declarations(), "cann") if _matches(cann, wanted.cann)]
    for cann in stated if is_line(wanted.cann) or not wanted.cann else [wanted.cann]:
        for triton_ascend, torch_npu in _pairs(_in_series(declarations(), cann), wanted):
            pythons = _pythons("triton_ascend", triton_ascend) & _pythons("torch_npu", torch_npu)
            python = wanted.python if "." in wanted.python else usual_python(pythons)
            torch = torch_of(torch_npu)
            pins = Pins(python=python, triton_ascend=triton_ascend, torch=torch, torch_npu=torch_npu, cann=cann)
            if python in pythons and _fits(pins, wanted):
                yield pins


def _pairs(rows: Sequence[Declaration], wanted: Pins) -> Iterable[tuple[str, str]]:
    """The triton-ascends and torch_npus of these rows. Unless a torch is asked for, only pairs with some backing."""
    pairs = list(product(_stated(rows, "triton_ascend"), _stated(rows, "torch_npu")))
    if wanted.torch or wanted.torch_npu:
        return pairs
    named = {pair for row in rows for pair in product(row.releases("triton_ascend"), row.releases("torch_npu"))}
    torches = {pair for row in declarations() for pair in product(row.releases("triton_ascend"), row.releases("torch"))}
    builds = _stated((row for row in rows if row.document is VendorSource.TORCH_NPU), "torch_npu")
    return [pair for pair in pairs if pair in named or (pair[1] in builds and (pair[0], torch_of(pair[1])) in torches)]


@cache
def _pythons(component: str, version: str) -> set[str]:
    return set(_stated((row for row in declarations() if row.names(component, version)), "python"))


def _in_series(rows: Iterable[Declaration], cann: str) -> list[Declaration]:
    series = ".".join(map(str, CannVersion.parse(cann).rank[:2])) + "."
    return [row for row in rows if any(version.startswith(series) for version in row.releases("cann"))]


def _stated(rows: Iterable[Declaration], component: str) -> list[str]:
    return list(dict.fromkeys(version for row in rows for version in row.releases(component)))
