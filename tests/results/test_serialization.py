"""The saved format: round trips, migrations, and edited files."""

import gzip
import json
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from released_cases import CASES, SAVED_CASES, SAVED_DIRECTORY, collect_answers

import trainsize as ts
from trainsize.diagnostics import Diagnostic, Status, load_templates
from trainsize.results.migrations import LEGACY_CODES
from trainsize.results.records import Source
from trainsize.results.serialization import deserialize_results, serialize_results, to_json_types

EDITED_CASES = ["covariates", "survival", "no_signal", "confounded", "simulation", "reported"]
INVALID_VALUES = [
    None,
    True,
    "many",
    "\ud800",
    [],
    {},
    [[]],
    -1,
    0,
    0.5,
    1,
    3,
    1e-9,
    1e-320,
    999_999,
]
EXTREME_NUMBERS = [1e12, 1e308, -1e308, 10**400, np.inf, np.nan]
OPEN_KEYS = {"settings", "versions", "values", "luck", "table", "points", "features", "withheld"}


def load_released(name):
    """Return a file of an earlier release, both loaded and as JSON."""
    path = SAVED_DIRECTORY / name
    text = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    Path("old.json").write_bytes(text)
    return ts.load("old.json"), json.loads(text)


@pytest.fixture(scope="module")
def comparison(pilot):
    return ts.compare(pilot, n_repeats=3, n_bootstraps=5, n_jobs=1)


def test_round_trip_preserves_every_answer(comparison):
    comparison.save("plan.json")
    loaded = ts.load("plan.json")
    assert loaded.to_json() == comparison.to_json()
    assert loaded["eiv"].table.equals(comparison["eiv"].table)
    assert loaded["disjoint"].features.equals(comparison["disjoint"].features)
    assert loaded.sizes(0.013).equals(comparison.sizes(0.013))


def test_comparison_of_one_method_loads_as_a_comparison(pilot, fit):
    ts.compare(pilot, ["disjoint"], n_repeats=2, n_jobs=1).save("one.json")
    fit.save("fit.json")
    assert type(ts.load("one.json")) is ts.Comparison
    assert type(ts.load("fit.json")) is ts.Fit


@pytest.mark.parametrize(
    ("name", "assurance"),
    [
        ("version_1.json", None),
        ("version_1_comparison.json.gz", None),
        ("version_1_simulation.json.gz", 0.8),
        ("version_1_separable.json.gz", None),
    ],
)
def test_version_1_gives_its_recorded_answers(name, assurance):
    loaded, document = load_released(name)
    for recorded, stored in zip(document["answers"], document["results"], strict=True):
        fit = loaded[recorded["method"]] if len(document["answers"]) > 1 else loaded
        for old in recorded["sample_sizes"]:
            size = fit.sample_size(old["tolerance"], old["metric"], assurance=assurance)
            assert size.n == old["n"]
            if size.n:
                assert (size.low, size.high) == (old["low"], old["high"])
                assert list(size.per_class) == old["per_class"]
        if "auc" not in stored["finding"]["refusals"]:
            assert fit.limit.auc == pytest.approx(recorded["limit"]["auc"])
        for old in recorded["gain"] or []:
            assert fit.gain().auc_high[old["n"]] == pytest.approx(old["auc_high"])
        assert [(check.name, check.verdict, check.sentence) for check in fit.adequacy] == [
            tuple(check.values()) for check in recorded["adequacy"]
        ]
        assert fit.table.n.tolist() == [row["n"] for row in recorded["table"]]
        assert f"seed {stored['settings']['seed']}" in fit.report()

    loaded.save("new.json")
    assert ts.load("new.json").sizes().equals(loaded.sizes())


def test_version_1_gives_its_released_assurance():
    fit = load_released("version_1_comparison.json.gz")[0]["disjoint"]
    size = fit.sample_size(0.02, assurance=0.8)
    assert (size.n, size.low, size.high) == (270, 133, 1795)
    assert fit.sample_size(target=0.9, assurance=0.8).n == 146
    assert fit.share_within(0.02, 400).item() == 0.965


def test_version_1_keeps_an_infinite_slope_and_drops_an_invalid_asymptote():
    assert load_released("version_1_separable.json.gz")[0].limit.slope == np.inf
    noise, document = load_released("version_1_noise.json.gz")
    assert document["answers"][0]["limit"]["auc"] is not None
    assert noise.limit.isna().all()
    assert noise.reason == noise.adequacy[0].sentence
    assert noise.adequacy[0].code == "no_signal"


def test_damaged_and_newer_files_raise(fit):
    document = json.loads(fit.to_json())
    for text, cause in [
        (fit.to_json()[:-99], "damaged"),
        ("[1]", "not a result"),
        ("[" * 100_000, "not a result"),
        (json.dumps({**document, "results": []}), "damaged"),
        (json.dumps({**document, "version": 4}), "newer"),
    ]:
        Path("plan.json").write_text(text)
        with pytest.raises(ts.InputError, match=cause):
            ts.load("plan.json")
    with pytest.raises(ts.InputError, match="No such file"):
        ts.load("absent.json")


def read_version_2(name):
    return gzip.decompress((SAVED_DIRECTORY / f"version_2_{name}.json.gz").read_bytes())


def load_results(text):
    return deserialize_results(text, "the file").results


@cache
def build_small_file(name, version):
    """Return the JSON of a released case in that format version, with only three draws."""
    if version == 1:
        return (SAVED_DIRECTORY / "version_1.json").read_text()
    document = json.loads(read_version_2(name)) | {"answers": []}
    method_result = document["results"][0]["finding"]
    for curve in filter(None, [method_result["curve"], method_result["covariates"]]):
        for key in ("values", "luck"):
            curve[key] = {metric: rows[:4] for metric, rows in curve[key].items()}
    method_result["spread_ratios"] = (
        method_result["spread_ratios"] and method_result["spread_ratios"][:4]
    )
    text = json.dumps(document)
    return text if version == 2 else serialize_results(load_results(text), False, [])


def iter_paths(node, path=()):
    """Yield the path of each value in a document, but of only the ends of a list."""
    keys = node if isinstance(node, dict) else sorted({0, len(node) - 1} if node else ())
    for key in keys:
        yield *path, key
        if isinstance(node[key], dict | list):
            yield from iter_paths(node[key], (*path, key))


def get_parent(document, path):
    for key in path[:-1]:
        document = document[key]
    return document


def assert_rejected_or_usable(document):
    """Require `InputError` on loading, or else an answer or an `InputError` from each query."""
    Path("edited.json").write_text(json.dumps(document))
    try:
        fit = ts.load("edited.json")
    except ts.InputError:
        return
    assert collect_answers(fit)
    assert fit.summary().encode()
    assert load_results(fit.to_json())


def test_version_1_learning_curve_has_finite_bounds_below_its_infinite_asymptote(shared):
    table = ts.load(shared / "saved/learning_curve_version_1.json").performance([250, np.inf])
    assert table.slope_high.tolist() == pytest.approx([4.08, np.inf], abs=0.005)


def test_round_trip_preserves_every_field(comparison):
    outcome = replace(comparison._results[0].outcome, is_case_class_known=False)
    results = [replace(result, outcome=outcome, batch="site") for result in comparison._results]
    # `to_json_types` reads the fields by reflection, so it finds any that the schema omits.
    assert to_json_types(load_results(serialize_results(results, True, []))) == to_json_types(
        results
    )


@pytest.mark.parametrize("name", SAVED_CASES)
def test_migration_derives_the_state_and_codes_of_a_new_analysis(name):
    for old, new in zip(load_results(read_version_2(name)), CASES[name]()._results, strict=True):
        assert (old.source, old.status) == (new.source, new.status)
        assert old.outcome.is_case_class_known
        old_checks, new_checks = (
            old.method_result.diagnostics.checks,
            new.method_result.diagnostics.checks,
        )
        # Version 2 checked the calibration range even for a learner that has no calibration.
        replaced = {check.name for check in new_checks if check.code == "learner_not_calibrated"}
        old_codes = {check.code for check in old_checks if check.name not in replaced}
        assert old_codes <= {check.code for check in new_checks}
        for old_reasons, new_reasons in [
            (
                old.method_result.diagnostics.failure_reasons,
                new.method_result.diagnostics.failure_reasons,
            ),
            (old.method_result.unavailable_reasons, new.method_result.unavailable_reasons),
        ]:
            assert {key: reason.code for key, reason in old_reasons.items()} == {
                key: reason.code for key, reason in new_reasons.items()
            }


@pytest.mark.parametrize(
    ("name", "source", "status"),
    [
        ("separable", Source.PILOT, Status.ESTIMABLE),
        ("no_signal", Source.PILOT, Status.NO_SIGNAL),
        ("confounded", Source.PILOT, Status.CONFOUNDED),
        ("simulation", Source.SIMULATION, Status.ESTIMABLE),
        ("reported", Source.REPORTED, Status.ESTIMABLE),
    ],
)
def test_source_and_status_are_explicit(name, source, status):
    (result,) = load_results(build_small_file(name, 3))
    assert (result.source, result.status) == (source, status)


def test_every_legacy_code_is_a_current_code():
    assert {code for codes in LEGACY_CODES.values() for code in codes.values()} <= {
        *load_templates()
    }


def test_diagnostics_load_without_their_templates():
    text = build_small_file("no_signal", 3)
    Path("original.json").write_text(text)
    Path("retired.json").write_text(text.replace('"no_signal"', '"retired_code"'))
    original, retired = ts.load("original.json"), ts.load("retired.json")
    assert retired.adequacy[0].code == "retired_code"
    assert retired.reason == original.reason
    assert original.reason in " ".join(retired.summary().split())


def test_sample_ids_in_notes_are_not_saved(fit):
    inner = Diagnostic.note("text", samples=["patient-1"], text="Dropped.")
    notes = (inner, Diagnostic.note("text", samples=["patient-2"], text=inner))
    result = replace(fit._result, notes=notes)
    text = serialize_results([result], False, [{"notes": notes}])
    assert "patient-" not in text
    assert [str(note) for note in load_results(text)[0].notes] == ["Dropped."]


@pytest.mark.parametrize(
    ("name", "version"), [("", 1), ("no_signal", 2), ("no_signal", 3), ("covariates", 3)]
)
def test_missing_or_unknown_key_raises(name, version):
    text = build_small_file(name, version)
    for path in iter_paths(json.loads(text)):
        is_open = OPEN_KEYS.intersection(path[:-1]) or path[-2:-1] == ("refusals",)
        if is_open or path[0] == "answers" or isinstance(path[-1], int):
            continue
        missing, unknown = json.loads(text), json.loads(text)
        del get_parent(missing, path)[path[-1]]
        get_parent(unknown, path)["unknown"] = 1
        for document in (missing, unknown):
            with pytest.raises(ts.InputError, match="damaged"):
                load_results(json.dumps(document))


@pytest.mark.parametrize(("name", "version"), [("", 1), ("covariates", 2), ("no_signal", 3)])
def test_overflowing_number_raises_wherever_it_is_computed_with(name, version):
    text = build_small_file(name, version)
    for path in iter_paths(json.loads(text)):
        document = json.loads(text)
        if path[0] != "answers" and not {"settings", "checks", "refusals"}.intersection(path):
            get_parent(document, path)[path[-1]] = 1e308
            with pytest.raises(ts.InputError, match="damaged"):
                load_results(json.dumps(document))


def test_schema_error_names_the_key_and_the_value():
    document = json.loads(build_small_file("survival", 2))
    document["results"][0]["outcome"]["shares"][1] = 1e308
    expected = r"outcome/shares/1 must be a number between 0 and 1; got 1e\+308"
    with pytest.raises(ts.InputError, match=expected):
        load_results(json.dumps(document))


@pytest.mark.parametrize("version", [1, 2, 3])
@settings(
    max_examples=120,
    derandomize=True,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],  # the working directory
)
@given(data=st.data())
def test_edited_file_is_rejected_or_usable(version, data):
    document = json.loads(build_small_file(data.draw(st.sampled_from(EDITED_CASES)), version))
    path = data.draw(st.sampled_from(list(iter_paths(document["results"]))))
    values = st.sampled_from([*INVALID_VALUES, *EXTREME_NUMBERS]) | st.floats() | st.text()
    get_parent(document["results"], path)[path[-1]] = data.draw(values)
    assert_rejected_or_usable(document)


@settings(derandomize=True, deadline=None)
@given(
    sentence=st.text(),
    values=st.dictionaries(
        st.text(), st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text()
    ),
    confidence=st.floats(0, 1, exclude_min=True, exclude_max=True),
)
def test_any_note_and_settings_round_trip(sentence, values, confidence):
    (result,) = load_results(build_small_file("no_signal", 3))
    note = Diagnostic("future_code", "note", values, text=sentence)
    result = replace(result, notes=(note,), settings=values, confidence=confidence)
    (loaded,) = load_results(serialize_results([result], False, []))
    assert (loaded.notes, loaded.notes[0].sentence) == ((note,), sentence)
    assert (loaded.settings, loaded.confidence) == (values, confidence)
