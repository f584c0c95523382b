"""A directory with a count file for each sample.

The files may come from HTSeq, STAR, featureCounts, Salmon, kallisto, RSEM or NanoString's nCounter.
"""

import os
import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd

from trainsize.arrays import Array
from trainsize.diagnostics import Diagnostic
from trainsize.errors import InputError, format_names
from trainsize.io import platforms, sheets
from trainsize.io.expression import Expression, ReadOptions, to_name_array
from trainsize.io.features import note_controls
from trainsize.io.numbers import NUMBER_LIKE, is_integral
from trainsize.io.platforms import classify_measure
from trainsize.io.rows import Row, conform_rows, take_head
from trainsize.io.sample_ids import ALIGNMENT_SUFFIX, check_unique_ids
from trainsize.io.sheets import Dataset, IdCandidate, Sheet
from trainsize.io.tables import Table, read_table
from trainsize.limits import check_memory

SEARCH_PATTERNS = ("*", "*/*", "*/*/*")
RAW_ARRAY_FILE = re.compile(r"\.(cel|idat)(\.gz)?$", re.I)
SEQUENCE_FILE = r"\.(?:fastq|fq|bam|cram)(?:\.gz)?$"  # sheets list these too
# The endings of the tools' count files, with genes before transcripts.
TOOL_ENDINGS = [
    r"quant\.genes\.sf",
    r"quant\.sf",
    r"abundance\.tsv",
    r"genes\.results",
    r"isoforms\.results",
    r"ReadsPerGene\.out\.tab",
    r"star_gene_counts\.tsv",
    r"\.rcc(\.txt)?",
]
GENERIC_ENDINGS = [r"counts?(\.(txt|tsv|csv|tab))?", r"\.(txt|tsv|csv|tab|out|htseq|sf)"]
GENE_COLUMN = re.compile(r"|(gene|feature|target|transcript)?[_. ]?(id|name)?s?", re.I)
STAR_HEADER = ["gene", "unstranded", "stranded_first", "stranded_second"]
MIN_STRANDED_FRACTION = 0.8  # of the reads on one strand; an unstranded library has 0.5
RCC_RUN_ATTRIBUTES = ("Date", "GeneRLF", "CartridgeID", "ScannerID")
PLEXSET_CLASS = re.compile(r"Endogenous\ds")


@dataclass(frozen=True)
class CountFile:
    """One sample's values, with shape (n_genes, 1), or (n_genes, 3) for STAR's strands.

    `holds_counts` is false for, say, FPKM. `skipped_rows` are those above the first gene, and
    `attributes` describe the run.
    """

    name: str
    genes: list[str]
    values: Array
    holds_counts: bool
    is_terminated: bool = True
    skipped_rows: list[Row] = field(default_factory=list)
    controls: list[str] = field(default_factory=list)
    attributes: dict[str, str] = field(default_factory=dict)


FileReader = Callable[[Path], CountFile]


def read_directory(
    directory: Path, sheet: Sheet, options: ReadOptions, read_file: FileReader
) -> Dataset:
    """Join by gene the files that `sheet` lists, or else those whose paths contain its ids."""
    paths = sorted(path for pattern in SEARCH_PATTERNS for path in directory.glob(pattern))
    paths = [path for path in paths if _is_file(path) and not path.name.startswith(".")]
    if listed_paths := _find_listed_files(directory, paths, sheet):
        return _read_listed_files(directory, listed_paths, sheet, options, read_file)
    sheet_path = Path(sheet.name).resolve()
    paths = [path for path in paths if path.resolve() != sheet_path]
    files = _find_count_files(directory, paths)
    # An unsupported format, such as a 10x matrix or a CEL file, raises an error that names it.
    for path in paths:
        if ".mtx" in path.suffixes or (not files and RAW_ARRAY_FILE.search(path.name)):
            read_file(path)
    if not files:
        raise InputError(
            f"Found no count files in {directory}. List each sample's file in a sheet column."
        )
    match = sheets.find_best_match([IdCandidate(list(files), 0)], str(directory), sheet, options)
    names = [match.candidate.names[index] for index in match.pairs]
    expression, attributes = _join_files(
        directory, [files[name] for name in names], names, read_file
    )
    expression, frame = sheets.attach_sheet(
        expression.add_notes(*match.note_unpaired()), sheet, match, options
    )
    return expression, sheets.append_columns(frame, attributes)


def _is_file(path: Path) -> bool:
    return os.path.isfile(path)  # noqa: PTH113, as Path.is_file fails on a cell too long for a name


def _find_listed_files(directory: Path, paths: list[Path], sheet: Sheet) -> list[Path]:
    """Return the files in the sheet's column of paths or file names, or [] if it has none."""
    name_counts = Counter(path.name for path in paths)
    by_name = {path.name: path for path in paths if name_counts[path.name] == 1}

    def locate_file(cell: str) -> Path:
        return (
            directory / cell if _is_file(directory / cell) else by_name.get(cell, directory / cell)
        )

    columns = [
        list(map(locate_file, cells))
        for _, cells in sheet.frame.items()
        if not cells.str.contains(SEQUENCE_FILE).any()
    ]
    files = max(columns, key=lambda column: sum(map(_is_file, set(column))), default=[])
    absent = [os.path.relpath(path, directory) for path in files if not _is_file(path)]
    if 0 < len(absent) < len(files):
        raise InputError(
            f"{sheet.name} must list a count file in {directory} for each sample: found no "
            f"{format_names(absent)}."
        )
    return [] if absent else files


def _read_listed_files(
    directory: Path, paths: list[Path], sheet: Sheet, options: ReadOptions, read_file: FileReader
) -> Dataset:
    names = [os.path.relpath(path, directory) for path in paths]
    frame, notes = sheets.merge_repeated_rows(sheet, names, options)
    rows = np.flatnonzero(~pd.Index(names).duplicated())
    frame = frame.iloc[rows]
    id_columns = Sheet(sheet.name, frame).get_id_columns(options)
    samples = list(max(id_columns, key=lambda cells: cells.is_unique))
    check_unique_ids(samples, sheet.name)
    expression, attributes = _join_files(
        directory, [paths[row] for row in rows], samples, read_file
    )
    return expression.add_notes(*notes), sheets.append_columns(frame, attributes)


def _find_count_files(directory: Path, paths: list[Path]) -> dict[str, Path]:
    """Select the count files among logs and other outputs, by path without the common ending."""
    by_name = {path.relative_to(directory).as_posix(): path for path in paths}

    def select_by_ending(ending: str) -> dict[str, Path]:
        pattern = re.compile(rf"[._/-]?{ending}(\.gz)?$", re.I)
        stems = {name: pattern.sub("", name) for name in by_name if pattern.search(name)}
        counts = Counter(stems.values())
        return {stem if counts[stem] == 1 else name: by_name[name] for name, stem in stems.items()}

    tool_files = max(map(select_by_ending, TOOL_ENDINGS), key=len)
    selections = (tool_files, *map(select_by_ending, GENERIC_ENDINGS))
    return next((files for files in selections if len(files) > 1), {})


def _join_files(
    directory: Path, paths: list[Path], samples: list[str], read_file: FileReader
) -> Dataset:
    """Return the files' values in the first one's gene order, and their attributes."""
    first = read_file(paths[0])
    check_memory(len(paths), len(first.genes))
    files = [first]
    for path in paths[1:]:
        files.append(_align_genes(read_file(path), first, directory))
    strand, strand_notes = _select_strand(files)
    notes = [Diagnostic.note("count_files_joined", count=len(files)), *strand_notes]
    notes += note_controls(first.controls)
    if unterminated := [
        name for name, file in zip(samples, files, strict=True) if not file.is_terminated
    ]:
        notes.append(Diagnostic.note("last_line_unterminated", samples=unterminated))
    expression = Expression(
        np.array([file.values[:, strand] for file in files]),
        to_name_array(samples),
        to_name_array(first.genes),
        tuple(notes),
        kind="counts" if all(file.holds_counts for file in files) else None,
        sources=tuple(paths),
        owns_values=True,
    )
    return expression, pd.DataFrame([file.attributes for file in files], dtype=object).fillna("")


def _align_genes(file: CountFile, reference: CountFile, directory: Path) -> CountFile:
    genes = reference.genes
    if file.genes == genes:
        return replace(file, genes=genes)  # so that only one list stays in memory
    actual, expected = Counter(file.genes), Counter(genes)
    # Without a header, a first gene whose count is invalid was taken for the header.
    for suspect, absent in ((file, expected - actual), (reference, actual - expected)):
        for row in (row for row in suspect.skipped_rows if row.cells[0] in absent):
            raise InputError(
                f"{suspect.name}, line {row.line} ({row.cells[0]!r}): "
                f"{' '.join(row.cells[1:])!r} is not a number. Correct it."
            )
    repeated = [name for name, count in actual.items() if count > 1]
    if mismatched := list((actual - expected) + (expected - actual)) or repeated:
        names = " and ".join(os.path.relpath(item.name, directory) for item in (file, reference))
        raise InputError(
            f"{names} differ in their genes ({format_names(mismatched, 3)}). One is truncated, or "
            "they were counted against different annotations."
        )
    return replace(file, genes=genes, values=file.values[pd.Index(file.genes).get_indexer(genes)])


def _select_strand(files: list[CountFile]) -> tuple[int, list[Diagnostic]]:
    """Select STAR's column: a stranded one only if every library has that strandedness."""

    def compute_forward_fraction(file: CountFile) -> float:
        is_gene = [not name.startswith("N_") for name in file.genes]
        _, forward, reverse = np.nansum(file.values[is_gene], axis=0)
        return forward / (forward + reverse) if forward + reverse else 0.5

    if any(file.values.shape[1] == 1 for file in files):
        return 0, []
    forward = np.array(list(map(compute_forward_fraction, files)))
    for index, strand, fractions in ((1, "forward", forward), (2, "reverse", 1 - forward)):
        if (fractions > MIN_STRANDED_FRACTION).all():
            return index, [Diagnostic.note("star_stranded_counts_used", strand=strand)]
    return 0, [Diagnostic.note("star_unstranded_counts_used")]


def read_count_file(rows: Iterator[Row], source: str, decimal: str | None = None) -> CountFile:
    rows = (row for row in rows if not row.is_comment)
    head = take_head(rows)
    if head and head[0].cells[0] == "<Header>":
        return _read_rcc(chain(head, rows), source)
    start = next((k for k, row in enumerate(head) if _is_gene_row(row.cells)), None)
    if start is None:
        raise InputError(f"{source} holds no table of counts.")
    widths = [max(row.filled_indices, default=0) + 1 for row in head]  # ignores trailing delimiters
    above = [row.cells[:width] for row, width in zip(head[:start], widths, strict=False)]
    header = _build_header(above, head[start].cells[: max(widths)])
    rows = conform_rows(chain(head[start:], rows), source, len(header))
    table = read_table(header, rows, source, ReadOptions(decimal=decimal))
    columns, is_declared = _find_count_columns(table)
    values, _ = table.extract_values(range(len(table.row_names)), columns)
    is_unnamed = classify_measure(header[columns[0]]) is platforms.UNKNOWN
    holds_counts = is_declared or (is_unnamed and is_integral(values))
    return CountFile(
        source, table.row_names, values, holds_counts, table.is_terminated, head[:start]
    )


def _find_count_columns(table: Table) -> tuple[list[int], bool]:
    """Return the columns to read, and whether the header declares them to be counts."""
    keys = [name.casefold() for name in table.header]
    if set(STAR_HEADER[1:]) <= set(keys):
        return [keys.index(name) for name in STAR_HEADER[1:]], True
    numeric = [k for k in range(1, len(keys)) if k not in table.text_columns]
    if "length" in keys[:-1] and ("chr" in keys or keys[-2] == "length"):
        # featureCounts writes any extra attributes between Length and the samples.
        after = [
            k
            for k in numeric
            if k > keys.index("length") and not np.isnan(table.numbers[:, k]).all()
        ]
        numeric = [k for k in after if ALIGNMENT_SUFFIX.search(keys[k])] or after
        if len(numeric) == 1:
            return numeric, True
    if named := [k for k in range(1, len(keys)) if classify_measure(keys[k]) is platforms.COUNTS]:
        return named[:1], True
    if len(numeric) != 1:
        cause = "several columns that could be counts. Rename one 'count'"
        raise InputError(f"{table.source} has {cause if numeric else 'no column of counts'}.")
    return numeric, False


def _is_gene_row(cells: list[str]) -> bool:
    return not GENE_COLUMN.fullmatch(cells[0]) and any(
        cell == "NA" or NUMBER_LIKE.fullmatch(cell) for cell in cells[1:]
    )


def _build_header(above: list[list[str]], first_gene: list[str]) -> list[str]:
    """Select or create the header. STAR and HTSeq write none, and R's is one cell short."""
    width = len(first_gene)
    candidates = [["", *cells] if len(cells) == width - 1 else cells for cells in above]
    if candidates := [cells for cells in candidates if len(cells) >= width]:
        named = [cells for cells in candidates if platforms.COUNTS in map(classify_measure, cells)]
        return (named or candidates)[-1]
    if first_gene[0] == "N_unmapped" and width == len(STAR_HEADER):
        return STAR_HEADER
    return [f"column {k + 1}" for k in range(width)]


def _read_rcc(rows: Iterator[Row], source: str) -> CountFile:
    """Read a NanoString RCC file, keeping its endogenous and housekeeping probes."""
    sections: dict[str, list[Row]] = {}
    section: list[Row] = []
    for row in rows:
        if row.text.startswith("<"):
            section = sections[row.cells[0]] = []
        else:
            section.append(row)
    summary = sections.get("<Code_Summary>", [])
    header = list(filter(None, summary[0].cells)) if summary else []
    if "</Code_Summary>" not in sections or not {"CodeClass", "Name", "Count"} <= set(header):
        raise InputError(
            f"{source} is a NanoString RCC file without a complete Code_Summary of CodeClass, Name "
            "and Count. It is truncated or damaged."
        )
    table = read_table(
        header, conform_rows(iter(summary[1:]), source, len(header)), source, ReadOptions()
    )
    classes, names = (table.get_cells(header.index(name)) for name in ("CodeClass", "Name"))
    if any(map(PLEXSET_CLASS.fullmatch, classes)):
        raise InputError(
            f"{source} is a NanoString PlexSet file, which holds eight samples. Export the counts "
            "from nSolver as one table."
        )
    is_control = np.array([bool(platforms.CONTROL_CLASS.fullmatch(name)) for name in classes], bool)
    values, _ = table.extract_values(np.flatnonzero(~is_control).tolist(), [header.index("Count")])
    lines = chain(sections.get("<Sample_Attributes>", ()), sections.get("<Lane_Attributes>", ()))
    attributes = {
        key: " ".join(cells).strip()
        for key, *cells in (row.cells for row in lines)
        if key in RCC_RUN_ATTRIBUTES
    }
    probes = to_name_array(names)
    return CountFile(
        source,
        list(probes[~is_control]),
        values,
        True,
        controls=list(probes[is_control]),
        attributes=attributes,
    )
