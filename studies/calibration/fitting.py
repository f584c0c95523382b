"""Fit the default method's constants to a table of pilots."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.optimize import brentq, fsolve
from scipy.special import expit, ndtr
from sklearn.linear_model import GammaRegressor, LogisticRegression, QuantileRegressor

from studies.calibration.pilots import compute_learner_threshold
from trainsize.learners.registry import LEARNERS
from trainsize.methods.disjoint.meta_model import (
    HELD_OUT,
    PREDICTORS,
    SIZE,
    Adjustment,
    CurveMetaModel,
    CurveParameters,
    ErrorModel,
    NoSignalModel,
    Scaling,
    build_no_signal_terms,
    build_terms,
)
from trainsize.metrics import AUC, Metric
from trainsize.stats.scores import SIGNAL_Z

# Real outcomes outweigh constructed ones.
WEIGHTS = {"real": 10, "variant": 4, "hidden": 1, "sparse": 1, "dense": 2, "simulated": 3}
# Few real survival pilots pass the signal test, most of them through sampling variability, so each
# has more weight. So do the strong outcomes, which limit the shrinkage of a clear signal.
SURVIVAL_WEIGHTS = {"real": 42, "hidden": 0.5, "sparse": 4, "dense": 4}
TRUE_COLUMNS = ["true_1", "true_2", "true_4", "true_8", "true_16"]
DOUBLINGS = np.array([0, 1, 2, 3, 4, np.inf])
# Typical errors in AUC, by which the residuals are divided: of the level, and of each gain.
LEVEL_SD, GAIN_SDS = 0.04, np.array([0.02, 0.03, 0.04, 0.05])
TOLERANCE_OFFSET = 0.002  # added before logs are taken
RIDGE = {"level": 500, "step": 1000, "decay_rate": 300, "tail": 100}
INITIAL_INTERCEPTS = {"level": 0, "step": -1.8, "decay_rate": -0.2, "tail": -1.4}
RELATIVE_TOLERANCE = 1e-5
ERROR_RIDGE = 0.05
ERROR_FOLDS = 5
QUANTILE_COUNT = 40
SECOND_PILOT_POWER = 0.8


def fit_meta_model(
    table: pd.DataFrame,
    names: Sequence[str] | None = None,
    metric: Metric = AUC,
    prior: CurveMetaModel | None = None,
) -> CurveMetaModel:
    """Fit the meta-model on the meta-features in `names`, by default all of them.

    The coefficients are shrunk toward those of `prior`, or toward 0 if it is None.
    """
    pilots = select_with_signal(table)
    names = pilots.loc[:, "held-out at 2N/5":"co-expression"].columns if names is None else names
    scalings = {
        name: Scaling(column.mean(), column.std(), column.min(), column.max())
        for name, column in pilots[list(names)].items()
    }
    prior_mean = np.zeros((len(scalings) + 2, len(PREDICTORS)))
    if prior:
        prior_mean = np.transpose([prior.coefficients[name] for name in PREDICTORS])
        scalings = {
            name: _widen_range(prior.scalings[name], scaling) for name, scaling in scalings.items()
        }
    x = build_terms(pilots, scalings)
    coefficients = fit_coefficients(pilots, x, metric, prior_mean)

    # The error models use out-of-fold errors, with folds grouped by study.
    fold = pd.factorize(pilots.study)[0] % ERROR_FOLDS
    predictors = np.empty((len(pilots), len(PREDICTORS)))
    for held_out in (fold == k for k in range(ERROR_FOLDS)):
        fold_coefficients = fit_coefficients(
            pilots[~held_out], x[~held_out], metric, prior_mean, coefficients
        )
        predictors[held_out] = x[held_out] @ fold_coefficients
    curves = CurveParameters.from_predictors(pilots, predictors).evaluate(DOUBLINGS)
    true = metric.apply_link(pilots[TRUE_COLUMNS].to_numpy())
    level_errors = true[:, 2] - curves[:, 2]
    gain_errors = (true[:, 2] - true[:, 0]) / (curves[:, 2] - curves[:, 0]) - 1
    is_real = (pilots.origin == "real").to_numpy()
    # Where there is a prior, the real outcomes are too few to set the intervals by themselves.
    pooled = np.ones_like(is_real) if prior else is_real
    level_error = fit_error_model(pilots, x, level_errors, pooled, prior and prior.level_error)
    gain_error = fit_error_model(pilots, x, gain_errors, pooled, prior and prior.gain_error)
    scaled = pd.DataFrame(
        {
            "level": level_errors / level_error.predict_scale(x),
            "gain": gain_errors / gain_error.predict_scale(x),
        }
    )
    return CurveMetaModel(
        scalings=scalings,
        coefficients=dict(zip(PREDICTORS, coefficients.T.tolist(), strict=True)),
        level_error=level_error,
        gain_error=gain_error,
        error_correlation=scaled[pooled].corr("spearman").iloc[0, 1],
        tail_error=estimate_tail_error(metric.apply_link(pilots.limit.to_numpy()), curves, true),
        study_sd_ratio=np.nanmean(
            (pilots.sd_2 / (metric.invert_link(curves[:, 2]) - metric.invert_link(curves[:, 1])))[
                is_real
            ]
        ),
        no_signal=fit_no_signal(table, metric),
    )


def fit_adjustment(table: pd.DataFrame, metric: Metric, prior: CurveMetaModel) -> Adjustment:
    """Fit a bias correction to `prior` from a small `table`. Intervals can only widen."""
    pilots = select_with_signal(table).dropna(subset="true_2")
    true = pilots[TRUE_COLUMNS[:3]].to_numpy()

    def predict_curves(level: float, step: float) -> np.ndarray:
        return (
            Adjustment(level, step, 0)
            .apply(prior)
            .predict_parameters(pilots)
            .evaluate(DOUBLINGS[:3])
        )

    def compute_biases(shifts: np.ndarray) -> list[float]:
        """Return the mean errors of the level at 2N and 4N, and of the gains from N."""
        errors = metric.invert_link(predict_curves(*shifts)) - true
        return [np.nanmean(errors[:, 1:]), np.nanmean(errors[:, 1:] - errors[:, :1])]

    level, step = fsolve(compute_biases, [0, 0])
    gains, true_gains = (
        curves[:, 2] - curves[:, 0]
        for curves in (predict_curves(level, step), metric.apply_link(true))
    )
    scaled = (true_gains / gains - 1) / prior.gain_error.predict_scale(
        build_terms(pilots, prior.scalings)
    )
    low, high = np.quantile(prior.gain_error.quantiles, [0.05, 0.95])
    widening = np.nanquantile(np.maximum(scaled / low, scaled / high), 0.9)
    return Adjustment(level, step, np.log(max(widening, 1)))


def _widen_range(scaling: Scaling, other: Scaling) -> Scaling:
    return replace(scaling, low=min(scaling.low, other.low), high=max(scaling.high, other.high))


def select_with_signal(table: pd.DataFrame) -> pd.DataFrame:
    """Return the pilots that pass the signal test, so that the fit includes selection bias."""
    learners = table.variant.where(table.variant.isin(LEARNERS), "lasso")
    return table[table.signal_z >= learners.map(compute_learner_threshold)]


def compute_weights(pilots: pd.DataFrame) -> np.ndarray:
    is_survival = "family" in pilots and (pilots.family == "survival").all()
    return (
        pilots.origin.map(SURVIVAL_WEIGHTS if is_survival else WEIGHTS) * pilots.weight
    ).to_numpy()


def fit_coefficients(
    pilots: pd.DataFrame,
    x: np.ndarray,
    metric: Metric,
    prior_mean: np.ndarray,
    start: np.ndarray | None = None,
) -> np.ndarray:
    """Fit penalised least squares by Gauss-Newton. The shape is (n_terms, n_predictors)."""
    true, asymptotes = pilots[TRUE_COLUMNS].to_numpy(), pilots[["limit"]].to_numpy()
    meta_features = {name: pilots[name].to_numpy() for name in (HELD_OUT, SIZE)}
    root_weights = np.sqrt(compute_weights(pilots))[:, None]

    def compute_residuals(predictors: np.ndarray) -> np.ndarray:
        """Return residuals of the level, the gains and, if known, the log tolerances up to 4N."""
        values = metric.invert_link(
            CurveParameters.from_predictors(meta_features, predictors).evaluate(DOUBLINGS)
        )
        errors = values[:, :-1] - true
        tolerances = values[:, -1:] - values[:, :3] + TOLERANCE_OFFSET
        true_tolerances = np.maximum(asymptotes - true[:, :3], 0) + TOLERANCE_OFFSET
        parts = [
            errors[:, :1] / LEVEL_SD,
            (errors[:, 1:] - errors[:, :1]) / GAIN_SDS,
            np.log(tolerances / true_tolerances),
        ]
        return np.nan_to_num(np.hstack(parts)) * root_weights

    ridge = np.tile([RIDGE[name] for name in PREDICTORS], (x.shape[1], 1))
    ridge[0] = 1  # the intercepts are almost unpenalised

    def compute_objective(coefficients: np.ndarray) -> float:
        return np.sum(compute_residuals(x @ coefficients) ** 2) + np.sum(
            ridge * (coefficients - prior_mean) ** 2
        )

    def compute_newton_step(coefficients: np.ndarray) -> np.ndarray:
        predictors = x @ coefficients
        residuals = compute_residuals(predictors)
        offsets = 1e-6 * np.eye(len(PREDICTORS))
        jacobian = [
            (compute_residuals(predictors + offset) - residuals) / 1e-6 for offset in offsets
        ]
        penalty_gradient = ridge * (coefficients - prior_mean)
        gradient = [
            x.T @ (derivative * residuals).sum(axis=1) for derivative in jacobian
        ] + penalty_gradient.T
        hessian = np.block([[x.T * (a * b).sum(axis=1) @ x for a in jacobian] for b in jacobian])
        step = np.linalg.solve(hessian + np.diag(ridge.T.ravel()), gradient.ravel())
        return step.reshape(gradient.shape).T

    coefficients = start
    if coefficients is None:
        coefficients = prior_mean.copy()
        coefficients[0] = [INITIAL_INTERCEPTS[name] for name in PREDICTORS]
    while True:
        step, before = compute_newton_step(coefficients), compute_objective(coefficients)
        while not (after := compute_objective(coefficients - step)) <= before:
            step /= 2
        coefficients = coefficients - step
        if before - after < RELATIVE_TOLERANCE * before:
            return coefficients


def fit_error_model(
    pilots: pd.DataFrame,
    x: np.ndarray,
    errors: np.ndarray,
    pooled: np.ndarray,
    prior: ErrorModel | None,
) -> ErrorModel:
    """Regress the absolute `errors` on `x`, and store quantiles of the `pooled` scaled errors.

    The regression of `prior` is kept if there is one: a smaller table's would not generalise.
    """
    known, error = np.isfinite(errors), prior
    if error is None:
        model = GammaRegressor(alpha=ERROR_RIDGE, solver="newton-cholesky")
        model.fit(x[known, 1:], np.abs(errors[known]) + 1e-4, compute_weights(pilots)[known])
        error = ErrorModel([model.intercept_, *model.coef_], [])
    scaled = (errors / error.predict_scale(x))[known & pooled]
    quantiles = np.quantile(scaled, (np.arange(QUANTILE_COUNT) + 0.5) / QUANTILE_COUNT)
    return replace(error, quantiles=quantiles.tolist())


def estimate_tail_error(asymptotes: np.ndarray, curves: np.ndarray, true: np.ndarray) -> float:
    """Return the SD of the log error in the gain beyond 4N, relative to the gain up to 4N."""
    predicted = (curves[:, -1] - curves[:, 2]) / (curves[:, 2] - curves[:, 0])
    with np.errstate(all="ignore"):
        errors = np.log((asymptotes - true[:, 2]) / (true[:, 2] - true[:, 0]) / predicted)
    low, high = np.quantile(errors[np.isfinite(errors)], ndtr([-1, 1]))
    return (high - low) / 2


def fit_no_signal(table: pd.DataFrame, metric: Metric) -> NoSignalModel:
    real = table[(table.origin == "real") & ~table.get("screened", np.False_)]
    failed = real[(real.signal_z < SIGNAL_Z) & real.true_4.notna()]
    x, useful = build_no_signal_terms(failed)[:, 1:], failed.true_4 >= metric.useful_threshold
    bound = QuantileRegressor(quantile=0.95, alpha=0, solver="highs-ipm")
    bound.fit(x, metric.apply_link(failed.true_4.to_numpy()))
    classifier = LogisticRegression(alpha=0.01).fit(x, useful)

    # The test's power follows from the true performance at a pilot's size, and from that size.
    strength = metric.apply_link(real.true_1.to_numpy()) * np.exp(real[SIZE].to_numpy() / 2)
    power_model = LogisticRegression(alpha=0.01).fit(strength[:, None], real.signal_z >= SIGNAL_Z)
    false_negatives = failed[useful & failed.true_2.notna()]
    curves = metric.apply_link(false_negatives[TRUE_COLUMNS[:3]].to_numpy())

    def compute_power(multiple: float) -> float:
        """Return the signal test's mean power at `multiple` times N, with no gain beyond 4N."""
        levels = np.array([np.interp(np.log2(multiple), [0, 1, 2], curve) for curve in curves])
        strengths = levels * np.sqrt(multiple * np.exp(false_negatives[SIZE].to_numpy()))
        return expit(power_model.intercept_ + power_model.coef_[0] * strengths).mean()

    return NoSignalModel(
        upper_bound=[bound.intercept_, *bound.coef_],
        log_odds_useful=[*classifier.intercept_, *classifier.coef_[0]],
        second_pilot_multiple=brentq(lambda k: compute_power(k) - SECOND_PILOT_POWER, 1, 16),
    )
