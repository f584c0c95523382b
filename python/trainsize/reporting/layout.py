"""Lay out a report as plain text, as one self-contained HTML page, or as a notebook's view."""

import base64
import math
import textwrap
from collections.abc import Sequence
from functools import cache
from itertools import zip_longest
from typing import TYPE_CHECKING, Any

from trainsize.diagnostics import WIDTH
from trainsize.planning.recommendation import Recommendation
from trainsize.reporting.document import Appendix, Overview, Slider, build_appendix, build_overview
from trainsize.reporting.tables import Table, build_size_tables
from trainsize.reporting.traces import Chart

MIN_LABEL_WIDTH = 20
INDENT, COLUMN_SEPARATOR = "  ", "  "

if TYPE_CHECKING:
    from jinja2 import Environment


def format_summary(recommendation: Recommendation, sizes: Sequence[int] = ()) -> str:
    """Format the overview, followed by every measure at `sizes`."""
    overview = build_overview(recommendation, brief=True)
    basis = [f"{topic}: {paragraph}" for topic, paragraph in overview.basis.items()]
    cautions = [f"! {caution}" for caution in overview.cautions]
    blocks = [
        _wrap_paragraphs(overview.decision, overview.recruitment, overview.subject),
        _wrap_paragraphs(*basis, *cautions),
        _format_table(overview.study, align_right=True) if overview.study else None,
        *map(_format_table, overview.tables),
        _wrap_paragraphs(overview.features),
        *map(_format_table, build_size_tables(recommendation, sizes)),
    ]
    return "\n\n".join(filter(None, blocks))


def render_report(recommendation: Recommendation) -> str:
    overview = build_overview(recommendation, brief=False)
    chart = Chart.from_recommendation(recommendation)
    return render_page(overview, build_appendix(recommendation, chart.size_range), chart)


def render_notebook(recommendation: Recommendation) -> str:
    return _render_template("notebook.html", overview=build_overview(recommendation, brief=True))


def render_page(overview: Overview, appendix: Appendix, chart: Chart) -> str:
    """Render the page. An empty `chart` is omitted, and with it the slider that moves over it."""
    from trainsize.reporting.plotting import render_chart  # a text summary needs no matplotlib

    values: dict[str, Any] = {"overview": overview, "appendix": appendix}
    if not chart.is_empty:
        svg = render_chart(chart, "svg")
        values["figure"] = svg[svg.index(b"<svg") :].decode()  # without the XML prolog
        values["figure_base64"] = base64.b64encode(svg).decode()
        if appendix.slider:
            values["stops"] = _list_stops(appendix.slider, *chart.size_range)
    return _render_template("report.html", **values)


def _wrap_paragraphs(*paragraphs: str | None) -> str:
    return "\n".join(
        textwrap.fill(paragraph, WIDTH, subsequent_indent=INDENT, break_on_hyphens=False)
        for paragraph in paragraphs
        if paragraph
    )


def _format_table(table: Table, align_right: bool = False) -> str:
    """Align the columns. The title replaces the heading of the first."""
    headings = [table.title, *table.columns[1:]]
    label_width, *widths = _compute_column_widths(table, headings)
    pad = str.rjust if align_right else str.ljust
    lines = []
    for index, (label, *cells) in enumerate([headings, *table.rows], start=-1):
        indent = INDENT if index in table.detail_indices else ""
        labels = textwrap.wrap(label, label_width, initial_indent=indent, subsequent_indent=INDENT)
        wrapped_cells = map(textwrap.wrap, cells, widths, strict=True)
        for label_line, *cell_lines in zip_longest(labels, *wrapped_cells, fillvalue=""):
            padded = map(pad, cell_lines, widths, strict=True)
            lines.append(COLUMN_SEPARATOR.join([label_line.ljust(label_width), *padded]).rstrip())
    return "\n".join(filter(None, [*lines, _wrap_paragraphs(*table.notes)]))


def _compute_column_widths(table: Table, headings: list[str]) -> list[int]:
    """Fit the table to `WIDTH`, by wrapping first its headings and then its row labels."""
    label_lengths = [
        len(label) + (len(INDENT) if index in table.detail_indices else 0)
        for index, (label, *_) in enumerate(table.rows)
    ]
    label_width = max([len(table.title), *label_lengths])
    available = WIDTH - len(COLUMN_SEPARATOR) * (len(headings) - 1)
    _, *columns = zip(headings, *table.rows, strict=True)
    widths = [max(map(len, column)) for column in columns]
    if label_width + sum(widths) > available:
        widths = [max(map(len, [*_split_heading(heading), *cells])) for heading, *cells in columns]
    return [min(label_width, max(available - sum(widths), MIN_LABEL_WIDTH)), *widths]


def _split_heading(heading: str) -> tuple[str, str]:
    """Split `heading` at the space that makes its two lines most equal."""
    words = heading.split()
    splits = [(" ".join(words[:index]), " ".join(words[index:])) for index in range(len(words))]
    return min(splits, key=lambda lines: max(map(len, lines)))


def _list_stops(slider: Slider, low: float, high: float) -> list[dict[str, Any]]:
    """List each size with its values, and its `position` from 0 to 1 on the logarithmic axis."""
    return [
        {
            "size": f"{n:,}",
            "values": values,
            "position": round(math.log(n / low) / math.log(high / low), 4),
        }
        for n, *values in zip(slider.sizes, *slider.cells.values(), strict=True)
    ]


def _render_template(name: str, **values: object) -> str:
    return _create_environment().get_template(name).render(values)


@cache
def _create_environment() -> "Environment":
    from jinja2 import Environment, PackageLoader  # a text summary needs no jinja2

    loader = PackageLoader("trainsize.reporting")
    return Environment(loader=loader, autoescape=True, keep_trailing_newline=True)
