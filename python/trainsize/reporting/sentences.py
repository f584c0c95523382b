"""The sentences about a recommendation that the summary, the page and the methods all use."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from trainsize.diagnostics import Status
from trainsize.outcomes.base import OutcomeSpec
from trainsize.planning.case_share import get_pilot_outcome, get_pilot_position
from trainsize.planning.recommendation import Basis, LearnerRanking, Recommendation
from trainsize.reporting.formatting import (
    capitalize_first,
    format_estimate,
    format_goal,
    format_level_counts,
    format_model,
    format_number,
    format_result_names,
    format_size_bounds,
    join_items,
    join_sentences,
    list_level_names,
    order_levels,
    parenthesize,
)
from trainsize.results import tables
from trainsize.results.curve import UncertaintyType
from trainsize.results.records import Result, SampleSize, Source
from trainsize.results.sizing import is_reliable, round_up

MAX_FEATURES_LISTED = 8
SOURCE_NAMES = {
    Source.PILOT: "pilot",
    Source.REPORTED: "published study",
    Source.SIMULATION: "simulation",
}


@dataclass(frozen=True)
class SourceDescription:
    """A result's source as a noun `phrase`, with the `assumption` and `limitation` it entails."""

    phrase: str
    assumption: str
    limitation: str


def describe_source(result: Result) -> SourceDescription:
    outcome, n = get_pilot_outcome(result), result.pilot_size or 0
    features = f"{result.n_features:,} features"
    if result.source is Source.SIMULATION:
        levels = [
            f"{outcome.proportions[i]:.0%} {outcome.levels[i]}" for i in order_levels(outcome)
        ]
        return SourceDescription(
            f"a simulated population{parenthesize(levels)} with {features}",
            "The plan assumes that real samples will behave like the simulated ones.",
            "The chief limit is that no real data were used: the intervals show only the noise of "
            "the simulation, and a weaker signal than that assumed would need more samples.",
        )
    samples = f"{n:,} samples{format_level_counts(outcome, n)}"
    if result.source is Source.REPORTED:
        return SourceDescription(
            f"a published AUC of {result.settings['auc']:g} in {samples}",
            "The plan assumes that our patients, outcome and assay resemble those of the published "
            "study.",
            "The chief limit is that it rests on one published figure, and on no pilot.",
        )
    return SourceDescription(
        f"a pilot of {samples} with {features}",
        "The plan assumes that new samples will come from the same population as the pilot's, and "
        "be measured in the same way.",
        f"The chief limit is that performance is projected from {n:,} samples, so the true value "
        "may lie well above or below the estimate.",
    )


def describe_analysis(result: Result) -> str:
    """State the source, the conditions, the case class, the model and the method."""
    is_reported = result.source is Source.REPORTED  # its classes are named "cases" and "controls"
    return join_sentences(
        [
            f"Based on {describe_source(result).phrase}.",
            *list_conditions(result),
            None if is_reported else _describe_case_class(result.outcome),
            f"Model: {result.learner}.",
            f"Covariates: {', '.join(result.covariates)}." if result.covariates else None,
            f"Method: {result.method_description.title}."
            if result.source is Source.PILOT
            else None,
        ]
    )


def list_conditions(result: Result) -> list[str]:
    """List what every figure in the report is conditional on."""
    sentences = []
    if result.batch:
        sentences.append(f"Performance is what remains within batches ({result.batch}).")
    if result.pilot_proportions:
        fraction, level = result.outcome.proportions[1], result.outcome.levels[1]
        sentences.append(f"Sizes are for a study with {100 * fraction:g}% {level}.")
    return sentences


def explain_size(recommendation: Recommendation) -> str:
    """Explain the training size, or why there is none."""
    goal, plan = recommendation.goal, recommendation.plan
    match recommendation.basis:
        case Basis.NOT_ESTIMABLE:
            return recommendation.result.format_failure_reason() or ""
        case Basis.NO_SPLIT:
            return plan.reason or ""
        case Basis.GOAL_UNREACHABLE:
            return f"The goal was: {format_goal(goal)}. {recommendation.size.reason}"
        case Basis.BEST_SPLIT:
            return join_sentences([plan.basis, _compare_with_goal(recommendation)])
        case Basis.PILOT:
            sentence = f"The pilot alone is large enough for the goal: {format_goal(goal)}."
        case Basis.SMALLEST_SIZE:
            sentence = (
                "Even this size, the smallest that was assessed, meets the goal: "
                f"{format_goal(goal)}."
            )
        case Basis.GOAL if goal.doubling is None or goal.assurance:
            sentence = f"The training set meets the goal: {format_goal(goal)}."
        case _:
            sentence = (
                f"Past about {recommendation.training:,} samples, doubling the training set would "
                f"add less than {goal.doubling:g} to the {goal.metric.label}."
            )
    return join_sentences([sentence, _describe_size_uncertainty(recommendation)])


def includes_uncertainty(result: Result, size: SampleSize) -> bool:
    """Return whether an assurance makes `size` a quantile, which has no interval."""
    return (
        size.assurance is not None and result.curve.uncertainty_type is UncertaintyType.POPULATION
    )


def describe_performance(recommendation: Recommendation, n: int) -> str:
    result, metric = recommendation.result, recommendation.metric
    pilot_size = get_pilot_position(result)
    table = recommendation.estimate_performance(metric, [n, pilot_size or n, math.inf])
    _, at_pilot, asymptote = (format_number(value, metric.digits) for value in table[metric.name])
    estimate = format_estimate(table, metric, recommendation.interval)
    sentence = f"With {n:,} samples the expected {metric.label} is {estimate}"
    if result.source is Source.PILOT and pilot_size and pilot_size != n:
        sentence += f", against {at_pilot} with the pilot's {pilot_size:,}"
    if recommendation.goal.tolerance is not None and not recommendation.plan_options.is_constrained:
        sentence += f"; unlimited samples would give {asymptote}"
    return f"{sentence}."


def describe_pilot_reuse(recommendation: Recommendation) -> str | None:
    if not recommendation.can_train_on_pilot:
        return None
    return (
        f"It already has {recommendation.result.pilot_size:,} samples. If they may be used for "
        "training, only the validation set is still to be collected."
    )


def describe_covariates(recommendation: Recommendation, n: int) -> str | None:
    """State what the features add to the covariates with `n` samples."""
    result, confidence = recommendation.result, recommendation.goal_options.confidence
    if not result.has_measure("covariates"):
        return None
    metric, names = result.outcome.get_metric(), join_items(result.covariates)
    baseline = tables.estimate_covariate_performance(result, n, confidence)
    if not result.is_estimable:
        estimate = format_estimate(baseline, metric, recommendation.interval)
        return f"With {names} alone, the expected {metric.label} is {estimate}."
    added = tables.estimate_added_value(result, n, confidence)
    sentence = (
        f"With {names} alone the {metric.label} would be "
        f"{format_number(baseline[metric.name][0], metric.digits)}, so the features add about "
        f"{format_estimate(added, metric, recommendation.interval)}."
    )
    if round(added[f"{metric.name}_low"][0], metric.digits) <= 0:
        return f"{sentence} The interval includes zero, so they may add nothing."
    return sentence


def explain_shrinkage(result: Result) -> str:
    return (
        f"The curve need not pass through what the {SOURCE_NAMES[result.source]} found: it draws "
        "on how other cohorts learned, and allows for sampling variability."
    )


def describe_next_steps(result: Result) -> dict[str, str]:
    """Return by topic what a pilot with no signal still implies. A confounded one implies none."""
    step = result.method_result.next_step
    if step is None or result.status is Status.CONFOUNDED:
        return {}
    outlook = (
        f"With {step.n:,} samples, the {result.outcome.get_metric().label} would probably stay "
        f"below {step.upper_bound:.2f} (a 95% upper bound)."
    )
    if step.share_useful is not None:
        outlook += (
            f" Among real pilots like this one, {step.share_useful:.0%} were of outcomes that "
            f"reach {step.useful:.2f} at that size."
        )
    second_pilot = (
        f"If there is a useful signal, a second pilot of {round_up(step.second_pilot):,} samples "
        "would show it four times in five."
    )
    return {"Outlook": outlook, "Next step": second_pilot}


def list_cautions(recommendation: Recommendation) -> list[str]:
    """List every failed or warning check once, naming its result unless that is the chosen one."""
    chosen, results = recommendation.result, recommendation.results
    cautions = [check.sentence for check in chosen.concerns]
    listed_checks = list(chosen.method_result.diagnostics.checks)
    for name, result in zip(format_result_names(results), results, strict=True):
        for check in result.method_result.diagnostics.checks:
            if check.verdict != "pass" and check not in listed_checks:
                cautions.append(f"{name}: {check.sentence}")
                listed_checks.append(check)
    return cautions


def describe_features(result: Result) -> str | None:
    """Name the features selected most often, unless the result is not estimable."""
    frequencies = list(result.method_result.features.items())[:MAX_FEATURES_LISTED]
    if not frequencies or not result.is_estimable:
        return None
    features = ", ".join(f"{name} ({frequency:.0%})" for name, frequency in frequencies)
    return (
        f"Features chosen most often: {features}. If one is not a real measurement, such as a row "
        "number or a follow-up time, exclude it and run again."
    )


def explain_method_differences(results: Sequence[Result]) -> str | None:
    if len({result.method for result in results}) == 1:
        return None
    opening = "The methods differ mainly in how they extrapolate beyond the pilot."
    return join_sentences(
        [opening, *dict.fromkeys(result.method_description.known_bias for result in results)]
    )


def describe_ranking(recommendation: Recommendation) -> str | None:
    """State which learner needs fewer samples, if several were compared and one is estimable."""
    if not (recommendation.has_several_learners and recommendation.result.is_estimable):
        return None
    ranking, models = recommendation.ranking, list(map(format_model, recommendation.excluded))
    excluded = f"This pilot gives no size for {join_items(models)}." if models else None
    if ranking is None:
        return join_sentences([excluded, "There is then nothing to compare with."])
    crossings = [
        f"The curves cross: beyond about {crossing.size:,} samples, {format_model(crossing.upper)} "
        f"overtakes {format_model(crossing.lower)}."
        for crossing in ranking.crossings
    ]
    return join_sentences(
        [_describe_best_learner(ranking), _describe_learner_sizes(ranking), *crossings, excluded]
    )


def _describe_case_class(outcome: OutcomeSpec) -> str | None:
    if not outcome.has_two_classes:
        return None
    if outcome.is_case_class_known:
        return f"Case class: {outcome.levels[1]}."
    return (
        f"Case class: not set, since the names {join_items(list_level_names(outcome))} do not "
        "settle it. Nothing here depends on it; the option `positive` sets it."
    )


def _describe_size_uncertainty(recommendation: Recommendation) -> str | None:
    result, size = recommendation.result, recommendation.size
    bounds = format_size_bounds(result, size)
    if not bounds:
        return None
    opening = "That size is itself uncertain"
    if includes_uncertainty(result, size):
        opening = "That allows for the uncertainty in the size needed"
    sentence = f"{opening} ({recommendation.interval}: {bounds})."
    if is_reliable(result, size.n or 0):
        return sentence
    return f"{sentence} It is only an order of magnitude."


def _compare_with_goal(recommendation: Recommendation) -> str | None:
    """State whether the best split meets the requested goal, if there is one."""
    if not recommendation.goal_options.build_requested_goals(recommendation.result.outcome):
        return None
    goal, required = format_goal(recommendation.goal), recommendation.required_training
    if required is None:
        return f"No size meets the goal ({goal}). {recommendation.size.reason}"
    if recommendation.meets_goal:
        return f"That meets the goal ({goal})."
    return (
        f"That falls short of the goal ({goal}), which needs about {required:,} training samples."
    )


def _describe_best_learner(ranking: LearnerRanking) -> str | None:
    if ranking.best.training is None:
        return None
    if len(ranking.tied) > 1:
        models = join_items([format_model(candidate.result) for candidate in ranking.tied])
        return (
            f"{capitalize_first(models)} are too close to tell apart: with "
            f"{ranking.comparison_size:,.0f} samples their {ranking.goal.metric.label} differs by "
            f"less than {ranking.margin:g}."
        )
    model = capitalize_first(format_model(ranking.best.result))
    fewer = "fewer" if len(ranking.candidates) == 2 else "the fewest"
    overlap = ", though the intervals overlap" if ranking.has_overlapping_intervals else ""
    return f"{model} is expected to need {fewer} samples{overlap}."


def _describe_learner_sizes(ranking: LearnerRanking) -> str:
    sizes, unreachable = [], []
    for candidate in ranking.candidates:
        model = format_model(candidate.result)
        if candidate.training is None:
            unreachable.append(model)
        else:
            qualifier = "at most" if candidate.size.met_at else "about"
            sizes.append(f"{qualifier} {candidate.training:,} samples with {model}")
    if not sizes:
        return f"No learner is expected to reach the goal: {ranking.goal}."
    sentence = f"The same {ranking.goal} takes {join_items(sizes)}."
    if unreachable:
        return f"{sentence} It is out of reach for {join_items(unreachable)}."
    return sentence
