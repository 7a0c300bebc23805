"""Reasons, as the gate and the exit status give them."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

from ascend_matrix.results.records import CaseResult, Cell, Reason


def about(cell: Cell, kind: str, message: str, test: CaseResult | None = None) -> Reason:
    return Reason(
        kind=kind,
        test=test.id if test else None,
        feature=test.feature if test else None,
        message=message,
        cells=(cell.name,),
    )


def gather(reasons: Iterable[Reason]) -> tuple[Reason, ...]:
    """Say each thing once, with all of its cells."""
    cells: dict[Reason, dict[str, None]] = defaultdict(dict)
    for reason in reasons:
        cells[replace(reason, cells=())].update(dict.fromkeys(reason.cells))
    return tuple(replace(reason, cells=tuple(names)) for reason, names in cells.items())
