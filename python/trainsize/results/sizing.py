"""The training size that meets a goal, from the curve of any method, and its rounding.

A recommendation is rounded, so that it is no more precise than its estimate.
"""

import math
from dataclasses import replace

import numpy as np

from trainsize.arrays import Array
from trainsize.diagnostics import format_message
from trainsize.errors import InputError
from trainsize.results.curve import (
    TOLERANCE_EPSILON,
    Curve,
    UncertaintyType,
    compute_bounds,
    invert_tolerances,
)
from trainsize.results.goals import Goal, GoalOptions
from trainsize.results.records import Result, SampleSize, Source

MAX_RELIABLE_MULTIPLE = 10  # of the pilot's size; a larger size is only an order of magnitude
NOTABLE_REPLICATION = 1.1  # samples per group
ONE_SD_COVERAGE = 0.6827  # of a normal distribution
MAX_ASSURANCE = 0.99  # a higher quantile depends on the worst one or two draws

SIGNIFICANT_FIGURES = 2
MIN_STEP = 5
MAX_RELIABLE_SIZE = 50_000  # far beyond any curve that has been validated


def compute_sample_sizes(result: Result, options: GoalOptions) -> list[SampleSize]:
    goals = options.build_goals(result.outcome)
    return [compute_sample_size(result, goal, options.confidence) for goal in goals]


def compute_primary_size(result: Result, options: GoalOptions) -> SampleSize:
    return compute_sample_size(result, options.get_primary_goal(result.outcome), options.confidence)


def compute_sample_size(result: Result, goal: Goal, confidence: float | None = None) -> SampleSize:
    """Return the size that meets `goal` with its bounds, or the reason why there is none."""
    answer = goal.create_empty_size()
    curve, confidence = build_goal_curve(result, goal), confidence or result.confidence
    if goal.assurance and goal.metric.name not in curve.tolerance_ratios:
        raise InputError(format_message("assurance_unsupported"))
    if reason := get_goal_failure_reason(result, goal):
        return replace(answer, reason=reason)
    is_population = curve.uncertainty_type is UncertaintyType.POPULATION
    if is_population and (goal.assurance or 0) > MAX_ASSURANCE:
        return replace(answer, reason=format_message("assurance_too_high", maximum=MAX_ASSURANCE))

    min_size, sizes = curve.sizes[0], compute_required_sizes(curve, goal)
    if is_population and goal.assurance:
        sizes[0] = compute_assured_size(curve, goal, goal.assurance)
    estimate, low, high = map(float, compute_bounds(sizes, confidence))
    if estimate == 0:
        met_at = _round_to_sample(min_size)
        return replace(answer, reason=format_message("goal_already_met", n=met_at), met_at=met_at)
    if np.isfinite(low):
        answer = replace(
            answer,
            low=_round_to_sample(max(low, min_size)),
            high=_round_to_sample(high) if np.isfinite(high) else None,
            interval=curve.format_interval(confidence),
            open_below=bool(low <= min_size),
        )
    if not np.isfinite(estimate):
        return replace(answer, reason=_format_unreachable_reason(result, curve, goal))

    n, outcome = _round_to_sample(estimate), result.outcome
    counts = outcome.split_size(n)
    return replace(
        answer,
        n=n,
        per_class=counts if outcome.has_classes else None,
        classes=outcome.levels if outcome.has_classes else None,
        events=counts[-1] if outcome.is_censored else None,
        note=_format_size_note(result, n),
        monte_carlo_error=_estimate_monte_carlo_error(curve, sizes),
    )


def build_goal_curve(result: Result, goal: Goal) -> Curve:
    """Return the curve that `goal` refers to, with its values under the goal's metric."""
    if goal.measure:
        result.require_applicable(goal.measure)
    if goal.specificity is not None:
        return result.build_sensitivity_curve(goal.specificity)
    if goal.added_value is not None:
        return result.build_added_value_curve(goal.metric.name)
    return result.curve


def get_goal_failure_reason(result: Result, goal: Goal) -> str | None:
    """Return why the measure or the metric of `goal` is not estimable, or None if both are."""
    unavailable_reason = result.get_unavailable_reason(goal.measure) if goal.measure else None
    return unavailable_reason or result.format_failure_reason(goal.metric.name)


def compute_probability_within(curve: Curve, metric: str, tolerance: float, sizes: Array) -> Array:
    """Return the probability that one study of each size is within `tolerance` of its asymptote."""
    tolerances = curve.get_asymptotes(metric)[:, None] - curve.evaluate(metric, sizes)
    draws = (
        tolerances[1:] if curve.uncertainty_type is UncertaintyType.POPULATION else tolerances[:1]
    )
    by_study = draws[:, None] * curve.interpolate(_get_tolerance_ratios(curve, metric), sizes)
    probabilities = (by_study <= tolerance).mean(axis=(0, 1))
    return np.where(np.isnan(tolerances[0]), np.nan, probabilities)


def compute_required_sizes(curve: Curve, goal: Goal) -> Array:
    """Return the size that the estimate and each draw require, with shape (1 + n_draws,)."""
    metric = goal.metric.name
    if goal.doubling is not None:
        sizes = np.union1d(curve.sizes, curve.sizes / 2)
        sizes = sizes[curve.contains(sizes) & curve.contains(2 * sizes)]
        gains = curve.evaluate(metric, 2 * sizes) - curve.evaluate(metric, sizes)
        return invert_tolerances(sizes, gains, goal.doubling)

    tolerances = curve.compute_tolerances(metric)
    if goal.assurance:
        ratios = _get_tolerance_ratios(curve, metric)
        tolerances = tolerances * np.quantile(ratios, goal.assurance, axis=0)
    return invert_tolerances(curve.sizes, tolerances, _compute_max_tolerances(curve, goal))


def compute_assured_size(curve: Curve, goal: Goal, assurance: float) -> float:
    """Return the size that meets `goal` in the fraction `assurance` of (draw, study) pairs."""
    if goal.doubling is not None:  # a property of the mean curve, not of single studies
        sizes = compute_required_sizes(curve, goal)[1:]
        return float(np.quantile(sizes, assurance, method="higher"))
    metric = goal.metric.name
    by_study = curve.compute_tolerances(metric)[1:, None] * _get_tolerance_ratios(curve, metric)
    bounds = _compute_max_tolerances(curve, goal)[1:, None, None]
    relative = np.where(bounds > 0, by_study / np.maximum(bounds, TOLERANCE_EPSILON), np.inf)
    quantiles = np.quantile(relative, assurance, axis=(0, 1), method="higher")
    return float(invert_tolerances(curve.sizes, quantiles, 1))


def round_up(n: float) -> int:
    return math.ceil(n / _compute_step(n)) * _compute_step(n)


def round_down(n: float) -> int:
    return math.floor(n / _compute_step(n)) * _compute_step(n)


def list_round_sizes(low: float, high: float) -> list[int]:
    """List every round size in [low, high]."""
    sizes, n = [], round_up(low)
    while n <= high:
        sizes.append(n)
        n = round_up(n + 1)
    return sizes


def round_within_curve(result: Result, n: float) -> int:
    """Round up, to at most the largest size of the curve."""
    return min(round_up(n), int(result.curve.sizes[-1]))


def round_required_size(result: Result, size: SampleSize) -> int | None:
    """Return the round size that meets a goal, which is at least the smallest size measured."""
    n = size.n or size.met_at
    return round_within_curve(result, n) if n else None


def is_reliable(result: Result, n: float) -> bool:
    """Return whether the pilot is large enough to distinguish `n` from a much larger size."""
    if result.pilot_size is None:
        return True
    return n <= min(MAX_RELIABLE_MULTIPLE * result.pilot_size, MAX_RELIABLE_SIZE)


def _get_tolerance_ratios(curve: Curve, metric: str) -> Array:
    """Return each study's tolerance divided by the mean, with shape (n_studies, n_sizes)."""
    if metric not in curve.tolerance_ratios:
        raise InputError(format_message("assurance_unsupported"))
    ratios = curve.tolerance_ratios[metric]
    return np.broadcast_to(ratios, (len(ratios), len(curve.sizes)))


def _compute_max_tolerances(curve: Curve, goal: Goal) -> Array:
    """Return the largest tolerance that meets `goal`, with shape (1 + n_draws,)."""
    asymptotes = curve.get_asymptotes(goal.metric.name)
    if goal.level is None:
        return np.full(len(asymptotes), goal.tolerance)
    return asymptotes - goal.level


def _estimate_monte_carlo_error(curve: Curve, sizes: Array) -> float | None:
    """Estimate the SD of `sizes` from quantiles, because a few draws may be infinite."""
    _, low, high = compute_bounds(sizes, ONE_SD_COVERAGE)
    is_estimable = curve.uncertainty_type is UncertaintyType.MONTE_CARLO and np.isfinite(high)
    return float(high - low) / 2 if is_estimable else None


def _format_unreachable_reason(result: Result, curve: Curve, goal: Goal) -> str:
    label = goal.metric.label
    if goal.added_value is not None:
        label = format_message("added_metric_label", label=label)
    asymptotes = curve.get_asymptotes(goal.metric.name)
    if goal.level is not None and goal.level >= asymptotes[0]:
        return format_message("target_above_asymptote", label=label, asymptote=asymptotes[0])
    is_population = curve.uncertainty_type is UncertaintyType.POPULATION
    if goal.level is not None and goal.assurance and is_population:
        probability = np.mean(asymptotes[1:] > goal.level)
        return format_message("assurance_unreachable", label=label, probability=probability)
    is_simulated = result.source is Source.SIMULATION
    code = "beyond_simulated_sizes" if is_simulated else "beyond_max_size"
    return format_message(code, n=curve.sizes[-1])


def _format_size_note(result: Result, n: int) -> str | None:
    notes = []
    if result.samples_per_group > NOTABLE_REPLICATION:
        notes.append(format_message("size_assumes_replicates", count=result.samples_per_group))
    if result.pilot_size and n > MAX_RELIABLE_MULTIPLE * result.pilot_size:
        notes.append(format_message("size_far_beyond_pilot", multiple=MAX_RELIABLE_MULTIPLE))
    return " ".join(notes) or None


def _round_to_sample(n: float) -> int:
    return math.ceil(n - 1e-3)  # a smaller excess is an error from rounding the curve


def _compute_step(n: float) -> int:
    digit_count = len(str(int(n)))
    return max(MIN_STEP, 10 ** max(digit_count - SIGNIFICANT_FIGURES, 0))
