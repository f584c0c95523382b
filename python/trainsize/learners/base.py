"""The interface between a learner and the methods and simulations that train it."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, Protocol, Self

import numpy as np

from trainsize.arrays import Array
from trainsize.outcomes.base import Outcome


@dataclass(frozen=True)
class Split:
    """Train on `rows`, weighted by `weights` and tuned over `folds`; hold out `test_rows`.

    In a permutation test, sample i takes the outcome of sample `permutation[i]`. `returns_model`
    requests a linear learner's `LinearModel`, which can be too large to return from every fit.
    """

    rows: Array
    weights: Array
    folds: Array
    test_rows: Array
    permutation: Array | None = None
    returns_model: bool = False

    def permute_outcome(self, outcome: Outcome) -> Outcome:
        """Apply this split's permutation, if it has one, to `outcome`."""
        return outcome if self.permutation is None else outcome.take(self.permutation)


@dataclass(frozen=True)
class LinearModel:
    """An intercept and coefficients, on the scale of the training data.

    With more than two classes, the intercept and the coefficients gain a first axis for the class.
    """

    intercept: float | Array
    covariate_coefficients: Array
    features: Array
    coefficients: Array


@dataclass(frozen=True)
class Prediction:
    """One row of `Predictions`, and the model itself if it is linear.

    `feature_count` is the number of features used by a model that lists none of them.
    """

    scores: Array
    linear_predictor: Array
    coefficients: dict[int, float] = field(default_factory=dict)
    model: LinearModel | None = None
    feature_count: int = 0

    def count_features(self) -> int:
        return len(self.coefficients) or self.feature_count


def select_max_coefficients(coefficients: Array) -> Array:
    """Reduce ([n_classes,] n_features) to each feature's coefficient of maximum magnitude."""
    by_class = np.atleast_2d(coefficients)
    return by_class[np.abs(by_class).argmax(axis=0), np.arange(by_class.shape[1])]


class Trainer(Protocol):
    """A learner bound to its data. It is pickled for worker processes."""

    def train(self, split: Split) -> Prediction: ...

    def centre_by_batch(self, centre: Callable[[Array], Array]) -> Self:
        """Return a copy whose data `centre` has centred within each batch."""
        ...


@dataclass(frozen=True)
class Traits:
    """The properties of a learner that callers branch on, like scikit-learn's estimator tags.

    Attributes
    ----------
    option_names
        The options of `estimate` that apply to the learner.
    is_linear
        Whether it returns its coefficients on request.
    selects_features
        Whether it always fits a sparse model, so that its power to find features is defined.
    separates_covariates
        Whether its scores exclude the covariates, so that the features can be tested beyond them.
    supports_eiv
        Whether the errors-in-variables method is valid for it.
    null_z_variance
        The variance of the z statistic for signal on pure noise. Samples predict each other, which
        doubles it unless the learner selects different features, or none, in each fit.
    repeat_factor
        The resampling repeats that it needs for a given Monte Carlo error, relative to the lasso.
    curve_calibration
        Which constants of the disjoint method apply, or None if it was never calibrated for it.
    slope_calibration
        Which model of the calibration slope applies, or None if its scores are not log odds fitted
        by maximum likelihood.
    tunes_by_error_rate
        Whether it is tuned by the misclassification rate, which does not calibrate probabilities.
    is_thread_safe
        Whether several fits may run in one process at once.
    releases_gil
        Whether a fit to a large matrix spends most of its time outside the interpreter lock.
    has_slow_fits
        Whether any analysis is long enough to repay starting worker processes.
    """

    option_names: tuple[str, ...] = ()
    is_linear: bool = False
    selects_features: bool = False
    separates_covariates: bool = False
    supports_eiv: bool = False
    null_z_variance: float = 2.0
    repeat_factor: float = 1.0
    curve_calibration: Literal["lasso", "ridge", "forest"] | None = None
    slope_calibration: Literal["lasso", "ridge"] | None = None
    tunes_by_error_rate: bool = False
    is_thread_safe: bool = True
    releases_gil: bool = False
    has_slow_fits: bool = False


class Learner(ABC):
    name: ClassVar[str]
    references: ClassVar[tuple[str, ...]] = ()
    default_traits: ClassVar[Traits] = Traits()

    @classmethod
    def from_options(cls, **options: Any) -> Self:
        """Build the learner from any of the options in `default_traits.option_names`."""
        return cls(**options)

    @property
    def traits(self) -> Traits:
        """`default_traits`, adjusted for this instance's options."""
        return self.default_traits

    @abstractmethod
    def prepare(self, x: Array, outcome: Outcome, covariates: Array) -> Trainer:
        """Do the work that all splits share, without reading the outcome's values."""

    @abstractmethod
    def format_description(self, covariates: tuple[str, ...], outcome: str) -> str:
        """Describe the learner in a methods paragraph, for the outcome type named `outcome`."""

    def supports_outcome(self, outcome: Outcome) -> bool:
        """Return whether the learner can fit this type of outcome."""
        return True

    @property
    def short_name(self) -> str:
        """Its label in a table of learners."""
        return self.name

    @property
    def options(self) -> dict[str, Any]:
        """The settings that are recorded with a result."""
        return {}

    @property
    def libraries(self) -> tuple[str, ...]:
        """The distributions whose versions are recorded with a result."""
        return ()
