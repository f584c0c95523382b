"""glmnet paths that are solved on a working set of features and verified against all the others."""

from collections.abc import Sequence

import numpy as np

from trainsize.arrays import Array, iter_blocks
from trainsize.learners.glmnet.families import build_family
from trainsize.learners.glmnet.learner import Design
from trainsize.learners.glmnet.regression import Precision, Regression, Settings

CACHE_BLOCK_CELLS = 400_000
MAX_COPIED_CELLS = 6_000_000
SPARE_FEATURE_COUNT = 80
GROWTH_FACTOR = 1.5
WARM_UP_STRIDE = 24  # among glmnet's 100 penalties
ROUNDING_TOLERANCE = 1e-5
EMPTY_INDICES = np.empty(0, dtype=np.intp)


class TrainingSet:
    """The rows that several paths share, each under its own weights."""

    def __init__(self, design: Design, rows: Array, settings: Settings) -> None:
        self.family = build_family(design.outcome.take(rows))
        self.regression = Regression(self.family, design.covariates[rows], settings)
        self.settings, self.row_count = settings, len(rows)
        self.feature_count = design.features.shape[1]
        self._matrix = design.features
        self._rows: Array | slice = rows
        self._column_cache: dict[int, Array] = {}
        # Gather the rows once, rather than for every product, if the copy is small.
        if len(rows) * self.feature_count <= MAX_COPIED_CELLS:
            self._matrix, self._rows = design.features[rows], slice(None)

    def gather_columns(self, features: Array) -> Array:
        if isinstance(self._rows, slice):
            return self._matrix[:, features]
        # A large matrix's columns are slow to gather, and the folds request similar ones.
        requested = features.tolist()
        if uncached := [feature for feature in requested if feature not in self._column_cache]:
            columns = self._matrix.take(self._rows[:, None] * self.feature_count + uncached)
            self._column_cache.update(zip(uncached, columns.T.copy(), strict=True))
        return np.array([self._column_cache[feature] for feature in requested]).T

    def compute_residuals(self, linear: Array, weights: Array) -> Array:
        """Return weighted residuals that sum to 0, so that the features need no centring."""
        residuals = self.family.compute_residuals(linear, weights)
        return residuals - residuals.sum(axis=-1, keepdims=True) * weights

    def compute_marginals(self, weights: Array, residuals: Array) -> tuple[Array, Array]:
        """Return 1/SD and |gradient| of each feature, for each row of `weights` and `residuals`.

        With several classes, the gradient is the largest of theirs.
        """
        count = len(weights)
        stacked = np.vstack([weights, residuals.reshape(-1, self.row_count)], dtype=np.float32)
        inverse_sd, gradients = np.empty((2, count, self.feature_count), dtype=np.float32)
        for block in iter_blocks(self.feature_count, self.row_count, CACHE_BLOCK_CELLS):
            values = self._matrix[self._rows, block]
            products = stacked @ values
            means, mean_squares = products[:count], stacked[:count] @ np.square(values)
            # Rounding is biased toward a small SD, which can only enlarge the working set.
            variance = np.maximum(mean_squares * (1 - 1e-6) - means**2, mean_squares * 1e-10)
            inverse_sd[:, block] = 1 / np.sqrt(variance + 1e-30)
            by_class = np.abs(products[count:]).reshape(count, -1, values.shape[1])
            gradients[:, block] = by_class.max(axis=1)
        return inverse_sd, gradients

    def compute_max_gradients(self, residuals: Sequence[Array]) -> Array:
        """Return each feature's largest |gradient| over the rows of each residual matrix."""
        residuals = [matrix.reshape(-1, self.row_count) for matrix in residuals]
        stacked = np.vstack(residuals, dtype=np.float32)
        ends = np.cumsum([len(matrix) for matrix in residuals]).tolist()
        maxima = np.empty((len(ends), self.feature_count), dtype=np.float32)
        for block in iter_blocks(self.feature_count, self.row_count + len(stacked)):
            gradients = stacked @ self._matrix[self._rows, block]
            np.abs(gradients, out=gradients)
            for target, start, end in zip(maxima, [0, *ends], ends, strict=False):
                gradients[start:end].max(axis=0, out=target[block])
        return maxima


class RegularizationPath:
    """The solutions for one set of weights. The first `verified_count` hold for all features.

    `gradients`, as fractions of the penalty, rank the features for the working set, which also
    holds the `required` ones. `active` features have a nonzero coefficient. Penalties before
    `first_step` are skipped.
    """

    def __init__(
        self,
        training: TrainingSet,
        weights: Array,
        inverse_sd: Array,
        penalties: Array,
        gradients: Array,
        precision: Precision,
        first_step: int = 0,
    ) -> None:
        self.training, self.weights, self.precision = training, weights, precision
        self.inverse_sd, self.penalties = inverse_sd, penalties
        self.linear = np.empty((len(penalties), *training.family.shape))
        self.verified_count = first_step
        self.gradients = gradients
        self.active = self.required = EMPTY_INDICES

    def solve(self, stop: int) -> None:
        """Solve on the working set, at the unverified penalties before `stop`."""
        self.features = self._choose_working_set()
        unverified = range(self.verified_count, stop)
        # glmnet takes no warm start, so it first solves a few larger penalties.
        stride = WARM_UP_STRIDE // self.training.settings.stride
        steps = [*reversed(range(unverified[0] - stride, 0, -stride)), *unverified]
        max_passes = self.training.settings.passes_per_penalty * len(steps)
        path, linear = self._fit(self.penalties.take(steps), max_passes)
        if len(linear) < len(steps) or not path[1:].any():
            # A long stride can make glmnet oscillate, so solve every penalty instead.
            path, linear = self._fit(self.penalties[:stop])
            steps = list(range(len(linear)))
        self._last_solved = steps[-1]  # if glmnet ends early, later penalties reuse its last fit
        self._path = path
        indices = [self._get_path_index(step) for step in unverified]
        self.linear[unverified.start : stop] = linear.take(indices, axis=0)

    def get_solution(self, step: int) -> Array:
        return self._path[:, self._get_path_index(step)]

    def compute_scaled_residuals(self, stop: int) -> Array:
        """Return the residuals over the L1 penalty, at the steps to be verified before `stop`."""
        self._checked = range(self.verified_count, stop)[:: -self.precision.check_interval][::-1]
        linear = self.linear[self._checked.start : stop : self._checked.step]
        residuals = self.training.compute_residuals(linear, self.weights)
        penalties = self.penalties.take([min(step, self._last_solved) for step in self._checked])
        bounds = self.training.settings.l1_ratio * penalties
        return residuals.reshape(len(bounds), -1, len(self.weights)) / bounds[:, None, None]

    def verify(self, residuals: Array, max_gradients: Array) -> None:
        """Apply the KKT condition: no excluded feature has a gradient above the penalty."""
        last_step, size = self._checked[-1], len(self.features)
        coefficients = self.get_solution(last_step)[-size:].reshape(size, -1)
        self.active = self.features[coefficients.any(axis=1)]
        self.gradients = max_gradients * self.inverse_sd
        is_violator = self.gradients > 1 + self.precision.slack - ROUNDING_TOLERANCE
        is_violator[self.features] = False
        violators = is_violator.nonzero()[0]
        self.required = self.active
        if not len(violators) or not self.training.family.can_fit(self.weights):
            self.verified_count = last_step + 1
            # Smaller penalties would also fail to converge, so they reuse the last fit.
            if self._last_solved < last_step and self.training.family.may_not_converge:
                self.linear[self.verified_count :] = self.linear[self.verified_count - 1]
                self.verified_count = len(self.penalties)
            return
        max_violators = len(self.weights) + len(self.active)
        is_traceable = len(violators) <= max_violators
        passed_count = self._count_passed_checks(residuals, violators) if is_traceable else 0
        added_count = min(max_violators, SPARE_FEATURE_COUNT + len(self.active))
        added = violators[np.argsort(self.gradients[violators])[-added_count:]]
        if passed_count:
            self.verified_count = self._checked[passed_count - 1] + 1
        # Without progress the working set only grows, which guarantees termination.
        self.required = np.concatenate([added, self.active if passed_count else self.features])

    def _count_passed_checks(self, residuals: Array, violators: Array) -> int:
        """Count the checked penalties before the first at which any of `violators` fails."""
        columns = self.training.gather_columns(violators)
        products = residuals.reshape(-1, len(self.weights)) @ columns
        gradients = (np.abs(products) * self.inverse_sd[violators]).reshape(len(residuals), -1)
        bound = 1 + self.precision.slack - 10 * ROUNDING_TOLERANCE
        return int(np.argmax(gradients.max(axis=1) > bound))

    def _get_path_index(self, step: int) -> int:
        """Return the negative index of a penalty in glmnet's latest path."""
        return min(step - self._last_solved, 0) - 1

    def _fit(self, penalties: Array, max_passes: int | None = None) -> tuple[Array, Array]:
        columns = self.training.gather_columns(self.features)
        return self.training.regression.fit(
            columns, self.weights, penalties, self.precision.threshold, max_passes
        )

    def _choose_working_set(self) -> Array:
        size = max(
            len(self.required) + SPARE_FEATURE_COUNT // 4,
            int(GROWTH_FACTOR * len(self.active)) + SPARE_FEATURE_COUNT,
        )
        if size >= len(self.gradients):
            return np.arange(len(self.gradients))
        self.gradients[self.required] = np.inf
        return np.sort(self.gradients.argpartition(-size)[-size:])


def verify_paths(paths: list[RegularizationPath], stop: int) -> None:
    """Verify the solutions before `stop` against all the features, in one matrix product."""
    if pending := [path for path in paths if path.verified_count < stop]:
        residuals = [path.compute_scaled_residuals(stop) for path in pending]
        max_gradients = paths[0].training.compute_max_gradients(residuals)
        for index, path in enumerate(pending):
            path.verify(residuals[index], max_gradients[index])
