"""Missing values: sentinel codes, detection limits, qPCR wells and random loss."""

import numpy as np
import pytest

import trainsize as ts
from synthetic_pilots import (
    STATUS,
    N,
    Y,
    draw_counts,
    draw_matrices_by_scale,
    draw_noise,
    estimate_auc,
    get_note_values,
    make_gene_frame,
    read_single_table,
    read_with_sheet,
)

MATRICES = draw_matrices_by_scale()


def draw_log_intensities(seed=0):
    """Return log2 intensities, of which eight are lower in controls."""
    levels = np.random.default_rng(seed).normal(22, 1.5, 150)
    levels[:8] = 21
    x = levels + draw_noise(150, seed + 1)
    x[:, :8] += 1.2 * Y[:, None]
    return x


def mask_one_class(x):
    return (np.arange(x.shape[1]) < 4) & (Y[:, None] == 0) & (draw_noise(x.shape[1], 5) < 1)


UNDETECTED = {
    "one limit": lambda x: x < 21.5,
    "a limit each": lambda x: x < np.quantile(x, 0.4, axis=0),
    "one class": mask_one_class,
}


@pytest.mark.parametrize(
    ("kind", "mark"), [*((kind, "") for kind in UNDETECTED), ("one limit", "<LOD")]
)
def test_censored_values_perform_as_well_as_low_imputation(kind, mark):
    x = draw_log_intensities()
    missing_mask = UNDETECTED[kind](x)
    low = np.where(missing_mask, x.min(axis=0, where=~missing_mask, initial=30) - 1, x)
    pilot = read_with_sheet(np.where(missing_mask, mark, (2**x).astype(str)))
    assert get_note_values(pilot, "undetected_imputed")
    assert estimate_auc(pilot) > estimate_auc(ts.Pilot(low, Y)) - 0.03


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("fraction", [0.02, 0.3])
def test_values_missing_at_random_take_the_median(seed, fraction):
    x = draw_log_intensities(seed) - 12
    x[np.random.default_rng(seed).random(x.shape) < fraction] = np.nan
    filled = np.where(np.isnan(x), np.nanmedian(x, axis=0), x)
    assert np.array_equal(read_with_sheet(x).x, filled)


@pytest.mark.parametrize("cohort", ["tcga_blca", "tcga_ov", "ccle_expression"])
def test_soft_limit_in_real_genes_is_distinguished_from_random_loss(shared, cohort):
    rng = np.random.default_rng(0)
    x = np.load(shared / f"cohorts/{cohort}.npz")["x"][:N, :300].astype(float)
    x = (x - x.mean(axis=0)) / x.std(axis=0)
    undetected, at_random = x + rng.normal(0, 0.5, x.shape) < -0.6, rng.random(x.shape) < 0.3
    for missing_mask, level in [(undetected, -1.5), (at_random, 0)]:
        filled = ts.Pilot(np.where(missing_mask, np.nan, x), Y, missing="impute").x
        assert filled.shape == x.shape
        assert filled[missing_mask].mean() == pytest.approx(level, abs=0.5)


def test_imputation_ignores_the_labels():
    x = np.where(mask_one_class(draw_log_intensities()), np.nan, draw_log_intensities())
    shuffled = np.random.default_rng(0).permutation(STATUS)
    assert np.array_equal(read_with_sheet(x).x, read_with_sheet(x, {"status": shuffled}).x)


def test_mostly_missing_feature_is_dropped_and_the_rest_take_the_median():
    x = draw_noise(60, n=40)
    x[:21, 0], x[17:22, 1] = np.nan, np.nan
    pilot = ts.Pilot(x, Y[:40], missing="impute")
    assert pilot.features[0] == "1"
    assert np.all(pilot.x[17:22, 0] == np.nanmedian(x[:, 1]))
    assert np.array_equal(pilot.x, ts.Pilot(x, np.arange(40) < 15, missing="impute").x)


@pytest.mark.parametrize("scale", MATRICES)
@pytest.mark.parametrize("code", [-999, -99, 9999])
def test_sentinels_are_missing(scale, code):
    missing_mask = np.random.default_rng(0).random((N, 100)) < 0.02
    pilot = read_single_table(np.where(missing_mask, code, MATRICES[scale]))
    assert get_note_values(pilot, "missing_code_replaced") == [
        {"count": missing_mask.sum(), "missing_code": code}
    ]
    assert np.array_equal(
        pilot.x, read_single_table(np.where(missing_mask, np.nan, MATRICES[scale])).x
    )


def test_count_of_999_is_not_a_sentinel():
    x = draw_counts()
    x[:3, 0] = 999
    assert not get_note_values(read_with_sheet(x), "missing_code_replaced")


@pytest.mark.parametrize("scattered", [0, 0.03])
def test_values_missing_from_whole_runs_take_the_median(scattered):
    rng = np.random.default_rng(0)
    missing_mask = (rng.random((8, 300)) < 0.2)[np.arange(N) // 10] | (
        rng.random((N, 300)) < scattered
    )
    x = np.where(missing_mask, np.nan, draw_noise(300) + draw_noise(p=1, seed=1))
    pilot = ts.Pilot(x, Y, missing="impute")
    x = x[:, pilot.features.astype(int)]
    assert np.array_equal(pilot.x, np.where(np.isnan(x), np.nanmedian(x, axis=0), x))


def test_soft_limit_is_found_among_weakly_correlated_features():
    x = draw_noise(n=40, p=1200) + 0.25 * draw_noise(n=40, p=1, seed=1) * np.sign(
        draw_noise(n=1, p=1200, seed=2)
    )
    missing_mask = x + 0.5 * draw_noise(n=40, p=1200, seed=3) < -0.6
    assert get_note_values(
        ts.Pilot(np.where(missing_mask, np.nan, x), Y[:40], missing="impute"), "undetected_imputed"
    )


def draw_ct_values(design, seed=0):
    """Return Ct values whose first five assays amplify later in controls, and the cycle limit."""
    low, high, marker_level, limit = {
        "wide range": (18, 32, 33.5, 35),
        "one level": (33, 33, 33.5, 35),
        "microfluidic": (9, 22, 23.5, 25),
    }[design]
    levels = np.random.default_rng(seed).uniform(low, high, 50)
    levels[:5] = marker_level
    x = levels + 1.2 * draw_noise(50, seed + 1)
    x[:, :5] += 1.2 * (1 - Y[:, None])
    return x.round(2), limit


@pytest.mark.parametrize("design", ["wide range", "one level", "microfluidic"])
@pytest.mark.parametrize("mark", ["ND", "Undetermined", "", 999, 40, 0])
def test_wells_that_never_amplified_are_imputed_above_the_highest_ct(design, mark):
    x, limit = draw_ct_values(design)
    cells = np.where(x > limit, np.array(mark, dtype=object), x)
    expected = np.where(x > limit, x[x <= limit].max() + 1, x)
    frame = make_gene_frame(cells).replace("", np.nan).infer_objects()
    missing = "impute" if mark == "" else "refuse"
    for pilot in (
        read_with_sheet(cells),
        read_single_table(cells),
        ts.Pilot(frame, Y, missing=missing),
    ):
        assert pilot.x == pytest.approx(expected)
        assert get_note_values(pilot, "undetected_ct_imputed")[0]["count"] == np.sum(x > limit)


def test_blank_ct_values_of_markers_that_are_off_in_one_class_are_imputed_high():
    x = np.linspace(30, 22, 40) + draw_noise(40)
    missing_mask = np.roll(mask_one_class(x), 15, axis=1)
    pilot = read_with_sheet(np.where(missing_mask, np.nan, x))
    assert pilot.x[missing_mask].min() > pilot.x[~missing_mask].max()


def test_censored_ct_values_keep_their_signal():
    x, limit = draw_ct_values("wide range")
    assert (
        estimate_auc(read_with_sheet(np.where(x > limit, 999, x)))
        > estimate_auc(ts.Pilot(x, Y)) - 0.03
    )


@pytest.mark.parametrize("code", [None, 40, 999])
def test_integer_ct_values_are_never_logged_or_normalised(code):
    x, limit = draw_ct_values("wide range")
    x = x.round()
    is_detected = (x <= limit) | (code is None)
    pilot = ts.Pilot(np.where(is_detected, x, code or 0), Y)
    assert np.array_equal(pilot.x, np.where(is_detected, x, limit + 1))


def test_undetected_delta_ct_values_are_imputed_high():
    x, limit = draw_ct_values("wide range")
    pilot = read_with_sheet(np.where(x > limit, "ND", (x - 25).round(2).astype(str)))
    assert pilot.x[x > limit].min() > pilot.x[x <= limit].max()


def test_blank_well_beside_marked_wells_takes_the_median():
    x, limit = draw_ct_values("wide range")
    cells = np.where(x > limit, "ND", x.astype(str))
    column = x.mean(axis=0).argmin()
    cells[0, column] = ""
    assert read_with_sheet(cells).x[0, column] == pytest.approx(np.median(x[1:, column]))


def test_feature_that_is_never_detected_is_kept_as_a_constant():
    cells = (2 ** draw_log_intensities()).astype(str)
    cells[:, 0] = "<LOD"
    pilot = read_with_sheet(cells)
    assert pilot.x.shape == cells.shape
    assert np.all(pilot.x[:, 0] == pilot.x[:, 1:].min())


def test_scale_ct_imputes_blanks_high_without_evidence():
    x = 20 + draw_noise(10)
    x[0, 0] = np.nan
    assert ts.Pilot(x, Y, scale="ct", missing="impute").x[0, 0] == np.nanmax(x) + 1


@pytest.mark.parametrize("level", [18, 22, 27, 30])
@pytest.mark.parametrize("mark", ["ND", ""])
def test_log_intensities_in_the_range_of_ct_are_imputed_low(level, mark):
    x = draw_log_intensities() + level - 22
    missing_mask = x < level - 2
    pilot = read_with_sheet(np.where(missing_mask, mark, x.astype(str)))
    assert get_note_values(pilot, "undetected_imputed")
    assert not get_note_values(pilot, "undetected_ct_imputed")


@pytest.mark.parametrize("seed", range(3))
def test_random_blanks_in_the_range_of_ct_take_the_median(seed):
    x = draw_log_intensities(seed) + 6
    x[np.random.default_rng(seed).random(x.shape) < 0.05] = np.nan
    expected = np.where(np.isnan(x), np.nanmedian(x, axis=0), x)
    assert np.array_equal(ts.Pilot(x, Y, missing="impute").x, expected)


def test_missing_genotypes_take_the_median_even_at_rare_variants():
    rng = np.random.default_rng(0)
    frequencies = np.linspace(0.05, 0.5, 200)
    x = rng.binomial(2, frequencies, (N, 200)).astype(float)
    x[rng.random(x.shape) < 0.3 - frequencies / 2] = np.nan
    expected = np.where(np.isnan(x), np.nanmedian(x, axis=0), x)
    assert np.array_equal(ts.Pilot(x, Y, missing="impute").x, expected)
