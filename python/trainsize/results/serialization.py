"""The schema of saved results: each key, its type and its range.

Each key is declared once, for saving and loading, so renaming an attribute changes no file.
To change the format, increment `FORMAT_VERSION` and add a function to `migrations.py`.
"""

import json
import math
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, is_dataclass, replace
from functools import partial
from typing import Any, NoReturn, Self, get_args

import numpy as np

from trainsize.arrays import Array
from trainsize.diagnostics import Check, Diagnostic, Diagnostics, Severity, Status
from trainsize.errors import InputError, format_names
from trainsize.metrics import LINKS, Metric
from trainsize.options import MAX_SIZE, MIN_SIZE
from trainsize.outcomes.base import OutcomeSpec
from trainsize.results.curve import Curve, UncertaintyType
from trainsize.results.goals import GoalOptions
from trainsize.results.migrations import MIGRATIONS
from trainsize.results.records import (
    CALIBRATION_SLOPE,
    MethodDescription,
    MethodResult,
    NextStep,
    Result,
    Source,
)
from trainsize.results.tables import DEFAULT_MULTIPLES

FORMAT_NAME, FORMAT_VERSION = "trainsize", 3
# The exceptions that JSON of the wrong structure causes, in the parser or in a migration.
SCHEMA_ERRORS = (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError)

MAX_MAGNITUDE = 1e12  # of any number, so that no later arithmetic overflows
MIN_POSITIVE = 1e-9  # of any divisor
MIN_PROPORTION = 1 / MAX_SIZE
MAX_PILOT_SIZE = MAX_SIZE // max(DEFAULT_MULTIPLES)
MAX_DIGITS = 15
PROPORTION_SUM_TOLERANCE = 0.02  # a simulation may give thirds as 0.33
ROUNDING_ERROR = 1e-6

type Reader = Callable[[_Node], Any]
type Fields = Mapping[str, tuple[str, Reader]]  # by saved key, the attribute and its reader

FIELDS_BY_TYPE: dict[type, Fields] = {}


@dataclass(frozen=True)
class SavedResults:
    """The contents of a file. A `comparison` may have only one result."""

    results: tuple[Result, ...]
    comparison: bool


def serialize_results(
    results: Sequence[Result], comparison: bool, answers: list[dict[str, Any]]
) -> str:
    """Return the saved JSON. `answers` are for people and other programs, and are never loaded."""
    header = {"format": FORMAT_NAME, "version": FORMAT_VERSION, "answers": answers}
    document = header | _dump_value(SavedResults(tuple(results), comparison))
    return json.dumps(to_json_types(document), allow_nan=False)


def deserialize_results(text: str | bytes, source: str) -> SavedResults:
    """Parse JSON of any format version. `source` names it in an `InputError`."""
    try:
        document = json.loads(text)
        header = _Node(document, "")
        header["format"].read_choice([FORMAT_NAME])
        if (version := header["version"].read_integer(1)) <= FORMAT_VERSION:
            document = header.value
            document.pop("answers", None)
            for old_version in range(version, FORMAT_VERSION):
                document = MIGRATIONS[old_version](document)
            return DOCUMENT(_Node(document, ""))
    except SCHEMA_ERRORS as error:
        message = f"{source} is not a result saved by trainsize, or it is damaged or was edited."
        cause = f" {error}" if isinstance(error, _SchemaError) else ""
        raise InputError(message + cause) from error
    raise InputError(
        f"{source} has format version {version}, from a newer trainsize. Upgrade to read it."
    )


def to_json_types(value: Any) -> Any:
    """Convert recursively: a table to a list of rows, and a non-finite number to None.

    A dataclass becomes a dict of its fields, which suits only records whose fields are public.
    """
    if isinstance(value, Diagnostic):
        return to_json_types(_dump_value(value))
    if is_dataclass(value):
        return to_json_types(vars(value))
    if hasattr(value, "columns"):
        frame = value.reset_index() if value.index.name else value
        return to_json_types(frame.to_dict("records"))
    if hasattr(value, "items"):
        return {str(key): to_json_types(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [to_json_types(item) for item in value]
    if isinstance(value, np.ndarray | np.generic):
        is_finite = value.dtype.kind == "f" and np.isfinite(np.asarray(value)).all()
        return value.tolist() if is_finite else to_json_types(value.tolist())
    return None if isinstance(value, float) and not math.isfinite(value) else value


class _SchemaError(ValueError):
    """A violation of the schema, whose message names the key."""


class _Node:
    """A JSON value with its path, read by type and range.

    Indexing consumes a key. Leaving a `with` block raises if any key was not consumed.
    """

    def __init__(self, value: Any, path: str) -> None:
        self.value: Any = dict(value) if isinstance(value, dict) else value
        self.path = path

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        if error_type is None and self.value:
            raise _SchemaError(f"{self.path or '/'} has unknown keys: {format_names(self.value)}.")

    def __getitem__(self, key: str) -> _Node:
        if key not in self._require_type(dict, "an object"):
            raise _SchemaError(f"{self.path}/{key} is missing.")
        return _Node(self.value.pop(key), f"{self.path}/{key}")

    def reject(self, allowed: str) -> NoReturn:
        raise _SchemaError(f"{self.path or '/'} must be {allowed}; got {self.value!a:.60}.")

    def require(self, condition: object, requirement: str) -> None:
        if not condition:
            raise _SchemaError(f"{self.path} must {requirement}.")

    def read_optional[T](self, read: Callable[[_Node], T]) -> T | None:
        return None if self.value is None else read(self)

    def read_items[T](self, container: Callable[[Iterable[Any]], T], read: Reader) -> T:
        items = enumerate(self._require_type(list, "a list"))
        return container(read(_Node(item, f"{self.path}/{index}")) for index, item in items)

    def read_dict[T](self, read: Callable[[_Node], T]) -> dict[str, T]:
        keys = [
            _Node(key, self.path).read_string() for key in self._require_type(dict, "an object")
        ]
        return {key: read(self[key]) for key in keys}

    def read_json(self) -> Any:
        """Return a value of any type, if it can be saved again."""
        json.dumps(self.value, allow_nan=False, ensure_ascii=False).encode()
        return self.value

    def read_boolean(self) -> bool:
        return self._require_type(bool, "true or false")

    def read_string(self) -> str:
        self._require_type(str, "a string")
        return self.read_json()

    def read_choice(self, choices: Collection[str]) -> str:
        """Return the equal element of `choices`, which may be a member of an enum."""
        if self.read_string() not in choices:
            self.reject(f"one of {format_names(choices)}")
        return next(choice for choice in choices if choice == self.value)

    def read_number(self, low: float = -MAX_MAGNITUDE, high: float = MAX_MAGNITUDE) -> float:
        if type(self.value) not in (int, float) or not low <= self.value <= high:
            self.reject(f"a number between {low:g} and {high:g}")
        return float(self.value)

    def read_integer(self, low: int, high: float = MAX_MAGNITUDE) -> int:
        if self.read_number(low, high) % 1:
            self.reject("an integer")
        return int(self.value)

    def read_array(
        self, ndim: int, low: float = -MAX_MAGNITUDE, high: float = MAX_MAGNITUDE
    ) -> Array:
        """Return a non-empty array of floats, in which null is NaN."""
        cells = np.array(self.value, dtype=object)
        is_numeric = set(map(type, cells.flat)) <= {int, float, type(None)}
        if cells.ndim != ndim or not cells.size or not is_numeric:
            self.reject(f"a {ndim}-dimensional array of numbers")
        array = cells.astype(float)
        if (is_invalid := (array < low) | (array > high)).any():
            _Node(array[is_invalid][0].item(), self.path).reject(f"between {low:g} and {high:g}")
        return array

    def _require_type[T](self, expected_type: type[T], allowed: str) -> T:
        return self.value if isinstance(self.value, expected_type) else self.reject(allowed)


def _declare_record[T](
    record_type: type[T], fields: Fields, validate: Callable[[_Node, T], None] | None = None
) -> Reader:
    """Register a record's saved form, and return its reader. `validate` relates its fields."""
    FIELDS_BY_TYPE[record_type] = fields

    def read_record(node: _Node) -> T:
        with node:
            record = record_type(**{name: read(node[key]) for key, (name, read) in fields.items()})
        if validate:
            validate(node, record)
        return record

    return read_record


def _dump_value(value: Any) -> Any:
    """Replace each record in `value` with a dict of its saved keys."""
    if isinstance(value, Diagnostic):  # a later release may not have the template
        value = replace(value, text=value.sentence)
    if fields := FIELDS_BY_TYPE.get(type(value)):
        value = {key: getattr(value, name) for key, (name, _) in fields.items()}
    if isinstance(value, Mapping):
        return {key: _dump_value(item) for key, item in value.items()}
    return list(map(_dump_value, value)) if isinstance(value, list | tuple) else value


def _validate_document(node: _Node, saved: SavedResults) -> None:
    results_node = _Node(saved.results, "/results")
    outcomes = {result.outcome for result in saved.results}
    results_node.require(len(outcomes) == 1, "have one outcome")
    results_node.require(
        saved.comparison or len(saved.results) == 1, "have one item, unless a comparison"
    )


def _validate_result(node: _Node, result: Result) -> None:
    node.require(0 < result.confidence < 1, "have a confidence above 0 and below 1")
    is_simulated = result.source is Source.SIMULATION
    node.require(is_simulated == (result.pilot_size is None), "have a pilot_size, unless simulated")
    if result.source is Source.REPORTED:
        FRACTION(_Node(result.settings, f"{node.path}/settings")["auc"])
    _validate_metrics(node, result)


def _validate_metrics(node: _Node, result: Result) -> None:
    """Require the curves, points and failures of `result` to agree with its outcome's metrics."""
    method_result, curve = result.method_result, result.curve
    diagnostics, covariates = method_result.diagnostics, method_result.covariates
    curves = [curve] if covariates is None else [curve, covariates]
    names = {metric.name for metric in result.outcome.metrics}
    failed = diagnostics.failure_reasons.keys()
    node.require(names >= failed, "have refusals only for the outcome's metrics")
    node.require(diagnostics.status is Status.ESTIMABLE or names == failed, "fail every metric")
    for metric in result.outcome.metrics:
        sources: list[Mapping[str, Any]] = [method_result.points, *(each.values for each in curves)]
        node.require(all(metric.name in source for source in sources), f"have {metric.name!r}")
        values = np.concatenate([np.ravel(source[metric.name]) for source in sources])
        low = -math.inf if metric.link == "identity" else 0
        high = metric.upper_bound
        is_invalid = (values < low - ROUNDING_ERROR) | (values > high + ROUNDING_ERROR)
        node.require(not is_invalid.any(), f"have {metric.name!r} within its range")

    row_counts = {len(rows) for rows in curve.values.values()}
    arrays = [] if covariates is None else list(covariates.values.values())
    if not diagnostics.is_extrapolation_invalid:
        arrays += [*curve.values.values(), *curve.tolerance_ratios.values()]
        if method_result.sd_ratios is not None:
            row_counts.add(len(method_result.sd_ratios))
            arrays.append(method_result.sd_ratios)
    node.require(len(row_counts) == 1, "have the same number of draws in every metric")
    node.require(all(np.isfinite(array).all() for array in arrays), "have no null in its curves")
    slopes = curve.values.get(CALIBRATION_SLOPE, np.ones(1))
    node.require(not (slopes < MIN_POSITIVE).any(), "have positive calibration slopes")


def _validate_table(node: _Node, method_result: MethodResult) -> None:
    are_valid = all(1 <= n <= MAX_SIZE for n in method_result.table["n"])
    node.require(are_valid, f"have table sizes between 1 and {MAX_SIZE:,}")


def _validate_status(node: _Node, diagnostics: Diagnostics) -> None:
    failed, unbounded = set(diagnostics.failure_reasons), set(diagnostics.unbounded)
    is_consistent = (
        failed == unbounded if diagnostics.status is Status.ESTIMABLE else failed > unbounded
    )
    node.require(is_consistent, "have a status that agrees with its refusals")


def _validate_outcome(node: _Node, outcome: OutcomeSpec) -> None:
    names = [metric.name for metric in outcome.metrics]
    _Node(outcome.primary_metric, f"{node.path}/main").read_choice(names)
    matches_name = {
        "binary": outcome.has_two_classes,
        "multiclass": len(outcome.levels) > 2,
        "survival": outcome.is_censored,
        "continuous": not outcome.levels,
    }
    node.require(
        matches_name.get(outcome.name, True), f"have the parts of a {outcome.name} outcome"
    )
    node.require(len(outcome.levels) == len(outcome.proportions), "have a share for each part")
    if outcome.levels:
        # A pilot may have no censored sample, but it has samples of every class.
        low = MIN_PROPORTION if outcome.has_classes else 0
        are_valid = outcome.proportions[-1] >= MIN_PROPORTION and all(
            low <= proportion <= 1 - low for proportion in outcome.proportions
        )
        node.require(are_valid, f"have shares of at least {MIN_PROPORTION:g}")
        is_normalized = abs(sum(outcome.proportions) - 1) <= PROPORTION_SUM_TOLERANCE
        node.require(is_normalized, "have shares that sum to 1")
    GoalOptions().build_goals(outcome)  # validates each metric's default goals against its range


def _declare_reader(read: Callable[..., Any], *arguments: Any) -> Reader:
    return lambda node: read(node, *arguments)


OPTIONAL = partial(_declare_reader, _Node.read_optional)
TUPLE = partial(_declare_reader, _Node.read_items, tuple)
LIST = partial(_declare_reader, _Node.read_items, list)
DICT = partial(_declare_reader, _Node.read_dict)
CHOICE = partial(_declare_reader, _Node.read_choice)
INTEGER = partial(_declare_reader, _Node.read_integer)
ARRAY = partial(_declare_reader, _Node.read_array)
BOOLEAN, STRING, NUMBER = _Node.read_boolean, _Node.read_string, _Node.read_number
POSITIVE = partial(NUMBER, low=MIN_POSITIVE)
FRACTION = partial(NUMBER, low=0, high=1)
OBJECT = DICT(_Node.read_json)
COLUMNS = DICT(lambda column: column.read_array(1).tolist())
SEVERITY = CHOICE(get_args(Severity))

DIAGNOSTIC = _declare_record(
    Diagnostic,
    {
        "code": ("code", STRING),
        "severity": ("severity", SEVERITY),
        "values": ("values", OBJECT),
        "text": ("text", STRING),
    },
)
CHECK = _declare_record(
    Check,
    {
        "name": ("name", STRING),
        "verdict": ("verdict", SEVERITY),
        "sentence": ("sentence", STRING),
        "code": ("code", STRING),
        "values": ("values", OBJECT),
    },
)
DIAGNOSTICS = _declare_record(
    Diagnostics,
    {
        "status": ("status", CHOICE(list(Status))),
        "checks": ("checks", LIST(CHECK)),
        "refusals": ("failure_reasons", DICT(DIAGNOSTIC)),
        "unbounded": ("unbounded", LIST(STRING)),
    },
    _validate_status,
)
CURVE = _declare_record(
    Curve,
    {
        "sizes": ("sizes", ARRAY(1, 1, MAX_SIZE)),
        "values": ("values", DICT(ARRAY(2))),
        "interval": ("interval", STRING),
        "spread": ("uncertainty_type", CHOICE(list(UncertaintyType))),
        "luck": ("tolerance_ratios", DICT(ARRAY(2, 0))),
    },
)
NEXT_STEP = _declare_record(
    NextStep,
    {
        "n": ("n", INTEGER(MIN_SIZE, MAX_SIZE)),
        "upper_bound": ("upper_bound", NUMBER),
        "useful": ("useful", NUMBER),
        "share_useful": ("share_useful", OPTIONAL(FRACTION)),
        "second_pilot": ("second_pilot", INTEGER(MIN_SIZE, MAX_SIZE)),
    },
)
METHOD_RESULT = _declare_record(
    MethodResult,
    {
        "curve": ("curve", CURVE),
        "table": ("table", COLUMNS),
        "points": ("points", COLUMNS),
        "verdicts": ("diagnostics", DIAGNOSTICS),
        "features": ("features", DICT(FRACTION)),
        "next_step": ("next_step", OPTIONAL(NEXT_STEP)),
        "covariates": ("covariates", OPTIONAL(CURVE)),
        "spread_ratios": ("sd_ratios", OPTIONAL(ARRAY(1, MIN_POSITIVE))),
        "withheld": ("unavailable_reasons", DICT(DIAGNOSTIC)),
    },
    _validate_table,
)
METRIC = _declare_record(
    Metric,
    {
        "name": ("name", STRING),
        "label": ("label", STRING),
        "explanation": ("explanation", STRING),
        "chance": ("chance_level", NUMBER),
        "highest": ("max_value", OPTIONAL(POSITIVE)),
        "link": ("link", CHOICE(LINKS)),
        "tolerances": ("default_tolerances", TUPLE(POSITIVE)),
        "doubling": ("default_doubling_gain", POSITIVE),
        "weak": ("weak_threshold", NUMBER),
        "useful": ("useful_threshold", NUMBER),
        "digits": ("digits", INTEGER(0, MAX_DIGITS)),
        "ceiling": ("ceiling", OPTIONAL(POSITIVE)),
    },
)
OUTCOME = _declare_record(
    OutcomeSpec,
    {
        "name": ("name", STRING),
        "title": ("label", STRING),
        "metrics": ("metrics", TUPLE(METRIC)),
        "main": ("primary_metric", STRING),
        "parts": ("levels", TUPLE(STRING)),
        "shares": ("proportions", TUPLE(FRACTION)),
        "is_case_class_known": ("is_case_class_known", BOOLEAN),
    },
    _validate_outcome,
)
METHOD_DESCRIPTION = _declare_record(
    MethodDescription,
    {
        "title": ("title", STRING),
        "learner": ("learner", STRING),
        "procedure": ("procedure", STRING),
        "references": ("references", TUPLE(STRING)),
        "tendency": ("known_bias", STRING),
    },
)
RESULT = _declare_record(
    Result,
    {
        "source": ("source", CHOICE(list(Source))),
        "method": ("method", STRING),
        "learner": ("learner", STRING),
        "finding": ("method_result", METHOD_RESULT),
        "outcome": ("outcome", OUTCOME),
        "account": ("method_description", METHOD_DESCRIPTION),
        "n_features": ("n_features", INTEGER(0)),
        "settings": ("settings", OBJECT),
        "versions": ("versions", DICT(STRING)),
        "confidence": ("confidence", FRACTION),
        "pilot_size": ("pilot_size", OPTIONAL(INTEGER(MIN_SIZE, MAX_PILOT_SIZE))),
        "samples_per_group": ("samples_per_group", partial(NUMBER, low=1, high=MAX_SIZE)),
        "covariates": ("covariates", TUPLE(STRING)),
        "batch": ("batch", OPTIONAL(STRING)),
        "notes": ("notes", TUPLE(DIAGNOSTIC)),
    },
    _validate_result,
)
DOCUMENT = _declare_record(
    SavedResults,
    {
        "comparison": ("comparison", BOOLEAN),
        "results": ("results", TUPLE(RESULT)),
    },
    _validate_document,
)
