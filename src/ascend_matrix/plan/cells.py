"""The cells of a run, and the split of a run into shards."""

from collections.abc import Sequence
from dataclasses import dataclass

from ascend_matrix.plan.stacks import Stack
from ascend_matrix.plan.variants import Variant


@dataclass(frozen=True)
class PlannedCell:
    stack: Stack
    variant: Variant
    # None: the chip that is there, or on the host the default one.
    chip: str | None

    @property
    def parts(self) -> tuple[str, ...]:
        return (self.stack.id, self.variant.name, self.chip) if self.chip else (self.stack.id, self.variant.name)

    @property
    def name(self) -> str:
        return "/".join(self.parts)


def plan_cells(stacks: Sequence[Stack], variants: Sequence[Variant]) -> tuple[PlannedCell, ...]:
    return tuple(
        PlannedCell(stack, variant, chip) for stack in stacks for chip in stack.chips or [None] for variant in variants
    )


def shard_of(cells: Sequence[PlannedCell], index: int, count: int) -> tuple[PlannedCell, ...]:
    """Shard `index` of `count`, from 1. Neighbours in name order stay together, so a shard installs few stacks."""
    names = sorted(cell.name for cell in cells)
    mine = set(names[len(names) * (index - 1) // count : len(names) * index // count])
    return tuple(cell for cell in cells if cell.name in mine)
