"""The published method against a second implementation, simulation and the paper."""

import numpy as np
import pytest
from scipy import optimize, stats
from scipy.special import expit

import trainsize as ts
from trainsize.learners.base import Prediction
from trainsize.learners.glmnet.backends import Problem, choose_backend, load_solver
from trainsize.learners.lasso import Lasso
from trainsize.methods import eiv
from trainsize.methods.eiv.box_cox import PRIOR_EXPONENT, BoxCox, fit_box_cox
from trainsize.methods.eiv.splits import choose_subset_sizes, draw_nested_bootstraps, draw_subsets
from trainsize.methods.eiv.tolerances import (
    Tolerances,
    extrapolate_simex,
    fit_simex,
    solve_conditional_score,
)
from trainsize.methods.resampling import EstimationContext, Splitter
from trainsize.outcomes.binormal import SlopeScale
from trainsize.parallel.workers import Workers
from trainsize.results.curve import invert_tolerances
from trainsize.stats import regression

SIMEX_CODES = ("conditional_score_unstable", "conditional_score_averaged")


def get_stability_code(fit):
    return next(check.code for check in fit.adequacy if check.name == "Stability")


def fit_reference_path(x, y, weights, penalties):
    problem = Problem(
        np.array(x, order="F"), y, weights, np.ones(x.shape[1]), penalties, 1.0, 1e-7, 10**5
    )
    return load_solver(choose_backend("auto"))(problem)


def compute_reference_scores(pilot, split):
    """Fit the whole path on all the features, with no screening."""
    x, y, w = pilot.x[split.rows], pilot.y[split.rows].astype(float), split.weights.astype(float)
    centred = x - np.average(x, axis=0, weights=w)
    sd = np.sqrt(np.average(centred**2, axis=0, weights=w))
    penalties = np.abs((w * y) @ centred / sd).max() / w.sum() * np.geomspace(1, 0.01, 100)
    deviance = np.zeros(100)
    for fold in range(5):
        out = split.folds == fold
        path = fit_reference_path(x[~out], y[~out], w[~out], penalties)
        mu = expit(path[0] + x[out] @ path[1:]).clip(1e-5, 1 - 1e-5)
        deviance -= w[out] @ np.log(np.where(y[out, None] == 1, mu, 1 - mu))
    score = pilot.x[split.test_rows] @ fit_reference_path(x, y, w, penalties)[1:, deviance.argmin()]
    return (score - score.mean()) / score.std(ddof=1)


def solve_reference_slope(y, w, variance):
    def evaluate_equations(theta, v):
        a, b = theta
        sufficient = w + y * v * b
        mu = expit(a + b * sufficient - v * b**2 / 2)
        return [np.sum(y - mu), (y - mu) @ (sufficient + (mu - 1) * v * b)]

    theta = [0, 0]
    for v in np.linspace(0, variance, 8):
        theta = optimize.fsolve(evaluate_equations, theta, args=(v,))
    return theta[1]


def compute_reference_error_variance(pilot, bootstraps):
    by_case = {}
    for split in bootstraps:
        subset = frozenset([*split.rows, *split.test_rows])
        for case, score in zip(
            split.test_rows, compute_reference_scores(pilot, split), strict=True
        ):
            by_case.setdefault((subset, case), []).append(score)
    squares = sum(len(scores) * np.var(scores) for scores in by_case.values())
    return squares / sum(len(scores) - 1 for scores in by_case.values())


@pytest.mark.slow
def test_table_matches_a_reference_implementation_on_the_same_splits():
    pilot = ts.GaussianPopulation(n_features=210, n_informative=1, slope=2.5).draw(200, rng=0)
    fit = ts.estimate(pilot, "eiv", n_repeats=1, n_bootstraps=2, exact=True, n_jobs=1, rng=5)
    assert get_stability_code(fit) == "conditional_score_stable"
    assert fit.table.n.tolist() == [round(100 + 200 * k / 12) for k in range(7)]

    splitter = Splitter(pilot.outcome, pilot.groups, np.random.default_rng(5))
    by_size = draw_subsets(splitter, fit.table.n.to_numpy(), 1, 2)
    asymptote = 0
    for k in (6, 3):
        variance = compute_reference_error_variance(pilot, by_size[k].bootstraps)
        y = np.concatenate([pilot.y[split.test_rows] for split in by_size[k].folds])
        w = np.concatenate([compute_reference_scores(pilot, split) for split in by_size[k].folds])
        slope = solve_reference_slope(y, w, 0)
        asymptote = max(asymptote, solve_reference_slope(y, w, variance))
        expected = [slope, variance, asymptote, asymptote - slope]
        assert list(fit.table.iloc[k])[1:] == pytest.approx(expected, rel=0.01)


def test_repeats_are_nested_and_paired_and_bootstrap_every_subset():
    pilot = ts.GaussianPopulation(n_features=10).draw(120, rng=0)
    splitter = Splitter(pilot.outcome, pilot.groups, np.random.default_rng(0))
    sizes = choose_subset_sizes(120, 60)
    by_size = draw_subsets(splitter, sizes, 20, 80)
    assert [len(subsets.pairs) for subsets in by_size] == [50, 10, 10, 10, 10, 10, 50]

    def get_samples(split):
        return {*split.rows, *split.test_rows}

    for n, subsets in zip(sizes, by_size, strict=True):
        assert all(split.weights.sum() == n for split in subsets.bootstraps)
        assert [*map(get_samples, subsets.bootstraps[3::4])] == [
            *map(get_samples, subsets.folds[::5])
        ]
    smallest, whole = by_size[0].folds, by_size[-1].folds
    assert all(set(a.test_rows) < set(b.test_rows) for a, b in zip(smallest, whole, strict=True))
    assert not get_samples(smallest[0]) & get_samples(smallest[5])
    assert len({tuple(split.test_rows) for split in whole}) == len(whole)


def test_nested_bootstraps_have_binomial_counts():
    pilot = ts.GaussianPopulation(n_features=10).draw(100, rng=0)
    splitter = Splitter(pilot.outcome, pilot.groups, np.random.default_rng(0))
    subsets = [np.arange(50), np.arange(100)]
    halves = [draw_nested_bootstraps(splitter, subsets)[0] for _ in range(400)]
    counts = np.array(
        [np.bincount(pilot.groups[split.rows], split.weights, 50) for split in halves]
    )
    frequencies = [np.mean(counts == k) for k in range(4)]
    assert frequencies == pytest.approx(stats.binom.pmf(range(4), 50, 1 / 50), abs=0.01)


@pytest.mark.parametrize("seed", range(3))
def test_splits_keep_groups_intact_and_a_rare_class_in_training(seed):
    groups = np.repeat(np.arange(60), np.arange(60) % 3 + 1)
    y = (groups < 12).astype(int)
    rng = np.random.default_rng(seed)
    splitter = Splitter(ts.Pilot(rng.normal(size=(len(y), 5)), y).outcome, groups, rng)
    for subsets in draw_subsets(splitter, choose_subset_sizes(len(y), 12), 8, 16):
        for split in subsets.folds + subsets.bootstraps:
            assert np.isin(groups, groups[split.rows]).sum() == len(split.rows)
            assert not set(groups[split.rows]) & set(groups[split.test_rows])
            assert len(set(groups[split.rows][y[split.rows] == 1])) >= 2


class NoisyScore:
    """A stub trainer that returns the true score, with error that varies from fit to fit."""

    def __init__(self, score, rng):
        self.score, self.rng = score, rng

    def train(self, split):
        variance = 20 / len(split.rows) * self.rng.gamma(2, 1 / 2)
        scores = self.score + self.rng.normal(scale=variance**0.5, size=len(self.score))
        return Prediction(scores, scores, {0: 1.0})


def test_monte_carlo_error_matches_the_sd_between_seeds():
    pilot = ts.GaussianPopulation(n_features=2, n_informative=1, slope=2).draw(200, rng=0)
    logs, estimated = [], []
    for seed in range(12):
        rng = np.random.default_rng(seed)
        study = EstimationContext(pilot, Lasso.from_options(), Workers(1), rng)
        study.trainer = NoisyScore(pilot.x[:, 0], rng)
        curve = eiv.estimate(study, n_repeats=8, n_bootstraps=24, box_cox="supported").curve
        sizes = invert_tolerances(curve.sizes, curve.compute_tolerances("slope"), 0.1)
        logs.append(np.log(sizes[0]))
        estimated.append(np.log(sizes[1:]).std())
    assert 0.6 < np.mean(estimated) / np.std(logs, ddof=1) < 1.7


@pytest.mark.parametrize("n_covariates", [0, 1])
def test_corrections_recover_a_known_slope(n_covariates):
    rng, n, variance = np.random.default_rng(0), 40_000, 0.1
    z = rng.integers(-1, 2, (n, n_covariates)).astype(float)
    true = rng.normal(size=n) + 0.3 * z.sum(axis=1)
    y = (rng.random(n) < expit(-0.5 + 0.7 * z.sum(axis=1) + 2 * true)).astype(float)
    x = regression.stack_terms(z, true + rng.normal(scale=variance**0.5, size=n))
    assert regression.fit_logistic(x, y, np.ones(n))[-1] < 1.8
    coefficients = [-0.5, *[0.7] * n_covariates, 2]
    assert solve_conditional_score(x, y, variance) == pytest.approx(coefficients, abs=0.06)
    assert extrapolate_simex(fit_simex(x, y, variance, rng.normal(size=n))) == pytest.approx(
        2, abs=0.08
    )


def test_accuracy_matches_the_papers_table_1():
    accuracy = SlopeScale(0.5).convert_slopes(np.array([2, 3, 4, 5]))["accuracy"]
    assert accuracy == pytest.approx([0.778, 0.836, 0.871, 0.894], abs=6e-4)


def test_slope_scale_matches_simulation_with_imbalance_and_a_covariate():
    rng, n = np.random.default_rng(0), 400_000
    z = rng.integers(-1, 2, n)
    w = 0.3 * z / z.std() + np.sqrt(1 - 0.09) * rng.normal(size=n)
    log_odds = -2 + 0.9 * z + 2.5 * w
    y = rng.random(n) < expit(log_odds)
    auc = stats.mannwhitneyu(log_odds[y], log_odds[~y]).statistic / y.sum() / (~y).sum()
    called = log_odds > 0
    expected = [auc, np.mean(called == y), called[y].mean(), 1 - called[~y].mean()]
    assert SlopeScale.from_scores(y, 0.9 * z, w).compute_rates(2.5) == pytest.approx(
        expected, abs=0.004
    )


def test_box_cox_recovers_the_curve_of_section_4_4():
    printed = BoxCox(-0.3434, 105.73, -14.25)
    sizes = np.linspace(74, 147, 7)
    fitted = fit_box_cox(sizes, printed.predict_tolerances(sizes))
    assert np.ceil(fitted.predict_sizes(np.array([0.1, 0.05, 0.02]))).tolist() == [156, 181, 224]
    assert printed.predict_sizes(np.array([0.1, 0.05, 0.02])).round().tolist() == [156, 180, 223]


@pytest.mark.parametrize("exponent", [-1.5, 0.5])
def test_exponent_moves_from_prior_to_data_as_errors_shrink(exponent):
    sizes = np.linspace(150, 300, 7)
    tolerances = BoxCox(exponent, 150, -150).predict_tolerances(sizes)
    exact, intermediate, noisy = (
        fit_box_cox(sizes, tolerances, np.full(7, error)).exponent for error in (1e-4, 0.01, 1.0)
    )
    assert exact == pytest.approx(exponent, abs=0.01)
    assert noisy == pytest.approx(PRIOR_EXPONENT, abs=0.01)
    assert min(exact, noisy) < intermediate < max(exact, noisy)


def test_free_fit_is_the_papers_curve_through_the_table():
    pilot = ts.GaussianPopulation(n_features=100, covariance="ar1").draw(200, rng=0)
    fit = ts.estimate(pilot, "eiv", n_repeats=4, n_bootstraps=12, box_cox="free", n_jobs=1)
    line = fit_box_cox(fit.table.n.to_numpy(), fit.table.tolerance.to_numpy())
    sizes = [size.n for size in fit.sample_size([0.5, 0.2], "slope")]
    assert sizes == pytest.approx(line.predict_sizes(np.array([0.5, 0.2])), rel=0.01)
    with pytest.raises(ts.InputError, match="box_cox must be one of 'supported', 'free'"):
        ts.estimate(pilot, "eiv", box_cox="paper")


@pytest.mark.slow
def test_two_seeds_agree_on_a_pilot_that_needs_simex():
    pilot = ts.GaussianPopulation(n_features=150, covariance="ar1", slope=4).draw(100, rng=0)
    fits = [ts.estimate(pilot, "eiv", n_jobs=1, rng=seed) for seed in (0, 1)]
    assert all(get_stability_code(fit) in SIMEX_CODES for fit in fits)
    first, second = (fit.sample_size(0.2, "slope") for fit in fits)
    assert first.n == pytest.approx(second.n, rel=0.25)
    assert 0 < first.monte_carlo_error < 0.2 * first.n


@pytest.mark.parametrize("log_errors", [None, np.full(7, 0.1)])
def test_increasing_tolerance_gives_no_curve(log_errors):
    assert fit_box_cox(np.linspace(50, 100, 7), np.linspace(0.2, 0.6, 7), log_errors) is None


def build_tolerances(agreement):
    return Tolerances.from_statistics(np.array([[2, 0.2, 1, agreement], [2.2, 0.1, 0.5, 0.8]]))


def test_guideline_1_is_continuous_in_the_agreement():
    assert build_tolerances(0.8).tolerance == pytest.approx([1 / 0.8, 0.5 / 0.8])
    assert build_tolerances(0).tolerance == pytest.approx([1, 0.5])
    path = [build_tolerances(agreement).tolerance for agreement in np.linspace(0, 0.8, 161)]
    assert np.abs(np.diff(path, axis=0)).max() < 0.04


def test_subset_asymptote_is_floored_at_the_pilots():
    tolerances = Tolerances.from_statistics(np.array([[0.6, 0.5, 0.4, 0], [1.5, 0.4, 0.8, 0]]))
    assert tolerances.tolerance == pytest.approx([1.7, 0.8])


def test_large_pilots_use_sevenths():
    assert choose_subset_sizes(700, 350).tolist() == [100, 200, 300, 400, 500, 600, 700]


@pytest.mark.slow
def test_prostate_cohort_matches_the_paper(shared):
    data = np.load(shared / "data/prostate.npz")
    fit = ts.estimate(ts.Pilot(data["x"], data["y"]), "eiv")
    sizes, last = fit.sizes([0.3, 0.5], metric="slope"), fit.table.iloc[-1]
    assert sizes.n.tolist() == pytest.approx([119, 103], rel=0.25)
    assert last.slope == pytest.approx(3.55, rel=0.1)
    assert last.limit_slope == pytest.approx(4.16, rel=0.15)


@pytest.mark.slow
def test_lymphoma_cohort_falls_back_to_simex(shared):
    data = np.load(shared / "data/dlbcl_gcb.npz")
    fit = ts.estimate(ts.Pilot(data["x"], data["y"]), "eiv", n_repeats=4, n_bootstraps=10)
    assert get_stability_code(fit) in SIMEX_CODES
