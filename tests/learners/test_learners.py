"""Ridge, the forest and scikit-learn's estimators under the default method."""

import numpy as np
import pytest
from sklearn.base import BaseEstimator
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import trainsize as ts
from trainsize.learners import forest


class EarlyEventCentroid(BaseEstimator):
    """Accepts its outcome as scikit-survival's estimators do."""

    def fit(self, x, y):
        early = y["event"] & (y["time"] < np.median(y["time"]))
        self.weights_ = x[early].mean(axis=0) - x[~early].mean(axis=0)
        return self

    def predict(self, x):
        return x @ self.weights_


def build_pilot(family, x, signal, rng):
    """Return a pilot of `x` whose outcome depends on the first two columns of `signal`."""
    n, score = len(signal), signal[:, 0] + signal[:, 1]
    if family == "continuous":
        y = score + rng.normal(size=n)
    elif family == "multiclass":
        utilities = np.column_stack([2 * signal[:, :2], np.zeros(n)]) + rng.gumbel(size=(n, 3))
        y = utilities.argmax(axis=1)
    else:
        time, end = rng.exponential(np.exp(-score)), rng.exponential(2, n)
        y = ts.Survival(np.minimum(time, end), time < end)
    return ts.Pilot(x, y, outcome=family)


def draw_linear_pilot(family):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(150, 6))
    return build_pilot(family, x, x, rng)


@pytest.mark.parametrize(
    ("family", "learner"),
    [
        ("continuous", LinearRegression()),
        ("survival", LinearRegression()),
        ("survival", EarlyEventCentroid()),
        ("multiclass", make_pipeline(StandardScaler(), LogisticRegression())),
        ("multiclass", LinearDiscriminantAnalysis()),
    ],
)
def test_linear_estimators_match_the_lasso_on_few_features(family, learner):
    actual, expected = (
        ts.estimate(draw_linear_pilot(family), learner=model, n_repeats=2, n_jobs=1)
        for model in (learner, "lasso")
    )
    assert actual.table.iloc[-1, 1] == pytest.approx(expected.table.iloc[-1, 1], abs=0.03)
    assert actual.sample_size(0.01, assurance=0.8).n > actual.sample_size(0.01).n


@pytest.mark.parametrize("family", ["survival", "continuous", "multiclass"])
def test_forest_detects_nonlinear_signal_that_the_lasso_misses(family, monkeypatch):
    monkeypatch.setattr(forest, "TREE_COUNT", 10)
    rng = np.random.default_rng(1)
    x = rng.normal(size=(200, 4))
    pilot = build_pilot(family, x, 2 * np.abs(x) - 1.6, rng)
    comparison = ts.compare(pilot, learners=["lasso", "forest"], n_repeats=2, n_jobs=1)
    assert comparison["forest"].performance(200).iloc[0, 0] > 0.65
    assert "No signal" in comparison["lasso"].reason


def test_ridge_needs_fewer_samples_for_many_weak_features_and_the_lasso_for_few():
    rng = np.random.default_rng(2)
    y, x = np.arange(100) % 2, rng.normal(size=(100, 200))
    for shifts, better in [(np.full(200, 0.25), "ridge"), (2.0 * (np.arange(200) == 0), "lasso")]:
        pilot = ts.Pilot(x + np.outer(y, shifts), y)
        comparison = ts.compare(pilot, learners=["lasso", "ridge"], n_repeats=2, n_jobs=1)
        aucs = {name: comparison[name].performance(100).auc[100] for name in ("lasso", "ridge")}
        assert max(aucs, key=aucs.get) == better


def test_estimators_of_the_same_class_get_distinct_labels(pilot):
    learners = [LinearDiscriminantAnalysis(solver="svd", tol=tol) for tol in (1e-4, 0.5)]
    small = ts.Pilot(pilot.x[:, :20], pilot.y)
    sizes = ts.compare(small, learners=learners, n_repeats=2, n_jobs=1).sizes(0.05)
    assert sizes.learner.tolist() == [f"LinearDiscriminantAnalysis {k}" for k in (1, 2)]


def test_compare_validates_every_learner_before_training():
    def fail_on_progress(done, total):
        pytest.fail("training began")

    with pytest.raises(ts.InputError, match=r"cannot fit .*continuous"):
        ts.compare(
            draw_linear_pilot("continuous"),
            learners=["lasso", GaussianNB()],
            progress=fail_on_progress,
        )
    with pytest.raises(ts.InputError, match="'lasso', 'ridge', 'forest'"):
        ts.compare(
            draw_linear_pilot("continuous"),
            learners=["lasso", "boosting"],
            progress=fail_on_progress,
        )


@pytest.mark.parametrize("learner", ["ridge", "forest", GaussianNB()])
def test_dense_model_uses_every_feature_and_is_not_empty(pilot, learner, monkeypatch):
    monkeypatch.setattr(forest, "TREE_COUNT", 5)
    small = ts.Pilot(pilot.x[:, :20], pilot.y)
    table = ts.estimate(small, learner=learner, n_repeats=2, n_jobs=1).table
    assert set(table.empty_fits) == {0}
    assert set(table.features_selected) == {20}
