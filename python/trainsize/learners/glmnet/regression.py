"""One call of glmnet, its settings, and the cross-validation that chooses among its penalties."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from trainsize.arrays import Array
from trainsize.learners.glmnet.backends import Problem, load_solver
from trainsize.learners.glmnet.families import Family

GLMNET_PENALTY_COUNT = 100
GLMNET_MAX_PASSES = 100_000
MAX_PASSES_FACTOR = 4  # times `passes_per_penalty`, after which a path is truncated
# The rises in the held-out deviance that end a path, in units of `Family.get_deviance_scale`.
DEVIANCE_STOPPING_RISE = 0.005
ERROR_RATE_STOPPING_RISE = 0.3
TIE_TOLERANCE = 1e-12


@dataclass(frozen=True)
class Precision:
    """How closely a path is solved.

    `threshold` is glmnet's. The gradient of a feature outside the working set may exceed the
    penalty by the fraction `slack`, which is checked at one penalty in `check_interval`.
    """

    threshold: float
    slack: float = 0.0
    check_interval: int = 1


EXACT_PRECISION = Precision(1e-7)
MODEL_PRECISION = Precision(1e-5, slack=0.02)
FOLD_PRECISION = Precision(1e-4, slack=0.2, check_interval=2)  # folds only choose the penalty


@dataclass(frozen=True)
class Settings:
    """The options of a penalised learner, and the solver's settings that follow from them."""

    cv_loss: str = "deviance"
    l1_ratio: float = 1.0
    backend: str = "glmstar"
    exact: bool = False

    @property
    def stride(self) -> int:
        """The spacing of the penalties that are used, among glmnet's 100."""
        return 1 if self.exact else 4

    @property
    def model_precision(self) -> Precision:
        return EXACT_PRECISION if self.exact else MODEL_PRECISION

    @property
    def fold_precision(self) -> Precision:
        return EXACT_PRECISION if self.exact else FOLD_PRECISION

    @property
    def passes_per_penalty(self) -> int:
        """The passes over the data beyond which glmnet is assumed to be oscillating."""
        return 1000 if self.exact else 150


@dataclass(frozen=True)
class Regression:
    """A model with unpenalised `covariates`, to be fitted to any penalised columns."""

    family: Family
    covariates: Array
    settings: Settings
    standardise: bool = True

    def fit(
        self,
        columns: Array,
        weights: Array,
        penalties: Array,
        threshold: float,
        max_passes: int | None = None,
    ) -> tuple[Array, Array]:
        """Return the path and the linear predictors.

        Their shapes are (n_terms, n_solved[, n_classes]) and (n_solved, [n_classes,] n_samples).
        If there is nothing to fit, or the first penalty fails, the path is one empty model.
        """
        max_passes = max_passes or self._compute_max_passes(len(penalties))
        x = np.concatenate([self.covariates.T, columns.T]).T  # column-major, as glmnet reads it
        can_fit = self.family.can_fit(weights)
        path = self._solve(x, weights, penalties, threshold, max_passes) if can_fit else None
        if path is None or not path.shape[1]:
            intercept = self.family.fit_intercept(weights)
            path = np.zeros((1 + x.shape[1], 1, *np.shape(intercept)))
            path[0] = intercept
        coefficients = path[1:].reshape(x.shape[1], -1)
        linear = (coefficients.T @ x.T).reshape(*path.shape[1:], len(x))
        return path, linear + path[0][..., None]

    def split_solution(self, solution: Array) -> tuple[float | Array, Array, Array]:
        """Return the intercept and the unpenalised and penalised coefficients, in y's units."""
        solution = solution * self.family.scale
        first_penalised = 1 + self.covariates.shape[1]
        intercept = solution[0] + self.family.centre
        return intercept, solution[1:first_penalised].T, solution[first_penalised:].T

    def _compute_max_passes(self, penalty_count: int) -> int:
        if not self.family.may_not_converge:
            return GLMNET_MAX_PASSES
        max_passes = MAX_PASSES_FACTOR * self.settings.passes_per_penalty * penalty_count
        return min(GLMNET_MAX_PASSES, max_passes)

    def _solve(
        self, x: Array, weights: Array, penalties: Array, threshold: float, max_passes: int
    ) -> Array:
        column_count, covariate_count = x.shape[1], self.covariates.shape[1]
        factors = np.ones(column_count)
        factors[:covariate_count] = 0
        # glmnet rescales the factors to a mean of 1, which would tie a penalty to the working set.
        rescaled_penalties = penalties * ((column_count - covariate_count) / column_count)
        rows = weights.nonzero()[0]
        problem = Problem(
            x=x.T.take(rows, axis=1).T,
            y=self.family.encode_response(rows),
            weights=weights[rows],
            factors=factors,
            penalties=rescaled_penalties,
            l1_ratio=self.settings.l1_ratio,
            threshold=threshold,
            max_passes=max_passes,
            family=self.family.name,
            standardise=self.standardise,
        )
        return self.family.expand_path(load_solver(self.settings.backend)(problem), rows)


class CrossValidation:
    """The inner folds: their weights, when a path can stop, and which penalty is best.

    `weights` has a row for the fit without each fold, and a last row for the final fit. `fits`
    are each fold's linear predictors, with a row for each penalty solved so far.
    """

    def __init__(self, family: Family, counts: Array, folds: Array, settings: Settings) -> None:
        self.family, self.settings = family, settings
        self.held_out = folds == np.arange(folds.max() + 1)[:, None]
        self.weights = np.vstack([counts * ~self.held_out, counts]).astype(float)
        self.weights /= self.weights.sum(axis=1, keepdims=True)

    def find_best_step(self, fits: Sequence[Array]) -> int:
        """Return the index of the penalty with the least loss. Ties go to the larger penalty."""
        loss = self.compute_loss(fits, self.settings.cv_loss)
        return int(np.argmax(loss <= loss.min() + TIE_TOLERANCE))

    def compute_loss(self, fits: Sequence[Array], loss: str = "deviance") -> Array:
        return self.family.compute_cv_loss(fits, self.held_out, self.weights[-1], loss)

    def find_early_stopping_index(self, deviance: Array) -> int:
        """Return how many penalties show that `deviance` has passed its minimum, or all."""
        if self.settings.exact:
            return len(deviance)
        last_candidate = np.flatnonzero(~self._has_risen(deviance))[-1]
        return min(len(deviance), int(last_candidate) + 2)

    def count_remaining_steps(self, deviance: Array, max_steps: int) -> int:
        """Return how many more penalties to solve: 0 once `deviance` has passed its minimum."""
        if self._has_risen(deviance)[-1]:
            return 0
        if self.settings.cv_loss == "class" or len(deviance) < 3:
            return max_steps
        # Small penalties cost most, so stop just past where a parabola predicts the rise.
        first, middle, last = deviance[-3:]
        decrease, curvature = middle - last, max(first - 2 * middle + last, 1e-9)
        scale = self.family.get_deviance_scale(last)
        discriminant = decrease**2 + 2 * curvature * DEVIANCE_STOPPING_RISE * scale
        return int(np.clip(np.ceil((decrease + np.sqrt(discriminant)) / curvature), 1, max_steps))

    def _has_risen(self, deviance: Array) -> Array:
        scale = max(self.family.get_deviance_scale(deviance.min()), TIE_TOLERANCE)
        rise = (deviance - deviance.min()) / scale
        if self.settings.cv_loss == "deviance":
            return rise > DEVIANCE_STOPPING_RISE
        # The error rate is too noisy to stop on, so its path runs until the deviance is far worse.
        return rise > (np.inf if self.settings.exact else ERROR_RATE_STOPPING_RISE)
