"""Time this checkout against release 0.1.0. The arguments select parts; by default all run.

default    the default call on 300 x 20,000
large      the same on 3,000 x 20,000, where the release makes a fifth of its fits, scaled up
processes  whole processes: a small pilot from the shell, a report, and reading a count table
"""

import compileall
import shutil
import sys
from collections.abc import Callable
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

import trainsize as ts
from benchmarks import timing
from benchmarks.speed import build_program, draw_correlated, save_arrays
from studies.harness import ROOT, print_table

RELEASE = "dd6a02e"
RELEASE_REPEATS, REPEAT_DIVISOR = 50, 5
SOURCES = {"0.1.0": Path("release/python"), "now": ROOT / "python"}

Prefix = tuple[str, ...]


def unpack_release() -> None:
    timing.run_command(
        "git", "-C", ROOT, "archive", "-o", Path("release.zip").resolve(), RELEASE, "python"
    )
    shutil.unpack_archive("release.zip", "release")
    for source in SOURCES.values():
        compileall.compile_dir(source, quiet=1)  # as an installer does


def build_prefix(version: str) -> Prefix:
    return ("env", f"PYTHONPATH={SOURCES[version].resolve()}")


def compare_versions(title: str, measure_seconds: Callable[[Prefix], float], rounds: int) -> None:
    """Time the two versions alternately for `rounds` rounds, and print the medians."""
    runs = [{name: measure_seconds(build_prefix(name)) for name in SOURCES} for _ in range(rounds)]
    medians = pd.DataFrame(runs).median().to_frame("seconds").T
    print_table(title, medians.assign(ratio=medians["0.1.0"] / medians["now"]))


def benchmark_default() -> None:
    save_arrays(Path(), *draw_correlated(300, 20_000))
    compare_versions("The default call on 300 x 20,000", time_call, 3)


def benchmark_large() -> None:
    save_arrays(Path(), *draw_correlated(3000, 20_000))
    compare_versions("The default call on 3,000 x 20,000", time_scaled_call, 1)


def time_call(prefix: Prefix) -> float:
    return timing.run_python(build_program(Path()), *prefix).value[0]


def time_scaled_call(prefix: Prefix) -> float:
    if prefix == build_prefix("now"):
        return time_call(prefix)
    program = f"""
x, y, marks = np.load("x.npy"), np.load("y.npy"), []
Pilot, estimate, now = ts.Pilot, ts.estimate, time.perf_counter
started = now()
n_repeats = {RELEASE_REPEATS // REPEAT_DIVISOR}
estimate(Pilot(x, y), n_repeats=n_repeats, progress=lambda *_: marks.append(now()))
print(now() - started + {REPEAT_DIVISOR - 1} * (marks[-1] - marks[0]))"""
    return timing.run_python(program, *prefix).value


def time_command(prefix: Prefix, arguments: str) -> float:
    return timing.run_command(
        *prefix, sys.executable, "-m", "trainsize", *arguments.split()
    ).seconds


def write_table(path: str, table: pd.DataFrame) -> None:
    with Path(path).open("w") as file:
        print("id", *table.columns, sep="\t", file=file)
        for label, row in zip(table.index, table.to_numpy(), strict=True):
            print(label, "\t".join(map(str, row.tolist())), sep="\t", file=file)


def write_pilot(x: np.ndarray, y: np.ndarray) -> pd.DataFrame:
    table = pd.DataFrame(x).rename(index="s{}".format, columns="g{}".format)
    pd.DataFrame({"y": y}, table.index).to_csv("s.csv")
    write_table("x.tsv", table.T)
    return table


def benchmark_reading(title: str, cell_count: int) -> None:
    program = "ts.read_pilot('x.tsv', 's.csv', label='y')"
    compare_versions(title, lambda prefix: timing.run_python(program, *prefix).seconds, 7)
    peak = timing.run_python(program, memory=True).megabytes
    print(f"Peak memory {peak:.0f} MB, for a matrix of {8e-6 * cell_count:.0f} MB")


def benchmark_processes() -> None:
    population = ts.GaussianPopulation(
        n_features=800, n_informative=30, effect_decay=0.8, slope=4, n_factors=5
    )
    pilot = population.draw(90, rng=11)
    write_pilot(pilot.x.round(4), pilot.y)
    estimate = "estimate x.tsv s.csv --label y"
    compare_versions("90 x 800 from the shell", lambda prefix: time_command(prefix, estimate), 7)

    def time_report(prefix: Prefix) -> float:
        time_command(prefix, f"{estimate} --save fit.json")
        return time_command(prefix, "report fit.json --report a.html")

    compare_versions("A report from a saved result", time_report, 5)

    counts = ts.CountPopulation(n_features=60_000, library_size=3e7).draw_counts(500, rng=5)
    table = write_pilot(*counts)
    benchmark_reading("Reading 60,000 x 500 counts, genes in rows", table.size)
    write_table("x.tsv", table)
    benchmark_reading("The same, genes in columns", table.size)


if __name__ == "__main__":
    with TemporaryDirectory() as temporary_directory, chdir(temporary_directory):
        unpack_release()
        for part in (benchmark_default, benchmark_large, benchmark_processes):
            if part.__name__.removeprefix("benchmark_") in sys.argv or not sys.argv[1:]:
                part()
