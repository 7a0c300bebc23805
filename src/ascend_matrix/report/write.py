"""Write a results folder."""

from collections.abc import Sequence
from pathlib import Path

from ascend_matrix.files import replace_file
from ascend_matrix.report.files.junit import render_junit
from ascend_matrix.report.files.markdown import render_markdown
from ascend_matrix.report.html.index import render_html
from ascend_matrix.report.overview import Overview
from ascend_matrix.results.record.records import Cell, Run
from ascend_matrix.results.record.store import save_run


def write_reports(run: Run, folder: Path, before: Sequence[Cell] = ()) -> None:
    """results.json comes first: if the disk fills, the others can be drawn from it later."""
    save_run(run, folder)
    draw_reports(run, folder, before)


def draw_reports(run: Run, folder: Path, before: Sequence[Cell] = ()) -> None:
    """`before` is the other side of a comparison, from `load_source`, against which the kernels are shown."""
    overview = Overview(run)
    replace_file(folder / "table.md", render_markdown(overview))
    replace_file(folder / "junit.xml", render_junit(overview))
    replace_file(folder / "index.html", render_html(overview, folder, before))
