"""Score summaries and logistic regression, against independent implementations."""

import numpy as np
import pytest
from scipy.stats import zscore
from sklearn.linear_model import LogisticRegression

from trainsize.stats import regression, scores

N = 60
RNG = np.random.default_rng(0)
Y = np.arange(N) % 2
COVARIATE = RNG.normal(size=N) + Y
SCORES = 3 + RNG.normal(size=(4, N)) + Y + COVARIATE
MASK = RNG.random((4, N)) < 0.6


def test_standardise_uses_only_masked_samples():
    standardised = scores.standardise(SCORES, MASK)
    for row, fit_scores, mask in zip(standardised, SCORES, MASK, strict=True):
        assert row[mask] == pytest.approx(zscore(fit_scores[mask], ddof=1))
        assert not row[~mask].any()
    assert not scores.standardise(np.full((4, N), 0.1), MASK).any()

    about_all = scores.standardise(SCORES, MASK, centre_on=np.ones_like(MASK))[0, MASK[0]]
    centred = SCORES[0, MASK[0]] - SCORES[0].mean()
    assert about_all == pytest.approx(centred / np.sqrt(centred @ centred / (len(centred) - 1)))


def test_correlations_and_within_sample_squares_match_numpy():
    other = SCORES[::-1]
    expected = [np.corrcoef(a[m], b[m])[0, 1] for a, b, m in zip(SCORES, other, MASK, strict=True)]
    assert scores.compute_correlations(SCORES, other, MASK) == pytest.approx(expected)

    samples = [
        fit_scores[mask] for fit_scores, mask in zip(SCORES.T, MASK.T, strict=True) if mask.any()
    ]
    squares, degrees_of_freedom = scores.sum_within_sample_squares(SCORES, MASK)
    assert squares == pytest.approx(
        sum(len(fit_scores) * fit_scores.var() for fit_scores in samples)
    )
    assert degrees_of_freedom == sum(len(fit_scores) - 1 for fit_scores in samples)


@pytest.mark.parametrize("groups", [np.arange(N), np.arange(N) % 20])
def test_score_statistic_is_clustered_and_invariant_to_repeated_fits(groups):
    risk = (
        LogisticRegression(alpha=1e-9).fit(COVARIATE[:, None], Y).predict_proba(COVARIATE[:, None])
    )
    residuals, variances = Y - risk[:, 1], risk.prod(axis=1)
    line = np.polyfit(COVARIATE, SCORES[0], 1, w=np.sqrt(variances))
    parts = np.bincount(groups, (SCORES[0] - np.polyval(line, COVARIATE)) * residuals)
    expected = parts.sum() / np.linalg.norm(parts)

    def compute_z(rows):
        full_mask = np.ones(rows.shape, dtype=bool)
        return scores.compute_score_statistic(
            rows, full_mask, residuals, variances, COVARIATE[:, None], groups
        )

    assert compute_z(SCORES[:1]) == pytest.approx(expected)
    assert compute_z(SCORES[[0, 0, 0]]) == pytest.approx(expected)
    with_empty_fits = np.vstack([SCORES[0], np.zeros((3, N))])
    assert 0 < compute_z(with_empty_fits) < expected / 2


@pytest.mark.parametrize("ridge", [1e-6, 2])
def test_logistic_fit_matches_scikit_learn(ridge):
    x, weights = regression.stack_terms(COVARIATE[:, None], SCORES[0]), 1 + np.arange(N) % 3
    assert x.tolist() == [[1] * N, list(COVARIATE), list(SCORES[0])]
    oracle = LogisticRegression(alpha=ridge, fit_intercept=False, tol=1e-10).fit(x.T, Y, weights)
    assert regression.fit_logistic(x, Y, weights, ridge) == pytest.approx(oracle.coef_[0], abs=1e-4)


def test_slope_is_nan_under_separation():
    theta = regression.fit_logistic(
        regression.stack_terms(np.empty((N, 0)), (Y - 0.5) / 10), Y, np.ones(N)
    )
    assert np.isnan(regression.extract_slopes(theta))
    assert regression.extract_slopes(np.array([9, -3.0])) == -3
