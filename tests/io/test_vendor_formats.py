"""Vendors' formats, and the details of standard ones, written from each format's definition."""

import gzip
import os
import subprocess
import sys
import threading
import zipfile
from pathlib import Path

import anndata
import h5py
import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

import trainsize as ts
from synthetic_files import (
    COUNTS,
    ESTIMATED,
    GENES,
    IDS,
    LOGGED,
    ONE_TABLE,
    SHEET,
    STATUS,
    assert_dataset_equal,
    get_notes,
    interleave_columns,
    read_content,
    to_tsv,
    write_file,
)
from trainsize.io.binary import read_h5ad
from trainsize.io.files import InputFile
from trainsize.io.numbers import parse_number

CT = (LOGGED + 20).round(2)


def join_lines(rows, delimiter="\t"):
    return "".join(delimiter.join(map(str, row)) + "\n" for row in rows)


# SomaScan


def format_adat(ids=IDS):
    """Two control analytes and three control wells, with CRLF and no padding after the header."""
    names = ["PlateId", "SlideId", "SampleId", "SampleType", "status", "NormScale_20"]
    padding = [""] * len(names)
    wells = [(name, "Sample", STATUS[k], ESTIMATED[IDS[k]]) for k, name in enumerate(ids)]
    wells[3:3] = [("170255", kind, "", COUNTS.S1) for kind in ("Calibrator", "QC", "Buffer")]
    rows = [
        ["^HEADER"],
        ["!Title", "Plasma, 2 plates"],
        ["^COL_DATA"],
        ["!Name", "SeqId", "Type"],
        ["^ROW_DATA"],
        ["!Name", *names],
        ["^TABLE_BEGIN"],
        [*padding, "SeqId", "2171-12", *GENES, "3525-1"],
        [*padding, "Type", "Hybridization Control Elution", *["Protein"] * 20, "Spuriomer"],
        names,
        *(
            [f"P{k % 2}", 2584958 + k, name, kind, status, 1 + k / 70, "", 9.5, *values, 7.5]
            for k, (name, kind, status, values) in enumerate(wells)
        ),
    ]
    return join_lines(rows).replace("\n", "\r\n")


@pytest.mark.parametrize("sheet", [None, SHEET], ids=["alone", "with a sheet"])
def test_adat_drops_controls_and_keeps_metadata_in_the_sheet(sheet):
    dataset = read_content(gzip.compress(format_adat().encode()), sheet, name="GSE1.txt.gz")
    assert_dataset_equal(dataset, ESTIMATED, "intensities")
    assert {"PlateId", "SlideId", "NormScale_20"} <= set(dataset[1].columns)
    assert get_notes(dataset)["control_samples_dropped"] == {"count": 3}
    assert get_notes(dataset)["control_features_dropped"]["features"] == ["2171-12", "3525-1"]


def test_adat_replicates_keep_their_id_in_the_sheet():
    expression, sheet = read_content(format_adat(IDS[:6] * 2), None)
    assert np.array_equal(expression.values.T, ESTIMATED)
    assert sheet.SampleId.tolist() == IDS[:6] * 2


def test_adat_without_its_table_is_named():
    with pytest.raises(ts.InputError, match="ADAT file without a complete table"):
        read_content(format_adat().partition("^TABLE")[0], None)


def test_somascan_export_has_only_somamers_as_features():
    expected = ESTIMATED.set_axis([f"seq.{10000 + k}.{k}" for k in range(20)])
    table = expected.T.assign(
        status=STATUS, SampleId=IDS, SampleType="Sample", Scale=LOGGED.iloc[0]
    )
    assert_dataset_equal(read_content(table.to_csv(index=False), None), expected, "intensities")


# NanoString

PROBE_CLASSES = ["Endogenous1"] * 17 + ["Housekeeping"] * 3
CONTROL_PROBES = [("Positive", "POS_A(128)"), ("Ligation", "LIG_POS_A"), ("SpikeIn", "osa-miR414")]


def format_rcc(name, classes=PROBE_CLASSES):
    probes = [(*probe, "ERCC", 5000) for probe in CONTROL_PROBES]
    probes += zip(classes, GENES, ["NM_1.1"] * 20, COUNTS[name], strict=True)
    sections = {
        "Header": [["FileVersion", 1.7]],
        "Sample_Attributes": [["ID", name], ["Owner", ""], ["Comments", "thawed; twice"]],
        "Lane_Attributes": [["ID", 1], ["CartridgeID", f"C{len(name)}"]],
        "Code_Summary": [["CodeClass", "Name", "Accession", "Count"], *probes],
        "Messages": [],
    }
    return "".join(
        f"<{key}>\n{join_lines(rows, ',')}</{key}>\n\n" for key, rows in sections.items()
    )


@pytest.mark.parametrize("path", ["20240101_run_{}_01.RCC", "GSM1_{}.rcc.gz", "{}.txt"])
def test_rcc_directory_drops_controls_and_reports_cartridges(path):
    for name in IDS:
        content = format_rcc(name).encode()
        write_file(f"rcc/{path.format(name)}", gzip.compress(content) if "gz" in path else content)
    dataset = read_content(None, name="rcc")
    assert_dataset_equal(dataset, COUNTS, "counts")
    assert dataset[1].CartridgeID.tolist() == [f"C{len(name)}" for name in dataset[0].samples]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (format_rcc("S2").partition("Housekeeping")[0], "RCC file without a complete"),
        (format_rcc("S2", ["Endogenous1s"] * 20), "PlexSet"),
    ],
    ids=["truncated", "plexset"],
)
def test_unreadable_rcc_file_is_named(content, cause):
    for name in IDS:
        write_file(f"rcc/{name}.RCC", content if name == "S2" else format_rcc(name))
    with pytest.raises(ts.InputError, match=cause):
        read_content(None, name="rcc")


@pytest.mark.parametrize(("values", "kind"), [(COUNTS, "counts"), (LOGGED, None)])
@pytest.mark.parametrize("names", [("Code.Class", "Name"), ("Class Name", "Probe Name")])
def test_class_column_flags_control_probes(values, kind, names):
    controls = values[:3].set_axis([name for _, name in CONTROL_PROBES])
    table = pd.concat([values, controls]).reset_index(names=names[1])
    table.insert(0, names[0], PROBE_CLASSES + [name for name, _ in CONTROL_PROBES])
    assert_dataset_equal(read_content(table.to_csv(index=False)), values, kind)


@pytest.mark.parametrize("column_name", ["Strand", "Mode", "Type"])
def test_positive_and_negative_are_not_always_controls(column_name):
    table = LOGGED.assign(**{column_name: ["positive", "negative", "binding", "other"] * 5})
    assert_dataset_equal(read_content(to_tsv(table)), LOGGED)


@pytest.mark.parametrize(
    "name", ["contam_sp|P02769|ALBU", "rev_sp|P1|A", "Cont_P00761", "NEG_B(0)"]
)
def test_id_prefix_flags_a_control_in_either_orientation(name):
    table = pd.concat([LOGGED, LOGGED[:1].set_axis([name])])
    assert_dataset_equal(read_content(to_tsv(table)), LOGGED)
    assert_dataset_equal(read_content(to_tsv(table.T)), LOGGED)


def test_genes_that_resemble_control_prefixes_are_kept():
    table = LOGGED.set_axis(["REV1", "CRAP", "POSTN", "NEGR1", "rev_1", "CONT", *GENES[6:]])
    assert_dataset_equal(read_content(to_tsv(table)), table)


# Mass spectrometry


@pytest.mark.parametrize("run", ["/data/{}.mzML", r"D:\2024\{}.d", "{}"])
@pytest.mark.parametrize("is_precursors", [False, True])
def test_diann_matrix_holds_intensities(run, is_precursors):
    annotations = {"Protein.Group": GENES, "Genes": "A", "N.Sequences": 3}
    if is_precursors:
        annotations |= {"Protein.Group": sorted(GENES[:10] * 2), "Precursor.Id": GENES}
    table = pd.concat([pd.DataFrame(annotations, GENES), COUNTS.rename(columns=run.format)], axis=1)
    dataset = read_content(to_tsv(table, index=False))
    assert_dataset_equal(dataset, COUNTS, "intensities")
    assert not any("without" in code for code in get_notes(dataset))


def test_fragpipe_prefers_plain_maxlfq_intensity():
    columns = ["Spectral Count", "Intensity", "MaxLFQ Unique Intensity", "MaxLFQ Total Intensity"]
    tables = {f"{{}} {name}": COUNTS for name in columns} | {"{} MaxLFQ Intensity": ESTIMATED}
    dataset = read_content(to_tsv(interleave_columns(tables), index_label="Protein"))
    assert_dataset_equal(dataset, ESTIMATED, "intensities")
    assert not any("without" in code for code in get_notes(dataset))


def test_spectronaut_run_numbers_are_not_sample_ids():
    table = ESTIMATED.astype(object).mask(COUNTS % 5 == 0, "Filtered")
    table.columns = [f"[{k + 1}] run_{12 - k}.raw.PG.Quantity" for k in range(12)]
    sheet = pd.DataFrame({"sample": range(12, 0, -1), "status": STATUS})
    expression, sheet = read_content(to_tsv(table, index_label="PG.ProteinGroups"), sheet)
    assert sheet.status.tolist() == STATUS
    assert np.array_equal(expression.below_limit.T, COUNTS % 5 == 0)
    assert expression.kind == "intensities"


@pytest.mark.parametrize("name", ["FLAG_1", "Call 2", "peptide_A", "TPM-3", "Total_1"])
@pytest.mark.parametrize("measure", ["LFQ intensity", "Intensity"])
def test_sample_id_is_not_read_as_a_measure(name, measure):
    table = interleave_columns({"Peptides {}": COUNTS, f"{measure} {{}}": ESTIMATED})
    table.columns = table.columns.str.replace("S2", name)
    expression, _ = read_content(
        to_tsv(table, index_label="Protein IDs"), SHEET.replace("S2", name)
    )
    assert np.array_equal(expression.values.T, ESTIMATED)
    assert expression.kind == "intensities"


@pytest.mark.parametrize("sheet", [SHEET, None], ids=["with a sheet", "alone"])
@pytest.mark.parametrize(
    "names",
    [("R.FileName", "PG.ProteinGroups"), ("Run", "Precursor.Id"), ("Sample Name", "Target Name")],
)
def test_long_report_with_uneven_replicates_is_named(names, sheet):
    rows = [
        (name, gene, status, 7.5 * k + len(name))
        for name, status in zip(IDS, STATUS, strict=True)
        for index, gene in enumerate(GENES[:4])
        for k in range(5 + index + len(name))
    ]
    with pytest.raises(ts.InputError, match=" long "):
        read_content(pd.DataFrame(rows, columns=[*names, "status", "area"]).to_csv(), sheet)


def save_metabolon_worksheet(has_group_in_header):
    header = ["PATHWAY SORTORDER", "BIOCHEMICAL", "COMP ID", "MASS", "Group   HMDB_ID"]
    annotations = {"SAMPLE NAME": IDS, "CLIENT IDENTIFIER": [f"c-{name}x" for name in IDS]}
    annotations |= {"RUN DAY": [1, 2, 3] * 4} | ({} if has_group_in_header else {"Group": STATUS})
    rows = [
        ["Raw area counts", *[None] * 16],
        *([None] * 4 + [key, *cells] for key, cells in annotations.items()),
    ]
    rows.append(header + (STATUS if has_group_in_header else IDS))
    rows += [[7 * k, gene, 500 + k, 88.1, None, *COUNTS.loc[gene]] for k, gene in enumerate(GENES)]
    pd.DataFrame(rows).to_excel("x.xlsx", header=False, index=False)


@pytest.mark.parametrize("has_group_in_header", [False, True])
def test_metabolon_annotation_rows_become_the_sheet(has_group_in_header):
    save_metabolon_worksheet(has_group_in_header)
    dataset = read_content(None, None, name="x.xlsx", label="Group")
    assert_dataset_equal(dataset, COUNTS, "intensities", "Group")
    assert dataset[1]["RUN DAY"].tolist() == ["1", "2", "3"] * 4
    sheet = SHEET.assign(sample=[f"c-{name}x" for name in IDS])
    expression, joined = read_content(None, sheet, name="x.xlsx")
    assert np.array_equal(expression.values.T, COUNTS)
    assert joined.status.tolist() == STATUS
    assert joined["RUN DAY"].tolist() == ["1", "2", "3"] * 4


# Methylation, qPCR, genotypes and taxa


@pytest.mark.parametrize(
    ("methylated", "unmethylated", "offset"),
    [
        ("{} Methylated Signal", "{} Unmethylated Signal", 100),
        ("{}.Signal_B", "{}.Signal_A", 100),
        ("Methylated.signal.{}", "Un-methylated.signal.{}", 100),
        ("{}_meth_count", "{}_unmeth_count", 0),
    ],
)
def test_signal_pairs_become_beta_values(methylated, unmethylated, offset):
    other = COUNTS[::-1].set_axis(GENES)
    table = interleave_columns(
        {unmethylated: other, methylated: COUNTS, "{}.Detection Pval": 0 * COUNTS}
    )
    dataset = read_content(to_tsv(table))
    assert_dataset_equal(dataset, COUNTS / (COUNTS + other + offset), "proportions")
    with pytest.raises(ts.InputError, match="no unmethylated signal"):
        read_content(to_tsv(table.drop(columns=unmethylated.format("S3"))))


@pytest.mark.parametrize("marker", ["Undetermined", "No Ct", "No Cq", "undet."])
def test_qpcr_marker_declares_ct(marker):
    table = CT.astype(object).mask(CT > 30, marker)
    for dataset in (read_content(to_tsv(table)), read_content(to_tsv(table.T))):
        assert_dataset_equal(dataset, CT.mask(CT > 30), "ct")
        assert np.array_equal(dataset[0].below_limit.T, CT > 30)


def test_qpcr_header_declares_ct_only_for_cycle_values():
    assert_dataset_equal(read_content(to_tsv(CT, index_label="Target Name")), CT, "ct")
    assert_dataset_equal(read_content(to_tsv(CT.add_suffix(" Cq"))), CT, "ct")
    assert_dataset_equal(read_content(to_tsv(CT / 16, index_label="Target Name")), CT / 16)


def test_names_that_resemble_a_platforms_declare_no_kind():
    clinical = CT.T.assign(status=STATUS, CT="yes", biochemical="recurrence")
    assert_dataset_equal(read_content(to_tsv(clinical), None, name="ct.tsv"), CT)
    skewed = COUNTS**2 // 9000
    assert_dataset_equal(read_content(to_tsv(skewed, index_label="Target Name")), skewed)
    assert_dataset_equal(read_content(to_tsv(COUNTS.add_suffix(".raw"))), COUNTS)
    assert_dataset_equal(read_content(to_tsv(COUNTS.assign(**{"Class name": "PC"}))), COUNTS)


@pytest.mark.parametrize("template", ["CT_{}", "Cq {}"])
def test_sample_ids_do_not_declare_ct(template):
    table = CT.rename(columns=template.format)
    assert read_content(to_tsv(table), SHEET.assign(sample=table.columns))[0].kind is None


@pytest.mark.parametrize("delimiter", [" ", "\t"])
def test_plink_raw_has_only_variants_as_features(delimiter):
    phenotypes = [-9, 0, *[1, 2] * 5]
    rows = [
        [k // 2, name, 0, 0, 1 + k % 2, phenotypes[k], *COUNTS[name] % 3]
        for k, name in enumerate(IDS)
    ]
    header = ["FID", "IID", "PAT", "MAT", "SEX", "PHENOTYPE", *GENES]
    content = join_lines([header, *rows], delimiter)
    assert_dataset_equal(read_content(content), COUNTS % 3, "genotypes")
    expression, sheet = read_content(content, None, label="PHENOTYPE")
    assert (expression.samples.tolist(), expression.features.tolist()) == (IDS, GENES)
    assert sheet.PHENOTYPE.tolist() == ["", "", *["1", "2"] * 5]
    assert sheet.FID.nunique() == 6


@pytest.mark.parametrize(
    ("metadata", "kind"),
    [
        ({"IID": IDS, "PAT": 0, "MAT": 0, "SEX": [1, 2] * 6, "PHENOTYPE": 1}, "genotypes"),
        ({"label": 0.03, "Group": IDS, "numOtus": 20}, "counts"),
    ],
)
def test_signature_ignores_captions_case_and_column_order(metadata, kind):
    table = (COUNTS.T % 3).assign(**{name.lower(): cells for name, cells in metadata.items()})
    content = "Exported in March\n\n" + table.to_csv(index=False)
    assert_dataset_equal(read_content(content), COUNTS % 3, kind)


def test_mothur_shared_has_only_otus_as_features():
    rows = [
        ["label", "Group", "numOtus", *GENES],
        *([0.03, name, 20, *COUNTS[name], ""] for name in IDS),
    ]
    assert_dataset_equal(read_content(join_lines(rows)), COUNTS, "counts")
    with pytest.raises(ts.InputError, match="several cutoffs"):
        read_content(join_lines([*rows, [0.05, "S1", 2, 7, 9]]))


def test_constants_around_the_id_column_are_not_features():
    table = pd.concat([pd.DataFrame({"cutoff": 0.97, "who": IDS, "n": 20}, IDS), COUNTS.T], axis=1)
    assert_dataset_equal(read_content(to_tsv(table, index=False)), COUNTS)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("outs/matrix.mtx", b"%%MatrixMarket matrix coordinate\n2 2 1\n1 1 5\n", "Matrix Market"),
        ("S1.CEL", b"[CEL]\nVersion=3\n", "raw array file"),
    ],
)
def test_directory_of_an_unsupported_format_is_named(name, content, cause):
    write_file(f"out/{name}", content)
    with pytest.raises(ts.InputError, match=cause):
        read_content(None, name="out")


# Ids and sheets


@pytest.mark.parametrize("column_name", ["", "id", "index"])
@pytest.mark.parametrize("template", ["{}", "patient {}"])
def test_row_numbers_of_genes_never_match_sample_ids(column_name, template):
    sheet = SHEET.assign(sample=[template.format(k) for k in range(1, 13)])
    with pytest.raises(ts.InputError, match="No sample id is common"):
        read_content(to_tsv(LOGGED.reset_index(), index_label=column_name), sheet)


def test_row_numbers_of_a_sheet_never_match_by_position():
    with pytest.raises(ts.InputError, match="never by position"):
        read_content(LOGGED.T.reset_index(drop=True).to_csv(), SHEET[["status"]].to_csv())


@pytest.mark.parametrize("sample_count", [12, 9])
def test_consecutive_ids_that_are_named_as_samples_match(sample_count):
    table = LOGGED.set_axis(range(1, 13), axis=1)
    sheet = SHEET.assign(sample=range(1, 13))[:sample_count]
    for content in (to_tsv(table), to_tsv(table.T, index_label="sample")):
        expression, joined = read_content(content, sheet)
        assert np.array_equal(expression.values.T, LOGGED.iloc[:, :sample_count])
        assert joined.status.tolist() == STATUS[:sample_count]


def test_numeric_ids_must_cover_most_of_the_names_that_contain_them():
    table = pd.concat([LOGGED] * 3).set_axis([f"probe_{k}" for k in range(100, 160)])
    with pytest.raises(ts.InputError, match="No sample id is common"):
        read_content(to_tsv(table), SHEET.assign(sample=range(110, 122)))


def test_repeated_sheet_column_is_one_column_only_if_identical():
    assert_dataset_equal(read_content(to_tsv(LOGGED), pd.concat([SHEET, SHEET], axis=1)), LOGGED)
    assert_dataset_equal(read_content(to_tsv(ONE_TABLE[[*ONE_TABLE, "status"]]), None), LOGGED)
    other = SHEET.assign(status=STATUS[::-1])
    with pytest.raises(ts.InputError, match="more than one column 'status'"):
        read_content(to_tsv(LOGGED), pd.concat([SHEET, other], axis=1))


def test_ignored_column_of_a_single_table_is_not_a_feature():
    for table in (
        ONE_TABLE.assign(score=LOGGED.iloc[0] + 1),
        ONE_TABLE.assign(score=LOGGED.iloc[0] + 1).T,
    ):
        table.to_csv("x.csv")
        assert ts.read_pilot("x.csv", label="status", ignore="score").features.tolist() == GENES


def test_summary_row_of_a_single_table_is_not_a_sample():
    table = LOGGED.T.assign(dose=np.arange(12.0))
    table.loc["Total"] = table.sum()
    for content in (to_tsv(table), to_tsv(table.T)):
        dataset = read_content(content, None, label="dose")
        assert dataset[0].samples.tolist() == IDS
        assert get_notes(dataset)["summary_row_ignored"] == {"name": "Total"}


def test_text_row_of_a_table_reaches_the_sheet():
    table = pd.concat([LOGGED, pd.DataFrame([[*"ab"] * 6], ["plate"], IDS)])
    assert read_content(to_tsv(table))[1].plate.tolist() == [*"ab"] * 6


# Count files


@pytest.mark.parametrize("attributes", [{"gene_name": "A"}, {"gene_type": "NA", "level": 2}])
def test_featurecounts_file_may_have_extra_attributes(attributes):
    for name in IDS:
        columns = {"Chr": 1, "Start": 5, "End": 9, "Strand": "+", "Length": 5, **attributes}
        table = pd.DataFrame(columns | {f"{name}.bam": COUNTS[name]})
        write_file(f"out/{name}.txt", to_tsv(table, index_label="Geneid"))
    assert_dataset_equal(read_content(None, name="out"), COUNTS, "counts")


@pytest.mark.parametrize("damaged", ["S1", "S5"])
def test_invalid_first_cell_of_a_headerless_file_is_named(damaged):
    for name in IDS:
        counts = COUNTS[name].astype(object)
        counts["g0"] = "1O2" if name == damaged else counts["g0"]
        write_file(f"out/{name}.txt", to_tsv(counts, header=False))
    with pytest.raises(ts.InputError, match=rf"{damaged}\.txt, line 1 \('g0'\): '1O2' is not a n"):
        read_content(None, name="out")


# GCT, CLS and GEO


def write_gct(*annotations):
    header, body = to_tsv(LOGGED.replace(LOGGED.iloc[0, 0], -666)).split("\n", 1)
    write_file(
        "x.gct", f"#1.3\n20\t12\t0\t{len(annotations)}\n{header}\n{join_lines(annotations)}{body}"
    )


def test_gct_annotation_of_minus_666_is_missing():
    write_gct(["status", *STATUS[:-1], -666], ["age", "-666.0", *range(11)])
    expression, sheet = read_content(None, None, name="x.gct", covariates=["age"])
    assert (sheet.status.iloc[-1], sheet.age.iloc[0]) == ("", "")
    assert expression.values[0, 0] == -666  # a valid average difference


@pytest.mark.parametrize("labels", ["0 1 ", "1 2 ", "tumour normal "])
def test_cls_names_follow_first_appearance(labels):
    write_gct()
    write_file("y.cls", f"12 2 1\n# tumour normal\n{labels * 6}\n")
    assert ts.read_pilot("x.gct", "y.cls").y.tolist() == [1, 0] * 6


@pytest.mark.parametrize("labels", ["1 0 ", "2 1 "])
def test_cls_is_refused_where_conventions_differ(labels):
    write_gct()
    write_file("y.cls", f"12 2 1\n# tumour normal\n{labels * 6}\n")
    with pytest.raises(ts.InputError, match=r"GSEA.*GenePattern"):
        ts.read_pilot("x.gct", "y.cls")


def test_numeric_cls_is_a_continuous_outcome():
    write_gct()
    doses = [3.5, 1, 8, 2.25, 9, 4, 7.5, 0.5, 6, 5, 11, 10.5]
    profile = "#Dose\n" + join_lines([doses[:5], doses[5:]], " ")
    write_file("y.cls", f"#numeric\n{profile}")
    assert ts.read_pilot("x.gct", "y.cls").y.tolist() == doses
    write_file("y.cls", f"#numeric\n#Time\n{'1 2 3 ' * 4}\n{profile}")
    assert ts.read_pilot("x.gct", "y.cls", label="Dose").y.tolist() == doses


def format_series_matrix(statuses, line_end="\n"):
    rows = [
        ["!Series_title", '"A\rstudy"' if line_end != "\r" else "A study"],
        ["!Sample_geo_accession", *IDS],
        ["!Sample_characteristics_ch1", *(f'"status: {status}"' for status in statuses)],
    ]
    table = f"!series_matrix_table_begin\n{to_tsv(LOGGED)}!series_matrix_table_end\n"
    return (join_lines(rows) + table).replace("\n", line_end)


@pytest.mark.parametrize(("suffix", "line_end"), [("\r", "\n"), ("\r", "\r\n"), ("", "\r")])
def test_geo_cell_may_hold_a_carriage_return(suffix, line_end):
    content = format_series_matrix([status + suffix for status in STATUS], line_end)
    assert_dataset_equal(read_content(content, None), LOGGED, "intensities")


@pytest.mark.parametrize("statuses", [STATUS[1:], ["case", *STATUS]], ids=["short", "long"])
def test_geo_row_of_another_width_is_refused(statuses):
    with pytest.raises(ts.InputError, match=f"line 3: .* has {len(statuses)} cells for 12 samples"):
        read_content(format_series_matrix(statuses), None)


# Containers


def save_xlsx_with_formula(cached_xml=None):
    LOGGED.to_excel("source.xlsx")
    workbook = openpyxl.load_workbook("source.xlsx")
    workbook.active["C3"] = "=B3*2"
    workbook.save("source.xlsx")
    with zipfile.ZipFile("source.xlsx") as source, zipfile.ZipFile("x.xlsx", "w") as target:
        for name in source.namelist():
            xml = source.read(name).decode()
            if cached_xml and (start := xml.find('<c r="C3"')) >= 0:
                xml = f'{xml[:start]}<c r="C3"{cached_xml}{xml[xml.index("</c>", start) :]}'
            target.writestr(name, xml)


@pytest.mark.parametrize(
    "cached_xml", [None, "><f>B3*2</f><v>0</v>"], ids=["openpyxl", "xlsxwriter"]
)
def test_uncalculated_formula_is_refused(cached_xml):
    save_xlsx_with_formula(cached_xml)
    with pytest.raises(ts.InputError, match="cell C3: the formula was never calculated"):
        read_content(None, name="x.xlsx")


@pytest.mark.parametrize(
    ("cached_xml", "value"),
    [("><f>B3*2</f><v>4.5</v>", 4.5), (' t="str"><f>""</f><v></v>', np.nan)],
)
def test_calculated_formula_gives_its_result(cached_xml, value):
    save_xlsx_with_formula(cached_xml)
    expected = LOGGED.copy()
    expected.iloc[1, 1] = value
    assert_dataset_equal(read_content(None, name="x.xlsx"), expected)


@pytest.mark.parametrize("index", [pd.RangeIndex(101, 113, name="id"), pd.RangeIndex(101, 113)])
def test_parquet_range_index_holds_ids(index):
    LOGGED.T.set_axis(index).to_parquet("x.parquet")
    expression, sheet = read_content(None, SHEET.assign(sample=index), name="x.parquet")
    assert np.array_equal(expression.values.T, LOGGED)
    assert sheet.status.tolist() == STATUS


def build_anndata():
    obs = pd.DataFrame({"status": STATUS}, IDS)
    return anndata.AnnData(LOGGED.T.to_numpy(), obs, pd.DataFrame(index=GENES))


@pytest.mark.parametrize("name", ["x.h5ad", "x.parquet", "x.xlsx"])
@pytest.mark.parametrize(("template", "compress"), [("{}.gz", gzip.compress), ("{}.dat", bytes)])
def test_binary_format_is_detected_whatever_its_name(name, template, compress):
    writers = {"x.parquet": ONE_TABLE.to_parquet, "x.xlsx": ONE_TABLE.to_excel}
    writers.get(name, build_anndata().write_h5ad)(name)
    write_file(template.format(name), compress(Path(name).read_bytes()))
    assert np.array_equal(ts.read_pilot(template.format(name), label="status").x, LOGGED.T)


@pytest.mark.parametrize("name", ["book.XLSX", "book.xlsm"])
def test_worksheet_is_named_after_any_excel_extension(name):
    with pd.ExcelWriter("x.xlsx") as workbook:
        LOGGED.to_excel(workbook, sheet_name="Genes")
        SHEET.to_excel(workbook, sheet_name="Samples")
    Path("x.xlsx").rename(name)
    pilot = ts.read_pilot(f"{name}#Genes", f"{name}#Samples", label="status")
    assert np.array_equal(pilot.x, LOGGED.T)


def test_h5ad_with_only_raw_is_read():
    adata = build_anndata()
    adata.raw = adata
    adata.X = None
    adata.write_h5ad("x.h5ad")
    assert np.array_equal(ts.read_pilot("x.h5ad", label="status", layer="raw").x, LOGGED.T)


def test_h5ad_may_have_more_cells_than_the_sample_limit():
    anndata.AnnData(sparse.eye_array(30_000, 50, format="csr")).write_h5ad("x.h5ad")
    assert read_h5ad(InputFile(Path("x.h5ad"))).shape == (30_000, 50)


def test_other_hdf5_file_is_named():
    with h5py.File("x.h5", "w") as file:
        file["matrix"] = np.eye(3)
    with pytest.raises(ts.InputError, match="10x h5 or loom"):
        ts.read_pilot("x.h5", label="status")


def test_layer_is_refused_for_a_table():
    ONE_TABLE.to_csv("x.csv")
    with pytest.raises(ts.InputError, match=r"layer must be .* got 'counts'"):
        ts.read_pilot("x.csv", label="status", layer="counts")


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the limit")
def test_sparse_h5ad_past_the_address_space_limit_is_refused():
    obs = pd.DataFrame({"status": ["case", "control"] * 2500}, [f"s{k}" for k in range(5000)])
    anndata.AnnData(sparse.eye_array(5000, 60_000, format="csr"), obs).write_h5ad("x.h5ad")
    code = """
import anndata, psutil, resource, trainsize as ts
read_pilot = ts.read_pilot
limit = psutil.Process().memory_info().vms + 10**9
resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
read_pilot("x.h5ad", label="status")
"""
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "InputError" in result.stderr.splitlines()[-1]
    assert "ulimit -v" in result.stderr


@pytest.mark.skipif(sys.platform == "win32", reason="has no named pipes")
def test_table_is_read_from_a_pipe():
    os.mkfifo("pipe")
    threading.Thread(target=write_file, args=("pipe", to_tsv(LOGGED)), daemon=True).start()
    assert_dataset_equal(read_content(None, name="pipe"), LOGGED)


# Properties


@settings(derandomize=True, deadline=None, database=None)
@given(st.floats(-1e12, 1e12), st.sampled_from([",.", ".,", " ,", "'."]))
def test_number_round_trips_in_any_locale(number, marks):
    text = f"{number:,.4f}".translate(str.maketrans(",.", marks))
    assert parse_number(text, marks[1]) == float(f"{number:.4f}")


@pytest.mark.slow
@settings(derandomize=True, deadline=None, database=None, max_examples=40)
@given(st.lists(st.sampled_from([*'\t\t\n,;"#!^<01. -é', "status", "S1", "S2"])).map("".join))
def test_arbitrary_text_is_read_or_raises_input_error(text):
    for prefix in (
        "",
        "#1.3\n",
        "^HEADER\n^TABLE_BEGIN\n",
        "!Sample_a\t",
        "label\tGroup\tnumOtus\t",
    ):
        try:
            expression, sheet = read_content(prefix + text)
        except ts.InputError:
            continue
        assert len(expression.values) == len(sheet)
