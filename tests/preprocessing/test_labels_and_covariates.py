"""Coding of labels and covariates."""

import anndata
import numpy as np
import pandas as pd
import pytest

import trainsize as ts
from outcome_builders import get_note
from synthetic_pilots import IDS, STATUS, N, draw_clinical_columns, draw_noise, read_with_sheet

SMALL_X, SMALL_Y = draw_noise(60, n=40), np.arange(40) % 2
SMALL_IDS = [f"s{k}" for k in range(40)]


def read_labels(labels, **options):
    return read_with_sheet(draw_noise(5), {"status": np.resize(labels, N)}, **options)


@pytest.mark.parametrize(
    "placeholder",
    ["'--", "unknown", "Not Reported", "[Not Available]", "?", "-", "NULL", "-999", "n.d."],
)
def test_placeholders_are_not_controls(placeholder):
    pilot = read_labels(["tumour", "normal", placeholder, "normal"], positive="tumour")
    assert np.bincount(pilot.y).tolist() == [40, 20]


def test_pooled_labels_are_itemised():
    pilot = read_labels(["LumA", "LumB", "Basal", "LumB"], positive="LumA")
    assert [note.code for note in pilot.diagnostics] == ["case_class_specified", "labels_pooled"]
    assert pilot.diagnostics[1].values == {"labels": "'LumB' (40), 'Basal' (20)"}


@pytest.mark.parametrize(
    ("positive", "other"),
    [("tumour", "tumor"), ("case", "cases"), ("ER pos", "ER_pos"), ("cancer", "cnacer")],
)
def test_near_duplicate_of_positive_raises(positive, other):
    with pytest.raises(ts.InputError, match=f"'{other}' is nearly '{positive}'"):
        read_labels([positive, other, "normal"], positive=positive)


@pytest.mark.parametrize(
    "pair",
    ["ER+/ER-", "Stage II/Stage III", "IIIA/IIIB", "LUAD/LUSC", "typical/atypical", "male/female"],
)
def test_distinct_similar_labels_are_accepted(pair):
    labels = [*pair.split("/"), "other", "other"]
    assert read_labels(labels, positive=labels[0]).y.sum() == 20


@pytest.mark.parametrize(
    "pair",
    [
        "ER+ ER-",
        "HER2+ HER2\u2212",
        "+ -",
        "Cancer Noncancer",
        "Mutant WildType",
        "Mutated Unmutated",
        "ERpos ERneg",
        "High Low",
        "Deceased Living",
        "non-small-cell normal",
        "null WT",
        "-/- +/+",
    ],
)
def test_case_is_class_1(pair):
    case, control = pair.split()
    assert ts.Pilot(draw_noise(5), [case, control] * (N // 2)).classes == (control, case)


def test_null_genotype_is_a_class():
    assert read_labels(["wt", "het", "null", "wt"], positive="het").y.shape == (N,)


def test_ages_stored_as_text_in_h5ad_are_numeric():
    age = draw_clinical_columns()["AgeAtDiagnosis"].astype(int)
    obs = pd.DataFrame({"status": STATUS, "age": age.astype(str)}, IDS)
    anndata.AnnData(draw_noise(), obs).write_h5ad("pilot.h5ad")
    pilot = ts.read_pilot("pilot.h5ad", label="status", covariates="age")
    assert np.array_equal(pilot.covariates, age[:, None])


@pytest.mark.parametrize(
    "labels",
    [
        SMALL_Y + 1,
        SMALL_Y == 1,
        SMALL_Y.astype(float),
        np.where(SMALL_Y, "TRUE", "FALSE"),
        np.where(SMALL_Y, "case", "control"),
        pd.Categorical(np.where(SMALL_Y, "tumour", "normal")),
        ["Normal", "Tumor", " normal", "tumor ", "NORMAL", "TUMOR", "normal", "Tumor"] * 5,
    ],
)
def test_label_spellings_are_normalised(labels):
    assert np.array_equal(ts.Pilot(SMALL_X, labels).y, SMALL_Y)


def test_blank_labels_drop_sample():
    pilot = ts.Pilot(pd.DataFrame(SMALL_X, SMALL_IDS), [None, "NA", " ", np.nan, *SMALL_Y[4:]])
    assert np.array_equal(pilot.x, SMALL_X[4:])
    assert [note.code for note in pilot.diagnostics] == ["case_class_inferred", "label_missing"]
    assert pilot.diagnostics[1].samples == ["s0", "s1", "s2", "s3"]


def test_positive_and_negative_select_classes():
    labels = np.array(["a", "b", "c", "c"] * 10)
    assert np.array_equal(ts.Pilot(SMALL_X, labels, positive="B").y, labels == "b")
    assert np.array_equal(
        ts.Pilot(SMALL_X, labels, positive="a", negative="b").x, SMALL_X[labels != "c"]
    )


def test_covariates_are_coded_imputed_and_pruned():
    age = np.random.default_rng(0).normal(60, 9, 40)
    table = pd.DataFrame(
        {"age": age, "months": 12 * age, "site": 1, "stage": ["I", "II", "ii ", "III", "II"] * 8}
    )
    table.loc[0, ["age", "months"]] = np.nan
    pilot = ts.Pilot(SMALL_X, SMALL_Y, table)
    assert pilot.covariate_names == ("age", "stage=i", "stage=iii")
    assert pilot.covariates[0].tolist() == [np.median(age[1:]), 1, 0]
    notes = {(note.code, note.values.get("column")) for note in pilot.diagnostics}
    assert notes >= {
        ("covariate_collinear", "months"),
        ("covariate_constant", "site"),
        ("covariate_imputed_median", "age"),
    }


@pytest.mark.parametrize("code", [9, 8, 99, 97, 888, -9, -1, -666, 99.0])
@pytest.mark.parametrize("classes", [(0, 1), (1, 2), ("control", "case")])
def test_missing_code_joins_no_class(classes, code):
    pilot = ts.Pilot(SMALL_X, [code] * 4 + list(classes) * 18, positive=classes[1])
    assert np.array_equal(pilot.y, SMALL_Y[4:])
    expected = {"missing_code": code, "count": 4, "column": "label"}
    assert get_note(pilot, "outcome_missing_code").values == expected


def test_missing_code_is_dropped_without_positive_and_among_several_classes():
    assert np.array_equal(ts.Pilot(SMALL_X, [99, -9, *SMALL_Y[2:]]).y, SMALL_Y[2:])
    assert len(ts.Pilot(SMALL_X, [10, 20, 20, -1] * 10, positive=10).y) == 30
    pilot = ts.Pilot(SMALL_X, [1, 2, 3, 9] * 10, outcome="multiclass")
    assert pilot.classes == ("class 1", "class 2", "class 3")
    with pytest.raises(ts.InputError, match=r"only one class.*'99' read as missing"):
        ts.Pilot(SMALL_X, [1, 99] * 20)


@pytest.mark.parametrize(
    "levels", [(6, 7, 9), (0, 3, 9), (-1, 0, 1), (97, 98, 99), (10, 50, 99), range(10)]
)
def test_number_within_a_scale_is_a_class(levels):
    pilot = ts.Pilot(SMALL_X, np.resize(levels, 40), outcome="multiclass")
    assert (len(pilot.y), len(pilot.classes)) == (40, len(levels))


def test_signed_or_named_code_is_a_class():
    assert np.array_equal(ts.Pilot(SMALL_X, 2 * SMALL_Y - 1).y, SMALL_Y)
    assert ts.Pilot(SMALL_X, [0, 1, 9, 9] * 10, positive=9).y.sum() == 20
    with pytest.raises(ts.InputError, match=r"3 classes.*'-1'"):
        ts.Pilot(SMALL_X, [-1, 0, 1, 1] * 10)


def test_plink_phenotype_of_0_is_missing():
    phenotype = pd.Series([0, -9, *(SMALL_Y[2:] + 1)], name="PHENOTYPE")
    assert np.array_equal(ts.Pilot(SMALL_X, phenotype, positive=2).y, SMALL_Y[2:])
