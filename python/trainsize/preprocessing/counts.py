"""Filter, thin, normalise and log sequencing counts. TMM and log CPM equal edgeR's.

Every `counts` has shape (n_samples, n_features). NaN and negative values count as no reads.
"""

import zlib
from collections.abc import Callable
from functools import reduce
from typing import NamedTuple, Self

import numpy as np

from trainsize.arrays import Array
from trainsize.io.matrices import iter_row_blocks, map_in_threads
from trainsize.outcomes.base import Outcome
from trainsize.preprocessing import association

PRIOR_COUNT = 2
MIN_EXPRESSED_CPM = 1
MIN_EXPRESSED_FRACTION = 0.05
RATIO_TRIM = 0.3  # at each end
ABUNDANCE_TRIM = 0.05
EPSILON = 1e-300

TARGET_DEPTH_QUANTILE = 0.05  # above 0, so that one failed library does not set the depth
MAX_RETAINED_FRACTION = 0.95  # totals that are closer than this leave no trace in the noise
MAX_LOW_COUNT_MEAN = 30  # at the target depth
MIN_LOW_COUNT_FEATURES = 20
HIGH_COUNT_FRACTION = 0.25
MIN_HIGH_COUNT_FEATURES = 100


def compute_totals(counts: Array) -> Array:
    """Return each sample's total reads."""
    return np.array([_clip_reads(sample).sum() for sample in counts])


def find_expressed_features(counts: Array) -> Array:
    """Return a mask of the features with 1 count per million in 5% of samples, and 2 at least."""
    cutoffs = np.maximum(MIN_EXPRESSED_CPM * compute_totals(counts) / 1e6, EPSILON)
    sample_counts = np.zeros(counts.shape[1], np.int32)
    for sample, cutoff in zip(counts, cutoffs, strict=True):
        sample_counts += sample >= cutoff
    return sample_counts >= max(2, MIN_EXPRESSED_FRACTION * len(counts))


def compute_tmm_library_sizes(counts: Array) -> Array:
    """Return totals scaled by Robinson and Oshlack's (2010) trimmed mean of M values."""
    totals = compute_totals(counts)
    quartiles = _map_samples(lambda row: _compute_upper_quartile(counts[row]), counts) / totals
    if np.median(quartiles) > 0:
        reference_row = np.abs(quartiles - quartiles.mean()).argmin()
    else:
        reference_row = np.argmax([np.sqrt(_clip_reads(sample)).sum() for sample in counts])
    reference = _Library.from_counts(counts[reference_row], totals[reference_row])
    log_factors = _map_samples(
        lambda row: _compute_trimmed_log_ratio(counts[row], totals[row], reference), counts
    )
    return totals * 2 ** (log_factors - log_factors.mean())


def convert_to_log_cpm(
    counts: Array, library_sizes: Array, mean_library_size: Array | float
) -> Array:
    """Transform `counts` in place to log2 counts per million, and return it.

    `library_sizes` has shape (n_samples,), or (n_samples, n_features) with a mean per feature.
    """
    library_sizes = library_sizes.reshape(len(counts), -1)
    priors = PRIOR_COUNT * library_sizes / mean_library_size
    per_million = 1e6 / (library_sizes + 2 * priors)

    def transform_rows(block: slice) -> None:
        rows = counts[block]
        rows += priors[block]
        rows *= per_million[block]
        np.log2(rows, out=rows)

    list(map_in_threads(transform_rows, iter_row_blocks(counts)))
    return counts


def estimate_read_unit(abundances: Array) -> float:
    """Return the relative abundance of one read: a typical sample's smallest positive value."""
    return float(np.median([sample[sample > 0].min() for sample in abundances]))


def is_depth_confounded(counts: Array, library_sizes: Array, outcome: Outcome) -> bool:
    """Return whether depth is associated with `outcome`, and scaling cannot hide it.

    Scaling equalises means, but not the noise of low counts, from which a model can learn the
    depth. The noise depends on the reads sequenced, so the totals must differ too: a bloom of a
    few taxa shifts the TMM `library_sizes` of samples that have the same depth.
    """
    if not association.is_associated(outcome, library_sizes):
        return False
    totals = compute_totals(counts)
    if not association.is_associated(outcome, totals):
        return False
    if _compute_retained_fractions(totals).mean() > MAX_RETAINED_FRACTION:
        return False
    target_depth = np.quantile(library_sizes, TARGET_DEPTH_QUANTILE)
    means = _compute_mean_reads(counts) * target_depth / library_sizes.mean()
    return int(np.count_nonzero(means < MAX_LOW_COUNT_MEAN)) >= MIN_LOW_COUNT_FEATURES


def estimate_thinning_depths(counts: Array) -> Array:
    """Return TMM library sizes of the high-count features. Low counts bias TMM towards equality."""
    feature_count = max(MIN_HIGH_COUNT_FEATURES, int(HIGH_COUNT_FRACTION * counts.shape[1]))
    columns = np.argsort(-_compute_mean_reads(counts), kind="stable")[:feature_count]
    high_counts = counts.take(columns, axis=1)
    return compute_tmm_library_sizes(high_counts if compute_totals(high_counts).all() else counts)


def thin_counts(counts: Array, depths: Array) -> Array:
    """Thin `counts` in place to one depth, and return each sample's retained fraction.

    Binomial thinning gives the distribution that shallower sequencing would have given.
    """
    fractions = _compute_retained_fractions(depths)
    for sample, fraction in zip(counts, fractions, strict=True):
        is_observed = ~np.isnan(sample)
        reads = sample[is_observed]
        # Seeded by the sample's values, so that the order of the samples changes nothing.
        rng = np.random.default_rng(zlib.crc32(reads.round().astype("<i8").tobytes()))
        # Estimated counts are rounded in every sample, or fractions would mark the shallow ones.
        integer_reads = np.floor(reads + rng.random(len(reads))).astype(np.int64)
        sample[is_observed] = rng.binomial(integer_reads, fraction)
    return fractions


class _Library(NamedTuple):
    """A sample's nonzero features, their proportions, and the variances of their logs."""

    columns: Array
    proportions: Array
    log_proportions: Array
    variances: Array

    @classmethod
    def from_counts(cls, sample: Array, total: float) -> Self:
        columns = np.flatnonzero(sample > 0)
        reads = sample.take(columns)
        proportions = reads / total
        return cls(columns, proportions, np.log2(proportions), (1 - proportions) / reads)


def _compute_trimmed_log_ratio(sample: Array, total: float, reference: _Library) -> float:
    """Return the weighted mean log ratio to `reference`, over features that are nonzero in both."""
    library = _Library.from_counts(sample.take(reference.columns), total)
    if not len(library.columns):
        return 0.0
    ratios = np.log2(library.proportions / reference.proportions.take(library.columns))
    abundances = library.log_proportions + reference.log_proportions.take(library.columns)
    is_kept = _find_untrimmed(ratios, RATIO_TRIM) & _find_untrimmed(abundances, ABUNDANCE_TRIM)
    variances = library.variances + reference.variances.take(library.columns)
    precisions = is_kept / np.maximum(variances, EPSILON)
    return float((ratios * precisions).sum() / precisions.sum()) if is_kept.any() else 0.0


def _find_untrimmed(values: Array, trim: float) -> Array:
    """Return a mask of the `values` whose mid-rank is in neither trimmed tail."""
    ordered, trim_count = np.sort(values), int(len(values) * trim)
    low, high = edges = ordered[[trim_count, -1 - trim_count]]
    low_rank, high_rank = (
        ordered.searchsorted(edges) + 1 + ordered.searchsorted(edges, "right")
    ) / 2
    above = values >= low if low_rank >= trim_count + 1 else values > low
    below = values <= high if high_rank <= len(values) - trim_count else values < high
    return above & below


def _compute_upper_quartile(sample: Array) -> float:
    """Return `np.quantile(reads, 0.75)`, by one partition, which is several times faster."""
    index, weight = divmod(0.75 * (len(sample) - 1), 1)
    highest = np.partition(_clip_reads(sample), int(index))[int(index) :]
    return highest[0] + weight * (highest[1:].min() - highest[0]) if weight else highest[0]


def _map_samples(function: Callable[[int], float], counts: Array) -> Array:
    rows = range(len(counts))
    parts = map_in_threads(lambda block: list(map(function, rows[block])), iter_row_blocks(counts))
    return np.concatenate(list(parts))


def _clip_reads(sample: Array) -> Array:
    return sample if sample.min() >= 0 else np.fmax(sample, 0)


def _compute_mean_reads(counts: Array) -> Array:
    return reduce(np.add, map(_clip_reads, counts)) / len(counts)


def _compute_retained_fractions(depths: Array) -> Array:
    return np.minimum(np.quantile(depths, TARGET_DEPTH_QUANTILE) / depths, 1)
