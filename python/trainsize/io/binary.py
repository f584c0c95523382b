"""The binary containers that libraries parse: xlsx, Parquet and h5ad."""

import re
import warnings
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from trainsize.arrays import iter_blocks
from trainsize.errors import InputError, format_names
from trainsize.io.files import InputFile, TableSizeGuard, check_file_size, translate_errors
from trainsize.io.rows import MAX_HEAD_ROWS, Row, join_cells
from trainsize.limits import WORKING_COPIES, measure_free_memory

# openpyxl has no exception class: these come from the archive, its XML and the values in it.
XLSX_ERRORS = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    SyntaxError,
    LookupError,
    RuntimeError,
    TypeError,
    ValueError,
)
PARQUET_ERRORS = (pa.ArrowException, LookupError, TypeError, ValueError)  # also pandas' metadata
FORMULA_TAG = re.compile(rb"[<:]f[ >/]")
XML_BLOCK_BYTES = 2**20


def read_xlsx_rows(file: InputFile) -> Iterator[Row]:
    """Yield the non-blank rows of `file.worksheet`, or of the only worksheet with a table."""
    with file.decompress() as path:
        with _translate_xlsx_errors(file), zipfile.ZipFile(path) as archive:
            size = sum(member.file_size for member in archive.infolist())
            check_file_size(file.path, size, path.stat().st_size)
            has_formulas = _contains_formulas(archive)
        with _open_workbook(file, path, data_only=True) as workbook:
            worksheet = _select_worksheet(file, workbook)
            # The declared dimensions count formatted blanks, so the limit applies to used cells.
            remedy = (
                "That is past the limit. Delete any cell far from the table, or save it as CSV."
            )
            guard = TableSizeGuard(file.name, remedy)
            if has_formulas:
                with _open_workbook(file, path, data_only=False) as formulas:
                    _check_formulas_calculated(file, worksheet, formulas[worksheet.title])
            for row in _iter_worksheet_rows(file, worksheet):
                guard.check_shape(row.line, row.width)
                yield row


@contextmanager
def _open_workbook(file: InputFile, path: Path, data_only: bool) -> Iterator[Any]:
    import openpyxl

    with path.open("rb") as stream:  # given a path, openpyxl would check its extension
        with _translate_xlsx_errors(file):
            workbook = openpyxl.load_workbook(stream, read_only=True, data_only=data_only)
        with closing(workbook):
            for worksheet in workbook.worksheets:
                worksheet.reset_dimensions()  # or rows are padded to a width that may be wrong
            yield workbook


@contextmanager
def _translate_xlsx_errors(file: InputFile) -> Iterator[None]:
    # The warnings concern styles and extensions, which are not read.
    with translate_errors(file.path, *XLSX_ERRORS), warnings.catch_warnings(action="ignore"):
        yield


def _select_worksheet(file: InputFile, workbook: Any) -> Any:
    def holds_table(worksheet: Any) -> bool:
        head = list(islice(_iter_worksheet_rows(file, worksheet), MAX_HEAD_ROWS))
        return len(head) > 1 and any(row.width > 1 for row in head)

    names = [worksheet.title for worksheet in workbook.worksheets if holds_table(worksheet)]
    if not names:
        raise InputError(f"{file.path} holds no table: it needs a header and rows of values.")
    selected = [name for name in names if file.worksheet.casefold() in ("", name.casefold())]
    if len(selected) != 1:
        raise InputError(
            f"{file.path} has tables on {format_names(names)}. Name one worksheet, as in "
            f"'{file.path.name}#{names[0]}'."
        )
    return workbook[selected[0]]


def _iter_worksheet_rows(file: InputFile, worksheet: Any) -> Iterator[Row]:
    lines = enumerate(worksheet.iter_rows(values_only=True), start=1)
    while True:
        with _translate_xlsx_errors(file):
            line, values = next((item for item in lines if item[1]), (0, ()))
        if not values:
            return
        width = 1 + max((k for k, value in enumerate(values) if value is not None), default=0)
        cells = [(value, type(value) in (int, float)) for value in values[:width]]
        text = join_cells(
            "" if is_number or value is None else str(value) for value, is_number in cells
        )
        stored = np.array([value if is_number else np.nan for value, is_number in cells], float)
        if text.strip() or not np.isnan(stored).all():
            yield Row(line, text, stored)


def _contains_formulas(archive: zipfile.ZipFile) -> bool:
    """Scan the worksheets' XML, which is much faster than parsing it."""
    for name in archive.namelist():
        if "worksheets/" in name:
            with archive.open(name) as stream:
                tail = b""
                while block := stream.read(XML_BLOCK_BYTES):
                    if FORMULA_TAG.search(tail + block):
                        return True
                    tail = block[-2:]
    return False


def _check_formulas_calculated(file: InputFile, values: Any, formulas: Any) -> None:
    """Raise `InputError` for a formula that a program wrote and no spreadsheet calculated."""
    with _translate_xlsx_errors(file):
        pairs = zip(chain.from_iterable(values), chain.from_iterable(formulas), strict=True)
        cells = [cell for cell, formula in pairs if formula.data_type == "f"]
    # A formula that evaluates to "" has no value either, but has the type of text.
    uncalculated = [cell for cell in cells if cell.value is None and cell.data_type == "n"]
    calculation = values.parent.calculation
    if calculation and calculation.fullCalcOnLoad and all(cell.value == 0 for cell in cells):
        uncalculated = cells  # XlsxWriter stores 0 for every result
    if uncalculated:
        raise InputError(
            f"{file.name}, cell {uncalculated[0].coordinate}: the formula was never calculated. "
            "Open the workbook in a spreadsheet program and save it."
        )


def read_parquet_rows(file: InputFile) -> Iterator[Row]:
    frame = _read_parquet_frame(file)
    yield Row(1, join_cells(map(str, frame.columns)))
    is_numeric = np.array([dtype.kind in "iuf" for dtype in frame.dtypes], bool)
    numbers, others = frame.iloc[:, is_numeric], frame.iloc[:, ~is_numeric]
    template = "\t".join("" if flag else "{}" for flag in is_numeric)
    for block in iter_blocks(*frame.shape):
        text = others.iloc[block].astype(object).to_numpy(na_value="")
        stored = np.full((len(text), len(is_numeric)), np.nan)
        stored[:, is_numeric] = numbers.iloc[block].to_numpy(float, na_value=np.nan)
        for line, (cells, values) in enumerate(zip(text, stored, strict=True), block.start + 2):
            row = Row(line, template.format(*(join_cells([str(cell)]) for cell in cells)), values)
            if row.text.strip() or not np.isnan(values).all():
                yield row


def _read_parquet_frame(file: InputFile) -> pd.DataFrame:
    import pyarrow.parquet as pq

    with file.decompress() as path, translate_errors(file.path, *PARQUET_ERRORS):
        metadata = pq.read_metadata(path)
        TableSizeGuard(file.name).check_shape(metadata.num_rows, metadata.num_columns)
        table = pq.read_table(path)
        table.validate(full=True)
        frame = table.to_pandas()
    # pandas stores consecutive integer ids as a RangeIndex, so only its default holds no ids.
    if frame.index.name is None and frame.index.equals(pd.RangeIndex(len(frame))):
        return frame
    index_names = [name or "" for name in frame.index.names]
    return frame.reset_index(names=index_names, allow_duplicates=True)


def read_h5ad(file: InputFile) -> Any:
    """Return the AnnData, if its stored arrays fit in memory. A sparse matrix stays sparse."""
    import anndata
    from scipy import sparse

    # Neither h5py nor anndata has a public exception class. The warnings concern old layouts.
    with (
        file.decompress() as path,
        translate_errors(file.path, Exception),
        warnings.catch_warnings(action="ignore"),
    ):
        _check_h5ad_size(file, path)
        adata = anndata.read_h5ad(path)
        raw_x = None if adata.raw is None else adata.raw.X
        for matrix in filter(sparse.issparse, [adata.X, raw_x, *adata.layers.values()]):
            matrix.check_format(full_check=True)  # a damaged index would write out of bounds
    return adata


def _check_h5ad_size(file: InputFile, path: Path) -> None:
    import h5py

    sizes: dict[str, int] = {}
    with h5py.File(path) as content:
        if "obs" not in content or "var" not in content:
            raise InputError(
                f"{file.name} is an HDF5 file without AnnData's obs and var, such as a 10x h5 or "
                "loom file. trainsize does not read that. Save it as h5ad."
            )
        content.visititems(lambda name, item: sizes.update({name: getattr(item, "nbytes", 0)}))
        max_name = max(sizes, key=sizes.__getitem__)
        shape = " by ".join(f"{length:,}" for length in getattr(content[max_name], "shape", ()))
    required_bytes = WORKING_COPIES * sum(sizes.values())
    free_bytes, constraint = measure_free_memory()
    if required_bytes > free_bytes:
        raise InputError(
            f"The arrays of {file.name} do not fit in memory: they need "
            f"{required_bytes / 1e9:,.2f} GB and {free_bytes / 1e9:.2f} GB is free {constraint}. "
            f"The largest is {max_name!r}, with {shape} values. Save only the layer that you need."
        )
