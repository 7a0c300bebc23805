"""Write a results folder."""

from pathlib import Path

from ascend_matrix.files import replace_file
from ascend_matrix.report.html import render_html
from ascend_matrix.report.junit import render_junit
from ascend_matrix.report.markdown import render_markdown
from ascend_matrix.report.overview import Overview
from ascend_matrix.results.records import Run
from ascend_matrix.results.store import save_run


def write_reports(run: Run, folder: Path) -> None:
    """results.json comes first: if the disk fills, the others can be drawn from it later."""
    save_run(run, folder)
    draw_reports(run, folder)


def draw_reports(run: Run, folder: Path) -> None:
    overview = Overview(run)
    replace_file(folder / "table.md", render_markdown(overview))
    replace_file(folder / "junit.xml", render_junit(run))
    replace_file(folder / "index.html", render_html(overview))
