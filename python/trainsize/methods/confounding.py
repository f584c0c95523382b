"""Test whether the held-out score predicts the outcome only through an unused column.

The score is regressed on the outcome, and then on the outcome and one column. A confounder adds to
the outcome, and takes over its coefficient. The column's `Role` then decides what is done.
"""

import math
from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import fdtrc

from trainsize.arrays import Array
from trainsize.diagnostics import Diagnostic, Diagnostics, Status, format_message
from trainsize.io.matrices import standardise, subsample_features
from trainsize.methods.adequacy import build_confounded_result
from trainsize.methods.resampling import EstimationContext
from trainsize.preprocessing import association
from trainsize.preprocessing.sample_statistics import STATISTIC_NAMES
from trainsize.preprocessing.sheet import (
    MAX_COMPARED_FEATURES,
    Role,
    UnusedColumn,
    cross_levels,
    impute_batches,
)
from trainsize.results.goals import GoalOptions
from trainsize.results.records import MethodResult
from trainsize.results.sizing import compute_required_sizes, round_up
from trainsize.stats.scores import SIGNAL_Z

SIGNIFICANCE_LEVEL = 1e-4  # a sheet may have a hundred columns
# Fractions of the outcome's coefficient that a column takes over.
FULL_ATTENUATION = 0.7
MAJOR_ATTENUATION = 0.5
PARTIAL_ATTENUATION = 0.25
# Fractions of the outcome's variance that a column explains.
MIN_ASSOCIATION = 0.03
ALIASED_FRACTION = 0.25  # above it, the score has little power to show the column
COLLINEAR_FRACTION = 0.5  # above it, a technical column cannot be told from the outcome
MIN_NESTED_DF = 2  # one class in two parts is two diagnoses, more often than two batches
COMPONENT_COUNT = 3
POLYNOMIAL_DEGREE = 3
SAMPLES_PER_INTERVAL = 10
MIN_EFFECTIVE_SIZE = 16  # within batches; the smallest pilot without batches has 24

RunMethod = Callable[[EstimationContext], MethodResult]


@dataclass(frozen=True)
class ColumnEffect:
    """What one column does to the regression of the held-out score on the outcome.

    Attributes
    ----------
    p_value
        For the column adding to the outcome.
    attenuation
        The fraction by which the outcome's coefficient falls.
    outcome_t
        The outcome's t statistic, given the column.
    collinearity
        The fraction of the outcome's variance that the column explains.
    """

    column: UnusedColumn
    p_value: float
    attenuation: float
    outcome_t: float
    collinearity: float

    @property
    def explains_part(self) -> bool:
        is_attenuated = (
            self.attenuation > PARTIAL_ATTENUATION and self.collinearity > MIN_ASSOCIATION
        )
        return self.explains_all or (self.p_value < SIGNIFICANCE_LEVEL and is_attenuated)

    @property
    def explains_all(self) -> bool:
        is_attenuated = self.attenuation > FULL_ATTENUATION and self.outcome_t < SIGNAL_Z
        return self.p_value < SIGNIFICANCE_LEVEL and is_attenuated

    @property
    def is_flagged(self) -> bool:
        """Whether the evidence is enough for the column's role."""
        match self.column.role:
            case Role.TECHNICAL:
                return self.explains_part or self.collinearity > COLLINEAR_FRACTION
            case Role.SEQUENCE | Role.UNKNOWN:
                return self.explains_part
        return self.explains_part and self.attenuation > MAJOR_ATTENUATION


def run_with_confounder_check(
    context: EstimationContext, run_method: RunMethod
) -> tuple[EstimationContext, MethodResult]:
    """Run the method, and again within the levels of each confounder that its scores reveal.

    Return the context of the last run, with its result.
    """
    runs = _Runs(context, run_method)
    columns = list(context.pilot.unused_columns)
    while _is_estimable(runs.result) and (confounder := runs.find_next_confounder(columns)):
        column = confounder.column
        if column.role is Role.UNKNOWN and confounder.explains_all:
            return runs.context, build_confounded_result(runs.context, _build_unresolved(column))
        columns.remove(column)
        runs.adjust_for(column)
        if column.role is Role.UNKNOWN and not _is_estimable(runs.result):
            return runs.context, runs.mark_confounded(_build_unresolved(column))
    result = runs.explain_adjustments()  # it may run again, and so replace runs.context
    return runs.context, result


class _Runs:
    """The successive runs of a method on one pilot. `context` and `result` are the latest."""

    def __init__(self, context: EstimationContext, run_method: RunMethod) -> None:
        self.context, self._run_method = context, run_method
        self._pilot, self._initial_rng = context.pilot, deepcopy(context.rng)
        self.result = self._first_result = _run_if_identifiable(context, run_method)
        name = self._pilot.batch_name
        self._adjusted_names = [name] if name and self._pilot.is_batch_detected else []

    def find_next_confounder(self, columns: Sequence[UnusedColumn]) -> ColumnEffect | None:
        """Return the next column to act on. If there is none, name the biological ones."""
        confounder, biological_names = find_confounder(self.context, columns)
        if confounder is None and biological_names:
            warning = Diagnostic.warn("confounder_biological", columns=biological_names)
            self.result.diagnostics.add(warning)
        return confounder

    def adjust_for(self, column: UnusedColumn) -> None:
        """Run again, with the levels of `column` crossed with the present batches."""
        pilot = self.context.pilot
        batches = cross_levels(pilot.batches, _cut_into_levels(column, self.context))
        name = " and ".join(filter(None, [pilot.batch_name, column.name]))
        self.context, self.result = self._run_within(batches, name)
        self._adjusted_names.append(column.name)

    def explain_adjustments(self) -> MethodResult:
        """Return the result, with what the adjustments that nobody requested did to it."""
        result, unadjusted = self.result, self._first_result
        is_explained = result is unadjusted and result.diagnostics.status is Status.CONFOUNDED
        if is_explained or not self._adjusted_names:
            return result
        if self._pilot.is_batch_detected:
            _, unadjusted = self._run_within(np.zeros_like(self._pilot.batches), None)
        values = _describe_columns(self._adjusted_names)
        if _is_estimable(unadjusted) and not _is_estimable(result):
            result = self._retry_without_centring()
        if _is_estimable(result):
            values |= _compare_with_unadjusted(self.context, unadjusted)
            result.diagnostics.add(Diagnostic.warn("confounder_adjusted", **values))
        elif _is_estimable(unadjusted):
            return self.mark_confounded(Diagnostic.fail("confounder_explains_signal", **values))
        return result

    def mark_confounded(self, reason: Diagnostic) -> MethodResult:
        """Keep the measurements of a result that is not estimable, and make `reason` its cause."""
        is_measured = self.result.diagnostics.status is not Status.CONFOUNDED
        diagnostics = Diagnostics(list(self.result.diagnostics.checks) if is_measured else [])
        metric_names = [metric.name for metric in self.context.outcome_spec.metrics]
        diagnostics.add(reason, not_estimable=metric_names, status=Status.CONFOUNDED)
        return replace(self.result, diagnostics=diagnostics, next_step=None)

    def _retry_without_centring(self) -> MethodResult:
        """Keep a signal that shows within the batches when the features are not centred.

        The mean of a batch that is small, or mostly of one class, holds biology, which centring
        removes. Intervals of a numeric column are excluded: the score could follow it within them.
        """
        pilot = self.context.pilot
        has_intervals = any(
            column.is_numeric and column.name in self._adjusted_names
            for column in pilot.unused_columns
        )
        if not has_intervals:
            context, result = self._run_within(
                pilot.batches, pilot.batch_name, centres_batches=False
            )
            if _is_estimable(result):
                self.context, self.result = context, result
        return self.result

    def _run_within(
        self, batches: Array, name: str | None, centres_batches: bool = True
    ) -> tuple[EstimationContext, MethodResult]:
        pilot, rng = self._pilot.replace_batches(batches, name), deepcopy(self._initial_rng)
        context = EstimationContext(
            pilot, self.context.learner, self.context.workers, rng, centres_batches=centres_batches
        )
        return context, _run_if_identifiable(context, self._run_method)


def find_confounder(
    context: EstimationContext, columns: Sequence[UnusedColumn]
) -> tuple[ColumnEffect | None, list[str]]:
    """Return the flagged column to act on first, and the names of the flagged biological ones."""
    effects = [measure_column_effect(context, column) for column in columns]
    effects.sort(key=lambda effect: effect.p_value)
    biological = [
        effect for effect in effects if effect.column.role in (Role.BIOLOGICAL, Role.RECODING)
    ]
    names = [
        effect.column.name
        for effect in biological
        if effect.is_flagged and effect.column.role is Role.BIOLOGICAL
    ]
    flagged = [effect for effect in effects if effect.is_flagged and effect not in biological]
    for effect in sorted(flagged, key=lambda effect: effect.column.role is not Role.TECHNICAL):
        # A column that merely tracks known biology adds nothing to it.
        known = [other.column for other in biological if other.explains_part]
        if effect.column.role is Role.TECHNICAL or all(
            measure_column_effect(context, effect.column, other).p_value < SIGNIFICANCE_LEVEL
            for other in known
        ):
            return effect, names
    return None, names


def measure_column_effect(
    context: EstimationContext, column: UnusedColumn, known_column: UnusedColumn | None = None
) -> ColumnEffect:
    """Regress the held-out score on the outcome and `column`, given any `known_column`."""
    n, groups = context.size, context.pilot.groups
    adjustment_matrix = context.metadata.adjustment_matrix
    if known_column is not None:
        adjustment_matrix = np.hstack([adjustment_matrix, _build_terms(known_column)])
    terms = np.hstack([adjustment_matrix, _build_terms(column)])
    outcome = np.atleast_2d(context.outcome.compute_null_residuals(np.empty((n, 0)))[0]).T
    before, after = (
        _regress(context.held_out_scores, outcome, each) for each in (adjustment_matrix, terms)
    )

    added_df = before.degrees_of_freedom - after.degrees_of_freedom
    if added_df <= 0 or after.degrees_of_freedom <= 0 or before.coefficient <= 0:
        is_copy = before.outcome_squares > 0 and after.outcome_squares == 0
        return ColumnEffect(column, 1, 0, 0 if is_copy else math.inf, float(is_copy))
    # A column that is constant within subjects has only as many observations as there are subjects.
    pair_count = len(np.unique(np.column_stack([groups, np.nan_to_num(column.values)]), axis=0))
    if added_df > pair_count / 2:  # it all but names the subjects, who differ in any case
        return ColumnEffect(column, 1, 0, math.inf, 0)
    remaining_fraction = after.outcome_squares / before.outcome_squares
    effect = ColumnEffect(
        column,
        p_value=_compare_regressions(before, after, pair_count / n),
        attenuation=1 - after.coefficient / before.coefficient,
        outcome_t=after.coefficient * math.sqrt(after.outcome_squares / after.variance),
        # Less what that many terms explain by chance.
        collinearity=1 - remaining_fraction * before.degrees_of_freedom / after.degrees_of_freedom,
    )
    is_subdivision = not remaining_fraction and added_df < MIN_NESTED_DF * outcome.shape[1]
    is_aliased = effect.collinearity > ALIASED_FRACTION and effect.outcome_t < SIGNAL_Z
    if column.role is Role.UNKNOWN and not column.is_numeric and is_aliased and not is_subdivision:
        # Training equalises the scores of a class's levels, so only the features can show them.
        p_value = _test_components(context, outcome, adjustment_matrix, terms, pair_count / n)
        return replace(effect, p_value=min(effect.p_value, p_value))
    return effect


def _test_components(
    context: EstimationContext,
    outcome: Array,
    adjustment_matrix: Array,
    terms: Array,
    weight: float,
) -> float:
    """Test whether `terms` add to the outcome in explaining the first principal components."""
    features = standardise(subsample_features(context.pilot.x, MAX_COMPARED_FEATURES))
    components = np.linalg.svd(features, full_matrices=False)[0].T[:COMPONENT_COUNT]
    designs = [np.hstack([each, outcome]) for each in (adjustment_matrix, terms)]
    no_outcome = np.zeros((context.size, 1))
    p_values = []
    for component in components[:, :, None].astype(float):
        before, after = (_regress(component, no_outcome, each) for each in designs)
        p_values.append(_compare_regressions(before, after, weight))
    return min(p_values) * len(p_values)


def _compare_regressions(before: _Regression, after: _Regression, weight: float) -> float:
    """Return the p-value of the F test, whose statistic is multiplied by `weight`."""
    added_df = before.degrees_of_freedom - after.degrees_of_freedom
    if added_df <= 0 or after.degrees_of_freedom <= 0:
        return 1
    f = (before.residual_squares - after.residual_squares) / added_df / after.variance
    return float(fdtrc(added_df, after.degrees_of_freedom, max(weight * f, 0)))


@dataclass(frozen=True)
class _Regression:
    """A least-squares fit of scores on the outcome, pooled over the classes."""

    coefficient: float
    outcome_squares: float
    residual_squares: float
    degrees_of_freedom: int

    @property
    def variance(self) -> float:
        return max(self.residual_squares, 1e-12) / self.degrees_of_freedom


def _regress(scores: Array, outcome: Array, terms: Array) -> _Regression:
    """Regress each column of `scores` on `terms` and on its column of `outcome`."""
    n, dimension = len(scores), max(scores.shape[1] - 1, 1)  # the classes' scores sum to 0
    basis = association.compute_orthonormal_basis(np.column_stack([np.zeros(n), terms]))
    total_squares = np.square(outcome).sum()
    scores, outcome = (
        values - values.mean(axis=0) - basis @ (basis.T @ values) for values in (scores, outcome)
    )
    squares = float(np.square(outcome).sum())
    squares *= squares > 1e-9 * total_squares
    coefficient = float(np.sum(scores * outcome)) / squares if squares else 0.0
    residual_squares = float(np.square(scores - coefficient * outcome).sum())
    degrees_of_freedom = dimension * (n - 1 - basis.shape[1]) - bool(squares)
    return _Regression(coefficient, squares, residual_squares, degrees_of_freedom)


def _build_terms(column: UnusedColumn) -> Array:
    """Return indicators of the levels, or a polynomial in the ranks, for non-linear drift."""
    values = column.values
    if not column.is_numeric:
        return (values[:, None] == np.unique(values)).astype(float)
    ranks = association.compute_ranks(values) / np.isfinite(values).sum() - 0.5
    powers = np.nan_to_num(ranks) ** np.arange(1, POLYNOMIAL_DEGREE + 1)
    standardised = (values - np.nanmean(values)) / (np.nanstd(values) or 1)
    return np.column_stack([powers, np.nan_to_num(standardised), np.isnan(values)])


def _cut_into_levels(column: UnusedColumn, context: EstimationContext) -> Array:
    """Return a column's levels, or intervals of equal size if it is numeric."""
    if not column.is_numeric:
        return impute_batches(column.values.astype(int), context.pilot.x)
    batch_count = context.pilot.batches.max() + 1
    count = np.clip(context.size // (SAMPLES_PER_INTERVAL * batch_count), 3, 20)
    edges = np.nanquantile(column.values, np.arange(1, count) / count)
    return np.where(np.isnan(column.values), count, edges.searchsorted(column.values))


def _run_if_identifiable(context: EstimationContext, run_method: RunMethod) -> MethodResult:
    """Run the method, unless too few samples of one batch differ in their outcome."""
    metadata = context.metadata
    if (
        metadata.has_batches
        and context.outcome.compute_effective_size(metadata) < MIN_EFFECTIVE_SIZE
    ):
        reason = Diagnostic.fail("batch_confounded", batch=context.pilot.batch_name)
        return build_confounded_result(context, reason)
    return run_method(context)


def _is_estimable(result: MethodResult) -> bool:
    return result.diagnostics.status is Status.ESTIMABLE


def _build_unresolved(column: UnusedColumn) -> Diagnostic:
    return Diagnostic.fail("confounder_unresolved", **_describe_columns([column.name]))


def _describe_columns(names: list[str]) -> dict[str, object]:
    descriptions = [
        format_message(f"{name}_column" if name in STATISTIC_NAMES else "sheet_column", column=name)
        for name in names
    ]
    return {"columns": names, "description": " and ".join(descriptions)}


def _compare_with_unadjusted(context: EstimationContext, result: MethodResult) -> dict[str, object]:
    """Return the held-out performance and the default size that the unadjusted `result` gives."""
    goal = GoalOptions().get_primary_goal(context.outcome_spec)
    value, n, code = result.points[goal.metric.name][-1], None, "unadjusted_no_signal"
    if _is_estimable(result):
        size = compute_required_sizes(result.curve, goal)[0]
        n = round_up(size) if 0 < size < math.inf else None
        code = "unadjusted_performance" if n is None else "unadjusted_size"
    comparison = format_message(code, label=goal.metric.label, value=value, n=n)
    return {"unadjusted_performance": value, "unadjusted_size": n, "comparison": comparison}
