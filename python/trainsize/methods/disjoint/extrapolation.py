"""The primary metric's curve: its estimate, its uncertainty, and between-study variability."""

import numpy as np
from scipy.special import gammaincinv, ndtr

from trainsize.arrays import Array
from trainsize.diagnostics import format_message
from trainsize.methods.disjoint.meta_model import (
    CurveMetaModel,
    CurveParameters,
    MetaFeatures,
    build_terms,
)
from trainsize.metrics import Metric
from trainsize.results.curve import Curve, UncertaintyType, build_size_grid
from trainsize.stats.quadrature import draw_lattice_normals

EXACT_MULTIPLES = (1, 2, 4, 8, 16)  # of the pilot's size, where the curve is not interpolated
N_STUDY_QUANTILES = 40
CALIBRATED_DOUBLINGS = 2  # the errors are calibrated at 4N
ERROR_INFLATION = 2  # per calibration range by which a meta-feature is outside it
MIN_LEVEL = 0.01  # on the link scale, where chance level is 0
MIN_GAIN_FRACTION = 0.05


def extrapolate_curve(
    model: CurveMetaModel,
    meta_features: MetaFeatures,
    metric: Metric,
    pilot_size: int,
    measured_sizes: Array,
    measured: Array,
) -> Curve:
    """Return the curve of `metric`, which was `measured` at sizes below the pilot's."""
    sizes = build_size_grid(*measured_sizes, *(k * pilot_size for k in EXACT_MULTIPLES))
    linked = metric.apply_link(measured)
    values = metric.invert_link(
        draw_linked_curves(model, meta_features, pilot_size, measured_sizes, linked, sizes)
    )
    ratios = {metric.name: _compute_tolerance_ratios(model, sizes, values[0])}
    interval = format_message("population_interval")
    return Curve(sizes, {metric.name: values}, interval, UncertaintyType.POPULATION, ratios)


def draw_linked_curves(
    model: CurveMetaModel,
    meta_features: MetaFeatures,
    pilot_size: int,
    measured_sizes: Array,
    measured: Array,
    sizes: Array,
) -> Array:
    """Return the curves on the link scale, with shape (1 + n_draws, len(sizes) + 1)."""
    doublings = np.log2(np.append(np.maximum(sizes, measured_sizes[-1]), np.inf) / pilot_size)
    curves = np.maximum(draw_parameters(model, meta_features).evaluate(doublings), MIN_LEVEL)

    # Below the largest measured size, the curves are proportional to the measurements.
    monotone = np.minimum.accumulate(np.maximum(measured, MIN_LEVEL)[::-1])[::-1]
    curves[:, :-1] *= np.interp(np.log(sizes), np.log(measured_sizes), monotone / monotone[-1])
    return curves


def draw_parameters(model: CurveMetaModel, meta_features: MetaFeatures) -> CurveParameters:
    """Return the estimate and draws of the calibrated errors, each of shape (1 + n_draws,)."""
    estimate = model.predict_parameters(meta_features)
    terms = build_terms(meta_features, model.scalings)
    inflation = 1 + ERROR_INFLATION * max(model.compute_range_excesses(meta_features).values())
    level_z, independent_z, tail_z = map(draw_lattice_normals, ("level", "gain", "tail"))
    rho = model.error_correlation
    gain_z = rho * level_z + np.sqrt(1 - rho**2) * independent_z
    level_errors, gain_errors, tail_errors = (
        inflation * np.append(0, errors)  # the estimate has no error
        for errors in (
            model.level_error.predict_quantiles(terms, ndtr(level_z)),
            model.gain_error.predict_quantiles(terms, ndtr(gain_z)),
            model.tail_error * tail_z,
        )
    )

    level_at_4n = estimate.evaluate(CALIBRATED_DOUBLINGS)
    gain = level_at_4n - estimate.level
    levels_at_4n = np.maximum(level_at_4n + level_errors, 2 * MIN_LEVEL)
    gains = gain * np.maximum(1 + gain_errors, MIN_GAIN_FRACTION)
    gains = np.minimum(gains, levels_at_4n - MIN_LEVEL)
    return CurveParameters(
        level=levels_at_4n - gains,
        step=estimate.step * gains / gain,
        log_decay_rate=np.full(len(gains), estimate.log_decay_rate),
        tail=estimate.tail * np.exp(tail_errors),
    )


def _compute_tolerance_ratios(model: CurveMetaModel, sizes: Array, estimate: Array) -> Array:
    """Return quantiles of a study's tolerance over the mean, with shape (n_quantiles, n_sizes).

    They follow a gamma distribution that is no more skewed than the exponential.
    """
    values, asymptote = estimate[:-1], estimate[-1]
    gains = np.interp(np.log(2 * sizes), np.log(sizes), values) - values
    variation = model.study_sd_ratio * gains / np.maximum(asymptote - values, 1e-12)
    gamma_shape = np.clip(variation, 0.1, 1) ** -2
    probabilities = (np.arange(N_STUDY_QUANTILES)[:, None] + 0.5) / N_STUDY_QUANTILES
    return gammaincinv(gamma_shape, probabilities) / gamma_shape
