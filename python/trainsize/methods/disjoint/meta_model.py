"""The regressions that predict a learning curve's parameters from a pilot's meta-features.

studies/calibrate.py fits their constants, which are package data in `constants/`.
"""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from importlib import resources
from typing import Any

import cattrs
import numpy as np
from scipy.special import expit, exprel

from trainsize.arrays import Array
from trainsize.learners.base import Traits

MetaFeatures = Mapping[str, Any]  # a number for one pilot, or a column for many

HELD_OUT, SIZE = "held-out at 4N/5", "effective size"
PREDICTORS = ("level", "step", "decay_rate", "tail")
FITTED_DOUBLINGS = 4  # the true curves extend to 16 times the pilot
MODERATE_SIGNAL = 0.6  # on the link scale: an AUC of 0.73
REFERENCE_SIZE = 100
MAX_TAIL = 8  # so that each late doubling adds at most 8/9 of the previous one
FULLY_FITTED = (
    "binary",
    "survival",
    "continuous",
)  # the outcomes with all constants, for the lasso
# The z for signal over which selection bias vanishes. Few small survival pilots exceed the first.
SELECTION_BIAS_Z_RANGE = (4, 6)
ONE_SIDED_MARGIN = 0.25  # 1.645 standard errors of a probit AUC, at the reference size


@dataclass(frozen=True)
class CurveParameters:
    """A curve on the link scale, as a function of the doublings k from the pilot's size.

    It starts at `level`. The first doubling adds `step`, and each of the next three adds
    exp(`log_decay_rate`) times the previous one. All later ones add `tail` times the fourth.
    """

    level: Array
    step: Array
    log_decay_rate: Array
    tail: Array

    @classmethod
    def from_predictors(cls, meta_features: MetaFeatures, predictors: Array) -> CurveParameters:
        """Invert the links of `predictors`, of shape (..., 4).

        The correction of the level is proportional to the pilot's sampling error.
        """
        correction, log_step, log_decay_rate, tail = np.moveaxis(predictors, -1, 0)
        error = compute_sampling_error(meta_features)
        level = np.asarray(meta_features[HELD_OUT]) + correction * error
        return cls(level, np.exp(log_step), log_decay_rate, MAX_TAIL * expit(tail))

    def evaluate(self, doublings: Array | float) -> Array:
        """Return the curve, with a last axis if `doublings` is an array. Infinity is allowed."""
        k = np.asarray(doublings)
        level, step, log_rate, tail = (
            parameter[..., None] if k.ndim else parameter
            for parameter in (self.level, self.step, self.log_decay_rate, self.tail)
        )
        early, late = np.minimum(k, FITTED_DOUBLINGS), np.maximum(k - FITTED_DOUBLINGS, 0)
        # The geometric sum (r^k - 1) / (r - 1), in a form that also holds for r = 1.
        early_sum = early * exprel(early * log_rate) / exprel(log_rate)
        fourth_step = step * np.exp((FITTED_DOUBLINGS - 1) * log_rate)
        late_rate = tail / (1 + tail)
        return level + step * early_sum + fourth_step * tail * (1 - late_rate**late)


@dataclass(frozen=True)
class Scaling:
    """A meta-feature's mean, SD and range among the calibration pilots."""

    mean: float
    sd: float
    low: float
    high: float


@dataclass(frozen=True)
class ErrorModel:
    """An error whose log scale is linear in the terms, and its evenly spaced scaled `quantiles`."""

    coefficients: list[float]
    quantiles: list[float]

    def predict_scale(self, terms: Array) -> Array:
        return np.exp(terms @ self.coefficients)

    def predict_quantiles(self, terms: Array, probabilities: Array) -> Array:
        tabulated = (np.arange(len(self.quantiles)) + 0.5) / len(self.quantiles)
        return self.predict_scale(terms) * np.interp(probabilities, tabulated, self.quantiles)


@dataclass(frozen=True)
class NoSignalModel:
    """Regressions on `build_no_signal_terms`, for pilots that fail the test for signal."""

    upper_bound: list[float]
    log_odds_useful: list[float]
    second_pilot_multiple: float

    def predict_upper_bound(self, meta_features: MetaFeatures) -> Array:
        """Bound the performance at 4N, on the link scale.

        Covariates can raise a pilot far above the calibration range, so its own bound is the floor.
        """
        margin = ONE_SIDED_MARGIN * compute_sampling_error(meta_features)
        measured_bound = np.asarray(meta_features[HELD_OUT]) + margin
        return np.maximum(build_no_signal_terms(meta_features) @ self.upper_bound, measured_bound)

    def predict_probability_useful(self, meta_features: MetaFeatures) -> Array:
        return expit(build_no_signal_terms(meta_features) @ self.log_odds_useful)


@dataclass(frozen=True)
class CurveMetaModel:
    """The constants for one outcome and learner.

    `level_error` is the error at 4N, and `gain_error` is relative to the gain from N to 4N.
    `tail_error` is the SD of the log tail. `study_sd_ratio` is the SD between single studies,
    divided by the gain from doubling their size.
    """

    scalings: dict[str, Scaling]
    coefficients: dict[str, list[float]]
    level_error: ErrorModel
    gain_error: ErrorModel
    error_correlation: float
    tail_error: float
    study_sd_ratio: float
    no_signal: NoSignalModel

    @classmethod
    def load(cls, name: str = "binary") -> CurveMetaModel:
        return read_constants(name, cls)

    def predict_parameters(self, meta_features: MetaFeatures) -> CurveParameters:
        coefficients = np.transpose([self.coefficients[name] for name in PREDICTORS])
        predictors = build_terms(meta_features, self.scalings) @ coefficients
        return CurveParameters.from_predictors(meta_features, predictors)

    def compute_range_excesses(self, meta_features: MetaFeatures) -> dict[str, float]:
        """Return how far each meta-feature is outside its range, as a fraction of that range."""
        return {
            name: max(scaling.low - meta_features[name], meta_features[name] - scaling.high, 0)
            / (scaling.high - scaling.low)
            for name, scaling in self.scalings.items()
        }


@dataclass(frozen=True)
class Adjustment:
    """Offsets to the binary lasso's intercepts: of the level, log step and log gain error."""

    level: float
    step: float
    gain_error: float

    def apply(self, model: CurveMetaModel) -> CurveMetaModel:
        coefficients = model.coefficients | {
            "level": _shift_intercept(model.coefficients["level"], self.level),
            "step": _shift_intercept(model.coefficients["step"], self.step),
        }
        error_coefficients = _shift_intercept(model.gain_error.coefficients, self.gain_error)
        gain_error = replace(model.gain_error, coefficients=error_coefficients)
        return replace(model, coefficients=coefficients, gain_error=gain_error)


def select_meta_model(outcome: str, traits: Traits, signal_z: float) -> CurveMetaModel:
    """Return the constants for an outcome and a learner. An uncalibrated pair gets the default."""
    name, default = select_calibration(outcome, traits), CurveMetaModel.load("binary")
    if name in FULLY_FITTED:
        model = CurveMetaModel.load(name)
    else:
        model = load_adjustments().get(name, Adjustment(0, 0, 0)).apply(default)
    return blend_coefficients_by_signal(model, default, outcome, signal_z)


def select_calibration(outcome: str, traits: Traits) -> str:
    """Return a name in `FULLY_FITTED`, or that of an adjustment."""
    if traits.curve_calibration == "lasso" or outcome == "multiclass":
        return outcome
    if (outcome, traits.curve_calibration) == ("binary", "forest"):
        return "binary, forest"
    return f"{outcome}, other learners"


def blend_coefficients_by_signal(
    model: CurveMetaModel, default: CurveMetaModel, outcome: str, signal_z: float
) -> CurveMetaModel:
    """Move survival's coefficients, which correct hard for selection bias, toward `default`."""
    if outcome != "survival":
        return model
    weight = np.interp(signal_z, SELECTION_BIAS_Z_RANGE, [0, 1])
    coefficients = {
        name: np.average([row, default.coefficients[name]], 0, [1 - weight, weight]).tolist()
        for name, row in model.coefficients.items()
    }
    return replace(model, coefficients=coefficients)


def build_terms(meta_features: MetaFeatures, scalings: dict[str, Scaling]) -> Array:
    """Return 1, each standardised meta-feature, and a smooth step from weak to strong signal."""
    standardised = [
        (np.clip(meta_features[name], scaling.low, scaling.high) - scaling.mean) / scaling.sd
        for name, scaling in scalings.items()
    ]
    step = np.tanh(2 * (np.asarray(meta_features[HELD_OUT]) - MODERATE_SIGNAL))
    return np.stack([np.ones_like(step), *standardised, step], axis=-1)


def build_no_signal_terms(meta_features: MetaFeatures) -> Array:
    names = "bagged at 4N/5", "in-sample at 4N/5", "twentieth feature"
    error = compute_sampling_error(meta_features)
    return np.stack([np.ones_like(error), *(meta_features[name] for name in names), error], axis=-1)


def compute_sampling_error(meta_features: MetaFeatures) -> Array:
    """Return the pilot's sampling error, relative to that at `REFERENCE_SIZE`."""
    return np.sqrt(REFERENCE_SIZE / np.exp(np.asarray(meta_features[SIZE])))


def load_adjustments() -> dict[str, Adjustment]:
    return read_constants("adjustments", dict[str, Adjustment])


def read_constants[T](name: str, record_type: type[T]) -> T:
    path = resources.files(__package__) / "constants" / f"{name}.json"
    return cattrs.structure(json.loads(path.read_bytes()), record_type)


def _shift_intercept(coefficients: list[float], offset: float) -> list[float]:
    return [coefficients[0] + offset, *coefficients[1:]]
