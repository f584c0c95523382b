"""Performance as a function of training size, and its inverse.

As in Safo et al. (2015), a tolerance is the asymptote minus the performance at a finite size.
"""

import math
from dataclasses import dataclass, field
from enum import StrEnum

import numpy as np

from trainsize.arrays import Array, set_read_only
from trainsize.options import MAX_SIZE, MIN_SIZE

DEFAULT_SIZES = np.geomspace(MIN_SIZE, MAX_SIZE, 41)
TOLERANCE_EPSILON = 1e-8  # added before a log is taken
DECIMALS = 8  # rounding halves the size of a saved file


class UncertaintyType(StrEnum):
    """What the draws of a curve represent."""

    POPULATION = "population"  # uncertainty about the true curve, which an assurance includes
    MONTE_CARLO = "monte carlo"  # error that more repeats would remove
    DESCRIPTIVE = "descriptive"  # displayed as bounds only


@dataclass(frozen=True, eq=False)
class Curve:
    """A learning curve and its uncertainty.

    Attributes
    ----------
    sizes
        Increasing training sizes, with shape (n_sizes,).
    values
        By metric, an array of shape (1 + n_draws, n_sizes + 1). Row 0 is the estimate, and the
        last column is the asymptote.
    interval
        The name of the draws' range, in which "{level}" stands for the confidence level.
    uncertainty_type
        What the draws represent.
    tolerance_ratios
        By metric, single studies' tolerances divided by the mean tolerance, with shape
        (n_studies, 1) or (n_studies, n_sizes).
    """

    sizes: Array
    values: dict[str, Array]
    interval: str
    uncertainty_type: UncertaintyType = UncertaintyType.DESCRIPTIVE
    tolerance_ratios: dict[str, Array] = field(default_factory=dict)

    def __post_init__(self) -> None:
        sizes = self.sizes
        if sizes.ndim != 1 or not len(sizes) or not (np.diff(sizes, prepend=0) > 0).all():
            raise ValueError(f"sizes must be positive and increasing; got {sizes}.")
        for metric, rows in self.values.items():
            if len(rows) < 2 or rows.shape[1:] != (len(sizes) + 1,):
                raise ValueError(
                    f"values[{metric!r}] must have at least 2 rows and {len(sizes) + 1} columns; "
                    f"got shape {rows.shape}."
                )
        for metric, ratios in self.tolerance_ratios.items():
            if ratios.shape[1:] not in [(1,), sizes.shape]:
                raise ValueError(
                    f"tolerance_ratios[{metric!r}] must have 1 or {len(sizes)} columns; "
                    f"got shape {ratios.shape}."
                )
        for arrays in (self.values, self.tolerance_ratios):
            for metric in arrays:
                arrays[metric] = set_read_only(arrays[metric].round(DECIMALS))

    def format_interval(self, confidence: float) -> str:
        return self.interval.replace("{level}", f"{100 * confidence:g}%")

    def get_asymptotes(self, metric: str) -> Array:
        """Return the asymptotes, with shape (1 + n_draws,)."""
        return self.values[metric][:, -1]

    def compute_tolerances(self, metric: str) -> Array:
        """Return the tolerances, with shape (1 + n_draws, n_sizes)."""
        return self.get_asymptotes(metric)[:, None] - self.values[metric][:, :-1]

    def evaluate(self, metric: str, sizes: Array) -> Array:
        """Return the estimate and the draws at `sizes`, with shape (1 + n_draws, len(sizes)).

        An infinite size gives the asymptote, and a size outside the curve gives NaN. Between grid
        points the tolerance follows a power law, unless the row exceeds its asymptote.
        """
        if metric not in self.values:
            return np.full((2, len(sizes)), np.nan)
        asymptotes = self.get_asymptotes(metric)[:, None]
        tolerances = self.compute_tolerances(metric)
        log_tolerances = self.interpolate(_compute_log_tolerances(tolerances), sizes)
        power_law = asymptotes - (np.exp(log_tolerances) - TOLERANCE_EPSILON)
        linear = self.interpolate(self.values[metric][:, :-1], sizes)
        values = np.where((tolerances >= 0).all(axis=1, keepdims=True), power_law, linear)
        return np.where(sizes == np.inf, asymptotes, np.where(self.contains(sizes), values, np.nan))

    def contains(self, sizes: Array) -> Array:
        """Return a mask of the `sizes` within the curve's range."""
        return (sizes >= self.sizes[0]) & (sizes <= self.sizes[-1])

    def interpolate(self, rows: Array, sizes: Array) -> Array:
        """Interpolate `rows`, of shape (n_rows, n_sizes), at `sizes`, linearly in log size."""
        positions = np.interp(np.log(sizes), np.log(self.sizes), np.arange(len(self.sizes)))
        lower, upper = np.floor(positions).astype(int), np.ceil(positions).astype(int)
        return rows[:, lower] + (positions - lower) * (rows[:, upper] - rows[:, lower])


def build_size_grid(min_size: float, *knots: float) -> Array:
    """Return the default sizes and the `knots`, from `min_size` upward."""
    start = max(min_size, MIN_SIZE)
    sizes = np.union1d(DEFAULT_SIZES, [start, *knots])
    return sizes[sizes >= start]


def invert_tolerances(sizes: Array, tolerances: Array, max_tolerance: Array | float) -> Array:
    """Return, for each row of `tolerances`, the size from which it stays within `max_tolerance`.

    That is 0 for a row that is within it at every size, and infinity for one that ends above it.
    `tolerances` has shape (n_rows, n_sizes) or (n_sizes,).
    """
    rows = np.atleast_2d(tolerances)
    bounds = np.broadcast_to(max_tolerance, len(rows))
    required_sizes = np.full(len(rows), math.inf)
    if len(sizes):
        exceeds = rows > bounds[:, None]
        is_reachable = (bounds > 0) & (rows[:, -1] <= bounds)
        required_sizes[is_reachable] = 0
        crosses = is_reachable & exceeds.any(axis=1)
        last = len(sizes) - 1 - exceeds[crosses, ::-1].argmax(axis=1)
        before, after = (_compute_log_tolerances(rows[crosses, k]) for k in (last, last + 1))
        fraction = (before - _compute_log_tolerances(bounds[crosses])) / (before - after)
        required_sizes[crosses] = sizes[last] * (sizes[last + 1] / sizes[last]) ** fraction
    return required_sizes.reshape(tolerances.shape[:-1])


def compute_bounds(draws: Array, confidence: float) -> tuple[Array, Array, Array]:
    """Return row 0 of `draws`, and the other rows' quantiles, widened to contain it."""
    tail = (1 - confidence) / 2
    low = np.quantile(draws[1:], tail, axis=0, method="lower")
    high = np.quantile(draws[1:], 1 - tail, axis=0, method="higher")
    return draws[0], np.minimum(low, draws[0]), np.maximum(high, draws[0])


def _compute_log_tolerances(tolerances: Array) -> Array:
    return np.log(np.maximum(tolerances, 0) + TOLERANCE_EPSILON)
