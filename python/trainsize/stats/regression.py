"""Small unpenalised regressions: logistic, Cox, and an inverse power law."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from trainsize.arrays import Array
from trainsize.metrics import MAX_SLOPE

MAX_ITERATIONS = 40
MAX_STEP = 5
STEP_TOLERANCE = 1e-6
# These keep a coefficient finite where its term is constant, or orders the outcome perfectly.
LOGISTIC_RIDGE = 1e-6
COX_RIDGE = 0.01

MAX_DECAY = 5
INITIAL_DECAYS = (0.2, 0.6, 1.5, 3)


def stack_terms(covariates: Array, scores: Array) -> Array:
    """Stack the intercept, the covariates and the score, with shape (n_terms, n)."""
    return np.vstack([np.ones(len(scores)), covariates.T, scores])


def fit_logistic(x: Array, y: Array, weights: Array, ridge: float = LOGISTIC_RIDGE) -> Array:
    """Return the coefficient of each row of `x`, (n_terms, n), by Newton's method."""
    coefficients = np.zeros(len(x))
    for _ in range(MAX_ITERATIONS):
        step = compute_logistic_step(coefficients, x, y, weights, ridge)
        coefficients += step
        if np.abs(step).max() < STEP_TOLERANCE:
            break
    return coefficients


def compute_logistic_step(
    coefficients: Array, x: Array, y: Array, weights: Array, ridge: float = LOGISTIC_RIDGE
) -> Array:
    """Return one Newton step from `coefficients`, shortened to at most `MAX_STEP`."""
    mu = expit(coefficients @ x)
    gradient = x @ (weights * (y - mu)) - ridge * coefficients
    information = x * (weights * mu * (1 - mu)) @ x.T + ridge * np.eye(len(x))
    step = np.linalg.solve(information, gradient)
    return step * MAX_STEP / max(np.abs(step).max(), MAX_STEP)


def extract_slopes(coefficients: Array) -> Array:
    """Return the last coefficient, or NaN where the score separates the classes."""
    return np.where(np.abs(coefficients[..., -1]) < MAX_SLOPE, coefficients[..., -1], np.nan)


def solve_intercept(prevalence: float, log_odds: Array, mass: Array) -> float:
    """Return the shift of `log_odds` that gives `prevalence`, by Newton's method."""
    intercept = 0.0
    for _ in range(100):
        mu = expit(log_odds + intercept)
        step = (prevalence - (mu * mass).sum()) / (mu * (1 - mu) * mass).sum()
        intercept += float(np.clip(step, -3, 3))
        if abs(step) < 1e-9:
            break
    return intercept


def fit_cox(x: Array, time: Array, event: Array) -> Array:
    """Return the log hazard ratio of each column of `x`, (n, n_terms), with Breslow's ties."""
    coefficients = np.zeros(x.shape[1])
    for _ in range(MAX_ITERATIONS if x.shape[1] else 0):
        hazards = np.exp(x @ coefficients)
        expected = compute_expected_events(hazards, time, event)
        means = _sum_at_risk(hazards[:, None] * x, time) / _sum_at_risk(hazards, time)[:, None]
        gradient = x.T @ (event - expected) - COX_RIDGE * coefficients
        information = x.T * expected @ x - means.T * event @ means
        step = np.linalg.solve(information + COX_RIDGE * np.eye(len(coefficients)), gradient)
        step_length = np.abs(step).max()
        coefficients += step * MAX_STEP / max(step_length, MAX_STEP)
        if step_length < STEP_TOLERANCE:
            break
    return coefficients


def compute_expected_events(hazards: Array, time: Array, event: Array) -> Array:
    """Return each sample's cumulative hazard at its `time`."""
    ranks = np.unique(time, return_inverse=True)[1]
    baseline = np.cumsum(np.bincount(ranks, event / _sum_at_risk(hazards, time)))
    return hazards * baseline[ranks]


def _sum_at_risk(values: Array, time: Array) -> Array:
    """Sum `values` over each sample's risk set."""
    order = np.argsort(time)
    reverse_sums = np.cumsum(values[order[::-1]], axis=0)[::-1]
    return reverse_sums[time[order].searchsorted(time)]


@dataclass(frozen=True)
class PowerLaw:
    """error = `floor` + `scale` n ** -`decay`, with all three at least 0."""

    floor: float
    scale: float
    decay: float

    @classmethod
    def fit(cls, sizes: Array, errors: Array) -> PowerLaw:
        """Fit by least squares. Errors that are flat or rising give a constant."""
        from scipy.optimize import least_squares  # slow to import, and only needed here

        relative_sizes = sizes / sizes.min()

        def compute_residuals(parameters: Array) -> Array:
            return cls(*parameters).predict_error(relative_sizes) - errors

        start = [errors.min() / 2 + 1e-6, errors.max() / 2 + 1e-6]
        bounds = (0, [1, 1, MAX_DECAY])
        fits = [
            least_squares(compute_residuals, [*start, decay], bounds=bounds, gtol=1e-12)
            for decay in INITIAL_DECAYS
        ]
        best = min(fits, key=lambda fit: fit.cost)
        total_squares = len(errors) * errors.var()
        if 2 * best.cost >= 0.999 * total_squares or not np.ptp(errors):
            return cls(float(errors.mean()), 0, 0)
        floor, scale, decay = best.x.tolist()
        return cls(floor, scale * float(sizes.min()) ** decay, decay)

    def predict_error(self, sizes: Array) -> Array:
        return self.floor + self.scale * sizes**-self.decay
