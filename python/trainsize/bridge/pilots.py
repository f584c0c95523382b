"""Pilots to and from the records that cross to R. Every key of a record is required."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd

from trainsize.arguments import require_choice
from trainsize.arrays import Array
from trainsize.bridge.results import Record
from trainsize.diagnostics import Diagnostic, remove_sample_ids
from trainsize.errors import InputError
from trainsize.io.expression import get_column, to_name_array, to_name_list
from trainsize.options import CALLS
from trainsize.preprocessing import counts, covariates
from trainsize.preprocessing.cells import detect_donors
from trainsize.preprocessing.objects import (
    AnnotatedMatrix,
    align_to_samples,
    compute_matched_fraction,
    to_annotated_matrix,
)
from trainsize.preprocessing.pilot import Pilot
from trainsize.preprocessing.sheet import Role, UnusedColumn
from trainsize.preprocessing.survival import Survival
from trainsize.preprocessing.targets import require_one_outcome

VALUES_PER_BLOCK = 2**20
INHERITED_NOTE = "inherited_note"
INTEGER64_NA = np.iinfo(np.int64).min
MAX_INTEGER64_BITS = 2**51  # as a double, an integer of smaller magnitude is subnormal or NaN

# Returns the doubles of the columns, or elements, `first` to `last`, counted from 1.
type BlockReader = Callable[[int, int], bytes]
# A table, the names of columns of the sheet, False for none, or None for the default.
type Annotation = Record | list[str] | Literal[False] | None


@dataclass(frozen=True)
class MatrixRecord:
    """A matrix that R holds: dense with `read_columns`, or else sparse with `csc_readers`."""

    shape: list[int]
    row_names: list[str] | None
    column_names: list[str] | None
    read_columns: BlockReader | None
    csc_readers: dict[str, BlockReader] | None

    def get_axis_names(self) -> tuple[Array, Array]:
        """Return the row and column names. An unnamed axis is numbered from 1."""
        row_count, column_count = self.shape
        return (
            to_name_array(self.row_names or range(1, row_count + 1)),
            to_name_array(self.column_names or range(1, column_count + 1)),
        )

    def read_dense(self) -> Array:
        values = np.empty(self.shape, order="F")
        for columns, block in self._iter_blocks():
            values[:, columns] = block
        return values

    def read_sparse(self) -> Any:
        """Return a CSC array, without ever holding the dense matrix."""
        from scipy import sparse

        if self.csc_readers is None:
            return sparse.hstack([sparse.csc_array(block) for _, block in self._iter_blocks()])
        indptr = _read_vector(self.csc_readers["indptr"], self.shape[1] + 1, np.int32)
        indices = _read_vector(self.csc_readers["indices"], int(indptr[-1]), np.int32)
        data = _read_vector(self.csc_readers["data"], int(indptr[-1]), np.float64)
        return sparse.csc_array((data, indices, indptr), shape=tuple(self.shape))

    def _iter_blocks(self) -> Iterable[tuple[slice, Array]]:
        assert self.read_columns is not None
        row_count, column_count = self.shape
        block_width = max(1, VALUES_PER_BLOCK // max(1, row_count))
        for start in range(0, column_count, block_width):
            stop = min(start + block_width, column_count)
            block = _parse_doubles(self.read_columns(start + 1, stop))
            yield slice(start, stop), block.reshape((row_count, stop - start), order="F")


@dataclass(frozen=True)
class TableRecord:
    """A table, with None for a missing value. It is joined by `ids`, or else by position."""

    column_names: list[str]
    columns: list[list[Any]]
    is_factor: list[bool]
    ids: list[str] | None

    def to_frame(self) -> pd.DataFrame:
        columns = [
            pd.Series(values, dtype="category" if is_factor else None)
            for values, is_factor in zip(self.columns, self.is_factor, strict=True)
        ]
        if not columns:
            return pd.DataFrame()
        table = pd.concat(columns, axis=1, keys=self.column_names or None)
        return table.set_axis(self.ids) if self.ids else table


@dataclass(frozen=True)
class PreparationRecord:
    """What a prepared pilot keeps from its preparation, beside its values and annotations."""

    notes: list[str]
    sources: list[str]
    unused_columns: list[Record]
    is_batch_detected: bool

    def apply(self, data: AnnotatedMatrix) -> AnnotatedMatrix:
        """Mark `data` as prepared, so that nothing is recomputed from its transformed values."""
        notes = (Diagnostic.note(INHERITED_NOTE, text=text) for text in self.notes)
        expression = replace(
            data.expression,
            notes=(*notes, *data.expression.notes),
            may_hold_metadata=False,
            sources=tuple(map(Path, self.sources)),
        )
        return replace(
            data,
            expression=expression,
            is_unnamed=True,
            unused_columns=tuple(_unpack_unused_column(**each) for each in self.unused_columns),
            is_batch_detected=self.is_batch_detected,
        )


@dataclass(frozen=True)
class PilotRecord:
    """The data of a pilot, as R sends them.

    Attributes
    ----------
    x, samples_in, samples_are_cells
        A `MatrixRecord`; its sample axis, or None to infer it from the outcome; and whether its
        samples are cells, which are summed by donor.
    sheet, text_columns
        `TableRecord`s: a container's sample annotation, and a data frame's non-numeric columns.
    value_kind, library_sizes, offsets
        "counts" where the container declares it; its effective library sizes; and a `MatrixRecord`
        of their logs, where they differ between genes.
    default_assay
        The name or index of the assay, if it was chosen by default among several.
    preparation
        A `PreparationRecord`, if `x` is that of a prepared pilot.
    formula_variables
        The variables from which a formula built `covariates`. They are checked as covariates, and
        are not features.
    options
        The keyword options of `Pilot`.
    """

    x: Record
    samples_in: str | None
    samples_are_cells: bool
    sheet: Record | None
    text_columns: Record | None
    value_kind: str | None
    library_sizes: list[float] | None
    offsets: Record | None
    default_assay: str | int | None
    preparation: Record | None
    label: Annotation
    time: Annotation
    event: Annotation
    covariates: Annotation
    group: Annotation
    batch: Annotation
    formula_variables: list[Annotation]
    options: Record


def unpack_pilot(packed: Record) -> Pilot:
    """Build a pilot from a `PilotRecord`."""
    record = PilotRecord(**packed)
    CALLS["Pilot"].require_known(record.options)
    require_one_outcome(record.label, record.time, record.event)
    options = {"missing": "impute", **record.options}
    matrix, ignored_names = MatrixRecord(**record.x), to_name_list(options.get("ignore"))
    notes = []
    if record.default_assay is not None:
        notes.append(Diagnostic.note("default_assay", assay=record.default_assay))

    frame = None if record.samples_are_cells else _read_frame(matrix, record.text_columns, notes)
    sheet = None if record.sheet is None else TableRecord(**record.sheet).to_frame()
    resolver = _AnnotationResolver(sheet if record.text_columns is None else frame)
    outcome_annotations = [record.time, record.event] if record.label is None else [record.label]
    y_columns = list(map(resolver.resolve, outcome_annotations))
    outcome_names = resolver.used_names.copy()
    covariate_values, groups, batches = map(
        resolver.resolve, (record.covariates, record.group, record.batch)
    )
    variables = list(map(resolver.resolve, record.formula_variables))

    if frame is None:
        data = _read_cells(matrix)
    else:
        samples_in = record.samples_in
        if record.text_columns is not None and resolver.used_names:
            frame, samples_in = frame.drop(columns=resolver.used_names), "rows"
        if record.offsets is not None and options.get("scale", "auto") in ("auto", "counts"):
            frame = _apply_offsets(frame, MatrixRecord(**record.offsets).read_dense(), notes)
            options["scale"] = "none"
        samples_in = samples_in or _infer_sample_axis(frame, y_columns[0])
        excluded_names = [*to_name_list(options.get("exclude")), *ignored_names]
        data = _annotate_frame(frame, matrix, samples_in, excluded_names)

    for table in variables:  # repeats the imputation of `impute_variables`, for its notes
        for name, values in table.items():
            _impute_variable(str(name), values.reset_index(drop=True), notes)
    expression = replace(
        data.expression,
        notes=(*notes, *data.expression.notes),
        kind=record.value_kind,
        may_hold_metadata=not data.is_unnamed and sheet is None,
    )
    data = replace(data, expression=expression)
    if sheet is not None:
        library_sizes = (
            None if record.library_sizes is None else np.array(record.library_sizes, float)
        )
        data = replace(data, sheet=sheet.drop(columns=outcome_names), library_sizes=library_sizes)
    if record.preparation is not None:
        data = PreparationRecord(**record.preparation).apply(data)
        groups = False if groups is None else groups  # they have been searched for
    if record.label is None:
        parts = zip(("time", "event"), outcome_annotations, y_columns, strict=True)
        y_columns = [_select_survival_column(*part, expression.samples) for part in parts]

    donors = detect_donors(data, y_columns, groups, ignored_names) if variables else None
    y = Survival(*y_columns) if record.label is None else y_columns[0]
    pilot = Pilot(data, y, covariate_values, groups, batches=batches, **options)
    # A term such as `ns(os_months, 3)` could hide that its variable leaks the outcome.
    for values in variables:
        table = (
            donors.aggregate("covariates", values)
            if donors
            else align_to_samples("covariates", values, expression.samples, data.joins_by_id, [])
        )
        outcome_name = next(iter(outcome_names), None)
        covariates.encode_covariates(table.loc[pilot.samples], pilot.outcome, outcome_name, [])
    return pilot


def pack_pilot(pilot: Pilot) -> Record:
    """Return the fields of R's `trainsize_pilot`."""
    has_groups = pilot.groups.max() + 1 < len(pilot.y)
    notes = remove_sample_ids(pilot.diagnostics)
    return {
        "x": pack_matrix(pilot.x, pilot.samples, pilot.features),
        "y": pilot.y.T.tolist(),
        "outcome": pilot.outcome.name,
        "classes": list(pilot.classes),
        "covariates": dict(zip(pilot.covariate_names, pilot.covariates.T.tolist(), strict=True)),
        "groups": pilot.groups.tolist() if has_groups else None,
        "batches": pilot.batches.tolist() if pilot.batch_name else None,
        "batch_name": pilot.batch_name,
        "is_batch_detected": pilot.is_batch_detected,
        "unused_columns": list(map(_pack_unused_column, pilot.unused_columns)),
        "sources": [str(path) for path in pilot.sources],
        "notes": list(pilot.notes),
        "notes_without_ids": [note.sentence for note in notes],
        "note_codes": [note.code for note in notes],
    }


def pack_new_notes(pilot: Pilot) -> list[Record]:
    """Return the `code` and `text` of each note that an earlier preparation has not shown."""
    shown = {str(note) for note in pilot.diagnostics if note.code == INHERITED_NOTE}
    codes_by_text = {str(note): note.code for note in pilot.diagnostics}
    return [
        {"code": code, "text": text} for text, code in codes_by_text.items() if text not in shown
    ]


def pack_matrix(values: Array, row_names: Iterable[str], column_names: Iterable[str]) -> Record:
    """Return `values` as the bytes of its doubles in column-major order, with its axis names."""
    return {
        "values": bytearray(np.ascontiguousarray(values.T, dtype=float).data),
        "row_names": list(row_names),
        "column_names": list(column_names),
    }


def impute_variables(table: Record) -> list[Record]:
    """Impute each column of a `TableRecord` as a covariate, before R builds a formula's terms."""
    frame = TableRecord(**table).to_frame()
    return [_impute_variable(str(name), values, []) for name, values in frame.items()]


@dataclass
class _AnnotationResolver:
    """Looks up named columns in `table`, if there is one, and records their `used_names`."""

    table: pd.DataFrame | None
    used_names: list[Any] = field(default_factory=list)

    def resolve(self, packed: Annotation) -> Any:
        """Return a DataFrame to be joined by id, or a dict of columns to be paired by position."""
        if isinstance(packed, dict):
            frame = TableRecord(**packed).to_frame()
            return frame if packed["ids"] else frame.to_dict("series")
        if not isinstance(packed, list):
            return packed
        if self.table is None:
            raise InputError(
                f"`x` has no sample annotation in which to find the column {packed[0]!r}. Pass "
                "its values instead."
            )
        columns = [get_column(self.table, name, "x") for name in packed]
        self.used_names += [values.name for values in columns]
        return {values.name: values.reset_index(drop=True) for values in columns}


def _pack_unused_column(unused: UnusedColumn) -> Record:
    return {
        "name": unused.name,
        "role": unused.role.value,
        "values": unused.values.tolist(),
        "is_numeric": unused.is_numeric,
    }


def _unpack_unused_column(
    name: str, role: str, values: list[float], is_numeric: bool
) -> UnusedColumn:
    return UnusedColumn(
        name, Role(role), np.array(values, float if is_numeric else int), is_numeric
    )


def _parse_doubles(buffer: bytes) -> Array:
    """Return a copy in which R's NA, a signalling NaN that makes numpy warn, is a quiet NaN."""
    values = np.frombuffer(buffer).copy()
    # A negative integer64 is a quiet NaN, whose bits `_restore_integer64` needs.
    values[np.isnan(values) & (np.abs(values.view(np.int64)) >= MAX_INTEGER64_BITS)] = np.nan
    return values


def _read_vector(read_block: BlockReader, length: int, dtype: type) -> Array:
    values: Array = np.empty(length, dtype)
    for start in range(0, length, VALUES_PER_BLOCK):
        stop = min(start + VALUES_PER_BLOCK, length)
        values[start:stop] = _parse_doubles(read_block(start + 1, stop))
    return values


def _read_frame(
    matrix: MatrixRecord, text_columns: Record | None, notes: list[Diagnostic]
) -> pd.DataFrame:
    values = matrix.read_dense()
    _restore_integer64(values, notes)
    frame = pd.DataFrame(values, *matrix.get_axis_names(), copy=False)
    if text_columns is None:
        return frame
    text = TableRecord(**text_columns).to_frame().reindex(range(len(frame)))
    return pd.concat([frame, text.set_axis(frame.index)], axis=1)


def _restore_integer64(values: Array, notes: list[Diagnostic]) -> None:
    """Decode, in place, each row or column of `values` whose bits are all 64-bit integers.

    `as.matrix` drops the class integer64 from a table's columns, and leaves subnormal doubles.
    """
    integer_lines = []
    for bits in (values.view(np.int64), values.view(np.int64).T):
        maxima = bits.max(axis=0, initial=0)
        for index in np.flatnonzero((maxima > 0) & (maxima < MAX_INTEGER64_BITS)):
            line = bits[:, index]
            missing_mask = line == INTEGER64_NA
            if (line[~missing_mask] > -MAX_INTEGER64_BITS).all():
                integer_lines.append((line.view(float), np.where(missing_mask, np.nan, line)))
    # Rows and columns overlap, so none is written until all have been read.
    for line, integers in integer_lines:
        line[:] = integers
    if integer_lines:
        notes.append(Diagnostic.note("integer64_restored"))


def _read_cells(matrix: MatrixRecord) -> AnnotatedMatrix:
    genes, cells = matrix.get_axis_names()
    source = to_annotated_matrix(matrix.read_sparse().T, None, [])
    expression = replace(source.expression, samples=cells, features=genes)
    # Barcodes repeat between libraries, and then cannot be joined on.
    has_ids = matrix.column_names is not None and len(set(cells)) == len(cells)
    return AnnotatedMatrix(expression, joins_by_id=has_ids, rows_are_cells=True)


def _annotate_frame(
    frame: pd.DataFrame, matrix: MatrixRecord, samples_in: str, excluded_names: list[str]
) -> AnnotatedMatrix:
    sample_ids, feature_names = matrix.row_names, matrix.column_names
    if require_choice("samples_in", samples_in, ["rows", "columns"]) == "columns":
        frame, sample_ids, feature_names = frame.T, feature_names, sample_ids
    source = to_annotated_matrix(frame, None, excluded_names)
    return replace(source, is_unnamed=feature_names is None, joins_by_id=sample_ids is not None)


def _apply_offsets(frame: pd.DataFrame, offsets: Array, notes: list[Diagnostic]) -> pd.DataFrame:
    """Return the expressed genes' log2 CPM, as edgeR's `cpm`. Inputs are (n_genes, n_samples)."""
    is_expressed = counts.find_expressed_features(frame.to_numpy().T)
    notes.append(Diagnostic.note("gene_offsets_applied", dropped_count=int((~is_expressed).sum())))
    frame, library_sizes = frame[is_expressed], np.exp(offsets[is_expressed]).T
    values = frame.to_numpy(float, copy=True).T
    log_cpm = counts.convert_to_log_cpm(values, library_sizes, library_sizes.mean(axis=0))
    return pd.DataFrame(log_cpm.T, frame.index, frame.columns)


def _infer_sample_axis(frame: pd.DataFrame, labels: Any) -> str:
    """Return the axis whose names match the labels' ids, or else whose length matches theirs."""
    label_table = pd.DataFrame(labels)
    scores = [0.0, 0.0]
    if isinstance(labels, pd.DataFrame):
        scores = [compute_matched_fraction(axis, label_table.index) for axis in frame.axes]
    if not any(scores):
        scores = [float(length == len(label_table)) for length in frame.shape]
    if scores[0] == scores[1]:
        raise InputError(
            f"The outcome must match exactly one axis of `x`; got {len(label_table):,} values for "
            f"dimensions {frame.shape[0]:,} by {frame.shape[1]:,}. Pass one value per sample, and "
            "name the sample axis with `samples_in`."
        )
    return "rows" if scores[0] > scores[1] else "columns"


def _select_survival_column(name: str, packed: Annotation, values: Any, sample_ids: Array) -> Any:
    """Return a time or an event: a Series if it is joined by id, and otherwise an array."""
    table = pd.DataFrame(values)
    if table.shape[1] != 1:
        raise InputError(f"`{name}` must be one column; got {table.shape[1]}.")
    if isinstance(values, pd.DataFrame):
        return table.iloc[:, 0].rename(None)
    # A column of the sheet keeps its name, which may determine how its events are coded.
    return table.iloc[:, 0].set_axis(sample_ids) if isinstance(packed, list) else table.to_numpy()


def _impute_variable(name: str, raw_values: pd.Series, notes: list[Diagnostic]) -> Record:
    """Return the imputed `numbers`, or the `source_rows` (from 1) whose level each sample takes.

    R indexes its own vector by `source_rows`, which preserves a factor's levels and contrasts.
    """
    values = covariates.parse_covariate(name, raw_values, notes)
    if values is None:
        raise InputError(
            f"The variable {name!r} of `covariates` is mostly missing. Remove it from the formula, "
            "or keep only the samples that have it."
        )
    imputed = covariates.impute_covariate(name, values, notes)
    if values.dtype.kind == "f":
        # A median between two grades would become an extra level in factor(grade).
        observed_median = values[values <= imputed.median()].max()
        return {"numbers": values.fillna(observed_median).tolist(), "source_rows": None}
    first_rows = {level: row + 1 for row, level in values.dropna().drop_duplicates().items()}
    return {"numbers": None, "source_rows": [first_rows[level] for level in imputed]}
