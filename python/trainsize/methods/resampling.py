"""Split a pilot, train the learner on each split and collect its predictions."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import pairwise

import numpy as np

from trainsize.arrays import Array, iter_blocks
from trainsize.errors import InputError
from trainsize.learners.base import Learner, Prediction, Split, Trainer
from trainsize.outcomes.base import HoldoutScores, Outcome, SampleMetadata
from trainsize.parallel.workers import Workers
from trainsize.preprocessing.pilot import Pilot
from trainsize.stats import scores
from trainsize.stats.scores import Predictions

N_FOLDS = 5
MIN_TRAINING_GROUPS = 2  # per class, so that no inner fold loses a class
MAX_DRAWS = 200
MAX_REPORTED_FEATURES = 20


class Splitter:
    """Draws stratified sets of groups, and converts them to splits of rows."""

    def __init__(self, outcome: Outcome, groups: Array, rng: np.random.Generator) -> None:
        self.outcome, self.groups, self.rng = outcome, groups, rng
        self.group_sizes = np.bincount(groups)
        self.strata = outcome.compute_strata(groups)
        self.all_groups = np.arange(len(self.group_sizes))

    def split(self, train: Array, test: Array) -> Split:
        """Split by group indices. A group repeated in `train` gets a larger weight."""
        counts = np.bincount(train, minlength=len(self.group_sizes))
        order = self._shuffle_within_strata(counts.nonzero()[0])
        folds = np.empty_like(counts)
        folds[order] = np.arange(len(order)) % N_FOLDS
        rows = counts[self.groups].nonzero()[0]
        is_held_out = np.zeros(len(counts), dtype=bool)
        is_held_out[test] = True
        groups = self.groups[rows]
        return Split(rows, counts[groups], folds[groups], is_held_out[self.groups].nonzero()[0])

    def partition_groups(self, count: int) -> list[Array]:
        """Partition the groups into `count` stratified sets."""
        order = self._shuffle_within_strata(self.all_groups)
        return [order[start::count] for start in self.rng.permutation(count)]

    def build_split(self, *parts: Array) -> Split:
        """Train on the groups in `parts`, and hold out the rest."""
        train = np.concatenate(parts)
        return self.split(train, np.delete(self.all_groups, train))

    def draw_until_trainable(self, draw: Callable[[], list[Array]]) -> list[Array]:
        """Call `draw` until a model can be trained on each set of groups that it returns."""
        for _ in range(MAX_DRAWS):
            group_sets = draw()
            if all(
                self.outcome.can_train(self.strata[np.unique(groups)], MIN_TRAINING_GROUPS)
                for groups in group_sets
            ):
                return group_sets
        raise InputError(
            "The pilot cannot be split with every class, or with events, on each side: a few "
            "groups hold most of its samples. Check that `groups` names patients, not batches."
        )

    def _shuffle_within_strata(self, groups: Array) -> Array:
        order = self.rng.permutation(groups)
        return order[np.argsort(self.strata[order], kind="stable")]


@dataclass(frozen=True)
class WithinBatches:
    """A trainer whose features are centred within each batch."""

    trainer: Trainer
    batches: Array

    @classmethod
    def prepare(
        cls, learner: Learner, x: Array, outcome: Outcome, covariates: Array, batches: Array
    ) -> WithinBatches:
        """Centre `x` once, so that batch effects cost no precision. Each split centres it again."""
        centred, all_rows = np.empty_like(x), np.arange(len(x))
        for block in iter_blocks(*x.T.shape):
            centred[:, block] = _centre_batches(x[:, block].astype(float), batches, all_rows)
        return cls(learner.prepare(centred, outcome, covariates), batches)

    def train(self, split: Split) -> Prediction:
        """Centre each batch on its training samples, and train.

        Centring on all samples would correlate the held-out ones negatively with the training
        ones, and so leak their outcomes.
        """
        centre = partial(_centre_batches, batches=self.batches, training_rows=split.rows)
        return self.trainer.centre_by_batch(centre).train(split)


def _centre_batches(values: Array, batches: Array, training_rows: Array) -> Array:
    """Subtract each batch's mean over `training_rows`, or over all its rows if it has none."""
    centred = np.empty_like(values)
    for batch in np.unique(batches):
        rows = np.flatnonzero(batches == batch)
        reference_rows = np.intersect1d(rows, training_rows)
        mean = values[reference_rows if len(reference_rows) else rows].mean(axis=0)
        centred[rows] = values[rows] - mean
    return centred


def train_all(
    trainer: Trainer | WithinBatches, split_sets: Sequence[Sequence[Split]], workers: Workers
) -> list[Predictions]:
    """Train on every split in one parallel run, and return the predictions of each set."""
    splits = [split for split_set in split_sets for split in split_set]
    fits = workers.map(type(trainer).train, trainer, splits)

    held_out = np.zeros((len(splits), fits[0].scores.shape[-1]), dtype=bool)
    for mask, split in zip(held_out, splits, strict=True):
        mask[split.test_rows] = True
    feature_counts = [fit.count_features() for fit in fits]
    coefficients = [fit.coefficients for fit in fits]
    if any(coefficients):  # a learner that selects features may keep all of them in some fits
        coefficients = [
            fit.coefficients or dict.fromkeys(range(count), np.nan)
            for fit, count in zip(fits, feature_counts, strict=True)
        ]
    predictions = Predictions(
        np.array([fit.scores for fit in fits]),
        np.array([fit.linear_predictor for fit in fits]),
        held_out,
        np.array([split.weights.sum() for split in splits]),
        np.array(coefficients),
        np.array(feature_counts),
    )
    bounds = np.cumsum([0, *map(len, split_sets)])
    return [predictions[start:end] for start, end in pairwise(bounds)]


class EstimationContext:
    """A pilot, the learner being planned for, and the means to train it many times."""

    def __init__(
        self,
        pilot: Pilot,
        learner: Learner,
        workers: Workers,
        rng: np.random.Generator,
        *,
        centres_batches: bool = True,
    ) -> None:
        self.pilot, self.learner, self.workers, self.rng = pilot, learner, workers, rng
        self._centres_batches = centres_batches
        self.outcome, self.size = pilot.outcome, len(pilot.y)
        self.outcome_spec = self.outcome.describe()
        self.splitter = Splitter(self.outcome, pilot.groups, rng)

        centred = pilot.covariates - pilot.covariates.mean(axis=0)
        self.metadata = SampleMetadata(centred / centred.std(axis=0), pilot.groups, pilot.batches)
        self._score_sums: Array = np.zeros((1, self.size))
        self._score_weights = np.zeros(self.size)

    @cached_property
    def trainer(self) -> Trainer | WithinBatches:
        pilot, learner = self.pilot, self.learner
        is_separated = learner.traits.separates_covariates
        covariates = self.metadata.covariates if is_separated else pilot.covariates
        if self.metadata.has_batches and self._centres_batches:
            return WithinBatches.prepare(learner, pilot.x, self.outcome, covariates, pilot.batches)
        return learner.prepare(pilot.x, self.outcome, covariates)

    @property
    def held_out_scores(self) -> Array:
        """Each sample's mean held-out score over the fits so far, with shape (n, n_scores)."""
        return (self._score_sums / np.maximum(self._score_weights, 1)).T

    def train(self, split_sets: Sequence[Sequence[Split]]) -> list[Predictions]:
        """Train on every split, and return the predictions of each set."""
        trained = train_all(self.trainer, split_sets, self.workers)
        for splits, predictions in zip(split_sets, trained, strict=True):
            if splits and splits[0].permutation is None:
                standardised = scores.standardise(predictions.scores, predictions.held_out)
                weights = predictions.n_trained
                self._score_sums = self._score_sums + np.tensordot(weights, standardised, 1)
                self._score_weights += weights @ predictions.held_out
        return trained

    def assess(self, predictions: Predictions) -> HoldoutScores:
        return self.outcome.assess(predictions, self.metadata)

    def compute_selection_frequencies(self, predictions: Predictions) -> dict[str, float]:
        """Return the fraction of the models that selected each feature, for the most frequent.

        A name that several features have stands for the most frequent of them.
        """
        counts = Counter(
            feature for coefficients in predictions.coefficients for feature in coefficients
        )
        fractions: dict[str, float] = {}
        for feature, count in counts.most_common(MAX_REPORTED_FEATURES):
            fractions.setdefault(self.pilot.features[feature], count / len(predictions))
        return fractions
