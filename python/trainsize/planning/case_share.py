"""Rescale a result to a study whose fraction of cases differs from the pilot's.

With a fraction q of cases, n samples are equivalent to 4 n q (1 - q) in equal classes. For survival
they are equivalent to their n q events. So the curve keeps its shape, and its sizes are multiplied.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from trainsize.diagnostics import Diagnostic
from trainsize.errors import InputError
from trainsize.options import GOALS, MAX_SIZE, MIN_SIZE
from trainsize.outcomes.base import OutcomeSpec
from trainsize.outcomes.registry import get_validation_model
from trainsize.results.curve import Curve
from trainsize.results.records import Result
from trainsize.results.tables import Estimates, list_interval_columns

UNAVAILABLE = Diagnostic.note("unavailable_at_case_share")


def rescale_result(result: Result, case_share: float | None) -> Result:
    """Return `result` at `case_share`, with only its primary metric. It needs a valid curve."""
    outcome, method_result = result.outcome, result.method_result
    if (
        case_share is None
        or _is_unchanged(outcome, case_share)
        or method_result.diagnostics.is_extrapolation_invalid
    ):
        return result

    factor, metric = compute_size_factor(outcome, case_share), outcome.primary_metric
    rescaled = replace(
        method_result,
        curve=_rescale_curve(method_result.curve, factor, metric),
        covariates=method_result.covariates
        and _rescale_curve(method_result.covariates, factor, metric),
        table=method_result.table | {"n": [factor * n for n in method_result.table["n"]]},
        diagnostics=method_result.diagnostics.select_metric(metric),
        unavailable_reasons=method_result.unavailable_reasons | {"calibration": UNAVAILABLE},
    )
    proportions = {"case_share": case_share, "pilot_share": outcome.proportions[1]}
    values = proportions | {"level": outcome.levels[1], "factor": factor}
    return replace(
        result,
        method_result=rescaled,
        outcome=replace(
            outcome, metrics=(outcome.get_metric(),), proportions=(1 - case_share, case_share)
        ),
        pilot_proportions=outcome.proportions,
        settings=result.settings | proportions,
        notes=(*result.notes, Diagnostic("rescaled_to_case_share", values=values)),
    )


def compute_table(
    result: Result, case_share: float | None, compute: Callable[..., Estimates], *arguments: Any
) -> Estimates:
    """Return `compute(result, *arguments)` at `case_share`, with NaN in unavailable columns."""
    if case_share is None or _is_unchanged(result.outcome, case_share):
        return compute(result, *arguments)
    rescaled = rescale_result(result, case_share)
    table = compute(rescaled, *arguments)
    missing = np.full(len(table.sizes), np.nan)
    if rescaled is result and (reason := result.format_failure_reason()):
        # The measurements hold only at the pilot's fraction.
        return Estimates(table.sizes, dict.fromkeys(table.columns, missing), reason)
    names = [
        name for metric in result.outcome.metrics for name in list_interval_columns(metric.name)
    ]
    if result.outcome.primary_metric not in table.columns or len(names) == len(table.columns):
        return table
    reason = " ".join(filter(None, [table.reason, UNAVAILABLE.sentence]))
    return Estimates(table.sizes, dict.fromkeys(names, missing) | table.columns, reason)


def check_case_share(outcome: OutcomeSpec, case_share: float) -> None:
    """Raise `InputError` unless `outcome` can be rescaled to `case_share`."""
    model = get_validation_model(outcome.name)
    if model is None or model.compute_information is None:
        raise InputError(
            f"`case_share` is for two classes or survival; got {case_share!r} for {outcome.label}."
        )
    outcome.require_case_class("case_share")
    model.require_fraction("case_share", case_share, GOALS["case_share"].bounds.low)


def compute_size_factor(outcome: OutcomeSpec, case_share: float) -> float:
    """Return the samples at `case_share` that are equivalent to one at the outcome's fraction."""
    model = get_validation_model(outcome.name)
    assert model is not None
    assert model.compute_information is not None
    return model.compute_information(outcome.proportions[1]) / model.compute_information(case_share)


def is_metric_unavailable(
    outcome: OutcomeSpec, case_share: float | None, metric: str | None
) -> bool:
    """Return whether rescaling to `case_share` drops `metric`."""
    secondary = {other.name for other in outcome.metrics} - {outcome.primary_metric}
    return metric in secondary and case_share is not None and not _is_unchanged(outcome, case_share)


def get_pilot_outcome(result: Result) -> OutcomeSpec:
    """Return the outcome with the proportions that the pilot had."""
    if result.pilot_proportions is None:
        return result.outcome
    return replace(result.outcome, proportions=result.pilot_proportions)


def get_pilot_position(result: Result) -> int | None:
    """Return the pilot's size on the curve. A rescaled curve has no such point."""
    return None if result.pilot_proportions else result.pilot_size


def _is_unchanged(outcome: OutcomeSpec, case_share: float) -> bool:
    check_case_share(outcome, case_share)
    return math.isclose(case_share, outcome.proportions[1])


def _rescale_curve(curve: Curve, factor: float, metric: str) -> Curve:
    endpoints = [MAX_SIZE] if curve.sizes[-1] == MAX_SIZE else []
    sizes = np.union1d(np.clip(factor * curve.sizes, MIN_SIZE, MAX_SIZE), endpoints)
    equivalent = np.clip(sizes / factor, curve.sizes[0], curve.sizes[-1])
    values = {metric: curve.evaluate(metric, np.append(equivalent, np.inf))}
    tolerance_ratios = {
        name: ratios if ratios.shape[1] == 1 else curve.interpolate(ratios, equivalent)
        for name, ratios in curve.tolerance_ratios.items()
        if name == metric
    }
    return replace(curve, sizes=sizes, values=values, tolerance_ratios=tolerance_ratios)
