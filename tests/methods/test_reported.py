"""Planning from a published AUC."""

import numpy as np
import pytest
from scipy.stats import mannwhitneyu, norm
from sklearn.metrics import roc_auc_score

import trainsize as ts
from studies.calibration import pilots
from studies.measuring import reported
from trainsize.methods.disjoint.meta_model import CurveMetaModel
from trainsize.methods.reported import ReportedStudy


@pytest.fixture(scope="module")
def published():
    return ts.from_reported(auc=0.78, n=90, prevalence=0.5)


def test_constants_match_a_refit():
    fitted, packaged = reported.fit_meta_model(pilots.load_table()), CurveMetaModel.load("reported")
    for name, coefficients in packaged.coefficients.items():
        assert coefficients == pytest.approx(fitted.coefficients[name], abs=2e-3)


def test_predictions_are_unbiased_on_a_held_out_study():
    table = pilots.load_table()
    estimator = reported.fit_meta_model(table[table.study != "metabric"])
    held_out = table.query("study == 'metabric' and origin == 'real' and n <= 240")
    errors, covered = [], []
    for pilot in held_out.dropna(subset="true_4").to_dict("records")[::3]:
        if (study := reported.build_reported_study(pilot)).signal_z >= 1.96:
            estimate, *draws = study.predict_auc_curve(estimator).evaluate(
                "auc", np.array([4 * study.n])
            )[:, 0]
            errors.append(estimate - pilot["true_4"])
            covered.append(np.quantile(draws, 0.05) < pilot["true_4"] < np.quantile(draws, 0.95))
    assert len(errors) > 100
    assert abs(np.mean(errors)) < 0.025
    assert np.mean(covered) > 0.85


def test_signal_z_matches_mann_whitney():
    y = np.arange(80) < 24
    scores = np.random.default_rng(0).normal(0.5 * y)
    test = mannwhitneyu(scores[y], scores[~y], False, "greater", method="asymptotic")
    study = ReportedStudy(roc_auc_score(y, scores), 80, 0.3)
    assert study.signal_z == pytest.approx(norm.isf(test.pvalue))


@pytest.mark.parametrize(("auc", "n"), [(0.65, 40), (0.5, 5000), (0.3, 200)])
def test_nonsignificant_auc_is_not_estimable(auc, n):
    fit = ts.from_reported(auc=auc, n=n, prevalence=0.5)
    assert (fit.adequacy[0].code, fit.adequacy[0].sentence) == ("reported_no_signal", fit.reason)
    assert fit.sizes().n.isna().all()
    assert fit.performance(4 * n).isna().all(axis=None)
    fit.save("plan.json")
    assert fit.reason in " ".join(ts.load("plan.json").summary().split())


@pytest.mark.parametrize("n", [24, 60, 400, 20_000])
def test_prediction_is_monotone_in_the_reported_auc(n):
    estimator = CurveMetaModel.load("reported")
    studies = [ReportedStudy(auc, n, 0.5) for auc in np.linspace(0.52, 1, 49)]
    curves = [study.predict_auc_curve(estimator) for study in studies if study.signal_z >= 1.96]
    predicted = np.array([curve.evaluate("auc", np.array([n, 4 * n]))[0] for curve in curves])
    assert (np.diff(predicted, axis=0) > -1e-3).all()
    assert (predicted[:, 1] > predicted[:, 0]).all()


def test_shrinkage_is_greatest_for_a_small_study():
    small, large = (ts.from_reported(auc=0.8, n=n).performance(n).auc.item() for n in (40, 800))
    assert small < 0.78 < large < 0.82


def test_perfect_auc_is_shrunk_and_flagged():
    fit = ts.from_reported(auc=1, n=40)
    assert 0.9 < fit.performance(160).auc.item() <= 1
    assert fit.limit.slope == np.inf
    assert "leak" in fit.summary()
    assert fit.to_json()


def test_reported_result_supports_the_queries_of_a_pilot(published):
    average, assured = (
        published.sample_size(target=0.78, assurance=level) for level in (None, 0.7)
    )
    assert average.low <= average.n < assured.n
    assert sum(average.per_class) == average.n
    assert published.sensitivity(200, 0.9).notna().all(axis=None)
    assert "calibrated" in published.calibration(200).attrs["reason"]
    published.save("plan.json")
    assert ts.load("plan.json").sizes(assurance=0.7).equals(published.sizes(assurance=0.7))


def test_outputs_warn_of_selection_bias(published):
    (check,) = (check for check in published.adequacy if check.code == "reported_selection_bias")
    for text in (published.summary(), published.report()):
        assert check.sentence in " ".join(text.split())


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"auc": 78}, "auc"),
        ({"auc": np.nan}, "auc"),
        ({"auc": "0.8"}, "auc"),
        ({"auc": True}, "auc"),
        ({"n": 12}, "n must"),
        ({"n": 90.5}, "n must"),
        ({"prevalence": 30}, "prevalence"),
        ({"prevalence": 0.01}, "not in the population"),
        ({"confidence": 95}, "confidence"),
    ],
)
def test_invalid_argument_raises(arguments, cause):
    with pytest.raises(ts.InputError, match=cause):
        ts.from_reported(**({"auc": 0.78, "n": 90, "prevalence": 0.5} | arguments))
