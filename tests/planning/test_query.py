"""An answer either does not depend on which class is the case, or requires that to be known."""

import json
import re

import numpy as np
import pandas as pd
import pytest

import trainsize as ts
from trainsize.cli import main
from trainsize.options import CALLS

DEPENDENT_OPTIONS = [
    {"case_share": 0.2},
    {"specificity": 0.9},
    {"case_cost": 300, "cost": 100},
    {"control_cost": 50, "cost": 100},
    {"oe_width": 0.2},
]
REQUIRED_ARGUMENTS = {"n": 200, "path": "output.svg"}
FIT_CALLS = [name for name in CALLS if name.startswith("Fit.")]


@pytest.fixture(scope="module")
def drawn():
    return ts.GaussianPopulation(n_features=30, prevalence=0.3, auc=0.9).draw(120, rng=0)


def estimate_with_labels(drawn, minority_label, **options):
    pilot = ts.Pilot(drawn.x, np.where(drawn.y, minority_label, "kiwi"), **options)
    return ts.estimate(pilot, n_repeats=4, n_jobs=1)


@pytest.fixture(scope="module")
def unknown(drawn):
    """A fit whose class names do not identify the case, and whose minority class sorts first."""
    return estimate_with_labels(drawn, "apple")


@pytest.fixture(scope="module")
def recoded(drawn):
    """The same data, with a minority class that sorts last."""
    return estimate_with_labels(drawn, "mango")


@pytest.mark.parametrize(
    ("name", "options"),
    [
        (name, options)
        for name in FIT_CALLS
        for options in DEPENDENT_OPTIONS
        if options.keys() <= CALLS[name].keys()
    ],
)
def test_dependent_option_requires_case_class(unknown, name, options):
    arguments = {key: value for key, value in REQUIRED_ARGUMENTS.items() if key in CALLS[name]}
    if name == "Fit.sensitivity":
        arguments["specificity"] = 0.9
    with pytest.raises(ts.InputError, match="`positive`"):
        getattr(unknown, name.removeprefix("Fit."))(**arguments | options)


@pytest.mark.parametrize("options", [{}, {"prevalence": 0.1}])
def test_predictive_values_require_case_class(unknown, options):
    with pytest.raises(ts.InputError, match="`positive`"):
        unknown.predictive_values(200, **options)


def test_saved_result_still_requires_case_class(unknown):
    unknown.save("plan.json")
    with pytest.raises(ts.InputError, match="`positive`"):
        ts.load("plan.json").plan(case_share=0.2)


def test_positive_permits_every_dependent_option(drawn):
    fit = estimate_with_labels(drawn, "apple", positive="apple")
    for options in DEPENDENT_OPTIONS:
        assert fit.plan(**options).training
    assert fit.predictive_values(200).specificity[200] > fit.predictive_values(200).sensitivity[200]


@pytest.mark.parametrize(
    "options",
    [{}, {"target": 0.8, "cost": 100}, {"total": 400}, {"slope_width": 0.3}, {"count_pilot": True}],
)
def test_independent_plan_is_equal_for_either_coding(unknown, recoded, options):
    plans = [fit.plan(**options) for fit in (unknown, recoded)]
    first, second = (
        (plan.training, plan.validation, plan.recruit, plan.cost, plan.by_criterion)
        for plan in plans
    )
    assert first[0]
    assert first == second


def test_independent_tables_are_equal_for_either_coding(unknown, recoded):
    for compute in (ts.Fit.performance, ts.Fit.calibration):
        first, second = (compute(fit, [200, 400]) for fit in (unknown, recoded))
        pd.testing.assert_frame_equal(first, second, atol=1e-4)


def test_default_text_has_equal_words_for_either_coding(unknown, recoded):
    for format_text in (lambda fit: fit.summary(at=200), lambda fit: str(fit.plan())):
        first, second = format_text(unknown), format_text(recoded).replace("mango", "apple")
        assert sorted(re.findall(r"[\w.]+", first)) == sorted(re.findall(r"[\w.]+", second))


@pytest.mark.parametrize(
    "flags",
    [
        "--case-share 0.2",
        "--specificity 0.9",
        "--case-cost 300 --control-cost 100",
        "--oe-width 0.2",
    ],
)
def test_shell_rejects_before_training(drawn, flags, capsys, monkeypatch):
    table = pd.DataFrame(drawn.x).add_prefix("gene")
    table.assign(fruit=np.where(drawn.y, "apple", "kiwi")).to_csv("pilot.csv")
    line = f"estimate pilot.csv --label fruit --repeats 2 --jobs 1 --json {flags}".split()
    with monkeypatch.context() as patch:
        patch.setattr(ts, "estimate", lambda *_, **__: pytest.fail("The analysis was run."))
        assert main(line) == 2
    message = capsys.readouterr().err.splitlines()[-1]
    assert flags.split()[0] in message
    assert "--positive" in message
    assert main([*line, "--positive", "apple"]) == 0
    assert json.loads(capsys.readouterr().out)["answers"][0]["plan"]["training"]
