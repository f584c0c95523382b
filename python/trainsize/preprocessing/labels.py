"""Parsing of a label column: two classes, several classes, or a continuous outcome."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from itertools import combinations
from typing import Self

import numpy as np
import pandas as pd

from trainsize.arrays import Array
from trainsize.categories import normalize_categories, normalize_label
from trainsize.diagnostics import Diagnostic
from trainsize.errors import InputError, format_names
from trainsize.limits import MIN_SAMPLES_PER_CLASS
from trainsize.preprocessing import case_class
from trainsize.stats import sentinels

UNLABELLED = -1
POOLED_CLASS = "the rest"

ABBREVIATIONS = {"y": "yes", "pos": "positive", "mut": "mutant", "mutated": "mutant"}
MIN_TYPO_LENGTH = 5  # LUAD and LUSC, or AML and ALL, differ on purpose
PLAUSIBLE_CLASS_COUNT = 10  # in a pilot of any size
MAX_CLASS_COUNT = 50
MIN_MEAN_CLASS_SIZE = 3
MAX_LABELS_LISTED = 20

INTEGER = re.compile(r"-?\d+")
# Codebooks write unknown, refused and not applicable as 99, 88, 97, 998, -9, -666 and the like.
WIDE_MISSING_CODE = re.compile(r"-?(9+[6-9]|77+|88+|666+)|-[789]")
NARROW_MISSING_CODES = {"-1", "8", "9"}  # these can be classes too
MAX_CODE_BESIDE_NARROW = 5
PLINK_PHENOTYPE_COLUMNS = ("PHENOTYPE", "PHENO1")
LEGEND = re.compile(r"\b(\d) ?[:=] ?([a-z][a-z -]*[a-z])")  # as in "status (1=dead, 0=alive)"

MAX_MAGNITUDE = 1e100  # squares and their sums stay finite
RELATIVE_ROUNDING_ERROR = 1e-12


@dataclass(frozen=True)
class LabelCounts:
    """A column's labels: each sample's normalised `keys`, and the first `names` of each key.

    The key is None for a placeholder, and for each of the `missing_codes`.
    """

    keys: list[str | None]
    counts: Counter[str]
    names: dict[str, str]
    missing_codes: Counter[str]

    @classmethod
    def from_column(
        cls, column: pd.Series, named: Collection[str] = (), kept: Collection[str] = ()
    ) -> Self:
        """Count the labels. A placeholder or code that is `named` or `kept` counts as a label."""
        keys = normalize_categories(column, named)
        codes = _find_missing_codes({key for key in keys if key is not None}, column.name)
        codes -= {*named, *kept}
        missing_codes = Counter(key for key in keys if key is not None and key in codes)
        keys = [None if key in codes else key for key in keys]
        names: dict[str, str] = {}
        for key, label in zip(keys, column, strict=True):
            if key is not None:
                names.setdefault(key, str(label).strip())
        return cls(keys, Counter(key for key in keys if key is not None), names, missing_codes)

    def __str__(self) -> str:
        shown = [key for key, _ in self.counts.most_common(PLAUSIBLE_CLASS_COUNT)]
        text = ", ".join(map(self._format_label, shown))
        if hidden_count := len(self.counts) - len(shown):
            text += f" and {hidden_count:,} more"
        if self.missing_codes:
            text += f", with {format_names(self.missing_codes)} read as missing"
        return text

    @property
    def is_numeric(self) -> bool:
        return bool(pd.notna(pd.to_numeric(list(self.counts), errors="coerce")).all())

    @property
    def has_too_many_levels(self) -> bool:
        """Whether the labels must be measurements, times or ids."""
        max_count = min(MAX_CLASS_COUNT, self.counts.total() / MIN_MEAN_CLASS_SIZE)
        return len(self.counts) > max(PLAUSIBLE_CLASS_COUNT, max_count)

    def get_class_name(self, key: str) -> str:
        return f"class {key}" if INTEGER.fullmatch(key) else self.names[key]

    def require_categorical(self) -> None:
        if self.has_too_many_levels:
            raise InputError(
                f"The label has {len(self.counts):,} different values, such as "
                f"{format_names(list(self.names.values())[:3])}, which is too many to be "
                'classes. For a measurement, give `outcome="continuous"`. For follow-up, give '
                "`time=` and `event=` in place of the label. Pilot takes them as "
                "Survival(time, event)."
            )

    def require_no_near_duplicate(self, key: str, other_keys: Iterable[str]) -> None:
        """Raise `InputError` if one of `other_keys` is a misspelling of `key`."""
        if duplicates := [self.names[other] for other in other_keys if _is_misspelling(other, key)]:
            raise InputError(
                f"The label {format_names(duplicates)} is nearly {self.names[key]!r}, yet would be "
                "counted against it. Spell the two alike. If they do differ, rename one, or name "
                "both `positive` and `negative`."
            )

    def build_note(self, code: str, keys: Collection[str]) -> Diagnostic:
        """Itemise `keys`. A label of one sample may be its id, so it goes in `samples`."""
        ordered = [key for key, _ in self.counts.most_common() if key in keys]
        repeated = [self._format_label(key) for key in ordered if self.counts[key] > 1]
        singletons = [self.names[key] for key in ordered if self.counts[key] == 1]
        parts = [", ".join(repeated[:MAX_LABELS_LISTED])] if repeated else []
        if len(repeated) > MAX_LABELS_LISTED:
            parts.append(f"{len(repeated) - MAX_LABELS_LISTED:,} more")
        if singletons:
            parts.append(str(Diagnostic.note("singleton_labels", count=len(singletons))))
        return Diagnostic.note(code, samples=singletons, labels=", and ".join(parts))

    def build_missing_code_notes(self, column_description: str) -> list[Diagnostic]:
        return [
            _build_missing_code_note(float(code), count, column_description)
            for code, count in self.missing_codes.items()
        ]

    def _format_label(self, key: str) -> str:
        return f"{self.names[key]!r} ({self.counts[key]:,})"


def encode_binary(
    column: pd.Series, positive: object, negative: object, notes: list[Diagnostic]
) -> tuple[Array, tuple[str, str], bool]:
    """Code two classes.

    Returns 1, 0 or `UNLABELLED` for each sample, the names of classes 0 and 1, and whether class 1
    is known to be the case.
    """
    case, control = (
        None if value is None else normalize_label(value) for value in (positive, negative)
    )
    named = [key for key in (case, control) if key]
    # -1, 0 and 1 may be three ordered classes, unless the user has asked for two of them.
    labels = LabelCounts.from_column(column, named, kept=() if named else _get_signed_codes(column))
    for parameter, key, value in (("positive", case, positive), ("negative", control, negative)):
        if value is not None and key not in labels.counts:
            raise InputError(f"{parameter}={value!r} is not among the labels, which are {labels}.")
    if len(labels.counts) < 2 or (case is not None and case == control):
        found = f"only one class: {labels}" if labels.counts else "no label"
        raise InputError(f"Two classes are needed, but there is {found}.")

    note_code = "case_class_specified"
    if case is None:
        _require_two_classes(labels)
        if control is not None:
            (case,) = labels.counts.keys() - {control}
        elif (case := _infer_case_key(labels, column.name)) is not None:
            note_code = "case_class_inferred"
        else:
            case, note_code = max(labels.counts, key=case_class.rank_as_case), "case_class_unknown"
    controls = [control] if control is not None else [key for key in labels.counts if key != case]
    control_name = labels.get_class_name(controls[0]) if len(controls) == 1 else POOLED_CLASS
    case_name = labels.get_class_name(case)

    notes.append(Diagnostic.note(note_code, case=case_name, control=control_name))
    notes += labels.build_missing_code_notes(describe_column(column, "label"))
    if len(controls) > 1:
        labels.require_no_near_duplicate(case, controls)
        notes.append(labels.build_note("labels_pooled", controls))
    y = np.array(
        [1 if key == case else 0 if key in controls else UNLABELLED for key in labels.keys]
    )
    return y, (control_name, case_name), note_code != "case_class_unknown"


def encode_multiclass(column: pd.Series, notes: list[Diagnostic]) -> tuple[Array, tuple[str, ...]]:
    """Return each sample's class index or `UNLABELLED`, and the class names in natural order."""
    signed_codes = _get_signed_codes(column)
    labels = LabelCounts.from_column(column, kept=signed_codes)
    if len(labels.counts) < 3:
        found = f"the labels are {labels}" if labels.counts else "there is no label"
        raise InputError(
            f"A multiclass outcome has three classes or more, but {found}. For two, leave "
            "`outcome` out."
        )
    labels.require_categorical()
    keys = sorted(labels.counts, key=_pad_numbers)
    for first, second in combinations(keys, 2):
        if _is_same_class(first, second, labels):
            raise InputError(
                f"The labels {labels.names[first]!r} and {labels.names[second]!r} are nearly the "
                "same, yet would be two classes. Spell them alike. If they do differ, rename one."
            )
    notes += labels.build_missing_code_notes(describe_column(column, "label"))
    notes += [Diagnostic.note("code_kept_as_class", label=code) for code in signed_codes]
    indices = {key: index for index, key in enumerate(keys)}
    y = np.array([UNLABELLED if key is None else indices[key] for key in labels.keys])
    return y, tuple(map(labels.get_class_name, keys))


def encode_continuous(column: pd.Series, notes: list[Diagnostic]) -> Array:
    """Return each sample's value, or NaN where it is missing."""
    remedy = 'If these are classes, leave `outcome` out for two, or give `outcome="multiclass"`.'
    values = parse_numbers(column, "outcome", remedy, notes)
    distinct = np.unique(values[~np.isnan(values)])
    description = describe_column(column, "outcome")
    if not len(distinct):
        raise InputError(f"The {description} has no value for any sample.")
    if np.ptp(distinct) <= RELATIVE_ROUNDING_ERROR * np.abs(distinct).max():
        raise InputError(
            f"The {description} is {distinct[0]:g} for every sample, so there is nothing to "
            "predict."
        )
    if len(distinct) == 2:
        raise InputError(
            f"The {description} has only two values, {distinct[0]:g} and {distinct[1]:g}, so it is "
            "two classes. Leave `outcome` out."
        )
    return values


def is_label_synonym(levels: Iterable[str], class_names: Iterable[str]) -> bool:
    """Return whether every one of a column's `levels` names a class or a case-control status.

    Bare letters and digits never do, since a batch may be coded A and B, like the classes.
    """
    class_words = [case_class.split_label(normalize_label(name)) for name in class_names]

    def is_synonym(level: str) -> bool:
        words = case_class.split_label(normalize_label(level))
        is_bare_code = all(len(word) == 1 or word.isdigit() or word == "class" for word in words)
        return not is_bare_code and (words in class_words or case_class.is_status_label(level))

    distinct = set(levels)
    return bool(distinct) and all(map(is_synonym, distinct))


def describe_column(column: pd.Series, noun: str) -> str:
    """Return text such as "time 'os_months'", or `noun` alone for an unnamed column."""
    return f"{noun} {column.name!r}" if isinstance(column.name, str) else noun


def parse_legend(column_name: object) -> dict[str, str]:
    """Return the meaning of each code that a name such as "status (1=dead, 0=alive)" explains."""
    return dict(LEGEND.findall(separate_words(normalize_label(str(column_name)))))


def separate_words(text: str) -> str:
    """Replace a hyphen, underscore or dot between two letters with a space."""
    return re.sub(r"(?<=[a-z])[-_.](?=[a-z])", " ", text)


def parse_numbers(column: pd.Series, noun: str, text_remedy: str, notes: list[Diagnostic]) -> Array:
    """Return floats, with NaN for a blank, a placeholder or a code such as -999.

    `text_remedy` ends the error for a column that holds more text than numbers.
    """
    description = describe_column(column, noun)
    column = column.astype(object).infer_objects()
    if column.dtype.kind == "m":
        column = column / pd.Timedelta(days=1)
    if column.dtype.kind in "biuf":
        numbers = column.to_numpy(float, copy=True)
        is_invalid = np.zeros(len(column), dtype=bool)
    else:
        numbers = np.array([_parse_number(cell) for cell in column])
        is_present = np.array([key is not None for key in normalize_categories(column)], dtype=bool)
        is_invalid = is_present & np.isnan(numbers)
    is_mostly_text = is_invalid.sum() > np.isfinite(numbers).sum()
    is_invalid |= np.abs(numbers) > MAX_MAGNITUDE
    if is_invalid.any():
        index = is_invalid.argmax()
        remedy = text_remedy if is_mostly_text else "Correct that value or leave it blank."
        raise InputError(
            f"The {description} is {str(column.iloc[index])!r} for sample "
            f"{str(column.index[index])!r}, where a finite number is needed. {remedy}"
        )
    for code, count in sentinels.replace_sentinels(numbers[:, None]).items():
        notes.append(_build_missing_code_note(code, count, description))
    return numbers


def _parse_number(cell: object) -> float:
    text = unicodedata.normalize("NFKC", str(cell)).replace("\u2212", "-")
    try:
        return np.nan if "_" in text else float(text)  # Python would read the id 1_2 as twelve
    except ValueError:
        return np.nan


def _build_missing_code_note(code: float, count: int, column_description: str) -> Diagnostic:
    return Diagnostic.note(
        "outcome_missing_code", missing_code=code, count=count, column=column_description
    )


def _find_missing_codes(keys: set[str], column_name: object) -> set[str]:
    """Return the keys that are conventional codes for unknown, and lie apart from the others."""
    wide_codes = {key for key in keys if WIDE_MISSING_CODE.fullmatch(key)}
    others = keys - wide_codes - NARROW_MISSING_CODES
    numbers = sorted(number for number in map(_parse_number, others) if np.isfinite(number))
    low, high = min(numbers, default=0), max(numbers, default=0)
    codes = {key for key in wide_codes if int(key) > 2 * high or int(key) < 0 <= low}
    # 9 is missing beside 0 and 1, but a class beside Gleason scores of 6 and 7.
    is_code_list = numbers == list(range(int(low), int(high) + 1)) and low in (0, 1)
    if len(others) >= 2 and (not numbers or (is_code_list and high <= MAX_CODE_BESIDE_NARROW)):
        codes |= keys & NARROW_MISSING_CODES
    elif len(others) >= 2 and low >= 0:
        codes |= keys & {"-1"}
    if column_name in PLINK_PHENOTYPE_COLUMNS and others == {"0", "1", "2"}:
        codes.add("0")
    return codes if others else set()


def _get_signed_codes(column: pd.Series) -> set[str]:
    """Return the codes that may be classes of a signed scale, such as loss, neutral and gain."""
    keys = set(map(normalize_label, column.unique()))
    return {"-1"} if {"-1", "0"} <= keys else set()


def _require_two_classes(labels: LabelCounts) -> None:
    if len(labels.counts) > 2:
        labels.require_categorical()
        numeric_remedy = ' Numbers that measure something need `outcome="continuous"`.'
        raise InputError(
            f"There are {len(labels.counts)} classes: {labels}. Predict them all with "
            '`outcome="multiclass"`, name one with `positive` to set it against the rest, or a '
            f"pair with `positive` and `negative`.{numeric_remedy if labels.is_numeric else ''}"
        )


def _infer_case_key(labels: LabelCounts, column_name: object) -> str | None:
    keys, legend = list(labels.counts), parse_legend(column_name)
    if legend.keys() >= set(keys):
        index = case_class.infer_case_index([legend[key] for key in keys])
    else:
        names = [key if INTEGER.fullmatch(key) else labels.names[key] for key in keys]
        index = case_class.infer_case_index(names, column_name)
    return None if index is None else keys[index]


def _is_same_class(first: str, second: str, labels: LabelCounts) -> bool:
    """Return whether two keys are one class. Large classes may differ by a letter, as LumA does."""
    are_large = min(labels.counts[first], labels.counts[second]) >= MIN_SAMPLES_PER_CLASS
    changes = [a + b for a, b in zip(first, second, strict=False) if a != b]
    differ_by_letter = len(first) == len(second) and len(changes) == 1 and changes[0].isalpha()
    return _is_misspelling(first, second) and not (are_large and differ_by_letter)


def _is_misspelling(first: str, second: str) -> bool:
    """Return whether two keys differ only by separators, a plural, an abbreviation or one typo."""
    first, second = _simplify_key(first), _simplify_key(second)
    if first == second:
        return True
    start = _count_common_prefix(first, second)
    end = _count_common_prefix(first[start:][::-1], second[start:][::-1])
    removed, inserted = first[start : len(first) - end], second[start : len(second) - end]
    changed = removed + inserted
    is_transposition = len(removed) == 2 and removed == inserted[::-1]
    is_typo = (is_transposition or max(len(removed), len(inserted)) == 1) and changed.isalpha()
    # A first or last letter tells classes apart on purpose: atypical, subtype B, stage IIIa.
    is_internal = start > 0 and (end > 0 or is_transposition)
    is_numeral = set(changed) <= set("iv") and re.search(r"[iv]{2,}[abc]?$", first + second)
    is_long = max(len(first), len(second)) >= MIN_TYPO_LENGTH
    return is_typo and is_internal and is_long and not is_numeral


def _simplify_key(key: str) -> str:
    joined = re.sub(r"[ _]|(?<=\w)[-.](?=[^\W\d])", "", ABBREVIATIONS.get(key, key))
    return re.sub(r"(?<=\w{3})s$", "", joined)


def _count_common_prefix(first: str, second: str) -> int:
    pairs = enumerate(zip(first, second, strict=False))
    return next((index for index, (a, b) in pairs if a != b), min(len(first), len(second)))


def _pad_numbers(key: str) -> str:
    """Zero-pad the numbers in `key`, so that cluster 9 sorts before cluster 10."""
    return re.sub(r"\d+", lambda number: number[0].zfill(12), key)
