"""Fit and score the calibration slope, the Brier score and the sensitivity."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import minimize_scalar
from scipy.special import ndtri
from sklearn.linear_model import QuantileRegressor

from studies.calibration import (
    checks,
    cohorts,
    fitting,
    further,
    further_checks,
    pilots,
    training,
    truth,
)
from studies.calibration.checks import CONFIDENCE, score_prediction, summarize_scores
from studies.harness import print_table, run_cases
from trainsize.methods.disjoint.meta_features import draw_pairs_and_folds
from trainsize.methods.disjoint.meta_model import SIZE
from trainsize.methods.disjoint.risks import RiskModels, SlopeModel, SpreadModel, build_slope_terms
from trainsize.methods.resampling import EstimationContext
from trainsize.metrics import AUC
from trainsize.outcomes import binormal
from trainsize.parallel.workers import Workers
from trainsize.results import sizing
from trainsize.results.curve import Curve
from trainsize.results.goals import SENSITIVITY, Goal, create_sensitivity_metric

ANALYSIS = ["cohort", "outcome", "variant"]
TRUE_REPEATS = {"plain": 20, "ridge": 12, "elastic net": 12, "transcriptome": 8}
WIDE_RIDGE = "ridge, transcriptome"  # it has true values, but no pilots
TRANSCRIPTOME_WEIGHT = 10  # few analyses here have so many features, but most pilots do
MIN_SLOPE = 0.2  # an uninformative model can have a negative slope
GOAL_SPECIFICITY, GOAL_TARGETS = 0.9, (0.4, 0.5, 0.6, 0.7, 0.8, 0.9)


def load_lasso_pilots() -> pd.DataFrame:
    """Return the real binary pilots that pass the signal test and have a true value at 4N."""
    table = fitting.select_with_signal(pilots.load_table()).dropna(subset="true_4")
    is_real = table.origin.isin(["real", "variant"]) & table.variant.isin(TRUE_REPEATS)
    is_further = table.cohort.isin(cohorts.FURTHER_COHORTS)
    return table[is_real & ~is_further & (table.n <= checks.MAX_SCORED_SIZE)]


def load_ridge_pilots() -> pd.DataFrame:
    table = fitting.select_with_signal(further_checks.load_table("ridge"))
    return table[table.family == "binary"].drop(columns="family")


def get_learner_name(variant: str) -> str:
    return "ridge" if variant in ("ridge", WIDE_RIDGE) else "lasso"


def measure_truth(name: str, outcome: str, variant: str, *sizes: int) -> dict[int, Any]:
    learner = get_learner_name(variant)
    variant = "transcriptome" if variant == WIDE_RIDGE else variant
    models = training.train_models(
        name, outcome, variant, learner, list(sizes), TRUE_REPEATS[variant]
    )
    y = training.load_cohort(name, outcome, variant).y
    return {n: training.compute_true_risks(y, size_models) for n, size_models in models.items()}


def compute_true_values() -> pd.DataFrame:
    """Return one row per analysis and training size: N and 4N for each of its pilots."""
    cases, with_ridge = [], further.list_analyses("ridge")
    for (name, outcome, variant), group in load_lasso_pilots().groupby(ANALYSIS):
        sizes = sorted({multiple * int(n) for n in group.n for multiple in (1, 4)})
        cases.append((name, outcome, variant, *sizes))
        if variant == "plain" and (name, outcome, "ridge") in with_ridge:
            cases.append((name, outcome, "ridge", *sizes))
        if variant == "transcriptome":
            cases.append((name, outcome, WIDE_RIDGE, *sizes))
    rows = [
        dict(zip(ANALYSIS, case, strict=False)) | {"size": int(size)} | values
        for case, by_size in run_cases("true_risks", measure_truth, cases).items()
        for size, values in by_size.items()
    ]
    study_by_cohort = cohorts.load_published_curves().groupby("cohort").study.first()
    true = pd.DataFrame(rows).join(study_by_cohort, on="cohort")
    true["wide"] = true.variant.isin(["transcriptome", WIDE_RIDGE])
    drawn = load_lasso_pilots()
    by_features = drawn.groupby(["cohort", drawn.variant == "transcriptome"])
    coexpression = by_features["co-expression"].mean().rename("coexpression")
    return true.join(coexpression, on=["cohort", "wide"]).assign(n_covariates=0)


def measure_sd_ratio(name: str, outcome: str, variant: str, n: int, replicate: int) -> float:
    """Return the SD ratio from the same pilot and splits as its row in the training table."""
    rng = cohorts.create_rng(name, outcome, variant, n, replicate)
    context = EstimationContext(
        cohorts.load_cohort(name, outcome, variant).draw_pilot(n, rng),
        truth.create_learner({}),
        Workers(1),
        rng,
    )
    _, fold_splits = draw_pairs_and_folds(context.splitter, pilots.REPEATS)
    (folds,) = context.train([fold_splits])
    return binormal.estimate_sd_ratio(folds.linear_predictor, folds.held_out, context.outcome.y)


def add_sd_ratios(table: pd.DataFrame) -> pd.DataFrame:
    """Add the measured SD ratio, as `spread`, to the pilots of the plain lasso."""
    plain = table[table.variant == "plain"].astype({"n": int})
    measured = run_cases(
        "spread_ratios", measure_sd_ratio, plain[pilots.CASE].itertuples(False, None)
    )
    return table.assign(spread=pd.Series(measured.values(), plain.index))


def fit_risk_models(true: pd.DataFrame, table: pd.DataFrame) -> RiskModels:
    """Fit the risk models. Slopes regress on the true AUC, whose uncertainty the curve carries."""
    true = true.dropna(subset="slope").query("variant != 'elastic net'")
    by_learner = true.groupby(true.variant.map(get_learner_name))
    lasso = _fit_slopes(by_learner.get_group("lasso"))
    ridge = _fit_slopes(by_learner.get_group("ridge"), per_covariate=lasso.coefficients[-1])

    plain = _join_true_values(table.dropna(subset="spread"), true, 4)
    measured, true_logs = np.log(plain.spread), np.log(plain["spread ratio"])

    def compute_mean_square(half_weight_size: float) -> float:
        weights = SpreadModel(half_weight_size, 0).compute_weight(np.exp(plain[SIZE]))
        return np.average((weights * measured - true_logs) ** 2, weights=plain.weight)

    best = minimize_scalar(compute_mean_square, bounds=(0, 1000))
    return RiskModels({"lasso": lasso, "ridge": ridge}, SpreadModel(best.x, np.sqrt(best.fun)))


def score_pilot(
    pilot: Any, curve: Curve, models: RiskModels, true: Any, multiple: int
) -> list[dict[str, Any]]:
    """Score each measure at `multiple` times N. Sensitivities need the pilot's `spread`."""
    aucs = curve.evaluate(AUC.name, np.array([multiple * pilot["n"]]))
    effective_size = np.exp(pilot[SIZE])
    slopes = models.slopes[get_learner_name(pilot["variant"])].draw_slopes(
        aucs, multiple * effective_size, pilot["co-expression"], pilot["n_covariates"]
    )
    draws = {
        "slope": slopes,
        "brier": binormal.compute_brier_score(aucs, true["prevalence"], slopes),
    }
    if np.isfinite(pilot.get("spread", np.nan)):
        ratios = models.spread.draw_ratios(pilot["spread"], effective_size)[:, None]
        for specificity in training.SPECIFICITIES:
            draws[f"sensitivity {specificity}"] = binormal.compute_sensitivity(
                aucs, specificity, ratios
            )
    metadata = {"variant": pilot["variant"], "multiple": multiple}
    return [
        score_prediction(pilot, name, values[:, 0], true[name]) | metadata
        for name, values in draws.items()
    ]


def compute_goal_errors(
    pilot: Any, curve: Curve, models: RiskModels, true: pd.DataFrame
) -> list[float]:
    """Return the true sensitivity minus each target, at the recommended size where known."""
    ratios = models.spread.draw_ratios(pilot["spread"], np.exp(pilot[SIZE]))[:, None]
    values = binormal.compute_sensitivity(curve.values[AUC.name], GOAL_SPECIFICITY, ratios)
    curve = replace(curve, values={SENSITIVITY: values[:2]}, tolerance_ratios={})
    log_sizes, achieved = np.log(true["size"]), true[f"sensitivity {GOAL_SPECIFICITY}"]
    errors = []
    for target in GOAL_TARGETS:
        n = sizing.compute_required_sizes(
            curve, Goal(create_sensitivity_metric(GOAL_SPECIFICITY), target=target)
        )[0]
        if true["size"].min() <= n <= true["size"].max():
            errors.append(np.interp(np.log(n), log_sizes, achieved) - target)
    return errors


def print_report(
    true: pd.DataFrame, table: pd.DataFrame, fit_models: Callable[[str], RiskModels]
) -> None:
    rows, errors = [], []
    for multiple in (1, 4):
        for pilot in _join_true_values(table, true, multiple).to_dict("records"):
            curve = checks.predict_curve(
                pilot, further_checks.fit_meta_model("binary", pilot["study"])
            )
            models = fit_models(pilot["study"])
            rows += score_pilot(pilot, curve, models, pilot, multiple)
            if multiple == 4 and pilot["variant"] == "plain":
                analysis_truth = true[
                    (true[ANALYSIS] == [pilot[name] for name in ANALYSIS]).all(axis=1)
                ]
                errors += compute_goal_errors(pilot, curve, models, analysis_truth)
    print_table("Calibration and sensitivity", summarize_scores(rows, "variant", "multiple"), 3)
    at_4n = [row for row in rows if (row["variant"], row["multiple"]) == ("plain", 4)]
    print_table("The lasso at 4N, by the pilot's size", summarize_scores(at_4n, "band"), 3)
    goals = {"goals": len(errors), "mean": np.mean(errors), "absolute": np.abs(errors).mean()}
    print_table(
        "The true sensitivity minus its target, at the recommended size", pd.DataFrame([goals]), 3
    )

    plain = true[true.variant == "plain"].dropna(subset="slope")
    quartiles = pd.DataFrame(plain["slope quartiles"].tolist(), plain.index, ["lower", "upper"])
    by_size = quartiles.assign(median=plain.slope).groupby(plain["size"]).median()
    print_table("Single studies' slopes, for the median outcome", by_size)


def _fit_slopes(true: pd.DataFrame, per_covariate: float | None = None) -> SlopeModel:
    """Fit a median regression, since nearly empty and nearly perfect models have outlying slopes.

    Each row is divided by its first term, to which the errors are proportional.
    """
    sizes = 4 * true["size"] * true.prevalence * (1 - true.prevalence)
    columns = true.auc, sizes, true.coexpression, true.n_covariates
    terms = build_slope_terms(*(column.to_numpy() for column in columns))
    log_slopes = np.log(np.maximum(true.slope.to_numpy(), MIN_SLOPE))
    x, y = terms / terms[:, :1], log_slopes / terms[:, 0]
    weights = np.where(true.wide, TRANSCRIPTOME_WEIGHT, 1)
    coefficients = QuantileRegressor(alpha=0, fit_intercept=False).fit(x, y, weights).coef_
    if per_covariate is not None:  # these rows have no covariates
        coefficients[-1] = per_covariate
    half_width = np.quantile(np.abs(y - x @ coefficients), CONFIDENCE)
    return SlopeModel(coefficients.tolist(), half_width / ndtri((1 + CONFIDENCE) / 2))


def _join_true_values(table: pd.DataFrame, true: pd.DataFrame, multiple: int) -> pd.DataFrame:
    sized = table.assign(size=(multiple * table.n).astype(int))
    return sized.merge(true.drop(columns="study"), on=[*ANALYSIS, "size"])
