"""Detect each file's format by its signature, and dispatch to its reader."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

import pandas as pd

from trainsize.diagnostics import Diagnostic
from trainsize.errors import InputError
from trainsize.io import annotated_tables, binary, features
from trainsize.io.directories import CountFile, read_count_file, read_directory
from trainsize.io.expression import ReadOptions, find_column_index
from trainsize.io.files import InputFile
from trainsize.io.rows import (
    Row,
    find_header,
    find_stacked_header,
    read_line_feed_rows,
    read_text_rows,
    take_head,
)
from trainsize.io.sheets import Dataset, Sheet, normalize_sheet
from trainsize.io.tables import PIVOT_REMEDY, Table, check_not_long, read_table

R_SUFFIXES = (".rds", ".rda", ".rdata")
USE_R = "Load it in R and use the trainsize R package, or save it with write.csv."
SAVE_AS_CSV = "Save the table as CSV, TSV, xlsx, Parquet or h5ad."
UNPACK = "Unpack it, and give the table or the directory of count files inside."
SUMMARISE = "Summarise the raw files into one table of genes by samples first."
RECODE = "Convert it with PLINK's --recode A."
SIGNATURE_ROWS = 8
SIGNATURE_CHARACTERS = 2000  # at each end of a row


@dataclass(frozen=True)
class Format:
    """A format with a reader, or with the `remedy` for not having one.

    A bytes `signature` matches the start of the decompressed file, and selects how to `read_rows`.
    Any other tests the first rows, joined by tabs and newlines, and selects how to `read_table`.
    """

    name: str
    signature: bytes | str | Callable[[list[Row]], object]
    remedy: str = ""
    read_rows: Callable[[InputFile], Iterator[Row]] = read_text_rows
    read_table: Callable[[Iterator[Row], str, ReadOptions], Table] | None = None


def _match_columns(*patterns: str) -> str:
    """Build the signature of a row that has a cell matching each pattern, in any order."""
    return "(?m)^" + "".join(rf"(?=(.*\t)? *({pattern}) *(\t|$))" for pattern in patterns)


HDF5 = Format("an HDF5 file", rb"\x89HDF", "Give an h5ad file as `expression`.")
GCT = Format("a GCT file", r"^#1\.", read_table=annotated_tables.read_gct)
GEO = Format(
    "a GEO file",
    r"^(!(Series|Sample)_|\^(DATABASE|DATASET|SERIES|SAMPLE))",
    read_table=annotated_tables.read_geo_table,
)
RCC = Format("a NanoString RCC file", r"^<Header>\s")
TEXT = Format("a text table", b"")
TABLE = Format("a table", "")
# The first match of each type of signature applies.
FORMATS = [
    Format("a binary (xlsb) Excel workbook", rb"(?s)PK\x03\x04.*xl/workbook\.bin", SAVE_AS_CSV),
    Format("an OpenDocument (ods) spreadsheet", rb"(?s)PK\x03\x04.{26}mimetype", SAVE_AS_CSV),
    Format(
        "a Word or PowerPoint document", rb"(?s)PK\x03\x04.*(word/_rels|ppt/slides)", SAVE_AS_CSV
    ),
    Format(
        "an Excel workbook",
        rb"(?s)PK\x03\x04.*(\[Content_Types\]|docProps/|xl/\w+)",
        read_rows=binary.read_xlsx_rows,
    ),
    Format("a Parquet file", rb"PAR1[\x00-\x1f]", read_rows=binary.read_parquet_rows),
    HDF5,
    Format("an R object (rds)", rb"[XAB]\n\0\0\0[\x02\x03]|A\n[23]\n\d+\n", USE_R),
    Format("an R workspace (RData)", rb"RD[XAB][23]\n", USE_R),
    Format("a Weka ARFF file", rb"(?i)(\s|%[^\n]*\n)*@relation\s", SAVE_AS_CSV),
    Format(
        "a Matrix Market (mtx) file, as in 10x output",
        rb"%%MatrixMarket",
        "Save it as h5ad, with its barcodes, features and donors.",
    ),
    Format("an old (xls) or password-protected Excel workbook", rb"\xd0\xcf\x11\xe0", SAVE_AS_CSV),
    Format("a zip archive", rb"PK\x03\x04", UNPACK),
    Format("a tar archive", rb"(?s).{257}ustar[\0 ]", UNPACK),
    Format("compressed with bzip2", rb"BZh\d1AY", UNPACK),
    Format("compressed with xz", rb"\xfd7zXZ", UNPACK),
    Format("compressed with zstd", rb"\x28\xb5\x2f\xfd", UNPACK),
    Format("a Feather file", rb"ARROW1\0", SAVE_AS_CSV),
    Format("a NumPy array", rb"\x93NUMPY", "Load it, and pass it to `Pilot`."),
    Format("a MATLAB file", rb"MATLAB \d", SAVE_AS_CSV),
    Format("an SPSS file", rb"\$FL[23]@", SAVE_AS_CSV),
    Format("a Stata file", rb"<stata_dta>", SAVE_AS_CSV),
    Format("a PDF document", rb"%PDF-", SAVE_AS_CSV),
    Format(
        "a raw array file (CEL, IDAT)", rb"\[CEL\]|@\0\0\0\x04\0\0\0|IDAT[\x01-\x03]", SUMMARISE
    ),
    Format("a VCF file", rb"##fileformat=VCF", RECODE),
    Format("a PLINK binary (bed, pgen) file", rb"\x6c\x1b[\x01-\x11]", RECODE),
    Format("a JSON file, such as BIOM", rb'\s*\{\s*"', SAVE_AS_CSV),
    Format("a web page or XML", rb"(?i)\s*<(!doctype html|html|\?xml)", SAVE_AS_CSV),
    # GEO's cells may contain carriage returns. This does not match if they are the line ends.
    Format(
        "a GEO series matrix",
        rb"(\xef\xbb\xbf)?(![^\n]*\n!|![^\r\n]*\r?\n)",
        read_rows=read_line_feed_rows,
    ),
    TEXT,
    GCT,
    GEO,
    RCC,
    Format("a SomaScan ADAT file", r"(?m)^\^HEADER", read_table=annotated_tables.read_adat),
    Format(
        "a SomaScan table",
        _match_columns(r"seq\.\d+\.\d+\tseq\.\d+\.\d+"),
        read_table=annotated_tables.read_somascan_export,
    ),
    Format(
        "a PLINK raw file",
        _match_columns("#?IID", "PAT", "MAT", "PHENOTYPE"),
        read_table=annotated_tables.read_plink_raw,
    ),
    Format(
        "a mothur shared file",
        _match_columns("label", "Group", r"num.?(Otus|ASVs|Phylos)"),
        read_table=annotated_tables.read_mothur_shared,
    ),
    Format(
        "a long Spectronaut report",
        _match_columns("R.FileName", r"(PG|PEP|EG|FG?)[._]\w+"),
        PIVOT_REMEDY,
    ),
    Format(
        "a long DIA-NN report",
        _match_columns("Run", "Precursor.Id"),
        "Give its report.pg_matrix.tsv instead.",
    ),
    Format("a long Olink report", _match_columns("SampleID", "OlinkID", "NPX"), PIVOT_REMEDY),
    Format(
        "a table below its samples' annotations",
        find_stacked_header,
        read_table=annotated_tables.read_stacked_table,
    ),
    TABLE,
]


def detect_container(file: InputFile) -> Format:
    """Return the format that the file's first bytes identify."""
    return next(
        format_
        for format_ in FORMATS
        if isinstance(format_.signature, bytes) and re.match(format_.signature, file.head)
    )


def _open_rows(file: InputFile) -> tuple[Format, Iterator[Row]]:
    """Return the format that the first rows identify, and all the non-blank rows."""
    container = _require_supported(detect_container(file), file)
    rows = container.read_rows(file)
    head = take_head(rows)
    text = "\n".join(
        f"{row.text[:SIGNATURE_CHARACTERS]}\t{row.text[-SIGNATURE_CHARACTERS:]}".lstrip(" ")
        for row in head[:SIGNATURE_ROWS]
    )

    def has_signature(format_: Format) -> object:
        if isinstance(format_.signature, str):
            return re.search(format_.signature, text, re.I)
        return callable(format_.signature) and format_.signature(head)

    return _require_supported(next(filter(has_signature, FORMATS)), file), chain(head, rows)


def _require_supported(format_: Format, file: InputFile) -> Format:
    if format_.remedy:
        remedy = USE_R if file.suffix in R_SUFFIXES else format_.remedy  # R may use bzip2 or xz
        raise InputError(f"{file.name} is {format_.name}. trainsize does not read that. {remedy}")
    return format_


def read_sheet(file: InputFile, options: ReadOptions) -> Sheet:
    format_, rows = _open_rows(file)
    if format_ is GEO:
        return Sheet(file.name, annotated_tables.read_geo_sheet(rows, file.name, options))
    header, rows = find_header(rows, file.name, options.non_feature_columns)
    table = read_table(header, rows, file.name, options, is_sheet=True)
    return Sheet(file.name, table.build_sheet(range(len(header)), options))


def read_dataset(file: InputFile, sheet_file: InputFile | None, options: ReadOptions) -> Dataset:
    """Read a table or a directory, and a sheet with a row for each of its samples."""
    cls_file = sheet_file if sheet_file and sheet_file.suffix == ".cls" else None
    sheet = read_sheet(sheet_file, options) if sheet_file and not cls_file else None
    if file.path.is_dir():
        if sheet is None:
            raise InputError(
                f"{file.name} is a directory. Give a sample sheet that lists its count files."
            )
        if options.samples_in:
            raise InputError.from_argument("samples_in", "None for a directory", options.samples_in)

        def read_file(path: Path) -> CountFile:
            return read_count_file(_open_rows(InputFile(path))[1], str(path), options.decimal)

        return read_directory(file.path, sheet, options, read_file)

    format_, rows = _open_rows(file)
    format_ = GCT if file.suffix == ".gct" else format_
    if format_ is RCC:
        raise InputError(f"{file.name} is {RCC.name}, which holds one sample. Give the directory.")
    if cls_file and format_ is not GCT:
        raise InputError(
            f"{file.name} needs a sample sheet. Only a GCT file takes a CLS as its sheet."
        )
    if format_.read_table:
        table = format_.read_table(rows, file.name, options)
    else:
        header, rows = find_header(rows, file.name, () if sheet else options.non_feature_columns)
        table = read_table(header, rows, file.name, options)
        check_not_long(table)
    if cls_file:
        annotated_tables.add_cls_annotations(table, cls_file, options.outcome[0])
    if table.sample_annotations:
        if options.samples_in == "rows":
            raise InputError.from_argument("samples_in", f"'columns' for {format_.name}", "rows")
        options = replace(options, samples_in="columns")
        sheet = sheet or _build_embedded_sheet(table, (cls_file or file).name, options)

    if sheet is None:
        expression, frame = features.split_labelled_table(table, options)
    else:
        column_names = [*sheet.frame.columns]
        column_names += [name for name in table.sample_annotations if name not in column_names]
        for name in options.outcome if table.id_column is None else ():
            find_column_index(column_names, name, sheet.name)  # reported before any id mismatch
        expression, frame = features.join_table(table, sheet, options)
    if not table.is_terminated:
        table.notes.append(Diagnostic.note("last_line_unterminated"))
    return expression.add_notes(*table.notes), frame


def _build_embedded_sheet(table: Table, name: str, options: ReadOptions) -> Sheet:
    frame = pd.DataFrame(table.sample_annotations, dtype=object)
    if list(frame.columns) == ["sample"]:
        raise InputError(f"{table.source} needs a sample sheet or a CLS file.")
    return Sheet(name, normalize_sheet(frame[frame.ne("").any(axis=1)], name, options))
