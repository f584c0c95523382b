"""Validation sizes, against pmvalsampsize, closed forms and simulation."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import trainsize as ts
from studies import validation_widths as simulated


def test_sizes_match_pmvalsampsize(shared):
    rows = pd.read_csv(shared / "data/validation_reference.csv").to_dict("records")
    assert len(rows) == 14
    for row in rows:
        expected = {name: row.pop(f"n_{name}") for name in ("auc", "slope", "oe")}
        size = ts.validation_size(**row)
        assert size.by_criterion == pytest.approx(expected, rel=0.005)
        assert size.n == max(size.by_criterion.values())


def test_size_matches_one_recorded_pmvalsampsize_row():
    size = ts.validation_size(auc=0.85, prevalence=0.1)
    assert size.by_criterion == pytest.approx({"auc": 644, "slope": 3449, "oe": 3469}, rel=0.002)


@pytest.mark.parametrize(
    ("draw", "setting", "value"),
    [
        (simulated.draw_binary, 0.3, 0.8),
        (simulated.draw_survival, (0.4, "steady"), 0.7),
        (simulated.draw_survival, (0.8, "steady"), 0.9),
        (simulated.draw_continuous, "skewed", 0.7),
        (simulated.draw_continuous, "skewed", 0.85),
        (simulated.draw_continuous, "heavy", 0.85),
        (simulated.draw_multiclass, ((0.5, 0.3, 0.2), "even"), 0.8),
    ],
)
def test_simulated_interval_widths_match_requested_width(draw, setting, value):
    population = simulated.draw_population(draw, setting, value, 20_000)
    ratios = simulated.simulate_width_ratios(population, 0.1, studies=500)
    expected = dict.fromkeys(ratios, 1.0)
    if "oe" in ratios:  # Riley et al. take the expected cases as fixed, but they follow the risks
        risks = expit(population[1])
        expected["oe"] = np.sqrt(np.mean(risks * (1 - risks)) / (setting * (1 - setting)))
    # An SD from 500 studies has a standard error of 3%.
    assert ratios == pytest.approx(expected, abs=0.1)


def test_size_at_chance_level_matches_null_variance_of_rank_tests():
    """Under the null, Kendall's tau has the variance 4 / 9n, and Wilcoxon's AUC 1 / 12nq(1 - q)."""
    per_variance = (2 * 1.96 / 0.02) ** 2
    for kind in ({"outcome": "continuous"}, {"event_share": 1}):
        size = ts.validation_size(concordance=0.501, concordance_width=0.02, **kind)
        assert size.n == pytest.approx(per_variance / 9, rel=0.01)
    size = ts.validation_size(0.501, 0.2, 0.02)
    assert size.by_criterion["auc"] == pytest.approx(per_variance / (12 * 0.2 * 0.8), rel=0.01)


@pytest.mark.parametrize(
    ("metric", "kind"),
    [
        ("auc", {"prevalence": 0.2, "slope_width": None, "oe_width": None}),
        ("auc", {"class_shares": [5, 3, 2]}),
        ("concordance", {"event_share": 0.2}),
        ("concordance", {"outcome": "continuous"}),
    ],
)
def test_size_decreases_with_performance_and_with_squared_width(metric, kind):
    def compute_size(value, width):
        return ts.validation_size(**{metric: value, f"{metric}_width": width}, **kind).n

    sizes = [compute_size(value, 0.02) for value in np.linspace(0.65, 0.995, 30)]
    assert sizes == sorted(sizes, reverse=True)
    assert compute_size(0.75, 0.02) == pytest.approx(4 * compute_size(0.75, 0.04), rel=0.01)


@pytest.mark.parametrize(
    ("arguments", "n"),
    [
        ({"concordance": 0.95, "outcome": "continuous"}, 30),
        ({"concordance": 0.7, "event_share": 0.2, "concordance_width": 0.5}, 50),
        ({"auc": 0.97, "class_shares": [50, 48, 2]}, 500),
        ({"auc": 0.99, "prevalence": 0.9, "slope_width": None, "oe_width": None}, 100),
    ],
)
def test_size_is_at_least_30_patients_and_10_per_level(arguments, n):
    size = ts.validation_size(**arguments)
    assert size.n == n > size.criteria[0].n
    assert size.diagnostics[0].code == "validation_raised_to_minimum"


def test_criterion_without_width_is_reported_but_not_required():
    size = ts.validation_size(0.93, 0.5, slope_width=None, oe_width=None)
    assert size.n == size.by_criterion["auc"] == 112
    assert size.by_criterion["slope"] > 1500
    assert [criterion.required for criterion in size.criteria] == [True, False, False]
    assert "not required" in repr(size)
    (warning,) = size.diagnostics
    assert (warning.code, warning.values["count"]) == ("few_validation_events", 56)
    assert size.note == warning.sentence


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"auc": 0.8}, "prevalence"),
        ({"concordance": 0.7}, "event_share"),
        ({"concordance": 0.7, "prevalence": 0.3}, "event_share"),
        ({"auc": 0.8, "prevalence": 0.3, "event_share": 0.3}, "for survival"),
        ({"auc": 0.8, "prevalence": 0.3, "outcome": "survival"}, "for survival"),
        ({"auc": 80, "prevalence": 0.3}, "below 1"),
        ({"auc": 0.5, "prevalence": 0.3}, "above 0.5"),
        ({"auc": 0.8, "prevalence": 30}, "prevalence"),
        ({"auc": 0.8, "prevalence": 0.3, "auc_width": 0}, "auc_width"),
        ({"auc": 0.8, "prevalence": 0.3, "auc_width": None}, "auc_width"),
        ({"auc": 0.8, "class_shares": [0.5, 0.5]}, "For two"),
        ({"auc": 0.8, "class_shares": [1, 1, 0]}, "class_shares"),
        ({"auc": 0.8, "class_shares": [0.5, 0.3, 0.1]}, "sum to 0.9"),
        ({"concordance": 0.7, "event_share": 0.3, "auc_width": 0.05}, "concordance_width"),
    ],
)
def test_invalid_argument_raises_input_error(arguments, message):
    with pytest.raises(ts.InputError, match=message):
        ts.validation_size(**arguments)
