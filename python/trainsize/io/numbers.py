"""Parse numbers in any locale's notation, and the markers of missing and undetected values."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from itertools import chain
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trainsize.arrays import Array
from trainsize.categories import MISSING
from trainsize.errors import InputError

NUMBER_LIKE = re.compile(r"[-+\u2212]?[.,]?\d[\d.,'\u2019 \xa0\u202f]*([eE][-+]?\d+)?")
GROUPED = {mark: re.compile(rf"-?[1-9]\d{{0,2}}(\{mark}\d{{3}})+([.,]\d+)?") for mark in ".,"}
GROUPING_SPACE = re.compile(r"(?<=\d)['\u2019 \xa0\u202f](?=\d{3}\b)")
UNGROUPED = {mark: rf"^-?[0-9]+(\{mark}[0-9]+)?([eE][-+]?[0-9]+)?$" for mark in ".,"}
WITH_UNIT = re.compile(r"([-+\u2212]?[\d.,]+)\s*(%|day|week|wk|month|mo|year|yr)s?\.?", re.I)
FROM_FULL_WIDTH = {code + 0xFEE0: code for code in range(0x21, 0x7F)}  # East Asian keyboards
CELLS_PER_CHUNK = 16_384
MAX_DECIMAL_VOTES = 2000
MIN_INTEGER_FRACTION = 0.2
MAX_CODE_COUNT = 10  # so few distinct integers may be codes or zeros, and are no evidence of counts
COMMON_MISSING = pa.array(["", "NA", "null"])
NOT_RECORDED = re.compile(r"'--|\[(not \w+|unknown)\]|not (available|reported)|unknown", re.I)

NO_MARKER, UNDETECTED, UNAMPLIFIED = range(3)  # only qPCR software writes the last
MARKER_PATTERNS = {
    UNDETECTED: re.compile(
        r"(<=?|\u2264|below) ?([\d.,]+(e-?\d+)?|l?lo[dq]|m?dl|min|detection( limit)?)"
        r"|n[./]?d\.?|(not |un)detected|b(lq|ql|dl|ld|lo[dq])|oor ?<|filtered",
        re.I,
    ),
    UNAMPLIFIED: re.compile(r"undet(ermined|\.)?|no[ _]?(c[tqp]|amp(lification)?)", re.I),
}


class ParsedCells(NamedTuple):
    """Arrays of one shape. `values` is NaN where a cell is missing, a marker or text."""

    values: Array
    markers: Array
    is_text: Array


def get_marker(cell: str) -> int:
    """Return the key in `MARKER_PATTERNS` that `cell` matches, or `NO_MARKER`."""
    cell = cell.translate(FROM_FULL_WIDTH).strip().removesuffix(".")
    matches = (key for key, pattern in MARKER_PATTERNS.items() if pattern.fullmatch(cell))
    return next(matches, NO_MARKER)


def parse_cells(cells: pa.Array, decimal: str) -> ParsedCells:
    """Parse in chunks, so that an irregular cell sends only its chunk down the slow path."""
    size = len(cells)
    parsed = ParsedCells(np.empty(size), np.zeros(size, np.uint8), np.zeros(size, bool))
    for start in range(0, size, CELLS_PER_CHUNK):
        chunk = slice(start, start + CELLS_PER_CHUNK)
        _parse_chunk(cells[chunk], decimal, ParsedCells(*(array[chunk] for array in parsed)))
    return parsed


def _parse_chunk(cells: pa.Array, decimal: str, output: ParsedCells) -> None:
    """Cast the regular numbers with Arrow, and call `parse_number` on each distinct other cell."""
    values, markers, is_text = output
    if decimal == ".":
        with suppress(pa.ArrowInvalid):
            values[:] = _cast_to_float(cells)
            return
    cells = pc.utf8_trim_whitespace(cells.fill_null(""))
    regular = pc.match_substring_regex(cells, UNGROUPED[decimal]).to_numpy(zero_copy_only=False)
    values[regular] = _cast_to_float(pc.replace_substring(cells.filter(regular), ",", "."))

    irregular = cells.filter(~regular).dictionary_encode()
    distinct, indices = irregular.dictionary.to_pylist(), irregular.indices.to_numpy()
    numbers = [parse_number(cell, decimal) for cell in distinct]
    values[~regular] = np.array(numbers, float)[indices]
    is_text[~regular] = np.array([number is None for number in numbers], bool)[indices]
    markers[~regular] = np.array(list(map(get_marker, distinct)), np.uint8)[indices]


def _cast_to_float(cells: pa.Array) -> Array:
    try:
        numbers = cells.cast(pa.float64())
    except pa.ArrowInvalid:
        numbers = pc.if_else(pc.is_in(cells, COMMON_MISSING), None, cells).cast(pa.float64())
    return numbers.to_numpy(zero_copy_only=False)


def parse_number(cell: str, decimal: str) -> float | None:
    """Return the number, NaN for a missing value or a marker, or None for text."""
    cell = cell.translate(FROM_FULL_WIDTH).strip()
    if cell.casefold() in MISSING or NOT_RECORDED.fullmatch(cell) or get_marker(cell):
        return math.nan
    if "_" in cell:  # float() would parse the id 1_2 as 12
        return None
    thousands = "," if decimal == "." else "."
    if thousands in cell:
        if not GROUPED[thousands].fullmatch(cell):
            return None
        cell = cell.replace(thousands, "")
    try:
        return float(GROUPING_SPACE.sub("", cell).replace("\u2212", "-").replace(",", "."))
    except ValueError:
        return None


def format_number(number: float) -> str:
    return "" if math.isnan(number) else repr(float(number)).removesuffix(".0")


def is_integral(values: Array) -> bool:
    return np.array_equal(values, values.round(), equal_nan=True)


def detect_decimal_mark(columns: Sequence[Sequence[str]], source: str) -> str:
    """Return "." or ",". Raise `InputError` if 1,234 could be a decimal or a thousand."""
    cells = chain.from_iterable(zip(*columns, strict=True))
    marked_cells = (cell.strip() for cell in cells if "." in cell or "," in cell)
    votes: Counter[str] = Counter()
    ambiguous_cells: dict[str, str] = {}
    for cell in filter(NUMBER_LIKE.fullmatch, marked_cells):
        if mark := _infer_cell_mark(cell):
            votes[mark] += 1
        else:
            ambiguous_cells.setdefault("," if "," in cell else ".", cell)
        if votes.total() == MAX_DECIMAL_VOTES:
            break
    if votes or not ambiguous_cells:
        return max(".,", key=votes.__getitem__)
    mark = "," if "," in ambiguous_cells else "."
    numbers = [list(filter(NUMBER_LIKE.fullmatch, map(str.strip, cells))) for cells in columns]
    if _resembles_grouped_counts(numbers, mark):
        raise InputError(
            f"In {source}, {ambiguous_cells[mark]!r} could be a decimal or a thousand. Say which "
            "mark is the decimal with `decimal` ('.' or ',')."
        )
    return mark


def _infer_cell_mark(number: str) -> str | None:
    """Return the decimal mark that a number with a point or a comma implies, if any."""
    last, other = (".", ",") if number.rfind(".") > number.rfind(",") else (",", ".")
    if other in number:
        return last
    if GROUPED[last].fullmatch(number):
        return other if number.count(last) > 1 else None
    return last if number.count(last) == 1 else None


def _resembles_grouped_counts(columns: Sequence[Sequence[str]], mark: str) -> bool:
    """Test whether the cells without `mark` look like the counts below 1,000."""
    integers = [cell for cells in columns for cell in cells if mark not in cell]
    if not integers or max(map(len, integers)) > 3:
        return False
    marked_columns = [cells for cells in columns if any(mark in cell for cell in cells)]
    hundreds = {cell for cells in marked_columns for cell in cells if len(cell) == 3}
    are_frequent = len(integers) > MIN_INTEGER_FRACTION * sum(map(len, columns))
    are_varied = mark == "," or len(set(integers)) > MAX_CODE_COUNT
    return len(hundreds) > MAX_CODE_COUNT or (are_frequent and are_varied)


def normalize_quantities(
    cells: Sequence[str], source: str, stated_mark: str | None, file_mark: str | None
) -> list[str]:
    """Rewrite a sheet column's numbers with a decimal point and no unit. Other text is kept."""
    cells = strip_unit(cells)
    numbers = [cell for cell in cells if NUMBER_LIKE.fullmatch(cell)]
    marks = {mark for mark in ".," if any(mark in cell for cell in numbers)}
    decimal = stated_mark or file_mark
    # The file's decimal mark may still group thousands here: 850 and 1.234 may both be days.
    if decimal is None or (marks == {decimal} and not stated_mark):
        decimal = detect_decimal_mark([numbers], source)
    if "," not in marks:
        is_grouped = all(GROUPED["."].fullmatch(cell) for cell in numbers if "." in cell)
        decimal = decimal if is_grouped and _resembles_grouped_counts([numbers], ".") else "."
    parsed = parse_cells(pa.array(cells, pa.string()), decimal)
    return [
        cell if is_text or marker else format_number(value)
        for cell, value, marker, is_text in zip(cells, *parsed, strict=True)
    ]


def strip_unit(cells: Sequence[str]) -> list[str]:
    """Turn `34 months` into `34`, if every number in the column has that one unit."""
    matches = [WITH_UNIT.fullmatch(cell.strip()) for cell in cells]
    units = {match[2].casefold() for match in matches if match}
    if len(units) != 1 or any(NUMBER_LIKE.fullmatch(cell) for cell in cells):
        return list(cells)
    return [match[1] if match else cell for match, cell in zip(matches, cells, strict=True)]
