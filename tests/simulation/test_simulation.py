"""Closed forms against large samples, and Monte Carlo against the paper."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

import trainsize as ts
from trainsize.learners.base import LinearModel


@pytest.mark.parametrize(
    "population",
    [
        ts.GaussianPopulation(n_features=12, covariance="ar1", prevalence=0.2, covariate=True),
        ts.GaussianPopulation(n_features=12, covariance="compound", n_factors=3, effect_decay=1),
        ts.GaussianPopulation(
            n_features=12, model="mixture", prevalence=0.3, n_factors=2, covariate=True
        ),
        ts.CountPopulation(n_features=12, n_informative=5, fold_change=1.6, prevalence=0.3),
    ],
)
def test_performance_matches_a_large_test_set(population):
    rng = np.random.default_rng(0)
    sample, best = population.sample(150_000, rng), population.build_best_model()
    effects = rng.normal(scale=0.3, size=12)
    effects[best.features] += best.coefficients
    score = sample.x @ effects
    model = LinearModel(
        -score.mean() - 0.5, 0.5 * best.covariate_coefficients, np.arange(12), effects
    )
    log_odds = model.intercept + sample.covariates @ model.covariate_coefficients + score
    terms = np.column_stack([sample.covariates, (score - score.mean()) / score.std()])
    slope = LogisticRegression(alpha=1e-9).fit(terms, sample.y).coef_[0, -1]
    is_predicted_case, y = log_odds > 0, sample.y == 1

    assessed = list(population.assess(model).values())
    assert y.mean() == pytest.approx(population.prevalence, abs=0.005)
    assert assessed[0] == pytest.approx(slope, rel=0.03)
    expected = [
        roc_auc_score(y, log_odds),
        np.mean(is_predicted_case == y),
        is_predicted_case[y].mean(),
        1 - is_predicted_case[~y].mean(),
    ]
    assert assessed[1:] == pytest.approx(expected, abs=0.01)
    assert population.assess(best)["auc"] > assessed[1]


@pytest.mark.parametrize("model", ["logistic", "mixture"])
@pytest.mark.parametrize(("name", "value"), [("slope", 2.5), ("auc", 0.85), ("accuracy", 0.8)])
def test_requested_strength_is_the_asymptote(model, name, value):
    population = ts.GaussianPopulation(n_features=20, model=model, prevalence=0.4, **{name: value})
    assert ts.monte_carlo(population, 50, n_repeats=2, n_jobs=1).limit[name] == pytest.approx(
        value, abs=1e-3
    )


def test_features_have_requested_covariance():
    def compute_correlations(covariance):
        x = (
            ts.GaussianPopulation(n_features=10, covariance=covariance)
            .sample(50_000, np.random.default_rng(0))
            .x
        )
        return np.corrcoef(x.T)[0, 1:4]

    assert compute_correlations("ar1") == pytest.approx([0.7, 0.49, 0], abs=0.015)
    assert compute_correlations("compound") == pytest.approx([0.7, 0.7, 0], abs=0.015)


def test_counts_have_the_stated_fold_change_and_dispersion():
    population = ts.CountPopulation(
        n_features=50, n_informative=2, fold_change=2, library_spread=0, library_size=500
    )
    counts, y = population.draw_counts(40_000, rng=0)
    assert (counts[y == 1].mean(axis=0) / counts[y == 0].mean(axis=0))[:2] == pytest.approx(
        [2, 0.5], rel=0.05
    )
    means = counts[:, 2:].mean(axis=0)
    assert counts[:, 2:].var(axis=0) == pytest.approx(means + (0.2 + 2 / means) * means**2, rel=0.2)


@pytest.mark.slow
def test_table_2_lies_between_the_two_losses_and_the_curve_inverts():
    population = ts.GaussianPopulation(n_informative=1, slope=4)
    by_error, truth = (
        ts.monte_carlo(population, [121, 242], cv_loss=loss) for loss in ("class", "deviance")
    )
    tolerances = 4 - truth.table.slope
    assert (4 - by_error.table.slope < [0.31, 0.15]).all()
    assert (tolerances > [0.31, 0.15]).all()
    assert (
        by_error.share_within(0.7, 121, "slope").iloc[0]
        > 0.91
        > truth.share_within(0.7, 121, "slope").iloc[0]
    )
    assert truth.table.power.tolist() == [1, 1]
    size = truth.sample_size(np.sqrt(tolerances.prod()), "slope")
    assert size.low < size.n == 172
    beyond = truth.sample_size(0.001, "slope")
    assert beyond.n is None
    assert "larger sizes" in beyond.reason


@pytest.mark.parametrize(
    ("invalid_arguments", "pattern"),
    [
        ({"slope": 2, "auc": 0.9}, "`slope=2` and `auc=0.9`"),
        ({"accuracy": 0.7, "prevalence": 0.2}, "above 0.8"),
        ({"n_informative": 600}, "n_informative"),
        ({"correlation": 1}, "correlation"),
        ({"covariance": "ar2"}, "ar1"),
    ],
)
def test_invalid_binary_population_raises_input_error(invalid_arguments, pattern):
    with pytest.raises(ts.InputError, match=pattern):
        ts.GaussianPopulation(**invalid_arguments)
