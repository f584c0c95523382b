"""The held-out simulation benchmark: score methods against Monte Carlo truth.

No constant is fitted to these populations. Each pilot estimates the size for the tolerance that its
population reaches at N, 2N and 4N. The arguments select methods; eiv_stability.py scores the
published one.
"""

import sys
from typing import Any

import numpy as np
import pandas as pd

import trainsize as ts
from studies.harness import print_table, run_cases

PILOTS = {"learning_curve": 10, "disjoint": 20}
STUDIES = 150
MULTIPLES = (1, 2, 4)
METRICS = ("slope", "auc", "accuracy")
ASSURANCE = 0.8

Gaussian = ts.GaussianPopulation
POPULATIONS: dict[str, tuple[Any, int, dict[str, Any]]] = {
    "one feature, slope 2": (Gaussian(n_informative=1, slope=2), 150, {}),
    "one feature, slope 4": (Gaussian(n_informative=1, slope=4), 150, {}),
    "AR(1), slope 2": (Gaussian(covariance="ar1", slope=2), 300, {}),
    "AR(1), slope 3": (Gaussian(covariance="ar1", slope=3), 200, {}),
    "AR(1), slope 4": (Gaussian(covariance="ar1", slope=4), 150, {}),
    "compound symmetry": (Gaussian(covariance="compound", slope=3), 150, {}),
    "nine independent": (Gaussian(slope=3), 250, {}),
    "fifty, effects 1/k": (Gaussian(n_informative=50, effect_decay=1, slope=3), 200, {}),
    "prevalence 0.2": (Gaussian(covariance="ar1", slope=3, prevalence=0.2), 250, {}),
    "covariate": (Gaussian(n_informative=3, slope=3, covariate=True), 150, {}),
    "counts": (ts.CountPopulation(n_features=1000, n_informative=10, fold_change=1.5), 150, {}),
    "co-expression": (
        Gaussian(
            n_features=1000, n_informative=20, effect_decay=0.7, n_factors=10, model="mixture"
        ),
        150,
        {},
    ),
    "5,000 features": (Gaussian(n_features=5000, covariance="ar1", slope=4), 150, {}),
    "error-rate loss": (
        Gaussian(covariance="ar1", n_informative=6, slope=3),
        150,
        {"cv_loss": "class"},
    ),
    "elastic net": (Gaussian(covariance="compound", slope=4), 150, {"l1_ratio": 0.5}),
}


def simulate_truth(name: str) -> dict[str, Any]:
    population, n, options = POPULATIONS[name]
    sizes = [k * n for k in MULTIPLES]
    fit = ts.monte_carlo(population, sizes, n_repeats=STUDIES, n_jobs=1, rng=1, **options)
    values = {metric: fit.table[metric].to_numpy() for metric in METRICS}
    tolerances = {metric: fit.limit[metric] - values[metric] for metric in METRICS}
    tolerance_ratios = np.quantile(
        fit._result.method_result.curve.tolerance_ratios["auc"], ASSURANCE, axis=0
    )
    return {
        "values": values,
        "tolerances": tolerances,
        "assured_tolerance": (tolerance_ratios * tolerances["auc"])[1],
    }


def compute_true_curves() -> dict[str, Any]:
    return {
        name: value
        for (name,), value in run_cases("held_out_truth", simulate_truth, zip(POPULATIONS)).items()
    }


def score_pilot(method: str, name: str, index: int) -> list[dict[str, Any]]:
    (population, n, options), true = POPULATIONS[name], compute_true_curves()[name]
    pilot = population.draw(n, rng=np.random.default_rng([list(POPULATIONS).index(name), index]))
    fit = ts.estimate(pilot, method, n_jobs=1, rng=index, **options)
    expected = fit.performance([k * n for k in MULTIPLES])
    rows = []
    for metric in METRICS:
        for k, tolerance, value in zip(
            MULTIPLES, true["tolerances"][metric], true["values"][metric], strict=True
        ):
            size, bounds = fit.sample_size(tolerance, metric), expected.loc[k * n]
            rows.append(
                {
                    "metric": metric,
                    "multiple": k,
                    "ratio": size.n / (k * n) if size.n else np.inf,
                    "covered": bool(size.low and size.low <= k * n <= (size.high or np.inf)),
                    "width": size.high / size.low if size.high else np.inf,
                    "value_covered": bool(
                        bounds[f"{metric}_low"] <= value <= bounds[f"{metric}_high"]
                    ),
                    "value_width": bounds[f"{metric}_high"] - bounds[f"{metric}_low"],
                }
            )
    if method == "disjoint":
        assured = fit.sample_size(true["assured_tolerance"], assurance=ASSURANCE).n
        rows.append(
            {"metric": "assured auc", "multiple": 2, "ratio": (assured or np.inf) / (2 * n)}
        )
    return rows


def print_report(scores: pd.DataFrame) -> None:
    scores = scores.assign(log_error=np.abs(np.log(scores.ratio)))
    by_size = scores.pivot_table("log_error", ["metric", "method"], "multiple", "median")
    by_size["pooled"] = scores.groupby(["metric", "method"]).log_error.median()
    print_table("Median |log(estimated n / true n)|; a missing answer is infinite", by_size)
    print_table(
        "Median estimated n / true n",
        scores.pivot_table("ratio", ["metric", "method"], "multiple", "median"),
    )
    by_population = scores.pivot_table(
        "log_error", "population", ["metric", "method"], "median", sort=False
    )
    print_table("Median error factor, by population", np.exp(by_population))
    disjoint = scores[(scores.method == "disjoint") & scores.covered.notna()]
    if len(disjoint):
        disjoint = disjoint.astype({"covered": float, "value_covered": float})
        summary = {
            "covered": "mean",
            "width": "median",
            "value_covered": "mean",
            "value_width": "median",
        }
        print_table(
            "The disjoint method's 90% intervals", disjoint.groupby("metric").agg(summary), 3
        )
        print_table(
            "Their coverage by population",
            disjoint.pivot_table(["covered", "value_covered"], "population", "metric", sort=False),
        )


if __name__ == "__main__":
    compute_true_curves()
    methods = sys.argv[1:] or list(PILOTS)
    cases = [
        (method, name, k)
        for method in methods
        for k in range(PILOTS[method])
        for name in POPULATIONS
    ]
    runs = run_cases("held_out_simulation", score_pilot, cases)
    rows = [
        {"method": method, "population": name, **row}
        for (method, name, _), run in runs.items()
        for row in run
    ]
    print_report(pd.DataFrame(rows))
