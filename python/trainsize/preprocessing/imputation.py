"""Distinguish left-censored values from values missing at random, and impute both.

Nothing here sees the outcome. Every `x` and mask has shape (n_samples, n_features).
"""

import numpy as np
from scipy.special import bdtrc, ndtri

from trainsize.arrays import Array
from trainsize.io.matrices import iter_column_blocks

Z_THRESHOLD = 3.1  # one-sided p < 0.001
FAMILY_WISE_ERROR_RATE = 0.05
EPSILON = 1e-12
MAX_FEATURES_TESTED = 300
MIN_OBSERVED_COUNT = 12  # to judge a feature's distribution

TARGET_PREDICTED_CELLS = 100_000  # few samples need many features to show an effect
MAX_PREDICTED_FEATURES = 1500
DECOY_FRACTION = 0.2  # of the observed values
MIN_RELATEDNESS = 1.2  # the features' mean squared correlation, over its null expectation
MIN_PREDICTED_SHIFT = 0.1  # in standard deviations of the predictions
MIN_LATENT_SHIFT = 0.5  # in standard deviations of the values

MIN_LEVEL_VARIANCE_RATIO = 2  # the variance of the features' means, over its null expectation
MIN_SINGLE_FEATURE_FRACTION = 0.25  # of the samples: enough to be a class
MIN_TRUNCATED_FRACTION = 0.05  # of the samples

MAX_SAMPLES_TESTED = 100
MIN_RUN_FEATURES = 30  # fewer may be the markers of some classes
MIN_RUN_CORRELATION = 0.7  # between two samples' missingness
MIN_RUN_SIZE = 5  # fewer samples may be replicates
MAX_RUN_FRACTION = 0.4  # of the samples; two sets may be two classes
MIN_FRACTION_IN_RUNS = 0.8


def estimate_censored_fractions(x: Array, missing_mask: Array) -> Array:
    """Return the fraction of each feature's missing values that lie below a detection limit.

    Values missing at random fall evenly over the features and leave their distributions intact.
    Censoring occurs where correlated features predict a low value, truncates the distributions,
    affects low-level features more, or affects several features in the same samples. Values
    missing from whole runs, such as TMT plexes, are uninformative. `x` should be logged.
    """
    sample_count, missing_counts = len(x), missing_mask.sum(axis=0)
    if not missing_counts.any() or _is_missing_by_run(missing_mask, missing_counts):
        return np.zeros(x.shape[1])
    is_predicted_low = _is_predicted_low(x, missing_counts)
    if _is_left_truncated(x, missing_counts) if is_predicted_low is None else is_predicted_low:
        return np.ones(x.shape[1])

    has_values = missing_counts < sample_count
    sums = np.concatenate([np.nansum(x[:, block], axis=0) for block in iter_column_blocks(x)])
    means = sums / np.maximum(sample_count - missing_counts, 1)
    is_high = has_values & (means >= np.median(means[has_values]))
    background_rate = _estimate_background_rate(missing_counts[is_high], sample_count)
    excess_fractions = (1 - background_rate * sample_count / np.maximum(missing_counts, 1)).clip(0)
    level_z = compute_level_z(means[has_values], missing_counts[has_values])
    if level_z < -Z_THRESHOLD and _has_distinct_means(x, means, missing_counts):
        return excess_fractions

    overall_rate = _estimate_background_rate(missing_counts[has_values], sample_count)
    p_values = bdtrc(missing_counts - 1, sample_count, overall_rate)
    is_outlier = has_values & (p_values < FAMILY_WISE_ERROR_RATE / len(missing_counts))
    if is_outlier.sum() == 1:
        is_class_sized = (missing_counts >= MIN_SINGLE_FEATURE_FRACTION * sample_count) & (
            missing_counts <= sample_count / 2
        )
        return excess_fractions * (is_outlier & is_class_sized)
    return excess_fractions * _find_jointly_missing(missing_mask, is_outlier)


def fill_missing(x: Array, censored_fractions: Array, censored_mask: Array | None) -> None:
    """Impute NaN in place, between the feature's median and its minimum less one SD.

    `censored_fractions` is each feature's weight on the low end. In `censored_mask` it is 1.
    """
    for block in iter_column_blocks(x):
        values = x[:, block]
        missing_mask = np.isnan(values)
        if not missing_mask.any():
            continue
        ordered = np.sort(values.T.copy())  # NaN sorts last
        indices, counts = np.arange(len(ordered)), len(values) - missing_mask.sum(axis=0)
        medians = (ordered[indices, (counts - 1) // 2] + ordered[indices, counts // 2]) / 2
        weights = censored_fractions[block]
        if censored_mask is not None:
            weights = np.fmax(weights, censored_mask[:, block])
        lows = ordered[:, 0] - np.nanstd(values, axis=0) if weights.any() else medians
        np.copyto(values, medians + weights * (lows - medians), where=missing_mask)


def _estimate_background_rate(missing_counts: Array, sample_count: int) -> float:
    """Return the mean missing rate, without the features that are far above the median."""
    median = np.median(missing_counts)
    is_typical = missing_counts <= median + Z_THRESHOLD * np.sqrt(median + 1)
    return float(missing_counts[is_typical].mean() / sample_count)


def _is_missing_by_run(missing_mask: Array, missing_counts: Array) -> bool:
    """Return whether the samples form several clusters, each with one missingness pattern."""
    sample_count = len(missing_mask)
    columns = np.flatnonzero((missing_counts > 0) & (missing_counts < sample_count))
    if len(columns) < MIN_RUN_FEATURES:
        return False
    patterns = missing_mask[:, _select_evenly(columns, MAX_FEATURES_TESTED)].astype(float)
    patterns -= patterns.mean(axis=0)
    patterns -= patterns.mean(axis=1, keepdims=True)
    patterns /= np.maximum(np.linalg.norm(patterns, axis=1, keepdims=True), EPSILON)
    rows = _select_evenly(np.arange(sample_count), MAX_SAMPLES_TESTED)
    run_sizes = np.count_nonzero(patterns[rows] @ patterns.T > MIN_RUN_CORRELATION, axis=1)
    is_in_run = (run_sizes >= MIN_RUN_SIZE) & (run_sizes <= MAX_RUN_FRACTION * sample_count)
    return bool(is_in_run.mean() > MIN_FRACTION_IN_RUNS)


def _is_predicted_low(x: Array, missing_counts: Array) -> bool | None:
    """Return whether correlated features predict low values at NaN, or None if inconclusive.

    In skewed data any masked cell is predicted low, so NaN cells are compared with random decoys.
    """
    feature_count = np.clip(
        TARGET_PREDICTED_CELLS // len(x), MAX_FEATURES_TESTED, MAX_PREDICTED_FEATURES
    )
    columns = np.flatnonzero(len(x) - missing_counts >= MIN_OBSERVED_COUNT)
    subset = x[:, _select_evenly(columns, feature_count)]
    subset = subset[:, np.fmax.reduce(subset) > np.fmin.reduce(subset)]
    missing_mask = np.isnan(subset)
    if subset.shape[1] < 2 or not missing_mask.any():
        return None
    decoy_mask = ~missing_mask & (np.random.default_rng(0).random(subset.shape) < DECOY_FRACTION)
    observed_mask = ~missing_mask & ~decoy_mask
    predictions, relatedness = _predict_cells(_standardise(subset, observed_mask), observed_mask)
    shift = 0.0
    if _compute_shift_z(predictions, missing_mask, decoy_mask) > Z_THRESHOLD:
        shift = predictions[decoy_mask].mean() - predictions[missing_mask].mean()
        # Weak predictions attenuate the shift of the latent values.
        decoy_values = _standardise(subset, ~missing_mask)[decoy_mask]
        correlation = max(0, np.mean(decoy_values * predictions[decoy_mask]))
        if shift > min(MIN_PREDICTED_SHIFT, MIN_LATENT_SHIFT * correlation):
            return True
    return False if relatedness > MIN_RELATEDNESS and shift < MIN_PREDICTED_SHIFT / 2 else None


def _standardise(x: Array, observed_mask: Array) -> Array:
    """Standardise each column over `observed_mask`, and set the other cells to 0."""
    counts = np.maximum(observed_mask.sum(axis=0), 1)
    observed = np.where(observed_mask, x, 0)
    centred = observed_mask * (observed - observed.sum(axis=0) / counts)
    return centred / np.maximum(np.sqrt(np.square(centred).sum(axis=0) / counts), EPSILON)


def _predict_cells(standardised: Array, observed_mask: Array) -> tuple[Array, float]:
    """Predict each cell from the other features. Also return their relatedness, 1 if none."""
    pair_counts = observed_mask.T.astype(float) @ observed_mask.astype(float)
    # Each score is standard normal where the two features are independent.
    scores = standardised.T @ standardised / np.sqrt(np.maximum(pair_counts, 1))
    np.fill_diagonal(scores, 0)
    squares = np.square(scores)
    predictions = standardised @ (scores * squares)
    return predictions / np.maximum(predictions.std(axis=0), EPSILON), float(squares.mean())


def _compute_shift_z(predictions: Array, missing_mask: Array, decoy_mask: Array) -> float:
    """Return the z statistic for `predictions` being lower at missing cells than at decoys."""
    # A low-quality sample has a higher missing rate in every feature, which is not censoring.
    sample_rates = missing_mask.mean(axis=1, keepdims=True)
    rates = (missing_mask.mean(axis=0) + sample_rates - missing_mask.mean()).clip(0, 1)
    missing_probabilities = rates / (rates + DECOY_FRACTION * (1 - rates))
    terms = -predictions * (missing_mask | decoy_mask) * (missing_mask - missing_probabilities)
    return terms.sum() / max(np.linalg.norm(terms), EPSILON)


def _select_evenly(indices: Array, max_count: int) -> Array:
    return indices[np.linspace(0, len(indices) - 1, min(max_count, len(indices))).astype(int)]


def _is_left_truncated(x: Array, missing_counts: Array) -> bool:
    """Return whether most features with missing values have a short lower tail only."""
    sample_count = len(x)
    is_testable = (missing_counts >= MIN_TRUNCATED_FRACTION * sample_count) & (
        sample_count - missing_counts >= MIN_OBSERVED_COUNT
    )
    votes = []
    for column in _select_evenly(np.flatnonzero(is_testable), MAX_FEATURES_TESTED):
        observed = np.sort(x[:, column])[: sample_count - missing_counts[column]]
        positions = (np.arange(len(observed)) + 0.625) / (len(observed) + 0.25)  # Blom's
        rate = missing_counts[column] / sample_count
        normal = _compute_tail_ratio(ndtri(positions))
        truncated = _compute_tail_ratio(ndtri(rate + (1 - rate) * positions))
        lower, upper = _compute_tail_ratio(observed), _compute_tail_ratio(-observed[::-1])
        # Ties at the minimum (a ratio of 0) show that the floor was recorded, not left blank.
        votes.append(0 < lower < min(np.sqrt(normal * truncated), upper))
    return bool(votes and (np.mean(votes) - 0.5) * 2 * np.sqrt(len(votes)) > Z_THRESHOLD)


def _compute_tail_ratio(ordered: Array) -> float:
    """Return the range of the lowest tenth of the values over that of the lower half."""
    half_range = ordered[len(ordered) // 2] - ordered[0]
    tail_range = ordered[max(2, len(ordered) // 10)] - ordered[0]
    return float(tail_range / half_range) if half_range else 0.0


def _has_distinct_means(x: Array, means: Array, missing_counts: Array) -> bool:
    """Return whether the `means` differ beyond sampling error, unlike standardised features'."""
    columns = _select_evenly(np.flatnonzero(missing_counts < len(x)), MAX_FEATURES_TESTED)
    sampling_variances = np.nanvar(x[:, columns], axis=0) / (len(x) - missing_counts[columns])
    return bool(means[columns].var() > MIN_LEVEL_VARIANCE_RATIO * np.median(sampling_variances))


def compute_level_z(means: Array, missing_counts: Array) -> float:
    """Return the z statistic for features with higher `means` having more missing values."""
    if not np.ptp(missing_counts) or not np.ptp(means):
        return 0.0
    return float(np.corrcoef(means.argsort().argsort(), missing_counts)[0, 1] * np.sqrt(len(means)))


def _find_jointly_missing(missing_mask: Array, is_candidate: Array) -> Array:
    """Return a mask of the candidate features whose missingness depends on the others'."""
    is_dependent = np.zeros(len(is_candidate), dtype=bool)
    candidates = np.flatnonzero(is_candidate)
    for start in range(0, len(candidates), MAX_FEATURES_TESTED):
        columns = candidates[start : start + MAX_FEATURES_TESTED]
        if len(columns) == 1:
            continue
        # Under independence, n times a squared correlation is chi-squared with 1 degree of freedom.
        squares = len(missing_mask) * np.corrcoef(missing_mask[:, columns], rowvar=False) ** 2
        np.fill_diagonal(squares, 0)
        degrees_of_freedom = len(columns) - 1
        statistics = np.cbrt(squares.sum(axis=0) / degrees_of_freedom)
        deviation = np.sqrt(2 / (9 * degrees_of_freedom))  # Wilson and Hilferty's approximation
        is_dependent[columns] = statistics > 1 - deviation**2 + Z_THRESHOLD * deviation
    return is_dependent
