"""Builders of small synthetic pilots, shared by the tests of reading and preprocessing."""

import numpy as np
import pandas as pd
from scipy import stats

import trainsize as ts

N = 80
Y = np.arange(N) % 2
IDS = pd.Index([f"PT{k:03}" for k in range(N)], name="sample")
STATUS = np.where(Y, "case", "control")


def make_gene_frame(x):
    return pd.DataFrame(x, IDS).add_prefix("GN")


def read_with_sheet(x, columns=None, **options):
    """Save `x` with genes in rows, and a sample sheet, and read both."""
    make_gene_frame(x).T.to_csv("values.csv")
    pd.DataFrame({"status": STATUS, **(columns or {})}, IDS).to_csv("sheet.csv")
    return ts.read_pilot("values.csv", "sheet.csv", label="status", **options)


def read_single_table(x, columns=None, **options):
    make_gene_frame(x).assign(**{"status": STATUS, **(columns or {})}).to_csv("table.csv")
    return ts.read_pilot("table.csv", label="status", **options)


def estimate_quickly(pilot):
    return ts.estimate(pilot, n_repeats=3, n_jobs=1)


def estimate_auc(pilot):
    return estimate_quickly(pilot).table.auc.iloc[-1]


def has_signal(pilot):
    return estimate_quickly(pilot).adequacy[0].verdict == "pass"


def get_note_values(pilot, code):
    """Return the values of the pilot's diagnostics that have `code`."""
    return [note.values for note in pilot.diagnostics if note.code == code]


def draw_noise(p=100, seed=0, n=N):
    return np.random.default_rng(seed).normal(size=(n, p))


def draw_counts(p=300, depth=1.0, seed=0):
    rng = np.random.default_rng(seed)
    return rng.negative_binomial(20, 20 / (20 + depth * rng.lognormal(5, 1.2, p)), (N, p))


def draw_clinical_columns(seed=3):
    rng = np.random.default_rng(seed)
    return {
        "row": np.arange(1, N + 1),
        "follow_up_months": rng.exponential(30 + 50 * Y).round(1),
        "AgeAtDiagnosis": rng.normal(60, 10, N).round(),
        "batch": rng.integers(1, 4, N),
        "RIN": rng.normal(7 + Y, 0.7).round(1),
        "tumour size (mm)": rng.integers(5, 60, N),
    }


def draw_matrices_by_scale():
    """Return a matrix of 100 features on each common scale."""
    return {
        "z-scores": draw_noise().round(3),
        "logs": (np.linspace(4, 13, 100) + draw_noise()).round(4),
        "counts": draw_counts(100),
        "unlogged": (draw_counts(100) * np.exp(draw_noise() / 9)).round(2),
        "fractions": stats.beta(0.6, 0.6).ppf(stats.norm.cdf(draw_noise())).round(4),
    }


def compute_mean_difference_auc(pilot):
    """Return the held-out AUC of a difference of class means, which sums a trace in many genes."""
    deviations = pilot.x.std(axis=0)
    x, y = pilot.x / np.where(deviations > 0, deviations, 1), pilot.y
    half = len(y) // 2
    direction = x[:half][y[:half] == 1].mean(axis=0) - x[:half][y[:half] == 0].mean(axis=0)
    scores, y = x[half:] @ direction, y[half:]
    return np.mean(scores[y == 1][:, None] > scores[y == 0])
