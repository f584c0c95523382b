"""Pilots that are not estimable, leakage, and invariances, for every method."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import trainsize as ts
from trainsize.methods.eiv.splits import choose_subset_sizes, draw_subsets
from trainsize.methods.resampling import Splitter
from trainsize.outcomes.binary import Binary

METHODS = ["disjoint", "eiv", "learning_curve"]


def estimate_quickly(pilot, method, **options):
    if method == "eiv":
        options["n_bootstraps"] = 4
    return ts.estimate(pilot, method, n_repeats=3, n_jobs=1, **options)


@pytest.mark.parametrize("method", METHODS)
def test_too_few_samples_raise_before_any_fit(method):
    pilot = ts.Pilot(np.random.default_rng(0).normal(size=(60, 9)), np.arange(60) < 11)
    with pytest.raises(ts.InputError, match=r"11 samples.*at least 12.*formula"):
        estimate_quickly(pilot, method, progress=lambda *_: pytest.fail("a fit started"))


@pytest.mark.parametrize("method", METHODS)
def test_smallest_valid_pilot_runs_and_warns_first(method):
    y = np.arange(70) < 12
    x = np.random.default_rng(0).normal(size=(70, 90)) + 2.5 * y[:, None] * (np.arange(90) < 1)
    text = estimate_quickly(ts.Pilot(x, y), method).summary()
    assert text.index("Condition 1") < text.index("Samples")


@pytest.mark.parametrize("method", METHODS)
def test_grouped_replicates_of_noise_have_no_signal(method):
    rng = np.random.default_rng(1)
    patients = np.repeat(np.arange(40), 3)
    x = rng.normal(size=(40, 150))[patients] + 0.5 * rng.normal(size=(120, 150))
    fit = estimate_quickly(ts.Pilot(x, patients % 2, groups=patients), method)
    for metric in ("auc", "accuracy", "slope"):
        size = fit.sample_size(0.05, metric)
        assert (size.n, size.reason) == (None, fit.adequacy[0].sentence)
    assert fit.adequacy[0].code == "no_signal"
    ungrouped = estimate_quickly(ts.Pilot(x, patients % 2, groups=False), method)
    assert ungrouped.adequacy[0].verdict == "pass"  # the leak is real
    assert estimate_quickly(
        ts.Pilot(x, patients % 2), method
    ).reason  # groups are detected by default


@pytest.mark.slow
def test_noise_is_seldom_estimable():
    rng = np.random.default_rng(0)
    pilots = [ts.Pilot(rng.normal(size=(60, 80)), np.arange(60) % 2) for _ in range(30)]
    assert sum(estimate_quickly(pilot, "disjoint").reason is None for pilot in pilots) <= 1


def test_covariate_signal_is_not_attributed_to_features():
    rng, y = np.random.default_rng(0), np.arange(120) % 2
    fit = estimate_quickly(
        ts.Pilot(rng.normal(size=(120, 200)), y, rng.normal(size=120) + 1.5 * y), "disjoint"
    )
    assert "beyond the covariates" in fit.sample_size(0.02).reason
    assert fit.performance(120).auc.iloc[0] > 0.75


@pytest.mark.parametrize("method", METHODS)
def test_separable_classes_have_unbounded_slope(method):
    y = np.arange(80) % 2
    x = np.random.default_rng(0).normal(size=(80, 100)) + 12 * y[:, None] * (np.arange(100) < 3)
    fit = estimate_quickly(ts.Pilot(x, y), method)
    assert fit.adequacy[1].code == "classes_separable"
    assert fit.sample_size(0.1, "slope").reason == fit.adequacy[1].sentence
    assert fit.performance(160).auc.iloc[0] > 0.99
    assert "<svg" in fit.report(metric="slope")
    assert fit.limit.slope == np.inf
    assert fit.performance(100).slope_high[100] == np.inf


@pytest.mark.parametrize("method", METHODS)
def test_result_is_invariant_to_sample_order_and_label_coding(method):
    pilot = ts.GaussianPopulation(n_features=120, covariance="ar1").draw(100, rng=0)
    order = np.argsort(pilot.y)
    first, second = (
        estimate_quickly(pilot, method),
        estimate_quickly(ts.Pilot(pilot.x[order], 1 - pilot.y[order]), method),
    )
    assert first.reason == second.reason
    assert first.performance([100, 300]).to_numpy() == pytest.approx(
        second.performance([100, 300]).to_numpy(), rel=0.01, nan_ok=True
    )


@pytest.mark.parametrize("seed", range(20))
def test_splits_keep_groups_intact_and_both_classes_in_inner_folds(seed):
    rng = np.random.default_rng(seed)
    groups = np.repeat(np.arange(40), rng.integers(1, 5, 40))
    y = np.where(groups < 8 * (seed % 2), rng.integers(2, size=len(groups)), groups >= 28)
    splitter = Splitter(Binary(y), groups, rng)
    halves = draw_subsets(splitter, choose_subset_sizes(len(y), 12), 1, 2)[0]
    splits = [*halves.folds, *halves.bootstraps]
    for split in splits + [splitter.build_split(part) for part in splitter.partition_groups(4)]:
        assert not set(groups[split.rows]) & set(groups[split.test_rows])
        for fold in range(5):
            inside, outside = split.rows[split.folds != fold], split.rows[split.folds == fold]
            assert not set(groups[inside]) & set(groups[outside])
            assert set(y[inside]) == {0, 1}


@pytest.mark.parametrize(
    "options",
    [
        {"method": "lasso"},
        {"cv_loss": "auc"},
        {"l1_ratio": 0},
        {"n_repeats": 0},
        {"n_jobs": 0},
        {"rng": -1},
        {"confidence": 90},
        {"backend": "c"},
    ],
)
def test_invalid_option_is_named(pilot, options):
    with pytest.raises(ts.InputError, match=next(iter(options))):
        ts.estimate(pilot, **options)


@pytest.mark.parametrize("method", METHODS)
def test_failure_applies_to_every_answer(method):
    noise = ts.Pilot(np.random.default_rng(3).normal(size=(60, 80)), np.arange(60) % 2)
    estimate_quickly(noise, method).save("plan.json")
    fit = ts.load("plan.json")
    for table in [
        fit.gain(),
        fit.limit,
        fit.performance([61, 240, np.inf]),
        fit.predictive_values(240),
        fit.share_within(0.02, 240),
    ]:
        assert table.isna().to_numpy().all()
        assert table.attrs["reason"] == fit.reason
    assert (fit.adequacy[0].code, fit.adequacy[0].sentence) == ("no_signal", fit.reason)
    assert fit.sizes()[["n", "low", "high"]].isna().all(axis=None)
    assurance = 0.8 if method == "disjoint" else None
    assert fit.sample_size(target=0.55, assurance=assurance).n is None

    document = json.loads(Path("plan.json").read_text())
    (answers,), (result,) = document["answers"], document["results"]
    assert answers["gain"] is None
    assert set(answers["limit"].values()) == {None}
    curve = result["finding"]["curve"]
    assert max(curve["sizes"]) == 60
    assert {rows[0][-1] for rows in curve["values"].values()} == {None}
    assert not any("Limit" in line.get_label() for line in fit.plot(Figure().add_subplot()).lines)


@pytest.mark.parametrize("method", METHODS)
def test_leaking_feature_is_ranked_first(method):
    rng, y = np.random.default_rng(0), np.arange(60) % 2
    x = pd.DataFrame(rng.normal(size=(60, 50))).add_prefix("gene")
    x["gene7"] += 3 * y
    fit = estimate_quickly(ts.Pilot(x, y), method)
    assert (fit.features.index[0], fit.features.iloc[0]) == ("gene7", 1)
    assert fit.features.is_monotonic_decreasing
    assert "gene7 (100%)" in fit.summary()
    assert "gene7 (100%)" in fit.report()
