"""The interface that preprocessing, resampling, the learners and planning need of an outcome."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from trainsize.arguments import require_choice, require_number
from trainsize.arrays import Array
from trainsize.diagnostics import Diagnostic, Diagnostics
from trainsize.errors import InputError, format_names
from trainsize.limits import MIN_SAMPLES
from trainsize.metrics import Metric
from trainsize.stats.scores import Predictions, compute_score_statistic
from trainsize.stats.variance import Proportions, Variance

CENSORING_LEVELS = ("censored", "events")
INFORMATION_PER_VALUE = 1.5  # of a continuous value or event time, in samples of two equal classes
RECOMMENDED_SAMPLES = 60
NO_PILOT_REMEDY = (
    "Plan without a pilot instead: from a published AUC (`from_reported`), by `formula`, or by "
    "simulation (`monte_carlo`, `trainsize simulate`)."
)


@dataclass(frozen=True)
class OutcomeSpec:
    """What a result records of its outcome. It holds no value of any sample.

    A sample size is broken down into `levels`, in these `proportions`: the classes, the
    `CENSORING_LEVELS`, or none. `primary_metric` names the default metric.
    """

    name: str
    label: str
    metrics: tuple[Metric, ...]
    primary_metric: str
    levels: tuple[str, ...] = ()
    proportions: tuple[float, ...] = ()
    is_case_class_known: bool = True

    @property
    def is_censored(self) -> bool:
        """Whether the levels are those of follow-up. Classes of those names have an accuracy."""
        has_accuracy = any(metric.name == "accuracy" for metric in self.metrics)
        return tuple(self.levels) == CENSORING_LEVELS and not has_accuracy

    @property
    def has_classes(self) -> bool:
        return bool(self.levels) and not self.is_censored

    @property
    def has_two_classes(self) -> bool:
        return self.has_classes and len(self.levels) == 2

    @property
    def ordered_metrics(self) -> list[Metric]:
        """The primary metric first, and those without an upper bound last."""
        return sorted(
            self.metrics,
            key=lambda metric: (metric.name != self.primary_metric, metric.upper_bound),
        )

    def get_metric(self, name: str | None = None) -> Metric:
        """Return the metric of that `name`, by default the primary one."""
        by_name = {metric.name: metric for metric in self.metrics}
        name = self.primary_metric if name is None else name
        require_choice("metric", name, by_name)
        return by_name[name]

    def require_case_class(self, parameter: str) -> None:
        """Raise `InputError` unless the case class, which `parameter` needs, is known."""
        if not self.is_case_class_known:
            raise InputError(
                f"`{parameter}` depends on which class is the case, and the names "
                f"{format_names(self.levels)} do not say. Read the pilot again with `positive`."
            )

    def orient(self) -> Self:
        """Put the rarer class second, if the case class is unknown. Equal ones go by name.

        The second class gets an exact half in rounding, and validation counts its events, so
        answers would otherwise depend on an arbitrary coding.
        """
        if self.is_case_class_known:
            return self
        first, second = zip(np.negative(self.proportions), self.levels, strict=True)
        if first <= second:
            return self
        return replace(self, levels=self.levels[::-1], proportions=self.proportions[::-1])

    def split_size(self, n: int) -> tuple[int, ...]:
        """Return the number of samples at each level, out of `n`."""
        return tuple(self.split_sizes(np.array([n]))[:, 0].tolist()) if self.proportions else ()

    def split_sizes(self, sizes: Array) -> Array:
        """Return counts with shape (n_levels, n_sizes). The first level absorbs the rounding."""
        if (oriented := self.orient()) is not self:
            return oriented.split_sizes(sizes)[::-1]
        counts = np.floor(np.outer(self.proportions[1:], sizes) + 0.5).astype(int)
        return np.vstack([sizes - counts.sum(axis=0), counts])

    def format_level_counts(self, n: int) -> list[str]:
        """Format the count at each level, as in "40 Tumour"."""
        counts = zip(self.split_size(n), self.levels, strict=True)
        return [f"{count:,} {level}" for count, level in counts]


@dataclass(frozen=True)
class SampleMetadata:
    """Each sample's covariates, group and batch. Groups and batches are numbered from 0."""

    covariates: Array
    groups: Array
    batches: Array

    @property
    def n_groups(self) -> int:
        return int(self.groups.max()) + 1

    @property
    def has_batches(self) -> bool:
        return bool(self.batches.any())

    @property
    def adjustment_matrix(self) -> Array:
        """The terms that a score must improve on: the covariates, then the batch indicators."""
        indicators = self.batches[:, None] == np.arange(1, self.batches.max() + 1)
        return np.hstack([self.covariates, indicators])


@dataclass(frozen=True)
class HoldoutScores:
    """The held-out performance of the models of one training size.

    An outcome with several metrics extends it, to derive the others from `primary_metric`.
    """

    n_trained: float
    values: dict[str, float]
    primary_metric: str
    signal_z: float

    def derive_from_errors(self, errors: Array) -> dict[str, Array]:
        """Return every metric at these values of the outcome's error."""
        return {self.primary_metric: 1 - errors}

    def derive_from_primary(self, curves: Array, size_index: int) -> dict[str, Array]:
        """Return every metric along `curves` of the primary one, with shape (n_curves, n_sizes).

        Column `size_index` is this training size.
        """
        return {self.primary_metric: curves}


@dataclass(frozen=True)
class ValidationModel:
    """What planning needs of an outcome. Each function takes the proportions of its levels.

    Attributes
    ----------
    label
        The outcome in words.
    metric, compute_variance
        The name of the primary metric, and its sampling variance at anticipated values.
    compute_calibration_variances
        The variances of any further criteria, by name.
    get_event_fraction, event_label
        The fraction of samples that the rule of 100 events counts, and what they are called.
    compute_information
        The information in one training sample at a fraction of cases, up to a constant.
    has_cases
        Whether cases and controls are known when they are recruited.
    """

    label: str
    metric: str
    compute_variance: Callable[[Array, Proportions], Variance]
    compute_calibration_variances: Callable[[float, Proportions], dict[str, Variance]] | None = None
    get_event_fraction: Callable[[Proportions], float] | None = None
    event_label: str = "events"
    compute_information: Callable[[float], float] | None = None
    has_cases: bool = False

    def require_fraction(self, parameter: str, value: float, minimum: float) -> float:
        """Validate a fraction of cases or events. Some must be controls, but all may be events."""
        if self.has_cases:
            return require_number(parameter, value, minimum, 1 - minimum, closed=True)
        if value == 1 and not isinstance(value, bool):
            return 1.0
        return require_number(parameter, value, minimum, 1, closed=True)


@dataclass(frozen=True)
class Outcome(ABC):
    """Each sample's outcome, in `y`, and the arithmetic that depends on its type.

    The traits select how preprocessing parses the outcome and checks for leakage. With none set,
    it is a column of numbers, constructed as `cls(y)`.

    Attributes
    ----------
    is_categorical
        `y` holds class indices. It is constructed as `cls(y, classes)`.
    has_case_class
        There are two classes, and 1 is the case: `cls(y, classes, is_case_class_known)`.
    is_censored
        `y` has shape (n, 2): a time, and 1 for an event or 0.
    family
        glmnet's name for the model, if it has one.
    validation_model
        Without one, a plan has no validation set.
    """

    y: Array

    name: ClassVar[str]
    is_categorical: ClassVar[bool] = False
    has_case_class: ClassVar[bool] = False
    is_censored: ClassVar[bool] = False
    family: ClassVar[str | None] = None
    validation_model: ClassVar[ValidationModel | None] = None

    def take(self, rows: Array) -> Self:
        return replace(self, y=self.y[rows])

    @abstractmethod
    def describe(self) -> OutcomeSpec: ...

    # Splitting

    def require_min_size(self, groups: Array) -> None:
        """Raise `InputError` unless these groups allow nested cross-validation."""
        if (group_count := groups.max() + 1) < MIN_SAMPLES:
            raise InputError(
                f"Too few samples: nested cross-validation needs {MIN_SAMPLES} that are "
                f"independent, and the pilot has {group_count}. {NO_PILOT_REMEDY}"
            )

    def centre_by_batch(self, centre: Callable[[Array], Array]) -> Self:
        """Return the outcome to train on when `centre` centres the features within batches."""
        return self

    @abstractmethod
    def compute_strata(self, groups: Array) -> Array:
        """Return a number for each group. Splits draw evenly from their sorted order."""

    def can_train(self, strata: Array, min_count: int) -> bool:
        """Return whether groups of these `strata` hold `min_count` of every required level."""
        return len(strata) >= min_count

    def compute_effective_size(self, metadata: SampleMetadata) -> float:
        """Return the size of a pilot of two equal classes with the same information."""
        return metadata.n_groups

    # Scoring

    @abstractmethod
    def score_predictions(self, predictions: Array, batches: Array) -> float:
        """Return the primary metric within batches, or NaN if no samples are comparable."""

    @abstractmethod
    def compute_null_residuals(self, adjustment_matrix: Array) -> tuple[Array, Array]:
        """Return the residuals and variances under `adjustment_matrix`, shaped as a prediction."""

    def regress(self, terms: Array, rows: Array) -> Array:
        """Predict every sample from an unpenalised model of `terms`, fitted to `rows`."""
        raise NotImplementedError(f"A {self.name} outcome takes no covariates.")

    def score_fits(self, predictions: Array, mask: Array, batches: Array) -> Array:
        """Return the primary metric of each fit, on the samples in its row of `mask`."""
        return np.array(
            [
                self.take(rows).score_predictions(prediction[..., rows], batches[rows])
                for prediction, rows in zip(predictions, mask, strict=True)
            ]
        )

    def compute_mean_performance(self, predictions: Array, mask: Array, batches: Array) -> float:
        """Average the primary metric over the fits that have one, or return chance level."""
        values = self.score_fits(predictions, mask, batches)
        values = values[np.isfinite(values)]
        return float(values.mean()) if len(values) else self.describe().get_metric().chance_level

    def compute_errors(self, predictions: Array, mask: Array, batches: Array) -> Array:
        """Return each fit's error, from 0 to 1, to which a learning curve is fitted."""
        chance = self.describe().get_metric().chance_level
        return 1 - np.nan_to_num(self.score_fits(predictions, mask, batches), nan=chance)

    def compute_signal_z(self, predictions: Predictions, metadata: SampleMetadata) -> float:
        """Return the z statistic of the held-out scores, beyond covariates and batches."""
        adjustment_matrix = metadata.adjustment_matrix
        residuals, variances = self.compute_null_residuals(adjustment_matrix)
        return compute_score_statistic(
            predictions.scores,
            predictions.held_out,
            residuals,
            variances,
            adjustment_matrix,
            metadata.groups,
        )

    def assess(self, predictions: Predictions, metadata: SampleMetadata) -> HoldoutScores:
        """Score the held-out predictions of the models of one training size."""
        metric_name = self.describe().primary_metric
        value = self.compute_mean_performance(
            predictions.linear_predictor, predictions.held_out, metadata.batches
        )
        return HoldoutScores(
            float(predictions.n_trained.mean()),
            {metric_name: value},
            metric_name,
            self.compute_signal_z(predictions, metadata),
        )

    # Checks

    def check_pilot_size(self, groups: Array) -> Diagnostic:
        """Compare the number of independent samples with the recommended one."""
        count = int(groups.max()) + 1
        return check_count(count, RECOMMENDED_SAMPLES, "enough_samples", "few_samples")

    def run_diagnostics(self, scores: HoldoutScores, diagnostics: Diagnostics) -> None:
        """Add the checks that are particular to this type of outcome."""
        return


def check_count(count: int, recommended: int, pass_code: str, warn_code: str) -> Diagnostic:
    """Pass if `count` reaches `recommended`, and warn otherwise."""
    if count >= recommended:
        return Diagnostic.passed(pass_code, count=count, recommended=recommended)
    return Diagnostic.warn(warn_code, count=count, recommended=recommended)


def compute_remaining_gain_fraction(curves: Array, size_index: int) -> Array:
    """Return each curve's tolerance divided by that in column `size_index`, clipped at 1."""
    tolerances = curves[:, -1:] - curves
    return (tolerances / tolerances[:, [size_index]].clip(min=1e-12)).clip(max=1)
