"""The method of Mukherjee et al. against known power laws."""

import numpy as np
import pytest
from scipy.optimize import nnls
from sklearn.ensemble import RandomForestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import trainsize as ts
from trainsize.stats.regression import PowerLaw

SIZES = np.linspace(20, 160, 8)


@pytest.mark.parametrize(
    "law", [PowerLaw(0.075, 1.252, 0.912), PowerLaw(0, 0.8, 0.3), PowerLaw(0.2, 30, 1.7)]
)
def test_known_power_law_is_recovered(law):
    sizes = np.array([30, 300, 30_000])
    assert PowerLaw.fit(SIZES, law.predict_error(SIZES)).predict_error(sizes) == pytest.approx(
        law.predict_error(sizes), abs=1e-3
    )


@pytest.mark.parametrize("errors", [np.full(8, 0.3), np.linspace(0.2, 0.3, 8), np.zeros(8)])
def test_flat_and_rising_errors_give_a_constant(errors):
    assert PowerLaw.fit(SIZES, errors) == PowerLaw(errors.mean(), 0, 0)


def test_curve_matches_least_squares_at_the_trained_sizes(pilot):
    fit = ts.estimate(pilot, "learning_curve", n_repeats=10, n_jobs=1)
    assert fit.table.n.tolist() == pytest.approx(np.arange(2, 10) * 15)
    significant = fit.table[fit.table.p_value <= 0.05]
    # For a given exponent the fit is linear, so a fine grid of exponents finds the global optimum.
    linear = {
        alpha: nnls(
            np.column_stack([np.ones(len(significant)), significant.n**-alpha]), significant.error
        )
        for alpha in np.arange(0.001, 3, 0.001)
    }
    alpha, ((floor, scale), _) = min(linear.items(), key=lambda item: item[1][1])
    expected = 1 - floor - scale * 300**-alpha
    assert fit.performance(300).accuracy.iloc[0] == pytest.approx(expected, abs=1e-3)
    assert "quartile" in fit.sample_size(0.1, "accuracy").interval


@pytest.mark.parametrize(
    "learner", [make_pipeline(StandardScaler(), SVC()), RandomForestClassifier(5)]
)
def test_any_estimator_is_reproducible_and_left_unfitted(learner):
    pilot = ts.GaussianPopulation(n_features=12, covariance="ar1", slope=5).draw(120, rng=0)
    first, second = (
        ts.estimate(pilot, "learning_curve", learner=learner, n_repeats=5, n_jobs=k) for k in (1, 2)
    )
    assert first.table.equals(second.table)
    assert first.table.error.iloc[-2] < 0.3
    assert not hasattr(learner, "classes_")
    with pytest.raises(ts.InputError, match="does not support `learner="):
        ts.estimate(pilot, "eiv", learner=learner)
