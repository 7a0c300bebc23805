"""index.html: one page that needs no network and no other file."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

import jinja2
from markupsafe import Markup

from ascend_matrix.report import accuracy, text
from ascend_matrix.report.folding import in_short, statements
from ascend_matrix.report.html.log_pages import write_log_pages
from ascend_matrix.report.html.page_data import MAX_STATEMENTS, kernel_data, page_data
from ascend_matrix.report.overview import Overview
from ascend_matrix.results.record.records import Cell

PAGE = Path(__file__).with_name("page")


@cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(PAGE),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: value if isinstance(value, Markup) else _shown(value),
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "ensure_ascii": False}
    helpers = (
        text.plural,
        text.shorten,
        text.some,
        text.spaced,
        text.visible,
        accuracy.figure_text,
        statements,
        in_short,
    )
    environment.filters.update({helper.__name__: helper for helper in helpers})
    return environment.get_template("index.html")


def render_html(overview: Overview, folder: Path, before: Sequence[Cell]) -> str:
    logs = [write_log_pages(cell, folder) for cell in overview.run.cells]
    return _template().render(
        run=overview.run,
        overview=overview,
        max_statements=MAX_STATEMENTS,
        plots=accuracy.plots_of(overview.functions, overview.measured_rows),
        plot_size=(accuracy.PLOT_WIDTH, accuracy.PLOT_HEIGHT),
        data=_shown(page_data(overview, logs) | {"kernels": kernel_data(overview, folder, before)}),
    )


def _shown(value: object) -> object:
    """With each string in it made safe to show."""
    if isinstance(value, str):
        return text.visible(str(value))
    if isinstance(value, dict):
        return {key: _shown(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [item if type(item) is int else _shown(item) for item in value]
    return value
