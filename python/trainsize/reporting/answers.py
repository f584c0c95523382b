"""The JSON answers, which other programs read and `load` does not.

Every key is listed here, so adding or renaming a field changes no output.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from trainsize.planning.case_share import compute_table
from trainsize.planning.plan import plan_study
from trainsize.planning.query import QueryOptions
from trainsize.results import sizing, tables
from trainsize.results.records import Result
from trainsize.results.serialization import to_json_types

# Each key is a public attribute. Its value is the schema of a nested record, or None.
type Schema = Mapping[str, Schema | None]


def _declare_schema(keys: str, **nested: Schema) -> Schema:
    return {key: nested.get(key) for key in keys.split()}


CHECK = _declare_schema("name verdict sentence")
NEXT_STEP = _declare_schema("n upper_bound useful share_useful second_pilot")
SAMPLE_SIZE = _declare_schema(
    "n low high per_class reason note metric tolerance target doubling assurance goal interval "
    "monte_carlo_error open_below events added_value specificity met_at classes"
)
CRITERION = _declare_schema("name label width n required width_reached")
PLAN = _declare_schema(
    "training validation recruit cost stages metric expected low high interval lower_limit "
    "criteria by_criterion fewest_events decided_by goal basis notes reason",
    stages=_declare_schema("name n parts from_pilot recruit recruit_parts cost"),
    criteria=CRITERION,
    goal=SAMPLE_SIZE,
)
VALIDATION_SIZE = _declare_schema("n by_criterion criteria assumptions note", criteria=CRITERION)
FORMULA_SIZE: Schema = {
    **SAMPLE_SIZE,
    "assumptions": _declare_schema(
        "fold_change n_features prevalence variant observed plain_fold_change sd"
    ),
}
FORMULA_PLAN: Schema = {**PLAN, "goal": FORMULA_SIZE}
EXPECTED_PERFORMANCE = _declare_schema(
    "n n_informative accuracy sensitivity specificity best_accuracy assumptions"
)
TOLERANCE_REACHED = _declare_schema("tolerance fold_change max_t reason")

# The key of each optional table, the measure that it needs, and the function that computes it.
OPTIONAL_TABLES = (
    ("covariates_alone", "covariates", tables.estimate_covariate_performance),
    ("added_value", "covariates", tables.estimate_added_value),
    ("calibration", "calibration", tables.estimate_calibration),
)


def serialize_record(record: Any, schema: Schema | None) -> Any:
    """Return the attributes in `schema` of a record, or of each of several, as JSON types."""
    if schema is None or record is None:
        return to_json_types(record)
    if isinstance(record, list | tuple):
        return [serialize_record(element, schema) for element in record]
    return {key: serialize_record(getattr(record, key), nested) for key, nested in schema.items()}


def build_answers(results: Sequence[Result], query: QueryOptions) -> list[dict[str, Any]]:
    """Return the answers of each of `results` to `query`."""
    return [
        _build_answer(rescaled, query)
        | ({"at": _build_tables(result, query)} if query.sizes else {})
        for result, rescaled in zip(results, query.apply(results), strict=True)
    ]


def _build_answer(result: Result, query: QueryOptions) -> dict[str, Any]:
    goals, gain = query.goals, None
    if result.pilot_size and not result.format_failure_reason():
        gain = tables.convert_to_frame(tables.estimate_gain(result, confidence=goals.confidence))
    sizes = [(result.pilot_size or 0) * multiple for multiple in (1, *tables.DEFAULT_MULTIPLES)]
    optional_tables = {
        key: tables.convert_to_frame(compute(result, sizes, goals.confidence))
        if result.has_measure(measure)
        else None
        for key, measure, compute in OPTIONAL_TABLES
    }
    return {
        "method": result.method,
        "learner": result.learner,
        "adequacy": serialize_record(result.method_result.diagnostics.checks, CHECK),
        "reason": result.format_failure_reason(),
        "next_step": serialize_record(result.method_result.next_step, NEXT_STEP),
        "headline": serialize_record(sizing.compute_primary_size(result, goals), SAMPLE_SIZE),
        "gain": gain,
        "sample_sizes": serialize_record(sizing.compute_sample_sizes(result, goals), SAMPLE_SIZE),
        "limit": tables.build_asymptote_series(result),
        **optional_tables,
        "table": tables.build_measurement_frame(result),
        "features": result.method_result.features,
        "notes": [str(note) for note in result.notes],
        "plan": serialize_record(plan_study(result, goals, query.plan), PLAN),
    }


def _build_tables(result: Result, query: QueryOptions) -> dict[str, Any]:
    """Return every table that `result` supports, at `query.sizes`."""
    case_share, sizes, goals = query.case_share, query.sizes, query.goals
    functions = {"performance": tables.estimate_performance} | {
        key: compute for key, measure, compute in OPTIONAL_TABLES if result.has_measure(measure)
    }
    estimates = {
        key: compute_table(result, case_share, compute, sizes, goals.confidence)
        for key, compute in functions.items()
    }
    if goals.specificity is not None:
        arguments = sizes, goals.specificity, goals.confidence
        estimates["sensitivity"] = compute_table(
            result, case_share, tables.estimate_sensitivity, *arguments
        )
    return {
        key: {"rows": tables.convert_to_frame(table), "reason": table.reason}
        for key, table in estimates.items()
    }
