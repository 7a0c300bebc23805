"""The report as it is printed: the answer, and then as much as fits one screen. `verbose` prints everything."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial

from rich.console import Console
from rich.text import Text

from ascend_matrix.report.caveats import Caveat
from ascend_matrix.report.failures import details_of, reach_of
from ascend_matrix.report.features import Feature
from ascend_matrix.report.folding import Statement, fold, reach, statements, what_differs
from ascend_matrix.report.overview import Answer, Overview, Stack
from ascend_matrix.report.table import Row
from ascend_matrix.report.terminal.screen import Block, Screen, Section, show
from ascend_matrix.report.text import counted, plural, some, spaced, visible
from ascend_matrix.results.advise.advice import Use, advise_stack
from ascend_matrix.results.advise.findings import Finding
from ascend_matrix.results.advise.support import MARKS
from ascend_matrix.results.judge.verdicts import TALLY_WORDS
from ascend_matrix.results.record.records import Cell, Change, Diff, Reason, Run, Severity

# With the lines of progress before it, a run prints at most 60.
MAX_LINES = 48
_LABELS = {Use.USE: "Also good", Use.WITH_CARE: "With care", Use.NOT_MEASURED: "Not measured", Use.AVOID: "Avoid"}
_LABEL_WIDTH = 11
# Where there are many caveats, these are only counted.
_MINOR = ("warning", "compiled", "stand_in", "unavailable")
# More statements than this are first summed up by their features.
_FEW_STATEMENTS = 5
STYLES = {
    **dict.fromkeys(("pass", "works", "use", "better"), "green"),
    **dict.fromkeys(("use with care", "known", "faults", "flaky", "warning"), "yellow"),
    **dict.fromkeys(("fail", "fails", "broken", "unexpected", "incompatible", "avoid", "worse"), "bold red"),
    "same": "dim",
}
MAX_PASSING_NAMES = 24
_GAP = 2
_WIDEST_COLUMN = 22
_MARK_WIDTH = 10
_NAME_WIDTH = 30
_SHORT = {"unavailable": "n/a", None: "-"}


def verdict_line(cells: Sequence[Cell]) -> str:
    """For the judged cells of one stack, as soon as they are known."""
    advice = advise_stack(cells)
    flags = "".join(f", leave {flag.variant} off" for flag in advice.flags)
    return f"{cells[0].stack_label}: {advice.verdict.value}{flags}"


def print_run(run: Run, console: Console | None = None, *, verbose: bool = False) -> None:
    overview, rest = Overview(run), _in_full if verbose else _in_brief
    show(lambda screen: [*_opening(screen, overview), *rest(screen, overview)], console, None if verbose else MAX_LINES)


def print_diff(diff: Diff, console: Console | None = None, *, verbose: bool = False) -> None:
    show(lambda screen: _comparison(screen, diff, diff.changes), console, None if verbose else MAX_LINES)


def _label(word: str, tone: str = "", width: int = 0) -> Text:
    return Text(f"{word} ".ljust(width), STYLES.get(tone or word.strip(" :"), ""))


def _opening(screen: Screen, overview: Overview) -> Iterator[Section]:
    gate, diff = overview.run.gate, overview.run.diff
    if gate:
        yield Section("", [screen.say(gate.headline, style="bold green" if gate.ship else "bold red", most=6)], 6)
    if overview.failure:
        yield Section("", [screen.say(overview.failure, style="bold red", most=3)], 3)
    yield Section("", [screen.verbatim(wheel) for wheel in overview.wheels], 4)
    yield Section("", [screen.say(gap, label=_label("warning:")) for gap in overview.gaps], 4)
    if gate:
        yield Section("Blocks the release", _statements(screen, gate.reasons), 16)
        yield Section("Warnings of the verdict", _statements(screen, gate.warnings), 7, rank=1)
    if diff:
        yield from _comparison(screen, diff, () if gate else diff.changes)
    yield from _answer(screen, overview.answer, "The stacks by their own results" if diff else "")


def _answer(screen: Screen, answer: Answer, title: str) -> Iterator[Section]:
    def point(label: str, tone: str, subject: str, *reasons: str) -> Block:
        head = screen.say(subject, label=_label(label, tone, _LABEL_WIDTH), style="bold")
        return head + [line for reason in reasons for line in screen.say(reason, label=" " * _LABEL_WIDTH)]

    def judged(group: Sequence[Stack]) -> Block:
        advice, best = group[0].advice, answer.best
        reason = f"as [{best.row.number}]." if best and best.advice.reason == advice.reason else advice.reason
        label = _label(_LABELS[advice.verdict], advice.verdict.value, _LABEL_WIDTH)
        return screen.say(f"{_named(group)}: {reason}", label=label, most=len(group[:3]) + (1 if advice.usable else 3))

    use = []
    best = answer.best
    if best:
        care = ", with care" * (best.advice.verdict is Use.WITH_CARE)
        use = [point("Use", "use", _named([best]) + care, best.advice.reason, best.worst_faults)]
    elif answer.none_to_use:
        use = [point("Use", "avoid", "none of these stacks")]
    flags = [point("Leave off", "avoid", f"{one.flag.variant}: {one.flag.how}", one.reason) for one in answer.flags]
    avoid, others = list(map(judged, answer.avoid)), list(map(judged, answer.others))
    if title:
        yield Section(title, [*use, *avoid, *flags, *others], 6, rank=2)
    else:
        yield from (Section("", blocks, share) for blocks, share in ((use, 6), (avoid, 9), (flags, 5)))
        yield Section("", others, 6, rank=3)


def _named(stacks: Sequence[Stack]) -> str:
    return some((f"[{stack.row.number}] {stack.label}" for stack in stacks), 3)


def _comparison(screen: Screen, diff: Diff, changes: Sequence[Change]) -> Iterator[Section]:
    lines = what_differs(diff) + ([] if diff.changes else ["No result changed."])
    sides = f"from {diff.before} to {diff.after}"
    yield Section(f"Changes {sides}", _statements(screen, changes), 24)
    yield Section(f"What differs {sides}", [screen.say(line, label="- ") for line in lines], 6, rank=2)


def _statements(screen: Screen, items: Iterable[Reason]) -> list[Block]:
    groups = statements(items)
    singly = [(kind, one) for kind, group in groups.items() for one in group]
    sums = [_summed_up(screen, kind, group) for kind, group in groups.items() if len(singly) > _FEW_STATEMENTS]
    return sums + screen.each(singly, lambda pair: _statement(screen, *pair))


def _summed_up(screen: Screen, kind: str, group: Sequence[Statement]) -> Block:
    subjects = ", ".join(dict.fromkeys(one.feature or one.message for one in group))
    return screen.say(f"{', '.join(filter(None, (spaced(kind), reach(group))))}: {subjects}", style="bold")


def _statement(screen: Screen, kind: str, one: Statement) -> Block:
    block = screen.say(one.message + f" ({one.reach})" * bool(one.reach), label=_label(f"{spaced(kind)} -"))
    names = one.tests or one.cells
    if screen.limit is None:
        block += screen.say(one.before, label="  before: ") + screen.say(one.after, label="  after:  ")
    return block + [
        line for name in (names[:1] if screen.limit else names) for line in screen.verbatim(f"  {name}", "dim")
    ]


def _in_brief(screen: Screen, overview: Overview) -> Iterator[Section]:
    best = None if overview.run.diff else overview.answer.best
    unknown = screen.each((finding for finding in overview.findings if not finding.known), partial(_finding, screen))
    yield Section("Unexpected failures", unknown, 16, rank=1)
    yield from _table(screen, overview)
    if best:
        yield Section(f"Install [{best.row.number}]", _install(screen, best), 10, rank=2)
    yield Section("Warnings", list(_warnings(screen, overview)), 4, rank=4)
    yield from _caveats(screen, overview)


def _warnings(screen: Screen, overview: Overview) -> Iterator[Block]:
    """Each once, with the stacks that have it. One that a verdict's reason holds comes again only for its remedy."""
    reasons = [stack.advice.reason for stack in overview.answer.stacks.values()]
    notes = [(note, row) for row in overview.rows for note in row.notes]
    # The answer has given these in short.
    notes.sort(key=lambda pair: pair[0].severity is Severity.INCOMPATIBLE)
    for group in fold(notes, lambda pair: pair[0].message):
        note, numbers = group[0][0], some((str(row.number) for _, row in group), 4)
        if note.remedy or not any(note.message in reason for reason in reasons):
            yield screen.say(note.message, label=f"[{numbers}] ") + screen.verbatim("\n".join(note.remedy))


def _in_full(screen: Screen, overview: Overview) -> Iterator[Section]:
    yield from _table(screen, overview)
    for row in overview.rows:
        yield Section(f"[{row.number}] {row.label}", list(_row(screen, overview, row)), 0)
    yield Section("Features by stacks", list(feature_table(screen, overview)), 0)
    for heading, group in overview.findings_by_heading().items():
        yield Section(heading, [_finding(screen, finding) for finding in group], 0)
    yield from _caveats(screen, overview)


def _table(screen: Screen, overview: Overview) -> Iterator[Section]:
    if overview.rows:
        yield Section(*stack_table(screen, overview), 16, rank=2)
    yield Section("", [screen.say(" ".join(overview.folded_variants), style="dim")], 2, rank=2)


def _install(screen: Screen, stack: Stack) -> list[Block]:
    return [screen.verbatim("\n".join(stack.install))] if stack.install else []


def _row(screen: Screen, overview: Overview, row: Row) -> Iterator[Block]:
    yield screen.say(", ".join((*row.versions, row.setting)), style="dim")
    for variant, entry in row.entries.items():
        cell = entry.cell
        contrast = overview.contrasts[entry.index]
        words = [f"{cell.status} ({cell.evidence})", *counted(entry.counts), *entry.qualifiers, *entry.remarks]
        words += contrast.phrases if contrast else []
        yield screen.say(f"{variant}: {', '.join(dict.fromkeys(words))}")
    for check in row.declared:
        yield screen.say(
            "declares this combination" if check.severity is Severity.OK else check.message, label="vendor: "
        )
    for note in row.notes:
        word = "reason" if note.severity is Severity.BROKEN else note.severity.value
        yield screen.say(note.message, label=_label(f"{word}:"))
        yield from (screen.verbatim(f"  {remedy}") for remedy in note.remedy)
    stack = overview.answer.of(row)
    if stack.row is row and stack.install:
        yield screen.verbatim("\n  ".join(("install:", *stack.install)))


def _finding(screen: Screen, finding: Finding) -> Block:
    block = screen.say(reach_of(finding), label=_label(f"{finding.verdict}:"), most=1)
    for name, text in ({"Cause": finding.diagnosis.cause} | details_of(finding)).items():
        if screen.limit is None or name not in ("Measured", "Bound", "Stacks"):
            block += screen.say(text, label=f"  {name.lower()}: ")
    return block + (screen.verbatim(f"  rerun: {finding.rerun}") if finding.rerun else [])


def _caveats(screen: Screen, overview: Overview) -> Iterator[Section]:
    caveats, brief = overview.caveats, screen.limit is not None
    minor = [caveat for caveat in caveats if caveat.kind in _MINOR and brief and len(caveats) > 3]
    blocks = [_caveat(screen, caveat) for caveat in caveats if caveat not in minor]
    blocks += [screen.say("; ".join(map(_counted, minor)))] if minor else []
    yield Section("Not checked" + " (* --strict refuses it)" * any(one.refused for one in caveats), blocks, 9)
    notes = [
        screen.say(note, label=f"{level}: ", style="dim", most=3) for level, note in overview.evidence_notes.items()
    ]
    yield Section("", [*notes, *filter(None, [screen.say(overview.executors, style="dim")])], 6)


def _counted(caveat: Caveat) -> str:
    return (
        f"{caveat.title}{'*' * caveat.refused}: {plural(len(caveat.tests), 'test') if caveat.tests else caveat.reach}"
    )


def _caveat(screen: Screen, caveat: Caveat) -> Block:
    style = STYLES["warning"] if caveat.kind in ("overrun", "autotune") else ""
    if screen.limit is None:
        lines = (screen.say(f"{one.message} ({one.reach})", label="  - ") for one in caveat.statements)
        return screen.say(_counted(caveat), style=style) + [line for block in lines for line in block]
    examples = "; ".join(one.message for one in caveat.statements[:20])
    return screen.say(f"{_counted(caveat)}: {examples}".rstrip(": "), style=style, most=1 + (caveat.kind not in _MINOR))


def _styled(word: str, tone: str = "") -> Text:
    return Text(visible(word), STYLES.get(tone or word, ""))


def _numbers(rows: Sequence[Row]) -> str:
    return some((str(row.number) for row in rows), 4)


def stack_table(screen: Screen, overview: Overview) -> tuple[str, list[Block]]:
    """Its title, and a line for each group of equal stacks: the counts, and then what each variant changes."""
    groups = overview.row_groups
    entries = [group[0].reference for group in groups]
    facts = {
        "CANN": [some(dict.fromkeys(overview.answer.of(row).cann for row in group), 2) for group in groups],
        "status": [entry.cell.status.value for entry in entries],
        "evidence": [entry.cell.evidence.value for entry in entries],
    }
    # What is the same for all is said once, in the title.
    common = [values[0] for name, values in facts.items() if name != "CANN" and len(set(values)) == 1]
    common += ["a part of the suite"] * any(cell.filtered for cell in overview.run.cells)
    columns = [[Text(name), *map(_styled, values)] for name, values in facts.items() if len(set(values)) > 1]
    for word in (word for word in TALLY_WORDS if any(word in entry.counts for entry in entries)):
        heading = _SHORT.get(word, word)
        counts = ((f"{entry.counts[word]:,}" if word in entry.counts else "-").rjust(len(heading)) for entry in entries)
        columns.append([Text(heading), *(_styled(count, word * (word == "unexpected")) for count in counts)])
    variants = [
        [Text(visible(variant)), *(_against_reference(overview, group[0], variant) for group in groups)]
        for variant, *_ in overview.variant_groups
        if any(group[0].entries.get(variant) is not group[0].reference for group in groups)
    ]
    # Where there is no room for all of them, those that do harm are seen first.
    variants.sort(key=lambda column: not any(text.style == STYLES["worse"] for text in column))
    numbers = [Text("stack"), *(Text(_numbers(group)) for group in groups)]
    title = f"Tests under {entries[0].cell.variant}" + f" ({', '.join(common)})" * bool(common)
    return title + ", and what a variant changes" * bool(variants), list(_lines(screen, numbers, columns + variants))


def _lines(screen: Screen, first: list[Text], columns: Sequence[list[Text]]) -> Iterator[Block]:
    for batch in _batches(screen, first, columns):
        widths = list(map(_width, batch[:-1]))
        widths.append(screen.width - sum(widths) - _GAP * len(widths))
        top, *lines = (screen.columns(widths, cells) for cells in zip(*batch, strict=True))
        for line in top:
            line.stylize("dim")
        yield top + lines[0]
        yield from lines[1:]


def _against_reference(overview: Overview, row: Row, variant: str) -> Text:
    entry = row.entries.get(variant)
    if entry is None:
        return Text("-")
    contrast = overview.contrasts[entry.index]
    if contrast:
        return _styled(contrast.phrases[0] + ", the default" * entry.cell.default_variant, contrast.tone)
    return Text("as counted") if entry is row.reference and entry.counts else _styled(entry.cell.status.value)


def _width(column: Sequence[Text]) -> int:
    return min(max(text.cell_len for text in column), _WIDEST_COLUMN)


def _batches(screen: Screen, first: list[Text], columns: Sequence[list[Text]]) -> Iterator[list[list[Text]]]:
    """As many columns at a time as the terminal has room for, each time after `first`."""
    batch = [first]
    for column in columns:
        if len(batch) > 1 and sum(_width(one) + _GAP for one in batch) + _width(column) > screen.width:
            yield batch
            batch = [first]
        batch.append(column)
    yield batch


def feature_table(screen: Screen, overview: Overview) -> Iterator[Block]:
    """Features with the same results share a line."""
    if not overview.features:
        return
    alike = fold(overview.features, lambda feature: (feature.marks, feature.note, bool(feature.stand_ins)))
    at_a_time = max((screen.width - _NAME_WIDTH) // (_MARK_WIDTH + _GAP), 1)
    for start in range(0, len(overview.feature_columns), at_a_time):
        columns = overview.feature_columns[start : start + at_a_time]
        widths = [min(screen.width, 120) - (_MARK_WIDTH + _GAP) * len(columns), *[_MARK_WIDTH] * len(columns)]
        yield screen.columns(widths, [Text("stack", "dim"), *(Text(_numbers(rows), "dim") for _, rows in columns)])
        for features in alike:
            marks = (features[0].marks[position] for position, _ in columns)
            yield screen.columns(widths, [_names(features), *(_styled(_SHORT.get(mark, str(mark))) for mark in marks)])
    used = {mark for feature in overview.features for mark in feature.marks}
    yield screen.say(
        " ".join(f"{_SHORT.get(mark, mark)}: {meaning}." for mark, meaning in MARKS.items() if mark in used)
    )


def _names(features: Sequence[Feature]) -> Text:
    first = features[0]
    if first.passes_everywhere and not first.stand_ins and len(features) > MAX_PASSING_NAMES:
        return Text(f"{len(features):,} features (see table.md)")
    stand_ins = ", ".join(sorted({name for feature in features for name in feature.stand_ins}))
    note = "; ".join(filter(None, (first.note, stand_ins and f"our code stood in for {stand_ins}")))
    names = ", ".join(feature.name for feature in features)
    return Text.assemble(visible(names), (f" ({visible(note)})" if note else "", "cyan"))
