"""Parsing of follow-up, into a time and an event for each sample."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import numpy as np
import pandas as pd

from trainsize.arrays import Array
from trainsize.categories import normalize_label
from trainsize.diagnostics import Diagnostic
from trainsize.errors import InputError, format_names
from trainsize.preprocessing.case_class import split_label
from trainsize.preprocessing.labels import (
    LabelCounts,
    describe_column,
    parse_legend,
    parse_numbers,
    separate_words,
)

EVENT, CENSORED, UNKNOWN = 1, 0, -1
YES, NO = "yes", "no"
# Synonyms for one state. Any other words are distinct states, and only the user can merge them.
SYNONYMS = {
    YES: "1 y yes t true",
    NO: "0 n no f false",
    "dead": "d dead death deceased died expired",
    "alive": "a alive living survived survivor censored censor ltfu",
}
STATES = {word: state for state, words in SYNONYMS.items() for word in words.split()}
LOST = re.compile(r"lost( to follow ?up)?")
NUMBERED = re.compile(r"(\d) ?[-:=(] ?([a-z].*?)\)?")  # as in 1:DECEASED
NOT_CENSORED = re.compile(r"(un|non|not?) ?(censor|alive|living|surviv)")
CENSORED_WORDS = re.compile(
    r"\b(no|not|non\w*|never|without|alive|living|surviv\w+|censor\w*|ned|awd|remission)\b|free\b"
)
EVENT_WORDS = re.compile(
    r"\b(dead|death|deceased|died|dod|event|fail\w*|observed|recur\w+|relaps\w+|progress\w+"
    r"|metasta\w+)\b"
)
# Under these column names, studies differ on whether 1 is the event or its absence.
AMBIGUOUS_COLUMN_NAME = re.compile(r"cens|cnsr|alive|living|survived|survivor|(survival|free)$")

MIN_MISSING_COUNT = 5  # for missingness to be a pattern
MAX_MISSING_IMBALANCE = 0.5  # between the fractions of the events and of the censored with no time
MAX_UNMARKED_FRACTION = 0.1

DATE_REMEDY = "Give the time from the start of follow-up, such as 34.5, and not a date."
MIN_DISTINCT_DATES = 4
MIN_DATE_FRACTION = 0.8  # the rest may be typos; under a third of real times parse as dates
MAX_DATES_PARSED = 50
MIN_DIGIT_DATE = 10_000  # a real time in days often parses as a date in the year 00
MIN_YEAR, MAX_YEAR = 1900, 2050
# Each format with its length, since a number loses its leading zeros.
DIGIT_DATE_FORMATS = {
    "%Y%m%d": 8,
    "%d%m%Y": 8,
    "%m%d%Y": 8,
    "%y%m%d": 6,
    "%d%m%y": 6,
    "%m%d%y": 6,
    "%Y%m": 6,
    "%m%Y": 6,
    "%Y%j": 7,
    "%Y%m%d%H%M": 12,
    "%Y%m%d%H%M%S": 14,
}
# Follow-up starts near 0, so it does not lie wholly in a range of dates since some epoch.
SERIAL_DATE_RANGES = {
    "a spreadsheet's day number": (25_569, 55_000),  # 1970 to 2050
    "a day number since the year 0": (715_000, 750_000),
    "a Julian day": (2_430_000, 2_470_000),
    "seconds since 1582": (1.2e10, 1.5e10),
    **{
        f"a Unix time in {unit}": (3e8 * 1000**power, 2.6e9 * 1000**power)  # 1979 to 2052
        for power, unit in enumerate(["seconds", "milliseconds", "microseconds", "nanoseconds"])
    },
}
MIN_EPOCH_DAYS = 5000  # R, SAS and Stata count days from 1970 or 1960
MAX_DURATION = 1e7  # 19 years in minutes, and below any date of eight digits from 1900
SHORT_UNITS = {"h", "hr", "hrs", "hour", "hours", "min", "mins", "minute", "minutes"}

# The fourth field of a barcode is the sample type: 10 to 19 are normal tissue.
BARCODE = re.compile(r"(?:TCGA|TARGET)[-._]\w\w[-._][A-Z\d]{4,6}[-._](\d\d)(?!\d)", re.IGNORECASE)
MAX_NORMAL_FRACTION = 0.75
NORMAL_SAMPLE_TYPE = re.compile(
    r"(solid tissue|blood derived|buccal cell|bone marrow|ebv immortalized) normal", re.IGNORECASE
)


@dataclass(frozen=True, init=False, repr=False, eq=False)
class Survival:
    """Right-censored follow-up, to give to `Pilot` as its outcome.

    Two pandas Series are joined to each other, and to a DataFrame of values, by their index.

    Parameters
    ----------
    time
        Each sample's time to the event, or else to last contact, in any one unit. It may be 0.
    event
        Whether the event occurred: 1 or 0, True or False, or words such as Dead and Alive. For any
        other coding, such as 1 and 2, name the event with `Pilot`'s `positive`. A sample with no
        time or no event is left out.

    Attributes
    ----------
    time, event
        The two, in the same order.

    Examples
    --------
    >>> import numpy as np, trainsize as ts
    >>> rng = np.random.default_rng(0)
    >>> follow_up = ts.Survival(rng.exponential(30, size=40), [True, False] * 20)
    >>> ts.Pilot(rng.normal(size=(40, 100)), follow_up)
    Pilot of 40 samples (20 censored, 20 events) and 100 features
    """

    time: Any
    event: Any

    def __init__(self, time: Any, event: Any) -> None:
        time, event = _align_columns(_copy_column("time", time), _copy_column("event", event))
        _parse_times(pd.Series(time), [])
        vars(self).update(time=time, event=event)

    def __len__(self) -> int:
        return len(self.time)

    def __repr__(self) -> str:
        return f"Survival of {len(self):,} samples"


def encode_follow_up(
    time: pd.Series, event: pd.Series, positive: object, negative: object, notes: list[Diagnostic]
) -> tuple[Array, Array]:
    """Return the times and events, with shape (n, 2), and a mask of the samples that have both."""
    times = _parse_times(time, notes)
    status = _encode_events(event, positive, negative, notes)
    description = describe_column(time, "time")
    has_time = ~np.isnan(times)
    if not has_time.any():
        raise InputError(f"The {description} has no value for any sample.")
    _require_times_for_both_states(has_time, status, description)
    if negative is None:
        _require_censoring_marked(status[has_time], describe_column(event, "event"))
    is_complete = has_time & (status != UNKNOWN)
    if not (status[is_complete] == EVENT).any():
        raise InputError(
            "There are no events: every sample is censored, so there is nothing to predict. If "
            "that is a misreading, name the event with `positive`."
        )
    if not np.ptp(times[is_complete]):
        raise InputError(
            f"The {description} is {times[is_complete][0]:g} for every sample. To predict who has "
            "had the event by then, give the event as the `label`, with no `time`."
        )
    return np.column_stack([times, status]), is_complete


def find_normal_tissue(samples: Array, sheet: pd.DataFrame) -> Array:
    """Return a mask of the normal samples of a TCGA or TARGET tumour cohort.

    The sample type is read from the ids, or else from a column of `sheet`. A cohort above
    `MAX_NORMAL_FRACTION` is a study of normal tissue by design.
    """
    text_columns = [column for _, column in sheet.items() if column.dtype.kind == "O"]
    for column in [samples, *text_columns]:
        codes, levels = pd.factorize(np.asarray(column, dtype=str))
        is_normal = np.array(list(map(_is_normal_tissue, levels)))[codes]
        if 0 < is_normal.mean() <= MAX_NORMAL_FRACTION:
            return is_normal
    return np.zeros(len(samples), dtype=bool)


def _is_normal_tissue(text: str) -> bool:
    if barcode := BARCODE.match(text):
        return 10 <= int(barcode[1]) <= 19
    return bool(NORMAL_SAMPLE_TYPE.fullmatch(text))


# Times


def _parse_times(column: pd.Series, notes: list[Diagnostic]) -> Array:
    text_remedy = f"{DATE_REMEDY} Check too that `time` and `event` are not swapped."
    times = parse_numbers(column, "time", text_remedy, notes)
    description = describe_column(column, "time")
    if (is_negative := times < 0).any():
        index = is_negative.argmax()
        others = f" and {is_negative.sum() - 1:,} more" if is_negative.sum() > 1 else ""
        raise InputError(
            f"The {description} is negative ({times[index]:g}) for sample "
            f"{str(column.index[index])!r}{others}. Follow-up starts at 0: correct that value, or "
            "leave it blank to drop the sample."
        )
    if date_format := _detect_date_format(np.unique(times[times > 0]), column.name):
        index = np.nanargmax(times)
        raise InputError(
            f"The {description} is {times[index]:.15g} for sample {str(column.index[index])!r}, "
            f"and each value reads as a date ({date_format}). {DATE_REMEDY} If these are such "
            "times, give them in a larger unit."
        )
    return times


def _detect_date_format(values: Array, column_name: object) -> str | None:
    """Describe the format in which the sorted, distinct, positive `values` are dates, if any."""
    if len(values) < MIN_DISTINCT_DATES:
        return None
    words = set(split_label(str(column_name)))
    # Whole days in hours or minutes can parse as dates: two weeks are 20160 minutes.
    is_converted = not (values % 24).any() or not (values % 60).any()
    is_duration = is_converted or "age" in words or bool(words & SHORT_UNITS)
    if is_duration and np.median(values) < MAX_DURATION:
        return None
    if np.median(values) >= MIN_DIGIT_DATE:
        subset = values[:: -(-len(values) // MAX_DATES_PARSED)]
        for date_format, length in DIGIT_DATE_FORMATS.items():
            matches = [_is_date(f"{int(value):0{length}}", date_format, length) for value in subset]
            if np.mean(matches) >= MIN_DATE_FRACTION:
                return "digits of a calendar date"
    low, high = values[0], values[-1]
    if low >= MIN_YEAR and high <= MAX_YEAR and words.isdisjoint({"day", "days"}):
        return "a calendar year"
    for description, (start, end) in SERIAL_DATE_RANGES.items():
        if np.mean((values >= start) & (values <= end)) >= MIN_DATE_FRACTION and low > start / 2:
            return description
    return "a day number" if "date" in words and low >= MIN_EPOCH_DAYS else None


def _is_date(digits: str, date_format: str, length: int) -> bool:
    try:
        date = datetime.strptime(digits, date_format)
    except ValueError:
        return False
    # strptime also accepts fields without their leading zeros.
    is_exact = len(digits) == length and date.strftime(date_format) == digits
    return is_exact and ("%y" in date_format or MIN_YEAR <= date.year <= MAX_YEAR)


def _require_times_for_both_states(has_time: Array, status: Array, description: str) -> None:
    """Refuse times of one state only, such as TCGA's `days_to_death`, which are a biased sample."""
    missing_masks = {
        "censored samples": ~has_time[status == CENSORED],
        "events": ~has_time[status == EVENT],
    }
    fractions = [mask.mean() for mask in missing_masks.values() if len(mask)]
    for state, mask in missing_masks.items():
        if mask.sum() >= MIN_MISSING_COUNT and mask.mean() - min(fractions) > MAX_MISSING_IMBALANCE:
            raise InputError(
                f"The {description} is missing for {mask.sum():,} of the {len(mask):,} {state}, "
                "and leaving those out would bias the answer. Make one column that holds the time "
                "to the event where there was one, and otherwise the time to last contact."
            )


# Events


def _encode_events(
    column: pd.Series, positive: object, negative: object, notes: list[Diagnostic]
) -> Array:
    """Return `EVENT`, `CENSORED` or `UNKNOWN` for each sample."""
    events, censored = _normalize_names(positive), _normalize_names(negative)
    labels = LabelCounts.from_column(column, [*events, *censored])
    description = describe_column(column, "event")
    if not labels.counts:
        raise InputError(f"The {description} has no value for any sample.")
    if labels.has_too_many_levels:
        raise InputError(
            f"The {description} has {len(labels.counts):,} different values. It should only say "
            "whether the event occurred. Check that `time` and `event` are not swapped."
        )
    legend = parse_legend(column.name)
    states = {key: _parse_state(legend.get(key, key)) for key in labels.counts}
    if events or censored:
        codes = _code_named_states(events, censored, states, labels, description)
    else:
        codes = _infer_state_codes(states, column.name, labels, description)
    notes += labels.build_missing_code_notes(description)
    for code, note_code in ((EVENT, "event_labels"), (CENSORED, "censored_labels")):
        keys = [key for key in codes if codes[key] == code]
        if keys and keys != [str(code)] and keys != [str(bool(code)).casefold()]:
            notes.append(labels.build_note(note_code, keys))
    return np.array([UNKNOWN if key is None else codes[key] for key in labels.keys])


def _infer_state_codes(
    states: dict[str, str], column_name: object, labels: LabelCounts, description: str
) -> dict[str, int]:
    distinct = set(states.values())
    name = separate_words(normalize_label(str(column_name)))
    if distinct <= {YES, NO} and AMBIGUOUS_COLUMN_NAME.search(name):
        raise InputError(
            f"The {description} holds {labels}, and under that column name either could mean that "
            "the event occurred. Name the value that does with `positive`."
        )
    if len(distinct) > 2:
        raise InputError(
            f"The {description} has {len(distinct)} states: {labels}. Name the event with "
            "`positive`, and the rest are censored; or name the censored with `negative`, and the "
            "rest are events."
        )
    codes = {key: _classify_state(state) for key, state in states.items()}
    for key, code in codes.items():
        if code == UNKNOWN and (numbered := NUMBERED.fullmatch(key)):
            codes[key] = _classify_state(_parse_state(numbered[1]))
    if UNKNOWN in codes.values() or len(set(codes.values())) < len(distinct):
        raise InputError(
            f"The {description} holds {labels}, and it is unclear which means that the event "
            "occurred. Name that value with `positive`, or write 1 for an event and 0 for "
            "censoring."
        )
    return codes


def _code_named_states(
    events: list[str],
    censored: list[str],
    states: dict[str, str],
    labels: LabelCounts,
    description: str,
) -> dict[str, int]:
    codes: dict[str, int] = {}
    for parameter, names, code in (("positive", events, EVENT), ("negative", censored, CENSORED)):
        for name in names:
            keys = [key for key, state in states.items() if _matches_name(key, state, name)]
            if not keys:
                raise InputError(
                    f"`{parameter}` names {name!r}, which is not among the values of the "
                    f"{description}: {labels}."
                )
            if any(codes.setdefault(key, code) != code for key in keys):
                raise InputError(f"`positive` and `negative` both name {format_names(keys)}.")
    unnamed = [key for key in states if key not in codes]
    if events and censored:
        return codes | dict.fromkeys(unnamed, UNKNOWN)
    for key in codes:
        labels.require_no_near_duplicate(key, unnamed)
    return codes | dict.fromkeys(unnamed, CENSORED if events else EVENT)


def _matches_name(key: str, state: str, name: str) -> bool:
    """Return whether `name` refers to `key`, as both `Dead` and 1 refer to `1:DECEASED`."""
    numbered = NUMBERED.fullmatch(key)
    return name == key or _parse_state(name) == state or bool(numbered and name == numbered[1])


def _parse_state(key: str) -> str:
    numbered = NUMBERED.fullmatch(key)
    words = separate_words(numbered[2] if numbered else key)
    return STATES["censored"] if LOST.fullmatch(words) else STATES.get(words, words)


def _classify_state(state: str) -> int:
    if state == YES or NOT_CENSORED.match(state):
        return EVENT
    if CENSORED_WORDS.search(state):
        return CENSORED
    return EVENT if EVENT_WORDS.search(state) else UNKNOWN


def _normalize_names(value: object) -> list[str]:
    names: Iterable[object] = [] if value is None else np.ravel(np.array(value, dtype=object))
    return list(map(normalize_label, names))


def _require_censoring_marked(status: Array, description: str) -> None:
    missing_count = np.count_nonzero(status == UNKNOWN)
    is_frequent = missing_count >= max(MIN_MISSING_COUNT, MAX_UNMARKED_FRACTION * len(status))
    if is_frequent and CENSORED not in status:
        raise InputError(
            f"The {description} marks only events, and is blank for {missing_count:,} samples that "
            "have a time. If those are censored, write 0 for them and 1 for the events; if not, "
            "remove them."
        )


# The arguments of Survival


def _copy_column(parameter: str, value: Any) -> Any:
    """Copy a Series, and convert anything else to an array."""
    if isinstance(value, pd.DataFrame) and value.shape[1] == 1:
        value = value.iloc[:, 0]
    if isinstance(value, pd.Series):
        return value.copy()
    array = np.array(value, dtype=object if isinstance(value, list | tuple) else None)
    if array.ndim == 0 or array.size != len(array):
        raise InputError(
            f"Survival's {parameter} must be one column, with a value for each sample; got shape "
            f"{array.shape}."
        )
    return array.ravel()


def _align_columns(time: Any, event: Any) -> tuple[Any, Any]:
    """Return two arrays, or two Series with one index."""
    indexes = [column.index for column in (time, event) if isinstance(column, pd.Series)]
    if len(indexes) == 2 and not time.index.equals(event.index):
        overlaps = time.index.isin(event.index).any()
        if not (overlaps and time.index.is_unique and event.index.is_unique):
            raise InputError(
                "Survival's time and event cannot be joined by their indexes. Index both by "
                "sample id, or pass arrays to pair them by position."
            )
        index = time.index.union(event.index, sort=False)
        return time.reindex(index), event.reindex(index)
    if len(time) != len(event):
        raise InputError(
            f"Survival has {len(time):,} times but {len(event):,} events. Each sample needs one of "
            "each."
        )
    if len(indexes) == 1:
        return pd.Series(time, indexes[0]), pd.Series(event, indexes[0])
    return time, event
