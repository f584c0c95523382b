"""The predictions of many fits, and summaries of their scores over the samples in a `mask`.

Both have shape (n_fits, n). With several classes, the scores have shape (n_fits, n_classes, n).
"""

from dataclasses import dataclass, fields

import numpy as np

from trainsize.arrays import Array

SIGNAL_Z = 1.96  # the one-sided 2.5% level of a test for signal
MIN_SD = 1e-10


@dataclass(frozen=True)
class Predictions:
    """The output of `n_fits` fits.

    Attributes
    ----------
    scores
        The features' part of the prediction, W, with shape (n_fits, [n_classes,] n_samples).
    linear_predictor
        `scores` plus the intercept and the covariates' part.
    held_out
        Whether each sample is in each model's test set, with shape (n_fits, n_samples).
    n_trained
        Each model's training size.
    coefficients
        For each model, a dict from each selected feature to its coefficient. It is empty for a
        model that selects no features, or uses them all.
    feature_counts
        The number of features that each model uses, if `coefficients` may not list them.
    """

    scores: Array
    linear_predictor: Array
    held_out: Array
    n_trained: Array
    coefficients: Array
    feature_counts: Array | None = None

    @property
    def n_selected(self) -> Array:
        """The number of features that each model uses. It is 0 only for an empty model."""
        if self.feature_counts is not None:
            return self.feature_counts
        return np.array([len(coefficients) for coefficients in self.coefficients])

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, index: slice | Array) -> Predictions:
        arrays = (getattr(self, field.name) for field in fields(self))
        return Predictions(*(array[index] for array in arrays if array is not None))


def standardise(scores: Array, mask: Array, centre_on: Array | None = None) -> Array:
    """Centre and scale each fit's scores. Constant scores, and those outside `mask`, become 0."""
    is_multiclass = scores.ndim == 3
    if is_multiclass:  # only the differences between classes count, so they keep one scale
        scores = scores - scores.mean(axis=1, keepdims=True)
    centring_mask = _broadcast_mask(scores, mask if centre_on is None else centre_on)
    mask = _broadcast_mask(scores, mask)
    centre = (scores * centring_mask).sum(axis=-1) / np.maximum(centring_mask.sum(axis=-1), 1)
    centred = (scores - centre[..., None]) * mask
    variance = (centred**2).sum(axis=-1) / np.maximum(mask.sum(axis=-1) - 1, 1)
    sd = np.sqrt(variance.mean(axis=1, keepdims=True) if is_multiclass else variance)
    return centred / np.where(sd > MIN_SD, sd, np.inf)[..., None]


def compute_sample_means(scores: Array, mask: Array) -> Array:
    """Average each sample's scores over the fits."""
    return (scores * _broadcast_mask(scores, mask)).sum(axis=0) / np.maximum(mask.sum(axis=0), 1)


def sum_within_sample_squares(scores: Array, mask: Array) -> tuple[float, int]:
    """Return the sum of squares about each sample's mean score, and its degrees of freedom."""
    mask = _broadcast_mask(scores, mask)
    deviations = (scores - compute_sample_means(scores, mask)) * mask
    degrees_of_freedom = np.maximum(mask.sum(axis=0) - 1, 0)
    return float((deviations**2).sum()), int(degrees_of_freedom.sum())


def compute_correlations(first: Array, second: Array, mask: Array) -> Array:
    """Return Pearson's correlation of each row of `first` with that row of `second`."""
    products = standardise(first, mask) * standardise(second, mask)
    return products.sum(axis=-1) / np.maximum(_broadcast_mask(first, mask).sum(axis=-1) - 1, 1)


def compute_score_statistic(
    scores: Array,
    mask: Array,
    residuals: Array,
    variances: Array,
    adjustment_matrix: Array,
    groups: Array,
) -> float:
    """Return a z statistic for held-out scores predicting the outcome beyond `adjustment_matrix`.

    `residuals` and `variances` are the outcome's under that matrix alone. The statistic is scaled
    as for one pass over the pilot, with `groups` as clusters.
    """
    n_fits, n = mask.shape
    pass_count = mask.sum() / n
    standardised = standardise(scores, mask).reshape(n_fits, -1, n)
    terms = np.column_stack([np.ones(n), adjustment_matrix])

    products = np.zeros(mask.shape)
    by_class = standardised.swapaxes(0, 1), np.atleast_2d(residuals), np.atleast_2d(variances)
    for class_scores, class_residuals, class_variances in zip(*by_class, strict=True):
        mean_score, root_weights = class_scores.sum(axis=0) / pass_count, np.sqrt(class_variances)
        coefficients, *_ = np.linalg.lstsq(
            terms * root_weights[:, None], mean_score * root_weights, rcond=None
        )
        products += (class_scores - terms @ coefficients) * mask * class_residuals

    squares = sum(float((np.bincount(groups, row) ** 2).sum()) for row in products)
    nonempty_fraction = np.mean(standardised.any(axis=(1, 2)))  # an empty fit adds no evidence
    return float(products.sum() * np.sqrt(nonempty_fraction / (pass_count * squares + 1e-12)))


def _broadcast_mask(scores: Array, mask: Array) -> Array:
    return np.broadcast_to(mask[:, None], scores.shape) if scores.ndim > mask.ndim else mask
