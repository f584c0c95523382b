"""The assumptions of Dobbin and Simon's formula, and its search for the worst case.

`m` is the number of informative features, as in the papers.
"""

import math
import textwrap
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from trainsize.arguments import require_number
from trainsize.arrays import Array
from trainsize.diagnostics import WIDTH, format_message
from trainsize.errors import InputError
from trainsize.methods.formula.compound_covariate import (
    TrainingSet,
    compute_best_accuracy,
    compute_optimal_rates,
)
from trainsize.options import FORMULA, MAX_SIZE

MAX_INFORMATIVE = {"2008": 10, "2007": 20, "averaged": None}
MIN_SAMPLES_PER_CLASS = 5
FOLD_CHANGE_RANGE = (0.01, 1000)  # standardised
SELECTION_SHRINKAGE = 0.8  # the largest of many observed fold changes overstates the true one
ROUNDING_TOLERANCE = 1e-9
# The search for the worst m starts from this many features, or enough for this squared distance
# between the classes, and grows by this factor while the worst m is the largest tried.
INITIAL_INFORMATIVE, INITIAL_SQUARED_DISTANCE, GROWTH_FACTOR = 10, 8, 8
COARSE_GRID_POINTS, FINE_GRID_POINTS, SIZE_GRID_POINTS = 14, 7, 5


class WorstCase(NamedTuple):
    """The number of informative features that leaves the accuracy furthest from the best."""

    n_informative: int
    tolerance: float


@dataclass(frozen=True)
class Design:
    """A planned study's parameters, apart from its size."""

    fold_change: float
    n_features: int
    prevalence: float
    variant: str

    @classmethod
    def from_options(
        cls, fold_change: float, n_features: int, prevalence: float, variant: str
    ) -> Design:
        return cls(
            require_number("fold_change", fold_change, *FOLD_CHANGE_RANGE, closed=True),
            FORMULA["n_features"].validate(n_features),
            FORMULA["prevalence"].validate(prevalence),
            FORMULA["variant"].validate(str(variant)),
        )

    @property
    def is_as_printed(self) -> bool:
        return self.variant != "averaged"

    @property
    def minority_fraction(self) -> float:
        return min(self.prevalence, 1 - self.prevalence)

    @property
    def search_fraction(self) -> float:
        """The 2007 paper searches with equal classes, and scales up afterwards."""
        return 0.5 if self.variant == "2007" else self.minority_fraction

    @property
    def min_size(self) -> int:
        return math.ceil(MIN_SAMPLES_PER_CLASS / self.search_fraction - ROUNDING_TOLERANCE)

    def build_training_set(self, sizes: Array) -> TrainingSet:
        n, fraction = sizes[:, None, None].astype(float), self.search_fraction
        smaller = (
            n / 2 if self.variant == "2007" else np.floor(n * fraction + 0.5 + ROUNDING_TOLERANCE)
        )
        smaller = np.minimum(smaller, n - smaller)
        q = smaller / n if self.is_as_printed else np.full(n.shape, fraction)
        return TrainingSet(smaller, n - smaller, q, self.fold_change, self.n_features)

    def split_by_class(self, n: int) -> tuple[int, int]:
        """Return the controls and the cases to collect, for a size from `find_size`."""
        if self.variant == "2007":
            total = n / (2 * self.minority_fraction)
            smaller = math.ceil(total * self.minority_fraction - ROUNDING_TOLERANCE)
            larger = math.ceil(total * (1 - self.minority_fraction) - ROUNDING_TOLERANCE)
        else:
            smaller = int(self.build_training_set(np.array([n])).smaller.item())
            larger = n - smaller
        return (larger, smaller) if self.prevalence <= 0.5 else (smaller, larger)

    def compute_rates(self, n: int, m: int) -> tuple[Array, Array]:
        """Return the expected accuracy in the smaller class and in the larger."""
        return compute_optimal_rates(
            self.build_training_set(np.array([n])), np.array([[m]]), self.is_as_printed
        )

    def compute_tolerances(self, sizes: Array, m: Array) -> Array:
        """Return the best minus the expected accuracy, with shape (len(sizes), len(m))."""
        training = self.build_training_set(sizes)
        best = compute_best_accuracy(self.fold_change, m[:, None], training.q)
        rates = compute_optimal_rates(training, m[:, None], self.is_as_printed)
        return (best - training.compute_accuracy(rates))[..., 0]

    def find_worst_case(self, n: int) -> WorstCase:
        return _find_worst_case(self, n)

    def compute_min_auc(self, n: int) -> float | None:
        """Return the binormal AUC that the rates imply, when a single feature differs.

        It is None if the classifier always predicts the larger class.
        """
        rates = np.ravel(self.compute_rates(self._to_search_size(n), 1))
        return float(ndtr(ndtri(rates).sum() / math.sqrt(2))) if rates.all() else None

    def compute_worst_tolerance(self, n: int) -> float:
        """Return the best minus the expected accuracy at size `n`, in the worst case."""
        return self.find_worst_case(self._to_search_size(n)).tolerance

    def find_size(self, tolerance: float) -> int | None:
        """Return the smallest size whose worst case is within `tolerance`, or None.

        One m is searched at a time, since a size that fails for any m fails the worst case.
        """
        n, m = self.min_size, 1
        while (first := self._find_first_passing_size(tolerance, n, m)) is not None:
            m, worst_tolerance = self.find_worst_case(first)
            if worst_tolerance < tolerance:
                return first
            n = first + 1
        return None

    def _to_search_size(self, n: int) -> int:
        """Return `n`, or for the 2007 paper the size with equal classes that it was scaled from."""
        return round(2 * n * self.minority_fraction) if self.variant == "2007" else n

    def _find_first_passing_size(self, tolerance: float, start: int, m: int) -> int | None:
        # As printed, rounding the class sizes makes the tolerance periodic, so test two periods.
        offsets = np.arange(math.ceil(2 / self.minority_fraction) if self.variant == "2008" else 1)
        low, high = start, MAX_SIZE
        while True:
            sizes = np.unique(_build_geometric_grid(low, high, SIZE_GRID_POINTS)[:, None] + offsets)
            is_passing = self.compute_tolerances(sizes, np.array([m]))[:, 0] < tolerance
            if not is_passing.any():
                return None
            first = is_passing.argmax()
            high = int(sizes[first])
            low = int(sizes[first - 1]) + 1 if first else high
            if low == high:
                return high


@lru_cache(maxsize=256)  # a report queries each of its sizes several times
def _find_worst_case(design: Design, n: int) -> WorstCase:
    sizes = np.array([n])
    if max_m := MAX_INFORMATIVE[design.variant]:
        m = np.arange(1, min(max_m, design.n_features) + 1)
    else:
        m = _bracket_worst_case(design, sizes)
    tolerances = design.compute_tolerances(sizes, m)[0]
    return WorstCase(int(m[tolerances.argmax()]), float(tolerances.max()))


def _bracket_worst_case(design: Design, sizes: Array) -> Array:
    """Return a fine grid of m, between the neighbours of the worst on a coarse grid."""
    max_m = max(INITIAL_INFORMATIVE, int(INITIAL_SQUARED_DISTANCE / design.fold_change**2))
    while True:
        m = _build_geometric_grid(1, min(max_m, design.n_features), COARSE_GRID_POINTS)
        worst_index, last_index = int(design.compute_tolerances(sizes, m).argmax()), len(m) - 1
        if worst_index < last_index or max_m >= design.n_features:
            return _build_geometric_grid(
                m[max(worst_index - 1, 0)], m[min(worst_index + 1, last_index)], FINE_GRID_POINTS
            )
        max_m *= GROWTH_FACTOR


def _build_geometric_grid(low: int, high: int, point_count: int) -> Array:
    return np.unique(np.geomspace(low, high, point_count).round().astype(int))


@dataclass(frozen=True)
class Assumptions:
    """The assumptions of a `FormulaSize`. They print as a sentence.

    Attributes
    ----------
    fold_change
        The SDs between the class means, already shrunk if it was `observed`.
    n_features, prevalence, variant, observed
        The arguments of `formula`.
    plain_fold_change, sd
        The ratio and the SD that `fold_change` was computed from, if `sd` was set.
    """

    fold_change: float
    n_features: int
    prevalence: float
    variant: str
    observed: bool = False
    plain_fold_change: float | None = None
    sd: float | None = None

    @classmethod
    def from_options(
        cls,
        fold_change: float,
        sd: float | None,
        n_features: int,
        prevalence: float,
        variant: str,
        observed: bool = False,
    ) -> Assumptions:
        effect = standardise_fold_change(fold_change, sd) * (SELECTION_SHRINKAGE if observed else 1)
        design = Design.from_options(effect, n_features, prevalence, variant)
        ratio = None if sd is None else fold_change
        return cls(**vars(design), observed=bool(observed), plain_fold_change=ratio, sd=sd)

    @property
    def design(self) -> Design:
        return Design(self.fold_change, self.n_features, self.prevalence, self.variant)

    @property
    def effect(self) -> str:
        """A description that distinguishes a ratio from a standardised fold change."""
        unshrunk = self.fold_change / (SELECTION_SHRINKAGE if self.observed else 1)
        code = "standardised_effect" if self.sd is None else "ratio_effect"
        effect = format_message(code, distance=unshrunk, ratio=self.plain_fold_change, sd=self.sd)
        if self.observed:
            return format_message("shrunk_effect", effect=effect, distance=self.fold_change)
        return effect

    def __str__(self) -> str:
        is_printed = self.design.is_as_printed
        return format_message(
            "formula_assumptions",
            effect=self.effect,
            n_features=self.n_features,
            percentage=100 * self.prevalence,
            algorithm=format_message("formula_variant", variant=self.variant) if is_printed else "",
        )


def wrap_paragraphs(*paragraphs: str) -> str:
    return "\n".join(textwrap.fill(paragraph, WIDTH) for paragraph in paragraphs)


def describe_fold_changes(sd: float | None, observed: bool) -> str:
    text = format_message(
        "standardised_fold_changes" if sd is None else "ratio_fold_changes", sd=sd
    )
    if observed:
        return format_message("shrunk_fold_changes", text=text, factor=SELECTION_SHRINKAGE)
    return text


def standardise_fold_change(fold_change: float, sd: float | None) -> float:
    """Return the SDs between the class means. With `sd`, `fold_change` is a ratio, up or down."""
    fold_change = require_number("fold_change", fold_change)
    if sd is None:
        return fold_change
    sd = require_number("sd", sd)
    if fold_change == 1:
        hint = "For a log2 fold change of 1, pass 2."
        raise InputError.from_argument("fold_change", "a ratio other than 1, with `sd`", 1, hint)
    return abs(math.log2(fold_change)) / sd
