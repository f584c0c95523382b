"""The sampling variance of an estimate, and that of a concordance by numerical integration."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from trainsize.arrays import Array

Z = 1.96

# A concordance is integrated over a grid, with a row per normal score and a column per outcome.
SCORES = np.linspace(-5, 5, 161)[:, None]
SCORE_MASS = np.exp(-(SCORES**2) / 2) / np.exp(-(SCORES**2) / 2).sum()
OUTCOME_GRID_SIZE = 240
EFFECTS = np.sinh(np.linspace(0, 3, 13))  # of an SD of the score; at 10, concordance is over 0.95

Proportions = tuple[float, ...]  # of the classes, or of the censored and the events


@dataclass(frozen=True)
class Variance:
    """With n samples, the variance is `first` / n + `second` / n².

    If `is_log_ratio`, it is the variance of the log of a ratio whose expected value is 1.
    """

    first: Array | float
    second: Array | float = 0.0
    is_log_ratio: bool = False

    def compute_width(self, n: Array | float) -> Array:
        """Return the width of the 95% confidence interval with `n` samples."""
        margin = Z * np.sqrt(self.first / n + self.second / np.square(n, dtype=float))
        return 2 * (np.sinh(margin) if self.is_log_ratio else margin)

    def compute_size(self, width: float) -> int:
        """Return the smallest sample size whose interval is at most `width` wide."""
        margin = math.asinh(width / 2) if self.is_log_ratio else width / 2
        max_variance = (margin / Z) ** 2
        root = math.sqrt(self.first**2 + 4 * max_variance * self.second)
        return math.ceil((self.first + root) / (2 * max_variance))


def interpolate_variances(values: Array, tabulated_values: Array, variances: Array) -> Array:
    """Interpolate the tabulated variances of a proportion p. Beyond them, follow p (1 - p)."""
    log_ratios = np.log(variances / (tabulated_values * (1 - tabulated_values)))
    ratios = np.exp(np.interp(ndtri(values), ndtri(tabulated_values), log_ratios))
    return ratios * values * (1 - values)


def tabulate_concordance_variance(compute_masses: Callable[[float], tuple[Array, Array]]) -> Array:
    """Return the concordance and its variance's terms in 1/n and 1/n², with shape (3, n_effects).

    `compute_masses` maps an effect to the grid's masses of events and of censorings. A high score
    means an early event.
    """
    return np.transpose([_integrate_concordance(*compute_masses(effect)) for effect in EFFECTS])


def interpolate_concordance_variance(concordances: Array, table: Array) -> Variance:
    """Read the variance at `concordances` from a `tabulate_concordance_variance` table."""
    values, first, second = table
    return Variance(
        interpolate_variances(concordances, values, first),
        interpolate_variances(concordances, values, second),
    )


def _integrate_concordance(events: Array, censored: Array) -> tuple[float, float, float]:
    """Return the concordance, a ratio of two U-statistics, and the two terms of its variance."""
    # A patient is comparable with all who had an earlier event and, after an event, with all who
    # were followed for longer.
    earlier_events = _sum_before(events, axis=1)
    followed_longer = _sum_after(events + censored, axis=1)
    pairs_if_censored = earlier_events.sum(axis=0)
    pairs_if_event = pairs_if_censored + followed_longer.sum(axis=0)
    ordered_if_censored = _sum_after(earlier_events, axis=0)
    ordered_if_event = ordered_if_censored + _sum_before(followed_longer, axis=0)

    def integrate(if_event: Array, if_censored: Array) -> float:
        return float(np.sum(events * if_event + censored * if_censored))

    pairs = integrate(pairs_if_event, pairs_if_censored)
    value = integrate(ordered_if_event, ordered_if_censored) / pairs
    influence_if_event = 2 * (ordered_if_event - value * pairs_if_event) / pairs
    influence_if_censored = 2 * (ordered_if_censored - value * pairs_if_censored) / pairs

    # Hoeffding's decomposition, into the term of one patient and the remainder of a pair.
    first_order = integrate(influence_if_event**2, influence_if_censored**2)
    return value, first_order, 2 * value * (1 - value) / pairs - first_order


def _sum_before(mass: Array, axis: int) -> Array:
    """Sum the mass of the earlier cells, and half of that of the cell itself."""
    return np.cumsum(mass, axis=axis) - mass / 2


def _sum_after(mass: Array, axis: int) -> Array:
    return mass.sum(axis=axis, keepdims=True) - _sum_before(mass, axis)
