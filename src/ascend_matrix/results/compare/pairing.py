"""Which cells of two runs stand for each other."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from ascend_matrix.results.record.grouping import grouped
from ascend_matrix.results.record.records import Cell


@dataclass(frozen=True)
class Pair:
    """One cell on two sides. A merged run may hold it at several levels of evidence, the strongest first."""

    before: Sequence[Cell]
    after: Sequence[Cell]

    @property
    def cell(self) -> Cell:
        return (self.after or self.before)[0]

    def comparisons(self) -> Iterator[tuple[Cell, Cell]]:
        """Each later cell, with the earlier one of the same evidence if there is one, else with the strongest."""
        for after in self.after if self.before else ():
            yield next((cell for cell in self.before if cell.evidence is after.evidence), self.before[0]), after


def pair_cells(before: Sequence[Cell], after: Sequence[Cell], chosen: Mapping[str, str]) -> list[Pair]:
    """`chosen` maps a later stack to the earlier one that it is judged against."""
    old, new = (grouped(cells, lambda cell: cell.stack) for cells in (before, after))
    partners = _pair_stacks(old, new, chosen)
    pairs = [pair for stack, cells in new.items() for pair in _pair_places(old.get(partners.get(stack, ""), []), cells)]
    for stack, cells in old.items():
        if stack not in new and stack not in partners.values():
            pairs += _pair_places(cells, [])
    return pairs


def counterparts(before: Sequence[Cell], after: Sequence[Cell]) -> dict[tuple[str, ...], Cell]:
    """The earlier cell for each later one, by the latter's key. One earlier stack is held against every other."""
    stacks = {cell.stack for cell in before}
    chosen = {cell.stack: min(stacks) for cell in after} if len(stacks) == 1 else {}
    return {new.key: old for pair in pair_cells(before, after, chosen) for old, new in pair.comparisons()}


def _pair_stacks(
    old: Mapping[str, list[Cell]], new: Mapping[str, list[Cell]], chosen: Mapping[str, str]
) -> dict[str, str]:
    partners = {stack: chosen.get(stack, stack) for stack in new if stack in chosen or stack in old}
    if len(old) == len(new) == 1 and not partners:
        return dict(zip(new, old, strict=True))
    # A stack's id usually holds its triton-ascend version, so two releases' stacks are told by their other pins.
    spare = [stack for stack in old if stack not in partners.values()]
    for stack in new.keys() - partners.keys():
        alike = [other for other in spare if _same_but_for_triton(old[other][0], new[stack][0])]
        if len(alike) == 1:
            partners[stack] = alike[0]
    return partners


def _same_but_for_triton(one: Cell, other: Cell) -> bool:
    return bool(one.pins and other.pins and replace(one.pins, triton_ascend=other.pins.triton_ascend) == other.pins)


def _pair_places(before: Sequence[Cell], after: Sequence[Cell]) -> Iterator[Pair]:
    for variant in dict.fromkeys(cell.variant for cell in (*after, *before)):
        old, new = _by_place(before, variant), _by_place(after, variant)
        if len(old) == len(new) == 1:
            yield Pair(*old.values(), *new.values())
        else:
            yield from (Pair(old.get(place, ()), new.get(place, ())) for place in new | old)


def _by_place(cells: Sequence[Cell], variant: str) -> dict[tuple[str, str], list[Cell]]:
    own = sorted((cell for cell in cells if cell.variant == variant), key=lambda cell: -cell.evidence.strength)
    return grouped(own, lambda cell: (cell.chip, cell.arch))
