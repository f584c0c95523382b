"""Sample sheets, and their join to whichever of a table's names are the sample ids."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain

import pandas as pd

from trainsize.arrays import Array
from trainsize.diagnostics import Diagnostic
from trainsize.errors import InputError, format_names
from trainsize.io import sample_ids
from trainsize.io.expression import Expression, ReadOptions, fold_names, get_column, to_name_array
from trainsize.io.numbers import normalize_quantities
from trainsize.io.platforms import rank_measure
from trainsize.io.sample_ids import is_row_numbers, note_unmatched, split_words

AMBIGUITY_RATIO = 0.8  # a conflicting match that scores this well makes the best one ambiguous
NESTED_WEIGHT = 0.5  # whole names are stronger evidence than parts of them
CONSECUTIVE_WEIGHT = 0.01  # consecutive integers match any others by chance
UNNAMED_COLUMNS = {"", "unnamed: 0", "...1"}  # as pandas and readr rename them
MIN_LONG_REPEATS = 3

Dataset = tuple[Expression, pd.DataFrame]  # the values, and a sheet row for each of their samples


@dataclass(frozen=True)
class Sheet:
    name: str
    frame: pd.DataFrame

    def get_id_columns(self, options: ReadOptions) -> list[pd.Series]:
        """Return the columns that could be ids: not row numbers, times or measurements."""
        if options.sample_id:
            return [get_column(self.frame, options.sample_id, self.name)]
        outcome_names = set() if options.is_categorical else fold_names(options.outcome)
        return [
            cells
            for name, cells in self.frame.items()
            if (key := str(name).casefold()) not in outcome_names
            and not (key in UNNAMED_COLUMNS and is_row_numbers(list(cells)))
        ] or [pd.Series([""] * len(self.frame), name="")]


@dataclass(frozen=True)
class IdCandidate:
    """Names that could be the sample ids. `column` is None if they label a table's columns."""

    names: Sequence[str]
    column: int | None = None
    column_name: str = "sample"


@dataclass(frozen=True)
class IdMatch:
    """`pairs` maps indices in `candidate.names` to the first rows of those ids in `sheet_ids`."""

    candidate: IdCandidate
    sheet_ids: pd.Series
    pairs: dict[int, int]
    is_nested: bool
    score: float

    def note_unpaired(self, ignored_indices: Collection[int] = ()) -> list[Diagnostic]:
        code = "samples_without_unique_sheet_row" if self.is_nested else "samples_without_sheet_row"
        return note_unmatched(self.candidate.names, {*self.pairs, *ignored_indices}, code)


def normalize_sheet(
    frame: pd.DataFrame, source: str, options: ReadOptions, decimal: str | None = None
) -> pd.DataFrame:
    """Drop exact copies of a column, and normalize the numeric columns of `options`."""
    keys = pd.Index(
        [(str(name).casefold(), *cells) for name, cells in frame.items()], tupleize_cols=False
    )
    frame, numeric_names = frame.loc[:, ~keys.duplicated()].copy(), options.numeric_columns
    for index, name in enumerate(frame.columns):
        if str(name).casefold() in numeric_names:
            cells = list(frame.iloc[:, index])
            frame.iloc[:, index] = normalize_quantities(cells, source, options.decimal, decimal)
    return frame


def append_columns(frame: pd.DataFrame, other: pd.DataFrame) -> pd.DataFrame:
    """Append, by position, the columns of `other` whose names `frame` does not have."""
    existing = fold_names(frame.columns)
    is_new = [str(name).casefold() not in existing for name in other.columns]
    return pd.concat([frame, other.loc[:, is_new].set_axis(frame.index)], axis=1)


def find_best_match(
    candidates: list[IdCandidate], source: str, sheet: Sheet, options: ReadOptions
) -> IdMatch:
    """Match each candidate to each id column. Raise `InputError` unless one match is the best."""

    def compute_max_score(candidate: IdCandidate) -> float:
        shorter, longer = sorted([len(candidate.names), len(sheet.frame)])
        return shorter / max(longer, 1)

    id_columns = sheet.get_id_columns(options)
    matches: list[IdMatch] = []
    # Feature names are many, so they are not searched if they cannot compete.
    for candidate in sorted(candidates, key=compute_max_score, reverse=True):
        best_score = max((match.score for match in matches), default=0)
        if compute_max_score(candidate) > AMBIGUITY_RATIO * best_score:
            matches += _iter_matches(candidate, id_columns, options)
    if not matches:
        raise _build_mismatch_error(candidates, source, id_columns, sheet.name)
    best, *others = sorted(matches, key=lambda match: -match.score)
    for other in (match for match in others if match.score > AMBIGUITY_RATIO * best.score):
        if (other.candidate.column is None) != (best.candidate.column is None):
            raise InputError(
                f"The sample ids match both the rows and the columns of {source}. Say where the "
                "samples are with `samples_in` ('rows' or 'columns')."
            )
        if any(best.pairs.get(index, row) != row for index, row in other.pairs.items()):
            raise InputError(
                f"The columns {best.sheet_ids.name!r} and {other.sheet_ids.name!r} of {sheet.name} "
                "both look like sample ids, and disagree. Name the right one with `sample_id`."
            )
    names = [best.candidate.names[index] for index in best.pairs]
    if best.candidate.column is not None and len(names) >= MIN_LONG_REPEATS * len(set(names)):
        raise InputError(
            f"{source} is a long table: its ids, such as {names[0]!r}, are repeated in "
            f"{len(names) // len(set(names)):,} rows each. Pivot or summarise it to one row for "
            "each sample."
        )
    sample_ids.check_unique_ids(names, source)
    return best


def _iter_matches(
    candidate: IdCandidate, id_columns: list[pd.Series], options: ReadOptions
) -> Iterator[IdMatch]:
    names, is_header = candidate.names, candidate.column is None
    vocabulary = set(chain.from_iterable(map(split_words, names))) | set(names)
    is_consecutive = is_row_numbers(names) or (is_header and is_row_numbers(names[1:]))
    is_declared = is_header or bool(
        options.samples_in or sample_ids.SAMPLE_ID_COLUMN.fullmatch(candidate.column_name)
    )
    for cells in id_columns:
        first_rows = {cell: row for row, cell in reversed(list(enumerate(cells))) if cell}
        ids, column_name = list(first_rows), str(cells.name)
        if vocabulary.isdisjoint(chain(ids, *map(split_words, ids))):
            continue  # avoids normalizing every feature name
        whole, nested = sample_ids.match_whole_ids(names, ids), {}
        if len(whole) < min(len(names), len(ids)) and (is_declared or not is_consecutive):
            is_id = options.sample_id or (
                column_name and sample_ids.ID_COLUMN.fullmatch(column_name)
            )
            rank = rank_measure if is_header else None
            nested = sample_ids.match_nested_ids(names, ids, bool(is_id), rank)
        is_nested = len(nested) > len(whole)
        pairs = {k: first_rows[ids[index]] for k, index in (nested if is_nested else whole).items()}
        score = len(set(pairs.values())) ** 2 / len(names) / len(cells) if pairs else 0
        score *= NESTED_WEIGHT if is_nested else 1
        if is_consecutive:
            # These are row numbers, unless they are declared as samples or equal the sheet's ids.
            is_complete = len(pairs) == len(ids) >= len(names) - is_header
            is_named = candidate.column_name.casefold() not in UNNAMED_COLUMNS
            score *= (
                1 if is_complete and is_named else CONSECUTIVE_WEIGHT * (is_complete or is_declared)
            )
        if score:
            yield IdMatch(candidate, cells, pairs, is_nested, score)


def _build_mismatch_error(
    candidates: list[IdCandidate], source: str, id_columns: list[pd.Series], sheet_name: str
) -> InputError:
    ids = list(
        dict.fromkeys(max(id_columns, key=lambda cells: (bool(cells.name), cells.nunique())))
    )
    for candidate in candidates:
        contained = sample_ids.find_contained_ids(candidate.names, ids, allow_numbers=False)
        for id_index, count in Counter(contained.values()).most_common(1):
            if count > 1:
                names = [candidate.names[k] for k in contained if contained[k] == id_index]
                return InputError(
                    f"The sample id {ids[id_index]!r} of {sheet_name} fits several names in "
                    f"{source} ({format_names(names)}). Put the full names to read in the sheet."
                )
    examples = " and ".join(format_names(candidate.names[1:4]) for candidate in candidates[:2])
    return InputError(
        f"No sample id is common to {source} ({examples}) and {sheet_name} "
        f"({format_names(ids[:3])}), or too few are. Samples are joined by id, never by position "
        "or row number."
    )


def attach_sheet(
    expression: Expression, sheet: Sheet, match: IdMatch, options: ReadOptions
) -> Dataset:
    """Rename the paired samples by the sheet's ids, and put the sheet's rows in their order."""
    ids, rows = to_name_array(match.sheet_ids), list(match.pairs.values())
    frame, notes = merge_repeated_rows(sheet, list(ids), options)
    if match.is_nested:
        notes.append(Diagnostic.note("ids_matched_inside_names"))
    paired_ids = set(ids[rows])
    absent_ids = [name for name in dict.fromkeys(ids) if name not in paired_ids]
    notes += note_unmatched(absent_ids, (), "sheet_rows_without_values")
    samples = expression.samples if is_row_numbers(list(ids)) else ids[rows]
    return replace(expression, samples=samples).add_notes(*notes), frame.iloc[rows]


def join_matrix(
    expression: Expression, metadata: pd.DataFrame, source: str, sheet: Sheet, options: ReadOptions
) -> Dataset:
    """Join `sheet` to a matrix with samples in rows, and to the `metadata` of those rows."""
    try:
        match = find_best_match([IdCandidate(list(expression.samples), 0)], source, sheet, options)
    except InputError:
        if not (pairs := _match_subjects(expression.samples, metadata, sheet, options)):
            raise
        notes = note_unmatched(list(expression.samples), pairs, "samples_without_sheet_row")
        frame = append_columns(sheet.frame.iloc[list(pairs.values())], metadata.iloc[list(pairs)])
        return _take_samples(expression, list(pairs)).add_notes(*notes), frame
    rows = list(match.pairs)
    expression = _take_samples(expression, rows)
    expression, frame = attach_sheet(
        expression.add_notes(*match.note_unpaired()), sheet, match, options
    )
    return expression, append_columns(frame, metadata.iloc[rows])


def _take_samples(expression: Expression, rows: list[int]) -> Expression:
    if len(rows) == len(expression.samples):
        return expression
    return replace(expression, values=expression.values[rows], samples=expression.samples[rows])


def _match_subjects(
    samples: Array, metadata: pd.DataFrame, sheet: Sheet, options: ReadOptions
) -> dict[int, int]:
    """Map samples, such as cells, to the rows of a sheet that has one for each subject.

    The subject is in a column of `metadata`, or inside the ids. Numbers match by chance, so their
    columns must have one name. The result is empty unless all such matches agree.
    """
    matches = []
    for cells in sheet.get_id_columns(options):
        ids = list(to_name_array(cells))
        if len(set(ids)) < len(ids):
            continue
        candidates = [sample_ids.find_contained_ids(list(samples), ids, allow_numbers=False)]
        for name, values in metadata.items():
            if values.nunique() > 2 * len(ids):
                continue
            codes, levels = pd.factorize(values)
            if not all(map(str.isdecimal, ids)) or fold_names([name]) == fold_names([cells.name]):
                rows = sample_ids.match_whole_ids(list(to_name_array(levels)), ids)
                candidates.append({k: rows[code] for k, code in enumerate(codes) if code in rows})
        matches += [
            pairs
            for pairs in candidates
            if len(pairs) > len(samples) / 2 and len(set(pairs.values())) > len(ids) / 2
        ]
    best = max(matches, key=len, default={})
    agree = all(best.get(index, row) == row for pairs in matches for index, row in pairs.items())
    return best if agree else {}


def merge_repeated_rows(
    sheet: Sheet, ids: list[str], options: ReadOptions
) -> tuple[pd.DataFrame, list[Diagnostic]]:
    """Make the rows of each id identical, as for a row per lane. Conflicting cells become blank."""
    repeated = [name for name, count in Counter(ids).items() if name and count > 1]
    if not repeated:
        return sheet.frame, []
    frame, keys = sheet.frame.copy(), to_name_array(ids)
    for index, (name, cells) in enumerate(sheet.frame.items()):
        level_counts = cells.str.casefold().where(cells != "").groupby(keys).transform("nunique")
        conflicts = (level_counts > 1).to_numpy() & (keys != "")
        if conflicts.any() and str(name).casefold() in options.analysis_columns:
            raise InputError(
                f"The sample id {format_names(dict.fromkeys(keys[conflicts]))} is repeated in "
                f"{sheet.name} with another {name!r}. Give each sample a unique id, and name "
                "replicates with a group column."
            )
        merged = cells.where(cells != "").groupby(keys).transform("first")
        frame.iloc[:, index] = merged.mask(conflicts).fillna("")
    return frame, [Diagnostic.note("sheet_rows_merged", samples=repeated, count=len(repeated))]
