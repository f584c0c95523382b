"""scikit-learn's estimators as learners, alone and inside pipelines, searches and ensembles."""

import numpy as np
import pytest
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import ColumnTransformer
from sklearn.decomposition import PCA
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import (
    BaggingClassifier,
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
    StackingClassifier,
    VotingClassifier,
)
from sklearn.feature_selection import RFE, SelectFromModel, SelectKBest, mutual_info_classif
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import (
    FixedThresholdClassifier,
    GridSearchCV,
    ShuffleSplit,
    StratifiedKFold,
    TunedThresholdClassifierCV,
)
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import ExtraTreeClassifier

import trainsize as ts
from trainsize.learners.base import Split
from trainsize.learners.registry import choose_learner
from trainsize.methods.resampling import train_all
from trainsize.parallel.workers import Workers

TRAINING_ROWS, TEST_ROWS = np.arange(120), np.arange(120, 240)
SPLIT = Split(TRAINING_ROWS, np.ones(120), TRAINING_ROWS % 5, TEST_ROWS)


def draw_pilot(n=240, class_count=2, shift=2.5):
    """Return 12 features, of which number 3 + k is shifted in class k."""
    y = np.arange(n) % class_count
    x = np.random.default_rng(0).normal(size=(n, 12))
    x[np.arange(n), 3 + y] += shift
    return ts.Pilot(x, y, outcome="binary" if class_count == 2 else "multiclass")


def prepare_trainer(estimator, pilot):
    return choose_learner(estimator).prepare(pilot.x, pilot.outcome, pilot.covariates)


def train(estimator, pilot):
    return prepare_trainer(estimator, pilot).train(SPLIT)


def estimate(estimator, pilot):
    return ts.estimate(pilot, learner=estimator, n_repeats=2, n_jobs=1)


def wrap_in_search(estimator):
    pipeline = Pipeline([("scale", StandardScaler()), ("model", GaussianNB())])
    return GridSearchCV(pipeline, {"model": [estimator]}, cv=2)


WRAPPERS = {
    "alone": lambda estimator: estimator,
    "pipeline": lambda estimator: make_pipeline(StandardScaler(), estimator),
    "search": wrap_in_search,
    "stack": lambda estimator: StackingClassifier([("base", GaussianNB())], estimator, cv=2),
}


@pytest.mark.parametrize("wrap", [*WRAPPERS.values(), BaggingClassifier], ids=[*WRAPPERS, "bag"])
@pytest.mark.parametrize("class_count", [3, 4])
def test_one_versus_one_svm_gives_a_score_per_class(wrap, class_count):
    pilot = draw_pilot(class_count=class_count)
    actual, expected = (
        train(wrap(SVC(decision_function_shape=shape)), pilot).scores for shape in ("ovo", "ovr")
    )
    assert actual == pytest.approx(expected)
    assert roc_auc_score(pilot.y[TEST_ROWS] == 2, actual[2, TEST_ROWS]) > 0.9


@pytest.mark.parametrize("wrap", WRAPPERS.values(), ids=WRAPPERS)
@pytest.mark.parametrize(
    "estimator",
    [
        FixedThresholdClassifier(LogisticRegression(), threshold=0.1),
        FixedThresholdClassifier(LogisticRegression(), threshold=1.1),
        FixedThresholdClassifier(SVC(), threshold=0.8),
        FixedThresholdClassifier(GaussianNB(), threshold=0.9, pos_label=0),
        TunedThresholdClassifierCV(LogisticRegression(), scoring="recall", cv=2, thresholds=10),
    ],
    ids=["low", "unreachable", "decision function", "class 0", "tuned"],
)
def test_classification_uses_the_estimators_threshold(wrap, estimator):
    pilot = draw_pilot(shift=0.7)
    model = clone(wrap(estimator)).fit(pilot.x[TRAINING_ROWS], pilot.y[TRAINING_ROWS])
    prediction = train(wrap(estimator), pilot)
    np.testing.assert_array_equal(prediction.linear_predictor > 0, model.predict(pilot.x))
    assert roc_auc_score(pilot.y, prediction.scores) > 0.6


def test_table_reports_specificity_at_the_estimators_threshold():
    pilot = draw_pilot(shift=0.5)
    estimator = FixedThresholdClassifier(LogisticRegression(), threshold=0.1)
    assert estimate(estimator, pilot).table.specificity.iloc[-1] < 0.1


@pytest.mark.parametrize("name", ["alone", "search"])
def test_in_place_step_does_not_modify_the_shared_matrix(name):
    pilot = draw_pilot()
    in_place, copying = (
        WRAPPERS[name](make_pipeline(StandardScaler(copy=copy), LogisticRegression()))
        for copy in (False, True)
    )
    trainer = prepare_trainer(in_place, pilot)
    assert trainer.train(SPLIT).linear_predictor == pytest.approx(
        train(copying, pilot).linear_predictor
    )
    np.testing.assert_array_equal(trainer.x, pilot.x)


@pytest.mark.parametrize(
    "estimator",
    [
        CalibratedClassifierCV(SVC(), cv=StratifiedKFold(3, shuffle=True)),
        make_pipeline(StandardScaler(), CalibratedClassifierCV(SVC(), cv=ShuffleSplit(2))),
        wrap_in_search(CalibratedClassifierCV(SVC(), cv=ShuffleSplit(2))),
        wrap_in_search(ExtraTreeClassifier()),
        make_pipeline(SelectKBest(mutual_info_classif, k=6), LogisticRegression()),
    ],
    ids=["splitter", "in pipeline", "in grid", "grid candidate", "score function"],
)
def test_nested_random_states_are_seeded_on_a_copy(estimator):
    pilot, before = draw_pilot(), repr(estimator)
    pilot = ts.Pilot(pilot.x.round(), pilot.y)  # mutual information breaks ties at random
    np.testing.assert_array_equal(train(estimator, pilot).scores, train(estimator, pilot).scores)
    assert repr(estimator) == before


def test_multiclass_stacking_classifier_is_accepted():
    stack = StackingClassifier([("bayes", GaussianNB())], cv=2)
    assert estimate(stack, draw_pilot(90, class_count=3)).table.auc.iloc[-1] > 0.9


class NotANumberClassifier(ClassifierMixin, BaseEstimator):
    def fit(self, x, y):
        return self

    def decision_function(self, x):
        return np.full(len(x), np.nan)


@pytest.mark.parametrize(
    ("estimator", "class_count", "message"),
    [
        (GridSearchCV(SVC(), {"C": [1]}), 2, r"GridSearchCV.* of 8 samples.*n_splits=5"),
        (LogisticRegression(alpha=-1), 2, r"LogisticRegression.*'alpha' parameter"),
        (StandardScaler(), 2, r"StandardScaler.*predict"),
        (NotANumberClassifier(), 2, r"NotANumberClassifier.*NaN"),
        (VotingClassifier([("bayes", GaussianNB())]), 3, r"VotingClassifier.*column per class"),
        (LogisticRegression, 2, r"learner must be .* an instance"),
    ],
)
@pytest.mark.filterwarnings("ignore:The least populated class")
def test_estimator_failure_raises_input_error_with_its_cause(estimator, class_count, message):
    with pytest.raises(ts.InputError, match=message):
        estimate(estimator, draw_pilot(16 * class_count, class_count))


@pytest.mark.parametrize(
    "estimator",
    [
        make_pipeline(SelectKBest(k=2), SVC()),
        make_pipeline(SimpleImputer(), StandardScaler(), SelectKBest(k=2), PCA(1), GaussianNB()),
        make_pipeline(SelectKBest(k=8), RFE(LogisticRegression(), n_features_to_select=2), SVC()),
        make_pipeline(SelectFromModel(LogisticRegression(), max_features=2), GaussianNB()),
        make_pipeline(ColumnTransformer([("kept", StandardScaler(), [4, 3])]), SVC()),
        RFE(LogisticRegression(), n_features_to_select=2),
        wrap_in_search(LogisticRegression(alpha=20, l1_ratio=1, solver="newton-cd")),
    ],
)
def test_selected_features_are_traced_to_the_input(estimator):
    assert set(train(estimator, draw_pilot()).coefficients) == {3, 4}


def test_selection_after_a_projection_is_not_attributed_to_features():
    prediction = train(make_pipeline(PCA(), SelectKBest(k=2), SVC()), draw_pilot())
    assert (prediction.coefficients, prediction.count_features()) == ({}, 12)


def test_fit_reports_a_pipelines_features():
    pilot = draw_pilot()
    fit = estimate(make_pipeline(SelectKBest(k=2), GaussianNB()), pilot)
    assert dict(fit.features) == {pilot.features[3]: 1, pilot.features[4]: 1}
    assert (set(fit.table.features_selected), set(fit.table.empty_fits)) == ({2}, {0})


def test_fit_that_keeps_every_feature_counts_toward_selection_frequencies():
    estimator = LogisticRegression(l1_ratio=1, solver="newton-cd")
    rows = np.arange(240)
    splits = [Split(rows[:n], np.ones(n), rows[:n] % 5, rows[n:]) for n in (10, 240)]
    (fits,) = train_all(prepare_trainer(estimator, draw_pilot(shift=0.2)), [splits], Workers(1))
    assert 0 < len(fits.coefficients[0]) < 12
    assert set(fits.coefficients[1]) == set(range(12))


def test_estimator_that_cannot_split_the_training_set_raises_input_error():
    pilot = draw_pilot(40)
    with pytest.raises(ts.InputError, match=r"HistGradientBoostingClassifier.*min_samples_leaf"):
        estimate(HistGradientBoostingClassifier(max_iter=5), pilot)
    continuous = ts.Pilot(pilot.x, pilot.x[:, 0] + pilot.x[:, 1] + pilot.y, outcome="continuous")
    with pytest.raises(ts.InputError, match="predicts a constant"):
        estimate(make_pipeline(PCA(5), HistGradientBoostingRegressor(max_iter=5)), continuous)
    remedied = HistGradientBoostingClassifier(max_iter=5, min_samples_leaf=3)
    assert estimate(remedied, pilot).table.auc.iloc[-1] > 0.85


@pytest.mark.parametrize(
    "estimator", [DummyClassifier(), LogisticRegression(alpha=20, l1_ratio=1, solver="newton-cd")]
)
def test_empty_models_on_noise_are_reported_as_empty_fits(estimator):
    fit = estimate(estimator, draw_pilot(60, shift=0))
    assert set(fit.table.empty_fits) == {1}
    assert fit.sample_size(0.02).n is None
