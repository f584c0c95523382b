"""Measure the false positive rate: how often a size is estimated from pure noise.

The arguments are `simulated` or learner names; by default all run. Each method analyses simulated
noise. Each learner analyses real features with a shuffled outcome, in 100 pilots per kind of
outcome. These use two repeats, which makes the signal test noisier and more liberal than by
default.
"""

import sys

import numpy as np
import pandas as pd

import trainsize as ts
from studies.calibration import cohorts, further, training
from studies.calibration.pilots import compute_learner_threshold
from studies.harness import print_table, run_cases

FAMILIES = ("binary", "survival", "continuous", "multiclass")
LEARNERS = ("lasso", "ridge", "forest")
PILOTS = 100
SIZES = (40, 60, 80, 120, 160)

# name: samples, features, prevalence, replicates per patient
NOISE = {
    "balanced": (100, 500, 0.5, 1),
    "imbalanced": (150, 200, 0.2, 1),
    "few features": (80, 20, 0.5, 1),
    "replicated": (120, 300, 0.5, 3),
}
NOISE_PILOTS = {"disjoint": 25, "eiv": 5, "learning_curve": 5}


def is_noise_estimable(method: str, name: str, index: int) -> bool:
    n, p, prevalence, replicates = NOISE[name]
    rng = np.random.default_rng([n, p, index])
    patients = np.arange(n) // replicates
    x = rng.normal(size=(n, p))[patients] + 0.5 * rng.normal(size=(n, p))
    fit = ts.estimate(
        ts.Pilot(x, patients < prevalence * n / replicates, groups=patients), method, n_jobs=1
    )
    return bool(fit.sizes().n.notna().any())


def draw_shuffled_pilot(family: str, rng: np.random.Generator) -> ts.Pilot:
    outcomes = training.list_real_outcomes(family)
    while True:
        cohort = cohorts.load_cohort(*outcomes[rng.integers(len(outcomes))], "plain")
        shuffled = cohorts.Cohort(cohort.x, rng.permutation(cohort.y), cohort.covariates, family)
        try:
            pilot = shuffled.draw_pilot(int(rng.choice(SIZES)), rng)
            pilot.require_enough_to_resample()
        except ts.InputError:
            continue
        return pilot


def compute_shuffled_z(family: str, learner: str, index: int) -> float:
    pilot = draw_shuffled_pilot(family, cohorts.create_rng("noise", family, index))
    return further.compute_screening_z(pilot, {"learner": learner}, index)


def run_simulated() -> None:
    cases = [
        (method, name, k)
        for method, count in NOISE_PILOTS.items()
        for name in NOISE
        for k in range(count)
    ]
    is_estimable = pd.Series(run_cases("noise", is_noise_estimable, cases))
    print_table(
        "Noise pilots with an estimated size",
        is_estimable.groupby(level=[0, 1]).agg(["sum", "count"]),
    )


def run_shuffled(learners: list[str]) -> None:
    cases = [
        (family, learner, k) for learner in learners for family in FAMILIES for k in range(PILOTS)
    ]
    z_scores = run_cases("shuffled_outcomes", compute_shuffled_z, cases)
    is_estimable = pd.Series(
        {case: z >= compute_learner_threshold(case[1]) for case, z in z_scores.items()}
    )
    print_table(
        f"Of {PILOTS} pilots, those with an estimated size",
        is_estimable.groupby(level=[0, 1]).sum().unstack(),
    )


if __name__ == "__main__":
    selected = sys.argv[1:] or ["simulated", *LEARNERS]
    if "simulated" in selected:
        run_simulated()
    if learners := [name for name in LEARNERS if name in selected]:
        run_shuffled(learners)
