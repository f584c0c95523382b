"""Sum a pilot of single cells by donor, since the donors are what a study recruits."""

import math
import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from trainsize.arrays import Array, iter_blocks
from trainsize.categories import normalize_categories
from trainsize.diagnostics import Diagnostic
from trainsize.io.expression import is_sparse, to_name_array
from trainsize.preprocessing import column_names, subjects
from trainsize.preprocessing.objects import AnnotatedMatrix, align_to_samples
from trainsize.preprocessing.sheet import Role, SheetColumn, parse_sheet

CELL_BARCODE = re.compile(r"(?<![A-Za-z])[ACGT]{6,}(?![A-Za-z])")
CELL_COLUMN = re.compile(
    r"leiden|louvain|seurat clusters|orig ident|n (count|feature) rna|n genes( by counts)?"
    r"|(pct counts|percent) (mt|mito)|doublet score"
)
MIN_DONORS = 3
MIN_CELLS_PER_DONOR = 5  # in the median
MIN_CELLS_PER_UNMARKED_DONOR = 20  # where only sparsity says that the rows are cells
MIN_ZERO_FRACTION = 0.5
PROBED_ROW_COUNT = 20
CELLS_PER_BLOCK = 20_000_000  # of the matrix, which is usually sparse


@dataclass(frozen=True)
class Donors:
    """The column that gives each cell's donor, among the rows of `cells`."""

    cells: AnnotatedMatrix
    column: SheetColumn

    @property
    def donor_ids(self) -> Array:
        return to_name_array(self.column.labels)

    def aggregate_matrix(self) -> AnnotatedMatrix:
        """Sum counts, or average other values, and keep what the sheet says of whole donors."""
        from scipy import sparse

        source, codes = self.cells.expression, self.column.codes
        rows = np.flatnonzero(codes >= 0)
        shape = len(self.column.levels), len(codes)
        membership = sparse.csr_array((np.ones(len(rows)), (codes[rows], rows)), shape)
        totals, is_count = np.zeros((shape[0], len(source.features))), True
        for block in iter_blocks(len(codes), len(source.features), CELLS_PER_BLOCK):
            values = source.values[block]
            stored = values.data if is_sparse(values) else values
            is_count = is_count and bool(((stored >= 0) & (stored == np.round(stored))).all())
            totals += membership[:, block] @ values
        if not is_count:
            totals /= self.column.level_sizes[:, None]
        diagnostics = [
            Diagnostic.note(
                "cells_summed" if is_count else "cells_averaged",
                cell_count=len(rows),
                donor_count=shape[0],
                column=self.column.name or "the cell ids",
            )
        ]
        if len(rows) < len(codes):
            diagnostics.append(Diagnostic.note("cells_without_donor", count=len(codes) - len(rows)))
        expression = replace(
            source,
            values=totals,
            samples=self.donor_ids,
            notes=(*source.notes, *diagnostics),
            kind="counts" if is_count else source.kind,
            below_limit=None,
            owns_values=True,
        )
        sheet = self.cells.sheet
        is_kept = [
            values.dtype.kind == "f" or _is_constant_within(self.column, [pd.factorize(values)[0]])
            for _, values in sheet.items()
        ]
        sheet = self._aggregate_table(sheet.loc[:, is_kept]) if any(is_kept) else pd.DataFrame()
        return AnnotatedMatrix(expression, sheet)

    def aggregate(self, parameter: str, values: Any) -> Any:
        """Reduce the per-cell `values` of a parameter to a table with a row for each donor."""
        if values is None or values is False:
            return values
        return self._aggregate_table(_align_to_cells(self.cells, parameter, values))

    def _aggregate_table(self, table: pd.DataFrame) -> pd.DataFrame:
        """Take each donor's mean of numbers that vary, and otherwise its most frequent value."""

        def aggregate_cells(values: pd.Series) -> object:
            counts = values.value_counts()
            counts = counts[[key is not None for key in normalize_categories(counts.index)]]
            if len(counts) > 1 and values.dtype.kind == "f":
                return values.mean()
            return counts.index[0] if counts.any() else np.nan

        is_known = self.column.codes >= 0
        by_donor = table[is_known].groupby(self.column.codes[is_known])
        return by_donor.agg(aggregate_cells).set_axis(list(self.donor_ids))


def detect_donors(
    matrix: AnnotatedMatrix, y_columns: list[Any], groups: Any, ignored_names: list[str]
) -> Donors | None:
    """Return the donors, if the rows of `matrix` are cells and the outcome is their donor's."""
    source = matrix.expression
    if groups is False or len(source.samples) < MIN_DONORS * MIN_CELLS_PER_DONOR:
        return None
    if source.values.dtype.kind not in "iuf" or not (min_size := _get_min_donor_size(matrix)):
        return None
    outcome_codes = [
        SheetColumn.from_series(_align_to_cells(matrix, "y", values).iloc[:, 0]).codes
        for values in y_columns
    ]

    def is_donor(column: SheetColumn) -> bool:
        return (
            len(column.levels) >= MIN_DONORS
            and float(np.median(column.level_sizes)) >= min_size
            and _is_constant_within(column, outcome_codes)
        )

    if groups is not None:
        column = SheetColumn.from_series(_align_to_cells(matrix, "groups", groups).iloc[:, 0])
        if is_donor(column):
            return Donors(matrix, replace(column, name=_get_name(groups)))
    columns = parse_sheet(matrix.sheet, ignored_names)
    candidates = [column for column in columns if is_donor(column)]
    if named := [column for column in candidates if subjects.is_named_subject(column)]:
        return Donors(matrix, max(named, key=lambda column: len(column.levels)))
    candidates = candidates or list(filter(is_donor, [_strip_barcodes(source.samples)]))
    # A cell's library is its donor's, but a sparse bulk table's few large levels are studies.
    is_marked = min_size == MIN_CELLS_PER_DONOR
    min_count = min(outcome_codes[0].max() + 2 if is_marked else math.inf, subjects.MIN_SUBJECTS)
    excluded_roles = {Role.BIOLOGICAL} if is_marked else {Role.BIOLOGICAL, Role.TECHNICAL}
    candidates = [
        column
        for column in candidates
        if len(column.levels) >= min_count and column.infer_role() not in excluded_roles
    ]
    if not candidates:
        return None
    return Donors(matrix, max(candidates, key=lambda column: len(column.levels)))


def _get_min_donor_size(matrix: AnnotatedMatrix) -> int | None:
    """Return the rows that make a level a donor of cells, or None if the rows are not cells."""
    source = matrix.expression
    rows = np.linspace(0, len(source.samples) - 1, PROBED_ROW_COUNT).astype(int)
    words = (" ".join(column_names.split_words(name)) for name in matrix.sheet.columns)
    if (
        matrix.rows_are_cells
        or all(map(CELL_BARCODE.search, source.samples[rows]))
        or any(map(CELL_COLUMN.fullmatch, words))
    ):
        return MIN_CELLS_PER_DONOR
    probed = source.values[rows]
    zero_fraction = 1 - (probed != 0).sum() / max(np.prod(probed.shape), 1)
    is_sparse_table = zero_fraction >= MIN_ZERO_FRACTION and not matrix.is_unnamed
    return MIN_CELLS_PER_UNMARKED_DONOR if is_sparse_table else None


def _strip_barcodes(ids: Array) -> SheetColumn:
    """Return what the ids hold beside their barcodes, where pipelines put the library."""
    libraries = pd.Series(ids, name="").str.replace(CELL_BARCODE, "x", regex=True)
    return SheetColumn.from_series(libraries)


def _align_to_cells(matrix: AnnotatedMatrix, parameter: str, values: Any) -> pd.DataFrame:
    return align_to_samples(parameter, values, matrix.expression.samples, matrix.joins_by_id, [])


def _get_name(groups: Any) -> str:
    name = pd.DataFrame(groups).columns[0]
    return name if isinstance(name, str) else "groups"


def _is_constant_within(column: SheetColumn, variables: list[Array]) -> bool:
    """Return whether each level of `column` has at most one known code of every variable."""
    for codes in variables:
        is_known = (codes >= 0) & (column.codes >= 0)
        if (pd.Series(codes[is_known]).groupby(column.codes[is_known]).nunique() > 1).any():
            return False
    return True
