"""Convert arrays, sparse matrices and pandas objects to a matrix with its sample metadata."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from trainsize.arguments import require_choice
from trainsize.arrays import Array
from trainsize.categories import normalize_categories
from trainsize.diagnostics import Diagnostic
from trainsize.errors import InputError, format_names
from trainsize.io.expression import Expression, is_sparse, to_name_array
from trainsize.io.matrices import iter_column_blocks
from trainsize.io.numbers import NO_MARKER, get_marker
from trainsize.io.sample_ids import check_unique_ids, match_ids, note_unmatched
from trainsize.limits import check_memory
from trainsize.preprocessing.metadata_columns import MAX_CODE_LEVELS
from trainsize.preprocessing.sheet import UnusedColumn

MIN_TEXT_FRACTION = 0.1  # less text than this is a typo among numbers, which raises an error
MIN_CONTINUOUS_LEVELS = 7


@dataclass(frozen=True)
class AnnotatedMatrix:
    """Expression values with the metadata of their samples, in the same order.

    Attributes
    ----------
    sheet
        The columns that are searched for subjects and confounders.
    library_sizes
        Library sizes that the caller supplies.
    joins_by_id
        Whether the samples have real ids, by which pandas objects are joined.
    is_unnamed
        Whether the values are a plain matrix, which `scale="none"` leaves unchanged.
    has_ids_from_y
        Whether such a matrix, which is paired with the outcome by position, took its ids.
    rows_are_cells
        Whether the container declares that its rows are single cells.
    unused_columns, is_batch_detected
        Those of the finished pilot that the values come from, if they do.
    """

    expression: Expression
    sheet: pd.DataFrame = field(default_factory=pd.DataFrame)
    library_sizes: Array | None = None
    joins_by_id: bool = False
    is_unnamed: bool = False
    has_ids_from_y: bool = False
    rows_are_cells: bool = False
    unused_columns: tuple[UnusedColumn, ...] = ()
    is_batch_detected: bool = False


def to_annotated_matrix(x: Any, y: Any, excluded_names: list[str]) -> AnnotatedMatrix:
    """Convert the `x` of a `Pilot`. A DataFrame's text columns become its sheet."""
    if isinstance(x, AnnotatedMatrix):
        return x
    if not isinstance(x, pd.DataFrame):
        values = _to_matrix(x)
        sample_count, feature_count = values.shape
        has_ids = isinstance(y, pd.Series) and y.index.is_unique
        samples = y.index if has_ids and len(y) == sample_count else range(sample_count)
        expression = Expression(values, to_name_array(samples), to_name_array(range(feature_count)))
        return AnnotatedMatrix(expression, is_unnamed=True, has_ids_from_y=has_ids)
    may_be_transposed = isinstance(y, pd.Series) and not isinstance(x.columns, pd.RangeIndex)
    if may_be_transposed and (
        compute_matched_fraction(x.columns, y.index) > compute_matched_fraction(x.index, y.index)
    ):
        x = x.T
    is_text = np.array(
        [
            dtype.kind not in "biuf" and (str(name) in excluded_names or _is_text(x.iloc[:, index]))
            for index, (name, dtype) in enumerate(x.dtypes.items())
        ],
        dtype=bool,
    )
    sheet, features = x.loc[:, is_text], np.flatnonzero(~is_text)
    notes = (
        Diagnostic.note(
            "text_columns_left_out",
            count=sheet.shape[1],
            columns=list(to_name_array(sheet.columns)),
        ),
    )
    is_numeric = all(dtype.kind in "biuf" for dtype in x.dtypes[~is_text])
    expression = Expression(
        _copy_as_floats(x, features) if is_numeric else x.iloc[:, features].to_numpy(),
        to_name_array(x.index),
        to_name_array(x.columns[features]),
        notes if is_text.any() else (),
        may_hold_metadata=True,
        owns_values=is_numeric,
    )
    return AnnotatedMatrix(expression, sheet, joins_by_id=True)


def read_anndata_expression(adata: Any, layer: str | None) -> Expression:
    """Take `adata.X`, a named layer, or `adata.raw` if `layer` is "raw" or there is no `X`."""
    layers = [name for name in adata.layers if name is not None]
    if layer is not None:
        require_choice("layer", layer, layers if adata.raw is None else [*layers, "raw"])
    adata = adata.to_memory() if adata.isbacked else adata
    matrix, features = adata.layers[layer] if layer in layers else adata.X, adata.var_names
    if layer not in layers and adata.raw is not None and (layer or (matrix is None and not layers)):
        matrix, features = adata.raw.X, adata.raw.var_names
    if matrix is None:
        raise InputError(f"The AnnData has no X. Choose a `layer` from {format_names(layers)}.")
    return Expression(_to_matrix(matrix), to_name_array(adata.obs_names), to_name_array(features))


def align_to_samples(
    parameter: str, values: Any, samples: Array, joins_by_id: bool, diagnostics: list[Diagnostic]
) -> pd.DataFrame:
    """Put the `values` of a parameter in the samples' order, with NaN where no id matches."""
    has_index = isinstance(values, pd.Series | pd.DataFrame)
    if not has_index and not isinstance(values, dict | pd.Categorical):
        values = _to_array(values, parameter, object if isinstance(values, list | tuple) else None)
        if values.ndim not in (1, 2):
            raise InputError(
                f"{parameter} must have a value for each sample; got shape {values.shape}."
            )
    table = pd.DataFrame(values).infer_objects()
    if parameter != "covariates" and table.shape[1] != 1:
        raise InputError(f"{parameter} must be one column; got {table.shape[1]}.")
    if not (has_index and joins_by_id):
        if len(table) != len(samples):
            raise InputError(
                f"x has {len(samples):,} rows but {parameter} has length {len(table):,}. x needs a "
                "row for each sample: transpose it if its rows are features."
            )
        return table.set_axis(list(samples))
    table_ids = list(to_name_array(table.index))
    check_unique_ids(table_ids, parameter)
    matches = match_ids(list(samples), table_ids)
    if not matches:
        raise InputError(
            f"x and {parameter} share no sample id: x has {format_names(samples, 3)}; {parameter} "
            f"has {format_names(table_ids, 3)}. Index both by sample id, or pass arrays to pair "
            "them by position."
        )
    if parameter == "y":
        diagnostics += note_unmatched(table_ids, set(matches.values()), "outcomes_without_values")
    matched = table.iloc[list(matches.values())].set_axis(list(samples[list(matches)]))
    return (matched if parameter == "covariates" else matched.astype(object)).reindex(list(samples))


def compute_matched_fraction(axis: pd.Index, samples: pd.Index) -> float:
    """Return the fraction of a table's rows, or columns, whose ids are among `samples`."""
    return len(match_ids(list(to_name_array(axis)), list(to_name_array(samples)))) / max(
        1, len(axis)
    )


def restore_numeric_categories(values: pd.Series) -> pd.Series:
    """Undo h5ad's storage of numbers, such as ages, as categories. Codes from 0 or 1 remain."""
    if not isinstance(values.dtype, pd.CategoricalDtype):
        return values
    levels = pd.Series(list(set(normalize_categories(values)) - {None}), dtype=object)
    numbers = pd.to_numeric(levels, errors="coerce").dropna()
    is_consecutive = numbers.min() in (0, 1) and numbers.max() - numbers.min() == len(numbers) - 1
    is_code = is_consecutive and len(numbers) <= MAX_CODE_LEVELS
    is_continuous = len(numbers) >= max(MIN_CONTINUOUS_LEVELS, len(levels) / 2)
    return values.astype(object) if is_continuous and not is_code else values


def _copy_as_floats(table: pd.DataFrame, columns: Array) -> Array:
    """Copy numeric `columns` block by block, where pandas would make a second whole copy."""
    check_memory(len(table), len(columns))
    floats = np.empty((len(table), len(columns)))
    for block in iter_column_blocks(floats):
        floats[:, block] = table.iloc[:, columns[block]].to_numpy(float, na_value=np.nan)
    return floats


def _to_matrix(x: Any) -> Any:
    values = x.tocsr() if is_sparse(x) else _to_array(x, "x")
    if values.ndim != 2:
        raise InputError(f"x must be a matrix of samples by features; got shape {values.shape}.")
    return values


def _to_array(values: Any, parameter: str, dtype: type | None = None) -> Array:
    try:
        return np.asarray(values, dtype=dtype)
    except ValueError as error:
        raise InputError(f"The rows of {parameter} differ in length.") from error


def _is_text(values: pd.Series) -> bool:
    """Return whether `values` are words or codes, and not measurements with some text."""
    if values.dtype.kind in "mM":
        return True
    numbers = pd.to_numeric(values.astype(object), errors="coerce")
    words = values[numbers.isna()].dropna().astype(str).str.strip()
    word_count = sum(get_marker(word) == NO_MARKER for word in words)
    return bool(
        word_count > MIN_TEXT_FRACTION * len(values) and numbers.nunique() <= MAX_CODE_LEVELS
    )
