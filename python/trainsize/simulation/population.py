"""The interface that Monte Carlo simulation needs from a population."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from trainsize.arguments import OptionGroup, require_count
from trainsize.arrays import Array
from trainsize.learners.base import LinearModel
from trainsize.outcomes.base import Outcome, OutcomeSpec

MIN_EXPECTED_COUNT = 5  # of the smallest class, or of events, in a simulated study
MIN_STUDY_SIZE = 10


@dataclass(frozen=True)
class Sample:
    """Drawn samples. `features` holds the population's index of each column of `x`."""

    x: Array
    outcome: Outcome
    covariates: Array
    features: Array

    @property
    def y(self) -> Array:
        return self.outcome.y

    def take(self, rows: Array) -> Sample:
        return Sample(self.x[rows], self.outcome.take(rows), self.covariates[rows], self.features)


class GenerativeModel(ABC):
    """A distribution of samples, over which any model's performance can be computed."""

    @abstractmethod
    def describe(self) -> OutcomeSpec:
        """Return the outcome's specification, with the population's proportions."""

    @abstractmethod
    def sample(self, n: int, rng: np.random.Generator) -> Sample:
        """Draw `n` samples, on the scale on which a learner trains."""

    @abstractmethod
    def build_best_model(self) -> LinearModel:
        """Return the model that unlimited samples would give."""

    @abstractmethod
    def assess(self, linear_model: LinearModel) -> dict[str, float]:
        """Return each metric of `linear_model` over the whole population."""

    @abstractmethod
    def assess_predictions(self, test: Sample, predictions: Array) -> dict[str, float]:
        """Return the same metrics for any model, from its `predictions` for `test`."""

    @property
    def min_proportion(self) -> float:
        """The proportion of the smallest class, or of events, which limits the study size."""
        return min(self.describe().proportions, default=1.0)

    @property
    def min_study_size(self) -> int:
        return max(MIN_STUDY_SIZE, math.ceil(MIN_EXPECTED_COUNT / self.min_proportion))


class Population(GenerativeModel):
    """A public generative model. Its first `n_informative` features carry the signal."""

    n_features: int
    n_informative: int

    @abstractmethod
    def format_description(self) -> str:
        """Describe the population for a methods paragraph."""

    def _validate_fields(self, options: OptionGroup) -> None:
        """Validate the dataclass fields, and convert the integers, which R sends as doubles."""
        values = options.validate(vars(self))
        vars(self).update(
            {name: values[name] for name in options if options[name].type == "integer"}
        )
        require_count("n_informative", self.n_informative, 1, self.n_features)


def compute_effect_sizes(count: int, decay: float) -> Array:
    """Return k ** -decay for k from 1 to `count`."""
    return np.arange(1.0, count + 1) ** -decay
