"""The two tables of the terminal: stacks by variants, and features by stacks."""

from collections.abc import Iterator, Sequence

from rich.text import Text

from ascend_matrix.report.features import Feature
from ascend_matrix.report.folding import fold
from ascend_matrix.report.overview import Overview
from ascend_matrix.report.table import Row
from ascend_matrix.report.terminal.screen import Block, Screen
from ascend_matrix.report.text import some, visible
from ascend_matrix.results.advise.support import MARKS
from ascend_matrix.results.judge.verdicts import TALLY_WORDS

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
        counts = ((f"{n:,}" if (n := entry.counts.get(word)) else "-").rjust(len(heading)) for entry in entries)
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
    if contrast := overview.contrasts[entry.index]:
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
