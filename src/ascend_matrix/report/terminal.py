"""The reports as they are printed. All text goes through `Text`, so rich never reads it as markup."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar

from rich.console import Console
from rich.table import Table
from rich.text import Text

from ascend_matrix.report.features import MARKS, Feature
from ascend_matrix.report.overview import Overview, statements, the_rest
from ascend_matrix.report.table import Entry, Row, evidence_notes, gaps
from ascend_matrix.report.text import counted, plural, shorten, some, spaced, visible
from ascend_matrix.results.records import Change, Diff, Gate, Reason, Run, Severity, Verdict

MAX_FINDINGS = 12
MAX_STATEMENTS = 20
MAX_PASSING_NAMES = 24
_VARIANT_WIDTH = 19
_MARK_WIDTH = 9
_NAME_WIDTH = 30
_SHORT_MARKS = {"unavailable": "n/a", None: "-"}
_STYLES = {
    "pass": "green",
    **dict.fromkeys(("partial", "known", "flaky", "warning"), "yellow"),
    **dict.fromkeys(("fail", "broken", "unexpected", "incompatible"), "bold red"),
}
_Item = TypeVar("_Item")


def print_run(run: Run, console: Console | None = None, *, verbose: bool = False) -> None:
    page, overview = _Page(console), Overview(run)
    _print_matrix(page, overview)
    if verbose:
        _print_features(page, overview)
    _print_findings(page, overview)
    if run.gate:
        _print_gate(page, run.gate, run.diff)
    elif run.diff:
        print_diff(run.diff, page.console)


def print_diff(diff: Diff, console: Console | None = None) -> None:
    page = _Page(console)
    _print_components(page, diff)
    _print_statements(page, diff.changes)
    if not diff.changes:
        page.say("No result changed.")


class _Page:
    def __init__(self, console: Console | None) -> None:
        self.console = console or Console()

    def heading(self, title: str, style: str = "bold") -> None:
        self.console.print()
        self.say(title, style=style)

    def say(self, text: str, *, indent: int = 0, label: str = "", style: str = "") -> None:
        """Print a paragraph with a hanging indent."""
        margin = indent + len(label)
        lines = Text(visible(text), style).wrap(self.console, max(self.console.width - margin, 20))
        for number, line in enumerate(lines):
            line.rstrip()
            lead = Text(f"{' ' * indent}{label}", _STYLES.get(label.strip(": "), "")) if number == 0 else " " * margin
            self.console.print(Text.assemble(lead, line), soft_wrap=True)

    def verbatim(self, text: str, style: str = "") -> None:
        """Print without wrapping, so that it can be copied."""
        self.console.print(Text(visible(text), style), soft_wrap=True)

    def columns(self, widths: Sequence[int], cells: Iterable[Text], indent: int = 0) -> None:
        grid = Table.grid(padding=(0, 1, 0, 0))
        for width in widths:
            grid.add_column(width=width - 1, overflow="fold")
        grid.add_row(*cells)
        for segments in self.console.render_lines(grid, pad=False):
            line = Text.assemble(" " * indent, *((part.text, part.style or "") for part in segments))
            line.rstrip()
            self.console.print(line, soft_wrap=True)

    def rule(self) -> None:
        self.console.print(Text("-" * min(self.console.width, 120), "dim"))

    def batches(self, items: Sequence[_Item], *, each: int, reserved: int) -> Iterator[Sequence[_Item]]:
        """As many columns at a time as the terminal has room for."""
        size = max((self.console.width - reserved) // each, 1)
        return (items[start : start + size] for start in range(0, len(items), size))


def _print_matrix(page: _Page, overview: Overview) -> None:
    page.heading("Stacks by variants")
    for variants in page.batches(overview.variants, each=_VARIANT_WIDTH, reserved=4):
        # Long names break after their "+", which lets the four built-in variants fit 80 columns.
        names = [name.replace("+", "+\n") for name in variants]
        widths = [_VARIANT_WIDTH + any(len(line) >= _VARIANT_WIDTH for line in name.split()) for name in names]
        page.columns(widths, (Text(visible(name), "bold") for name in names), indent=2)
        for row in overview.rows:
            page.rule()
            page.say(row.label, label=f"[{row.number}] ", style="bold")
            page.columns(widths, (_cell_text(row.entries.get(variant)) for variant in variants), indent=2)
            if variants[-1] == overview.variants[-1]:
                _print_notes(page, row)
        page.rule()
    page.say("default: what the release does with no flag. no effect: the variant compiled the same kernels.")
    for level, note in evidence_notes(overview.run.cells).items():
        page.say(note, label=f"{level}: ")
    for gap in gaps(overview.run):
        page.say(gap, label="warning: ")


def _cell_text(entry: Entry | None) -> Text:
    if entry is None:
        return Text("-")
    status = entry.cell.status.value
    lines = [f" ({entry.cell.evidence})", *counted(entry.counts), ", ".join(entry.remarks)]
    return Text.assemble((status, _STYLES.get(status, "")), "\n".join(filter(None, lines)))


def _print_notes(page: _Page, row: Row) -> None:
    for line in filter(None, (", ".join(row.versions), row.setting)):
        page.say(line, indent=2, style="dim")
    for check in row.declared:
        agreed = check.severity is Severity.OK
        page.say("declares this combination" if agreed else check.message, indent=2, label="vendor: ")
    for note in row.notes:
        word = "reason" if note.severity is Severity.BROKEN else note.severity.value
        page.say(shorten(note.message, 1200), indent=2, label=f"{word}: ")
        for remedy in note.remedy:
            page.verbatim(f"    {remedy}")


def _print_features(page: _Page, overview: Overview) -> None:
    if not overview.features:
        return
    page.heading("Features by stacks")
    alike: dict[tuple[tuple[str | None, ...], str], list[Feature]] = defaultdict(list)
    for feature in sorted(overview.features, key=lambda feature: feature.passes_everywhere):
        alike[feature.marks, feature.note].append(feature)
    for columns in page.batches(list(enumerate(overview.measured_rows)), each=_MARK_WIDTH, reserved=_NAME_WIDTH):
        widths = [min(page.console.width, 120) - _MARK_WIDTH * len(columns), *[_MARK_WIDTH] * len(columns)]
        widths[0] = max(widths[0], _NAME_WIDTH)
        page.columns(widths, [Text(), *(Text(f"[{row.number}]", "bold") for _, row in columns)])
        page.rule()
        for (marks, note), features in alike.items():
            names = Text(visible(_feature_names(features)))
            names.append(f" ({visible(note)})" if note else "", "cyan")
            shown = (_SHORT_MARKS.get(marks[index]) or str(marks[index]) for index, _ in columns)
            page.columns(widths, [names, *(Text(mark, _STYLES.get(mark, "")) for mark in shown)])
        page.rule()
    for row in overview.measured_rows:
        if row.caveat:
            page.say(f"[{row.number}] has a {row.caveat}, which these results cannot show.", label="warning: ")
    used = {mark for marks, _ in alike for mark in marks}
    page.say(" ".join(f"{_SHORT_MARKS.get(mark, mark)}: {meaning}." for mark, meaning in MARKS.items() if mark in used))


def _feature_names(features: Sequence[Feature]) -> str:
    if features[0].passes_everywhere and len(features) > MAX_PASSING_NAMES:
        return f"{len(features):,} features (see table.md)"
    return ", ".join(feature.name for feature in features)


def _print_findings(page: _Page, overview: Overview) -> None:
    for title, findings in overview.findings_by_fault(MAX_FINDINGS).items():
        page.heading(title)
        for finding in findings:
            page.say(overview.reach(finding), label=f"{finding.verdict}: ")
            page.say(finding.diagnosis.cause, indent=2, label="cause:  ")
            if finding.verdict is not Verdict.KNOWN:
                page.say(finding.diagnosis.key_line, indent=2, label="error:  ")
                page.say(some(overview.stacks(finding), 5), indent=2, label="stacks: ")
                page.say(finding.diagnosis.remedy, indent=2, label="remedy: ")
                if finding.rerun:
                    page.verbatim(f"  rerun:  {finding.rerun}")
    if len(overview.findings) > MAX_FINDINGS:
        page.say(f"index.html has {plural(len(overview.findings) - MAX_FINDINGS, 'more finding')}.")


def _print_components(page: _Page, diff: Diff) -> None:
    page.heading(f"From {diff.before} to {diff.after}")
    for component in diff.components:
        page.say(component, indent=2, label="- ")


def _print_statements(page: _Page, items: Iterable[Change | Reason], prefix: str = "") -> None:
    for kind, group in statements(items).items():
        page.heading(f"{prefix}{spaced(kind)}")
        for statement in group[:MAX_STATEMENTS]:
            reach = f" ({statement.reach})" if statement.reach else ""
            page.say(shorten(statement.message, 600) + reach, indent=2, label="- ")
            if examples := statement.tests or statement.cells:
                page.verbatim(f"      {examples[0]}", style="dim")
        if len(group) > MAX_STATEMENTS:
            page.say(the_rest(group[MAX_STATEMENTS:]), indent=2, label="- ")


def _print_gate(page: _Page, gate: Gate, diff: Diff | None) -> None:
    if diff:
        _print_components(page, diff)
    _print_statements(page, gate.warnings, "Warning: ")
    _print_statements(page, gate.reasons, "Blocks the release: ")
    page.heading(gate.headline, "bold green" if gate.ship else "bold red")
