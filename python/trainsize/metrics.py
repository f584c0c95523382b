"""The performance metrics. Larger is better in each."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtr, ndtri

from trainsize.arrays import Array

Transform = Callable[[Array], Array]

MAX_PROPORTION = 0.9995  # keeps a probit finite
MAX_SLOPE = 50.0  # beyond this the classes are, in effect, separated


def _apply_probit(proportion: Array) -> Array:
    return ndtri(np.clip(proportion, 1 - MAX_PROPORTION, MAX_PROPORTION))


def compute_gaussian_correlation(concordance: Array) -> Array:
    """Return the correlation of Gaussian variables with this concordance (Greiner's relation)."""
    return np.sin(np.pi * (concordance - 0.5))


def _apply_median_split_link(concordance: Array) -> Array:
    """Return the probit AUC for separating a Gaussian outcome's upper half from its lower."""
    correlation = compute_gaussian_correlation(concordance)
    return _apply_probit(0.5 + 2 / np.pi * np.arcsin(correlation / np.sqrt(2)))


def _invert_median_split_link(median_split_probit: Array) -> Array:
    correlation = np.sqrt(2) * np.sin(np.pi / 2 * (ndtr(median_split_probit) - 0.5))
    return 0.5 + np.arcsin(np.clip(correlation, -1, 1)) / np.pi


# Each link, with its inverse.
LINKS: dict[str, tuple[Transform, Transform]] = {
    "identity": (np.asarray, np.asarray),
    "probit": (_apply_probit, ndtr),
    "median split": (_apply_median_split_link, _invert_median_split_link),
}


@dataclass(frozen=True)
class Metric:
    """A performance metric, which runs from 0 to `max_value`, or without bound if that is None.

    `link` names the scale on which its curve is extrapolated. `default_doubling_gain` is the
    default minimum gain from doubling the sample size. A model is weak below `weak_threshold`, and
    useful from `useful_threshold`. A value at the `ceiling` represents infinity.
    """

    name: str
    label: str
    explanation: str
    chance_level: float
    max_value: float | None = 1.0
    link: str = "probit"
    default_tolerances: tuple[float, ...] = (0.05, 0.02, 0.01)
    default_doubling_gain: float = 0.02
    weak_threshold: float = 0.65
    useful_threshold: float = 0.7
    digits: int = 3
    ceiling: float | None = None

    @property
    def upper_bound(self) -> float:
        return math.inf if self.max_value is None else self.max_value

    def apply_link(self, values: Array | float) -> Array:
        return LINKS[self.link][0](np.asarray(values))

    def invert_link(self, values: Array | float) -> Array:
        return LINKS[self.link][1](np.asarray(values))

    def is_infinite(self, values: Array) -> Array:
        # Interpolation can leave a value just short of the ceiling.
        return values > 0.999 * (self.ceiling or math.inf)


AUC = Metric(
    name="auc",
    label="AUC",
    explanation=(
        "AUC is the probability that the classifier ranks a sample of one class above one of "
        "the other: 0.5 is guessing and 1 is perfect."
    ),
    chance_level=0.5,
)
ACCURACY = Metric(
    name="accuracy",
    label="accuracy",
    explanation="Accuracy is the proportion of samples that are classified correctly.",
    chance_level=0.5,
)
SLOPE = Metric(
    name="slope",
    label="log odds per SD",
    explanation=(
        "Log odds per SD, the slope of Safo et al., is the log odds ratio per standard deviation "
        "of the classifier's score. It measures discrimination, and is not a calibration slope."
    ),
    chance_level=0.0,
    max_value=None,
    link="identity",
    default_tolerances=(0.5, 0.3, 0.1),
    default_doubling_gain=0.2,
    digits=2,
    ceiling=MAX_SLOPE,
)
MEAN_AUC = replace(
    AUC,
    explanation=(
        "AUC is the probability that the model ranks a sample of one class above one of the "
        "rest, averaged over the classes: 0.5 is guessing and 1 is perfect."
    ),
)
CONCORDANCE = Metric(
    name="concordance",
    label="concordance",
    explanation=(
        "Concordance is the probability that the model puts two samples' values in the right "
        "order: 0.5 is guessing and 1 is perfect."
    ),
    chance_level=0.5,
    link="median split",
    default_doubling_gain=0.01,
    weak_threshold=0.6,
    useful_threshold=0.65,
)
SURVIVAL_CONCORDANCE = replace(
    CONCORDANCE,
    explanation=(
        "Concordance (Harrell's C) is the probability that, of two patients, the model gives the "
        "higher risk to the one whose event comes first: 0.5 is guessing and 1 is perfect."
    ),
)
R2 = Metric(
    name="r2",
    label="R²",
    explanation="R² is the proportion of the outcome's variance that is explained in new samples.",
    chance_level=0.0,
    link="identity",
)
