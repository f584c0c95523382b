"""Deterministic points for integrating over a standard normal distribution. They need no seed."""

import numpy as np
from scipy.special import ndtri

from trainsize.arrays import Array

GRID = np.linspace(-6, 6, 600)
GRID_STEP = GRID[1] - GRID[0]
GRID_MASS = np.exp(-(GRID**2) / 2) / np.exp(-(GRID**2) / 2).sum()

LATTICE_SIZE = 200
# A stride and an offset for each source of error, chosen so that no two are correlated.
LATTICE_GENERATORS = {
    "level": (1, 0),
    "gain": (59, 31),
    "tail": (89, 113),
    "covariates": (29, 182),
    "calibration": (83, 70),
    "spread": (81, 126),
}
PRIMES = (2, 3, 5, 7, 11, 13, 17, 19, 23, 29, 31, 37, 41, 43, 47, 53, 59, 61, 67, 71)


def draw_lattice_normals(source: str) -> Array:
    """Return `LATTICE_SIZE` normal quantiles, in the order of that `source` of error."""
    stride, offset = LATTICE_GENERATORS[source]
    points = (np.arange(LATTICE_SIZE) * stride + offset) % LATTICE_SIZE
    return ndtri((points + 0.5) / LATTICE_SIZE)


def draw_curve_errors(source: str) -> Array:
    """Return 0 for a curve's point estimate, and then a normal error for each of its draws."""
    return np.append(0, draw_lattice_normals(source))


def draw_richtmyer_normals(dimension_count: int, point_count: int) -> Array:
    """Return (dimension_count, point_count) normal quantiles, ordered by Richtmyer's sequence."""
    fractions = np.outer(np.sqrt(PRIMES[:dimension_count]), np.arange(1, point_count + 1)) % 1
    ranks = fractions.argsort(axis=1).argsort(axis=1)
    return ndtri((ranks + 0.5) / point_count)
