"""The data of a figure as arrays and labels, for matplotlib and for R's graphics."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from trainsize.arguments import require_choice
from trainsize.arrays import Array
from trainsize.metrics import Metric
from trainsize.options import MAX_SIZE
from trainsize.planning.case_share import get_pilot_position
from trainsize.planning.recommendation import Recommendation
from trainsize.reporting.formatting import (
    capitalize_first,
    format_number,
    format_purpose,
    format_result_names,
)
from trainsize.reporting.sentences import SOURCE_NAMES
from trainsize.results import sizing
from trainsize.results.curve import compute_bounds
from trainsize.results.records import Result, Source

POINT_COUNT = 120
# The end of the axis as a multiple of the pilot's size: by default, without a curve, and the
# largest recommended size for which it is extended.
DEFAULT_MULTIPLE, NO_CURVE_MULTIPLE, MAX_MULTIPLE = 8, 1.3, 30
LOWER_PADDING, UPPER_PADDING = 0.85, 2  # factors of the smallest and the recommended size
POINT_LABELS = {
    Source.PILOT: "Measured in the pilot",
    Source.REPORTED: "Published",
    Source.SIMULATION: "Simulated",
}


@dataclass(frozen=True)
class Trace:
    """One result's points, curve, band, recommended size (`answer`) and reference lines.

    `expected`, `band` and `covariates` have a value for each of `sizes`. `level` is the value of a
    horizontal line, and `pilot` the size of a vertical one. Each `*_name` is a legend label.
    """

    name: str
    axis: str
    sizes: Array
    measured_at: Array
    measured: Array
    level: float
    level_name: str
    measured_name: str | None = None
    expected: Array | None = None
    band: tuple[Array, Array] | None = None
    band_name: str | None = None
    answer: tuple[int, float] | None = None
    answer_name: str | None = None
    covariates: Array | None = None
    pilot: int | None = None
    pilot_name: str | None = None


@dataclass(frozen=True)
class Chart:
    """The `traces` of one figure. The first supplies the axes and the reference lines."""

    title: str
    traces: Sequence[Trace]

    @classmethod
    def from_recommendation(cls, recommendation: Recommendation, kind: str = "performance") -> Self:
        """Build a trace of each result. Only the chosen one has a band, a size and covariates."""
        require_choice("kind", kind, ["performance", "tolerance"])
        results, sizes, traces = recommendation.results, _compute_grid(recommendation), []
        for name, result in zip(format_result_names(results), results, strict=True):
            trace = _build_performance_trace(replace(recommendation, result=result), name, sizes)
            if result is not recommendation.result:
                trace = replace(trace, band=None, answer=None, answer_name=None, covariates=None)
            if kind == "tolerance":
                trace = _convert_to_tolerance(trace, result, recommendation.goal.metric)
            traces.append(trace)
        return cls(format_purpose(recommendation.result.outcome), traces)

    @property
    def size_range(self) -> tuple[float, float]:
        low, high = self.traces[0].sizes[[0, -1]]
        return (low, high) if low < high else (low / 2, 2 * high)

    @property
    def has_curve(self) -> bool:
        return any(trace.expected is not None for trace in self.traces)

    @property
    def is_empty(self) -> bool:
        return not (self.has_curve or any(np.isfinite(t.measured).any() for t in self.traces))


def _build_performance_trace(recommendation: Recommendation, name: str, sizes: Array) -> Trace:
    result, goal = recommendation.result, recommendation.goal
    metric, pilot_size = goal.metric, get_pilot_position(result)
    # A sensitivity at a chosen specificity is derived from the AUC, and has no measured points.
    is_measured = goal.specificity is None
    trace = Trace(
        name=f"{name}: no curve",
        axis=capitalize_first(metric.label),
        sizes=sizes,
        measured_at=np.array(result.method_result.table["n"] if is_measured else []),
        measured=np.array(result.method_result.points[metric.name] if is_measured else []),
        measured_name=POINT_LABELS[result.source] if is_measured else None,
        level=metric.chance_level,
        level_name="Chance",
        pilot=pilot_size,
        pilot_name=f"{capitalize_first(SOURCE_NAMES[result.source])} ({pilot_size or 0:,} samples)",
    )
    if is_measured and result.has_measure("covariates"):
        trace = replace(trace, covariates=result.evaluate_covariates(metric.name, sizes)[0])
    full_model_goal = replace(goal, added_value=None)
    if sizing.get_goal_failure_reason(result, full_model_goal):
        return trace

    curve = sizing.build_goal_curve(result, full_model_goal)
    confidence = recommendation.goal_options.confidence or result.confidence
    expected, low, high = compute_bounds(curve.evaluate(metric.name, sizes), confidence)
    asymptote = curve.get_asymptotes(metric.name)[0]
    trace = replace(
        trace,
        name=name,
        axis=f"Expected {metric.label}",
        level=asymptote,
        level_name=f"Limit with unlimited samples ({format_number(asymptote, metric.digits)})",
        expected=expected,
        band=(low, high),
        band_name=capitalize_first(recommendation.interval),
    )
    n = recommendation.training
    if n is None or n > sizes[-1]:
        return trace
    performance = curve.evaluate(metric.name, np.array([n]))[0, 0]
    return replace(trace, answer=(n, performance), answer_name=f"Recommended ({n:,} samples)")


def _convert_to_tolerance(trace: Trace, result: Result, metric: Metric) -> Trace:
    """Subtract `trace` from its asymptote, or each point from the one measured at its size."""
    asymptote = math.nan if trace.expected is None else trace.level
    asymptotes = np.array(result.method_result.table.get(f"limit_{metric.name}", asymptote))
    return replace(
        trace,
        axis=f"Distance of the {metric.label} from its limit",
        measured=asymptotes - trace.measured,
        level=0,
        level_name="Limit",
        expected=None if trace.expected is None else asymptote - trace.expected,
        band=None,
        answer=trace.answer and (trace.answer[0], asymptote - trace.answer[1]),
        covariates=None,
    )


def _compute_grid(recommendation: Recommendation) -> Array:
    """Return sizes from the smallest measured to beyond the recommended, unless that is remote."""
    result, training = recommendation.result, recommendation.training
    low, high = result.curve.sizes[[0, -1]]
    if result.source is not Source.SIMULATION:
        low = LOWER_PADDING * min(
            min(other.method_result.table["n"][0], other.curve.sizes[0])
            for other in recommendation.results
        )
        pilot_size = max(get_pilot_position(result) or 0, result.method_result.table["n"][-1])
        high = (DEFAULT_MULTIPLE if result.is_estimable else NO_CURVE_MULTIPLE) * pilot_size
        if training and training <= MAX_MULTIPLE * pilot_size:
            high = max(high, UPPER_PADDING * training)
        high = min(high, MAX_SIZE)
    return np.geomspace(low, high, POINT_COUNT).clip(low, high)
