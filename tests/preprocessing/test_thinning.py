"""Normalisation and thinning where sequencing depth is associated with the outcome."""

import numpy as np
import pytest

import trainsize as ts
from synthetic_pilots import (
    N,
    Y,
    compute_mean_difference_auc,
    draw_counts,
    draw_noise,
    get_note_values,
    has_signal,
    read_with_sheet,
)


def draw_low_counts(depths, seed=0):
    rng = np.random.default_rng(seed)
    means = depths[:, None] * rng.lognormal(1, 2, 600)
    return rng.negative_binomial(10, 10 / (10 + means)).astype(float)


@pytest.mark.parametrize(("p", "fractional"), [(60, 0.2), (300, 0.6), (300, 1)])
def test_greater_depth_in_cases_gives_no_signal(p, fractional):
    rng = np.random.default_rng(1)
    x = draw_counts(p, depth=1 + Y[:, None]) + rng.random((N, p)) * (
        rng.random((N, p)) < fractional
    )
    assert has_signal(read_with_sheet(x, scale="linear"))
    assert not has_signal(read_with_sheet(x))


def test_imputed_values_carry_no_depth_signal():
    x = draw_counts(depth=1 + 3 * Y[:, None]) + 0.5
    x[np.random.default_rng(1).random(x.shape) < 0.2] = np.nan
    assert not has_signal(read_with_sheet(x))


@pytest.mark.parametrize("fractional", [0, 0.3, 1])
def test_low_count_genes_carry_no_depth_signal(fractional):
    y, rng = np.arange(400) % 2, np.random.default_rng(1)
    x = draw_low_counts(1.0 + 2 * y)
    x *= np.where(rng.random(x.shape) < fractional, rng.uniform(0.9, 1.1, x.shape), 1)
    pilot = ts.Pilot(x, y)
    assert get_note_values(pilot, "counts_thinned")
    assert compute_mean_difference_auc(pilot) == pytest.approx(0.5, abs=0.12)


def test_thinning_preserves_fold_changes_in_any_sample_order():
    x = draw_low_counts(1.0 + Y)
    top_columns = x.sum(axis=0).argsort()[-10:]
    x[np.ix_(Y == 1, top_columns)] *= 3
    pilot = ts.Pilot(x, Y)
    values = pilot.x[:, np.isin(pilot.features.astype(int), top_columns)]
    assert get_note_values(pilot, "counts_thinned")
    assert values[Y == 1].mean() - values[Y == 0].mean() == pytest.approx(np.log2(3), abs=0.15)
    assert ts.Pilot(x[::-1], Y[::-1]).x[::-1] == pytest.approx(pilot.x)


@pytest.mark.parametrize("outcome", ["binary", "multiclass", "continuous", "survival"])
def test_counts_are_thinned_only_if_depth_is_associated_with_outcome(outcome):
    score = np.linspace(0, 1, N)
    y = {
        "binary": score > 0.5,
        "multiclass": np.digitize(score, [0.3, 0.6]),
        "continuous": score,
        "survival": ts.Survival(score, np.arange(N) % 3 > 0),
    }[outcome]
    assert get_note_values(
        ts.Pilot(draw_low_counts(1 + score), y, outcome=outcome), "counts_thinned"
    )
    assert not get_note_values(
        ts.Pilot(draw_low_counts(1.0 + Y), y, outcome=outcome), "counts_thinned"
    )


def test_values_not_in_read_units_are_never_thinned():
    fpkm = draw_low_counts(1.0 + Y) / np.random.default_rng(0).lognormal(1, 1, 600)
    pilot = ts.Pilot(fpkm * np.exp(draw_noise(p=600) / 99) + 0.01, Y)
    assert get_note_values(pilot, "intensities_normalised_and_logged")
    assert not get_note_values(pilot, "counts_thinned")


@pytest.mark.parametrize("depth_spread", [0, 0.02, 0.3])
@pytest.mark.parametrize("p", [60, 600])
def test_bloom_at_matched_depth_is_not_thinned(p, depth_spread):
    rng = np.random.default_rng(0)
    abundances = rng.lognormal(0, 2, p) * np.exp(draw_noise(p) / 2)
    abundances[Y == 1, :2] = abundances.sum(axis=1)[Y == 1, None]
    depths = (3000 * np.exp(depth_spread * rng.normal(size=N))).astype(int)
    pilot = ts.Pilot(rng.multinomial(depths, abundances / abundances.sum(axis=1)[:, None]), Y)
    assert get_note_values(pilot, "counts_logged")
    assert not get_note_values(pilot, "counts_thinned")


def test_bloom_at_greater_depth_is_thinned():
    x = draw_low_counts(1.0 + 2 * Y)
    x[Y == 1, :2] = x.sum(axis=1)[Y == 1, None] // 4
    assert get_note_values(ts.Pilot(x, Y), "counts_thinned")
