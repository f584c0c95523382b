"""The recommended study and the ranking of learners, against curves in closed form."""

import numpy as np
import pytest

import trainsize as ts
from analytic_results import NO_SIGNAL, build_analytic_result, replace_checks
from trainsize.planning.query import QueryOptions
from trainsize.planning.recommendation import Basis, recommend_study
from trainsize.results.sizing import round_down, round_up


def recommend(*results, **options):
    query = QueryOptions.from_options(**options)
    return recommend_study(results, query.goals, query.plan)


def test_sizes_round_to_two_significant_figures():
    exact = [11, 35, 96, 100, 101, 193, 991, 1001, 12_345]
    assert [round_up(n) for n in exact] == [15, 35, 100, 100, 110, 200, 1000, 1100, 13_000]
    sizes = np.random.default_rng(0).integers(50, 10**6, 500) // np.tile([1, 10, 100, 1], 125) + 50
    for n in sizes:
        assert 0.9 * n < round_down(n) <= n <= round_up(n) < 1.1 * n
        assert round_up(round_up(n)) == round_up(n)


@pytest.mark.parametrize(
    ("options", "basis", "training"),
    [
        ({}, Basis.GOAL, 200),  # 25 * 7.71 = 193
        ({"target": 0.835}, Basis.GOAL, 520),  # 7.71 / 0.015 = 514
        ({"target": 0.6}, Basis.SMALLEST_SIZE, 40),
        ({"target": 0.75, "count_pilot": True}, Basis.PILOT, 150),
        ({"target": 0.9}, Basis.GOAL_UNREACHABLE, None),
        ({"total": 20}, Basis.NO_SPLIT, None),
    ],
)
def test_recommendation_has_basis_and_rounded_size(fit, options, basis, training):
    recommendation = recommend(build_analytic_result(fit), **options)
    assert recommendation.basis is basis
    assert recommendation.training == recommendation.plan.training == training
    assert recommendation.meets_goal == (training is not None)


def test_best_split_is_not_rounded(fit):
    result = build_analytic_result(fit)
    recommendation = recommend(result, total=301, target=0.835)
    assert recommendation.basis is Basis.BEST_SPLIT
    assert recommendation.plan.stages == ts.Fit((result,)).plan(total=301).stages
    assert recommendation.plan.recruit == 301
    assert (recommendation.meets_goal, recommendation.required_training) == (False, 520)


@pytest.mark.parametrize(
    ("ridge", "sizes", "tie_count", "overlap", "crossings"),
    [
        # The lasso's 200 samples give 0.81, which takes scale / (asymptote - 0.81) samples.
        ({"scale": 2.5}, {"ridge": 65, "lasso": 200}, 1, False, []),
        ({"scale": 4.5}, {"ridge": 120, "lasso": 200}, 1, True, []),
        ({"scale": 5.9}, {"ridge": 150, "lasso": 200}, 2, True, []),
        # The curves cross at (30 - 7.71) / (0.9 - 0.85) = 446.
        ({"scale": 30, "asymptote": 0.9}, {"lasso": 200, "ridge": 340}, 1, False, [(450, "ridge")]),
        ({"scale": 7.7, "asymptote": 0.7}, {"lasso": 200, "ridge": None}, 1, False, []),
    ],
)
def test_learners_are_ranked_at_common_target(fit, ridge, sizes, tie_count, overlap, crossings):
    results = build_analytic_result(fit), build_analytic_result(fit, learner="ridge", **ridge)
    recommendation = recommend(*results)
    ranking = recommendation.ranking
    assert ranking.goal.target == 0.81
    ranked = [(candidate.result.learner, candidate.training) for candidate in ranking.candidates]
    assert ranked == list(sizes.items())
    assert recommendation.result is ranking.best.result
    assert (len(ranking.tied), ranking.has_overlapping_intervals) == (tie_count, overlap)
    assert [(crossing.size, crossing.upper.learner) for crossing in ranking.crossings] == crossings


@pytest.mark.parametrize(("total", "learner"), [(300, "lasso"), (3000, "ridge")])
def test_total_selects_best_learner_at_affordable_size(fit, total, learner):
    ridge = build_analytic_result(fit, learner="ridge", scale=30, asymptote=0.9)
    assert recommend(build_analytic_result(fit), ridge, total=total).result.learner == learner


def test_learner_without_signal_is_excluded(fit):
    lasso = replace_checks(fit._result, NO_SIGNAL)
    ridge = build_analytic_result(fit, learner="ridge")
    recommendation = recommend(lasso, ridge)
    assert (recommendation.result, recommendation.training) == (ridge, 200)
    assert (recommendation.ranking, recommendation.excluded) == (None, (lasso,))
    assert recommend(lasso).basis is Basis.NOT_ESTIMABLE
