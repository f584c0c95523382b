"""Metrics and checks of a binary outcome."""

from types import SimpleNamespace

import numpy as np
import pytest
from scipy.special import expit
from sklearn import metrics

from trainsize.learners.registry import choose_learner
from trainsize.methods import adequacy
from trainsize.outcomes.base import HoldoutScores, SampleMetadata
from trainsize.outcomes.binary import Binary
from trainsize.stats.ranking import compute_rates
from trainsize.stats.scores import Predictions

SEVERITIES = {
    "no_signal": "fail",
    "classes_separable": "fail",
    "weak_signal": "warn",
    "condition_1_unmet": "warn",
}
N = 80
Y = (np.arange(N) % 4 == 0).astype(int)
LOG_ODDS = np.random.default_rng(0).normal(size=N) + 2 * Y - 1.5


def build_metadata(n=N, groups=None, batches=None):
    groups = np.arange(n) if groups is None else groups
    return SampleMetadata(
        np.empty((n, 0)), groups, np.zeros(n, int) if batches is None else batches
    )


def test_rates_match_scikit_learn():
    predicted = LOG_ODDS > 0
    expected = [metrics.roc_auc_score(Y, LOG_ODDS), metrics.accuracy_score(Y, predicted)]
    expected += [metrics.recall_score(Y, predicted, pos_label=label) for label in (1, 0)]
    assert compute_rates(LOG_ODDS, Y, 1 - Y) == pytest.approx(expected)
    assert compute_rates(np.full(N, 1e-15), Y, 1 - Y) == pytest.approx(0.5)


def test_null_residuals_without_covariates_are_centred_labels():
    residuals, variances = Binary(Y).compute_null_residuals(np.empty((N, 0)))
    assert (residuals, variances) == (pytest.approx(Y - 0.25, abs=1e-6), pytest.approx(3 / 16))


def test_effective_size_accounts_for_groups_and_batches():
    outcome = Binary(Y)
    assert outcome.compute_effective_size(build_metadata()) == 60
    assert outcome.compute_effective_size(build_metadata(groups=np.arange(N) % 40)) == 30
    assert outcome.compute_effective_size(build_metadata(batches=np.arange(N) % 2)) == 40
    assert outcome.count_groups_by_class(np.arange(N) % 40) == (30, 10)


def test_size_is_split_in_pilot_proportions():
    description = Binary(Y, ("normal", "tumour")).describe()
    assert description.format_level_counts(203) == ["152 normal", "51 tumour"]
    assert description.get_metric("accuracy").chance_level == 0.75
    assert [metric.name for metric in description.ordered_metrics] == ["auc", "accuracy", "slope"]


@pytest.fixture(scope="module")
def holdout():
    """Assess a score with a slope of 2, from a classifier whose cut-off is too high by 1."""
    rng, n = np.random.default_rng(0), 20_000
    score = rng.normal(size=(1, n))
    y = rng.random(n) < expit(2 * score[0])
    held_out = np.ones((1, n), dtype=bool)
    predictions = Predictions(score, 2 * score - 1, held_out, np.array([80]), np.array([{}]))
    return Binary(y.astype(int)).assess(predictions, build_metadata(n))


def test_metrics_match_known_logistic_model(holdout):
    assert holdout.values["slope"] == pytest.approx(2, abs=0.06)
    assert holdout.optimal_cutoff_rates["accuracy"] == pytest.approx(0.778, abs=0.008)
    assert holdout.values["sensitivity"] < 0.6 < 0.9 < holdout.values["specificity"]
    assert holdout.derive_from_errors(np.array(1 - 0.836))["slope"] == pytest.approx(3, abs=0.03)


def test_derived_metrics_start_at_measured_values_and_converge_to_optimal_cutoff(holdout):
    at_slope_4 = float(holdout.scale.convert_slopes(np.array(4.0))["auc"])
    values = holdout.derive_from_primary(np.array([[holdout.values["auc"], at_slope_4]]), 0)
    assert {name: curve[0, 0] for name, curve in values.items()} == pytest.approx(holdout.values)
    assert values["slope"][0, 1] == pytest.approx(4, rel=0.03)
    for name in ("accuracy", "sensitivity", "specificity"):
        assert values[name][0, 1] == pytest.approx(0.871, abs=0.01)


@pytest.mark.parametrize(
    ("auc", "z", "minority_count", "expected"),
    [
        (0.8, 1.97, 39, ["signal_detected", "classes_overlap", "condition_1_met"]),
        (0.8, 1.95, 39, ["no_signal", "classes_overlap", "condition_1_met"]),
        (0.64, 3, 38, ["weak_signal", "classes_overlap", "condition_1_unmet"]),
        (0.66, 3, 39, ["signal_detected", "classes_overlap", "condition_1_met"]),
        (0.999, 9, 39, ["signal_detected", "classes_separable", "condition_1_met"]),
    ],
)
def test_checks_change_at_documented_thresholds(auc, z, minority_count, expected):
    outcome = Binary((np.arange(100) < minority_count).astype(int))
    study = SimpleNamespace(
        outcome=outcome,
        outcome_spec=outcome.describe(),
        metadata=build_metadata(100),
        learner=choose_learner("lasso"),
    )
    diagnostics = adequacy.run_diagnostics(study, HoldoutScores(80, {"auc": auc}, "auc", z))
    assert [check.code for check in diagnostics.checks] == expected
    assert [check.verdict for check in diagnostics.checks] == [
        SEVERITIES.get(code, "pass") for code in expected
    ]
    assert diagnostics.is_extrapolation_invalid == (z < 1.96)
