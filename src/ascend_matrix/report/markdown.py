"""table.md, for release notes and CI job summaries. It holds no HTML, so every renderer shows it alike."""

import re
from collections.abc import Iterable, Iterator, Sequence

from ascend_matrix.report.accuracy import figure_text
from ascend_matrix.report.features import MARKS, Support
from ascend_matrix.report.overview import Overview, statements, the_rest
from ascend_matrix.report.table import Entry, Row, evidence_notes, gaps
from ascend_matrix.report.text import counted, plural, shorten, some, spaced, visible
from ascend_matrix.results.records import Accuracy, Change, Reason

# A job summary may hold 1 MiB, and a reader less; index.html has the rest.
MAX_FINDINGS = 30
MAX_STATEMENTS = 50
MAX_FEATURES = 400
MAX_FUNCTIONS = 20
# An underscore within a word is no emphasis, and the names here are full of them.
_MARKUP = re.compile(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])|^[-+#=>]|(?<=^\d)[.)](?= )")


def render_markdown(overview: Overview) -> str:
    sections = (_verdict(overview), _matrix(overview), _features(overview), _accuracy(overview), _findings(overview))
    return "\n\n".join(["# Ascend compatibility", *(block for section in sections for block in section)]) + "\n"


def _text(text: str, limit: int = 1200) -> str:
    one_line = " ".join(visible(shorten(text, limit)).split())
    return _MARKUP.sub(r"\\\g<0>", one_line.replace("&", "&amp;").replace("<", "&lt;"))


def _code(text: str) -> str:
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    return f"{fence} {' '.join(visible(text).splitlines())} {fence}"


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))


def _bullets(items: Iterable[str]) -> str:
    return "\n".join(f"- {item}" for item in items)


def _verdict(overview: Overview) -> Iterator[str]:
    gate, diff = overview.run.gate, overview.run.diff
    if gate:
        yield f"## {_text(gate.headline)}"
    if diff:
        yield f"From {_text(diff.before)} to {_text(diff.after)}."
        if diff.components:
            yield _bullets(map(_text, diff.components))
    if gate:
        yield from _statements(gate.reasons, "Blocks the release: ")
        yield from _statements(gate.warnings, "Warning: ")
    elif diff:
        yield from _statements(diff.changes, "Changes: ")


def _statements(items: Iterable[Change | Reason], prefix: str) -> Iterator[str]:
    for kind, group in statements(items).items():
        yield f"### {prefix}{_text(spaced(kind))}"
        lines = [
            _text(one.message + (f" ({one.reach}: {some(one.tests or one.cells, 2)})" if one.reach else ""))
            for one in group[:MAX_STATEMENTS]
        ]
        rest = group[MAX_STATEMENTS:]
        yield _bullets([*lines, _text(the_rest(rest), limit=20_000)] if rest else lines)


def _matrix(overview: Overview) -> Iterator[str]:
    yield "## Stacks by variants"
    yield from (f"**{_text(gap)}**" for gap in gaps(overview.run))
    yield _table(
        ["", "Stack", *map(_text, overview.variants)],
        (
            [str(row.number), _text(row.label), *(_cell(row.entries.get(variant)) for variant in overview.variants)]
            for row in overview.rows
        ),
    )
    yield _bullets(
        [
            *(f"Evidence **{level}**: {note}" for level, note in evidence_notes(overview.run.cells).items()),
            "*default*: what the release does with no flag. *no effect*: the variant compiled the same kernels.",
        ]
    )
    yield _table(
        ["", "Measured on", "The vendor declares", "Warnings"],
        (
            [
                str(row.number),
                _text(", ".join((*row.versions, row.setting))),
                " ".join(_text(check.message) for check in row.declared),
                " ".join(_text(" ".join((note.message, *note.remedy))) for note in row.notes),
            ]
            for row in overview.rows
        ),
    )


def _cell(entry: Entry | None) -> str:
    if entry is None:
        return ""
    summary = f"**{entry.cell.status}** ({entry.cell.evidence})"
    counts = f": {', '.join(counted(entry.counts))}" if entry.counts else ""
    return summary + counts + "".join(f"; *{remark}*" for remark in entry.remarks)


def _features(overview: Overview) -> Iterator[str]:
    if not overview.features:
        return
    yield "## Features by stacks"
    features = sorted(overview.features, key=lambda feature: feature.passes_everywhere)
    yield _table(
        ["Feature", *map(_heading, overview.measured_rows), "Note"],
        ([_text(one.name), *map(_support, one.support), _text(one.note)] for one in features[:MAX_FEATURES]),
    )
    if len(features) > MAX_FEATURES:
        yield f"index.html has {plural(len(features) - MAX_FEATURES, 'more feature')}."
    used = {mark for feature in features for mark in feature.marks}
    legend = " ".join(f"*{mark}*: {meaning}." for mark, meaning in MARKS.items() if mark in used)
    yield f"{legend} Fractions count the tests of all variants."


def _heading(row: Row) -> str:
    return _text(f"{row.label} ({row.caveat})" if row.caveat else row.label)


def _support(support: Support | None) -> str:
    if support is None:
        return ""
    return support.mark + (f", {support.passed}/{support.total} passed" if 0 < support.passed < support.total else "")


def _accuracy(overview: Overview) -> Iterator[str]:
    functions = overview.functions[:MAX_FUNCTIONS]
    if not functions:
        return
    yield "## The least accurate functions"
    yield _table(
        ["Function", "Type", *map(_heading, overview.measured_rows)],
        ([_text(function.name), _text(function.dtype), *map(_ulp, function.figures)] for function in functions),
    )
    yield (
        "The largest error, in units in the last place (ULP). *stand-in*: the host's math library took part, "
        "so the figure says nothing about the stack. index.html has every function."
    )


def _ulp(figure: Accuracy | None) -> str:
    if figure is None:
        return ""
    return figure_text(figure.max_ulp) + (" (stand-in)" if figure.stand_in else "")


def _findings(overview: Overview) -> Iterator[str]:
    for title, findings in overview.findings_by_fault(MAX_FINDINGS).items():
        yield f"## {title}"
        for finding in findings:
            diagnosis = finding.diagnosis
            yield f"**{finding.verdict}**: {_text(overview.reach(finding))}"
            details = {
                "Cause": _text(diagnosis.cause),
                "Error": _text(diagnosis.key_line),
                "Stacks": _text(some(overview.stacks(finding), 8)),
                "Remedy": _text(diagnosis.remedy),
                "Rerun": finding.rerun and _code(finding.rerun),
            }
            yield _bullets(f"{name}: {value}" for name, value in details.items() if value)
    if len(overview.findings) > MAX_FINDINGS:
        yield f"index.html has {plural(len(overview.findings) - MAX_FINDINGS, 'more finding')}."
