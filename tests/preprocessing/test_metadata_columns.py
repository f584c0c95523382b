"""Telling clinical and clerical columns from features."""

import anndata
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import trainsize as ts
from synthetic_pilots import (
    IDS,
    STATUS,
    N,
    Y,
    draw_clinical_columns,
    draw_matrices_by_scale,
    draw_noise,
    estimate_quickly,
    get_note_values,
    make_gene_frame,
    read_single_table,
    read_with_sheet,
)

MATRICES = draw_matrices_by_scale()


def get_excluded_columns(pilot):
    return {
        name
        for values in get_note_values(pilot, "metadata_columns_excluded")
        for name in values["columns"]
    }


@pytest.mark.parametrize("scale", MATRICES)
def test_metadata_columns_are_excluded_and_named(scale):
    pilot, alone = (
        read_single_table(MATRICES[scale], draw_clinical_columns()),
        ts.Pilot(MATRICES[scale], Y),
    )
    assert np.array_equal(pilot.x, alone.x)
    assert np.array_equal(pilot.groups, alone.groups)
    assert get_excluded_columns(pilot) == set(draw_clinical_columns())


@pytest.mark.parametrize("scale", MATRICES)
def test_metadata_columns_are_found_by_values_under_unknown_names(scale):
    columns = {f"V{k}": values for k, values in enumerate(draw_clinical_columns().values())}
    if scale == "counts":  # an age or a size in whole numbers could be a gene's counts
        del columns["V2"], columns["V5"]
    assert np.array_equal(
        read_single_table(MATRICES[scale], columns).x, ts.Pilot(MATRICES[scale], Y).x
    )


def test_genes_with_clinical_sounding_names_are_kept():
    names = ["BMI1", "RIN1", "OS9", "EFS", "ID1", "AGER", "Bmi-1", "survival motor neuron", "run"]
    frame = pd.DataFrame(draw_noise(len(names)), columns=names)
    assert list(ts.Pilot(frame, Y).features) == names


def test_exclude_and_include_apply_to_every_input_type():
    frame = make_gene_frame(draw_noise(20)).assign(age=draw_clinical_columns()["AgeAtDiagnosis"])
    options = {"exclude": ["GN0", "gn1"], "include": "age"}
    adata = anndata.AnnData(frame, pd.DataFrame({"status": STATUS}, IDS))
    for pilot in (
        read_single_table(draw_noise(20), {"age": frame["age"]}, **options),
        ts.Pilot(frame.assign(town="Leeds"), Y, **options),
        ts.Pilot.from_anndata(adata, "status", **options),
    ):
        assert list(pilot.features) == list(frame.columns[2:])
    with pytest.raises(ts.InputError, match="`exclude` names 'GN99'"):
        ts.Pilot(frame, Y, exclude="GN99")


def test_array_with_scale_none_is_unchanged():
    x = np.column_stack([draw_noise(), np.arange(N)])
    x[0, 0] = -999
    assert np.array_equal(ts.Pilot(x, Y, scale="none").x, x)
    assert ts.Pilot(x, Y).x.shape[1] == 100


def test_metabric_result_is_unchanged_by_clinical_columns(shared):
    cohort = np.load(shared / "cohorts/metabric_full.npz")
    sheet = pd.read_csv(shared / "cohorts/metabric_full.csv")[:150]
    table = pd.DataFrame(cohort["x"][:150].astype(float), columns=cohort["features"])
    table["dead"] = sheet["os_event"]
    table.to_csv("genes.csv", index=False)
    extra = {"n": range(1, 151), "age": sheet["age"], "survival_months": sheet["os_time"]}
    table.assign(**extra).to_csv("all.csv", index=False)
    mixed, alone = (ts.read_pilot(name, label="dead") for name in ("all.csv", "genes.csv"))
    assert estimate_quickly(mixed).table.equals(estimate_quickly(alone).table)
    assert get_excluded_columns(mixed) == set(extra)


def draw_methylation_panel(marker_count):
    logits = -3 + 0.3 * draw_noise(200)
    logits[:, :marker_count] += 3.5 + 0.3 * Y[:, None]
    return expit(logits)


def draw_dosages_among_calls(dosage_count):
    calls = np.random.default_rng(0).binomial(2, 0.3, (N, 200)).astype(float)
    calls[:, :dosage_count] += 0.1 * draw_noise(dosage_count)
    return calls.clip(0, 2).round(3)


def draw_genes_beside_betas(gene_count, decimals=4):
    genes = np.linspace(3, 12, gene_count) + draw_noise(gene_count, seed=1)
    return np.hstack([genes.round(decimals), expit(draw_noise(300)).round(4)])


HETEROGENEOUS = {
    "3 markers": draw_methylation_panel(3),
    "10 markers": draw_methylation_panel(10).round(3),
    "40 markers": draw_methylation_panel(40).round(3),
    "markers in percent": (100 * draw_methylation_panel(10)).round(1),
    "markers in whole percent": (100 * draw_methylation_panel(10)).round(),
    "100 genes beside betas": draw_genes_beside_betas(100),
    "100 rounded genes beside betas": draw_genes_beside_betas(100, decimals=2),
    "10 genes beside betas": draw_genes_beside_betas(10),
    "dosages among calls": draw_dosages_among_calls(8),
    "calls among dosages": draw_dosages_among_calls(190),
}


@pytest.mark.parametrize("name", HETEROGENEOUS)
def test_heterogeneous_features_give_the_same_pilot_in_either_orientation(name):
    x = HETEROGENEOUS[name]
    frame, y = make_gene_frame(x), pd.Series(Y, IDS)
    for pilot in read_with_sheet(x), read_single_table(x), ts.Pilot(frame, y), ts.Pilot(frame.T, y):
        assert pilot.x == pytest.approx(x)


@pytest.mark.parametrize("name", [name for name in HETEROGENEOUS if "whole" not in name])
def test_metadata_columns_are_found_among_heterogeneous_features(name):
    clinical = draw_clinical_columns()
    columns = {
        "V1": clinical["row"],
        "V2": clinical["follow_up_months"],
        "V3": clinical["AgeAtDiagnosis"],
    }
    pilot = ts.Pilot(make_gene_frame(HETEROGENEOUS[name]).assign(**columns), Y)
    assert get_excluded_columns(pilot) == set(columns)


@pytest.mark.parametrize("scale", ["z-scores", "logs", "fractions"])
def test_unrounded_follow_up_is_found_under_a_name_like_the_genes(scale):
    follow_up = np.random.default_rng(0).exponential(60, N)
    pilot = ts.Pilot(make_gene_frame(np.column_stack([MATRICES[scale], follow_up])), Y)
    assert get_excluded_columns(pilot) == {"GN100"}


def test_age_is_found_among_rare_mutations():
    mutations = np.random.default_rng(0).binomial(1, 0.05, (N, 100))
    frame = make_gene_frame(mutations).assign(V1=draw_clinical_columns()["AgeAtDiagnosis"])
    assert get_excluded_columns(ts.Pilot(frame, Y)) == {"V1"}


@pytest.mark.parametrize("base", [2, 10])
def test_genes_rounded_to_a_fraction_of_their_sd_are_kept_and_metadata_is_not(base):
    deviations = np.random.default_rng(0).lognormal(-1, 0.6, 500)
    steps = float(base) ** np.floor(np.log(deviations / 8) / np.log(base))
    x = ((8 + deviations * draw_noise(500)) / steps).round() * steps
    columns = {f"V{k}": values for k, values in enumerate(draw_clinical_columns().values())}
    del columns["V4"]  # a RIN has the level, spread and precision of such a gene
    assert get_excluded_columns(ts.Pilot(make_gene_frame(x).assign(**columns), Y)) == set(columns)


@pytest.mark.slow
def test_no_gene_of_a_real_cohort_is_excluded(shared):
    rng = np.random.default_rng(0)
    for path in sorted(shared.glob("*/*.npz")):
        cohort = np.load(path)
        x = cohort["x" if "x" in cohort else "counts"]
        x = x[rng.choice(len(x), 30, replace=False)].astype(float)
        pilot = ts.Pilot(pd.DataFrame(x, columns=cohort["features"]), Y[:30], scale="none")
        assert np.array_equal(pilot.x, x), path.name


@pytest.mark.parametrize("design", ["equal sizes", "sorted rows", "similar samples"])
def test_subject_numbers_among_counts_are_not_a_feature(design):
    rng = np.random.default_rng(0)
    subjects = np.arange(N) // 4 if design == "equal sizes" else np.sort(rng.integers(22, size=N))
    subjects = subjects if design == "sorted rows" else rng.permutation(subjects)
    effects = rng.lognormal(0, 0.4 * (design == "similar samples"), (22, 100))[subjects]
    x = rng.poisson(effects * MATRICES["counts"])
    pilot = read_single_table(x, {"qzx": rng.choice(900, 22, replace=False)[subjects]})
    assert get_excluded_columns(pilot) == {"qzx"}


def test_counts_of_duplicated_samples_are_not_subject_numbers():
    assert not get_excluded_columns(read_single_table(MATRICES["counts"][np.arange(N) // 2]))


def test_indicator_among_counts_is_not_a_feature():
    pilot = read_single_table(MATRICES["counts"], {"qzx": np.arange(N) // 2 % 2})
    assert get_excluded_columns(pilot) == {"qzx"}
