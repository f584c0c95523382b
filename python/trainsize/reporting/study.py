"""The wording and the table of a `Plan`, whether a curve or the formula sized its training set."""

from dataclasses import dataclass

from trainsize.diagnostics import format_money
from trainsize.options import PlanOptions
from trainsize.outcomes.base import OutcomeSpec
from trainsize.planning.plan import Plan, format_cost_clause
from trainsize.planning.validation import RECOMMENDED_EVENTS, ValidationDesign
from trainsize.reporting.formatting import (
    format_level_counts,
    join_items,
    join_sentences,
    list_level_names,
)
from trainsize.reporting.tables import Table
from trainsize.results.sizing import round_up

ROUNDING_NOTE = (
    "Sizes are rounded up to two significant figures, and below 100 to a multiple of five."
)
EXACT_SPLIT_NOTE = (
    "The split is given exactly, to fit the budget or total; one near it does almost as well."
)


@dataclass(frozen=True)
class PlanFormatter:
    """Formats a `plan` that has sizes, and no `reason`."""

    plan: Plan
    outcome: OutcomeSpec
    plan_options: PlanOptions

    @property
    def references(self) -> list[str]:
        """The codes of the papers that the methods paragraph cites."""
        references = ["riley_reference"] if self.outcome.has_two_classes else []
        if self._has_required_events and self.plan_options.validation_events >= RECOMMENDED_EVENTS:
            references.append("collins_reference")
        return references

    def format_decision(self, model: str | None = None) -> str:
        """Format the sizes. `model` names the learner, if one was chosen among several."""
        training, validation = (stage.n for stage in self.plan.stages)
        return (
            f"{join_sentences(['Train', model])} on {training:,} samples"
            f"{self._format_events(training)} and validate on {validation:,} more"
            f"{self._format_events(validation)}."
        )

    def format_recruitment(self) -> str:
        return f"Recruit {self._format_new_samples()}."

    def explain_validation(self) -> str:
        plan = self.plan
        primary, *secondary = plan.criteria
        unmet = [criterion for criterion in secondary if criterion.width_reached > criterion.width]
        met = [
            criterion for criterion in secondary if criterion.required and criterion not in unmet
        ]
        margins = [
            f"the {criterion.label} to within {_format_margin(criterion.width_reached)}"
            for criterion in (primary, *met)
        ]
        sentences = [
            f"A separate {plan.validation:,} samples should measure {join_items(margins)} "
            "(95% confidence).",
        ]
        if (plan.fewest_events or 0) > primary.n and self._has_required_events:
            sentences.append(f"They include {self._format_required_events()}.")
        if (plan.lower_limit or 0) <= self.outcome.get_metric().chance_level:
            sentences.append("That is not enough to show that the model does better than guessing.")
        if unmet:
            worst = max(unmet, key=lambda criterion: criterion.n)
            sentences.append(
                f"They would measure the {worst.label} only to within "
                f"{_format_margin(worst.width_reached)}; {_format_margin(worst.width)} would take "
                f"{round_up(worst.n):,}."
            )
        return join_sentences(sentences)

    def build_table(self) -> Table:
        plan, stages, levels = self.plan, self.plan.stages, list_level_names(self.outcome)
        rows: list[list[str]] = []
        detail_indices: list[int] = []

        def add_row(label: str, counts: list[int], is_detail: bool = False) -> None:
            if is_detail:
                detail_indices.append(len(rows))
            rows.append([label, *(f"{count:,}" for count in [*counts, sum(counts)])])

        add_row("Samples to analyse", [stage.n for stage in stages])
        for level in levels:
            add_row(level, [stage.parts[level] for stage in stages], is_detail=True)
        if self.plan_options.count_pilot:
            add_row("Already in the pilot", [stage.from_pilot for stage in stages])
        add_row("Samples to recruit", [stage.recruit for stage in stages])
        if stages[0].recruit_parts and any(stage.recruit != stage.n for stage in stages):
            for level in levels:
                add_row(level, [stage.recruit_parts[level] for stage in stages], is_detail=True)
        if plan.cost is not None:
            costs = [*(stage.cost or 0 for stage in stages), plan.cost]
            rows.append(["Cost", *map(format_money, costs)])

        notes = [
            self._describe_failure_rate(),
            self._describe_prices(),
            describe_follow_up(self.outcome),
            *plan.notes,
            EXACT_SPLIT_NOTE if self.plan_options.is_constrained else ROUNDING_NOTE,
        ]
        columns = ["", "Training", "Validation", "Total"]
        return Table("The study", columns, rows, [join_sentences(notes)], tuple(detail_indices))

    def format_methods_opening(self) -> str:
        training, validation = (stage.n for stage in self.plan.stages)
        return (
            f"We will train the prediction model on {training:,} samples"
            f"{format_level_counts(self.outcome, training)} and validate it on {validation:,} "
            f"independent samples{format_level_counts(self.outcome, validation)}."
        )

    def format_methods_validation(self) -> str:
        margins = [
            f"{_format_margin(criterion.width_reached)} for the {criterion.label}"
            for criterion in self.plan.criteria
        ]
        citation = " (Riley et al. 2021)" if "riley_reference" in self.references else ""
        text = (
            "The validation set will play no part in building the model. If the model performs as "
            f"expected, the 95% confidence limits will be {join_items(margins)}{citation}."
        )
        if not self._has_required_events:
            return text
        citation = " (Collins et al. 2016)" if "collins_reference" in self.references else ""
        return f"{text} The set includes {self._format_required_events()}{citation}."

    def format_methods_recruitment(self) -> str:
        count = self.plan.stages[0].from_pilot
        return join_sentences(
            [
                f"The pilot supplies {count:,} of the training samples." if count else None,
                f"We will recruit {self._format_new_samples()}.",
                self._describe_failure_rate() if self.plan_options.failure_rate else None,
            ]
        )

    @property
    def _has_required_events(self) -> bool:
        return 0 < (self.plan.fewest_events or 0) <= (self.plan.validation or 0)

    def _format_required_events(self) -> str:
        label = ValidationDesign.from_outcome(self.outcome).model.event_label
        return f"at least {self.plan_options.validation_events:,} {label}"

    def _format_events(self, n: int) -> str:
        if not self.outcome.is_censored:
            return ""
        return f" ({self.outcome.split_size(n)[-1]:,} {self.outcome.levels[-1]})"

    def _format_new_samples(self) -> str:
        return f"{self.plan.recruit:,} new samples in all{format_cost_clause(self.plan.cost)}"

    def _describe_failure_rate(self) -> str:
        if not self.plan_options.failure_rate:
            return "No allowance is made for failed assays."
        return (
            f"Recruitment allows for {100 * self.plan_options.failure_rate:g}% of assays to fail."
        )

    def _describe_prices(self) -> str | None:
        if self.plan_options.prices is None:
            return None
        control_price, case_price = self.plan_options.prices
        if control_price == case_price:
            return f"Each sample costs {format_money(case_price)}."
        controls, cases = self.outcome.levels
        return (
            f"A sample costs {format_money(case_price)} for {cases} and "
            f"{format_money(control_price)} for {controls}."
        )


def describe_follow_up(outcome: OutcomeSpec) -> str | None:
    if not outcome.is_censored:
        return None
    fraction = outcome.proportions[-1]
    return f"Follow-up must be long enough for {fraction:.0%} of the patients to have an event."


def _format_margin(width: float) -> str:
    return f"±{width / 2:#.2g}".rstrip(".")
