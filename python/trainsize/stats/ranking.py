"""Rank statistics and classification rates: AUC, the ROC curve and Harrell's concordance."""

import numpy as np

from trainsize.arrays import Array

RATES = ("auc", "accuracy", "sensitivity", "specificity")
CUTOFF_TOLERANCE = 1e-6  # an empty model of equal classes has log odds of 0, up to rounding


def compute_rates(
    log_odds: Array, positives: Array, negatives: Array, cell_width: float = 0
) -> Array:
    """Return the four `RATES` of points that each carry a mass of both classes.

    On a grid, a point within `cell_width` of the cut-off is divided between the two predictions.
    """
    log_odds, positives, negatives = log_odds.ravel(), positives.ravel(), negatives.ravel()
    positive_mass, negative_mass = positives.sum(), negatives.sum()
    auc = count_ordered_pairs(log_odds, positives, negatives) / (positive_mass * negative_mass)
    predicted = np.clip(0.5 + log_odds / max(cell_width, CUTOFF_TOLERANCE), 0, 1)
    true_positives, true_negatives = positives @ predicted, negatives @ (1 - predicted)
    accuracy = (true_positives + true_negatives) / (positive_mass + negative_mass)
    return np.array([auc, accuracy, true_positives / positive_mass, true_negatives / negative_mass])


def compute_mean_rates(log_odds: Array, mask: Array, y: Array) -> dict[str, float]:
    """Average the `RATES` over the fits whose row of `mask`, (n_fits, n), holds both classes."""
    rates = [
        compute_rates(fit_log_odds[rows], y[rows], 1 - y[rows])
        for fit_log_odds, rows in zip(log_odds, mask, strict=True)
        if 0 < y[rows].sum() < rows.sum()
    ]
    return dict(zip(RATES, np.mean(rates, axis=0).tolist(), strict=True))


def count_ordered_pairs(scores: Array, positives: Array, negatives: Array) -> float:
    """Count the pairs in which the positive scores above the negative. A tie counts as half."""
    ranks = _rank_densely(scores)
    tied_positives, tied_negatives = np.bincount(ranks, positives), np.bincount(ranks, negatives)
    return float(tied_positives @ (np.cumsum(tied_negatives) - tied_negatives / 2))


def compute_stratified_auc(scores: Array, y: Array, batches: Array) -> float:
    """Return the AUC over pairs from the same batch, or NaN if no batch holds both classes."""
    ordered_count, pair_count = 0.0, 0.0
    for batch in np.unique(batches):
        labels = y[batches == batch]
        ordered_count += count_ordered_pairs(scores[batches == batch], labels, 1 - labels)
        pair_count += labels.sum() * (1 - labels).sum()
    return ordered_count / pair_count if pair_count else np.nan


def interpolate_roc(scores: Array, y: Array, specificities: Array) -> Array:
    """Return the empirical sensitivity at `specificities`, linear through tied scores."""
    ranks = _rank_densely(-scores)
    true_positive_rates, false_positive_rates = (
        np.append(0, np.cumsum(np.bincount(ranks, members))) / members.sum()
        for members in (y, 1 - y)
    )
    return np.interp(1 - specificities, false_positive_rates, true_positive_rates)


def compute_concordance(values: Array, observed: Array, scores: Array, batches: Array) -> float:
    """Return the fraction of pairs within a batch in which the larger value has the larger score.

    A value that is not `observed` is right-censored. As in R's `survival::concordance`, a pair
    counts only if its order is known, and a tie in the scores counts as half. NaN if none counts.
    """
    ordered_count, pair_count = 0.0, 0
    for batch in np.unique(batches):
        members = batches == batch
        ordered, pairs = _count_concordant_pairs(
            values[members], observed[members], scores[members]
        )
        ordered_count, pair_count = ordered_count + ordered, pair_count + pairs
    return ordered_count / pair_count if pair_count else np.nan


def _count_concordant_pairs(values: Array, observed: Array, scores: Array) -> tuple[float, int]:
    """Count the concordant and the comparable pairs as a merge sort would, without listing them."""
    # A censored value comes after an observed one that equals it.
    ranks = _rank_densely(2 * _rank_densely(values) + ~observed)
    score_ranks, n = _rank_densely(scores), len(scores)
    ordered_count, pair_count = 0.0, 0
    # Each pair is counted once: in the run of ranks whose two halves separate it.
    for bit in range(int(ranks.max()).bit_length()):
        run_starts, in_upper_half = (ranks >> (bit + 1)) * n, (ranks >> bit) % 2 == 1
        keys, leading = run_starts + score_ranks, observed & ~in_upper_half
        later = np.sort(keys[in_upper_half])
        start, end = later.searchsorted([run_starts[leading], run_starts[leading] + n])
        ties_start, ties_end = later.searchsorted([keys[leading], keys[leading] + 1])
        ordered_count += float((end - (ties_start + ties_end) / 2).sum())
        pair_count += int((end - start).sum())
    return ordered_count, pair_count


def _rank_densely(values: Array) -> Array:
    return np.unique(values, return_inverse=True)[1]
