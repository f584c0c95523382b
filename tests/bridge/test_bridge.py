"""The protocol between R and Python. The R package's tests cover its behaviour."""

import inspect
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import trainsize as ts
from trainsize import bridge
from trainsize.bridge import pilots, results

R_DIRECTORY = Path(__file__).parents[2] / "r_bridge" / "R"
R_SOURCE = "\n".join(path.read_text() for path in R_DIRECTORY.glob("*.R"))


@pytest.fixture
def x():
    return np.random.default_rng(0).normal(size=(40, 12))


@pytest.fixture
def pilot_record(x):
    def read_columns(first, last):
        return x[:, first - 1 : last].tobytes(order="F")

    matrix = {"shape": list(x.shape), "read_columns": read_columns}
    label = {"column_names": ["status"], "columns": [["control", "case"] * 20]}
    return dict.fromkeys(inspect.signature(pilots.PilotRecord).parameters) | {
        "x": matrix | dict.fromkeys(["row_names", "column_names", "csc_readers"]),
        "label": label | {"is_factor": [False], "ids": None},
        "samples_are_cells": False,
        "formula_variables": [],
        "options": {},
    }


def test_r_calls_exactly_the_declared_entry_points_and_queries():
    entry_points = re.findall(r'(?:call_python|call_formula|draw_sample)\(\s*"(\w+)"', R_SOURCE)
    assert set(entry_points) == set(bridge.ENTRY_POINTS)
    queries = re.findall(r'(?:query_result|query_table|write_output)\(\s*\w+, "(\w+)"', R_SOURCE)
    assert set(queries) == set(results.FIT_QUERIES)


@pytest.mark.parametrize("name", ["formula", "call", "_estimate", "ts"])
def test_module_attribute_is_not_an_entry_point(name):
    assert bridge.call(name, {}) == {"status": "python_error", "value": f"KeyError: {name!r}"}


@pytest.mark.parametrize("name", bridge.ENTRY_POINTS)
def test_entry_point_rejects_missing_and_unknown_keys(name):
    arguments = {key: {} for key in inspect.signature(bridge.ENTRY_POINTS[name]).parameters}
    cases = {key: {other: {} for other in arguments if other != key} for key in arguments}
    for key, invalid_arguments in (cases | {"unknown": arguments | {"unknown": 1}}).items():
        response = bridge.call(name, invalid_arguments)
        assert response["status"] == "python_error"
        assert re.match(f"TypeError: .*'{key}'", response["value"])


def test_pilot_record_gives_the_same_pilot_as_python(pilot_record, x):
    pilot = pilots.unpack_pilot(pilot_record)
    expected = ts.Pilot(x, ["control", "case"] * 20)
    np.testing.assert_array_equal(pilot.x, expected.x)
    np.testing.assert_array_equal(pilot.y, expected.y)


def test_pilot_record_rejects_missing_and_unknown_keys(pilot_record):
    for record in (pilot_record, pilot_record["x"], pilot_record["label"]):
        for key in list(record):
            value = record.pop(key)
            with pytest.raises(TypeError, match=f"'{key}'"):
                pilots.unpack_pilot(pilot_record)
            record[key] = value
        record["unknown"] = 1
        with pytest.raises(TypeError, match="'unknown'"):
            pilots.unpack_pilot(pilot_record)
        del record["unknown"]


def test_unknown_option_is_an_input_error():
    response = bridge.call("lowest_error", {"options": {"fold_change": 1, "n_infomative": 5}})
    assert response["status"] == "input_error"
    assert "'n_infomative'" in response["value"]


def test_formula_does_not_import_pandas():
    code = (
        "import sys; from trainsize import bridge; "
        "print(bridge.formula(tolerance=0.1, fold_change=1.6, n_features=22000)['n'], "
        "'pandas' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[47] False\n"
