"""The plan of a whole study: for a goal, or within a budget or a total."""

import math
import textwrap
from dataclasses import dataclass, field, replace

from trainsize.diagnostics import WIDTH, Diagnostic, format_message
from trainsize.errors import InputError
from trainsize.methods.formula.design import Assumptions
from trainsize.options import PlanOptions
from trainsize.outcomes.base import OutcomeSpec
from trainsize.outcomes.binary import build_spec
from trainsize.outcomes.registry import get_validation_model
from trainsize.planning.recruitment import Recruitment, Stage, find_best_split
from trainsize.planning.validation import Criterion, ValidationDesign, check_widths_apply
from trainsize.results import sizing, tables
from trainsize.results.goals import GoalOptions
from trainsize.results.records import Result, SampleSize, Source

FORMULA_CLASSES = ("controls", "cases")


@dataclass(frozen=True, repr=False)
class Plan:
    """A whole study, from `Fit.plan` or `FormulaSize.plan`. It prints as a short summary.

    Where there is no plan, the numbers are None and `reason` says why.

    Attributes
    ----------
    training, validation
        The samples to analyse in each set.
    recruit
        The new samples to recruit for both, allowing for failed assays.
    cost
        Their price, or None without prices.
    stages
        The training set and the validation set. Each has a `name`, its size `n`, its `parts` (the
        count of each class, or of events), the samples `from_pilot`, the new ones to `recruit`,
        those by class as `recruit_parts`, and their `cost`.
    metric
        The name of the outcome's main metric: "auc" or "concordance".
    expected, low, high
        Its expected value at the training size, and that value's bounds.
    interval
        What those bounds stand for. A plan from the formula has none.
    lower_limit
        The expected lower end of the 95% confidence interval that validation will report.
    criteria
        Each measure of validation, with its `label`, the size `n` that gives the `width`,
        whether it is `required`, and the `width_reached` in this plan.
    by_criterion
        Those sizes, by the keys of `ValidationSize.by_criterion`.
    fewest_events
        The validation size that holds the events required, where the outcome has such a rule.
    decided_by
        "goal", "total" or "budget".
    goal
        The `SampleSize` of the goal, whether or not it decided the plan.
    basis
        Why the sizes are what they are, in words.
    notes
        What qualifies the plan, a sentence each.
    reason
        Why there is no plan, or None.
    diagnostics
        The last three for programs: each has a `code` and `values`. Its `severity` is "fail" for
        the reason, "pass" for the basis, and otherwise it is a note.

    Examples
    --------
    >>> import trainsize as ts
    >>> plan = ts.from_reported(auc=0.78, n=90, prevalence=0.5).plan(total=300)
    >>> plan.training + plan.validation, plan.decided_by
    (300, 'total')
    """

    training: int | None = None
    validation: int | None = None
    recruit: int | None = None
    cost: float | None = None
    stages: tuple[Stage, ...] = ()
    metric: str | None = None
    expected: float | None = None
    low: float | None = None
    high: float | None = None
    interval: str | None = None
    lower_limit: float | None = None
    criteria: tuple[Criterion, ...] = ()
    by_criterion: dict[str, int] | None = None
    fewest_events: int | None = None
    decided_by: str = "goal"
    goal: SampleSize | None = None
    basis: str = field(init=False)
    notes: tuple[str, ...] = field(init=False)
    reason: str | None = field(init=False)
    diagnostics: tuple[Diagnostic, ...] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "basis", " ".join(self._format_diagnostics("pass")))
        object.__setattr__(self, "notes", self._format_diagnostics("note", "warn"))
        object.__setattr__(self, "reason", " ".join(self._format_diagnostics("fail")) or None)

    def __repr__(self) -> str:
        if self.reason:
            return textwrap.fill(format_message("no_plan_line", reason=self.reason), WIDTH)
        interval_clause = format_message("interval_clause", **vars(self)) if self.interval else ""
        values = vars(self) | {
            "label": self.criteria[0].label,
            "cost_clause": format_cost_clause(self.cost),
            "interval_clause": interval_clause,
        }
        lines = [
            *textwrap.wrap(format_message("plan_line", **values), WIDTH),
            *(f"  {stage}" for stage in self.stages),
            *textwrap.wrap(format_message("plan_performance", **values), WIDTH),
            *(f"  {criterion}" for criterion in self.criteria),
            *textwrap.wrap(" ".join(self.notes), WIDTH),
        ]
        return "\n".join(lines)

    def _format_diagnostics(self, *severities: str) -> tuple[str, ...]:
        return tuple(str(item) for item in self.diagnostics if item.severity in severities)


def plan_study(result: Result, goal_options: GoalOptions, plan_options: PlanOptions) -> Plan:
    """Plan for the primary goal of `goal_options`, unless a budget or a total decides."""
    check_plan_options(result.outcome, plan_options)
    if plan_options.count_pilot and result.source is not Source.PILOT:
        raise InputError(f"`count_pilot` needs a pilot; got a {result.source} result.")
    if failure := find_plan_failure(result):
        return Plan(diagnostics=(failure,))
    size = sizing.compute_primary_size(result, goal_options)
    if plan_options.is_constrained:
        return _plan_best_split(result, goal_options, plan_options, size)

    required = size.n or size.met_at
    if required is None:
        failure = Diagnostic.fail("goal_unreachable", goal=size.goal, reason=size.reason)
        return Plan(goal=size, diagnostics=(failure,))
    training = max(required, Recruitment.from_result(result, plan_options).available_size)
    if training > required:
        code = "pilot_meets_goal"
    else:
        code = "smallest_size_meets_goal" if size.n is None else "training_sized_for_goal"
    plan = plan_at_size(result, goal_options, plan_options, training)
    basis = Diagnostic.passed(code, goal=size.goal)
    return replace(plan, goal=size, diagnostics=(basis, *plan.diagnostics))


def plan_at_size(
    result: Result,
    goal_options: GoalOptions,
    plan_options: PlanOptions,
    training: int,
    validation: int | None = None,
) -> Plan:
    """Plan the study with `training` samples, at the performance that the curve has there."""
    if failure := find_plan_failure(result):
        return Plan(diagnostics=(failure,))
    table = tables.estimate_performance(result, training, goal_options.confidence)
    expected, low, high = table.list_intervals(result.outcome.primary_metric)[0]
    if math.isnan(expected):
        return Plan(diagnostics=(Diagnostic.fail("plan_not_estimable", reason=table.reason),))
    plan = build_plan(Recruitment.from_result(result, plan_options), training, expected, validation)
    return replace(
        plan,
        low=low,
        high=high,
        interval=result.curve.format_interval(goal_options.confidence or result.confidence),
        diagnostics=(*plan.diagnostics, *_list_caveats(result, plan_options, plan)),
    )


def plan_formula_study(
    size: SampleSize, assumptions: Assumptions, plan_options: PlanOptions
) -> Plan:
    """Plan the study around the formula's training size."""
    outcome = describe_formula_outcome(assumptions)
    check_plan_options(outcome, plan_options)
    if size.n is None:
        failure = Diagnostic.fail("plan_not_estimable", reason=size.reason)
        return Plan(goal=size, diagnostics=(failure,))
    auc = assumptions.design.compute_min_auc(size.n)
    if auc is None:
        return Plan(goal=size, diagnostics=(Diagnostic.fail("formula_no_better_than_majority"),))

    plan = build_plan(Recruitment(outcome, plan_options), size.n, auc)
    basis = Diagnostic.passed("training_sized_for_goal", goal=size.goal)
    note = Diagnostic.note("formula_worst_case_auc")
    return replace(plan, goal=size, diagnostics=(basis, note, *plan.diagnostics))


def build_plan(
    recruitment: Recruitment, training: int, expected: float, validation: int | None = None
) -> Plan:
    """Build the plan. By default `validation` is the size that `expected` performance needs."""
    outcome, plan_options = recruitment.outcome, recruitment.plan_options
    design = ValidationDesign.from_outcome(outcome)
    diagnostics = []
    if validation is None:
        validation, basis = design.choose_size(
            expected, plan_options.widths, plan_options.validation_events
        )
        diagnostics.append(basis)
    criteria = design.evaluate_criteria(expected, plan_options.widths, validation)
    stages = (
        recruitment.build_stage("training", training),
        recruitment.exclude_pilot().build_stage("validation", validation),
    )
    return Plan(
        training=training,
        validation=validation,
        recruit=sum(stage.recruit for stage in stages),
        cost=sum(stage.cost or 0 for stage in stages) if plan_options.prices else None,
        stages=stages,
        metric=outcome.primary_metric,
        expected=expected,
        lower_limit=expected - criteria[0].width_reached / 2,
        criteria=criteria,
        by_criterion={criterion.name: criterion.n for criterion in criteria},
        fewest_events=design.compute_size_for_events(plan_options.validation_events),
        diagnostics=(*diagnostics, *design.check_event_count(validation)),
    )


def check_plan_options(outcome: OutcomeSpec, plan_options: PlanOptions) -> None:
    """Raise `InputError` for a width or a price that does not apply to `outcome`."""
    if model := get_validation_model(outcome.name):
        check_widths_apply(plan_options.widths, model)
        if plan_options.has_class_prices and not model.has_cases:
            raise InputError(
                "`case_cost` and `control_cost` are for two classes, where it is known who is a "
                f"case before recruitment; got a {outcome.name} outcome. Give `cost` instead."
            )


def find_plan_failure(result: Result) -> Diagnostic | None:
    """Return the reason why `result` has no plan at any size."""
    if get_validation_model(result.outcome.name) is None:
        return Diagnostic.fail("no_validation_model", outcome=result.outcome.label)
    failure = result.get_failure()
    return failure and replace(failure, severity="fail")


def describe_formula_outcome(assumptions: Assumptions) -> OutcomeSpec:
    return build_spec(FORMULA_CLASSES, assumptions.prevalence)


def format_cost_clause(cost: float | None) -> str:
    return "" if cost is None else format_message("cost_clause", cost=cost)


def _plan_best_split(
    result: Result, goal_options: GoalOptions, plan_options: PlanOptions, size: SampleSize
) -> Plan:
    decided_by = "total" if plan_options.budget is None else "budget"
    recruitment = Recruitment.from_result(result, plan_options)
    limits = _format_limits(plan_options)
    min_training = math.ceil(result.curve.sizes[0])
    split = find_best_split(result.curve, recruitment)
    if split is None:
        failure = _diagnose_insufficient_resources(recruitment, min_training, limits)
        return Plan(decided_by=decided_by, goal=size, diagnostics=(failure,))
    training, validation = split
    if training == math.floor(result.curve.sizes[-1]):
        failure = Diagnostic.fail("split_beyond_curve", limits=limits, training=training)
        return Plan(decided_by=decided_by, goal=size, diagnostics=(failure,))

    plan = plan_at_size(result, goal_options, plan_options, training, validation)
    code = "best_split_at_smallest_size" if training == min_training else "best_split"
    metric = result.outcome.get_metric().label
    diagnostics = [Diagnostic.passed(code, limits=limits, training=training, metric=metric)]
    if goal_options.build_requested_goals(result.outcome) or goal_options.assurance:
        diagnostics.append(_compare_with_goal(size, training))
    return replace(
        plan, decided_by=decided_by, goal=size, diagnostics=(*diagnostics, *plan.diagnostics)
    )


def _format_limits(plan_options: PlanOptions) -> str:
    limits = {"budget": plan_options.budget, "total": plan_options.total}
    names = [name for name, value in limits.items() if value is not None]
    return format_message(f"limit_{'_and_'.join(names)}", **limits)


def _diagnose_insufficient_resources(
    recruitment: Recruitment, training: int, limits: str
) -> Diagnostic:
    """Describe the smallest study that can be planned."""
    outcome = recruitment.outcome
    validation = ValidationDesign.from_outcome(outcome).min_size
    smallest = build_plan(recruitment, training, outcome.get_metric().chance_level, validation)
    return Diagnostic.fail(
        "resources_insufficient",
        limits=limits,
        training=training,
        validation=validation,
        recruit=smallest.recruit,
        cost_clause=format_cost_clause(smallest.cost),
    )


def _compare_with_goal(size: SampleSize, training: int) -> Diagnostic:
    required = size.n or size.met_at
    if required is None:
        return Diagnostic.warn("goal_unreachable", goal=size.goal, reason=size.reason)
    if required <= training:
        return Diagnostic.note("split_meets_goal", goal=size.goal)
    return Diagnostic.warn("split_misses_goal", goal=size.goal, required=required)


def _list_caveats(result: Result, plan_options: PlanOptions, plan: Plan) -> list[Diagnostic]:
    assert plan.training is not None
    assert plan.lower_limit is not None
    caveats = []
    if plan.lower_limit <= result.outcome.get_metric().chance_level:
        caveats.append(Diagnostic.warn("lower_limit_at_chance"))
    if result.pilot_size and plan.training > sizing.MAX_RELIABLE_MULTIPLE * result.pilot_size:
        caveats.append(
            Diagnostic.warn("training_far_beyond_pilot", multiple=sizing.MAX_RELIABLE_MULTIPLE)
        )
    if result.samples_per_group > sizing.NOTABLE_REPLICATION:
        values = {"samples_per_group": result.samples_per_group}
        caveats.append(Diagnostic("training_assumes_replicates", values=values))
    if result.source is Source.PILOT and not plan_options.count_pilot:
        caveats.append(Diagnostic.note("pilot_not_counted"))
    return caveats
