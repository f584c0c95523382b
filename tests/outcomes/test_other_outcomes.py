"""Survival, continuous and multiclass outcomes, against R and independent implementations."""

import itertools

import numpy as np
import pytest
from scipy.special import softmax
from scipy.stats import kendalltau
from sklearn.metrics import r2_score, roc_auc_score

import trainsize as ts
from outcome_builders import FAMILIES, build_pilot, draw_outcome, estimate_quickly
from trainsize.methods.resampling import Splitter
from trainsize.metrics import AUC, CONCORDANCE
from trainsize.outcomes.base import SampleMetadata
from trainsize.outcomes.continuous import Continuous
from trainsize.outcomes.multiclass import Multiclass, compute_equidistant_accuracy
from trainsize.outcomes.survival import TimeToEvent
from trainsize.stats.ranking import compute_concordance
from trainsize.stats.scores import Predictions, standardise


def get_failure_codes(pilot):
    fit = estimate_quickly(pilot)
    assert fit.reason is not None
    return [check.code for check in fit.adequacy if check.verdict == "fail"]


@pytest.mark.r
def test_concordance_matches_r_with_ties_and_batches(run_r):
    rng = np.random.default_rng(0)
    time, event, batch = rng.integers(0, 25, 300), rng.integers(0, 2, 300), rng.integers(0, 3, 300)
    score = rng.integers(0, 15, 300) - time // 3
    expected = run_r(
        """library(survival)
        result <- c(
          concordance(Surv(time, event) ~ score, reverse = TRUE)$concordance,
          concordance(Surv(time, event) ~ score + strata(batch), reverse = TRUE)$concordance,
          concordance(time ~ score)$concordance)""",
        time=time,
        event=event,
        batch=batch,
        score=score,
    )
    survival, one_batch = TimeToEvent(np.column_stack([time, event])), np.zeros(300)
    actual = [
        survival.score_predictions(score, one_batch),
        survival.score_predictions(score, batch),
        Continuous(time).score_predictions(score, one_batch),
    ]
    assert actual == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize("seed", range(30))
def test_concordance_matches_enumerated_pairs(seed):
    rng = np.random.default_rng(seed)
    n = rng.integers(1, 25)
    values, scores, observed = rng.integers(0, 6, n), rng.integers(0, 5, n), rng.random(n) < 0.6
    pairs = [
        (1 + np.sign(scores[j] - scores[i])) / 2
        for i, j in itertools.permutations(range(n), 2)
        if observed[i] and (values[i] < values[j] or (values[i] == values[j] and not observed[j]))
    ]
    expected = np.mean(pairs) if pairs else np.nan
    assert compute_concordance(values, observed, scores, np.zeros(n)) == pytest.approx(
        expected, nan_ok=True
    )


@pytest.mark.r
def test_martingale_residuals_match_coxph(run_r):
    rng = np.random.default_rng(1)
    x = rng.normal(size=(150, 2))
    y = draw_outcome("survival", x, rng).round(1)
    code = """library(survival)
        result <- residuals(coxph(Surv(y[, 1], y[, 2]) ~ x, ties = "breslow"))"""
    assert TimeToEvent(y).compute_null_residuals(x)[0] == pytest.approx(
        run_r(code, x=x, y=y), abs=0.005
    )


def test_concordance_link_is_median_split_auc():
    score, noise = np.random.default_rng(2).normal(size=(2, 100_000))
    y = score + 1.5 * noise
    linked = CONCORDANCE.apply_link((1 + kendalltau(score, y).statistic) / 2)
    assert AUC.invert_link(linked) == pytest.approx(roc_auc_score(y > 0, score), abs=0.003)
    grid = np.linspace(0.3, 0.97, 20)
    assert CONCORDANCE.invert_link(CONCORDANCE.apply_link(grid)) == pytest.approx(grid)


def test_mean_auc_and_implied_accuracy_match_simulation():
    rng, proportions = np.random.default_rng(3), (0.5, 0.3, 0.2)
    y = rng.choice(3, 40_000, p=proportions)
    x = rng.normal(size=(3, len(y))) + 1.2 * (y == np.arange(3)[:, None])
    linear = np.log(proportions)[:, None] + 1.2 * x
    auc = Multiclass(y, ("a", "b", "c")).score_predictions(linear, np.zeros(len(y)))
    assert auc == pytest.approx(roc_auc_score(y, softmax(linear.T, axis=1), multi_class="ovr"))
    accuracy = np.mean(linear.argmax(axis=0) == y)
    assert compute_equidistant_accuracy(auc, proportions) == pytest.approx(accuracy, abs=0.012)


def test_standardised_scores_are_invariant_to_common_shift():
    linear, mask = np.random.default_rng(3).normal(size=(4, 3, 50)), np.ones((4, 50), dtype=bool)
    against_the_first = linear - linear[:, :1]
    assert standardise(against_the_first, mask) == pytest.approx(standardise(linear, mask))


def test_r2_matches_scikit_learn_and_converges_to_squared_correlation():
    score, noise = np.random.default_rng(4).normal(size=(2, 1, 5000))
    y, halved = (score + noise)[0], score / 2
    predictions = Predictions(halved, halved, np.ones((1, 5000), bool), np.ones(1), np.array([{}]))
    metadata = SampleMetadata(np.empty((5000, 0)), np.arange(5000), np.zeros(5000, int))
    holdout = Continuous(y).assess(predictions, metadata)
    assert holdout.values["r2"] == pytest.approx(r2_score(y, halved[0]), abs=1e-3)

    # Gaussian variables with a concordance of 5/6 have a correlation of sin(pi / 3).
    curve = np.array([[holdout.values["concordance"], 5 / 6]])
    now, limit = holdout.derive_from_primary(curve, 0)["r2"][0]
    assert (now, limit) == pytest.approx((holdout.values["r2"], 0.75), abs=0.01)


@pytest.mark.parametrize("family", FAMILIES)
def test_splits_are_distinct_grouped_and_stratified(family):
    rng = np.random.default_rng(5)
    x, groups = rng.normal(size=(200, 5)), np.arange(200) // 2
    y = draw_outcome(family, x, rng)[2 * groups]
    pilot = build_pilot(family, x, y, groups=groups)
    splitter = Splitter(pilot.outcome, pilot.groups, rng)
    splits = [splitter.build_split(splitter.partition_groups(4)[0]) for _ in range(20)]
    assert len({tuple(split.rows) for split in splits}) == 20
    assert all(set(groups[split.rows]).isdisjoint(groups[split.test_rows]) for split in splits)
    values = y[:, 1] if family == "survival" else y
    standard_error = values.std() * np.sqrt(0.75 / 25)
    assert np.std([values[split.rows].mean() for split in splits]) < 0.6 * standard_error


@pytest.mark.parametrize("family", FAMILIES)
def test_asymptote_interval_covers_true_model_and_fit_round_trips(family):
    rng = np.random.default_rng(6)
    x = rng.normal(size=(200, 30))
    pilot = build_pilot(family, x, draw_outcome(family, x, rng))
    fit, truth = estimate_quickly(pilot), pilot.outcome
    rule = np.vstack([2 * x.T[:2], np.zeros(200)]) if family == "multiclass" else x[:, 0] + x[:, 1]
    name = truth.describe().primary_metric
    best, limit = truth.score_predictions(rule, np.zeros(200)), fit.performance(np.inf).iloc[0]
    assert fit.table[name].iloc[-1] == pytest.approx(best, abs=0.02)
    assert limit[f"{name}_low"] < best < limit[f"{name}_high"] < best + 0.12

    size = fit.sample_size(0.01, assurance=0.8)
    assert size.n > fit.sample_size(0.01).n
    if family == "survival":
        assert size.events == pytest.approx(size.n * truth.event.mean(), rel=0.15)
    if family == "multiclass":
        assert (len(size.per_class), sum(size.per_class)) == (3, size.n)
    fit.save("plan.json")
    assert ts.load("plan.json").summary() == fit.summary()


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("cause", ["covariates", "batches"])
def test_covariate_or_batch_effect_is_not_signal(family, cause):
    rng = np.random.default_rng(7)
    plate = rng.integers(0, 2, 200)
    hidden = rng.normal(size=(200, 2)) if cause == "covariates" else np.outer(plate - 0.5, [1.5, 1])
    x = rng.normal(size=(200, 20)) + np.tile(hidden, 10)
    y = draw_outcome(family, hidden, rng)
    assert estimate_quickly(build_pilot(family, x, y)).reason is None
    adjusted = build_pilot(family, x, y, **{cause: hidden if cause == "covariates" else plate})
    assert get_failure_codes(adjusted) == ["no_signal"]


def test_strong_survival_signal_is_not_over_shrunk():
    population = ts.GaussianPopulation(
        n_features=300, n_informative=3, outcome="survival", concordance=0.78
    )
    true = ts.monte_carlo(population, [300, 600], n_repeats=4, n_jobs=1).table.concordance.iloc[-1]
    rows = [
        estimate_quickly(population.draw(150, rng=k)).performance(600).iloc[0]
        for k in range(20, 26)
    ]
    assert np.mean([row.concordance for row in rows]) == pytest.approx(true, abs=0.03)
    assert sum(row.concordance_low < true < row.concordance_high for row in rows) >= 5


def test_continuous_metrics_are_invariant_to_batch_means():
    rng = np.random.default_rng(8)
    x, plate = rng.normal(size=(120, 20)), np.arange(120) % 3
    y = draw_outcome("continuous", x, rng)
    level, shifted = (
        estimate_quickly(build_pilot("continuous", x, y + step * plate, batches=plate)).table.iloc[
            -1
        ]
        for step in (0, 10)
    )
    assert (shifted.concordance, shifted.r2) == pytest.approx(
        (level.concordance, level.r2), abs=0.03
    )


def test_outcome_constant_within_batches_is_confounded():
    x, plate = np.random.default_rng(9).normal(size=(90, 9)), np.arange(90) % 9
    assert get_failure_codes(build_pilot("continuous", x, plate / 7, batches=plate)) == [
        "batch_confounded"
    ]


def test_class_alone_in_its_batch_is_confounded():
    y = np.arange(90) % 3
    pilot = build_pilot(
        "multiclass", np.random.default_rng(9).normal(size=(90, 9)), y, batches=y == 2
    )
    assert get_failure_codes(pilot) == ["batch_confounded"]


@pytest.mark.parametrize(
    ("family", "y", "message"),
    [
        ("survival", np.column_stack([np.arange(1, 61), np.arange(60) < 11]), "Too few events"),
        (
            "survival",
            np.column_stack([4 + np.arange(60) % 2, np.arange(60) % 2]),
            "two-class label",
        ),
        ("continuous", np.maximum(np.arange(60.0) - 50, 0), "is 0 in all but 9"),
        ("multiclass", np.repeat(["a", "b", "rare"], [25, 25, 10]), r"rare \(10\)"),
    ],
)
def test_uninformative_pilot_raises(family, y, message):
    with pytest.raises(ts.InputError, match=message):
        estimate_quickly(build_pilot(family, np.random.default_rng(10).normal(size=(60, 9)), y))


@pytest.mark.parametrize("family", FAMILIES)
def test_learning_curve_supports_outcome_and_eiv_raises(family):
    rng = np.random.default_rng(11)
    x = rng.normal(size=(120, 12))
    pilot = build_pilot(family, x, draw_outcome(family, x, rng))
    both = ts.compare(pilot, learner="ridge", n_repeats=4, n_jobs=1)
    n, measured = both["disjoint"].table.iloc[-1, :2]
    assert both["learning_curve"].performance(n).iloc[0, 0] == pytest.approx(measured, abs=0.04)
    with pytest.raises(ts.InputError, match=f"only 'binary' outcomes; got '{family}'"):
        ts.estimate(pilot, "eiv")
