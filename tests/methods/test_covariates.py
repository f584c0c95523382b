"""The covariates alone, and what the features add to them."""

import json
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import norm
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.naive_bayes import GaussianNB

import trainsize as ts
from trainsize.methods.disjoint.covariates_alone import CovariatePerformance, combine_separations

QUICK_OPTIONS = {"n_repeats": 2, "n_jobs": 1}


def draw_two_classes(n, covariate_shift, feature_shift, rng, n_covariates=1):
    """Only the first covariate and the first feature differ between the classes."""
    y = np.arange(n) % 2
    x, covariates = rng.normal(size=(n, 30)), rng.normal(size=(n, n_covariates))
    x[:, 0] += feature_shift * y
    covariates[:, 0] += covariate_shift * y
    return x, y, covariates


def compute_gaussian_auc(*shifts):
    return norm.cdf(np.linalg.norm(shifts) / np.sqrt(2))


@pytest.fixture(scope="module")
def clinical_pilot():
    return ts.Pilot(*draw_two_classes(200, 1.5, 1, np.random.default_rng(0)))


@pytest.fixture(scope="module")
def clinical(clinical_pilot):
    return ts.estimate(clinical_pilot, n_repeats=4, n_jobs=1)


@pytest.fixture(scope="module")
def useless_features():
    return ts.estimate(
        ts.Pilot(*draw_two_classes(200, 1.5, 0, np.random.default_rng(1))), **QUICK_OPTIONS
    )


def test_covariate_curve_matches_simulated_studies():
    """With eight covariates and 48 samples to train on, the curve is far from its asymptote."""
    rng = np.random.default_rng(0)
    _, new_y, new = draw_two_classes(4000, 1, 0, rng, n_covariates=8)

    def simulate_study(n):
        _, y, covariates = draw_two_classes(n, 1, 0, rng, n_covariates=8)
        model = LogisticRegression(alpha=1e-6).fit(covariates, y)
        pairs = (new_y, new), (y, covariates)
        return [roc_auc_score(labels, model.decision_function(x)) for labels, x in pairs]

    small, large = (np.mean([simulate_study(n) for _ in range(60)], axis=0) for n in (48, 240))
    measured = CovariatePerformance(*norm.ppf(small), n_trained=48, effective_size=60)
    predicted = norm.cdf(measured.draw_curves(np.array([48, 240]))[0])
    assert large[0] - small[0] > 0.04
    assert predicted == pytest.approx([small[0], large[0], compute_gaussian_auc(1)], abs=0.012)


@pytest.mark.parametrize("shifts", [(0.5, 1), (1.5, 0.7), (1.2, 1.2)])
def test_combined_separation_matches_closed_form(shifts):
    x, y, covariates = draw_two_classes(20_000, *shifts, np.random.default_rng(0))
    covariate = covariates[:, 0]
    score = x[:, 0] + 0.6 * covariate  # a score that repeats some of the covariate
    residual = score - np.polyval(np.polyfit(covariate, score, 1), covariate)
    parts = [norm.ppf(roc_auc_score(y, values)) for values in (covariate, residual)]
    assert norm.cdf(combine_separations(*parts)) == pytest.approx(
        compute_gaussian_auc(*shifts), abs=0.012
    )


def test_added_value_is_unbiased_and_its_bounds_cover():
    rng, true = np.random.default_rng(0), compute_gaussian_auc(1.2, 1.2) - compute_gaussian_auc(1.2)
    pilots = [ts.Pilot(*draw_two_classes(160, 1.2, 1.2, rng)) for _ in range(10)]
    rows = [ts.estimate(pilot, **QUICK_OPTIONS).added_value(640).iloc[0] for pilot in pilots]
    assert np.mean([row.auc for row in rows]) == pytest.approx(true, abs=0.02)
    assert sum(row.auc_low < true < row.auc_high for row in rows) >= 8


def test_added_value_is_performance_minus_covariates(clinical):
    sizes = [100, 333, 800, np.inf]
    complete, alone = clinical.performance(sizes), clinical.covariates_alone(sizes)
    added = clinical.added_value(sizes)
    assert list(added.columns) == list(alone.columns) == list(complete.columns)
    for metric in ("auc", "accuracy", "slope"):
        assert added[metric].tolist() == pytest.approx((complete - alone)[metric].tolist())
    assert alone.slope_high.tolist() == pytest.approx([0] * len(sizes))
    assert (added.auc > 0).all()


def test_paired_draws_narrow_the_added_value_interval(clinical):
    tables = clinical.performance(800), clinical.covariates_alone(800), clinical.added_value(800)
    complete, alone, added = ((table.auc_high - table.auc_low).item() for table in tables)
    assert added < 0.8 * np.hypot(complete, alone)


def test_added_value_size_inverts_added_value(clinical):
    gain = clinical.added_value(500).auc.item()
    size = clinical.sample_size(added_value=gain)
    assert size.n == pytest.approx(500, rel=0.02)
    assert (size.added_value, size.target) == (gain, None)
    assert "above that of the covariates alone" in repr(size)
    small = clinical.added_value(170).auc.item()
    assert clinical.sample_size(added_value=small, assurance=0.6).n > 170
    assert "added AUC is estimated to level off" in clinical.sample_size(added_value=0.4).reason


def test_covariate_curve_remains_when_features_have_no_signal(useless_features):
    assert "beyond the covariates" in useless_features.reason
    alone = useless_features.covariates_alone([200, 800, np.inf])
    _, y, covariates = draw_two_classes(200, 1.5, 0, np.random.default_rng(1))
    assert alone.auc.tolist() == pytest.approx([roc_auc_score(y, covariates[:, 0])] * 3, abs=0.005)
    assert ((alone.auc_low < alone.auc) & (alone.auc < alone.auc_high)).all()
    added = useless_features.added_value(800)
    assert added.isna().all(axis=None)
    assert added.attrs["reason"] == useless_features.reason
    size = useless_features.sample_size(added_value=0.03)
    assert (size.n, size.reason) == (None, useless_features.reason)


@pytest.mark.parametrize("outcome", ["survival", "continuous", "multiclass"])
def test_every_outcome_has_a_covariate_curve(outcome):
    rng = np.random.default_rng(0)

    def draw(n):
        x, covariate = rng.normal(size=(n, 10)), rng.normal(size=n)
        return x, covariate, covariate + x[:, 0] + rng.normal(size=n)

    x, covariate, value = draw(150)
    _, new_covariate, new_value = draw(5000)
    if outcome == "multiclass":
        y, classes = (np.digitize(values, [-0.75, 0.75]) for values in (value, new_value))
        model = LogisticRegression().fit(new_covariate[:, None], classes)
        risks = model.predict_proba(new_covariate[:, None])
        metric, true = "auc", roc_auc_score(classes, risks, multi_class="ovr")
    else:
        y = value if outcome == "continuous" else ts.Survival(np.exp(-value), np.ones(150))
        metric, true = "concordance", 0.5 + np.arcsin(1 / np.sqrt(3)) / np.pi
    fit = ts.estimate(ts.Pilot(x, y, covariate[:, None], outcome=outcome), **QUICK_OPTIONS)
    alone, added = fit.covariates_alone(600).iloc[0], fit.added_value(600).iloc[0]
    assert alone[f"{metric}_low"] < true < alone[f"{metric}_high"]
    assert added[f"{metric}_low"] > 0
    assert list(alone.index) == list(fit.performance(600).columns)
    assert alone.notna().all()
    for query in (lambda: fit.calibration(600), lambda: fit.sensitivity(600, 0.9)):
        with pytest.raises(ts.InputError, match="two classes"):
            query()


def test_covariate_curve_is_independent_of_the_learner():
    pilot = ts.Pilot(*draw_two_classes(120, 1, 2, np.random.default_rng(0)))
    fits = [
        ts.estimate(pilot, learner=learner, **QUICK_OPTIONS) for learner in ("ridge", GaussianNB())
    ]
    first, second = (fit.covariates_alone(800).auc.item() for fit in fits)
    assert first == pytest.approx(second)
    assert all(fit.added_value(800).notna().all(axis=None) for fit in fits)


def test_lung_cohort_covariates_match_known_auc(shared):
    data = np.load(shared / "data" / "lung_shedden.npz")
    fit = ts.estimate(ts.Pilot(data["x"], data["y"], data["covariates"]), **QUICK_OPTIONS)
    assert fit.covariates_alone(442).auc.item() == pytest.approx(0.676, abs=0.015)


def test_covariate_curve_survives_saving(clinical, useless_features):
    for fit in (clinical, useless_features):
        fit.save("plan.json")
        loaded = ts.load("plan.json")
        assert loaded.covariates_alone([150, 900]).equals(fit.covariates_alone([150, 900]))
        assert loaded.added_value([150, 900]).equals(fit.added_value([150, 900]))
    answers = json.loads(clinical.to_json())["answers"][0]
    assert answers["added_value"][-1]["auc"] == clinical.added_value(800).auc.item()


def test_file_missing_a_covariate_metric_raises(clinical):
    document = json.loads(clinical.to_json())
    del document["results"][0]["finding"]["covariates"]["values"]["auc"]
    Path("plan.json").write_text(json.dumps(document))
    with pytest.raises(ts.InputError, match="damaged"):
        ts.load("plan.json")


def test_missing_covariate_curve_has_a_reason(fit, clinical_pilot):
    for query in (lambda: fit.added_value(300), lambda: fit.sample_size(added_value=0.03)):
        with pytest.raises(ts.InputError, match="No covariates"):
            query()
    other = ts.estimate(clinical_pilot, "eiv", n_bootstraps=3, **QUICK_OPTIONS)
    for table in (other.covariates_alone(300), other.added_value(300)):
        assert table.isna().all(axis=None)
        assert "default method" in table.attrs["reason"]
    assert "default method" in other.sample_size(added_value=0.03).reason
