"""Builders of synthetic survival, continuous and multiclass pilots."""

import numpy as np

import trainsize as ts

FAMILIES = ("survival", "continuous", "multiclass")


def draw_outcome(family, signal, rng):
    """Draw outcomes driven by the first two columns of `signal`."""
    n, score = len(signal), signal[:, 0] + signal[:, 1]
    if family == "continuous":
        return score + rng.normal(size=n)
    if family == "multiclass":
        utilities = np.column_stack([2 * signal[:, :2], np.zeros(n)]) + rng.gumbel(size=(n, 3))
        return utilities.argmax(axis=1)
    time, end = rng.exponential(np.exp(-score)), rng.exponential(2, n)
    return np.column_stack([np.minimum(time, end), time < end])


def build_pilot(family, x, y, **options):
    return ts.Pilot(x, ts.Survival(*y.T) if family == "survival" else y, outcome=family, **options)


def estimate_quickly(pilot, **options):
    return ts.estimate(pilot, **{"n_repeats": 2, "n_jobs": 1, **options})


def get_note(pilot, code):
    (note,) = (note for note in pilot.diagnostics if note.code == code)
    return note
