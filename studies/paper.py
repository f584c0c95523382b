"""Reproduce Tables 1 to 4, Figure 2 and sections 4.3 and 4.4 of Safo, Song and Dobbin.

The arguments select parts (table1, tables2-3, figure2, table4, sections); by default all run.
"""

import sys
from copy import copy
from typing import Any

import numpy as np
import pandas as pd

import trainsize as ts
from studies.harness import draw_subsample, load_cohort, print_table, run_cases
from trainsize.learners.glmnet.regression import Settings
from trainsize.learners.lasso import Lasso
from trainsize.methods.eiv.splits import draw_nested_bootstraps, split_into_folds
from trainsize.methods.eiv.tolerances import Tolerances, estimate_at_size
from trainsize.methods.resampling import EstimationContext
from trainsize.parallel.workers import Workers
from trainsize.stats.scores import Predictions

METHOD_OPTIONS: dict[str, dict[str, Any]] = {
    "eiv": {"n_repeats": 10, "n_bootstraps": 20, "n_jobs": 1},
    "learning_curve": {"n_repeats": 10, "n_jobs": 1},
}
PILOTS, STUDIES = 5, 30

TABLE_1_PILOTS = 100
TABLE_1_BOOTSTRAPS = 10  # with one cross-validation, since the table averages over pilots

# (covariance, slope, N): error SD, slope at N, asymptote. Its 3.77 is read as 4.77.
TABLE_1 = {
    ("ar1", 2, 300): (0.43, 1.49, 2.07),
    ("ar1", 2, 400): (0.35, 1.62, 2.01),
    ("ar1", 3, 300): (0.32, 2.31, 3.04),
    ("ar1", 3, 400): (0.27, 2.47, 2.93),
    ("ar1", 4, 300): (0.28, 3.06, 3.95),
    ("ar1", 4, 400): (0.23, 3.26, 3.88),
    ("ar1", 5, 300): (0.25, 3.71, 4.77),
    ("ar1", 5, 400): (0.21, 3.99, 4.81),
    ("identity", 2, 300): (0.23, 1.87, 2.05),
    ("identity", 2, 400): (0.19, 1.90, 2.01),
    ("identity", 3, 300): (0.17, 2.85, 3.02),
    ("identity", 3, 400): (0.14, 2.87, 2.98),
    ("identity", 4, 300): (0.14, 3.72, 3.97),
    ("identity", 4, 400): (0.12, 3.75, 3.92),
    ("identity", 5, 300): (0.14, 4.50, 4.94),
    ("identity", 5, 400): (0.12, 4.55, 4.86),
}

# Tables 2 and 3, at tolerances 0.1, 0.2, ...: size, Monte Carlo tolerance, percent within.
BLOCKS = {
    "AR(1)": (
        ts.GaussianPopulation(covariance="ar1", slope=4),
        [1742, 986, 715, 573, 484, 424, 380],
        [0.09, 0.19, 0.27, 0.34, 0.43, 0.49, 0.57],
        [64, 62, 67, 71, 72, 75, 77],
    ),
    "identity": (
        ts.GaussianPopulation(n_informative=1, slope=4),
        [509, 322, 242, 194, 162, 139, 121],
        [0.09, 0.10, 0.15, 0.16, 0.21, 0.25, 0.31],
        [79, 87, 87, 92, 90, 93, 91],
    ),
    "covariate": (
        ts.GaussianPopulation(n_informative=1, slope=4, covariate=True),
        [592, 416, 334, 284, 249, 223],
        [0.07, 0.09, 0.12, 0.14, 0.15, 0.17],
        [80, 88, 92, 91, 95, 92],
    ),
}
FIGURE_2 = [
    (covariance, slope) for slope in (3, 4) for covariance in ("identity", "ar1", "compound")
]
TABLE_4 = {"dlbcl_gcb": 100, "lung_shedden": 200}


def estimate_table_1_row(covariance: str, slope: int, n: int, index: int) -> list[float]:
    """Return the error SD, slope and asymptote at N, with and without the densest bootstrap fit."""
    rng = np.random.default_rng([len(covariance), slope, n, index])
    informative = 1 if covariance == "identity" else 9
    population = ts.GaussianPopulation(
        covariance=covariance, n_informative=informative, slope=slope
    )
    context = EstimationContext(
        population.draw(n, rng), Lasso(Settings(cv_loss="class")), Workers(1), rng
    )
    splitter = context.splitter
    all_indices = rng.permutation(splitter.all_groups)
    folds = split_into_folds(splitter, all_indices)
    bootstraps = [
        draw_nested_bootstraps(splitter, [all_indices])[0] for _ in range(TABLE_1_BOOTSTRAPS)
    ]
    held_out, out_of_bag = context.train([folds, bootstraps])

    def summarize_fit(bootstrap_predictions: Predictions) -> list[float]:
        tolerances = Tolerances.from_statistics(
            estimate_at_size(context, [0], held_out, bootstrap_predictions).statistics[None]
        )
        return [
            np.sqrt(tolerances.error_variance[0]),
            tolerances.slope[0],
            tolerances.asymptotic_slope[0],
        ]

    # The cross-validated error rate is noisy, and its minimum is sometimes at an overfitted model.
    densest_index = out_of_bag.n_selected.argmax()
    trimmed = out_of_bag[np.delete(np.arange(TABLE_1_BOOTSTRAPS), densest_index)]
    return summarize_fit(out_of_bag) + summarize_fit(trimmed)


def print_table_1() -> None:
    runs = run_cases(
        "table1",
        estimate_table_1_row,
        [(*row, index) for index in range(TABLE_1_PILOTS) for row in TABLE_1],
    )
    columns = ["sd", "slope", "asymptote"]
    trimmed = [f"{name}_trimmed" for name in columns]
    estimates = pd.DataFrame(runs, index=columns + trimmed).T.groupby(level=[0, 1, 2]).mean()
    paper = pd.DataFrame(TABLE_1, index=columns).T
    differences = (estimates[columns] - paper).abs()
    within = (
        (differences.sd <= 0.07)
        & (differences.slope <= 0.1 * paper.slope)
        & (differences.asymptote <= 0.15 * paper.asymptote)
    )
    print_table("Table 1", estimates.join(paper, suffixes=("", "_paper")).assign(within=within))


def estimate_block_sizes(name: str, index: int) -> list[int | None]:
    population, sizes, *_ = BLOCKS[name]
    fit = ts.estimate(
        population.draw(400, rng=index), "eiv", cv_loss="class", **METHOD_OPTIONS["eiv"]
    )
    return [size.n for size in fit.sample_size(np.arange(1, len(sizes) + 1) / 10, "slope")]


def simulate_block_truth(name: str, row: int) -> list[float]:
    population, sizes, *_ = BLOCKS[name]
    truth = ts.monte_carlo(
        population, sizes[row], n_repeats=STUDIES, cv_loss="class", n_jobs=1, rng=row
    )
    within = truth.share_within((row + 1) / 10, sizes[row], "slope").iloc[0]
    return [truth.limit.slope - truth.table.slope[0], 100 * within]


def print_tables_2_and_3() -> None:
    sizes = run_cases(
        "blocks", estimate_block_sizes, [(name, k) for name in BLOCKS for k in range(PILOTS)]
    )
    truths = run_cases(
        "block_truth",
        simulate_block_truth,
        [(name, k) for name, block in BLOCKS.items() for k in range(len(block[1]))],
    )
    for name, (_, *paper) in BLOCKS.items():
        estimates = pd.DataFrame([sizes[name, k] for k in range(PILOTS)], dtype=float)
        table = estimates.agg(["median", "min", "max", "count"]).T
        table[["paper_n", "paper_tolerance", "paper_within"]] = np.transpose(paper)
        table[["tolerance", "within"]] = [truths[name, row] for row in table.index]
        print_table(f"Tables 2 and 3: {name}", table.set_axis((table.index + 1) / 10))


def compute_best_accuracy(slope: float) -> float:
    population = ts.GaussianPopulation(slope=slope)
    return population.assess(population.build_best_model())["accuracy"]


def estimate_figure_2_size(covariance: str, slope: int, method: str) -> int | None:
    m = 1 if covariance == "identity" else 9
    population = ts.GaussianPopulation(covariance=covariance, n_informative=m, slope=slope)
    if method == "truth":
        sizes = [100, 200, 400, 800] if m == 1 else [1000, 2000, 4000]
        truth = ts.monte_carlo(population, sizes, n_repeats=STUDIES if m == 1 else 15, n_jobs=1)
        return truth.sample_size(0.1, "slope").n
    pilot = population.draw(300, rng=0)
    if method != "formula":
        return ts.estimate(pilot, method, **METHOD_OPTIONS[method]).sample_size(0.1, "slope").n
    # The formula's tolerance is an accuracy, so convert the slope tolerance of 0.1.
    tolerance = compute_best_accuracy(slope) - compute_best_accuracy(slope - 0.1)
    fold_change = ts.tolerance_reached(pilot).fold_change
    return ts.formula(tolerance, fold_change, 500, variant="2007").n


def print_figure_2() -> None:
    methods = ("truth", "eiv", "learning_curve", "formula")
    sizes = run_cases(
        "figure2",
        estimate_figure_2_size,
        [(*row, method) for row in FIGURE_2 for method in methods],
    )
    print_table(
        "Figure 2: size for a slope tolerance of 0.1", pd.Series(sizes, dtype=float).unstack(), 0
    )


def estimate_table_4_errors(name: str, method: str, l1_ratio: float, index: int) -> list[float]:
    full_cohort = load_cohort(name)
    if method == "whole cohort":
        rng = np.random.default_rng(index)
        context = EstimationContext(full_cohort, Lasso(Settings("class")), Workers(1), rng)
        folds = split_into_folds(context.splitter, rng.permutation(context.splitter.all_groups))
        (predictions,) = context.train([folds])
        return [1 - context.assess(predictions).values["accuracy"], np.nan]
    pilot = draw_subsample(full_cohort, TABLE_4[name], index)
    fit = ts.estimate(pilot, method, cv_loss="class", l1_ratio=l1_ratio, **METHOD_OPTIONS[method])
    return list(1 - fit.performance([len(full_cohort.y), np.inf]).accuracy)


def print_table_4() -> None:
    runs = [
        (name, method, 1.0)
        for name in TABLE_4
        for method in ("whole cohort", "learning_curve", "eiv")
    ]
    runs += [(name, "eiv", 0.5) for name in TABLE_4]
    errors = run_cases(
        "table4", estimate_table_4_errors, [(*run, k) for run in runs for k in range(PILOTS)]
    )
    table = pd.DataFrame(errors, index=["at the cohort's size", "asymptote"]).T
    print_table(
        "Table 4: error rates", table.groupby(level=[0, 1, 2]).agg(["mean", "min", "max"]), 3
    )


def analyse_cohort(name: str, method: str, cv_loss: str, variant: str) -> dict[str, Any]:
    pilot = copy(load_cohort(name, scale="paper" if name == "fly_counts" else "auto"))
    if variant == "replicates split":  # as the paper did, though it leaks
        vars(pilot)["groups"] = np.arange(len(pilot.y))
    box_cox = "free" if variant == "free Box-Cox" else None
    fit = ts.estimate(pilot, method, cv_loss=cv_loss, box_cox=box_cox, n_jobs=1)
    expected = fit.performance([len(pilot.y), np.inf])
    tolerances = [0.1, 0.05, 0.02] if name == "fly_counts" else [0.1, 0.3, 0.5]
    return {
        "slope": expected.slope.iloc[0],
        "asymptotic slope": expected.slope.iloc[1],
        "accuracy": expected.accuracy.iloc[0],
        "asymptotic accuracy": expected.accuracy.iloc[1],
    } | {f"size for {tolerance}": fit.sample_size(tolerance, "slope").n for tolerance in tolerances}


def print_sections_4_3_and_4_4() -> None:
    prostate = [
        ("prostate", "eiv", cv_loss, variant)
        for variant in ("default", "free Box-Cox")
        for cv_loss in ("class", "deviance")
    ]
    fly = [
        ("fly_counts", "eiv", "class", "replicates split"),
        ("fly_counts", "learning_curve", "class", "replicates split"),
        ("fly_counts", "eiv", "class", "default"),
    ]
    for title, cases in {"Section 4.3": prostate, "Section 4.4": fly}.items():
        print_table(
            title, pd.DataFrame(run_cases("sections", analyse_cohort, cases), dtype=float).T
        )


if __name__ == "__main__":
    parts = {
        "table1": print_table_1,
        "tables2-3": print_tables_2_and_3,
        "figure2": print_figure_2,
        "table4": print_table_4,
        "sections": print_sections_4_3_and_4_4,
    }
    for part in sys.argv[1:] or parts:
        parts[part]()
