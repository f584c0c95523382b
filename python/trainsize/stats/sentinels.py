"""Find sentinel codes, such as -999, that stand for a missing value."""

from collections import Counter

import numpy as np

from trainsize.arrays import Array, iter_blocks

GENOTYPE_CODE = -9
NEGATIVE_CODES = (-999999, -99999, -9999, -999.99, -999.9, -999, -888, -99, GENOTYPE_CODE)
CODES = (*NEGATIVE_CODES, 999, 9999, 99999, 999999)
MIN_OCCURRENCES = 5
NEIGHBOURHOOD_RADIUS = 0.05  # as a fraction of the code
OUTLIER_FACTOR = 2  # times the most extreme measurement
CELLS_PER_BLOCK = 100_000


def find_sentinels(x: Array) -> dict[float, int]:
    """Return the number of occurrences of each code that is no plausible value of the 2-D `x`."""
    blocks = _split_rows(x)
    counts, minimum, maximum = _count_codes(blocks)

    def is_implausible(code: float) -> bool:
        if code == GENOTYPE_CODE:
            return minimum >= 0
        if not OUTLIER_FACTOR * minimum <= code <= OUTLIER_FACTOR * maximum:
            return True
        return counts[code] >= MIN_OCCURRENCES and _outnumbers_neighbours(code, counts, blocks)

    return {float(code): counts[code] for code in sorted(counts) if is_implausible(code)}


def replace_sentinels(x: Array) -> dict[float, int]:
    """Replace the codes of `find_sentinels` with NaN, in place, and return their counts."""
    counts = find_sentinels(x)
    for code in counts:
        x[x == code] = np.nan
    return counts


def _split_rows(x: Array) -> list[Array]:
    return [x[block] for block in iter_blocks(len(x), x.shape[1], CELLS_PER_BLOCK)]


def _count_codes(blocks: list[Array]) -> tuple[Counter[float], float, float]:
    """Return the count of each code, and the minimum and maximum of 0 and the other values."""
    counts: Counter[float] = Counter()
    minimum = maximum = 0.0
    for block in blocks:
        low, high = _compute_range(block)
        candidates = [code for code in CODES if low <= code <= high]
        counts += Counter({code: int(np.count_nonzero(block == code)) for code in candidates})
        if low in CODES or high in CODES:
            low, high = _compute_range(block[~np.isin(block, candidates)])
        minimum, maximum = min(minimum, low), max(maximum, high)
    return counts, minimum, maximum


def _compute_range(x: Array) -> tuple[float, float]:
    return np.fmin.reduce(x, axis=None, initial=0), np.fmax.reduce(x, axis=None, initial=0)


def _outnumbers_neighbours(code: float, counts: Counter[float], blocks: list[Array]) -> bool:
    """Return whether `code` occurs more often than all the measurements near it together."""
    radius = NEIGHBOURHOOD_RADIUS * abs(code)
    low, high = code - radius, code + radius
    neighbour_count = -sum(count for other, count in counts.items() if low < other < high)
    for block in blocks:
        neighbour_count += int(np.count_nonzero((block > low) & (block < high)))
        if neighbour_count >= counts[code]:
            return False
    return True
