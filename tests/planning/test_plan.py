"""Plans, against their definitions and an exhaustive search."""

import gzip
import json
import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import trainsize as ts
from conftest import ROOT
from trainsize.options import PlanOptions
from trainsize.planning.case_share import UNAVAILABLE
from trainsize.planning.plan import plan_at_size
from trainsize.planning.recommendation import build_stages_by_size, recommend_study
from trainsize.results.goals import GoalOptions
from trainsize.results.sizing import round_up


@pytest.fixture(scope="module")
def outcome_fits():
    """A fit of each outcome other than two classes."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(120, 12))
    signal = x[:, 0] + x[:, 1]
    time = rng.exponential(np.exp(-signal))
    pilots = {
        "survival": ts.Pilot(x, ts.Survival(np.minimum(time, 0.6), time < 0.6)),
        "continuous": ts.Pilot(x, signal + rng.normal(size=120), outcome="continuous"),
        "multiclass": ts.Pilot(
            x, (x[:, :3] + rng.gumbel(0, 0.5, (120, 3))).argmax(axis=1), outcome="multiclass"
        ),
    }
    return {name: ts.estimate(pilot, n_repeats=2, n_jobs=1) for name, pilot in pilots.items()}


@pytest.fixture(scope="module")
def no_signal():
    pilot = ts.Pilot(np.random.default_rng(0).normal(size=(60, 50)), [0, 1] * 30)
    return ts.estimate(pilot, n_repeats=2, n_jobs=1)


def index_diagnostics(plan):
    return {diagnostic.code: diagnostic.values for diagnostic in plan.diagnostics}


def compute_newcombe_error(auc, n, fraction):
    """Compute the standard error of the AUC, as Riley et al. print it."""
    terms = 1 + (n / 2 - 1) * (1 - auc) / (2 - auc) + (n / 2 - 1) * auc / (1 + auc)
    return math.sqrt(auc * (1 - auc) * terms / (n**2 * fraction * (1 - fraction)))


def test_goal_sets_training_size_and_performance_sets_validation_size(fit):
    plan = fit.plan(target=0.85, assurance=0.8, auc_width=0.05)
    assert plan.training == fit.sample_size(target=0.85, assurance=0.8).n
    auc = fit.performance(plan.training).auc.iloc[0]
    riley = ts.validation_size(auc, 0.5, 0.05)
    assert (plan.expected, plan.by_criterion) == (auc, riley.by_criterion)
    assert plan.validation == riley.by_criterion["auc"]
    assert (plan.recruit, plan.cost) == (plan.training + plan.validation, None)
    strict = fit.plan(target=0.85, assurance=0.8, auc_width=0.05, slope_width=0.2, oe_width=0.2)
    assert strict.validation == riley.n > plan.validation


def test_validation_defaults_to_100_samples_of_rarer_class(fit):
    assert fit.plan(auc_width=0.3, case_share=0.2).stages[1].parts["class 1"] == 100
    assert fit.plan(auc_width=0.3, case_share=0.8).stages[1].parts["class 0"] == 100
    relaxed = fit.plan(auc_width=0.15, validation_events=0)
    assert relaxed.validation == relaxed.by_criterion["auc"] < 200
    warning = index_diagnostics(relaxed)["few_validation_events"]
    assert (warning["count"], warning["recommended"]) == (round(relaxed.validation / 2), 100)


def test_failure_rate_and_prices_apply_by_class(fit):
    plan = fit.plan(case_share=0.25, failure_rate=0.2, cost=100, case_cost=450)
    cases = sum(math.ceil(stage.parts["class 1"] * 1.25) for stage in plan.stages)
    controls = sum(math.ceil(stage.parts["class 0"] * 1.25) for stage in plan.stages)
    assert (plan.recruit, plan.cost) == (cases + controls, 450 * cases + 100 * controls)


def test_count_pilot_reduces_only_training_recruitment(fit):
    fresh, counted = fit.plan(0.02), fit.plan(0.02, count_pilot=True)
    assert (counted.training, counted.stages[1]) == (fresh.training, fresh.stages[1])
    assert counted.recruit == fresh.recruit - 150
    easy = fit.plan(target=0.8, count_pilot=True)
    assert (easy.training, easy.recruit) == (150, easy.validation)
    # Of the pilot's 75 cases, a study with 10% can use only so many.
    training = fit.plan(target=0.85, case_share=0.1, count_pilot=True).stages[0]
    assert training.parts["class 1"] < 75
    assert training.recruit_parts == {"class 0": training.parts["class 0"] - 75, "class 1": 0}


@pytest.mark.parametrize(
    "options",
    [
        {"total": 300},
        {"total": 420, "failure_rate": 0.15, "count_pilot": True},
        {"budget": 70_000, "case_cost": 400, "control_cost": 90, "case_share": 0.3},
        {"budget": 30_000, "cost": 100, "total": 260, "failure_rate": 0.1},
    ],
)
def test_best_split_matches_exhaustive_search(fit, options):
    fraction, success_rate = options.get("case_share", 0.5), 1 - options.get("failure_rate", 0)
    prices = [options.get(name, options.get("cost", 0)) for name in ("control_cost", "case_cost")]

    def count_recruits(n, pilot_count=0):
        cases = math.floor(n * fraction + 0.5)
        return np.array(
            [math.ceil(max(k - pilot_count, 0) / success_rate - 1e-9) for k in (n - cases, cases)]
        )

    pilot_count = 75 * options.get("count_pilot", False)
    aucs = fit.performance(np.arange(50, 600), case_share=fraction).auc.dropna()
    sizes = np.arange(40, 600)
    for_validation = np.array([count_recruits(n) for n in sizes])
    limits = {}
    for training, auc in aucs.items():
        both = count_recruits(training, pilot_count) + for_validation
        affordable = (both.sum(axis=1) <= options.get("total", np.inf)) & (
            both @ prices <= options.get("budget", np.inf)
        )
        for validation in sizes[affordable].tolist():
            limits[training, validation] = auc - 1.96 * compute_newcombe_error(
                auc, validation, fraction
            )

    plan = fit.plan(**options)
    assert len(limits) > 5000
    assert (plan.training, plan.validation) == max(limits, key=limits.get)
    assert plan.lower_limit == pytest.approx(max(limits.values()))


@pytest.mark.parametrize("total", [999, 1000, 1001, 30_000, 1_000_000])
def test_best_split_uses_entire_total(fit, total):
    assert fit.plan(total=total).recruit == fit.plan(budget=total, cost=1).recruit == total


def test_plan_reports_minimum_recruitment_when_total_is_insufficient(fit):
    assert index_diagnostics(fit.plan(total=67))["resources_insufficient"]["recruit"] == 68
    assert fit.plan(total=68).recruit == 68
    assert index_diagnostics(fit.plan(total=68))["best_split_at_smallest_size"]["training"] == 38
    assert fit.plan(budget=1, cost=10).training is None


def test_best_split_is_compared_with_requested_goal(fit):
    missed = index_diagnostics(fit.plan(0.01, total=300))["split_misses_goal"]
    assert missed["required"] == fit.sample_size(0.01).n
    assert "split_meets_goal" in index_diagnostics(fit.plan(target=0.7, total=300))
    _, comparison, *_ = fit.plan(total=300, assurance=0.8).diagnostics
    assert comparison.values["goal"] == fit.sample_size(assurance=0.8).goal


def test_met_goal_uses_smallest_size_and_unreachable_goal_has_no_plan(fit):
    assert fit.sample_size(target=0.51).n is None
    assert fit.plan(target=0.51).training == 38
    assert "smallest_size_meets_goal" in index_diagnostics(fit.plan(target=0.51))
    failure = index_diagnostics(fit.plan(target=0.999))["goal_unreachable"]
    assert failure["reason"] == fit.sample_size(target=0.999).reason


@pytest.mark.parametrize("options", [{}, {"total": 300}, {"case_share": 0.2, "cost": 10}])
def test_result_without_signal_has_no_plan(no_signal, options):
    plan = no_signal.plan(**options)
    assert (plan.training, plan.validation, plan.recruit, plan.cost) == (None,) * 4
    assert plan.reason == no_signal.reason is not None
    assert list(index_diagnostics(plan)) == ["no_signal"]


@pytest.mark.parametrize("name", ["survival", "continuous", "multiclass"])
def test_validation_size_uses_primary_metric_of_each_outcome(outcome_fits, name):
    fit = outcome_fits[name]
    outcome = fit._result.outcome
    kind = {
        "survival": {"event_share": outcome.proportions[-1:] and outcome.proportions[-1]},
        "multiclass": {"class_shares": outcome.proportions},
    }.get(name, {})
    width = {f"{outcome.primary_metric}_width": 0.04}
    plan = fit.plan(cost=50, **width)
    value = {outcome.primary_metric: fit.performance(plan.training)[outcome.primary_metric].iloc[0]}
    assert plan.validation == ts.validation_size(outcome=name, **value, **kind, **width).n
    assert plan.cost == 50 * (fit.sample_size().n + plan.validation)

    best = fit.plan(total=400)
    for training in range(40, 340, 20):
        other = plan_at_size(fit._result, GoalOptions(), PlanOptions(), training, 400 - training)
        assert other.lower_limit <= best.lower_limit
    with pytest.raises(ts.InputError, match="Give `cost` instead"):
        fit.plan(case_cost=2, control_cost=1)


def test_simulated_curve_is_not_extrapolated():
    population = ts.GaussianPopulation(n_features=30)
    truth = ts.monte_carlo(population, [40, 80], n_repeats=3, n_jobs=1)
    assert 40 <= truth.plan(total=100).training < 80
    plan = truth.plan(total=5000)
    assert (plan.training, plan.validation) == (None, None)
    assert index_diagnostics(plan)["split_beyond_curve"]["training"] == 80
    assert plan.reason in " ".join(truth.summary(total=5000).split())
    with pytest.raises(ts.InputError, match="`count_pilot` needs a pilot"):
        truth.plan(count_pilot=True)


def test_reported_auc_has_plan_but_rejects_count_pilot():
    fit = ts.from_reported(auc=0.78, n=90, prevalence=0.4)
    assert fit.plan().training == fit.sample_size().n
    assert fit.plan(total=500).recruit == 500
    with pytest.raises(ts.InputError, match="`count_pilot` needs a pilot"):
        fit.plan(count_pilot=True)


def test_stages_by_size_match_plan_with_rounded_validation(fit):
    options = {"cost": 120, "failure_rate": 0.1}
    plan = fit.plan(0.01, **options)
    recommendation = recommend_study(fit._results, GoalOptions(), PlanOptions(**options))
    ((training, validation),) = build_stages_by_size(recommendation, [plan.training])
    assert (training, validation.n) == (plan.stages[0], round_up(plan.validation))
    assert validation.cost == 120 * validation.recruit == 240 * math.ceil(validation.n / 2 / 0.9)


def test_saved_file_has_plan_and_loads_unscaled(fit):
    options = {"budget": 50_000, "cost": 120, "case_share": 0.2}
    (answer,) = json.loads(fit.to_json(**options))["answers"]
    assert answer["plan"]["training"] == fit.plan(**options).training
    assert answer["headline"]["n"] == fit.sample_size(case_share=0.2).n
    fit.save("plan.json", **options)
    assert ts.load("plan.json").plan(**options) == fit.plan(**options)
    assert ts.load("plan.json").summary() == fit.summary()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"budget": 1000}, "give `total` instead"),
        ({"budget": 1000, "cost": 0}, "price of a sample"),
        ({"budget": 1e9, "cost": 1}, "same currency"),
        ({"case_cost": 10}, "both classes"),
        ({"cost": -1}, "cost"),
        ({"failure_rate": 10}, "failure_rate"),
        ({"total": 300.5}, "total must be an integer"),
        ({"count_pilot": "no"}, "true or false"),
        ({"concordance_width": 0.05}, "auc_width"),
        ({"target": [0.8, 0.85]}, "one goal"),
        ({"budjet": 5}, "budjet"),
        ({"case_share": 30}, "case_share"),
        ({"case_share": 1}, "case_share"),
    ],
)
def test_invalid_option_raises_input_error(fit, options, message):
    with pytest.raises(ts.InputError, match=message):
        fit.plan(**options)


@pytest.mark.parametrize("fraction", [0.1, 0.3, 0.8])
@pytest.mark.parametrize("goal", [{}, {"tolerance": 0.02}, {"target": 0.8, "assurance": 0.8}])
def test_case_share_scales_sizes_by_class_variance(fit, fraction, goal):
    original, rescaled = fit.sample_size(**goal), fit.sample_size(**goal, case_share=fraction)
    factor = 1 / (4 * fraction * (1 - fraction))
    for end in ("n", "low", "high"):
        assert getattr(rescaled, end) == pytest.approx(
            factor * getattr(original, end), abs=factor + 1
        )
    assert rescaled.per_class[1] == pytest.approx(fraction * rescaled.n, abs=0.5)


def test_case_share_makes_prevalence_dependent_metrics_unavailable(fit):
    table = fit.performance([625, np.inf], case_share=0.2)
    original = fit.performance([400, np.inf])
    assert list(table.columns) == list(original.columns)
    assert table.filter(like="auc").values == pytest.approx(original.filter(like="auc").values)
    assert table.filter(regex="accuracy|slope").isna().all(axis=None)
    size = fit.sample_size(0.02, "accuracy", case_share=0.2)
    assert size.n is None
    assert size.reason == table.attrs["reason"] == UNAVAILABLE.sentence
    with pytest.raises(ts.InputError, match="such as accuracy"):
        fit.summary(metric="accuracy", case_share=0.2)
    assert fit.performance(400, case_share=0.5).equals(fit.performance(400))


def test_case_share_does_not_rescale_result_without_signal(no_signal):
    table = no_signal.performance(40, case_share=0.2)
    assert table.isna().all(axis=None)
    assert table.attrs["reason"] == no_signal.reason


def test_case_share_preserves_event_count_and_rejects_outcomes_without_cases(outcome_fits):
    original = outcome_fits["survival"].sample_size()
    for fraction in (0.15, 1):
        assert outcome_fits["survival"].sample_size(case_share=fraction).events == pytest.approx(
            original.events, abs=1
        )
    for name in ("continuous", "multiclass"):
        with pytest.raises(ts.InputError, match="two classes or survival"):
            outcome_fits[name].sample_size(case_share=0.3)


def test_case_share_rescales_covariate_curve_and_omits_calibration():
    population = ts.GaussianPopulation(n_features=20, covariate=True)
    pilot = population.draw(120, rng=0)
    fit = ts.estimate(pilot, n_repeats=2, n_jobs=1)
    n = 400 * pilot.y.var() / (0.2 * 0.8)
    for compute in (fit.added_value, fit.covariates_alone):
        rescaled, original = (
            compute(n, case_share=0.2).filter(like="auc"),
            compute(400).filter(like="auc"),
        )
        assert rescaled.values == pytest.approx(original.values)
    sensitivity = fit.sensitivity(n, 0.9, case_share=0.2)
    assert sensitivity.values == pytest.approx(fit.sensitivity(400, 0.9).values, abs=1e-4)
    calibration = fit.calibration(n, case_share=0.2)
    assert calibration.isna().all(axis=None)
    assert calibration.attrs["reason"] == UNAVAILABLE.sentence
    added_value = fit.added_value(400).auc[400]
    assert fit.plan(added_value=added_value, case_share=0.2).training == pytest.approx(n, abs=5)


@pytest.mark.parametrize(
    "path", sorted((ROOT / "tests/saved").glob("version_1*")), ids=lambda path: path.name
)
def test_version_1_result_is_planned_at_another_case_share(path):
    saved = path.read_bytes()
    Path("old.json").write_bytes(gzip.decompress(saved) if path.suffix == ".gz" else saved)
    loaded = ts.load("old.json")
    for answer in json.loads(loaded.to_json(total=600, case_share=0.3))["answers"]:
        plan = answer["plan"]
        assert (plan["recruit"], plan["reason"]) == (
            None if answer["reason"] else 600,
            answer["reason"],
        )
        assert answer["reason"] or list(answer["limit"]) == ["auc"]


def test_plan_text_fields_render_its_diagnostics(fit):
    plan = fit.plan(target=0.8, validation_events=0, auc_width=0.2)
    assert [(item.code, item.severity) for item in plan.diagnostics] == [
        ("training_sized_for_goal", "pass"),
        ("validation_sized_for_width", "pass"),
        ("few_validation_events", "warn"),
        ("pilot_not_counted", "note"),
    ]
    assert plan.basis == (
        "The training set is sized for AUC of 0.8. The validation set is sized for a 95% interval "
        "0.2 wide for the AUC."
    )
    assert (plan.notes, plan.reason) == (tuple(map(str, plan.diagnostics[2:])), None)
    assert repr(fit.plan(total=20)).startswith("No plan. A model cannot be both trained")


@pytest.mark.parametrize("fraction", [0.1, 0.25, 0.5])
@pytest.mark.parametrize(
    "options", [{}, {"slope_width": 0.3}, {"total": 515, "failure_rate": 0.3, "count_pilot": True}]
)
def test_plan_is_independent_of_coding_when_case_class_is_unknown(fit, fraction, options):
    plans = []
    for step in (1, -1):
        levels, proportions = ("A", "B")[::step], (1 - fraction, fraction)[::step]
        outcome = replace(
            fit._result.outcome, levels=levels, proportions=proportions, is_case_class_known=False
        )
        plans.append(ts.Fit((replace(fit._result, outcome=outcome),)).plan(cost=100, **options))
    first, second = plans
    assert (first, repr(first)) == (replace(second, goal=first.goal), repr(second))
    assert first.by_criterion["oe"] == ts.validation_size(0.8, fraction).by_criterion["oe"]
    assert first.criteria[-1].label.endswith("of B")


@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize("fraction", [0.25, 0.5])
def test_sample_size_and_plan_round_classes_alike_when_case_class_is_unknown(fit, fraction, step):
    levels, proportions = ("A", "B")[::step], (1 - fraction, fraction)[::step]
    outcome = replace(
        fit._result.outcome, levels=levels, proportions=proportions, is_case_class_known=False
    )
    recoded = ts.Fit((replace(fit._result, outcome=outcome),))
    plans = [recoded.plan(tolerance) for tolerance in np.linspace(0.01, 0.03, 20)]
    assert any(plan.training * fraction % 1 == 0.5 for plan in plans)
    for plan in plans:
        counts = dict(zip(plan.goal.classes, plan.goal.per_class, strict=True))
        assert counts == plan.stages[0].parts
        assert counts["B"] == int(plan.training * fraction + 0.5)
