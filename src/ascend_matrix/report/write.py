"""Write a results folder."""

import os
from collections.abc import Sequence
from pathlib import Path

from ascend_matrix.files import replace_file
from ascend_matrix.report.files.annotations import annotations
from ascend_matrix.report.files.junit import render_junit
from ascend_matrix.report.files.markdown import render_markdown
from ascend_matrix.report.html.index import render_html
from ascend_matrix.report.overview import Overview
from ascend_matrix.results.record.records import Cell, Run
from ascend_matrix.results.record.store import save_run
from ascend_matrix.terminal import say


def write_reports(run: Run, folder: Path, before: Sequence[Cell] = ()) -> None:
    """results.json comes first: if the disk fills, the others can be drawn from it later."""
    save_run(run, folder)
    overview = draw_reports(run, folder, before)
    if os.environ.get("GITHUB_ACTIONS") == "true":
        for command in annotations(overview, folder):
            say(command)


def draw_reports(run: Run, folder: Path, before: Sequence[Cell] = ()) -> Overview:
    """`before` is the other side of a comparison, from `load_source`, against which the kernels are shown."""
    overview = Overview(run)
    replace_file(folder / "table.md", render_markdown(overview))
    replace_file(folder / "junit.xml", render_junit(overview))
    replace_file(folder / "index.html", render_html(overview, folder, before))
    return overview
