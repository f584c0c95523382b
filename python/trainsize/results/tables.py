"""A result's estimates by training size, and their conversion to pandas.

pandas is imported on first use, because it takes as long to import as a report takes to write.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from trainsize.arguments import Numbers, require_number, to_list
from trainsize.arrays import Array
from trainsize.diagnostics import format_message
from trainsize.errors import InputError
from trainsize.options import MAX_SIZE, MIN_SIZE, TABLES
from trainsize.results import sizing
from trainsize.results.curve import Curve, compute_bounds
from trainsize.results.goals import SENSITIVITY, GoalOptions
from trainsize.results.records import Result, Source

if TYPE_CHECKING:
    import pandas as pd

DEFAULT_MULTIPLES: tuple[int, ...] = TABLES["multiples"].default  # of the pilot's size
SEPARABLE_CODES = ("classes_separable", "reported_separable")
SIZE_COLUMN_DTYPES = {
    "metric": object,
    "tolerance": float,
    "target": float,
    "doubling": float,
    "added_value": float,
    "specificity": float,
    "assurance": float,
    "n": "Int64",
    "low": "Int64",
    "high": "Int64",
    "per_class": object,
    "events": "Int64",
    "monte_carlo_error": float,
    "interval": object,
    "reason": object,
    "note": object,
}


@dataclass(frozen=True, eq=False)
class Estimates:
    """Columns of shape (n_sizes,). `reason` says why any value is NaN."""

    sizes: Array
    columns: dict[str, Array]
    reason: str | None = None

    def __getitem__(self, name: str) -> Array:
        return self.columns[name]

    def list_intervals(self, name: str) -> list[tuple[float, float, float]]:
        """Return (estimate, low, high) of the measure `name` at each size."""
        columns = (self[column].tolist() for column in list_interval_columns(name))
        return list(zip(*columns, strict=True))


def list_interval_columns(name: str) -> tuple[str, str, str]:
    return name, f"{name}_low", f"{name}_high"


def estimate_performance(result: Result, n: Numbers, confidence: float | None = None) -> Estimates:
    sizes = _validate_sizes(result, n)
    draws = {
        metric.name: result.curve.evaluate(metric.name, sizes) for metric in result.outcome.metrics
    }
    return _restore_infinities(_summarize_draws(result, draws, sizes, confidence), result)


def estimate_covariate_performance(
    result: Result, n: Numbers, confidence: float | None = None
) -> Estimates:
    result.require_applicable("covariates")
    sizes = _validate_sizes(result, n)
    names = [metric.name for metric in result.outcome.metrics]
    draws = {name: result.evaluate_covariates(name, sizes) for name in names}
    curve = result.method_result.covariates
    reason = (
        result.get_unavailable_reason("covariates")
        if curve is None
        else _format_min_size_reason(curve)
    )
    return _summarize_draws(result, draws, sizes, confidence, reason)


def estimate_added_value(result: Result, n: Numbers, confidence: float | None = None) -> Estimates:
    result.require_applicable("covariates")
    sizes = _validate_sizes(result, n)
    names = [metric.name for metric in result.outcome.metrics]
    draws = {name: result.evaluate_added_value(name, sizes) for name in names}
    table = _summarize_draws(
        result, draws, sizes, confidence, result.get_unavailable_reason("covariates")
    )
    return _restore_infinities(table, result) if result.has_measure("covariates") else table


def estimate_calibration(result: Result, n: Numbers, confidence: float | None = None) -> Estimates:
    result.require_applicable("calibration")
    sizes = _validate_sizes(result, n)
    draws = result.evaluate_calibration(sizes)
    return _summarize_draws(
        result, draws, sizes, confidence, result.get_unavailable_reason("calibration")
    )


def estimate_sensitivity(
    result: Result, n: Numbers, specificity: float, confidence: float | None = None
) -> Estimates:
    result.require_applicable("sensitivity")
    sizes = _validate_sizes(result, n)
    curve = result.build_sensitivity_curve(require_number("specificity", specificity, 0, 1))
    draws = {SENSITIVITY: curve.evaluate(SENSITIVITY, sizes)}
    return _summarize_draws(
        result, draws, sizes, confidence, result.get_unavailable_reason("sensitivity")
    )


def estimate_gain(
    result: Result, multiples: Numbers = DEFAULT_MULTIPLES, confidence: float | None = None
) -> Estimates:
    """Estimate the gain from the pilot's size, or the smallest simulated, to its `multiples`."""
    start = result.pilot_size or result.curve.sizes[0]
    min_size, max_size = _get_size_range(result)
    factors = _validate_range("multiples", multiples, min_size / start, max_size / start)
    sizes = np.append(start, start * factors)
    gains = {}
    for metric in result.outcome.metrics:
        values = result.curve.evaluate(metric.name, sizes)
        gains[metric.name] = values[:, 1:] - values[:, :1]
    return _summarize_draws(result, gains, sizes[1:], confidence)


def estimate_predictive_values(
    result: Result, n: Numbers, prevalence: float | None, confidence: float | None
) -> Estimates:
    if not result.outcome.has_two_classes:
        raise InputError(
            f"Predictive values need an outcome with two classes; got a {result.outcome.name} one."
        )
    prevalence = result.outcome.proportions[-1] if prevalence is None else prevalence
    prevalence, sizes = require_number("prevalence", prevalence, 0, 1), _validate_sizes(result, n)
    sensitivity, specificity = (
        result.curve.evaluate(name, sizes).clip(1e-9, 1 - 1e-9)
        for name in ("sensitivity", "specificity")
    )
    true_positives, true_negatives = prevalence * sensitivity, (1 - prevalence) * specificity
    false_negatives, false_positives = prevalence - true_positives, 1 - prevalence - true_negatives
    draws = {
        "sensitivity": sensitivity,
        "specificity": specificity,
        "ppv": true_positives / (true_positives + false_positives),
        "npv": true_negatives / (true_negatives + false_negatives),
    }
    return _summarize_draws(result, draws, sizes, confidence)


def estimate_probability_within(
    result: Result, tolerance: float, n: Numbers, metric: str | None
) -> Estimates:
    """Estimate the probability that one study of each size is within `tolerance`."""
    name = result.outcome.get_metric(metric).name
    tolerance, sizes = require_number("tolerance", tolerance), _validate_sizes(result, n)
    if reason := result.format_failure_reason(name):
        return Estimates(sizes, {"share": np.full(len(sizes), np.nan)}, reason)
    probabilities = sizing.compute_probability_within(result.curve, name, tolerance, sizes)
    return _build_estimates(result, sizes, {"share": probabilities}, None)


def convert_to_frame(estimates: Estimates) -> "pd.DataFrame":
    """Return a frame indexed by size, with any reason in `attrs["reason"]`."""
    sizes = estimates.sizes
    are_integers = np.isfinite(sizes).all() and (sizes == sizes.round()).all()
    index = sizes.astype(int) if are_integers else sizes
    frame = _create_frame(estimates.columns, index).rename_axis("n")
    if estimates.reason:
        frame.attrs["reason"] = estimates.reason
    return frame


def build_asymptote_series(result: Result) -> "pd.Series[float]":
    names = [metric.name for metric in result.outcome.metrics]
    return convert_to_frame(estimate_performance(result, np.inf)).iloc[0][names].rename("limit")


def build_measurement_frame(result: Result) -> "pd.DataFrame":
    return _create_frame(result.method_result.table)


def build_feature_series(result: Result) -> "pd.Series[float]":
    frequencies = result.method_result.features
    frame = _create_frame({"share": list(frequencies.values())}, list(frequencies))
    return frame["share"].astype(float).rename_axis("feature")


def build_size_frame(results: Sequence[Result], options: GoalOptions) -> "pd.DataFrame":
    rows = [
        {
            "method": result.method,
            "learner": result.learner,
            **{name: getattr(size, name) for name in SIZE_COLUMN_DTYPES},
        }
        for result in results
        for size in sizing.compute_sample_sizes(result, options)
    ]
    return _create_frame(rows).astype(SIZE_COLUMN_DTYPES)


def _create_frame(data: Any, index: Any = None) -> "pd.DataFrame":
    import pandas as pd

    return pd.DataFrame(data, index)


def _restore_infinities(table: Estimates, result: Result) -> Estimates:
    """Replace with infinity the values that a metric's ceiling kept finite.

    An infinite asymptote leaves the bounds at finite sizes as they are. Separable classes give
    no upper bound at any size.
    """
    columns, diagnostics = dict(table.columns), result.method_result.diagnostics
    for metric in result.outcome.metrics:
        estimate, low, high = list_interval_columns(metric.name)
        for name in (estimate, low, high):
            columns[name] = np.where(metric.is_infinite(columns[name]), np.inf, columns[name])
        if metric.name in diagnostics.unbounded:
            is_asymptote = table.sizes == np.inf
            columns[estimate][is_asymptote] = columns[high][is_asymptote] = np.inf
            if diagnostics.failure_reasons[metric.name].code in SEPARABLE_CODES:
                columns[high][~np.isnan(columns[high])] = np.inf
    return replace(table, columns=columns)


def _get_size_range(result: Result) -> tuple[float, float]:
    if result.source is Source.SIMULATION:
        return result.curve.sizes[0], result.curve.sizes[-1]
    return MIN_SIZE, MAX_SIZE


def _validate_sizes(result: Result, n: Numbers) -> Array:
    return _validate_range("n", n, *_get_size_range(result))


def _validate_range(name: str, values: Numbers, low: float, high: float) -> Array:
    """Return `values` as a non-empty array, each in [low, high] or infinite."""
    if not (numbers := to_list(values)):
        raise InputError.from_argument(name, "one or more numbers", values)
    return np.array(
        [
            x if x == np.inf else require_number(name, x, low, high, closed=True, closed_high=True)
            for x in numbers
        ]
    )


def _summarize_draws(
    result: Result,
    draws: dict[str, Array],
    sizes: Array,
    confidence: float | None,
    reason: str | None = None,
) -> Estimates:
    """Reduce each array of shape (1 + n_draws, n_sizes) to its estimate and bounds."""
    level = result.confidence if confidence is None else confidence
    level = require_number("confidence", level, 0, 1)
    columns: dict[str, Array] = {}
    for name, values in draws.items():
        columns |= zip(list_interval_columns(name), compute_bounds(values, level), strict=True)
    return _build_estimates(result, sizes, columns, reason or result.format_failure_reason())


def _build_estimates(
    result: Result, sizes: Array, columns: dict[str, Array], reason: str | None
) -> Estimates:
    if not any(np.isnan(column).any() for column in columns.values()):
        return Estimates(sizes, columns)
    return Estimates(sizes, columns, reason or _format_min_size_reason(result.curve))


def _format_min_size_reason(curve: Curve) -> str:
    return format_message("below_min_size", n=math.ceil(curve.sizes[0]))
