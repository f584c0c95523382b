"""The lasso and the elastic net, with the penalty chosen as cv.glmnet does."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from trainsize.arrays import Array
from trainsize.learners.base import Prediction, Split, Traits, select_max_coefficients
from trainsize.learners.glmnet.learner import Design, GlmnetLearner, GlmnetTrainer, TunedModel
from trainsize.learners.glmnet.regression import GLMNET_PENALTY_COUNT, CrossValidation, Settings
from trainsize.learners.glmnet.working_set import RegularizationPath, TrainingSet, verify_paths
from trainsize.outcomes.base import Outcome

# Distances along a path count glmnet's 100 penalties.
INITIAL_DEPTH = 32
MIN_EXTENSION = 12
FEATURES_PER_EXTENSION = 16
NULL_MODEL_PENALTY = 1e6
MIN_COEFFICIENT = 1e-9


@dataclass(frozen=True)
class Lasso(GlmnetLearner):
    name: ClassVar[str] = "lasso"
    default_l1_ratio: ClassVar[float] = 1.0
    default_traits: ClassVar[Traits] = Traits(
        option_names=("cv_loss", "l1_ratio", "backend", "exact"),
        is_linear=True,
        selects_features=True,
        separates_covariates=True,
        supports_eiv=True,
        null_z_variance=1.0,
        curve_calibration="lasso",
        slope_calibration="lasso",
    )

    @property
    def penalty_name(self) -> str:
        ratio = self.settings.l1_ratio
        return "lasso" if ratio == 1 else f"elastic-net (L1 ratio {ratio})"

    def prepare(self, x: Array, outcome: Outcome, covariates: Array) -> LassoTrainer:
        return LassoTrainer(self.build_design(x, outcome, covariates), self.settings)


class LassoTrainer(GlmnetTrainer):
    def train(self, split: Split) -> Prediction:
        design = self.permute_design(split)
        model = fit_lasso(design, split.rows, split.weights, split.folds, self.settings)
        scores = model.compute_scores(design)
        maxima = select_max_coefficients(model.coefficients)
        coefficients = dict(zip(model.features.tolist(), maxima.tolist(), strict=True))
        linear = scores + model.compute_offsets(design)
        return Prediction(scores, linear, coefficients, model.to_original_scale(design))


def fit_lasso(
    design: Design, rows: Array, counts: Array, folds: Array, settings: Settings
) -> TunedModel:
    """Choose the penalty over `folds`, and fit to `rows` with the sample weights `counts`."""
    training = TrainingSet(design, rows, settings)
    validation = CrossValidation(training.family, counts, folds, settings)
    *fold_weights, weights = validation.weights

    null_linear = _fit_covariates(training, weights)
    residuals = [training.compute_residuals(null_linear, row) for row in validation.weights]
    inverse_sd, gradients = training.compute_marginals(validation.weights, np.array(residuals))
    gradients *= inverse_sd
    penalties = _build_penalty_grid(training, float(gradients[-1].max()))
    fold_paths = [
        RegularizationPath(
            training, row, inverse_sd[fold], penalties, gradients[fold], settings.fold_precision
        )
        for fold, row in enumerate(fold_weights)
    ]
    step = _find_best_step(fold_paths, validation)

    # The folds' mean is close to the final fit, so its residuals rank the features alike.
    mean_linear = np.mean([path.linear[step] for path in fold_paths], axis=0)
    (ranking,) = training.compute_max_gradients([training.compute_residuals(mean_linear, weights)])
    ranking *= inverse_sd[-1]
    path = RegularizationPath(
        training, weights, inverse_sd[-1], penalties, ranking, settings.model_precision, step
    )
    path.active = fold_paths[0].active  # to size the working set
    while path.verified_count <= step:
        path.solve(step + 1)
        verify_paths([path], step + 1)

    intercept, unpenalised, penalised = training.regression.split_solution(path.get_solution(step))
    magnitudes = np.abs(np.atleast_2d(penalised)).max(axis=0) / training.family.scale
    is_selected = magnitudes > (MIN_COEFFICIENT if step else np.inf)  # step 0 selects nothing
    penalty = float(penalties[step]) * training.family.scale
    return TunedModel(
        intercept, unpenalised, path.features[is_selected], penalised[..., is_selected], penalty
    )


def _fit_covariates(training: TrainingSet, weights: Array) -> Array:
    """Return the linear predictors of the model with no features."""
    _, linear = training.regression.fit(
        training.gather_columns(np.zeros(2, dtype=int)),
        weights,
        np.array([NULL_MODEL_PENALTY]),
        training.settings.model_precision.threshold,
    )
    return linear[0]


def _build_penalty_grid(training: TrainingSet, max_gradient: float) -> Array:
    """Return a subset of glmnet's grid, whose steps double with more samples than features."""
    settings, is_wide = training.settings, training.row_count < training.feature_count
    ratio, stride = (0.01, settings.stride) if is_wide else (1e-4, max(1, settings.stride // 2))
    exponents = np.arange(0, GLMNET_PENALTY_COUNT, stride) / (GLMNET_PENALTY_COUNT - 1)
    return max(max_gradient, 1e-6) / settings.l1_ratio * ratio**exponents


def _find_best_step(paths: list[RegularizationPath], validation: CrossValidation) -> int:
    """Extend the folds' paths until the held-out deviance has passed its minimum."""
    length, stride = len(paths[0].penalties), validation.settings.stride
    depth, min_steps = 1 + INITIAL_DEPTH // stride, MIN_EXTENSION // stride
    while any(path.verified_count < depth for path in paths):
        for path in paths:
            if path.verified_count < depth:
                path.solve(depth)
        deviance = validation.compute_loss([path.linear[:depth] for path in paths])
        # Small penalties cost most to verify, so those past the stopping point are discarded.
        depth = validation.find_early_stopping_index(deviance)
        verify_paths(paths, depth)
        # A path that gains features slowly keeps its working set, so it is extended further.
        features_per_step = max(len(paths[0].active), 1) / depth
        max_steps = max(min_steps, int(FEATURES_PER_EXTENSION / features_per_step))
        if step_count := validation.count_remaining_steps(deviance[:depth], max_steps):
            depth = depth + step_count if depth + step_count + min_steps < length else length
    return validation.find_best_step([path.linear[:depth] for path in paths])
