"""A continuous outcome."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import ClassVar, Self

import numpy as np

from trainsize.arrays import Array
from trainsize.errors import InputError
from trainsize.limits import MIN_SAMPLES_PER_CLASS
from trainsize.metrics import CONCORDANCE, R2, compute_gaussian_correlation
from trainsize.outcomes.base import (
    INFORMATION_PER_VALUE,
    HoldoutScores,
    Outcome,
    OutcomeSpec,
    SampleMetadata,
    ValidationModel,
    compute_remaining_gain_fraction,
)
from trainsize.stats import variance
from trainsize.stats.ranking import compute_concordance
from trainsize.stats.scores import Predictions, compute_correlations

LABEL = "a continuous outcome"
QUARTILES = (0.25, 0.5, 0.75)
RELATIVE_TOLERANCE = 1e-9
MAX_CORRELATION = 0.9999
MAX_ERROR = 6  # in SDs; the grid's last column holds all larger errors


def build_spec() -> OutcomeSpec:
    return OutcomeSpec(Continuous.name, LABEL, (CONCORDANCE, R2), CONCORDANCE.name)


@dataclass(frozen=True)
class ContinuousScores(HoldoutScores):
    """`correlation` is that of prediction and outcome. Its square is R² after recalibration."""

    correlation: float

    def derive_from_errors(self, errors: Array) -> dict[str, Array]:
        return {CONCORDANCE.name: 1 - errors, R2.name: self._compute_calibrated_r2(1 - errors)}

    def derive_from_primary(self, curves: Array, size_index: int) -> dict[str, Array]:
        """Derive R², whose loss to miscalibration decays with the tolerance."""
        miscalibration = min(self.values[R2.name] - max(self.correlation, 0) ** 2, 0)
        remaining_fraction = compute_remaining_gain_fraction(curves, size_index)
        r2 = self._compute_calibrated_r2(curves) + miscalibration * remaining_fraction
        return {CONCORDANCE.name: curves, R2.name: r2}

    def _compute_calibrated_r2(self, concordance: Array) -> Array:
        """Derive R² as for a Gaussian outcome, plus the correlation's measured offset from that."""
        gaussian = compute_gaussian_correlation(np.array(self.values[CONCORDANCE.name]))
        offset = _apply_fisher_z(np.array(self.correlation)) - _apply_fisher_z(gaussian)
        z = _apply_fisher_z(compute_gaussian_correlation(concordance)) + offset
        return np.tanh(z.clip(min=0)) ** 2


def _apply_fisher_z(correlation: Array) -> Array:
    return np.arctanh(np.clip(correlation, -MAX_CORRELATION, MAX_CORRELATION))


def _centre_within_batches(values: Array, batches: Array) -> Array:
    return values - (np.bincount(batches, values) / np.bincount(batches))[batches]


def _compute_variance(concordances: Array, proportions: variance.Proportions) -> variance.Variance:
    """Return the concordance's variance, for a normal score plus an exponential error.

    A real model has a few large errors, which dominate the concordance of a good one. A normal
    error would give such a model too narrow an interval.
    """
    return variance.interpolate_concordance_variance(concordances, _tabulate_variance())


@cache
def _tabulate_variance() -> Array:
    return variance.tabulate_concordance_variance(_compute_masses)


def _compute_masses(effect: float) -> tuple[Array, Array]:
    """Return the masses of observed and of censored values, with shape (n_scores, n_values)."""
    minima = -effect * variance.SCORES
    values = np.linspace(minima.min(), minima.max() + MAX_ERROR, variance.OUTCOME_GRID_SIZE)
    errors = np.maximum(values - minima, 0)
    mass = variance.SCORE_MASS * np.diff(-np.expm1(-errors), prepend=0, append=1)
    return mass, np.zeros_like(mass)


@dataclass(frozen=True)
class Continuous(Outcome):
    name: ClassVar[str] = "continuous"
    family: ClassVar[str | None] = "gaussian"
    validation_model: ClassVar[ValidationModel] = ValidationModel(
        LABEL, CONCORDANCE.name, _compute_variance
    )

    def describe(self) -> OutcomeSpec:
        return build_spec()

    def require_min_size(self, groups: Array) -> None:
        super().require_min_size(groups)
        values, counts = np.unique(self.y, return_counts=True)
        mode = values[counts.argmax()]
        if (other_count := len(np.unique(groups[self.y != mode]))) < MIN_SAMPLES_PER_CLASS:
            raise InputError(
                f"The outcome is {mode:g} in all but {other_count} independent samples, and nested "
                f"cross-validation needs at least {MIN_SAMPLES_PER_CLASS} that differ."
            )

    def centre_by_batch(self, centre: Callable[[Array], Array]) -> Self:
        return type(self)(centre(self.y))

    def compute_strata(self, groups: Array) -> Array:
        """Return quartiles, since finer strata would make every split the same."""
        means = np.bincount(groups, self.y) / np.bincount(groups)
        edges = np.quantile(means, QUARTILES)
        # A value tied at an edge, such as a floor of 0, is a separate stratum.
        return edges.searchsorted(means, "left") + edges.searchsorted(means, "right")

    def compute_effective_size(self, metadata: SampleMetadata) -> float:
        """Count only the samples that differ from the mean of their batch."""
        deviations = np.abs(_centre_within_batches(self.y, metadata.batches))
        fraction = (
            np.mean(deviations > RELATIVE_TOLERANCE * self.y.std()) if metadata.has_batches else 1
        )
        return float(INFORMATION_PER_VALUE * metadata.n_groups * fraction)

    def score_predictions(self, predictions: Array, batches: Array) -> float:
        return compute_concordance(self.y, np.ones(len(self.y), dtype=bool), predictions, batches)

    def regress(self, terms: Array, rows: Array) -> Array:
        terms = np.column_stack([np.ones(len(terms)), terms])
        coefficients, *_ = np.linalg.lstsq(terms[rows], self.y[rows], rcond=None)
        return terms @ coefficients

    def compute_null_residuals(self, adjustment_matrix: Array) -> tuple[Array, Array]:
        fitted = self.regress(adjustment_matrix, np.arange(len(self.y)))
        return (self.y - fitted) / self.y.std(), np.ones(len(self.y))

    def assess(self, predictions: Predictions, metadata: SampleMetadata) -> ContinuousScores:
        primary = super().assess(predictions, metadata)
        y, held_out, predicted = self.y, predictions.held_out, predictions.linear_predictor
        if metadata.has_batches:
            y = _centre_within_batches(y, metadata.batches)
            predicted = np.array(
                [_centre_within_batches(row, metadata.batches) for row in predicted]
            )
        r2 = 1 - np.mean((y - predicted) ** 2, where=held_out) / y.var(ddof=1)
        correlations = compute_correlations(
            predicted, np.broadcast_to(y, predicted.shape), held_out
        )
        values = primary.values | {R2.name: float(r2)}
        return ContinuousScores(
            primary.n_trained,
            values,
            primary.primary_metric,
            primary.signal_z,
            float(correlations.mean()),
        )
