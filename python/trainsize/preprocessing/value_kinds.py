"""Classify what a matrix's values are, and tabulate how each kind is prepared.

The evidence is the distribution of the values: counting noise, a constant total, multiplicative
noise, or a ceiling at which values go missing.
"""

from enum import Enum, auto
from typing import NamedTuple

import numpy as np
from scipy.special import bdtrc, chdtr, kolmogorov

from trainsize.arrays import Array
from trainsize.preprocessing import counts
from trainsize.preprocessing.imputation import Z_THRESHOLD, compute_level_z


class Normalisation(Enum):
    NONE = auto()
    TMM = auto()
    TMM_IF_COMMON_FACTOR = auto()


class Transform(Enum):
    NONE = auto()
    LOG_CPM = auto()
    LOG_RELATIVE_CPM = auto()  # LOG_CPM, with the smallest abundance as one read
    LOG_ADAPTIVE = auto()  # the pseudocount suits the unit
    LOG_PLUS_ONE = auto()
    LOG_FLOORED = auto()


class Missing(Enum):
    """Where the unobserved values lie. Cells marked as undetected are low unless `HIGH`."""

    LOW_OR_RANDOM = auto()
    RANDOM = auto()
    HIGH = auto()


class Recipe(NamedTuple):
    """The preparation of one kind. Only values in units of one read are ever thinned."""

    filters_low_counts: bool = False
    normalisation: Normalisation = Normalisation.NONE
    may_thin: bool = False
    transform: Transform = Transform.NONE
    missing: Missing = Missing.LOW_OR_RANDOM
    max_features: int | None = None


RECIPES = {
    "counts": Recipe(True, Normalisation.TMM, True, Transform.LOG_CPM),
    "relative_abundances": Recipe(True, Normalisation.TMM, False, Transform.LOG_RELATIVE_CPM),
    "intensities": Recipe(False, Normalisation.TMM_IF_COMMON_FACTOR, True, Transform.LOG_ADAPTIVE),
    "proportions": Recipe(),
    "percentages": Recipe(),
    "ct": Recipe(missing=Missing.HIGH),
    "logged": Recipe(),
    "genotypes": Recipe(missing=Missing.RANDOM),
    # These are never detected: only `scale` selects them.
    "linear": Recipe(transform=Transform.LOG_PLUS_ONE),
    "none": Recipe(),
    "paper": Recipe(transform=Transform.LOG_FLOORED, max_features=500),
}

# The ranges that the kinds occupy.
MAX_DOSAGE = 2
MAX_DOSAGE_ERROR = 0.1
MAX_COPY_NUMBER = 4
MAX_LOGGED = 25  # of expression; logged mass-spectrometry intensities are higher, but not skewed
MAX_PERCENTAGE = 100
MIN_CT, MAX_CT = 3, 50
MIN_CT_MEDIAN = 12
MIN_CYCLE_COUNT = 35  # of a qPCR run, which instruments report for a well that never amplified

MAX_CELLS_INSPECTED = 2_000_000
MAX_FEATURES_MODELLED = 1000
MAX_PANEL_FEATURES = 30  # so few markers may all rise together, which normalisation would erase
MIN_GENOME_WIDE_FEATURES = 100
SIGNIFICANCE_LEVEL = 0.001
MIN_SPLIT_HALF_CORRELATION = 0.5
TOTAL_TOLERANCE = 1.01
MAX_ROUNDED_TOTAL = 1.05  # of many rounded proportions

MIN_INTEGER_FRACTION = 0.25  # estimated counts are integers wherever no read was ambiguous
MAX_SMALL_COUNT = 5
MIN_SMALL_COUNT_FRACTION = 0.02
MAX_NOISY_COUNT = 100  # above it, Poisson noise is under 10%
MAX_POISSON_DISPERSION = 2  # the variance over the mean
MIN_LOG_DEPTH_SD = 0.2  # libraries differ by more than this, and assay loadings seldom do
MAX_UNDERDISPERSED_FRACTION = 0.01
MAX_UNDERDISPERSED_FEATURES = 2
MIN_READ_STEP_RATIO = 5

MIN_TAIL_RATIO = 2.5  # the upper tail's length over the lower tail's
MIN_DYNAMIC_RANGE = 15  # the 99.9th percentile over the median, of the positive values
MIN_SKEWNESS = 0.5  # below it, a log changes a feature little
TOP_FEATURE_FRACTION = 0.1
MIN_TOP_FEATURES = 3
MIN_TOP_VARIATION = 0.15  # their SD over their mean, which is far smaller after a log

MIN_CT_LIMIT = 30  # logged intensities go missing far below it
MIN_MARKED_CT_LIMIT = 25
MIN_CONCENTRATED_CT_LIMIT = 27
MAX_CONCENTRATED_FRACTION = 0.25  # of the features
WEAK_Z_THRESHOLD = 2


class _Distribution:
    """Evenly spaced features of a matrix, as `subset`, and their sorted values without NaN."""

    def __init__(self, x: Array) -> None:
        self.subset = x[:, :: 1 + x.size // MAX_CELLS_INSPECTED]
        values = np.sort(self.subset, axis=None)
        self.values = values[: values.searchsorted(np.nan)]
        self.positive = self.values[self.values.searchsorted(0, "right") :]
        self.minimum, self.maximum = self.values[[0, -1]]

    def get_quantile(self, probability: float, *, positive: bool = False) -> float:
        values = self.positive if positive else self.values
        index, weight = divmod(probability * (len(values) - 1), 1)
        lower, upper = values[int(index)], values[min(int(index) + 1, len(values) - 1)]
        return float(lower + weight * (upper - lower))

    def has_long_upper_tail(self, probability: float) -> bool:
        low, median, high = map(self.get_quantile, (probability, 0.5, 1 - probability))
        return high - median > MIN_TAIL_RATIO * (median - low)


def classify_values(
    x: Array, declared_kind: str | None, marked_mask: Array | None, *, is_level_signal: bool = False
) -> str:
    """Return the key of `RECIPES` that describes `x`, of shape (n_samples, n_features).

    `declared_kind` is what the file format says. `marked_mask` has the NaN cells that held a mark
    such as ND or 999. If `is_level_signal`, a factor that all features share may be markers that
    rise together, and is no evidence of library sizes.
    """
    if declared_kind in ("ct", "logged", "genotypes"):
        return declared_kind
    distribution = _Distribution(x)
    if not len(distribution.positive):
        return "logged"
    if declared_kind == "intensities":
        return "intensities" if _is_unlogged(x, distribution, declared=True) else "logged"
    if declared_kind in ("proportions", "percentages"):
        return "relative_abundances" if _is_compositional(x, distribution) else declared_kind
    if _is_counts(x, distribution, is_level_signal, declared=declared_kind == "counts"):
        return "counts"
    if _is_genotypes(distribution):
        return "genotypes"
    if _is_compositional(x, distribution):
        return "relative_abundances"
    if _is_ct(x, distribution, marked_mask):
        return "ct"
    if _is_unlogged(x, distribution, declared=False):
        return "intensities"
    return _classify_untransformed(distribution)


def find_ct_codes(x: Array) -> Array:
    """Return a mask of the cells that stand for no amplification: 0, or the run's last cycle."""
    code_mask = x <= 0
    if np.fmin.reduce(x, axis=None, where=~code_mask, initial=np.inf) < MIN_CT:
        code_mask[:] = False  # delta Ct values pass through 0
    maximum = np.fmax.reduce(x, axis=None)
    if maximum >= MIN_CYCLE_COUNT and maximum == round(maximum):
        at_maximum = x == maximum
        runner_up = np.fmax.reduce(x, axis=None, where=~at_maximum, initial=0)
        count, runner_up_count = at_maximum.sum(), np.count_nonzero(x == runner_up)
        # A measured maximum is close to the next value, and about as rare.
        pile_p_value = bdtrc(count - 1, count + runner_up_count, 0.5)
        if (count > 1 and maximum - runner_up > 1) or pile_p_value < SIGNIFICANCE_LEVEL:
            code_mask |= at_maximum
    return code_mask


def estimate_relative_depths(x: Array) -> Array | None:
    """Return each sample's scale factor, or None if the features of `x` have no common factor."""
    if x.shape[1] < MIN_GENOME_WIDE_FEATURES:
        return None
    halves = x[:, ::2], x[:, 1::2]
    half_totals = np.array([counts.compute_totals(half) for half in halves])
    if _is_constant(half_totals.sum(axis=0)) or not half_totals.all():
        return None
    first, second = (np.log(counts.compute_tmm_library_sizes(half)) for half in halves)
    first, second = first - first.mean(), second - second.mean()
    norms = np.linalg.norm(first) * np.linalg.norm(second)
    if first @ second <= MIN_SPLIT_HALF_CORRELATION * norms:
        return None
    return np.exp((first + second) / 2)


def is_in_read_units(x: Array) -> bool:
    """Return whether many values of `x` are 0 or about 1, and few lie between."""
    distribution = _Distribution(x)
    zero_count = len(distribution.values) - len(distribution.positive)
    between_count, single_count = np.diff(distribution.positive.searchsorted([0, 0.5, 1.5]))
    has_step = np.minimum(zero_count, single_count) > MIN_READ_STEP_RATIO * (between_count + 1)
    return bool(distribution.minimum >= 0 and has_step)


def choose_pseudocount(x: Array) -> float:
    """Return the conventional 1 if it suits the unit of `x`, and otherwise one on that unit.

    A pseudocount that is too large undoes the log. One that is too small makes outliers of zeros.
    """
    distribution = _Distribution(x)
    if not len(distribution.positive):
        return 1
    zero_fraction = 1 - len(distribution.positive) / len(distribution.values)
    low, high = (distribution.get_quantile(level, positive=True) for level in (0.01, 0.75))
    suits_zeros = low / 10 <= 1 <= high and distribution.maximum > MAX_PERCENTAGE
    if suits_zeros if zero_fraction else low >= 1:
        return 1
    return distribution.get_quantile(min(zero_fraction, 0.25), positive=True) / 2


def _classify_untransformed(distribution: _Distribution) -> str:
    """Name values that need no transformation, by their range."""
    if distribution.minimum < 0 or distribution.maximum > MAX_PERCENTAGE:
        return "logged"
    if distribution.maximum <= 1:
        return "proportions"
    return "percentages" if distribution.maximum > MAX_CT else "logged"


def _is_genotypes(distribution: _Distribution) -> bool:
    """Return whether the values are a few small integers, or dosages that cluster around them."""
    if distribution.minimum < 0 or not 1 <= distribution.maximum <= MAX_COPY_NUMBER:
        return False
    if _get_integer_fraction(distribution) > 0.5:
        return True
    carriers = distribution.positive[distribution.positive > 0.5]
    is_clustered = np.median(np.abs(carriers - carriers.round())) < MAX_DOSAGE_ERROR
    return bool(1 < distribution.maximum <= MAX_DOSAGE and is_clustered)


def _is_counts(
    x: Array, distribution: _Distribution, is_level_signal: bool, *, declared: bool
) -> bool:
    """Return whether the values are counts, as opposed to measurements that were rounded."""
    if distribution.minimum < 0:
        return False
    integer_fraction = _get_integer_fraction(distribution)
    if declared:
        return integer_fraction >= MIN_INTEGER_FRACTION or distribution.maximum > MAX_LOGGED
    if x.shape[1] <= MAX_PANEL_FEATURES or integer_fraction < MIN_INTEGER_FRACTION:
        return False
    if distribution.maximum <= MAX_COPY_NUMBER:
        return False
    if integer_fraction < 1 and distribution.get_quantile(0.999) <= MAX_LOGGED:
        return False
    subset = _select_varying_features(distribution.subset)
    if subset.shape[1] < 2 or _is_underdispersed(subset):
        return False
    totals = counts.compute_totals(x)
    if totals.min() == totals.max():  # rarefied
        return True
    logs = np.log1p(subset)
    logs = np.nan_to_num(logs - np.nanmean(logs, axis=0))
    # The covariance of two halves' means is the variance of the factor that all features share.
    factor_variance = np.mean(logs[:, ::2].mean(axis=1) * logs[:, 1::2].mean(axis=1))
    has_library_sizes = bool(factor_variance > MIN_LOG_DEPTH_SD**2)
    if distribution.maximum > MAX_LOGGED and _is_poisson(subset):
        return True
    if distribution.maximum <= MAX_PERCENTAGE:
        # Counts that are all this small thin out upwards. Percentages fill their range.
        thins_out = distribution.get_quantile(0.99, positive=True) < MAX_PERCENTAGE / 2
        return thins_out and (distribution.get_quantile(0.5) <= 1 or has_library_sizes)
    normalised = subset / np.exp(logs.mean(axis=1, keepdims=True))
    dispersions = np.nanvar(normalised, axis=0) / np.nanmean(normalised, axis=0)
    is_scaled_poisson = np.median(dispersions) < MAX_POISSON_DISPERSION
    is_wide = x.shape[1] >= MIN_GENOME_WIDE_FEATURES
    if distribution.get_quantile(0.01, positive=True) > MAX_NOISY_COUNT:
        if is_wide or factor_variance < (MIN_LOG_DEPTH_SD / 2) ** 2:
            return False  # intensities then get nearly the same preparation
        # Intensities are as large and may share a factor too, so only the noise shows counting.
        skewness_z = _compute_skewness(np.log1p(normalised)).mean() / np.sqrt(6 / subset.size)
        return bool(is_scaled_poisson or skewness_z < -Z_THRESHOLD)
    has_small_counts = (
        distribution.get_quantile(MIN_SMALL_COUNT_FRACTION, positive=True) <= MAX_SMALL_COUNT
    )
    if has_library_sizes and (is_scaled_poisson or not is_level_signal):
        return True
    if has_small_counts and (is_wide or not distribution.get_quantile(0.1)):
        return True
    return _has_counting_noise(normalised)


def _is_underdispersed(x: Array) -> bool:
    """Return whether many features vary less than Poisson noise allows, or pile up on a floor."""
    floors = np.nanmin(x, axis=0)
    max_probabilities = 1 / np.sqrt(np.maximum(2 * np.pi * floors, 1))  # of any count, by Stirling
    observed_counts = np.count_nonzero(~np.isnan(x), axis=0)
    pile_p_values = bdtrc((x == floors).sum(axis=0) - 1, observed_counts, max_probabilities)
    # Codes pile up too, but at small values.
    is_clipped = (floors > MAX_SMALL_COUNT) & (pile_p_values < SIGNIFICANCE_LEVEL**2)
    if is_clipped.sum() > max(1, MAX_UNDERDISPERSED_FRACTION * len(floors)):
        return True
    p_values = np.minimum(compute_dispersion_p_values(x), pile_p_values)
    max_count = max(MAX_UNDERDISPERSED_FEATURES, MAX_UNDERDISPERSED_FRACTION * len(p_values))
    return bool(np.count_nonzero(p_values < SIGNIFICANCE_LEVEL) > max_count)


def compute_dispersion_p_values(x: Array) -> Array:
    """Return each column's p-value against Poisson noise, for a variance below the mean."""
    degrees_of_freedom = np.count_nonzero(~np.isnan(x), axis=0) - 1
    dispersions = np.nanvar(x, axis=0, ddof=1) / np.nanmean(x, axis=0)
    return chdtr(degrees_of_freedom, degrees_of_freedom * dispersions)


def _is_poisson(x: Array) -> bool:
    """Return whether the features' dispersion p-values pass Kolmogorov's test of uniformity."""
    p_values = np.sort(compute_dispersion_p_values(x))
    distance = np.abs(p_values - (np.arange(len(p_values)) + 0.5) / len(p_values)).max()
    return bool(kolmogorov(distance * np.sqrt(len(p_values))) > SIGNIFICANCE_LEVEL)


def _has_counting_noise(x: Array) -> bool:
    """Return whether the features are nearer to negative binomial than to log-normal.

    A power of 1/3 to 2/3 makes the first symmetric, and the log (power 0) the second. So the
    power 1/6 leaves them skewed in opposite directions.
    """
    return bool(_compute_skewness(x ** (1 / 6)).mean() < 0)


def _is_compositional(x: Array, distribution: _Distribution) -> bool:
    """Return whether each sample's values are parts of 1 or of 100, perhaps with some left out."""
    if distribution.minimum < 0 or distribution.maximum > MAX_PERCENTAGE or x.shape[1] < 3:
        return False
    totals = counts.compute_totals(x)
    whole = 1 if distribution.maximum <= 1 else MAX_PERCENTAGE
    if _is_constant(np.append(totals, whole)):
        return True
    if (
        totals.max() > whole * MAX_ROUNDED_TOTAL
        or np.median(totals) < whole / 2
        or not totals.all()
    ):
        return False
    is_complete = totals.min() >= whole / MAX_ROUNDED_TOTAL and distribution.has_long_upper_tail(
        0.1
    )
    return bool(is_complete or _has_multiplicative_noise(distribution))


def _is_unlogged(x: Array, distribution: _Distribution, *, declared: bool) -> bool:
    """Return whether the values are on a multiplicative scale, in any unit."""
    is_skewed = distribution.has_long_upper_tail(0.005)
    if distribution.get_quantile(0.005) < 0:
        # The log erases negative values, so a few large features are not evidence enough.
        is_skewed &= distribution.has_long_upper_tail(0.1) and distribution.get_quantile(0.5) > 0
    exceeds_logged = distribution.get_quantile(0.999) > MAX_LOGGED
    if distribution.minimum < 0:
        return is_skewed and exceeds_logged
    if distribution.maximum <= MAX_PERCENTAGE:
        is_declared_unlogged = declared and exceeds_logged
        return is_skewed and (is_declared_unlogged or _has_multiplicative_noise(distribution))
    if is_skewed and exceeds_logged:
        return True
    return distribution.get_quantile(0.995) > MAX_PERCENTAGE and (
        declared or estimate_relative_depths(x) is not None
    )


def _has_multiplicative_noise(distribution: _Distribution) -> bool:
    """Return whether the values span decades, with noise in proportion even in the top features.

    The top features of logged values are symmetric and steady, and those of fractions crowd
    against their bound. No test here depends on the unit.
    """
    median, top = (distribution.get_quantile(level, positive=True) for level in (0.5, 0.999))
    if top < MIN_DYNAMIC_RANGE * median:
        return False
    x = _select_varying_features(np.where(distribution.subset > 0, distribution.subset, np.nan))
    if not x.size:
        return False
    x = x[:, np.argsort(np.nansum(x, axis=0))]
    top_count = max(MIN_TOP_FEATURES, int(TOP_FEATURE_FRACTION * x.shape[1]))

    def is_log_normal(features: Array) -> bool:
        raw, logged = (np.median(_compute_skewness(v)) for v in (features, np.log(features)))
        return bool(raw > MIN_SKEWNESS and abs(logged) < raw / 2)

    if is_log_normal(x[:, -top_count:]) and is_log_normal(x[:, -MIN_TOP_FEATURES:]):
        return True
    means = np.nanmean(x, axis=0)
    variations = np.nanstd(x, axis=0) / means
    quantiles = np.quantile(means, [0.5, 1 - TOP_FEATURE_FRACTION, 1])
    has_open_tail = np.all(quantiles[1:] > MIN_TAIL_RATIO * quantiles[:-1])
    min_variation = max(MIN_TOP_VARIATION, np.median(variations) / 3)
    return bool(has_open_tail and np.median(variations[-MIN_TOP_FEATURES:]) > min_variation)


def _is_ct(x: Array, distribution: _Distribution, marked_mask: Array | None) -> bool:
    """Return whether values go missing at a ceiling, as cycle thresholds do.

    Ct values with nothing missing are prepared like any logged values, so they need no test.
    """
    in_ct_range = distribution.get_quantile(0.5, positive=True) >= MIN_CT_MEDIAN
    if not in_ct_range and (marked_mask is None or distribution.maximum > MAX_CT):
        return False
    if distribution.get_quantile(0.01, positive=True) > MAX_CT:
        return False
    code_mask = find_ct_codes(x)
    is_marked = code_mask.any() or (marked_mask is not None and marked_mask.any())
    missing_mask = code_mask | np.isnan(x)
    is_observed = ~missing_mask.all(axis=0)
    observed = np.where(missing_mask, np.nan, x)[:, is_observed]
    missing_counts = missing_mask.sum(axis=0)[is_observed]
    if not missing_counts.any() or np.nanmax(observed) > MAX_CT:
        return False
    in_ct_range = in_ct_range and np.nanmin(observed) >= MIN_CT
    level_z = compute_level_z(np.nanmean(observed, axis=0), missing_counts)
    if level_z > Z_THRESHOLD:
        return bool(in_ct_range or is_marked)
    if not in_ct_range or level_z < -WEAK_Z_THRESHOLD:
        return False
    limit = np.average(np.nanmax(observed, axis=0), weights=missing_counts)
    if is_marked:
        return bool(limit >= MIN_MARKED_CT_LIMIT)
    is_concentrated = (
        np.mean(missing_counts > 0) <= MAX_CONCENTRATED_FRACTION
        and np.average(missing_counts, weights=missing_counts) > MAX_SMALL_COUNT
    )
    if is_concentrated and limit >= MIN_CONCENTRATED_CT_LIMIT:
        return True
    # Other blanks may be at random. A ceiling also cuts off the upper tails of their features.
    skewness_z = -(missing_counts @ _compute_skewness(observed)) / np.sqrt(
        6 * np.sum(missing_counts**2 / (len(x) - missing_counts))
    )
    return bool(limit >= MIN_CT_LIMIT and (level_z + skewness_z) / np.sqrt(2) > WEAK_Z_THRESHOLD)


def _get_integer_fraction(distribution: _Distribution) -> float:
    return float(np.mean(distribution.positive == distribution.positive.round()))


def _select_varying_features(x: Array) -> Array:
    subset = x[:, :: 1 + x.shape[1] // MAX_FEATURES_MODELLED]
    return subset[:, np.fmax.reduce(subset) > np.fmin.reduce(subset)]


def _compute_skewness(x: Array) -> Array:
    centred = x - np.nanmean(x, axis=0)
    squares = np.square(centred)
    scales = np.nanmean(squares, axis=0) ** 1.5
    return np.nanmean(squares * centred, axis=0) / np.where(scales > 0, scales, np.inf)


def _is_constant(totals: Array) -> bool:
    return bool(totals.max() <= TOTAL_TOLERANCE * totals.min())
