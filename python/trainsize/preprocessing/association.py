"""Test whether a column is associated with the outcome."""

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from trainsize.arrays import Array
from trainsize.outcomes.base import Outcome

SIGNIFICANCE_LEVEL = 0.01


def compute_levels_p_value(outcome: Outcome, levels: Array, strata: Array, groups: Array) -> float:
    """Test that the outcome is independent of `levels` within `strata`.

    This is Pearson's test for classes, and Kruskal and Wallis's for ranks. A group's samples that
    agree in the outcome, the level and the stratum count once.
    """
    y = compute_responses(outcome)
    units = np.unique(np.column_stack([y, levels, strata, groups]), axis=0, return_index=True)[1]
    statistic, degrees_of_freedom = 0.0, 0
    for stratum in np.unique(strata):
        rows = units[strata[units] == stratum]
        basis = compute_orthonormal_basis(y[rows])
        if basis.size:
            level_means = pd.DataFrame(basis).groupby(levels[rows]).transform("mean")
            statistic += (len(rows) - 1) * np.square(level_means.to_numpy()).sum()
            degrees_of_freedom += basis.shape[1] * (len(np.unique(levels[rows])) - 1)
    return float(chdtrc(degrees_of_freedom, statistic)) if degrees_of_freedom else 1.0


def compute_rank_p_value(outcome: Outcome, values: Array) -> float:
    """Test that the outcome is independent of the ranks of `values`."""
    basis = compute_orthonormal_basis(compute_responses(outcome))
    ranks = compute_orthonormal_basis(compute_ranks(values))
    if not basis.size or not ranks.size:
        return 1.0
    statistic = (len(values) - 1) * np.square(ranks.T @ basis).sum()
    return float(chdtrc(basis.shape[1], statistic))


def is_associated(outcome: Outcome, values: Array) -> bool:
    return compute_rank_p_value(outcome, values) < SIGNIFICANCE_LEVEL


def compute_responses(outcome: Outcome) -> Array:
    """Return the outcome as columns whose means an association would shift, with shape (n, k)."""
    y = outcome.y
    if outcome.is_categorical:
        return (y[:, None] == np.unique(y)[1:]).astype(float)
    if y.ndim > 1:  # observed less expected events, as in the log-rank test
        return outcome.compute_null_residuals(np.empty((len(y), 0)))[0][:, None]
    return compute_ranks(y)


def compute_ranks(values: Array) -> Array:
    """Return the midranks of `values`, with shape (n, 1)."""
    return pd.DataFrame(values).rank().to_numpy()


def compute_orthonormal_basis(columns: Array) -> Array:
    """Return an orthonormal basis of the centred `columns`, with shape (n, rank)."""
    centred = np.where(np.ptp(columns, axis=0) > 0, columns - columns.mean(axis=0), 0)
    basis = np.linalg.svd(centred, full_matrices=False)[0]
    return basis[:, : np.linalg.matrix_rank(centred)]
