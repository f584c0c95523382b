"""A pilot of single cells is summed by donor."""

import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import trainsize as ts

RNG = np.random.default_rng(0)
DONORS = RNG.permutation(26 * 30) // 30
COUNTS = RNG.poisson(RNG.lognormal(-1, 1, 80) * RNG.lognormal(0, 0.4, (26, 80))[DONORS])
NAMES = np.array([f"k{donor:02}" for donor in range(26)])
STATUS = np.resize(["control", "case"], 26)
TOTALS = pd.DataFrame(COUNTS).groupby(NAMES[DONORS]).sum()
BARCODES = np.array(["".join(RNG.choice(list("ACGT"), 16)) for _ in DONORS])


def build_cells(x=COUNTS, ids=None, **columns):
    obs = pd.DataFrame({"status": STATUS[DONORS], **columns})
    obs.index = obs.index.astype(str) if ids is None else ids
    return anndata.AnnData(x, obs.astype({"status": "category"}))


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix, sparse.csc_array])
@pytest.mark.parametrize("name", ["sample", "donor_id", "orig.ident", "qzx"])
def test_counts_are_summed_by_a_donor_column_of_any_name(form, name):
    cells = build_cells(form(COUNTS), **{name: NAMES[DONORS], "leiden": RNG.integers(6, size=780)})
    pilot = ts.Pilot.from_anndata(cells, "status")
    expected = ts.Pilot(TOTALS.to_numpy(), STATUS, scale="counts")
    assert list(pilot.samples) == list(NAMES)
    assert np.array_equal(pilot.y, expected.y)
    assert np.allclose(pilot.x, expected.x)


def test_donor_is_found_in_the_cell_ids():
    ids = [f"{name}_{barcode}-1" for name, barcode in zip(NAMES[DONORS], BARCODES, strict=True)]
    pilot = ts.Pilot.from_anndata(build_cells(ids=ids), "status")
    assert np.allclose(pilot.x, ts.Pilot(TOTALS.to_numpy(), STATUS, scale="counts").x)


def test_logged_values_are_averaged_and_covariates_follow_the_donor():
    ages = RNG.integers(30, 80, 26)
    cells = build_cells(np.log1p(COUNTS), BARCODES, qzx=NAMES[DONORS], age=ages[DONORS])
    pilot = ts.Pilot.from_anndata(cells, "status", covariates="age", group="qzx", scale="none")
    assert np.allclose(pilot.x, pd.DataFrame(np.log1p(COUNTS)).groupby(DONORS).mean())
    assert np.array_equal(pilot.covariates[:, 0], ages)


def test_survival_follows_the_donor():
    times, events = RNG.exponential(20, 26).round(1) + 1, np.arange(26) % 2
    cells = build_cells(sample=NAMES[DONORS], months=times[DONORS], dead=events[DONORS])
    pilot = ts.Pilot.from_anndata(cells, time="months", event="dead")
    assert np.allclose(pilot.y, np.column_stack([times, events]))


def test_two_samples_of_a_donor_are_summed_apart_and_grouped():
    cells = build_cells(sample=NAMES[DONORS], donor=NAMES[DONORS // 2])
    pilot = ts.Pilot.from_anndata(cells, "status")
    assert (len(pilot.y), pilot.groups.max() + 1) == (26, 13)


def test_cells_with_outcomes_that_vary_within_donors_are_kept_and_grouped():
    cells = build_cells(ids=BARCODES, donor=NAMES[DONORS], is_b_cell=np.arange(780) % 2)
    pilot = ts.Pilot.from_anndata(cells, "is_b_cell")
    assert (len(pilot.y), pilot.groups.max() + 1) == (780, 26)


def test_sample_limit_applies_after_summing():
    donors = np.arange(24_000) % 26
    x = sparse.csr_array(RNG.poisson(0.3, (24_000, 40)))
    obs = pd.DataFrame({"status": STATUS[donors], "sample": NAMES[donors]}, map(str, range(24_000)))
    assert len(ts.Pilot.from_anndata(anndata.AnnData(x, obs), "status").y) == 26


def test_sparse_bulk_samples_are_not_summed_by_their_study():
    pilot = ts.Pilot.from_anndata(build_cells(qzx=NAMES[DONORS % 4]), "status")
    assert len(pilot.y) == 780


@pytest.mark.parametrize("key", ["text column", "numeric column", "cell ids"])
def test_sheet_with_a_row_for_each_donor_is_joined_to_the_cells(key):
    donor_ids = np.arange(26) + 1 if key == "numeric column" else NAMES
    obs = pd.DataFrame({"leiden": RNG.integers(26, size=780), "qzx": donor_ids[DONORS]}, BARCODES)
    if key == "cell ids":
        obs = obs[["leiden"]].set_axis([f"{donor}_{cell}" for cell, donor in obs.qzx.items()])
    anndata.AnnData(COUNTS, obs).write_h5ad("cells.h5ad")
    pd.DataFrame({"qzx": donor_ids, "status": STATUS})[::-1].to_csv("donors.csv", index=False)
    pilot = ts.read_pilot("cells.h5ad", "donors.csv", label="status")
    expected = ts.Pilot(TOTALS.to_numpy(), STATUS, scale="counts")
    assert np.array_equal(pilot.y, expected.y)
    assert np.allclose(pilot.x, expected.x)
