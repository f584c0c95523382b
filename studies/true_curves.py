"""Recompute points of the cohorts' true curves with the package's learner.

With no arguments, 30 points drawn at random. Otherwise: COHORT OUTCOME N [N ...]
"""

import sys

import numpy as np
import pandas as pd

from studies.calibration import cohorts, truth
from studies.harness import print_table, run_cases

POINTS = 30
TRAINING_SETS = 60
REAL_SETS, OTHER_SETS = 120, 24  # the minimum number of training sets in a recorded mean


def recompute_point(name: str, outcome: str, n: int) -> list[float]:
    return truth.measure_held_out(name, outcome, "plain", {n: TRAINING_SETS})[n]


if __name__ == "__main__":
    curves = cohorts.load_published_curves().set_index(["cohort", "outcome", "n"])
    if sys.argv[1:]:
        name, outcome, *sizes = sys.argv[1:]
        cases = [(name, outcome, int(n)) for n in sizes]
    else:
        chosen = curves[curves.origin == "real"].sample(POINTS, random_state=0).index
        cases = [(name, outcome, int(n)) for name, outcome, n in chosen]
    aucs = run_cases("true_curves", recompute_point, cases)
    table = curves.reindex(cases)[["origin", "mean", "sd"]]
    table["recomputed"] = [np.mean(aucs[case]) for case in cases]
    recorded_sets = np.where(table.origin == "real", REAL_SETS, OTHER_SETS)
    table["difference"] = table.recomputed - table["mean"]
    table["z"] = table.difference / (table.sd * np.sqrt(1 / TRAINING_SETS + 1 / recorded_sets))
    print_table("Recorded and recomputed mean AUC", table, 4)
    summary = {
        "mean difference": table.difference.mean(),
        "mean absolute difference": table.difference.abs().mean(),
        "root mean square z": np.sqrt(np.mean(table.z**2)),
    }
    print_table("Over all points", pd.DataFrame([summary]), 4)
