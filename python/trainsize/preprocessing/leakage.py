"""Detection of target leakage: features and covariates that are recodings of the outcome."""

from math import comb

import numpy as np
import pandas as pd
from scipy.special import ndtri

from trainsize.arrays import Array
from trainsize.limits import MIN_SAMPLES_PER_CLASS
from trainsize.outcomes.base import Outcome

MIN_ODDS = 20  # against a match by coincidence

# Classes
MIN_OBSERVED_FOR_CLASSES = 0.5  # fraction of the samples
SCREENING_SAMPLE_COUNT = 8

# Continuous outcomes and times
MIN_OBSERVED_FOR_RANKS = 0.25
SCREENING_CORRELATION = 0.3  # the exact tests run only on columns above this
SCREENING_Z = 2.5  # the same in standard errors, for a small pilot
MIN_RANK_CORRELATION = 0.7  # that of a split into a fifth and the rest
ROUNDED_COPY_CORRELATION = 0.998
ROUNDED_TIME_CORRELATION = 0.95  # that of whole years with whole months

# Another endpoint's time
LOG_RATIO_TOLERANCE = 0.002
MIN_PROPORTIONAL_FRACTION = 0.3
MIN_PROPORTIONAL_TIMES = 12  # distinct values


def find_leaking_features(outcome: Outcome, x: Array, n_columns: int) -> Array:
    """Return which columns of `x` copy the outcome, allowing for `n_columns` tests in all."""
    if outcome.has_case_class:
        return _find_binary_copies(x, outcome.y, n_columns)
    if outcome.is_categorical:
        return _find_multiclass_copies(x, outcome.y, n_columns)
    if not outcome.is_censored:
        return _find_monotonic_copies(x, outcome.y, n_columns, ROUNDED_COPY_CORRELATION)
    time, event = outcome.y.T
    is_copy = _find_monotonic_copies(x, time, n_columns, ROUNDED_TIME_CORRELATION)
    return is_copy | _find_binary_copies(x, event, n_columns) if np.ptp(event) else is_copy


def is_leaked_by(outcome: Outcome, covariate: pd.Series) -> bool:
    """Return whether a covariate, of floats or of categories, determines the outcome."""
    if outcome.is_categorical:
        return any(_is_separated_by(covariate, outcome.y == code) for code in np.unique(outcome.y))
    if outcome.is_censored and _is_separated_by(covariate, outcome.y[:, 1]):
        return True
    if covariate.dtype.kind != "f":
        return False
    is_observed = covariate.notna().to_numpy()
    values, y = covariate.to_numpy()[is_observed], outcome.y[is_observed]
    if not outcome.is_censored:
        return bool(_find_monotonic_copies(values[:, None], y, 1, ROUNDED_COPY_CORRELATION)[0])
    is_time = _find_monotonic_copies(values[:, None], y[:, 0], 1, ROUNDED_TIME_CORRELATION)[0]
    return bool(is_time) or _is_other_endpoint(values, y[:, 0])


def _is_separated_by(covariate: pd.Series, y: Array) -> bool:
    """Return whether the observed values of `covariate` separate the two classes of `y`."""
    values, is_observed = covariate.to_numpy(), covariate.notna().to_numpy()
    controls, cases = values[is_observed & (y == 0)], values[is_observed & (y == 1)]
    if not len(controls) or not len(cases) or not _is_match_significant(y, 1):
        return False
    if covariate.dtype.kind == "f":
        return bool(controls.max() < cases.min() or cases.max() < controls.min())
    return set(controls).isdisjoint(cases)


def _find_binary_copies(x: Array, y: Array, n_columns: int) -> Array:
    """Return which columns have one value in each of the two classes."""
    is_copy = np.zeros(x.shape[1], dtype=bool)
    candidates = _screen_constant_within_class(x, y)
    x = x[:, candidates]
    low, high = _compute_class_ranges(x, y)
    is_two_valued = (low == high).all(axis=0) & (low[0] != low[1])
    is_copy[candidates] = is_two_valued & (np.isfinite(x).mean(axis=0) >= MIN_OBSERVED_FOR_CLASSES)
    return is_copy & _is_match_significant(y, n_columns)


def _find_multiclass_copies(x: Array, y: Array, n_columns: int) -> Array:
    """Return which columns vary, but have one value in each class."""
    classes, sizes = np.unique(y, return_counts=True)
    candidates = _screen_constant_within_class(x, y)
    low, high = _compute_class_ranges(x[:, candidates], y)
    follows_class = (low == high).all(axis=0) & (np.ptp(low, axis=0) > 0)
    is_copy = np.zeros(x.shape[1], dtype=bool)
    for column, levels in zip(candidates[follows_class], low.T[follows_class], strict=True):
        # A gene detected only in a class of two samples is a coincidence, so test it as a split.
        split = np.isin(y, classes[levels == levels[sizes.argmax()]])
        two_valued = np.where(np.isnan(x[:, column]), np.nan, split)
        is_copy[column] = _find_binary_copies(two_valued[:, None], split, n_columns)[0]
    return is_copy


def _screen_constant_within_class(x: Array, y: Array) -> Array:
    """Return the indices of the columns that are constant in a few samples of one class."""
    subset = x[np.flatnonzero(y == y[0])[:SCREENING_SAMPLE_COUNT]]
    return np.flatnonzero(~(np.fmax.reduce(subset) > np.fmin.reduce(subset)))


def _compute_class_ranges(x: Array, y: Array) -> tuple[Array, Array]:
    """Return the minima and the maxima, each with shape (n_classes, n_columns)."""
    blocks = [x[y == code] for code in np.unique(y)]
    minima = np.array([np.fmin.reduce(block) for block in blocks])
    return minima, np.array([np.fmax.reduce(block) for block in blocks])


def _is_match_significant(y: Array, n_columns: int) -> bool:
    """Return whether one of `n_columns` is unlikely to match the two classes by chance."""
    minority_count = int(min(y.sum(), len(y) - y.sum()))
    return (
        minority_count >= MIN_SAMPLES_PER_CLASS
        or comb(len(y), minority_count) > MIN_ODDS * n_columns
    )


def _find_monotonic_copies(x: Array, y: Array, n_columns: int, max_correlation: float) -> Array:
    """Return which columns are monotonic in `y`, or exceed `max_correlation` with its ranks."""
    is_copy = np.zeros(x.shape[1], dtype=bool)
    observed_counts, centred = _centre_columns(x)
    ranks = _rank_columns(y)
    # The values themselves detect a skewed copy, which is far from linear in the ranks.
    correlations = _correlate_columns(centred, np.array([ranks, y])).max(axis=0)
    is_candidate = correlations > max(SCREENING_CORRELATION, SCREENING_Z / np.sqrt(len(y)))
    is_candidate &= observed_counts >= MIN_OBSERVED_FOR_RANKS * len(y)
    # Thousands of real genes can be candidates. The complete ones are screened in one step.
    if (is_complete := is_candidate & (observed_counts == len(y))).any():
        centred_ranks = _centre_columns(_rank_columns(x[:, is_complete]))[1]
        rank_correlations = _correlate_columns(centred_ranks, ranks[None])[0]
        is_candidate[is_complete] = rank_correlations > MIN_RANK_CORRELATION
    for column in np.flatnonzero(is_candidate):
        rows = np.isfinite(x[:, column])
        is_copy[column] = _is_monotonic(x[rows, column], y[rows], n_columns, max_correlation)
    return is_copy


def _is_monotonic(values: Array, y: Array, n_columns: int, max_correlation: float) -> bool:
    if not np.ptp(y):
        return False
    correlation = np.corrcoef(_rank_columns(values), _rank_columns(y))[0, 1]
    critical_value = -ndtri(1 / (2 * MIN_ODDS * max(n_columns, 1))) / np.sqrt(len(y) - 1)
    if abs(correlation) <= max(MIN_RANK_CORRELATION, critical_value):
        return False
    oriented = values * np.sign(correlation)
    is_sorted = (np.diff(oriented[np.lexsort((oriented, y))]) >= 0).all()
    return bool(is_sorted or not -ROUNDED_COPY_CORRELATION <= correlation <= max_correlation)


def _is_other_endpoint(values: Array, time: Array) -> bool:
    """Return whether `values` equal `time`, in some unit, where both end at the last contact."""
    is_positive = (values > 0) & (time > 0)
    if not is_positive.any():
        return False
    log_ratios = np.log(values[is_positive] / time[is_positive])
    ordered = np.sort(log_ratios)
    window_counts = ordered.searchsorted(ordered + LOG_RATIO_TOLERANCE) - np.arange(len(ordered))
    start = ordered[window_counts.argmax()]
    matched = time[is_positive][(log_ratios >= start) & (log_ratios < start + LOG_RATIO_TOLERANCE)]
    is_frequent = len(matched) >= MIN_PROPORTIONAL_FRACTION * len(time)
    return is_frequent and len(np.unique(matched)) >= MIN_PROPORTIONAL_TIMES


def _centre_columns(x: Array) -> tuple[Array, Array]:
    """Return each column's count of observed values, and `x` centred, with 0 for NaN."""
    sums = x.sum(axis=0)
    if not np.isnan(sums).any():
        return np.full(x.shape[1], len(x)), x - sums / len(x)
    is_observed = np.isfinite(x)
    counts = is_observed.sum(axis=0)
    means = np.where(is_observed, x, 0).sum(axis=0) / np.maximum(counts, 1)
    return counts, np.where(is_observed, x - means, 0)


def _correlate_columns(centred: Array, targets: Array) -> Array:
    """Return absolute correlations, with shape (n_targets, n_columns); 0 for a constant column."""
    targets = targets - targets.mean(axis=1, keepdims=True)
    squares = np.einsum("ij,ij->j", centred, centred)
    norms = np.outer(np.linalg.norm(targets, axis=1), np.sqrt(squares))
    return np.abs(targets @ centred) / np.where(norms > 0, norms, np.inf)


def _rank_columns(values: Array) -> Array:
    return pd.DataFrame(values).rank().to_numpy().reshape(values.shape)
