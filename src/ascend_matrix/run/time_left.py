"""Estimate how long a run will still take, from its own cells so far."""

import math
import statistics
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ascend_matrix.plan.cells import PlannedCell
from ascend_matrix.run.order import by_row

# A smaller part of a cell says more about its start than about its tests.
_TELLING_PART = 0.1


class Spent(NamedTuple):
    seconds: float
    # How much of the cell is done, from 0 to 1.
    part: float


def time_left(cells: Sequence[PlannedCell], spent: Mapping[str, Spent], cpus: int) -> str:
    """In words, or empty while nothing tells. `spent` has the cells that have begun, by name."""
    rows = [[cell.name for cell in row] for row in by_row(cells).values()]
    whole = {name: one.seconds / one.part for name, one in spent.items() if one.part >= _TELLING_PART}
    # A stack's first cell fills the caches, so it tells only the most that a later one takes.
    firsts = [whole[row[0]] for row in rows if whole.get(row[0])]
    laters = [whole[name] for row in rows for name in row[1:] if whole.get(name)]
    if not firsts and not laters:
        return ""
    first, later = statistics.mean(firsts or laters), statistics.mean(laters or firsts)

    def left(name: str, usual: float) -> float:
        return whole.get(name, usual) * (1 - spent.get(name, Spent(0, 0)).part)

    of_rows = [left(row[0], first) + sum(left(name, later) for name in row[1:]) for row in rows]
    seconds = max(sum(of_rows) / cpus, *of_rows)
    amount = f"{math.ceil(seconds / 60)} min" if seconds > 55 else f"{5 * max(1, math.ceil(seconds / 5))} s"
    return f"{'about' if laters or len(cells) == len(rows) else 'up to'} {amount} left"
