"""Diagnostics of a pilot or a result, as a code and values.

The wording of each code is a template in `reporting/messages/*.toml`. The template of a check is in
a TOML table, whose header is the name of the check.
"""

import string
import tomllib
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import cache
from importlib.resources import files
from typing import Any, Literal, Self, override

from trainsize.errors import format_names

Severity = Literal["note", "pass", "warn", "fail"]

WIDTH = 100  # of all printed text
MAX_SAMPLES_LISTED = 20


@dataclass(frozen=True)
class Diagnostic:
    """One note or check, whose `values` are JSON types, or diagnostics that its template embeds.

    `samples` are kept apart from `values`, so that reports and saved results can omit the ids.
    `text` is the sentence as a saved file has it, and takes precedence over the template.
    """

    code: str
    severity: Severity = "note"
    values: Mapping[str, Any] = field(default_factory=dict)
    samples: Sequence[object] = ()
    text: str | None = field(default=None, compare=False)

    @classmethod
    def note(cls, code: str, /, *, samples: Sequence[object] = (), **values: Any) -> Self:
        """Record that something was dropped, imputed, transformed or chosen."""
        return cls(code, "note", values, samples)

    @classmethod
    def passed(cls, code: str, /, **values: Any) -> Self:
        return cls(code, "pass", values)

    @classmethod
    def warn(cls, code: str, /, **values: Any) -> Self:
        return cls(code, "warn", values)

    @classmethod
    def fail(cls, code: str, /, **values: Any) -> Self:
        return cls(code, "fail", values)

    @property
    def sentence(self) -> str:
        return format_message(self.code, **self.values) if self.text is None else self.text

    def __str__(self) -> str:
        if not len(self.samples):
            return self.sentence
        return (
            f"{self.sentence.removesuffix('.')}: {format_names(self.samples, MAX_SAMPLES_LISTED)}."
        )


@dataclass(frozen=True)
class Check:
    """One check of a pilot.

    Attributes
    ----------
    name
        What was checked.
    verdict
        "pass", "warn" or "fail".
    sentence
        The outcome of the check, in plain words.
    code
        Its identifier, for programs. Unlike the sentence, it is stable between releases.
    values
        The numbers and names in the sentence. Empty if saved by release 0.2.0 or earlier.

    Examples
    --------
    >>> fit.adequacy[0].name, fit.adequacy[0].verdict, fit.adequacy[0].code
    ('Signal', 'pass', 'signal_detected')
    """

    name: str
    verdict: str
    sentence: str
    code: str
    values: Mapping[str, Any] = field(hash=False)


class Status(StrEnum):
    """Whether a result has a learning curve, or why it has none."""

    ESTIMABLE = "estimable"
    NO_SIGNAL = "no signal"
    CONFOUNDED = "confounded"
    NO_TREND = "no trend"  # there is a signal, but the method could fit no curve to it


@dataclass
class Diagnostics:
    """The checks of a result, its status, and by metric the reason why it is not estimable.

    The `unbounded` metrics are not estimable only because their asymptote is infinite, which
    leaves the status unchanged.
    """

    checks: list[Check] = field(default_factory=list)
    failure_reasons: dict[str, Diagnostic] = field(default_factory=dict)
    unbounded: list[str] = field(default_factory=list)
    status: Status = Status.ESTIMABLE

    def add(
        self,
        diagnostic: Diagnostic,
        not_estimable: Collection[str] = (),
        status: Status = Status.NO_SIGNAL,
    ) -> None:
        """Record a check. If it makes metrics `not_estimable`, the result gets that `status`.

        The first failure remains the reason for every metric, and the first status remains.
        """
        name, code = _load_check_names()[diagnostic.code], diagnostic.code
        self.checks.append(
            Check(name, diagnostic.severity, diagnostic.sentence, code, diagnostic.values)
        )
        reason = next(iter(self.failure_reasons.values()), diagnostic)
        for metric in not_estimable:
            self.failure_reasons.setdefault(metric, reason)
        if not_estimable and self.status is Status.ESTIMABLE:
            self.status = status

    def mark_unbounded(self, metric: str, reason: Diagnostic) -> None:
        """Record that `metric` has an infinite asymptote, unless it has already failed."""
        if metric not in self.failure_reasons:
            self.failure_reasons[metric] = reason
            self.unbounded.append(metric)

    def select_metric(self, metric: str) -> Diagnostics:
        """Return a copy with all the checks, and the failure of `metric` only."""
        return Diagnostics(
            list(self.checks),
            {name: reason for name, reason in self.failure_reasons.items() if name == metric},
            [name for name in self.unbounded if name == metric],
            self.status,
        )

    @property
    def is_extrapolation_invalid(self) -> bool:
        """Whether only the measurements are valid. A curve that tends to perfection is kept."""
        return self.status is not Status.ESTIMABLE and not self.unbounded


def remove_sample_ids(notes: Iterable[Diagnostic]) -> tuple[Diagnostic, ...]:
    """Return `notes` without their `samples`, keeping one of any that then print identically."""
    return tuple({note.sentence: replace(note, samples=()) for note in notes}.values())


def format_message(code: str, /, **values: Any) -> str:
    """Render the template of `code` with `values`."""
    return _MessageFormatter().vformat(load_templates()[code], (), values)


@cache
def load_templates() -> dict[str, str]:
    """Return every message template, by code."""
    templates: dict[str, str] = {}
    for key, entry in _read_message_files():
        templates |= entry if isinstance(entry, dict) else {key: entry}
    return templates


@cache
def _load_check_names() -> dict[str, str]:
    """Return the name of every check, by code."""
    entries = _read_message_files()
    return {code: name for name, entry in entries if isinstance(entry, dict) for code in entry}


@cache
def _read_message_files() -> list[tuple[str, Any]]:
    paths = (files("trainsize") / "reporting" / "messages").iterdir()
    return [
        entry for path in paths for entry in tomllib.loads(path.read_text(encoding="utf-8")).items()
    ]


class _MessageFormatter(string.Formatter):
    """`str.format`, plus `{n:count NOUN}`, `{columns:names [MAX]}` and `{x:money}`."""

    @override
    def format_field(self, value: Any, format_spec: str) -> str:
        match format_spec.split(maxsplit=1):
            case ["count", noun]:
                return format_count(value, noun)
            case ["names", *max_count]:
                return format_names(value, *map(int, max_count))
            case ["money"]:
                return format_money(value)
        return format(value.sentence if isinstance(value, Diagnostic) else value, format_spec)


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_money(price: float) -> str:
    return f"{price:,.2f}".removesuffix(".00")
