"""The options that every reader takes, and the matrix that it returns."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from trainsize.arrays import Array
from trainsize.diagnostics import Diagnostic
from trainsize.errors import InputError, format_names
from trainsize.io import matrices
from trainsize.limits import check_dimensions, check_memory

MAX_COLUMNS_LISTED = 15


@dataclass(frozen=True)
class ReadOptions:
    """The arguments of `read_pilot` that affect reading. Its properties are case-folded."""

    outcome: Sequence[str] = ()  # the label column, or the time and event columns
    covariates: Sequence[str] = ()
    design: Sequence[str] = ()  # the group and batch columns
    exclude: Sequence[str] = ()  # the columns of `exclude` and `ignore`
    include: Sequence[str] = ()
    sample_id: str | None = None
    samples_in: str | None = None
    decimal: str | None = None
    is_categorical: bool = True  # whether `outcome[0]` holds classes

    @property
    def analysis_columns(self) -> set[str]:
        return fold_names([*self.outcome, *self.covariates, *self.design])

    @property
    def non_feature_columns(self) -> set[str]:
        return self.analysis_columns | fold_names([*self.exclude, *filter(None, [self.sample_id])])

    @property
    def numeric_columns(self) -> set[str]:
        return fold_names([*self.covariates, *([] if self.is_categorical else self.outcome[:1])])


@dataclass(frozen=True)
class Expression:
    """A matrix with its names, and what its format declares about it.

    Attributes
    ----------
    values
        Shape (n_samples, n_features). It may be the caller's array, or sparse.
    samples, features
        The names of the rows and of the columns.
    notes
        What the reader dropped or chose.
    kind
        "counts" (integer or estimated), "intensities" (possibly logged), "proportions",
        "percentages", "ct", "logged", "genotypes", or None if the format does not declare it.
    below_limit
        A mask, shaped as `values`, of the NaN cells that the file marks as not detected.
    may_hold_metadata
        Whether the features come from a table that may also hold clinical columns.
    sources
        The resolved path of every file and directory that was read.
    owns_values
        Whether `values` is a C-contiguous float matrix that nothing else references, so that
        `to_dense` may shrink and return it.
    """

    values: Any
    samples: Array
    features: Array
    notes: tuple[Diagnostic, ...] = ()
    kind: str | None = None
    below_limit: Array | None = None
    may_hold_metadata: bool = False
    sources: tuple[Path, ...] = ()
    owns_values: bool = False

    def add_notes(self, *notes: Diagnostic) -> Self:
        return replace(self, notes=(*self.notes, *notes))

    def to_dense(self, rows: Array) -> Array:
        """Return `rows`, which must be ascending, as a float matrix that the caller may modify."""
        if self.owns_values:
            check_dimensions(len(rows), len(self.features))
            matrices.shrink_to_rows(self.values, rows)
            return self.values
        check_memory(len(rows), len(self.features))
        result = np.empty((len(rows), len(self.features)))
        for block in matrices.iter_row_blocks(result):
            result[block] = self._convert_rows(rows[block])
        return result

    def _convert_rows(self, rows: Array) -> Array:
        values = self.values[rows].toarray() if is_sparse(self.values) else self.values[rows]
        if values.dtype.kind in "biuf":
            return values
        numbers = pd.to_numeric(values.ravel(), errors="coerce").reshape(values.shape)
        is_invalid = pd.isna(numbers) & pd.notna(values) | np.iscomplexobj(values)
        if is_invalid.any():
            row, column = np.argwhere(is_invalid)[0]
            raise InputError(
                f"The feature {self.features[column]!r} holds {values[row, column]!r} for sample "
                f"{self.samples[rows[row]]!r}, which is not a number. Keep labels and annotations "
                "out of x."
            )
        return numbers


def is_sparse(x: Any) -> bool:
    """Test for a scipy sparse matrix, without importing scipy."""
    return hasattr(x, "tocsr")


def to_name_array(index: Any) -> Array:
    return np.array(list(map(str.strip, map(str, index))), dtype=object)


def to_name_list(value: str | Iterable[object] | None) -> list[str]:
    """Convert an option that takes one name or several."""
    if value is None:
        return []
    return [value] if isinstance(value, str) else list(to_name_array(value))


def fold_names(names: Iterable[object]) -> set[str]:
    return {str(name).strip().casefold() for name in names}


def find_column_index(column_names: Iterable[object], name: object, source: str) -> int:
    """Find `name` exactly, or else ignoring case and surrounding spaces. It must be unique."""
    candidates, key = list(to_name_array(column_names)), str(name).strip().casefold()
    indices = [index for index, candidate in enumerate(candidates) if candidate == name] or [
        index for index, candidate in enumerate(candidates) if candidate.casefold() == key
    ]
    if len(indices) != 1:
        raise InputError(
            f"{source} has {'more than one column' if indices else 'no column'} {name!r}. Its "
            f"columns are {format_names(candidates, MAX_COLUMNS_LISTED)}."
        )
    return indices[0]


def get_column(frame: pd.DataFrame, name: object, source: str) -> pd.Series:
    return frame.iloc[:, find_column_index(frame.columns, name, source)]
