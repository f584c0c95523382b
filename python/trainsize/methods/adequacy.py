"""The checks that decide whether a pilot gives an estimate, common to every method."""

import math

import numpy as np

from trainsize.diagnostics import Diagnostic, Diagnostics, Status, format_message
from trainsize.learners.base import Traits
from trainsize.methods.resampling import EstimationContext
from trainsize.outcomes.base import HoldoutScores
from trainsize.results.curve import Curve
from trainsize.results.records import MethodResult
from trainsize.stats.scores import SIGNAL_Z


def compute_signal_threshold(traits: Traits) -> float:
    """Return the z statistic of the held-out score above which a signal is detected."""
    return SIGNAL_Z * math.sqrt(traits.null_z_variance)


def run_diagnostics(context: EstimationContext, holdout: HoldoutScores) -> Diagnostics:
    """Check the signal, the conditions specific to the outcome, and the pilot's size."""
    diagnostics = Diagnostics()
    add_check(context, diagnostics, _check_signal(context, holdout), Status.NO_SIGNAL)
    context.outcome.run_diagnostics(holdout, diagnostics)
    diagnostics.add(context.outcome.check_pilot_size(context.metadata.groups))
    return diagnostics


def add_check(
    context: EstimationContext, diagnostics: Diagnostics, check: Diagnostic, status: Status
) -> None:
    """Record `check`. A failure makes every metric not estimable, with that `status`."""
    metrics = context.outcome_spec.metrics if check.severity == "fail" else ()
    diagnostics.add(check, not_estimable=[metric.name for metric in metrics], status=status)


def build_confounded_result(context: EstimationContext, reason: Diagnostic) -> MethodResult:
    """Return a result with no curve and no measurements, whose one check is `reason`."""
    names = [metric.name for metric in context.outcome_spec.metrics]
    diagnostics = Diagnostics()
    diagnostics.add(reason, not_estimable=names, status=Status.CONFOUNDED)
    values = {name: np.full((2, 2), np.nan) for name in names}
    ratios = {name: np.full((1, 1), np.nan) for name in names}
    curve = Curve(
        np.array([float(context.size)]),
        values,
        format_message("population_interval"),
        tolerance_ratios=ratios,
    )
    return MethodResult(
        curve, {"n": [float(context.size)]}, {name: [math.nan] for name in names}, diagnostics
    )


def _check_signal(context: EstimationContext, holdout: HoldoutScores) -> Diagnostic:
    metric, threshold = (
        context.outcome_spec.get_metric(),
        compute_signal_threshold(context.learner.traits),
    )
    value, z = float(holdout.values[metric.name]), float(holdout.signal_z)
    conditions = {
        "beyond_covariates": context.metadata.covariates.shape[1],
        "within_batches": context.metadata.has_batches,
    }
    scope = "".join(format_message(code) for code, applies in conditions.items() if applies)
    values = {"label": metric.label, "value": value, "z": z, "threshold": threshold, "scope": scope}
    if z < threshold:
        return Diagnostic.fail("no_signal", **values)
    if value < metric.weak_threshold:
        return Diagnostic.warn("weak_signal", **values)
    return Diagnostic.passed("signal_detected", **values)
