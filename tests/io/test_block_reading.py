"""Reading files in blocks, and late changes of column type."""

import gzip
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import trainsize as ts
from synthetic_pilots import (
    N,
    Y,
    draw_noise,
)
from trainsize.io import files, numbers, rows, tables


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("compress", [bytes, gzip.compress])
def test_block_size_does_not_change_the_decoded_text(monkeypatch, encoding, line_end, compress):
    lines = [f"gene {k},1.5,2.5\n" for k in range(20)] + ["Müller é,3,4\n"] * 9 + ["last"]
    Path("x.csv").write_bytes(compress("".join(lines).replace("\n", line_end).encode(encoding)))
    for size in range(40, 80, 2):
        monkeypatch.setattr(files, "BLOCK_BYTES", size)
        assert list(files.InputFile(Path("x.csv")).read_lines()) == lines


def test_blocks_do_not_move_a_cell_that_is_below_the_limit(monkeypatch):
    table = pd.DataFrame(8 + draw_noise(p=40).round(3)).add_prefix("g").astype(object)
    table.iloc[70, 3], table.iloc[30, 5] = "<LOD", "NA"
    table.assign(status=Y).to_csv("x.csv", index=False)
    whole = ts.read_pilot("x.csv", label="status")
    monkeypatch.setattr(tables, "CELLS_PER_BLOCK", 100)
    monkeypatch.setattr(numbers, "CELLS_PER_CHUNK", 13)
    assert np.array_equal(ts.read_pilot("x.csv", label="status").x, whole.x)
    assert whole.x[:, 3].argmin() == 70


@pytest.mark.parametrize("last", [7, 0.1, 2**24 + 1, 1e60])
def test_no_digit_of_a_late_cell_is_lost(monkeypatch, last):
    monkeypatch.setattr(tables, "CELLS_PER_BLOCK", 100)
    x = np.random.default_rng(0).poisson(50, (N, 40)).astype(float)
    x[-1, -1] = last
    pd.DataFrame(x.T).rename("g{}".format).add_prefix("s").to_csv("x.csv")
    pd.Series(Y, name="y").rename("s{}".format).to_csv("sheet.csv")
    assert np.array_equal(ts.read_pilot("x.csv", "sheet.csv", label="y", scale="none").x, x)


def test_a_wide_table_may_have_a_column_whose_text_starts_late(monkeypatch):
    monkeypatch.setattr(rows, "MAX_HEAD_CELLS", 100)
    table = pd.DataFrame(draw_noise(p=40)).add_prefix("g")
    table.assign(status=Y, remark=[""] * 30 + ["haemolysed"] * 50).to_csv("x.csv", index=False)
    assert np.array_equal(ts.read_pilot("x.csv", label="status").x, table)


def test_with_no_label_the_sheets_columns_are_listed():
    Path("sheet.csv").write_text("id,grade\na,1\nb,2\n")
    with pytest.raises(ts.InputError, match=r"`label`.* are 'id', 'grade'"):
        ts.read_pilot("x.csv", "sheet.csv")
