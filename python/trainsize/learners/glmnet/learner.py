"""The base classes of the lasso and ridge: the learner, its prepared data and its fitted model."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from trainsize.arrays import Array, iter_blocks
from trainsize.diagnostics import format_message
from trainsize.errors import InputError
from trainsize.learners.base import Learner, LinearModel, Split, Traits
from trainsize.learners.glmnet.backends import DISTRIBUTIONS, choose_backend
from trainsize.learners.glmnet.families import FAMILIES
from trainsize.learners.glmnet.regression import Settings
from trainsize.outcomes.base import Outcome

CENTRING_ROW_COUNT = 15  # any value near a column's median will do
# The names of the model and of its deviance, by outcome type.
MODEL_NAMES = {
    "binary": ("logistic regression", "deviance"),
    "multiclass": ("multinomial logistic regression", "deviance"),
    "continuous": ("linear regression", "mean squared error"),
    "survival": ("Cox regression", "partial likelihood"),
}


@dataclass(frozen=True)
class Design:
    """The features in single precision, each shifted and scaled to preserve its significant digits.

    This reads no labels and changes no fit, since glmnet standardises each training set again.
    """

    features: Array
    covariates: Array
    outcome: Outcome
    centre: Array
    scale: Array

    @classmethod
    def from_matrix(cls, x: Array, outcome: Outcome, covariates: Array) -> Design:
        n, p = x.shape
        features = np.empty((n, p), dtype=np.float32)
        centre, scale = np.empty(p), np.empty(p)
        for block in iter_blocks(p, n):
            centre[block] = np.median(x[:: max(1, n // CENTRING_ROW_COUNT), block], axis=0)
            shifted = x[:, block] - centre[block]
            root_mean_square = np.sqrt(np.einsum("ij,ij->j", shifted, shifted) / n)
            scale[block] = np.where(root_mean_square > 0, root_mean_square, 1)
            np.divide(shifted, scale[block], out=features[:, block], casting="same_kind")
        return cls(features, covariates, outcome, centre, scale)


@dataclass(frozen=True)
class TunedModel:
    """A linear model on the scale of a `Design`, and the penalty that gave it."""

    intercept: float | Array
    covariate_coefficients: Array
    features: Array
    coefficients: Array
    penalty: float

    def compute_scores(self, design: Design) -> Array:
        """Return W, the features' part of the linear predictor, for every sample."""
        return (design.features[:, self.features] @ self.coefficients.T).T

    def compute_offsets(self, design: Design) -> Array:
        """Return the intercept's and the covariates' part of the linear predictor."""
        return (self.intercept + design.covariates @ self.covariate_coefficients.T).T

    def to_original_scale(self, design: Design) -> LinearModel:
        coefficients = self.coefficients / design.scale[self.features]
        intercept = self.intercept - coefficients @ design.centre[self.features]
        return LinearModel(intercept, self.covariate_coefficients, self.features, coefficients)


@dataclass(frozen=True)
class GlmnetLearner(Learner):
    settings: Settings

    references: ClassVar[tuple[str, ...]] = (format_message("glmnet_reference"),)
    default_l1_ratio: ClassVar[float]

    @classmethod
    def from_options(cls, **options: Any) -> Self:
        settings = replace(Settings(l1_ratio=cls.default_l1_ratio, backend="auto"), **options)
        return cls(replace(settings, backend=choose_backend(settings.backend)))

    @property
    def traits(self) -> Traits:
        return replace(
            self.default_traits,
            tunes_by_error_rate=self.settings.cv_loss == "class",
            is_thread_safe=self.settings.backend != "r",
            releases_gil=self.settings.backend != "r",
        )

    @property
    @abstractmethod
    def penalty_name(self) -> str: ...

    @property
    def options(self) -> dict[str, Any]:
        return asdict(self.settings)

    @property
    def libraries(self) -> tuple[str, ...]:
        return (DISTRIBUTIONS[self.settings.backend],)

    def build_design(self, x: Array, outcome: Outcome, covariates: Array) -> Design:
        if self.settings.cv_loss == "class" and not FAMILIES[outcome.family].has_classes:
            allowed = f"'deviance' for a {outcome.name} outcome, which has no classes"
            raise InputError.from_argument("cv_loss", allowed, self.settings.cv_loss)
        return Design.from_matrix(x, outcome, covariates)

    def format_description(self, covariates: tuple[str, ...], outcome: str) -> str:
        model, deviance = MODEL_NAMES.get(outcome, ("regression", "deviance"))
        names = ", ".join(covariates)
        return format_message(
            "glmnet_learner",
            penalty=self.penalty_name,
            model=model,
            loss="error rate" if self.settings.cv_loss == "class" else deviance,
            covariates=format_message("glmnet_covariates", names=names) if covariates else "",
        )

    def supports_outcome(self, outcome: Outcome) -> bool:
        return outcome.family in FAMILIES


@dataclass(frozen=True)
class GlmnetTrainer:
    design: Design
    settings: Settings

    def permute_design(self, split: Split) -> Design:
        """Return the design with the outcome permuted, if `split` is for a permutation test."""
        return replace(self.design, outcome=split.permute_outcome(self.design.outcome))

    def centre_by_batch(self, centre: Callable[[Array], Array]) -> Self:
        features = centre(self.design.features)
        outcome = self.design.outcome.centre_by_batch(centre)
        return replace(self, design=replace(self.design, features=features, outcome=outcome))
