"""The formula against published values, R's MKpower, brute force and simulation."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import trainsize as ts
from trainsize.diagnostics import format_message
from trainsize.methods.formula.design import Design


@pytest.mark.parametrize(
    ("variant", "tolerance", "fold_change", "prevalence", "n_features", "n"),
    [  # MKpower 1.1: ssize.pcc(gamma = tolerance, stdFC = fold_change, prev, nrFeatures)
        ("2008", 0.1, 1.6, 0.5, 22_000, 42),
        ("2008", 0.05, 1.0, 0.5, 22_000, 108),
        ("2008", 0.05, 0.6, 0.5, 1_000_000, 354),
        ("2008", 0.1, 2.5, 0.5, 50, 11),
        ("2007", 0.1, 1.0, 0.1, 22_000, 416),
        ("2007", 0.05, 2.0, 0.25, 22_000, 75),
    ],
)
def test_sizes_match_mkpower(variant, tolerance, fold_change, prevalence, n_features, n):
    size = ts.formula(tolerance, fold_change, n_features, prevalence, variant)
    assert size.n == sum(size.per_class) == n


def test_sizes_match_mkpower_reference_table(shared):
    table = pd.read_csv(shared / "data/formula_reference.csv", dtype={"variant": str})
    for row in table.itertuples():
        arguments = row.tolerance, row.fold_change, row.n_features, row.prevalence, row.variant
        assert ts.formula(*arguments).n == row.n


def test_accuracy_matches_hddesign_manual():
    expected = ts.formula_performance(38, 1.2, 500, variant="2008", n_informative=10)
    assert expected.accuracy == pytest.approx(0.9252471, abs=1e-7)
    assert 1 - ts.lowest_error(0.8, 10) == pytest.approx(0.8970484, abs=1e-7)
    assert 1 - ts.lowest_error(0.8, 10, prevalence=0.6) == pytest.approx(0.8999055, abs=1e-7)


@pytest.mark.parametrize("seed", range(8))
def test_search_matches_exhaustive_search_for_printed_variant(seed):
    rng = np.random.default_rng(seed)
    design = Design(rng.uniform(0.9, 2.5), 22_000, rng.uniform(0.1, 0.5), "2008")
    sizes = np.arange(design.min_size, 400)
    passing = design.compute_tolerances(sizes, np.arange(1, 11)).max(axis=1) < 0.08
    assert design.find_size(0.08) == sizes[passing][0]


def test_search_finds_first_passing_size_when_larger_sizes_fail():
    design = Design(1.2, 22_000, 0.1, "2008")
    sizes = np.arange(design.min_size, 120)
    passing = design.compute_tolerances(sizes, np.arange(1, 11)).max(axis=1) < 0.08
    assert design.find_size(0.08) == sizes[passing][0]
    assert not passing[sizes > design.find_size(0.08)].all()


def test_fold_change_from_max_t_accounts_for_unequal_classes():
    reached = ts.tolerance_reached(max_t=8, n=100, n_features=500, prevalence=0.2)
    assert reached.fold_change == pytest.approx(0.8 * 8 * np.sqrt(1 / 20 + 1 / 80))


def simulate_classifier(per_class, fold_change, m, p, prevalence, studies=6000):
    """Select by t, sum with the signs, cut at the midpoint plus k/d; return the best over c."""
    rng, (control_count, case_count), d = np.random.default_rng(0), per_class, fold_change / 2
    degrees_of_freedom, cut = (
        control_count + case_count - 2,
        np.log((1 - prevalence) / prevalence) / 2 / d,
    )
    mean_1 = rng.normal(d, case_count**-0.5, (studies, m))
    mean_0 = rng.normal(-d, control_count**-0.5, (studies, m))
    t = (mean_1 - mean_0) / np.sqrt(
        rng.chisquare(degrees_of_freedom, (studies, m))
        / degrees_of_freedom
        * (1 / control_count + 1 / case_count)
    )
    accuracies = [max(prevalence, 1 - prevalence)]
    for c in np.arange(1, 6.5, 0.1):
        signs = np.sign(t) * (np.abs(t) > c)
        false = rng.binomial(p - m, 2 * stats.t.sf(c, degrees_of_freedom), studies)
        midpoint = (signs * (mean_1 + mean_0) / 2).sum(axis=1)
        midpoint += rng.normal(size=studies) * np.sqrt(
            false * (1 / control_count + 1 / case_count) / 4
        )
        shift, sd = d * signs.sum(axis=1), np.sqrt(np.abs(signs).sum(axis=1) + false + 1e-12)
        sensitivity, specificity = (
            stats.norm.cdf((shift + side * (midpoint + cut)) / sd) for side in (-1, 1)
        )
        accuracies.append(np.mean(prevalence * sensitivity + (1 - prevalence) * specificity))
    return max(accuracies)


@pytest.mark.parametrize(
    ("tolerance", "fold_change", "p", "prevalence"),
    [
        (0.1, 1.6, 22_000, 0.5),
        (0.05, 0.6, 50, 0.5),
        (0.05, 0.8, 22_000, 0.1),
        (0.05, 1.2, 500, 0.7),
    ],
)
def test_averaged_matches_simulation_and_meets_its_tolerance(tolerance, fold_change, p, prevalence):
    size = ts.formula(tolerance, fold_change, p, prevalence)
    worst = ts.formula_performance(size.n, fold_change, p, prevalence).n_informative
    for m in {1, 4, 25, worst}:
        simulated = simulate_classifier(size.per_class, fold_change, m, p, prevalence)
        expected = ts.formula_performance(size.n, fold_change, p, prevalence, n_informative=m)
        assert expected.accuracy == pytest.approx(simulated, abs=0.01)
        assert expected.best_accuracy - simulated < tolerance + 0.004  # simulation error


def test_averaged_variant_is_monotone_where_printed_variant_is_not():
    n = ts.formula(0.05, 0.8, 22_000, 0.1).n
    design = Design(0.8, 22_000, 0.1, "averaged")
    assert ts.formula(0.05, 0.8, 22_000, 0.1, "2008").n == 51 < n
    assert design.compute_worst_tolerance(n - 1) >= 0.05
    assert all(design.compute_worst_tolerance(later) < 0.05 for later in range(n, n + 40, 3))


def test_sensitivity_is_that_of_class_1():
    rare, common = (ts.formula_performance(150, 1.5, 1000, q, n_informative=2) for q in (0.2, 0.8))
    assert rare.sensitivity == pytest.approx(common.specificity)
    assert rare.sensitivity < rare.specificity


def test_edge_cases_have_a_note_or_reason():
    note = ts.formula(0.1, 1, 1000, 0.05, "2008").note
    assert note == format_message("tolerance_met_by_majority")
    unreachable = ts.formula(0.001, 1, 22_000, 0.2, "2008")
    assert unreachable.n is None
    assert unreachable.reason == format_message("formula_unreachable_unbalanced", max_size=10**6)


def test_size_is_not_estimable_when_majority_rule_meets_tolerance():
    for tolerance, prevalence in [(0.1, 0.05), (0.1, 0.1), (0.15, 0.85)]:
        size = ts.formula(tolerance, 1, 1000, prevalence)
        assert size.n is None
        assert size.reason == format_message("tolerance_met_by_majority")
        assert size.plan().reason == size.reason
    grid = ts.formula_grid(0.1, [0.5, 2], 1000, [0.5, 0.1])
    assert grid.isna().to_numpy().tolist() == [[False, True]] * 2
    assert size.reason in grid.attrs["reason"]
    assert "larger class" in size.report()


def test_an_observed_fold_change_is_shrunk():
    assert ts.formula(0.1, 2, 22_000, observed=True).n == ts.formula(0.1, 1.6, 22_000).n


def test_tolerance_reached_from_a_pilot_uses_scipys_max_t(pilot):
    t = np.abs(stats.ttest_ind(pilot.x[pilot.y == 1], pilot.x[pilot.y == 0]).statistic).max()
    direct = ts.tolerance_reached(max_t=t, n=150, n_features=500, prevalence=pilot.y.mean())
    assert ts.tolerance_reached(pilot).max_t == pytest.approx(t)
    assert ts.tolerance_reached(pilot).tolerance == pytest.approx(direct.tolerance)


def test_a_finished_study_is_compared_within_its_batches():
    """The t statistic is that of the class in a regression that also holds the batches."""
    rng = np.random.default_rng(0)
    batches = np.repeat([0, 1, 2], 30)
    y = (rng.random(90) < np.array([0.2, 0.5, 0.8])[batches]).astype(int)
    x = rng.normal(size=(90, 40)) + 5 * batches[:, None]
    terms = np.column_stack([y, np.eye(3)[batches]])
    effects, squares, *_ = np.linalg.lstsq(terms, x, rcond=None)
    t = effects[0] / np.sqrt(squares / (90 - 4) * np.linalg.inv(terms.T @ terms)[0, 0])
    reached = ts.tolerance_reached(ts.Pilot(x, y, batches=batches, scale="none"))
    assert reached.max_t == pytest.approx(np.abs(t).max())
    assert "no evidence" in reached.reason


@pytest.mark.parametrize("variant", ["averaged", "2008", "2007"])
def test_a_study_of_the_formulas_size_reaches_its_tolerance(variant):
    n = ts.formula(0.05, 1.6, 500, 0.25, variant).n
    max_t = 1.6 / 0.8 * np.sqrt(n * 0.25 * 0.75)
    study = {"max_t": max_t, "n": n, "n_features": 500, "prevalence": 0.25, "variant": variant}
    assert ts.tolerance_reached(**study).tolerance == pytest.approx(0.05, abs=0.01)


def test_inapplicable_option_raises_input_error(pilot):
    with pytest.raises(ts.InputError, match="not both"):
        ts.tolerance_reached(pilot, max_t=8)
    size = ts.formula(0.1, 2, 500)
    for method in (size.plan, size.report, partial(size.save_figure, "figure.svg")):
        with pytest.raises(ts.InputError, match="Unknown option 'costs'"):
            method(costs=100)


@pytest.mark.parametrize(
    "invalid_arguments",
    [
        {"tolerance": 0},
        {"fold_change": -1},
        {"n_features": 2.5},
        {"prevalence": 1},
        {"variant": "x"},
        {"tolerance": np.nan},
    ],
)
def test_error_names_invalid_parameter(invalid_arguments):
    with pytest.raises(ts.InputError, match=next(iter(invalid_arguments))):
        ts.formula(**{"tolerance": 0.1, "fold_change": 1, "n_features": 100, **invalid_arguments})


def test_ratio_with_sd_equals_standardised_fold_change():
    """A 4-fold change is 2 on the log2 scale, which is 1.6 SDs of 1.25."""
    standardised = ts.formula(0.1, 1.6, 22_000, 0.3)
    for ratio in (4, 0.25):
        assert ts.formula(0.1, ratio, 22_000, 0.3, sd=1.25).per_class == standardised.per_class
    assert ts.formula_grid(0.1, [4], 22_000, [0.3], sd=1.25).iloc[0, 0] == standardised.n
    assert ts.lowest_error(4, sd=1.25) == ts.lowest_error(1.6)
    by_ratio = ts.formula_performance(80, 4, 22_000, sd=1.25)
    assert by_ratio.accuracy == ts.formula_performance(80, 1.6, 22_000).accuracy
    assert "4-fold" in repr(by_ratio)
    assert "shrunk to 1.28" in str(ts.formula(0.1, 4, 22_000, sd=1.25, observed=True).assumptions)


@pytest.mark.parametrize("variant", ["averaged", "2008", "2007"])
def test_the_formulas_plan_validates_the_auc_of_one_feature(variant):
    """A large study finds that feature, whose AUC is Phi(d / sqrt 2)."""
    size = ts.formula(0.002, 1.5, 1000, variant=variant)
    plan = size.plan(auc_width=0.05)
    assert plan.expected == pytest.approx(0.8556, abs=0.005)
    assert plan.training == size.n
    assert plan.validation == ts.validation_size(plan.expected, 0.5, 0.05).by_criterion["auc"]
    with pytest.raises(ts.InputError, match="no pilot"):
        size.plan(total=300)


@pytest.mark.parametrize("outcome", ["survival", "continuous", "multiclass"])
def test_a_finished_study_must_have_two_classes(outcome):
    pilot = ts.GaussianPopulation(outcome=outcome, n_features=20).draw(90, rng=0)
    with pytest.raises(ts.InputError, match="two classes only"):
        ts.tolerance_reached(pilot)
