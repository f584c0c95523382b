"""Build and score a table of pilots from the cohorts to which no constant was fitted."""

from functools import cache, lru_cache
from typing import Any

import numpy as np
import pandas as pd

import trainsize as ts
from studies.calibration import checks, cohorts, fitting, further, further_checks, pilots
from studies.harness import print_table, require_data_file, run_cases
from trainsize.learners.base import Traits
from trainsize.methods.disjoint.meta_model import select_meta_model

DIRECTORIES = ("cohorts", "clinical_cohorts")
PILOT_SIZES = (30, 40, 60, 80, 120, 160, 240, 320)
PILOTS_PER_SIZE = {"binary": 4, "continuous": 4, "survival": 8}
TABLE = further.get_table_path("external")


@cache
def load_curves() -> pd.DataFrame:
    """Return the true curves of the real outcomes of cohorts absent from the training table."""
    curves = pd.concat(
        pd.read_csv(require_data_file(f"{directory}/curves.csv")).assign(directory=directory)
        for directory in DIRECTORIES
    )
    is_external = ~curves.cohort.isin(pilots.load_table().cohort)
    return curves[is_external & (curves.origin == "real")].set_index(["cohort", "outcome"])


@lru_cache(maxsize=1)
def load_cohort(name: str, outcome: str) -> cohorts.Cohort:
    directory, family = load_curves().loc[[(name, outcome)], ["directory", "family"]].iloc[0]
    return cohorts.build_cohort(*cohorts.load_tables(name, directory), outcome, family)


def measure_case(*case: Any) -> dict[str, float] | None:
    """Return the meta-features of one pilot, or None if it is too small to resample."""
    name, outcome, _, n, _ = case
    rng = cohorts.create_rng(*case)
    try:
        return pilots.measure_pilot(load_cohort(name, outcome).draw_pilot(n, rng), {}, rng)
    except ts.InputError:
        return None


def build_table() -> None:
    known = {}
    for (name, outcome), rows in load_curves().groupby(level=[0, 1]):
        curve = {row.n: (row.mean, row.sd) for row in rows.itertuples()}
        metadata = rows.iloc[0][["study", "family", "origin", "limit"]].to_dict()
        for n in (n for n in PILOT_SIZES if n in curve and 4 * n in curve):
            for replicate in range(PILOTS_PER_SIZE[metadata["family"]]):
                true_values = pilots.get_true_values(curve, n)
                known[name, outcome, "plain", n, replicate] = metadata | true_values
    rows = [
        dict(zip(pilots.CASE, case, strict=True)) | known[case] | measured
        for case, measured in run_cases("external_pilots", measure_case, known).items()
        if measured is not None
    ]
    pilots.save_table(pd.DataFrame(rows), TABLE)


def print_report() -> None:
    """Score the package's own constants, which these cohorts had no part in."""
    statistics = {}
    for family, rows in pilots.load_table(TABLE).groupby("family"):
        metric, predicted = further_checks.get_metric(family), []
        for row in fitting.select_with_signal(rows).to_dict("records"):
            model = select_meta_model(family, Traits(curve_calibration="lasso"), row["signal_z"])
            predicted.append(row | checks.predict_values(row, model, metric))
        counts = {"pilots drawn": len(rows), "with a size": np.divide(len(predicted), len(rows))}
        accuracy = further_checks.summarize_accuracy(pd.DataFrame(predicted))
        statistics[family] = pd.concat([pd.Series(counts), accuracy])
    print_table("Cohorts to which no constant was fitted", pd.DataFrame(statistics), 3)
