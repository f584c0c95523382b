"""Files as real tools saved them, against a plain pandas reading of each."""

import json

import numpy as np
import pandas as pd
import pytest

import trainsize as ts
from conftest import SHARED
from trainsize.io.directories import read_count_file
from trainsize.io.files import InputFile
from trainsize.io.rows import read_text_rows


@pytest.fixture
def formats(shared):
    return shared / "formats"


def assert_values_equal(pilot, genes_by_samples):
    assert pilot.features.tolist() == list(map(str, genes_by_samples.index))
    np.testing.assert_allclose(pilot.x.T, genes_by_samples[pilot.samples], rtol=1e-12)


@pytest.mark.parametrize(
    ("name", "options", "shape"),
    [
        ("GSE14520-GPL571", {"label": "Tissue", "positive": "Liver Tumor Tissue"}, (43, 22268)),
        (
            "GSE42872",
            {
                "label": "source_name",
                "positive": "A375 melanoma cells treated with vehicle (0.1% DMSO)",
            },
            (6, 33297),
        ),
    ],
)
def test_geo_series_matrix_matches_pandas(formats, name, options, shape):
    path = formats / f"geo/{name}_series_matrix.txt.gz"
    pilot = ts.read_pilot(path, **options)
    assert pilot.x.shape == shape
    assert_values_equal(pilot, pd.read_csv(path, sep="\t", comment="!", index_col=0))


def test_empty_geo_table_is_refused(formats):
    with pytest.raises(ts.InputError, match="supplementary"):
        ts.read_pilot(formats / "geo/GSE99709_series_matrix.txt.gz", label="treated with")


def test_gct_with_cls_matches_pandas(formats):
    paths = formats / "gct/Leukemia_hgu95av2.gct", formats / "gct/Leukemia.cls"
    pilot = ts.read_pilot(*paths, scale="none")
    assert pilot.y.tolist() == [0] * 24 + [1] * 24
    assert_values_equal(
        pilot, pd.read_csv(paths[0], sep="\t", skiprows=2, index_col=0, keep_default_na=False)
    )
    assert ts.read_pilot(*paths).diagnostics[-1].code == "intensities_normalised_and_logged"


def test_featurecounts_table_matches_pandas(formats):
    path = formats / "featurecounts/counts.txt"
    table = pd.read_csv(path, sep="\t", comment="#", index_col=0).iloc[:, 5:]
    table.columns = table.columns.str.extract(r"mapped/(.*)Aligned")[0]
    pd.DataFrame({"id": table.columns, "strain": table.columns.str[:-2]}).to_csv("sheet.csv")
    assert_values_equal(
        ts.read_pilot(path, "sheet.csv", label="strain", positive="DlpsB", scale="none"), table
    )
    file = InputFile(formats / "featurecounts/featureCountsExample.txt")
    single = read_count_file(read_text_rows(file), file.name)
    assert single.values.shape == (62, 1)


def test_htseq_directory_matches_pandas(formats):
    pilot = ts.read_pilot(
        formats / "htseq", formats / "htseq/target.txt", label="group", scale="none"
    )
    files = {name: formats / f"htseq/{name}.htseq.out" for name in ("WT1", "WT2", "KO1", "KO2")}
    table = pd.DataFrame(
        {
            name: pd.read_csv(path, sep="\t", header=None, index_col=0)[1]
            for name, path in files.items()
        }
    )
    assert_values_equal(pilot, table[:-5])
    assert pilot.y.tolist() == [0, 0, 1, 1]


@pytest.mark.parametrize(
    ("name", "sheet", "sep", "options"),
    [
        ("counts.rpkm", "mouse_exp_design.csv", ",", {"label": "genotype", "positive": "KO"}),
        (
            "normalized_counts.txt",
            "Mov10_full_meta.txt",
            "\t",
            {"label": "sampletype", "positive": "control"},
        ),
    ],
)
def test_r_write_table_output_matches_pandas(formats, name, sheet, sep, options):
    paths = formats / "r_write_table" / name, formats / "r_write_table" / sheet
    pilot = ts.read_pilot(*paths, scale="none", **options)
    table, sheet = (pd.read_csv(path, sep=sep, index_col=0) for path in paths)
    assert_values_equal(pilot, table)
    assert np.array_equal(pilot.y, sheet[options["label"]][pilot.samples] == options["positive"])


def test_space_delimited_sheet_gives_its_labels(shared, formats):
    data = np.load(shared / "data/fly_counts.npz")
    pd.DataFrame(data["x"][:, :300], data["samples"]).T.to_csv("x.csv")
    pilot = ts.read_pilot(
        "x.csv",
        formats / "r_write_table/modencodefly_phenodata.txt",
        label="stage",
        positive="Embryos0002",
    )
    assert np.array_equal(pilot.y, data["stage"] == "Embryos0002")


def test_legacy_h5ad_is_read(formats):
    pilot = ts.read_pilot(
        formats / "h5ad/10x_pbmc68k_reduced.h5ad", label="bulk_labels", positive="Dendritic"
    )
    assert pilot.x.shape == (700, 765)
    assert pilot.y.sum() == 240


CASE_DIRECTORIES = sorted([*SHARED.glob("cases/*"), *SHARED.glob("layouts/*")])
# A case may allow either a refusal or a reading. These must be refused, and all others read.
REFUSED_CASES = {
    "long_table_label_first",
    "r_rds_matrix",
    "spectronaut_long_with_index",
    "survival_dates_as_digits",
    "tenx_folder",
    "weka_arff",
}
SCALES = {"counts": "counts", "unchanged": "none", "intensities": "linear"}


@pytest.mark.parametrize("directory", CASE_DIRECTORIES, ids=lambda directory: directory.name)
def test_public_layout_matches_its_case_file(directory, monkeypatch):
    case = json.loads((directory / "case.json").read_text(encoding="utf-8"))
    arguments = case["read_pilot"]
    monkeypatch.chdir(directory)
    if directory.name in REFUSED_CASES:
        with pytest.raises(ts.InputError, match=rf" {case['or_a_refusal_that_says']}\b"):
            ts.read_pilot(**arguments)
        return
    assert not case.get("must_be_refused")
    pilot = ts.read_pilot(**arguments)
    sample_count, group_count = case["n_samples"], case.get("n_groups")
    if arguments["expression"].endswith(".h5ad"):  # cells are summed by donor
        sample_count = group_count
    assert pilot.x.shape == (sample_count, case["n_features"])
    if "class_counts" in case:
        expected_counts = np.array(case["class_counts"]) * sample_count / case["n_samples"]
        assert np.array_equal(np.bincount(pilot.y), expected_counts)
    if "n_events" in case:
        assert pilot.y[:, 1].sum() == case["n_events"]
    if group_count:
        assert len(set(pilot.groups)) == group_count
    if "no_note_says" in case:
        assert case["no_note_says"] not in " ".join(pilot.notes)
        assert not any("depth" in note.code or "thin" in note.code for note in pilot.diagnostics)
    assert not set(case.get("not_features", ())) & set(pilot.features)

    kind = case.get("values", "").partition(",")[0]
    if kind in SCALES:
        assert np.array_equal(pilot.x, ts.read_pilot(**arguments, scale=SCALES[kind]).x)
    if kind == "beta":
        table = pd.read_csv(arguments["expression"], sep=None, engine="python")
        methylated, unmethylated = (
            table.filter(regex=rf"[ _]{channel} Signal").to_numpy().T
            for channel in ("Methylated", "Unmethylated")
        )
        beta = methylated / (methylated + unmethylated + 100)
        np.testing.assert_allclose(ts.read_pilot(**arguments, scale="none").x, beta)
    if marker := case.get("gaps_filled_high"):
        table = pd.read_csv(arguments["expression"], index_col=0, dtype=str).T
        is_marked = (table.loc[pilot.samples, pilot.features] == marker).to_numpy()
        highest = np.where(is_marked, -np.inf, pilot.x).max(axis=0)
        assert is_marked.any()
        assert (pilot.x >= highest)[is_marked].all()
