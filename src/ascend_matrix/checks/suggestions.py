"""The stacks that fit what a user already has, ranked by what speaks for them."""

import difflib
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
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
from ascend_matrix.results.advise.advice import Use, merit
from ascend_matrix.results.advise.recorded import Measured, Origin, Recording, Support, measure
from ascend_matrix.results.record.records import Cell, Check, Evidence, Severity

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
    basis: Basis
    why: str
    sources: tuple[str, ...] = ()
    measured: Measured | None = None
    # Set where the measurement is the one that ships with the package.
    recorded: Origin | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Rejection:
    pins: Pins
    why: str
    measured: Measured | None = None
    recorded: Origin | None = None


@dataclass(frozen=True)
class Measurements:
    """By stack: the user's own results or, failing those, the recorded ones."""

    stacks: dict[Pins, tuple[Measured, Origin | None]]

    @classmethod
    def of(cls, cells: Iterable[Cell], recording: Recording) -> "Measurements":
        own = defaultdict(list)
        for cell in cells:
            # A candidate wheel is not the release that an install command would fetch.
            if cell.pins and not cell.provenance.wheel:
                own[_public(cell.pins)].append(cell)
        stacks: dict[Pins, tuple[Measured, Origin | None]] = {
            one.advice.pins: (one, recording.origin) for one in recording.stacks if one.advice.pins
        }
        measured = ((pins, measure(cells)) for pins, cells in own.items())
        return cls(stacks | {pins: (one, None) for pins, one in measured if one.advice.verdict is not Use.NOT_MEASURED})

    def feature(self, typed: str) -> str:
        """The feature that a name stands for, in any letter case, with or without its module."""
        known = sorted({name for one, _ in self.stacks.values() for name in one.features})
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
    wanted: Pins, measurements: Measurements, needs: Sequence[str] = ()
) -> tuple[list[Suggestion], list[Rejection]]:
    """`wanted` has empty strings for what is free. What was measured of a stack overrides what is declared."""
    measured = measurements.stacks
    judged = [_by_results(pins, *measured[pins], needs) for pins in measured if _fits(pins, wanted)]
    if not needs:
        judged += [_by_documents(pins) for pins in _candidates(wanted) if pins not in measured]
    fitting = [one for one in judged if isinstance(one, Suggestion)]
    fitting.sort(key=lambda one: _merit(one, needs), reverse=True)
    return fitting, [one for one in judged if isinstance(one, Rejection)]


def _merit(suggestion: Suggestion, needs: Sequence[str]) -> tuple[object, ...]:
    pins, measured, rank = suggestion.pins, suggestion.measured, -list(Basis).index(suggestion.basis)
    if measured is None:
        return rank, _recommended(pins), is_paired(pins), *newness(pins)[:1], _is_the_pairing(pins), newness(pins)
    faults = sum(measured.features[name].failed for name in needs)
    # Without a compiler fewer faults show, so that comes first.
    return rank, suggestion.recorded is None, measured.advice.compiled, -faults, merit(measured.advice)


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


def _fits(pins: Pins, wanted: Pins) -> bool:
    return all(getattr(pins, name) and getattr(wanted, name) in ("", getattr(pins, name)) for name in LABELS)


def _incompatible(checks: Iterable[Check]) -> str:
    return " ".join(check.message for check in checks if check.severity is Severity.INCOMPATIBLE)


def _by_results(
    pins: Pins, measured: Measured, recorded: Origin | None, needs: Sequence[str]
) -> Suggestion | Rejection:
    advice = measured.advice
    on_npu = advice.evidence is Evidence.NPU
    # The host cannot see these; a run on a device overrules them.
    why = "" if on_npu else _incompatible(check_declared(pins))
    if not why and not advice.usable:
        why = advice.reason if recorded else f"It is `fail` or `broken` in your results. {advice.reason}"
    lacking = (name for name in needs if not measured.features.get(name, Support()).works)
    if why := why or " ".join(support_in_words(measured, name) for name in lacking):
        return Rejection(pins=pins, why=why, measured=measured, recorded=recorded)
    where = f"It ran on an {measured.chip}." if on_npu else "It ran on the CPU, with no NPU and no CANN."
    basis = Basis.NPU if on_npu else Basis.HOST
    return Suggestion(pins=pins, basis=basis, why=f"{advice.reason} {where}", measured=measured, recorded=recorded)


def support_in_words(measured: Measured, feature: str) -> str:
    support = measured.features.get(feature, Support())
    if not support.ran:
        return f"It lacks {feature}." if support.unavailable else f"{feature} was not run on it."
    word = "fails" if not support.works else "works" if support.passed == support.ran else "works, with faults"
    flag = f" under {support.only_with} only" if support.only_with else ""
    ours = f", with our stand-in for {', '.join(support.stand_ins)}" if support.stand_ins else ""
    unchecked = "" if measured.advice.compiled else " No Ascend compiler checked it."
    return f"{feature} {word}: {support.passed} of its {support.ran} tests passed{flag}{ours}.{unchecked}"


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
    for cann in [wanted.cann] if wanted.cann else _stated(declarations(), "cann"):
        for triton_ascend, torch_npu in _pairs(_in_series(declarations(), cann), wanted):
            pythons = _pythons("triton_ascend", triton_ascend) & _pythons("torch_npu", torch_npu)
            python, torch = wanted.python or usual_python(pythons), torch_of(torch_npu)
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
