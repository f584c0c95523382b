"""The training size and the expected performance that a fold change implies."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from trainsize.arguments import require_count, to_list
from trainsize.diagnostics import format_message
from trainsize.errors import InputError
from trainsize.methods.formula.compound_covariate import compute_best_accuracy
from trainsize.methods.formula.design import (
    MIN_SAMPLES_PER_CLASS,
    Assumptions,
    Design,
    describe_fold_changes,
    standardise_fold_change,
    wrap_paragraphs,
)
from trainsize.metrics import ACCURACY
from trainsize.options import FORMULA, MAX_SIZE
from trainsize.results.goals import Goal
from trainsize.results.records import SampleSize

if TYPE_CHECKING:
    import pandas as pd

FRACTION_DECIMALS = 9  # 1 - 0.85 is not quite 0.15
MIN_T_TEST_CLASS_SIZE = 2


def compute_worst_case_size(tolerance: float, design: Design) -> SampleSize:
    """Return the size at which expected accuracy is within `tolerance` of the best possible."""
    tolerance = FORMULA["tolerance"].validate(tolerance)
    empty_size = Goal(ACCURACY, tolerance).create_empty_size()
    is_met_by_majority = round(design.minority_fraction, FRACTION_DECIMALS) <= tolerance
    if is_met_by_majority and not design.is_as_printed:
        return replace(empty_size, reason=format_message("tolerance_met_by_majority"))
    n = design.find_size(tolerance)
    if n is None:
        is_unbalanced = design.variant == "2008" and design.minority_fraction < 0.5
        code = "formula_unreachable_unbalanced" if is_unbalanced else "formula_unreachable"
        return replace(empty_size, reason=format_message(code, max_size=MAX_SIZE))

    minority_rate, _ = design.compute_rates(n, design.find_worst_case(n).n_informative)
    note = None
    if is_met_by_majority:
        note = format_message("tolerance_met_by_majority")
    elif not minority_rate.any():
        note = format_message("worst_case_is_majority")
    elif n == design.min_size:
        note = format_message("formula_min_size_suffices", min_count=MIN_SAMPLES_PER_CLASS)
    per_class = design.split_by_class(n)
    return replace(empty_size, n=sum(per_class), per_class=per_class, note=note)


def formula_grid(
    tolerance: float,
    fold_changes: Sequence[float],
    n_features: int,
    prevalences: Sequence[float] = (0.5,),
    variant: str = "averaged",
    *,
    sd: float | None = None,
    observed: bool = False,
) -> "pd.DataFrame":
    """Tabulate sizes by fold change and prevalence (Tables II to IV of Dobbin et al. 2008).

    Parameters
    ----------
    fold_changes, prevalences
        Several values of `formula`'s `fold_change` and `prevalence`.
    tolerance, n_features, variant, sd, observed
        As for `formula`.

    Returns
    -------
    DataFrame
        A row per fold change and a column per prevalence. Its `attrs["assumptions"]` says which
        kind of fold change it holds. Where a size is missing, `attrs["reason"]` says why.

    Examples
    --------
    >>> import trainsize as ts
    >>> ts.formula_grid(0.1, [1.0, 2.0], 22_000, variant="2008")[0.5].tolist()
    [83, 31]
    """
    import pandas as pd

    def compute_size(fold_change: float, prevalence: float) -> SampleSize:
        assumptions = Assumptions.from_options(
            fold_change, sd, n_features, prevalence, variant, observed
        )
        return compute_worst_case_size(tolerance, assumptions.design)

    index = pd.Index(to_list(fold_changes), name="fold_change")
    columns = pd.Index(to_list(prevalences), name="prevalence")
    rows = [
        [compute_size(fold_change, prevalence) for prevalence in columns] for fold_change in index
    ]
    table = pd.DataFrame([[size.n for size in row] for row in rows], index, columns, dtype="Int64")
    table.attrs["assumptions"] = describe_fold_changes(sd, observed)
    if reasons := dict.fromkeys(size.reason for row in rows for size in row if size.reason):
        table.attrs["reason"] = " ".join([format_message("formula_grid_incomplete"), *reasons])
    return table


@dataclass(frozen=True, repr=False)
class ExpectedPerformance:
    """The result of `formula_performance`.

    Attributes
    ----------
    n, n_informative
        The training size, and the number of features that differ between the classes.
    accuracy, sensitivity, specificity
        What the trained classifier is expected to reach. Sensitivity is that for class 1.
    best_accuracy
        What unlimited samples would reach.
    assumptions
        What was assumed, in words.

    Examples
    --------
    >>> import trainsize as ts
    >>> ts.formula_performance(100, fold_change=1.6, n_features=22_000).n_informative
    1
    """

    n: int
    n_informative: int
    accuracy: float
    sensitivity: float
    specificity: float
    best_accuracy: float
    assumptions: str

    def __repr__(self) -> str:
        return wrap_paragraphs(
            format_message("formula_performance", **vars(self)), self.assumptions
        )


def formula_performance(
    n: int,
    fold_change: float,
    n_features: int,
    prevalence: float = 0.5,
    variant: str = "averaged",
    *,
    sd: float | None = None,
    n_informative: int | None = None,
) -> ExpectedPerformance:
    """Compute the expected accuracy, sensitivity and specificity at size `n`.

    Parameters
    ----------
    n
        The training size.
    fold_change, n_features, prevalence, variant, sd
        As for `formula`.
    n_informative
        The number of features that differ. By default it is the number that leaves the accuracy
        furthest from the best possible.

    Returns
    -------
    ExpectedPerformance
        Those rates, and the best possible accuracy.

    Examples
    --------
    >>> import trainsize as ts
    >>> round(ts.formula_performance(38, 1.2, 500, variant="2008", n_informative=10).accuracy, 4)
    0.9252
    """
    assumptions = Assumptions.from_options(fold_change, sd, n_features, prevalence, variant)
    design = assumptions.design
    if design.variant == "2007" and prevalence != 0.5:
        raise InputError.from_argument("prevalence", "0.5 with `variant='2007'`", prevalence)
    n = require_count("n", n, math.ceil(MIN_T_TEST_CLASS_SIZE / design.minority_fraction))
    m = design.find_worst_case(n).n_informative if n_informative is None else n_informative
    m = require_count("n_informative", m, 1, design.n_features)
    training, rates = design.build_training_set(np.array([n])), design.compute_rates(n, m)
    sensitivity, specificity = rates if prevalence <= 0.5 else rates[::-1]
    return ExpectedPerformance(
        n=n,
        n_informative=m,
        accuracy=training.compute_accuracy(rates).item(),
        sensitivity=sensitivity.item(),
        specificity=specificity.item(),
        best_accuracy=compute_best_accuracy(design.fold_change, np.array(m), training.q).item(),
        assumptions=str(assumptions),
    )


def lowest_error(
    fold_change: float, n_informative: int = 1, prevalence: float = 0.5, *, sd: float | None = None
) -> float:
    """Compute the error rate that no classifier can beat (Table I of Dobbin et al. 2008).

    Parameters
    ----------
    fold_change, prevalence, sd
        As for `formula`.
    n_informative
        The number of features that differ, each by that fold change.

    Returns
    -------
    float
        The Bayes error rate.

    Examples
    --------
    >>> import trainsize as ts
    >>> round(ts.lowest_error(0.8, n_informative=10), 3)
    0.103
    """
    m = require_count("n_informative", n_informative)
    standardised = standardise_fold_change(fold_change, sd)
    design = Design.from_options(standardised, m, prevalence, "averaged")
    q = np.array(design.minority_fraction)
    return 1 - compute_best_accuracy(design.fold_change, np.array(m), q).item()
