"""Detection of subjects from columns, ids and replicates."""

import numpy as np
import pandas as pd
import pytest

import trainsize as ts
from synthetic_pilots import (
    STATUS,
    N,
    Y,
    draw_noise,
    has_signal,
    read_single_table,
    read_with_sheet,
)

PATIENTS = np.arange(N) // 4 * 2 + Y  # two samples each, of one class


def assert_same_partition(groups, expected):
    assert np.array_equal(pd.factorize(groups)[0], pd.factorize(expected)[0])


def list_codes(pilot):
    return [diagnostic.code for diagnostic in pilot.diagnostics]


def draw_weakly_similar_samples(subjects):
    """Draw samples too unlike for the search for replicates, with a correlation of 0.06."""
    return draw_noise(300, n=subjects.max() + 1)[subjects] + 4 * draw_noise(300, 1, len(subjects))


@pytest.mark.parametrize("read", [read_with_sheet, read_single_table])
def test_duplicated_noise_shows_no_signal(read):
    x = draw_noise(200)[PATIENTS] + 0.4 * draw_noise(200, seed=1)
    pilot = read(x, {"patient": PATIENTS + 100})
    assert np.array_equal(pilot.groups, ts.Pilot(pilot.x, Y, groups=PATIENTS).groups)
    assert not has_signal(pilot)
    assert read(x, {"patient": PATIENTS + 100}, group=False).groups.max() == N - 1


@pytest.mark.parametrize(
    ("name", "values", "group_count"),
    [
        ("Donor ID", PATIENTS, N // 2),
        ("bcr_patient_barcode", PATIENTS, N // 2),
        ("host_subject_id", np.arange(N) // 2, N // 2),
        ("PATNO", np.arange(N) // 2, N // 2),
        ("source", [f"Pt_{k}" for k in PATIENTS], N // 2),
        ("patient", np.where(Y, "yes", "no"), N),
        ("patient", ["unknown"] * 9 + list(range(9, N)), N),
        ("patient_age", PATIENTS + 30, N),
        ("plate", [f"P{k % 5}" for k in range(N)], N),
    ],
)
def test_name_or_spelling_identifies_subjects_whose_samples_are_unlike(name, values, group_count):
    assert read_with_sheet(draw_noise(), {name: values}).groups.max() + 1 == group_count


@pytest.mark.parametrize("name", ["RID", "FID", "litter", "cell_line", "qzx", "V7"])
@pytest.mark.parametrize("prefix", ["", "k"])
def test_column_of_any_name_whose_levels_share_the_outcome_is_the_subject(name, prefix):
    subjects = np.arange(N) // 8 * 2 + Y
    ids = np.random.default_rng(0).choice(5000, N, replace=False)[subjects]
    column = [f"{prefix}{value}" for value in ids]
    pilot = read_with_sheet(draw_weakly_similar_samples(subjects), {name: column})
    assert_same_partition(pilot.groups, subjects)
    assert "subject_by_similarity" in list_codes(pilot)
    ignored = read_with_sheet(draw_weakly_similar_samples(subjects), {name: column}, ignore=name)
    assert ignored.groups.max() == N - 1


def test_numeric_ids_assigned_class_by_class_are_subjects():
    subjects = np.arange(N) // 8 + 10 * Y
    pilot = read_with_sheet(draw_weakly_similar_samples(subjects), {"RID": subjects})
    assert_same_partition(pilot.groups, subjects)


def test_pairs_that_differ_in_outcome_are_grouped_by_their_similarity():
    pairs = np.arange(N) // 2
    x = draw_noise(60)[pairs] + 1.5 * draw_noise(60, seed=1)
    assert_same_partition(read_with_sheet(x, {"qzx": [f"k{k}" for k in pairs]}).groups, pairs)


@pytest.mark.parametrize("name", ["age", "qzx"])
def test_measurement_that_the_features_follow_is_not_the_subject(name):
    ages = np.random.default_rng(0).integers(20, 45, N) + 25 * Y
    x = draw_noise() + np.outer(ages / 10, draw_noise(n=1, seed=1))
    assert read_with_sheet(x, {name: ages}).groups.max() == N - 1


def test_balanced_plates_are_not_subjects():
    plates = np.arange(N) // 8
    x = draw_noise() + 0.5 * draw_noise(seed=1)[plates]
    assert read_with_sheet(x, {"qzx": [f"k{k}" for k in plates]}).groups.max() == N - 1


@pytest.mark.parametrize(
    "template",
    [
        "GTEX-1{subject:03}Q-{row:04}-SM-5GZZ",
        "TCGA-A8-{subject:04}-{row:02}A",
        "TCGA.A8.{subject:04}.{row:02}A",
        "kx{subject}_rep{row}",
        "s{row} of m{subject}",
        "kx{subject}v{row}",
    ],
)
def test_subjects_embedded_in_ids_are_grouped(template):
    ids = [template.format(subject=subject, row=row) for row, subject in enumerate(PATIENTS)]
    x = pd.DataFrame(draw_weakly_similar_samples(PATIENTS), ids)
    assert_same_partition(ts.Pilot(x, pd.Series(STATUS, ids)).groups, PATIENTS)
    assert_same_partition(read_with_sheet(x.to_numpy(), {"title": ids}).groups, PATIENTS)


@pytest.mark.parametrize("template", ["{status}_{index}", "S{row:03}", "{index}-{status}-x{row}"])
def test_serial_numbers_in_ids_are_not_subjects(template):
    ids = [template.format(status=STATUS[row], index=row // 2, row=row) for row in range(N)]
    assert ts.Pilot(pd.DataFrame(draw_noise(), ids), pd.Series(STATUS, ids)).groups.max() == N - 1


@pytest.mark.parametrize(("size", "noise_sd"), [(2, 0.6), (4, 0.6), (5, 0.3), (12, 0.6), (3, 1.2)])
def test_replicates_in_any_number_are_grouped_without_a_column(size, noise_sd):
    n = 24 * size
    subjects = np.random.default_rng(0).permutation(n) // size
    x = draw_noise(1000)[subjects] + noise_sd * draw_noise(1000, seed=1, n=n)
    named = ts.Pilot(x, subjects % 2, groups=subjects)
    assert np.array_equal(ts.Pilot(x, subjects % 2).groups, named.groups)
    assert ts.Pilot(x, subjects % 2, groups=False).groups.max() == n - 1


@pytest.mark.parametrize("factor_count", [1, 2, 3, 5, 10])
@pytest.mark.parametrize("n", [24, N])
def test_samples_that_vary_along_few_factors_are_not_replicates(factor_count, n):
    x = draw_noise(factor_count, n=n) @ draw_noise(300, seed=1, n=factor_count)
    pilot = ts.Pilot(x + 0.5 * draw_noise(300, seed=2, n=n), Y[:n])
    assert "replicates_grouped" not in list_codes(pilot)


def test_a_few_tight_subtypes_are_not_replicates():
    x = draw_noise(300)[np.arange(N) % 5] + 0.6 * draw_noise(300, seed=1)
    assert ts.Pilot(x, Y).groups.max() == N - 1


def test_patients_with_the_same_few_mutations_are_not_duplicates():
    mutations = np.random.default_rng(0).random((N, 120)) < 0.005
    assert ts.Pilot(mutations.astype(int), Y).groups.max() == N - 1


def test_stored_notes_contain_no_id():
    patients = [f"PT9{k:02}" for k in PATIENTS]
    status = ["PT000", "", "other", "other", *STATUS[4:]]
    columns = {"status": status, "patient": patients, "kin": [f"PT{k % 3}" for k in range(N)]}
    columns["copy"] = columns["kin"]
    pilot = read_with_sheet(draw_noise(), columns, positive="case", covariates=["kin", "copy"])
    assert "PT000" in " ".join(pilot.notes)
    assert "pt" not in " ".join(pilot.notes_without_ids).lower().replace("kept", "")
