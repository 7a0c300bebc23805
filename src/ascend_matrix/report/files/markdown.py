"""table.md, for release notes and CI job summaries. It holds no HTML, so every renderer shows it alike."""

import re
from collections.abc import Iterable, Iterator, Sequence

from ascend_matrix.report.accuracy import figure_text
from ascend_matrix.report.failures import details_of, reach_of
from ascend_matrix.report.folding import Statement, fold, statements, the_rest, what_differs
from ascend_matrix.report.overview import Column, Overview, Stack
from ascend_matrix.report.table import Entry, Row
from ascend_matrix.report.text import counted, one_line, plural, shorten, some, spaced, visible
from ascend_matrix.results.advise.advice import Use
from ascend_matrix.results.advise.support import MARKS, Support
from ascend_matrix.results.record.records import Accuracy, Reason

# A job summary may hold 1 MiB, and a reader less; index.html has the rest.
MAX_FINDINGS = 60
MAX_POINTS = 3
MAX_CAVEATS = 10
MAX_STATEMENTS = 50
MAX_FEATURES = 400
MAX_FUNCTIONS = 20
# An underscore within a word is no emphasis, and the names here are full of them.
_MARKUP = re.compile(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])|^[-+#=>]|(?<=^\d)[.)](?= )")


def render_markdown(overview: Overview) -> str:
    parts = (_verdict, _answer, _matrix, _install, _changes, _caveats, _findings, _features, _accuracy, _settings)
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
    if gate:
        yield from _statements(gate.reasons, "Blocks the release: ")
        yield from _statements(gate.warnings, "Warning: ")
    elif diff:
        yield f"From {_text(diff.before)} to {_text(diff.after)}{'.' if diff.changes else ', no result changed.'}"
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
    return _bullets([*lines, _text(the_rest(group[limit:]), limit=20_000)] if group[limit:] else lines)


def _answer(overview: Overview) -> Iterator[str]:
    def named(stacks: Sequence[Stack]) -> str:
        return _text(some((f"{stack.label} [{stack.row.number}]" for stack in stacks), 3))

    answer, points = overview.answer, []
    best = answer.best
    if best:
        care = ", with care" * (best.advice.verdict is Use.WITH_CARE)
        points.append(f"**Use** {named([best])}{care}. {_text(f'{best.advice.reason} {best.worst_faults}')}")
    elif answer.none_to_use:
        points.append("**Use** none of these stacks.")
    points += [f"**Avoid** {named(group)}. {_text(group[0].advice.reason)}" for group in answer.avoid[:MAX_POINTS]]
    more = sum(map(len, answer.avoid[MAX_POINTS:]))
    if more:
        points.append(f"**Avoid** {plural(more, 'more stack')}, as the table says.")
    points += [f"**Leave off** {_text(f'{one.flag.variant}: {one.flag.how}. {one.reason}')}" for one in answer.flags]
    points = points or [f"**Not measured**: {named(group)}. {_text(group[0].advice.reason)}" for group in answer.others]
    if points and overview.run.diff:
        yield "## The stacks by their own results"
    yield _bullets(points)
    yield " ".join(f"Evidence *{level}*: {note}" for level, note in overview.evidence_notes.items())


def _matrix(overview: Overview) -> Iterator[str]:
    variants = [group[0] for group in overview.variant_groups]
    twins = {row.number: group[0] for group in overview.row_groups for row in group[1:]}

    def line(row: Row) -> list[str]:
        stack = overview.answer.of(row)
        twin = twins.get(row.number)
        if twin:
            cells = [f"as {twin.number}{_harm(overview, row.entries.get(variant))}" for variant in variants]
        else:
            cells = [_cell(overview, row.entries.get(variant)) for variant in variants]
        return [str(row.number), _text(row.label), f"**{stack.verdict}**: {_text(stack.advice.reason)}", *cells]

    yield "## Stacks by variants"
    yield table(["", "Stack", "Verdict", *map(_text, variants)], map(line, overview.rows))
    yield " ".join(map(_text, (*overview.folded_variants, overview.executors))).strip()


def _harm(overview: Overview, entry: Entry | None) -> str:
    contrast = entry and overview.contrasts[entry.index]
    return f": **{contrast.phrases[0]}**" if contrast and contrast.tone == "worse" else ""


def _cell(overview: Overview, entry: Entry | None) -> str:
    if entry is None:
        return ""
    summary = f"{entry.cell.status} ({entry.cell.evidence})"
    contrast = overview.contrasts[entry.index]
    if contrast:
        first, *others = contrast.phrases
        words = ", ".join([f"**{first}**" if contrast.tone == "worse" else first, *others])
        remarks = [remark for remark in entry.remarks if remark not in contrast.phrases]
        return "; ".join([words, summary, *remarks])
    counts = f": {', '.join(counted(entry.counts))}" if entry.counts else ""
    return "; ".join([summary + counts, *entry.qualifiers, *entry.remarks])


def _install(overview: Overview) -> Iterator[str]:
    stacks = [stack for stack in overview.answer.stacks.values() if stack.install]
    if stacks:
        yield "## Install"
    for alike in fold(stacks, lambda stack: stack.install):
        commands = visible("\n".join(alike[0].install))
        yield _text(some((f"{stack.label} ({stack.verdict})" for stack in alike), 8)) + ":"
        yield f"{_fence(commands, 3)}sh\n{commands}\n{_fence(commands, 3)}"


def _changes(overview: Overview) -> Iterator[str]:
    diff = overview.run.diff
    if diff and (diff.components or diff.builds):
        yield f"## What differs from {_text(diff.before)} to {_text(diff.after)}"
        yield _bullets(map(_text, what_differs(diff)))


def _caveats(overview: Overview) -> Iterator[str]:
    if overview.caveats:
        yield "## Not checked"
    for caveat in overview.caveats:
        yield f"**{_text(caveat.title)}**: {caveat.reach}." + " `--strict` refuses this." * caveat.refused
        yield _listed(caveat.statements, MAX_CAVEATS)


def _findings(overview: Overview) -> Iterator[str]:
    for heading, group in overview.findings_by_heading(MAX_FINDINGS).items():
        yield f"## {heading}"
        for finding in group:
            yield f"**{finding.verdict}**: {_text(finding.diagnosis.cause)} ({_text(reach_of(finding))})"
            rerun = [f"Rerun: {_code(finding.rerun)}"] if finding.rerun else []
            yield _bullets([*(f"{name}: {_text(text)}" for name, text in details_of(finding).items()), *rerun])
    if len(overview.findings) > MAX_FINDINGS:
        yield f"index.html has {plural(len(overview.findings) - MAX_FINDINGS, 'more finding')}."


def _headings(overview: Overview, columns: Sequence[Column]) -> list[str]:
    return [_text(some(map(overview.heading, rows), 8)) for _, rows in columns]


def _features(overview: Overview) -> Iterator[str]:
    features, columns = overview.features, overview.feature_columns
    if not features:
        return
    yield "## Features by stacks"
    yield table(
        ["Feature", *_headings(overview, columns), "Note"],
        (
            [_text(one.name), *(_support(one.support[position]) for position, _ in columns), _text(one.note)]
            for one in features[:MAX_FEATURES]
        ),
    )
    if len(features) > MAX_FEATURES:
        yield f"index.html has {plural(len(features) - MAX_FEATURES, 'more feature')}."
    used = {mark for feature in features for mark in feature.marks}
    legend = " ".join(f"*{mark}*: {meaning}." for mark, meaning in MARKS.items() if mark in used)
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
        ["Function", "Type", *_headings(overview, columns)],
        (
            [_text(one.name), _text(one.dtype), *(_ulp(one.figures[position]) for position, _ in columns)]
            for one in functions
        ),
    )
    yield (
        "The largest error, in units in the last place (ULP). *stand-in*: the host's math library took part, "
        "so the figure says nothing about the stack. index.html has every function."
    )


def _ulp(figure: Accuracy | None) -> str:
    if figure is None:
        return ""
    return figure_text(figure.max_ulp) + (" (stand-in)" if figure.stand_in else "")


def _settings(overview: Overview) -> Iterator[str]:
    yield "## What was measured"
    yield table(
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
