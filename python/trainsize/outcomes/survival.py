"""A right-censored time to an event."""

from dataclasses import dataclass
from functools import lru_cache, partial
from typing import ClassVar

import numpy as np
from scipy.special import expit

from trainsize.arrays import Array
from trainsize.diagnostics import Diagnostic, format_count
from trainsize.errors import InputError
from trainsize.limits import MIN_EVENTS
from trainsize.metrics import SURVIVAL_CONCORDANCE
from trainsize.outcomes.base import (
    CENSORING_LEVELS,
    INFORMATION_PER_VALUE,
    NO_PILOT_REMEDY,
    Outcome,
    OutcomeSpec,
    SampleMetadata,
    ValidationModel,
    check_count,
)
from trainsize.stats import variance
from trainsize.stats.ranking import compute_concordance
from trainsize.stats.regression import compute_expected_events, fit_cox, solve_intercept

RECOMMENDED_EVENTS = 50
MIN_TIME, MAX_TIME = 1e-3, 10  # of the grid, in units of the shortest and the longest mean time
MAX_EVENT_FRACTION = 0.9999


def build_spec(event_fraction: float) -> OutcomeSpec:
    return OutcomeSpec(
        name=TimeToEvent.name,
        label="survival",
        metrics=(SURVIVAL_CONCORDANCE,),
        primary_metric=SURVIVAL_CONCORDANCE.name,
        levels=CENSORING_LEVELS,
        proportions=(1 - event_fraction, event_fraction),
    )


def _compute_variance(concordances: Array, proportions: variance.Proportions) -> variance.Variance:
    """Return the variance of Harrell's C, for a normal log hazard and a constant censoring rate.

    Such censoring leaves fewer comparable pairs than a fixed end of follow-up with as many events.
    """
    table = _tabulate_variance(min(proportions[1], MAX_EVENT_FRACTION))
    return variance.interpolate_concordance_variance(concordances, table)


@lru_cache(maxsize=4)
def _tabulate_variance(event_fraction: float) -> Array:
    return variance.tabulate_concordance_variance(partial(_compute_masses, event_fraction))


def _compute_masses(event_fraction: float, effect: float) -> tuple[Array, Array]:
    """Return the masses of events and of censorings, with shape (n_scores, n_times)."""
    log_hazards = effect * variance.SCORES
    log_hazards = log_hazards + solve_intercept(event_fraction, log_hazards, variance.SCORE_MASS)
    exit_rates = np.exp(log_hazards) + 1  # the censoring rate is 1
    start, end = MIN_TIME / exit_rates.max(), MAX_TIME / exit_rates.min()
    times = np.geomspace(start, end, variance.OUTCOME_GRID_SIZE)
    mass = variance.SCORE_MASS * np.diff(-np.expm1(-exit_rates * times), prepend=0, append=1)
    return mass * expit(log_hazards), mass * expit(-log_hazards)


@dataclass(frozen=True)
class TimeToEvent(Outcome):
    name: ClassVar[str] = "survival"
    is_censored: ClassVar[bool] = True
    family: ClassVar[str | None] = "cox"
    validation_model: ClassVar[ValidationModel] = ValidationModel(
        "survival",
        SURVIVAL_CONCORDANCE.name,
        _compute_variance,
        get_event_fraction=lambda proportions: proportions[1],
        compute_information=lambda event_fraction: event_fraction,
    )

    @property
    def time(self) -> Array:
        return self.y[:, 0]

    @property
    def event(self) -> Array:
        return self.y[:, 1]

    def describe(self) -> OutcomeSpec:
        return build_spec(float(self.event.mean()))

    def require_min_size(self, groups: Array) -> None:
        if (event_count := self._count_events(groups)) < MIN_EVENTS:
            raise InputError(
                f"Too few events: the pilot has {format_count(event_count, 'independent event')}, "
                f"and nested cross-validation needs at least {MIN_EVENTS}. {NO_PILOT_REMEDY}"
            )
        if (self.time[self.event == 1] == self.time.max()).all():
            raise InputError(
                "Every event comes at the same time, when follow-up ends, so the times add "
                "nothing. Give the event as a two-class label instead."
            )
        super().require_min_size(groups)

    def compute_strata(self, groups: Array) -> Array:
        """Return whether each group has an event."""
        return np.bincount(groups, self.event) > 0

    def can_train(self, strata: Array, min_count: int) -> bool:
        return bool(strata.sum() >= min_count)

    def compute_effective_size(self, metadata: SampleMetadata) -> float:
        return INFORMATION_PER_VALUE * self._count_events(metadata.groups)

    def score_predictions(self, predictions: Array, batches: Array) -> float:
        """Return Harrell's C. A higher log hazard predicts a shorter time."""
        return compute_concordance(self.time, self.event == 1, -predictions, batches)

    def regress(self, terms: Array, rows: Array) -> Array:
        return terms @ fit_cox(terms[rows], self.time[rows], self.event[rows])

    def compute_null_residuals(self, adjustment_matrix: Array) -> tuple[Array, Array]:
        """Return the martingale residuals, whose variances are the expected events."""
        hazards = np.exp(self.regress(adjustment_matrix, np.arange(len(self.y))))
        expected = compute_expected_events(hazards, self.time, self.event)
        return self.event - expected, expected

    def check_pilot_size(self, groups: Array) -> Diagnostic:
        count = self._count_events(groups)
        return check_count(count, RECOMMENDED_EVENTS, "enough_events", "few_events")

    def _count_events(self, groups: Array) -> int:
        """Count the groups that have an event."""
        return int(self.compute_strata(groups).sum())
