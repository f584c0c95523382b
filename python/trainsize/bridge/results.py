"""Results, and the answers to their queries, as the records that R receives.

A table is a dict of columns, with None for a missing value. A fit holds its saved JSON, which R
sends back with each query.
"""

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

import trainsize as ts
from trainsize.options import CALLS
from trainsize.reporting.answers import (
    CHECK,
    FORMULA_PLAN,
    NEXT_STEP,
    PLAN,
    Schema,
    serialize_record,
)
from trainsize.results.serialization import to_json_types

if TYPE_CHECKING:
    import pandas as pd

    from trainsize.reporting.traces import Trace

type Record = dict[str, Any]
type Result = ts.Fit | ts.Comparison


def call_with_options[T](name: str, function: Callable[..., T], options: Record) -> T:
    """Call `function`, once `options` are valid for the declaration `CALLS[name]`."""
    CALLS[name].validate(options)
    return function(**options)


def pack_fit(result: Result) -> Record:
    """Return the fields of R's `trainsize_fit`."""
    import pandas as pd

    fits = list(result.fits.values())
    first_fit = fits[0]
    next_step = next((fit.next_step for fit in fits if fit.next_step), None)
    return {
        "json": result.to_json(),
        "text": result.summary(),
        "method": [fit.method for fit in fits],
        "learner": [fit.learner for fit in fits],
        "outcome": first_fit.outcome.name,
        "pilot_size": first_fit.pilot_size,
        "table": _stack_tables(result, lambda fit: fit.table),
        "limit": _stack_tables(result, lambda fit: pd.DataFrame([fit.limit])),
        "adequacy": _stack_tables(result, _tabulate_checks),
        "features": pack_table(first_fit.features.reset_index()),
        "reason": first_fit.reason,
        "next_step": serialize_record(next_step, NEXT_STEP),
        "notes": list(first_fit.notes),
        "inputs": list(map(str, result.input_paths)),
        "loaded_from": list(map(str, result.loaded_paths)),
    }


def pack_plan(plan: ts.Plan | ts.ValidationSize, schema: Schema) -> Record:
    """Return the `fields` of `plan` that `schema` lists, and its printed `text`."""
    return {"fields": serialize_record(plan, schema), "text": repr(plan)}


def pack_row(row: Mapping[str, Any]) -> Record:
    """Return a table of one row."""
    return {name: [value] for name, value in row.items()}


def pack_table(table: pd.DataFrame) -> Record:
    """Return the columns of `table`. Integers become doubles, since R's overflow at 2^31."""
    numeric_columns = table.select_dtypes("number").astype(float)
    return {
        str(name): [
            value if value == math.inf else to_json_types(value)  # unlike JSON, R has Inf
            for value in numeric_columns.get(name, column).tolist()
        ]
        for name, column in table.items()
    }


def add_reason_column(table: pd.DataFrame, source: pd.DataFrame) -> pd.DataFrame:
    """Add `source.attrs["reason"]`, which explains missing values, to `table` if it is set."""
    reason = source.attrs.get("reason")
    return table.assign(reason=reason) if reason else table


def _tabulate_checks(fit: ts.Fit) -> pd.DataFrame:
    import pandas as pd

    return pd.DataFrame(serialize_record(fit.adequacy, CHECK), columns=list(CHECK))


def _stack_tables(result: Result, get_table: Callable[[ts.Fit], pd.DataFrame]) -> Record:
    """Concatenate each fit's table, with the columns `method` and `learner` where they vary."""
    import pandas as pd

    key_names = ["method", "learner"]
    tables = {(fit.method, fit.learner): get_table(fit) for fit in result.fits.values()}
    stacked = pd.concat(tables, names=key_names).reset_index(key_names)
    constant_names = [name for name in key_names if stacked[name].nunique() <= 1]
    return pack_table(stacked.drop(columns=constant_names))


def _query_table(
    name: str, get_method: Callable[[ts.Fit], Callable[..., Any]], result: Result, options: Record
) -> Record:
    def get_table(fit: ts.Fit) -> pd.DataFrame:
        table = call_with_options(name, get_method(fit), options)
        return add_reason_column(table.reset_index(), table)

    return _stack_tables(result, get_table)


def _query_sizes(result: Result, options: Record) -> Record:
    """Return `result.sizes()`, with a column for each class instead of `per_class`."""
    table = result.sizes(**options)
    class_sizes = table.pop("per_class")
    outcome = next(iter(result.fits.values())).outcome
    if not outcome.is_censored:
        for index, class_name in enumerate(outcome.levels):
            column_name = "_".join(["n", *class_name.split()])
            table[column_name] = [None if sizes is None else sizes[index] for sizes in class_sizes]
    return pack_table(table)


def _query_plans(result: Result, options: Record) -> Record:
    return {label: pack_plan(fit.plan(**options), PLAN) for label, fit in result.fits.items()}


def _query_formula_plan(size: ts.FormulaSize, options: Record) -> Record:
    return {"formula": pack_plan(size.plan(**options), FORMULA_PLAN)}


def _query_traces(result: Result, options: Record) -> list[Record]:
    return [to_json_types(_pack_trace(trace)) for trace in result.compute_traces(**options)]


def _pack_trace(trace: Trace) -> Record:
    return {
        "label": trace.name,
        "axis_label": trace.axis,
        "sizes": trace.sizes,
        "measured_sizes": trace.measured_at,
        "measured": trace.measured,
        "measured_label": trace.measured_name,
        "expected": trace.expected,
        "covariates": trace.covariates,
        "level": trace.level,
        "level_label": trace.level_name,
        "band": trace.band,
        "band_label": trace.band_name,
        "recommended": trace.answer,
        "recommended_label": trace.answer_name,
        "pilot_size": trace.pilot,
        "pilot_label": trace.pilot_name,
    }


FIT_QUERIES: dict[str, Callable[[Result, Record], Any]] = {
    "added_value": partial(_query_table, "Fit.added_value", lambda fit: fit.added_value),
    "calibration": partial(_query_table, "Fit.calibration", lambda fit: fit.calibration),
    "covariates_alone": partial(
        _query_table, "Fit.covariates_alone", lambda fit: fit.covariates_alone
    ),
    "gain": partial(_query_table, "Fit.gain", lambda fit: fit.gain),
    "performance": partial(_query_table, "Fit.performance", lambda fit: fit.performance),
    "predictive_values": partial(
        _query_table, "Fit.predictive_values", lambda fit: fit.predictive_values
    ),
    "sensitivity": partial(_query_table, "Fit.sensitivity", lambda fit: fit.sensitivity),
    "share_within": partial(_query_table, "Fit.share_within", lambda fit: fit.share_within),
    "plan": _query_plans,
    "sizes": _query_sizes,
    "traces": _query_traces,
    "report": lambda result, options: result.report(**options),
    "save": lambda result, options: result.save(**options),
    "save_figure": lambda result, options: result.save_figure(**options),
    "summary": lambda result, options: result.summary(**options),
}
FORMULA_QUERIES: dict[str, Callable[[ts.FormulaSize, Record], Any]] = {
    "plan": _query_formula_plan,
    "report": lambda size, options: size.report(**options),
    "save_figure": lambda size, options: size.save_figure(**options),
}
