"""The report as it is printed: the answer, and then as much as fits one screen. `verbose` prints everything."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial

from rich.console import Console
from rich.text import Text

from ascend_matrix.report.answer import Point
from ascend_matrix.report.caveats import Caveat
from ascend_matrix.report.failures import details_of, heading_of, reach_of, rerun_of, where_of
from ascend_matrix.report.folding import Statement, in_short, reach, statements, what_differs
from ascend_matrix.report.overview import Overview
from ascend_matrix.report.table import Row
from ascend_matrix.report.terminal.screen import Block, Screen, Section
from ascend_matrix.report.text import counted, plural, some, spaced, visible
from ascend_matrix.results.advise.advice import Use, advise
from ascend_matrix.results.advise.findings import Finding
from ascend_matrix.results.judge.verdicts import TALLY_WORDS
from ascend_matrix.results.record.grouping import fold, grouped
from ascend_matrix.results.record.records import Cell, Change, ChangeKind, Diff, Reason, Run, Severity, Verdict

# With the lines of progress before it, a run prints at most 60.
MAX_LINES = 48
_LABEL_WIDTH = 11
_WHOSE = {"stack": "A fault of the stack. ", "lab": "A fault of the lab. "}
# Where there are many caveats, these are only counted.
_MINOR = ("warning", "compiled", "stand_in", "unavailable")
# More statements than this are first summed up by their features.
_FEW_STATEMENTS = 5
_FEW_FAILURES = 3
STYLES = {
    **dict.fromkeys(("pass", "works", "use", "better"), "green"),
    **dict.fromkeys(("use with care", "known", "faults", "flaky", "warning"), "yellow"),
    **dict.fromkeys(
        ("fail", "fails", "broken", "unexpected", "incompatible", "avoid", "leave_off", "worse"), "bold red"
    ),
    "same": "dim",
}
_SHORT = {"unavailable": "n/a"}


def verdict_line(cells: Sequence[Cell]) -> str:
    """For the judged cells of one stack, as soon as they are known."""
    ranked, words = advise(cells), []
    for advice in ranked:
        chip = f" on the {advice.cell.chip}" * (len(ranked) > 1)
        failed = {test.id for cell in advice.cells for test in cell.tests if test.verdict is Verdict.UNEXPECTED}
        own = advice.cell.own_suite and failed and advice.verdict is not Use.AVOID
        flags = "".join(f", leave {flag.variant} off" for flag in advice.flags)
        words.append((f"{plural(len(failed), 'test')} failed" if own else advice.verdict.value) + chip + flags)
    return f"{cells[0].stack_label}: {'; '.join(words)}"


def print_run(run: Run, console: Console | None = None, *, verbose: bool = False) -> None:
    screen, overview = Screen(console, None if verbose else MAX_LINES), Overview(run)
    screen.show([*_opening(screen, overview), *(_in_full if verbose else _in_brief)(screen, overview)])


def print_diff(
    diff: Diff, console: Console | None = None, *, verbose: bool = False, after: Sequence[Cell] = ()
) -> None:
    """With the later side's cells, it warns of a stack to avoid, which the changes alone may not show."""
    screen = Screen(console, None if verbose else MAX_LINES)
    avoid = [_point(screen, point) for point in Overview(Run(cells=tuple(after))).points if point.label == "Avoid"]
    changes, *rest = _comparison(screen, diff, diff.changes)
    screen.show([changes, Section("The later side by its own results", avoid, 6, rank=-1), *rest])


def _label(word: str, tone: str = "", width: int = 0) -> Text:
    return Text(f"{word} ".ljust(width), STYLES.get(tone or word.strip(" :"), ""))


def _opening(screen: Screen, overview: Overview) -> Iterator[Section]:
    gate, diff = overview.run.gate, overview.run.diff
    if gate:
        yield Section("", [screen.say(gate.headline, style="bold green" if gate.ship else "bold red")], 6)
    if overview.failure:
        yield Section("", [screen.say(overview.failure, style="bold red")], 3, rank=-2)
    yield Section("", [screen.verbatim(wheel) for wheel in overview.wheels], 4)
    yield Section("", [screen.say(gap, label=_label("warning:")) for gap in overview.gaps], 4)
    yield Section("Failures", _own_failures(screen, overview.own_failures), 26, rank=-1)
    if gate:
        yield Section("Blocks the release", _statements(screen, gate.reasons), 16)
        yield Section("Warnings of the verdict", _statements(screen, gate.warnings), 7, rank=1)
    if diff:
        yield from _comparison(screen, diff, () if gate else diff.changes)
    major, minor = ([_point(screen, one) for one in overview.points if one.minor is wanted] for wanted in (False, True))
    if diff or overview.own_failures:
        yield Section(
            "The stacks" + " by their own results" * bool(diff), major + minor, 6 if diff else 10, rank=2 if diff else 0
        )
    else:
        yield from (Section("", major, 20), Section("", minor, 6, rank=3))
    if overview.diff and not diff:
        yield from _comparison(screen, overview.diff, overview.diff.changes, 12)


def _point(screen: Screen, point: Point) -> Block:
    head = screen.say(point.heading, label=_label(point.label, point.tone, _LABEL_WIDTH), style="bold")
    return head + screen.say(point.reason, label=" " * _LABEL_WIDTH)


def _comparison(screen: Screen, diff: Diff, changes: Sequence[Change], share: int = 24) -> Iterator[Section]:
    sides = f"from {diff.before} to {diff.after}"
    yield Section(f"Changes {sides}", [screen.say(in_short(diff), style="bold"), *_statements(screen, changes)], share)
    yield Section(f"What differs {sides}", [screen.say(line, label="- ") for line in what_differs(diff)], 6, rank=2)


def _statements(screen: Screen, items: Iterable[Reason]) -> list[Block]:
    groups = statements(items)
    singly = [(kind, one) for kind, group in groups.items() for one in group]
    sums = [_summed_up(screen, kind, group) for kind, group in groups.items() if len(singly) > _FEW_STATEMENTS]
    return sums + screen.each(singly, lambda pair: _statement(screen, *pair))


def _summed_up(screen: Screen, kind: str, group: Sequence[Statement]) -> Block:
    subjects = some(dict.fromkeys(one.feature or one.message for one in group), 8 if screen.limit else len(group))
    if kind == ChangeKind.MORE_BUFFER:
        subjects = f"the fullest is in {group[0].message}"
    return screen.say(f"{', '.join(filter(None, (spaced(kind), reach(group))))}: {subjects}")


def _statement(screen: Screen, kind: str, one: Statement) -> Block:
    block = screen.say(one.message + f" ({one.reach})" * bool(one.reach), label=_label(f"{spaced(kind)} -"))
    names = one.tests or one.cells
    if screen.limit is None:
        block += screen.say(one.before, label="  before: ") + screen.say(one.after, label="  after:  ")
    return block + [
        line for name in (names[:1] if screen.limit else names) for line in screen.verbatim(f"  {name}", "dim")
    ]


def _in_brief(screen: Screen, overview: Overview) -> Iterator[Section]:
    best = None if overview.run.diff or overview.own_failures else overview.best
    unknown = [finding for finding in overview.other_findings if not finding.known]
    for heading, group in grouped(unknown, heading_of).items():
        yield Section(heading, screen.each(group, partial(_finding, screen)), 16, rank=1)
    yield from _table(screen, overview)
    if best:
        yield Section(f"Install [{best.number}]", [screen.verbatim(best.install)], 10, rank=2)
    yield Section("Warnings", list(_warnings(screen, overview)), 4, rank=4)
    yield from _caveats(screen, overview)


def _warnings(screen: Screen, overview: Overview) -> Iterator[Block]:
    """Each once, with the stacks that have it. One that a verdict's reason holds comes again only for its remedy."""
    reasons = [row.advice.reason for row in overview.stacks]
    notes = [(note, row) for row in overview.rows for note in row.notes]
    # The answer has given these in short.
    notes.sort(key=lambda pair: pair[0].severity is Severity.INCOMPATIBLE)
    for group in fold(notes, lambda pair: pair[0].message):
        note, numbers = group[0][0], _numbers([row for _, row in group])
        if note.remedy or not any(note.message in reason for reason in reasons):
            yield screen.say(note.message, label=f"[{numbers}] ") + screen.verbatim("\n".join(note.remedy))


def _in_full(screen: Screen, overview: Overview) -> Iterator[Section]:
    yield from _table(screen, overview)
    for row in overview.rows:
        yield Section(f"[{row.number}] {row.label}", list(_row(screen, row)), 0)
    yield Section("Features by stacks", list(feature_table(screen, overview)), 0)
    for heading, group in grouped(overview.other_findings, heading_of).items():
        yield Section(heading, [_finding(screen, finding) for finding in group], 0)
    yield from _caveats(screen, overview)


def _table(screen: Screen, overview: Overview) -> Iterator[Section]:
    if overview.rows:
        yield Section(*stack_table(screen, overview), 16, rank=2)
    yield Section("", [screen.say(overview.folded_variants, style="dim")], 2, rank=2)


def _row(screen: Screen, row: Row) -> Iterator[Block]:
    yield screen.say(f"{row.versions}, {row.setting}", style="dim")
    for variant, entry in row.entries.items():
        cell = entry.cell
        words = [f"{cell.status} ({cell.evidence})", *counted(entry.counts), *entry.qualifiers, *entry.remarks]
        words += entry.contrast.phrases if entry.contrast else []
        yield screen.say(f"{variant}: {', '.join(dict.fromkeys(words))}")
    for check in row.declared:
        yield screen.say(
            "declares this combination" if check.severity is Severity.OK else check.message, label="vendor: "
        )
    for note in row.notes:
        word = "reason" if note.severity is Severity.BROKEN else note.severity.value
        yield screen.say(note.message, label=_label(f"{word}:"))
        yield from (screen.verbatim(f"  {remedy}") for remedy in note.remedy)
    if row.install:
        yield screen.verbatim(f"install:\n{row.install}")


def _finding(screen: Screen, finding: Finding) -> Block:
    head = screen.say(reach_of(finding), label=_label(f"{finding.verdict}:"))
    return head + _details(screen, finding, {"Cause": finding.diagnosis.cause} | details_of(finding))


def _own_failures(screen: Screen, findings: Sequence[Finding]) -> list[Block]:
    """Where there are many, all but the first are said in short, so that more of them are seen."""

    def briefly(finding: Finding) -> Block:
        return screen.say(where_of(finding), style="bold red") + screen.say(finding.diagnosis.key_line, label="  ")

    whole = 1 if screen.limit and len(findings) > _FEW_FAILURES else len(findings)
    return [*(_own_failure(screen, one) for one in findings[:whole]), *screen.each(findings[whole:], briefly)]


def _own_failure(screen: Screen, finding: Finding) -> Block:
    details = details_of(finding)
    cause = f"{_WHOSE.get(finding.diagnosis.blame, '')}{finding.diagnosis.cause}"
    head = screen.say(where_of(finding), style="bold red")
    return head + _details(screen, finding, {"Error": details.pop("Error", ""), "Cause": cause} | details)


def _details(screen: Screen, finding: Finding, details: dict[str, str]) -> Block:
    block = []
    for name, text in details.items():
        label = f"  {name.lower()}: "
        for number, line in enumerate(text.splitlines() if name == "Error" else [text]):
            if screen.limit is None or name not in ("Measured", "Bound", "Stacks"):
                block += screen.say(line, label=" " * len(label) if number else label)
    return block + (screen.verbatim(f"  rerun: {rerun_of(finding)}") if rerun_of(finding) else [])


def _caveats(screen: Screen, overview: Overview) -> Iterator[Section]:
    caveats, brief = overview.caveats, screen.limit is not None
    minor = [caveat for caveat in caveats if caveat.kind in _MINOR and not caveat.fails and brief and len(caveats) > 3]
    blocks = [_caveat(screen, caveat) for caveat in caveats if caveat not in minor]
    blocks += [screen.say("; ".join(map(_counted, minor)))] if minor else []
    yield Section("Not checked" + " (* --strict refuses it)" * any(one.refused for one in caveats), blocks, 9)
    notes = [screen.say(note, label=f"{level}: ", style="dim") for level, note in overview.evidence_notes.items()]
    yield Section("", notes, 6)
    yield Section("", [screen.say(overview.executors, style="dim")], 2, rank=3)


def _counted(caveat: Caveat) -> str:
    return (
        f"{caveat.title}{'*' * caveat.refused}: {plural(len(caveat.tests), 'test') if caveat.tests else caveat.reach}"
    )


def _caveat(screen: Screen, caveat: Caveat) -> Block:
    style = STYLES["warning"] if caveat.fails or caveat.kind in ("overrun", "autotune", "hidden") else ""
    if screen.limit is None:
        lines = (screen.say(f"{one.message} ({one.reach})", label="  - ") for one in caveat.statements)
        return screen.say(_counted(caveat), style=style) + [line for block in lines for line in block]
    examples = some((one.message for one in caveat.statements), 1)
    return screen.say(f"{_counted(caveat)}: {examples}".rstrip(": "), style=style)


def _styled(word: str, tone: str = "") -> Text:
    return Text(visible(word), STYLES.get(tone or word, ""))


def _numbers(rows: Sequence[Row]) -> str:
    return some((str(row.number) for row in rows), 4)


def stack_table(screen: Screen, overview: Overview) -> tuple[str, list[Block]]:
    """Its title, and a line for each group of equal stacks: the counts, and then what each variant changes."""
    groups = overview.row_groups
    entries = [group[0].reference for group in groups]
    facts = {
        "chip": [some(dict.fromkeys(row.cell.chip for row in group), 2) for group in groups],
        "CANN": [some(dict.fromkeys(row.cann for row in group), 2) for group in groups],
        "status": [entry.cell.status.value for entry in entries],
        "evidence": [entry.cell.evidence.value for entry in entries],
    }
    # What is the same for all is said once, in the title.
    common = [values[0] for name, values in facts.items() if name not in ("chip", "CANN") and len(set(values)) == 1]
    common += ["a part of the suite"] * any(cell.filtered for cell in overview.run.cells)
    shown = {name for name, values in facts.items() if len(set(values)) > 1}
    shown |= {"chip"} if len({row.cell.chip for row in overview.rows}) > 1 else set()
    columns = [[Text(name), *map(_styled, values)] for name, values in facts.items() if name in shown]
    for word in (word for word in TALLY_WORDS if any(word in entry.counts for entry in entries)):
        heading = _SHORT.get(word, word)
        counts = ((f"{entry.counts[word]:,}" if word in entry.counts else "-").rjust(len(heading)) for entry in entries)
        columns.append([Text(heading), *(_styled(count, word * (word == "unexpected")) for count in counts)])
    variants = [
        [Text(visible(variant)), *(_against_reference(group[0], variant) for group in groups)]
        for variant, *_ in overview.variant_groups
        if any(group[0].entries.get(variant) is not group[0].reference for group in groups)
    ]
    # Where there is no room for all of them, those that do harm are seen first.
    variants.sort(key=lambda column: not any(text.style == STYLES["worse"] for text in column))
    numbers = [Text("stack"), *(Text(_numbers(group)) for group in groups)]
    title = f"Tests under {entries[0].cell.variant}" + f" ({', '.join(common)})" * bool(common)
    return title + ", and what a variant changes" * bool(variants), list(_lines(screen, numbers, columns + variants))


def _lines(screen: Screen, first: list[Text], columns: Sequence[list[Text]]) -> Iterator[Block]:
    """As many columns at a time as the terminal has room for, each time after `first`."""
    for column in (first, *columns):
        width = max(text.cell_len for text in column)
        for text in column:
            text.align("left", width + 2)
    batches = [[first]]
    for column in columns:
        if batches[-1][1:] and sum(one[0].cell_len for one in (*batches[-1], column)) - 2 > screen.width:
            batches.append([first])
        batches[-1].append(column)
    for batch in batches:
        top, *lines = (Text.assemble(*cells) for cells in zip(*batch, strict=True))
        top.stylize("dim")
        yield from ([top, lines[0]], *([line] for line in lines[1:]))


def _against_reference(row: Row, variant: str) -> Text:
    entry = row.entries.get(variant)
    if entry is None:
        return Text("-")
    contrast = entry.contrast
    if contrast:
        return _styled(contrast.phrases[0] + ", the default" * entry.cell.default_variant, contrast.tone)
    return Text("as counted") if entry is row.reference and entry.counts else _styled(entry.cell.status.value)


def feature_table(screen: Screen, overview: Overview) -> Iterator[Block]:
    """Features with the same results are said together."""
    for features in fold(overview.features, lambda feature: (feature.marks, feature.note, bool(feature.stand_ins))):
        first = features[0]
        marks = grouped(zip(first.marks, overview.measured_rows, strict=True), lambda pair: pair[0])
        words = [f"{mark} on {_numbers([row for _, row in pairs])}" for mark, pairs in marks.items() if mark]
        stand_ins = ", ".join(sorted({name for feature in features for name in feature.stand_ins}))
        words += filter(None, (first.note, stand_ins and f"our code stood in for {stand_ins}"))
        names = ", ".join(feature.name for feature in features)
        yield screen.say("; ".join(words), style="cyan") + screen.say(names, label="  ")
    yield screen.say(" ".join(f"{mark}: {meaning}." for mark, meaning in overview.marks.items()))
