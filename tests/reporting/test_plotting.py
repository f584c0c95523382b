"""Figures, against curves in closed form, and their independence of the user's matplotlib."""

import math
import os
import re
import subprocess
import sys
from dataclasses import replace
from itertools import combinations
from pathlib import Path
from xml.etree import ElementTree

import matplotlib as mpl
import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure

import trainsize as ts
from analytic_results import build_analytic_result
from pages import collapse_whitespace, parse_numbers

MARKUP_NAMES = ["_$x^$ <b>&amp;", r"\frac{a}{ $\alpha$ 5%", "腫瘍 Опухоль", "A -- b]]>"]


@pytest.fixture(scope="module")
def analytic_fit(fit):
    return ts.Fit((build_analytic_result(fit),))


def build_comparison(fit, learners):
    results = [
        build_analytic_result(fit, learner=learner, scale=3 + index)
        for index, learner in enumerate(learners)
    ]
    return ts.Comparison(tuple(results))


def fit_axis(svg, tick_prefix, coordinate, transform=float):
    """Return the function from an SVG coordinate to its value, fitted to the labelled ticks."""
    groups = [group for group in svg.iterfind(".//{*}g") if tick_prefix in group.get("id", "")]
    ticks = [group for group in groups if group.find(".//{*}text") is not None]
    positions = [float(tick.find(".//{*}use").get(coordinate)) for tick in ticks]
    values = [transform(parse_numbers(tick.find(".//{*}text").text)[0]) for tick in ticks]
    return np.poly1d(np.polyfit(positions, values, 1))


def test_svg_coordinates_match_curve_and_recommended_size(analytic_fit):
    analytic_fit.save_figure("figure.svg")
    svg = ElementTree.parse("figure.svg").getroot()
    to_log_size, to_value = fit_axis(svg, "xtick", "x", math.log), fit_axis(svg, "ytick", "y")

    def find_element(tag, style):
        return next(
            item for item in svg.iterfind(f".//{{*}}{tag}") if style in item.get("style", "")
        )

    def extract_vertices(style):
        numbers = re.findall(r"-?[\d.]+", find_element("path", style).get("d"))
        x, y = np.array(numbers, float).reshape(-1, 2).T
        return np.exp(to_log_size(x)), to_value(y)

    sizes, curve = extract_vertices("fill: none; stroke: #0072b2")
    assert curve == pytest.approx(0.85 - 7.71 / sizes, abs=2e-4)
    assert extract_vertices("stroke: #595959")[1] == pytest.approx(0.85, abs=2e-4)
    assert extract_vertices("stroke: #999999")[0] == pytest.approx(150, rel=1e-3)
    star = find_element("use", "fill: #ffffff")
    answer = math.exp(to_log_size(float(star.get("x")))), to_value(float(star.get("y")))
    assert answer == pytest.approx((200, 0.85 - 7.71 / 200), rel=2e-3)


def test_band_matches_performance_bounds(analytic_fit):
    (band,) = analytic_fit.plot(Figure().add_subplot()).collections
    sizes, values = band.get_paths()[0].vertices.T
    expected = analytic_fit.performance(sizes.max()).iloc[0]
    bounds = values[sizes == sizes.max()]
    assert [bounds.min(), bounds.max()] == pytest.approx([expected.auc_low, expected.auc_high])


@pytest.mark.filterwarnings("error:Glyph")
def test_svg_keeps_learner_names_as_text(fit):
    build_comparison(fit, MARKUP_NAMES).save_figure("figure.svg")
    legend = ElementTree.parse("figure.svg").find(".//*[@id='legend_1']")
    assert [text.text for text in legend.iterfind(".//{*}text")][:4] == MARKUP_NAMES


def test_svg_and_plot_have_equal_legends(fit):
    comparison = build_comparison(fit, ["lasso", "_ridge $^$"])
    comparison.save_figure("figure.svg")
    legend = ElementTree.parse("figure.svg").find(".//*[@id='legend_1']")
    ax = comparison.plot(Figure().add_subplot())
    ax.figure.draw_without_rendering()
    labels = [text.get_text() for text in ax.get_legend().get_texts()]
    assert [text.text for text in legend.iterfind(".//{*}text")] == labels
    assert labels[:2] == ["Lasso", "_ridge $^$"]


@pytest.mark.parametrize("learners", [["lasso"], [f"{'Wide name ' * 9}{k}" for k in range(9)]])
def test_legend_and_tick_labels_fit_without_overlap(fit, learners):
    ax = build_comparison(fit, learners).plot()
    ax.figure.draw_without_rendering()
    low, high = ax.get_xlim()
    ticks = [text for text in ax.get_xticklabels() if low <= text.get_position()[0] <= high]
    texts = [*ax.get_legend().get_texts(), *ticks, ax.xaxis.label, ax.title]
    boxes, figure_box = [text.get_window_extent() for text in texts], ax.figure.bbox
    pyplot.close(ax.figure)
    assert not any(first.overlaps(second) for first, second in combinations(boxes, 2))
    assert all(figure_box.contains(*corner) for box in boxes for corner in box.corners())
    assert ax.bbox.height > 2.5 * ax.figure.dpi


@pytest.mark.filterwarnings("error:Glyph")
@pytest.mark.parametrize("name", ["\N{MATHEMATICAL SCRIPT CAPITAL A}", "腫瘍"])
def test_title_uses_fallback_font_or_is_omitted(fit, name):
    """One of matplotlib's bundled fonts has the first name, though not its default font."""
    outcome = replace(fit._result.outcome, levels=("normal", name))
    renamed = ts.Fit((build_analytic_result(fit, outcome=outcome),))
    renamed.save_figure("figure.png")
    title = renamed.plot(Figure().add_subplot()).get_title()
    assert title == f"Telling {name} from normal" or (name, title) == ("腫瘍", "")
    renamed.save_figure("figure.svg")
    text = "".join(ElementTree.parse("figure.svg").getroot().itertext())
    assert f"Telling {name} from normal" in collapse_whitespace(text)


@pytest.mark.parametrize(
    ("suffix", "signature"), [("svg", b"<?xml"), ("pdf", b"%PDF"), ("png", b"\x89PNG")]
)
def test_file_is_reproducible_and_leaves_matplotlib_state(analytic_fit, suffix, signature):
    analytic_fit.save_figure(f"first.{suffix}")
    with mpl.rc_context({"text.usetex": True, "axes.facecolor": "black", "savefig.bbox": "tight"}):
        state = dict(mpl.rcParams), pyplot.get_fignums()
        analytic_fit.save_figure(f"second.{suffix}")
        assert (dict(mpl.rcParams), pyplot.get_fignums()) == state
    assert Path(f"first.{suffix}").read_bytes() == Path(f"second.{suffix}").read_bytes()
    assert Path(f"first.{suffix}").read_bytes().startswith(signature)


def test_unsupported_figure_format_raises_input_error(analytic_fit):
    with pytest.raises(ts.InputError, match=r"\.svg, \.pdf or \.png; got figure\.docx"):
        analytic_fit.save_figure("figure.docx")


def test_summary_imports_no_matplotlib_and_report_needs_no_display():
    code = """if True:
        import sys, trainsize as ts
        fit = ts.from_reported(auc=0.78, n=90, prevalence=0.4)
        fit.summary(), fit._repr_html_()
        assert "matplotlib" not in sys.modules
        fit.report("report.html")
        assert "matplotlib.pyplot" not in sys.modules
    """
    environment = os.environ | {"MPLBACKEND": "TkAgg", "DISPLAY": ""}
    subprocess.run([sys.executable, "-c", code], check=True, env=environment)
    expected = ts.from_reported(auc=0.78, n=90, prevalence=0.4).report()
    assert Path("report.html").read_text(encoding="utf-8") == expected
