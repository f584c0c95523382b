"""True curves: the mean held-out performance of models trained on random subsets of a cohort."""

from functools import cache
from typing import Any

import numpy as np

from studies.calibration import cohorts
from studies.harness import run_cases
from trainsize.learners.base import Learner
from trainsize.learners.registry import choose_learner
from trainsize.methods.resampling import Splitter

SIZES = (30, 40, 60, 80, 120, 160, 240, 320, 480, 640, 960, 1280)
MAX_MEASURED_SIZE = 640
MIN_PATIENTS = 4  # in the smaller class

Curve = dict[int, tuple[float, float]]  # by size, the mean and the SD between training sets


def create_learner(options: dict[str, Any]) -> Learner:
    """Return the learner that `options` specify, by default the lasso."""
    return choose_learner(**({"learner": "lasso"} | options))


def measure_held_out(
    name: str, outcome: str, variant: str, repeats: dict[int, int]
) -> dict[int, list[float]]:
    """Train `repeats[n]` models at each size n, and score each on the rest of the cohort."""
    cohort = cohorts.load_cohort(name, outcome, variant)
    rng = cohorts.create_rng("truth", name, outcome, variant)
    x, y, covariates, patients = cohort.get_samples(np.arange(len(cohort.y)))
    covariates = (covariates - covariates.mean(axis=0)) / covariates.std(axis=0)
    target = cohort.build_outcome(y)
    trainer = create_learner(cohorts.OPTIONS[variant]).prepare(x, target, covariates)
    splitter = Splitter(target, patients, rng)

    def train_and_score(n: int) -> float:
        split = splitter.build_split(cohort.draw_stratified(n, rng))
        predictions = trainer.train(split).linear_predictor[..., split.test_rows]
        return target.take(split.test_rows).score_predictions(
            predictions, np.zeros(len(split.test_rows))
        )

    return {n: [train_and_score(n) for _ in range(count)] for n, count in repeats.items()}


def measure_variant(name: str, outcome: str, variant: str) -> dict[int, list[float]]:
    cohort = cohorts.load_cohort(name, outcome, variant)
    replicates, minority_fraction = cohort.x.shape[1], min(cohort.y.mean(), 1 - cohort.y.mean())
    max_size = min(0.8 * replicates * len(cohort.y), MAX_MEASURED_SIZE)
    sizes = [
        n for n in SIZES if n <= max_size and n / replicates * minority_fraction >= MIN_PATIENTS
    ]
    repeats = {n: 40 if n <= 80 else 20 if n <= 240 else 10 for n in sizes}
    return measure_held_out(name, outcome, variant, repeats)


@cache
def get_published_curves(family: str = "binary") -> dict[tuple[str, str, str], Curve]:
    return {
        (name, outcome, "plain"): {row.n: (row.mean, row.sd) for row in rows.itertuples()}
        for (name, outcome), rows in cohorts.load_published_curves(family).groupby(
            ["cohort", "outcome"]
        )
    }


@cache
def compute_variant_curves() -> dict[tuple[str, str, str], Curve]:
    measured = run_cases("variant_curves", measure_variant, cohorts.list_variant_outcomes())
    return {case: summarize_curve(aucs) for case, aucs in measured.items()}


def summarize_curve(aucs: dict[Any, list[float]]) -> Curve:
    return {int(n): (np.mean(values), np.std(values, ddof=1)) for n, values in aucs.items()}
