"""Sizes computed from a curve that is known in closed form."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure
from scipy.stats import norm

import trainsize as ts
from trainsize.metrics import AUC
from trainsize.results.curve import Curve, UncertaintyType, build_size_grid, invert_tolerances
from trainsize.results.records import format_labels
from trainsize.results.sizing import round_up

QUANTILES = norm.ppf((np.arange(200) + 0.5) / 200)
ASYMPTOTES = 0.9 + 0.02 * np.append(0, QUANTILES)
TOLERANCE_RATIOS = np.exp(0.3 * QUANTILES[2::5])


@pytest.fixture(scope="module")
def analytic_fit(fit):
    """AUC = L - 10 / n. L is 0.9 with an SD of 0.02; the tolerance ratios are log-normal."""
    sizes = build_size_grid(40)
    aucs = ASYMPTOTES[:, None] - 10 / np.append(sizes, np.inf)
    curve = Curve(
        sizes,
        {"auc": aucs},
        "{level}",
        UncertaintyType.POPULATION,
        {"auc": TOLERANCE_RATIOS[:, None]},
    )
    return ts.Fit(
        (replace(fit._result, method_result=replace(fit._result.method_result, curve=curve)),)
    )


def test_tolerance_and_target_sizes_match_closed_form(analytic_fit):
    assert analytic_fit.sample_size(0.03).n == 334
    size = analytic_fit.sample_size(target=0.85)
    margin = norm.ppf(0.95) * 0.02
    assert size.n == 200
    assert (size.low, size.high) == pytest.approx(
        (10 / (0.05 + margin), 10 / (0.05 - margin)), 0.04
    )


def test_doubling_size_is_the_default_goal(analytic_fit, fit):
    assert analytic_fit.sample_size(doubling=0.01).n == 500  # a doubling adds 5 / n
    assert analytic_fit.sample_size().n == analytic_fit.sample_size(doubling=0.02).n == 250
    assert [size.n for size in analytic_fit.sample_size(doubling=[0.05, 0.025])] == [100, 200]
    assert f"Train on {round_up(fit.sample_size(doubling=0.02).n)} samples" in fit.summary()
    with pytest.raises(ts.InputError, match="either"):
        analytic_fit.sample_size(0.02, doubling=0.02)


def test_assurance_includes_curve_uncertainty_and_study_variability(analytic_fit):
    n = analytic_fit.sample_size(target=0.85, assurance=0.8).n
    rng = np.random.default_rng(0)
    studies = rng.normal(0.9, 0.02, 10**5) - 10 / n * rng.lognormal(0, 0.3, 10**5)
    assert np.mean(studies >= 0.85) == pytest.approx(0.8, abs=0.01)


def test_probability_within_tolerance_matches_closed_form(analytic_fit):
    expected = norm.cdf(np.log(0.02 * 600 / 10) / 0.3)
    assert analytic_fit.share_within(0.02, 600).iloc[0] == pytest.approx(expected, abs=0.02)


def test_unreachable_assurance_reports_its_probability(analytic_fit):
    size = analytic_fit.sample_size(target=0.89, assurance=0.8)
    assert size.n is None
    assert f"{norm.cdf(0.5):.0%} chance" in size.reason


def test_assurance_above_maximum_is_not_estimable(analytic_fit):
    assert analytic_fit.sample_size(0.02, assurance=0.99).n
    size = analytic_fit.sample_size(0.02, assurance=0.999)
    assert size.n is None
    assert "with 99.9% assurance: no size" in repr(size)


def test_inversion_matches_grid_search():
    sizes, rng = np.geomspace(10, 1000, 9), np.random.default_rng(0)
    tolerances = rng.lognormal(0, 1, (200, 1)) * rng.lognormal(0, 0.8, (200, 9)) / sizes**0.5
    bounds, grid = rng.uniform(-0.02, 0.4, 200), np.geomspace(10, 1000, 4001)
    expected = []
    for row, bound in zip(tolerances, bounds, strict=True):
        too_large = np.exp(np.interp(np.log(grid), np.log(sizes), np.log(row))) > bound
        expected.append(np.inf if too_large[-1] else grid[too_large].max(initial=0))
    assert {0, np.inf} < set(expected)
    assert invert_tolerances(sizes, tolerances, bounds) == pytest.approx(expected, rel=2e-3)


def test_every_output_accepts_confidence(analytic_fit, fit):
    size = analytic_fit.sample_size(target=0.85, confidence=0.5)
    row = analytic_fit.sizes(target=0.85, confidence=0.5).iloc[0]
    assert (row.low, row.high) == (size.low, size.high)
    assert [size.low, size.high] == pytest.approx(10 / norm.ppf([0.75, 0.25], 0.05, 0.02), 0.01)
    assert "50% interval" in fit.plan(confidence=0.5).interval
    for output in (fit.summary, fit.report, fit.to_json):
        assert "50% interval" in output(confidence=0.5)
    legend = fit.plot(Figure().add_subplot(), confidence=0.5).get_legend()
    assert "50% interval" in [label.get_text() for label in legend.get_texts()]


def test_gains_and_bounds_match_closed_form(analytic_fit):
    assert analytic_fit.gain().auc.tolist() == pytest.approx(
        [10 / 150 - 10 / 300, 10 / 150 - 10 / 600]
    )
    row = analytic_fit.performance(500, confidence=0.5).iloc[0]
    quartiles = norm.ppf([0.25, 0.75], 0.88, 0.02)
    assert [row.auc_low, row.auc_high] == pytest.approx(quartiles, abs=5e-4)


def test_size_far_beyond_pilot_has_a_note(analytic_fit):
    assert analytic_fit.sample_size(0.007).note is None
    assert "order of magnitude" in analytic_fit.sample_size(0.006).note


def test_open_bounds_are_flagged_and_formatted(analytic_fit):
    early, late = analytic_fit.sample_size(target=0.67), analytic_fit.sample_size(target=0.88)
    assert (early.n, early.low, early.open_below) == (44, 40, True)
    assert early.bounds == f"up to {early.high}"
    assert (late.n, late.high, late.open_below) == (500, None, False)
    assert late.bounds == f"at least {late.low}, with no upper end"
    assert (analytic_fit.sample_size(target=0.6).met_at, early.met_at) == (40, None)
    assert "level off at 0.900" in analytic_fit.sample_size(target=0.91).reason
    assert str(late).startswith(
        "AUC of 0.88: 500 samples (250 class 0 + 250 class 1; 90%: at least"
    )


def replace_curve(fit, **changes):
    method_result = fit._result.method_result
    method_result = replace(method_result, curve=replace(method_result.curve, **changes))
    return ts.Fit((replace(fit._result, method_result=method_result),))


def test_monte_carlo_draws_give_an_error_and_are_excluded_from_assurance(analytic_fit):
    noisy = replace_curve(analytic_fit, uncertainty_type=UncertaintyType.MONTE_CARLO)
    assert noisy.sample_size(target=0.8).monte_carlo_error == pytest.approx((125 - 83.3) / 2, 0.05)
    assert analytic_fit.sample_size(target=0.8).monte_carlo_error is None
    expected = 10 * np.exp(0.3 * norm.ppf(0.8)) / 0.05
    assert noisy.sample_size(target=0.85, assurance=0.8).n == pytest.approx(expected, rel=0.02)


def test_assured_doubling_size_is_a_quantile_of_the_draws(analytic_fit):
    scales = 10 * np.exp(0.5 * np.append(0, QUANTILES))[:, None]
    aucs = 0.95 - scales / np.append(analytic_fit._result.curve.sizes, np.inf)
    size = replace_curve(analytic_fit, values={"auc": aucs}).sample_size(
        doubling=0.02, assurance=0.8
    )
    assert size.n == pytest.approx(250 * np.exp(0.5 * norm.ppf(0.8)), rel=0.02)


def test_size_notes_the_replicates_per_group(analytic_fit):
    replicated = ts.Fit((replace(analytic_fit._result, samples_per_group=2),))
    assert "2.0 samples per patient" in replicated.sample_size(0.03).note


def test_default_goals_cover_every_metric(fit):
    sizes = fit.sizes().fillna({"tolerance": 0})
    assert sizes.metric.tolist() == ["auc"] * 3 + ["accuracy"] * 3 + ["slope"] * 3 + ["auc"]
    assert sizes.tolerance.tolist() == [0.05, 0.02, 0.01] * 2 + [0.5, 0.3, 0.1, 0]
    assert fit.sizes(metric="slope").doubling.iloc[-1] == 0.2


@settings(derandomize=True, deadline=None)
@given(
    scale=st.floats(0.1, 10),
    exponent=st.floats(0.1, 1),
    n=st.floats(11, 999_000),
    knots=st.lists(st.integers(11, 100_000), max_size=3),
)
def test_power_law_is_interpolated_and_inverted_exactly(scale, exponent, n, knots):
    sizes, tolerance = build_size_grid(10, *knots), scale * n**-exponent
    values = 0.9 - scale * np.append(sizes, np.inf) ** -exponent
    curve = Curve(sizes, {"auc": np.array([values, values])}, "")
    assert curve.evaluate("auc", np.array([n]))[0, 0] == pytest.approx(0.9 - tolerance, abs=1e-7)
    exact = scale * sizes**-exponent
    assert invert_tolerances(sizes, exact, tolerance) == pytest.approx(n, rel=0.01)


@settings(derandomize=True, deadline=None)
@given(
    tolerances=st.lists(st.integers(-20, 100), min_size=1, max_size=12),
    bounds=st.lists(st.integers(-5, 110), min_size=2, max_size=2),
)
def test_inversion_of_any_curve_is_monotone_and_brackets_the_last_crossing(tolerances, bounds):
    tolerances, (strict, loose) = np.array(tolerances) / 100, np.sort(bounds) / 100
    sizes = 10 * 2.0 ** np.arange(len(tolerances))
    n = invert_tolerances(sizes, tolerances, loose)
    assert n <= invert_tolerances(sizes, tolerances, strict) * (1 + 1e-12)
    if loose <= 0 or tolerances[-1] > loose:
        assert n == np.inf
    else:
        last_exceeding = sizes[tolerances > loose].max(initial=0)
        assert last_exceeding <= n <= 2 * last_exceeding * (1 + 1e-12)


@pytest.mark.parametrize("n", [9, 1_000_001, 0, []])
def test_size_outside_range_raises(fit, n):
    with pytest.raises(ts.InputError, match=r"^n must be .*; got "):
        fit.performance(n)


def replace_outcome(fit, **changes):
    return ts.Fit((replace(fit._result, outcome=replace(fit._result.outcome, **changes)),))


def test_size_breakdown_depends_on_outcome(analytic_fit):
    survival = replace_outcome(
        analytic_fit,
        name="survival",
        metrics=(AUC,),
        levels=("censored", "events"),
        proportions=(0.7, 0.3),
    )
    size = survival.sample_size(target=0.85)
    assert (size.n, size.events, size.per_class) == (200, 60, None)
    assert "200 samples (60 events; " in repr(size)
    continuous = replace_outcome(analytic_fit, name="continuous", levels=(), proportions=())
    size = continuous.sample_size(target=0.85)
    assert (size.n, size.events, size.per_class) == (200, None, None)
    with pytest.raises(ts.InputError, match="two classes"):
        continuous.predictive_values(200)


def test_labels_name_the_differing_attributes(fit):
    first = fit._result
    other_method, other_learner = replace(first, method="eiv"), replace(first, learner="ridge")
    assert format_labels([first]) == ["disjoint"]
    assert format_labels([first, other_method]) == ["disjoint", "eiv"]
    assert format_labels([first, other_learner]) == ["lasso", "ridge"]
    assert format_labels([other_method, other_learner]) == ["eiv, lasso", "disjoint, ridge"]
    assert ts.Fit((other_learner,)).sizes(0.02).learner.tolist() == ["ridge"]
