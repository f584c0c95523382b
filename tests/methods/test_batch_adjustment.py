"""With batches, performance is what remains within them."""

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import trainsize as ts
from trainsize.outcomes.binary import Binary


def draw_batched_pilot(seed, effect_size, agreement=0.85, n=120, n_batches=2, p=150):
    """Return features with a batch effect, the same without it, the labels and the batches."""
    rng = np.random.default_rng(seed)
    batches = np.arange(n) % n_batches
    y = np.where(rng.random(n) < agreement, batches % 2, 1 - batches % 2)
    clean = rng.normal(size=(n, p))
    clean[:, :4] += effect_size * y[:, None]
    return clean + rng.normal(size=(n_batches, p))[batches], clean, y, batches


def estimate_quickly(pilot, method="disjoint"):
    options = {"n_bootstraps": 4} if method == "eiv" else {}
    return ts.estimate(pilot, method, n_repeats=3, n_jobs=1, **options)


def test_the_auc_counts_only_pairs_within_a_batch():
    rng = np.random.default_rng(0)
    y, batches = rng.integers(2, size=90), rng.integers(3, size=90)
    scores = (y + batches + rng.normal(size=90)).round()
    members = [batches == batch for batch in range(3)]
    expected = np.average(
        [roc_auc_score(y[rows], scores[rows]) for rows in members],
        weights=[y[rows].sum() * (1 - y[rows]).sum() for rows in members],
    )
    assert Binary(y).score_predictions(scores, batches) == pytest.approx(expected)


@pytest.mark.parametrize("method", ["disjoint", "eiv", "learning_curve"])
def test_batch_effect_alone_shows_no_signal_within_batches(method):
    x, _, y, batches = draw_batched_pilot(0, effect_size=0)
    assert (
        estimate_quickly(ts.Pilot(x, y), method).adequacy[0].verdict == "pass"
    )  # the leak is real
    fit = estimate_quickly(ts.Pilot(x, y, batches=batches), method)
    assert fit.adequacy[0].code == "no_signal"
    assert fit.reason == fit.adequacy[0].sentence
    assert "within batches" in fit.reason


@pytest.mark.slow
def test_centring_many_small_batches_leaks_nothing():
    aucs, estimable_count = [], 0
    for seed in range(36):
        x, _, y, batches = draw_batched_pilot(
            seed, effect_size=0, agreement=0.7, n=72, n_batches=12, p=400
        )
        fit = ts.estimate(ts.Pilot(x, y, batches=batches), n_repeats=2, n_jobs=1)
        aucs.append(fit.table.auc.iloc[-1])
        estimable_count += fit.reason is None
    assert np.mean(aucs) == pytest.approx(0.5, abs=0.04)
    assert estimable_count <= 1


def test_estimate_with_batches_matches_performance_without_batch_effect():
    x, clean, y, batches = draw_batched_pilot(1, effect_size=1.2, agreement=0.75, n=240)
    within, ideal = (
        estimate_quickly(ts.Pilot(x, y, batches=batches)),
        estimate_quickly(ts.Pilot(clean, y)),
    )
    for metric in ("auc", "accuracy"):
        assert within.performance(240)[metric].item() == pytest.approx(
            ideal.performance(240)[metric].item(), abs=0.04
        )
    assert set(within.features.index[:4]) == {"0", "1", "2", "3"}


def test_wholly_confounded_pilot_is_not_estimable_and_states_the_reason():
    x, _, y, batches = draw_batched_pilot(0, effect_size=1, agreement=1)
    fit = estimate_quickly(ts.Pilot(x, y, batches=batches))
    assert "confounded" in fit.sample_size(0.02).reason
    assert fit.performance([120, 240]).isna().all(axis=None)
    assert fit.predictive_values(120).isna().all(axis=None)
    assert "confounded" in fit.report()
    fit.save("plan.json")
    assert ts.load("plan.json").summary() == fit.summary()
