"""Each variant of a file gives the same pilot, or an error that names the cause."""

import gzip
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import trainsize as ts

IDS = ["TCGA-A1-01", "7b", "007", "Müller 2", *(f"s{k}" for k in range(10))]
GENES = ["TP53", "1-Mar", "1-Mar", *(f"g{k}" for k in range(9))]
VALUES = pd.DataFrame(np.random.default_rng(0).normal(8, 2, (12, 14)).round(4), GENES, IDS)
SHEET = pd.DataFrame(
    {"status": ["normal", "tumour"] * 7, "age": np.arange(14) + 40.5}, pd.Index(IDS, name="id")
)
CLEAN = VALUES.to_csv()


def read_files(expression=CLEAN, sheet=None, name="x.csv", **options):
    sheet = SHEET[::-1].to_csv() if sheet is None else sheet
    for path, content in ((name, expression), ("sheet.csv", sheet)):
        if content is not None:
            Path(path).write_bytes(content.encode() if isinstance(content, str) else content)
    return ts.read_pilot(name, "sheet.csv" if sheet else None, **{"label": "status", **options})


def get_notes(pilot):
    return [note for note in pilot.diagnostics if not note.code.startswith("case_class")]


def assert_clean(pilot):
    assert np.array_equal(pilot.x, VALUES.T)
    assert pilot.y.tolist() == [0, 1] * 7
    assert pilot.samples.tolist() == IDS


WRITERS = {
    "csv": lambda table: table.to_csv(),
    "tsv": lambda table: table.to_csv(sep="\t"),
    "semicolons": lambda table: table.to_csv(sep=";", decimal=","),
    "quoted decimal commas": lambda table: table.to_csv(decimal=","),
    "spaces": lambda table: table.to_csv(sep=" ", index_label="id"),
    "all quoted": lambda table: table.to_csv(quoting=1),
    "write.table": lambda table: table.to_csv(sep=" ", index_label=False, quoting=2),
    "gzip": lambda table: gzip.compress(table.to_csv().encode()),
    "bom": lambda table: table.to_csv().encode("utf-8-sig"),
    "utf-16": lambda table: table.to_csv(sep="\t").encode("utf-16"),
    "windows": lambda table: table.to_csv(lineterminator="\r\n").encode("cp1252"),
    "old mac": lambda table: table.to_csv(lineterminator="\r"),
    "blank rows": lambda table: table.to_csv().replace("\n", "\n\n,,\n"),
    "title": lambda table: f"Our pilot, March\n\n# by the core facility\n{table.to_csv()}",
    "trailing commas": lambda table: table.to_csv().replace("\n", ",,\n"),
    "padded": lambda table: table.to_csv().replace(",", " , "),
    "row numbers": lambda table: table.reset_index(names="name").to_csv(),
}


@pytest.mark.parametrize("variant", WRITERS)
@pytest.mark.parametrize("table", [VALUES, VALUES.T], ids=["genes in rows", "genes in columns"])
def test_text_variants_give_the_same_pilot(variant, table):
    pilot = read_files(WRITERS[variant](table), WRITERS[variant](SHEET[::-1]), covariates="age")
    assert_clean(pilot)
    assert pilot.features.tolist() == GENES
    assert pilot.covariates[:, 0].tolist() == SHEET.age.tolist()


@pytest.mark.parametrize("seed", range(30))
def test_random_tables_round_trip(seed):
    rng = np.random.default_rng(seed)
    n, p = rng.integers(6, 70, 2)
    table = pd.DataFrame(
        rng.normal(size=(p, n)) * 10.0 ** rng.integers(-8, 8),
        [f"g {k}" for k in range(p)],
        [f"{k:03}" for k in rng.permutation(n)],
    )
    sheet = pd.DataFrame({"status": np.arange(n) % 2, "batch": "a"}, table.columns.rename("id"))
    save = list(WRITERS.values())[seed % len(WRITERS)]
    pilot = read_files(
        save(table.T if rng.random() < 0.5 else table),
        save(sheet.sample(frac=1, random_state=seed)),
        scale="none",
    )
    assert np.array_equal(pilot.x, table.T)
    assert np.array_equal(pilot.y, sheet.status)


def test_xlsx_and_parquet_give_the_same_pilot():
    VALUES.to_excel("x.xlsx", startrow=2, startcol=1)
    VALUES.to_parquet("x.parquet")
    with pd.ExcelWriter("book.xlsx") as book:
        VALUES.to_excel(book, sheet_name="genes")
        SHEET.to_excel(book, sheet_name="samples")
    for name in ("x.xlsx", "x.parquet", "book.xlsx#genes"):
        assert_clean(ts.read_pilot(name, "book.xlsx#samples", label="status"))
    with pytest.raises(ts.InputError, match=r"book\.xlsx#genes"):
        ts.read_pilot("book.xlsx", label="status")


def test_one_table_with_the_label_as_a_column_or_a_row():
    table = pd.concat([SHEET, VALUES.T], axis=1)
    for text in (table.to_csv(), table.T.to_csv()):
        assert_clean(read_files(text, "", covariates=["age"]))
    without_ids = read_files(table.iloc[:, ::-1].to_csv(index=False), "", covariates=["age"])
    assert np.array_equal(without_ids.x[:, ::-1], VALUES.T)


def test_annotation_columns_are_not_samples():
    pilot = read_files(
        VALUES.assign(symbol="A; b", description="x, y", Length=900).to_csv(sep="\t")
    )
    assert_clean(pilot)
    (note,) = get_notes(pilot)
    assert note.code == "annotation_columns_ignored"
    assert note.values["columns"] == ["symbol", "description", "Length"]


def test_featurecounts_paths_match_by_base_name():
    table = VALUES.rename(columns="/run/{}.Aligned.sortedByCoord.out.bam".format)
    genes = pd.DataFrame(
        {"Chr": "1;1", "Start": "5;9", "End": 80, "Strand": "+", "Length": 70}, GENES
    )
    text = pd.concat([genes, table], axis=1).to_csv(sep="\t", index_label="Geneid")
    assert_clean(read_files(f'# Program:featureCounts v2; Command:"featureCounts" "-a"\n{text}'))


def test_r_spellings_match_when_one_to_one():
    assert_clean(
        read_files(
            VALUES.set_axis(["TCGA.A1.01", "X7b", "X007", "Müller.2", *IDS[4:]], axis=1).to_csv()
        )
    )
    twins = read_files(
        VALUES.rename(columns={"s0": "a.1"}).to_csv(),
        SHEET.rename({"s0": "a-1", "s1": "a 1"}).to_csv(),
    )
    assert len(twins.y) == 12


def test_total_row_and_case_of_ids_are_ignored():
    assert_clean(
        read_files(
            pd.concat([VALUES, VALUES.sum().to_frame("Total").T]).rename(columns=str.upper).to_csv()
        )
    )


def test_unmatched_samples_are_listed():
    pilot = read_files(sheet=SHEET.rename({"007": "7"}).to_csv())
    assert [(note.code, note.samples) for note in get_notes(pilot)] == [
        ("samples_without_sheet_row", ["007"]),
        ("sheet_rows_without_values", ["7"]),
    ]
    assert not any("7" in note for note in pilot.notes_without_ids)


@pytest.mark.parametrize(
    ("summary", "columns"), [("__no_feature", 1), ("no_feature", 1), ("N_unmapped", 3)]
)
def test_count_files_are_joined_by_gene_without_their_summary_rows(summary, columns):
    counts = pd.DataFrame(
        np.random.default_rng(0).poisson(80, (50, 14)), [f"g{k}" for k in range(50)], IDS
    )
    for k, name in enumerate(IDS):
        column = pd.concat([pd.Series({summary: 10**6 * k}), counts[name][:: -1 if k else 1]])
        pd.concat([column] * columns, axis=1).to_csv(f"{k}.txt", sep="\t", header=False)
    SHEET.assign(file=[f"{k}.txt" for k in range(14)]).to_csv("sheet.csv")
    pilot = ts.read_pilot(".", "sheet.csv", label="status")
    assert np.array_equal(pilot.x, ts.Pilot(counts.T, SHEET.status).x)
    assert pilot.samples.tolist() == IDS
    Path("3.txt").write_text("g1\t5\ng2\t6\n")
    with pytest.raises(ts.InputError, match=r"3\.txt and 0\.txt differ"):
        ts.read_pilot(".", "sheet.csv", label="status")


def format_series_matrix(table):
    described = [
        ["!Sample_geo_accession", *IDS],
        ["!Sample_characteristics_ch1", *("status: " + SHEET.status)],
    ]
    head = "\n".join(map("\t".join, [["!Series_title", "Pilot"], *described]))
    body = table.to_csv(sep="\t", index_label="ID_REF")
    return f"{head}\n!series_matrix_table_begin\n{body}!series_matrix_table_end\n"


def test_geo_series_matrix_as_the_table_or_as_the_sheet():
    assert_clean(read_files(format_series_matrix(VALUES), ""))
    assert_clean(read_files(sheet=format_series_matrix(VALUES[:0])))


def format_gct(rows=12):
    table = pd.concat([pd.Series("na", GENES, name="Description"), VALUES], axis=1)
    return f"#1.2\n{rows}\t14\n" + table.to_csv(sep="\t", index_label="NAME") + "\t\t\n\n"


@pytest.mark.parametrize("labels", ["0 1 ", "normal tumour "])
def test_gct_with_cls(labels):
    Path("x.gct").write_text(format_gct(), encoding="utf-8")
    Path("y.cls").write_text(f"14 2 1\n# normal tumour\n{labels * 7}\n")
    assert_clean(ts.read_pilot("x.gct", "y.cls"))


def test_blank_cells_are_imputed():
    pilot = read_files(
        CLEAN.replace(str(VALUES.iloc[0, 1]), "").replace(str(VALUES.iloc[4, 2]), "NA")
    )
    assert pilot.x[1, 0] == VALUES.iloc[0].drop("7b").median()
    (note,) = get_notes(pilot)
    assert note.values["count"] == 2


THOUSANDS = (VALUES * 120).astype(int)
SQUARE = pd.DataFrame(VALUES.to_numpy()[:, :12], range(5, 17), range(5, 17))


def test_options_resolve_ambiguous_files():
    grouped = THOUSANDS.map("{:,}".format).to_csv(sep="\t")
    assert np.array_equal(read_files(grouped, decimal=".", scale="none").x, THOUSANDS.T)
    sheet = SHEET[:12].set_axis(SQUARE.index).to_csv()
    assert np.array_equal(read_files(SQUARE.to_csv(), sheet, samples_in="rows").x, SQUARE)
    assert_clean(read_files(sheet=SHEET.assign(partner=IDS[::-1]).to_csv(), sample_id="id"))


@pytest.mark.parametrize(
    ("expression", "sheet", "cause"),
    [
        (CLEAN[:-30], None, "line 13: 1. cells where the header has 15"),
        (gzip.compress(CLEAN.encode())[:-40], None, "truncated"),
        (
            CLEAN.replace(str(VALUES.iloc[4, 2]), "oops"),
            None,
            r"line 6 \('g1'\), column '007': 'oops'",
        ),
        (CLEAN.replace(str(VALUES.iloc[4, 2]), "-Inf"), None, "'g1' in sample '007' is infinite"),
        (CLEAN.replace("s1", "s0"), None, "'s0' is repeated"),
        (CLEAN, SHEET.rename({"s1": "s0"}).to_csv(), "'s0' is repeated"),
        (CLEAN, SHEET.rename("other{}".format).to_csv(), "No sample id is common"),
        (CLEAN, SHEET.rename(columns={"status": "type"}).to_csv(), "no column 'status'.*'type'"),
        (CLEAN, SHEET.assign(partner=IDS[::-1]).to_csv(), "`sample_id`"),
        (CLEAN, "", "sample sheet"),
        (VALUES.T.assign(status=[0, 1] * 7).to_csv(), None, "'status' is the label"),
        (
            pd.concat([VALUES, pd.DataFrame([[0, 1] * 7], ["tumour"], IDS)]).to_csv(),
            None,
            "'tumour' is the label",
        ),
        (SQUARE.to_csv(), SHEET[:12].set_axis(SQUARE.index).to_csv(), "`samples_in`"),
        (THOUSANDS.map("{:,}".format).to_csv(sep="\t"), None, "`decimal`"),
        (format_gct(rows=13), None, "declares 13 genes by 14 samples but holds 12 by 14"),
        (format_series_matrix(VALUES[:0]), "", "supplementary"),
        (format_series_matrix(VALUES).removesuffix("!series_matrix_table_end\n"), "", "truncated"),
        ("", None, "no table"),
        (None, None, "No such file"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 30 else "",
)
def test_invalid_input_error_names_the_cause(expression, sheet, cause):
    with pytest.raises(ts.InputError, match=cause):
        read_files(expression, sheet)


def test_a_file_that_expands_past_the_limit_is_refused():
    with pytest.raises(ts.InputError, match="past the limit"):
        read_files(gzip.compress(b"0," * 2**23) * 500)
