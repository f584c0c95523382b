"""Formats that mix annotations with values: GCT and CLS, ADAT, Metabolon, PLINK, mothur and GEO.

GEO's arrays hold intensities, even if they are integers.
"""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain, dropwhile, islice

import numpy as np
import pandas as pd

from trainsize.diagnostics import Diagnostic
from trainsize.errors import InputError, format_names
from trainsize.io.expression import ReadOptions
from trainsize.io.files import InputFile
from trainsize.io.numbers import NUMBER_LIKE, is_integral, parse_number
from trainsize.io.rows import Row, conform_rows, find_header, find_stacked_header, take_head
from trainsize.io.sheets import normalize_sheet
from trainsize.io.tables import Table, read_table

GCT_SIZE_COUNTS = {"#1.2": 2, "#1.3": 4}  # 1.3 adds the numbers of annotation columns and rows
GCT_MISSING = re.compile(r"-666(\.0*)?")  # cmapPy's null for annotations
PLINK_COLUMNS = re.compile(r"#?[FIS]ID|PAT|MAT|SEX|PHENOTYPE", re.I)
PLINK_MISSING = re.compile(r"[-\u2212]9(\.0*)?|\(9\)|9-")  # -9, in any spreadsheet's notation
MOTHUR_COLUMNS = re.compile(r"label|Group|num.?(Otus|ASVs|Phylos)", re.I)
SOMAMER_COLUMN = re.compile(r"seq\.\d+\.\d+", re.I)
SOMASCAN_CONTROL_SAMPLE = re.compile(r"calibrator|buffer|qc|blank", re.I)

TABLE_BEGIN = ("!series_matrix_table_begin", "!dataset_table_begin")
TABLE_END = ("!series_matrix_table_end", "!dataset_table_end")
SAMPLE_PREFIX = "!Sample_"
SEQUENCING_TYPES = {"SRA", "SAGE", "MPSS"}
CHARACTERISTICS = re.compile(r"characteristics_ch(\d)")
PAIR_SEPARATOR = re.compile(r"(?:;\s*(?=[^;:=]+[:=])|,\s*(?=[^,;:=]+: ))(?![^()]*\))")
NAMED_VALUE = re.compile(r"((?:\([^()]*\)|[^:(]|\((?![^()]*\)))+):(.*)|([^=]+)=(.*)", re.DOTALL)

Columns = dict[str, dict[int, str]]  # by column name, then by sample index


def read_gct(rows: Iterator[Row], source: str, options: ReadOptions) -> Table:
    preamble = [row.cells for row in islice(rows, 3)]
    sizes = " ".join(preamble[1]).split() if len(preamble) == 3 else []
    version = preamble[0][0] if sizes else ""
    if len(sizes) != GCT_SIZE_COUNTS.get(version) or not all(map(str.isdecimal, sizes)):
        raise InputError(
            f"{source} is not GCT, which starts with '#1.2' or '#1.3', its sizes and a header."
        )
    gene_count, sample_count, column_count, row_count = map(int, [*sizes, "1", "0"][:4])
    header = "\t".join(preamble[2]).rstrip("\t").split("\t")
    rows, start = conform_rows(rows, source, len(header)), min(1 + column_count, len(header))
    annotations = [row.cells for _, row in zip(range(row_count), rows, strict=False)]
    table = read_table(header, rows, source, options, range(1, start))
    shape = len(table.row_names), len(header) - start
    if (gene_count, sample_count) != shape:
        raise InputError(
            f"{source} declares {gene_count} genes by {sample_count} samples but holds {shape[0]} "
            f"by {shape[1]}. It is truncated, or its second line needs correcting."
        )
    table.sample_annotations = {"sample": [""] * start + header[start:]} | {
        cells[0]: [""] * start
        + ["" if GCT_MISSING.fullmatch(cell) else cell for cell in cells[start:]]
        for cells in annotations
    }
    return table


def is_numeric_cls(file: InputFile) -> bool:
    return _read_cls_lines(file)[0][0].casefold() == "#numeric"


def add_cls_annotations(table: Table, file: InputFile, label: str) -> None:
    """Add a CLS file's phenotypes to a GCT table. CLS has no ids, and follows the column order."""
    lines = _read_cls_lines(file)
    if is_numeric_cls(file):
        profiles: dict[str, list[str]] = {}
        values: list[str] = []
        for line in lines[1:]:
            if line[0].startswith("#"):
                values = profiles[" ".join(line).lstrip("# ")] = []
            else:
                values += line
        if len(profiles) == 1:
            profiles = {label: values}
    else:
        profiles = {label: _decode_classes(lines, file.name)}
    sample_count = sum(map(bool, table.sample_annotations["sample"]))
    for name, cells in profiles.items():
        if len(cells) != sample_count:
            raise InputError(
                f"{file.name} labels {len(cells)} samples, while {table.source} has "
                f"{sample_count}. They must agree."
            )
        table.sample_annotations[name] = [""] * (len(table.header) - sample_count) + cells


def _read_cls_lines(file: InputFile) -> list[list[str]]:
    lines = [line.split() for line in file.read_lines() if line.strip()]
    if len(lines) < 3 or not re.fullmatch(r"\d+|#numeric", lines[0][0], re.I):
        raise InputError(
            f"{file.name} is not CLS, which has lines of sizes, class names and labels."
        )
    return lines


def _decode_classes(lines: list[list[str]], source: str) -> list[str]:
    """Replace numeric labels by class names, if GSEA's and GenePattern's conventions agree."""
    classes, labels = " ".join(lines[1]).lstrip("# ").split(), list(chain(*lines[2:]))
    if int(lines[0][0]) != len(labels):
        raise InputError(
            f"{source} declares {lines[0][0]} samples and labels {len(labels)}. They must agree."
        )
    levels = list(dict.fromkeys(labels))
    if (
        set(levels) <= set(classes)
        or not all(map(str.isdecimal, levels))
        or len(levels) > len(classes)
    ):
        return labels
    start = 1 if len(levels) == len(classes) and "0" not in levels else 0
    if list(map(int, levels)) != list(range(start, start + len(levels))):
        raise InputError(
            f"{source} is ambiguous: its labels first appear in the order {format_names(levels)}. "
            f"GSEA assigns the names {format_names(classes)} in that order, and GenePattern by "
            "value. Write the class names in place of the numbers."
        )
    return [classes[int(label) - start] for label in labels]


def read_adat(rows: Iterator[Row], source: str, options: ReadOptions) -> Table:
    """Read SomaScan's ADAT. Rows of analyte annotations stand above the samples' header."""
    rows = dropwhile(lambda row: not row.text.startswith("^TABLE_BEGIN"), rows)
    analytes: dict[str, list[str]] = {}
    name_index, header = 0, []
    for row in islice(rows, 1, None):
        if row.cells[0]:
            header = row.cells
            break
        name_index = int(row.filled_indices[0])
        analytes[row.cells[name_index]] = row.cells[name_index + 1 :]
    if not header or "SeqId" not in analytes:
        raise InputError(
            f"{source} is an ADAT file without a complete table, which needs a ^TABLE_BEGIN line, "
            "a SeqId row and a header."
        )
    header = [*header, *[""] * name_index][:name_index]
    header += ["", *filter(None, analytes["SeqId"])]
    rows = conform_rows(rows, source, len(header))
    table = _read_somascan_samples(header, rows, source, options, set(range(name_index + 1)))
    types = enumerate(analytes.get("Type", ()), name_index + 1)
    table.control_columns = {k for k, name in types if name and "protein" not in name.casefold()}
    return table


def read_somascan_export(rows: Iterator[Row], source: str, options: ReadOptions) -> Table:
    """Read an ADAT that SomaDataIO saved as a table, with analytes named as seq.10000.28."""
    header, rows = find_header(rows, source)
    metadata = {k for k, name in enumerate(header) if not SOMAMER_COLUMN.match(name)}
    return _read_somascan_samples(header, rows, source, options, metadata)


def _read_somascan_samples(
    header: list[str], rows: Iterator[Row], source: str, options: ReadOptions, metadata: set[int]
) -> Table:
    controls: list[Row] = []

    def is_study_sample(row: Row) -> bool:
        index = header.index("SampleType")
        if is_control := SOMASCAN_CONTROL_SAMPLE.search(row.slice_cells(index, index + 1).text):
            controls.append(row)
        return not is_control

    rows = filter(is_study_sample, rows) if "SampleType" in header else rows
    table = read_table(header, rows, source, options, metadata)
    table.id_column = header.index("SampleId") if "SampleId" in header else None
    table.kind = "intensities"
    if controls:
        table.notes.append(Diagnostic.note("control_samples_dropped", count=len(controls)))
    return table


def read_stacked_table(rows: Iterator[Row], source: str, options: ReadOptions) -> Table:
    """Read a table with sample annotations above its header, as Metabolon's worksheets have."""
    head = take_head(rows)
    layout = find_stacked_header(head)
    assert layout is not None  # it is this format's signature
    stacked, header_index, name_index = layout
    start, stop = name_index + 1, max(int(row.filled_indices[-1]) + 1 for row in stacked)
    width = max(stop, int(head[header_index].filled_indices[-1]) + 1)
    header, *lines = (row.slice_cells(0, width).cells for row in (head[header_index], *stacked))
    annotations = {cells[name_index]: cells[start:stop] for cells in lines}
    # The header may hold one more annotation. Its name shares a cell, as in "Group   HMDB_ID".
    sample_cells = header[start:stop]
    if len(set(sample_cells)) < len(sample_cells):
        annotations.setdefault(
            re.split(r"\s{2,}|\n| (?=HMDB)", header[name_index])[0], sample_cells
        )
    candidates = (sample_cells, *annotations.values())
    header[start:stop] = next(
        (cells for cells in candidates if len(set(cells)) == len(cells)), sample_cells
    )
    rows = conform_rows(chain(head[header_index + 1 :], rows), source, width)
    table = read_table(header, rows, source, options, range(start))
    table.sample_annotations = {
        name: [""] * start + cells + [""] * (width - stop)
        for name, cells in ({"sample": header[start:stop]} | annotations).items()
    }
    return table


def read_plink_raw(rows: Iterator[Row], source: str, options: ReadOptions) -> Table:
    """Read the allele counts of PLINK's `--recode A` or `--export A`."""
    header, rows = find_header(rows, source, ["phenotype"])
    metadata = _find_columns(header, PLINK_COLUMNS)
    table = read_table(header, rows, source, options, metadata.values())
    phenotypes = table.column_cells[metadata.get("phenotype", 0)]
    phenotypes[:] = ["" if PLINK_MISSING.fullmatch(cell) else cell for cell in phenotypes]
    # In a case/control phenotype, coded 2/1, PLINK reads 0 as missing too.
    numbers = [parse_number(cell, table.decimal) for cell in phenotypes]
    if {number for number in numbers if number is None or not np.isnan(number)} == {0, 1, 2}:
        phenotypes[:] = [
            "" if number == 0 else cell for cell, number in zip(phenotypes, numbers, strict=True)
        ]
    table.id_column, table.kind = metadata.get("iid"), "genotypes"
    return table


def read_mothur_shared(rows: Iterator[Row], source: str, options: ReadOptions) -> Table:
    """Read mothur's shared or relabund file, which has the columns label, Group and numOtus."""
    cutoffs: set[str] = set()

    def check_cutoff(row: Row) -> Row:  # precedes the check of widths, which differ by cutoff
        cutoffs.update(filter(NUMBER_LIKE.fullmatch, row.slice_cells(0, 1).cells))
        if len(cutoffs) > 1:
            raise InputError(
                f"{source}, line {row.line}: this mothur file has OTUs at several cutoffs, "
                f"{format_names(sorted(cutoffs))}. Keep the rows of one."
            )
        return row

    head = take_head(rows)
    rows = chain(head, rows)
    if any(row.cells[0].casefold() == "label" for row in head):
        rows = map(check_cutoff, rows)
    header, rows = find_header(rows, source, ["group"])
    metadata = _find_columns(header, MOTHUR_COLUMNS)
    table = read_table(header, rows, source, options, metadata.values())
    is_counts = is_integral(np.delete(table.numbers, list(metadata.values()), axis=1))
    table.id_column, table.kind = metadata.get("group"), "counts" if is_counts else None
    return table


def _find_columns(header: list[str], pattern: re.Pattern[str]) -> dict[str, int]:
    """Map each case-folded name that matches `pattern` to its index."""
    return {
        name.casefold().lstrip("#"): k for k, name in enumerate(header) if pattern.fullmatch(name)
    }


def read_geo_table(rows: Iterator[Row], source: str, options: ReadOptions) -> Table:
    """Read the table, with the samples' descriptions as its `sample_annotations`."""

    def iter_table_rows() -> Iterator[Row]:
        for count, row in enumerate(rows):
            if not row.text.startswith(TABLE_END):
                yield row
            elif count > 1:
                return
            else:
                raise InputError(
                    f"{source} has an empty table, as RNA-seq series do. Download the counts from "
                    "the series' supplementary files on GEO, and give this file as their sample "
                    "sheet."
                )
        raise InputError(f"{source} is truncated: its table has no end line. Download it again.")

    frame, kind = _read_descriptions(rows, source)
    table = read_table(*find_header(iter_table_rows(), source), source, options)
    accessions = max(
        (cells for _, cells in frame.items()), key=lambda cells: cells.isin(table.header).sum()
    )
    frame = frame.set_axis(list(accessions))
    frame = frame[~frame.index.duplicated()].reindex(table.header, fill_value="")
    table.sample_annotations, table.kind = frame.to_dict("list"), kind
    return table


def read_geo_sheet(rows: Iterator[Row], source: str, options: ReadOptions) -> pd.DataFrame:
    return normalize_sheet(_read_descriptions(rows, source)[0], source, options)


def _read_descriptions(rows: Iterator[Row], source: str) -> tuple[pd.DataFrame, str | None]:
    """Consume `rows` up to the table. Return a row for each sample, and the kind of value."""
    preamble = []
    for row in rows:
        if row.text.startswith(TABLE_BEGIN):
            break
        if row.text.startswith(("^SERIES", "^SAMPLE", "^PLATFORM")):
            raise InputError(
                f"{source} is a GEO family SOFT file. trainsize does not read that. Download the "
                "series matrix file instead."
            )
        preamble.append(row)
    fields = _parse_sample_rows(
        [row for row in preamble if row.text.startswith(SAMPLE_PREFIX)], source
    )
    frame = _build_series_sheet(fields) if fields else _build_subset_sheet(preamble)
    if frame.empty:
        raise InputError(f"{source} describes no samples. It is truncated: download it again.")
    types = {cell for name, cells in fields if name == "type" for cell in cells}
    kind = None if types & SEQUENCING_TYPES else "intensities"
    return frame.fillna(""), kind


def _parse_sample_rows(rows: list[Row], source: str) -> list[tuple[str, list[str]]]:
    """Return each field's name and cells. A row of another width would shift its labels."""
    reference = next((row for row in rows if "geo_accession" in row.cells[0]), None)
    width = max(
        (row.filled_indices[-1] + 1 for row in ([reference] if reference else rows)), default=0
    )
    for row in rows:
        is_short = row.width < width and row.stored is None  # worksheets omit blank cells
        if is_short or any(row.cells[width:]):
            raise InputError(
                f"{source}, line {row.line}: {row.cells[0]} has {row.width - 1} cells for "
                f"{width - 1} samples. Correct that line, or download the file again."
            )
    return [(row.cells[0].removeprefix(SAMPLE_PREFIX), row.cells[1:width]) for row in rows]


def _build_series_sheet(fields: list[tuple[str, list[str]]]) -> pd.DataFrame:
    """Build a column for each characteristic, then for each of GEO's standard fields."""
    channels: dict[str, list[list[str]]] = {}
    standard: Columns = {}
    name_counts: Counter[str] = Counter()
    for name, cells in fields:
        if channel := CHARACTERISTICS.fullmatch(name):
            channels.setdefault(channel[1], []).append(cells)
        else:
            standard[_make_unique(name.removesuffix("_ch1"), name_counts)] = dict(enumerate(cells))
    columns = _merge_channels({key: _parse_characteristics(rows) for key, rows in channels.items()})
    existing = {name.casefold() for name in columns}
    for name, values in standard.items():
        columns[f"Sample_{name}" if name.casefold() in existing else name] = values
    frame = pd.DataFrame(columns, dtype=str).sort_index().fillna("")
    return frame[frame.ne("").any(axis=1)]


def _parse_characteristics(rows: list[list[str]]) -> Columns:
    """Assign each cell by the name in it, since a row may mix characteristics."""
    columns: Columns = {}
    spellings: dict[str, str] = {}
    name_counts: dict[int, Counter[str]] = {}
    unnamed_counts: Counter[str] = Counter()
    for cells in rows:
        unnamed: dict[int, str] = {}
        for sample, cell in enumerate(cells):
            for part in PAIR_SEPARATOR.split(cell.strip("; ")):
                if match := NAMED_VALUE.fullmatch(part):
                    name, value = (text.strip() for text in match.groups() if text is not None)
                    name = spellings.setdefault(name.casefold(), name)
                    name = _make_unique(name, name_counts.setdefault(sample, Counter()))
                    columns.setdefault(name, {})[sample] = value
                elif part:
                    unnamed[sample] = part
        if unnamed:
            columns[_make_unique("characteristics", unnamed_counts)] = unnamed
    return columns


def _merge_channels(channels: dict[str, Columns]) -> Columns:
    """Resolve a name that is on both channels to the one that is not a common reference."""
    merged: Columns = {}
    for name in (name for columns in channels.values() for name in columns):
        versions = {
            f"{name}_ch{key}": columns[name] for key, columns in channels.items() if name in columns
        }
        varying = [cells for cells in versions.values() if len(set(cells.values())) > 1]
        merged[name] = [*varying, *versions.values()][0]
        if len(versions) > 1:
            merged |= versions
    return merged


def _make_unique(name: str, counts: Counter[str]) -> str:
    """Number repeats as R does: name, name.1, name.2."""
    counts[name] += 1
    return name if counts[name] == 1 else f"{name}.{counts[name] - 1}"


def _build_subset_sheet(rows: list[Row]) -> pd.DataFrame:
    """Read a DataSet's SUBSET blocks, each of which lists the samples with one level."""
    blocks: list[dict[str, str]] = [{}]
    for line in (row.cells[0] for row in rows):
        if line.startswith("^"):
            blocks.append({})
        key, _, value = line.partition("=")
        blocks[-1][key.strip()] = value.strip()
    columns: dict[str, dict[str, str]] = {}
    for block in blocks:
        if "!subset_type" in block:
            samples = map(str.strip, block.get("!subset_sample_id", "").split(","))
            cells = dict.fromkeys(samples, block.get("!subset_description", ""))
            columns.setdefault(block["!subset_type"], {}).update(cells)
    return pd.DataFrame(columns).reset_index(names="geo_accession", allow_duplicates=True)
