"""A new outcome, learner and method each need one registration, and no edit elsewhere."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

import trainsize as ts
from conftest import ROOT
from trainsize.cli import main
from trainsize.learners.base import Learner, Prediction
from trainsize.learners.registry import LEARNERS
from trainsize.methods import adequacy
from trainsize.methods.base import Method
from trainsize.methods.registry import METHODS
from trainsize.metrics import Metric
from trainsize.outcomes.base import Outcome, OutcomeSpec, ValidationModel
from trainsize.outcomes.registry import OUTCOMES
from trainsize.results.curve import DEFAULT_SIZES, Curve
from trainsize.results.records import MethodResult
from trainsize.stats.variance import Variance


class Dose(Outcome):
    name = "dose"
    validation_model = ValidationModel(
        "a dose", "correlation", lambda r, proportions: Variance((1 - r**2) ** 2)
    )

    def describe(self):
        metric = Metric("correlation", "correlation", "Pearson's correlation.", chance_level=0)
        return OutcomeSpec(self.name, "a dose", (metric,), metric.name)

    def compute_strata(self, groups):
        return np.bincount(groups, self.y) / np.bincount(groups)

    def score_predictions(self, predictions, batches):
        return np.corrcoef(predictions, self.y)[0, 1]

    def compute_null_residuals(self, adjustment_matrix):
        return self.y - self.y.mean(), np.ones(len(self.y))


@dataclass
class CovarianceTrainer:
    x: np.ndarray
    outcome: object

    def train(self, split):
        y = split.permute_outcome(self.outcome).y[split.rows]
        scores = (self.x - self.x[split.rows].mean(axis=0)) @ ((y - y.mean()) @ self.x[split.rows])
        return Prediction(scores, scores)


class Covariance(Learner):
    name = "covariance"

    def prepare(self, x, outcome, covariates):
        return CovarianceTrainer(x, outcome)

    def format_description(self, covariates, outcome):
        return "Each feature was weighted by its covariance with the outcome."


def estimate_one_over_n(context, n_repeats):
    """Take the error measured on half the pilot to fall as 1/n."""
    splits = [
        context.splitter.build_split(context.splitter.partition_groups(2)[0])
        for _ in range(n_repeats)
    ]
    (halves,) = context.train([splits])
    scores = context.assess(halves)
    error = context.outcome.compute_errors(
        halves.linear_predictor, halves.held_out, context.metadata.batches
    ).mean()
    errors = np.append(error * scores.n_trained / DEFAULT_SIZES, 0)
    curve = Curve(
        DEFAULT_SIZES, scores.derive_from_errors(np.array([errors, errors])), "no interval"
    )
    points = {name: [value] for name, value in scores.values.items()}
    table = {"n": [scores.n_trained], "error": [error]}
    return MethodResult(curve, table, points, adequacy.run_diagnostics(context, scores))


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    toy = Method(
        "one_over_n",
        estimate_one_over_n,
        {"title": "One over n", "procedure": "We halved it {n_repeats} times."},
        option_defaults={"n_repeats": 5},
    )
    monkeypatch.setitem(METHODS, toy.name, toy)
    monkeypatch.setitem(LEARNERS, Covariance.name, Covariance)
    monkeypatch.setitem(OUTCOMES, Dose.name, Dose)


def test_new_outcome_is_read_planned_reported_and_saved(capsys):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(200, 20))).add_prefix("gene")
    dose = table.gene0 + table.gene1 + rng.normal(size=200)
    table.assign(dose=dose).rename("s{}".format).to_csv("doses.csv")
    pilot = ts.read_pilot("doses.csv", label="dose", outcome="dose")
    assert pilot.y == pytest.approx(dose)

    fit = ts.estimate(pilot, "learning_curve", learner="covariance", n_jobs=1)
    # The best rule has sqrt(2/3), and each of the 20 weights adds a variance of 3/n to its 2.
    expected = np.sqrt(2 / 3) * np.sqrt(2 / (2 + 20 * 3 / 200))
    assert fit.performance(200).correlation[200] == pytest.approx(expected, abs=0.06)
    plan = fit.plan(target=0.7, cost=10)
    assert plan.training == fit.sample_size(target=0.7).n
    # The large-sample 95% interval of a correlation r has the half-width 1.96 (1 - r²) / sqrt(n).
    assert plan.validation == pytest.approx((1.96 * (1 - plan.expected**2) / 0.05) ** 2, abs=1.5)
    assert plan.cost == 10 * (plan.training + plan.validation)
    assert fit.plan(total=500).recruit == 500
    assert "Pearson" in fit.report()
    fit.save("plan.json")
    assert ts.load("plan.json").summary() == fit.summary()

    options = ["--outcome", "dose", "--method", "one_over_n", "--learner", "covariance"]
    assert main(["estimate", "doses.csv", "--label", "dose", *options, "--jobs", "1"]) == 0
    assert "correlation within 0.02" in capsys.readouterr().out
    with pytest.raises(ts.InputError, match="takes only 'binary' outcomes; got 'dose'"):
        ts.estimate(pilot, "eiv")
    with pytest.raises(ts.InputError, match="'twice' is the label or a copy"):
        ts.Pilot(table.assign(twice=2 * dose), dose, outcome="dose", include="twice")


def test_new_method_runs_with_new_learner(pilot, capsys):
    fit = ts.estimate(pilot, "one_over_n", learner="covariance", n_jobs=1)
    n, error = fit.table.iloc[0]
    assert fit.sample_size(error / 4, "accuracy").n == pytest.approx(4 * n, rel=0.01)
    assert "We halved it 5 times. Each feature was weighted by its covariance" in fit.report()
    assert main(["demo", "--method", "one_over_n", "--learner", "covariance", "--jobs", "1"]) == 0
    assert "One over n" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("command", "names"),
    [("estimate", ["dose", "covariance", "one_over_n"]), ("simulate", ["covariance"])],
)
def test_shell_help_offers_registered_names(command, names, capsys):
    with pytest.raises(SystemExit):
        main([command, "--help"])
    help_text = " ".join(capsys.readouterr().out.split())
    assert all(f", {name!r}." in help_text for name in names)


def test_method_rejects_unsupported_learner(pilot):
    with pytest.raises(ts.InputError, match="does not support `learner='covariance'`"):
        ts.estimate(pilot, "eiv", learner="covariance")


def test_only_binary_modules_branch_on_two_classes_or_slope():
    binary_modules = re.compile(
        r"outcomes/|metrics\.py|methods/(eiv|formula)/|simulation/(population|gaussian|counts)\.py"
        r"|simulation/binary_models\.py"
        r"|results/migrations\.py"  # version 1 held nothing else
        r"|no_pilot\.py|methods/reported\.py"  # a published AUC is one of two classes
    )
    branch = re.compile(r'\bBinary\b|== "(binary|slope)"|\["slope"\]|\bSLOPE\b')
    source = ROOT / "python/trainsize"
    files = {path.relative_to(source).as_posix(): path for path in source.rglob("*.py")}
    assert len(files) > 50
    violations = [
        name
        for name, path in files.items()
        if not binary_modules.match(name) and branch.search(path.read_text(encoding="utf-8"))
    ]
    assert not violations
