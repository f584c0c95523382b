"""The estimates of a fit, and their agreement with its sizes and plots."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import trainsize as ts
from trainsize.outcomes.binormal import SlopeScale
from trainsize.stats.regression import PowerLaw

MARKUP_LABELS = "<script>document.title='ran'</script>", "$x^$ {{ 7*7 }}"


@pytest.fixture(scope="module")
def comparison(pilot):
    x = pd.DataFrame(pilot.x, [f"patient{k}" for k in range(150)])
    labels = ["", *np.array(MARKUP_LABELS)[pilot.y[1:]]]
    return ts.compare(ts.Pilot(x, labels), n_repeats=3, n_bootstraps=5, n_jobs=1)


@pytest.mark.parametrize("metric", ["auc", "accuracy", "slope"])
def test_sizes_invert_performance(fit, metric):
    for n in (100, 333, 2000):
        value = fit.performance(n)[metric].iloc[0]
        assert fit.sample_size(fit.limit[metric] - value, metric).n == pytest.approx(n, abs=1)
        assert fit.sample_size(target=value, metric=metric).n == pytest.approx(n, abs=1)


@pytest.mark.parametrize("prevalence", [0.5, 0.1])
def test_tabulated_rates_match_integration(prevalence):
    scale, slopes = SlopeScale(prevalence), np.geomspace(0.03, 40, 25)
    _, *tabulated = scale.convert_slopes(slopes).values()
    integrated = np.array([scale.compute_rates(slope) for slope in slopes])
    assert np.transpose(tabulated) == pytest.approx(integrated, abs=5e-5)


def test_intervals_are_nested_and_contain_the_estimate(fit):
    wide, narrow = (fit.sample_size(0.02, confidence=level) for level in (0.95, 0.5))
    assert wide.low < narrow.low < narrow.n == sum(narrow.per_class) < narrow.high < wide.high
    expected = fit.performance([50, 150, 600, np.inf])
    assert ((expected.auc_low < expected.auc) & (expected.auc < expected.auc_high)).all()
    assert expected.auc.is_monotonic_increasing


def test_target_above_asymptote_is_unreachable(fit):
    above, near = fit.sample_size(target=0.9999), fit.sample_size(target=fit.limit.auc - 0.01)
    assert above.n is None
    assert "not reachable" in above.reason.lower()
    assert near.high is None
    assert "no upper end" in repr(near)


def test_assured_size_matches_probability_within_tolerance(fit, comparison):
    size = fit.sample_size(0.02, assurance=0.8)
    assert size.n > fit.sample_size(0.02).n
    assert fit.share_within(0.02, size.n).iloc[0] == pytest.approx(0.8, abs=0.02)
    with pytest.raises(ts.InputError, match="disjoint"):
        comparison["eiv"].sample_size(0.02, assurance=0.8)


def test_predictive_values_follow_bayes_rule(fit):
    row = fit.predictive_values(300, prevalence=0.1).iloc[0]
    odds = 0.1 / 0.9 * row.sensitivity / (1 - row.specificity)
    assert row.ppv == pytest.approx(odds / (1 + odds))
    odds_against = 0.9 / 0.1 * row.specificity / (1 - row.sensitivity)
    assert row.npv == pytest.approx(odds_against / (1 + odds_against))
    assert (row.sensitivity + row.specificity) / 2 == pytest.approx(
        fit.performance(300).accuracy.iloc[0], abs=0.01
    )


@pytest.mark.parametrize("arguments", [(0,), (-1,), (np.nan,), (2, "auc"), (0.1, "f1"), ("0.1",)])
def test_invalid_goal_raises(fit, arguments):
    with pytest.raises(ts.InputError):
        fit.sample_size(*arguments)


def test_interrupted_write_preserves_the_existing_file(fit, monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt

    Path("plan.html").write_text("earlier")
    monkeypatch.setattr(os, "fsync", interrupt)
    with pytest.raises(KeyboardInterrupt):
        fit.report("plan.html")
    assert [path.read_text() for path in Path().iterdir()] == ["earlier"]


@pytest.mark.parametrize("kind", ["performance", "tolerance"])
def test_plot_uses_passed_axes_and_escapes_labels(comparison, kind):
    for result in (comparison, comparison["disjoint"], comparison["eiv"]):
        ax = Figure().add_subplot()
        assert result.plot(ax, kind=kind, metric="slope") is ax
        ax.figure.savefig("figure.png")  # "$x^$" would fail as mathematics
        assert MARKUP_LABELS[1] in ax.get_title()
    table = comparison["eiv"].table
    assert ax.lines[0].get_ydata() == pytest.approx(table[kind.replace("performance", "slope")])


def test_infinite_asymptote_leaves_finite_sizes_bounded(pilot, monkeypatch):
    # An error that falls to 0 as 1/sqrt(n), in classes that overlap at every measured size.
    monkeypatch.setattr(PowerLaw, "fit", lambda *_: PowerLaw(0, 2, 0.5))
    fit = ts.estimate(pilot, "learning_curve", n_repeats=3, n_jobs=1)
    table = fit.performance([400, np.inf])
    expected = SlopeScale(pilot.y.mean()).convert_rates("accuracy", np.array([0.9]))["slope"]
    assert table.slope_high.tolist() == pytest.approx([expected.item(), np.inf], rel=0.01)
    assert table.slope[np.inf] == np.inf
