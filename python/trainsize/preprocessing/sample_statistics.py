"""Summaries of each sample's raw values that reflect its depth, brightness or quality."""

import math

import numpy as np

from trainsize.arrays import Array
from trainsize.io.matrices import subsample_features
from trainsize.outcomes.base import Outcome
from trainsize.preprocessing import association
from trainsize.preprocessing.sheet import Role, UnusedColumn

TOTAL, ZERO_COUNT, MISSING_COUNT = "sample_total", "zero_count", "missing_count"
DEPTH, DETECTION_LIMIT = "sequencing_depth", "detection_limit"
STATISTIC_NAMES = (TOTAL, ZERO_COUNT, MISSING_COUNT, DEPTH, DETECTION_LIMIT)
REMOVED_BY_THINNING = (ZERO_COUNT, DEPTH)
# Their level is a measurement, such as global methylation or a mutation burden.
KINDS_WITHOUT_DEPTH = ("proportions", "percentages", "genotypes", "ct")

MIN_FEATURES = 30  # in a smaller panel, every summary is the markers' own signal
MIN_FEATURES_FOR_LEVEL = 100
MAX_CELLS = 2_000_000
MIN_FEATURES_SAMPLED = 2000
MAX_LOGGED_VALUE = 50
LOG_BASES = (2, math.e, 10)
MIN_FLOORED_FRACTION = 0.1  # of the samples
MAX_UNEVENNESS = 0.025
MAX_ROUNDED_UNEVENNESS = 0.15  # the logs of one and two reads have 0.26
STEP_COUNT = 3  # lowest values averaged, since the value of one read varies with a gene's length
EXCLUDED_FRACTION = 1 / 3


def compute_sample_statistics(x: Array, kind: str, outcome: Outcome) -> list[UnusedColumn]:
    """Summarise the rows of `x`, values of this `kind` that are not yet transformed or imputed."""
    if x.shape[1] < MIN_FEATURES:
        return []
    subset = subsample_features(x, max(MAX_CELLS // len(x), MIN_FEATURES_SAMPLED))
    missing_mask = np.isnan(subset)
    if missing_mask.all(axis=1).any():
        return []
    responses = association.compute_orthonormal_basis(association.compute_responses(outcome))
    statistics = {}
    if missing_mask.any():
        statistics[MISSING_COUNT] = _sum_diffuse(missing_mask, responses)
    if kind not in KINDS_WITHOUT_DEPTH:
        statistics |= _estimate_detection_limits(subset, kind, outcome)
        if kind != "counts":
            statistics |= _compute_depth_statistics(subset, responses, outcome)
        elif (subset == 0).any() and association.is_associated(
            outcome, _sum_diffuse(_rank_coarsely(subset), responses)
        ):
            # Normalisation leaves depth only in low counts, whose zeros may also be richness. A few
            # abundant markers raise the total too, but not the level of the other features.
            statistics[TOTAL] = np.nansum(subset, axis=1)
    technical_names = {DEPTH, DETECTION_LIMIT}
    if DEPTH in statistics and association.is_associated(outcome, statistics[DEPTH]):
        technical_names |= {ZERO_COUNT, TOTAL}  # they then follow the depth, and not biology
    return [
        UnusedColumn(
            name,
            Role.TECHNICAL if name in technical_names else Role.SAMPLE_STATISTIC,
            values.astype(float),
            True,
        )
        for name, values in statistics.items()
        if np.nanmax(values, initial=-np.inf) > np.nanmin(values, initial=np.inf)
    ]


def _estimate_detection_limits(x: Array, kind: str, outcome: Outcome) -> dict[str, Array]:
    """Return each sample's lowest detected value, if its censoring may depend on the outcome."""
    lowest = np.nanmin(x, axis=1)
    is_clipped = np.count_nonzero(x == lowest[:, None], axis=1) > 1
    # Runs that write their limit in place of the values under it have a few floors between them.
    floor_count = len(np.unique(lowest[is_clipped]))
    if kind != "counts" and 1 < floor_count <= MIN_FLOORED_FRACTION * is_clipped.sum():
        return {DETECTION_LIMIT: np.where(is_clipped, lowest, np.nan)}
    is_detected = x > 0 if kind == "intensities" else ~np.isnan(x)
    if not is_detected.any(axis=1).all() or not association.is_associated(
        outcome, is_detected.sum(axis=1)
    ):
        return {}
    return {DETECTION_LIMIT: np.min(x, axis=1, where=is_detected, initial=np.inf)}


def _compute_depth_statistics(x: Array, responses: Array, outcome: Outcome) -> dict[str, Array]:
    """Return the traces of depth in values that are not counts."""
    statistics = {}
    if x.shape[1] >= MIN_FEATURES_FOR_LEVEL:
        statistics[TOTAL] = _sum_diffuse(_rank_coarsely(x), responses)
    floors = _find_floors(np.nanmin(x, axis=1))
    floor_mask = x == floors  # zeros, whatever has been done to them since
    if np.mean(floor_mask.sum(axis=1) > 1) >= MIN_FLOORED_FRACTION:
        statistics[ZERO_COUNT] = _sum_diffuse(floor_mask, responses)
        statistics[DEPTH] = _estimate_log_depths(x - floors, outcome)
    return statistics


def _sum_diffuse(values: Array, responses: Array) -> Array:
    """Sum each row of `values` over the features that are least associated with the outcome.

    A technical effect touches most features, so it remains. A set of markers does not.
    """
    centred = values - values.mean(axis=0)
    norms = np.sqrt(np.einsum("ij,ij->j", centred, centred))
    strengths = np.square(responses.T @ centred / np.where(norms > 0, norms, np.inf)).sum(axis=0)
    return values @ (strengths <= np.quantile(strengths, 1 - EXCLUDED_FRACTION)).astype(float)


def _rank_coarsely(x: Array) -> Array:
    """Return the sign of each value about its feature's mean, which is free of scale and units."""
    means = np.nansum(x, axis=0) / np.maximum(np.isfinite(x).sum(axis=0), 1)
    return (x > means).astype(float) - (x < means)


def _find_floors(lowest: Array) -> Array:
    """Return the value that stands for no reads: the table's minimum, or else each sample's."""
    is_shared = np.mean(lowest == lowest.min()) >= MIN_FLOORED_FRACTION
    return np.full((len(lowest), 1), lowest.min()) if is_shared else lowest[:, None]


def _estimate_log_depths(x: Array, outcome: Outcome) -> Array:
    """Estimate the reads behind TPM, proportions or their logs, from which the floor is subtracted.

    A sample's lowest positive value is one read. If its next is two reads on some scale, the depth
    is the total over that step. Otherwise, as with TPM, it is inversely related to the step.
    """
    first = np.min(x, axis=1, keepdims=True, where=x > 0, initial=np.inf)
    second = np.min(x, axis=1, keepdims=True, where=x > first, initial=np.inf)
    if not np.isfinite(second).all():
        return np.zeros(len(x))

    def unlog(values: Array, base: float | None) -> Array:
        return values if base is None else np.expm1(values * math.log(base))

    def measure_unevenness(base: float | None) -> float:
        return float(np.median(np.abs(2 * unlog(first, base) / unlog(second, base) - 1)))

    bases = [None, *LOG_BASES] if np.nanmax(x) < MAX_LOGGED_VALUE else [None]
    base = min(bases, key=measure_unevenness)
    is_shared = np.mean(np.isclose(first, np.median(first))) > 0.5
    if is_shared and measure_unevenness(None) < MAX_ROUNDED_UNEVENNESS:
        return np.zeros(len(x))  # the steps are those of rounding
    if measure_unevenness(base) < MAX_UNEVENNESS:
        reads = unlog(x, base) / unlog(first, base)
        totals = np.log(np.nansum(reads, axis=1))
        if not association.is_associated(outcome, totals):
            return totals
        # A few abundant features make the totals a noisy measure of the depth of the others.
        return min(
            (totals, np.nanmean(np.log1p(reads), axis=1)),
            key=lambda depths: association.compute_rank_p_value(outcome, depths),
        )
    if x.shape[1] < MIN_FEATURES_FOR_LEVEL:
        return np.zeros(len(x))
    lowest = np.partition(np.where(x > 0, x, np.inf), STEP_COUNT)[:, :STEP_COUNT]
    if np.median(first) < np.median(lowest.max(axis=1) - first[:, 0]):
        return np.zeros(len(x))  # values that are merely clipped have no step above their floor
    return -np.log(np.where(np.isfinite(lowest), lowest, first)).mean(axis=1)
