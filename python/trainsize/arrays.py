"""The array type used throughout, and block slices that bound the size of temporaries."""

from collections.abc import Iterator
from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]


def iter_blocks(row_count: int, column_count: int, max_cells: int = 1_000_000) -> Iterator[slice]:
    """Yield row slices of a (row_count, column_count) array, each of about `max_cells` values."""
    step = max(1, max_cells // max(1, column_count))
    return (slice(start, start + step) for start in range(0, row_count, step))


def set_read_only(array: Array) -> Array:
    """Clear the `writeable` flag of `array`, and return it."""
    array.setflags(write=False)
    return array
