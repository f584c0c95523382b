"""Blockwise and in-place operations on a large matrix.

The functions that shrink a matrix release its memory. They require a C-contiguous matrix that owns
its data, and they invalidate every view of it.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from trainsize.arrays import Array, iter_blocks

CELLS_PER_BLOCK = 250_000  # fits in the CPU cache
MIN_FEATURE_RANGE = 1e-100
THREAD_COUNT = 2  # more threads only contend for the GIL


def map_in_threads[T, R](function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """Yield `function(item)` in order, holding few items at a time. It should release the GIL."""
    with ThreadPoolExecutor(THREAD_COUNT) as executor:
        yield from executor.map(function, items, buffersize=2 * THREAD_COUNT)


def iter_row_blocks(x: Array) -> Iterator[slice]:
    return iter_blocks(x.shape[0], x.shape[1], CELLS_PER_BLOCK)


def iter_column_blocks(x: Array) -> Iterator[slice]:
    return iter_blocks(x.shape[1], x.shape[0], CELLS_PER_BLOCK)


def shrink_to_rows(x: Array, rows: Array) -> None:
    """Keep only `rows`, which must be in ascending order."""
    for target_index, row in enumerate(rows):
        if target_index != row:
            x[target_index] = x[row]
    x.resize((len(rows), x.shape[1]), refcheck=False)


def shrink_to_columns(x: Array, columns: Array) -> None:
    """Keep only `columns`."""
    shape = len(x), len(columns)
    compacted = x.reshape(-1)[: shape[0] * shape[1]].reshape(shape)
    for block in iter_row_blocks(x):
        compacted[block] = x[block].take(columns, axis=1)
    x.resize(shape, refcheck=False)


def move_to_single(x: Array) -> Array:
    """Return the values in single precision, and shrink `x` to zero rows as they are copied."""
    single = np.empty(x.shape, np.float32)
    for block in reversed(list(iter_row_blocks(x))):
        single[block] = x[block]
        x.resize((block.start, x.shape[1]), refcheck=False)
    return single


def compute_squared_norms(x: Array) -> Array:
    """Return each sample's distance from the mean sample."""

    def sum_block(block: slice) -> Array:
        centred, precisions = _centre(x[:, block])
        return np.einsum("ij,ij,j->i", centred, centred, precisions)

    return np.sum(list(map_in_threads(sum_block, iter_column_blocks(x))), axis=0)


def subsample_features(x: Array, max_count: int) -> Array:
    """Return a view of at most `max_count` evenly spaced columns."""
    return x[:, :: math.ceil(x.shape[1] / max_count)]


def standardise(x: Array) -> Array:
    """Return the z-scores of each column in single precision, or 0 for a constant one."""
    standardised = np.empty(x.shape, np.float32)
    for block in iter_column_blocks(x):
        centred, precisions = _centre(x[:, block])
        standardised[:, block] = centred * np.sqrt(precisions)
    return standardised


def _centre(x: Array) -> tuple[Array, Array]:
    """Return the centred features and their inverse variances, which are 0 for a constant one."""
    centred = x - x.mean(axis=0)
    variances = np.einsum("ij,ij->j", centred, centred) / len(x)
    return centred, 1 / np.where(np.ptp(centred, axis=0) > MIN_FEATURE_RANGE, variances, np.inf)


class GrowingMatrix:
    """An appendable matrix, in single precision while that is exact, as it is for counts."""

    def __init__(self, width: int) -> None:
        self._width = width
        self._dtype: type = np.float32
        self._bytes = bytearray()  # grows in place

    @property
    def values(self) -> Array:
        return np.frombuffer(self._bytes, self._dtype).reshape(-1, self._width)

    def append(self, rows: Array) -> None:
        with np.errstate(over="ignore"):
            stored: Array = rows.astype(self._dtype, copy=False)
        if stored is not rows and not ((stored == rows) | np.isnan(rows)).all():
            self._promote_to_double()
            stored = rows
        self._bytes += stored.data

    def _promote_to_double(self) -> None:
        single = self.values
        self._dtype, self._bytes = np.float64, bytearray()
        for block in iter_row_blocks(single):
            self.append(single[block].astype(np.float64))
