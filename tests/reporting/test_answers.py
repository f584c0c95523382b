"""The JSON answers have the keys that release 0.2.0 wrote."""

import gzip
import json
from pathlib import Path

import pytest

import trainsize as ts
from conftest import ROOT


def collect_key_paths(value, prefix=()):
    if isinstance(value, list):
        return {path for element in value for path in collect_key_paths(element, prefix)}
    if not isinstance(value, dict):
        return {prefix}
    nested = (collect_key_paths(child, (*prefix, key)) for key, child in value.items())
    return {prefix}.union(*nested)


@pytest.mark.parametrize("name", ["covariates", "methods", "no_signal", "simulation", "survival"])
def test_answers_have_released_keys(name):
    released = gzip.decompress((ROOT / f"tests/saved/version_2_{name}.json.gz").read_bytes())
    Path("saved.json").write_bytes(released)
    answers = json.loads(ts.load("saved.json").to_json())["answers"]
    assert collect_key_paths(answers) == collect_key_paths(json.loads(released)["answers"])


def test_at_adds_each_supported_table(fit):
    (answer,) = json.loads(fit.to_json(at=[200, 400], specificity=0.9))["answers"]
    assert list(answer["at"]) == ["performance", "calibration", "sensitivity"]
    rows = answer["at"]["performance"]["rows"]
    assert [row["auc"] for row in rows] == fit.performance([200, 400]).auc.tolist()
