"""The predicted risks of a two-class model: their calibration slope, and the ROC curve's shape."""

from dataclasses import dataclass, replace

import numpy as np

from trainsize.arrays import Array
from trainsize.diagnostics import Diagnostic
from trainsize.methods.disjoint.meta_model import REFERENCE_SIZE, MetaFeatures, read_constants
from trainsize.methods.resampling import EstimationContext
from trainsize.metrics import AUC
from trainsize.outcomes import binormal
from trainsize.results.records import CALIBRATION_SLOPE, MethodResult
from trainsize.stats import quadrature
from trainsize.stats.scores import Predictions

MIN_EFFECTIVE_SIZE = 25  # at which true slopes were measured; a smaller size is clipped


@dataclass(frozen=True)
class SlopeModel:
    """The log slope is linear in `build_slope_terms`. Its SD is `error` times the first term."""

    coefficients: list[float]
    error: float

    def draw_slopes(
        self, aucs: Array, effective_sizes: Array, coexpression: float, n_covariates: int
    ) -> Array:
        """Return a slope for each of `aucs`, which has shape (1 + n_draws, n_sizes)."""
        terms = build_slope_terms(aucs, effective_sizes, coexpression, n_covariates)
        errors = self.error * quadrature.draw_curve_errors("calibration")[:, None] * terms[..., 0]
        return np.exp(terms @ self.coefficients + errors)


@dataclass(frozen=True)
class SpreadModel:
    """Shrinks the measured log SD ratio: by half at an effective size of `half_weight_size`."""

    half_weight_size: float
    error: float

    def compute_weight(self, effective_size: float) -> float:
        return effective_size / (effective_size + self.half_weight_size)

    def draw_ratios(self, measured: float, effective_size: float) -> Array:
        log_ratio = self.compute_weight(effective_size) * np.log(measured)
        return np.exp(log_ratio + self.error * quadrature.draw_curve_errors("spread"))


@dataclass(frozen=True)
class RiskModels:
    """The constants that studies/measures.py fits. `slopes` is keyed by a learner's trait."""

    slopes: dict[str, SlopeModel]
    spread: SpreadModel

    @classmethod
    def load(cls) -> RiskModels:
        return read_constants("risks", cls)


def build_slope_terms(
    aucs: Array, effective_sizes: Array, coexpression: Array | float, n_covariates: Array | int
) -> Array:
    """Return terms that vanish as the training set grows, so that the slope tends to 1.

    A penalty shrinks a true signal too far, and most where it must exclude many independent
    features, which the meta-feature `coexpression` measures. Unpenalised covariates overfit.
    """
    noise = np.sqrt(REFERENCE_SIZE / np.maximum(effective_sizes, MIN_EFFECTIVE_SIZE))
    signal = np.tanh(AUC.apply_link(aucs))
    terms = noise, noise * signal, noise * coexpression, noise**2, noise**2 * n_covariates
    return np.stack(np.broadcast_arrays(*terms), axis=-1)


def add_risk_measures(
    method_result: MethodResult,
    context: EstimationContext,
    folds: Predictions,
    meta_features: MetaFeatures,
) -> MethodResult:
    """Add the SD ratios and the calibration slopes, if the outcome has two classes."""
    if (
        not context.outcome_spec.has_two_classes
        or method_result.diagnostics.is_extrapolation_invalid
    ):
        return method_result
    models, curve = RiskModels.load(), method_result.curve
    effective_size = context.outcome.compute_effective_size(context.metadata)
    measured = binormal.estimate_sd_ratio(folds.linear_predictor, folds.held_out, context.outcome.y)
    method_result = replace(
        method_result, sd_ratios=models.spread.draw_ratios(measured, effective_size)
    )

    traits = context.learner.traits
    if traits.slope_calibration is None:
        return _omit_calibration(method_result, "calibration_needs_likelihood")
    if traits.tunes_by_error_rate:
        return _omit_calibration(method_result, "calibration_needs_deviance")
    if method_result.diagnostics.unbounded:
        return _omit_calibration(method_result, "calibration_separable")
    slopes = models.slopes[traits.slope_calibration].draw_slopes(
        curve.values[AUC.name],
        np.append(curve.sizes, np.inf) * effective_size / context.size,
        meta_features["co-expression"],
        context.metadata.covariates.shape[1],
    )
    return replace(
        method_result, curve=replace(curve, values=curve.values | {CALIBRATION_SLOPE: slopes})
    )


def _omit_calibration(method_result: MethodResult, code: str) -> MethodResult:
    return replace(method_result, unavailable_reasons={"calibration": Diagnostic.note(code)})
