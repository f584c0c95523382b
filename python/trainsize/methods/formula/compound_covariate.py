"""Expected performance of Dobbin and Simon's classifier, which sums the features with |t| > c.

Arrays broadcast as (size, number of informative features m, cut-off c). Single letters are the
papers' symbols.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import gammaln, nctdtr, ndtr, softmax, stdtr, xlog1py, xlogy

from trainsize.arrays import Array

CUTOFF_GRID = np.linspace(0, 8.4, 22)  # as normal deviates
REFINEMENT_FACTOR = 2.5  # by which each round divides the step between cut-offs
MAX_VERTEX_OFFSET = 1.5  # in steps
PRINTED_ROUNDS, AVERAGED_ROUNDS = 3, 2
COUNT_NODES, COUNT_SPAN = 14, 9  # the values at which a count is summed, and their span in SDs
TINY, EPSILON, SMALL = 1e-300, 1e-15, 1e-9  # floors, which keep logs and ratios finite


@dataclass(frozen=True)
class TrainingSet:
    """Class sizes, with the proportion `q` of the smaller class in the population."""

    smaller: Array
    larger: Array
    q: Array
    fold_change: float
    n_features: int

    @property
    def degrees_of_freedom(self) -> Array:
        return self.smaller + self.larger - 2

    @property
    def mean_t(self) -> Array:
        return self.fold_change / np.sqrt(1 / self.smaller + 1 / self.larger)

    @property
    def k(self) -> Array:
        return _compute_half_log_odds(self.q)

    def compute_accuracy(self, rates: tuple[Array, Array]) -> Array:
        return self.q * rates[0] + (1 - self.q) * rates[1]


def compute_best_accuracy(fold_change: float, m: Array, q: Array) -> Array:
    distance, k = fold_change / 2 * np.sqrt(m), _compute_half_log_odds(q)
    return q * ndtr(distance - k / distance) + (1 - q) * ndtr(distance + k / distance)


def _compute_printed_rates(training: TrainingSet, m: Array, c: Array) -> tuple[Array, Array]:
    """Return each class's accuracy from expected counts, as printed in the 2008 supplement."""
    alpha = 2 * stdtr(training.degrees_of_freedom, -c)
    power = stdtr(training.degrees_of_freedom, training.mean_t - c)
    shift = training.fold_change / 2 * m * power
    sd = np.sqrt(m * power + (training.n_features - m) * alpha + TINY)
    return ndtr((shift - training.k) / sd), ndtr((shift + training.k) / sd)


def _compute_averaged_rates(training: TrainingSet, m: Array, c: Array) -> tuple[Array, Array]:
    """Return each class's accuracy, averaged over the true (i) and false (j) features selected."""
    missed, wrong_sign = _compute_t_cdf(training, c), _compute_t_cdf(training, -c)
    alpha = 2 * stdtr(training.degrees_of_freedom, -c)
    i, i_probabilities = _tabulate_binomial(m, np.clip(1 - missed, TINY, 1 - EPSILON))
    j, j_probabilities = _tabulate_poisson(
        (training.n_features - m) * alpha + m * wrong_sign + TINY
    )

    # A true feature selected with the wrong sign counts as false, and also cancels a true one.
    reversed_fraction = np.clip(wrong_sign / np.maximum(missed, SMALL), 0, 1)[..., None]
    net_real = i - np.maximum(m[..., None] - i, 0) * reversed_fraction
    selected_count = i[..., None] + j[..., None, :]
    d = training.fold_change / 2
    shift = np.where(selected_count > 0, d * net_real[..., None], 0)
    midpoint_error = (1 / training.smaller + 1 / training.larger)[..., None, None] / 4
    sd = np.sqrt(selected_count * (1 + midpoint_error) + TINY)
    cutoff = (training.k / d)[..., None, None]

    def average_rates(rates: Array) -> Array:
        return (i_probabilities[..., None, :] @ rates @ j_probabilities[..., None])[..., 0, 0]

    smaller = average_rates(ndtr((shift - cutoff) / sd))
    return smaller, average_rates(ndtr((shift + cutoff) / sd)) if cutoff.any() else smaller


def compute_optimal_rates(training: TrainingSet, m: Array, as_printed: bool) -> tuple[Array, Array]:
    """Return each class's accuracy at the best cut-off, or under the majority-class rule.

    Large cut-offs converge to that rule, so the best local maximum of a grid is refined.
    """
    rates = _compute_printed_rates if as_printed else _compute_averaged_rates

    def evaluate_rates(z: Array) -> tuple[Array, Array]:
        degrees_of_freedom = (
            training.degrees_of_freedom
        )  # Wallace's approximation spreads the grid evenly for any df
        return rates(training, m, np.sqrt(degrees_of_freedom * np.expm1(z**2 / degrees_of_freedom)))

    z, step = (
        _find_highest_peak(training.compute_accuracy(evaluate_rates(CUTOFF_GRID))),
        CUTOFF_GRID[1],
    )
    for _ in range(PRINTED_ROUNDS if as_printed else AVERAGED_ROUNDS):
        step /= REFINEMENT_FACTOR
        z = z + step * _find_parabola_vertex(
            training.compute_accuracy(evaluate_rates(z + step * np.arange(-1, 2)))
        )
    smaller, larger = evaluate_rates(z)
    beats_majority = training.compute_accuracy((smaller, larger)) >= 1 - training.q
    return np.where(beats_majority, smaller, 0), np.where(beats_majority, larger, 1)


def _find_highest_peak(accuracies: Array) -> Array:
    """Return the cut-off of the grid's best local maximum, or else of its best point."""
    is_rising = np.diff(accuracies, axis=-1, prepend=0.0) > 0
    is_falling = np.diff(accuracies, axis=-1, append=1.0) < 0
    peaks_first = np.where(is_rising & is_falling, accuracies + 1, accuracies)
    return CUTOFF_GRID[peaks_first.argmax(axis=-1, keepdims=True)]


def _find_parabola_vertex(three_values: Array) -> Array:
    """Return the vertex of the parabola through `three_values`, in steps from the middle."""
    before, middle, after = np.split(three_values, 3, axis=-1)
    curvature = np.maximum(2 * middle - before - after, EPSILON)
    return np.clip((after - before) / (2 * curvature), -MAX_VERTEX_OFFSET, MAX_VERTEX_OFFSET)


def _compute_half_log_odds(q: Array) -> Array:
    """Return the papers' k."""
    return np.log((1 - q) / q) / 2


def _compute_t_cdf(training: TrainingSet, threshold: Array) -> Array:
    """Return P(t < threshold) for a true feature. scipy gives NaN in the tails, for 0 or 1."""
    probability = nctdtr(training.degrees_of_freedom, training.mean_t, threshold)
    return np.where(np.isnan(probability), threshold > training.mean_t, probability)


def _tabulate_binomial(trials: Array, probability: Array) -> tuple[Array, Array]:
    """Return a binomial count's nodes and their probabilities, along a new last axis."""
    trials, probability = trials[..., None], probability[..., None]
    counts = _build_count_nodes(trials * probability, trials * probability * (1 - probability))
    failures = np.maximum(trials - counts, 0)
    log_coefficients = -gammaln(counts + 1) - gammaln(failures + 1)
    log_mass = log_coefficients + xlogy(counts, probability) + xlog1py(failures, -probability)
    return counts, softmax(np.where(counts <= trials, log_mass, -np.inf), axis=-1)


def _tabulate_poisson(mean: Array) -> tuple[Array, Array]:
    mean = mean[..., None]
    counts = _build_count_nodes(mean, mean)
    return counts, softmax(xlogy(counts, mean) - gammaln(counts + 1), axis=-1)


def _build_count_nodes(mean: Array, variance: Array) -> Array:
    """Return evenly spaced integers that span `COUNT_SPAN` SDs of a count."""
    stride = np.ceil(COUNT_SPAN * np.sqrt(variance) / COUNT_NODES + SMALL)
    first = np.maximum(0, np.round(mean - stride * (COUNT_NODES - 1) / 2))
    return first + stride * np.arange(COUNT_NODES)
