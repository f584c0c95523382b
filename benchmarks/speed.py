"""Time analyses. The arguments select parts; by default all run.

outcomes    each kind of outcome, by the lasso and ridge, beside the same fits by cv.glmnet
ratios      method="eiv" beside a cv.glmnet script
precision   what the default's coarser fits change, against exact=True
scaling     the default call's time and memory as the pilot grows
"""

import os
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest import mock

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import trainsize as ts
from benchmarks import timing
from studies.harness import load_cohort, print_table
from trainsize.learners.base import Split
from trainsize.learners.lasso import LassoTrainer

NESTS, BOOTSTRAPS_PER_SUBSET = 50, 4  # the fits that eiv makes by default
BASELINE_DIVISOR = 10  # the R script runs a tenth of the repeats, and its time is scaled up
COMPARED_COLUMNS = ["slope", "error_variance", "limit_slope"]
FITS_IN_R = 8  # evenly spaced in order of training size, and scaled up
OUTCOMES = {
    "survival": {"outcome": "survival", "concordance": 0.75},
    "continuous": {"outcome": "continuous"},
    "multiclass": {"outcome": "multiclass"},
    "binary": {},
}


def draw_correlated(n: int, p: int) -> tuple[np.ndarray, np.ndarray]:
    population = ts.GaussianPopulation(
        n_features=p, covariance="ar1", n_factors=10 * (p > 500), seed=7
    )
    sample = population.sample(n, np.random.default_rng(7))
    return sample.x, sample.y


def build_program(directory: Path, **options: Any) -> str:
    """Return a program that prints its run time, including preprocessing, and its table."""
    return f"""
x, y = np.load({str(directory / "x.npy")!r}), np.load({str(directory / "y.npy")!r})
Pilot, estimate = ts.Pilot, ts.estimate  # loaded before the clock starts, as R's packages are
started = time.perf_counter()
fit = estimate(Pilot(x, y), **{options!r})
print(json.dumps([time.perf_counter() - started, fit.table.to_dict("list")]))"""


def run_eiv(directory: Path, **options: Any) -> timing.Run:
    return timing.run_python(build_program(directory, method="eiv", **options))


def time_r_script(directory: Path, n: int, cores: int) -> float:
    script = Path(__file__).with_name("baseline.R")
    counts = (n, cores, NESTS // BASELINE_DIVISOR, BOOTSTRAPS_PER_SUBSET)
    run = timing.run_command(
        "env", "OPENBLAS_NUM_THREADS=1", "Rscript", script, directory / "values", *counts
    )
    return BASELINE_DIVISOR * run.value


def save_arrays(directory: Path, x: np.ndarray, y: np.ndarray) -> float:
    np.save(directory / "x.npy", x)
    np.save(directory / "y.npy", y)
    return x.nbytes / 1e6


def compute_rms_difference(first: timing.Run, second: timing.Run) -> pd.Series:
    """Return the root mean square difference of two runs over the table's seven sizes."""
    one, other = (pd.DataFrame(run.value[1])[COMPARED_COLUMNS] for run in (first, second))
    return ((one - other) ** 2).mean() ** 0.5


def time_analysis(pilot: ts.Pilot, learner: str) -> float:
    """Return the CPU time of a default analysis on one core."""
    with threadpool_limits(1):
        started = time.process_time()
        ts.estimate(pilot, learner=learner, n_jobs=1, progress=False)
        return time.process_time() - started


def time_cv_glmnet(directory: Path, pilot: ts.Pilot, splits: list[Split]) -> float:
    by_size = sorted(splits, key=lambda split: len(split.rows))
    indices = (np.arange(FITS_IN_R) + 0.5) * len(splits) / FITS_IN_R
    tables = []
    for fit in indices.astype(int):
        split = by_size[fit]
        y_rows = split.rows if split.permutation is None else split.permutation[split.rows]
        columns = {"row": split.rows + 1, "y_row": y_rows + 1, "fold": split.folds + 1}
        tables.append(pd.DataFrame(columns).assign(fit=fit, weight=split.weights))
    pd.concat(tables).to_csv(directory / "splits.csv", index=False)
    pd.DataFrame(pilot.y).to_csv(directory / "y.csv", index=False)
    pilot.x.astype(float).T.tofile(directory / "x")
    script = Path(__file__).with_name("baseline_fits.R")
    run = timing.run_command(
        "env", "OPENBLAS_NUM_THREADS=1", "Rscript", script, directory, pilot.outcome.family
    )
    return run.value * len(splits) / FITS_IN_R


def benchmark_outcomes(directory: Path) -> None:
    rows = {}
    for name, options in OUTCOMES.items():
        population = ts.GaussianPopulation(
            n_features=20_000, covariance="ar1", n_factors=10, seed=7, **options
        )
        pilot = population.draw(300, rng=7)
        with mock.patch.object(
            LassoTrainer, "train", autospec=True, side_effect=LassoTrainer.train
        ) as train:
            lasso = time_analysis(pilot, "lasso")
        splits = [call.args[1] for call in train.call_args_list]
        r_seconds, ridge = time_cv_glmnet(directory, pilot, splits), time_analysis(pilot, "ridge")
        rows[name] = {
            "fits": len(splits),
            "cv.glmnet": r_seconds,
            "lasso": lasso,
            "ratio": r_seconds / lasso,
            "ridge": ridge,
            "ridge / lasso": ridge / lasso,
        }
    print_table("Processor seconds at 300 x 20,000", pd.DataFrame(rows).T)


def load_eiv_pilots() -> dict[str, tuple[np.ndarray, np.ndarray]]:
    return {
        "300 x 500": draw_correlated(300, 500),
        "prostate": (load_cohort("prostate").x, load_cohort("prostate").y),
        "lymphoma": (load_cohort("dlbcl_gcb").x, load_cohort("dlbcl_gcb").y),
        "300 x 20,000": draw_correlated(300, 20_000),
    }


def benchmark_ratios(directory: Path) -> None:
    cores = os.cpu_count() or 1
    for name, (x, y) in load_eiv_pilots().items():
        save_arrays(directory, x, y)
        np.column_stack([y, x]).T.astype(float).tofile(directory / "values")
        r_seconds, seconds = time_r_script(directory, len(y), cores), run_eiv(directory).value[0]
        row = {"R": r_seconds, "trainsize": seconds, "ratio": r_seconds / seconds}
        print_table(f"Seconds on {cores} cores", pd.DataFrame([row], [name]))


def benchmark_precision(directory: Path) -> None:
    pilots = load_eiv_pilots()
    runs = [(name, "deviance") for name in pilots] + [("300 x 500", "class")]
    shifts = {}
    for name, loss in runs:
        save_arrays(directory, *pilots[name])
        default, reseeded, exact = (
            run_eiv(directory, cv_loss=loss, **options)
            for options in ({}, {"rng": 1}, {"exact": True})
        )
        slower = {"times slower": exact.value[0] / default.value[0]}
        shifts[name, loss, "exact=True"] = dict(compute_rms_difference(default, exact)) | slower
        shifts[name, loss, "another seed"] = dict(compute_rms_difference(default, reseeded))
    print_table("What changes in eiv's table", pd.DataFrame(shifts).T, 3)


def benchmark_scaling(directory: Path) -> None:
    rows = {}
    for n, p in [(300, 2000), (300, 20_000), (3000, 20_000), (300, 200_000), (300, 850_000)]:
        matrix, program = save_arrays(directory, *draw_correlated(n, p)), build_program(directory)
        rows[n, p] = {
            "seconds": np.median([timing.run_python(program).value[0] for _ in range(3)]),
            "matrix MB": matrix,
            "peak MB": timing.run_python(program, memory=True).megabytes,
            "allowed MB": 2.5 * matrix + 300,
        }
    print_table("The default call, on all cores", pd.DataFrame(rows).T, 1)


if __name__ == "__main__":
    with TemporaryDirectory() as temporary_directory:
        for part in (benchmark_outcomes, benchmark_ratios, benchmark_precision, benchmark_scaling):
            if part.__name__.removeprefix("benchmark_") in sys.argv or not sys.argv[1:]:
                part(Path(temporary_directory))
