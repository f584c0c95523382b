"""Time every feature, outcome and learner from Python, the shell and R, as whole processes.

The arguments select parts and sizes, as in `outcomes learners small`; by default all run. Timings
are cached in studies/results/interfaces.jsonl, so that an interrupted run resumes. Delete that file
to measure again.
"""

import argparse
import os
import signal
import subprocess
import sys
import time
from contextlib import chdir
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from timeit import repeat, timeit
from typing import NamedTuple

import pandas as pd
from joblib import parallel_config

import trainsize as ts
from benchmarks import timing
from studies.harness import ROOT, print_table, run_cases

SIZES = {"small": (90, 800), "large": (300, 20_000)}
INTERFACES = ("Python", "Shell", "R")
SIGNALS = {
    "binary": {"slope": 4},
    "multiclass": {"auc": 0.9},
    "continuous": {"r2": 0.7},
    "survival": {"concordance": 0.8},
}


class Task(NamedTuple):
    """The code of one job in each interface, where `{p}` is the number of features.

    It runs in a directory that holds a pilot of `outcome`. If that is None, it has only one size.
    """

    python: str
    shell: str | None
    r: str
    outcome: str | None = "binary"


def build_analysis_task(
    outcome: str = "binary",
    methods: tuple[str, ...] = ("disjoint",),
    learners: tuple[str, ...] = ("lasso",),
) -> Task:
    """Return a task in which each interface reads the same files and uses the same seed."""
    columns = {"time": "time", "event": "event"} if outcome == "survival" else {"label": "y"}
    columns["outcome"] = outcome
    arguments = ", ".join(f"{name}={value!r}" for name, value in columns.items())
    pilot = f"read_pilot('x.csv', 's.csv', {arguments})"
    if len(methods) == len(learners) == 1:
        python = f"ts.estimate(ts.{pilot}, {methods[0]!r}, learner={learners[0]!r})"
    else:
        python = f"ts.compare(ts.{pilot}, {list(methods)}, {list(learners)})"
    flags = [f"--{name} {value}" for name, value in columns.items()]
    flags += [f"--method {name}" for name in methods]
    flags += [f"--learner {name}" for name in learners]
    choices = f"method = {format_r_vector(methods)}, learner = {format_r_vector(learners)}"
    return Task(
        f"print({python})",
        f"estimate x.csv s.csv {' '.join(flags)}",
        f"estimate_size({pilot}, {choices}, seed = 0)",
        outcome,
    )


def format_r_vector(names: tuple[str, ...]) -> str:
    return f"c({', '.join(map(repr, names))})"


PARTS = {
    "methods": {
        "Default: two classes, lasso": build_analysis_task(),
        "Default, from a matrix in memory": Task(
            "x = np.fromfile('x').reshape(-1, {p})\n"
            "print(ts.estimate(ts.Pilot(x, np.fromfile('y'))))",
            None,
            "x <- readBin('x', 0, file.size('x') / 8); dim(x) <- c({p}, length(x) / {p}); "
            "estimate_size(x, readBin('y', 0, ncol(x)), seed = 0)",
        ),
        "Method eiv": build_analysis_task(methods=("eiv",)),
        "Method learning_curve": build_analysis_task(methods=("learning_curve",)),
    },
    "outcomes": {
        "Several classes": build_analysis_task("multiclass"),
        "A continuous outcome": build_analysis_task("continuous"),
        "Survival": build_analysis_task("survival"),
    },
    "learners": {
        "Ridge": build_analysis_task(learners=("ridge",)),
        "Forest": build_analysis_task(learners=("forest",)),
    },
    "compare": {"Lasso and ridge compared": build_analysis_task(learners=("lasso", "ridge"))},
    "saved": {
        "Report from a saved result": Task(
            "fit = ts.load('fit.json'); print(fit); fit.report('a.html')",
            "report fit.json --report a.html",
            "fit <- load_result('fit.json'); fit; write_report(fit, 'a.html')",
        ),
        "Plan for a budget": Task(
            "print(ts.load('fit.json').summary(budget=90000, cost=200))",
            "report fit.json --budget 90000 --cost 200",
            "summary(load_result('fit.json'), budget = 90000, cost = 200)",
        ),
    },
    "no_pilot": {
        "Simulation": Task(
            "population = ts.GaussianPopulation(n_features={p})\n"
            "print(ts.monte_carlo(population, [100, 200], n_repeats=20))",
            "simulate --n-features {p} --sizes 100 200 --repeats 20",
            "population <- gaussian_population(n_features = {p}); "
            "monte_carlo(population, c(100, 200), n_repeats = 20, seed = 0)",
        ),
        "Formula": Task(
            "print(ts.formula(0.05, 1, {p}, 0.3))",
            "formula --tolerance 0.05 --fold-change 1 --n-features {p} --prevalence 0.3",
            "formula_size(0.05, 1, {p}, 0.3)",
        ),
        "From a published AUC": Task(
            "print(ts.from_reported(auc=0.78, n=90))",
            "from-reported --auc 0.78 --n 90",
            "from_reported(auc = 0.78, n = 90)",
            outcome=None,
        ),
        "Validation size": Task(
            "print(ts.validation_size(auc=0.8, prevalence=0.3))",
            "validation-size --auc 0.8 --prevalence 0.3",
            "validation_size(auc = 0.8, prevalence = 0.3)",
            outcome=None,
        ),
        "Start-up alone": Task("", "--version", "stopifnot(python_side_ready())", outcome=None),
    },
}
TASKS = {name: task for tasks in PARTS.values() for name, task in tasks.items()}


@cache
def write_pilot_directory(outcome: str, size: str) -> Path:
    """Write a pilot as text and as raw doubles, and for a binary outcome its saved result."""
    n, p = SIZES[size]
    features = {"n_features": p, "n_informative": 30, "effect_decay": 0.8, "n_factors": 5}
    population = ts.GaussianPopulation(outcome=outcome, **features, **SIGNALS[outcome])
    pilot = population.draw(n, rng=11)
    directory = Path(f"{outcome}_{size}").resolve()
    directory.mkdir()
    x, ids = pilot.x.astype(float).round(4), [f"s{k}" for k in range(n)]
    x.tofile(directory / "x")
    pilot.y.astype(float).tofile(directory / "y")
    pd.DataFrame(x.T, [f"g{k}" for k in range(p)], ids).to_csv(directory / "x.csv")
    column_names = ["time", "event"] if outcome == "survival" else ["y"]
    pd.DataFrame(pilot.y, ids, column_names).to_csv(directory / "s.csv")
    if outcome == "binary":
        ts.estimate(pilot, n_jobs=1, progress=False).save(directory / "fit.json")
    return directory


@cache
def install_r_package() -> None:
    library = Path("library").resolve()
    library.mkdir()
    timing.run_command("R", "CMD", "INSTALL", f"--library={library}", ROOT / "r_bridge")
    previous_libraries = os.environ.get("R_LIBS", "")
    os.environ["R_LIBS"] = f"{library}{os.pathsep}{previous_libraries}"
    os.environ["RETICULATE_PYTHON"] = sys.executable


def time_task(name: str, size: str, interface: str) -> float | None:
    task, p = TASKS[name], SIZES[size][1]
    install_r_package()
    with chdir(write_pilot_directory(task.outcome, size) if task.outcome else "."):
        if interface == "Python":
            return timing.run_python(task.python.format(p=p)).seconds
        if interface == "R":
            return timing.run_command(
                "Rscript", "-e", f"library(trainsize); {task.r.format(p=p)}"
            ).seconds
        if task.shell is None:
            return None
        arguments = task.shell.format(p=p).split()
        return timing.run_command(sys.executable, "-m", "trainsize", *arguments).seconds


def benchmark_interfaces(parts: list[str], sizes: list[str]) -> None:
    """Print the seconds as a Markdown table."""
    names = [name for part in parts for name in PARTS[part]]
    columns = [(size, interface) for size in sizes for interface in INTERFACES]
    cases = [
        (name, size, interface)
        for size, interface in columns
        for name in names
        if TASKS[name].outcome or size == "small"
    ]
    # A task's three interfaces run consecutively, so that the machine's load is comparable.
    cases.sort(key=lambda case: (sizes.index(case[1]), names.index(case[0])))
    with parallel_config("sequential"):
        timings = run_cases("interfaces", time_task, cases)
    column_names = [
        f"{interface}, {SIZES[size][0]} x {SIZES[size][1]:,}" for size, interface in columns
    ]
    print(format_markdown_row("Seconds", *column_names))
    print(format_markdown_row("---", *["---:"] * len(column_names)))
    for name in names:
        values = [timings.get((name, *column)) for column in columns]
        print(
            format_markdown_row(
                name, *("" if value is None else f"{value:.1f}" for value in values)
            )
        )


def format_markdown_row(*cells: str) -> str:
    return f"| {' | '.join(cells)} |"


def benchmark_responsiveness() -> None:
    grid = (0.1, [1, 1.25, 1.5, 1.75, 2], 22_000, [0.5, 0.4, 0.3, 0.2, 0.15], "2008")
    seconds = {
        "formula, averaged": min(repeat(lambda: ts.formula(0.05, 0.8, 22_000, 0.1), number=1)),
        "5 x 5 grid, 2008": min(repeat(lambda: ts.formula_grid(*grid), number=1)),
    }
    command = [sys.executable, "-m", "trainsize", "demo", "--repeats", "2000", "--quiet"]
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job would ignore it
    process = subprocess.Popen(command, start_new_session=True)
    time.sleep(5)
    os.killpg(process.pid, signal.SIGINT)
    seconds["Ctrl-C"] = timeit(process.wait, number=1)
    print_table("Seconds", pd.Series(seconds).to_frame().T)


def main() -> None:
    others = {"responsiveness": benchmark_responsiveness}
    known = [*PARTS, *others, *SIZES]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"any of: {', '.join(known)}")
    names = parser.parse_args().names
    if unknown := set(names) - set(known):
        parser.error(f"unknown: {', '.join(unknown)}")
    sizes = [size for size in SIZES if size in names] or list(SIZES)
    parts = [name for name in names if name not in SIZES] or [*PARTS, *others]
    with TemporaryDirectory() as temporary_directory, chdir(temporary_directory):
        if task_parts := [part for part in parts if part in PARTS]:
            benchmark_interfaces(task_parts, sizes)
        for part, measure in others.items():
            if part in parts:
                measure()


if __name__ == "__main__":
    main()
