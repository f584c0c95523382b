"""Validate R² and multiclass accuracy, which are derived from the primary metric."""

import numpy as np
import pandas as pd

import trainsize as ts
from studies.calibration import cohorts, training
from studies.harness import print_table, run_cases

PILOT_SIZE, PILOTS, TRUE_REPEATS = 80, 3, 10
SECONDARY_METRICS = {"continuous": "r2", "multiclass": "accuracy"}


def measure_true_value(cohort: cohorts.Cohort, rng: np.random.Generator) -> float:
    train_on, y, values = training.create_trainer(cohort, rng), cohort.y, []
    for _ in range(TRUE_REPEATS):
        model = train_on(cohort.draw_stratified(4 * PILOT_SIZE, rng))
        predicted, observed = model.predictions[..., model.test], y[model.test]
        if cohort.family == "multiclass":
            values.append(np.mean(predicted.argmax(axis=0) == observed))
        else:
            values.append(1 - np.mean((predicted - observed) ** 2) / y.var())
    return float(np.mean(values))


def score_pilots(name: str, outcome: str) -> list[dict[str, object]]:
    cohort, rng = (
        cohorts.load_cohort(name, outcome, "plain"),
        cohorts.create_rng("second", name, outcome),
    )
    if len(cohort.y) < 5 * PILOT_SIZE:
        return []
    metric, rows = SECONDARY_METRICS[cohort.family], []
    for _ in range(PILOTS):
        try:
            fit = ts.estimate(cohort.draw_pilot(PILOT_SIZE, rng), n_repeats=4, n_jobs=1)
        except ts.InputError:  # too few of a class
            return []
        if not fit.reason:
            row = fit.performance(4 * PILOT_SIZE).iloc[0]
            rows.append(
                {suffix or "value": row[metric + suffix] for suffix in ("", "_low", "_high")}
            )
    true = measure_true_value(cohort, rng) if rows else np.nan
    return [row | {"metric": metric, "true": true} for row in rows]


if __name__ == "__main__":
    outcomes = [
        pair for family in SECONDARY_METRICS for pair in training.list_real_outcomes(family)
    ]
    runs = run_cases("second_metrics", score_pilots, outcomes)
    rows = pd.DataFrame(row for run in runs.values() for row in run)
    rows["bias"] = rows.value - rows.true
    rows["error"], rows["covered"] = rows.bias.abs(), rows.true.between(rows._low, rows._high)
    by_metric = rows.groupby("metric")
    statistics = by_metric[["true", "bias", "error", "covered"]].mean()
    print_table("At 4N", statistics.assign(pilots=by_metric.size()), 3)
