"""The samples to recruit, their cost, and the best split of a budget or a total."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from trainsize.arrays import Array
from trainsize.diagnostics import format_message
from trainsize.errors import InputError
from trainsize.options import MAX_SIZE, PlanOptions
from trainsize.outcomes.base import OutcomeSpec
from trainsize.planning.case_share import get_pilot_outcome
from trainsize.planning.validation import ValidationDesign
from trainsize.results.curve import Curve
from trainsize.results.records import Result

BUDGET_TOLERANCE = 1e-9  # relative, so that three prices of 0.1 fit into 0.3
SEARCH_BOUNDS = (1000, 30_000, MAX_SIZE + 1)  # tried in turn, since most budgets buy few samples


@dataclass(frozen=True)
class Stage:
    """The training or the validation set.

    Of the `n` samples analysed, `parts` counts each class, or the events and the censored.
    `from_pilot` are already available. The rest take `recruit` new samples, which `recruit_parts`
    counts by class if there are two. `cost` is None without prices.
    """

    name: str
    n: int
    parts: dict[str, int]
    from_pilot: int
    recruit: int
    recruit_parts: dict[str, int]
    cost: float | None

    def __str__(self) -> str:
        clauses = [_format_counts(self.n, self.parts)]
        if self.from_pilot:
            clauses.append(format_message("stage_from_pilot", count=self.from_pilot))
        if self.recruit != self.n:
            count = _format_counts(self.recruit, self.recruit_parts)
            clauses.append(format_message("stage_recruit", count=count))
        if self.cost is not None:
            clauses.append(format_message("stage_cost", cost=self.cost))
        return f"{self.name}: {'; '.join(clauses)}"


@dataclass(frozen=True)
class Recruitment:
    """Converts sizes to recruits and costs, less the `pilot_counts` of each stratum.

    Counts have shape (n_strata, n_sizes). The strata are controls and cases if those are known at
    recruitment; any other outcome has one stratum.
    """

    outcome: OutcomeSpec
    plan_options: PlanOptions
    pilot_counts: tuple[int, ...] = (0,)

    @classmethod
    def from_result(cls, result: Result, plan_options: PlanOptions) -> Self:
        """Build the recruitment of the training set, which may count the pilot."""
        recruitment = cls(result.outcome.orient(), plan_options)
        if not plan_options.count_pilot or result.pilot_size is None:
            return recruitment
        pilot = get_pilot_outcome(result).orient()
        if recruitment.is_by_class:
            return replace(recruitment, pilot_counts=pilot.split_size(result.pilot_size))
        # A pilot with a lower event fraction than the study counts in proportion to its events.
        weight = 1.0
        if pilot.proportions:
            weight = min(pilot.proportions[-1] / result.outcome.proportions[-1], 1)
        return replace(recruitment, pilot_counts=(math.floor(result.pilot_size * weight),))

    @property
    def is_by_class(self) -> bool:
        return ValidationDesign.from_outcome(self.outcome).model.has_cases

    @property
    def available_size(self) -> int:
        """The largest size that needs no new sample."""
        sizes = np.arange(sum(self.pilot_counts) + 1)
        return int(sizes[~self._count_new_samples(sizes).any(axis=0)][-1])

    def exclude_pilot(self) -> Recruitment:
        """Return the recruitment of the validation set, for which the pilot never counts."""
        return Recruitment(self.outcome, self.plan_options)

    def count_recruits(self, sizes: Array) -> Array:
        """Count the recruits whose expected successful assays complete each size."""
        recruits = self._count_new_samples(sizes) / (1 - self.plan_options.failure_rate)
        return np.ceil(recruits.round(6)).astype(int)  # floating-point error must not add a sample

    def compute_cost(self, recruits: Array) -> Array:
        prices = self.plan_options.prices or (np.nan, np.nan)
        return np.array(prices[: len(recruits)], dtype=float) @ recruits

    def build_stage(self, name: str, n: int) -> Stage:
        sizes, levels = np.array([n]), self.outcome.levels
        recruits = self.count_recruits(sizes)
        by_class = zip(levels, recruits[:, 0].tolist(), strict=True) if self.is_by_class else ()
        return Stage(
            name=name,
            n=n,
            parts=dict(zip(levels, self.outcome.split_size(n), strict=True)),
            from_pilot=n - int(self._count_new_samples(sizes).sum()),
            recruit=int(recruits.sum()),
            recruit_parts=dict(by_class),
            cost=float(self.compute_cost(recruits)[0]) if self.plan_options.prices else None,
        )

    def _count_new_samples(self, sizes: Array) -> Array:
        analysed = self.outcome.split_sizes(sizes) if self.is_by_class else sizes[None, :]
        return np.maximum(analysed - np.array(self.pilot_counts)[:, None], 0)


def find_best_split(curve: Curve, recruitment: Recruitment) -> tuple[int, int] | None:
    """Return the best training and validation sizes, or None if the smallest are unaffordable.

    The best split maximises the expected lower 95% confidence limit in validation. Every affordable
    training size is tried, each with the largest validation set that the remainder buys.
    """
    outcome, validation_recruitment = recruitment.outcome, recruitment.exclude_pilot()
    max_size = _find_max_affordable_size(validation_recruitment)
    max_training = min(max_size + sum(recruitment.pilot_counts), math.floor(curve.sizes[-1]))
    training = np.arange(math.ceil(curve.sizes[0]), max_training + 1)
    validation = _find_affordable_sizes(
        validation_recruitment, max_size, recruitment.count_recruits(training)
    )
    design = ValidationDesign.from_outcome(outcome)
    is_feasible = validation >= design.min_size
    if not is_feasible.any():
        return None

    training, validation = training[is_feasible], validation[is_feasible]
    expected = interpolate_estimate(curve, outcome.primary_metric, training)
    best = np.argmax(
        expected - design.compute_primary_variance(expected).compute_width(validation) / 2
    )
    return int(training[best]), int(validation[best])


def interpolate_estimate(curve: Curve, metric: str, sizes: Array) -> Array:
    """Return the point estimate at `sizes`. The draws would take hundreds of times the memory."""
    without_draws = replace(curve, values={metric: curve.values[metric][:2]}, tolerance_ratios={})
    return without_draws.evaluate(metric, sizes)[0]


def _find_max_affordable_size(recruitment: Recruitment) -> int:
    no_recruits = recruitment.count_recruits(np.array([0]))
    for bound in SEARCH_BOUNDS:
        size = int(_find_affordable_sizes(recruitment, bound, no_recruits)[0])
        if size < bound:
            return size
    raise InputError.from_argument(
        "budget",
        f"the price of at most {MAX_SIZE:,} samples",
        recruitment.plan_options.budget,
        "Check that it is in the same currency and units as the price of a sample.",
    )


def _find_affordable_sizes(recruitment: Recruitment, max_size: int, committed: Array) -> Array:
    """Return the largest size, up to `max_size`, beside each column of `committed` recruits."""
    plan_options = recruitment.plan_options
    recruits = recruitment.count_recruits(np.arange(max_size + 1))
    counts = np.full(committed.shape[1], max_size + 1)
    if plan_options.total is not None:
        remaining = plan_options.total - committed.sum(axis=0)
        counts = recruits.sum(axis=0).searchsorted(remaining, "right")
    if plan_options.budget is not None:
        budget = plan_options.budget * (1 + BUDGET_TOLERANCE)
        remaining = budget - recruitment.compute_cost(committed)
        costs = recruitment.compute_cost(recruits)
        counts = np.minimum(counts, costs.searchsorted(remaining, "right"))
    return counts - 1


def _format_counts(total: int, level_counts: dict[str, int]) -> str:
    counts = [f"{count:,} {level}" for level, count in level_counts.items()]
    if len(counts) == 2:  # cases or events first
        counts.reverse()
    return f"{total:,} ({', '.join(counts)})" if counts else f"{total:,}"
