"""Arrays and objects: joining, validation and limits."""

import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import trainsize as ts

RNG = np.random.default_rng(0)


X, Y = RNG.normal(size=(40, 60)), np.arange(40) % 2


IDS = [f"s{k}" for k in range(40)]


COUNTS = RNG.negative_binomial(
    3, 3 / (3 + RNG.lognormal(3, 2.5, 3000) * RNG.lognormal(0, 0.5, (40, 1)))
)


def replace_cell(value, x=X):
    x = x.astype(type(value) if isinstance(value, float) else object)
    x[3, 7] = value
    return x


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((replace_cell(np.nan), Y), "feature '7' in sample '3' is missing"),
        ((replace_cell(np.inf), Y), "feature '7' in sample '3' is infinite"),
        ((replace_cell(-1e300), Y), "feature '7' in sample '3' is too large"),
        ((replace_cell("high"), Y), "'high' for sample '3'"),
        ((X, np.zeros(40)), "one class"),
        ((X, Y[:-1]), "40 rows but y has length 39"),
        ((X.T, Y), "transpose"),
        ((X[0], Y), "matrix"),
        ((X[:, :0], Y), "empty"),
        ((X, np.arange(40) % 3), r"3 classes: '0' \(14\), '1' \(13\)"),
        ((np.column_stack([X, 5 - 2 * Y]), Y), "'60' is the label"),
        ((X, Y, {"arm": np.where(Y, "a", "b")}), "'arm' gives away the label"),
        ((X, Y, {"age": [*range(39), "90+"]}), r"'90\+' for sample '39'"),
        ((X, Y, replace_cell(np.inf)[:, 7]), "'inf' for sample '3'"),
        ((X, Y, None, IDS[1:]), "groups has length 39"),
        ((pd.DataFrame(X, IDS), pd.Series(Y)), "share no sample id"),
        ((pd.DataFrame(X, ["a", *IDS[1:-1], "a"]), Y), "'a' is repeated"),
        ((sparse.csr_array((40, 2_000_001)), Y), "beyond the limit"),
        ((sparse.csr_array((20_000, 2_000_000)), Y), "GB of memory"),
    ],
)
def test_bad_input_names_its_cause(arguments, cause):
    with pytest.raises(ts.InputError, match=cause):
        ts.Pilot(*arguments)


def test_the_callers_arrays_are_untouched_and_the_pilot_is_frozen():
    x, y = COUNTS.astype(float), Y.copy()
    pilot = ts.Pilot(x, y)
    ts.estimate(pilot, n_repeats=1, n_jobs=1)
    assert np.array_equal(x, COUNTS)
    assert x.flags.writeable
    assert y.flags.writeable
    with pytest.raises(ValueError, match="read-only"):
        pilot.x[0, 0] = 1
    with pytest.raises(AttributeError):
        pilot.y = y


def test_an_array_is_paired_by_position_whatever_the_labels_index():
    assert np.array_equal(ts.Pilot(X, pd.Series(Y, Y)).y, Y)


def test_pandas_objects_are_joined_by_id_in_either_orientation():
    order = np.random.default_rng(1).permutation(40)
    age = pd.Series(np.arange(40.0), IDS, name="age")
    y = pd.concat([pd.Series(Y, IDS).iloc[order], pd.Series({"absent": 1})])
    for frame in (pd.DataFrame(X, IDS), pd.DataFrame(X, IDS).T):
        pilot = ts.Pilot(frame, y, age[::-1], (age // 2)[::-1])
        assert np.array_equal(pilot.x, X)
        assert np.array_equal(pilot.y, Y)
        assert np.array_equal(pilot.covariates[:, 0], age)
        assert np.array_equal(pilot.groups[::2], pilot.groups[1::2])
        assert list(pilot.diagnostics[0].samples) == ["absent"]


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix, sparse.csc_matrix])
def test_sparse_and_anndata_give_the_dense_pilot(form):
    adata = anndata.AnnData(form(COUNTS), pd.DataFrame({"status": Y}, IDS))
    adata.write_h5ad("a.h5ad")
    for pilot in (
        ts.Pilot(form(COUNTS), Y),
        ts.Pilot.from_anndata(adata, "status"),
        ts.read_pilot("a.h5ad", label="status"),
    ):
        assert np.array_equal(pilot.x, ts.Pilot(COUNTS, Y).x)
        assert np.array_equal(pilot.y, Y)


def test_identical_and_all_but_identical_samples_share_a_group():
    x = X.copy()
    x[1], x[5] = x[0], x[4] + np.random.default_rng(0).normal(scale=0.05, size=60)
    groups = ts.Pilot(x, Y).groups
    assert (groups[0], groups[4]) == (groups[1], groups[5])
    assert len(set(groups)) == 38


def test_batches_are_numbered_whatever_the_order_and_leave_the_values_alone():
    plates = pd.Series(["b", "A", None, "a "] * 10, IDS, name="plate")
    pilot = ts.Pilot(pd.DataFrame(X, IDS), Y, batches=plates[::-1])
    assert (pilot.batches.tolist(), pilot.batch_name) == ([2, 1, 0, 1] * 10, "plate")
    assert np.array_equal(pilot.x, X)
    backwards = ts.Pilot(X[::-1], Y[::-1], batches=list(plates)[::-1])
    assert np.array_equal(backwards.batches[::-1], pilot.batches)
    plain = ts.Pilot(X, Y)
    assert (plain.batches.tolist(), plain.batch_name, plain.sources) == ([0] * 40, None, ())


def test_layer_raw_reads_the_raw_matrix_with_its_features():
    adata = anndata.AnnData(X.copy(), pd.DataFrame({"status": Y}, IDS))
    adata.raw = adata
    adata = adata[:, :10].copy()
    assert np.array_equal(ts.Pilot.from_anndata(adata, "status", layer="raw").x, X)
    assert np.array_equal(ts.Pilot.from_anndata(adata, "status").x, X[:, :10])
    with pytest.raises(ts.InputError, match="'raw'"):
        ts.Pilot.from_anndata(adata, "status", layer="counts")
    adata.X = None
    assert np.array_equal(ts.Pilot.from_anndata(adata, "status").x, X)
