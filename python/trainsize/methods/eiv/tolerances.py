"""Section 2.4.1 of Safo et al. (2015): the tolerance Tol(n) = |beta_inf - beta_n| at one size.

1. beta_n is the logistic slope of the centred and scaled cross-validated scores W (RCS-CV).
2. sigma_n^2 is the variance of a sample's scores over the bootstraps (CS-LOO-NCCV-BS).
3. beta_inf is the slope corrected for that error variance, by the conditional score or, where
   that is unstable, by quadratic SIMEX (Guideline 1).

A design matrix `x` has the rows (1, z, W) and a column per sample; theta is (alpha, delta, beta).
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from trainsize.arrays import Array
from trainsize.methods.resampling import EstimationContext
from trainsize.stats import regression, scores
from trainsize.stats.scores import Predictions

N_JACKKNIFE_BLOCKS = 25
N_CONTINUATION_STEPS = 10
MAX_NEWTON_STEPS = 15
MAX_RELATIVE_JUMP = 0.5  # of the slope, in one continuation step
SIMEX_MULTIPLES = np.array([0, 0.5, 1, 1.5, 2])  # of the error variance
# The agreement is the SIMEX correction divided by that of the conditional score, which diverges
# before its root is lost.
STABLE_AGREEMENT, UNSTABLE_AGREEMENT = 2 / 3, 1 / 3


@dataclass(frozen=True)
class SizeEstimate:
    """The `statistics` of one size: beta_n, sigma_n^2, the SIMEX correction and the agreement.

    `errors`, of shape (N_JACKKNIFE_BLOCKS, 4), is each block's part of their Monte Carlo error.
    """

    statistics: Array
    errors: Array


@dataclass(frozen=True)
class Tolerances:
    """The estimates at every size, each of shape (n_sizes,)."""

    slope: Array  # beta_n
    error_variance: Array  # sigma_n^2
    asymptotic_slope: Array  # beta_inf
    simex_weight: float  # the conditional score has the rest

    @classmethod
    def from_statistics(cls, statistics: Array) -> Tolerances:
        """Combine the `SizeEstimate.statistics` of every size, with shape (n_sizes, 4)."""
        slope, error_variance, simex_correction, agreement = statistics.T

        # Guideline 1, made continuous: at a threshold, the seed would choose the estimator.
        lowest = np.clip(min(agreement[0], agreement[-1]), UNSTABLE_AGREEMENT, STABLE_AGREEMENT)
        weight = (STABLE_AGREEMENT - lowest) / (STABLE_AGREEMENT - UNSTABLE_AGREEMENT)
        conditional_correction = simex_correction / np.maximum(agreement, lowest)
        asymptote = slope + weight * simex_correction + (1 - weight) * conditional_correction

        # Section 2.3 has one beta_inf. A subset that misses features, or whose error is too large
        # for SIMEX, underestimates it and so its tolerance; the pilot's estimate is the floor.
        return cls(slope, error_variance, np.fmax(asymptote, asymptote[-1]), float(weight))

    @property
    def tolerance(self) -> Array:
        return np.abs(self.asymptotic_slope - self.slope)


def estimate_at_size(
    context: EstimationContext, pairs: list[int], folds: Predictions, bootstraps: Predictions
) -> SizeEstimate:
    """Estimate the statistics from all the subsets of one size; `pairs` has an item for each.

    One pooled regression keeps its root where those of single subsets would lose theirs.
    """
    shape = (len(pairs), -1, context.size)  # subset, split, sample
    is_member: Array = folds.held_out.reshape(shape).sum(axis=1) > 0
    subsets, samples = is_member.nonzero()
    w = scores.standardise(folds.scores, folds.held_out).reshape(shape).sum(axis=1)[is_member]
    x = regression.stack_terms(context.metadata.adjustment_matrix[samples], w)
    y = context.outcome.y[samples]
    # Indexing by rank makes the noise independent of the order of the samples.
    ranks = context.metadata.groups.argsort(kind="stable").argsort()
    noise = context.rng.standard_normal(is_member.shape)[subsets, ranks[samples]]

    out_of_bag = bootstraps.held_out.reshape(shape)
    bootstrap_w = scores.standardise(bootstraps.scores, bootstraps.held_out).reshape(shape)
    variance = _estimate_error_variance(bootstrap_w, out_of_bag, is_member)
    simex_fits = fit_simex(x, y, variance, noise)
    root = solve_conditional_score(x, y, variance)
    statistics = _compute_statistics(simex_fits, root, variance)

    def estimate_from(keep: Array) -> Array:
        variance = _estimate_error_variance(bootstrap_w[keep], out_of_bag[keep], is_member[keep])
        columns = keep[subsets]
        data = x[:, columns], y[columns], variance
        fits = fit_simex(*data, noise[columns], start=simex_fits)
        return _compute_statistics(fits, _find_nearby_root(root, *data), variance)

    subset_blocks = np.array(pairs) % N_JACKKNIFE_BLOCKS
    blocks = np.unique(subset_blocks)
    errors = np.zeros((N_JACKKNIFE_BLOCKS, len(statistics)))
    if len(blocks) > 1:
        jackknife = np.array([estimate_from(subset_blocks != block) for block in blocks])
        errors[blocks] = (jackknife - jackknife.mean(axis=0)) * np.sqrt(1 - 1 / len(blocks))
    return SizeEstimate(statistics, np.nan_to_num(errors))


def draw_monte_carlo_replicates(
    estimates: list[SizeEstimate], count: int, rng: np.random.Generator
) -> list[Tolerances]:
    """Simulate the estimates of other seeds, with one multiplier per block for all the sizes."""
    statistics = np.array([estimate.statistics for estimate in estimates])
    errors = np.stack([estimate.errors for estimate in estimates], axis=-1)
    return [
        Tolerances.from_statistics(statistics + np.tensordot(multipliers, errors, axes=1).T)
        for multipliers in rng.standard_normal((count, N_JACKKNIFE_BLOCKS))
    ]


def solve_conditional_score(x: Array, y: Array, variance: float) -> Array:
    """Return theta from the equations of Hanfelt and Liang (1997), or NaN if the root is lost.

    They have spurious roots, so the naive fit is followed as the error variance grows from 0.
    """
    theta = regression.fit_logistic(x, y, np.ones(len(y)))
    for step_variance in np.linspace(0, variance, N_CONTINUATION_STEPS + 1)[1:]:
        theta = _find_nearby_root(theta, x, y, step_variance)
    return theta


def fit_simex(
    x: Array, y: Array, variance: float, noise: Array, start: Array | None = None
) -> Array:
    """Return theta with each of `SIMEX_MULTIPLES` of the error added. Row 0 is the naive fit.

    `noise` is standard normal; using both its signs cancels most of the simulation error. From a
    `start`, each fit takes one Newton step.
    """
    noisy_x, y = np.tile(x, 2), np.tile(y, 2)
    weights, fits = np.ones(len(y)), np.empty((len(SIMEX_MULTIPLES), len(x)))
    for row, multiple in enumerate(SIMEX_MULTIPLES):
        error = np.sqrt(multiple * variance) * noise
        noisy_x[-1] = np.append(x[-1] + error, x[-1] - error)
        if start is None:
            fits[row] = regression.fit_logistic(noisy_x, y, weights)
        else:
            fits[row] = start[row] + regression.compute_logistic_step(
                start[row], noisy_x, y, weights
            )
    return fits


def extrapolate_simex(fits: Array) -> float:
    """Extrapolate a quadratic through the slopes of `fit_simex` to zero error variance."""
    quadratic = np.linalg.pinv(np.vander(SIMEX_MULTIPLES, 3)) @ regression.extract_slopes(fits)
    return float(np.polyval(quadratic, -1))


def _estimate_error_variance(w: Array, out_of_bag: Array, is_member: Array) -> float:
    """Pool the variance of each sample's scores over the bootstraps of one subset."""
    identical: dict[bytes, list[int]] = {}  # at the pilot's size, all the subsets are identical
    for subset, mask in enumerate(is_member):
        identical.setdefault(mask.tobytes(), []).append(subset)
    sums = [
        scores.sum_within_sample_squares(
            np.concatenate(w[subsets]), np.concatenate(out_of_bag[subsets])
        )
        for subsets in identical.values()
    ]
    squares, degrees_of_freedom = np.sum(sums, axis=0)
    return float(squares / max(degrees_of_freedom, 1))


def _compute_statistics(simex_fits: Array, root: Array, variance: float) -> Array:
    slope = float(regression.extract_slopes(simex_fits[0]))
    simex_correction = extrapolate_simex(simex_fits) - slope
    conditional_correction = float(regression.extract_slopes(root)) - slope
    has_same_sign = simex_correction * conditional_correction > 0  # false if the root is lost
    agreement = simex_correction / conditional_correction if has_same_sign else 0.0
    return np.array([slope, variance, simex_correction, agreement])


def _find_nearby_root(start: Array, x: Array, y: Array, variance: float) -> Array:
    """Return the root of the conditional score near `start`, or NaN if there is none."""
    no_root = np.full(len(start), np.nan)
    if np.isnan(regression.extract_slopes(start)):
        return no_root
    theta = start.copy()
    for _ in range(MAX_NEWTON_STEPS):
        step = _compute_newton_step(x, y, theta, variance)
        theta += np.clip(step, -regression.MAX_STEP, regression.MAX_STEP)
        if np.abs(step).max() < regression.STEP_TOLERANCE:
            max_jump = MAX_RELATIVE_JUMP * abs(start[-1]) + regression.STEP_TOLERANCE
            return no_root if abs(theta[-1] - start[-1]) > max_jump else theta
    return no_root


def _compute_newton_step(x: Array, y: Array, theta: Array, variance: float) -> Array:
    beta = theta[-1]
    mu = expit(theta @ x + (y - 0.5) * variance * beta**2)  # E[y | A_theta]
    residuals = y - mu
    instruments, derivatives = x.copy(), x.copy()
    instruments[-1] += (y + mu - 1) * variance * beta  # the paper's x-tilde
    derivatives[-1] += (2 * y - 1) * variance * beta
    score = instruments @ residuals
    instruments[-1] -= residuals * variance * beta  # x-tilde itself depends on mu
    jacobian = (instruments * (mu * (1 - mu))) @ derivatives.T
    jacobian[-1, -1] -= variance * residuals @ (y + mu - 1)
    return np.linalg.solve(jacobian + 1e-9 * np.eye(len(x)), score)
