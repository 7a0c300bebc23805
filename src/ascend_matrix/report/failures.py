"""The findings of a run in the order in which they matter, and what is said of each."""

import shlex
from collections.abc import Sequence
from itertools import pairwise

from ascend_matrix.report.text import plural, shorten, some
from ascend_matrix.results.advise.advice import Advice
from ascend_matrix.results.advise.findings import Finding, find_causes, line_of
from ascend_matrix.results.judge.bounds import FIGURES, figures, spelled
from ascend_matrix.results.judge.catalogue import Harm
from ascend_matrix.results.record.records import CaseResult, Cell

_FAULTS = {
    "suite": "Faults of the tests or their kernels",
    "stack": "Faults of the stack",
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
_ACCEPTED = "Accepted findings"
_HEADINGS = [*_FAULTS.values(), *_KNOWN.values(), _ACCEPTED]
_LINES_AT_EACH_END = 5
_TAKES_A_PATH = ("-k", "-m", "-c", "-p", "-o", "--ignore", "--ignore-glob", "--deselect")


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
        "Ran the vendor's code": ", ".join(test.library_operations or ()),
        "Ran our code": ", ".join(test.own_operations or ()),
        "Stand-ins": ", ".join(test.stand_ins or ()),
        "Kernels": test.passed_without_kernel and "none was launched, so this pass says nothing about the stack",
        "Missing name": test.missing_name,
        "At fault": test.failure and test.failure.culprit,
        "Passes in": test.passes_in,
        "Layer": test.layer and _LAYERS[test.layer],
        "Measured": test.failure and measured(test),
        "Bound": test.bound,
        "Warnings": "\n".join(dict.fromkeys((*(hazard.message for hazard in test.hazards), *test.warnings))),
    }
    return {name: text for name, text in facts.items() if isinstance(text, str) and text}


def heading_of(finding: Finding) -> str:
    if not finding.known:
        return _FAULTS[finding.diagnosis.blame]
    return _KNOWN[finding.harm] if finding.diagnosis.blame == "stack" else _ACCEPTED


def reach_of(finding: Finding) -> str:
    """Such as "12 tests of tl.cumprod in 4 cells"."""
    tests = f"{plural(len(finding.tests), 'test')} of {some(finding.features, 4)} in " if finding.tests else ""
    return tests + plural(len(finding.cells), "cell")


def details_of(finding: Finding) -> dict[str, str]:
    """All but its cause and its command. The figures are those of the test with the largest error."""
    worst = max(finding.results, key=lambda test: figures(test.failure).get("worst_error", 0), default=None)
    details = {
        "Strikes when": finding.fault and finding.fault.condition,
        "Example": finding.fault and finding.fault.example,
        "Error": error_of(finding),
        "Passes in": finding.results[0].passes_in if finding.results else None,
        "Measured": worst and measured(worst),
        "Bound": worst and worst.bound,
        "Warning": worst and " ".join(worst.warnings),
        "Stacks": some(dict.fromkeys(member.cell.stack_label for member in finding.members), 8),
        "Remedy": finding.diagnosis.remedy,
    }
    return {name: text for name, text in details.items() if text}


def error_of(finding: Finding) -> str:
    """For a user's own failure, the lines that say which elements are wrong, and where in the kernel."""
    cell, _, test = finding.members[0]
    if test and cell.own_suite and not test.objection and test.last_failure.kind in ("mismatch", "launch"):
        lines = [shorten(line.strip(), 400) for line in test.last_failure.message.splitlines() if line.strip()]
        # The comparison's own words come first, and our account of the wrong values last.
        del lines[_LINES_AT_EACH_END:-_LINES_AT_EACH_END]
        return "\n".join(lines) or finding.diagnosis.key_line
    return finding.diagnosis.key_line


def where_of(finding: Finding) -> str:
    """Such as "tests/test_a.py:7: test_a.py::test_a[1] and 3 more, in 2 cells"."""
    line = line_of(finding.results[0])
    cells = f", in {len(finding.cells):,} cells" * (len(finding.cells) > 1)
    return f"{line}: " * bool(line) + some(finding.tests, 1) + cells


def options_of(cell: Cell) -> list[str]:
    """pytest's arguments without the paths and test ids, which would select other tests too."""

    def selects(word: str, before: str) -> bool:
        may_be_a_value = before.startswith("-") and "=" not in before and ".py" not in word
        return not (word.startswith("-") or before in _TAKES_A_PATH or may_be_a_value)

    words = cell.provenance.pytest_args
    return [word for before, word in pairwise(("", *words)) if not selects(word, before)]


def rerun_of(finding: Finding) -> str:
    cell, _, test = finding.members[0]
    words = [test.id, *options_of(cell)] if test else cell.provenance.pytest_args
    return cell.provenance.rerun and cell.provenance.rerun + f" -- {shlex.join(words)}" * bool(words)


def findings_of(cells: Sequence[Cell], ranked: Sequence[Advice]) -> list[Finding]:
    """Within a heading they follow the faults of the best stack, and then those of the others."""
    groups = (group for one in ranked for group in (*(flag.faults for flag in one.flags), one.faults))
    titles = dict.fromkeys(fault.title for group in groups for fault in group)
    places = {title: place for place, title in enumerate(titles)}

    def order(finding: Finding) -> tuple[int, ...]:
        place = places.get(finding.title, len(places)) if finding.known else 0
        return _HEADINGS.index(heading_of(finding)), list(Harm).index(finding.harm), place

    return sorted(find_causes(cells), key=order)
