"""Score the covariates-only curve and the added value of features against true curves."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

import trainsize as ts
from studies.calibration import checks, cohorts, further, further_checks, pilots, training, truth
from studies.calibration.checks import score_prediction, summarize_scores
from studies.calibration.pilots import compute_learner_threshold
from studies.harness import print_table, run_cases
from studies.measuring import risks
from trainsize.methods.disjoint.covariates_alone import (
    CovariatePerformance,
    CovariatesAlone,
    regress_out_covariates,
)
from trainsize.methods.disjoint.meta_features import (
    draw_pairs_and_folds,
    measure_data,
    measure_models,
)
from trainsize.methods.disjoint.meta_model import (
    HELD_OUT,
    CurveMetaModel,
    blend_coefficients_by_signal,
)
from trainsize.methods.disjoint.risks import RiskModels
from trainsize.methods.resampling import EstimationContext
from trainsize.metrics import Metric
from trainsize.parallel.workers import Workers
from trainsize.results.curve import Curve

# The joint performance that clinical covariates need in the whole cohort to be included.
MIN_INFORMATIVE = {"binary": 0.62, "survival": 0.57, "continuous": 0.57}
# The numbers of outcomes, drawn at random, that get a simulated marker.
MARKER_OUTCOME_COUNTS = {"survival": 10, "continuous": 10, "multiclass": 3}
RIDGE_OUTCOME_COUNT = 12
MIN_COHORT_SIZE, MAX_FURTHER_SIZE = 240, 640
TRUE_REPEATS = 16
# Features seldom show a signal for a prognosis, so those outcomes get more pilots.
PROGNOSES = {
    "metabric_full": ("cancer_death_by_5y", "dss_event", "os_event", "dss", "os"),
    "tcga_kirc": ("os_event", "pfi_event", "os", "pfi"),
    "lung_shedden": ("y",),
}
PILOTS_PER_SIZE, PILOTS_PER_PROGNOSIS = 2, 8

Analysis = tuple[str, str, str, str]  # a cohort, an outcome, a variant and a learner


def list_analyses() -> list[Analysis]:
    curves = cohorts.load_published_curves(None)
    max_sizes = curves.groupby(["family", "origin", "cohort", "outcome"]).n.max().reset_index()
    large = max_sizes[max_sizes.n >= MIN_COHORT_SIZE]
    real = large[large.origin == "real"]
    chosen = [
        (row.cohort, row.outcome, "clinical")
        for row in real.itertuples()
        if _score_clinical_covariates(row.cohort, row.outcome) >= MIN_INFORMATIVE[row.family]
    ]
    with_ridge = _draw_subset(chosen, RIDGE_OUTCOME_COUNT, "ridge")
    chosen += [
        analysis for analysis in cohorts.list_variant_outcomes() if analysis[2] == "covariates"
    ]

    # Few real survival outcomes can be learnt at all, so constructed ones replace them.
    candidates = {
        "survival": large.query("family == 'survival' and origin != 'real'"),
        "continuous": real.query("family == 'continuous'"),
        "multiclass": pd.DataFrame(
            cohorts.list_multiclass_outcomes(), columns=["cohort", "outcome"]
        ),
    }
    for family, rows in candidates.items():
        marked = [(row.cohort, row.outcome, "marker") for row in rows.itertuples()]
        chosen += _draw_subset(marked, MARKER_OUTCOME_COUNTS[family], family)
    return [(*analysis, "lasso") for analysis in chosen] + [
        (*analysis, "ridge") for analysis in with_ridge
    ]


def measure_analysis(name: str, outcome: str, variant: str, learner: str) -> list[dict[str, Any]]:
    """Return one row per pilot, with the true performance at N and 4N."""
    cohort = training.load_cohort(name, outcome, variant)
    sizes = [
        n for n in further.PILOT_SIZES if 4 * n <= _get_max_training_size(name, outcome, cohort)
    ]
    drawn = [
        _measure_pilot(cohort, learner, (name, outcome, variant, n, replicate))
        for n in sizes
        for replicate in range(_count_pilots_per_size(name, outcome, learner))
    ]
    rows = [row for row in drawn if row]

    with_signal = {row["n"] for row in rows if "beyond" in row}
    trained_at = sorted({multiple * n for n in with_signal for multiple in (1, 4)})
    models = training.train_models(name, outcome, variant, learner, trained_at, TRUE_REPEATS)
    rng = cohorts.create_rng("covariates alone", name, outcome, variant)
    needed = sorted({multiple * row["n"] for row in rows for multiple in (1, 4)})
    true = {n: _measure_true_values(cohort, n, models.get(n), rng) for n in needed}
    return [row | {"true": [true[row["n"]], true[4 * row["n"]]]} for row in rows]


def build_table() -> pd.DataFrame:
    """Return all pilots, with a `weight` that sums to 1 within each analysis and size."""
    study_by_cohort = cohorts.load_published_curves(None).groupby("cohort").study.first().to_dict()
    study_by_cohort |= {name: study for name, (study, _) in cohorts.FURTHER_COHORTS.items()}
    rows = []
    for analysis, pilot_rows in run_cases(
        "covariate_pilots", measure_analysis, list_analyses()
    ).items():
        metadata = dict(zip(["cohort", "outcome", "variant", "learner"], analysis, strict=True))
        name, outcome, _, learner = analysis
        metadata |= {
            "study": study_by_cohort[name],
            "weight": 1 / _count_pilots_per_size(name, outcome, learner),
        }
        rows += [metadata | row for row in pilot_rows]
    return pd.DataFrame(rows)


def extract_true_risks(table: pd.DataFrame) -> pd.DataFrame:
    """Return the binary lasso's true values, in the format of `risks.compute_true_values`."""
    kept = table.query("family == 'binary' and learner == 'lasso'").dropna(subset="beyond")
    rows = [
        {name: pilot[name] for name in (*risks.ANALYSIS, "study", "n_covariates")}
        | {"size": multiple * pilot["n"], "wide": False}
        | {"coexpression": pilot["beyond"]["co-expression"]}
        | true
        for pilot in kept.to_dict("records")
        for multiple, true in zip((1, 4), pilot["true"], strict=True)
    ]
    return pd.DataFrame(rows).drop_duplicates([*risks.ANALYSIS, "size"])


def predict_curve(pilot: Any, meta_model: CurveMetaModel, metric: Metric) -> Curve:
    """Return the curve that the package predicts for the complete model, from 2N/5 upward."""
    features = checks.predict_curve(pilot | pilot["beyond"], meta_model, metric)
    beyond, complete = pilot["beyond"][HELD_OUT], pilot["complete"][HELD_OUT]
    return CovariatePerformance(**pilot["alone"]).add_features(features, metric, beyond, complete)


def print_report(table: pd.DataFrame, fit_risk_models: Callable[[str], RiskModels]) -> None:
    table = table.assign(signal=table.signal_z >= table.learner.map(compute_learner_threshold))
    rows, risk_rows = [], []
    for pilot in table.to_dict("records"):
        metric = further_checks.get_metric(pilot["family"])
        sizes, true = np.array([4 * pilot["n"]]), pilot["true"][1]
        alone = metric.invert_link(CovariatePerformance(**pilot["alone"]).draw_curves(sizes)[:, 0])
        if not pilot["signal"]:
            if pilot["replicate"] >= PILOTS_PER_SIZE:  # these were screened
                continue
            scores = [
                score_prediction(pilot | {"weight": 1}, "alone, no signal", alone, true["alone"])
            ]
        else:
            specific_model, binary_model = (
                further_checks.fit_meta_model(name, pilot["study"])
                for name in (pilot["family"], "binary")
            )
            meta_model = blend_coefficients_by_signal(
                specific_model, binary_model, pilot["family"], pilot["signal_z"]
            )
            curve = predict_curve(pilot, meta_model, metric)
            complete = curve.evaluate(metric.name, sizes)[:, 0]
            scores = [
                score_prediction(pilot, "alone", alone, true["alone"]),
                score_prediction(pilot, "complete", complete, true["complete"]),
                score_prediction(
                    pilot, "added", complete - alone, true["complete"] - true["alone"]
                ),
            ]
            if (pilot["family"], pilot["learner"]) == ("binary", "lasso"):
                models = fit_risk_models(pilot["study"])
                risk_rows += risks.score_pilot(pilot | pilot["beyond"], curve, models, true, 4)
        rows += [row | _classify_pilot(pilot) for row in scores]
    print_table("With covariates, at 4N", summarize_scores(rows), 3)
    for kind in ("family", "covariates", "learner", "prognosis", "band"):
        print_table(f"By {kind}", summarize_scores(rows, kind), 3)
    print_table("Calibration with covariates", summarize_scores(risk_rows), 3)


def _classify_pilot(pilot: Any) -> dict[str, Any]:
    is_real = pilot["variant"] == "clinical" or pilot["cohort"] in cohorts.FURTHER_COHORTS
    return {
        "family": pilot["family"],
        "learner": pilot["learner"],
        "covariates": "real" if is_real else "constructed",
        "prognosis": pilot["outcome"] in PROGNOSES.get(pilot["cohort"], ()),
    }


def _count_pilots_per_size(name: str, outcome: str, learner: str) -> int:
    if learner != "lasso":
        return 1
    return PILOTS_PER_PROGNOSIS if outcome in PROGNOSES.get(name, ()) else PILOTS_PER_SIZE


def _measure_pilot(cohort: cohorts.Cohort, learner: str, case: tuple[Any, ...]) -> Any:
    """Return one pilot's row, or None if it raises InputError or fails the screening test."""
    *_, n, replicate = case
    rng, options = cohorts.create_rng(*case), {"learner": learner}
    try:
        pilot = cohort.draw_pilot(n, rng)
        pilot.require_enough_to_resample()
    except ts.InputError:
        return None
    is_extra = replicate >= PILOTS_PER_SIZE
    if is_extra and further.compute_screening_z(pilot, options, case) < further.MIN_SCREENING_Z:
        return None

    context = EstimationContext(pilot, truth.create_learner(options), Workers(1), rng)
    pair_splits, fold_splits = draw_pairs_and_folds(context.splitter, pilots.REPEATS)
    (folds,) = context.train([fold_splits])
    row = {
        "family": cohort.family,
        "n": n,
        "replicate": replicate,
        "n_covariates": pilot.covariates.shape[1],
        "signal_z": context.outcome.compute_signal_z(folds, context.metadata),
        "alone": vars(CovariatesAlone.from_folds(context, folds).performance),
    }
    if row["signal_z"] < compute_learner_threshold(learner):
        return row
    (pairs,) = context.train([pair_splits])
    beyond = [regress_out_covariates(context, predictions) for predictions in (pairs, folds)]
    data_features = measure_data(context)
    return row | {
        "complete": measure_models(context, pairs, folds) | data_features,
        "beyond": measure_models(context, *beyond) | data_features,
    }


def _measure_true_values(
    cohort: cohorts.Cohort, n: int, models: list[training.Model] | None, rng: np.random.Generator
) -> dict[str, float]:
    """Return the true performance of the covariates alone, and of any complete `models`.

    Both use the same training sets.
    """
    outcome, covariates = cohort.build_outcome(cohort.y), training.standardize_covariates(cohort)
    if models:
        training_sets = [model.rows for model in models]
    else:
        training_sets = [cohort.draw_stratified(n, rng) for _ in range(TRUE_REPEATS)]
    all_indices = np.arange(len(cohort.y))
    alone = [
        training.score_rows(cohort, outcome.regress(covariates, rows), np.delete(all_indices, rows))
        for rows in training_sets
    ]
    if not models:
        return {"alone": np.mean(alone)}
    complete = [training.score_held_out(cohort, model) for model in models]
    true = {"alone": np.mean(alone), "complete": np.mean(complete)}
    return true | (
        training.compute_true_risks(cohort.y, models) if cohort.family == "binary" else {}
    )


def _score_clinical_covariates(name: str, outcome: str) -> float:
    cohort = training.load_cohort(name, outcome, "clinical")
    all_indices = np.arange(len(cohort.y))
    fitted = cohort.build_outcome(cohort.y).regress(
        training.standardize_covariates(cohort), all_indices
    )
    return training.score_rows(cohort, fitted, all_indices)


def _get_max_training_size(name: str, outcome: str, cohort: cohorts.Cohort) -> float:
    curves = cohorts.load_published_curves(None)
    sizes = curves.n[(curves.cohort == name) & (curves.outcome == outcome)]
    unpublished = min(further.MAX_TRAINING_FRACTION * len(cohort.y), MAX_FURTHER_SIZE)
    return max(sizes, default=unpublished)


def _draw_subset(candidates: list[Any], count: int, seed: str) -> list[Any]:
    order = cohorts.create_rng("covariates", seed).permutation(len(candidates))
    return [candidates[index] for index in order[:count]]
