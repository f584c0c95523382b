"""The likelihoods that glmnet fits, under its names for them."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar

import numpy as np
from scipy.special import expit

from trainsize.arrays import Array
from trainsize.outcomes.base import Outcome

MIN_PROBABILITY = 1e-5  # cv.glmnet clips probabilities likewise
MAX_LOG_ODDS = np.log((1 - MIN_PROBABILITY) / MIN_PROBABILITY)
MIN_VARIANCE = 1e-16  # of a standardised outcome; any less is rounding error
MAX_LOG_HAZARD = 250.0  # so that a ratio of two hazards is finite
MIN_AT_RISK = 3  # at the first event; glmnet rejects fewer
ABSENT_CLASS_INTERCEPT = -30.0


class Family(ABC):
    """The outcomes of one training set, and their likelihood.

    `weights` sum to 1, and are 0 for excluded samples. `linear` holds linear predictors, with the
    samples along its last axis. glmnet is fitted to (y - `centre`) / `scale`.
    """

    name: ClassVar[str]
    has_classes: ClassVar[bool] = False
    # Whether glmnet's steps ignore part of the Hessian, and so can oscillate indefinitely.
    may_not_converge: ClassVar[bool] = False

    centre = 0.0
    scale = 1.0

    def __init__(self, outcome: Outcome) -> None:
        self.y = outcome.y

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of one model's linear predictors."""
        return (len(self.y),)

    @abstractmethod
    def can_fit(self, weights: Array) -> bool:
        """Return whether the outcome varies enough among the weighted samples to fit a model."""

    @abstractmethod
    def fit_intercept(self, weights: Array) -> Array:
        """Return the linear predictor of the intercept-only model."""

    @abstractmethod
    def compute_residuals(self, linear: Array, weights: Array) -> Array:
        """Return the gradient of the weighted log likelihood with respect to `linear`."""

    @abstractmethod
    def compute_cv_loss(
        self, fits: Sequence[Array], held_out: Array, weights: Array, loss: str
    ) -> Array:
        """Return the loss at each penalty, from each fold's linear predictors for all samples."""

    def get_deviance_scale(self, deviance: float) -> float:
        """Return the unit in which a change in the cross-validated deviance is measured."""
        return deviance

    def encode_response(self, rows: Array) -> Array:
        """Return the outcomes of `rows`, in the form that the back ends take."""
        return self.y[rows]

    def expand_path(self, path: Array, rows: Array) -> Array:
        """Restore to glmnet's `path` whatever `encode_response` omitted."""
        return path


class Binomial(Family):
    name = "binomial"
    has_classes = True

    def can_fit(self, weights: Array) -> bool:
        return bool(MIN_PROBABILITY < weights.dot(self.y) < 1 - MIN_PROBABILITY)

    def fit_intercept(self, weights: Array) -> Array:
        proportions = np.maximum([weights @ self.y, weights @ (1 - self.y)], MIN_PROBABILITY)
        return np.log(proportions[0] / proportions[1])

    def compute_residuals(self, linear: Array, weights: Array) -> Array:
        return (self.y - expit(linear)) * weights

    def compute_cv_loss(
        self, fits: Sequence[Array], held_out: Array, weights: Array, loss: str
    ) -> Array:
        linear = _gather_out_of_fold(fits, held_out)
        if loss == "class":
            return ((linear > 0) != self.y) @ weights
        error_log_odds = np.clip(linear * (1 - 2 * self.y), -MAX_LOG_ODDS, MAX_LOG_ODDS)
        return np.log1p(np.exp(error_log_odds)) @ weights


class Gaussian(Family):
    """The outcome is standardised, so that no tolerance depends on its units."""

    name = "gaussian"

    def __init__(self, outcome: Outcome) -> None:
        self.centre = float(outcome.y.mean())
        self.scale = float(outcome.y.std()) or 1.0
        self.y = (outcome.y - self.centre) / self.scale

    def can_fit(self, weights: Array) -> bool:
        return bool(weights @ (self.y - self.fit_intercept(weights)) ** 2 > MIN_VARIANCE)

    def fit_intercept(self, weights: Array) -> Array:
        return weights @ self.y

    def compute_residuals(self, linear: Array, weights: Array) -> Array:
        return (self.y - linear) * weights

    def compute_cv_loss(
        self, fits: Sequence[Array], held_out: Array, weights: Array, loss: str
    ) -> Array:
        return (self.y - _gather_out_of_fold(fits, held_out)) ** 2 @ weights


class Cox(Family):
    """Proportional hazards with right censoring, and Breslow's method for ties.

    Only the order of the times matters, so `y` holds their ranks. A censored sample is put half a
    rank later, since glmnet may otherwise drop it from the risk set of an event at the same time.
    """

    name = "cox"
    may_not_converge = True

    def __init__(self, outcome: Outcome) -> None:
        time, self.event = outcome.y.T
        rank = 1 + np.unique(time, return_inverse=True)[1]
        self.time = rank + 0.5 * (1 - self.event)
        self.y = np.column_stack([self.time, self.event])

        self._descending_rows = np.argsort(-self.time)
        self._event_rows = self._descending_rows[self.event[self._descending_rows] == 1][::-1]
        event_times = self.time[self._event_rows]
        self._at_risk_counts = len(time) - np.searchsorted(np.sort(self.time), event_times)
        self._prior_event_counts = np.searchsorted(event_times, self.time, side="right")

    def can_fit(self, weights: Array) -> bool:
        is_used = weights > 0
        first_event = self.time.min(where=is_used & (self.event == 1), initial=np.inf)
        return bool(np.count_nonzero(self.time[is_used] >= first_event) >= MIN_AT_RISK)

    def fit_intercept(self, weights: Array) -> Array:
        return np.zeros(())

    def compute_residuals(self, linear: Array, weights: Array) -> Array:
        """Return the martingale residuals: observed less expected events."""
        hazards = weights * np.exp(_centre_log_hazards(linear, weights))
        increments = weights[self._event_rows] / self._sum_risk_sets(hazards)
        baseline = np.zeros((*linear.shape[:-1], 1 + len(self._event_rows)))
        np.cumsum(increments, axis=-1, out=baseline[..., 1:])
        return weights * self.event - hazards * baseline[..., self._prior_event_counts]

    def compute_cv_loss(
        self, fits: Sequence[Array], held_out: Array, weights: Array, loss: str
    ) -> Array:
        """Sum what each fold adds to the others' deviance (Verweij and van Houwelingen 1993).

        As in cv.glmnet, each set's weights are scaled to its number of samples, and a fold with
        no event is skipped. The result is per sample.
        """
        total = np.zeros(len(fits[0]))
        for linear, mask in zip(fits, held_out, strict=True):
            training_weights = weights * ~mask
            if self.event[mask].any() and training_weights.any():
                training_weights *= np.mean(~mask) / training_weights.sum()
                deviance = self._compute_deviance(linear, weights)
                total += deviance - self._compute_deviance(linear, training_weights)
        return total

    def get_deviance_scale(self, deviance: float) -> float:
        """Return 1, since the level of a partial likelihood reflects the size of the risk sets."""
        return 1.0

    def _compute_deviance(self, linear: Array, weights: Array) -> Array:
        """Return the deviance, up to a constant that does not depend on the penalty."""
        centred, rows = _centre_log_hazards(linear, weights), self._event_rows
        totals = self._sum_risk_sets(weights * np.exp(centred))
        return 2 * (np.log(totals) - centred[..., rows]) @ weights[rows]

    def _sum_risk_sets(self, hazards: Array) -> Array:
        """Return the total hazard of the samples at risk at each event."""
        totals = np.cumsum(hazards[..., self._descending_rows], axis=-1)
        return np.maximum(totals[..., self._at_risk_counts - 1], np.finfo(float).tiny)


class Multinomial(Family):
    """`y` holds indicators, with shape (n_classes, n_samples)."""

    name = "multinomial"
    has_classes = True
    may_not_converge = True

    def __init__(self, outcome: Outcome) -> None:
        classes = np.arange(len(outcome.describe().levels))
        self.y = (outcome.y == classes[:, None]).astype(float)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.y.shape

    def can_fit(self, weights: Array) -> bool:
        return bool(np.count_nonzero(self.y @ weights) > 1)

    def fit_intercept(self, weights: Array) -> Array:
        proportions = self.y @ weights
        intercepts = np.full(len(proportions), ABSENT_CLASS_INTERCEPT)
        return np.log(proportions, where=proportions > 0, out=intercepts)

    def compute_residuals(self, linear: Array, weights: Array) -> Array:
        return (self.y - _compute_softmax(linear)) * weights

    def compute_cv_loss(
        self, fits: Sequence[Array], held_out: Array, weights: Array, loss: str
    ) -> Array:
        linear = _gather_out_of_fold(fits, held_out)
        if loss == "class":
            return (linear.argmax(axis=-2) != self.y.argmax(axis=0)) @ weights
        likelihoods = (_compute_softmax(linear) * self.y).sum(axis=-2)
        return -np.log(likelihoods.clip(MIN_PROBABILITY, 1 - MIN_PROBABILITY)) @ weights

    def encode_response(self, rows: Array) -> Array:
        """Omit the classes that are absent from `rows`, which glmnet rejects."""
        return self.y[self.y[:, rows].any(axis=1)][:, rows].T

    def expand_path(self, path: Array, rows: Array) -> Array:
        is_present = self.y[:, rows].any(axis=1)
        expanded = np.zeros((*path.shape[:2], len(is_present)))
        expanded[..., is_present] = path
        expanded[0][:, is_present] -= path[0].mean(axis=1, keepdims=True)  # as R reports them
        expanded[0][:, ~is_present] = ABSENT_CLASS_INTERCEPT
        return expanded


FAMILIES: dict[str | None, type[Family]] = {
    family.name: family for family in (Binomial, Gaussian, Cox, Multinomial)
}


def build_family(outcome: Outcome) -> Family:
    return FAMILIES[outcome.family](outcome)


def _gather_out_of_fold(fits: Sequence[Array], held_out: Array) -> Array:
    """Return each sample's linear predictors from the fit that held it out."""
    linear = np.empty_like(fits[0])
    for fit, mask in zip(fits, held_out, strict=True):
        np.copyto(linear, fit, where=mask)
    return linear


def _centre_log_hazards(linear: Array, weights: Array) -> Array:
    mean = linear @ weights / weights.sum()
    return np.clip(linear - mean[..., None], -MAX_LOG_HAZARD, MAX_LOG_HAZARD)


def _compute_softmax(linear: Array) -> Array:
    odds = np.exp(linear - linear.max(axis=-2, keepdims=True))
    return odds / odds.sum(axis=-2, keepdims=True)
