"""Ridge regression, fitted to the principal components and tuned by cross-validation."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from trainsize.arrays import Array, iter_blocks
from trainsize.learners.base import Prediction, Split, Traits
from trainsize.learners.glmnet.families import build_family
from trainsize.learners.glmnet.learner import Design, GlmnetLearner, GlmnetTrainer, TunedModel
from trainsize.learners.glmnet.regression import (
    GLMNET_PENALTY_COUNT,
    CrossValidation,
    Regression,
    Settings,
)
from trainsize.learners.glmnet.working_set import CACHE_BLOCK_CELLS
from trainsize.outcomes.base import Outcome

# A penalty shrinks each component by how it compares with that component's variance. The grid
# runs from a multiple of the largest variance, where all shrink alike, to a multiple of the mean.
MAX_PENALTY_FACTOR = 100.0
MIN_PENALTY_FACTOR = 1e-4
INITIAL_PENALTY_FACTOR = 0.02  # smaller penalties are solved only if the deviance is still falling
MIN_COLUMN_COUNT = 2  # padding, so that a training set of rank 0 can be fitted
MIN_EIGENVALUE_RATIO = 1e-6  # to the largest; single precision resolves no less


@dataclass(frozen=True)
class Ridge(GlmnetLearner):
    name: ClassVar[str] = "ridge"
    default_l1_ratio: ClassVar[float] = 0.0
    default_traits: ClassVar[Traits] = Traits(
        option_names=("cv_loss", "backend", "exact"),
        is_linear=True,
        separates_covariates=True,
        curve_calibration="ridge",
        slope_calibration="ridge",
    )

    @property
    def penalty_name(self) -> str:
        return "ridge"

    def prepare(self, x: Array, outcome: Outcome, covariates: Array) -> RidgeTrainer:
        return RidgeTrainer(self.build_design(x, outcome, covariates), self.settings)


class RidgeTrainer(GlmnetTrainer):
    def train(self, split: Split) -> Prediction:
        design = self.permute_design(split)
        model = fit_ridge(design, split.rows, split.weights, split.folds, self.settings)
        scores = model.compute_scores(design)
        return Prediction(
            scores,
            scores + model.compute_offsets(design),
            model=model.to_original_scale(design) if split.returns_model else None,
            feature_count=len(model.features) if model.coefficients.any() else 0,
        )


class DenseModel(TunedModel):
    """A model with every feature. It scores in single precision, to avoid copying the matrix."""

    def compute_scores(self, design: Design) -> Array:
        return (design.features @ self.coefficients.T).T.astype(float)


class Rotation:
    """The principal components of a standardised training set.

    The ridge penalty is invariant to rotation and its solution lies in the span of the samples, so
    a fit to `columns`, of shape (n_samples, rank), equals the fit to all the features.
    """

    def __init__(self, features: Array, rows: Array, weights: Array) -> None:
        self._features, self._rows = features, rows
        n, p = len(rows), features.shape[1]
        self.mean, self._inverse_sd = np.empty((2, p), dtype=np.float32)
        self._is_wide = p > n
        standardised = self._standardise_blocks(weights.astype(np.float32))
        if self._is_wide:
            gram = np.zeros((n, n))
            for values in standardised:
                gram += values @ values.T
            eigenvalues, vectors = _compute_leading_eigenpairs(gram)
            self.columns = vectors * np.sqrt(eigenvalues)
            self._inverse = vectors / np.sqrt(eigenvalues)
        else:
            values = np.hstack(list(standardised), dtype=float)
            _, self._inverse = _compute_leading_eigenpairs(values.T @ values)
            self.columns = values @ self._inverse

    def to_feature_coefficients(self, component_coefficients: Array) -> Array:
        rotated = (component_coefficients @ self._inverse.T).astype(np.float32)
        if not self._is_wide:
            return rotated * self._inverse_sd
        # `rotated` holds dual coefficients, which weight the samples.
        coefficients = np.empty((*rotated.shape[:-1], len(self.mean)), dtype=np.float32)
        for block in self._iterate_blocks():
            centred = self._features[self._rows, block] - self.mean[block]
            coefficients[..., block] = rotated @ centred
        return coefficients * self._inverse_sd * self._inverse_sd

    def _standardise_blocks(self, weights: Array) -> Iterator[Array]:
        """Yield each block of features, recording their means and SDs. A constant becomes 0."""
        for block in self._iterate_blocks():
            values = self._features[self._rows, block]
            first_row = values[0].copy()
            values -= first_row  # so that a constant has a variance of exactly 0
            shift = weights @ values
            values -= shift
            sd = np.sqrt(weights @ np.square(values))
            self.mean[block] = first_row + shift
            self._inverse_sd[block] = np.divide(1, sd, out=np.zeros_like(sd), where=sd > 0)
            values *= self._inverse_sd[block]
            yield values

    def _iterate_blocks(self) -> Iterator[slice]:
        return iter_blocks(len(self.mean), len(self._rows), CACHE_BLOCK_CELLS)


def fit_ridge(
    design: Design, rows: Array, counts: Array, folds: Array, settings: Settings
) -> TunedModel:
    """Choose the penalty over `folds`, which share one standardisation, and fit to `rows`."""
    family = build_family(design.outcome.take(rows))
    validation = CrossValidation(family, counts, folds, settings)
    weights = validation.weights[-1]
    rotation = Rotation(design.features, rows, weights)
    rank = rotation.columns.shape[1]
    columns = np.pad(rotation.columns, [(0, 0), (0, max(0, MIN_COLUMN_COUNT - rank))])
    regression = Regression(family, design.covariates[rows], settings, standardise=False)

    variances = weights @ rotation.columns**2 if rank else np.ones(1)
    penalties = build_penalty_grid(variances, settings)
    depth = np.count_nonzero(penalties >= INITIAL_PENALTY_FACTOR * variances.mean())
    fits = _fit_folds(regression, columns, validation, penalties[:depth])
    if validation.count_remaining_steps(validation.compute_loss(fits), len(penalties)):
        fits = _fit_folds(regression, columns, validation, penalties)
    step = validation.find_best_step(fits)

    threshold = settings.model_precision.threshold
    path, _ = regression.fit(columns, weights, penalties[: step + 1], threshold)
    intercept, unpenalised, penalised = regression.split_solution(path[:, -1])
    coefficients = rotation.to_feature_coefficients(penalised[..., :rank])
    intercept = intercept - coefficients @ rotation.mean.astype(float)
    features = np.arange(design.features.shape[1])
    penalty = float(penalties[step]) * family.scale
    return DenseModel(intercept, unpenalised, features, coefficients, penalty)


def build_penalty_grid(variances: Array, settings: Settings) -> Array:
    bounds = MAX_PENALTY_FACTOR * variances.max(), MIN_PENALTY_FACTOR * variances.mean()
    return np.geomspace(*bounds, GLMNET_PENALTY_COUNT)[:: settings.stride]


def _fit_folds(
    regression: Regression, columns: Array, validation: CrossValidation, penalties: Array
) -> list[Array]:
    """Return each fold's linear predictors. A path that ends early repeats its last fit."""
    steps, threshold = np.arange(len(penalties)), regression.settings.model_precision.threshold
    return [
        regression.fit(columns, weights, penalties, threshold)[1].take(steps, axis=0, mode="clip")
        for weights in validation.weights[:-1]
    ]


def _compute_leading_eigenpairs(matrix: Array) -> tuple[Array, Array]:
    """Return the eigenvalues above rounding error, in descending order, and their vectors."""
    eigenvalues, vectors = np.linalg.eigh(matrix)
    kept = np.flatnonzero(eigenvalues > MIN_EIGENVALUE_RATIO * eigenvalues[-1])[::-1]
    return eigenvalues[kept], vectors[:, kept]
