"""Three or more classes, coded from 0. A prediction has a row of log odds for each."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import ClassVar

import numpy as np
from scipy.special import log_expit, log_softmax

from trainsize.arrays import Array
from trainsize.diagnostics import Diagnostic
from trainsize.errors import InputError, format_names
from trainsize.limits import MAX_CLASSES, MIN_SAMPLES_PER_CLASS
from trainsize.metrics import ACCURACY, MEAN_AUC
from trainsize.outcomes.base import (
    NO_PILOT_REMEDY,
    HoldoutScores,
    Outcome,
    OutcomeSpec,
    SampleMetadata,
    ValidationModel,
    check_count,
)
from trainsize.outcomes.binary import Binary
from trainsize.stats.quadrature import draw_richtmyer_normals
from trainsize.stats.ranking import compute_stratified_auc
from trainsize.stats.scores import Predictions
from trainsize.stats.variance import Proportions, Variance, interpolate_variances

RECOMMENDED_PER_CLASS = 25
# The distances, in SDs, between equidistant Gaussian classes at which each quantity is tabulated,
# and the number of points over all classes.
ACCURACY_SEPARATIONS, ACCURACY_POINTS = np.linspace(0, 6, 25), 5000
VARIANCE_SEPARATIONS, VARIANCE_POINTS = np.linspace(0.05, 3.5, 10), 12_000


def build_spec(classes: Sequence[str], proportions: Sequence[float]) -> OutcomeSpec:
    return OutcomeSpec(
        name=Multiclass.name,
        label=f"{len(classes)} classes",
        metrics=(MEAN_AUC, replace(ACCURACY, chance_level=max(proportions))),
        primary_metric=MEAN_AUC.name,
        levels=tuple(classes),
        proportions=tuple(proportions),
    )


@dataclass(frozen=True)
class MulticlassScores(HoldoutScores):
    proportions: Proportions

    def derive_from_errors(self, errors: Array) -> dict[str, Array]:
        return self.derive_from_primary(1 - errors, 0)

    def derive_from_primary(self, curves: Array, size_index: int) -> dict[str, Array]:
        """Derive the accuracy as for equidistant classes, plus its measured offset from that."""
        auc = np.array(self.values[MEAN_AUC.name])
        at_size = compute_equidistant_accuracy(auc, self.proportions)
        offset = ACCURACY.apply_link(self.values[ACCURACY.name]) - ACCURACY.apply_link(at_size)
        linked = ACCURACY.apply_link(compute_equidistant_accuracy(curves, self.proportions))
        return {MEAN_AUC.name: curves, ACCURACY.name: ACCURACY.invert_link(linked + offset)}


def compute_equidistant_accuracy(auc: Array, proportions: Proportions) -> Array:
    """Return the accuracy at a mean AUC, for equidistant Gaussian classes."""
    return np.interp(auc, *_tabulate_accuracy(proportions))


def _compute_mean_auc(linear_predictor: Array, y: Array, batches: Array) -> float:
    """Average the one-against-the-rest AUC of each class's probability over the classes present."""
    aucs = np.array(
        [
            compute_stratified_auc(log_probabilities, (y == index).astype(int), batches)
            for index, log_probabilities in enumerate(log_softmax(linear_predictor, axis=0))
        ]
    )
    return float(np.nanmean(aucs)) if np.isfinite(aucs).any() else np.nan


def _compute_log_posteriors(
    proportions: Proportions, separation: float, in_class: Array, noise: Array
) -> Array:
    """Return true log probabilities, (n_classes, n), with each class shifted along one axis."""
    log_priors = np.log(proportions)[:, None]
    return log_softmax(log_priors + separation * (separation * in_class + noise), axis=0)


@lru_cache(maxsize=1)
def _tabulate_accuracy(proportions: Proportions) -> tuple[Array, Array]:
    """Return the mean AUC and the accuracy of the Bayes classifier at each separation."""
    counts = np.ceil(ACCURACY_POINTS * np.array(proportions)).astype(int)
    y = np.repeat(np.arange(len(proportions)), counts)
    in_class, batches = y == np.arange(len(proportions))[:, None], np.zeros(len(y))
    noise = np.random.default_rng(0).normal(size=in_class.shape)
    aucs, accuracies = [], []
    for separation in ACCURACY_SEPARATIONS:
        log_posteriors = _compute_log_posteriors(proportions, separation, in_class, noise)
        aucs.append(_compute_mean_auc(log_posteriors, y, batches))
        accuracies.append(np.exp(log_posteriors.max(axis=0)).mean())
    return np.maximum.accumulate(aucs), np.maximum.accumulate(accuracies)


def _compute_variance(aucs: Array, proportions: Proportions) -> Variance:
    return Variance(interpolate_variances(aucs, *_tabulate_variance(proportions)))


@lru_cache(maxsize=4)
def _tabulate_variance(proportions: Proportions) -> Array:
    """Return the mean AUC and its variance, with shape (2, n_separations).

    The classes' AUCs use the same samples, so each sample's influence is averaged over them.
    """
    n_classes = len(proportions)
    class_size = VARIANCE_POINTS // n_classes
    noise = np.tile(draw_richtmyer_normals(n_classes, class_size), n_classes)
    y = np.repeat(np.arange(n_classes), class_size)
    in_class = y == np.arange(n_classes)[:, None]
    mass = np.array(proportions)[y] / class_size

    rows = []
    for separation in VARIANCE_SEPARATIONS:
        scores = _compute_log_posteriors(proportions, separation, in_class, noise)
        by_class = [_compute_influences(*pair, mass) for pair in zip(scores, in_class, strict=True)]
        aucs, influences = zip(*by_class, strict=True)
        rows.append((np.mean(aucs), mass @ np.mean(influences, axis=0) ** 2))
    return np.transpose(rows)


def _compute_influences(scores: Array, in_class: Array, mass: Array) -> tuple[float, Array]:
    """Return one class's AUC, and each point's influence on it, from DeLong's placements."""
    order, fraction = np.argsort(scores), mass[in_class].sum()
    class_cdf, rest_cdf = np.empty((2, len(scores)))
    class_cdf[order] = np.cumsum((mass * in_class)[order]) / fraction
    rest_cdf[order] = np.cumsum((mass * ~in_class)[order]) / (1 - fraction)
    auc = float(np.average(rest_cdf[in_class], weights=mass[in_class]))
    influences = (rest_cdf - auc) / fraction, (1 - class_cdf - auc) / (1 - fraction)
    return auc, np.where(in_class, *influences)


@dataclass(frozen=True)
class Multiclass(Outcome):
    classes: tuple[str, ...]

    name: ClassVar[str] = "multiclass"
    is_categorical: ClassVar[bool] = True
    family: ClassVar[str | None] = "multinomial"
    validation_model: ClassVar[ValidationModel] = ValidationModel(
        "several classes", MEAN_AUC.name, _compute_variance
    )

    @property
    def proportions(self) -> Proportions:
        return tuple((np.bincount(self.y, minlength=len(self.classes)) / len(self.y)).tolist())

    @property
    def one_vs_rest(self) -> list[Binary]:
        return [Binary((self.y == index).astype(int)) for index in range(len(self.classes))]

    def describe(self) -> OutcomeSpec:
        return build_spec(self.classes, self.proportions)

    def require_min_size(self, groups: Array) -> None:
        if len(self.classes) > MAX_CLASSES:
            raise InputError(
                f"A multiclass outcome may have at most {MAX_CLASSES} classes; got "
                f"{len(self.classes)}. Merge some, or leave some out."
            )
        counts = zip(self.classes, self._count_groups_by_class(groups), strict=True)
        if rare := [f"{name} ({count})" for name, count in counts if count < MIN_SAMPLES_PER_CLASS]:
            raise InputError(
                f"Too few samples in {format_names(rare)}: nested cross-validation needs at least "
                f"{MIN_SAMPLES_PER_CLASS} that are independent in each class. Merge rare classes, "
                f"or blank their labels to leave them out. {NO_PILOT_REMEDY}"
            )

    def compute_strata(self, groups: Array) -> Array:
        """Return the set of classes in each group, as a bit mask."""
        strata = np.zeros(groups.max() + 1, dtype=int)
        np.bitwise_or.at(strata, groups, 1 << self.y)
        return strata

    def can_train(self, strata: Array, min_count: int) -> bool:
        has_class = (strata[:, None] >> np.arange(len(self.classes))) % 2
        return bool(has_class.sum(axis=0).min() >= min_count)

    def compute_effective_size(self, metadata: SampleMetadata) -> float:
        """Return the harmonic mean over the classes, which is 0 if any one is confounded."""
        sizes = np.array([binary.compute_effective_size(metadata) for binary in self.one_vs_rest])
        return float(1 / np.mean(1 / sizes)) if sizes.all() else 0.0

    def score_predictions(self, predictions: Array, batches: Array) -> float:
        return _compute_mean_auc(predictions, self.y, batches)

    def regress(self, terms: Array, rows: Array) -> Array:
        """Return each class's log probability, from its regression against the rest."""
        return log_expit([binary.regress(terms, rows) for binary in self.one_vs_rest])

    def compute_null_residuals(self, adjustment_matrix: Array) -> tuple[Array, Array]:
        by_class = [binary.compute_null_residuals(adjustment_matrix) for binary in self.one_vs_rest]
        residuals, variances = np.swapaxes(by_class, 0, 1)
        return residuals, variances

    def assess(self, predictions: Predictions, metadata: SampleMetadata) -> MulticlassScores:
        primary = super().assess(predictions, metadata)
        if metadata.has_batches:
            # No one decision rule suits all batches, so derive the accuracy from the AUC.
            auc = np.array(primary.values[MEAN_AUC.name])
            accuracy = float(compute_equidistant_accuracy(auc, self.proportions))
        else:
            is_correct = predictions.linear_predictor.argmax(axis=1) == self.y
            accuracy = float(np.mean(is_correct, where=predictions.held_out))
        values = primary.values | {ACCURACY.name: accuracy}
        return MulticlassScores(
            primary.n_trained, values, primary.primary_metric, primary.signal_z, self.proportions
        )

    def check_pilot_size(self, groups: Array) -> Diagnostic:
        count = min(self._count_groups_by_class(groups))
        return check_count(
            count, RECOMMENDED_PER_CLASS, "enough_in_smallest_class", "few_in_smallest_class"
        )

    def _count_groups_by_class(self, groups: Array) -> list[int]:
        return [binary.count_groups_by_class(groups)[1] for binary in self.one_vs_rest]
