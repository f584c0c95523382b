"""Parse a table's body as numbers, keeping as text only the columns and rows that need it.

Arrow splits and converts whole blocks of cells. Its CSV reader is not used, because its cost is per
column, and a table may have a column for each gene.
"""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import batched, chain, combinations, islice
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from trainsize.arrays import Array, iter_blocks
from trainsize.diagnostics import Diagnostic
from trainsize.errors import InputError
from trainsize.io.expression import ReadOptions
from trainsize.io.files import TableSizeGuard
from trainsize.io.matrices import CELLS_PER_BLOCK, GrowingMatrix, map_in_threads
from trainsize.io.numbers import (
    ParsedCells,
    detect_decimal_mark,
    format_number,
    parse_cells,
    strip_unit,
)
from trainsize.io.rows import Row, split_cells, take_head
from trainsize.io.sample_ids import ID_COLUMN
from trainsize.io.sheets import normalize_sheet
from trainsize.limits import MAX_FEATURES

MIN_DECIMAL_ROWS = 3
MAX_DECIMAL_ROWS = 5000
PIVOT_REMEDY = "Pivot it to a row for each gene and a column for each sample, or the reverse."

MAX_LONG_COLUMNS = 100
MAX_LONG_MEASURES = 6  # such as count, TPM and length
MIN_LONG_LEVELS = 8  # more than a patient has visits
MIN_LONG_DENSITY = 0.5  # the fraction of (feature, sample) pairs that are present
MAX_LONG_REPLICATES = 4
FEATURE_COLUMN = re.compile(r"gene|target|feature|protein|probe|marker|assay|analyte|symbol", re.I)
SAMPLE_COLUMN = re.compile(r"sample|run|file", re.I)


class InvalidCell(NamedTuple):
    """Text in a numeric column."""

    text: str
    location: str


class _Block(NamedTuple):
    rows: list[Row]
    cells: pa.Array
    parsed: ParsedCells


@dataclass
class Table:
    """A header and the cells below it.

    Attributes
    ----------
    numbers, markers
        Every cell as a number or NaN, and its non-detection marker if any cell has one.
    text_columns, text_rows
        The indices of the columns and rows that do not hold measurements.
    column_cells, row_cells
        By index, the original text of those, of possible ids, and of any that an option names.
    invalid_cells
        The text in other cells, by column and row.
    is_terminated
        Whether the last line has a line end.
    sample_annotations
        By name, what the format records about each column's sample, as wide as `header`.
    id_column, control_columns, kind
        What the format declares: the column of sample ids, the columns of control analytes, and
        the kind of value.
    notes
        What the format's reader dropped.
    """

    source: str
    header: list[str]
    decimal: str
    text_columns: set[int]
    column_cells: dict[int, list[str]]
    row_names: list[str]
    text_rows: set[int] = field(default_factory=set)
    row_cells: dict[int, list[str]] = field(default_factory=dict)
    invalid_cells: dict[int, dict[int, InvalidCell]] = field(default_factory=dict)
    numbers: Array = field(default_factory=lambda: np.empty((0, 0)))
    markers: Array | None = None
    is_terminated: bool = True
    sample_annotations: dict[str, list[str]] = field(default_factory=dict)
    id_column: int | None = None
    control_columns: set[int] = field(default_factory=set)
    kind: str | None = None
    notes: list[Diagnostic] = field(default_factory=list)

    @property
    def numeric_rows(self) -> list[int]:
        return [row for row in range(len(self.row_names)) if row not in self.text_rows]

    def extract_values(
        self,
        rows: Sequence[int],
        columns: Sequence[int],
        remedy: str = "Correct it or leave it blank.",
        transpose: bool = False,
    ) -> tuple[Array, Array | None]:
        """Copy the cells' numbers and markers to C-contiguous arrays. Text raises `InputError`."""
        selected_rows = set(rows)
        for column in columns:
            if column in self.text_columns:
                example = next(filter(None, self.column_cells[column]), "")
                raise InputError(
                    f"{self.source}: {self.header[column]!r} holds text, such as {example!r}, "
                    "where numbers are needed."
                )
            for row, cell in self.invalid_cells.get(column, {}).items():
                if row in selected_rows:
                    raise InputError(
                        f"{self.source}, {cell.location}: {cell.text!r} is not a number. {remedy}"
                    )
        indices = np.array(rows, int), np.array(columns, int)
        numbers = _gather_cells(self.numbers, *indices, transpose, float)
        if self.markers is None:
            return numbers, None
        return numbers, _gather_cells(self.markers, *indices, transpose, np.uint8)

    def get_cells(self, column: int) -> list[str]:
        if column in self.column_cells:
            return self.column_cells[column]
        invalid = self.invalid_cells.get(column, {})
        numbers = enumerate(self.numbers[:, column])
        return [invalid[k].text if k in invalid else format_number(value) for k, value in numbers]

    def build_sheet(self, columns: Sequence[int], options: ReadOptions) -> pd.DataFrame:
        cells = {column: self.get_cells(column) for column in columns}
        frame = pd.DataFrame(cells, index=range(len(self.row_names)), dtype=object)
        frame = frame.set_axis([self.header[column] for column in columns], axis=1)
        return normalize_sheet(frame, self.source, options, self.decimal)

    def transpose(self) -> Table:
        """Return the table whose header is this one's first column."""
        invalid_cells: dict[int, dict[int, InvalidCell]] = {}
        for column in self.invalid_cells.keys() - {0}:
            for row, cell in self.invalid_cells[column].items():
                invalid_cells.setdefault(row, {})[column - 1] = cell
        return Table(
            self.source,
            self.row_names,
            self.decimal,
            text_columns=self.text_rows,
            column_cells={row: cells[1:] for row, cells in self.row_cells.items()},
            row_names=self.header[1:],
            text_rows={column - 1 for column in self.text_columns if column},
            invalid_cells=invalid_cells,
            numbers=self.numbers[:, 1:].T,
            markers=None if self.markers is None else self.markers[:, 1:].T,
            is_terminated=self.is_terminated,
            notes=self.notes,
        )


def read_table(
    header: list[str],
    rows: Iterator[Row],
    source: str,
    options: ReadOptions,
    text_columns: Collection[int] = (),
    is_sheet: bool = False,
) -> Table:
    """Parse `rows`, which are as wide as `header`. `text_columns` are text whatever they hold.

    In a sample sheet every column is kept as text, and only the numeric columns of `options`
    determine the decimal mark.
    """
    width, requested_names = len(header), options.non_feature_columns
    keys = [name.casefold() for name in header]
    first_rows = list(islice(rows, max(MIN_DECIMAL_ROWS, _count_block_rows(width))))
    if not (decimal := options.decimal):
        cells = split_cells(first_rows[:MAX_DECIMAL_ROWS])
        if is_sheet:
            numeric_names = options.numeric_columns
            indices = [k for k, key in enumerate(keys) if key in numeric_names]
            columns = list(map(strip_unit, _take_columns(cells, width, indices)))
        else:
            start = 0 if keys[0] in requested_names else 1
            columns = _take_columns(cells, width, list(range(start, width)))
        decimal = detect_decimal_mark(columns, source)
    rows = chain(first_rows, rows)
    head = take_head(rows)
    text_columns = _find_text_columns(head, width, decimal) | set(text_columns)
    column_cells: dict[int, list[str]] = {
        k: []
        for k, key in enumerate(keys)
        if is_sheet
        or not k
        or k in text_columns
        or key in requested_names
        or ID_COLUMN.fullmatch(key)
    }
    table = Table(source, header, decimal, text_columns, column_cells, row_names=column_cells[0])
    _read_body(table, chain(head, rows), requested_names)
    return table


def _read_body(table: Table, rows: Iterator[Row], requested_names: Collection[str]) -> None:
    width = len(table.header)
    is_numeric = np.ones(width, bool)
    is_numeric[list(table.text_columns)] = False
    guard = TableSizeGuard(table.source)
    numbers, markers = GrowingMatrix(width), bytearray()
    for block in _parse_blocks(rows, is_numeric, table.decimal):
        if block.parsed.markers.any():
            markers += bytes(len(table.row_names) * width - len(markers))
            markers += block.parsed.markers.data
        numbers.append(block.parsed.values)
        _append_text(table, block, requested_names)
        if len(table.row_names) > MAX_FEATURES:
            raise InputError(
                f"{table.source} is past the limit of {MAX_FEATURES:,} rows. Is it a long table, "
                f"with a row for each gene in each sample? {PIVOT_REMEDY}"
            )
        guard.check_shape(len(table.row_names), width)
    table.numbers = numbers.values
    if markers:
        markers += bytes(table.numbers.size - len(markers))
        table.markers = np.frombuffer(markers, np.uint8).reshape(-1, width)
    pa.default_memory_pool().release_unused()


def _gather_cells(
    matrix: Array, rows: Array, columns: Array, transpose: bool, dtype: type
) -> Array:
    shape = (len(columns), len(rows)) if transpose else (len(rows), len(columns))
    result: Array = np.empty(shape, dtype)
    target = result.T if transpose else result

    def copy_block(block: slice) -> None:
        target[block] = matrix[rows[block]].take(columns, axis=1)

    list(map_in_threads(copy_block, iter_blocks(len(rows), matrix.shape[1], CELLS_PER_BLOCK)))
    return result


def _find_text_columns(head: list[Row], width: int, decimal: str) -> set[int]:
    """Find the columns of mostly text, ignoring rows of text such as a second header."""
    is_number, is_text = np.zeros((2, 0, width), bool)
    for block in _parse_blocks(iter(head), np.ones(width, bool), decimal):
        is_number = np.vstack([is_number, ~np.isnan(block.parsed.values)])
        is_text = np.vstack([is_text, block.parsed.is_text])
    counts = is_number[:, 1:].sum(axis=1)
    rows = counts >= counts.max(initial=0) / 2
    return set(np.flatnonzero(is_text[rows].sum(0) > is_number[rows].sum(0)).tolist())


def _append_text(table: Table, block: _Block, requested_names: Collection[str]) -> None:
    width, start = len(table.header), len(table.row_names)
    rows, cells, parsed = block
    columns = _take_columns(cells, width, list(table.column_cells))
    for (column, target), new_cells in zip(table.column_cells.items(), columns, strict=True):
        target += (
            cell.strip() or ("" if row.stored is None else format_number(row.stored[column]))
            for row, cell in zip(rows, new_cells, strict=True)
        )

    is_text_row = np.zeros(len(rows), bool)
    if parsed.is_text.any():
        has_no_number = np.isnan(parsed.values[:, 1:]).all(axis=1)
        is_text_row = has_no_number & (parsed.is_text[:, 1:].sum(axis=1) > 1)
        for offset, column in np.argwhere(parsed.is_text & ~is_text_row[:, None]).tolist():
            row_name, column_name = table.row_names[start + offset], table.header[column]
            location = f"line {rows[offset].line} ({row_name!r}), column {column_name!r}"
            text = cells[offset * width + column].as_py().strip()
            table.invalid_cells.setdefault(column, {})[start + offset] = InvalidCell(text, location)
    for index, (row, is_text) in enumerate(zip(rows, is_text_row, strict=True), start):
        if is_text:
            table.text_rows.add(index)
        if is_text or table.row_names[index].casefold() in requested_names:
            table.row_cells[index] = row.cells
    table.is_terminated = rows[-1].is_terminated


def _parse_blocks(rows: Iterator[Row], is_numeric: Array, decimal: str) -> Iterator[_Block]:
    batches = batched(rows, _count_block_rows(len(is_numeric)), strict=False)
    return map_in_threads(lambda batch: _parse_block(list(batch), is_numeric, decimal), batches)


def _count_block_rows(width: int) -> int:
    return max(1, CELLS_PER_BLOCK // width)


def _parse_block(rows: list[Row], is_numeric: Array, decimal: str) -> _Block:
    """Parse the columns that `is_numeric` selects, and leave NaN in the others."""
    cells = split_cells(rows)
    mask = np.tile(is_numeric, (len(rows), 1))
    stored = {index: row.stored for index, row in enumerate(rows) if row.stored is not None}
    for index, numbers in stored.items():
        mask[index] &= np.isnan(numbers)
    validity = pa.py_buffer(np.packbits(mask, bitorder="little"))  # nulls the rest, without a copy
    selected = pa.Array.from_buffers(cells.type, len(cells), [validity, *cells.buffers()[1:]])
    parsed = ParsedCells(*(array.reshape(mask.shape) for array in parse_cells(selected, decimal)))
    for index, numbers in stored.items():
        np.copyto(parsed.values[index], numbers, where=~mask[index])
    return _Block(rows, cells, parsed)


def _take_columns(cells: pa.Array, width: int, columns: list[int]) -> list[list[str]]:
    indices = np.add.outer(np.array(columns, int), np.arange(0, len(cells), width))
    selected = cells.take(indices.ravel()).to_numpy(zero_copy_only=False)
    return selected.reshape(indices.shape).tolist()


def check_not_long(table: Table) -> None:
    """Raise `InputError` if two columns of names are crossed, with few measures beside them."""
    row_count, width = len(table.row_names), len(table.header)
    if width > MAX_LONG_COLUMNS or not row_count:
        return
    codes = [
        pd.factorize(
            np.array(table.column_cells[k], object)
            if k in table.column_cells
            else table.numbers[:, k]
        )[0]
        for k in range(width)
    ]
    level_counts = [int(column.max()) + 1 for column in codes]
    for pair in combinations(range(width), 2):
        # Ids may be numbers, but two numeric columns can be crossed by chance.
        if table.text_columns.isdisjoint(pair) and not table.column_cells.keys() >= set(pair):
            continue
        names = [table.header[k] for k in pair]
        min_levels, max_levels = sorted(level_counts[k] for k in pair)
        grid_size = min_levels * max_levels
        # A report of fragments or wells has any number of rows for each feature in each sample.
        is_report = max_levels >= MIN_LONG_LEVELS and any(
            FEATURE_COLUMN.search(first) and SAMPLE_COLUMN.search(second)
            for first, second in (names, names[::-1])
        )
        min_grid_size = 0 if is_report else row_count / MAX_LONG_REPLICATES
        if min_levels < 2 or not min_grid_size <= grid_size <= row_count / MIN_LONG_DENSITY:
            continue
        pair_count = _count_pairs(*(codes[k] for k in pair))
        has_features = (
            is_report or min_levels >= MIN_LONG_LEVELS or any(map(FEATURE_COLUMN.match, names))
        )
        is_replicated = pair_count == grid_size and (is_report or not row_count % grid_size)
        if pair_count != row_count and not (has_features and is_replicated):
            continue
        measure_count = sum(
            all(_count_pairs(codes[index], codes[k]) > level_counts[index] for index in pair)
            for k in range(width)
            if k not in table.text_columns and k not in pair
        )
        if 1 <= measure_count <= (MAX_LONG_MEASURES if has_features else 1):
            raise InputError(
                f"{table.source} is a long table, with a row for each {names[0]!r} and "
                f"{names[1]!r}. {PIVOT_REMEDY}"
            )


def _count_pairs(first: Array, second: Array) -> int:
    return len(pd.unique(first * (second.max() + 2) + second))
