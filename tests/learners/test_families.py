"""The lasso and ridge for every kind of outcome, on every back end, against R's cv.glmnet."""

import contextlib
from dataclasses import dataclass

import numpy as np
import pytest
from scipy.special import expit
from sklearn import metrics

import trainsize as ts
from conftest import report_missing_dependency
from trainsize.learners import ridge
from trainsize.learners.base import Split
from trainsize.learners.glmnet import backends, regression, working_set
from trainsize.learners.glmnet.families import build_family
from trainsize.learners.glmnet.learner import Design
from trainsize.learners.glmnet.regression import Settings
from trainsize.learners.lasso import fit_lasso
from trainsize.learners.registry import choose_learner
from trainsize.learners.ridge import Rotation, fit_ridge
from trainsize.outcomes.base import Outcome
from trainsize.outcomes.binary import Binary
from trainsize.outcomes.continuous import Continuous
from trainsize.outcomes.multiclass import Multiclass
from trainsize.outcomes.survival import TimeToEvent

NON_BINOMIAL_FAMILIES = ["gaussian", "cox", "multinomial"]
FAMILIES = ["binomial", *NON_BINOMIAL_FAMILIES]
CLASSES = ("a", "b", "c")

ORACLE = """
suppressMessages(library(glmnet))
ties <- if ("cox.ties" %in% names(formals(glmnet))) list(cox.ties = "breslow")
compute_reference <- function(x, y, w, folds, ridge_grid, family, q, alpha, loss) {
  factors <- rep(0:1, c(q, ncol(x) - q))
  if (family == "cox") y <- survival::Surv(y[, 1], y[, 2])
  run_fit <- function(f, x, ...) suppressWarnings(do.call(f, c(ties, list(
    x, y, family = family, weights = w, alpha = alpha, penalty.factor = factors, ...
  ))))
  if (alpha > 0) {
    max_penalty <- run_fit(glmnet, x, nlambda = 5, lambda.min.ratio = 0.9, thresh = 1e-12)$lambda[1]
    grid <- max_penalty * (if (nrow(x) < ncol(x)) 0.01 else 1e-4)^(0:59 / 99)
    best <- run_fit(
      cv.glmnet, x, lambda = grid, foldid = folds, type.measure = loss, thresh = 1e-9
    )$lambda.min
  } else {
    # The folds share the training set's standardisation. The final fit below standardises again.
    grid <- ridge_grid * mean(factors)
    centred <- scale(x, colSums(x * w) / sum(w), FALSE)
    standard <- scale(centred, FALSE, sqrt(colSums(centred^2 * w) / sum(w)))
    best <- run_fit(
      cv.glmnet, standard, lambda = grid, foldid = folds, standardize = FALSE, thresh = 1e-9
    )$lambda.min
  }
  stopifnot(best > min(grid))
  fit <- run_fit(glmnet, x, lambda = grid[grid >= best], thresh = 1e-12)
  coefficients <- if (is.list(fit$beta)) fit$beta else list(fit$beta)
  coefficients <- sapply(coefficients, function(beta) beta[, ncol(beta)])
  c(best / mean(factors), coefficients, predict(fit, x, s = best))
}
result <- c()
"""


@dataclass
class Case:
    x: np.ndarray
    outcome: Outcome
    covariates: np.ndarray
    weights: np.ndarray
    folds: np.ndarray

    @property
    def design(self):
        return Design.from_matrix(self.x, self.outcome, self.covariates)

    def tune(self, function, settings):
        rows = np.arange(len(self.x))
        return function(self.design, rows, self.weights, self.folds, settings)

    def train(self, learner, rows=None):
        rows = np.arange(len(self.x)) if rows is None else rows
        split = Split(rows, self.weights[rows], self.folds[rows], rows[:0], returns_model=True)
        return learner.prepare(self.x, self.outcome, self.covariates).train(split)


def make_case(family, n=90, p=300, n_covariates=0, weighted=False, seed=0):
    """Return co-expressed features on different scales. Survival times are heavily tied."""
    rng = np.random.default_rng(seed)
    loadings = rng.normal(size=(3, p))
    loadings[:, :3] = 1  # the informative features share a pathway
    x = rng.normal(size=(n, p)) + 0.5 * rng.normal(size=(n, 3)) @ loadings
    x /= x.std(axis=0)
    covariates = rng.normal(size=(n, n_covariates))
    signal = x[:, :3].sum(axis=1) + 0.5 * covariates.sum(axis=1)
    if family == "binomial":
        outcome = Binary((signal + rng.logistic(size=n) > 0).astype(int))
    elif family == "gaussian":
        outcome = Continuous(500 + 40 * (signal + 1.5 * rng.normal(size=n)))
    elif family == "cox":
        death, loss = rng.exponential(np.exp(-0.7 * signal)), rng.exponential(2, n)
        time = np.ceil(8 * np.minimum(death, loss)) / 8
        outcome = TimeToEvent(np.column_stack([time, death <= loss]))
    else:
        utilities = np.array([signal, 2 * x[:, -1], np.zeros(n)]) + rng.gumbel(size=(3, n))
        outcome = Multiclass(utilities.argmax(axis=0), CLASSES)
    weights = rng.integers(1, 4, n) if weighted else np.ones(n)
    x = x * rng.lognormal(size=p) + 10 * rng.normal(size=p)
    return Case(x, outcome, covariates, weights, rng.permutation(n) % 5)


@pytest.fixture(params=["glmstar", pytest.param("r", marks=pytest.mark.r)])
def backend(request):
    if request.param == "r" and not backends.get_installed_version("r"):
        report_missing_dependency("rpy2", "pip install '.[r]'")
    return backends.choose_backend(request.param)


@pytest.fixture(params=["lasso", "ridge"])
def learner(request):
    return choose_learner(request.param)


COVARIATES_AND_WEIGHTS = {"n_covariates": 2, "weighted": True}
# Each has its case, L1 ratio and loss.
COMPARISONS = {
    **{f"lasso {family}": (make_case(family), 1, "deviance") for family in NON_BINOMIAL_FAMILIES},
    **{
        f"elastic net {family}": (make_case(family, **COVARIATES_AND_WEIGHTS), 0.5, "deviance")
        for family in NON_BINOMIAL_FAMILIES
    },
    "lasso cox tall": (make_case("cox", p=30, **COVARIATES_AND_WEIGHTS), 1, "deviance"),
    "lasso by error rate": (make_case("multinomial", p=30, **COVARIATES_AND_WEIGHTS), 1, "class"),
    **{
        f"ridge {family}": (make_case(family, 60, 100, **COVARIATES_AND_WEIGHTS), 0, "deviance")
        for family in FAMILIES
    },
    "ridge gaussian tall": (make_case("gaussian", 60, 20, **COVARIATES_AND_WEIGHTS), 0, "deviance"),
    "ridge cox tall": (make_case("cox", 60, 20, **COVARIATES_AND_WEIGHTS), 0, "deviance"),
}


def build_ridge_grid(case):
    weights = case.weights / case.weights.sum()
    columns = Rotation(case.design.features, np.arange(len(weights)), weights).columns
    grid = ridge.build_penalty_grid(weights @ columns**2, Settings(exact=True))
    return grid[:65] * build_family(case.outcome).scale


@pytest.fixture(scope="module")
def references(run_r, tmp_path_factory):
    """The penalty, the coefficients and the linear predictors of each, from one run of R."""
    code, arrays = ORACLE, {}
    for k, (case, l1_ratio, loss) in enumerate(COMPARISONS.values()):
        arrays |= {
            f"x{k}": np.hstack([case.covariates, case.x]),
            f"y{k}": case.outcome.y,
            f"w{k}": case.weights,
            f"folds{k}": case.folds + 1,
            f"grid{k}": build_ridge_grid(case),
        }
        options = f"'{case.outcome.family}', {case.covariates.shape[1]}, {l1_ratio}, '{loss}'"
        call = f"compute_reference(x{k}, y{k}, w{k}, folds{k}, grid{k}, {options})"
        code += f"result <- c(result, {call}, Inf)\n"
    with contextlib.chdir(tmp_path_factory.mktemp("r")):
        result = run_r(code, **arrays)
    segments = np.split(result, 1 + np.flatnonzero(np.isinf(result)))
    return {name: values[:-1] for name, values in zip(COMPARISONS, segments[:-1], strict=True)}


def assert_same_fit(model, case, reference, tolerance):
    """Compare coefficients per SD of their feature, and of a continuous outcome."""
    design, unit = case.design, build_family(case.outcome).scale
    (n, q), p = case.covariates.shape, case.x.shape[1]
    n_predictors = len(np.atleast_2d(model.coefficients))
    coefficients, linear = np.split(reference[1:] / unit, [n_predictors * (q + p)])
    coefficients, linear = coefficients.reshape(-1, q + p), linear.reshape(-1, n)

    assert model.penalty == pytest.approx(reference[0], rel=1e-3)  # neighbours differ by 5% or more
    actual = np.zeros((n_predictors, p))
    actual[:, model.features] = model.coefficients / unit
    expected = coefficients[:, q:] * design.scale
    assert np.abs(expected).max() > 3 * tolerance
    assert actual == pytest.approx(expected, abs=tolerance)

    def centre_classes(values):
        """Remove the shift common to all classes, which is not identified."""
        values = np.atleast_2d(values)
        return values - values.mean(axis=0) if n_predictors > 1 else values

    actual = centre_classes(model.covariate_coefficients / unit)
    assert actual == pytest.approx(centre_classes(coefficients[:, :q]), abs=0.01)
    difference = centre_classes(
        (model.compute_scores(design) + model.compute_offsets(design)) / unit - linear
    )
    if case.outcome.family == "cox":  # which has no intercept
        difference -= difference.mean()
    assert difference == pytest.approx(0, abs=0.03)


@pytest.mark.parametrize("name", COMPARISONS)
@pytest.mark.r
def test_penalty_and_coefficients_match_cv_glmnet(references, backend, name):
    case, l1_ratio, loss = COMPARISONS[name]
    tune, tolerance = (fit_lasso, 0.01) if l1_ratio else (fit_ridge, 0.002)
    model = case.tune(tune, Settings(loss, l1_ratio, backend, exact=True))
    assert_same_fit(model, case, references[name], tolerance)


@pytest.mark.parametrize("family", NON_BINOMIAL_FAMILIES)
def test_solution_satisfies_kkt_conditions_for_all_features(family, monkeypatch):
    monkeypatch.setattr(
        working_set, "SPARE_FEATURE_COUNT", 4
    )  # so that the first working sets are wrong
    case = make_case(family, n=120, p=1500, seed=1)
    model = case.tune(fit_lasso, Settings(backend=backends.choose_backend("auto")))
    linear, y = (
        model.compute_scores(case.design) + model.compute_offsets(case.design),
        case.outcome.y,
    )
    if family == "gaussian":
        residuals = y - linear
    elif family == "cox":
        at_risk = (y[:, 0] >= y[:, :1]) * np.exp(linear)
        residuals = y[:, 1] - y[:, 1] @ (at_risk / at_risk.sum(axis=1, keepdims=True))
    else:
        residuals = np.eye(3)[y].T - np.exp(linear) / np.exp(linear).sum(axis=0)
    standard = (case.x - case.x.mean(axis=0)) / case.x.std(axis=0)
    gradients = np.abs(np.atleast_2d(residuals) @ standard).max(axis=0) / 120
    assert len(model.features) > 2
    assert gradients.max() <= 1.03 * model.penalty
    assert gradients[model.features] == pytest.approx(model.penalty, rel=0.05)


@pytest.mark.parametrize("family", FAMILIES)
def test_linear_model_reproduces_predictions_from_unscaled_values(learner, family):
    case = make_case(family, n_covariates=2)
    prediction = case.train(learner, np.arange(70))
    model = prediction.model
    linear = (
        case.x[:, model.features] @ model.coefficients.T
        + case.covariates @ model.covariate_coefficients.T
    )
    assert prediction.linear_predictor == pytest.approx(
        (model.intercept + linear).T, rel=1e-4, abs=1e-4
    )
    assert bool(prediction.coefficients) == (learner.name == "lasso")


def test_binomial_losses_and_intercept_match_scikit_learn():
    rng = np.random.default_rng(0)
    y, weights = (np.arange(80) % 4 == 0).astype(int), rng.dirichlet(np.ones(80))
    log_odds = 2 * y - 1 + rng.normal(size=80)
    family, one_fold = build_family(Binary(y)), ([log_odds[None]], np.ones((1, 80), dtype=bool))
    log_loss = metrics.log_loss(y, expit(log_odds), sample_weight=weights)
    error_rate = 1 - metrics.accuracy_score(y, log_odds > 0, sample_weight=weights)
    assert family.compute_cv_loss(*one_fold, weights, "deviance") == pytest.approx(log_loss)
    assert family.compute_cv_loss(*one_fold, weights, "class") == pytest.approx(error_rate)
    assert expit(family.fit_intercept(weights)) == pytest.approx(weights @ y)


@pytest.mark.parametrize("unit", [1e-12, 1e12])
def test_fit_is_equivariant_to_outcome_units(learner, unit):
    case = make_case("gaussian", n_covariates=1)
    expected = case.train(learner).linear_predictor
    case.outcome = Continuous(unit * case.outcome.y)
    assert case.train(learner).linear_predictor / unit == pytest.approx(expected, rel=1e-5)


def test_ridge_reaches_the_smallest_penalties_on_noiseless_data():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(200, 10)) + 3 * rng.normal(size=(200, 1))
    y = x[:, 0] - x[:, 1]  # no noise, and nothing along the main component
    case = Case(x, Continuous(y), x[:, :0], np.ones(200), np.arange(200) % 5)
    prediction = case.train(choose_learner("ridge"), np.arange(100))
    assert np.std(prediction.linear_predictor - y) < 0.02 * y.std()


def make_degenerate_case(family, rng):
    """Return a few samples, with rare or absent events and classes, ties, constants and copies."""
    n, p = rng.integers(5, 16), rng.choice([1, 2, 40, 200])
    x = rng.choice([rng.normal(size=(n, p)), rng.random((n, p)) < 0.1, np.ones((n, p))])
    rare = (rng.random(n) < rng.choice([0, 0.15, 0.5, 1])).astype(int)
    outcome = {
        "binomial": Binary(rare),
        "gaussian": Continuous(0.1 + rare * rng.normal(size=n)),
        "cox": TimeToEvent(np.column_stack([rng.integers(0, rng.choice([1, 3, 99]), n), rare])),
        "multinomial": Multiclass(rare * rng.integers(1, 3, n), CLASSES),
    }[family]
    covariates = np.column_stack([rare, rng.normal(size=n), np.ones(n)])[:, rng.random(3) < 0.3]
    return Case(x, outcome, covariates, rng.integers(1, 3, n), rng.permutation(n) % 5)


@pytest.mark.parametrize("family", FAMILIES)
def test_degenerate_training_sets_give_finite_predictions(learner, backend, family):
    learner = type(learner)(Settings(l1_ratio=learner.settings.l1_ratio, backend=backend))
    for seed in range(3 if backend == "r" else 25):
        case = make_degenerate_case(family, np.random.default_rng(seed))
        prediction = case.train(learner)
        assert np.isfinite(prediction.linear_predictor).all()
        assert prediction.scores.shape == build_family(case.outcome).shape


@pytest.mark.parametrize("family", FAMILIES)
def test_a_fit_that_fails_at_its_first_penalty_is_an_empty_model(backend, family):
    case = make_case(family, p=30)
    model = regression.Regression(
        build_family(case.outcome), case.covariates, Settings(backend=backend)
    )
    path, linear = model.fit(
        case.x, np.full(90, 1 / 90), np.array([0.002, 0.001]), 1e-5, max_passes=1
    )
    assert path.shape[1] == 1
    assert not path[1:].any()
    assert np.isfinite(linear).all()


def test_unconverged_path_is_truncated_within_the_pass_limit(monkeypatch):
    """As on sparse counts, where a Cox fit can oscillate until its limit on passes."""
    case, settings = make_case("cox"), Settings(backend=backends.choose_backend("auto"))
    converged = case.tune(fit_lasso, settings)
    solve, wasted_passes = backends.load_solver(settings.backend), []

    def solve_partially(problem):
        solved = np.count_nonzero(problem.penalties > 1.5 * converged.penalty)
        if solved < len(problem.penalties):
            wasted_passes.append(problem.max_passes)
        return solve(problem)[:, :solved]

    monkeypatch.setattr(regression, "load_solver", lambda backend: solve_partially)
    model = case.tune(fit_lasso, settings)
    assert 0 < sum(wasted_passes) < regression.GLMNET_MAX_PASSES
    assert len(model.features)
    assert converged.penalty < model.penalty < 2 * converged.penalty


def test_class_absent_from_training_is_never_predicted(learner):
    case = make_case("multinomial")
    prediction = case.train(learner, np.flatnonzero(case.outcome.y != 1))
    assert set(prediction.linear_predictor.argmax(axis=0)) == {0, 2}


@pytest.mark.parametrize("family", ["gaussian", "cox"])
def test_error_rate_loss_requires_classes(family):
    with pytest.raises(ts.InputError, match="has no classes"):
        make_case(family).train(choose_learner("ridge", cv_loss="class"))


def test_the_methods_paragraph_names_the_model(learner):
    sentence = learner.format_description(("age",), "survival")
    assert f"{learner.name} Cox regression" in sentence
    assert "partial likelihood, with age unpenalised" in sentence
    assert "linear regression" in learner.format_description((), "continuous")
