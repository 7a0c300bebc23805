"""Lines for a terminal, and how sections share a limited number of them. All text is `Text`, never markup."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from ascend_matrix.report.text import one_line, shorten, some, visible

# Lines that are printed together or not at all.
Block = list[Text]
# A longer paragraph, such as a whole log in an error, loses its middle.
_BRIEF_CHARACTERS, _FULL_CHARACTERS = 600, 4_000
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
    def __init__(self, console: Console | None, limit: int | None) -> None:
        self.console = console or Console()
        self.limit = limit
        self.width = self.console.width

    def say(self, text: str, *, label: Text | str = "", style: str = "") -> Block:
        """A paragraph that hangs from its label."""
        text = one_line(shorten(text, _BRIEF_CHARACTERS)) if self.limit else shorten(text, _FULL_CHARACTERS)
        lines = Text(visible(text), style).wrap(self.console, max(self.width - len(label), 20))
        return [Text.assemble(" " * len(label) if n else label, line) for n, line in enumerate(lines) if text]

    def each(self, items: Iterable[_Item], draw: Callable[[_Item], Block]) -> list[Block]:
        """A block for each item. Those that could never fit are only counted."""
        return [[] if self.limit and number > self.limit else draw(item) for number, item in enumerate(items)]

    def verbatim(self, text: str, style: str = "") -> Block:
        """Not wrapped, so that it can be copied."""
        return [Text(line, style) for line in visible(text).splitlines()]

    def show(self, drawn: Iterable[Section]) -> None:
        sections = [section for section in drawn if any(section.blocks)]
        counts = [len(section.blocks) for section in sections]
        footer: Block = []
        if self.limit and self._fit(sections, self.limit) != counts:
            counts = self._fit(sections, self.limit - 1)
            left_out = [one.title for one, count in zip(sections, counts, strict=True) if one.title and not count]
            # As many of their titles as one line holds.
            named = (f"More with --verbose: {some(left_out, most)}" for most in range(len(left_out), 0, -1))
            fitting = next((text for text in named if cell_len(text) <= self.width), "More with --verbose")
            footer = self.say(fitting, style="dim")
        lines = [line for section, count in zip(sections, counts, strict=True) for line in _lines(section, count)]
        for line in lines[bool(lines and not lines[0]) :] + footer:
            line.rstrip()
            self.console.print(line, soft_wrap=True)

    def _fit(self, sections: Sequence[Section], limit: int) -> list[int]:
        """How many blocks of each section to print: first one, or its share, and then what room the others left."""
        counts, heights = [0] * len(sections), [0] * len(sections)
        ranked = sorted(enumerate(sections), key=lambda item: item[1].rank)
        for within_share in (True, False):
            for index, section in ranked:
                room = limit - sum(heights) + heights[index]
                for count in range(min(len(section.blocks), limit), counts[index], -1):
                    height = self._height(_lines(section, count))
                    if height <= room and (count == 1 or height <= section.share or not within_share):
                        counts[index], heights[index] = count, height
                        break
        return counts

    def _height(self, lines: Iterable[Text]) -> int:
        return sum(max(-(-cell_len(line.plain.rstrip()) // self.width), 1) for line in lines)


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
