"""Which cell runs next, and on how many CPUs."""

import collections
from collections.abc import Collection, Iterable
from typing import NamedTuple

from ascend_matrix.envs.shared_installs import compiler_of
from ascend_matrix.plan.cells import PlannedCell

# A stack and a chip. Its cells run one after another, in one session.
Row = tuple[str, str | None]


class Turn(NamedTuple):
    cell: PlannedCell
    cpus: int


def row_of(cell: PlannedCell) -> Row:
    return cell.stack.id, cell.chip


def by_row(cells: Iterable[PlannedCell]) -> dict[Row, list[PlannedCell]]:
    """Each row's cells in the order in which they run, which is `baseline` first."""
    rows = collections.defaultdict(list)
    for cell in cells:
        rows[row_of(cell)].append(cell)
    return {row: sorted(own, key=lambda cell: cell.variant.name != "baseline") for row, own in rows.items()}


def _toolchain(cell: PlannedCell) -> tuple[str, str | None]:
    """Cells that have this in common compile the same kernels, and share the output."""
    return cell.stack.pins.triton_ascend, compiler_of(cell.stack)


class Order:
    def __init__(self, cells: Iterable[PlannedCell], cpus: int) -> None:
        self._waiting = by_row(cells)
        self._cpus = cpus
        self._begun: list[PlannedCell] = []
        self.running: dict[Row, Turn] = {}

    def has_cells_for(self, row: Row) -> bool:
        return bool(self._waiting.get(row))

    def drop(self, row: Row) -> None:
        self._waiting.pop(row, None)
        self.running.pop(row, None)

    def take(self, ready: Collection[Row]) -> Turn | None:
        """The next turn, if a CPU is free. The `ready` rows have a session, which has imported the stack."""
        free = self._cpus - sum(turn.cpus for turn in self.running.values())
        rows = [row for row, cells in self._waiting.items() if cells and row not in self.running]
        if not (free and rows):
            return None
        row = min(rows, key=lambda row: self._rank(row, row in ready))
        self._begun.append(self._waiting[row].pop(0))
        self.running[row] = Turn(self._begun[-1], free // min(free, len(rows)))
        return self.running[row]

    def _rank(self, row: Row, is_ready: bool) -> tuple[int, ...]:
        """The lowest goes first."""
        cell, others = self._waiting[row][0], [turn.cell for turn in self.running.values()]
        has_an_answer = row in map(row_of, self._begun)
        would_wait_for_kernels = _toolchain(cell) in map(_toolchain, others)
        # The first import of a torch compiles its bytecode, which stacks share too.
        would_repeat_bytecode = not has_an_answer and any(
            one.stack.pins.torch == cell.stack.pins.torch for one in others
        )
        # Running a compiler's output takes longest, and so does whatever has not been cached by another cell.
        is_short = compiler_of(cell.stack) is None
        is_cached = any(_toolchain(one) == _toolchain(cell) and one.variant == cell.variant for one in self._begun)
        left = len(self._waiting[row])
        return has_an_answer, would_wait_for_kernels, not is_ready, -left, would_repeat_bytecode, is_short, is_cached
