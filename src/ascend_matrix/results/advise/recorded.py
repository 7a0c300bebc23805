"""The stacks of the shipped results, ranked, each with how it was measured."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from ascend_matrix.results.advise.advice import Advice, advise_stack
from ascend_matrix.results.record.grouping import grouped
from ascend_matrix.results.record.records import Cell
from ascend_matrix.results.record.shipped import Origin, Recording


@dataclass(frozen=True)
class RecordedStack:
    advice: Advice
    origin: Origin


def recorded_stacks(recording: Recording, wanted: Callable[[Cell], bool] = lambda cell: True) -> list[RecordedStack]:
    """Best first. Of two that did equally well, the one that is up to date and ran the vendor's wheel leads."""
    stacks = []
    for name, cells in grouped(filter(wanted, recording.cells), lambda cell: cell.stack).items():
        origin = recording.origins[name]
        advice = replace(advise_stack(cells), doubted=frozenset(origin.doubted), is_stale=bool(origin.outdated_by))
        stacks.append(RecordedStack(advice, origin))
    return sorted(stacks, key=lambda stack: stack.advice.merit, reverse=True)
