"""The answers of release 0.2.0, from the files that it saved and from the same seeds."""

import gzip
import json
from pathlib import Path

import pytest
from released_cases import ANSWERS_PATH, CASES, SAVED_CASES, SAVED_DIRECTORY, collect_answers

import trainsize as ts

EXPECTED = json.loads(gzip.decompress(ANSWERS_PATH.read_bytes()))


def approximate(value):
    is_float = isinstance(value, float)
    return pytest.approx(value, rel=1e-6, abs=1e-6, nan_ok=True) if is_float else value


def is_uncounted_feature_total(path, expected):
    """Release 0.2.0 wrongly counted 0 features for every learner but the lasso."""
    return "/features_selected/" in path and not path.startswith("fit/") and expected == 0


def assert_released_answers(analysis, name, is_exempt=lambda path, expected: False):
    answers = collect_answers(analysis)
    # A later release may add columns and checks, but may not drop or change any.
    differences = {
        path: (answers.get(path, "absent"), expected)
        for path, expected in EXPECTED[name].items()
        if answers.get(path, "absent") != approximate(expected) and not is_exempt(path, expected)
    }
    assert not differences


@pytest.mark.parametrize("name", SAVED_CASES)
def test_version_2_file_gives_released_answers(name):
    compressed = (SAVED_DIRECTORY / f"version_2_{name}.json.gz").read_bytes()
    Path("saved.json").write_bytes(gzip.decompress(compressed))
    loaded = ts.load("saved.json")
    assert_released_answers(loaded, name)
    loaded.save("saved_again.json")
    assert ts.load("saved_again.json").summary() == loaded.summary()


@pytest.mark.parametrize(
    "name",
    [pytest.param(name, marks=pytest.mark.slow) if "learners" in name else name for name in CASES],
)
def test_fixed_seed_gives_released_answers(name):
    assert_released_answers(CASES[name](), name, is_uncounted_feature_total)
