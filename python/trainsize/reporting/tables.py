"""The tables of a report, as text: performance, other goals, a comparison and the checks."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import batched

from trainsize.diagnostics import Status, format_money
from trainsize.metrics import ACCURACY, Metric
from trainsize.options import MAX_SIZE
from trainsize.planning.case_share import get_pilot_position
from trainsize.planning.recommendation import (
    Recommendation,
    list_alternative_goals,
    plan_rounded_study,
)
from trainsize.reporting.formatting import (
    MISSING,
    capitalize_first,
    format_cells,
    format_goal,
    format_number,
    format_result_names,
    format_size_bounds,
    join_sentences,
    parenthesize,
)
from trainsize.reporting.sentences import (
    SOURCE_NAMES,
    explain_method_differences,
    explain_shrinkage,
    includes_uncertainty,
)
from trainsize.results import sizing, tables
from trainsize.results.goals import Goal
from trainsize.results.records import CALIBRATION_SLOPE, Result, Source
from trainsize.results.sizing import round_required_size, round_within_curve

SIZES_PER_TABLE = 3
SLOPE_DIGITS, BRIER_DIGITS = 2, 3
VERDICT_LABELS = {"pass": "Passed", "warn": "Caution", "fail": "Failed"}
ASSURANCE_DEFINITION = (
    "An assurance is the probability of meeting the goal, given the uncertainty in the curve. "
    "Without one, a size is for the average study."
)
CALIBRATION_DEFINITION = (
    "The calibration slope is 1 when predicted risks are as extreme as they should be, below 1 "
    "when they are too extreme, and above 1 when they are too cautious."
)
BRIER_DEFINITION = (
    "The Brier score is the mean squared error of the predicted risks: lower is better, and giving "
    "everyone the same risk scores {baseline:.3f}."
)
CONFOUNDED_NOTE = "These values may reflect the confounder, and not biology."


@dataclass(frozen=True)
class Table:
    """The first cell of each row names it. Rows at `detail_indices` break down the one above."""

    title: str
    columns: list[str]
    rows: list[list[str]]
    notes: list[str] = field(default_factory=list)
    detail_indices: tuple[int, ...] = ()


def build_performance_table(recommendation: Recommendation, brief: bool) -> Table | None:
    """Build a column for each size, or a row for each of a simulation's many sizes."""
    result = recommendation.result
    if not result.is_estimable and result.source is not Source.PILOT:
        return None
    sizes = _list_table_sizes(recommendation, brief)
    cells = format_measures(recommendation, sizes, brief)
    if not cells:
        return None
    if not result.is_estimable:
        return _build_held_out_table(result, cells)

    headings = [_format_size_heading(recommendation, n) for n in sizes]
    title, notes = "Expected performance", [_format_performance_note(recommendation, brief)]
    if result.source is not Source.SIMULATION:
        rows = [[name, *row] for name, row in cells.items()]
        return Table(title, ["Training samples", *headings], rows, notes)
    measured = result.method_result.table
    if "power" in measured:
        power = dict(zip(measured["n"], measured["power"], strict=True))
        cells["Features found (%)"] = [
            format_number(100 * power.get(n, math.nan), 0) for n in sizes
        ]
    rows = [list(row) for row in zip(headings, *cells.values(), strict=True)]
    return Table(title, ["Training samples", *cells], rows, notes)


def build_size_tables(recommendation: Recommendation, sizes: Sequence[int]) -> Iterator[Table]:
    """Yield every measure of each result at `sizes`, with `SIZES_PER_TABLE` sizes a table."""
    results = recommendation.results
    for name, result in zip(format_result_names(results), results, strict=True):
        title = "At these sizes" if len(results) == 1 else f"{name} at these sizes"
        for batch in batched(sizes, SIZES_PER_TABLE, strict=False):
            yield _build_size_table(replace(recommendation, result=result), title, batch)


def build_goals_table(recommendation: Recommendation, brief: bool) -> Table | None:
    goals = list_alternative_goals(recommendation)
    if not goals:
        return None
    entries = [(format_goal(goal), recommendation, goal) for goal in goals]
    table = _build_required_size_table("Other goals", "Goal", entries)
    if any(goal.assurance for goal in goals) and not brief:
        table.notes.append(ASSURANCE_DEFINITION)
    return table


def build_comparison_table(recommendation: Recommendation) -> Table:
    results, outcome = recommendation.results, recommendation.result.outcome
    goals = recommendation.goal_options.build_requested_goals(outcome) or [recommendation.goal]
    entries = []
    for goal in goals:
        for name, result in zip(format_result_names(results), results, strict=True):
            label = name if len(goals) == 1 else f"{name}: {format_goal(goal)}"
            entries.append((label, replace(recommendation, result=result), goal))
    table = _build_required_size_table("Side by side", "", entries)
    if len(goals) == 1:
        table.notes.insert(0, f"Each size is for the same goal: {format_goal(goals[0])}.")
    if differences := explain_method_differences(results):
        table.notes.append(differences)
    return table


def build_checks_table(results: Sequence[Result]) -> Table | None:
    """Group the checks by name. A check that all the results have in common gets one row."""
    groups: dict[str, list[list[str]]] = {}
    for name, result in zip(format_result_names(results), results, strict=True):
        for check in result.method_result.diagnostics.checks:
            is_common = all(check in other.method_result.diagnostics.checks for other in results)
            label = check.name if is_common else f"{check.name} ({name})"
            row = [label, VERDICT_LABELS.get(check.verdict, check.verdict), check.sentence]
            if row not in groups.setdefault(check.name, []):
                groups[check.name].append(row)
    rows = [row for group in groups.values() for row in group]
    return Table("Checks", ["Check", "Verdict", "Finding"], rows) if rows else None


def format_measures(
    recommendation: Recommendation, sizes: Sequence[float], brief: bool
) -> dict[str, list[str]]:
    """Return a cell for each size, by the label of each measure that has any value."""
    result, confidence = recommendation.result, recommendation.goal_options.confidence
    primary, *secondary = _list_metrics(recommendation, brief)

    def format_metric(metric: Metric) -> list[str]:
        table = recommendation.estimate_performance(metric, sizes)
        return format_cells(table, metric.name, metric.digits)

    cells = {capitalize_first(primary.label): format_metric(primary)}
    if (pilot_size := get_pilot_position(result)) and result.is_estimable:
        gains = tables.estimate_gain(result, [n / pilot_size for n in sizes], confidence)
        gain_cells = format_cells(gains, primary.name, primary.digits, "+")
        cells[f"Gain over the {SOURCE_NAMES[result.source]}"] = [
            "" if n == pilot_size else cell for n, cell in zip(sizes, gain_cells, strict=True)
        ]
    if result.has_measure("covariates"):
        baseline = tables.estimate_covariate_performance(result, sizes, confidence)
        cells["Covariates alone"] = format_cells(baseline, primary.name, primary.digits)
        if result.is_estimable:
            added = tables.estimate_added_value(result, sizes, confidence)
            cells["Added by the features"] = format_cells(added, primary.name, primary.digits, "+")
    if result.has_measure("calibration"):
        calibration = tables.estimate_calibration(result, sizes, confidence)
        cells["Calibration slope"] = format_cells(calibration, CALIBRATION_SLOPE, SLOPE_DIGITS)
        cells["Brier score"] = format_cells(calibration, "brier", BRIER_DIGITS)
    cells |= {capitalize_first(metric.label): format_metric(metric) for metric in secondary}
    return {label: row for label, row in cells.items() if set(row) - {MISSING, ""}}


def list_definitions(recommendation: Recommendation) -> list[str]:
    """Define each measure of `format_measures`."""
    primary, *secondary = map(_define_metric, _list_metrics(recommendation, brief=False))
    if not recommendation.result.has_measure("calibration"):
        return [primary, *secondary]
    brier = BRIER_DEFINITION.format(baseline=math.prod(recommendation.result.outcome.proportions))
    return [primary, CALIBRATION_DEFINITION, brier, *secondary]


def format_interval_note(recommendation: Recommendation) -> str:
    return f"In brackets, the {recommendation.interval}."


def _list_metrics(recommendation: Recommendation, brief: bool) -> list[Metric]:
    """List the primary metric first. With `brief`, an unbounded one must have been requested."""
    primary, *secondary = recommendation.result.outcome.ordered_metrics
    secondary = [metric for metric in secondary if metric.max_value or not brief]
    return list(dict.fromkeys([primary, recommendation.metric, *secondary]))


def _define_metric(metric: Metric) -> str:
    if metric.name != ACCURACY.name:
        return metric.explanation
    return (
        f"{metric.explanation} Calling everyone the largest class scores {metric.chance_level:.3f}."
    )


def _build_size_table(recommendation: Recommendation, title: str, sizes: Sequence[int]) -> Table:
    cells = format_measures(recommendation, sizes, brief=False)
    rows = [[name, *row] for name, row in cells.items()]
    notes = [
        format_interval_note(recommendation) if recommendation.result.is_estimable else None,
        recommendation.estimate_performance(recommendation.metric, sizes).reason,
    ]
    return Table(title, ["", *(f"{n:,}" for n in sizes)], rows, [join_sentences(notes)])


def _build_held_out_table(result: Result, cells: dict[str, list[str]]) -> Table:
    """Set each measure beside its chance level, which for accuracy exceeds 0.5."""
    chance_levels = {
        capitalize_first(metric.label): format_number(metric.chance_level, metric.digits)
        for metric in result.outcome.metrics
    }
    rows = [[label, *row, chance_levels.get(label, "")] for label, row in cells.items()]
    notes = [CONFOUNDED_NOTE] if result.status is Status.CONFOUNDED else []
    return Table("Performance on held-out samples", ["", "In the pilot", "By chance"], rows, notes)


def _format_performance_note(recommendation: Recommendation, brief: bool) -> str:
    result = recommendation.result
    notes: list[str | None] = [format_interval_note(recommendation)]
    if result.source is Source.REPORTED:
        notes.append(explain_shrinkage(result))
    if result.source is not Source.SIMULATION and not brief:
        notes.append("Differences are taken before rounding. The last column is the least certain.")
        measures = [
            name
            for name in ("covariates", "calibration")
            if not result.get_inapplicable_reason(name)
        ]
        notes += map(result.get_unavailable_reason, measures)
    return join_sentences(notes)


def _list_table_sizes(recommendation: Recommendation, brief: bool) -> list[float]:
    result, training = recommendation.result, recommendation.training
    if result.source is Source.SIMULATION:
        return [*sorted({*result.curve.sizes, training or result.curve.sizes[0]}), math.inf]
    if not result.is_estimable:
        return [result.pilot_size or 0]
    max_measured_size = result.method_result.table["n"][-1]
    start = get_pilot_position(result) or round_within_curve(result, max_measured_size)
    sizes = sorted({start, training or start})
    while len(sizes) < SIZES_PER_TABLE:
        sizes.append(2 * sizes[-1])
    valid_sizes = [float(n) for n in sizes if n <= MAX_SIZE]
    return valid_sizes if brief else [*valid_sizes, math.inf]


def _format_size_heading(recommendation: Recommendation, n: float) -> str:
    if n == math.inf:
        return "Unlimited"
    result = recommendation.result
    roles = {
        SOURCE_NAMES[result.source]: get_pilot_position(result),
        "recommended": recommendation.training,
    }
    return f"{n:,.0f}{parenthesize([role for role, size in roles.items() if size == n])}"


def _build_required_size_table(
    title: str, heading: str, entries: list[tuple[str, Recommendation, Goal]]
) -> Table:
    """Build a row for each goal: its round size, the performance there and the study's cost."""
    first = entries[0][1]
    has_one_interval = len({recommendation.interval for _, recommendation, _ in entries}) == 1
    footnotes: dict[str, int] = {}
    rows = []
    for label, recommendation, goal in entries:
        result = recommendation.result
        size = sizing.compute_sample_size(result, goal, recommendation.goal_options.confidence)
        n, bounds = round_required_size(result, size), format_size_bounds(result, size)
        cell = "none" if n is None else f"{n:,}"
        if size.met_at:
            cell += " or fewer"
        elif n and bounds and not includes_uncertainty(result, size):
            cell += f" ({bounds})" if has_one_interval else f" ({size.interval}: {bounds})"
        if footnote := size.note if n else size.reason:
            cell += f" [{footnotes.setdefault(footnote, len(footnotes) + 1)}]"
        rows.append([label, cell, *_format_performance_and_cost(recommendation, n)])

    size_heading = "Training samples" + parenthesize([first.interval] if has_one_interval else [])
    columns = [heading, size_heading, f"Expected {first.metric.label}"]
    if first.plan_options.prices:
        columns.append("Cost with validation")
    return Table(title, columns, rows, [f"[{number}] {text}" for text, number in footnotes.items()])


def _format_performance_and_cost(recommendation: Recommendation, n: int | None) -> list[str]:
    metric, plan_options = recommendation.metric, recommendation.plan_options
    value = recommendation.estimate_performance(metric, [n])[metric.name][0] if n else math.nan
    cells = [format_number(value, metric.digits)]
    if plan_options.prices:
        result, goal_options = recommendation.result, recommendation.goal_options
        cost = plan_rounded_study(result, goal_options, plan_options, n).cost if n else None
        cells.append(MISSING if cost is None else format_money(cost))
    return cells
