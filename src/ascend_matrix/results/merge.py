"""Join the results of several hosts, chips, shards and levels of evidence."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from ascend_matrix.errors import UsageError
from ascend_matrix.results.across_cells import judge_together
from ascend_matrix.results.records import Cell, Evidence, Reason, Run, Status


def missing_cells(run: Run) -> list[str]:
    # A planned name has no chip where any would do.
    present = {name for cell in run.cells for name in (cell.name, f"{cell.stack}/{cell.variant}")}
    return [name for name in run.planned if name not in present]


def select_cells(run: Run, stacks: Sequence[str], variants: Sequence[str] = ()) -> Run:
    """The part of a run that holds these stacks and variants. An empty choice takes all."""

    def chosen(stack: str, variant: str) -> bool:
        choices = ((stack, stacks), (variant, variants))
        return all(not names or name.lower() in map(str.lower, names) for name, names in choices)

    return replace(
        run,
        cells=tuple(cell for cell in run.cells if chosen(cell.stack, cell.variant)),
        planned=tuple(name for name in run.planned if chosen(*f"{name}/".split("/")[:2])),
    )


def join_runs(runs: Mapping[str, Run]) -> Run:
    """Join runs, given by the names that errors should call them. Two accounts of one cell must agree."""
    kept: dict[tuple[str, ...], tuple[str, Cell]] = {}
    for source, run in runs.items():
        for cell in run.cells:
            # A cell that could not start yields to any that did; `broken` is a measurement, and stays.
            level = cell.status if cell.evidence is Evidence.NONE else cell.evidence
            first_source, first = kept.setdefault((*cell.key, level), (source, cell))
            if difference := _disagreement(first, cell):
                raise UsageError(
                    f"{first_source} and {source} conflict: both hold {cell.name} with {cell.evidence} evidence, "
                    f"and {difference}. Leave one of them out."
                )
    started = {cell.key for _, cell in kept.values() if cell.status is not Status.NOT_RUN}
    cells = [cell for _, cell in kept.values() if cell.status is not Status.NOT_RUN or cell.key not in started]
    planned = tuple(dict.fromkeys(name for run in runs.values() for name in run.planned))
    order = {name: index for index, name in enumerate(planned)}

    def position(cell: Cell) -> int:
        return order.get(cell.name, order.get(f"{cell.stack}/{cell.variant}", len(order)))

    return Run(
        cells=judge_together(sorted(cells, key=position)),
        started=min((run.started for run in runs.values() if run.started), default=""),
        interrupted=any(run.interrupted for run in runs.values()),
        planned=planned,
        strict=any(run.strict for run in runs.values()),
        npu_required=any(run.npu_required for run in runs.values()),
    )


def _disagreement(first: Cell, second: Cell) -> str | None:
    if first.pins != second.pins:
        return "their pins differ"
    if first.provenance.wheel_hashes != second.provenance.wheel_hashes:
        return "they ran different builds of a wheel"
    if first.provenance.suite_revision != second.provenance.suite_revision:
        return "they ran different revisions of the suite"
    one, other = ({test.id: f"{test.outcome} ({test.verdict})" for test in cell.tests} for cell in (first, second))
    for test in one | other:
        if one.get(test) != other.get(test):
            return f"{test} is {one.get(test, 'absent')} in one and {other.get(test, 'absent')} in the other"
    return None


def inconsistencies(cells: Sequence[Cell]) -> list[Reason]:
    """Where cells that a table would show side by side did not measure the same thing."""
    seen: dict[tuple[str, str], dict[object, list[str]]] = defaultdict(lambda: defaultdict(list))
    for cell in cells:
        for kind, subject, identity in _identities(cell):
            seen[kind, subject][identity].append(cell.name)
    return [
        Reason(
            kind=kind,
            message=f"the results come from {len(groups)} different {subject}",
            cells=tuple(names[0] for names in groups.values()),
        )
        for (kind, subject), groups in seen.items()
        if len(groups) > 1
    ]


def _identities(cell: Cell) -> Iterator[tuple[str, str, object]]:
    provenance = cell.provenance
    if cell.pins and cell.evidence is not Evidence.NONE:
        # Hosts differ in Python's patch release, and wheels do not.
        python = ".".join(cell.pins.python.split(".")[:2])
        yield "mixed_pins", f"sets of pins for the stack {cell.stack}", replace(cell.pins, python=python)
        for name, digest in provenance.wheel_hashes.items():
            version = provenance.installed.get(name) or getattr(cell.pins, name.replace("-", "_"), "")
            yield "mixed_builds", f"builds of {name} {version} for Python {python} on {cell.arch}", digest
    if provenance.suite_revision and cell.tests:
        yield "mixed_suites", "revisions of the suite", provenance.suite_revision
