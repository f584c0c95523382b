"""The sample sheet's unused columns: their codes, their roles, and the batches that they define."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Self

import numpy as np
import pandas as pd

from trainsize.arrays import Array
from trainsize.categories import normalize_categories
from trainsize.diagnostics import Diagnostic
from trainsize.io.matrices import standardise, subsample_features
from trainsize.outcomes.base import Outcome
from trainsize.preprocessing import association, column_names
from trainsize.preprocessing.association import compute_ranks
from trainsize.preprocessing.labels import is_label_synonym

MIN_PARSED_FRACTION = 0.9  # of a column's levels, for it to hold numbers or dates
MIN_MEAN_LEVEL_SIZE = 4  # for numbers to be codes; a technical column's need only repeat
MAX_SEQUENCE_SPAN = 3  # the range of serial numbers, as a multiple of their count
MIN_COPY_AGREEMENT = 0.95  # a rank correlation, or a fraction of the samples
MAX_LEVELS_READ = 100
DATE = re.compile(
    r"(\d{1,4}[-/.]\d{1,2}[-/.]\d{2,4}|\d{1,2}[- ]?[a-z]{3,9}[- ,]*\d{2,4}"
    r"|[a-z]{3,9} \d{1,2},? \d{4}|(19|20)\d\d[01]\d[0-3]\d)([ t]\d.*)?"
)
GENERIC_WORDS = frozenset({"is", "vs", "of", "id", "group", "status", "type", "class", "sample"})

MAX_COMPARED_FEATURES = 2000
MIN_VARIANCE_RATIO = 2  # of the batch means, to what sampling alone gives


class Role(StrEnum):
    """What a column would be, if the held-out score turned out to depend on it."""

    TECHNICAL = "technical"
    # Serial numbers: sheets are often sorted by class, so an association alone shows nothing.
    SEQUENCE = "sequence"
    # A summary of each sample's values, which biology can shift too.
    SAMPLE_STATISTIC = "sample_statistic"
    BIOLOGICAL = "biological"
    RECODING = "recoding"
    UNKNOWN = "unknown"


@dataclass(frozen=True, eq=False)
class SheetColumn:
    """A column's `codes`, which index its `levels`, or are -1 for a missing value.

    `levels` are normalised, and `labels` are spelled as in the sheet. Numbers and dates
    are in ascending order, with their values in `numbers`.
    """

    name: str
    codes: Array
    levels: tuple[str, ...]
    labels: tuple[str, ...]
    numbers: Array | None = None
    is_date: bool = False

    @classmethod
    def from_series(cls, values: pd.Series) -> Self:
        raw_codes, raw_levels = pd.factorize(values)
        raw_levels = raw_levels.tolist()
        keys = normalize_categories(raw_levels)
        # Sorted, so that the samples' order does not matter; shorter first, so that 9 precedes 10.
        levels = sorted(sorted({key for key in keys if key is not None}), key=len)
        numbers, is_date = _parse_levels(levels)
        if numbers is not None:
            order = numbers.argsort(kind="stable")[: np.isfinite(numbers).sum()]
            numbers, levels = numbers[order], [levels[index] for index in order]
        indices: dict[str | None, int] = {key: index for index, key in enumerate(levels)}
        codes = np.array([*(indices.get(key, -1) for key in keys), -1])[raw_codes]
        spellings = dict(zip(keys, raw_levels, strict=True))
        labels = tuple(str(spellings[key]) for key in levels)
        return cls(str(values.name), codes, tuple(levels), labels, numbers, is_date)

    @property
    def level_sizes(self) -> Array:
        return np.bincount(self.codes[self.codes >= 0], minlength=len(self.levels))

    def is_mostly(self, test_level: Callable[[str], bool]) -> bool:
        """Return whether over half of the samples have a level that passes `test_level`."""
        sizes = self.level_sizes
        frequent = np.argsort(-sizes, kind="stable")[:MAX_LEVELS_READ]
        passing_count = sum(sizes[index] for index in frequent if test_level(self.levels[index]))
        return bool(passing_count > sizes[frequent].sum() / 2)

    def infer_role(self) -> Role:
        """Tell technique from biology by the column's name and levels, without the outcome."""
        is_text = self.numbers is None
        if column_names.has_batch_word(self.name):
            return Role.TECHNICAL
        if is_text and self.is_mostly(column_names.is_biological_level):
            return Role.BIOLOGICAL
        if column_names.is_biological_name(self.name):
            return Role.BIOLOGICAL
        if column_names.is_technical_name(self.name):
            return Role.TECHNICAL
        if is_text and self.is_mostly(column_names.is_technical_level):
            return Role.TECHNICAL
        return Role.SEQUENCE if self.is_date or self._is_serial() else Role.UNKNOWN

    def _is_serial(self) -> bool:
        numbers = self.numbers
        return (
            numbers is not None
            and len(numbers) == len(self.codes)
            and np.array_equal(numbers, numbers.round())
            and np.ptp(numbers) < MAX_SEQUENCE_SPAN * len(numbers)
        )


@dataclass(frozen=True, eq=False)
class UnusedColumn:
    """A possible confounder. `values` are numbers or level codes, with NaN or -1 for missing."""

    name: str
    role: Role
    values: Array
    is_numeric: bool

    def take(self, rows: Array) -> Self:
        return replace(self, values=self.values[rows])


def parse_sheet(sheet: pd.DataFrame, skipped_names: Iterable[str] = ()) -> list[SheetColumn]:
    """Code the columns of `sheet` that vary, apart from those in `skipped_names`."""
    skipped = {name.strip().casefold() for name in skipped_names}
    columns = (
        SheetColumn.from_series(values)
        for name, values in sheet.items()
        if str(name).strip().casefold() not in skipped
    )
    return [column for column in columns if len(np.unique(column.codes)) > 1]


def build_unused_columns(
    columns: Iterable[SheetColumn],
    outcome: Outcome,
    outcome_name: object,
    diagnostics: list[Diagnostic],
) -> list[UnusedColumn]:
    """Give each column a role and values. Ids, and other words for the classes, are omitted."""
    unused = []
    for column in columns:
        if outcome.is_categorical and _is_label_in_words(column, outcome):
            continue
        role = column.infer_role()
        if _is_recoding(column, role, outcome, outcome_name):
            role = Role.RECODING
        is_code = column.numbers is None or (role is Role.TECHNICAL and not column.is_date)
        if len(column.levels) * (2 if is_code else MIN_MEAN_LEVEL_SIZE) <= len(column.codes):
            unused.append(UnusedColumn(column.name, role, column.codes, False))
        elif column.numbers is not None:
            values = np.append(column.numbers, np.nan)[column.codes]
            unused.append(UnusedColumn(column.name, role, values, True))
    if recodings := [column.name for column in unused if column.role is Role.RECODING]:
        diagnostics.append(Diagnostic.note("outcome_recodings", columns=recodings))
    return unused


def _parse_levels(levels: list[str]) -> tuple[Array | None, bool]:
    """Return `levels` as numbers or NaN, or None if they are text, and whether they are dates."""
    if not levels:
        return None, False
    probed = levels[:: 1 + len(levels) // MAX_LEVELS_READ]
    is_date = sum(bool(DATE.fullmatch(level)) for level in probed) >= MIN_PARSED_FRACTION * len(
        probed
    )
    if is_date:
        # One date with a day above 12 first settles the order of day and month for all.
        is_day_first = any(re.match(r"(1[3-9]|[23]\d)[-/.]", level) for level in levels)
        dates = pd.to_datetime(
            list(map(str.upper, levels)),
            errors="coerce",
            format="mixed",
            dayfirst=is_day_first,
            utc=True,
        )
        numbers = (dates - pd.Timestamp(0, tz="UTC")).total_seconds().to_numpy()
    else:
        numbers = pd.to_numeric([level.replace(",", ".") for level in levels], errors="coerce")
    is_parsed = np.isfinite(numbers)
    if is_parsed.sum() < MIN_PARSED_FRACTION * len(levels):
        return None, False
    return np.where(is_parsed, numbers, np.nan), is_date


def _is_label_in_words(column: SheetColumn, outcome: Outcome) -> bool:
    """Return whether `column` repeats the label in words for its classes, such as yes and no."""
    class_names = outcome.describe().levels
    if not is_label_synonym(column.levels, class_names):
        return False
    if set(column.levels) <= set(normalize_categories(class_names)):
        return True
    known = column.codes >= 0
    counts = pd.crosstab(column.codes[known], outcome.y[known]).to_numpy()
    is_copy = counts.max(axis=1).sum() >= MIN_COPY_AGREEMENT * known.sum()
    return is_copy and not column_names.has_batch_word(column.name)


def _is_recoding(column: SheetColumn, role: Role, outcome: Outcome, outcome_name: object) -> bool:
    """Return whether `column` restates the outcome, or the outcome was derived from it."""
    words, outcome_words = (
        set(column_names.split_words(name)) - GENERIC_WORDS for name in (column.name, outcome_name)
    )
    has_outcome_name = bool(words and outcome_words) and (
        words <= outcome_words or outcome_words <= words
    )
    is_technical = role in (Role.TECHNICAL, Role.SEQUENCE)
    if is_technical and (not has_outcome_name or column_names.has_batch_word(column.name)):
        return False  # a batch that copies the outcome is a wholly confounded design
    known = column.codes >= 0
    codes, y = column.codes[known], outcome.y[known]
    if y.ndim > 1:
        return any(_is_monotone_copy(codes, part) for part in y.T)
    is_ordered = column.numbers is not None or len(column.levels) == 2
    if is_ordered and _is_monotone_copy(codes, y):
        return True
    if not outcome.is_categorical:
        return _has_disjoint_ranges(y, codes) and len(column.levels) < len(y) / MIN_MEAN_LEVEL_SIZE
    is_nested = len(np.unique(codes * (y.max() + 1) + y)) == len(column.levels)
    return is_nested and (has_outcome_name or len(column.levels) == len(np.unique(y)))


def _is_monotone_copy(first: Array, second: Array) -> bool:
    """Return whether one variable is the other, transformed, rounded or cut into intervals."""
    if not np.ptp(first) or not np.ptp(second):
        return False
    if _has_disjoint_ranges(first, second) or _has_disjoint_ranges(second, first):
        return True
    if min(len(np.unique(first)), len(np.unique(second))) <= len(first) / MIN_MEAN_LEVEL_SIZE:
        return False
    correlation = np.corrcoef(compute_ranks(first)[:, 0], compute_ranks(second)[:, 0])[0, 1]
    return bool(abs(correlation) > MIN_COPY_AGREEMENT)


def _has_disjoint_ranges(values: Array, levels: Array) -> bool:
    """Return whether `levels` cut `values` into a few intervals that share at most their ends."""
    distinct, codes = np.unique(levels, return_inverse=True)
    level_count, value_count = len(distinct), len(np.unique(values))
    if level_count > min(len(values) / MIN_MEAN_LEVEL_SIZE, value_count):
        return False
    lowest, highest = np.full(level_count, np.inf), np.full(level_count, -np.inf)
    np.minimum.at(lowest, codes, values)
    np.maximum.at(highest, codes, values)
    order = np.lexsort([highest, lowest])
    margins = lowest[order[1:]] - highest[order[:-1]]
    is_coarse = value_count < 2 * level_count + 1  # shared ends would then be overlap
    return bool((margins > 0 if is_coarse else margins >= 0).all())


def detect_batch(
    columns: Sequence[UnusedColumn],
    x: Array,
    outcome: Outcome,
    groups: Array,
    diagnostics: list[Diagnostic],
) -> pd.Series | None:
    """Cross the technical column most associated with the outcome with any that still is."""
    candidates = [
        column for column in columns if column.role is Role.TECHNICAL and not column.is_numeric
    ]
    chosen: list[UnusedColumn] = []
    strata = np.zeros(len(groups), dtype=int)
    while candidates:
        p_values = [
            association.compute_levels_p_value(outcome, column.values, strata, groups)
            for column in candidates
        ]
        if min(p_values) >= association.SIGNIFICANCE_LEVEL:
            break
        chosen.append(candidates.pop(int(np.argmin(p_values))))
        strata = cross_levels(strata, impute_batches(chosen[-1].values, x))
    if not chosen:
        return None
    name = " and ".join(column.name for column in chosen)
    diagnostics.append(Diagnostic.note("batch_detected", column=name))
    return pd.Series(strata, name=name)


def impute_batches(codes: Array, x: Array) -> Array:
    """Renumber `codes` from 0, and give each sample with code -1 the batch that it resembles.

    Left together, those samples would mix the batches, and so show their effect as signal. Any that
    resemble one another most are a batch of their own.
    """
    batches = np.unique(codes, return_inverse=True)[1]
    rows = np.flatnonzero(codes < 0)
    if not len(rows) or batches.max() < 2:
        return batches
    features = standardise(subsample_features(x, MAX_COMPARED_FEATURES))
    means = pd.DataFrame(features).groupby(batches).mean().to_numpy()
    sizes = np.bincount(batches)
    deviations = means[1:] - np.average(means[1:], axis=0, weights=sizes[1:])
    if sizes[1:] @ np.square(deviations).mean(axis=1) < MIN_VARIANCE_RATIO * (len(deviations) - 1):
        return batches  # there is no batch effect to go by, or to mistake for signal
    distances = np.square(means).sum(axis=1) - 2 * features[rows] @ means.T
    distances += np.square(features[rows]).sum(axis=1, keepdims=True)
    # Discount the error of each mean, and each sample's part in the mean of level 0.
    distances[:, 0] = distances[:, 0] * sizes[0] / (sizes[0] - 1) if sizes[0] > 1 else np.inf
    distances[:, 1:] *= sizes[1:] / (sizes[1:] + 1)
    batches[rows] = distances.argmin(axis=1)
    return np.unique(batches, return_inverse=True)[1]


def cross_levels(first: Array, second: Array) -> Array:
    """Number each pairing of two sets of level codes from 0."""
    return np.unique(first * (second.max() + 1) + second, return_inverse=True)[1]


def encode_batches(
    values: pd.Series | None, x: Array, diagnostics: list[Diagnostic]
) -> tuple[Array, str | None]:
    """Return each sample's batch, from 0, and the column's name, or None for a single batch."""
    if values is None:
        return np.zeros(len(x), dtype=int), None
    column = SheetColumn.from_series(values)
    batches = impute_batches(column.codes, x)
    if not batches.any():
        return batches, None
    name = values.name if isinstance(values.name, str) else "batch"
    diagnostics.append(
        Diagnostic.note("measured_within_batches", column=name, level_count=int(batches.max()) + 1)
    )
    if count := int((column.codes < 0).sum()):
        diagnostics.append(Diagnostic.note("missing_batch", column=name, sample_count=count))
    return batches, name
