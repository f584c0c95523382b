"""Add covariates to cohorts, and train models on subsets of them."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

from studies.calibration import cohorts, truth
from studies.calibration.cohorts import Cohort
from studies.harness import require_data_file
from trainsize.methods.resampling import Splitter
from trainsize.outcomes import binormal
from trainsize.stats import ranking, regression

CLINICAL = (
    "age",
    "age_months",
    "male",
    "bmi",
    "ever_smoker",
    "stage_3_4",
    "grade_high",
    "grade_3",
    "node_positive",
    "size_over_20mm",
    "er_ihc_positive",
    "gleason_8_plus",
    "fit_result",
)
# A clinical column is dropped if it is often missing, nearly constant, or restates the outcome.
MIN_OBSERVED_FRACTION, MAX_MODE_FRACTION, MAX_DISTANCE_FROM_CHANCE = 0.85, 0.9, 0.35
MARKER_STRENGTHS = 0.2, 1.2  # the range of its effect, in SDs of its noise
SPECIFICITIES = (0.8, 0.9, 0.95)
LARGE_STUDY = 320  # larger ones vary less, and get half the repeats


class Model(NamedTuple):
    """A model's training indices, its test indices and its predictions for every sample."""

    rows: np.ndarray
    test: np.ndarray
    predictions: np.ndarray


def list_real_outcomes(family: str) -> list[tuple[str, str]]:
    """List the (cohort, outcome) pairs of `family` that were observed, not constructed."""
    if family == "multiclass":
        return cohorts.list_multiclass_outcomes()
    real = cohorts.load_published_curves(family).query("origin == 'real'")
    return sorted(set(zip(real.cohort, real.outcome, strict=True)))


def load_cohort(name: str, outcome: str, variant: str) -> Cohort:
    """Load a cohort. `variant` may also be "clinical" (real covariates) or "marker" (simulated)."""
    if variant not in ("clinical", "marker"):
        return cohorts.load_cohort(name, outcome, variant)
    cohort = cohorts.load_cohort(name, outcome, "plain")
    if variant == "clinical":
        return replace(cohort, covariates=_select_clinical_covariates(name, outcome, cohort))
    rng = cohorts.create_rng(name, outcome, variant)
    residuals, _ = cohort.build_outcome(cohort.y).compute_null_residuals(cohort.covariates)
    residuals = np.atleast_2d(residuals)[0]
    covariates = rng.normal(size=(len(residuals), 2))  # the second is pure noise
    covariates[:, 0] += rng.uniform(*MARKER_STRENGTHS) * residuals / residuals.std()
    return replace(cohort, covariates=covariates)


def standardize_covariates(cohort: Cohort) -> np.ndarray:
    return (cohort.covariates - cohort.covariates.mean(axis=0)) / cohort.covariates.std(axis=0)


def score_rows(cohort: Cohort, predictions: np.ndarray, rows: np.ndarray) -> float:
    rounded = predictions[..., rows].round(8)
    return cohort.build_outcome(cohort.y[rows]).score_predictions(rounded, np.zeros(len(rows)))


def score_held_out(cohort: Cohort, model: Model) -> float:
    return score_rows(cohort, model.predictions, model.test)


def create_trainer(
    cohort: Cohort, rng: np.random.Generator, options: dict[str, Any] | None = None
) -> Callable[..., Model]:
    """Return a function that trains the learner of `options` on arrays of patient indices."""
    x, y, _, patients = cohort.get_samples(np.arange(len(cohort.y)))
    prepared = truth.create_learner(options or {}).prepare(
        x, cohort.build_outcome(y), standardize_covariates(cohort)
    )
    splitter = Splitter(cohort.build_outcome(y), patients, rng)

    def train_on(*chosen: np.ndarray) -> Model:
        split = splitter.build_split(*chosen)
        return Model(split.rows, split.test_rows, prepared.train(split).linear_predictor)

    return train_on


def train_models(
    name: str, outcome: str, variant: str, learner: str, sizes: list[int], repeats: int
) -> dict[int, list[Model]]:
    """Train `repeats` models on random subsets of each of `sizes`."""
    cohort = load_cohort(name, outcome, variant)
    rng = cohorts.create_rng("measures", name, outcome, *([] if variant == "plain" else [variant]))
    train_on = create_trainer(cohort, rng, cohorts.OPTIONS.get(variant, {}) | {"learner": learner})
    models = {}
    for n in sizes:
        count = repeats if n <= LARGE_STUDY else repeats // 2
        models[n] = [train_on(cohort.draw_stratified(n, rng)) for _ in range(count)]
    return models


def compute_true_risks(y: np.ndarray, models: list[Model]) -> dict[str, float]:
    """Return the mean metrics of binary `models`, and the median slope of the non-constant ones."""
    rows, slopes = [], []
    held_out = np.zeros((len(models), len(y)), dtype=bool)
    for mask, (_, test, complete) in zip(held_out, models, strict=True):
        mask[test] = True
        log_odds, labels = complete[test].round(8), y[test]
        sensitivities = ranking.interpolate_roc(log_odds, labels, np.array(SPECIFICITIES))
        rows.append(
            {
                "auc": ranking.compute_stratified_auc(log_odds, labels, np.zeros(len(test))),
                "brier": np.mean((expit(log_odds) - labels) ** 2),
                **{
                    f"sensitivity {specificity}": value
                    for specificity, value in zip(SPECIFICITIES, sensitivities, strict=True)
                },
            }
        )
        if np.ptp(log_odds):
            ones = np.ones(len(test))
            slopes.append(regression.fit_logistic(np.vstack([ones, log_odds]), labels, ones)[1])
    predictions = np.array([model.predictions for model in models])
    return pd.DataFrame(rows).mean().to_dict() | {
        "slope": np.median(slopes) if slopes else np.nan,
        "slope quartiles": np.quantile(slopes or [np.nan], [0.25, 0.75]),
        "spread ratio": binormal.estimate_sd_ratio(predictions, held_out, y),
        "prevalence": y.mean(),
    }


def _select_clinical_covariates(name: str, outcome: str, cohort: Cohort) -> np.ndarray:
    is_survival = cohort.family == "survival"
    columns = [f"{outcome}_time", f"{outcome}_event"] if is_survival else [outcome]
    sheet = _load_sheet(name).dropna(subset=columns)
    observed = sheet[[column for column in CLINICAL if column in sheet]]
    observed = observed.loc[:, observed.notna().mean() > MIN_OBSERVED_FRACTION]
    imputed, all_indices = observed.fillna(observed.median()), np.arange(len(observed))
    kept = [
        column
        for column, values in imputed.items()
        if values.value_counts(normalize=True).max() < MAX_MODE_FRACTION
        and abs(score_rows(cohort, values.to_numpy(), all_indices) - 0.5) < MAX_DISTANCE_FROM_CHANCE
    ]
    return imputed[kept].to_numpy(float)


@cache
def _load_sheet(name: str) -> pd.DataFrame:
    return pd.read_csv(require_data_file(f"cohorts/{name}.csv"))
