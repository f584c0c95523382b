"""The exception for invalid input, and the formatting of values in its messages."""

from collections.abc import Iterable
from numbers import Integral, Real
from typing import Self


class InputError(ValueError):
    """Input that cannot be analysed. The message names the cause, the value and the remedy.

    Attributes
    ----------
    parameter
        The name of the invalid argument, with which the message opens; otherwise None.

    Examples
    --------
    >>> import trainsize as ts
    >>> ts.formula(tolerance=0, fold_change=1.6, n_features=22_000)
    Traceback (most recent call last):
    trainsize.errors.InputError: tolerance must be above 0 and below 1; got 0.
    """

    parameter: str | None = None
    requirement: str = ""  # the message without `parameter`

    @classmethod
    def from_argument(cls, parameter: str, allowed: str, value: object, hint: str = "") -> Self:
        """Build the error "{parameter} must be {allowed}; got {value}. {hint}"."""
        requirement = f"must be {allowed}; got {format_value(value)}. {hint}".rstrip()
        error = cls(f"{parameter} {requirement}")
        error.parameter, error.requirement = parameter, requirement
        return error


def format_value(value: object) -> str:
    """Format an argument's value, without the type names of numpy's scalars."""
    if isinstance(value, bool | Integral):
        return str(value)
    return f"{float(value):.10g}" if isinstance(value, Real) else repr(value)


def format_names(names: Iterable[object], max_count: int = 5) -> str:
    """Quote the first `max_count` names, and count the rest."""
    quoted = [repr(str(name)) for name in names]
    text = ", ".join(quoted[:max_count])
    return f"{text} and {len(quoted) - max_count:,} more" if len(quoted) > max_count else text
