"""Measure what the preparation of a pilot costs clean data, and what it saves.

python -m studies.safeguards [columns] [kinds] [units] [batches] [metabric] [missing] [limits]
    [depth]
"""

import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv

import trainsize as ts
from studies.harness import print_table, require_data_file, run_cases
from trainsize.preprocessing.value_kinds import classify_values

PILOT_SIZES = (30, 60, 100)
SEEDS = range(30)
COHORT_DIRECTORIES = ("cohorts", "clinical_cohorts")
MISSING_MECHANISMS = ("one limit", "a limit each", "soft limit", "one class", "at random")


def list_cohorts(*directories: str) -> list[str]:
    paths = [path for name in directories for path in require_data_file(name).glob("*.npz")]
    return sorted(f"{path.parent.name}/{path.name}" for path in paths)


def load_cohort(name: str, n: int = 0, seed: int = 0) -> pd.DataFrame:
    """Return `n` random samples of a cohort, or all of them in order if `n` is 0."""
    data = np.load(require_data_file(name))
    table = pd.DataFrame(data["x" if "x" in data else "counts"], columns=data["features"])
    return (table.sample(min(n, len(table)), random_state=seed) if n else table).astype(float)


def save_table(table: pd.DataFrame, path: Path) -> Path:
    """Write `table` and its index as CSV, by Arrow, which is ten times faster than pandas."""
    columns = [table.index.astype(str), *table.to_numpy(np.float32).T]
    csv.write_csv(pa.table(columns, names=["id", *map(str, table.columns)]), path)
    return path


def save_and_read(table: pd.DataFrame, **options: Any) -> ts.Pilot:
    with tempfile.TemporaryDirectory() as directory:
        path = save_table(table.rename("S{}".format), Path(directory, "table.csv"))
        return ts.read_pilot(path, label="label", **options)


def sample_metabric(n: int, seed: int, outcome: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return a pilot's genes with its label, and its clinical sheet."""
    sheet = pd.read_csv(require_data_file("cohorts/metabric_full.csv")).dropna(subset=outcome)
    sheet = sheet.sample(n, random_state=seed)
    table = load_cohort("cohorts/metabric_full.npz").loc[sheet.index]
    return table.assign(label=sheet[outcome]), sheet


def estimate_auc(pilot: ts.Pilot, rng: int = 0) -> float:
    return ts.estimate(pilot, n_repeats=3, n_jobs=1, rng=rng).table.auc.iloc[-1]


def count_dropped_features(name: str, n: int) -> dict[str, int]:
    table = load_cohort(name, n, seed=n).rename("S{}".format)
    y = pd.Series(np.arange(len(table)) % 2, table.index, name="label")
    frame_options: dict[str, Any] = {"scale": "none", "groups": False, "batches": False}
    file_options: dict[str, Any] = {"scale": "none", "group": False, "batch": False}
    feature_counts = {
        "frame, samples in rows": len(ts.Pilot(table, y, **frame_options).features),
        "frame, samples in columns": len(ts.Pilot(table.T, y, **frame_options).features),
    }
    with tempfile.TemporaryDirectory() as directory:
        values, sheet = Path(directory, "values.csv"), Path(directory, "sheet.csv")
        pilot = ts.read_pilot(save_table(table.join(y), values), label="label", **file_options)
        feature_counts["file, samples in rows"] = len(pilot.features)
        paths = save_table(table.T, values), save_table(y.to_frame(), sheet)
        pilot = ts.read_pilot(*paths, label="label", **file_options)
        feature_counts["file, samples in columns"] = len(pilot.features)
    return {layout: table.shape[1] - count for layout, count in feature_counts.items()}


def report_dropped_features() -> None:
    names = [name for name in list_cohorts(*COHORT_DIRECTORIES) if "counts" not in name]
    cases = [(name, n) for n in (*PILOT_SIZES, 0) for name in names]
    dropped = pd.DataFrame(run_cases("safeguards_features", count_dropped_features, cases)).T
    totals = dropped.groupby(level=1).sum().rename({0: "whole"})
    print_table(f"Features dropped from {len(names)} cohorts, by pilot size", totals)
    print_table("Pilots that lost a feature", dropped[dropped.any(axis=1)])


def classify_cohort(name: str) -> list[str]:
    """Return the kinds of the whole cohort, and of five pilots of each size."""
    x = load_cohort(name).to_numpy()
    rng = np.random.default_rng(0)
    pilots = [x[rng.permutation(len(x))[:n]] for n in PILOT_SIZES * 5]
    return [classify_values(values, None, None) for values in (x, *pilots)]


def report_kinds() -> None:
    names = list_cohorts("data", *COHORT_DIRECTORIES)
    kinds = run_cases("safeguards_kinds", classify_cohort, zip(names))
    counts = pd.DataFrame({name: pd.Series(row).value_counts() for (name,), row in kinds.items()})
    print_table("Kinds of each real table and its pilots", counts.T.fillna(0).astype(int))


def estimate_aucs_by_unit(name: str, outcome: str, seed: int) -> dict[str, float]:
    """Undo a cohort's transformation, and analyse one pilot in each unit."""
    labels = (
        pd.read_csv(require_data_file(f"{name}.csv"))[outcome]
        .dropna()
        .sample(100, random_state=seed)
    )
    x = load_cohort(f"{name}.npz").to_numpy()
    floor, x = x.min(), x[labels.index]
    if floor == -4:  # taxa, as log10(proportion + 1e-4)
        counts = (10 ** (x + 4) - 1).round()
        proportions = counts / counts.sum(axis=1, keepdims=True)
        units = {"counts": counts, "proportions": proportions, "percent": 100 * proportions}
    elif x.max() <= 1:
        units = {"proportions": x, "percent": 100 * x, "rounded": (100 * x).round()}
    else:
        units = {"intensities": 2**x, "rounded": (2**x).round()}
        units |= {"x 1000": 2**x * 1000, "/ 1000": 2**x / 1000}
    return {unit: estimate_auc(ts.Pilot(v, labels.to_numpy())) for unit, v in units.items()}


def report_units() -> None:
    cohorts = [
        ("cohorts/crc_16s_baxter", "cancer_vs_normal"),
        ("cohorts/diarrhoea_16s_pop", "diarrhoea"),
        ("cohorts/metabolome_pivus", "male"),
        ("clinical_cohorts/cancerseek_proteins", "cancer"),
        ("clinical_cohorts/methylation_age_hannum", "age_high"),
    ]
    cases = [(*cohort, seed) for cohort in cohorts for seed in SEEDS[:4]]
    aucs = pd.DataFrame(run_cases("safeguards_units", estimate_aucs_by_unit, cases)).T
    print_table("Held-out AUC in each unit", aucs.groupby(level=0).mean(), 3)


def measure_batch_cost(seed: int) -> dict[str, float]:
    table, _ = sample_metabric(120, seed, "grade_3")
    with_batch = table.assign(batch=np.random.default_rng(seed).integers(1, 4, len(table)))
    plain, detected = save_and_read(table), save_and_read(with_batch)
    expected = estimate_auc(plain)
    return {
        "batch chosen": detected.batch_name is not None,
        "by default": estimate_auc(detected) - expected,
        "batch named": estimate_auc(save_and_read(with_batch, batch="batch")) - expected,
        "another seed": estimate_auc(plain, rng=1) - expected,
    }


def report_batch_cost() -> None:
    changes = pd.DataFrame(run_cases("safeguards_batches", measure_batch_cost, zip(SEEDS)).values())
    summary = pd.DataFrame({"mean": changes.mean(), "mean absolute": changes.abs().mean()})
    print_table("Change in AUC from a random batch column", summary, 3)


def report_metabric() -> None:
    table, sheet = sample_metabric(200, 0, "cancer_death_by_5y")
    metadata = {"row": range(1, 201), "age": sheet["age"], "survival_months": sheet["os_time"]}
    mixed = save_and_read(table.assign(**metadata))
    expected, actual = (ts.estimate(pilot, n_jobs=1) for pilot in (save_and_read(table), mixed))
    is_same = expected.table.equals(actual.table) and expected.sizes().equals(actual.sizes())
    leaky_auc = estimate_auc(save_and_read(table.assign(**metadata), include=list(metadata)))
    print(f"\nMETABRIC with clinical columns gives the result of the genes alone: {is_same}")
    print(f"AUC {actual.table.auc.iloc[-1]:.3f}; with them included, {leaky_auc:.3f}", *mixed.notes)


def estimate_aucs_by_imputation(source: str, mechanism: str, seed: int) -> dict[str, float]:
    rng = np.random.default_rng(seed)
    if source == "METABRIC":
        table, _ = sample_metabric(100, seed, "er_ihc_positive")
        y, x = table.pop("label").to_numpy(), table.to_numpy()
    else:
        y = np.arange(100) % 2
        x = rng.normal(rng.normal(0, 1.5, 300), size=(100, 300))
        x[:, :8] += y[:, None] - x[:, :8].mean(axis=0) - 1
    uniforms = rng.random(x.shape)
    missing_mask = {
        "one limit": x < np.quantile(x, 0.3),
        "a limit each": x < np.quantile(x, 0.4, axis=0),
        "soft limit": x + rng.normal(0, 0.5, x.shape) < np.quantile(x, 0.3),
        "one class": (np.arange(x.shape[1]) < 5) & (y[:, None] == 0) & (uniforms < 0.8),
        "at random": uniforms < 0.2,
    }[mechanism]
    table = pd.DataFrame(np.where(missing_mask, np.nan, x)[:, ~missing_mask.all(axis=0)])
    return {
        "default": estimate_auc(ts.Pilot(table, y, missing="impute")),
        "imputed low": estimate_auc(ts.Pilot(table.fillna(table.min() - 1), y)),
        "median": estimate_auc(ts.Pilot(table.fillna(table.median()), y)),
    }


def report_imputation() -> None:
    cases = [
        (source, mechanism, seed)
        for source in ("simulated", "METABRIC")
        for mechanism in MISSING_MECHANISMS
        for seed in SEEDS[:4]
    ]
    aucs = pd.DataFrame(run_cases("safeguards_imputation", estimate_aucs_by_imputation, cases)).T
    print_table("Held-out AUC with missing values", aucs.groupby(level=[0, 1]).mean(), 3)


def detect_limits(name: str, n: int) -> dict[str, float]:
    """Return which mechanisms are imputed low in a real table of standardised features."""
    rng = np.random.default_rng(n)
    table = load_cohort(name, n, seed=n)
    x = np.log2(table + 1) if "counts" in name else table
    x = x.loc[:, x.nunique() > n / 2].to_numpy()  # where most values tie, the median is low too
    if x.shape[1] < 50:
        return {}
    x = (x - x.mean(axis=0)) / x.std(axis=0)
    missing_masks = {
        "soft limit": x + rng.normal(0, 0.5, x.shape) < -0.6,
        "very soft limit": x + rng.normal(0, 1, x.shape) < -1.2,
        "at random": rng.random(x.shape) < 0.3,
        "low-quality samples": rng.random(x.shape) < rng.uniform(0.05, 0.45, (n, 1)),
        "whole runs": (rng.random((6, x.shape[1])) < 0.2)[np.arange(n) % 6],
    }
    detections = {}
    for mechanism, mask in missing_masks.items():
        pilot = ts.Pilot(np.where(mask, np.nan, x), np.arange(n) % 2, missing="impute")
        codes = [note.code for note in pilot.diagnostics]
        detections[mechanism] = float("undetected_imputed" in codes)
    return detections


def report_limits() -> None:
    cases = [(name, n) for name in list_cohorts("data", "cohorts") for n in (30, 60)]
    detections = pd.DataFrame(run_cases("safeguards_limits", detect_limits, cases).values())
    print_table("Standardised real tables that were imputed low", detections.agg(["sum", "count"]))


def measure_depth_effect(
    level: float, fractional_rate: float, effect: float, seed: int
) -> dict[str, float]:
    """Sequence cases twice as deep as controls, in which the median gene has `level` reads."""
    rng = np.random.default_rng(seed)
    y = np.arange(80) % 2
    means = rng.lognormal(np.log(level), 2, 1000) * np.ones((80, 1))
    means[:, :10] *= np.exp(effect * y[:, None])
    results = {}
    for name, depths in {"equal depths": np.ones(80), "cases deeper": 1 + y}.items():
        x = rng.negative_binomial(10, 10 / (10 + depths[:, None] * means)).astype(float)
        x *= np.where(rng.random(x.shape) < fractional_rate, rng.uniform(0.9, 1.1, x.shape), 1)
        fit = ts.estimate(ts.Pilot(x, y), n_repeats=3, n_jobs=1)
        results[f"{name}: AUC"] = fit.table.auc.iloc[-1]
        results[f"{name}: signal"] = float(fit.adequacy[0].verdict == "pass")
    return results


def report_depth() -> None:
    designs = [(20, 0.3, 0), (20, 1, 0), (3, 0, 0), (20, 0, 0.5)]
    cases = [(*design, seed) for design in designs for seed in SEEDS[:20]]
    results = pd.DataFrame(run_cases("safeguards_depth", measure_depth_effect, cases)).T
    heading = "Unequal depths, by median reads, rate of fractional counts and log fold change"
    print_table(heading, results.groupby(level=[0, 1, 2]).mean(), 3)


STUDIES = {
    "columns": report_dropped_features,
    "kinds": report_kinds,
    "units": report_units,
    "batches": report_batch_cost,
    "metabric": report_metabric,
    "missing": report_imputation,
    "limits": report_limits,
    "depth": report_depth,
}

if __name__ == "__main__":
    for study in sys.argv[1:] or STUDIES:
        STUDIES[study]()
