"""Small tables and the functions that write and read them, shared by the tests of `io`."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from trainsize.io.expression import ReadOptions
from trainsize.io.files import InputFile
from trainsize.io.readers import read_dataset

IDS = [f"S{k}" for k in range(1, 13)]  # S1 is a prefix of S10, S11 and S12
GENES = [f"g{k}" for k in range(20)]
STATUS = ["control", "case"] * 6
RNG = np.random.default_rng(0)
COUNTS = pd.DataFrame(RNG.poisson(RNG.uniform(50, 900, (20, 1)), (20, 12)), GENES, IDS)
ESTIMATED = COUNTS + RNG.choice([0, 0.125, 0.625], COUNTS.shape)
LOGGED = pd.DataFrame(RNG.normal(8, 2, (20, 12)).round(3), GENES, IDS)
SHEET = pd.DataFrame({"sample": IDS, "status": STATUS})
ONE_TABLE = LOGGED.T.assign(status=STATUS)


def to_tsv(table, **options):
    return table.to_csv(sep="\t", **{"index_label": "gene", **options})


def write_file(name, content):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)


def read_content(content, sheet=SHEET, name="x.tsv", label="status", **options):
    """Write the files, and return the values before any preprocessing, with the joined sheet."""
    if content is not None:
        write_file(name, content)
    sheet_file = None
    if sheet is not None:
        write_file(
            "sheet.csv", sheet if isinstance(sheet, str) else sheet[::-1].to_csv(index=False)
        )
        sheet_file = InputFile(Path("sheet.csv"))
    return read_dataset(InputFile(Path(name)), sheet_file, ReadOptions([label], **options))


def assert_dataset_equal(dataset, expected, kind=None, label="status"):
    """Compare with `expected`, which has genes in rows. No note's sentence may hold an id."""
    expression, sheet = dataset
    assert sorted(expression.samples) == sorted(expected.columns)
    assert expression.features.tolist() == expected.index.tolist()
    np.testing.assert_array_equal(expression.values.T, expected[expression.samples])
    assert sheet[label].tolist() == [STATUS[IDS.index(name)] for name in expression.samples]
    assert expression.kind == kind
    assert not re.search(r"\bS\d", " ".join(note.sentence for note in expression.notes))


def get_notes(dataset):
    """Return each note's values, by code."""
    return {note.code: note.values for note in dataset[0].notes}


def interleave_columns(tables):
    """Put each sample's columns side by side, named by the templates that key `tables`."""
    return pd.DataFrame(
        {template.format(name): table[name] for name in IDS for template, table in tables.items()}
    )
