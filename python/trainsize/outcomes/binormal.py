"""The metrics of two classes that a Gaussian score implies, from its AUC or its logistic slope."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.polynomial.hermite_e import hermegauss
from scipy.special import expit, logit, ndtr, ndtri

from trainsize.arrays import Array
from trainsize.metrics import AUC, MAX_SLOPE
from trainsize.stats.quadrature import GRID, GRID_MASS, GRID_STEP
from trainsize.stats.ranking import RATES, compute_rates, compute_stratified_auc, interpolate_roc
from trainsize.stats.regression import solve_intercept
from trainsize.stats.scores import standardise

QUADRATURE_POINTS = 64
SPECIFICITIES = np.linspace(0.025, 0.975, 39)  # at which a measured ROC curve is matched
SD_RATIOS = np.geomspace(1 / 3, 3, 111)
COVARIATE_LEVELS = 9
SLOPES_INTEGRATED, SLOPES_INTERPOLATED = 80, 4000


def compute_sensitivity(auc: Array, specificity: Array | float, sd_ratio: Array) -> Array:
    """Evaluate the binormal ROC curve. `sd_ratio` is the cases' SD over the controls'."""
    separation = AUC.apply_link(auc) * np.sqrt(1 + sd_ratio**2)
    return ndtr((separation - ndtri(specificity)) / sd_ratio)


def compute_brier_score(auc: Array, prevalence: float, calibration_slope: Array) -> Array:
    """Return the mean squared error of the predicted risks, with one SD in both classes."""
    points, weights = hermegauss(QUADRATURE_POINTS)
    weights = weights / weights.sum()
    separation = np.sqrt(2) * AUC.apply_link(auc)[..., None]

    def predict_risks(class_mean: Array) -> Array:
        log_likelihood_ratios = separation * (class_mean + points)
        return expit(
            logit(np.array(prevalence)) + log_likelihood_ratios / calibration_slope[..., None]
        )

    case_error = (1 - predict_risks(separation / 2)) ** 2 @ weights
    control_error = predict_risks(-separation / 2) ** 2 @ weights
    return prevalence * case_error + (1 - prevalence) * control_error


def estimate_sd_ratio(predictions: Array, held_out: Array, y: Array) -> float:
    """Return the SD ratio whose binormal curve best fits the pooled held-out ROC curve."""
    standardised = standardise(predictions, np.ones_like(held_out))
    mask = held_out & standardised.any(axis=1, keepdims=True)  # an empty model ranks nothing
    pooled, labels = standardised[mask], y[mask.nonzero()[1]]
    if len(np.unique(labels)) < 2:
        return 1.0
    auc = np.array(compute_stratified_auc(pooled, labels, np.zeros(len(labels))))
    candidates = compute_sensitivity(auc, SPECIFICITIES, SD_RATIOS[:, None])
    distances = np.square(candidates - interpolate_roc(pooled, labels, SPECIFICITIES)).sum(axis=1)
    return float(SD_RATIOS[distances.argmin()])


@dataclass(frozen=True)
class SlopeScale:
    """The rates of a Gaussian score with a logistic slope (Safo et al., section 2.6).

    `levels` are equally likely values of the covariates' part of the linear predictor, and
    `correlation` is that part's with the score.
    """

    prevalence: float
    levels: Array = field(default_factory=lambda: np.zeros(1))
    correlation: float = 0.0

    @classmethod
    def from_scores(cls, y: Array, covariate_part: Array, scores: Array) -> SlopeScale:
        if min(covariate_part.std(), scores.std()) < 1e-9:
            return cls(float(y.mean()))
        bins = np.array_split(np.sort(covariate_part - covariate_part.mean()), COVARIATE_LEVELS)
        levels = np.array([values.mean() for values in bins])
        # Clipped at 0: a score that only cancels the covariates would make the scale non-monotonic.
        return cls(float(y.mean()), levels, max(0.0, np.corrcoef(covariate_part, scores)[0, 1]))

    def compute_rates(self, slope: float) -> Array:
        """Integrate the `RATES` over the covariates' levels and the residual part of the score."""
        residual_sd = np.sqrt(1 - self.correlation**2)
        score_means = self.correlation * self.levels / (self.levels.std() or 1)
        log_odds = (self.levels + slope * score_means)[:, None] + slope * residual_sd * GRID
        mass = GRID_MASS / len(self.levels)
        log_odds = log_odds + solve_intercept(self.prevalence, log_odds, mass)
        risk = expit(log_odds)
        cell_width = slope * residual_sd * GRID_STEP
        return compute_rates(log_odds, risk * mass, (1 - risk) * mass, cell_width)

    def convert_slopes(self, slopes: Array) -> dict[str, Array]:
        """Return every metric at `slopes`, the slope included."""
        tabulated_slopes, table = self._table
        rates = {name: np.interp(slopes, tabulated_slopes, table[name]) for name in RATES}
        return {"slope": slopes, **rates}

    def convert_rates(self, name: str, values: Array) -> dict[str, Array]:
        """Return every metric, at the slopes where the rate `name` has these `values`."""
        slopes, table = self._table
        increasing = np.maximum.accumulate(table[name]) + 1e-12 * slopes
        return self.convert_slopes(np.interp(values, increasing, slopes)) | {name: values}

    @cached_property
    def _table(self) -> tuple[Array, dict[str, Array]]:
        integrated = np.array(
            [self.compute_rates(slope) for slope in _build_slope_grid(SLOPES_INTEGRATED)]
        )
        interpolated = _interpolate_rows(integrated, SLOPES_INTERPOLATED)
        return _build_slope_grid(SLOPES_INTERPOLATED), dict(zip(RATES, interpolated.T, strict=True))


def _build_slope_grid(count: int) -> Array:
    return np.expm1(np.linspace(0, np.log1p(MAX_SLOPE), count)) + 1e-9


def _interpolate_rows(rows: Array, count: int) -> Array:
    """Return `count` evenly spaced rows, by cubic Hermite interpolation without overshoot.

    scipy.interpolate takes longer to import than a small pilot takes to read.
    """
    positions = np.linspace(0, len(rows) - 1, count)
    indices = np.minimum(positions.astype(int), len(rows) - 2)
    t = (positions - indices)[:, None]
    start, end = rows[indices], rows[indices + 1]
    rise, tangents = end - start, np.gradient(rows, axis=0, edge_order=2)
    curvature = (1 - t) * (tangents[indices] - rise) - t * (tangents[indices + 1] - rise)
    cubic = start + t * rise + t * (1 - t) * curvature
    return cubic.clip(np.minimum(start, end), np.maximum(start, end))
