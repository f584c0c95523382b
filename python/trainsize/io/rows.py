"""The rows that every container yields, those of delimited text, and the header among them."""

import csv
from collections import Counter, deque
from collections.abc import Collection, Iterable, Iterator
from itertools import chain, islice
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trainsize.arrays import Array
from trainsize.errors import InputError
from trainsize.io.files import InputFile
from trainsize.io.numbers import NUMBER_LIKE, format_number

MAX_HEAD_ROWS = 60  # the rows from which the layout is inferred
MIN_HEAD_ROWS = 12
MAX_HEAD_CELLS = 700_000
DELIMITERS = "\t;, "  # in order of preference
COMMENT_PREFIXES = ("!", "#", "^")
SPACE_WEIGHT = 0.8  # prose has spaces too
MAX_LINES_PER_CELL = 50

MAX_NARROW_WIDTH = 4  # a caption can fill as many cells as so narrow a header
MIN_FILLED_FRACTION = 0.75


class Row(NamedTuple):
    """`text` is the unquoted cells joined by tabs, so that a block is split in one call.

    A container that stores numbers leaves their cells blank and puts them in `stored`, which is NaN
    elsewhere. `is_terminated` is false for a last line without a line end.
    """

    line: int
    text: str
    stored: Array | None = None
    is_terminated: bool = True

    @property
    def cells(self) -> list[str]:
        cells = [cell.strip() for cell in self.text.split("\t")]
        if self.stored is None:
            return cells
        return [
            cell or format_number(value) for cell, value in zip(cells, self.stored, strict=True)
        ]

    @property
    def filled_indices(self) -> Array:
        lengths = pc.binary_length(pc.utf8_trim_whitespace(split_cells([self]))).to_numpy()
        is_stored = False if self.stored is None else ~np.isnan(self.stored)
        return np.flatnonzero((lengths > 0) | is_stored)

    @property
    def is_comment(self) -> bool:
        return self.text.partition("\t")[0].lstrip().startswith("#")

    @property
    def width(self) -> int:
        return self.text.count("\t") + 1

    def slice_cells(self, start: int, stop: int) -> Row:
        """Return the cells from `start` to `stop`, padded with blanks past the row's end."""
        padding = max(0, stop - self.width)
        text = "\t".join([*self.text.split("\t"), *[""] * padding][start:stop])
        if self.stored is None:
            return self._replace(text=text)
        stored = np.pad(self.stored, (0, padding), constant_values=np.nan)[start:stop]
        return self._replace(text=text, stored=stored)


def take_head(rows: Iterator[Row]) -> list[Row]:
    """Consume the rows from which the layout is inferred."""
    head, cell_count = [], 0
    for row in islice(rows, MAX_HEAD_ROWS):
        head.append(row)
        cell_count += row.width
        if len(head) >= MIN_HEAD_ROWS and cell_count > MAX_HEAD_CELLS:
            break
    return head


def split_cells(rows: Iterable[Row]) -> pa.Array:
    """Return the cells' text in row-major order, three times as fast as Arrow's `split_pattern`."""
    text = np.frombuffer("".join(f"{row.text}\t" for row in rows).encode(), np.uint8)
    is_tab = text == ord("\t")
    ends = np.flatnonzero(is_tab)
    ends -= np.arange(len(ends))  # the offsets after the tabs are removed
    offsets, characters = np.insert(ends, 0, 0), text.compress(~is_tab)
    return pa.LargeStringArray.from_buffers(
        len(ends), pa.py_buffer(offsets), pa.py_buffer(characters)
    )


def join_cells(cells: Iterable[str]) -> str:
    return "\t".join(cell.replace("\t", " ") for cell in cells)


def read_text_rows(file: InputFile) -> Iterator[Row]:
    """Yield the non-blank rows of text that is split by tabs, semicolons, commas or spaces."""
    return _parse_lines(file, file.read_lines())


def read_line_feed_rows(file: InputFile) -> Iterator[Row]:
    """Yield as `read_text_rows` does, where a lone carriage return is part of a cell."""
    lines = file.read_lines(newline="\n")
    return _parse_lines(file, (line.replace("\r\n", "\n").replace("\r", " ") for line in lines))


def _parse_lines(file: InputFile, lines: Iterator[str]) -> Iterator[Row]:
    consumed, sample = [], []
    for line in lines:
        consumed.append(line)
        if line.strip() and not line.startswith(COMMENT_PREFIXES):
            sample.append(line)
        if len(sample) == MAX_HEAD_ROWS // 2:
            break
    if "\0" in "".join(sample):
        raise file.build_binary_error()
    scores, widths = {}, {}
    for delimiter in DELIMITERS:
        scores[delimiter], widths[delimiter] = _score_delimiter(sample, delimiter)
        if scores[delimiter] == len(sample):  # the maximum
            break
    delimiter = max(scores, key=scores.__getitem__)
    numbered_lines = enumerate(chain(consumed, lines), start=1)
    for number, record in _iter_records(numbered_lines, delimiter, widths[delimiter]):
        text = _convert_to_tabs(record, delimiter)
        if text and not text.isspace():
            yield Row(number, text, is_terminated=record.endswith("\n"))


def _score_delimiter(lines: list[str], delimiter: str) -> tuple[float, int]:
    """Return the number of lines that have the modal number of cells, and that number of cells."""
    widths = Counter(_count_cells(line, delimiter) for line in lines if line.count('"') % 2 == 0)
    del widths[1]
    # R's header is one cell short.
    candidates = [(count + min(1, widths[width - 1]), width) for width, count in widths.items()]
    count, width = max(candidates, default=(0, 0))
    return count * (SPACE_WEIGHT if delimiter == " " else 1), width


def _iter_records(
    lines: Iterator[tuple[int, str]], delimiter: str, width: int
) -> Iterator[tuple[int, str]]:
    """Join the lines of a quoted cell. Quotes with complete rows between them are not a pair."""
    lookahead: deque[tuple[int, str]] = deque()
    while numbered_line := (lookahead.popleft() if lookahead else next(lines, None)):
        number, record = numbered_line
        if '"' in record and record.count('"') % 2:
            lookahead.extend(islice(lines, MAX_LINES_PER_CELL - len(lookahead)))
            following = [line for _, line in lookahead]
            for _ in range(_count_continuation_lines(record, following, delimiter, width)):
                record += lookahead.popleft()[1]
        yield number, record


def _count_continuation_lines(first: str, following: list[str], delimiter: str, width: int) -> int:
    """Count the `following` lines that belong to the cell that `first` leaves open."""
    record, complete_rows = first, int(_count_cells(first, delimiter) >= width)
    for count, line in enumerate(following, start=1):
        record += line
        complete_rows += _count_cells(line.replace('"', ""), delimiter) >= width
        if complete_rows > 1:
            break
        if record.count('"') % 2 == 0:
            return count if _count_cells(record, delimiter) in (width - 1, width) else 0
    return 0


def _count_cells(record: str, delimiter: str) -> int:
    return _convert_to_tabs(record, delimiter).count("\t") + 1


def _convert_to_tabs(record: str, delimiter: str) -> str:
    """Unquote and delimit by tabs. Only the part up to the last quote needs the CSV parser."""
    record = record.strip() if delimiter == " " else record.rstrip("\n")
    if '"' not in record:
        return _replace_delimiter(record, delimiter)
    end = record.find(delimiter, record.rfind('"'))
    quoted, rest = (record, None) if end < 0 else (record[:end], record[end + 1 :])
    try:
        text = join_cells(next(csv.reader([quoted], delimiter=delimiter, skipinitialspace=True)))
    except csv.Error:  # a cell exceeds the field size limit, as with a wrong delimiter
        text = _replace_delimiter(quoted, delimiter)
    return text if rest is None else f"{text}\t{_replace_delimiter(rest, delimiter)}"


def _replace_delimiter(text: str, delimiter: str) -> str:
    if delimiter == " ":
        return "\t".join(filter(None, text.replace("\t", " ").split(" ")))
    return text if delimiter == "\t" else text.replace("\t", " ").replace(delimiter, "\t")


class _Extent(NamedTuple):
    """The range of a row's non-blank cells, and their number."""

    start: int
    stop: int
    filled_count: int


def _measure_extent(row: Row) -> _Extent:
    indices = row.filled_indices.tolist()
    return _Extent(indices[0], indices[-1] + 1, len(indices)) if indices else _Extent(0, 1, 0)


def find_header(
    rows: Iterator[Row], source: str, expected_names: Collection[str] = ()
) -> tuple[list[str], Iterator[Row]]:
    """Return the first row that is full or holds one of `expected_names`, and the rows below."""
    head = take_head(rows)
    if len(head) < 2:
        raise InputError(f"{source} holds no table: it needs a header and rows of values.")
    extents = list(map(_measure_extent, head))
    start = _find_header_index(head, extents, set(expected_names))
    if start >= len(head) - 1:
        raise InputError(f"{source} holds no table: it needs a header and at least two columns.")
    margin = min(extent.start for extent in extents[start:])
    header = head[start].cells[margin : extents[start].stop]
    if start and (names := _expand_merged_cells(head[start - 1].cells[margin:], header)):
        return names, conform_rows(chain(head[start:], rows), source, len(header), margin)
    widths = [extent.stop - margin for extent in extents[start + 1 :]]
    if sum(width == len(header) + 1 for width in widths) > len(widths) / 2:
        header.insert(0, "")  # R's write.table has no header cell for the row names
    return header, conform_rows(chain(head[start + 1 :], rows), source, len(header), margin)


def conform_rows(rows: Iterator[Row], source: str, width: int, margin: int = 0) -> Iterator[Row]:
    """Yield each row's `width` cells after `margin`. Raise `InputError` for another width."""
    stop = margin + width
    for row in rows:
        row_width = row.width
        is_complete = row_width >= stop or row.stored is not None  # worksheets omit blank cells
        if row_width == width and not margin:
            yield row
        elif is_complete and not any(row.slice_cells(stop, max(stop, row_width) + 1).cells):
            yield row.slice_cells(margin, stop)
        elif not row.is_comment:
            raise InputError(
                f"{source}, line {row.line}: {row_width - margin} cells where the header has "
                f"{width}. The file is truncated, or that line is not part of the table."
            )


def find_stacked_header(head: list[Row]) -> tuple[list[Row], int, int] | None:
    """Detect sample annotations above the header, named in the last feature annotation column.

    Return those rows, the header's index in `head`, and the index of the column of their names.
    """
    stacked: list[Row] = []
    name_index, width = 0, max((row.width for row in head), default=0)
    for index, row in enumerate(head[:-1]):
        extent = _measure_extent(row)
        if extent.filled_count <= 2 or extent.stop <= width / 2:
            continue
        name_index = name_index or extent.start
        if not name_index or extent.start > name_index:
            return None
        if extent.start == name_index:
            stacked.append(row)
            continue
        # An ordinary header with blank leading cells is followed by a row of numbers.
        cells = row.slice_cells(name_index, extent.stop).cells
        if len(cells) < 2 or not cells[0] or NUMBER_LIKE.fullmatch(cells[0]):
            return None
        if len(stacked) > 1:
            return stacked, index, name_index
        # With one row above, its first cell is a sample unless that column is text below.
        below = [row.slice_cells(name_index, name_index + 1).cells[0] for row in head[index + 1 :]]
        has_numbers = any(map(NUMBER_LIKE.fullmatch, [*cells, *below]))
        return None if has_numbers else (stacked, index, name_index)
    return None


def _find_header_index(head: list[Row], extents: list[_Extent], expected_names: set[str]) -> int:
    max_filled = max(extent.filled_count for extent in extents[len(head) // 2 :])

    def has_expected_name(index: int) -> bool:  # the first cell could start a row of labels
        cells = head[index].cells
        return not expected_names.isdisjoint(cell.casefold() for cell in cells[1:] or cells)

    def is_full(index: int) -> bool:
        if head[index].is_comment and head[index].width != max_filled:
            return False
        return extents[index].filled_count >= max(2, MIN_FILLED_FRACTION * max_filled - 1)

    first_full = next(filter(is_full, range(len(head))), len(head))
    stop = len(head) if max_filled <= MAX_NARROW_WIDTH else min(first_full + 1, len(head))
    first_named = next(filter(has_expected_name, range(stop if expected_names else 0)), None)
    start = first_full if first_named is None else first_named

    # cBioPortal describes its columns in full rows that start with #, but so may a header.
    below = next((k for k in range(start, len(head)) if not head[k].is_comment), start)
    if below == start or not _could_be_header(head[below].cells):
        return start
    starts_with_name = head[below].cells[0].casefold() in expected_names
    return below if first_named is None or has_expected_name(below) or starts_with_name else start


def _expand_merged_cells(above: list[str], header: list[str]) -> list[str]:
    """Repeat each sample's name over the columns that its merged cell spans, if there are any."""
    repeat_count = max(Counter(filter(None, header)).values(), default=0)
    if repeat_count < 2 or sum(map(bool, above[1:])) != repeat_count:
        return []
    names = above[:1]
    for cell in [*above, *[""] * len(header)][1 : len(header)]:
        names.append(cell or names[-1])
    return names


def _could_be_header(cells: list[str]) -> bool:
    names = [cell for cell in cells if cell]
    return len(set(names)) == len(names) > 1 and not any(map(NUMBER_LIKE.fullmatch, names))
