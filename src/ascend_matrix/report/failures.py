"""The findings of a run in the order in which they matter, and what is said of each."""

import shlex
from collections.abc import Sequence

from ascend_matrix.report.text import plural, some
from ascend_matrix.results.advise.advice import Advice
from ascend_matrix.results.advise.findings import Finding, find_causes
from ascend_matrix.results.judge.bounds import FIGURES, figures, spelled
from ascend_matrix.results.judge.catalogue import Harm
from ascend_matrix.results.record.records import CaseResult, Cell

_FAULTS = {
    "stack": "Faults of the stack",
    "suite": "Faults of the tests or their kernels",
    "unknown": "Cause not identified",
    "lab": "Faults of the lab, which say nothing about the stack",
}
_KNOWN = {
    Harm.WRONG: "Known faults that give wrong results silently",
    Harm.REFUSED: "Known faults that stop a kernel",
    Harm.INEXACT: "Known faults in the last digits",
}
_LAYERS = {
    "compiler": "compiler: it fails on the Ascend compiler's output, and passes on its input",
    "lowering": "lowering: it fails on the Ascend compiler's input too",
}
_HEADINGS = [*_FAULTS.values(), *_KNOWN.values()]


def measured(test: CaseResult) -> str:
    """How badly a test failed, in the words of a bound."""
    found = figures(test.failure)
    total = test.failure and test.failure.total_values
    return ", ".join(
        f"{words} {spelled(found[name])}" + (f" of {total:,}" if name == "wrong_values" and total else "")
        for _, name, words in FIGURES
        if found.get(name)
    )


def facts_of(test: CaseResult) -> dict[str, str]:
    """What a test's result rests on."""
    facts = {
        "Executor": test.executor,
        "Fell back": "; ".join(test.fallbacks),
        "Stand-ins": ", ".join(test.stand_ins or ()),
        "Kernels": test.passed_without_kernel and "none was launched, so this pass says nothing about the stack",
        "Missing name": test.missing_name,
        "At fault": test.failure and test.failure.culprit,
        "Layer": test.layer and _LAYERS[test.layer],
        "Measured": test.failure and measured(test),
        "Bound": test.bound,
        "Warnings": "\n".join(dict.fromkeys((*(hazard.message for hazard in test.hazards), *test.warnings))),
    }
    return {name: text for name, text in facts.items() if isinstance(text, str) and text}


def heading_of(finding: Finding) -> str:
    return _KNOWN[finding.harm] if finding.known else _FAULTS[finding.diagnosis.blame]


def reach_of(finding: Finding) -> str:
    """Such as "12 tests of tl.cumprod in 4 cells"."""
    tests = f"{plural(len(finding.tests), 'test')} of {some(finding.features, 4)} in " if finding.tests else ""
    return tests + plural(len(finding.cells), "cell")


def details_of(finding: Finding) -> dict[str, str]:
    """All but its cause and its command. The figures are those of the test with the largest error."""
    worst = max(finding.results, key=lambda test: figures(test.failure).get("worst_error", 0), default=None)
    details = {
        "Strikes when": finding.fault and finding.fault.condition,
        "Error": finding.diagnosis.key_line,
        "Measured": worst and measured(worst),
        "Bound": worst and worst.bound,
        "Warning": worst and " ".join(worst.warnings),
        "Stacks": some(dict.fromkeys(member.cell.stack_label for member in finding.members), 8),
        "Remedy": finding.diagnosis.remedy,
    }
    return {name: text for name, text in details.items() if text}


def rerun_of(finding: Finding) -> str:
    cell, _, test = finding.members[0]
    return cell.provenance.rerun + (f" -- {shlex.quote(test.id)}" if cell.provenance.rerun and test else "")


def findings_of(cells: Sequence[Cell], ranked: Sequence[Advice]) -> list[Finding]:
    """Within a heading they follow the faults of the best stack, and then those of the others."""
    groups = (group for one in ranked for group in (*(flag.faults for flag in one.flags), one.faults))
    titles = dict.fromkeys(fault.title for group in groups for fault in group)
    places = {title: place for place, title in enumerate(titles)}

    def order(finding: Finding) -> tuple[int, ...]:
        place = places.get(finding.title, len(places)) if finding.known else 0
        return _HEADINGS.index(heading_of(finding)), list(Harm).index(finding.harm), place

    return sorted(find_causes(cells), key=order)
