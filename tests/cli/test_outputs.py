"""No output replaces an input, however the two paths are spelled."""

from pathlib import Path

import pandas as pd
import pytest

import trainsize as ts
from trainsize.cli import main

FAST_FLAGS = "--label status --repeats 2 --jobs 1 --quiet"


@pytest.fixture(autouse=True)
def inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    counts, y = ts.CountPopulation(n_features=30, fold_change=2).draw_counts(40, rng=0)
    ids = pd.Index([f"s{index}" for index in range(40)], name="sample")
    table = pd.DataFrame(counts, ids).T.rename(index="g{}".format)
    sheet = pd.DataFrame({"status": y, "file": ids + ".txt"}, ids)
    table.to_csv("x.csv")
    sheet.to_csv("sheet.csv")
    with pd.ExcelWriter("book.xlsx") as book:
        table.to_excel(book, sheet_name="Genes")
        sheet.to_excel(book, sheet_name="Samples")
    Path("counts").mkdir()
    for name in ids:
        table[name].to_csv(f"counts/{name}.txt", sep="\t", header=False)
    Path("counts/unlisted.txt").write_text("g0\t5\n")
    Path("link.csv").symlink_to("sheet.csv")
    Path("hardlink.csv").hardlink_to("sheet.csv")


def read_all_files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "line",
    [
        "book.xlsx#Genes book.xlsx#Samples --report book.xlsx",
        "x.csv sheet.csv --save=~/sheet.csv",
        "x.csv ~/sheet.csv --save counts/../sheet.csv",
        "x.csv sheet.csv --report link.csv",
        "x.csv sheet.csv --report hardlink.csv",
        "counts sheet.csv --report counts/s3.txt",
        "counts sheet.csv --save counts/unlisted.txt",
        "x.csv sheet.csv --save plan --report ~/plan",
    ],
)
def test_command_rejects_to_overwrite_input(line, capsys):
    before = read_all_files()
    assert main(f"estimate {line} {FAST_FLAGS}".split()) == 2
    assert "overwrite" in capsys.readouterr().err
    assert read_all_files() == before


def test_earlier_output_in_input_directory_is_replaced():
    line = (
        f"estimate counts sheet.csv {FAST_FLAGS} --report counts/plan.html --save counts/plan.json"
    )
    assert main(f"{line} --seed 1".split()) == 0
    assert main(f"{line} --seed 2".split()) == 0
    assert "seed 2" in Path("counts/plan.html").read_text()


def test_python_rejects_to_overwrite_input():
    pilot = ts.read_pilot("x.csv", "sheet.csv", label="status")
    fit = ts.compare(pilot, ["disjoint"], n_repeats=2, n_jobs=1)["disjoint"]
    fit.save("plan.json")
    before = read_all_files()
    for write, path in [
        (fit.save, "sheet.csv"),
        (fit.report, "x.csv"),
        (ts.load("plan.json").report, "plan.json"),
    ]:
        with pytest.raises(ts.InputError, match="overwrite"):
            write(path)
    assert main(["report", "plan.json", "--report", "~/plan.json"]) == 2
    assert read_all_files() == before
