"""Option declarations and validation. Each error names the parameter, its range and the value."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from numbers import Integral, Real
from typing import Any, Literal, Self

import numpy as np

from trainsize.arrays import Array
from trainsize.errors import InputError, format_names

Numbers = float | Sequence[float] | Array
Seed = int | np.random.Generator | None

MAX_COUNT = 10**9
MAX_SEED = 2**64

# A "column" is named in the sample sheet, a "feature" in the expression table, and a "label" is a
# value of the outcome's column.
OptionType = Literal[
    "number", "integer", "boolean", "choice", "text", "path", "column", "feature", "label"
]


@dataclass(frozen=True)
class Bounds:
    """An interval, which excludes its ends by default. Those of an integer are always included."""

    low: float = 0
    high: float = math.inf
    includes_low: bool = False
    includes_high: bool = False


@dataclass(frozen=True)
class Option:
    """One parameter, with all that a front end needs to build its flag or form field.

    Attributes
    ----------
    help
        Plain text for any front end, which names other options in backticks.
    default
        The default of the Python parameter. Where it is None, `help` says what applies.
    bounds
        The range of a number or an integer. The data or other options may narrow it.
    choices, registry
        The values of a choice, or else the registry in which `api.get_choices` finds them.
    is_list
        Whether it takes several values as well as one.
    allows_none
        Whether None is valid although the default is another value.
    allows_false
        Whether False disables the automatic choice that None requests.
    allows_object
        Whether Python may also pass an object, such as an estimator, which its consumer validates.
    needs_case_class
        Whether the answer depends on which of two classes is the case.
    """

    name: str
    type: OptionType
    help: str
    default: Any = None
    _: KW_ONLY
    bounds: Bounds = Bounds()
    choices: tuple[str, ...] = ()
    registry: Literal["methods", "learners", "outcomes", "metrics"] | None = None
    is_required: bool = False
    is_list: bool = False
    allows_none: bool = False
    allows_false: bool = False
    allows_object: bool = False
    needs_case_class: bool = False

    @property
    def is_nullable(self) -> bool:
        return self.allows_none or (self.default is None and not self.is_required)

    def validate(self, value: Any) -> Any:
        """Return `value`, with numbers converted to the declared type, or raise `InputError`."""
        if value is None and self.is_nullable:
            return None
        if self.allows_object and not isinstance(value, str | Real):
            return value
        if self.is_list and self.type in ("number", "integer") and value is not None:
            elements = [self._validate_element(element) for element in to_list(value)]
            return elements if np.iterable(value) else elements[0]
        return self._validate_element(value)

    def _validate_element(self, value: Any) -> Any:
        bounds = self.bounds
        match self.type:
            case "number":
                return require_number(
                    self.name,
                    value,
                    bounds.low,
                    bounds.high,
                    closed=bounds.includes_low,
                    closed_high=bounds.includes_high,
                )
            case "integer":
                high = MAX_COUNT if bounds.high == math.inf else int(bounds.high)
                return require_count(self.name, value, int(bounds.low), high)
            case "boolean":
                return require_boolean(self.name, value)
            case "choice" if self.choices:
                return require_choice(self.name, value, self.choices)
        return value  # a name is validated where it is looked up, in the data or a registry


class OptionGroup(Mapping[str, Option]):
    """Options by name, in the order in which a front end shows them."""

    def __init__(self, *options: Option) -> None:
        self._options = {option.name: option for option in options}

    def __getitem__(self, name: str) -> Option:
        return self._options[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._options)

    def __len__(self) -> int:
        return len(self._options)

    def __or__(self, other: Self) -> Self:
        return type(self)(*self.values(), *other.values())

    def select(self, *names: str) -> Self:
        """Return a group of only the options `names`."""
        return type(self)(*(self[name] for name in names))

    def omit(self, *names: str) -> Self:
        """Return a group without the options `names`."""
        return self.select(*(name for name in self if name not in names))

    def override(self, name: str, /, **fields: Any) -> Self:
        """Return a group in which the option `name` has these `fields`."""
        return self | type(self)(replace(self[name], **fields))

    def pop_from(self, values: dict[str, Any]) -> dict[str, Any]:
        """Remove this group's entries from `values`, and return them."""
        return {name: values.pop(name) for name in self if name in values}

    def require_known(self, names: Collection[str]) -> None:
        """Raise `InputError` if any of `names` is not in the group."""
        if unknown := sorted(set(names).difference(self)):
            known = format_names(self, len(self))
            raise InputError(f"Unknown option {format_names(unknown)}. Choose from {known}.")

    def validate(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """Return the validated `values`, which must be known and include each required option."""
        self.require_known(values)
        for name, option in self.items():
            if option.is_required and name not in values:
                raise InputError(f"`{name}` is required.")
        return {name: self[name].validate(value) for name, value in values.items()}

    def get_defaults(self) -> dict[str, Any]:
        """Return the default of each option that is not required."""
        return {name: option.default for name, option in self.items() if not option.is_required}


def require_choice(name: str, value: object, choices: Collection[str]) -> str:
    """Return `value` if it is one of `choices`."""
    if not isinstance(value, str) or value not in choices:
        raise InputError.from_argument(name, f"one of {format_names(choices, len(choices))}", value)
    return value


def require_number(
    name: str,
    value: object,
    low: float = 0,
    high: float = math.inf,
    *,
    closed: bool = False,
    closed_high: bool = False,
) -> float:
    """Return `value` as a float in (low, high). `closed` admits `low`, and `closed_high` `high`."""
    number = _convert_to_float(value)
    if low < number < high or (closed and number == low) or (closed_high and number == high):
        return number
    allowed = f"{'at least' if closed else 'above'} {_format_bound(low)}"
    if closed and closed_high:
        allowed = f"between {_format_bound(low)} and {_format_bound(high)}"
    elif high < math.inf:
        allowed += f" and {'at most' if closed_high else 'below'} {_format_bound(high)}"
    if not math.isfinite(number):
        allowed = f"a finite number {'of ' if allowed.startswith('at') else ''}{allowed}"
    is_percentage = high < 2 <= number and low < number / 100 < high
    hint = f"For {number:g}%, give {number / 100:g}." if is_percentage else ""
    raise InputError.from_argument(name, allowed, value, hint)


def require_count(name: str, value: object, low: int = 1, high: int = MAX_COUNT) -> int:
    """Return `value` as an int in [low, high]. 5.0 is accepted, since R sends doubles."""
    number = _convert_to_float(value)
    if number % 1 or not low <= number <= high:
        kind = "an integer " if number % 1 else ""  # NaN, for a non-number, is truthy
        raise InputError.from_argument(name, f"{kind}between {low:,} and {high:,}", value)
    return int(value) if isinstance(value, Integral) else int(number)


def require_boolean(name: str, value: object) -> bool:
    """Return `value` if it is True or False."""
    if not isinstance(value, bool | np.bool_):
        raise InputError.from_argument(name, "true or false", value)
    return bool(value)


def resolve_seed(rng: Seed) -> int:
    """Return an integer seed that reproduces a run. None draws one from the system's entropy."""
    if rng is None or isinstance(rng, np.random.Generator | np.random.SeedSequence):
        return int(np.random.default_rng(rng).integers(2**31 - 1))
    return require_count("rng", rng, 0, MAX_SEED)


def create_generator(rng: Seed) -> np.random.Generator:
    """Return `rng` if it is a generator, and otherwise a generator seeded by it."""
    if isinstance(rng, np.random.Generator | np.random.SeedSequence):
        return np.random.default_rng(rng)
    return np.random.default_rng(resolve_seed(rng))


def to_list(values: Numbers | None) -> list[float]:
    """Flatten None, a scalar or an array to a list, without converting its elements."""
    return [] if values is None else list(np.ravel(np.array(values, dtype=object)))


def _convert_to_float(value: object) -> float:
    return float(value) if isinstance(value, Real) and not isinstance(value, bool) else math.nan


def _format_bound(bound: float) -> str:
    return f"{bound:,.0f}" if abs(bound) >= 1000 else f"{bound:.4g}"
