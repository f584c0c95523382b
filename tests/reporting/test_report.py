"""The page and the summary: their wording, and their numbers against closed forms and the API."""

import base64
import math
import re
from dataclasses import replace
from itertools import combinations
from pathlib import Path
from xml.etree import ElementTree

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from matplotlib.transforms import Bbox

import trainsize as ts
from analytic_results import NO_SIGNAL, build_analytic_result, replace_checks
from pages import (
    collapse_whitespace,
    extract_methods,
    extract_rows,
    extract_table,
    extract_text,
    inspect_in_browser,
    parse_numbers,
)
from trainsize.diagnostics import Diagnostic, Status, format_message
from trainsize.results.records import NextStep
from trainsize.results.sizing import round_up

CLASSES = "</script><script>document.title='ran'</script>", "$x^$ {{ 7*7 }} <b>&amp;\x07"
COVARIATE, FEATURE = "_<img src=x onerror=alert(1)> $y^$", "<i>gene</i>"
PRICES = {"case_cost": 500, "control_cost": 200, "failure_rate": 0.2}
CODE_PATTERN = r"[`\[\]{}]|\w=|\w\(|\b(None|True|False|nan|numpy)\b|[a-z]_[a-z]"


@pytest.fixture(scope="module")
def adjusted(pilot):
    """A fit with a covariate, and with HTML and mathtext in every name."""
    x = pd.DataFrame(pilot.x[:, :60], [f"patient{k}" for k in range(150)]).add_prefix(FEATURE)
    age = pd.DataFrame({COVARIATE: np.random.default_rng(0).normal(pilot.y)}, x.index)
    labelled = ts.Pilot(x, np.array(CLASSES)[pilot.y], age, positive=CLASSES[1])
    return ts.estimate(labelled, n_repeats=2, n_jobs=1)


@pytest.fixture(scope="module")
def page(adjusted):
    return adjusted.report(**PRICES)


@pytest.fixture(scope="module")
def browser(page, tmp_path_factory):
    return inspect_in_browser(page, tmp_path_factory.mktemp("browser"))


def get_interval(table, name, n):
    return table.loc[n, [name, f"{name}_low", f"{name}_high"]].tolist()


@pytest.mark.browser
def test_slider_matches_performance_at_every_stop(browser, adjusted):
    sizes = [int(stop["size"].replace(",", "")) for stop in browser["stops"]]
    assert sizes == sorted(set(sizes))
    assert sizes[0] < 50
    assert sizes[-1] > 1000
    assert len(sizes) > 80
    expected = {
        "AUC": (adjusted.performance(sizes), "auc", 3),
        "Accuracy": (adjusted.performance(sizes), "accuracy", 3),
        "Covariates alone": (adjusted.covariates_alone(sizes), "auc", 3),
        "Added by the features": (adjusted.added_value(sizes), "auc", 3),
        "Calibration slope": (adjusted.calibration(sizes), "calibration_slope", 2),
        "Brier score": (adjusted.calibration(sizes), "brier", 3),
    }
    for n, stop in zip(sizes, browser["stops"], strict=True):
        for label, (table, name, digits) in expected.items():
            assert parse_numbers(stop[label]) == [
                round(value, digits) for value in get_interval(table, name, n)
            ]


@pytest.mark.browser
def test_slider_cost_matches_recruitment(browser, pilot):
    for stop in browser["stops"]:
        controls = cases = 0
        for n in parse_numbers(f"{stop['size']} {stop['Validation samples']}"):
            case_count = math.floor(n * pilot.y.mean() + 0.5)
            cases, controls = (
                cases + math.ceil(case_count * 5 / 4),
                controls + math.ceil((n - case_count) * 5 / 4),
            )
        assert stop["Samples to recruit in all"] == f"{cases + controls:,}"
        assert stop["Cost"] == f"{500 * cases + 200 * controls:,}"


@pytest.mark.browser
def test_slider_starts_at_recommended_size_and_cursor_aligns_with_ticks(browser, page):
    study, start = extract_rows(page, "The study"), browser["start"]
    assert [start["size"], start["Validation samples"]] == study["Samples to analyse"][:2]
    assert start["Cost"] == study["Cost"][2]
    for n in ("50", "200", "1,000"):
        assert browser["cursor"][n] == pytest.approx(browser["ticks"][n], abs=1.5)


@pytest.mark.browser
def test_page_without_scripts_lacks_only_slider(browser):
    assert "Try another size" in browser["explorer"]
    complete = collapse_whitespace(browser["with_scripts"]).replace(
        f"{collapse_whitespace(browser['explorer'])} ", ""
    )
    assert collapse_whitespace(browser["without_scripts"]) == complete
    assert browser["figure_height"] > 300
    order = ["Train on", "Why this size", "Training samples (log scale)", "The study"]
    order += ["Expected performance", "Other goals", "Checks", "done to the data", "seed 0"]
    assert sorted(order, key=complete.index) == order


@pytest.mark.browser
def test_page_is_self_contained_and_escapes_names(browser, page, adjusted):
    assert (browser["requests"], browser["scripts"]) == (0, 2)
    assert browser["title"].startswith("Training size")
    for name in (*CLASSES, COVARIATE, FEATURE):
        assert name in browser["with_scripts"]
        assert name not in page + adjusted._repr_html_()
    assert all(link.startswith(("#", "data:")) for link in re.findall('href="([^"]*)"', page))
    assert "patient0" not in page + adjusted.to_json()
    assert "<script" not in adjusted._repr_html_()


def test_embedded_figure_equals_saved_svg(page, adjusted):
    with mpl.rc_context({"text.usetex": True, "axes.facecolor": "black"}):
        adjusted.save_figure("figure.SVG", **PRICES)
    saved = Path("figure.SVG").read_bytes()
    assert base64.b64decode(re.search('base64,([^"]*)"', page)[1]) == saved
    text = collapse_whitespace(" ".join(ElementTree.fromstring(saved).itertext()))
    assert "$x^$ {{ 7*7 }} <b>&amp;" in text
    assert "Covariates alone" in text
    assert b"<image" not in saved


def test_figure_draws_covariates_and_rounded_size(adjusted):
    lines = {line.get_label(): line for line in adjusted.plot(Figure().add_subplot()).lines}
    sizes, alone = lines["Covariates alone"].get_data()
    assert alone[-20:] == pytest.approx(adjusted.covariates_alone(sizes[-20:]).auc)
    n = round_up(adjusted.sample_size().n)
    marked = lines[f"Recommended ({n} samples)"].get_xydata()
    assert marked[0] == pytest.approx([n, adjusted.performance(n).auc[n]])


def test_summary_tables_fit_line_width(fit):
    summary = ts.Fit((build_analytic_result(fit, sd=0.1),)).summary(
        cost=100, tolerance=[0.03, 0.02], assurance=0.8
    )
    assert "Other goals" in summary
    assert max(map(len, summary.splitlines())) <= 100


def test_assured_size_has_no_interval(fit):
    analytic = ts.Fit((build_analytic_result(fit),))
    assured = round_up(analytic.sample_size(assurance=0.8).n)
    goals = extract_rows(analytic.report(), "Other goals")
    assert goals["doubling adds under 0.02 to the AUC, with 80% assurance"][0] == str(assured)


def test_every_view_states_rounded_size_and_its_performance(fit):
    analytic = ts.Fit((build_analytic_result(fit),))
    assert analytic.sample_size().n == analytic.plan().training == 193
    page = analytic.report()
    for view in (
        collapse_whitespace(analytic.summary()),
        extract_text(page),
        extract_text(analytic._repr_html_()),
    ):
        assert "Train on 200 samples" in view
        assert f"With 200 samples the expected AUC is {0.85 - 7.71 / 200:.3f}" in view
        assert not re.search(r"(?<![.\d])193", view)
    assert extract_methods(page).startswith("We will train the prediction model on 200 samples")
    assert len(analytic.summary().splitlines()) < 40


@pytest.mark.parametrize(
    "options",
    [{}, {"count_pilot": True}, {"case_share": 0.15, "slope_width": 0.3}, {"target": 0.83}],
    ids=str,
)
def test_study_table_sums_and_covers_exact_plan(fit, options):
    analytic = ts.Fit((build_analytic_result(fit),))
    exact, page = analytic.plan(**options, **PRICES), analytic.report(**options, **PRICES)
    rows = [parse_numbers(" ".join(row[1:])) for row in extract_table(page, "The study")[1:]]
    rows = np.array(rows)
    analysed, (recruited, cases, controls, cost) = rows[:3], rows[-4:]
    assert (rows[:, 0] + rows[:, 1] == rows[:, 2]).all()
    assert (analysed[0] == analysed[1] + analysed[2]).all()
    assert (recruited == cases + controls).all()
    assert (cost == 500 * cases + 200 * controls).all()
    assert exact.training <= analysed[0, 0] < 1.1 * exact.training
    assert exact.validation <= analysed[0, 1] < 1.1 * exact.validation


def test_summary_states_exact_split_of_total(fit):
    analytic = ts.Fit((build_analytic_result(fit),))
    exact, summary = (
        analytic.plan(total=301),
        collapse_whitespace(analytic.summary(total=301, target=0.835)),
    )
    assert f"Train on {exact.training} samples and validate on {exact.validation} more" in summary
    assert "falls short of the goal (AUC of 0.835), which needs about 520" in summary
    assert analytic.summary(total=20).startswith("No study can be planned")


def test_unreliable_upper_bound_is_not_stated_as_number(fit):
    uncertain = ts.Fit((build_analytic_result(fit, sd=0.2),))
    assert uncertain.sample_size().high > 10 * 150
    assert "no firm upper end" in collapse_whitespace(uncertain.summary())
    page = uncertain.report()
    stated = [extract_methods(page), *(row[1] for row in extract_table(page, "Other goals"))]
    assert max(parse_numbers(re.sub(r"20\d\d\)", "", " ".join(stated)))) <= 10 * 150


def test_wording_of_unreachable_and_met_goals(fit):
    analytic = ts.Fit((build_analytic_result(fit),))
    page = extract_text(analytic.report(target=0.9))
    assert "No training size can be recommended" in page
    assert "level off at 0.850" in page
    assert "We will train" not in page
    assert "Train on 40 samples" in analytic.summary(target=0.6)


@pytest.mark.parametrize(
    ("ridge", "expected"),
    [
        # The lasso's 200 samples give 0.81, which takes scale / (asymptote - 0.81) samples.
        (
            {"scale": 2.5},
            "The ridge model is expected to need fewer samples. The same AUC of 0.81 takes about "
            "65 samples with the ridge model and about 200 samples with the lasso model.",
        ),
        ({"scale": 4.5}, "expected to need fewer samples, though the intervals overlap"),
        ({"scale": 6}, "The ridge model and the lasso model are too close to tell apart"),
        ({"scale": 30, "asymptote": 0.9}, "beyond about 450 samples, the ridge model overtakes"),
        ({"scale": 7.7, "asymptote": 0.7}, "It is out of reach for the ridge model."),
    ],
)
def test_wording_of_learner_ranking(fit, ridge, expected):
    comparison = ts.Comparison(
        (build_analytic_result(fit), build_analytic_result(fit, learner="ridge", **ridge))
    )
    summary = collapse_whitespace(comparison.summary())
    assert expected in summary
    assert ("cross" in summary) == ("overtakes" in expected)
    best = min(
        ["lasso", "ridge"], key=lambda name: comparison[name].sample_size(target=0.81).n or 1e9
    )
    assert summary.startswith(f"Train the {best} model on")
    legend = comparison.plot(Figure().add_subplot()).get_legend()
    assert {"Lasso", "Ridge"} <= {label.get_text() for label in legend.get_texts()}


def test_wording_of_learner_without_signal(fit):
    lasso = replace_checks(fit._result, NO_SIGNAL)
    page = extract_text(
        ts.Comparison((lasso, build_analytic_result(fit, learner="ridge"))).report()
    )
    assert "Train the ridge model on 200" in page
    assert "no size for the lasso model" in page

    alone = ts.Fit((lasso,)).report(cost=10)
    assert "No sample size can be estimated" in alone
    for absent in ("Train on", "slider", "The study", "Features chosen", "Unlimited"):
        assert absent not in alone.split("<body>")[1]


def test_other_goals_include_added_value(shared):
    data = np.load(shared / "data/lung_shedden.npz")
    lung = ts.estimate(ts.Pilot(data["x"], data["y"], data["covariates"]), n_repeats=4, n_jobs=1)
    n = round_up(lung.sample_size(added_value=0.03).n)
    size, auc = extract_rows(lung.report(), "Other goals")[
        "AUC 0.03 above that of the covariates alone"
    ]
    assert parse_numbers(size)[0] == n
    assert auc == f"{lung.performance(n).auc[n]:.3f}"


def test_slope_label_differs_from_calibration_slope(page, adjusted):
    rows = extract_rows(page, "Expected performance")
    assert "Slope" not in rows
    assert parse_numbers(rows["Log odds per SD"][-1])[0] == round(adjusted.limit.slope, 2)
    assert "is not a calibration slope" in page


def create_population(**population):
    return ts.GaussianPopulation(n_features=30, **population)


def estimate_fit(**population):
    return ts.estimate(create_population(**population).draw(150, rng=0), n_repeats=2, n_jobs=1)


METHODS_CASES = {
    "two classes": (lambda: estimate_fit(slope=3), ["AUC", "Riley", "Brier score"], []),
    "survival": (
        lambda: estimate_fit(outcome="survival", concordance=0.8),
        ["concordance", "events", "Follow-up"],
        ["AUC", "classifier", "Brier"],
    ),
    "continuous": (
        lambda: estimate_fit(outcome="continuous", r2=0.6),
        ["concordance"],
        ["AUC", "class", "event"],
    ),
    "multiclass": (
        lambda: estimate_fit(outcome="multiclass", n_classes=3, auc=0.9),
        ["AUC"],
        ["Riley"],
    ),
    "published": (
        lambda: ts.from_reported(auc=0.78, n=90, prevalence=0.4),
        ["0.78", "90 samples"],
        ["the pilot", "0 features", "done to the data"],
    ),
    "simulation": (
        lambda: ts.monte_carlo(create_population(slope=3), [60, 200, 800], n_repeats=3, n_jobs=1),
        ["simulated"],
        ["pilot", "done to the data"],
    ),
    "formula": (
        lambda: ts.formula(0.1, 2, 20_000, 0.3, sd=0.7),
        ["2-fold", "SD of 0.7", "20,000", "30% cases", "Dobbin"],
        ["the pilot", "lasso"],
    ),
}


@pytest.mark.parametrize("name", METHODS_CASES)
def test_methods_paragraph_has_sizes_and_citations_without_code(name):
    create_answer, expected_phrases, excluded_phrases = METHODS_CASES[name]
    answer = create_answer()
    page = answer.report(cost=100)
    paragraph, study = extract_methods(page), extract_rows(page, "The study")
    training, validation, _ = study["Samples to analyse"]
    assert parse_numbers(training) == [round_up(answer.plan().training)]
    for phrase in [
        f"on {training} samples",
        f"on {validation} independent",
        "assum",
        "chief limit",
    ]:
        assert phrase in paragraph
    assert [phrase for phrase in expected_phrases if phrase not in paragraph] == []
    assert [phrase for phrase in excluded_phrases if phrase in extract_text(page)] == []
    assert not re.search(CODE_PATTERN, paragraph)
    for author, year in re.findall(r"(\w+) (?:et al\.|and \w+) \(?(\d{4})", paragraph):
        assert re.search(rf">{author} [^<]*\({year}\)", page)


def test_formula_report_matches_formula_performance():
    size = ts.formula(0.1, 1.6, 22_000)
    page = size.report()
    assert (size.n, extract_rows(page, "The study")["Samples to analyse"][0]) == (47, "50")
    performance = ts.formula_performance(50, 1.6, 22_000)
    tolerance = performance.best_accuracy - performance.accuracy
    assert f'"size": "50", "values": ["{tolerance:.3f}"' in page
    halved = extract_rows(page, "If the difference is not as assumed")["Half as large"]
    assert halved == ["0.8", str(round_up(ts.formula(0.1, 0.8, 22_000).n))]
    assert "Not reachable" in ts.formula(0.001, 0.01, 22_000).report()


@pytest.mark.browser
def test_legend_labels_do_not_overlap_in_browser(browser):
    boxes = [Bbox.from_extents(*extents).padded(-0.5) for extents in browser["legend"]]
    assert len(boxes) == 7
    assert not any(first.overlaps(second) for first, second in combinations(boxes, 2))


def test_report_without_figure_has_no_slider():
    simulation = ts.monte_carlo(create_population(), [40, 80], n_repeats=3, n_jobs=1)
    page = simulation.report(specificity=0.9)
    assert "No training size can be recommended" in page
    assert "<figure" not in page
    assert "<script" not in page


def list_views(fit, **options):
    views = fit.summary(**options), extract_text(fit.report(**options))
    return [*map(collapse_whitespace, views), extract_text(fit._repr_html_())]


def test_every_view_states_case_class(fit):
    outcome = replace(fit._result.outcome, levels=("healthy", "sick"))
    for view in list_views(ts.Fit((build_analytic_result(fit, outcome=outcome),))):
        assert "Case class: sick." in view


def test_views_are_independent_of_coding_when_case_class_is_unknown(fit):
    views = []
    for step in (1, -1):
        levels, proportions = ("kiwi", "apple")[::step], (0.75, 0.25)[::step]
        outcome = replace(
            fit._result.outcome, levels=levels, proportions=proportions, is_case_class_known=False
        )
        recoded = ts.Fit((build_analytic_result(fit, outcome=outcome),))
        views.append(list_views(recoded, cost=100, failure_rate=0.1))
    assert views[0] == views[1]
    for view in views[0]:
        assert "the names apple and kiwi do not settle it" in view
        assert "`positive`" in view


def test_every_failed_or_warning_check_is_shown(fit):
    failures = [Diagnostic.fail("batch_confounded", batch=name) for name in ("plate", "lane")]
    warnings = [Diagnostic.warn("few_samples", count=count, recommended=80) for count in (40, 50)]
    lasso = replace_checks(fit._result, *failures, *warnings, status=Status.CONFOUNDED)
    for view in list_views(ts.Fit((lasso,))):
        assert all(check.sentence in view for check in (*failures, *warnings))

    ridge = replace_checks(build_analytic_result(fit, learner="ridge"), warnings[0])
    for view in list_views(ts.Comparison((ridge, lasso))):
        assert all(check.sentence in view for check in (*failures, *warnings))


@pytest.mark.parametrize(
    ("failure", "status"),
    [
        (NO_SIGNAL, Status.NO_SIGNAL),
        (Diagnostic.fail("batch_confounded", batch="plate"), Status.CONFOUNDED),
    ],
)
def test_second_pilot_is_suggested_only_without_signal(fit, failure, status):
    method_result = replace(fit._result.method_result, next_step=NextStep(600, 0.7, 0.7, 0.1, 300))
    result = replace_checks(
        replace(fit._result, method_result=method_result), failure, status=status
    )
    for view in list_views(ts.Fit((result,))):
        assert failure.sentence in view
        for phrase in ("second pilot", "would probably stay below"):
            assert (phrase in view) == (status is Status.NO_SIGNAL)
        assert ("may reflect the confounder" in view) == (status is Status.CONFOUNDED)


@pytest.mark.parametrize(
    ("code", "is_cited"), [("condition_1_unmet", True), ("few_samples", False)]
)
def test_reference_of_warning_is_listed(fit, code, is_cited):
    result = replace_checks(fit._result, Diagnostic.warn(code, count=30, recommended=39))
    assert (format_message("safo_reference") in ts.Fit((result,)).report()) == is_cited
