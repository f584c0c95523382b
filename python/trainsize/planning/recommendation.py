"""Choose the one study to recommend: its learner, its round sizes, and the alternatives."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto

import numpy as np

from trainsize.arrays import Array
from trainsize.methods.formula.design import Assumptions
from trainsize.metrics import Metric
from trainsize.options import MAX_SIZE, PlanOptions
from trainsize.planning.case_share import get_pilot_position
from trainsize.planning.plan import (
    Plan,
    build_plan,
    describe_formula_outcome,
    find_plan_failure,
    plan_at_size,
    plan_formula_study,
    plan_study,
)
from trainsize.planning.recruitment import Recruitment, Stage, interpolate_estimate
from trainsize.results import sizing, tables
from trainsize.results.curve import UncertaintyType, compute_bounds
from trainsize.results.goals import SENSITIVITY, Goal, GoalOptions
from trainsize.results.records import Result, SampleSize, Source
from trainsize.results.sizing import (
    is_reliable,
    list_round_sizes,
    round_required_size,
    round_up,
    round_within_curve,
)
from trainsize.results.tables import Estimates

TARGET_STEP = 0.01  # a derived common target is a multiple of this
MIN_CROSSING_FRACTION = 0.25  # of the margin; smaller differences do not count as a crossing

ALTERNATIVE_ASSURANCE = 0.8
ALTERNATIVE_ADDED_VALUE = 0.03
MAX_DEFAULT_ALTERNATIVES = 3


@dataclass(frozen=True)
class Candidate:
    """One design's exact `size` and round `training` size for the common goal.

    `expected`, `low` and `high` are its performance at the ranking's `comparison_size`.
    """

    result: Result
    size: SampleSize
    training: int | None
    expected: float
    low: float
    high: float


@dataclass(frozen=True)
class Crossing:
    """Beyond `size`, the curve of `upper` lies above that of `lower`."""

    size: int
    upper: Result
    lower: Result


@dataclass(frozen=True)
class LearnerRanking:
    """The `candidates`, best first, for one `goal`.

    `comparison_size` is where the best reaches the goal, or else the largest reliable size. One
    pilot cannot establish a difference below `margin`, which is about the error of a predicted
    gain.
    """

    goal: Goal
    candidates: tuple[Candidate, ...]
    comparison_size: float
    margin: float
    crossings: tuple[Crossing, ...]

    @property
    def best(self) -> Candidate:
        return self.candidates[0]

    @property
    def tied(self) -> list[Candidate]:
        """The candidates that are not worse than the best by `margin`, including the best."""
        threshold = self.best.expected - self.margin
        return [candidate for candidate in self.candidates if candidate.expected > threshold]

    @property
    def has_overlapping_intervals(self) -> bool:
        """Whether the intervals of the best two candidates overlap."""
        return self.best.low < self.candidates[1].high


class Basis(Enum):
    """What decided the training size, or why there is none."""

    GOAL = auto()
    SMALLEST_SIZE = auto()  # the smallest size measured already meets the goal
    PILOT = auto()  # the counted pilot exceeds the size for the goal
    BEST_SPLIT = auto()
    NOT_ESTIMABLE = auto()
    GOAL_UNREACHABLE = auto()
    NO_SPLIT = auto()


@dataclass(frozen=True)
class Recommendation:
    """The study recommended for `result`, which was chosen among `results`.

    `size` is the exact answer to the goal; `training` and `plan` are rounded. An outcome without a
    validation model has a `training` size and no plan. `ranking` compares the estimable learners,
    and `excluded` are the others.
    """

    result: Result
    results: tuple[Result, ...]
    goal_options: GoalOptions
    plan_options: PlanOptions
    size: SampleSize
    training: int | None
    plan: Plan
    ranking: LearnerRanking | None
    excluded: tuple[Result, ...]

    @property
    def goal(self) -> Goal:
        return self.goal_options.get_primary_goal(self.result.outcome)

    @property
    def metric(self) -> Metric:
        """The goal's metric if it is estimable, and otherwise the primary one."""
        is_unavailable = sizing.get_goal_failure_reason(self.result, self.goal)
        return self.result.outcome.get_metric() if is_unavailable else self.goal.metric

    @property
    def interval(self) -> str:
        return self.result.curve.format_interval(
            self.goal_options.confidence or self.result.confidence
        )

    @property
    def required_training(self) -> int | None:
        """The round size that meets the goal, whatever the resources."""
        return round_required_size(self.result, self.size)

    @property
    def basis(self) -> Basis:
        if not self.result.is_estimable:
            return Basis.NOT_ESTIMABLE
        if self.plan_options.is_constrained:
            return Basis.BEST_SPLIT if self.training else Basis.NO_SPLIT
        if self.training is None:
            return Basis.GOAL_UNREACHABLE
        if self.training != self.required_training:
            return Basis.PILOT
        return Basis.SMALLEST_SIZE if self.size.n is None else Basis.GOAL

    @property
    def meets_goal(self) -> bool:
        required = self.size.n or self.size.met_at
        return required is not None and required <= (self.training or 0)

    @property
    def can_train_on_pilot(self) -> bool:
        """Whether the pilot, which the plan does not count, is a large enough training set."""
        if self.result.source is not Source.PILOT or self.plan_options.count_pilot:
            return False
        return self.training is not None and self.training <= (get_pilot_position(self.result) or 0)

    @property
    def has_several_learners(self) -> bool:
        return len({result.learner for result in self.results}) > 1

    def estimate_performance(self, metric: Metric, sizes: Sequence[float]) -> Estimates:
        """Return a table that has `metric`, with bounds at the requested confidence."""
        result, goal_options = self.result, self.goal_options
        if metric.name == SENSITIVITY and goal_options.specificity:
            return tables.estimate_sensitivity(
                result, sizes, goal_options.specificity, goal_options.confidence
            )
        return tables.estimate_performance(result, sizes, goal_options.confidence)


def rank_learners(results: Sequence[Result], goal_options: GoalOptions) -> LearnerRanking | None:
    """Rank the learners of the first estimable method, or return None if there are not two."""
    goal = goal_options.get_primary_goal(results[0].outcome)
    estimable = [
        result
        for result in results
        if result.is_estimable and not sizing.get_goal_failure_reason(result, goal)
    ]
    learners = [result for result in estimable if result.method == estimable[0].method]
    if len(learners) < 2:
        return None
    first = learners[0]
    if goal.target is None:
        goal = _derive_common_goal(first, goal)

    sizes = {result: sizing.compute_sample_size(result, goal) for result in learners}
    training = {result: round_required_size(result, size) for result, size in sizes.items()}
    low = max(result.curve.sizes[0] for result in learners)
    high = min(sizing.MAX_RELIABLE_MULTIPLE * (first.pilot_size or 0), MAX_SIZE)
    min_training = min(filter(None, training.values()), default=None)
    comparison_size = float(max(min_training, low) if min_training else high)

    candidates = []
    for result in learners:
        draws = _interpolate_draws(result, goal, [comparison_size])[:, 0]
        performance = map(float, compute_bounds(draws, goal_options.confidence or first.confidence))
        candidates.append(Candidate(result, sizes[result], training[result], *performance))
    candidates.sort(key=lambda candidate: (candidate.training or math.inf, -candidate.expected))
    margin = float(np.median(goal.metric.default_tolerances))
    best, *others = (candidate.result for candidate in candidates)
    grid = list_round_sizes(low, high)
    crossings = [_find_crossing(best, other, goal, grid, margin) for other in others]
    return LearnerRanking(
        goal, tuple(candidates), comparison_size, margin, tuple(filter(None, crossings))
    )


def list_excluded_learners(results: Sequence[Result]) -> list[Result]:
    """List the results of the first estimable method that are not themselves estimable."""
    method = next((result.method for result in results if result.is_estimable), None)
    return [result for result in results if result.method == method and not result.is_estimable]


def recommend_study(
    results: Sequence[Result], goal_options: GoalOptions, plan_options: PlanOptions
) -> Recommendation:
    """Choose the result to plan from, and its study."""
    ranking = rank_learners(results, goal_options)
    result = _choose_result(results, ranking, goal_options, plan_options)
    size = sizing.compute_primary_size(result, goal_options)
    training, plan = _choose_study(result, size, goal_options, plan_options)
    excluded = tuple(list_excluded_learners(results))
    return Recommendation(
        result, tuple(results), goal_options, plan_options, size, training, plan, ranking, excluded
    )


def recommend_formula_study(
    size: SampleSize, assumptions: Assumptions, plan_options: PlanOptions
) -> Plan:
    """Return the formula's plan at round sizes."""
    exact = plan_formula_study(size, assumptions, plan_options)
    if exact.training is None or exact.validation is None:
        return exact
    training = round_up(exact.training)
    rounded = plan_formula_study(replace(size, n=training), assumptions, plan_options)
    if rounded.expected is None or rounded.validation is None:
        return rounded
    recruitment = Recruitment(describe_formula_outcome(assumptions), plan_options)
    validation = round_up(max(exact.validation, rounded.validation))
    return build_plan(recruitment, training, rounded.expected, validation)


def plan_rounded_study(
    result: Result,
    goal_options: GoalOptions,
    plan_options: PlanOptions,
    training: int,
    min_validation: int = 0,
) -> Plan:
    """Plan the study with `training` samples and a round validation set."""
    exact = plan_at_size(result, goal_options, plan_options, training)
    if exact.validation is None:
        return exact
    validation = round_up(max(exact.validation, min_validation))
    return plan_at_size(result, goal_options, plan_options, training, validation)


def build_stages_by_size(
    recommendation: Recommendation, sizes: Sequence[int]
) -> list[tuple[Stage, Stage]]:
    """Build the training and validation stages at each training size, if there can be a plan.

    Validation is resized and rounded, unless a budget or a total has fixed it.
    """
    result, plan_options = recommendation.result, recommendation.plan_options
    if find_plan_failure(result):
        return []
    recruitment = Recruitment.from_result(result, plan_options)
    estimates = interpolate_estimate(result.curve, result.outcome.primary_metric, np.array(sizes))
    stages = []
    for n, expected in zip(sizes, estimates.tolist(), strict=True):
        training, validation = build_plan(recruitment, n, expected).stages
        is_fixed = plan_options.is_constrained or n == recommendation.training
        size = (is_fixed and recommendation.plan.validation) or round_up(validation.n)
        stages.append((training, recruitment.exclude_pilot().build_stage(validation.name, size)))
    return stages


def list_alternative_goals(recommendation: Recommendation) -> list[Goal]:
    """List the requested goals that did not decide the size, or else a few default ones."""
    result = recommendation.result
    if not result.is_estimable:
        return []
    requested = recommendation.goal_options.build_requested_goals(result.outcome)
    goals = requested or _list_default_goals(result, recommendation.goal)
    if not recommendation.plan_options.is_constrained:
        goals = [goal for goal in goals if goal != recommendation.goal]
    return goals if requested else goals[:MAX_DEFAULT_ALTERNATIVES]


def _derive_common_goal(result: Result, goal: Goal) -> Goal:
    """Return as a target the performance of `result` at its size for `goal`, rounded down.

    A tolerance or a doubling gain is relative to each curve, so it cannot compare learners.
    """
    n = round_required_size(result, sizing.compute_sample_size(result, goal))
    common = Goal(goal.metric, target=TARGET_STEP, specificity=goal.specificity)
    size = n or 2 * result.method_result.table["n"][-1]
    performance = _interpolate_draws(result, common, [size])[0, 0]
    step_count = max(math.floor(performance / TARGET_STEP), 1)
    return replace(common, target=round(step_count * TARGET_STEP, 2))


def _interpolate_draws(result: Result, goal: Goal, sizes: Sequence[float]) -> Array:
    """Return the estimate and the draws of the goal's metric, with shape (1 + n_draws, n_sizes)."""
    return sizing.build_goal_curve(result, goal).evaluate(goal.metric.name, np.array(sizes))


def _find_crossing(
    best: Result, other: Result, goal: Goal, sizes: list[int], margin: float
) -> Crossing | None:
    """Return the last size at which the two curves change order."""
    differences = (
        _interpolate_draws(best, goal, sizes)[0] - _interpolate_draws(other, goal, sizes)[0]
    )
    distinct = np.flatnonzero(np.abs(differences) > MIN_CROSSING_FRACTION * margin)
    if len(set(np.sign(differences[distinct]))) < 2:
        return None
    last = distinct[-1]
    size = sizes[np.flatnonzero(differences[:last] * differences[last] < 0)[-1] + 1]
    return Crossing(size, best, other) if differences[last] > 0 else Crossing(size, other, best)


def _choose_result(
    results: Sequence[Result],
    ranking: LearnerRanking | None,
    goal_options: GoalOptions,
    plan_options: PlanOptions,
) -> Result:
    """Choose the first estimable method, with its best learner."""
    if ranking is None:
        return next((result for result in results if result.is_estimable), results[0])
    if not plan_options.is_constrained:
        return ranking.best.result
    # The size is then fixed by the resources. Ties go to the learner that was named first.
    learners = sorted((candidate.result for candidate in ranking.candidates), key=results.index)
    return max(
        learners, key=lambda result: plan_study(result, goal_options, plan_options).lower_limit or 0
    )


def _choose_study(
    result: Result, size: SampleSize, goal_options: GoalOptions, plan_options: PlanOptions
) -> tuple[int | None, Plan]:
    if plan_options.is_constrained:
        # A split is not rounded, which would overspend, and the goal does not decide it.
        split = plan_study(result, GoalOptions(confidence=goal_options.confidence), plan_options)
        return split.training, split
    exact = plan_study(result, goal_options, plan_options)
    if exact.training is None or exact.validation is None:
        return round_required_size(result, size), exact
    needs_recruits = exact.stages[0].recruit > 0
    training = round_within_curve(result, exact.training) if needs_recruits else exact.training
    return training, plan_rounded_study(
        result, goal_options, plan_options, training, exact.validation
    )


def _list_default_goals(result: Result, primary: Goal) -> list[Goal]:
    """List variants of `primary` whose sizes the pilot estimates reliably."""
    goals = [primary, replace(primary, doubling=primary.metric.default_doubling_gain / 2)]
    if result.curve.uncertainty_type is UncertaintyType.POPULATION and not primary.assurance:
        goals.insert(1, replace(primary, assurance=ALTERNATIVE_ASSURANCE))
    if result.has_measure("covariates") and primary.metric.name == result.outcome.primary_metric:
        goals.insert(1, replace(primary, doubling=None, added_value=ALTERNATIVE_ADDED_VALUE))
    loose, middle, *_ = primary.metric.default_tolerances
    goals += [replace(primary, doubling=None, tolerance=value) for value in (middle, loose)]
    return [
        goal
        for goal in goals
        if (n := sizing.compute_sample_size(result, goal).n) and is_reliable(result, n)
    ]
