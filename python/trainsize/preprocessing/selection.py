"""Determine which columns are features. The others join the sample sheet."""

import numpy as np
import pandas as pd

from trainsize.arrays import Array
from trainsize.diagnostics import Diagnostic
from trainsize.errors import InputError, format_names
from trainsize.io.expression import to_name_array
from trainsize.io.matrices import iter_column_blocks
from trainsize.outcomes.base import Outcome
from trainsize.preprocessing.column_names import is_follow_up_name, is_technical_name
from trainsize.preprocessing.labels import MAX_MAGNITUDE
from trainsize.preprocessing.leakage import find_leaking_features
from trainsize.preprocessing.metadata_columns import find_metadata_columns, find_row_numbers
from trainsize.preprocessing.objects import AnnotatedMatrix
from trainsize.preprocessing.targets import LabelledSamples, describe_target
from trainsize.preprocessing.values import Matrix
from trainsize.stats.sentinels import find_sentinels


def select_features(
    matrix: Matrix,
    source: AnnotatedMatrix,
    labelled: LabelledSamples,
    exclude: list[str],
    include: list[str],
    is_verbatim: bool,
    rejects_missing: bool,
) -> pd.DataFrame:
    """Leave only the features in `matrix`, and return the sheet for the `labelled` samples.

    If `is_verbatim`, only the columns in `exclude` are removed, and sentinels stay.
    """
    rows, outcome = labelled.rows, labelled.outcome
    sheets = [source.sheet.iloc[rows].set_axis(matrix.samples)] if source.sheet.shape[1] else []

    def move_to_sheet(mask: Array, code: str) -> None:
        sheets.append(pd.DataFrame(matrix.x[:, mask], matrix.samples, matrix.features[mask]))
        matrix.drop_features(mask, code, columns=matrix.features[mask].tolist())

    if conflicts := sorted(set(exclude) & set(include)):
        raise InputError(f"{format_names(conflicts)} is in both `exclude` and `include`.")
    is_excluded = _match_names(
        "exclude", exclude, matrix.features, to_name_array(source.sheet.columns)
    )
    move_to_sheet(is_excluded, "columns_excluded")
    is_included = _match_names("include", include, matrix.features, to_name_array([]))
    _require_finite(matrix)
    # A mark such as ND says where its value lies, so only unmarked NaN is rejected.
    nan_mask = np.isnan(matrix.x) if rejects_missing and matrix.has_missing_values else None
    if nan_mask is not None and matrix.below_limit is not None:
        nan_mask &= ~matrix.below_limit
    if not is_verbatim:
        _replace_sentinels(matrix)

    if source.expression.may_hold_metadata:
        is_metadata = find_metadata_columns(matrix.x, matrix.features)
    else:
        is_metadata = find_row_numbers(matrix.x) & (not is_verbatim)
    if outcome.is_censored and not source.is_unnamed:  # follow-up may be a row of the matrix
        is_metadata |= [is_follow_up_name(name) for name in matrix.features]
    is_metadata &= ~is_included
    if nan_mask is not None and (nan_mask := nan_mask & ~is_metadata).any():
        row, column = np.unravel_index(nan_mask.argmax(), nan_mask.shape)
        remedy = "Pass missing='impute' to fill it."
        raise matrix.build_cell_error(row, column, "missing (NaN)", remedy)

    # Tables often hold a time or a measurement in several units, which is no error. Nor is a batch
    # code that copies the label: that study is completely confounded.
    is_checked = ~is_metadata
    if outcome.is_categorical:
        metadata_names = matrix.features[is_metadata]
        is_checked[is_metadata] = [not is_technical_name(name) for name in metadata_names]
    _require_no_leakage(matrix, is_checked, outcome)
    move_to_sheet(is_metadata, "metadata_columns_excluded")
    return pd.concat(sheets, axis=1)


def _require_finite(matrix: Matrix) -> None:
    if (
        max(-np.fmin.reduce(matrix.x, axis=None), np.fmax.reduce(matrix.x, axis=None))
        > MAX_MAGNITUDE
    ):
        matrix.reject_cells(np.isinf, "infinite", "A log of 0 needs a pseudocount.")
        remedy = f"Its magnitude must be at most {MAX_MAGNITUDE:g}."
        matrix.reject_cells(
            lambda x: np.abs(x) > MAX_MAGNITUDE, "too large to be a measurement", remedy
        )


def _replace_sentinels(matrix: Matrix) -> None:
    for code, count in find_sentinels(matrix.x).items():
        mask = matrix.x == code
        matrix.x[mask] = np.nan
        if code > 0:
            previous_mask = matrix.high_code_mask
            matrix.high_code_mask = mask if previous_mask is None else mask | previous_mask
        matrix.notes.append(
            Diagnostic.note("missing_code_replaced", count=count, missing_code=code)
        )


def _require_no_leakage(matrix: Matrix, is_checked: Array, outcome: Outcome) -> None:
    checked_count = int(is_checked.sum())
    for block in iter_column_blocks(matrix.x):
        is_copy = (
            find_leaking_features(outcome, matrix.x[:, block], checked_count) & is_checked[block]
        )
        if is_copy.any():
            raise InputError(
                f"The feature {format_names(matrix.features[block][is_copy])} is "
                f"{describe_target(outcome)} or a copy of it. Remove that column, or name it in "
                "`exclude`."
            )


def _match_names(
    parameter: str, requested_names: list[str], features: Array, other_names: Array
) -> Array:
    """Return a mask of the requested `features`, ignoring case if there is no exact match."""
    is_matched = np.zeros(len(features), dtype=bool)
    if not requested_names:
        return is_matched
    all_names = np.concatenate([features, other_names])
    folded_names = to_name_array(name.casefold() for name in all_names)
    for name in requested_names:
        matches = all_names == name
        if not matches.any():
            matches = folded_names == name.strip().casefold()
        if not matches.any():
            raise InputError(
                f"`{parameter}` names {name!r}, which is not among the numeric columns or "
                f"features: {format_names(features, 10)}."
            )
        is_matched |= matches[: len(features)]
    return is_matched
