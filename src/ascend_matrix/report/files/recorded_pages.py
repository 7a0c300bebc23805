"""The READMEs' tables and the page of features, from the recorded results, and the page of the catalogue's faults."""

from collections.abc import Iterator, Sequence
from itertools import product

from ascend_matrix.errors import UsageError
from ascend_matrix.plan.declared import LABELS
from ascend_matrix.report.files.markdown import table
from ascend_matrix.report.files.table_words import ENGLISH, TableWords
from ascend_matrix.results.advise.recorded import RecordedStack, recorded_stacks
from ascend_matrix.results.advise.support import MARKS, Support
from ascend_matrix.results.judge.catalogue import Fault, Harm, catalogue
from ascend_matrix.results.record.grouping import grouped
from ascend_matrix.results.record.shipped import Recording

START, END = "<!-- recorded:start -->", "<!-- recorded:end -->"
_SHOWN = ("triton_ascend", "torch", "torch_npu", "cann")
_LAYERS = {"compiler": "In the Ascend compiler", "lowering": "In triton-ascend", "inductor": "In torch_npu's Inductor"}


def _origin(recording: Recording, words: TableWords = ENGLISH) -> str:
    cell = recording.cells[0]
    dates = sorted(origin.date for origin in recording.origins.values())
    span = " / ".join(dict.fromkeys((dates[0], dates[-1])))
    return words.origin.format(date=span, evidence=cell.evidence, chip=cell.chip)


def _about_builds(recording: Recording, words: TableWords = ENGLISH) -> str:
    return words.built_legend if any(cell.provenance.built_from for cell in recording.cells) else ""


def with_block(page: str, block: str) -> str:
    before, start, rest = page.partition(START)
    _, end, after = rest.partition(END)
    if not (start and end):
        raise UsageError(f"The READMEs and the page of faults need the lines {START} and {END}. Put them back.")
    return f"{before}{START}\n\n{block}\n\n{END}{after}"


def stacks_table(recording: Recording, words: TableWords = ENGLISH) -> str:
    ranked = recorded_stacks(recording)
    header = [words.verdict, *(LABELS[name] for name in _SHOWN), *words.columns]
    stacks = table(header, (_stack_row(one, one is ranked[0] and one.advice.usable, words) for one in ranked))
    return f"{stacks}\n\n{_origin(recording, words)}{words.legend}{_about_builds(recording, words)}"


def _stack_row(stack: RecordedStack, is_best: bool, words: TableWords) -> list[str]:
    advice = stack.advice
    verdict = words.verdicts[advice.verdict] if advice.usable else f"**{words.verdicts[advice.verdict]}**"
    notes = [] if advice.usable else [words.not_usable.format(reason=advice.reason.removesuffix("."))]
    no_flags = words.untried if len(stack.origin.only_variants) == 1 else ""
    return [
        words.best.format(verdict=verdict) if is_best else verdict,
        _release(stack, words),
        *(getattr(advice.cell.pins, name) for name in _SHOWN[1:]),
        words.passed.format(passed=advice.passed, tests=len(advice.cell.tests)),
        str(sum(fault.harm is Harm.WRONG for fault in advice.faults)),
        ", ".join(f"`{flag.variant}`" for flag in advice.flags) or no_flags,
        words.joint.join([*notes, *_limits(stack, words)]),
    ]


def _release(stack: RecordedStack, words: TableWords) -> str:
    cell = stack.advice.cell
    version = cell.provenance.candidate or (cell.pins.triton_ascend if cell.pins else cell.stack)
    return words.built.format(version=version, commit=cell.short_commit) if cell.short_commit else version


def _limits(stack: RecordedStack, words: TableWords) -> Iterator[str]:
    origin = stack.origin
    if not stack.advice.cell.had_compiler:
        yield words.no_compiler
    if origin.only_variants:
        yield words.only_variants.format(variants=", ".join(f"`{name}`" for name in origin.only_variants))
    if origin.outdated_by:
        yield words.out_of_date.format(suite=origin.suite, date=origin.date)


def features_page(recording: Recording) -> str:
    ranked = recorded_stacks(recording)
    names = sorted({name for one in ranked for name in one.advice.features})
    columns = grouped(ranked, lambda one: tuple(_mark(one.advice.features.get(name, Support())) for name in names))
    rows = grouped(names, dict(zip(names, zip(*columns, strict=True), strict=True)).__getitem__)
    header = ["Features", *("<br>".join(_heading(one) for one in stacks) for stacks in columns.values())]
    ordered = sorted(rows, key=lambda row: [list(MARKS).index(mark.split()[0]) for mark in row], reverse=True)
    features = table(header, ([_names(rows[marks]), *marks] for marks in ordered))
    legend = "\n".join(f"- **{mark}**: {meaning}." for mark, meaning in MARKS.items() if f"| {mark} " in features)
    return (
        f"# Features by stacks\n\n{_origin(recording)}, under `baseline`.{_about_builds(recording)}\n"
        "The best stack comes first. `suggest --needs FEATURE` gives the counts and the faults, and `nox -s record` "
        f"writes this page.\n\n{legend}\n- *stand-in*: our code stood in for a part of the stack.\n\n{features}\n"
    )


def _heading(stack: RecordedStack) -> str:
    cell, origin = stack.advice.cell, stack.origin
    others = f", torch {cell.pins.torch}, CANN {cell.pins.cann}" if cell.pins else ""
    limits = {
        "avoid": not stack.advice.usable,
        "no compiler": not cell.had_compiler,
        "not every flag tried": origin.only_variants,
        "out of date": origin.outdated_by,
    }
    notes = ", ".join(words for words, applies in limits.items() if applies)
    return _release(stack, ENGLISH) + others + (f" ({notes})" if notes else "")


def _mark(support: Support) -> str:
    flag = f" with `{support.only_with}`" if support.only_with else ""
    return support.mark + flag + (" (stand-in)" if support.stand_ins else "")


def _names(features: Sequence[str]) -> str:
    """Such as "`tl.{abs, add}`"."""
    modules = grouped(features, lambda feature: feature.rpartition(".")[0])
    names = {module: ", ".join(one.rpartition(".")[2] for one in own) for module, own in modules.items()}
    return ", ".join(f"`{module}.{{{own}}}`" if ", " in own else f"`{module}.{own}`" for module, own in names.items())


def faults_tables() -> str:
    """A refusal explains itself, and gets a row. Any other fault gets a section with its kernel."""
    blocks = []
    for harm, (layer, place) in product(Harm, _LAYERS.items()):
        faults = [fault for fault in catalogue().values() if (fault.layer, fault.harm) == (layer, harm)]
        if not faults:
            continue
        blocks.append(f"## {place}: {harm.value}")
        if harm is Harm.REFUSED:
            header = ["Id", "Stacks", "Fault", "It strikes when", "Way round", "Reproducer"]
            blocks.append(table(header, map(_fault_row, faults)))
        else:
            blocks += map(_fault_section, faults)
    return "\n\n".join(blocks)


def _fault_row(fault: Fault) -> list[str]:
    what = _what(fault).replace("|", "\\|")
    return [f"`{fault.id}`", _stacks(fault), what, fault.condition, _way_round(fault), _reproducer(fault)]


def _fault_section(fault: Fault) -> str:
    facts = {
        "Fault": _what(fault),
        "Stacks": _stacks(fault),
        "It strikes when": _prose(fault.condition),
        "Way round": _way_round(fault),
        "Reproducer": _reproducer(fault),
    }
    lines = [f"### `{fault.id}`", "", *(f"- **{label}:** {text}" for label, text in facts.items())]
    if fault.kernel:
        rewrite = ["", "# Right", fault.rewrite] if fault.rewrite else []
        lines += ["", "```python", "# Wrong", fault.kernel, *rewrite, "```"]
    return "\n".join(lines)


def _prose(text: str) -> str:
    """Outside code, the stars of 2**24 would start bold text."""
    return "`".join(part if index % 2 else part.replace("*", "\\*") for index, part in enumerate(text.split("`")))


def _what(fault: Fault) -> str:
    links = [f"[Confirmed]({address})." for address in fault.confirmed_by]
    return " ".join(filter(None, [_prose(f"{fault.title}."), _prose(fault.example), *links]))


def _stacks(fault: Fault) -> str:
    ranges = [f"{LABELS[name]} `{getattr(fault, name)}`" for name in _SHOWN if getattr(fault, name)]
    return ", ".join([*ranges, *(f"`{name}`" for name in (*fault.variants, *fault.chips))]) or "All"


def _way_round(fault: Fault) -> str:
    proof = f"`{fault.proof}` proves the workaround." if fault.proof else "The workaround is unproven."
    notes = [proof if fault.workaround else "", "Your kernels are [searched](#warnings) for it." if fault.sign else ""]
    return " ".join(filter(None, [_prose(fault.remedy) or "None is known.", *notes]))


def _reproducer(fault: Fault) -> str:
    return ", ".join(f"`{word}`" for word in fault.reproducer) or "None"
