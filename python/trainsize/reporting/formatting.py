"""Format numbers, sizes, counts and names for a sentence or a table cell."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace

from trainsize.metrics import Metric
from trainsize.outcomes.base import OutcomeSpec
from trainsize.results.goals import Goal
from trainsize.results.records import Result, SampleSize, format_labels
from trainsize.results.sizing import is_reliable, round_down, round_within_curve
from trainsize.results.tables import Estimates

MISSING = "\N{EN DASH}"
NO_UPPER_BOUND = "no firm upper end"


def capitalize_first(phrase: str) -> str:
    return phrase[:1].upper() + phrase[1:]


def join_items(items: Sequence[str]) -> str:
    """Join as "a, b and c"."""
    *leading, last = items
    return f"{', '.join(leading)} and {last}" if leading else last


def join_sentences(sentences: Iterable[str | None]) -> str:
    return " ".join(filter(None, sentences))


def parenthesize(items: Sequence[str]) -> str:
    return f" ({', '.join(items)})" if items else ""


def order_levels(outcome: OutcomeSpec) -> list[int]:
    """Return the indices of the levels in display order: cases or events first, if known."""
    indices = list(range(len(outcome.levels)))
    if not outcome.is_case_class_known:
        return sorted(indices, key=outcome.levels.__getitem__)
    return indices[::-1] if len(indices) == 2 else indices


def list_level_names(outcome: OutcomeSpec) -> list[str]:
    return [outcome.levels[index] for index in order_levels(outcome)]


def format_level_counts(outcome: OutcomeSpec, n: int) -> str:
    """Format a suffix for `n` samples, such as " (40 tumour, 60 normal)"."""
    counts = outcome.split_size(n)
    return parenthesize(
        [f"{counts[index]:,} {outcome.levels[index]}" for index in order_levels(outcome)]
    )


def format_purpose(outcome: OutcomeSpec) -> str:
    """Format the prediction task, such as "telling tumour from normal"."""
    if outcome.has_two_classes:
        return "telling {} from {}".format(*list_level_names(outcome))
    if outcome.has_classes:
        return f"telling {outcome.label} apart"
    return f"predicting {outcome.label}"


def format_model(result: Result) -> str:
    return f"the {result.learner} model"


def format_result_names(results: Sequence[Result]) -> list[str]:
    """Name each result by its method's title, its learner or both, whichever differ."""
    titled = [replace(result, method=result.method_description.title) for result in results]
    return [capitalize_first(label) for label in format_labels(titled)]


def format_goal(goal: Goal) -> str:
    if goal.doubling is None:
        return str(goal)
    return goal.append_assurance(
        f"doubling adds under {goal.doubling:g} to the {goal.metric.label}"
    )


def format_number(value: float, digits: int, sign: str = "") -> str:
    if math.isnan(value):
        return MISSING
    return "unbounded" if math.isinf(value) else f"{value:{sign}z.{digits}f}"


def format_cells(
    table: Estimates, column: str, digits: int, sign: str = "", interval: str = ""
) -> list[str]:
    """Format each row as "0.80 (0.70 to 0.87)", with `interval` before the bounds."""
    cells = []
    for estimate, *bounds in table.list_intervals(column):
        value = format_number(estimate, digits, sign)
        low, high = (format_number(bound, digits) for bound in bounds)
        suffix = join_sentences([interval, f"{low} to {high}"])
        cells.append(value if low == high else f"{value} ({suffix})")
    return cells


def format_estimate(table: Estimates, metric: Metric, interval: str) -> str:
    """Format the first row of `table` for a sentence."""
    return format_cells(table, metric.name, metric.digits, interval=interval)[0]


def format_size_bounds(result: Result, size: SampleSize) -> str:
    """Format a size's interval, rounded outwards, without an unreliable upper bound."""
    if size.low is None:
        return ""
    low = f"{round_down(size.low):,}"
    if size.high is not None and is_reliable(result, size.high):
        high = f"{round_within_curve(result, size.high):,}"
        return f"up to {high}" if size.open_below else f"{low} to {high}"
    return NO_UPPER_BOUND if size.open_below else f"at least {low}, {NO_UPPER_BOUND}"
