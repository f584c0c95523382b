"""The curve of an unpenalised model of the covariates alone, and the features' addition to it.

All arithmetic is on the primary metric's link scale, where chance level is 0.
"""

from dataclasses import dataclass, replace

import numpy as np

from trainsize.arrays import Array
from trainsize.methods.disjoint.extrapolation import MIN_LEVEL
from trainsize.methods.disjoint.meta_model import REFERENCE_SIZE
from trainsize.methods.resampling import EstimationContext
from trainsize.metrics import Metric
from trainsize.outcomes.base import HoldoutScores, compute_remaining_gain_fraction
from trainsize.results.curve import Curve
from trainsize.stats import quadrature
from trainsize.stats.scores import Predictions

SAMPLING_ERROR = 0.16  # of the covariates' performance, in a pilot of the reference size


@dataclass(frozen=True)
class CovariatePerformance:
    """The performance of the covariates' model, trained on `n_trained` samples of the pilot."""

    held_out: float
    in_sample: float
    n_trained: float
    effective_size: float

    def draw_curves(self, sizes: Array) -> Array:
        """Return the curves, with shape (1 + n_draws, len(sizes) + 1).

        Error in the coefficients, whose variance falls as 1/n, raises the in-sample performance by
        the factor by which it lowers the held-out one. So the asymptote is their geometric mean.
        """
        held_out = max(self.held_out, MIN_LEVEL)
        in_sample = max(self.in_sample, held_out)
        asymptote = np.sqrt(held_out * in_sample)
        noise = (in_sample**2 - asymptote**2) * self.n_trained / np.append(sizes, np.inf)

        error = SAMPLING_ERROR * np.sqrt(REFERENCE_SIZE / self.effective_size)
        drawn = asymptote + error * quadrature.draw_curve_errors("covariates")
        asymptotes = np.maximum(drawn, MIN_LEVEL)[:, None]
        return asymptotes**2 / np.sqrt(asymptotes**2 + noise)

    def add_features(
        self, features: Curve, metric: Metric, residual: float, complete: float
    ) -> Curve:
        """Return the complete model's curve, from that of the `features` given the covariates.

        `residual` and `complete` are those two performances at `n_trained`. The deviation of
        `complete` from `combine_separations` is shrunk by the pilot's size. A negative deviation
        is due to overfitting, so it decays as the model learns.
        """
        sizes = features.sizes
        curves = combine_separations(
            self.draw_curves(sizes), metric.apply_link(features.values[metric.name])
        )
        deviation = complete - combine_separations(max(self.held_out, 0), max(residual, 0))
        deviation *= self.effective_size / (self.effective_size + REFERENCE_SIZE)
        if deviation < 0:
            deviation *= compute_remaining_gain_fraction(
                curves, int(sizes.searchsorted(self.n_trained))
            )
        values = metric.invert_link(np.maximum(curves + deviation, MIN_LEVEL))
        return replace(features, values={metric.name: values})


@dataclass(frozen=True)
class CovariatesAlone:
    """The covariates' model, as assessed on the pilot."""

    performance: CovariatePerformance
    holdout: HoldoutScores

    @classmethod
    def from_folds(cls, context: EstimationContext, folds: Predictions) -> CovariatesAlone:
        """Fit the covariates on the training sets of the `folds`."""
        outcome, metadata = context.outcome, context.metadata
        training_sets = [np.flatnonzero(~test) for test in folds.held_out]
        complete = np.array([outcome.regress(metadata.covariates, rows) for rows in training_sets])
        scores = (
            np.zeros_like(complete) if context.learner.traits.separates_covariates else complete
        )
        holdout = context.assess(replace(folds, scores=scores, linear_predictor=complete))

        metric = context.outcome_spec.get_metric()
        in_sample = outcome.compute_mean_performance(complete, ~folds.held_out, metadata.batches)
        performance = CovariatePerformance(
            held_out=float(metric.apply_link(holdout.values[metric.name])),
            in_sample=float(metric.apply_link(in_sample)),
            n_trained=holdout.n_trained,
            effective_size=outcome.compute_effective_size(metadata),
        )
        return cls(performance, holdout)

    def build_curve(self, context: EstimationContext, template: Curve) -> Curve:
        """Return the curve in every metric, with the sizes and the interval of `template`."""
        primary = context.outcome_spec.get_metric().invert_link(
            self.performance.draw_curves(template.sizes)
        )
        index = int(template.sizes.searchsorted(self.performance.n_trained))
        return replace(
            template,
            values=self.holdout.derive_from_primary(primary, index),
            tolerance_ratios={},
        )


def regress_out_covariates(context: EstimationContext, predictions: Predictions) -> Predictions:
    """Return the residuals of the features' scores on the covariates."""
    terms = np.column_stack([np.ones(context.size), context.metadata.covariates])
    scores = predictions.scores - predictions.scores @ np.linalg.pinv(terms).T @ terms.T
    return replace(predictions, scores=scores, linear_predictor=scores)


def combine_separations(covariates: Array | float, residual: Array | float) -> Array:
    """Combine two separations. Those of independent Gaussian scores add in squares.

    Regressing the covariates out of a score also removes the part of the outcome that they
    explain, and so divides the score's separation by 1 + covariates² / 2.
    """
    return np.hypot(covariates, residual * (1 + covariates**2 / 2))
