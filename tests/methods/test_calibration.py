"""The default method's constants, against the table of true curves and on contrasting pilots."""

import cattrs
import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm
from sklearn.naive_bayes import GaussianNB

import trainsize as ts
from studies.calibration import checks, fitting, further_checks, pilots
from trainsize.methods.disjoint.meta_model import (
    FULLY_FITTED,
    CurveMetaModel,
    load_adjustments,
    select_meta_model,
)

Gaussian = ts.GaussianPopulation
# A population, the size of its pilot, and the seed that draws it.
CONTRASTING = {
    "one strong feature": (Gaussian(n_features=200, n_informative=1, slope=4), 120, 3),
    "many weak features": (
        Gaussian(n_features=300, n_informative=60, slope=6, n_factors=5),
        160,
        3,
    ),
    "an optimistic small pilot": (Gaussian(n_features=200, covariance="ar1", slope=2), 40, 6),
    "a covariate": (Gaussian(n_features=200, n_informative=3, slope=2, covariate=True), 120, 3),
}
# The AUC at N, at 4N with its bounds, and at the limit; then the size that a doubling adds 0.01 to.
EXPECTED = {
    "one strong feature": (0.931, 0.946, 0.906, 0.973, 0.949, 124),
    "many weak features": (0.822, 0.875, 0.786, 0.939, 0.901, 821),
    "an optimistic small pilot": (0.577, 0.705, 0.508, 0.889, 0.748, 385),
    "a covariate": (0.679, 0.763, 0.645, 0.877, 0.786, 639),
}


@pytest.fixture(scope="module")
def table():
    return pilots.load_table()


def flatten_numbers(value):
    if isinstance(value, dict):
        value = list(value.values())
    return (
        [x for part in value for x in flatten_numbers(part)] if isinstance(value, list) else [value]
    )


@pytest.mark.parametrize("name", FULLY_FITTED)
def test_constants_match_a_refit(name):
    both = CurveMetaModel.load(name), further_checks.fit_meta_model(name)
    packaged, refitted = map(cattrs.unstructure, both)
    assert flatten_numbers(packaged) == pytest.approx(flatten_numbers(refitted), abs=0.003)


def test_adjustments_match_a_refit():
    refitted = {
        name: further_checks.fit_adjustment(name) for name in further_checks.load_adjusted_pilots()
    }
    assert load_adjustments().keys() == refitted.keys()
    packaged, refitted = map(cattrs.unstructure, (load_adjustments(), refitted))
    assert flatten_numbers(packaged) == pytest.approx(flatten_numbers(refitted), abs=0.003)


@pytest.mark.parametrize("kind", ["fresh_survival", "continuous", "multiclass", "ridge", "forest"])
def test_constants_are_calibrated_for_every_outcome_and_learner(kind):
    checkable = fitting.select_with_signal(further_checks.load_table(kind)).dropna(subset="true_4")
    errors, covered = [], []
    for row in checkable[:: max(1, len(checkable) // 80)].to_dict("records"):
        traits = pilots.get_learner_traits(row["variant"].replace("plain", "lasso"))
        metric = further_checks.get_metric(row["family"])
        curve = checks.predict_curve(
            row, select_meta_model(row["family"], traits, row["signal_z"]), metric
        )
        estimate, *draws = curve.evaluate(metric.name, np.array([4 * row["n"]]))[:, 0]
        errors.append(estimate - row["true_4"])
        covered.append(0.05 <= np.mean(np.array(draws) < row["true_4"]) <= 0.95)
    assert np.mean(errors) == pytest.approx(0, abs=0.02)
    assert np.mean(covered) > 0.82


def test_curves_are_unbiased_and_intervals_cover_on_real_outcomes(table):
    real = fitting.select_with_signal(table).query("origin == 'real'").dropna(subset="true_4")[::6]
    estimator, truth = CurveMetaModel.load(), real.true_4.to_numpy()
    curves = [(checks.predict_curve(row, estimator), row["n"]) for row in real.to_dict("records")]
    draws = np.array([curve.evaluate("auc", np.array([4 * n]))[:, 0] for curve, n in curves])
    low, high = np.quantile(draws[:, 1:], [0.05, 0.95], axis=1)
    assert np.mean(draws[:, 0] - truth) == pytest.approx(0, abs=0.015)
    assert 0.02 < np.mean(truth < low) < 0.09
    assert 0.02 < np.mean(truth > high) < 0.09


def test_draws_and_tolerance_ratios_match_observed_variability(table):
    real = fitting.select_with_signal(table).query("origin == 'real'").dropna(subset="true_4")[::6]
    estimator, rows = CurveMetaModel.load(), []
    for row in real.to_dict("records"):
        curve = checks.predict_curve(row, estimator)
        sizes = row["n"] * np.array([1, 2, 4])
        now, twice, later = curve.evaluate("auc", sizes).T
        gains, ratios = later - now, curve.interpolate(curve.tolerance_ratios["auc"], sizes)[:, 1]
        rows.append(
            {
                "level error": row["true_4"] - later[0],
                "gain error": row["true_4"] - row["true_1"] - gains[0],
                "drawn correlation": np.corrcoef(later[1:], gains[1:])[0, 1],
                "study SD": ratios.std() * (curve.get_asymptotes("auc")[0] - twice[0]),
            }
        )
    actual = pd.DataFrame(rows)
    true_correlation = actual["level error"].corr(actual["gain error"])
    assert actual["drawn correlation"].mean() == pytest.approx(true_correlation, abs=0.2)
    assert actual["study SD"].mean() == pytest.approx(real.sd_2.mean(), rel=0.2)


def test_curve_matches_the_documented_equations(table):
    estimator = CurveMetaModel.load()
    for row in fitting.select_with_signal(table)[::300].to_dict("records"):
        z = row["held-out at 4N/5"]
        standard = [
            (row[name] - scaling.mean) / scaling.sd for name, scaling in estimator.scalings.items()
        ]
        terms = [1, *standard, np.tanh(2 * (z - 0.6))]
        a, b, c, d = (np.dot(terms, weights) for weights in estimator.coefficients.values())
        level = z + a * np.sqrt(100 / np.exp(row["effective size"]))
        steps = [np.exp(b + k * c) for k in range(4)]
        tail = steps[-1] * 8 / (1 + np.exp(-d))
        expected = norm.cdf(np.cumsum([level, *steps, tail]))
        sizes = row["n"] * np.array([1, 2, 4, 8, 16, np.inf])
        actual = checks.predict_curve(row, estimator).evaluate("auc", sizes)[0]
        assert actual == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("name", CONTRASTING)
def test_answers_on_contrasting_pilots_are_unchanged(name):
    (population, n, seed), (*aucs, size) = CONTRASTING[name], EXPECTED[name]
    fit = ts.estimate(population.draw(n, rng=seed), n_repeats=8, n_jobs=1)
    now, later, limit = fit.performance([n, 4 * n, np.inf]).itertuples()
    actual = [now.auc, later.auc, later.auc_low, later.auc_high, limit.auc]
    assert actual == pytest.approx(aucs, abs=0.004)
    assert fit.sample_size(doubling=0.01).n == pytest.approx(size, rel=0.08)


@pytest.mark.parametrize(
    ("learner", "is_calibrated"), [("lasso", True), ("ridge", True), (GaussianNB(), False)]
)
def test_uncalibrated_learner_is_stated_in_summary_and_methods_paragraph(learner, is_calibrated):
    pilot = ts.GaussianPopulation(n_features=40, slope=4).draw(120, rng=0)
    fit = ts.estimate(pilot, learner=learner, n_repeats=2, n_jobs=1)
    (check,) = [check for check in fit.adequacy if check.name == "Resemblance"]
    assert (check.code != "learner_not_calibrated") == is_calibrated
    if not is_calibrated:
        assert check.sentence in " ".join(fit.summary().split())
        methods_paragraph = " ".join(fit.report().split()).split("own estimator")[-1]
        assert check.sentence in methods_paragraph
