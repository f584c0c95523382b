"""A query of a result: its goals, plan options and fraction of cases, validated together."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from trainsize.arguments import to_list
from trainsize.errors import InputError
from trainsize.options import CALLS, PLAN, QUERY, PlanOptions
from trainsize.outcomes.base import OutcomeSpec
from trainsize.planning import case_share
from trainsize.planning.plan import Plan, check_plan_options, plan_study
from trainsize.planning.recommendation import Recommendation, recommend_study
from trainsize.results import sizing
from trainsize.results.goals import GoalOptions
from trainsize.results.records import Result, SampleSize


@dataclass(frozen=True)
class QueryOptions:
    """The options of one call to a result. `sizes` are those at which to give every measure."""

    goals: GoalOptions
    plan: PlanOptions
    case_share: float | None
    sizes: Sequence[int]

    @classmethod
    def from_options(cls, **options: Any) -> Self:
        """Validate any of the options of `Fit.summary`, and sort them into their groups."""
        group = CALLS["Fit.summary"]
        group.require_known(options)
        sizes = group["at"].validate(to_list(options.pop("at", ())))
        case_share = group["case_share"].validate(options.pop("case_share", None))
        plan = PlanOptions(**PLAN.pop_from(options))
        return cls(GoalOptions(**options), plan, case_share, sizes)

    def require_applicable(self, outcome: OutcomeSpec) -> None:
        """Raise `InputError` if an option does not apply to `outcome`. It needs no result."""
        self._require_known_case_class(outcome)
        check_plan_options(outcome, self.plan)
        self.goals.build_goals(outcome)
        if self.goals.specificity is not None and not outcome.has_two_classes:
            raise InputError(
                f"`specificity={self.goals.specificity}` needs an outcome with two classes; "
                f"got {outcome.name!r}."
            )
        if self.case_share is not None:
            case_share.check_case_share(outcome, self.case_share)
            if case_share.is_metric_unavailable(outcome, self.case_share, self.goals.metric):
                raise InputError(case_share.UNAVAILABLE.sentence)

    def apply(self, results: Sequence[Result]) -> tuple[Result, ...]:
        """Return `results` rescaled to `case_share`, once the options are found to apply."""
        self.require_applicable(results[0].outcome)
        return tuple(case_share.rescale_result(result, self.case_share) for result in results)

    def recommend_study(self, results: Sequence[Result]) -> Recommendation:
        return recommend_study(self.apply(results), self.goals, self.plan)

    def compute_sizes(self, result: Result) -> list[SampleSize]:
        """Return a size for each value of the one kind of goal, or else for the default goal."""
        goals, outcome = self.goals, result.outcome
        goals.require_one_kind()
        self._require_known_case_class(outcome)
        rescaled = case_share.rescale_result(result, self.case_share)
        if case_share.is_metric_unavailable(outcome, self.case_share, goals.metric):
            return [
                replace(goal.create_empty_size(), reason=case_share.UNAVAILABLE.sentence)
                for goal in goals.build_requested_goals(outcome)
                or [goals.get_primary_goal(outcome)]
            ]
        if goals.has_lists:
            return sizing.compute_sample_sizes(rescaled, goals)
        return [sizing.compute_primary_size(rescaled, goals)]

    def build_plan(self, result: Result) -> Plan:
        """Return the plan for the one goal, or else for the default goal."""
        (result,) = self.apply([result])
        if (goal_count := len(self.goals.build_requested_goals(result.outcome))) > 1:
            raise InputError(
                f"A plan is for one goal; got {goal_count}. Pass several to `sample_size`."
            )
        return plan_study(result, self.goals, self.plan)

    def _require_known_case_class(self, outcome: OutcomeSpec) -> None:
        require_case_class(
            outcome, case_share=self.case_share, **vars(self.goals), **vars(self.plan)
        )


def require_case_class(outcome: OutcomeSpec, /, **options: Any) -> None:
    """Raise `InputError` if one of `options` needs the case class, and `outcome` lacks it."""
    for name, value in options.items():
        if value is not None and QUERY[name].needs_case_class:
            outcome.require_case_class(name)
