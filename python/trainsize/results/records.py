"""The immutable records of a method's result, and of an answer computed from it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from itertools import zip_longest
from typing import Any

import numpy as np

from trainsize.arrays import Array
from trainsize.diagnostics import (
    Check,
    Diagnostic,
    Diagnostics,
    Status,
    format_count,
    format_message,
    remove_sample_ids,
)
from trainsize.errors import InputError
from trainsize.outcomes import binormal
from trainsize.outcomes.base import OutcomeSpec
from trainsize.results.curve import Curve

Columns = dict[str, list[float]]

CALIBRATION_SLOPE = "calibration_slope"  # a key of `Curve.values`, if the method predicts it


class Source(StrEnum):
    """The data from which a result was computed."""

    PILOT = "pilot"
    REPORTED = "reported"  # a published AUC
    SIMULATION = "simulation"


@dataclass(frozen=True)
class NextStep:
    """The outlook for a pilot that shows no signal.

    Attributes
    ----------
    n
        Four times the pilot's size.
    upper_bound
        The performance that a model trained on `n` samples has a 95% probability of not
        exceeding.
    useful, share_useful
        Of real pilots like this one, `share_useful` came from outcomes that reach the performance
        `useful` with `n` samples. It is None where covariates contribute to the performance.
    second_pilot
        The size of a pilot that would show a signal for four in five of those outcomes.

    Examples
    --------
    >>> import numpy as np, trainsize as ts
    >>> noise = ts.Pilot(np.random.default_rng(0).normal(size=(60, 50)), [0, 1] * 30)
    >>> ts.estimate(noise, n_repeats=4).next_step.n
    240
    """

    n: int
    upper_bound: float
    useful: float
    share_useful: float | None
    second_pilot: int


@dataclass(frozen=True, eq=False)
class MethodResult:
    """The output of one method.

    Attributes
    ----------
    curve
        The learning curve.
    table
        The method's measurements, with a row per training size `n`.
    points
        Each metric as measured at those sizes.
    diagnostics
        The checks, the status, and why any metric is not estimable.
    features
        For the most frequently selected features, the fraction of models that selected each.
    next_step
        The outlook for a pilot with no signal.
    covariates
        The curve of the covariates alone, whose draws are paired with those of `curve`. It is
        valid even if the features show no signal.
    sd_ratios
        The SD of the cases' scores divided by the controls', with shape (1 + n_draws,).
    unavailable_reasons
        By measure, why the method does not provide it.
    """

    curve: Curve
    table: Columns
    points: Columns
    diagnostics: Diagnostics
    features: dict[str, float] = field(default_factory=dict)
    next_step: NextStep | None = None
    covariates: Curve | None = None
    sd_ratios: Array | None = None
    unavailable_reasons: dict[str, Diagnostic] = field(default_factory=dict)

    def __post_init__(self) -> None:
        lengths = {len(column) for column in [*self.table.values(), *self.points.values()]}
        if not self.table.get("n") or len(lengths) != 1:
            raise ValueError(
                "table must have a column 'n', and table and points one non-zero length; "
                f"got columns {list(self.table)} and lengths {sorted(lengths)}."
            )


@dataclass(frozen=True)
class MethodDescription:
    """The text that describes a method in a report."""

    title: str
    learner: str
    procedure: str
    references: tuple[str, ...] = ()
    known_bias: str = ""


@dataclass(frozen=True, eq=False, kw_only=True)
class Result:
    """A method's output with its provenance. It holds no feature values and no sample ids.

    A measure is an optional output: "covariates", "calibration" or "sensitivity".

    Attributes
    ----------
    learner
        The short name of the learner.
    pilot_size
        The size of the pilot or the published study; None for a simulation.
    batch
        The name of the variable within whose levels performance is measured.
    notes
        The preprocessing steps. Their `samples` are removed, and then their duplicates.
    pilot_proportions
        The pilot's class proportions, if the result was rescaled to others. It is not saved.
    """

    source: Source
    method: str
    method_result: MethodResult
    outcome: OutcomeSpec
    method_description: MethodDescription
    n_features: int
    settings: dict[str, Any]
    versions: dict[str, str]
    confidence: float
    pilot_size: int | None = None
    samples_per_group: float = 1.0
    covariates: tuple[str, ...] = ()
    batch: str | None = None
    notes: tuple[Diagnostic, ...] = ()
    learner: str = "lasso"
    pilot_proportions: tuple[float, ...] | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "notes", remove_sample_ids(self.notes))
        # Every answer is computed from the curve, so truncating it here applies to all of them.
        if self.method_result.diagnostics.is_extrapolation_invalid:
            curve = _build_measured_curve(self.method_result, self.pilot_size or 0)
            object.__setattr__(self, "method_result", replace(self.method_result, curve=curve))

    @property
    def curve(self) -> Curve:
        return self.method_result.curve

    @property
    def status(self) -> Status:
        return self.method_result.diagnostics.status

    @property
    def is_estimable(self) -> bool:
        return self.get_failure() is None

    @property
    def concerns(self) -> list[Check]:
        """The failed checks and then the warnings, without the check that `get_failure` returns."""
        failure = self.get_failure()
        checks = self.method_result.diagnostics.checks
        return [
            check
            for verdict in ("fail", "warn")
            for check in checks
            if check.verdict == verdict
            and not (failure and (check.code, check.values) == (failure.code, failure.values))
        ]

    def get_failure(self, metric: str | None = None) -> Diagnostic | None:
        """Return why `metric`, by default the primary one, is not estimable."""
        return self.method_result.diagnostics.failure_reasons.get(
            metric or self.outcome.primary_metric
        )

    def format_failure_reason(self, metric: str | None = None) -> str | None:
        """Return the sentence of `get_failure`."""
        failure = self.get_failure(metric)
        return None if failure is None else failure.sentence

    def has_measure(self, measure: str) -> bool:
        return self.get_unavailable_reason(measure) is None

    def get_unavailable_reason(self, measure: str) -> str | None:
        """Return why `measure` is unavailable, or None if it is available."""
        if reason := self.get_inapplicable_reason(measure):
            return reason
        is_present = {
            "covariates": self.method_result.covariates is not None,
            "calibration": CALIBRATION_SLOPE in self.curve.values,
            "sensitivity": self.method_result.sd_ratios is not None,
        }
        if is_present[measure] and (measure == "covariates" or self.is_estimable):
            return None
        if diagnostic := self.method_result.unavailable_reasons.get(measure) or self.get_failure():
            return diagnostic.sentence
        return format_message("measure_absent", measure=format_message(f"{measure}_measure"))

    def get_inapplicable_reason(self, measure: str) -> str | None:
        """Return why no method could provide `measure` for this pilot, or None if one could."""
        if measure == "covariates":
            return None if self.covariates else format_message("no_covariates_to_compare")
        if self.outcome.has_two_classes:
            return None
        return format_message("measure_needs_binary", measure=format_message(f"{measure}_measure"))

    def require_applicable(self, measure: str) -> None:
        if reason := self.get_inapplicable_reason(measure):
            raise InputError(reason)

    def evaluate_covariates(self, metric: str, sizes: Array) -> Array:
        """Return `Curve.evaluate` for the covariates alone, or NaN if they have no curve."""
        curve = self.method_result.covariates
        return np.full((2, len(sizes)), np.nan) if curve is None else curve.evaluate(metric, sizes)

    def evaluate_added_value(self, metric: str, sizes: Array) -> Array:
        """Subtract the covariates' curve draw by draw, so that a common error cancels."""
        full_model = self.curve.evaluate(metric, sizes)
        covariates = self.evaluate_covariates(metric, sizes)
        if len(full_model) != len(covariates):  # one of the curves has no draws
            return np.vstack([full_model[0] - covariates[0], np.full(len(sizes), np.nan)])
        return full_model - covariates

    def evaluate_calibration(self, sizes: Array) -> dict[str, Array]:
        """Return the calibration slopes and the Brier scores, shaped as by `Curve.evaluate`."""
        slopes = self.curve.evaluate(CALIBRATION_SLOPE, sizes)
        if not self.has_measure("calibration"):
            return dict.fromkeys([CALIBRATION_SLOPE, "brier"], np.full(slopes.shape, np.nan))
        aucs = self.curve.evaluate(self.outcome.primary_metric, sizes)
        scores = binormal.compute_brier_score(aucs, self.outcome.proportions[-1], slopes)
        return {CALIBRATION_SLOPE: slopes, "brier": scores}

    def build_added_value_curve(self, metric: str) -> Curve:
        values = self.evaluate_added_value(metric, np.append(self.curve.sizes, np.inf))
        return self._build_derived_curve(metric, values, base_metric=metric)

    def build_sensitivity_curve(self, specificity: float) -> Curve:
        aucs, ratios = self.curve.values[self.outcome.primary_metric], self.method_result.sd_ratios
        if ratios is None or not self.has_measure("sensitivity"):
            values = np.full(aucs.shape, np.nan)
        else:
            values = binormal.compute_sensitivity(aucs, specificity, ratios[:, None])
        return self._build_derived_curve(
            "sensitivity", values, base_metric=self.outcome.primary_metric
        )

    def _build_derived_curve(self, metric: str, values: Array, base_metric: str) -> Curve:
        """Return a curve of `metric` with the between-study variability of `base_metric`."""
        ratios = self.curve.tolerance_ratios.get(base_metric)
        return replace(
            self.curve,
            values={metric: values},
            tolerance_ratios={} if ratios is None else {metric: ratios},
        )


@dataclass(frozen=True, repr=False)
class SampleSize:
    """A total training size, or the reason why there is none.

    Attributes
    ----------
    n
        The size, or None.
    low, high
        Its bounds. A `high` of None beside a `low` means that there is no upper end.
    per_class
        The samples of each class. None for other outcomes.
    classes
        The names of those classes in the same order, where they have names.
    events
        For survival, the events expected among the `n` samples with the pilot's follow-up.
    reason
        Why `n` is None.
    met_at
        The smallest size measured, where `n` is None because that size already meets the goal.
    note
        What qualifies the answer.
    metric, tolerance, target, doubling, added_value, specificity, assurance
        The requested goal.
    goal
        The goal in words.
    interval
        What the bounds represent.
    monte_carlo_error
        The standard error of `n` between seeds, for a method whose bounds show only that.
    open_below
        Whether `low` is merely the smallest size measured.

    Examples
    --------
    >>> import trainsize as ts
    >>> size = ts.formula(tolerance=0.1, fold_change=1.6, n_features=22_000, variant="2008")
    >>> size.n, size.per_class
    (42, (21, 21))
    """

    n: int | None
    low: int | None = None
    high: int | None = None
    per_class: tuple[int, ...] | None = None
    reason: str | None = None
    note: str | None = None
    metric: str = "accuracy"
    tolerance: float | None = None
    target: float | None = None
    doubling: float | None = None
    assurance: float | None = None
    goal: str = ""
    interval: str | None = None
    monte_carlo_error: float | None = None
    open_below: bool = False
    events: int | None = None
    added_value: float | None = None
    specificity: float | None = None
    met_at: int | None = None
    classes: tuple[str, ...] | None = None

    @property
    def bounds(self) -> str:
        if self.low is None:
            return ""
        if self.high is None:
            code = "size_bounds_open" if self.open_below else "size_bounds_open_above"
        else:
            code = "size_bounds_open_below" if self.open_below else "size_bounds"
        return format_message(code, low=self.low, high=self.high)

    def __repr__(self) -> str:
        details = []
        if self.per_class:
            pairs = zip_longest(self.per_class, self.classes or (), fillvalue="")
            details.append(" + ".join(f"{count:,} {name}".rstrip() for count, name in pairs))
        if self.events is not None:
            details.append(format_count(self.events, "event"))
        if self.bounds:
            code = "assured_size_interval" if self.assurance else "size_interval"
            details.append(format_message(code, interval=self.interval, bounds=self.bounds))
        if self.monte_carlo_error is not None:
            details.append(format_message("size_monte_carlo_error", error=self.monte_carlo_error))
        values = {"details": f" ({'; '.join(details)})" if details else "", "note": self.note or ""}
        code = "no_size_line" if self.n is None else "size_line"
        return format_message(code, **vars(self) | values).strip()


def format_labels(results: Sequence[Result]) -> list[str]:
    """Label each result by what differs between them: the method, the learner, or both."""
    if len({result.learner for result in results}) == 1:
        return [result.method for result in results]
    if len({result.method for result in results}) == 1:
        return [result.learner for result in results]
    return [f"{result.method}, {result.learner}" for result in results]


def convert_arrays_to_columns(arrays: dict[str, Array]) -> Columns:
    return {name: values.astype(float).tolist() for name, values in arrays.items()}


def convert_rows_to_columns(rows: list[dict[str, float]]) -> Columns:
    return {name: [float(row[name]) for row in rows] for name in rows[0]}


def _build_measured_curve(method_result: MethodResult, pilot_size: int) -> Curve:
    """Interpolate the measured points up to `pilot_size`, with no draws and no asymptote."""
    curve, points = method_result.curve, method_result.points
    measured_sizes = np.array(method_result.table["n"])
    sizes = np.union1d(measured_sizes, [pilot_size])
    values = {metric: np.full((2, len(sizes) + 1), np.nan) for metric in curve.values}
    for metric in values.keys() & points.keys():
        values[metric][0, :-1] = np.interp(sizes, measured_sizes, points[metric])
    ratios = {metric: np.full((1, 1), np.nan) for metric in curve.tolerance_ratios}
    return Curve(sizes, values, curve.interval, tolerance_ratios=ratios)
