"""Section 2.4.3 of Safo et al. (2015): the Box-Cox regression of size on tolerance."""

from dataclasses import dataclass

import numpy as np
from scipy.special import boxcox

from trainsize.arrays import Array

MIN_TOLERANCE = 1e-9
MIN_POINTS = 3
PAPER_EXPONENTS = np.linspace(-2, 2, 100)
FINE_EXPONENTS = np.linspace(-2, 2, 800)
# The paper's five curves (Tables 2 and 3, sections 4.3 and 4.4) have about this median and SD.
PRIOR_EXPONENT, PRIOR_EXPONENT_SD = -0.4, 0.25


@dataclass(frozen=True)
class BoxCox:
    """The model n = eta + zeta h(t), with h(t) = (t^kappa - 1) / kappa for the tolerance t."""

    exponent: float  # kappa
    intercept: float  # eta
    slope: float  # zeta

    def predict_sizes(self, tolerances: Array) -> Array:
        return self.intercept + self.slope * boxcox(tolerances, self.exponent)

    def predict_tolerances(self, sizes: Array) -> Array:
        base = 1 + self.exponent * (sizes - self.intercept) / self.slope
        return np.exp(np.clip(np.log(np.maximum(base, 1e-300)) / self.exponent, -700, 700))


def fit_box_cox(sizes: Array, tolerances: Array, log_errors: Array | None = None) -> BoxCox | None:
    """Fit the model to the positive tolerances. Return None unless they fall as n rises.

    Without `log_errors`, the standard errors of the log tolerances, this is the paper's fit.
    """
    is_positive = tolerances > MIN_TOLERANCE
    if is_positive.sum() < MIN_POINTS:
        return None
    sizes, tolerances = sizes[is_positive], tolerances[is_positive]
    if log_errors is None:
        exponent, weights = _maximize_likelihood(sizes, tolerances), np.ones(len(sizes))
    else:
        log_errors = log_errors[is_positive]
        exponent, weights = _maximize_posterior(sizes, tolerances, log_errors), log_errors**-2

    h = boxcox(tolerances, exponent)
    covariance = np.cov(h, sizes, aweights=weights)
    slope = covariance[0, 1] / covariance[0, 0] if np.ptp(h) else 0.0
    intercept = np.average(sizes - slope * h, weights=weights)
    return BoxCox(exponent, float(intercept), float(slope)) if slope < 0 else None


def _maximize_likelihood(sizes: Array, tolerances: Array) -> float:
    """Return the exponent with the smallest residual sum of squares."""
    # Dividing by the geometric mean makes the residuals of all exponents comparable.
    relative = tolerances / np.exp(np.log(tolerances).mean())
    transformed = boxcox(relative, PAPER_EXPONENTS[:, None])
    squares = _sum_squared_residuals(sizes, transformed, np.ones_like(transformed))
    return float(PAPER_EXPONENTS[squares.argmin()])


def _maximize_posterior(sizes: Array, tolerances: Array, log_errors: Array) -> float:
    """Return the posterior mode of the exponent, under a normal prior."""
    exponents = FINE_EXPONENTS[:, None]
    errors = log_errors * tolerances**exponents  # by the delta method
    chi_square = _sum_squared_residuals(sizes, boxcox(tolerances, exponents), errors**-2)
    penalty = ((FINE_EXPONENTS - PRIOR_EXPONENT) / PRIOR_EXPONENT_SD) ** 2
    return float(FINE_EXPONENTS[(chi_square + penalty).argmin()])


def _sum_squared_residuals(sizes: Array, rows: Array, weights: Array) -> Array:
    """Regress each of `rows`, of shape (n_rows, n_sizes), on `sizes` by weighted least squares."""

    def average(values: Array) -> Array:
        return (weights * values).sum(axis=1, keepdims=True) / weights.sum(axis=1, keepdims=True)

    x, y = sizes - average(sizes), rows - average(rows)
    residuals = y - x * average(x * y) / average(x**2)
    return (weights * residuals**2).sum(axis=1)
