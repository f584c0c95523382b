"""Measure the default call's Monte Carlo variability between two seeds, and its accuracy.

The real pilots are drawn at random from those of the calibration, whose true curves are known.
"""

import numpy as np
import pandas as pd

import trainsize as ts
from studies.calibration import checks, cohorts, fitting, further, pilots
from studies.harness import print_table, run_cases
from studies.held_out_simulation import POPULATIONS
from trainsize.methods.disjoint.meta_model import CurveMetaModel

SEEDS = (1, 2)
PILOTS_PER_BAND = 80
PILOTS_PER_FURTHER_KIND = 20
WIDE_PILOTS = 10


def estimate_with_seeds(pilot: ts.Pilot, **options: object) -> list[dict[str, float]]:
    rows = []
    for seed in SEEDS:
        fit = ts.estimate(pilot, n_jobs=1, rng=seed, **options)
        expected = fit.performance([len(pilot.y), 4 * len(pilot.y)])
        metric = "auc" if "auc" in expected else "concordance"
        at_n, at_4n = expected[metric]
        low, high = expected[[f"{metric}_low", f"{metric}_high"]].iloc[1]
        sizes = {"doubling": fit.sample_size().n, "tolerance": fit.sample_size(0.02).n}
        rows.append(sizes | {"at_4n": at_4n, "gain": at_4n - at_n, "low": low, "high": high})
    return rows


def estimate_real_pilot(name: str, outcome: str, variant: str, n: int, replicate: float) -> object:
    rng = cohorts.create_rng(name, outcome, variant, n, int(replicate))
    return estimate_with_seeds(
        cohorts.load_cohort(name, outcome, variant).draw_pilot(n, rng), **cohorts.OPTIONS[variant]
    )


def estimate_simulated_pilot(name: str) -> object:
    population, n, options = POPULATIONS[name]
    return estimate_with_seeds(population.draw(n, rng=99), **options)


def estimate_wide_pilot(index: int) -> object:
    population = ts.GaussianPopulation(
        n_features=20_000, covariance="ar1", n_factors=10, slope=2 + index % 4, seed=100 + index
    )
    return estimate_with_seeds(population.draw(300, rng=index))


def select_real_pilots(table: pd.DataFrame) -> pd.DataFrame:
    with_signal = fitting.select_with_signal(table).query("origin == 'real' and n <= 240")
    return with_signal.dropna(subset="true_4")


def run_real_pilots(table: pd.DataFrame) -> list[list[dict[str, float]]]:
    cases = table[pilots.CASE].astype({"n": int}).itertuples(index=False, name=None)
    return list(run_cases("two_seeds_real", estimate_real_pilot, cases).values())


def summarize_disagreement(runs: list[list[dict[str, float]]]) -> dict[str, float]:
    """Return the median of larger over smaller size, minus 1. A missing size is infinite."""
    statistics = {"pilots": len(runs)}
    for goal in ("doubling", "tolerance"):
        sizes = np.array([[run[goal] or np.inf for run in pair] for pair in runs])
        sizes = sizes[np.isfinite(sizes).any(axis=1)]
        statistics[goal] = np.median(sizes.max(axis=1) / sizes.min(axis=1)) - 1
    return statistics | {"one seed only": np.mean(np.isinf(sizes).any(axis=1))}


def summarize_accuracy(table: pd.DataFrame, runs: list[list[dict[str, float]]]) -> pd.DataFrame:
    """Compare the errors of the default call with those from the stored meta-features."""
    meta_model, rows = CurveMetaModel.load(), []
    for row, pair in zip(table.to_dict("records"), runs, strict=True):
        predicted = checks.predict_values(row, meta_model)
        stored = {"at_4n": predicted["auc_4"], "gain": predicted["auc_gain"]}
        stored |= {"low": predicted["low_4"], "high": predicted["high_4"]}
        for run in filter(lambda run: np.isfinite(run["at_4n"]), pair):
            for source, estimate in {"default call": run, "stored meta-features": stored}.items():
                rows.append(
                    {
                        "source": source,
                        "bias": estimate["at_4n"] - row["true_4"],
                        "error": abs(estimate["at_4n"] - row["true_4"]),
                        "gain error": abs(estimate["gain"] - row["true_4"] + row["true_1"]),
                        "covered": estimate["low"] <= row["true_4"] <= estimate["high"],
                    }
                )
    return pd.DataFrame(rows).groupby("source").mean()


def main() -> None:
    binary_pilots, runs = select_real_pilots(pilots.load_table()), {}
    bands = pd.cut(binary_pilots.n, [0, *checks.BANDS.values()], labels=list(checks.BANDS))
    drawn = binary_pilots.groupby(bands, observed=True).sample(PILOTS_PER_BAND, random_state=0)
    for band, table in drawn.groupby(bands, observed=True):
        runs[f"two classes, {band}"] = run_real_pilots(table)
    for kind in ("survival", "continuous", "multiclass", "ridge", "forest"):
        table = select_real_pilots(pilots.load_table(further.get_table_path(kind)))
        runs[kind] = run_real_pilots(table.sample(PILOTS_PER_FURTHER_KIND, random_state=0))
    runs["simulated"] = list(
        run_cases("two_seeds", estimate_simulated_pilot, zip(POPULATIONS)).values()
    )
    wide = run_cases("two_seeds_wide", estimate_wide_pilot, zip(range(WIDE_PILOTS)))
    runs["300 x 20,000"] = list(wide.values())
    runs["all"] = [pair for pairs in runs.values() for pair in pairs]

    differences = pd.DataFrame(
        {name: summarize_disagreement(pairs) for name, pairs in runs.items()}
    ).T
    print_table("Median relative difference between two seeds' sizes", differences, 3)
    print_table(
        "The AUC at 4N, for two classes", summarize_accuracy(drawn, run_real_pilots(drawn)), 4
    )


if __name__ == "__main__":
    main()
