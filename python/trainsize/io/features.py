"""Separate a table's features from its annotations and controls, with samples on either axis."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from trainsize.arrays import Array
from trainsize.diagnostics import Diagnostic
from trainsize.errors import InputError, format_names
from trainsize.io import platforms, sheets
from trainsize.io.expression import (
    Expression,
    ReadOptions,
    find_column_index,
    fold_names,
    to_name_array,
)
from trainsize.io.numbers import UNAMPLIFIED, is_integral
from trainsize.io.platforms import Measure, Platform, classify_measure, normalize_name
from trainsize.io.sample_ids import ID_COLUMN, is_row_numbers, make_row_numbers, split_words
from trainsize.io.sheets import Dataset, IdCandidate, IdMatch, Sheet
from trainsize.io.tables import Table

# nf-core and tximport write counts and TPM under the same header, so only the file name differs.
COUNT_ESTIMATORS = {"salmon", "kallisto", "rsem", "tximport", "txi", "est", "expected"}
# qPCR software exports delta Ct and relative quantities under the same header and markers.
MIN_MEDIAN_CT, MIN_MEDIAN_CT_WITH_MARKER, MAX_CT = 15, 10, 50
UNAMPLIFIED_CODES = [99, 999, 9999]
METABOLON_ID_COLUMN = "parent_sample_name"
BETA_OFFSET = 100  # Illumina's definition of beta, for array signals
ID_ANNOTATION = re.compile(r".*(id|identifier|name|title|accession)", re.I)
PATIENT_COLUMN = re.compile(r"(patient|subject|donor|participant|individual)[_. ]?(id|no)?", re.I)
SUMMARY_ROW = re.compile(r"((grand )?totals?|sum|mean|average|median):?", re.I)
ACCOUNTING_NEGATIVE = re.compile(r"\([\d.,]+\)|\d+[.,]\d+-")
MAX_CATEGORY_LEVELS = 10
MAX_TYPO_FRACTION = 0.25  # a column with more text holds codes
MAX_COLUMNS_SAMPLED = 200
MIN_COUNTER_LENGTH = 8  # a gene's counts increase over so many samples with probability 1/40,000


def join_table(table: Table, sheet: Sheet, options: ReadOptions) -> Dataset:
    """Join `sheet` to whichever axis of `table` holds its ids."""
    candidates = [] if options.samples_in == "rows" else _list_header_candidates(table)
    if options.samples_in != "columns":
        candidates += [
            IdCandidate(cells, k, table.header[k]) for k, cells in table.column_cells.items()
        ]
    match = sheets.find_best_match(candidates, table.source, sheet, options)
    indices, id_column = list(match.pairs), match.candidate.column
    if id_column is None:
        expression = _extract_sample_columns(table, match)
        annotations = {
            table.row_names[row]: table.row_cells[row] for row in sorted(table.text_rows)
        }
        metadata = pd.DataFrame(
            annotations | table.sample_annotations, range(len(table.header)), dtype=object
        )
        metadata = sheets.normalize_sheet(metadata.iloc[indices], table.source, options)
    else:
        sheet_names = fold_names(sheet.frame.columns)
        expression, metadata = _extract_sample_rows(
            table, indices, match.candidate.names, id_column, options, sheet_names
        )
        expression = expression.add_notes(*match.note_unpaired(table.text_rows))
    expression, frame = sheets.attach_sheet(expression, sheet, match, options)
    return expression, sheets.append_columns(frame, metadata)


def split_labelled_table(table: Table, options: ReadOptions) -> Dataset:
    """Split a table that holds its outcome, as a column or as a row."""
    label = options.outcome[0].strip().casefold()
    if label in fold_names(table.header):
        id_column = _find_id_column(table, options)
        row_count = len(table.row_names)
        samples = make_row_numbers(row_count) if id_column is None else table.get_cells(id_column)
    elif label in fold_names(table.row_names):
        table, id_column = table.transpose(), None
        samples = table.row_names
    else:
        raise InputError(
            f"{table.source} has no column {options.outcome[0]!r}; its first columns are "
            f"{format_names(table.header)}. If the outcome is in a sample sheet, give that too."
        )
    rows = table.numeric_rows
    while rows and SUMMARY_ROW.fullmatch(name := table.row_names[rows[-1]]):
        table.notes.append(Diagnostic.note("summary_row_ignored", name=name))
        rows.pop()
    return _extract_sample_rows(table, rows, samples, id_column, options)


def _declare_kind(
    expression: Expression,
    markers: Array | None,
    table: Table,
    platform: Platform,
    is_qpcr: bool = False,
) -> Expression:
    """Set `kind` and `below_limit` from the format, the platform and the cells' `markers`."""
    values, kind = expression.values, table.kind or expression.kind or platform.kind
    if platform is platforms.NANOSTRING and not is_integral(values):
        kind = None  # normalised, and possibly logged
    is_qpcr |= platform is platforms.QPCR or "qpcr" in split_words(Path(table.source).name)
    has_marker = markers is not None and (markers == UNAMPLIFIED).any()
    if kind is None and (is_qpcr or has_marker):
        observed = values[~np.isnan(values) & ~np.isin(values, UNAMPLIFIED_CODES)]
        min_median = MIN_MEDIAN_CT_WITH_MARKER if has_marker else MIN_MEDIAN_CT
        # The upper decile, since a row of totals may still be among the values.
        median, upper_decile = np.quantile(observed, [0.5, 0.9]) if len(observed) else (0, 0)
        kind = "ct" if median >= min_median and upper_decile <= MAX_CT else None
    below_limit = None if markers is None else markers > 0
    if platform.zero_is_undetected and kind == "intensities" and (is_zero := values == 0).any():
        values[is_zero] = np.nan
        below_limit = is_zero if below_limit is None else below_limit | is_zero
        note = Diagnostic.note("zeros_read_as_undetected", count=int(is_zero.sum()))
        expression = expression.add_notes(note)
    return replace(expression, kind=kind, below_limit=below_limit, owns_values=True)


def _note_text_rows(table: Table) -> list[Diagnostic]:
    names = [table.row_names[row] for row in sorted(table.text_rows)]
    return [Diagnostic.note("text_rows_ignored", samples=names, count=len(names))] if names else []


def note_controls(names: Sequence[str]) -> list[Diagnostic]:
    note = Diagnostic.note("control_features_dropped", count=len(names), features=list(names[:5]))
    return [note] if len(names) else []


def _note_annotation_columns(names: list[str], may_hold_ids: bool = False) -> list[Diagnostic]:
    if may_hold_ids:  # as in PT000.Detection, which reports must be able to omit
        return [Diagnostic.note("sample_columns_ignored", samples=names, count=len(names))]
    note = Diagnostic.note("annotation_columns_ignored", count=len(names), columns=names)
    return [note] if names else []


# Samples in columns


def _list_header_candidates(table: Table) -> list[IdCandidate]:
    """List the header, and the rows of text and annotations that could hold the ids instead."""
    names = [name for name in table.header if name]
    has_subheader = len(set(names)) < len(names) and 0 in table.text_rows
    rows = [table.row_cells[row] for row in sorted(table.text_rows)]
    rows += [
        cells for name, cells in table.sample_annotations.items() if ID_ANNOTATION.fullmatch(name)
    ]
    return [
        IdCandidate(_join_subheader(table) if has_subheader else table.header),
        *(IdCandidate(cells) for cells in rows if len(set(cells)) > sum(map(bool, cells)) / 2),
    ]


def _join_subheader(table: Table) -> list[str]:
    if 0 not in table.text_rows:
        return table.header
    return [" ".join(pair) for pair in zip(table.header, table.row_cells[0], strict=True)]


def _extract_sample_columns(table: Table, match: IdMatch) -> Expression:
    columns, names = list(match.pairs), _join_subheader(table)
    ids = [match.sheet_ids.iloc[row] if match.is_nested else "" for row in match.pairs.values()]
    measure = platforms.find_common_measure([names[column] for column in columns], ids)
    platform = platforms.detect_platform(
        name for k, name in enumerate(table.header) if k not in match.pairs
    )
    if measure is not platforms.UNKNOWN:  # the columns' names override the platform's default
        platform = platform._replace(kind=None)
    if measure is platforms.LFQ:
        platform = platform._replace(zero_is_undetected=True)

    annotations = _find_annotation_columns(table, match, names, measure)
    annotation_names = [table.header[column] for column in sorted(annotations - {0})]
    notes = _note_annotation_columns(
        annotation_names, not all(map(_describes_features, annotation_names))
    )
    if annotations and measure is not platforms.UNKNOWN and match.is_nested:
        notes.append(Diagnostic.note("measure_selected", measure=measure.name))
    notes += [*match.note_unpaired(annotations), *_note_text_rows(table)]

    features = to_name_array(_get_feature_names(table, match, platform))
    is_control = _find_control_rows(table, features, match.pairs)
    notes += note_controls(list(features[is_control]))
    rows = [row for row in table.numeric_rows if not is_control[row]]
    values, markers = table.extract_values(rows, columns, transpose=True)
    kind = measure.kind or _infer_kind_from_names(table, columns, measure)
    if measure is platforms.METHYLATED and (partners := _find_unmethylated(table, names, columns)):
        unmethylated, _ = table.extract_values(rows, partners, transpose=True)
        is_array = bool(re.search("signal|intensity", names[columns[0]], re.I))
        _convert_to_beta(values, unmethylated, BETA_OFFSET if is_array else 0)
        notes.append(Diagnostic.note("beta_values_computed"))
        kind, markers = "proportions", None
    samples = to_name_array(match.candidate.names)[columns]
    expression = Expression(values, samples, features[rows], tuple(notes), kind)
    is_qpcr = measure is platforms.CYCLES and match.is_nested  # CT_1 may be a control's id
    return _declare_kind(expression, markers, table, platform, is_qpcr)


def _infer_kind_from_names(table: Table, columns: list[int], measure: Measure) -> str | None:
    file_name = Path(table.source).name
    if measure is not platforms.UNKNOWN:
        return None
    if (
        COUNT_ESTIMATORS & set(split_words(file_name))
        and classify_measure(file_name) is platforms.COUNTS
    ):
        return "counts"
    is_run = platforms.MASS_SPECTROMETRY_RUN.fullmatch
    return "intensities" if all(is_run(table.header[column]) for column in columns) else None


def _find_unmethylated(table: Table, names: list[str], columns: list[int]) -> list[int]:
    """Return the unmethylated column of each methylated one, or [] if the table has none."""

    def strip_channel(name: str) -> str:
        pattern = f"{platforms.UNMETHYLATED.pattern}|{platforms.METHYLATED.pattern}"
        return re.sub(rf"\b({pattern})\b", "", normalize_name(name))

    partners = {
        strip_channel(name): index
        for index, name in enumerate(names)
        if re.search(rf"\b({platforms.UNMETHYLATED.pattern})\b", normalize_name(name))
    }
    keys = [strip_channel(names[column]) for column in columns]
    unpaired = [names[k] for k, key in zip(columns, keys, strict=True) if key not in partners]
    if partners and unpaired:
        raise InputError(
            f"{table.source} has no unmethylated signal for {format_names(unpaired)}, so its beta "
            "values cannot be computed."
        )
    return [partners[key] for key in keys] if partners else []


def _convert_to_beta(methylated: Array, unmethylated: Array, offset: float) -> None:
    """Overwrite both arrays, leaving beta in `methylated`. It is NaN where there is no signal."""
    methylated.clip(0, out=methylated)  # background subtraction can leave negative signals
    total = unmethylated.clip(0, out=unmethylated)
    total += methylated
    total[total == 0] = np.nan
    total += offset
    methylated /= total


def _get_feature_names(table: Table, match: IdMatch, platform: Platform) -> list[str]:
    """Return the first column, unless it holds a sample, row numbers or classes of features."""
    for column in sorted(table.text_columns):
        if re.fullmatch(platform.feature_column or "(?!)", normalize_name(table.header[column])):
            cells = zip(table.column_cells[column], table.row_names, strict=True)
            return [cell or first_cell for cell, first_cell in cells]
    is_sample = 0 in match.pairs
    columns = sorted(table.text_columns)
    if not is_sample and not is_row_numbers(table.row_names):
        columns.insert(0, 0)
    for column in columns:
        if not _is_categorical(table.column_cells[column]):
            return table.column_cells[column]
    return make_row_numbers(len(table.row_names)) if is_sample else table.row_names


def _find_control_rows(table: Table, features: Array, sample_columns: Collection[int]) -> Array:
    """Flag decoys, contaminants and control probes, by their ids or by a column of classes."""
    is_control = _match_control_ids(features)
    for column, name in enumerate(map(normalize_name, table.header)):
        if column in sample_columns:
            continue
        if platforms.CONTROL_FLAG_COLUMN.fullmatch(name):
            is_control |= np.isin(table.get_cells(column), ["+", "True", "TRUE"])
        elif name in ("control type", "controltype"):  # Agilent: 0 for a gene, else 1 or -1
            is_control |= np.isin(table.get_cells(column), ["1", "-1", "pos", "neg"])
        elif column in table.text_columns and name.startswith(("protein", "pg protein")):
            is_control |= _match_control_ids(table.column_cells[column])
        elif column in table.text_columns:
            # Outside NanoString's classes, "positive" may be an ion mode, and "binding" a function.
            cells = table.column_cells[column]
            if any(level.startswith("Endogenous") for level in set(cells)):
                pattern = platforms.CONTROL_CLASS
            elif platforms.CONTROL_CLASS_COLUMN.fullmatch(name):
                pattern = platforms.EXPLICIT_CONTROL_CLASS
            else:
                continue
            is_control |= np.isin(cells, list(filter(pattern.fullmatch, set(cells))))
    return is_control


def _match_control_ids(names: Iterable[str]) -> Array:
    return np.array([platforms.CONTROL_ID.match(name) is not None for name in names], bool)


def _find_annotation_columns(
    table: Table, match: IdMatch, names: list[str], measure: Measure
) -> set[int]:
    """Find the unpaired columns that are not samples: text, feature metadata or other measures."""
    counts = Counter(match.candidate.names)
    is_variant = platforms.SECONDARY_WORDS.intersection
    return {
        column
        for column, name in enumerate(names)
        if column not in match.pairs
        and (
            column in table.column_cells
            or _describes_features(table.header[column])
            or counts[match.candidate.names[column]] > 1
            or classify_measure(name) is not measure
            or (measure is not platforms.UNKNOWN and is_variant(split_words(name)))
            or np.isnan(table.numbers[:, column]).all()
        )
    }


def _describes_features(column_name: str) -> bool:
    return platforms.FEATURE_ANNOTATION.fullmatch(normalize_name(column_name)) is not None


def _is_categorical(cells: Sequence[str]) -> bool:
    return len(set(cells)) <= min(MAX_CATEGORY_LEVELS, len(cells) / 4)


# Samples in rows


def _extract_sample_rows(
    table: Table,
    rows: list[int],
    samples: Sequence[str],
    id_column: int | None,
    options: ReadOptions,
    sheet_names: set[str] | None = None,
) -> Dataset:
    """Split `rows` into the features and a sheet of all other columns.

    `sheet_names` are the case-folded column names of a separate sheet.
    """
    keys = [name.casefold() for name in table.header]
    requested_names, included_names = options.non_feature_columns, fold_names(options.include)
    # A numeric copy of the sheet's label stays among the features, for the leakage check to reject.
    if sheet_names is not None and len(options.outcome) == 1:
        requested_names -= fold_names(options.outcome)
        sheet_names = sheet_names - fold_names(options.outcome)
    requested = {k for k, key in enumerate(keys) if k == id_column or key in requested_names}
    non_numeric = (
        table.text_columns
        | _find_coded_columns(table)
        | _find_bookkeeping_columns(table, id_column)
    )
    annotations = {
        k
        for k, key in enumerate(keys)
        if k not in requested
        and key not in included_names
        and (k in non_numeric or key in (sheet_names or ()) or ID_COLUMN.fullmatch(key))
    }
    metadata = requested | annotations
    controls = table.control_columns | {
        k for k, name in enumerate(table.header) if platforms.CONTROL_ID.match(name)
    }
    controls = {k for k in controls - metadata if keys[k] not in included_names}
    features = [k for k in range(len(keys)) if k not in metadata and k not in controls]
    if not features:
        raise InputError(f"{table.source} has no numeric column that could be a feature.")

    header = to_name_array(table.header)
    notes = (
        *_note_text_rows(table),
        *_note_annotation_columns(list(header[sorted(annotations)])),
        *note_controls(list(header[sorted(controls)])),
    )
    remedy = "Correct it, leave it blank, or name it in `exclude` if it is not a gene."
    values, markers = table.extract_values(rows, features, remedy)
    expression = Expression(
        values, to_name_array(samples)[rows], header[features], notes, may_hold_metadata=True
    )
    # Other platforms' column names, such as CT or biochemical, may be clinical here.
    platform = Platform(kind="intensities" if METABOLON_ID_COLUMN in keys else None)
    sheet = table.build_sheet(sorted(metadata), options).iloc[rows]
    return _declare_kind(expression, markers, table, platform), sheet


def _find_id_column(table: Table, options: ReadOptions) -> int | None:
    if options.sample_id is not None:
        return find_column_index(table.header, options.sample_id, table.source)
    if table.id_column is not None:  # replicates share an id, and are then numbered
        cells = table.get_cells(table.id_column)
        return table.id_column if len(set(cells)) == len(cells) else None
    if _starts_with_ids(table) and table.header[0].casefold() not in options.analysis_columns:
        return 0
    for index in sorted(table.column_cells, key=lambda k: k == 0):  # row numbers come last
        name, cells = table.header[index], table.column_cells[index]
        is_unique = len(set(cells) - {""}) == len(cells)
        if is_unique and ID_COLUMN.fullmatch(name) and name not in options.include:
            return index
    return None


def _starts_with_ids(table: Table) -> bool:
    """Test the first column. Patients and categories may repeat; other repeats are an error."""
    name, cells = table.header[0], [table.row_names[row] for row in table.numeric_rows]
    if is_row_numbers(cells) or (PATIENT_COLUMN.fullmatch(name) and len(set(cells)) < len(cells)):
        return False
    return bool(ID_COLUMN.fullmatch(name)) or (
        0 in table.text_columns and not _is_categorical(cells)
    )


def _find_bookkeeping_columns(table: Table, id_column: int | None) -> set[int]:
    """Find a leading counter, and the constants around an id column that is not the first."""
    rows, columns = table.numeric_rows, set()
    first = table.numbers[rows, 0]
    if len(rows) >= MIN_COUNTER_LENGTH and is_integral(first) and np.all(np.diff(first) > 0):
        columns.add(0)
    for column in range(len(table.header) if id_column and rows and table.id_column is None else 0):
        values = table.numbers[rows, column]
        if values[0] and np.all(values == values[0]):
            columns.add(column)
        elif column not in table.column_cells:
            break
    return columns


def _find_coded_columns(table: Table) -> set[int]:
    """Find the columns that mix digits with codes, such as stages 3 and 4a, or 0 and R175H.

    A gene with one invalid cell, or with (1.5) for -1.5, is not among them, so it raises an error.
    """
    if not table.invalid_cells:
        return set()
    numeric = [k for k in range(len(table.header)) if k not in table.text_columns]
    sampled = numeric[:: 1 + len(numeric) // MAX_COLUMNS_SAMPLED]
    has_integer_genes = np.mean([is_integral(table.numbers[:, k]) for k in sampled]) > 0.5
    coded = set()
    for index, cells in table.invalid_cells.items():
        if all(ACCOUNTING_NEGATIVE.fullmatch(cell.text) for cell in cells.values()):
            continue
        numbers = table.numbers[:, index]
        numbers = numbers[~np.isnan(numbers)]
        has_many_codes = len(cells) > max(1, MAX_TYPO_FRACTION * (len(cells) + len(numbers)))
        is_categorical = len(cells) > 1 and len(np.unique(numbers)) <= MAX_CATEGORY_LEVELS
        is_clinical = is_integral(numbers) and (is_categorical or not has_integer_genes)
        if has_many_codes or is_clinical or not len(numbers):
            coded.add(index)
    return coded
