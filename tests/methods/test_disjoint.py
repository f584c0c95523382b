"""The default method against closed forms and true curves."""

import math
import re

import numpy as np
import pytest
from scipy.stats import norm
from sklearn.metrics import roc_auc_score

import trainsize as ts
from trainsize.learners.lasso import Lasso
from trainsize.methods.disjoint import extrapolation, meta_features
from trainsize.methods.disjoint.meta_model import CurveMetaModel
from trainsize.methods.resampling import EstimationContext, Splitter
from trainsize.parallel.workers import Workers
from trainsize.stats.scores import Predictions


def test_pairs_are_disjoint_and_folds_hold_out_each_sample_once(pilot):
    splitter = Splitter(pilot.outcome, pilot.groups, np.random.default_rng(0))
    pairs, folds = meta_features.draw_pairs_and_folds(splitter, 3)
    for first, second in zip(pairs[::2], pairs[1::2], strict=True):
        assert len({*first.rows, *second.rows}) == 2 * len(first.rows) == 120
    assert np.bincount(np.concatenate([split.test_rows for split in folds])).tolist() == [3] * 150


def test_agreement_is_the_squared_correlation_with_the_true_score():
    rng, rho = np.random.default_rng(0), 0.8
    scores = rho * rng.normal(size=20_000) + np.sqrt(1 - rho**2) * rng.normal(size=(6, 20_000))
    fits = Predictions(scores, scores, rng.random(scores.shape) < 0.7, np.zeros(6), np.zeros(6))
    assert meta_features.compute_agreement(fits) == pytest.approx(rho**2, abs=0.01)
    assert meta_features.compute_instability(fits) == pytest.approx(1 - rho**2, abs=0.01)


def test_meta_features_match_a_reference_implementation():
    population = ts.GaussianPopulation(n_features=60, n_factors=3, prevalence=0.3, covariate=True)
    pilot, rng = population.draw(150, rng=0), np.random.default_rng(0)
    study = EstimationContext(pilot, Lasso.from_options(), Workers(1), rng)
    pairs, folds = study.train(meta_features.draw_pairs_and_folds(study.splitter, 2))
    y = pilot.y

    def score_held_out(scores, masks):
        each = [roc_auc_score(y[mask], row[mask]) for row, mask in zip(scores, masks, strict=True)]
        return norm.ppf(np.mean(each))

    def score_bagged(scores, masks):
        standard = (scores.T - scores.mean(axis=1)) / scores.std(axis=1)
        return norm.ppf(roc_auc_score(y, np.mean(standard, axis=1, where=masks.T)))

    terms = np.column_stack([np.ones(150), pilot.covariates])
    residuals = pilot.x - terms @ np.linalg.lstsq(terms, pilot.x, rcond=None)[0]
    outcome_residuals = y - terms @ np.linalg.lstsq(terms, y, rcond=None)[0]
    with_outcome = np.sort(np.abs(np.corrcoef(outcome_residuals, residuals.T)[0, 1:]))
    between = np.corrcoef(residuals.T)[np.triu_indices(60, 1)]
    expected = {
        "held-out at 2N/5": score_held_out(pairs.linear_predictor, pairs.held_out),
        "held-out at 4N/5": score_held_out(folds.linear_predictor, folds.held_out),
        "bagged at 2N/5": score_bagged(pairs.linear_predictor, pairs.held_out),
        "bagged at 4N/5": score_bagged(folds.linear_predictor, folds.held_out),
        "in-sample at 4N/5": score_bagged(folds.linear_predictor, ~folds.held_out),
        "covariates' part": score_held_out(
            (folds.linear_predictor - folds.scores).round(6), folds.held_out
        ),
        "effective size": np.log(4 * 150 * y.var()),
        "features": np.log(60),
        "strongest feature": np.arctanh(with_outcome[-1]),
        "twentieth feature": np.arctanh(with_outcome[-20]),
        "co-expression": np.log(np.mean(between**2) - 1 / (150 - terms.shape[1]) + 0.002),
    }
    actual = meta_features.measure_models(study, pairs, folds) | meta_features.measure_data(study)
    assert {name: actual[name] for name in expected} == pytest.approx(expected, abs=0.005)


@pytest.fixture(scope="module")
def population():
    return ts.GaussianPopulation(n_features=200, n_informative=4, slope=3.5, seed=5)


@pytest.fixture(scope="module")
def fits(population):
    pilots = [population.draw(150, rng=seed) for seed in range(10)]
    return [ts.estimate(pilot, n_repeats=4, n_jobs=1) for pilot in pilots]


@pytest.mark.slow
def test_sizes_and_intervals_match_monte_carlo_truth(population, fits):
    truth = ts.monte_carlo(population, [300], n_repeats=60, n_jobs=1)
    tolerances = truth.limit - truth.table.iloc[0]
    for metric in ("auc", "slope"):
        sizes = [fit.sample_size(tolerances[metric], metric) for fit in fits]
        assert np.median([abs(np.log(size.n / 300)) for size in sizes]) < np.log(2)
        assert sum(size.low <= 300 <= size.high for size in sizes) >= 7
    for metric in ("auc", "accuracy", "slope"):
        rows = [fit.performance(300).iloc[0] for fit in fits]
        true = truth.table[metric][0]
        assert sum(row[f"{metric}_low"] <= true <= row[f"{metric}_high"] for row in rows) >= 7


@pytest.mark.slow
def test_four_in_five_simulated_studies_reach_an_assured_target(population, fits):
    sizes = [fit.sample_size(target=0.87, assurance=0.8).n for fit in fits]
    studies = [
        ts.monte_carlo(population, [n], n_repeats=8, n_jobs=1, rng=n)
        for n in sizes
        if n and n < 999
    ]
    tolerance = studies[0].limit.auc - 0.87
    probabilities = [study.share_within(tolerance, study.table.n[0]).iloc[0] for study in studies]
    assert len(probabilities) >= 5
    assert np.mean(probabilities) >= 0.8


def test_estimates_below_the_smallest_measured_size_are_nan(fit):
    assert fit.table.n[0] == 150 / 4
    below = fit.performance(20)
    assert below.isna().all(axis=None)
    assert "below 38 samples" in below.attrs["reason"]
    size = fit.sample_size(target=0.51)
    assert size.n is None
    assert size.met_at == 38


def test_sizes_with_covariates_are_not_below_the_smallest_measured(shared):
    data = np.load(shared / "data/lung_shedden.npz")
    fit = ts.estimate(ts.Pilot(data["x"], data["y"], data["covariates"]), n_repeats=4, n_jobs=1)
    assert fit.reason is None
    assert fit.sizes()[["n", "low"]].min(axis=None) >= len(data["y"]) / 4
    assert not re.search(r"\b10 samples", fit.summary())


@pytest.mark.parametrize("seed", range(20))
def test_any_meta_features_give_increasing_curves_above_chance(seed):
    rng, estimator = np.random.default_rng(seed), CurveMetaModel.load()
    extreme = {
        name: scaling.mean + 2 * scaling.sd * rng.normal()
        for name, scaling in estimator.scalings.items()
    }
    sizes, measured_sizes = np.geomspace(25, 1e6, 30), np.array([25, 40, 80])
    curves = extrapolation.draw_linked_curves(
        estimator, extreme, 100, measured_sizes, rng.normal(size=3), sizes
    )
    assert np.isfinite(curves).all()
    assert curves.min() > 0
    assert np.diff(curves).min() > -1e-9


def test_pilot_outside_calibration_range_warns_and_widens_intervals(fit):
    few_features = ts.GaussianPopulation(n_features=12, covariance="ar1").draw(100, rng=0)
    check = ts.estimate(few_features, n_repeats=2, n_jobs=1).adequacy[-1]
    assert (check.code, check.verdict) == ("outside_calibration_range", "warn")
    assert "features" in check.values["meta_features"]
    assert fit.adequacy[-1].verdict == "pass"

    estimator = CurveMetaModel.load()
    typical, scalings = (
        {name: scaling.mean for name, scaling in estimator.scalings.items()},
        estimator.scalings,
    )
    edge, span = scalings["features"].low, scalings["features"].high - scalings["features"].low
    at_edge, outside = (
        extrapolation.draw_parameters(estimator, typical | {"features": value}).evaluate(2)
        for value in (edge, edge - span / 10)
    )
    assert outside[0] == at_edge[0]
    assert outside.std() / at_edge.std() == pytest.approx(1.2, abs=0.01)


def test_pilot_with_no_signal_has_a_next_step(fit):
    noise = ts.Pilot(np.random.default_rng(3).normal(size=(60, 200)), np.arange(60) % 2)
    ts.estimate(noise, n_repeats=4, n_jobs=1).save("plan.json")
    loaded = ts.load("plan.json")
    step = loaded.next_step
    assert (step.n, step.second_pilot) == (240, 130)
    assert 0.7 < step.upper_bound < 0.82
    assert 0.1 < step.share_useful < 0.35
    for text in (" ".join(loaded.summary().split()), loaded.report()):
        assert f"stay below {step.upper_bound:.2f}" in text
        assert "second pilot of 130" in text
    assert fit.next_step is None


def test_next_step_bound_includes_covariate_performance():
    rng, y = np.random.default_rng(0), np.arange(120) % 2
    pilot = ts.Pilot(rng.normal(size=(120, 100)), y, rng.normal(size=120) + 2.5 * y)
    step = ts.estimate(pilot, n_repeats=2, n_jobs=1).next_step
    assert step.upper_bound > norm.cdf(2.5 / np.sqrt(2))
    assert step.share_useful is None


def test_methods_paragraph_attributes_the_estimator(fit):
    paragraph = fit.report().split("Methods paragraph")[1]
    assert "own estimator, which is not a published method" in paragraph
    assert "Safo" not in paragraph


@pytest.mark.parametrize(
    ("n", "n_cases", "requested", "repeats"),
    [
        (40, 20, None, 30),
        (200, 100, None, 8),
        (200, 40, None, 13),
        (900, 450, None, 3),
        (40, 20, 1, 2),
    ],
)
def test_default_repeats_fall_with_pilot_size_and_are_recorded(n, n_cases, requested, repeats):
    y = np.arange(n) < n_cases
    x = np.random.default_rng(0).normal(size=(n, 3)) + y[:, None]
    totals = set()
    fit = ts.estimate(
        ts.Pilot(x, y),
        n_repeats=requested,
        n_jobs=1,
        progress=lambda done, total: totals.add(total),
    )
    assert totals == {9 * repeats + 4 * math.ceil(repeats / 2)}
    assert f'"n_repeats":{repeats},' in fit.to_json().replace(" ", "")


def test_separable_classes_have_consistent_intervals_and_unbounded_slope():
    y = np.arange(60) % 2
    x = np.random.default_rng(0).normal(size=(60, 5)) + np.outer(y, [30, 0, 0, 0, 0])
    fit = ts.estimate(ts.Pilot(x, y, scale="none"), n_repeats=2, n_jobs=1)
    (row,) = fit.performance([100]).itertuples()
    assert row.slope_high == np.inf
    # A classifier that errs on a fraction e of each class misorders at most 2e of the pairs.
    assert 1 - row.auc_low <= 2 * (1 - row.accuracy_low)
