"""Every back end against R's cv.glmnet, which sees all the features and the whole path."""

import numpy as np
import pytest

import trainsize as ts
from conftest import report_missing_dependency
from trainsize.learners.base import Split
from trainsize.learners.glmnet import backends, working_set
from trainsize.learners.glmnet.backends import Problem, glmstar
from trainsize.learners.glmnet.families import build_family
from trainsize.learners.glmnet.learner import Design
from trainsize.learners.glmnet.regression import CrossValidation, Settings
from trainsize.learners.lasso import fit_lasso
from trainsize.learners.registry import choose_learner
from trainsize.outcomes.binary import Binary

CV_GLMNET = """
suppressMessages(library(glmnet))
q <- settings[3]
factors <- rep(0:1, c(q, ncol(x) - q))
run_fit <- function(f, ...) {
  f(x, y, family = "binomial", weights = w, alpha = settings[1], penalty.factor = factors, ...)
}
start <- suppressWarnings(run_fit(glmnet, nlambda = 5, lambda.min.ratio = 0.9, thresh = 1e-12))
grid <- start$lambda[1] * (if (nrow(x) < ncol(x)) 0.01 else 1e-4)^(0:99 / 99)
loss <- c("deviance", "class")[settings[2]]
cv <- suppressWarnings(run_fit(cv.glmnet, lambda = grid, foldid = folds + 1, type.measure = loss))
fit <- suppressWarnings(run_fit(glmnet, lambda = grid[grid >= cv$lambda.min], thresh = 1e-12))
result <- c(cv$lambda.min / mean(factors), as.vector(coef(fit)[, length(fit$lambda)]))
"""


@pytest.fixture(params=["glmstar", pytest.param("r", marks=pytest.mark.r)])
def backend(request):
    if request.param == "r" and not backends.get_installed_version("r"):
        report_missing_dependency("rpy2", "pip install '.[r]'")
    return backends.choose_backend(request.param)


def make_case(case):
    rng = np.random.default_rng(len(case))
    n, p = (160, 40) if case == "more samples than features" else (90, 900)
    population = ts.GaussianPopulation(n_features=p, covariance="ar1", slope=4, n_factors=3)
    sample = population.sample(n, rng)
    x, y = sample.x * rng.lognormal(size=p) + 100 * rng.normal(size=p), sample.y
    z = rng.normal(size=(n, 2)) + 0.5 * y[:, None] if "covariates" in case else np.empty((n, 0))
    weights = rng.integers(1, 4, n) if "weights" in case else np.ones(n)
    if case == "constant columns":
        x[:, 20:300] = 7.3
        x[5, 200:300] = rng.normal(size=100)  # constant in one fold only
    if case == "separable":
        x[:, 0] += 20 * y * x[:, 0].std()
    return x, y, z, weights, rng.permutation(n) % 5


@pytest.mark.parametrize(
    ("case", "l1_ratio", "loss"),
    [
        ("plain", 1, "deviance"),
        ("error rate", 1, "class"),
        ("weights", 1, "deviance"),
        ("covariates", 1, "deviance"),
        ("elastic net with weights and covariates", 0.4, "deviance"),
        ("constant columns", 1, "deviance"),
        ("separable", 1, "deviance"),
        ("more samples than features", 1, "deviance"),
    ],
)
@pytest.mark.r
def test_penalty_and_coefficients_match_cv_glmnet(run_r, backend, case, l1_ratio, loss):
    x, y, z, weights, folds = make_case(case)
    settings = [l1_ratio, 1 + (loss == "class"), z.shape[1]]
    penalty, intercept, *coefficients = run_r(
        CV_GLMNET, x=np.hstack([z, x]), y=y, w=weights, folds=folds, settings=settings
    )
    design = Design.from_matrix(x, Binary(y), z)
    actual = fit_lasso(
        design, np.arange(len(y)), weights, folds, Settings(loss, l1_ratio, backend, exact=True)
    )

    assert actual.penalty == pytest.approx(penalty, rel=1e-3)  # neighbours differ by 5%
    standardised = np.zeros(x.shape[1])
    standardised[actual.features] = actual.coefficients
    q = z.shape[1]
    assert standardised == pytest.approx(coefficients[q:] * design.scale, abs=0.01)
    assert actual.covariate_coefficients == pytest.approx(coefficients[:q], abs=0.01)
    log_odds = intercept + np.hstack([z, x]) @ coefficients
    assert actual.compute_scores(design) + actual.compute_offsets(design) == pytest.approx(
        log_odds, abs=0.03
    )


@pytest.mark.parametrize("seed", range(6))
def test_solution_satisfies_kkt_conditions_for_all_features(seed, monkeypatch):
    monkeypatch.setattr(
        working_set, "SPARE_FEATURE_COUNT", 4
    )  # so that the first working sets are wrong
    rng = np.random.default_rng(seed)
    population = ts.GaussianPopulation(
        n_features=1500, slope=6, n_factors=4, coexpression=0.7, prevalence=0.3
    )
    sample, n = population.sample(120, rng), 120
    design = Design.from_matrix(sample.x, sample.outcome, sample.covariates)
    classifier = fit_lasso(
        design,
        np.arange(n),
        np.ones(n),
        np.arange(n) % 5,
        Settings(backend=backends.choose_backend("auto")),
    )
    residuals = sample.y - 1 / (
        1 + np.exp(-classifier.compute_scores(design) - classifier.intercept)
    )
    gradients = np.abs(residuals @ (sample.x - sample.x.mean(axis=0))) / sample.x.std(axis=0) / n
    assert gradients.max() <= 1.03 * classifier.penalty
    assert gradients[classifier.features] == pytest.approx(classifier.penalty, rel=0.05)


def test_uncopied_training_set_gives_the_same_model(monkeypatch):
    sample = ts.GaussianPopulation(n_features=900, slope=4).sample(150, np.random.default_rng(0))
    design = Design.from_matrix(sample.x, sample.outcome, sample.covariates)
    rows = np.random.default_rng(1).permutation(150)[:100]
    copied = fit_lasso(design, rows, np.ones(100), np.arange(100) % 5, Settings())
    monkeypatch.setattr(working_set, "MAX_COPIED_CELLS", 0)
    gathered = fit_lasso(design, rows, np.ones(100), np.arange(100) % 5, Settings())
    assert len(copied.features) > 3
    assert gathered.features.tolist() == copied.features.tolist()
    assert gathered.compute_scores(design) == pytest.approx(copied.compute_scores(design))


def test_coarse_folds_choose_penalties_as_well_as_exact_folds():
    """Compare the deviance in new samples, where one step of the grid can cost 0.01."""
    population = ts.GaussianPopulation(n_features=1500, covariance="ar1", n_factors=4, slope=4)
    backend, rng, excess_losses = backends.choose_backend("auto"), np.random.default_rng(0), []
    sample = population.sample(1500, rng)
    design = Design.from_matrix(sample.x, sample.outcome, sample.covariates)
    for rows in np.arange(1500).reshape(15, 100):
        losses = []
        for exact in (False, True):
            settings = Settings(backend=backend, exact=exact)
            model = fit_lasso(design, rows, np.ones(100), np.arange(100) % 5, settings)
            error_log_odds = (model.compute_scores(design) + model.intercept) * (1 - 2 * sample.y)
            losses.append(np.delete(np.logaddexp(0, error_log_odds), rows).mean())
        excess_losses.append(losses[0] - losses[1])
    assert np.mean(excess_losses) == pytest.approx(0, abs=0.003)
    assert np.median(np.abs(excess_losses)) < 0.005


@pytest.mark.parametrize(
    ("deviance", "kept", "continues"),
    [
        ([0.7, 0.6, 0.62, 0.7, 0.8], 3, False),
        ([0.7, 0.72, 0.74, 0.69, 0.6], 5, True),  # a local rise does not stop the path
        ([0.7, 0.72, 0.74], 2, False),
        ([0.7, 0.69], 2, True),  # a rise that vanished once the working set grew
    ],
)
def test_path_stops_early_only_after_deviance_rises(deviance, kept, continues):
    y = np.arange(10) % 2
    folds = CrossValidation(build_family(Binary(y)), np.ones(10), np.arange(10) % 5, Settings())
    assert folds.find_early_stopping_index(np.array(deviance)) == kept
    assert bool(folds.count_remaining_steps(np.array(deviance[:kept]), 5)) == continues


def build_problem(x, y, passes=100_000):
    penalties = np.geomspace(0.3, 0.003, 20)
    return Problem(
        np.asfortranarray(x), y, np.ones(len(y)), np.ones(x.shape[1]), penalties, 1.0, 1e-7, passes
    )


def test_constant_columns_give_an_empty_path(backend):
    assert backends.load_solver(backend)(
        build_problem(np.ones((20, 3)), np.arange(20.0) % 2)
    ).shape == (4, 0)


def test_unconverged_path_keeps_its_earlier_solutions(backend):
    x, y = np.random.default_rng(0).normal(size=(40, 30)), np.arange(40.0) % 2
    full, truncated = (
        backends.load_solver(backend)(build_problem(x, y, passes)) for passes in (100_000, 60)
    )
    assert 0 < truncated.shape[1] < full.shape[1]
    assert truncated == pytest.approx(full[:, : truncated.shape[1]])


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        (8001, "one class"),
        (9001, "one class"),
        (12, "memory"),
        (8888, "too few events"),
        (30000, "too few events"),
        (10001, r"exception in its C\+\+ code"),
        (10002, "undocumented"),
    ],
)
def test_fatal_codes_name_their_cause(code, cause):
    with pytest.raises(RuntimeError, match=cause):
        glmstar.unpack_path(code, 0, *[np.zeros(1)] * 4)


@pytest.mark.parametrize("outcome", ["binary", "continuous", "multiclass", "survival"])
@pytest.mark.parametrize("learner", ["lasso", "ridge"])
def test_back_ends_agree_on_a_single_feature(backend, outcome, learner):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(60, 1))
    latent = 2 * x[:, 0] + rng.normal(size=60)
    y = {
        "binary": (latent > 0).astype(int),
        "continuous": latent,
        "multiclass": np.digitize(latent, [-1, 1]),
        "survival": ts.Survival(np.exp(-latent), rng.random(60) < 0.8),
    }[outcome]
    encoded, rows = ts.Pilot(x, y, outcome=outcome).outcome, np.arange(60)
    split = Split(rows, np.ones(60), rows % 5, rows[:0])
    actual, expected = (
        choose_learner(learner, backend=name).prepare(x, encoded, x[:, :0]).train(split).scores
        for name in (backend, "glmstar")
    )
    assert actual.std() > 0.5
    assert actual == pytest.approx(expected, rel=0.05, abs=0.05)


def test_back_ends_give_the_same_table_in_worker_processes(backend, monkeypatch):
    monkeypatch.setattr("trainsize.parallel.workers.MIN_SECONDS_FOR_PROCESSES", 0)
    monkeypatch.setattr("trainsize.parallel.workers.TIMING_SECONDS", 0)
    pilot = ts.GaussianPopulation(n_features=30, covariance="ar1").draw(80, rng=0)
    default = ts.estimate(pilot, n_repeats=1, n_jobs=1, exact=True)
    other = ts.estimate(pilot, n_repeats=1, n_jobs=2, exact=True, backend=backend)
    assert other.table.to_numpy() == pytest.approx(default.table.to_numpy(), rel=0.02, nan_ok=True)


def test_without_glmnet_the_formula_works_and_estimate_names_the_dependency(pilot, monkeypatch):
    monkeypatch.setattr(backends, "get_installed_version", lambda name: None)
    assert ts.formula(0.1, 1.6, 22_000, variant="2008").n == 42
    with pytest.raises(ts.InputError, match="pip install glmstar"):
        ts.estimate(pilot)


def test_auto_selects_the_only_installed_back_end(backend, monkeypatch):
    monkeypatch.setattr(backends, "get_installed_version", lambda name: name == backend)
    assert backends.choose_backend("auto") == backend
