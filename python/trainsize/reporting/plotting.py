"""Draw every figure with matplotlib: on axes, as a file, and for the report."""

import io
import math
import textwrap
import unicodedata
import warnings
from collections.abc import Callable, Iterator
from itertools import cycle
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib import font_manager
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.legend import Legend
from matplotlib.text import Text
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter
from matplotlib.transforms import offset_copy

from trainsize.arguments import Numbers, to_list
from trainsize.methods.formula.size import formula_grid
from trainsize.reporting.formatting import capitalize_first
from trainsize.reporting.traces import Chart, Trace

FIGURE_INCHES = (7.6, 4.3)
DPI = 200
LINE_LENGTH, MAX_LINES = 70, 2  # of a title or a legend label
MAX_LEGEND_COLUMNS = 3
LEGEND_OFFSET_POINTS = 34  # below the axes, to clear the tick labels and the axis label
LEGEND_ROW_INCHES = 0.18
RANGE_ABOVE_CHANCE = 0.3  # without it, the axis would magnify noise around the chance level
# Tick multiples within a decade, by the largest number of decades at which their labels fit.
TICK_MULTIPLES = {1.2: (1, 2, 3, 5, 7), 2.8: (1, 2, 5), math.inf: (1,)}

FILE_STYLE = {
    "pdf.fonttype": 42,  # journals reject the default, Type 3
    "svg.fonttype": "none",  # keeps text as text, in any script that the viewer has a font for
    "svg.hashsalt": "trainsize",  # ids are otherwise random
    "font.sans-serif": ["DejaVu Sans", "Helvetica", "Arial"],
}
REPRODUCIBLE_METADATA: dict[str, dict[str, Any]] = {
    "pdf": {"CreationDate": None},
    "svg": dict.fromkeys(["Date", "Creator", "Format", "Type"]),
}
REGULAR_WEIGHT = 400
PLACEHOLDER_FONTS = ("Last Resort", ".LastResort", "LastResort")  # a box for every character

Style = dict[str, Any]

# Okabe and Ito's colour-blind-safe palette. Line styles and markers also differ, for greyscale.
SERIES_STYLES: list[Style] = [
    {"color": color, "linestyle": linestyle, "marker": marker, "linewidth": 2, "markersize": 5.5}
    for color, linestyle, marker in [
        ("#0072B2", "-", "o"),
        ("#D55E00", "--", "s"),
        ("#009E73", "-.", "^"),
        ("#000000", ":", "D"),
        ("#CC79A7", "-", "v"),
        ("#E69F00", "--", "p"),
        ("#56B4E9", "-.", "P"),
        ("#999999", "-", "<"),
        ("#882255", ":", ">"),
    ]
]
POINT_STYLE: Style = {"linestyle": "none", "zorder": 3, "clip_on": False, "in_layout": False}
BAND_STYLE: Style = {"alpha": 0.15, "linewidth": 0}
COVARIATES_STYLE: Style = {"color": "#595959", "dashes": (6, 3), "linewidth": 1.5}
LEVEL_STYLE: Style = {"color": "#595959", "linestyle": ":", "linewidth": 1, "zorder": 1}
PILOT_STYLE: Style = {"color": "#999999", "linewidth": 1, "zorder": 1}
ANSWER_STYLE: Style = {"color": "black", "marker": "*", "markersize": 14, "mfc": "white"}


def draw_chart(chart: Chart, ax: Axes | None = None) -> Axes:
    """Draw in the user's style, on `ax` or in a new pyplot figure."""
    # Axes that the user laid out may have no space below them.
    target = ax or _create_axes()
    _draw_chart(chart, target, legend_below=ax is None, embeds_fonts=True)
    return target


def render_chart(chart: Chart, file_format: str) -> bytes:
    embeds_fonts = file_format != "svg"
    return render_figure(
        lambda ax: _draw_chart(chart, ax, legend_below=True, embeds_fonts=embeds_fonts), file_format
    )


def render_figure(draw: Callable[[Axes], object], file_format: str) -> bytes:
    """Return the file of what `draw` draws, independent of pyplot and of the user's style."""
    buffer = io.BytesIO()
    with matplotlib.style.context(["default", FILE_STYLE]), warnings.catch_warnings():
        if file_format == "svg":  # the viewer supplies the glyphs
            warnings.filterwarnings("ignore", "Glyph .* missing from font")
        figure = Figure(figsize=FIGURE_INCHES, layout="constrained")
        ax = figure.add_subplot()
        ax.patch.set_gid("frame")  # the report's slider positions its cursor by this element
        draw(ax)
        metadata = REPRODUCIBLE_METADATA.get(file_format)
        figure.savefig(buffer, format=file_format, dpi=DPI, metadata=metadata)
    return buffer.getvalue()


def plot_formula(
    tolerance: float,
    fold_changes: Numbers,
    n_features: int,
    prevalences: Numbers = 0.5,
    variant: str = "averaged",
    *,
    sd: float | None = None,
    observed: bool = False,
    ax: Axes | None = None,
) -> Axes:
    """Plot the formula's size against fold change, a line per prevalence (Figure 1).

    Parameters
    ----------
    tolerance, fold_changes, n_features, prevalences, variant, sd, observed
        As for `formula_grid`.
    ax
        Where to draw; by default in a new figure.

    Returns
    -------
    Axes
        The axes that were drawn on.

    Examples
    --------
    >>> import trainsize as ts
    >>> ts.plot_formula(0.1, [1, 1.5, 2], 22_000, [0.5, 0.2]).get_ylabel()
    'Training samples'
    """
    fold_changes, prevalences = to_list(fold_changes), to_list(prevalences)
    grid = formula_grid(
        tolerance, fold_changes, n_features, prevalences, variant, sd=sd, observed=observed
    )
    ax = ax or _create_axes()
    for (prevalence, sizes), style in zip(grid.astype(float).items(), cycle(SERIES_STYLES)):
        ax.plot(grid.index, sizes, label=f"Prevalence {prevalence}", **style)
    label = "Standardised fold change"
    if sd is not None:
        label = f"Fold change (SD {sd:g} on the log2 scale)"
    ax.set(xlabel=label, ylabel="Training samples", ylim=(0, None))
    ax.set_title(f"Accuracy within {tolerance:g} of the best, {n_features:,} features")
    _style_axes(ax)
    ax.legend(loc="upper right", fontsize="small")
    return ax


def _draw_chart(chart: Chart, ax: Axes, *, legend_below: bool, embeds_fonts: bool) -> None:
    first, is_single = chart.traces[0], len(chart.traces) == 1
    handles, _ = ax.get_legend_handles_labels()  # of what the user has already drawn
    for trace, style in zip(chart.traces, cycle(SERIES_STYLES)):
        handles += _draw_series(ax, trace, style, is_single)
    for trace, style in zip(chart.traces, cycle(SERIES_STYLES)):
        handles += _draw_annotations(ax, trace, style["color"])
    low, high = chart.size_range
    if is_single or not chart.has_curve:
        handles.append(ax.axhline(first.level, label=first.level_name, **LEVEL_STYLE))
        top = first.level + (0 if chart.has_curve else RANGE_ABOVE_CHANCE)
        ax.update_datalim([(low, first.level), (low, top)])
    if first.pilot:
        handles.append(ax.axvline(first.pilot, label=first.pilot_name, **PILOT_STYLE))

    ax.autoscale_view()
    ax.set(xscale="log", xlabel="Training samples (log scale)", ylabel=first.axis)
    ax.set_xlim(low, high)
    decade_count = math.log10(high / low)
    multiples = next(value for limit, value in TICK_MULTIPLES.items() if decade_count <= limit)
    ax.xaxis.set_major_locator(LogLocator(subs=multiples))
    ax.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    ax.xaxis.set_minor_formatter(NullFormatter())
    _style_axes(ax)

    title = ax.set_title(_wrap_label(capitalize_first(chart.title)), size="medium")
    if not _configure_literal_text(title, embeds_fonts):
        title.set_text("")  # it would be a row of boxes
    if legend_below:
        _add_legend_below(ax, handles, embeds_fonts)
    else:
        _add_legend(ax, handles, embeds_fonts, framealpha=0.9)


def _draw_series(ax: Axes, trace: Trace, style: Style, is_single: bool) -> Iterator[Artist]:
    """Draw the points and the curve, and yield their legend handles: one, in a comparison."""
    (points,) = ax.plot(trace.measured_at, trace.measured, **style | POINT_STYLE)
    if is_single and np.isfinite(trace.measured).any():
        points.set_label(trace.measured_name)
        yield points
    if trace.expected is not None:
        (curve,) = ax.plot(trace.sizes, trace.expected, **style)
        curve.set_marker("none")
        if is_single:
            curve.set_label("Expected")
            yield curve
    if not is_single:
        key_style = style | POINT_STYLE if trace.expected is None else style
        yield from ax.plot([], [], label=trace.name, **key_style)


def _draw_annotations(ax: Axes, trace: Trace, color: str) -> Iterator[Artist]:
    """Draw any band, covariates' curve and recommended size, and yield their legend handles."""
    if trace.band is not None:
        yield ax.fill_between(
            trace.sizes, *trace.band, label=trace.band_name, color=color, **BAND_STYLE
        )
    if trace.covariates is not None:
        yield from ax.plot(
            trace.sizes, trace.covariates, label="Covariates alone", **COVARIATES_STYLE
        )
    if trace.answer is not None:
        yield from ax.plot(*trace.answer, label=trace.answer_name, **ANSWER_STYLE | POINT_STYLE)


def _add_legend_below(ax: Axes, handles: list[Artist], embeds_fonts: bool) -> None:
    """Add a legend with as many columns as fit, and extend the figure by its extra rows."""
    figure = ax.figure
    assert isinstance(figure, Figure)
    anchor = offset_copy(ax.transAxes, figure, y=-LEGEND_OFFSET_POINTS, units="points")
    options = {"loc": "upper center", "bbox_to_anchor": (0.5, 0), "bbox_transform": anchor}
    for column_count in range(MAX_LEGEND_COLUMNS, 0, -1):
        legend = _add_legend(
            ax, handles, embeds_fonts, ncols=column_count, frameon=False, **options
        )
        extent = legend.get_window_extent()
        if extent.width <= 0.9 * figure.bbox.width:  # the rest is for the vertical axis
            break
    extra_inches = extent.height / figure.dpi - 2 * LEGEND_ROW_INCHES
    figure.set_figheight(figure.get_figheight() + max(extra_inches, 0))


def _add_legend(ax: Axes, handles: list[Artist], embeds_fonts: bool, **options: Any) -> Legend:
    labels = [_wrap_label(str(handle.get_label())) for handle in handles]
    legend = ax.legend(handles, labels, fontsize="small", handlelength=2.6, **options)
    for text in legend.get_texts():
        _configure_literal_text(text, embeds_fonts)
    return legend


def _wrap_label(label: str) -> str:
    """Wrap `label` to the figure's width, without the control characters that SVG forbids."""
    printable = "".join(character if character.isprintable() else " " for character in label)
    is_wide = any(unicodedata.east_asian_width(character) in "WF" for character in printable)
    length = LINE_LENGTH // 2 if is_wide else LINE_LENGTH
    return textwrap.fill(printable, length, max_lines=MAX_LINES, placeholder=" …")


def _configure_literal_text(text: Text, embeds_fonts: bool) -> bool:
    """Disable markup and add fallback fonts. Return whether every character can be displayed."""
    text.set(parse_math=False, usetex=False)
    if not embeds_fonts:
        return True
    families = list(text.get_fontfamily())
    missing = set(map(ord, "".join(text.get_text().split()))) - _load_code_points(families)
    fonts = font_manager.fontManager.ttflist
    for family in sorted({font.name for font in fonts if font.weight == REGULAR_WEIGHT}):
        if not missing:
            break
        if not family.startswith(PLACEHOLDER_FONTS) and missing & _load_code_points([family]):
            families.append(family)
            missing -= _load_code_points([family])
    text.set_fontfamily(families)
    return not missing


def _load_code_points(families: list[str]) -> set[int]:
    path = font_manager.findfont(font_manager.FontProperties(family=families))
    return set(font_manager.get_font(path).get_charmap())


def _create_axes() -> Axes:
    from matplotlib import pyplot

    return pyplot.figure(figsize=FIGURE_INCHES, layout="constrained").add_subplot()


def _style_axes(ax: Axes) -> None:
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(alpha=0.2)
