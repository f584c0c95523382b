"""Populations of every outcome, and Monte Carlo for every learner, against large samples."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import softmax
from scipy.stats import kendalltau
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import r2_score, roc_auc_score

import trainsize as ts
from trainsize.learners.base import LinearModel

COMMON_PARAMETERS = {"n_features": 12, "covariance": "ar1", "n_factors": 2, "covariate": True}
POPULATIONS = {
    "survival": {"outcome": "survival", "censoring": 0.7, "slope": 1.5},
    "uncensored": {"outcome": "survival", "censoring": 0},
    "continuous": {"outcome": "continuous", "slope": 1.5},
    "multiclass": {"outcome": "multiclass", "class_shares": [0.1, 0.4, 0.2, 0.3]},
    "binary": {"prevalence": 0.3},
    "mixture": {"prevalence": 0.3, "model": "mixture"},
}


def compute_sample_metrics(sample, predictions):
    """Compute the standard sample statistics, independently of the package."""
    y = sample.y
    if sample.outcome.name == "continuous":
        tau = kendalltau(y, predictions).statistic
        return {"concordance": (1 + tau) / 2, "r2": r2_score(y, predictions)}
    if sample.outcome.name == "survival":
        first, second = np.random.default_rng(0).integers(len(y), size=(2, 1_000_000))
        comparable = (y[first, 1] == 1) & (y[first, 0] < y[second, 0])
        return {"concordance": np.mean(predictions[first] > predictions[second], where=comparable)}
    if sample.outcome.name == "binary":
        return {"auc": roc_auc_score(y, predictions), "accuracy": np.mean((predictions > 0) == y)}
    auc = roc_auc_score(y, softmax(predictions, axis=0).T, multi_class="ovr")
    return {"auc": auc, "accuracy": np.mean(predictions.argmax(axis=0) == y)}


def compute_predictions(model, sample):
    offsets = model.intercept + sample.covariates @ model.covariate_coefficients.T
    return (offsets + sample.x[:, model.features] @ model.coefficients.T).T


@pytest.mark.parametrize("kind", POPULATIONS)
def test_performance_matches_a_large_test_set(kind):
    population, rng = (
        ts.GaussianPopulation(**COMMON_PARAMETERS, **POPULATIONS[kind]),
        np.random.default_rng(0),
    )
    sample, best = population.sample(100_000, rng), population.build_best_model()
    effects = rng.normal(scale=0.2, size=(*best.coefficients.shape[:-1], 12))
    effects[..., best.features] += best.coefficients
    perturbed = LinearModel(
        best.intercept + 0.3, -best.covariate_coefficients, np.arange(12), effects
    )

    for model in (best, perturbed):
        expected = compute_sample_metrics(sample, compute_predictions(model, sample))
        assessed = population.assess(model)
        assert {name: assessed[name] for name in expected} == pytest.approx(expected, abs=0.006)
    test_set = sample.take(np.arange(2000))
    from_predictions = population.assess_predictions(
        test_set, compute_predictions(perturbed, test_set)
    )
    assert from_predictions == pytest.approx(assessed, abs=0.02, rel=0.04)
    description = population.describe()
    assert sample.outcome.describe().proportions == pytest.approx(
        description.proportions, abs=0.005
    )
    assert (
        population.assess(best)[description.primary_metric]
        > assessed[description.primary_metric] + 0.02
    )


@pytest.mark.parametrize("r2", [0.05, 0.5, 0.95])
def test_a_continuous_limit_follows_greiners_relation(r2):
    population = ts.GaussianPopulation(outcome="continuous", r2=r2)
    expected = {"concordance": 0.5 + np.arcsin(np.sqrt(r2)) / np.pi, "r2": r2}
    assert population.assess(population.build_best_model()) == pytest.approx(expected, abs=5e-4)


@pytest.mark.r
def test_the_survival_slope_is_a_log_hazard_ratio(run_r):
    population = ts.GaussianPopulation(
        outcome="survival", n_features=1, n_informative=1, slope=0.8, covariate=True
    )
    sample = population.sample(20_000, np.random.default_rng(0))
    code = """
    fit <- survival::coxph(survival::Surv(y[, 1], y[, 2]) ~ x + z)
    result <- c(coef(fit), fit$concordance[["concordance"]])
    """
    *effects, concordance = run_r(code, y=sample.y, x=sample.x, z=sample.covariates)
    assert effects == pytest.approx([0.8, np.log(2)], abs=0.03)
    limit = population.assess(population.build_best_model())["concordance"]
    assert limit == pytest.approx(concordance, abs=0.006)


@pytest.mark.parametrize("kind", ["survival", "continuous", "multiclass"])
def test_model_without_features_performs_at_chance_level(kind):
    population = ts.GaussianPopulation(**POPULATIONS[kind])
    best = population.build_best_model()
    empty = replace(best, features=best.features[:0], coefficients=best.coefficients[..., :0])
    chance = {metric.name: metric.chance_level for metric in population.describe().metrics}
    if kind == "multiclass":
        empty = replace(empty, intercept=np.log(population.class_shares))
    assert population.assess(empty) == pytest.approx(chance, abs=1e-6)


@pytest.mark.parametrize("learner", ["lasso", "ridge"])
@pytest.mark.parametrize(
    ("outcome", "strength"),
    [("survival", "concordance"), ("continuous", "concordance"), ("multiclass", "auc")],
)
def test_true_curve_rises_towards_requested_strength(learner, outcome, strength):
    population = ts.GaussianPopulation(outcome=outcome, n_features=20, **{strength: 0.8})
    truth = ts.monte_carlo(population, [40, 800], n_repeats=3, learner=learner, n_jobs=1)
    small, large = truth.table[strength]
    assert truth.limit[strength] == pytest.approx(0.8, abs=1e-6)
    assert 0.5 <= small < 0.78 < large < 0.8
    assert ("power" in truth.table) == (learner == "lasso")
    assert population.draw(60, rng=0).outcome.name == outcome


def test_estimator_is_assessed_on_an_independent_test_set():
    """Least squares on p normal features adds (p + 1)/(n - p - 2) of the residual variance."""
    population = ts.GaussianPopulation(outcome="continuous", n_features=10, r2=0.5)
    truth = ts.monte_carlo(population, 60, n_repeats=12, learner=LinearRegression(), n_jobs=1)
    assert truth.table.r2[0] == pytest.approx(1 - 0.5 * (1 + 11 / 48), abs=0.035)


@pytest.mark.parametrize("kind", ["binary", "survival", "multiclass"])
def test_the_forest_learns_every_outcome(kind):
    population = ts.GaussianPopulation(**COMMON_PARAMETERS, **POPULATIONS[kind])
    truth = ts.monte_carlo(population, 100, n_repeats=2, learner="forest", n_jobs=1)
    metric_name = population.describe().primary_metric
    assert 0.65 < truth.table[metric_name][0] < truth.limit[metric_name]


def test_learner_of_unsupported_outcome_raises_input_error():
    population = ts.GaussianPopulation(outcome="continuous")
    with pytest.raises(ts.InputError, match=r"learner=.*'continuous'"):
        ts.monte_carlo(population, learner=LogisticRegression())


def test_dense_count_model_performance_matches_a_test_set():
    population = ts.CountPopulation(n_features=520, fold_change=1.5, library_size=20_000)
    rng, best = np.random.default_rng(0), population.build_best_model()
    sample = population.sample(6000, rng)
    effects = rng.normal(0.1, 0.25, size=520)
    effects[best.features] += best.coefficients
    model = LinearModel(0.0, np.empty(0), sample.features, effects[sample.features])
    scores = sample.x @ model.coefficients
    model, scores = replace(model, intercept=1 - scores.mean()), 1 + scores - scores.mean()
    assert len(model.features) > 500

    assessed = population.assess(model)
    assert assessed["auc"] == pytest.approx(roc_auc_score(sample.y, scores), abs=0.015)
    assert assessed["sensitivity"] == pytest.approx(np.mean(scores[sample.y == 1] > 0), abs=0.02)
    assert assessed["auc"] < population.assess(best)["auc"] - 0.05


@pytest.mark.parametrize(
    ("invalid_arguments", "pattern"),
    [
        ({"censoring": 0.3}, "Did you mean `outcome='survival'`"),
        ({"outcome": "survival", "auc": 0.8}, "`auc=0.8` does not apply"),
        ({"outcome": "continuous", "prevalence": 0.2}, "`prevalence=0.2` does not apply"),
        ({"outcome": "survival", "censoring": 1}, "censoring must be"),
        (
            {"outcome": "continuous", "r2": 0.5, "concordance": 0.7},
            "`concordance=0.7` and `r2=0.5`",
        ),
        ({"outcome": "multiclass", "n_classes": 2}, "n_classes must be between 3 and 20"),
        ({"outcome": "multiclass", "class_shares": [0.5, 0.4, 0.3]}, "sum to 1"),
        ({"outcome": "multiclass", "n_classes": 10}, "n_informative must be at least 10"),
        ({"outcome": "cox"}, "survival"),
    ],
)
def test_invalid_population_raises_input_error(invalid_arguments, pattern):
    with pytest.raises(ts.InputError, match=pattern):
        ts.GaussianPopulation(**invalid_arguments)
