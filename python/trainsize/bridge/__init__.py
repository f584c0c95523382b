"""The front end for R: plain types in and out, and no object that outlives a call.

`call(name, arguments)` runs an entry of `ENTRY_POINTS`. `arguments` must have exactly that
function's parameters as keys, and its `options` are those that `trainsize.options.CALLS` declares.
`pilots` defines the records that R sends, and `results` those that it receives.

Heavy modules are imported on first use, so that the formula answers without them.
"""

from collections.abc import Callable
from importlib import metadata
from pathlib import Path
from typing import Any

import trainsize as ts
from trainsize.arguments import require_choice
from trainsize.bridge import results
from trainsize.bridge.interrupts import call_interruptibly
from trainsize.bridge.results import Record, call_with_options
from trainsize.errors import InputError
from trainsize.options import CALLS
from trainsize.reporting.answers import (
    EXPECTED_PERFORMANCE,
    TOLERANCE_REACHED,
    VALIDATION_SIZE,
    serialize_record,
)

VERSION = metadata.version("trainsize")


def call(name: str, arguments: Record) -> Record:
    """Run an entry point, and return its `status` with its `value` or an error message.

    The status is "ok", "input_error", "python_error" or "interrupt".
    """
    try:
        value = call_interruptibly(ENTRY_POINTS[name], arguments)
    except InputError as error:
        return {"status": "input_error", "value": str(error)}
    except KeyboardInterrupt:
        return {"status": "interrupt", "value": None}
    except Exception as error:
        return {"status": "python_error", "value": f"{type(error).__name__}: {error}"}
    return {"status": "ok", "value": value}


def formula(**options: Any) -> Record:
    """Return the result of `trainsize.formula` as a table of one row, with its assumptions."""
    return _compute_formula_size(options)


def _estimate(pilot: Record, options: Record) -> Record:
    """Analyse a pilot. A list of methods or of learners is compared."""
    from trainsize.bridge import pilots
    from trainsize.parallel.cluster import connect_cluster

    scheduler = options.pop("scheduler", None)
    CALLS["estimate"].require_known(options)
    prepared_pilot = pilots.unpack_pilot(pilot)
    method = options.pop("method", CALLS["estimate"]["method"].default)
    learners = options.pop("learner") if isinstance(options.get("learner"), list) else None
    fit: ts.Fit | ts.Comparison
    with connect_cluster(scheduler):
        if isinstance(method, list) or learners is not None:
            fit = ts.compare(prepared_pilot, method, learners, **options)
        else:
            fit = ts.estimate(prepared_pilot, method, **options)
    # The pilot's notes name samples, which those of the saved result omit.
    packed_fit = results.pack_fit(fit) | {"notes": list(prepared_pilot.notes)}
    return {"fit": packed_fit, "new_notes": pilots.pack_new_notes(prepared_pilot)}


def _estimate_from_reported(options: Record) -> Record:
    return results.pack_fit(call_with_options("from_reported", ts.from_reported, options))


def _run_monte_carlo(population: Record, options: Record) -> Record:
    from trainsize.parallel.cluster import connect_cluster

    scheduler = options.pop("scheduler", None)
    CALLS["monte_carlo"].require_known(options)
    with connect_cluster(scheduler):
        return results.pack_fit(ts.monte_carlo(_build_population(**population), **options))


def _load_fit(path: str) -> Record:
    return results.pack_fit(ts.load(path))


def _query_fit(
    json: str, input_paths: list[str], loaded_paths: list[str], query: str, options: Record
) -> Any:
    from trainsize.fit import parse_result

    paths = (tuple(map(Path, input_paths)), tuple(map(Path, loaded_paths)))
    return results.FIT_QUERIES[query](parse_result(json, "This object", *paths), options)


def _compute_validation_size(options: Record) -> Record:
    size = call_with_options("validation_size", ts.validation_size, options)
    return results.pack_plan(size, VALIDATION_SIZE)


def _compute_formula_size(options: Record) -> Record:
    size = call_with_options("formula", ts.formula, options)
    control_count, case_count = size.per_class or (None, None)
    row: Record = {"n": size.n, "n_class_0": control_count, "n_class_1": case_count}
    row |= {"reason": size.reason, "note": size.note}
    # With the arguments in the row, R can repeat the call to plan or report the size.
    return results.pack_row(row | CALLS["formula"].get_defaults() | options)


def _compute_formula_grid(options: Record) -> Record:
    grid = call_with_options("formula_grid", ts.formula_grid, options)
    sizes = grid.melt(ignore_index=False, value_name="n").reset_index()
    return results.pack_table(results.add_reason_column(sizes, grid))


def _compute_formula_performance(options: Record) -> Record:
    performance = call_with_options("formula_performance", ts.formula_performance, options)
    row = serialize_record(performance, EXPECTED_PERFORMANCE)
    del row["assumptions"]  # they follow as columns
    arguments = CALLS["formula_performance"].get_defaults() | options
    assumption_names = ("fold_change", "n_features", "prevalence", "variant", "sd")
    return results.pack_row(row | {name: arguments[name] for name in assumption_names})


def _compute_lowest_error(options: Record) -> Record:
    return results.pack_row({"error": call_with_options("lowest_error", ts.lowest_error, options)})


def _compute_tolerance_reached(pilot: Record | None, options: Record) -> Record:
    CALLS["tolerance_reached"].require_known(options)
    if pilot is not None:
        from trainsize.bridge import pilots

        options = options | {"pilot": pilots.unpack_pilot(pilot)}
    return results.pack_row(serialize_record(ts.tolerance_reached(**options), TOLERANCE_REACHED))


def _query_formula(formula: Record, query: str, options: Record) -> Any:
    size = call_with_options("formula", ts.formula, formula)
    require_choice("query", query, results.FORMULA_QUERIES)
    return results.FORMULA_QUERIES[query](size, options)


def _read_pilot(options: Record) -> Record:
    from trainsize.bridge import pilots

    return pilots.pack_pilot(call_with_options("read_pilot", ts.read_pilot, options))


def _make_pilot(pilot: Record) -> Record:
    from trainsize.bridge import pilots

    return pilots.pack_pilot(pilots.unpack_pilot(pilot))


def _impute_variables(table: Record) -> list[Record]:
    from trainsize.bridge import pilots

    return pilots.impute_variables(table)


def _draw_pilot(population: Record, n: int, rng: int) -> Record:
    from trainsize.bridge import pilots

    return pilots.pack_pilot(_build_population(**population).draw(n, rng))


def _draw_counts(population: Record, n: int, rng: int) -> Record:
    from trainsize.bridge import pilots

    require_choice("The kind of `population`", population["kind"], ["counts"])
    counts, y = _build_population(**population).draw_counts(n, rng)
    sample_ids = [f"sample{index + 1}" for index in range(counts.shape[0])]
    gene_ids = [f"gene{index + 1}" for index in range(counts.shape[1])]
    return {"counts": pilots.pack_matrix(counts.T, gene_ids, sample_ids), "y": y.tolist()}


def _validate_population(population: Record) -> None:
    _build_population(**population)


def _build_population(kind: str, options: Record) -> Any:
    if require_choice("kind", kind, ["gaussian", "counts"]) == "gaussian":
        return call_with_options("GaussianPopulation", ts.GaussianPopulation, options)
    return call_with_options("CountPopulation", ts.CountPopulation, options)


ENTRY_POINTS: dict[str, Callable[..., Any]] = {
    "draw_counts": _draw_counts,
    "draw_pilot": _draw_pilot,
    "estimate": _estimate,
    "formula_grid": _compute_formula_grid,
    "formula_performance": _compute_formula_performance,
    "formula_size": _compute_formula_size,
    "from_reported": _estimate_from_reported,
    "impute_variables": _impute_variables,
    "load": _load_fit,
    "lowest_error": _compute_lowest_error,
    "make_pilot": _make_pilot,
    "monte_carlo": _run_monte_carlo,
    "query_fit": _query_fit,
    "query_formula": _query_formula,
    "read_pilot": _read_pilot,
    "tolerance_reached": _compute_tolerance_reached,
    "validate_population": _validate_population,
    "validation_size": _compute_validation_size,
}
