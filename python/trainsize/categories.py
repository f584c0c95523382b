"""Normalisation of category labels, and the placeholders that stand for a missing one."""

import re
import unicodedata
from collections.abc import Collection, Iterable

import numpy as np
import pandas as pd

SPREADSHEET_ERRORS = {"#n/a", "#na", "#div/0!", "#value!", "#num!", "#ref!", "#name?", "#null!"}
MISSING = {"", "na", "n/a", "nan", "null", "<na>", *SPREADSHEET_ERRORS}
PLACEHOLDER = re.compile(
    r"(?:-?\d+ ?[-:=(] ?(?=[a-z]))?"  # a code before its meaning, as in "9 = unknown"
    r"[\[(<']*(?:|--+|\?+|n\.a|#value!|#ref!|-9{2,}|unk|unknown|missing|no data|pending|discrepancy"
    r"|un(?:available|specified|determined|reported)"
    r"|not[ _](?:available|applicable|reported|known|specified|evaluated|assessed|determined|done"
    r"|collected|provided|recorded|tested|performed|allowed to collect))[\])>]*"
)
# Each of these can also be a class: a genotype, a negative test, a normal diet.
AMBIGUOUS_PLACEHOLDERS = {"null", "-", "nd", "n.d"}
WHOLE_DECIMAL = re.compile(r"(-?\d+)[.,]0+")
GENOTYPE = re.compile(r"\b(wt|wild ?-?type|het|hetero\w*|homo\w*|mut|mutant|ko|flox\w*)\b|\+/[+-]")


def normalize_label(value: object) -> str:
    """Return one key for `Tumor`, `tumor ` and `TUMOR`, or for 1 and 1.0."""
    if not isinstance(value, str) and pd.isna(np.array([value], dtype=object))[0]:
        return ""
    text = unicodedata.normalize("NFKC", str(value)).replace("\u2212", "-").replace("\u2013", "-")
    text = " ".join(text.split()).casefold().rstrip(".")
    match = WHOLE_DECIMAL.fullmatch(text)
    return match[1] if match else text


def normalize_categories(values: Iterable[object], kept: Collection[str] = ()) -> list[str | None]:
    """Return each value's key, or None for a placeholder that is not in `kept`."""
    keys = [normalize_label(value) for value in values]
    distinct = set(keys)
    levels = {key for key in distinct if not _is_placeholder(key)} | (distinct & set(kept))
    if len(levels) == 1:
        levels |= distinct & AMBIGUOUS_PLACEHOLDERS
    if "null" in distinct and any(map(GENOTYPE.search, levels)):
        levels.add("null")
    if "+" in levels:
        levels.add("-")
    return [key if key in levels else None for key in keys]


def _is_placeholder(key: str) -> bool:
    return key in MISSING or key in AMBIGUOUS_PLACEHOLDERS or bool(PLACEHOLDER.fullmatch(key))
