"""Measure how often confounded noise gets a size, and how often a real signal loses its size.

Arguments: `noise`, `sheets` or `renamed`, or none for all; `--first-seed N` draws other pilots.
"""

import argparse
import string
from functools import cache, partial

import anndata
import numpy as np
import pandas as pd
from scipy.special import expit

import trainsize as ts
from studies.harness import print_table, require_data_file, run_cases

SAMPLE_COUNT, FEATURE_COUNT = 100, 400
NOISE_PILOT_COUNT = 40
PLAIN_PILOT_COUNT = 200
REAL_PILOTS_PER_COHORT = 8
POOLED_PILOT_COUNT = 20


def draw_name(rng):
    return "".join(rng.choice(list(string.ascii_letters), rng.integers(4, 9)))


def draw_labels(rng, n=SAMPLE_COUNT):
    return rng.permutation(n) % 2


def draw_noise(rng, n=SAMPLE_COUNT):
    return rng.normal(size=(n, FEATURE_COUNT))


def draw_batches(rng, y, agreement):
    """Put exactly the fraction `agreement` of each class in the batch of its own number."""
    batches = y.copy()
    for label in (0, 1):
        rows = rng.permutation(np.flatnonzero(y == label))
        batches[rows[round(agreement * len(rows)) :]] = 1 - label
    return batches


# Each generator returns the values, the labels and one column of the sheet, or else the row ids.


def draw_plain_noise(rng):
    return draw_noise(rng), draw_labels(rng), rng.integers(4, size=SAMPLE_COUNT)


def draw_batch_effect(rng, agreement=0.85, levels=None):
    y = draw_labels(rng)
    batches = draw_batches(rng, y, agreement)
    levels = levels or [draw_name(rng), draw_name(rng)]
    return draw_noise(rng) + 0.7 * draw_noise(rng, 2)[batches], y, np.array(levels)[batches]


def draw_small_batches(rng, count=25):
    batches = rng.permutation(SAMPLE_COUNT) % count
    y = (rng.random(SAMPLE_COUNT) < np.where(batches % 2, 0.85, 0.15)).astype(int)
    x = (
        draw_noise(rng)
        + 0.7 * draw_noise(rng, 2)[batches % 2]
        + 0.3 * draw_noise(rng, count)[batches]
    )
    return x, y, np.char.add("plate", batches.astype(str))


def draw_drift(rng):
    order = rng.permutation(SAMPLE_COUNT)
    y = (rng.random(SAMPLE_COUNT) < expit(7 * (order / SAMPLE_COUNT - 0.5))).astype(int)
    return draw_noise(rng) + np.outer(2 * order / SAMPLE_COUNT, draw_noise(rng, 1)), y, order + 1


def draw_subjects(rng, count=25, size=4, noise_sd=1.5):
    subjects = rng.permutation(count * size) // size
    x = draw_noise(rng, count)[subjects] + noise_sd * draw_noise(rng, count * size)
    ids = rng.choice(9000, count, replace=False) + 1000
    column = ids if rng.random() < 0.5 else np.char.add(draw_name(rng), ids.astype(str))
    return x, draw_labels(rng, count)[subjects], column[subjects]


def draw_replicates(rng):
    x, y, _ = draw_subjects(rng, 26, 5, noise_sd=0.4)
    return x, y, None


def draw_subjects_in_ids(rng):
    x, y, subjects = draw_subjects(rng, 30, 3)
    prefix = rng.choice(["GTEX-", "TCGA-AB-", f"{draw_name(rng)}_"])
    donors = pd.factorize(subjects)[0] + 1000
    return x, y, pd.Index([f"{prefix}{donor}-{k:03}" for k, donor in enumerate(donors)])


def draw_cells(rng, donor_count=26, cell_count=25):
    donors = np.repeat(np.arange(donor_count), cell_count)
    means = rng.lognormal(-1, 1, FEATURE_COUNT) * np.exp(0.4 * draw_noise(rng, donor_count))
    names = np.array([draw_name(rng) for _ in range(donor_count)])
    return rng.poisson(means[donors]), draw_labels(rng, donor_count)[donors], names[donors]


def draw_reads(rng, y, depths, abundance_sd):
    """Draw counts whose total depends on the class, and whose proportions do not."""
    abundances = rng.lognormal(0, abundance_sd, FEATURE_COUNT) * np.exp(0.3 * draw_noise(rng))
    totals = np.array(depths)[y] * rng.lognormal(0, 0.15, len(y))
    return rng.poisson(abundances / abundances.sum(axis=1, keepdims=True) * totals[:, None])


def draw_tpm(rng):
    y = draw_labels(rng)
    counts = draw_reads(rng, y, (250 * FEATURE_COUNT, 1000 * FEATURE_COUNT), 2.5)
    rates = counts / rng.lognormal(0.5, 0.6, FEATURE_COUNT)
    return 1e6 * rates / rates.sum(axis=1, keepdims=True), y, None


def draw_log_ratios(rng):
    y = draw_labels(rng)
    logged = np.log(draw_reads(rng, y, (10_000, 30_000), 2.5) + 1)
    return logged - logged.mean(axis=1, keepdims=True), y, None


def draw_detection_limits(rng):
    y = draw_labels(rng)
    x = rng.normal(22, 2, FEATURE_COUNT) + draw_noise(rng)
    return np.where(x < 19 + y[:, None], np.nan, x), y, None


GENERATORS = {
    "plain noise": draw_plain_noise,
    "batch, 85:15": draw_batch_effect,
    "batch of A and B": partial(draw_batch_effect, levels=["A", "B"]),
    "site called WT Sanger": partial(draw_batch_effect, levels=["WT Sanger", "Broad"]),
    "batch, 62:38": partial(draw_batch_effect, agreement=0.62),
    "drift": draw_drift,
    "4 samples a subject": draw_subjects,
    "5 replicates, no column": draw_replicates,
    "subjects in the ids": draw_subjects_in_ids,
    "cells": draw_cells,
    "TPM at two depths": draw_tpm,
    "log ratios at two depths": draw_log_ratios,
    "two detection limits": draw_detection_limits,
    "25 small batches": draw_small_batches,
}


def build_pilot(x, sheet, **options):
    adata = anndata.AnnData(x, sheet.set_axis(sheet.index.astype(str)))
    return ts.Pilot.from_anndata(adata, **options)


def draw_pilot(kind, seed, column_name=None, **options):
    """Draw a pilot with no biology, whose column has `column_name` or else a random one."""
    rng = np.random.default_rng([seed, list(GENERATORS).index(kind)])
    x, y, column = GENERATORS[kind](rng)
    sheet = pd.DataFrame({"status": np.where(y, "case", "control")})
    if isinstance(column, pd.Index):
        sheet.index = column
    elif column is not None:
        sheet[column_name or draw_name(rng)] = column
    return build_pilot(x, sheet, label="status", **options)


def summarise_estimate(pilot):
    try:
        fit = ts.estimate(pilot, n_jobs=1)
    except ts.InputError:
        return {"sized": False, "performance": np.nan, "codes": ["too few groups"], "columns": []}
    checks = [check for check in fit.adequacy if "confound" in check.code]
    metric = pilot.outcome.describe().primary_metric
    return {
        "sized": fit.reason is None,
        "performance": fit.table[metric].iloc[-1] if metric in fit.table else np.nan,
        "codes": [check.code for check in checks],
        "columns": [check.values.get("columns", pilot.batch_name) for check in checks],
        "group_count": int(pilot.groups.max()) + 1,
    }


def run_noise_pilot(kind, seed):
    unguarded = draw_pilot(kind, seed, group=False, batch=False)
    guarded = summarise_estimate(draw_pilot(kind, seed))["sized"]
    is_checked = seed % NOISE_PILOT_COUNT < 10 and kind != "plain noise"
    return guarded, summarise_estimate(unguarded)["sized"] if is_checked else np.nan


@cache
def load_cohort(name):
    sheet = pd.read_csv(require_data_file(f"{name}.csv"), index_col="sample")
    x = np.load(require_data_file(f"{name}.npz"))["x"]
    return x, sheet.loc[:, ~sheet.columns.str.startswith("made_")]


@cache
def list_real_outcomes():
    """Return each cohort's real outcomes, as the keywords that name their columns."""
    outcomes = {}
    for directory in ("cohorts", "clinical_cohorts"):
        curves = pd.read_csv(require_data_file(f"{directory}/curves.csv")).query("origin == 'real'")
        for row in curves.drop_duplicates(["cohort", "outcome"]).itertuples():
            options = {"label": row.outcome, "outcome": row.family}
            if row.family == "survival":
                options = {"time": f"{row.outcome}_time", "event": f"{row.outcome}_event"}
            outcomes.setdefault(f"{directory}/{row.cohort}", []).append(options)
    return outcomes


def subsample_cohort(name, options, rng):
    x, sheet = load_cohort(name)
    columns = [options[key] for key in ("label", "time", "event") if key in options]
    rows = rng.choice(np.flatnonzero(sheet[columns].notna().all(axis=1)), SAMPLE_COUNT, False)
    return x[rows].astype(float), sheet.iloc[rows]


def run_real_pilot(name, seed):
    rng = np.random.default_rng([seed, list(list_real_outcomes()).index(name)])
    options = rng.choice(list_real_outcomes()[name])
    x, sheet = subsample_cohort(name, options, rng)
    plain = summarise_estimate(build_pilot(x, sheet, group=False, batch=False, **options))
    checked = summarise_estimate(build_pilot(x, sheet, **options)) if plain["sized"] else {}
    return {"outcome": next(iter(options.values())), "plain": plain["performance"], **checked}


def run_pooled_pilot(name, column, seed):
    """Make the study predict a random label, with the column under its name and under none."""
    rng = np.random.default_rng(seed)
    x, sheet = load_cohort(name)
    rows = rng.choice(len(x), SAMPLE_COUNT, replace=False)
    studies = pd.factorize(sheet[column])[0][rows]
    is_case = rng.random(SAMPLE_COUNT) < np.where(studies % 2, 0.85, 0.15)
    named = pd.DataFrame({"case": is_case, column: sheet[column].to_numpy()[rows]})
    renamed = named.rename(columns={column: draw_name(rng)})
    sheets = {
        "omitted": named[["case"]],
        "named": named,
        "renamed": renamed,
        "renamed and recoded": renamed.assign(**{renamed.columns[1]: studies}),
    }
    return {
        key: summarise_estimate(build_pilot(x[rows].astype(float), values, label="case"))["sized"]
        for key, values in sheets.items()
    }


def report_noise(first_seed):
    cases = [
        (kind, first_seed + index)
        for kind in GENERATORS
        for index in range(PLAIN_PILOT_COUNT if kind == "plain noise" else NOISE_PILOT_COUNT)
    ]
    results = run_cases("confounded_noise", run_noise_pilot, cases)
    table = pd.DataFrame(results, index=["guarded", "unguarded"], dtype=float).T
    print_table(
        "Fraction of noise pilots with a size", table.groupby(level=0, sort=False).mean(), 3
    )


def report_sheets(first_seed):
    seeds = range(first_seed, first_seed + REAL_PILOTS_PER_COHORT)
    cases = [(name, seed) for name in list_real_outcomes() for seed in seeds]
    table = pd.DataFrame(run_cases("real_sheets", run_real_pilot, cases)).T.dropna(subset="sized")
    is_affected = (
        table.codes.map(bool) | (table.group_count < SAMPLE_COUNT) | ~table.sized.astype(bool)
    )
    print_table("Real pilots that a check affected", table[is_affected])
    print(f"{len(table) - table.sized.sum()} of {len(table)} pilots with a signal lost their size")


def report_renamed(first_seed):
    pooled = [("cohorts/crc_shotgun", "study"), ("cohorts/gut_shotgun_metaml", "study")]
    cases = [(*pair, first_seed + index) for pair in pooled for index in range(POOLED_PILOT_COUNT)]
    table = pd.DataFrame(run_cases("renamed_study", run_pooled_pilot, cases)).T
    print_table(f"Of {POOLED_PILOT_COUNT} pilots, those with a size", table.groupby(level=0).sum())


def main():
    reports = {"noise": report_noise, "sheets": report_sheets, "renamed": report_renamed}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="*", choices=reports)
    parser.add_argument("--first-seed", type=int, default=0)
    arguments = parser.parse_args()
    for study_name in arguments.studies or reports:
        reports[study_name](arguments.first_seed)


if __name__ == "__main__":
    from studies import confounders  # workers cannot unpickle the cached functions of __main__

    confounders.main()
