"""Measure how `eiv`'s sizes vary between seeds (`seeds`) and differ from the truth (`truth`)."""

import sys
from typing import Any

import numpy as np
import pandas as pd

import trainsize as ts
from studies.harness import load_cohort, print_table, run_cases
from studies.held_out_simulation import METRICS, MULTIPLES, POPULATIONS, compute_true_curves

SEEDS = 3
STUDIES = 40
HELD_OUT_PILOTS = 20
COHORTS = ("prostate", "dlbcl_gcb")
COHORT_TOLERANCE = 0.1

# Table 1's sixteen rows, and four with the compound symmetry of the paper's Figure 1.
SLOPES = {"ar1": (2, 3, 4, 5), "identity": (2, 3, 4, 5), "compound": (3, 4)}
SETTINGS = [
    (covariance, slope, n)
    for covariance in SLOPES
    for slope in SLOPES[covariance]
    for n in (300, 400)
]


def create_population(covariance: str, slope: int) -> ts.GaussianPopulation:
    informative = 1 if covariance == "identity" else 9
    return ts.GaussianPopulation(covariance=covariance, n_informative=informative, slope=slope)


def simulate_tolerance_at_4n(covariance: str, slope: int, n: int) -> float:
    truth = ts.monte_carlo(
        create_population(covariance, slope), 4 * n, n_repeats=STUDIES, n_jobs=1, rng=1
    )
    return float(truth.limit.slope - truth.table.slope[0])


def estimate_size(pilot: ts.Pilot, tolerance: float, seed: int) -> dict[str, float]:
    size = ts.estimate(pilot, "eiv", n_jobs=1, rng=seed).sample_size(tolerance, "slope")
    return {"size": size.n or np.inf, "error": size.monte_carlo_error or np.nan}


def estimate_simulated_size(covariance: str, slope: int, n: int, seed: int) -> dict[str, float]:
    setting = (covariance, slope, n)
    tolerance = run_cases("eiv_tolerances", simulate_tolerance_at_4n, [setting])[setting]
    pilot = create_population(covariance, slope).draw(n, rng=SETTINGS.index(setting))
    return estimate_size(pilot, tolerance, seed) | {"truth": 4 * n}


def estimate_cohort_size(name: str, seed: int) -> dict[str, float]:
    return estimate_size(load_cohort(name), COHORT_TOLERANCE, seed)


def compare_seeds() -> None:
    run_cases("eiv_tolerances", simulate_tolerance_at_4n, SETTINGS)
    seeds = range(SEEDS)
    runs = run_cases(
        "eiv_seeds", estimate_simulated_size, [(*row, k) for row in SETTINGS for k in seeds]
    )
    runs |= run_cases(
        "eiv_seeds", estimate_cohort_size, [(name, k) for name in COHORTS for k in seeds]
    )
    estimates = pd.DataFrame(
        {"pilot": " ".join(map(str, pilot)), "seed": seed, **run}
        for (*pilot, seed), run in runs.items()
    )
    sizes = estimates.pivot_table("size", "pilot", "seed", sort=False)
    table = sizes.assign(
        ratio=sizes.max(axis=1) / sizes.min(axis=1),
        observed_error=sizes.std(axis=1) / sizes.mean(axis=1),
        stated_error=(estimates.error / estimates["size"]).groupby(estimates.pilot).mean(),
    )
    print_table("Sizes by seed; the errors are relative", table)
    simulated = estimates.dropna(subset="truth")
    summary = {
        "median ratio": table.ratio.median(),
        "worst ratio": table.ratio.max(),
        "root mean square of the observed errors": np.sqrt((table.observed_error**2).mean()),
        "and of those stated": np.sqrt((table.stated_error**2).mean()),
        "simulated runs answered": np.isfinite(simulated["size"]).mean(),
        "median size / truth": (simulated["size"] / simulated.truth).median(),
        "median |log(size / truth)|": np.log(simulated["size"] / simulated.truth).abs().median(),
    }
    print_table("In all", pd.Series(summary).to_frame(""), 3)


def compute_held_out_ratios(name: str, index: int) -> list[dict[str, Any]]:
    """Return estimated over true size, for a pilot of the held-out simulation benchmark."""
    (source, n, options), true = POPULATIONS[name], compute_true_curves()[name]
    pilot = source.draw(n, rng=np.random.default_rng([list(POPULATIONS).index(name), index]))
    fit = ts.estimate(pilot, "eiv", n_jobs=1, rng=index, **options)
    rows = []
    for metric in METRICS:
        for multiple, tolerance in zip(MULTIPLES, true["tolerances"][metric], strict=True):
            size = fit.sample_size(tolerance, metric).n or np.inf
            rows.append({"metric": metric, "multiple": multiple, "ratio": size / (multiple * n)})
    return rows


def compare_with_truth(n_pilots: int = HELD_OUT_PILOTS) -> None:
    compute_true_curves()
    cases = [(name, index) for index in range(n_pilots) for name in POPULATIONS]
    runs = run_cases("eiv_held_out", compute_held_out_ratios, cases)
    scores = pd.DataFrame(
        {"population": name, **row} for (name, _), rows in runs.items() for row in rows
    )
    scores = scores.assign(log_error=np.log(scores.ratio).abs(), answered=np.isfinite(scores.ratio))
    log_errors = scores.pivot_table("log_error", "metric", "multiple", "median")
    pooled = scores.groupby("metric").agg({"log_error": "median", "answered": "mean"})
    print_table(
        "Median |log(estimated n / true n)|; a missing answer is infinite", log_errors.join(pooled)
    )
    print_table(
        "Median estimated n / true n", scores.pivot_table("ratio", "metric", "multiple", "median")
    )
    by_population = scores.pivot_table("log_error", "population", "metric", "median", sort=False)
    print_table("Median error factor, by population", np.exp(by_population))


if __name__ == "__main__":
    studies = {"seeds": compare_seeds, "truth": compare_with_truth}
    for study in sys.argv[1:] or studies:
        studies[study]()
