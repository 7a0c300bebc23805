"""index.html: one page that needs no network and no other file."""

from collections import Counter
from pathlib import Path

import jinja2
from markupsafe import Markup

from ascend_matrix.report import accuracy, table, text
from ascend_matrix.report.features import MARKS
from ascend_matrix.report.overview import Overview, statements
from ascend_matrix.report.page_data import describe_accuracy, page_data
from ascend_matrix.results.records import Status
from ascend_matrix.results.verdicts import TALLY_WORDS

PAGE = Path(__file__).with_name("page")
# Further findings stay within reach through their cells and tests.
MAX_FINDINGS = 200


def render_html(overview: Overview) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(PAGE),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_shown,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "ensure_ascii": False}
    helpers = (text.plural, text.shorten, text.some, text.spaced, text.visible, accuracy.figure_text, describe_accuracy)
    environment.filters.update({helper.__name__: helper for helper in (*helpers, statements)})
    run = overview.run
    statuses = Counter(cell.status for cell in run.cells)
    return environment.get_template("index.html").render(
        run=run,
        overview=overview,
        statuses={status: statuses[status] for status in reversed(Status) if statuses[status]},
        evidence_notes=table.evidence_notes(run.cells),
        gaps=table.gaps(run),
        marks=MARKS,
        words=TALLY_WORDS,
        findings=overview.findings_by_fault(MAX_FINDINGS),
        max_findings=MAX_FINDINGS,
        plots=accuracy.plots_of(overview.functions, overview.measured_rows),
        plot_size=(accuracy.PLOT_WIDTH, accuracy.PLOT_HEIGHT),
        data=page_data(overview),
    )


def _shown(value: object) -> object:
    return text.visible(value) if isinstance(value, str) and not isinstance(value, Markup) else value
