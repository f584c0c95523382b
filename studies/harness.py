"""Utilities for studies and benchmarks: resumable runs, real cohorts and table output."""

import json
import os
import sys
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

import trainsize as ts

ROOT = Path(__file__).resolve().parents[1]
RESULTS = Path(os.environ.get("TRAINSIZE_RESULTS", ROOT / "studies" / "results"))
SHARED = Path(os.environ.get("TRAINSIZE_SHARED", ROOT.parent / "shared"))


def run_cases(
    name: str, work: Callable[..., Any], cases: Iterable[tuple[Any, ...]]
) -> dict[Any, Any]:
    """Return `work(*case)` for each of `cases`, computed on all cores.

    Results are cached in RESULTS/`name`.jsonl, so that an interrupted run resumes.
    """
    RESULTS.mkdir(exist_ok=True)
    path = RESULTS / f"{name}.jsonl"
    path.touch()
    results = {tuple(case): value for case, value in map(json.loads, path.read_text().splitlines())}
    cases = list(cases)
    runs = Parallel(-1, return_as="generator_unordered", batch_size=1)(
        delayed(_run_case)(work, case) for case in cases if case not in results
    )
    for case, value in runs:
        line = json.dumps([case, value], default=lambda array: array.tolist())
        with path.open("a") as file:
            print(line, file=file)
        results[case] = json.loads(line)[1]
    return {case: results[case] for case in cases}


@cache
def load_cohort(name: str, scale: str = "auto") -> ts.Pilot:
    data = np.load(require_data_file(f"data/{name}.npz"))
    return ts.Pilot(data["x"], data["y"], scale=scale)


def draw_subsample(pilot: ts.Pilot, n: int, seed: int) -> ts.Pilot:
    rows = np.random.default_rng(seed).choice(len(pilot.y), n, replace=False)
    return ts.Pilot(pilot.x[rows], pilot.y[rows], scale="none")


def print_table(title: str, table: pd.DataFrame, digits: int = 2) -> None:
    print(f"\n{title}\n{table.round(digits).to_string()}", flush=True)


def _run_case(work: Callable[..., Any], case: tuple[Any, ...]) -> tuple[Any, Any]:
    return case, work(*case)


def require_data_file(name: str) -> Path:
    """Return the path of the real data file `name`, or exit if it does not exist."""
    path = SHARED / name
    if not path.exists():
        sys.exit(f"Skipped: {path} is absent. Set TRAINSIZE_SHARED to the data directory.")
    return path
