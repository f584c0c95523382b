"""Classification of values, and the transformation of each kind."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import trainsize as ts
from synthetic_pilots import (
    N,
    Y,
    compute_mean_difference_auc,
    draw_counts,
    draw_noise,
    estimate_auc,
    get_note_values,
    make_gene_frame,
    read_with_sheet,
)
from trainsize.preprocessing import value_kinds
from trainsize.preprocessing.value_kinds import classify_values

RNG = np.random.default_rng(0)
X = RNG.normal(size=(40, 60))
COUNTS = RNG.negative_binomial(
    3, 3 / (3 + RNG.lognormal(3, 2.5, 3000) * RNG.lognormal(0, 0.5, (40, 1)))
)


def get_value_notes(pilot):
    return [note for note in pilot.diagnostics if not note.code.startswith("case_class_")]


@pytest.mark.r
def test_counts_match_edger(run_r):
    kept = COUNTS[:, ts.Pilot(COUNTS, Y[:40]).features.astype(int)]
    assert 2000 < kept.shape[1] < 3000
    expected = run_r(
        "result <- edgeR::cpm(edgeR::calcNormFactors(edgeR::DGEList(x)), log = TRUE)", x=kept.T
    )
    assert ts.Pilot(COUNTS, Y[:40]).x.ravel() == pytest.approx(expected, abs=1e-6)


def test_unlogged_values_are_logged():
    tpm = 1e6 * COUNTS / COUNTS.sum(axis=1, keepdims=True)
    assert ts.Pilot(tpm, Y[:40]).x == pytest.approx(np.log2(tpm + 1))
    assert np.array_equal(ts.Pilot(tpm, Y[:40], scale="none").x, tpm)


@pytest.mark.parametrize(
    "x",
    [
        X,
        8 + 2 * X,
        1000 * X,
        np.log2(COUNTS + 1),
        RNG.binomial(2, 0.2, X.shape),
        RNG.beta(0.3, 0.3, X.shape),
    ],
)
def test_logged_standardised_genotype_and_methylation_values_are_unchanged(x):
    pilot = ts.Pilot(x, Y[:40])
    assert np.array_equal(pilot.x, x)
    assert not get_value_notes(pilot)


def test_scale_paper_floors_logs_and_keeps_500_features():
    logged = np.log(np.maximum(COUNTS, 1.5))
    top = np.sort(np.argsort(logged.var(axis=0))[-500:])
    assert ts.Pilot(COUNTS, Y[:40], scale="paper").x == pytest.approx(logged[:, top])


@pytest.mark.parametrize("p", [10, 25])
def test_small_panel_is_not_normalised_when_rounded(p):
    x = np.exp(5 + 0.5 * (draw_noise(p) + 0.7 * Y[:, None]))
    exact, rounded = read_with_sheet(x), read_with_sheet(x.round())
    assert rounded.x == pytest.approx(exact.x, rel=0.01)
    assert estimate_auc(rounded) > 0.8


def test_declared_counts_are_normalised_with_few_genes(tmp_path):
    x = draw_counts(12, depth=1 + Y[:, None]) + 0.25
    read_with_sheet(x)
    for sample, reads in make_gene_frame(x).iterrows():
        (tmp_path / "salmon" / sample).mkdir(parents=True)
        table = pd.DataFrame({"Length": 900, "EffectiveLength": 700, "TPM": 1, "NumReads": reads})
        table.rename_axis("Name").to_csv(f"salmon/{sample}/quant.sf", sep="\t")
    pilot = ts.read_pilot("salmon", "sheet.csv", label="status")
    assert pilot.x == pytest.approx(ts.Pilot(x, Y, scale="counts").x)


def test_one_large_feature_does_not_make_signed_values_unlogged():
    x = draw_noise(p=50)
    x[:, 0] += 30 * Y
    assert np.array_equal(ts.Pilot(x, Y).x, x)


def test_background_subtracted_intensities_are_logged():
    x = np.exp(4 + 2 * draw_noise(300, n=1)) * np.exp(
        draw_noise(300, seed=1) / 3
    ) + 40 * draw_noise(300, seed=2)
    assert np.mean(x < 0) > 0.15
    assert get_note_values(ts.Pilot(x, Y), "negative_values_clipped")


def draw_taxa(p, seed=0):
    """Return 160 samples of sparse counts, in which ten taxa are more abundant in cases."""
    rng = np.random.default_rng(seed)
    levels = rng.normal(0, 2, p)
    levels[:10] = 1
    logs = levels + 1.8 * rng.normal(size=(2 * N, p))
    logs[:, :10] += 1.6 * np.tile(Y, 2)[:, None]
    abundances = np.exp(logs)
    return rng.multinomial(
        rng.integers(8000, 20000, 2 * N), abundances / abundances.sum(axis=1)[:, None]
    )


@pytest.mark.parametrize("p", [20, 60, 300])
@pytest.mark.parametrize("total", [1, 100])
@pytest.mark.parametrize("is_filtered", [False, True])
def test_taxa_give_about_the_same_auc_in_any_unit(p, total, is_filtered):
    counts, y = draw_taxa(p), np.tile(Y, 2)
    abundances = (total * counts / counts.sum(axis=1, keepdims=True)).round(6)
    columns = slice(int(0.7 * p) if is_filtered else p)
    expected = compute_mean_difference_auc(ts.Pilot(counts[:, columns], y))
    assert expected > 0.75
    actual = compute_mean_difference_auc(ts.Pilot(abundances[:, columns], y))
    assert actual == pytest.approx(expected, abs=0.04)


@pytest.mark.parametrize("total", [1, 100])
def test_proportions_of_rarefied_counts_give_the_log_cpm_of_the_counts(total):
    rng = np.random.default_rng(0)
    abundances = rng.lognormal(0, 1.5, 200)
    counts = rng.multinomial(20_000, abundances / abundances.sum(), N)
    expected = ts.Pilot(counts, Y).x
    assert ts.Pilot(total * counts / 20_000, Y).x == pytest.approx(expected, abs=0.05)


@pytest.mark.parametrize("p", [40, 150, 1000])
@pytest.mark.parametrize(
    ("centre", "spread"), [(0, 2.5), (0, 0.5), (-1.5, 0.7), (-2.5, 0.5), (2, 1)]
)
def test_methylation_is_unchanged_as_fractions_percentages_or_whole_percentages(p, centre, spread):
    betas = expit(
        centre + spread * draw_noise(p, seed=1, n=1) + 0.4 * draw_noise(p) + 0.2 * Y[:, None]
    )
    for x in betas, 100 * betas, (100 * betas).round():
        assert np.array_equal(ts.Pilot(x, Y).x, x)


SKEWED_BUT_FINAL = {
    "log2 FPKM": lambda rng: np.log2(1 + np.exp(rng.normal(-2, 3, 500) + draw_noise(500))),
    "log1p of cells": lambda rng: np.log1p(0.7 * rng.poisson(rng.lognormal(-1, 2, 500), (N, 500))),
    "unmethylated islands": lambda rng: rng.beta(0.5, 12, (N, 60)),
    "rare dosages": lambda rng: np.abs(rng.binomial(2, 0.05, (N, 100)) - abs(draw_noise()) / 99),
}


@pytest.mark.parametrize("name", SKEWED_BUT_FINAL)
def test_skewed_values_without_multiplicative_noise_are_not_logged(name):
    x = SKEWED_BUT_FINAL[name](np.random.default_rng(1))
    assert np.array_equal(ts.Pilot(x, Y).x, x)


def draw_intensities(p, level, seed=0):
    """Return log-normal intensities, all of which are higher in cases."""
    return np.exp(
        level + draw_noise(p, seed + 1, n=1) + 0.5 * draw_noise(p, seed) + 0.15 * Y[:, None]
    )


@pytest.mark.parametrize("p", [40, 80, 400])
@pytest.mark.parametrize("level", [6, 9, 14])
def test_rounding_does_not_change_intensities(p, level):
    x = draw_intensities(p, level)
    assert ts.Pilot(x.round(), Y).x == pytest.approx(ts.Pilot(x, Y).x, abs=0.15)


@pytest.mark.parametrize("factor", [1e-6, 1e-3, 1e3])
@pytest.mark.parametrize("zero_fraction", [0, 0.1])
def test_unit_of_intensities_only_shifts_their_logs(factor, zero_fraction):
    x = draw_intensities(80, 9)
    x[x < np.quantile(x, zero_fraction)] = 0
    x = x[:, x.any(axis=0)]
    original, rescaled = ts.Pilot(x, Y).x, ts.Pilot(factor * x, Y).x
    assert min(np.corrcoef(a, b)[0, 1] for a, b in zip(original.T, rescaled.T, strict=True)) > 0.98


@pytest.mark.parametrize("p", [40, 300])
@pytest.mark.parametrize("size", [2, 20])
@pytest.mark.parametrize("level", [0.5, 3, 5])
def test_negative_binomial_values_are_counts(p, size, level):
    rng = np.random.default_rng(0)
    means = rng.lognormal(level, 1.2, p) * rng.lognormal(0, 0.3, (N, 1))
    x = rng.negative_binomial(size, size / (size + means)).astype(float)
    assert classify_values(x, None, None) == "counts"


@pytest.mark.parametrize(
    ("name", "transform", "expected"),
    [
        ("data/fly_counts", np.asarray, "counts"),
        ("data/pbmc_cd8_counts", np.asarray, "counts"),
        ("clinical_cohorts/tcga_pancancer_mirna_counts", np.asarray, "counts"),
        ("cohorts/crc_16s_baxter", lambda x: (10 ** (x + 4) - 1).round(), "counts"),
        ("cohorts/crc_shotgun", lambda x: 100 * (10**x - 1e-6).clip(0), "relative_abundances"),
        ("cohorts/tcga_prad_mirna", np.asarray, "logged"),
        ("cohorts/metabolome_pivus", np.asarray, "logged"),
        ("cohorts/metabolome_pivus", lambda x: (2**x).round(), "intensities"),
        ("clinical_cohorts/cancerseek_proteins", lambda x: (2**x).round(), "intensities"),
        ("clinical_cohorts/methylation_age_hannum", np.asarray, "proportions"),
        ("clinical_cohorts/methylation_age_hannum", lambda x: (100 * x).round(), "percentages"),
        ("clinical_cohorts/mds_cytogenetics", np.asarray, "genotypes"),
    ],
)
def test_real_pilots_are_classified(shared, name, transform, expected):
    cohort = np.load(shared / f"{name}.npz")
    x = cohort["x" if "x" in cohort else "counts"]
    for n in 30, 100:
        rows = np.random.default_rng(n).choice(len(x), n, replace=False)
        assert classify_values(transform(x[rows].astype(float)), None, None) == expected


@pytest.mark.parametrize("scale", value_kinds.RECIPES)
def test_every_recipe_is_a_valid_scale(scale):
    assert np.isfinite(ts.Pilot(draw_counts(40), Y, scale=scale).x).all()


@pytest.mark.parametrize("mean", [15, 50, 5000])
def test_poisson_values_of_equal_depth_are_counts(mean):
    x = np.random.default_rng(0).poisson(mean, (40, 80)).astype(float)
    assert classify_values(x, None, None) == "counts"


def test_log_normal_counts_are_recognised_by_their_library_sizes():
    depths = np.exp(0.4 * draw_noise(1, seed=2))
    x = np.random.default_rng(0).poisson(depths * draw_intensities(60, 5.5))
    assert get_note_values(ts.Pilot(x, Y), "counts_logged")


def test_scale_overrides_the_classifier():
    x = draw_intensities(80, 9).round()
    assert get_note_values(ts.Pilot(x, Y, scale="counts"), "counts_logged")
    assert get_note_values(
        ts.Pilot(x, Y, scale="relative_abundances"), "relative_abundances_logged"
    )
    assert np.array_equal(ts.Pilot(x, Y, scale="logged").x, x)
    assert np.array_equal(ts.Pilot(x / 1e6, Y, scale="linear").x, np.log2(x / 1e6 + 1))


@pytest.mark.parametrize("p", [31, 50, 90])
@pytest.mark.parametrize("seed", range(3))
def test_panel_of_high_counts_is_counts(p, seed):
    x, _ = ts.CountPopulation(n_features=p).draw_counts(40, seed)
    assert classify_values(x.astype(float), None, None) == "counts"


def test_rounded_panel_whose_markers_all_rise_is_not_counts():
    x = np.exp(9 + draw_noise(50, n=1) + 0.5 * draw_noise(50, seed=1) + 0.6 * Y[:, None])
    assert classify_values(x.round(), None, None) == "intensities"


@pytest.mark.parametrize("loading_sd", [0, 0.3])
def test_rounding_keeps_a_rise_in_every_marker_of_a_panel_with_low_values(loading_sd):
    levels = 5 + draw_noise(60, n=1) + loading_sd * draw_noise(1, seed=2) + 0.6 * Y[:, None]
    x = np.exp(levels + 0.5 * draw_noise(60, seed=1))
    assert ts.Pilot(x.round(), Y).x == pytest.approx(ts.Pilot(x, Y).x, abs=0.2)


def test_panel_of_counts_is_normalised_when_its_depth_follows_the_outcome():
    assert get_note_values(ts.Pilot(draw_counts(60, 1 + Y[:, None]), Y), "counts_logged")
