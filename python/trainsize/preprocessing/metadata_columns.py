"""Find the clinical and clerical columns among a table's features, without seeing the outcome.

Metadata columns are few. So where many columns differ from the rest in the same way, they are
features: a second assay, or genes that were rounded differently.
"""

import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import bdtrc

from trainsize.arrays import Array, iter_blocks
from trainsize.io.matrices import CELLS_PER_BLOCK, iter_column_blocks, map_in_threads, standardise
from trainsize.preprocessing.column_names import is_clinical_name
from trainsize.preprocessing.subjects import MIN_SUBJECTS
from trainsize.preprocessing.value_kinds import (
    MAX_CELLS_INSPECTED,
    MAX_COPY_NUMBER,
    MAX_DOSAGE,
    MAX_LOGGED,
    MAX_PERCENTAGE,
    MAX_UNDERDISPERSED_FRACTION,
    SIGNIFICANCE_LEVEL,
    classify_values,
    compute_dispersion_p_values,
)

MIN_SAMPLES = 12  # with fewer, a feature can look like anything
MIN_FEATURES = 5
MAX_METADATA_COLUMNS = 20  # that differ from the features in the same way
MIN_FEATURE_FRACTION = 0.7  # of the columns
MAX_CODE_LEVELS = 12

MAX_SKIPPED_ROW_RATIO = 0.25  # row numbers left out, over those that remain
SCREENING_ROW_COUNTS = (12, 24, 96)  # the first rows rule out nearly all columns

MAX_DECIMALS = 6
MAX_METADATA_DECIMALS = 2
MAX_INTEGER_FRACTION = 0.15  # above it, some features may be integers throughout
MAX_TIE_PROBABILITY = 0.01  # of two values of a highly variable feature, at a fixed precision
VARIABLE_FEATURE_QUANTILE = 0.9
MIN_PILE_FRACTION = 0.01
ROUNDING_P_VALUE = 1e-9
FLOAT32_RELATIVE_ERROR = 1e-7
MAX_ROUNDING_ERROR = 1e-4
MAX_FRACTIONAL_FRACTION = 0.1  # of the columns; estimated counts have more
MAX_GENOTYPE_LEVELS = 4  # with the mean in place of missing calls

MIN_TIED_FRACTION = 0.3  # of the samples, that have the subject number of their partner
TIE_P_VALUE = 1e-7
MAX_SUBJECT_COLUMNS = 5
MAX_COMPARED_FEATURES = 400
MAX_PROBED_SAMPLES = 300

MIN_MAGNITUDE_RATIO = 2.5  # of a metadata column to the largest feature
MAX_MAGNITUDE_SPREAD = 5  # of the largest logged feature to the median one
MAX_LOGGED_INTENSITY = 40
MIN_ASSAY_FEATURES = 5
MIN_LOGGED_QUARTILE_RATIO = 0.55  # a duration's lower quartile is under half of its upper one


class _Profiles(NamedTuple):
    """Statistics of each column of a table, each of shape (n_columns,)."""

    observed_counts: Array
    distinct_counts: Array
    decimals: Array
    minima: Array
    lower_quartiles: Array
    upper_quartiles: Array
    maxima: Array
    minimum_counts: Array
    maximum_counts: Array
    integer_counts: Array  # of the values strictly between the minimum and the maximum

    @property
    def interior_counts(self) -> Array:
        return (self.observed_counts - self.minimum_counts - self.maximum_counts).clip(0)


def find_metadata_columns(x: Array, column_names: Array) -> Array:
    """Return a mask of the columns of `x` that are not features, by their names or values."""
    is_metadata = np.array([is_clinical_name(name) for name in column_names])
    if is_metadata.all():  # a table of clinical variables alone is what the user means to analyse
        return ~is_metadata
    if len(x) < MIN_SAMPLES:
        return is_metadata
    is_metadata |= find_row_numbers(x)
    profiles = _Profiles(*_map_column_blocks(_compute_profiles, x))
    is_dosage = _find_dosages(profiles)
    # Each test takes the columns that have passed the earlier ones as the features.
    tests: list[Callable[[Array], Array]] = [
        lambda features: _find_coarse_columns(x, profiles, features),
        lambda features: _find_fractional_columns(profiles, features),
        lambda features: _find_large_columns(column_names, profiles, features),
        lambda features: _find_large_among_genotypes(profiles, features),
        lambda features: _find_codes_among_counts(x, profiles, features),
        lambda features: _find_subject_numbers(x, profiles, features),
    ]
    for find_columns in tests:
        is_feature = (profiles.distinct_counts > 1) & ~is_metadata
        if is_feature.sum() >= MIN_FEATURES:
            is_metadata |= is_feature & ~is_dosage & find_columns(is_feature)
    return is_metadata


def find_row_numbers(x: Array) -> Array:
    """Return a mask of the columns of distinct integers that are monotonic or nearly contiguous."""
    is_numbering = np.zeros(x.shape[1], dtype=bool)
    if len(x) < MIN_SAMPLES:
        return is_numbering
    max_range = MAX_SKIPPED_ROW_RATIO * (len(x) - MIN_SAMPLES) + len(x)
    candidates = np.flatnonzero(x[0] == x[0].round())
    for row_count in SCREENING_ROW_COUNTS:
        candidates = candidates[_is_numbering(x[:row_count, candidates], max_range)]
    for block in iter_blocks(len(candidates), len(x), CELLS_PER_BLOCK):
        is_numbering[candidates[block]] = _is_numbering(x[:, candidates[block]], max_range)
    return is_numbering


def _is_numbering(x: Array, max_range: float) -> Array:
    steps = np.diff(x, axis=0)
    is_monotonic = (steps > 0).all(axis=0) | (steps < 0).all(axis=0)
    is_distinct = np.diff(np.sort(x, axis=0), axis=0).all(axis=0)
    is_contiguous = is_distinct & (np.ptp(x, axis=0) < max_range)
    return (is_monotonic | is_contiguous) & (x == x.round()).all(axis=0)


def _find_dosages(profiles: _Profiles) -> Array:
    """Return the columns from 0 to 2 of a genotype table, where calls and dosages may be mixed."""
    in_range = (profiles.minima >= 0) & (profiles.maxima <= MAX_DOSAGE)
    exceeds_proportion = in_range & (profiles.maxima > 1)
    is_called = in_range & (profiles.decimals == 0)
    return in_range & (np.mean(exceeds_proportion | is_called) > 0.5)


def _find_coarse_columns(x: Array, profiles: _Profiles, is_feature: Array) -> Array:
    """Find columns with fewer decimals than the features, which their rounding cannot explain."""
    decimals, interior_counts = profiles.decimals, profiles.interior_counts
    median_decimals = np.median(decimals[is_feature])
    is_fine = is_feature & (decimals >= median_decimals)
    is_coarse = is_feature & (decimals < min(median_decimals, MAX_METADATA_DECIMALS + 1))
    if not is_coarse.any():
        return is_coarse
    max_count = max(MIN_FEATURES, (1 - MIN_FEATURE_FRACTION) * is_feature.sum())
    is_uneven = np.count_nonzero(is_coarse & (decimals > 0)) > max_count
    is_coded = profiles.distinct_counts <= np.minimum(MAX_CODE_LEVELS, profiles.observed_counts / 3)

    def get_pooled_fraction(counts: Array, columns: Array) -> float:
        return float(counts[columns].sum() / max(1, interior_counts[columns].sum()))

    integer_fraction = get_pooled_fraction(profiles.integer_counts, is_fine)
    ranges = profiles.upper_quartiles - profiles.lower_quartiles
    is_variable = is_fine & (ranges >= np.quantile(ranges[is_fine], VARIABLE_FEATURE_QUANTILE))
    if _estimate_tie_probability(x[:, is_variable]) > MAX_TIE_PROBABILITY:
        # Even the most variable features have few levels, as when each is rounded to a fraction
        # of its SD. Few decimals then mean a large SD, and only integer codes stand out.
        is_coarse &= (decimals == 0) & is_coded
        integer_fraction = max(
            integer_fraction, get_pooled_fraction(profiles.integer_counts, is_variable)
        )
    elif is_uneven or integer_fraction > MAX_INTEGER_FRACTION:
        return np.zeros_like(is_feature)

    # A feature that seldom leaves the table's floor or ceiling has few values to show its decimals.
    is_piled = np.zeros_like(is_feature)
    for extremes, counts in (
        (profiles.minima, profiles.minimum_counts),
        (-profiles.maxima, profiles.maximum_counts),
    ):
        at_bound = extremes == extremes[is_fine].min()
        pile_count = (counts[is_fine & at_bound] - 1).sum()
        is_piled |= at_bound & (
            pile_count > MIN_PILE_FRACTION * profiles.observed_counts[is_fine].sum()
        )
    evidence_counts = np.where(
        is_piled, profiles.distinct_counts - 1, profiles.observed_counts - profiles.minimum_counts
    )
    probabilities = np.clip(10.0 ** (decimals - median_decimals), integer_fraction, 1)
    is_candidate = is_coarse & (probabilities**evidence_counts < ROUNDING_P_VALUE)
    if not is_candidate.any():
        return is_candidate
    # Rounding to significant digits gives large features fewer decimals.
    min_digits, median_digits = (
        decimals + digits for digits in _map_column_blocks(_count_integer_digits, x)
    )
    is_candidate &= is_coded | (median_digits < np.quantile(min_digits[is_fine], 0.9))
    return _keep_small_groups(is_candidate, np.where(is_coded, -1, decimals))


def _find_fractional_columns(profiles: _Profiles, is_feature: Array) -> Array:
    """Find the few fractional columns among counts or genotypes."""
    is_fractional = is_feature & (profiles.decimals > 0)
    max_count = min(MAX_METADATA_COLUMNS, MAX_FRACTIONAL_FRACTION * is_feature.sum())
    return (
        (is_fractional.sum() <= max_count)
        & is_fractional
        & (profiles.integer_counts < profiles.interior_counts / 2)
        & (profiles.distinct_counts > MAX_GENOTYPE_LEVELS)
    )


def _find_large_columns(column_names: Array, profiles: _Profiles, is_feature: Array) -> Array:
    """Find nonnegative columns far above features that are logged, standardised or fractions."""
    magnitudes = np.fmax(-profiles.lower_quartiles, profiles.upper_quartiles)
    ordered = np.sort(magnitudes[is_feature])
    start = int(MIN_FEATURE_FRACTION * len(ordered))
    is_large = np.zeros_like(is_feature)
    jumps = np.flatnonzero(ordered[start:] > MIN_MAGNITUDE_RATIO * ordered[start - 1 : -1])
    for index in start + jumps:
        ceiling = ordered[index - 1]
        is_below = is_feature & (magnitudes <= ceiling)
        is_above = is_feature & ~is_below & (profiles.minima >= 0)
        is_signed = np.mean(profiles.minima[is_below] < 0) > 0.5
        # Unlogged values have a long tail, in which a feature can be as far out as any column.
        is_bounded = (
            index >= MAX_METADATA_COLUMNS
            and 0 < ceiling < MAX_LOGGED_INTENSITY
            and ceiling <= MAX_MAGNITUDE_SPREAD * ordered[index // 2]
        )
        if is_signed or is_bounded:
            is_large = is_above & ~_find_assay_columns(profiles, is_above)
            if not is_signed:
                # In percent, a methylated marker has the distribution of an age.
                is_percentage = profiles.maxima <= MAX_PERCENTAGE
                is_large &= ~(is_percentage & _find_name_family(column_names, is_below))
            break
    return _keep_small_groups(is_large, profiles.maxima > MAX_PERCENTAGE)


def _find_large_among_genotypes(profiles: _Profiles, is_feature: Array) -> Array:
    """Find the few large columns among calls. Sparse counts would have values in between."""
    is_called = is_feature & (profiles.decimals == 0) & (profiles.maxima <= MAX_COPY_NUMBER)
    is_large = is_feature & (profiles.upper_quartiles > MIN_MAGNITUDE_RATIO * MAX_COPY_NUMBER)
    is_separated = np.array_equal(is_called | is_large, is_feature)
    is_majority = is_called.sum() >= max(
        MAX_METADATA_COLUMNS, MIN_FEATURE_FRACTION * is_feature.sum()
    )
    return _keep_small_groups(is_large & is_separated & is_majority, is_large)


def _find_assay_columns(profiles: _Profiles, is_candidate: Array) -> Array:
    """Find the candidates that look like fractions or logged expression."""
    is_logged = is_candidate & (profiles.maxima <= MAX_LOGGED) & (profiles.decimals > 0)
    if is_logged.sum() < MIN_ASSAY_FEATURES:
        is_logged &= profiles.decimals > 1
        is_logged &= profiles.lower_quartiles > MIN_LOGGED_QUARTILE_RATIO * profiles.upper_quartiles
    return is_logged | ((profiles.maxima <= 1) & (profiles.decimals > 0))


def _find_name_family(column_names: Array, is_feature: Array) -> Array:
    """Find the names that differ only in their digits from most features' names."""
    stems = np.array([re.sub(r"\d", "", name) for name in column_names])
    values, counts = np.unique(stems[is_feature], return_counts=True)
    return np.isin(stems, values[counts > is_feature.sum() / 2])


def _find_codes_among_counts(x: Array, profiles: _Profiles, is_feature: Array) -> Array:
    """Find columns of a few small integers that vary far less than Poisson noise."""
    is_code = np.zeros_like(is_feature)
    is_candidate = (
        is_feature
        & (profiles.decimals == 0)
        & (profiles.minima >= 0)
        & (profiles.upper_quartiles > 0)
        & (profiles.maxima <= MAX_CODE_LEVELS)
    )
    # A feature that is clipped at a detection limit piles up there, above where codes start.
    is_candidate &= (profiles.minima <= 2) | (
        profiles.minimum_counts < profiles.observed_counts / 2
    )
    if np.median(profiles.maxima[is_feature]) > MAX_LOGGED and is_candidate.any():
        p_values = compute_dispersion_p_values(x[:, is_candidate])
        is_code[is_candidate] = p_values < SIGNIFICANCE_LEVEL / is_candidate.sum()
    if not is_code.any():
        return is_code
    # Rounded intensities and percentages have such features too, unless all are far larger.
    is_other = is_feature & ~is_code
    is_apart = profiles.lower_quartiles[is_other].min() > MIN_MAGNITUDE_RATIO * MAX_CODE_LEVELS
    others = x[:, np.flatnonzero(is_other)[:: 1 + x.size // MAX_CELLS_INSPECTED]]
    is_few = is_code.sum() < max(MIN_ASSAY_FEATURES, MAX_UNDERDISPERSED_FRACTION * is_feature.sum())
    return is_code & (is_apart or (is_few and classify_values(others, None, None) == "counts"))


def _find_subject_numbers(x: Array, profiles: _Profiles, is_feature: Array) -> Array:
    """Find integer columns of many levels, whose repeats follow a design and not a distribution.

    Either every level repeats equally often, or a sample's level is that of the previous row, or
    that of its most similar sample.
    """
    n, level_counts = len(x), profiles.distinct_counts
    is_number = np.zeros_like(is_feature)
    candidates = np.flatnonzero(
        is_feature
        & (profiles.decimals == 0)
        & (level_counts >= MIN_SUBJECTS)
        & (level_counts <= (1 - MIN_TIED_FRACTION / 2) * n)
        & (profiles.minimum_counts <= n / MIN_SUBJECTS)
    )
    if not len(candidates):
        return is_number
    rows = np.arange(0, n, 1 + n // MAX_PROBED_SAMPLES)
    partners = [rows - 1, _find_nearest_samples(x, rows, is_feature)]
    for block in iter_blocks(len(candidates), n, CELLS_PER_BLOCK):
        columns = candidates[block]
        values = x[:, columns]
        tie_counts = np.max(
            [(values[rows] == values[each]).sum(axis=0) for each in partners], axis=0
        )
        may_be_even = profiles.minimum_counts[columns] * level_counts[columns] == n
        for index in np.flatnonzero(may_be_even | (tie_counts > MIN_TIED_FRACTION * len(rows))):
            sizes = np.unique(values[:, index], return_counts=True)[1]
            tie_probability = (sizes @ sizes - n) / (n * (n - 1))
            # Two samples that are each other's partner are one observation.
            p_value = bdtrc(tie_counts[index] // 2 - 1, len(rows) // 2, tie_probability)
            is_number[columns[index]] = not np.ptp(sizes) or (
                tie_probability < 1 / MIN_SUBJECTS and p_value < TIE_P_VALUE
            )
    # Duplicated samples tie in every feature.
    return is_number & (is_number.sum() <= MAX_SUBJECT_COLUMNS)


def _find_nearest_samples(x: Array, rows: Array, is_feature: Array) -> Array:
    """Return the index of the sample that correlates best with each of `rows`."""
    columns = np.flatnonzero(is_feature)
    logged = np.arcsinh(np.nan_to_num(x[:, columns[:: 1 + len(columns) // MAX_COMPARED_FEATURES]]))
    profiles = standardise(standardise(logged).T).T
    similarities = profiles[rows] @ profiles.T
    similarities[np.arange(len(rows)), rows] = -np.inf
    return similarities.argmax(axis=1)


def _keep_small_groups(mask: Array, group_labels: Array) -> Array:
    """Clear `mask` for each group that has too many columns in it to be metadata."""
    labels, counts = np.unique(group_labels[mask], return_counts=True)
    return mask & np.isin(group_labels, labels[counts <= MAX_METADATA_COLUMNS])


def _map_column_blocks(function: Callable[[Array], tuple[Array, ...]], x: Array) -> list[Array]:
    """Apply `function` to transposed copies of blocks of columns, and concatenate each output."""
    outputs = map_in_threads(lambda block: function(x[:, block].T.copy()), iter_column_blocks(x))
    return [np.concatenate(parts) for parts in zip(*outputs, strict=True)]


def _compute_profiles(columns: Array) -> tuple[Array, ...]:
    decimals = _count_decimals(columns)
    columns.sort()
    observed_counts = _count_true(~np.isnan(columns))
    minima, lower, upper, maxima = (
        _get_quantiles(columns, observed_counts, level) for level in (0, 0.25, 0.75, 1)
    )
    at_minimum, at_maximum = columns == minima[:, None], columns == maxima[:, None]
    is_interior = ~(at_minimum | at_maximum)
    return _Profiles(
        observed_counts,
        1 + _count_true(columns[:, 1:] > columns[:, :-1]),
        decimals,
        minima,
        lower,
        upper,
        maxima,
        _count_true(at_minimum),
        _count_true(at_maximum),
        _count_true((columns == columns.round()) & is_interior),
    )


def _estimate_tie_probability(x: Array) -> float:
    """Return the probability that two values of a column are equal, apart from its extremes."""
    tie_count = pair_count = 0
    for column in x.T:
        counts = np.unique(column[~np.isnan(column)], return_counts=True)[1][1:-1]
        tie_count += int(counts @ (counts - 1))
        pair_count += int(counts.sum() * (counts.sum() - 1))
    return tie_count / max(pair_count, 1)


def _count_integer_digits(columns: Array) -> tuple[Array, ...]:
    """Return the digits before the point of each row's minimum and median nonzero magnitude."""
    magnitudes = np.sort(np.where(columns == 0, np.nan, np.abs(columns)))
    counts = _count_true(~np.isnan(magnitudes))
    return tuple(
        np.floor(np.log10(_get_quantiles(magnitudes, counts, level))) + 1 for level in (0, 0.5)
    )


def _count_true(mask: Array) -> Array:
    return mask.sum(axis=1, dtype=np.int32)


def _get_quantiles(ordered: Array, observed_counts: Array, level: float) -> Array:
    """Return the nearest-rank quantile of each row of `ordered`, which is sorted with NaN last."""
    indices = (level * np.maximum(observed_counts - 1, 0)).round().astype(int)
    return ordered[np.arange(len(ordered)), indices]


def _count_decimals(columns: Array) -> Array:
    """Return the number of decimals of each row of `columns`, allowing for float32 error."""
    decimals = np.full(len(columns), MAX_DECIMALS)
    for count in range(MAX_DECIMALS):
        # The first few values rule out most columns.
        is_possible = (decimals == MAX_DECIMALS) & _is_rounded(columns[:, :MIN_SAMPLES], count)
        decimals[np.flatnonzero(is_possible)[_is_rounded(columns[is_possible], count)]] = count
    return decimals


def _is_rounded(columns: Array, decimals: int) -> Array:
    errors = np.abs(columns - columns.round(decimals))
    if not errors.any():
        return np.ones(len(columns), dtype=bool)
    tolerances = np.minimum(FLOAT32_RELATIVE_ERROR * np.abs(columns), MAX_ROUNDING_ERROR)
    return ~(errors > tolerances).any(axis=1)
