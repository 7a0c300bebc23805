"""`suggest`: which stack to install, given what the user already has and needs."""

import argparse
import json
import re
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from ascend_matrix.checks.declarations import cautions, known_incompatibilities
from ascend_matrix.checks.remedies import fresh_install
from ascend_matrix.checks.suggestions import (
    Basis,
    Suggestion,
    feature_named,
    is_line,
    measurements,
    standing_of,
    suggest,
    support_in_words,
)
from ascend_matrix.errors import UsageError
from ascend_matrix.plan.declared import LABELS, described, public_version
from ascend_matrix.plan.document import exact_version
from ascend_matrix.plan.pins import Pins
from ascend_matrix.report.text import plural, some
from ascend_matrix.results.advise.advice import Advice
from ascend_matrix.results.advise.findings import Finding
from ascend_matrix.results.record.records import Cell
from ascend_matrix.results.record.shipped import load_recording
from ascend_matrix.terminal import printable

_USUAL_LIMIT = 5
_FAULTS_SHOWN = 4
_ANY = Pins(**dict.fromkeys(LABELS, ""))
_UNMEASURED = {
    None: "not measured",
    Basis.DECLARED: "declared by the vendor, not measured",
    Basis.DOWNSTREAM: "pinned by a downstream project, not measured",
    Basis.INFERRED: "inferred from nearby declarations, not measured",
}
_NOTES = (
    "CANN is installed apart from these: source its set_env.sh before `import torch`. If you cannot reach PyTorch's "
    "index, leave out its --index-url. On x86_64, torch then brings several GB of CUDA libraries."
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    for name, label in LABELS.items():
        spellings = dict.fromkeys((f"--{name.replace('_', '-')}", f"--{name}"))
        parser.add_argument(*spellings, default="", metavar="VERSION", help=f"the {label} that you have or want")
    parser.add_argument(
        "--needs",
        action="append",
        default=[],
        metavar="FEATURE",
        help="only stacks on which this, such as libdevice.gamma, was measured to work; repeatable",
    )
    parser.add_argument(
        "--results", type=Path, action="append", default=[], metavar="DIR", help="a run, whose results rank first"
    )
    parser.add_argument(
        "--limit", type=int, metavar="N", help=f"how many to show (default: {_USUAL_LIMIT}, or all measured; 0: all)"
    )
    parser.add_argument("--json", action="store_true", help="print JSON")


def run(args: argparse.Namespace) -> int:
    if (args.limit or 0) < 0:
        raise UsageError(f"--limit {args.limit} is negative. Give a count, or 0 for all.")
    wanted = Pins(**{name: _version(name, getattr(args, name).strip()) for name in LABELS})
    cells, recording = _cells_of(args.results), load_recording()
    try:
        # What a feature is called, and what breaks it, is learnt from every stack.
        measured = measurements(cells, recording, _ANY if args.needs else wanted)
    except ValueError as error:
        raise UsageError(f"A cell in --results has a damaged pin: {error}. Restore its results.json.") from None
    needs = list(dict.fromkeys(feature_named(typed, measured) for typed in args.needs))
    fitting, rejected = suggest(wanted, measured, needs)
    usual = max(_USUAL_LIMIT, sum(one.measured is not None for one in fitting))
    shown = fitting[: usual if args.limit is None else args.limit or None]
    if args.json:
        stacks = [_document(one, needs) for one in shown]
        left_out = [{"pins": asdict(one.pins), "why": one.why, **_origin(one)} for one in rejected]
        print(json.dumps({"stacks": stacks, "total": len(fitting), "rejected": left_out}, indent=2))
    else:
        if fitting:
            answer = [*_best(shown[0], needs), *_others(shown[1:], len(fitting) - len(shown), needs)]
        else:
            answer = list(_nothing_fits(wanted, measurements(cells, recording, _ANY), needs))
        print(printable("\n".join((*answer, *_left_out(rejected)))))
    return 0 if fitting else 1


def _cells_of(folders: Sequence[Path]) -> list[Cell]:
    if not folders:
        return []
    # Building its validators takes a sixth of the time of an answer.
    from ascend_matrix.results.record.store import load_run

    return [cell for folder in folders for cell in load_run(folder).cells]


def _version(name: str, text: str) -> str:
    line = text.lower().removeprefix("v").partition("+")[0]
    if is_line(line) and (name != "python" or line.partition(".")[0] == "3"):
        return line
    try:
        if text and name == "python" and not re.fullmatch(r"3\.\d+(\.\d+)?", text):
            raise ValueError('Write a version, such as "3.11"')
        return public_version(name, exact_version(text) if text and name not in ("cann", "python") else text)
    except ValueError as error:
        raise UsageError(f"--{name.replace('_', '-')} {text}: {error}.") from None


def _origin(one: Suggestion) -> dict[str, Any]:
    return {
        "recorded": one.recorded and one.recorded.date,
        "built_from": one.measured and one.measured.cell.provenance.built_from,
        "suite": one.recorded and one.recorded.suite,
        "out_of_date": bool(one.recorded and one.recorded.outdated_by),
        "variants": list(dict.fromkeys(cell.variant for cell in one.measured.cells)) if one.measured else [],
    }


def _document(one: Suggestion, needs: Sequence[str]) -> dict[str, Any]:
    document = {name: getattr(one, name) for name in ("basis", "why", "sources")}
    document |= {"passed": 0, "verdict": "not measured", **_origin(one)}
    advice = one.measured
    if advice:
        document |= {"passed": advice.passed, "verdict": advice.verdict, "faults": list(map(_fields, advice.faults))}
        document["flags"] = [
            asdict(replace(flag, faults=())) | {"faults": list(map(_fields, flag.faults))} for flag in advice.flags
        ]
        document["needs"] = {name: asdict(advice.features[name]) for name in needs}
    return {"pins": asdict(one.pins), **document, "cautions": cautions(one.pins), "install": fresh_install(one.pins)}


def _fields(finding: Finding) -> dict[str, Any]:
    fields = {name: getattr(finding, name) for name in ("harm", "title", "features", "tests", "variants", "known")}
    fields["layer"] = finding.diagnosis.layer
    if finding.fault:
        told = {"id", "condition", "kernel", "workaround", "rewrite", "gone_in", "confirmed_by"}
        fields |= finding.fault.model_dump(include=told)
    return fields


def _wrapped(text: str, first: str = "", later: str = "") -> str:
    return textwrap.TextWrapper(118, first, later, break_long_words=False, break_on_hyphens=False).fill(text)


def _standing(one: Suggestion) -> str:
    """A recorded measurement never appears without its date, its evidence and the wheel that it is of."""
    if one.measured is None:
        return _UNMEASURED[one.basis]
    cell, origin = one.measured.cell, one.recorded
    facts = [f"recorded {origin.date}" if origin else "your results", f"{cell.evidence} evidence"]
    if cell.short_commit:
        facts.append(f"{cell.provenance.candidate} built from source at {cell.short_commit} and not the vendor's wheel")
    if origin and origin.outdated_by:
        facts.append("out of date")
    return f"{one.measured.verdict.value} ({', '.join(facts)})"


def _best(one: Suggestion, needs: Sequence[str]) -> Iterator[str]:
    yield f"Best: {described(one.pins)}"
    yield _wrapped(f"{_standing(one).capitalize()}. {one.why}", "  ", "  ")
    if one.measured:
        yield from _measured(one.measured, needs)
    yield from ("\n" + _wrapped(f"Caution: {caution}", "", "  ") for caution in cautions(one.pins))
    yield "\nTo install it:"
    # Never wrapped, and with no prompt, so that they can be pasted.
    yield from (f"  {command}" for command in fresh_install(one.pins))
    yield _wrapped(_NOTES)


def _measured(measured: Advice, needs: Sequence[str]) -> Iterator[str]:
    faults = measured.faults
    for feature in needs:
        yield "\n" + _wrapped(support_in_words(measured, feature), "", "  ")
        for finding in faults:
            if feature in finding.features:
                yield _fault(finding)
                if finding.fault:
                    yield _wrapped(f"When: {finding.fault.condition}", "    ", "      ")
                    yield _wrapped(f"Way round: {finding.fault.remedy or 'None is known.'}", "    ", "      ")
    for flag in measured.flags:
        yield "\n" + _wrapped(f"Leave off {flag.variant} ({flag.how}): {flag.reason}.", "", "  ")
    others = [fault for fault in faults if set(fault.features).isdisjoint(needs)]
    if others:
        count = f" ({_FAULTS_SHOWN} of {len(others)})" if len(others) > _FAULTS_SHOWN else ""
        yield f"\nIts {'other ' if len(others) < len(faults) else ''}faults that matter most{count}:"
        yield from map(_fault, others[:_FAULTS_SHOWN])
        yield "`--needs FEATURE` gives the conditions and workarounds of a feature's faults, and `--json` of all."


def _fault(fault: Finding) -> str:
    return _wrapped(f"{fault.harm.value} ({some(fault.features, 2)}): {fault.title}", "  - ", "    ")


def _short(pins: Pins) -> str:
    return f"triton-ascend {pins.triton_ascend}, torch_npu {pins.torch_npu}, CANN {pins.cann}"


def _others(others: Sequence[Suggestion], unshown: int, needs: Sequence[str]) -> Iterator[str]:
    if others or unshown:
        yield "\nOther stacks:"
    for one in others:
        remarks = []
        if one.measured:
            remarks = [f"{one.measured.passed:,} of {len(one.measured.cell.tests):,} passed"]
            if not one.measured.cell.had_compiler:
                remarks.append("no Ascend compiler")
            if one.recorded and one.recorded.only_variants:
                remarks.append(f"only under {' and '.join(one.recorded.only_variants)}")
            remarks += [standing_of(one.measured, feature) for feature in needs]
        yield f"  {_short(one.pins)}: {', '.join((_standing(one), *remarks))}"
    if unshown:
        yield f"  {unshown:,} more rank lower: --limit 0 shows all."


def _left_out(rejected: Sequence[Suggestion]) -> Iterator[str]:
    if rejected:
        yield "\nLeft out:"
    for one in rejected:
        if one.measured:
            yield f"  {_short(one.pins)}: {_standing(one)}. {one.why if one.measured.usable else one.measured.reason}"
    unmeasured = [one for one in rejected if not one.measured]
    if unmeasured:
        yield f"  {plural(len(unmeasured), 'unmeasured stack')} with a known incompatibility: --json gives each reason."


def _nothing_fits(wanted: Pins, measured: Mapping[Pins, Suggestion], needs: Sequence[str]) -> Iterator[str]:
    if needs:
        fixed = f" with {described(wanted)}" if wanted != _ANY else ""
        yield f"No stack{fixed} was measured to have a working {' and '.join(needs)}."
        elsewhere = suggest(_ANY, measured, needs)[0]
        if elsewhere:
            yield f"With no version fixed, the best is {described(elsewhere[0].pins)}: {_standing(elsewhere[0])}."
        yield "Without --needs, stacks that were not measured are listed too."
        return
    yield f"No stack that we know fits {described(wanted)}."
    # A line of releases is judged by its first.
    first = {name: f"{version}.0" for name, version in asdict(wanted).items() if is_line(version) and name != "python"}
    first = {name: public_version(name, version) for name, version in first.items()}
    yield from (check.message for check in known_incompatibilities(replace(wanted, **first)))
    for name, label in LABELS.items():
        if getattr(wanted, name):
            alone = replace(_ANY, **{name: getattr(wanted, name)})
            fitting = suggest(alone, measured)[0]
            if fitting:
                best = fitting[0]
                yield f"With only {described(alone)} fixed, the best is {described(best.pins)}: {_standing(best)}."
            else:
                known = {getattr(one.pins, name) for one in suggest(_ANY, measured)[0]}
                yield f"No document gives a stack for that {label}. They do for: {', '.join(sorted(known))}."
