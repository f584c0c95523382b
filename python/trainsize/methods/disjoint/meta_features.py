"""The splits of the disjoint method, and the meta-features measured on them and on the pilot.

Performances are on the link scale.
"""

import math

import numpy as np
from scipy.special import logit

from trainsize.arrays import Array, iter_blocks
from trainsize.learners.base import Split
from trainsize.methods.disjoint.meta_model import HELD_OUT, SIZE
from trainsize.methods.resampling import N_FOLDS, EstimationContext, Splitter
from trainsize.stats import scores
from trainsize.stats.scores import Predictions

PAIRS_PER_REPEAT = 2
MIN_REPEATS = 2  # a sample must be held out twice to measure its instability
TOTAL_TEST_SAMPLES = 1600  # over all repeats; two seeds' sizes then differ by about 5%
MIN_DEFAULT_REPEATS, MAX_DEFAULT_REPEATS = 3, 30

SECONDARY_FEATURE_RANK = 20
MAX_COEXPRESSION_FEATURES = 1000
COEXPRESSION_OFFSET = 0.002  # added before the log is taken
MAX_CORRELATION = 0.99
DECIMALS = 4  # so that samples with the same covariates tie


def choose_repeat_count(context: EstimationContext, n_repeats: int | None) -> int:
    """Return `n_repeats`, or by default enough for a constant Monte Carlo error of a size.

    Its variance is inversely proportional to the repeats times the pilot's size.
    """
    if n_repeats is not None:
        return max(n_repeats, MIN_REPEATS)
    effective_size = max(
        min(context.outcome.compute_effective_size(context.metadata), context.size), 1
    )
    count = math.ceil(context.learner.traits.repeat_factor * TOTAL_TEST_SAMPLES / effective_size)
    return min(max(count, MIN_DEFAULT_REPEATS), MAX_DEFAULT_REPEATS)


def draw_pairs_and_folds(splitter: Splitter, n_repeats: int) -> tuple[list[Split], list[Split]]:
    """Draw disjoint pairs on 2N/5, adjacent in their list, and overlapping splits on 4N/5."""
    pairs, folds = [], []
    for _ in range(n_repeats):
        for _ in range(PAIRS_PER_REPEAT):
            fifths = splitter.partition_groups(5)  # the two models are compared on the last
            pairs += [splitter.build_split(*fifths[:2]), splitter.build_split(*fifths[2:4])]
        parts = splitter.partition_groups(N_FOLDS)
        folds += [splitter.build_split(*parts[:k], *parts[k + 1 :]) for k in range(N_FOLDS)]
    return pairs, folds


def draw_quarters(splitter: Splitter, n_repeats: int) -> list[Split]:
    """Draw splits on N/4. They affect only the start of the curve, so half the repeats suffice."""
    return [
        splitter.build_split(part)
        for _ in range(0, n_repeats, 2)
        for part in splitter.partition_groups(4)
    ]


def measure_models(
    context: EstimationContext, pairs: Predictions, folds: Predictions
) -> dict[str, float]:
    """Return the meta-features of the models trained on `draw_pairs_and_folds`."""
    metric, batches = context.outcome_spec.get_metric(), context.metadata.batches

    def score(predictions: Array, mask: Array) -> float:
        return float(
            metric.apply_link(context.outcome.compute_mean_performance(predictions, mask, batches))
        )

    def score_bagged(predictions: Predictions, mask: Array) -> float:
        mean_scores = scores.compute_sample_means(_standardize_predictions(predictions), mask)
        return score(mean_scores[None], mask.sum(axis=0, keepdims=True) > 0)

    covariate_score = 0.0
    if context.metadata.covariates.shape[1]:
        covariate_score = score(
            (folds.linear_predictor - folds.scores).round(DECIMALS), folds.held_out
        )
    return {
        "held-out at 2N/5": score(pairs.linear_predictor, pairs.held_out),
        HELD_OUT: score(folds.linear_predictor, folds.held_out),
        "bagged at 2N/5": score_bagged(pairs, pairs.held_out),
        "bagged at 4N/5": score_bagged(folds, folds.held_out),
        "in-sample at 4N/5": score_bagged(folds, ~folds.held_out),
        "agreement": compute_agreement(pairs),
        "instability": float(logit(np.clip(compute_instability(folds), 0.002, 0.998))),
        "covariates' part": covariate_score,
    }


def measure_data(context: EstimationContext) -> dict[str, float]:
    """Return the meta-features that need no trained model."""
    terms = np.column_stack([np.ones(context.size), context.metadata.adjustment_matrix])
    basis = np.linalg.qr(terms)[0]
    correlations = _compute_outcome_correlations(context, basis)
    return {
        SIZE: math.log(context.outcome.compute_effective_size(context.metadata)),
        "features": math.log(len(correlations)),
        "strongest feature": math.atanh(correlations[0]),
        "twentieth feature": math.atanh(correlations[:SECONDARY_FEATURE_RANK][-1]),
        "co-expression": math.log(
            _compute_coexpression(context.pilot.x, basis) + COEXPRESSION_OFFSET
        ),
    }


def compute_agreement(pairs: Predictions) -> float:
    """Return the mean correlation of a pair's predictions, on the samples that both held out.

    Under the model of Safo et al. it is the squared correlation of either with the true score.
    """
    first, second = pairs[::2], pairs[1::2]
    held_out = first.held_out & second.held_out
    return float(
        scores.compute_correlations(
            first.linear_predictor, second.linear_predictor, held_out
        ).mean()
    )


def compute_instability(folds: Predictions) -> float:
    """Return the variance of a held-out sample's standardised prediction between splits."""
    standardised = _standardize_predictions(folds)
    squares, degrees_of_freedom = scores.sum_within_sample_squares(standardised, folds.held_out)
    return squares / max(degrees_of_freedom, 1)


def _compute_outcome_correlations(context: EstimationContext, basis: Array) -> Array:
    """Return each feature's absolute partial correlation with the outcome, in decreasing order.

    With several classes it is the mean over them, rank by rank.
    """
    x = context.pilot.x
    residuals, _ = context.outcome.compute_null_residuals(context.metadata.adjustment_matrix)
    outcomes = _normalize_residuals(np.atleast_2d(residuals).T, basis).T
    blocks = [
        outcomes @ _normalize_residuals(x[:, block], basis) for block in iter_blocks(*x.T.shape)
    ]
    ranked = np.sort(np.abs(np.hstack(blocks)))[:, ::-1]
    return ranked.mean(axis=0).clip(max=MAX_CORRELATION)


def _compute_coexpression(x: Array, basis: Array) -> float:
    """Return the mean squared partial correlation between features, less its null expectation."""
    units = _normalize_residuals(x[:, :: math.ceil(x.shape[1] / MAX_COEXPRESSION_FEATURES)], basis)
    count = int(units.any(axis=0).sum())
    if count < 2:
        return 0.0
    products = units @ units.T if len(units) < count else units.T @ units  # equal Frobenius norms
    mean_square = (np.square(products).sum() - count) / (count * (count - 1))
    return max(0.0, float(mean_square) - 1 / (len(x) - basis.shape[1]))


def _standardize_predictions(predictions: Predictions) -> Array:
    return scores.standardise(predictions.linear_predictor, np.ones_like(predictions.held_out))


def _normalize_residuals(x: Array, basis: Array) -> Array:
    """Project the orthonormal `basis` out of each column, and scale it to norm 1 or 0."""
    residuals = x - basis @ (basis.T @ x)
    norms = np.linalg.norm(residuals, axis=0)
    return residuals / np.where(norms > 1e-9 * np.linalg.norm(x, axis=0), norms, np.inf)
