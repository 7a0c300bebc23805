"""Lines for a terminal, and how sections share a limited number of them. All text is `Text`, never markup."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

from rich.console import Console
from rich.table import Table
from rich.text import Text

from ascend_matrix.report.text import one_line, shorten, visible

# Lines that are printed together or not at all.
Block = list[Text]
_STRETCH = 4
_Item = TypeVar("_Item")


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block]
    # The lines that it may take before the others have had theirs.
    share: int
    # Sections with a lower rank are served first.
    rank: int = 0


class Screen:
    def __init__(self, console: Console, limit: int | None, stretch: int = 1) -> None:
        self.console = console
        self.limit = limit
        self._stretch = stretch
        self.width = self.console.width

    def say(self, text: str, *, label: Text | str = "", style: str = "", most: int = 2) -> Block:
        """A paragraph that hangs from its label. On a limited screen it is cut short after `most` lines."""
        if not text:
            return []
        room, most = max(self.width - len(label), 20), most * self._stretch
        text = shorten(text, 4_000) if self.limit is None else one_line(text[: 2 * room * most])
        lines = list(Text(visible(text), style).wrap(self.console, room))
        if self.limit is not None and len(lines) > most:
            last = Text(lines[most - 1].plain).wrap(self.console, room - 4)[0]
            lines[most - 1 :] = [Text(f"{last.plain.rstrip()} ...", style)]
        for line in lines:
            line.rstrip()
        return [Text.assemble(" " * len(label) if number else label, line) for number, line in enumerate(lines)]

    def each(self, items: Iterable[_Item], draw: Callable[[_Item], Block]) -> list[Block]:
        """A block for each item. Those that could never fit are only counted."""
        return [[] if self.limit and number > self.limit else draw(item) for number, item in enumerate(items)]

    def verbatim(self, text: str, style: str = "") -> Block:
        """Not wrapped, so that it can be copied."""
        return [Text(line, style) for line in visible(text).splitlines()]

    def columns(self, widths: Sequence[int], cells: Iterable[Text]) -> Block:
        grid = Table.grid(padding=(0, 2, 0, 0))
        for width in widths:
            grid.add_column(width=max(width, 1), overflow="fold")
        grid.add_row(*cells)
        rendered = self.console.render_lines(grid, pad=False)
        lines = [Text.assemble(*((part.text, part.style or "") for part in segments)) for segments in rendered]
        for line in lines:
            line.rstrip()
        return lines

    def holds(self, sections: Sequence[Section]) -> bool:
        lines = (line for section in sections for line in _lines(section, len(section.blocks)))
        return self.limit is None or self._height(lines) <= self.limit

    def show(self, sections: Sequence[Section]) -> None:
        whole = [len(section.blocks) for section in sections]
        counts = whole if self.limit is None else self._fit(sections, self.limit)
        footer = []
        if self.limit is not None and not all(counts):
            counts = self._fit(sections, self.limit - 1)
            titles = (section.title for section, count in zip(sections, counts, strict=True) if not count)
            footer = self.say(
                f"More with --verbose: {'; '.join(filter(None, titles))}".rstrip(": "), style="dim", most=1
            )
        lines = [line for section, count in zip(sections, counts, strict=True) for line in _lines(section, count)]
        for line in lines[bool(lines and not lines[0]) :] + footer:
            self.console.print(line, soft_wrap=True)

    def _fit(self, sections: Sequence[Section], limit: int) -> list[int]:
        """How many blocks of each section to print: first its share, and then what room the others left."""
        counts, heights = [0] * len(sections), [0] * len(sections)
        ranked = sorted(enumerate(sections), key=lambda item: item[1].rank)
        for within_share in (True, False):
            for index, section in ranked:
                room = min(limit - sum(heights) + heights[index], section.share if within_share else limit)
                for count in range(min(len(section.blocks), limit), counts[index], -1):
                    height = self._height(_lines(section, count))
                    if height <= room:
                        counts[index], heights[index] = count, height
                        break
        return counts

    def _height(self, lines: Iterable[Text]) -> int:
        return sum(max(-(-line.cell_len // self.width), 1) for line in lines)


def show(draw: Callable[[Screen], Iterable[Section]], console: Console | None, limit: int | None) -> None:
    """Paragraphs may be longer than they ask for, if everything still fits."""
    for stretch in (_STRETCH, 1):
        screen = Screen(console or Console(), limit, stretch)
        sections = [section for section in draw(screen) if any(section.blocks)]
        if screen.holds(sections):
            break
    screen.show(sections)


def _lines(section: Section, count: int) -> Iterator[Text]:
    if not count:
        return
    left_out = len(section.blocks) - count
    if section.title:
        yield Text()
        yield Text.assemble(
            (visible(section.title), "bold"), (f" ({left_out:,} more with --verbose)" * bool(left_out), "dim")
        )
    for block in section.blocks[:count]:
        yield from block
    if left_out and not section.title:
        yield Text(f"... and {left_out:,} more with --verbose", "dim")
