"""Hold the pilot's values, and apply the recipe of their kind to fit them for a linear model.

The outcome determines only whether counts are thinned, and whether the level of a small panel may
be its signal. No transformation sees it.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self, SupportsIndex

import numpy as np

from trainsize.arrays import Array
from trainsize.diagnostics import Diagnostic
from trainsize.errors import InputError, format_names
from trainsize.io import matrices
from trainsize.io.expression import Expression
from trainsize.io.matrices import iter_column_blocks
from trainsize.io.numbers import get_marker
from trainsize.outcomes.base import Outcome
from trainsize.preprocessing import association, counts, imputation, value_kinds
from trainsize.preprocessing.value_kinds import Missing, Normalisation, Recipe, Transform

MAX_FLOAT64_CELLS = 10_000_000
FLOAT32 = np.finfo(np.float32)
MAX_ROUNDING_ERROR = 1e-3  # in standard deviations of the feature

CellPredicate = Callable[[Array], Array]

SUMMARY_ROW = re.compile(
    r"(__)?(no_feature|ambiguous|too_low_aQual|not_aligned|alignment_not_unique)"
    r"|N_(unmapped|multimapping|noFeature|ambiguous)|(?i:(grand )?totals?|sum|mean|average):?"
)
PAPER_FLOOR = 1.5
MAX_MISSING_FRACTION = 0.5  # Safo et al.'s rule, for values missing at random
MAX_UNDETECTED_FRACTION = 0.9
MIN_CENSORED_FRACTION = 0.5  # of a feature's missing values; below it, all are taken as random


@dataclass
class Matrix:
    """A private copy `x`, of shape (n_samples, n_features), which is modified in place.

    Two masks describe its NaN cells. `below_limit` has those marked as not detected, and
    `high_code_mask` those that held a positive code such as 999.
    """

    x: Array
    samples: Array
    features: Array
    below_limit: Array | None
    notes: list[Diagnostic]
    high_code_mask: Array | None = None

    @classmethod
    def from_expression(cls, source: Expression, rows: Array, notes: list[Diagnostic]) -> Self:
        if source.values.dtype.kind in "OU":
            source = _parse_undetected_marks(source)
        below_limit = None if source.below_limit is None else source.below_limit[rows]
        return cls(
            source.to_dense(rows), source.samples[rows], source.features.copy(), below_limit, notes
        )

    @property
    def has_missing_values(self) -> bool:
        return bool(np.isnan(self.x.min()))

    @property
    def marked_mask(self) -> Array | None:
        """The cells of either mask."""
        masks = [mask for mask in (self.below_limit, self.high_code_mask) if mask is not None]
        return np.logical_or.reduce(masks) if masks else None

    def drop_features(self, mask: Array, code: str, **values: Any) -> None:
        """Drop the features in `mask`, and note their `count` under the diagnostic `code`."""
        if not mask.any():
            return
        note = Diagnostic.note(code, count=int(mask.sum()), **values)
        if mask.all():
            raise InputError(f"No feature is left. {note}")
        self.notes.append(note)
        columns = np.flatnonzero(~mask)
        matrices.shrink_to_columns(self.x, columns)
        self.features = self.features[columns]
        if self.below_limit is not None:
            self.below_limit = self.below_limit[:, columns]
        if self.high_code_mask is not None:
            self.high_code_mask = self.high_code_mask[:, columns]

    def reject_cells(self, is_invalid: CellPredicate, problem: str, remedy: str) -> None:
        """Raise `InputError` for the first cell that `is_invalid`, if there is one."""
        for row, values in enumerate(self.x):
            if (invalid_mask := is_invalid(values)).any():
                raise self.build_cell_error(row, invalid_mask.argmax(), problem, remedy)

    def build_cell_error(
        self, row: SupportsIndex, column: SupportsIndex, problem: str, remedy: str
    ) -> InputError:
        cell = f"feature {self.features[column]!r} in sample {self.samples[row]!r}"
        return InputError(f"The value of {cell} is {problem}. {remedy}")

    def require_in_every_sample(self, is_present: CellPredicate, description: str) -> None:
        is_empty = [not is_present(values).any() for values in self.x]
        if any(is_empty):
            samples = format_names(self.samples[is_empty])
            raise InputError(f"The sample {samples} has no {description}. Remove it.")

    def reduce_precision(self) -> None:
        """Convert a large matrix to float32, if the rounding is negligible in every feature."""
        if self.x.size > MAX_FLOAT64_CELLS and _fits_float32(self.x):
            self.x = matrices.move_to_single(self.x)


def _parse_undetected_marks(source: Expression) -> Expression:
    """Move text such as ND or Undetermined from an array of objects to `below_limit`."""

    def is_mark(cell: object) -> bool:
        return isinstance(cell, str) and bool(get_marker(cell))

    mask = np.vectorize(is_mark, otypes=[bool])(source.values)
    if not mask.any():
        return source
    values = np.where(mask, np.nan, source.values.astype(object))
    return replace(source, values=values, below_limit=mask)


def _fits_float32(x: Array) -> bool:
    minima, maxima = x.min(axis=0), x.max(axis=0)
    magnitudes = np.maximum(-minima, maxima)
    if magnitudes.max() > np.sqrt(FLOAT32.max):  # squares must stay finite
        return False
    errors = np.maximum(magnitudes * FLOAT32.eps / 2, np.sqrt(FLOAT32.tiny))
    # The range bounds the standard deviation from below, so few features need it computed.
    min_deviations = (maxima - minima) / np.sqrt(2 * len(x))
    columns = np.flatnonzero((maxima > minima) & (errors > MAX_ROUNDING_ERROR * min_deviations))
    return all(errors[column] <= MAX_ROUNDING_ERROR * x[:, column].std() for column in columns)


def drop_empty_features(matrix: Matrix) -> None:
    """Drop the rows of totals, and the features with no value."""
    is_summary = np.array([bool(SUMMARY_ROW.fullmatch(name)) for name in matrix.features])
    matrix.drop_features(is_summary, "summary_rows_dropped")
    if matrix.has_missing_values:
        is_empty = np.isnan(np.fmax.reduce(matrix.x))
        if matrix.below_limit is not None:  # never detected is a constant, not unknown
            is_empty &= ~matrix.below_limit.all(axis=0)
        matrix.drop_features(is_empty, "empty_features_dropped")
        matrix.require_in_every_sample(np.isfinite, "values")


def prepare_values(
    matrix: Matrix, kind: str, scale: str, library_sizes: Array | None, outcome: Outcome
) -> None:
    """Filter, normalise, transform and impute `matrix` in place, by the recipe for `kind`.

    `library_sizes` are the user's, if any.
    """
    recipe = value_kinds.RECIPES[kind]
    if recipe.filters_low_counts:
        remedy = f"With `scale` {scale!r} it is taken as {kind}, which cannot be: choose another."
        matrix.reject_cells(lambda x: x < 0, "negative", remedy)
        matrix.drop_features(~counts.find_expressed_features(matrix.x), "low_counts_dropped")
        matrix.require_in_every_sample(lambda x: x > 0, "reads")
    sizes = _compute_size_factors(matrix, recipe, library_sizes, outcome)
    _transform(matrix, recipe.transform, sizes, is_tmm=library_sizes is None)
    # Imputation follows normalisation, so that imputed values carry no trace of depth.
    if recipe.missing is Missing.HIGH:
        _impute_undetected_wells(matrix, replaces_codes=scale != "none")
    if matrix.has_missing_values:
        _impute(matrix, recipe.missing)
    if recipe.max_features is not None:
        variances = [matrix.x[:, block].var(axis=0) for block in iter_column_blocks(matrix.x)]
        ranks = np.argsort(np.argsort(-np.concatenate(variances), kind="stable"))
        matrix.drop_features(
            ranks >= recipe.max_features, "low_variance_dropped", kept_count=recipe.max_features
        )


def choose_kind(matrix: Matrix, scale: str, declared_kind: str | None, outcome: Outcome) -> str:
    """Return the key of `RECIPES` for `scale`. `declared_kind` is what the file format says."""
    # "none" forbids a transformation, but missing Ct values still lie above the others.
    if scale != "auto" and not (scale == "none" and matrix.has_missing_values):
        return scale
    is_level_signal = False
    if matrix.x.shape[1] < value_kinds.MIN_GENOME_WIDE_FEATURES:
        levels = np.nanmean(np.arcsinh(matrix.x), axis=1)
        is_level_signal = association.is_associated(outcome, levels)
    kind = value_kinds.classify_values(
        matrix.x, declared_kind, matrix.marked_mask, is_level_signal=is_level_signal
    )
    return kind if scale == "auto" or kind == "ct" else scale


def _compute_size_factors(
    matrix: Matrix, recipe: Recipe, library_sizes: Array | None, outcome: Outcome
) -> Array | None:
    """Return each sample's divisor, or None, after thinning `matrix` if its depth is confounded."""
    x = matrix.x
    match recipe.normalisation:
        case Normalisation.NONE:
            return None
        case Normalisation.TMM:
            sizes = counts.compute_tmm_library_sizes(x) if library_sizes is None else library_sizes
            if recipe.may_thin and counts.is_depth_confounded(x, sizes, outcome):
                return _thin(matrix, library_sizes)
            return sizes
        case Normalisation.TMM_IF_COMMON_FACTOR:
            depths = value_kinds.estimate_relative_depths(x)
            if (
                recipe.may_thin
                and depths is not None
                and counts.is_depth_confounded(x, depths, outcome)
                and value_kinds.is_in_read_units(x)
            ):
                sizes = _thin(matrix, None)
                return sizes / sizes.mean()
            return depths


def _thin(matrix: Matrix, library_sizes: Array | None) -> Array:
    """Thin the counts to one depth, and return their new library sizes."""
    x = matrix.x
    depths = counts.estimate_thinning_depths(x) if library_sizes is None else library_sizes
    fractions = counts.thin_counts(x, depths)
    matrix.notes.append(Diagnostic.note("counts_thinned", fraction=float(fractions.mean())))
    matrix.require_in_every_sample(lambda x: x > 0, "reads once thinned")
    return counts.compute_tmm_library_sizes(x) if library_sizes is None else depths * fractions


def _transform(matrix: Matrix, transform: Transform, sizes: Array | None, *, is_tmm: bool) -> None:
    x, notes = matrix.x, matrix.notes
    match transform:
        case Transform.LOG_CPM:
            assert sizes is not None
            counts.convert_to_log_cpm(x, sizes, sizes.mean())
            notes.append(Diagnostic.note("counts_logged" if is_tmm else "counts_logged_by_factors"))
        case Transform.LOG_RELATIVE_CPM:
            assert sizes is not None
            read_unit = counts.estimate_read_unit(x)
            x /= read_unit
            counts.convert_to_log_cpm(x, sizes / read_unit, sizes.mean() / read_unit)
            notes.append(Diagnostic.note("relative_abundances_logged"))
        case Transform.LOG_ADAPTIVE | Transform.LOG_PLUS_ONE:
            if sizes is not None:
                x /= sizes[:, None]
            if np.fmin.reduce(x, axis=None) < 0:
                x.clip(0, out=x)
                notes.append(Diagnostic.note("negative_values_clipped"))
            is_adaptive = transform is Transform.LOG_ADAPTIVE
            pseudocount = value_kinds.choose_pseudocount(x) if is_adaptive else 1
            x += pseudocount
            np.log2(x, out=x)
            code = "intensities_logged" if sizes is None else "intensities_normalised_and_logged"
            notes.append(Diagnostic.note(code, pseudocount=pseudocount))
        case Transform.LOG_FLOORED:
            np.log(x.clip(PAPER_FLOOR, out=x), out=x)
            notes.append(Diagnostic.note("values_floored_and_logged", floor=PAPER_FLOOR))


def _impute_undetected_wells(matrix: Matrix, *, replaces_codes: bool) -> None:
    """Set the wells that never amplified to one cycle above the highest Ct."""
    x = matrix.x
    undetected_mask = value_kinds.find_ct_codes(x) & replaces_codes
    if (marked_mask := matrix.marked_mask) is not None:
        undetected_mask |= marked_mask
    if not undetected_mask.any():  # beside marked wells, a blank is a failed well instead
        undetected_mask = np.isnan(x)
    if count := int(undetected_mask.sum()):
        value = float(np.fmax.reduce(x, axis=None, where=~undetected_mask, initial=-np.inf)) + 1
        x[undetected_mask] = value
        matrix.notes.append(Diagnostic.note("undetected_ct_imputed", count=count, value=value))


def _impute(matrix: Matrix, missing: Missing) -> None:
    """Drop the features with too few values, and impute the NaN of the others."""
    sample_count = len(matrix.x)
    missing_mask = np.isnan(matrix.x)
    censored_fractions = np.zeros(matrix.x.shape[1])
    if missing is Missing.LOW_OR_RANDOM:
        censored_fractions = imputation.estimate_censored_fractions(matrix.x, missing_mask)
        censored_fractions[censored_fractions <= MIN_CENSORED_FRACTION] = 0
    missing_counts = missing_mask.sum(axis=0)
    if matrix.below_limit is not None:
        missing_mask &= matrix.below_limit
    marked_counts = 0 if matrix.below_limit is None else missing_mask.sum(axis=0)
    censored_counts = np.where(censored_fractions > 0, missing_counts, marked_counts)

    is_never_detected = missing_counts == sample_count
    matrix.x[:, is_never_detected] = np.nanmin(matrix.x)
    is_sparse = missing_counts - censored_counts > MAX_MISSING_FRACTION * sample_count
    is_rare = (missing_counts > MAX_UNDETECTED_FRACTION * sample_count) & ~is_never_detected
    matrix.drop_features(is_sparse, "mostly_missing_dropped")
    matrix.drop_features(is_rare[~is_sparse], "rarely_detected_dropped")
    is_kept = ~is_sparse & ~is_rare
    imputation.fill_missing(matrix.x, censored_fractions[is_kept], matrix.below_limit)
    if censored_count := int(censored_counts[is_kept].sum()):
        matrix.notes.append(Diagnostic.note("undetected_imputed", count=censored_count))
    if random_count := int(missing_counts[is_kept].sum()) - censored_count:
        matrix.notes.append(Diagnostic.note("median_imputed", count=random_count))
