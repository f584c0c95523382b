"""The declarations match the public signatures, and options that do not apply are rejected."""

import inspect
import math
import pickle
import re
from operator import attrgetter

import numpy as np
import pytest
from sklearn.naive_bayes import GaussianNB

import trainsize as ts
from trainsize.api import get_choices
from trainsize.arguments import Bounds, Option, require_count, require_number
from trainsize.learners.registry import LEARNERS
from trainsize.methods.registry import METHODS
from trainsize.options import CALLS, GOALS, LEARNER, METHOD, PLAN, PlanOptions
from trainsize.results.goals import GoalOptions

DATA_PARAMETERS = {"self", "pilot", "population", "ax", "x", "y", "groups", "batches"}
DECLARATIONS = {option for group in CALLS.values() for option in group.values()}
FAST = {"n_repeats": 2, "n_jobs": 1}
# Valid arguments of each call, apart from the option under test.
VALID_ARGUMENTS = {
    "from_reported": {"auc": 0.8, "n": 100},
    "validation_size": {"auc": 0.8, "prevalence": 0.3},
    "formula": {"tolerance": 0.1, "fold_change": 2, "n_features": 100},
    "formula_performance": {"n": 50, "fold_change": 2, "n_features": 100},
    "lowest_error": {"fold_change": 2},
    "tolerance_reached": {"max_t": 8, "n": 60, "n_features": 100},
    "GaussianPopulation": {},
    "CountPopulation": {},
    "estimate": {},
    "monte_carlo": {"population": ts.GaussianPopulation()},
    "Fit.sample_size": {},
    "Fit.plan": {},
    "Fit.summary": {},
    "Fit.sensitivity": {"n": 200, "specificity": 0.9},
    "Fit.predictive_values": {"n": 200},
}


@pytest.fixture(scope="module")
def small_pilot():
    return ts.GaussianPopulation(n_features=20).draw(80, rng=0)


def list_invalid_values(option):
    if option.type == "choice" and option.choices:
        return ["nonsense"]
    if option.type not in ("number", "integer"):
        return []
    bounds = option.bounds
    return ["1", math.nan, bounds.low - 1, *([bounds.high * 2] if bounds.high < math.inf else [])]


@pytest.mark.parametrize("name", CALLS)
def test_signature_matches_declarations(name):
    group = CALLS[name]
    parameters = inspect.signature(attrgetter(name)(ts)).parameters.values()
    data = DATA_PARAMETERS | ({"covariates"} if name == "Pilot" else set())
    explicit = {
        parameter.name: parameter.default
        for parameter in parameters
        if parameter.kind is not parameter.VAR_KEYWORD and parameter.name not in data
    }
    declared = {
        name: inspect.Parameter.empty if option.is_required else option.default
        for name, option in group.items()
    }
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters):
        assert explicit.items() <= declared.items()
    else:
        assert explicit == declared


def test_option_records_match_declarations():
    assert vars(PlanOptions()) == PLAN.get_defaults()
    assert vars(GoalOptions()) == GOALS.omit("case_share").get_defaults()


def test_every_declaration_can_build_a_form_field(fit):
    names = {option.name for option in DECLARATIONS}
    for option in DECLARATIONS:
        assert option.help.endswith("."), option.name
        assert set(re.findall(r"`(\w+)", option.help)) <= names, option.name
        if option.type == "choice":
            assert len(get_choices(option, fit.outcome)) > 1, option.name
            assert option.default in (None, *get_choices(option, fit.outcome))
        if not option.is_required:
            option.validate(option.default)


def test_methods_and_learners_name_only_declared_options():
    method_options = {name for method in METHODS.values() for name in method.option_defaults}
    assert method_options == set(METHOD.omit("method"))
    traits = [learner.default_traits for learner in LEARNERS.values()]
    assert {name for each in traits for name in each.option_names} == set(LEARNER.omit("learner"))


@pytest.mark.parametrize("name", VALID_ARGUMENTS)
def test_call_rejects_values_outside_declared_bounds(name, pilot, fit):
    call = attrgetter(name)(ts)
    data = {"estimate": [pilot]}.get(name, [fit] if name.startswith("Fit.") else [])
    for option in CALLS[name].values():
        for value in list_invalid_values(option):
            with pytest.raises(ts.InputError):
                call(*data, **VALID_ARGUMENTS[name] | {option.name: value})


@pytest.mark.parametrize(
    ("validate", "message"),
    [
        (lambda: require_count("n", 3, 10, 500), "n must be between 10 and 500; got 3."),
        (lambda: require_count("n", 2.5, 1, 9), "n must be an integer between 1 and 9; got 2.5."),
        (lambda: require_count("n", True, 1, 9), "n must be an integer between 1 and 9; got True."),
        (lambda: require_number("n", np.float64(0)), "n must be above 0; got 0."),
        (lambda: require_number("n", "2"), "n must be a finite number above 0; got '2'."),
        (
            lambda: require_number("n", 80, 0, 1),
            "n must be above 0 and below 1; got 80. For 80%, give 0.8.",
        ),
        (
            lambda: Option("n", "number", "", bounds=Bounds(1, 2, True, True)).validate(0),
            "n must be between 1 and 2; got 0.",
        ),
        (
            lambda: Option("n", "choice", "", choices=("a", "b")).validate("c"),
            "n must be one of 'a', 'b'; got 'c'.",
        ),
        (lambda: Option("n", "boolean", "").validate("no"), "n must be true or false; got 'no'."),
    ],
)
def test_argument_error_names_parameter_range_and_value(validate, message):
    with pytest.raises(ts.InputError) as raised:
        validate()
    error = pickle.loads(pickle.dumps(raised.value))  # as from a worker process
    assert (str(error), error.parameter) == (message, "n")


def test_group_converts_doubles_and_rejects_unknown_and_missing_options():
    group = CALLS["from_reported"]
    assert type(group.validate({"auc": 0.8, "n": 90.0})["n"]) is int
    with pytest.raises(ts.InputError, match="Unknown option 'size'"):
        group.validate({"auc": 0.8, "n": 90, "size": 1})
    with pytest.raises(ts.InputError, match="`n` is required"):
        group.validate({"auc": 0.8})


@pytest.mark.parametrize(
    ("options", "parameter"),
    [
        ({"box_cox": "nonsense"}, "box_cox"),
        ({"box_cox": "free"}, "box_cox"),
        ({"n_bootstraps": 10}, "n_bootstraps"),
        ({"method": "learning_curve", "n_bootstraps": 80}, "n_bootstraps"),
        ({"learner": "ridge", "l1_ratio": -5}, "l1_ratio"),
        ({"learner": "ridge", "l1_ratio": 0.5}, "l1_ratio"),
        ({"learner": "ridge", "l1_ratio": 1}, "l1_ratio"),
        ({"learner": "forest", "cv_loss": "class"}, "cv_loss"),
        ({"learner": "forest", "cv_loss": "deviance"}, "cv_loss"),
        ({"learner": "forest", "exact": True}, "exact"),
        ({"learner": GaussianNB(), "backend": "glmstar"}, "backend"),
        ({"exact": "no"}, "exact"),
    ],
)
def test_estimate_rejects_inapplicable_option(small_pilot, options, parameter):
    with pytest.raises(ts.InputError, match=f"^`?{parameter}"):
        ts.estimate(small_pilot, **options)


def test_monte_carlo_rejects_inapplicable_option():
    with pytest.raises(ts.InputError, match=r"^`l1_ratio=0.5` does not apply to `learner='ridge'`"):
        ts.monte_carlo(ts.GaussianPopulation(), learner="ridge", l1_ratio=0.5)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"methods": ["disjoint", "learning_curve"], "box_cox": "free"}, "box_cox"),
        ({"learners": ["ridge", "forest"], "l1_ratio": 0.5}, "l1_ratio"),
        ({"learners": ["ridge"], "learner": "forest"}, "not both"),
        ({"n_repeat": 2}, "Unknown option 'n_repeat'"),
        ({"methods": []}, "methods must be"),
        ({"learners": []}, "learners must be"),
    ],
)
def test_compare_rejects_option_that_applies_to_no_run(small_pilot, options, cause):
    with pytest.raises(ts.InputError, match=cause):
        ts.compare(small_pilot, **options)


def test_compare_passes_option_only_to_runs_that_take_it(small_pilot):
    learners = ts.compare(small_pilot, learners=["lasso", "ridge"], l1_ratio=0.5, **FAST)
    assert learners.fits.keys() == {"lasso", "ridge"}
    assert learners["lasso"].table.equals(ts.estimate(small_pilot, l1_ratio=0.5, **FAST).table)
    assert learners["ridge"].table.equals(ts.estimate(small_pilot, learner="ridge", **FAST).table)

    methods = ts.compare(small_pilot, ["disjoint", "eiv"], n_bootstraps=3, **FAST)
    assert methods["eiv"].table.equals(
        ts.estimate(small_pilot, "eiv", n_bootstraps=3, **FAST).table
    )
    assert methods["disjoint"].table.equals(ts.estimate(small_pilot, **FAST).table)


@pytest.mark.parametrize("options", [{"total": 300}, {"count_pilot": True}, {"at": 200}])
def test_formula_rejects_options_that_need_a_curve(options):
    size = ts.formula(0.1, 2, 100)
    for call in (size.plan, size.report, lambda **values: size.save_figure("a.svg", **values)):
        with pytest.raises(ts.InputError, match=next(iter(options))):
            call(**options)
