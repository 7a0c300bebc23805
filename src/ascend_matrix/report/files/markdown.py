"""table.md, for release notes and CI job summaries. It holds no HTML, so every renderer shows it alike."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence

from ascend_matrix.report.accuracy import Function
from ascend_matrix.report.failures import details_of, heading_of, reach_of, rerun_of, where_of
from ascend_matrix.report.folding import Statement, in_short, statements, what_differs
from ascend_matrix.report.overview import Column, Overview
from ascend_matrix.report.table import Entry, Row
from ascend_matrix.report.text import counted, one_line, plural, shorten, some, spaced, visible
from ascend_matrix.results.advise.findings import Finding
from ascend_matrix.results.advise.support import Support
from ascend_matrix.results.record.grouping import fold, grouped
from ascend_matrix.results.record.records import Reason

# A job summary may hold 1 MiB, and a reader less; index.html has the rest.
MAX_FINDINGS = 60
MAX_POINTS = 12
MAX_CAVEATS = 10
MAX_STATEMENTS = 50
MAX_FEATURES = 400
MAX_FUNCTIONS = 20
# An underscore within a word is no emphasis, and the names here are full of them.
_MARKUP = re.compile(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])|^[-+#=>]|(?<=^\d)[.)](?= )")


def render_markdown(overview: Overview) -> str:
    opening = (_verdict, _own_failures, _answer, _upgrade, _matrix, _install)
    parts = (*opening, _changes, _caveats, _findings, _features, _accuracy, _settings)
    blocks = (block for part in parts for block in part(overview))
    return "\n\n".join(["# Ascend compatibility", *filter(None, blocks)]) + "\n"


def _text(text: str, limit: int = 1200) -> str:
    line = one_line(visible(shorten(text, limit)))
    return _MARKUP.sub(r"\\\g<0>", line.replace("&", "&amp;").replace("<", "&lt;"))


def _fence(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def _code(text: str) -> str:
    fence = _fence(text, 1)
    return f"{fence} {' '.join(visible(text).splitlines())} {fence}"


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))


def _bullets(items: Iterable[str]) -> str:
    return "\n".join(f"- {item}" for item in items)


def _verdict(overview: Overview) -> Iterator[str]:
    gate, diff = overview.run.gate, overview.run.diff
    if gate:
        yield f"**{_text(gate.headline)}**"
    yield from (f"**{_text(alert)}**" for alert in (overview.failure, *overview.gaps) if alert)
    yield _bullets(map(_text, overview.wheels))
    if diff:
        yield _text(f"From {diff.before} to {diff.after}: {in_short(diff)}")
    if gate:
        yield from _statements(gate.reasons, "Blocks the release: ")
        yield from _statements(gate.warnings, "Warning: ")
    elif diff:
        yield from _statements(diff.changes, "Changes: ")


def _upgrade(overview: Overview) -> Iterator[str]:
    diff = overview.diff
    if diff and overview.upgrade:
        yield f"## From {_text(diff.before)} to {_text(diff.after)}"
        yield _text(in_short(diff))
        yield from _statements(diff.changes, "Changes: ")


def _statements(items: Iterable[Reason], prefix: str) -> Iterator[str]:
    for kind, group in statements(items).items():
        yield f"## {prefix}{_text(spaced(kind))}"
        yield _listed(group, MAX_STATEMENTS)


def _listed(group: Sequence[Statement], limit: int) -> str:
    lines = []
    for one in group[:limit]:
        sides = "".join(
            f"\n  - {name}: {_text(text)}" for name, text in (("Before", one.before), ("After", one.after)) if text
        )
        where = f" ({one.reach}: {some(one.tests or one.cells, 2)})" if one.reach else ""
        lines.append(_text(one.message + where) + sides)
    if group[limit:]:
        # The features stay in sight, however many statements there are.
        features = some(dict.fromkeys(one.feature for one in group[limit:] if one.feature), 300)
        lines.append(_text(f"and {len(group) - limit:,} more" + f", about {features}" * bool(features), limit=20_000))
    return _bullets(lines)


def _answer(overview: Overview) -> Iterator[str]:
    points = [point for point in overview.points if not point.minor]
    if points and (overview.run.diff or overview.own_failures):
        yield "## The stacks" + " by their own results" * bool(overview.run.diff)
    yield _bullets(f"**{one.label}** {_text(f'{one.heading}. {one.reason}')}" for one in points[:MAX_POINTS])
    yield " ".join(f"Evidence *{level}*: {note}" for level, note in overview.evidence_notes.items())


def _matrix(overview: Overview) -> Iterator[str]:
    variants = [group[0] for group in overview.variant_groups]
    yield "## Stacks by variants"
    yield table(
        ["", "Stack", "Verdict", *map(_text, variants)],
        (_row(row, overview.twins.get(row.number), variants) for row in overview.rows),
    )
    yield " ".join(map(_text, (overview.folded_variants, overview.executors))).strip()


def _row(row: Row, twin: Row | None, variants: Sequence[str]) -> list[str]:
    cells = (_cell(row.entries[variant], twin) if variant in row.entries else "" for variant in variants)
    return [str(row.number), _text(row.label), f"**{row.verdict}**: {_text(row.advice.reason)}", *cells]


def _cell(entry: Entry, twin: Row | None) -> str:
    contrast = entry.contrast
    if twin:
        return f"as {twin.number}" + (f": **{contrast.phrases[0]}**" if contrast and contrast.tone == "worse" else "")
    summary = f"{entry.cell.status} ({entry.cell.evidence})"
    if contrast:
        first, *others = contrast.phrases
        words = ", ".join([f"**{first}**" if contrast.tone == "worse" else first, *others])
        remarks = [remark for remark in entry.remarks if remark not in contrast.phrases]
        return "; ".join([words, summary, *remarks])
    counts = f": {', '.join(counted(entry.counts))}" if entry.counts else ""
    return "; ".join([summary + counts, *entry.qualifiers, *entry.remarks])


def _install(overview: Overview) -> Iterator[str]:
    stacks = [row for row in overview.stacks if row.install]
    if stacks:
        yield "## Install"
    for alike in fold(stacks, lambda row: row.install):
        commands = visible(alike[0].install)
        yield _text(some((f"{row.label} ({row.verdict})" for row in alike), 8)) + ":"
        yield f"{_fence(commands, 3)}sh\n{commands}\n{_fence(commands, 3)}"


def _changes(overview: Overview) -> Iterator[str]:
    diff = overview.diff
    if diff and (diff.components or diff.builds):
        yield f"## What differs from {_text(diff.before)} to {_text(diff.after)}"
        yield _bullets(map(_text, what_differs(diff)))


def _caveats(overview: Overview) -> Iterator[str]:
    if overview.caveats:
        yield "## Not checked"
    for caveat in overview.caveats:
        weight = " This fails the run." if caveat.fails else " `--strict` refuses this." * caveat.refused
        yield f"**{_text(caveat.title)}**: {caveat.reach}.{weight}"
        yield _listed(caveat.statements, MAX_CAVEATS)


def _own_failures(overview: Overview) -> Iterator[str]:
    return _by_heading(overview.own_failures, where_of)


def _findings(overview: Overview) -> Iterator[str]:
    return _by_heading(overview.other_findings, reach_of)


def _by_heading(findings: Sequence[Finding], extent: Callable[[Finding], str]) -> Iterator[str]:
    for heading, group in grouped(findings[:MAX_FINDINGS], heading_of).items():
        yield f"## {heading}"
        for finding in group:
            yield f"**{finding.verdict}**: {_text(finding.diagnosis.cause)} ({_text(extent(finding))})"
            rerun = [f"Rerun: {_code(rerun_of(finding))}"] if rerun_of(finding) else []
            yield _bullets([*(f"{name}: {_text(text)}" for name, text in details_of(finding).items()), *rerun])
    if len(findings) > MAX_FINDINGS:
        yield f"index.html has {plural(len(findings) - MAX_FINDINGS, 'more finding')}."


def _headings(columns: Sequence[Column]) -> Iterator[str]:
    # The passes of a stack to avoid are not to be read without that word.
    for _, rows in columns:
        yield _text(some((row.label if row.usable else f"{row.label} ({row.verdict})" for row in rows), 8))


def _features(overview: Overview) -> Iterator[str]:
    features, columns = overview.features, overview.feature_columns
    if not features:
        return
    yield "## Features by stacks"
    yield table(
        ["Feature", *_headings(columns), "Note"],
        (
            [_text(one.name), *(_support(one.support[position]) for position, _ in columns), _text(one.note)]
            for one in features[:MAX_FEATURES]
        ),
    )
    if len(features) > MAX_FEATURES:
        yield f"index.html has {plural(len(features) - MAX_FEATURES, 'more feature')}."
    legend = " ".join(f"*{mark}*: {meaning}." for mark, meaning in overview.marks.items())
    yield f"{legend} *stand-in*: our code computed this in place of the stack's. Marks are those of baseline."


def _support(support: Support | None) -> str:
    if support is None:
        return ""
    fraction = f", {support.passed}/{support.total} passed" if 0 < support.passed < support.total else ""
    return support.mark + fraction + (f" (stand-in: {_text(some(support.stand_ins, 4))})" if support.stand_ins else "")


def _accuracy(overview: Overview) -> Iterator[str]:
    functions, columns = overview.functions[:MAX_FUNCTIONS], overview.function_columns
    if not functions:
        return
    yield "## The least accurate functions"
    yield table(
        ["Function", "Type", *_headings(columns)],
        ([_text(one.name), _text(one.dtype), *(_ulp(one, position) for position, _ in columns)] for one in functions),
    )
    yield (
        "The largest error, in units in the last place (ULP). *stand-in*: the host's math library took part, "
        "so the figure says nothing about the stack. index.html has every function."
    )


def _ulp(function: Function, position: int) -> str:
    figure = function.figures[position]
    return _text(function.text(position)) + " (stand-in)" * bool(figure and figure.stand_in)


def _settings(overview: Overview) -> Iterator[str]:
    yield "## What was measured"
    yield table(
        ["", "Measured on", "The vendor declares", "Warnings"],
        (
            [
                str(row.number),
                _text(f"{row.versions}, {row.setting}"),
                " ".join(_text(check.message) for check in row.declared),
                " ".join(_text(" ".join((note.message, *note.remedy))) for note in row.notes),
            ]
            for row in overview.rows
        ),
    )
