"""Detection of batches, and the role that a column's name and values give it."""

import numpy as np
import pandas as pd
import pytest

import trainsize as ts
from synthetic_pilots import (
    STATUS,
    N,
    Y,
    draw_noise,
    estimate_quickly,
    has_signal,
    read_single_table,
    read_with_sheet,
)
from trainsize.preprocessing.sheet import Role, SheetColumn

CONFOUNDED = np.where(np.arange(N) < 0.15 * N, 1 - Y, Y)


@pytest.mark.parametrize(
    ("read", "name"),
    [(read_with_sheet, "Sequencing run"), (read_with_sheet, "site"), (read_single_table, "batch")],
)
def test_batch_associated_with_the_label_shows_no_signal(read, name):
    x = draw_noise() + draw_noise(seed=1)[CONFOUNDED]
    pilot = read(x, {name: CONFOUNDED + 1})
    assert (pilot.batch_name, pilot.is_batch_detected) == (name, True)
    assert "batch_detected" in [diagnostic.code for diagnostic in pilot.diagnostics]
    assert not has_signal(pilot)
    assert has_signal(read(x, {name: CONFOUNDED + 1}, batch=False))


@pytest.mark.parametrize("read", [read_with_sheet, read_single_table])
def test_wholly_confounded_batch_is_not_estimable_and_is_named(read):
    fit = estimate_quickly(read(draw_noise() + draw_noise(seed=1)[Y], {"plate": Y + 1}))
    assert fit.sample_size(tolerance=0.02).n is None
    assert "plate" in fit.reason


@pytest.mark.parametrize(
    "columns",
    [
        {"batch": np.arange(N) // 20},
        {"tumour_site": CONFOUNDED},
        {"cohort": STATUS},
        {"site": np.where(Y, np.resize(["liver", "lung", "bone"], N), "breast")},
    ],
    ids=["unconfounded", "biological name", "copy of the label", "biological values"],
)
def test_other_columns_are_not_the_batch(columns):
    pilot = read_with_sheet(draw_noise(), columns)
    assert pilot.batch_name is None
    assert pilot.notes == read_with_sheet(draw_noise()).notes


def test_two_confounded_columns_are_crossed():
    site = np.where(np.arange(N) >= 0.8 * N, 1 - Y, Y)
    pilot = read_with_sheet(draw_noise(), {"plate": CONFOUNDED, "site": site})
    assert (pilot.batch_name, pilot.batches.max()) == ("plate and site", 3)


@pytest.mark.parametrize(
    ("name", "levels", "role"),
    [
        *(
            (name, ["A", "B"], Role.TECHNICAL)
            for name in [
                *[
                    "SITEID",
                    "FlowCell",
                    "seqbatch",
                    "runid",
                    "TMT_set",
                    "collection_date",
                    "country",
                ],
                *[
                    "kit_lot",
                    "operator",
                    "batch",
                    "run_order",
                    "Plate2",
                    "tissue_source_site",
                    "RIN",
                ],
            ]
        ),
        ("site", ["WT Sanger", "Broad"], Role.TECHNICAL),
        ("qzx", ["GSE9891", "E.MTAB.386"], Role.TECHNICAL),
        ("qzx", ["ZellerG_2014", "YuJ_2015"], Role.TECHNICAL),
        ("qzx", ["run1", "Run_2"], Role.TECHNICAL),
        ("qzx", ["2019-03-04", "2020-11-30"], Role.SEQUENCE),
        ("qzx", list(range(N)), Role.SEQUENCE),
        ("site", ["BRCA", "LUAD"], Role.BIOLOGICAL),
        ("qzx", ["Terminal ileum", "Rectum"], Role.BIOLOGICAL),
        ("qzx", ["male", "female"], Role.BIOLOGICAL),
        *(
            (name, ["A", "B"], Role.BIOLOGICAL)
            for name in ["pam50", "celltype", "date_of_birth", "mut_TP53", "t_3_4", "glioblastoma"]
        ),
        ("qzx", ["A", "B"], Role.UNKNOWN),
        ("hospital_stay", ["yes", "no"], Role.UNKNOWN),
        *((name, ["A", "B"], Role.BIOLOGICAL) for name in ["score", "MELD", "hpv16_status"]),
        *((name, ["A", "B"], Role.UNKNOWN) for name in ["quality_score", "qc_status", "group"]),
    ],
)
def test_role_is_inferred_from_name_and_values(name, levels, role):
    assert SheetColumn.from_series(pd.Series(np.resize(levels, N), name=name)).infer_role() is role


@pytest.mark.parametrize("spelling", ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%Y%m%d", "%d %b %Y"])
def test_dates_in_any_spelling_are_in_chronological_order(spelling):
    dates = pd.Series(pd.date_range("2019-11-02", periods=N, freq="3D"))
    assert np.array_equal(SheetColumn.from_series(dates.dt.strftime(spelling)).codes, np.arange(N))


def test_ignore_must_name_a_column():
    with pytest.raises(ts.InputError, match=r"ignore.*'plate'.*'plat'"):
        read_with_sheet(draw_noise(), {"plate": CONFOUNDED}, ignore="plat")
    assert read_with_sheet(draw_noise(), {"plate": CONFOUNDED}, ignore="PLATE").batch_name is None


def test_ignored_column_of_a_single_table_is_not_a_feature():
    pilot = read_single_table(draw_noise(), {"qzx": draw_noise(1, seed=5)[:, 0]}, ignore="qzx")
    assert "qzx" not in [*pilot.features, *(column.name for column in pilot.unused_columns)]


@pytest.mark.parametrize("options", [{}, {"batch": "plate"}])
def test_samples_without_a_batch_join_the_one_that_they_resemble(options):
    plates = np.where(np.arange(N) % 5, CONFOUNDED, np.nan)
    x = draw_noise() + draw_noise(seed=1)[CONFOUNDED]
    assert np.array_equal(read_with_sheet(x, {"plate": plates}, **options).batches, CONFOUNDED)


def test_samples_without_a_batch_that_resemble_one_another_are_a_batch():
    batches = np.where(np.arange(N) % 5, CONFOUNDED + 1, 0)
    x = draw_noise() + draw_noise(seed=1)[batches]
    pilot = read_with_sheet(x, {"plate": np.where(batches, batches, np.nan)})
    assert np.array_equal(pilot.batches, batches)


@pytest.mark.parametrize(("name", "prefix"), [("tumor_id", ""), ("strain", "BXD")])
def test_biological_name_does_not_hide_numbered_subjects(name, prefix):
    subjects = np.arange(N) // 8 * 2 + Y
    pilot = read_with_sheet(draw_noise(), {name: [f"{prefix}{index}" for index in subjects]})
    assert len(set(pilot.groups)) == len(set(zip(pilot.groups, subjects, strict=True))) == 20
