"""The layouts of RNA-seq pipelines, GEO and spreadsheets, written as small files."""

import bz2
import gzip
import io
import re
import tarfile
import zipfile
from pathlib import Path

import anndata
import h5py
import numpy as np
import openpyxl
import pandas as pd
import pytest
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
from trainsize.io import tables
from trainsize.io.sample_ids import match_ids

# Estimated counts, and a file for each sample


@pytest.mark.parametrize(
    ("name", "table", "kind"),
    [
        ("salmon.merged.gene_counts.tsv", ESTIMATED, "counts"),
        ("rsem.merged.transcript_counts.tsv", ESTIMATED, "counts"),
        ("salmon.merged.gene_tpm.tsv", ESTIMATED, None),
        ("rsem_counts_normalized.tsv", ESTIMATED, None),
        ("test_counts.tsv", COUNTS, None),
    ],
)
def test_merged_count_table_declares_counts_by_file_name(name, table, kind):
    assert_dataset_equal(read_content(to_tsv(table.assign(gene_name="A")), name=name), table, kind)


def format_quantification(counts, column_name, first="gene"):
    table = pd.DataFrame(
        {"length": 900, "TPM": counts / 7, column_name: counts, "FPKM": counts / 9}
    )
    return to_tsv(table, index_label=first)


TOOLS = {
    "{}/quant.sf": lambda counts: format_quantification(counts, "NumReads", "Name"),
    "{}_quant/quant.sf.gz": lambda counts: gzip.compress(
        format_quantification(counts, "NumReads").encode()
    ),
    "kallisto/{}/abundance.tsv": lambda counts: format_quantification(
        counts, "est_counts", "target_id"
    ),
    "{}.genes.results": lambda counts: format_quantification(counts, "expected_count", "gene_id"),
    "{0}/{0}.featureCounts.txt": lambda counts: (
        "# Program:featureCounts\n"
        + to_tsv(pd.DataFrame({"Chr": 1, "Start": 5, "Length": 9, "a.bam": counts}))
    ),
}


@pytest.mark.parametrize("path", TOOLS)
def test_files_are_found_by_the_ids_in_their_paths(path):
    for name in IDS:
        write_file(f"out/{path.format(name)}", TOOLS[path](ESTIMATED[name]))
        write_file(f"out/{name}/logs/run.txt", "Finished\n")
        if "genes" in path:
            write_file(
                f"out/{name}.isoforms.results",
                format_quantification(COUNTS[name], "expected_count"),
            )
    dataset = read_content(None, name="out")
    assert_dataset_equal(dataset, ESTIMATED, "counts")
    assert set(dataset[0].sources) == {Path("out", path.format(name)) for name in IDS}


@pytest.mark.parametrize("ending", ["\n", "\t\n", "\t\t\n"])
@pytest.mark.parametrize("header", ["", "\t{}.bam\n", "gene\tcount\n", "gene_id\t101\n", "x\n"])
def test_htseq_keeps_its_first_gene_with_or_without_a_header(header, ending):
    for k, name in enumerate(IDS):
        text = header.format(name) + to_tsv(COUNTS[name], header=False)
        write_file(f"out/GSM9{k}_{name}.txt", text.replace("\n", ending))
    assert_dataset_equal(read_content(None, name="out"), COUNTS, "counts")


@pytest.mark.parametrize(
    ("fractions", "column", "note"),
    [
        ([0.5], 0, ("star_unstranded_counts_used", {})),
        ([0.95], 1, ("star_stranded_counts_used", {"strand": "forward"})),
        ([0.03], 2, ("star_stranded_counts_used", {"strand": "reverse"})),
        ([0, 1], 0, ("star_unstranded_counts_used", {})),
    ],
)
def test_star_counts_follow_the_libraries_strand(fractions, column, note):
    first = (COUNTS * np.resize(fractions, 12)).astype(int)
    strands = [COUNTS - 3, first, COUNTS - first]
    for name in IDS:
        table = to_tsv(pd.concat([frame[name] for frame in strands], axis=1), header=False)
        write_file(f"out/{name}ReadsPerGene.out.tab", "N_unmapped\t99999\t99999\t99999\n" + table)
        write_file(f"out/{name}SJ.out.tab", "chr1\t5\t9\n")
    source, _ = dataset = read_content(None, name="out")
    assert np.array_equal(source.values[:, 1:].T, strands[column][source.samples])
    assert note in get_notes(dataset).items()


def test_a_gdc_download_is_found_by_its_file_names():
    for k, name in enumerate(IDS):
        halves = dict.fromkeys(["stranded_first", "stranded_second"], COUNTS[name] // 2)
        table = pd.DataFrame({"gene_name": "A", "unstranded": COUNTS[name], **halves, "tpm": 0.5})
        write_file(f"out/id-{k}/f{k}.tsv", "# gene-model: GENCODE v36\n" + to_tsv(table))
    sheet = SHEET.assign(name=[f"f{k}.tsv" for k in range(12)])
    assert_dataset_equal(read_content(None, sheet, name="out"), COUNTS, "counts")
    Path("out/id-3/f3.tsv").unlink()
    with pytest.raises(ts.InputError, match=r"found no 'f3\.tsv'"):
        read_content(None, sheet, name="out")


def test_files_of_fpkm_are_not_counts():
    for name in IDS:
        write_file(f"out/{name}.FPKM.txt", to_tsv(ESTIMATED[name], header=False))
    assert_dataset_equal(read_content(None, name="out"), ESTIMATED)


def test_every_file_read_is_recorded():
    with pd.ExcelWriter("book.xlsx") as book:
        LOGGED.to_excel(book, sheet_name="genes.v2")
    SHEET.to_csv("sheet.csv")
    pilot = ts.read_pilot("book.xlsx#genes.v2", "sheet.csv", label="status")
    assert set(pilot.sources) == {Path(name).resolve() for name in ("book.xlsx", "sheet.csv")}


# Sheets and ids


def test_a_row_for_each_lane_is_one_sample():
    lanes = pd.concat([SHEET.assign(lane=lane, site="A") for lane in (1, 2, 3)])
    lanes.iloc[-12:, 1] = ""  # the label need not be typed again
    dataset = read_content(to_tsv(COUNTS), lanes)
    assert_dataset_equal(dataset, COUNTS)
    assert (set(dataset[1].lane), set(dataset[1].site)) == ({""}, {"A"})
    with pytest.raises(ts.InputError, match=r"is repeated in sheet\.csv with another 'lane'"):
        read_content(to_tsv(COUNTS), lanes, design=["lane"])


@pytest.mark.parametrize(
    "template",
    [
        "run7_{}",
        "{}_L001.fq",
        "/data/{}/aligned.bam",
        "GSM77_{}.CEL.gz",
        "X..run.{}.bam",
        "{}Aligned.txt",
    ],
)
def test_ids_match_inside_longer_names(template):
    table = LOGGED.rename(columns=template.format)
    assert_dataset_equal(read_content(to_tsv(table)), LOGGED)
    assert_dataset_equal(read_content(to_tsv(table.T)), LOGGED)
    source, sheet = read_content(to_tsv(LOGGED), SHEET.assign(sample=table.columns))
    assert np.array_equal(source.values.T, LOGGED)
    assert sheet.status.tolist() == STATUS


def test_id_does_not_match_as_a_prefix():
    table = LOGGED.drop(columns="S1")
    sheet = SHEET[SHEET["sample"] != "S10"]
    assert_dataset_equal(
        read_content(to_tsv(table.add_prefix("run_")), sheet), table.drop(columns="S10")
    )


def test_row_numbers_and_ages_do_not_match_inside_names():
    sheet = pd.DataFrame({"": range(1, 13), "age": range(12, 0, -1), "status": STATUS})
    with pytest.raises(ts.InputError, match="No sample id is common"):
        read_content(to_tsv(LOGGED.set_axis([f"s_{k}" for k in range(1, 13)], axis=1)), sheet)


def test_barcode_matches_its_patient_only_if_unique():
    patients = [f"TCGA-ZZ-{k:04}" for k in range(12)]
    barcodes = [f"{name}-01A-11R".replace("-", ".") for name in patients]
    assert match_ids(barcodes, patients) == dict(enumerate(range(12)))
    assert match_ids(barcodes, [f"{name}-01" for name in patients]) == dict(enumerate(range(12)))
    assert match_ids([*barcodes, "TCGA.ZZ.0000.11A"], patients) == {k: k for k in range(1, 12)}


@pytest.mark.parametrize("other", ["{}_b", "{}_norm"])
def test_two_runs_of_each_sample_are_refused(other):
    with pytest.raises(ts.InputError, match=r"fits several names .*_a'"):
        read_content(to_tsv(interleave_columns({"{}_a": LOGGED, other: LOGGED + 1})))


@pytest.mark.parametrize("seed", range(10))
def test_nested_ids_are_never_paired_wrongly(seed):
    rng = np.random.default_rng(seed)
    pool = [f"{start}{k}{end}" for start in ("S", "P-") for k in range(120) for end in ("", "b")]
    embedded_ids, sheet_ids = (list(rng.choice(pool, 300, replace=False)) for _ in range(2))
    pairs = match_ids([f"run_{name}.sorted" for name in embedded_ids], sheet_ids)
    assert {embedded_ids[k] for k in pairs} == set(embedded_ids) & set(sheet_ids)
    assert all(embedded_ids[k] == sheet_ids[row] for k, row in pairs.items())


# Further header rows, and several columns for each sample


@pytest.mark.parametrize("label", ["STATUS", "Disease state"])
def test_comment_rows_above_the_header_are_skipped(label):
    above = "#Sample,Disease state\n#Its code,Ill or not\n#STRING,STRING\n#1,1\n"
    sheet = above + SHEET.rename(columns=str.upper).to_csv(index=False)
    assert_dataset_equal(read_content(to_tsv(LOGGED), sheet, label=label), LOGGED, label=label)


def test_a_header_may_start_with_a_hash():
    assert_dataset_equal(
        read_content("#" + to_tsv(LOGGED), "#" + SHEET.to_csv(index=False)), LOGGED
    )


def test_second_header_row_names_the_measures():
    parts = {
        "scaled_estimate": ESTIMATED / 1e6,
        "raw_count": ESTIMATED,
        "transcript_id": "u" + COUNTS.astype(str),
    }
    table = interleave_columns(
        {f"{{}} {column_name}": frame for column_name, frame in parts.items()}
    )
    header = [["Hybridization REF", *np.repeat(IDS, 3)], ["gene_id", *list(parts) * 12]]
    text = "".join("\t".join(row) + "\n" for row in header) + to_tsv(table, header=False)
    assert_dataset_equal(read_content(text), ESTIMATED, "counts")


def test_a_samples_name_may_span_its_columns():
    parts = {name: pd.DataFrame({"tpm": LOGGED[name], "count": COUNTS[name]}) for name in IDS}
    pd.concat(parts, axis=1).to_excel("x.xlsx")
    assert_dataset_equal(read_content(None, name="x.xlsx"), COUNTS, "counts")


def test_the_ids_may_be_in_the_second_header_row():
    assert_dataset_equal(
        read_content("\t".join(["group", *STATUS]) + "\n" + to_tsv(LOGGED)), LOGGED
    )


@pytest.mark.parametrize(
    ("measures", "kind"),
    [
        ({"{}": COUNTS, "{}.Detection": LOGGED}, None),
        ({"{}.Detection": LOGGED.map("P{}".format), "{}": COUNTS}, None),
        ({"{}.Detection Pval": LOGGED, "{}.AVG_Signal": COUNTS}, "intensities"),
        ({"FPKM.{}": LOGGED, "count.{}": COUNTS}, "counts"),
        ({"{}_normalized_count": LOGGED, "{}_read_count": COUNTS}, "counts"),
    ],
)
def test_one_of_a_samples_columns_is_read_and_no_id_is_stored(measures, kind):
    assert_dataset_equal(read_content(to_tsv(interleave_columns(measures))), COUNTS, kind)


def test_maxquant_reads_lfq_and_drops_flagged_proteins():
    lfq = (COUNTS * 1000).mask(COUNTS % 7 == 0, 0)
    parts = {"Peptides {}": COUNTS, "Intensity {}": lfq + 5, "LFQ intensity {}": lfq}
    table = interleave_columns({**parts, "MS/MS count {}": COUNTS}).assign(Reverse="", id=range(20))
    table.loc["g19", "Reverse"] = "+"
    dataset = read_content(to_tsv(table.rename({"g18": "CON__P1"}), index_label="Protein IDs"))
    assert_dataset_equal(dataset, lfq[:18].replace(0, np.nan), "intensities")
    assert np.array_equal(dataset[0].below_limit.T, lfq[:18] == 0)


def test_gct_1_3_annotations_become_the_sheet():
    genes = pd.DataFrame({"number": range(20), "symbol": "A"}, GENES)
    header, body = to_tsv(pd.concat([genes, LOGGED], axis=1), index_label="id").split("\n", 1)
    described = [
        "\t".join([name, "na", "na", *frame])
        for name, frame in (("status", STATUS), ("plate", ["07"] * 12))
    ]
    dataset = read_content("\n".join(["#1.3", "20\t12\t2\t2", header, *described, body]), None)
    assert_dataset_equal(dataset, LOGGED)
    assert set(dataset[1].plate) == {"07"}


# GEO


def format_series_matrix(*rows, table=COUNTS):
    rows = [("geo_accession", IDS), ("status", ["Public"] * 12), ("type", ["RNA"] * 12), *rows]
    lines = ["\t".join([f"!Sample_{name}", *map('"{}"'.format, frame)]) for name, frame in rows]
    body = f"!series_matrix_table_begin\n{to_tsv(table)}!series_matrix_table_end\n"
    return "\n".join(['!Series_title\t"A 5" study"', *lines, body])


def format_statuses(pattern):
    return [pattern.format(status) for status in STATUS]


CH1, CH2 = "characteristics_ch1", "characteristics_ch2"


@pytest.mark.parametrize(
    ("label", "rows"),
    [
        ("status", [(CH1, format_statuses("status: {}"))]),
        ("type", [(CH1, format_statuses("type: {}"))]),
        ("label", [(CH1, format_statuses("label: {}")), ("label_ch1", format_statuses("biotin"))]),
        ("characteristics", [(CH1, format_statuses("{}")), (CH1, format_statuses("liver"))]),
        ("characteristics.1", [(CH1, format_statuses("liver")), (CH1, format_statuses("{}"))]),
        ("state", [(CH1, format_statuses("age: 50; site: a; b; state: {};sex: F"))]),
        ("state", [(CH1, format_statuses("age=50;state={};"))]),
        (
            "state",
            [(CH1, format_statuses("state: reference")), (CH2, format_statuses("state: {}"))],
        ),
        (
            "state",
            [(CH1, format_statuses("state: {}")), (CH2, format_statuses("state: reference"))],
        ),
        ("state", [(CH2, ["state: control", "age: 5"] * 6), (CH2, ["", "State: case"] * 6)]),
    ],
)
def test_geo_characteristics_are_parsed_into_columns(label, rows):
    assert_dataset_equal(
        read_content(format_series_matrix(*rows), None, label=label), COUNTS, "intensities", label
    )


def format_geo_dataset():
    subsets = [
        f"^SUBSET = GDS1_{k}\n!subset_description = {STATUS[k]}\n"
        f"!subset_sample_id = {','.join(IDS[k::2])}\n!subset_type = status\n"
        for k in (0, 1)
    ]
    table = to_tsv(COUNTS.assign(IDENTIFIER="A"), index_label="ID_REF")
    return (
        f"^DATABASE = Geo\n^DATASET = GDS1\n!dataset_value_type = count\n{''.join(subsets)}"
        f"^DATASET = GDS1\n#S1 = Value; src: a\n!dataset_table_begin\n{table}!dataset_table_end\n"
    )


def test_a_geo_dataset_takes_its_labels_from_its_subsets():
    assert_dataset_equal(read_content(format_geo_dataset(), None), COUNTS, "intensities")


# One table


def test_columns_of_digits_and_codes_go_to_the_sheet():
    clinical = {"stage": ["1", "2", "3", "4a"] * 3, "TP53_mut": ["0"] * 11 + ["R175H"]}
    for table in (ONE_TABLE.assign(**clinical), ONE_TABLE.assign(**clinical).T):
        dataset = read_content(to_tsv(table), None)
        assert_dataset_equal(dataset, LOGGED)
        assert dataset[0].may_hold_metadata
        assert dataset[1][list(clinical)].to_dict("list") == clinical


@pytest.mark.parametrize("values", [LOGGED, COUNTS], ids=["logged", "counts"])
def test_invalid_cell_in_a_gene_is_refused(values):
    table = values.T.assign(status=STATUS).astype(object)
    table.loc["S3", "g4"] = "1O2"
    with pytest.raises(ts.InputError, match=r"line 4 \('S3'\), column 'g4': '1O2'"):
        read_content(to_tsv(table), None)
    with pytest.raises(ts.InputError, match=r"line 6 \('g4'\), column 'S3': '1O2'"):
        read_content(to_tsv(table.T), None)


def test_named_columns_reach_the_sheet_and_included_ones_stay():
    table = ONE_TABLE.assign(plate="01", age=50, gene_id=0.5)
    source, sheet = read_content(
        to_tsv(table), None, design=["plate"], exclude=["age"], include=["gene_id"]
    )
    assert source.features.tolist() == [*GENES, "gene_id"]
    assert sheet.iloc[0].tolist() == ["S1", "control", "01", "50"]


def test_a_first_column_of_repeated_patients_is_not_the_ids():
    patients = [f"P{k // 2}" for k in range(12)]
    source, sheet = read_content(to_tsv(ONE_TABLE.set_axis(patients), index_label="patient"), None)
    assert np.array_equal(source.values.T, LOGGED)
    assert sheet.patient.tolist() == patients


@pytest.mark.parametrize("column_name", ["", "row"])
def test_id_column_is_preferred_to_row_numbers(column_name):
    table = ONE_TABLE.reset_index(names="sample")
    dataset = read_content(to_tsv(table, index_label=column_name), None)
    assert_dataset_equal(dataset, LOGGED)
    assert get_notes(dataset)["annotation_columns_ignored"]["columns"] == [column_name]


LONG = COUNTS.rename_axis("gene").reset_index().melt("gene", var_name="sample").merge(SHEET)


@pytest.mark.parametrize("sheet", [SHEET, None], ids=["with a sheet", "alone"])
@pytest.mark.parametrize(
    "table",
    [
        LONG,
        LONG.iloc[:, ::-1].sample(frac=0.9, random_state=0),
        LONG.assign(tpm=LONG.value / 3, sample=LONG["sample"].str[1:]),
        pd.concat([LONG, LONG.assign(value=LONG.value + 1)]),
        LONG[LONG.gene.isin(GENES[:3])].assign(ratio=LONG.value / 3),
    ],
    ids=["plain", "shuffled", "numbered", "duplicates", "three genes"],
)
def test_long_tables_are_named(table, sheet):
    with pytest.raises(ts.InputError, match=r"is a long table.*Pivot"):
        read_content(table.to_csv(index=False), sheet)


def test_visits_of_patients_are_not_a_long_table():
    design = {"patient": np.repeat([*"abcd"], 3), "visit": [*"xyz"] * 4}
    table = ONE_TABLE[["g0", "g1", "status"]].assign(**design)
    assert_dataset_equal(read_content(to_tsv(table), None), LOGGED[:2])


# Cells


@pytest.mark.parametrize("mark", ["<LOD", "< LLOQ", "<0.5", "ND", "n.d.", "BLQ"])
def test_cells_below_the_detection_limit_are_marked(mark):
    low = LOGGED < 9  # most cells, which must not make the columns text
    table = LOGGED.astype(object).mask(low, mark)
    table.iloc[0, 0], low.iloc[0, 0] = "", False
    expected = LOGGED.mask(low | (table == ""))
    for dataset in (
        read_content(to_tsv(table)),
        read_content(to_tsv(table.T.assign(status=STATUS)), None),
    ):
        assert_dataset_equal(dataset, expected)
        assert np.array_equal(dataset[0].below_limit.T, low)


@pytest.mark.parametrize("error", ["#N/A", "#DIV/0!", "#VALUE!", "#NUM!", "#REF!"])
def test_spreadsheet_errors_are_missing_in_xlsx_and_csv(error):
    table = LOGGED.astype(object).mask(LOGGED > 11, error)
    table.to_excel("x.xlsx")
    assert_dataset_equal(read_content(None, name="x.xlsx"), LOGGED.mask(LOGGED > 11))
    assert_dataset_equal(read_content(table.to_csv()), LOGGED.mask(LOGGED > 11))


@pytest.mark.parametrize("name", ["x.xlsx", "x.parquet"])
def test_stored_numbers_are_never_taken_for_thousands(name):
    table = (COUNTS // 10 * 10 + 1001).div(1000).mask(COUNTS % 2 == 0, COUNTS // 10)
    with pytest.raises(ts.InputError, match="`decimal`"):
        read_content(to_tsv(table, float_format="%g"))
    (table.to_excel if name == "x.xlsx" else table.to_parquet)(name)
    assert_dataset_equal(read_content(None, name=name), table)


@pytest.mark.parametrize("mark", ",.")
def test_thousands_marks_in_large_counts_are_not_taken_for_decimals(mark):
    text = to_tsv((COUNTS * 7).map("{:,}".format)).replace(",", mark)
    with pytest.raises(ts.InputError, match="`decimal`"):
        read_content(text)
    assert_dataset_equal(read_content(text, decimal=",.".replace(mark, "")), COUNTS * 7)


def test_the_genes_names_may_come_last():
    assert_dataset_equal(read_content(to_tsv(LOGGED.assign(gene=GENES), index=False)), LOGGED)


def test_formatted_blanks_do_not_count_towards_a_worksheets_size():
    LOGGED.to_excel("x.xlsx")
    book = openpyxl.load_workbook("x.xlsx")
    book.active["XFD1048576"].number_format = "0.00"
    book.save("x.xlsx")
    assert_dataset_equal(read_content(None, name="x.xlsx"), LOGGED)


def test_unpaired_quotes_do_not_merge_rows():
    assert_dataset_equal(
        read_content(to_tsv(LOGGED).replace("g3\t", '"g3\t').replace("g9\t", '"g9\t')), LOGGED
    )
    source, _ = read_content(to_tsv(LOGGED).replace("g3\t", '"g3\t').replace("g4\t", 'g4"\t'))
    assert np.array_equal(source.values.T, LOGGED)


def test_a_quoted_cell_may_hold_line_ends():
    dataset = read_content(to_tsv(LOGGED), SHEET.assign(note=['said "no",\nthen yes', "fine"] * 6))
    assert_dataset_equal(dataset, LOGGED)
    assert dataset[1].note.iloc[0] == 'said "no",\nthen yes'


def test_unterminated_last_line_is_noted():
    assert "last_line_unterminated" in get_notes(read_content(to_tsv(LOGGED).split("\ng9")[0][:-1]))
    assert not get_notes(read_content(to_tsv(LOGGED)))


def test_blocks_do_not_change_the_table(monkeypatch):
    monkeypatch.setattr(tables, "CELLS_PER_BLOCK", 30)
    table = pd.concat([LOGGED.T.rename(lambda name, k=k: f"{name}_{k}") for k in range(9)])
    mutations = ["0"] * 107 + ["R175H"]
    source, sheet = read_content(to_tsv(table.assign(status=STATUS * 9, mut=mutations)), None)
    assert np.array_equal(source.values, table)
    assert sheet.mut.tolist() == mutations


# Formats that are not read, sizes, and damage


def build_archive(kind):
    content = io.BytesIO()
    if kind == "zip":
        with zipfile.ZipFile(content, "w") as file:
            file.writestr("x.tsv", to_tsv(LOGGED))
    else:
        with tarfile.open(fileobj=content, mode="w:gz") as file:
            file.addfile(tarfile.TarInfo("x.tsv"))
    return content.getvalue()


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("x.rds", gzip.compress(b"X\n\0\0\0\3\0\4\2\2"), "rds.*R package"),
        ("x.RData", gzip.compress(b"RDX3\nX\n\0\0\0\3"), "RData.*R package"),
        ("x.rda", bz2.compress(b"RDX3\nX\n\0\0\0\3"), "R package"),
        ("x.txt", b"% Leukaemia\n\n@RELATION x\n@attribute a numeric\n", "ARFF"),
        ("x.xls", b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", r"\(xls\)"),
        ("x.xlsx", b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", "password"),
        ("x.mtx", b"%%MatrixMarket matrix coordinate\n2 2 1\n1 1 5\n", "Matrix Market"),
        ("x.zip", build_archive("zip"), "zip archive"),
        ("x.tar.gz", build_archive("tar"), "tar archive"),
        ("x.loom", b"\x89HDF\r\n\x1a\n", "HDF5"),
        ("x.soft", b"^DATABASE = Geo\n^SERIES = GSE1\n", "family SOFT"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unsupported_formats_are_named(name, content, cause):
    with pytest.raises(ts.InputError, match=cause):
        read_content(content, name=name)


def test_text_named_xls_is_read():
    assert_dataset_equal(read_content(to_tsv(LOGGED), name="x.xls"), LOGGED)


@pytest.mark.parametrize("name", ["x.tsv", "x.xlsx"])
def test_internal_errors_are_not_reported_as_input_errors(name, monkeypatch):
    LOGGED.to_excel("x.xlsx")
    write_file("x.tsv", to_tsv(LOGGED))
    monkeypatch.setattr(tables, "_append_text", lambda *_: {}["bug"])
    with pytest.raises(KeyError, match="bug"):
        read_content(None, name=name)


def save_h5ad(matrix):
    obs = pd.DataFrame({"status": STATUS}, IDS)
    anndata.AnnData(matrix, obs, pd.DataFrame(index=GENES)).write_h5ad("x.h5ad")


def save_xlsx_with_far_cell():
    ONE_TABLE.to_excel("x.xlsx")
    book = openpyxl.load_workbook("x.xlsx")
    book.active["XFD1048576"] = 1
    book.save("x.xlsx")
    return "x.xlsx"


def save_tall_parquet():
    pd.DataFrame({"status": np.zeros(3_000_000, "int8"), "g": 0}).to_parquet("x.parquet")
    return "x.parquet"


def save_huge_h5ad(key):
    save_h5ad(LOGGED.T.to_numpy())
    with h5py.File("x.h5ad", "r+") as file:
        file.pop(key, None)
        file.create_dataset(key, (5_000_000, 1_000_000), float, chunks=(100, 100))
    return "x.h5ad"


@pytest.mark.parametrize(
    ("save", "cause"),
    [
        (save_xlsx_with_far_cell, "1,048,576 rows by 16,384 columns"),
        (save_tall_parquet, "3,000,000 rows"),
        (lambda: save_huge_h5ad("X"), "'X', with 5,000,000 by 1,000,000"),
        (lambda: save_huge_h5ad("obsm/other"), "do not fit in memory"),
    ],
)
def test_declared_sizes_are_refused_before_loading(save, cause):
    with pytest.raises(ts.InputError, match=cause):
        ts.read_pilot(save(), label="status")


def save_labelled_table(name):
    """Write a labelled table in the format of `name`, and return its bytes."""
    header, body = to_tsv(LOGGED).split("\n", 1)
    texts = {
        "x.csv": ONE_TABLE.iloc[:, ::-1].to_csv(quoting=2),
        "x.tsv.gz": gzip.compress(to_tsv(ONE_TABLE).encode(), mtime=0),
        "x.gct": "\n".join(["#1.3", "20 12 0 1", header, "\t".join(["status", *STATUS]), body]),
        "x_series_matrix.txt": format_series_matrix((CH1, format_statuses("status: {}"))),
        "x.soft": format_geo_dataset(),
    }
    savers = {
        "x.xlsx": lambda: ONE_TABLE.to_excel(name),
        "x.parquet": lambda: ONE_TABLE.to_parquet(name),
        "x.h5ad": lambda: save_h5ad(sparse.csr_matrix(LOGGED.T.to_numpy())),
    }
    savers.get(name, lambda: write_file(name, texts[name]))()
    return Path(name).read_bytes()


FORMATS = [
    "x.csv",
    "x.tsv.gz",
    "x.gct",
    "x_series_matrix.txt",
    "x.soft",
    "x.xlsx",
    "x.parquet",
    "x.h5ad",
]


def try_read_pilot(name, content):
    write_file(name, content)
    try:
        return ts.read_pilot(name, label="status", scale="none")
    except ts.InputError:
        return None


@pytest.mark.parametrize("name", FORMATS)
def test_truncated_file_is_refused_unchanged_or_noted(name):
    clean = save_labelled_table(name)
    whole = try_read_pilot(name, clean)
    assert whole.x.shape == (12, 20)
    for end in np.random.default_rng(0).integers(len(clean), size=40):
        pilot = try_read_pilot(name, clean[:end])
        if pilot is None or "last_line_unterminated" in {note.code for note in pilot.diagnostics}:
            continue
        # Text that is cut between lines is a whole, shorter table.
        rows = clean[:end].count(b"\n") - 1 if name == "x.csv" else 12
        assert np.array_equal(pilot.x, whole.x[:rows])


@pytest.mark.parametrize("name", FORMATS)
def test_corrupted_file_is_refused_or_loses_nothing_silently(name):
    clean, rng = save_labelled_table(name), np.random.default_rng(0)
    for _ in range(40):
        start, length = rng.integers(len(clean)), rng.integers(1, 9)
        pilot = try_read_pilot(name, clean[:start] + rng.bytes(length) + clean[start + length :])
        if pilot is not None and pilot.x.shape != (12, 20):
            codes = " ".join(note.code for note in pilot.diagnostics)
            assert re.search("without|dropped|ignored|missing|pooled", codes)


@pytest.mark.parametrize(
    ("label", "encoding"),
    [("HER2\u2212", "utf-8"), ("\u22653", "utf-8"), ("\u22653", "utf-16"), ("né", "cp1252")],
)
def test_one_symbol_in_a_sheet_does_not_change_its_encoding(label, encoding):
    write_file("x.tsv", to_tsv(LOGGED))
    write_file("s.csv", SHEET.replace("control", label).to_csv(index=False).encode(encoding))
    assert label in ts.read_pilot("x.tsv", "s.csv", label="status").classes
