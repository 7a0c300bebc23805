"""The README's table and the page of features by stacks, drawn from the recorded results."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from ascend_matrix.errors import UsageError
from ascend_matrix.plan.declared import LABELS
from ascend_matrix.results.advise.advice import best
from ascend_matrix.results.advise.advice_faults import Harm
from ascend_matrix.results.advise.recorded import Measured, Recording, Support

START, END = "<!-- recorded:start -->", "<!-- recorded:end -->"
_SHOWN = ("triton_ascend", "torch", "torch_npu", "cann")


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = ("| " + " | ".join(cell.replace("|", "\\|") for cell in row) + " |" for row in (header, *rows))
    return "\n".join((next(lines), "|---" * len(header) + "|", *lines))


def _origin(recording: Recording) -> str:
    origin = recording.origin
    return f"Recorded on {origin.date} with `{origin.evidence}` evidence, for the {recording.stacks[0].chip}"


def readme_with_table(readme: str, recording: Recording) -> str:
    before, start, rest = readme.partition(START)
    _, end, after = rest.partition(END)
    if not (start and end):
        raise UsageError(f"README.md lacks the lines {START} and {END}. Put them where the table belongs.")
    first = best(one.advice for one in recording.stacks)
    header = ["Verdict", *(LABELS[name] for name in _SHOWN), "Tests passed", "Silent faults", "Leave off", "Note"]
    table = _table(header, (_stack_row(one, one.advice is first) for one in recording.stacks))
    legend = "Silent faults are known causes of a wrong result with no error. A flag to leave off adds more."
    return f"{before}{START}\n\n{table}\n\n{_origin(recording)}. {legend}\n\n{END}{after}"


def _stack_row(measured: Measured, is_best: bool) -> list[str]:
    advice = measured.advice
    note = "" if advice.compiled else "No public Ascend compiler, so less was checked"
    verdict = advice.verdict.value if advice.usable else f"**{advice.verdict.value}**"
    return [
        f"**best**: {verdict}" if is_best else verdict,
        *(getattr(advice.pins, name) for name in _SHOWN),
        f"{advice.passed} of {advice.total}",
        str(sum(fault.harm is Harm.WRONG for fault in advice.faults)),
        ", ".join(f"`{flag.variant}`" for flag in advice.flags),
        note if advice.usable else advice.reason.removesuffix("."),
    ]


def features_page(recording: Recording) -> str:
    names = sorted({name for one in recording.stacks for name in one.features})
    columns: dict[tuple[str, ...], dict[str, None]] = defaultdict(dict)
    for one in recording.stacks:
        marks = tuple(_mark(one.features.get(name, Support())) for name in names)
        columns[marks][_heading(one)] = None
    rows: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for name, row in zip(names, zip(*columns, strict=True), strict=True):
        rows[row].append(name)
    everywhere = rows.pop(("yes",) * len(columns), [])
    header = ["Features", *("<br>".join(stacks) for stacks in columns.values())]
    ordered = sorted(rows.items(), key=lambda row: [_MARKS.index(mark.rstrip("*")) for mark in row[0]], reverse=True)
    table = _table(header, ([_names(alike), *marks] for marks, alike in ordered))
    return (
        f"# Features by stacks\n\n{_origin(recording)}, under `baseline`. `nox -s record` writes this page.\n"
        "`suggest --needs FEATURE` gives the counts and the faults.\n\n"
        "**yes**: every test passed. **close**: only last digits are off. **faults**: at least half passed. "
        "**fails**: fewer did.\n**flag**: it needs a flag. **no**: the stack lacks it. **?**: not run. "
        f"A star: our code stood in for a part of the stack.\n\n{table}\n\n"
        f"These pass everywhere: {_names(everywhere)}.\n"
    )


_MARKS = ("yes", "flag", "?", "no", "close", "faults", "fails")


def _heading(measured: Measured) -> str:
    pins = measured.advice.pins
    versions = f"{pins.triton_ascend}, CANN {pins.cann}" if pins else measured.advice.stack
    return versions if measured.advice.compiled else f"{versions} (no compiler)"


def _mark(support: Support) -> str:
    if not support.ran:
        return "no" if support.unavailable else "?"
    if not support.works:
        return "fails"
    word = "flag" if support.only_with else "faults" if support.failed else "close" if support.inexact else "yes"
    return word + "*" * bool(support.stand_ins)


def _names(features: Sequence[str]) -> str:
    """Such as "`tl.{abs, add}`"."""
    modules: dict[str, list[str]] = defaultdict(list)
    for feature in features:
        module, _, name = feature.rpartition(".")
        modules[module].append(name)
    return ", ".join(
        f"`{module}.{names[0] if len(names) == 1 else '{' + ', '.join(names) + '}'}`"
        for module, names in modules.items()
    )
