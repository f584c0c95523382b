"""Calibration, the Brier score, and sensitivity at a given specificity."""

from pathlib import Path

import numpy as np
import pytest
from scipy.special import expit, logit
from scipy.stats import norm
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import brier_score_loss, roc_auc_score, roc_curve
from sklearn.naive_bayes import GaussianNB

import trainsize as ts
from trainsize.diagnostics import format_message
from trainsize.learners.base import Split
from trainsize.learners.registry import choose_learner
from trainsize.outcomes import binormal
from trainsize.outcomes.binary import Binary
from trainsize.stats import quadrature, ranking

QUICK_OPTIONS = {"n_repeats": 2, "n_jobs": 1}


def compute_sensitivity(y, scores, specificity):
    false_positive_rates, true_positive_rates, _ = roc_curve(y, scores)
    return np.interp(1 - specificity, false_positive_rates, true_positive_rates)


@pytest.mark.parametrize(
    ("prevalence", "shift", "slope"), [(0.5, 1, 1), (0.1, 2, 1), (0.3, 3, 1.6)]
)
def test_brier_score_matches_simulated_risks(prevalence, shift, slope):
    rng = np.random.default_rng(0)
    y = rng.permutation(100_000) < 100_000 * prevalence
    log_ratio = shift * (rng.normal(size=len(y)) + shift * (y - 0.5))
    risks = expit(logit(prevalence) + log_ratio / slope)
    auc = np.array(roc_auc_score(y, risks))
    predicted = binormal.compute_brier_score(auc, prevalence, np.array(slope))
    assert predicted == pytest.approx(brier_score_loss(y, risks), abs=5e-4)


@pytest.mark.parametrize("ratio", [0.6, 1, 2])
def test_binormal_roc_and_sd_ratio_match_simulated_scores(ratio):
    y = (np.arange(20_000) % 4 == 0).astype(int)
    scores = np.random.default_rng(0).normal(1.3 * y, ratio**y)
    auc = np.array(roc_auc_score(y, scores))
    for specificity in (0.5, 0.9, 0.98):
        predicted = binormal.compute_sensitivity(auc, specificity, np.array(ratio))
        assert predicted == pytest.approx(compute_sensitivity(y, scores, specificity), abs=0.02)
    # Only ranks count, and an empty model is left out.
    models = np.array([np.exp(scores), np.zeros(len(y))])
    measured = binormal.estimate_sd_ratio(models, np.ones(models.shape, dtype=bool), y)
    assert measured == pytest.approx(ratio, rel=0.05)


def test_roc_of_tied_scores_matches_scikit_learn():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=200)
    scores, specificities = rng.normal(y).round(), np.array([0.33, 0.77, 0.91])
    expected = compute_sensitivity(y, scores, specificities)
    assert ranking.interpolate_roc(scores, y, specificities) == pytest.approx(expected)


def test_error_sources_are_drawn_independently():
    draws = np.array(
        [quadrature.draw_lattice_normals(name) for name in quadrature.LATTICE_GENERATORS]
    )
    assert draws.std(axis=1) == pytest.approx(1, abs=0.01)
    assert np.corrcoef(draws) == pytest.approx(np.eye(len(draws)), abs=0.06)


def test_intervals_cover_the_results_of_larger_studies(fit):
    """Train lassos on four times the pilot's size, in the pilot's population."""
    population = ts.GaussianPopulation(covariance="ar1").draw(4000, rng=1)
    lasso = choose_learner("lasso", cv_loss="deviance", l1_ratio=1, backend="auto", exact=False)
    trainer = lasso.prepare(population.x, Binary(population.y), population.covariates)
    rng, studies = np.random.default_rng(0), []
    for _ in range(9):
        rows, test = np.split(rng.permutation(4000), [600])
        split = Split(np.sort(rows), np.ones(600, dtype=int), np.arange(600) % 5, test)
        log_odds, y = trainer.train(split).linear_predictor[test], population.y[test]
        slope = LogisticRegression(alpha=1e-6).fit(log_odds[:, None], y).coef_.item()
        brier = brier_score_loss(y, expit(log_odds))
        studies.append([slope, brier, compute_sensitivity(y, log_odds, 0.9)])
    row = fit.calibration(600).join(fit.sensitivity(600, 0.9)).iloc[0]
    names = ["calibration_slope", "brier", "sensitivity"]
    for name, true in zip(names, np.median(studies, axis=0), strict=True):
        assert row[f"{name}_low"] < true < row[f"{name}_high"]


def test_calibration_improves_toward_its_asymptote(fit):
    table = fit.calibration([300, 1200, 10_000, np.inf])
    assert table.brier.is_monotonic_decreasing
    assert table.calibration_slope.is_monotonic_decreasing
    assert table.calibration_slope.iloc[-1] == pytest.approx(1)
    assert "Nothing is claimed below" in fit.calibration(10).attrs["reason"]


def test_sensitivity_size_inverts_sensitivity(fit):
    value = fit.sensitivity(400, 0.9).sensitivity.item()
    size = fit.sample_size(target=value, specificity=0.9)
    assert size.n == pytest.approx(400, abs=1)
    assert (size.metric, size.specificity) == ("sensitivity", 0.9)
    assert "at 90% specificity" in size.goal
    assert fit.sample_size(target=value, specificity=0.8).n < size.n
    early = fit.sensitivity(100, 0.9).sensitivity.item()
    assert fit.sample_size(target=early, specificity=0.9, assurance=0.8).n > 100
    assert set(fit.sizes(specificity=0.9).metric) == {"sensitivity"}


def test_sensitivity_follows_an_asymmetric_roc_curve():
    """The marker is shifted in only half of the cases."""
    rng, y = np.random.default_rng(0), np.arange(600) % 2
    x = rng.normal(size=(600, 10))
    x[:, 0] += 4 * (np.arange(600) % 4 == 1)
    fit = ts.estimate(ts.Pilot(x, y), **QUICK_OPTIONS)
    true = (norm.sf(norm.ppf(0.95) - 4) + 0.05) / 2
    equal_variance = norm.cdf(
        np.sqrt(2) * norm.ppf(fit.performance(600).auc.item()) - norm.ppf(0.95)
    )
    row = fit.sensitivity(600, 0.95).iloc[0]
    assert row.sensitivity_low < true < row.sensitivity_high
    assert abs(row.sensitivity - true) < abs(equal_variance - true) / 2


@pytest.mark.parametrize(
    "goal",
    [
        {"specificity": 90},
        {"specificity": 1},
        {"specificity": "0.9"},
        {"specificity": 0.9, "metric": "auc"},
        {"metric": "sensitivity"},
    ],
)
def test_invalid_sensitivity_goal_raises(fit, goal):
    with pytest.raises(ts.InputError, match="specificity"):
        fit.sample_size(target=0.8, **goal)


@pytest.mark.parametrize(
    ("options", "code"),
    [
        ({"learner": GaussianNB()}, "calibration_needs_likelihood"),
        ({"cv_loss": "class"}, "calibration_needs_deviance"),
    ],
)
def test_learner_without_probabilities_has_no_calibration(pilot, options, code):
    ts.estimate(pilot, **QUICK_OPTIONS, **options).save("plan.json")
    fit = ts.load("plan.json")
    assert fit.calibration(300).isna().all(axis=None)
    assert fit.calibration(300).attrs["reason"] == format_message(code)
    assert fit.sensitivity(300, 0.9).notna().all(axis=None)


def test_noise_and_separable_classes_have_no_calibration():
    x, y = np.random.default_rng(0).normal(size=(60, 20)), np.arange(60) % 2
    noise = ts.estimate(ts.Pilot(x, y), **QUICK_OPTIONS)
    for table in (noise.calibration(60), noise.sensitivity(60, 0.9)):
        assert table.isna().all(axis=None)
        assert table.attrs["reason"] == noise.reason
    assert noise.sample_size(target=0.5, specificity=0.9).reason == noise.reason
    separable = ts.estimate(ts.Pilot(x + 2 * y[:, None], y), **QUICK_OPTIONS)
    assert separable.calibration(200).attrs["reason"] == format_message("calibration_separable")
    assert separable.sensitivity(200, 0.9).sensitivity.item() > 0.99


def test_measures_survive_saving_and_are_absent_from_version_1(fit):
    fit.save("plan.json")
    loaded = ts.load("plan.json")
    assert loaded.calibration([150, 900]).equals(fit.calibration([150, 900]))
    assert loaded.sensitivity([150, 900], 0.8).equals(fit.sensitivity([150, 900], 0.8))
    old = ts.load(Path(__file__).parents[1] / "saved" / "version_1.json")
    for table in (old.calibration(300), old.sensitivity(300, 0.9)):
        assert table.isna().all(axis=None)
        assert "0.1.0" in table.attrs["reason"]
    assert "0.1.0" in old.sample_size(target=0.7, specificity=0.9).reason
