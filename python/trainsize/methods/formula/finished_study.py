"""How near the best possible accuracy a finished study came, from its largest t statistic."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import stdtr

from trainsize.arguments import require_count, require_number
from trainsize.arrays import Array, iter_blocks
from trainsize.diagnostics import format_message
from trainsize.errors import InputError
from trainsize.methods.formula.design import SELECTION_SHRINKAGE, Design, wrap_paragraphs
from trainsize.options import CALLS

if TYPE_CHECKING:
    from trainsize.preprocessing.pilot import Pilot

SIGNIFICANCE_LEVEL = 0.05
MIN_CLASS_SIZE = 1.5  # rounds to the 2 samples that a t statistic needs
MIN_VARIANCE = 1e-20  # anything less is rounding error


@dataclass(frozen=True, repr=False)
class ToleranceReached:
    """The result of `tolerance_reached`.

    Attributes
    ----------
    tolerance
        How near the best possible accuracy the study has come, or None.
    fold_change
        The standardised fold change that `max_t` suggests.
    max_t
        The study's largest absolute t statistic.
    reason
        Why `tolerance` is None.

    Examples
    --------
    >>> import trainsize as ts
    >>> ts.tolerance_reached(max_t=4.7, n=40, n_features=22_000).reason
    'A largest t of 4.7 is no evidence of signal: pure noise exceeds it 52% of the time.'
    """

    tolerance: float | None
    fold_change: float
    max_t: float
    reason: str | None = None

    def __repr__(self) -> str:
        if self.reason:
            return wrap_paragraphs(self.reason)
        return wrap_paragraphs(format_message("tolerance_reached", **vars(self)))


def tolerance_reached(
    pilot: "Pilot | None" = None,
    *,
    max_t: float | None = None,
    n: int | None = None,
    n_features: int | None = None,
    prevalence: float = 0.5,
    variant: str = "averaged",
) -> ToleranceReached:
    """Estimate a finished study's distance from the best accuracy (Dobbin et al. 2008, Table V).

    Parameters
    ----------
    pilot
        The study's data, with two classes. Replicates are averaged, and the classes are compared
        within batches. Without the data, give the next four.
    max_t
        A finished study's largest absolute t statistic.
    n
        Its size.
    n_features, prevalence, variant
        As for `formula`.

    Returns
    -------
    ToleranceReached
        The tolerance, or the reason why there is none.

    Examples
    --------
    >>> import trainsize as ts
    >>> round(ts.tolerance_reached(max_t=8, n=60, n_features=22_000).tolerance, 2)
    0.04
    """
    summary = {"max_t": max_t, "n": n, "n_features": n_features}
    if pilot is not None:
        if names := [name for name, value in summary.items() if value is not None]:
            raise InputError(
                f"Pass either `pilot` or `max_t`, `n` and `n_features`, not both; got a pilot and "
                f"`{names[0]}={summary[names[0]]!r}`."
            )
        if not (outcome := pilot.outcome.describe()).has_two_classes:
            allowed, hint = "of two classes only", "Use `estimate` instead."
            raise InputError.from_argument("pilot", allowed, outcome.name, hint)
        max_t, y = _compute_max_t(pilot)
        n, n_features, prevalence = len(y), pilot.x.shape[1], float(y.mean())
    elif names := [name for name, value in summary.items() if value is None]:
        raise InputError.from_argument(names[0], "a number if there is no `pilot`", None)
    max_t, n = require_number("max_t", max_t), CALLS["tolerance_reached"]["n"].validate(n)
    n_features, min_prevalence = require_count("n_features", n_features), MIN_CLASS_SIZE / n
    prevalence = require_number("prevalence", prevalence, min_prevalence, 1 - min_prevalence)

    fold_change = SELECTION_SHRINKAGE * max_t / math.sqrt(n * prevalence * (1 - prevalence))
    design = Design.from_options(fold_change, n_features, prevalence, variant)
    p_value = 2 * stdtr(n - 2, -max_t)
    family_p_value = -math.expm1(n_features * math.log1p(-p_value))
    if family_p_value > SIGNIFICANCE_LEVEL:
        reason = format_message("max_t_not_significant", max_t=max_t, p_value=family_p_value)
        return ToleranceReached(None, fold_change, max_t, reason)
    return ToleranceReached(max(0, design.compute_worst_tolerance(n)), fold_change, max_t)


def _compute_max_t(pilot: "Pilot") -> tuple[float, Array]:
    """Return the largest absolute t statistic, and the labels of the units that it compares.

    A group's replicates within a class and a batch are averaged into one unit. Classes are
    compared within batches, so with one batch this is the pooled-variance t test.
    """
    keys = np.column_stack([pilot.batches, pilot.groups, pilot.y])
    units, unit_indices = np.unique(keys, axis=0, return_inverse=True)
    batches, _, labels = units.T
    order = np.argsort(unit_indices.ravel())
    contrast = _centre_by_batch(batches, labels[:, None])[:, 0]
    contrast_squares = contrast @ contrast
    degrees_of_freedom = max(1, len(units) - len(np.unique(batches)) - 1)

    max_t = 0.0
    for block in iter_blocks(pilot.x.shape[1], len(pilot.x)):
        unit_means = _average_by_key(unit_indices.ravel()[order], pilot.x[order, block])
        values = _centre_by_batch(batches, unit_means)
        effects = contrast @ values / contrast_squares
        residual_squares = np.sum((values - np.outer(contrast, effects)) ** 2, axis=0)
        variances = residual_squares / degrees_of_freedom / contrast_squares
        t = np.abs(effects) / np.sqrt(np.where(variances > MIN_VARIANCE, variances, np.inf))
        max_t = max(max_t, float(t.max()))
    return max_t, labels


def _centre_by_batch(batches: Array, values: Array) -> Array:
    """Subtract from each row the mean of its batch."""
    return values - _average_by_key(batches, values)[np.unique(batches, return_inverse=True)[1]]


def _average_by_key(sorted_keys: Array, values: Array) -> Array:
    """Return the mean of the rows with each key."""
    _, starts, counts = np.unique(sorted_keys, return_index=True, return_counts=True)
    return np.add.reduceat(values, starts, dtype=float) / counts[:, None]
