"""Each pytest.log as a page, which a browser opens where it would download the log, with an anchor at each failure."""

import html
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from urllib.parse import quote

from ascend_matrix.files import replace_file
from ascend_matrix.report.text import shorten, visible
from ascend_matrix.results.record.records import CaseResult, Cell, Verdict

MAX_CHARACTERS = 10_000_000
# The line with which pytest opens a failure.
_HEADING = re.compile(r"^_+ (?:ERROR (?:at \w+ of|collecting) )?([^_\n].*|_\S.*) _+$", re.MULTILINE)
_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
<link rel="icon" href="data:,">
<title>{title}</title>
<style>pre {{ margin: 0; white-space: pre-wrap; overflow-wrap: anywhere }} :target {{ background: #fc03 }}</style>
<p>{title}. <a href="pytest.log">The plain file</a></p>
{parts}
</html>
"""


@dataclass(frozen=True)
class LogPage:
    # Relative to index.html.
    address: str
    # The positions in the cell of the tests that have an anchor, which is "test-" and the position.
    anchored: list[int]


def write_log_pages(cell: Cell, folder: Path) -> list[LogPage]:
    """The cell's own log, and then those of the reruns that were folded into it."""
    root = folder.resolve()
    places = ((root / name).resolve() for name in (cell.logs, *cell.rerun_logs) if name and name.isprintable())
    # Results come from other machines, and must not make us read or write outside their folder.
    logs = (place / "pytest.log" for place in places if place.is_relative_to(root))
    return [_write(cell, log, root) for log in logs if log.is_file() and not log.is_symlink()]


def _write(cell: Cell, log: Path, root: Path) -> LogPage:
    parts = _parts(shorten(log.read_text(encoding="utf-8", errors="replace"), MAX_CHARACTERS), cell.tests)
    blocks = (
        "<pre{}>{}</pre>".format("" if position is None else f' id="test-{position}"', html.escape(visible(text)))
        for position, text in parts
    )
    page = log.with_suffix(".html")
    replace_file(page, _PAGE.format(title=html.escape(visible(f"pytest.log of {cell.name}")), parts="".join(blocks)))
    address = quote(page.relative_to(root).as_posix())
    return LogPage(f"./{address}", [position for position, _ in parts if position is not None])


def _parts(log: str, tests: Sequence[CaseResult]) -> list[tuple[int | None, str]]:
    """The log cut at its headings, with the position of the test that each part is the first about."""
    waiting: dict[str, dict[int, str]] = defaultdict(dict)
    for position, test in enumerate(tests):
        if test.verdict is not Verdict.OK:
            file, _, name = test.id.partition("::")
            function, bracket, parameters = name.partition("[")
            # A crash and a file that cannot be imported are headed by the file.
            by_file = not name or test.kind in ("crash", "timeout")
            waiting["" if by_file else function.replace("::", ".") + bracket + parameters][position] = (
                test.id if by_file else PurePosixPath(file).name
            )
    headings = list(_HEADING.finditer(log))
    starts = [heading.start() for heading in headings] + [len(log)]
    parts: list[tuple[int | None, str]] = [(None, log[: starts[0]])]
    for heading, end in zip(headings, starts[1:], strict=True):
        text = log[heading.start() : end]
        namesakes = waiting.get(heading[1]) or waiting[""]
        # Tests of two files can share a heading, and then only the traceback tells them apart.
        alone = len(namesakes) == 1 and namesakes is not waiting[""]
        found = next((position for position, sign in namesakes.items() if alone or sign in text), None)
        parts.append((found, text))
        if found is not None:
            del namesakes[found]
    return parts
