"""Each pytest.log as a page, which a browser opens where it would download the log, with an anchor at each failure."""

import html
import re
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath
from urllib.parse import quote

from ascend_matrix.files import replace_file
from ascend_matrix.report.text import shorten, visible
from ascend_matrix.results.record.folders import anchored
from ascend_matrix.results.record.grouping import grouped
from ascend_matrix.results.record.records import CaseResult, Cell, Verdict

MAX_CHARACTERS = 10_000_000
# The line with which pytest opens a failure.
_HEADING = re.compile(r"^(_+ (?:ERROR (?:at \w+ of|collecting) )?([^_\n].*|_\S.*) _+)$", re.MULTILINE)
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


def write_log_pages(cell: Cell, folder: Path) -> list[str]:
    """The addresses, from index.html, of the cell's own log and of those of the reruns that were folded into it."""
    root, cell = folder.resolve(), anchored(cell, folder)
    logs = (Path(name, "pytest.log") for name in (cell.logs, *cell.rerun_logs) if name)
    return [_write(cell, log, root) for log in logs if log.is_file() and not log.is_symlink()]


def _write(cell: Cell, log: Path, root: Path) -> str:
    parts = _parts(shorten(log.read_text(encoding="utf-8", errors="replace"), MAX_CHARACTERS), cell.tests)
    blocks = (f'<pre id="{html.escape(visible(test))}">{html.escape(visible(text))}</pre>' for test, text in parts)
    page = log.with_suffix(".html")
    replace_file(page, _PAGE.format(title=html.escape(visible(f"pytest.log of {cell.name}")), parts="".join(blocks)))
    return "./" + quote(page.relative_to(root).as_posix())


def _parts(log: str, tests: Sequence[CaseResult]) -> Iterator[tuple[str, str]]:
    """The log cut at its headings, with the id of the test that each part is about."""
    waiting = grouped((test for test in tests if test.verdict is not Verdict.OK), _heading)
    before, *rest = _HEADING.split(log)
    yield "", before
    for line, heading, text in zip(rest[::3], rest[1::3], rest[2::3], strict=True):
        namesakes = waiting.get(heading, [])
        # Tests of two files can share a heading, and then only the traceback tells them apart.
        fitting = [test for test in namesakes if PurePosixPath(test.id.partition("::")[0]).name in text] or namesakes
        fitting = fitting or [test for test in waiting.get("", ()) if test.id in line + text]
        yield fitting[0].id if fitting else "", line + text


def _heading(test: CaseResult) -> str:
    """Empty for a crash and for a file that cannot be imported, which are headed by the file."""
    function, bracket, parameters = test.id.partition("::")[2].partition("[")
    return "" if test.kind in ("crash", "timeout") else function.replace("::", ".") + bracket + parameters
