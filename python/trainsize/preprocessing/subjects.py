"""Group the samples of each subject, so that they never lie on both sides of a split.

Each `label_` function returns one label for the samples whose values replicate one another.
Distances are squared, over standardised features.
"""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import fdtrc

from trainsize.arrays import Array, iter_blocks
from trainsize.diagnostics import Diagnostic
from trainsize.io.matrices import compute_squared_norms, standardise, subsample_features
from trainsize.limits import MIN_SAMPLES
from trainsize.outcomes.base import Outcome
from trainsize.preprocessing import association, column_names
from trainsize.preprocessing.sheet import Role, SheetColumn

MIN_NAMED_SUBJECTS = 3  # a column of two values says who is a patient, not which
MAX_TYPICAL_SUBJECT_SIZE = 4  # samples; larger sets need more evidence
NUMBERED_SUBJECT = re.compile(r"(p|pt|pat|patient|subj|subject|donor|participant)[-_ ]?\d+")
NUMBERED_LEVEL = re.compile(r"[a-z]+[-_ ]?\d+")
# The donor's part of the barcodes of GTEx, TCGA and TARGET.
DONOR_BARCODE = re.compile(r"gtex[-._]\w{4,5}|(tcga|target)[-._][a-z0-9]{2}[-._][a-z0-9]{4,6}")
ID_SEPARATOR = re.compile(r"[-_.:,;/|\s]+|(?<=\d)(?=[a-z])")
MAX_ID_PARTS = 8

MIN_SUBJECTS = 10  # fewer and larger levels are batches or biology
MAX_CROSSED_LEVEL_SIZE = 6  # larger levels in which the outcome varies are batches
SIGNIFICANCE_LEVEL = 1e-4
MIN_OUTCOME_CORRELATION = 0.5
MIN_FEATURE_CORRELATION = 0.15
MIN_MEASUREMENT_CORRELATION = 0.3  # for a column such as age, which strangers share too
MAX_FEATURE_CELLS = 1_000_000

MIN_FEATURES = 50  # with fewer, two subjects can look alike by chance
COMPARED_FEATURE_COUNT = 2000
SCREENED_FEATURE_COUNT = 400

MAX_DUPLICATE_DISTANCE = 0.05  # as a fraction of the typical distance between two samples
MAX_DUPLICATES = 10
MIN_NONZERO_VALUES = 10

MAX_DISTANCE_RATIO = 0.5  # of the farthest replicate to the nearest other sample
MIN_GAP_IN_SPREADS = 2.5  # or the gap between those two, in robust SDs of the distances
MIN_SEPARATION = 0.25  # of the nearest other sample, as a fraction of the typical distance
MIN_SET_COUNT = 7  # fewer clusters are subtypes or batches
MIN_REPLICATED_FRACTION = 0.25  # so many are the study's design, and not chance
MAX_PROBED_SAMPLES = 200
IQR_PER_SD = 1.349


@dataclass(frozen=True)
class _Similarity:
    """The intraclass correlation of a column's levels, and the p-value of its F test."""

    correlation: float
    p_value: float

    def exceeds(self, min_correlation: float) -> bool:
        return self.p_value < SIGNIFICANCE_LEVEL and self.correlation > min_correlation


@dataclass
class _SubjectTest:
    """Tests whether the samples of a column's levels are more alike than chance."""

    x: Array
    outcome: Outcome

    @cached_property
    def subset(self) -> Array:
        feature_count = max(MAX_FEATURE_CELLS // len(self.x), SCREENED_FEATURE_COUNT)
        return subsample_features(self.x, feature_count)

    @cached_property
    def features(self) -> Array:
        features = standardise(self.subset)
        # Unit norms keep a few outlying samples from dominating the variances.
        features /= np.linalg.norm(features, axis=1, keepdims=True).clip(min=1e-6)
        centred = features - features.mean(axis=0, dtype=float)
        if len(centred) >= centred.shape[1]:
            return centred
        # A square root of the Gram matrix has the same distances in fewer columns.
        eigenvalues, eigenvectors = np.linalg.eigh(centred @ centred.T)
        return eigenvectors * np.sqrt(eigenvalues.clip(0))

    @cached_property
    def effective_feature_count(self) -> float:
        """Box's correction for correlated features, from Bai and Saranadasa's unbiased trace."""
        gram = self.features.T @ self.features
        squared_trace = np.trace(gram) ** 2
        excess = np.square(gram).sum() - squared_trace / (len(self.x) - 1)
        min_excess = squared_trace / self.subset.shape[1]
        return float(squared_trace / max(excess, min_excess, 1e-12)) or 1.0

    def score(self, column: SheetColumn) -> float:
        """Return the evidence that `column` identifies subjects, or 0 if it does not."""
        sizes = column.level_sizes
        typical_size = (sizes @ sizes) / max(sizes.sum(), 1)
        if np.count_nonzero(sizes > 1) < MIN_SUBJECTS / 2 or len(sizes) < MIN_SUBJECTS:
            return 0
        if typical_size > len(self.x) / MIN_SUBJECTS:
            return 0
        responses = association.compute_responses(self.outcome)
        outcome = _measure_similarity(responses, column, responses.shape[1])
        features = _measure_similarity(self.features, column, self.effective_feature_count)
        is_outcome_clustered = outcome.exceeds(MIN_OUTCOME_CORRELATION)
        is_nested = _is_outcome_constant(responses, column.codes)
        if not is_nested and typical_size > MAX_CROSSED_LEVEL_SIZE:
            is_subject = False
        elif _describes_biology(column):
            is_subject = features.exceeds(MIN_MEASUREMENT_CORRELATION) and sizes.mean() > 1.5
        elif is_nested:
            is_subject = is_outcome_clustered or features.exceeds(0)
        else:
            is_subject = features.exceeds(0 if is_outcome_clustered else MIN_FEATURE_CORRELATION)
        correlations = max(outcome.correlation, 0) + max(features.correlation, 0)
        return is_subject * correlations * (sizes.sum() - len(sizes))


def detect_subjects(
    columns: Sequence[SheetColumn],
    samples: Array,
    x: Array,
    outcome: Outcome,
    diagnostics: list[Diagnostic],
) -> SheetColumn | None:
    """Return the column, or the part of an id, that identifies the subjects, if any repeats."""
    sample_ids = SheetColumn.from_series(pd.Series(samples, name=""))
    id_parts = [
        part
        for column in [sample_ids, *columns]
        if column.numbers is None and len(column.levels) > len(samples) / 2
        for part in split_ids(column)
    ]
    # One scheme's other parts, such as TCGA's source site, are known not to be subjects.
    if not (barcodes := [part for part in id_parts if _holds_donor_barcodes(part)]):
        barcodes = id_parts
    candidates = [
        column for column in [*columns, *barcodes] if column.level_sizes.max(initial=0) > 1
    ]
    if named := [column for column in candidates if is_named_subject(column)]:
        chosen, code = min(named, key=_count_subjects), "subject_by_name"
    else:
        test = _SubjectTest(x, outcome)
        scores = [test.score(column) if _may_be_subject(column) else 0 for column in candidates]
        if not any(scores):
            return None
        chosen, code = candidates[int(np.argmax(scores))], "subject_by_similarity"
    if any(chosen is column for column in columns):
        diagnostics.append(Diagnostic.note(code, column=chosen.name))
        return chosen
    code = "subject_in_column_ids" if chosen.name else "subject_in_sample_ids"
    diagnostics.append(Diagnostic.note(code, column=chosen.name))
    return chosen


def is_named_subject(column: SheetColumn) -> bool:
    """Return whether the name of `column` or the spelling of its levels says that it is one."""
    if len(column.levels) < MIN_NAMED_SUBJECTS:
        return False
    has_name = column_names.is_subject_name(column.name)
    if _holds_donor_barcodes(column) or (has_name and column.name.strip().casefold() != "case"):
        return True
    is_numbered = all(map(NUMBERED_SUBJECT.fullmatch, column.levels))
    is_small = column.level_sizes.mean() <= MAX_TYPICAL_SUBJECT_SIZE
    return is_small and (
        has_name or (is_numbered and not column_names.is_technical_name(column.name))
    )


def split_ids(column: SheetColumn) -> Iterator[SheetColumn]:
    """Yield each prefix of the ids in `column`, and each later part, as a column of that name."""
    ids = [ID_SEPARATOR.split(level, MAX_ID_PARTS) for level in column.levels]
    barcodes = [DONOR_BARCODE.match(level) for level in column.levels]
    if all(barcodes):
        variants = [[match[0] for match in barcodes if match]]
    else:
        part_count = max(map(len, ids), default=1)
        prefixes = [["-".join(parts[:end]) for parts in ids] for end in range(1, part_count)]
        later_parts = [
            ["".join(parts[index : index + 1]) for parts in ids] for index in range(1, part_count)
        ]
        variants = prefixes + later_parts
    for variant in variants:
        if len(set(variant)) == len(column.codes):  # no subject repeats
            continue
        part = SheetColumn.from_series(pd.Series(variant, name=column.name))
        yield replace(part, codes=np.append(part.codes, -1)[column.codes])


def assign_groups(
    x: Array,
    outcome: Outcome,
    subjects: SheetColumn | None,
    samples: Array,
    diagnostics: list[Diagnostic],
    *,
    detect_replicates: bool,
) -> Array:
    """Return each sample's group, from 0: its subject, merged with its duplicates or replicates."""
    groups = np.arange(len(x))
    if subjects is not None:
        if ids := list(samples[subjects.codes < 0]):
            diagnostics.append(Diagnostic.note("missing_group", samples=ids, sample_count=len(ids)))
        groups = np.where(subjects.codes < 0, len(x) + groups, subjects.codes)

    def merge(code: str, *partitions: Array) -> Array:
        merged = _merge_partitions(groups, *partitions)
        if ids := list(samples[np.bincount(merged)[merged] > np.bincount(groups)[groups]]):
            diagnostics.append(Diagnostic.note(code, samples=ids, sample_count=len(ids)))
        return merged

    groups = merge("duplicates_grouped", *label_duplicates(x))
    if subjects is not None:
        diagnostics.append(Diagnostic.note("groups_kept", group_count=int(groups.max()) + 1))
    elif detect_replicates:
        labels = label_replicates(x)
        if not _are_crossed_batches(labels, outcome):
            groups = merge("replicates_grouped", labels)
    # Numbered by content, so that the order of the samples changes no split.
    norms = np.bincount(groups, compute_squared_norms(x))
    return np.argsort(norms.astype(np.float32), kind="stable").argsort()[groups]


def _holds_donor_barcodes(column: SheetColumn) -> bool:
    return bool(column.levels) and all(map(DONOR_BARCODE.fullmatch, column.levels))


def _count_subjects(column: SheetColumn) -> int:
    return len(column.levels) + int((column.codes < 0).sum())


def _may_be_subject(column: SheetColumn) -> bool:
    """Rule out batches and diagnoses. A measurement that a subject's samples repeat is allowed."""
    is_diagnosis = column.numbers is None and _describes_biology(column)
    return not is_diagnosis and column.infer_role() is not Role.TECHNICAL


def _describes_biology(column: SheetColumn) -> bool:
    """Return whether `column` is biological, and does not merely number tumours or strains."""
    is_numbered = all(map(NUMBERED_LEVEL.fullmatch, column.levels))
    is_identifier = is_numbered or column_names.is_identifier_name(column.name)
    return not is_identifier and column.infer_role() is Role.BIOLOGICAL


def _is_outcome_constant(responses: Array, codes: Array) -> bool:
    responses, codes = responses[codes >= 0], codes[codes >= 0]
    _, first_indices, levels = np.unique(codes, return_index=True, return_inverse=True)
    return np.array_equal(responses, responses[first_indices[levels]])


def _are_crossed_batches(labels: Array, outcome: Outcome) -> bool:
    """Return whether `labels` are a few large clusters, within which the outcome varies."""
    sizes = np.unique(labels, return_counts=True)[1]
    is_coarse = int(sizes.max()) > MAX_TYPICAL_SUBJECT_SIZE and len(sizes) < MIN_SAMPLES
    return is_coarse and not _is_outcome_constant(association.compute_responses(outcome), labels)


def _measure_similarity(values: Array, column: SheetColumn, dimension: float) -> _Similarity:
    """Analyse the variance of `values`, which have `dimension` independent columns, by level.

    Numeric levels are compared only with their neighbours: samples of one age are alike, but no
    more so than those a year apart, whereas neighbouring ids are unrelated.
    """
    sizes = column.level_sizes
    n = sizes.sum()
    values = values[column.codes.argsort()[-n:]]  # by level, without the missing ones
    values = values - values.mean(axis=0)
    means = np.add.reduceat(values, sizes.cumsum() - sizes) / sizes[:, None]
    total_squares, between_squares = np.vdot(values, values), sizes @ np.vecdot(means, means)
    within_df, between_df = n - len(sizes), len(sizes) - 1.0
    within = max(total_squares - between_squares, 0) / within_df
    if column.numbers is None:
        between = between_squares / between_df
    else:
        steps = np.square(np.diff(means, axis=0)).sum(axis=1)
        # Weighted as the variance within levels is, since it may differ along the scale.
        weights = sizes[1:] + sizes[:-1] - 2
        between = np.average(steps / (1 / sizes[1:] + 1 / sizes[:-1]), weights=weights)
        between_df = np.count_nonzero(weights) * 2 / 3  # successive differences are correlated
    variance = total_squares / (n - 1)
    if not between or not variance:
        return _Similarity(0, 1)
    p_value = fdtrc(between_df * dimension, within_df * dimension, between / max(within, 1e-12))
    correlation = min((between - within) / sizes.mean(), variance - within) / variance
    return _Similarity(float(correlation), float(p_value))


def _merge_partitions(*partitions: Array) -> Array:
    """Return the connected components of `partitions`, numbered in order of first occurrence."""
    root_indices, previous_root_indices = np.arange(len(partitions[0])), np.array([])
    while not np.array_equal(root_indices, previous_root_indices):
        previous_root_indices = root_indices
        for labels in partitions:
            root_indices = pd.Series(root_indices).groupby(labels).transform("min").to_numpy()
        root_indices = root_indices[root_indices]
    return pd.factorize(root_indices)[0]


def label_duplicates(x: Array) -> list[Array]:
    """Label the identical samples, and then those that are all but identical."""
    is_sparse, singletons = _find_sparse_samples(x), -1 - np.arange(len(x))
    return [
        np.where(is_sparse, singletons, label(x))
        for label in (_label_identical, _label_near_duplicates)
    ]


def _find_sparse_samples(x: Array) -> Array:
    """Flag the samples with too few values to identify: patients often share a few mutations."""
    min_count = min(MIN_NONZERO_VALUES, x.shape[1] / 2)
    is_sparse = np.count_nonzero(subsample_features(x, SCREENED_FEATURE_COUNT), axis=1) < min_count
    is_sparse[is_sparse] = [
        np.count_nonzero(x[index]) < min_count for index in np.flatnonzero(is_sparse)
    ]
    return is_sparse


def _label_identical(x: Array) -> Array:
    if x.shape[1] < MIN_FEATURES and np.array_equal(x, x.round()):
        return np.arange(len(x))
    rows = subsample_features(x, SCREENED_FEATURE_COUNT)
    hashes = np.array([hash(row.tobytes()) for row in rows])
    for index in np.flatnonzero(pd.Index(hashes).duplicated(keep=False)):
        hashes[index] = hash(x[index].tobytes())
    return hashes


def _label_near_duplicates(x: Array) -> Array:
    sample_count, feature_count = x.shape
    labels = np.arange(sample_count)
    if feature_count < MIN_FEATURES:
        return labels
    standardised = standardise(subsample_features(x, COMPARED_FEATURE_COUNT))
    radius = MAX_DUPLICATE_DISTANCE * _compute_typical_distance(standardised)
    # A distance over some of the features is a lower bound of that over all.
    screened = subsample_features(standardised, SCREENED_FEATURE_COUNT).copy()
    candidates = np.flatnonzero(_find_neighbours(screened, radius)[1] > 1)
    first, counts = _find_neighbours(standardised[candidates], radius)
    is_cluster = counts > MAX_DUPLICATES
    labels[candidates] = np.where(
        is_cluster | is_cluster[first], sample_count + candidates, candidates[first]
    )
    return labels


def label_replicates(x: Array) -> Array:
    """Label the sets of any size that a gap separates from all other samples, if there are many."""
    sample_count, feature_count = x.shape
    singletons = np.arange(sample_count)
    if feature_count < MIN_FEATURES or sample_count < 2 * MIN_SET_COUNT:
        return singletons
    # More features make looser replicates visible; a large pilot's distances cost too much for it.
    max_features = COMPARED_FEATURE_COUNT if sample_count < 1000 else SCREENED_FEATURE_COUNT
    standardised = standardise(subsample_features(x, max_features))
    probed = singletons[:: math.ceil(sample_count / MAX_PROBED_SAMPLES)]
    if np.mean(_find_sets(standardised, probed)[1] > 1) < MIN_REPLICATED_FRACTION / 2:
        return singletons
    labels, sizes = _find_sets(standardised, singletons)
    is_mutual = (sizes > 1) & (np.bincount(labels)[labels] == sizes) & ~_find_sparse_samples(x)
    is_design = is_mutual.mean() >= MIN_REPLICATED_FRACTION
    return (
        labels if is_design and len(np.unique(labels[is_mutual])) >= MIN_SET_COUNT else singletons
    )


def _compute_typical_distance(standardised: Array) -> float:
    return 2 * np.median(np.einsum("ij,ij->i", standardised, standardised))


def _iter_distances(x: Array, rows: Array) -> Iterator[tuple[slice, Array]]:
    """Yield blocks of `rows`, with the distances from each to every sample."""
    norms = np.einsum("ij,ij->i", x, x)
    for block in iter_blocks(len(rows), len(x)):
        distances = norms[rows[block], None] + norms - 2 * x[rows[block]] @ x.T
        distances[np.arange(len(distances)), rows[block]] = 0
        yield block, distances


def _find_neighbours(x: Array, radius: float) -> tuple[Array, Array]:
    """Return the first sample within `radius` of each, and their count, itself included."""
    first, counts = np.empty((2, len(x)), dtype=int)
    for block, distances in _iter_distances(x, np.arange(len(x))):
        is_near = distances <= radius
        first[block], counts[block] = is_near.argmax(axis=1), is_near.sum(axis=1)
    return first, counts


def _find_sets(x: Array, rows: Array) -> tuple[Array, Array]:
    """Return the first member and the size of the largest separated set around each of `rows`."""
    max_size = max(4, len(x) // MIN_SET_COUNT)
    min_separation = MIN_SEPARATION * _compute_typical_distance(x)
    first, sizes = np.empty((2, len(rows)), dtype=int)
    for block, distances in _iter_distances(x, rows):
        ordered = np.sort(distances)
        inside, outside = ordered[:, :max_size], ordered[:, 1 : max_size + 1]
        spreads = (ordered[:, [3 * len(x) // 4]] - ordered[:, [len(x) // 4]]) / IQR_PER_SD
        has_gap = (inside < MAX_DISTANCE_RATIO * outside) | (
            outside - inside > MIN_GAP_IN_SPREADS * spreads
        )
        radii = np.where(has_gap & (outside > min_separation), inside, 0).max(axis=1, keepdims=True)
        is_member = distances <= radii
        first[block], sizes[block] = is_member.argmax(axis=1), is_member.sum(axis=1)
    return first, sizes
